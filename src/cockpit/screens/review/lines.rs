//! Draws a file's lines under review. Only those in sight are painted.

use std::{collections::VecDeque, path::Path};

use ratatui::{layout::Rect, text::Span};

use crate::{
    cockpit::{
        context::{Canvas, Spot},
        widgets::{
            Breaks, Lines, Painter, hang,
            hunks::{FileView, Kind},
            paint::{diff, words},
            wrap,
        },
    },
    config::theme::Role,
};

pub fn draw(canvas: &mut Canvas, view: &mut FileView, has_cursor: bool, area: Rect) {
    let painter = canvas.painter;
    let height = usize::from(area.height);
    let paint = |row: usize| paint(view, view.rows[row], painter, area.width.into());
    // Rows wrap, so the top is found by painting upwards from the cursor.
    let mut first = view.cursor;
    let mut painted = VecDeque::new();
    let mut used = 0;
    for index in (view.top.min(view.cursor)..(view.cursor + 1).min(view.rows.len())).rev() {
        let lines = paint(index);
        if used + lines.len() > height && index < view.cursor {
            break;
        }
        (first, used) = (index, used + lines.len());
        painted.push_front(lines);
    }
    while used < height && first + painted.len() < view.rows.len() {
        painted.push_back(paint(first + painted.len()));
        used += painted.back().map_or(0, Vec::len);
    }
    // Where the end is in sight, the room below it goes to what comes before.
    while first + painted.len() == view.rows.len()
        && let Some(lines) = first.checked_sub(1).map(paint)
        && used + lines.len() <= height
    {
        (first, used) = (first - 1, used + lines.len());
        painted.push_front(lines);
    }
    (view.top, view.in_sight) = (first, painted.len() + height.saturating_sub(used));
    let lines =
        (first..).zip(painted).flat_map(|(index, lines)| lines.into_iter().map(move |line| (index, line)));
    for ((index, line), area) in lines.zip(area.rows()) {
        canvas.render(line, area);
        if has_cursor && index == view.cursor {
            canvas.mark(area);
        }
        canvas.spot(area, Spot::InnerRow(index));
    }
}

/// One line, or in two columns a pair of them, with the comments on it.
fn paint(view: &FileView, index: usize, painter: &Painter, width: usize) -> Lines {
    let line = &view.lines[index];
    let mut lines = match line.kind {
        Kind::Gap => return vec![painter.muted("⋮").into()],
        Kind::Remark => return painter.prose(view.text(index), Role::Muted, width.max(1)),
        kind if !view.is_split => {
            cell(view, index, if kind == Kind::Removed { line.old } else { line.new }, painter, width)
        }
        kind => {
            let half = width.saturating_sub(1) / 2;
            let old = if kind == Kind::Added { line.partner } else { Some(index) };
            let left = old.map(|old| cell(view, old, view.lines[old].old, painter, half)).unwrap_or_default();
            let right =
                if kind == Kind::Removed { Vec::new() } else { cell(view, index, line.new, painter, half) };
            let side = |lines: &Lines, at: usize| {
                lines.get(at).map_or_else(|| vec![Span::raw(" ".repeat(half))], |line| line.spans.clone())
            };
            let pair = |at| {
                [side(&left, at), vec![painter.span("│", Role::Border)], side(&right, at)].concat().into()
            };
            (0..left.len().max(right.len())).map(pair).collect()
        }
    };
    let shown = line.partner.filter(|_| view.is_split).into_iter().chain([index]);
    for comment in shown.flat_map(|index| view.comments_on(Some(index))) {
        lines.extend(painter.marked(
            painter.span("  » ", Role::Accent),
            &comment.text,
            Role::Prompt,
            width.max(5),
        ));
    }
    lines
}

/// One line of code, with its number and its sign, wrapped and filled to `width`.
fn cell(view: &FileView, index: usize, number: usize, painter: &Painter, width: usize) -> Lines {
    let line = &view.lines[index];
    let code = view.text(index);
    let (sign, role, tint, emphasis) = match line.kind {
        Kind::Added => ('+', Role::Added, Role::AddedLine, Role::AddedWord),
        Kind::Removed => ('-', Role::Removed, Role::RemovedLine, Role::RemovedWord),
        _ => (' ', Role::Text, Role::Text, Role::Text),
    };
    let ((chunk, place), tint) = (view.chunk(index), painter.style(tint));
    let coloured = painter.highlights.get(diff::language(Path::new(&view.file.path)), chunk);
    // Without a tint behind it, a changed line in syntax colours would look like one that stays.
    let parts = match coloured
        .as_ref()
        .and_then(|lines| lines.get(place))
        .filter(|_| sign != '-' || tint.bg.is_some())
    {
        Some(parts) => parts.iter().map(|(range, role)| (range.clone(), painter.style(*role))).collect(),
        None => vec![(0..code.len(), painter.style(role))],
    };
    let changed = line.partner.map(|partner| words::differing(code, view.text(partner))).unwrap_or_default();
    let spans = words::emphasised(code, &parts, &changed, painter.style(emphasis));
    let digits = view.lines.last().map_or(0, |last| last.old.max(last.new).to_string().len());
    let room = width.saturating_sub(digits + 3).max(1);
    let body = diff::tinted(
        wrap(&spans, room, Breaks::Anywhere),
        painter.span(format!(" {sign} "), role),
        room,
        tint,
    );
    hang(body, painter.muted(format!("{number:>digits$}")), Span::raw(" ".repeat(digits)))
}

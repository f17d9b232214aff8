//! The review: a list of changed files, and the selected one's lines. Only those in sight are painted.

use std::{collections::VecDeque, path::Path};

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::Span,
    widgets::Paragraph,
};

use super::{Hit, Surface, changes, empty_view, frame_with, label, list_row, panel, row, titled};
use crate::{
    cockpit::{
        app::{App, Host},
        paint::{Breaks, Lines, Painter, diff, hang, words, wrap},
        review::{
            Comments, Review,
            hunks::{FileView, Kind},
        },
    },
    command::report,
    config::{keys::Command, theme::Role},
    protocol::Extent,
};

/// Two columns need this much, and take the list's place below the second.
const TWO_COLUMNS: u16 = 60;
const TWO_COLUMNS_AND_LIST: u16 = 150;

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let name = app.selected().map(|session| app.host.qualify(&session.name)).unwrap_or_default();
    let (back, turns) = (
        app.key(Command::Back),
        [Command::OlderTurn, Command::NewerTurn].map(|command| app.key(command)).join(" and "),
    );
    let App { changes, painter, surface, host: Host { comments, .. }, is_split, layers, .. } = app;
    let Some(review) = &mut changes.review else { return };
    let extent = match review.list.diff().and_then(|diff| diff.of) {
        Some(turn) => format!("{turn}{}", if turn.is_undone { ", undone" } else { "" }),
        None if review.extent == Extent::Session => "whole session".to_owned(),
        None => String::new(),
    };
    if review.list.files().is_empty() {
        let inner = frame_with(frame, titled(&format!("{name} · {extent}"), false, painter), area);
        let coverage = report::changes::COVERAGE;
        return match &review.list.shown {
            None => empty_view(frame, inner, "Reading the changes…", "", painter),
            Some(Err(error)) => empty_view(frame, inner, "The changes cannot be read", error, painter),
            Some(Ok(diff)) if diff.turns.is_empty() => empty_view(
                frame,
                inner,
                "No changes",
                &format!("{coverage} Press {back} to go back."),
                painter,
            ),
            Some(Ok(_)) => empty_view(
                frame,
                inner,
                "No changes are left",
                &format!("Press {turns} for each turn, or {back} to go back."),
                painter,
            ),
        };
    }
    let is_alone = surface.is_narrow || *is_split && review.is_inside && area.width < TWO_COLUMNS_AND_LIST;
    let width = match (is_alone, review.is_inside) {
        (true, true) => 0,
        (true, false) => area.width,
        (false, _) => (area.width / 10 * 3).clamp(27, 44),
    };
    let [left, right] = Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(area);
    let (none, has_keys) = (Comments::default(), layers.is_empty());
    let comments = changes.session.and_then(|session| comments.get(&session)).unwrap_or(&none);
    let mut drawing = Drawing { painter, comments, surface, frame };
    drawing.list(review, &extent, has_keys, left);
    drawing.file(
        review,
        if is_alone { &extent } else { &name },
        *is_split && right.width >= TWO_COLUMNS,
        has_keys,
        right,
    );
}

struct Drawing<'a, 'b> {
    painter: &'a Painter,
    comments: &'a Comments,
    surface: &'a mut Surface,
    frame: &'a mut Frame<'b>,
}

impl Drawing<'_, '_> {
    fn list(&mut self, review: &Review, extent: &str, has_keys: bool, area: Rect) {
        let (painter, Some(diff)) = (self.painter, review.list.diff()) else { return };
        let counter = painter.span(format!("{} of {} ", review.place() + 1, diff.count), Role::Muted);
        let block = panel(vec![painter.span(extent, Role::Heading)], has_keys && !review.is_inside, painter);
        let inner = frame_with(
            self.frame,
            block.title_bottom(
                label([vec![counter], changes::totals(diff, painter)].concat(), painter).right_aligned(),
            ),
            area,
        );
        let (files, width) = (&diff.files.items, usize::from(inner.width));
        let mut notes = painter.prose(report::changes::COVERAGE, Role::Muted, width.max(1));
        notes.truncate(if inner.height >= 12 { 4 } else { 0 });
        let [top, bottom] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(notes.len() as u16)]).areas(inner);
        self.frame.render_widget(Paragraph::new(notes), bottom);
        for (index, place) in
            self.surface.files.window_with(review.place(), files.len(), top.height.into()).enumerate()
        {
            let mark = self.comments.are_on(&files[place].path).then(|| painter.span(" »", Role::Accent));
            let mut line = changes::file_row(
                &files[place],
                painter,
                width.saturating_sub(mark.as_ref().map_or(0, Span::width)),
            );
            line.spans.extend(mark);
            list_row(self.frame, row(top, index), line, place == review.place(), painter);
            self.surface.hits.push((row(top, index), Hit::Row(place)));
        }
    }

    fn file(&mut self, review: &mut Review, context: &str, is_split: bool, has_keys: bool, area: Rect) {
        let (painter, is_inside) = (self.painter, review.is_inside);
        let Some(file) = review.selected().cloned().filter(|_| !area.is_empty()) else { return };
        let title =
            vec![painter.span(&file.path, Role::Heading), painter.span(format!(" · {context}"), Role::Muted)];
        let mut block = panel(title, has_keys && is_inside, painter);
        if let Some(view) = review.view().filter(|view| !view.rows.is_empty()) {
            view.split(is_split);
            let counter = painter.span(format!("{} of {}", view.cursor + 1, view.rows.len()), Role::Muted);
            block = block.title_bottom(label(vec![counter], painter).right_aligned());
        }
        let inner = frame_with(self.frame, block, area);
        let Some(view) = review.view() else { return };
        let remarks = report::changes::remarks(view.file.note.as_deref(), file.runs_outside);
        let remarks = if remarks.is_empty() && view.rows.is_empty() { "an empty file" } else { &remarks };
        let remarks = painter.prose(
            remarks,
            if file.runs_outside { Role::Attention } else { Role::Muted },
            usize::from(inner.width).max(1),
        );
        let [top, body] =
            Layout::vertical([Constraint::Length(remarks.len() as u16), Constraint::Fill(1)]).areas(inner);
        self.frame.render_widget(Paragraph::new(remarks), top);
        self.surface.hits.push((area, Hit::Page));
        self.rows(view, is_inside, body);
    }

    fn rows(&mut self, view: &mut FileView, has_cursor: bool, area: Rect) {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        // Rows wrap, so the top is found by painting upwards from the cursor.
        let (mut first, mut painted, mut used) = (view.cursor, VecDeque::new(), 0);
        for index in (view.top.min(view.cursor)..(view.cursor + 1).min(view.rows.len())).rev() {
            let lines = self.row(view, view.rows[index], width);
            if used + lines.len() > height && index < view.cursor {
                break;
            }
            (first, used) = (index, used + lines.len());
            painted.push_front(lines);
        }
        while used < height
            && let Some(&line) = view.rows.get(first + painted.len())
        {
            painted.push_back(self.row(view, line, width));
            used += painted.back().map_or(0, Vec::len);
        }
        // Where the end is in sight, the room below it goes to what comes before.
        while first + painted.len() == view.rows.len()
            && let Some(lines) = first.checked_sub(1).map(|above| self.row(view, view.rows[above], width))
            && used + lines.len() <= height
        {
            (first, used) = (first - 1, used + lines.len());
            painted.push_front(lines);
        }
        (view.top, view.in_sight) = (first, painted.len() + height.saturating_sub(used));
        let lines = (first..)
            .zip(painted)
            .flat_map(|(index, lines)| lines.into_iter().map(move |line| (index, line)));
        for (offset, (index, line)) in lines.take(height).enumerate() {
            let at = row(area, offset);
            self.frame.render_widget(line, at);
            if has_cursor && index == view.cursor {
                self.frame.render_widget(
                    self.painter.span("▌", Role::Accent),
                    Rect { x: at.x.saturating_sub(1), width: 1, ..at }.intersection(self.frame.area()),
                );
            }
            self.surface.hits.push((at, Hit::Line(index)));
        }
    }

    fn row(&self, view: &FileView, index: usize, width: usize) -> Lines {
        let (painter, line) = (self.painter, &view.lines[index]);
        let mut lines = match line.kind {
            Kind::Gap => return vec![painter.span("⋮", Role::Muted).into()],
            Kind::Remark => return painter.prose(view.text(index), Role::Muted, width.max(1)),
            _ if !view.is_split => {
                self.cell(view, index, if line.kind == Kind::Removed { line.old } else { line.new }, width)
            }
            kind => {
                let half = width.saturating_sub(1) / 2;
                let old = if kind == Kind::Added { line.partner } else { Some(index) };
                let left = old.map(|old| self.cell(view, old, view.lines[old].old, half)).unwrap_or_default();
                let right =
                    if kind == Kind::Removed { Vec::new() } else { self.cell(view, index, line.new, half) };
                let side = |lines: &Lines, at: usize| {
                    lines.get(at).map_or_else(|| vec![Span::raw(" ".repeat(half))], |line| line.spans.clone())
                };
                (0..left.len().max(right.len()))
                    .map(|at| {
                        [side(&left, at), vec![painter.span("│", Role::Border)], side(&right, at)]
                            .concat()
                            .into()
                    })
                    .collect()
            }
        };
        let shown = line.partner.filter(|_| view.is_split).into_iter().chain([index]);
        for comment in shown.filter_map(|index| self.comments.at(&view.file.path, view.lines[index].place()?))
        {
            lines.extend(hang(
                painter.prose(comment, Role::Prompt, width.saturating_sub(4).max(1)),
                painter.span("  » ", Role::Accent),
                Span::raw("    "),
            ));
        }
        lines
    }

    /// One line of code, with its number and its sign, wrapped and filled to `width`.
    fn cell(&self, view: &FileView, index: usize, number: usize, width: usize) -> Lines {
        let (painter, line, code) = (self.painter, &view.lines[index], view.text(index));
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
        let changed =
            line.partner.map(|partner| words::differing(code, view.text(partner))).unwrap_or_default();
        let spans = words::emphasised(code, &parts, &changed, painter.style(emphasis));
        let digits = view.lines.last().map_or(0, |last| last.old.max(last.new).to_string().len());
        let room = width.saturating_sub(digits + 3).max(1);
        let body = diff::tinted(
            wrap(&spans, room, Breaks::Anywhere),
            painter.span(format!(" {sign} "), role),
            room,
            tint,
        );
        hang(body, painter.span(format!("{number:>digits$}"), Role::Muted), Span::raw(" ".repeat(digits)))
    }
}

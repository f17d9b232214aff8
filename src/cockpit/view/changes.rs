//! The panel of what the selected session has changed, and a file's row in such a list.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{Hit, frame_with, label, panel};
use crate::{
    cockpit::{
        app::{App, View},
        paint::{Lines, Painter, diff, ending, spread},
    },
    config::{keys::Command, theme::Role},
    model::{ChangedFile, FileStatus, text},
    protocol::Diff,
};

/// Stands beside a file that runs outside the sandbox.
pub const FLAG: &str = "▲";

/// With a sign after them if not all files are counted.
pub fn totals(diff: &Diff, painter: &Painter) -> Vec<Span<'static>> {
    let sum = |count: fn(&ChangedFile) -> usize| diff.files.items.iter().map(count).sum();
    let mut spans = diff::counts(sum(|file| file.added), sum(|file| file.removed), painter);
    spans.extend(diff.files.next.map(|_| painter.span("…", Role::Muted)));
    spans
}

/// A path that is too long loses its start, since its end says more.
pub fn file_row(file: &ChangedFile, painter: &Painter, width: usize) -> Line<'static> {
    let role = match file.status {
        FileStatus::Added => Role::Added,
        FileStatus::Deleted => Role::Removed,
        FileStatus::Modified | FileStatus::Written => Role::Accent,
    };
    let mut left = vec![painter.span(format!("{} ", file.status.letter()), role)];
    left.extend(file.runs_outside.then(|| painter.span(format!("{FLAG} "), Role::Attention)));
    let right = if file.added + file.removed == 0 {
        Vec::new()
    } else {
        diff::counts(file.added, file.removed, painter)
    };
    let room = width.saturating_sub(left.iter().chain(&right).map(Span::width).sum::<usize>() + 1);
    left.push(painter.span(ending(&text::one_line(&file.path, 400), room), Role::Text));
    spread(left, right, width)
}

/// For a border, where there is no room for the panel.
pub fn summary(app: &App) -> Vec<Span<'static>> {
    let diff = app.changes.whole.diff().filter(|_| app.changes.session == app.session);
    diff.map(|diff| brief(diff, &app.painter)).unwrap_or_default()
}

/// Empty if nothing has changed.
pub fn brief(diff: &Diff, painter: &Painter) -> Vec<Span<'static>> {
    if diff.count == 0 {
        return Vec::new();
    }
    let flag = diff
        .files
        .items
        .iter()
        .any(|file| file.runs_outside)
        .then(|| painter.span(format!("{FLAG} "), Role::Attention));
    flag.into_iter()
        .chain([painter.span(format!("{} ", text::plural(diff.count, "file")), Role::Muted)])
        .chain(totals(diff, painter))
        .collect()
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, changes) = (&app.painter, &app.changes);
    let mut block = panel(vec![painter.span("Changes", Role::Heading)], false, painter);
    if changes.whole.has_turns() {
        block = block.title_bottom(label(
            app.hints(&[Command::Diff, Command::UndoTurn], area.width.into()).spans,
            painter,
        ));
        app.surface.hits.push((area, Hit::Tab(View::Review)));
    }
    let inner = frame_with(frame, block, area);
    let (width, height) = (usize::from(inner.width), usize::from(inner.height));
    let lines = match (&changes.whole.shown, changes.latest.diff()) {
        (Some(Err(error)), _) => painter.prose(error, Role::Error, width),
        (Some(Ok(whole)), _) if whole.turns.is_empty() => painter.prose(
            "Each file that changes during a turn shows here, whatever changed it.",
            Role::Muted,
            width,
        ),
        (Some(Ok(whole)), Some(latest)) => {
            let is_flagged =
                [whole, latest].iter().flat_map(|diff| &diff.files.items).any(|file| file.runs_outside);
            let legend = is_flagged
                .then(|| Line::from(painter.span(format!("{FLAG} later runs unsandboxed"), Role::Attention)));
            let (room, title) = (
                height.saturating_sub(legend.iter().count()),
                latest.of.map(|turn| format!("{turn}{}", if turn.is_undone { ", undone" } else { "" })),
            );
            let is_all = whole.files == latest.files;
            let mut lines = section(
                &title.unwrap_or_default(),
                latest,
                if is_all { room } else { room / 2 },
                painter,
                width,
            );
            if !is_all {
                lines.push(Line::default());
                lines.extend(section(
                    "whole session",
                    whole,
                    room.saturating_sub(lines.len()),
                    painter,
                    width,
                ));
            }
            lines.extend(legend);
            lines
        }
        _ => Vec::new(),
    };
    frame.render_widget(Paragraph::new(lines), inner);
}

/// Flagged files come first, so that they are never cut off.
fn section(title: &str, diff: &Diff, height: usize, painter: &Painter, width: usize) -> Lines {
    let right =
        if diff.count == 0 { vec![painter.span("nothing", Role::Muted)] } else { totals(diff, painter) };
    let mut lines = vec![spread(vec![painter.span(title, Role::Muted)], right, width)];
    let shown = if diff.count < height { diff.count } else { height.saturating_sub(2) };
    let files = [true, false]
        .into_iter()
        .flat_map(|flagged| diff.files.items.iter().filter(move |file| file.runs_outside == flagged));
    lines.extend(files.take(shown).map(|file| file_row(file, painter, width)));
    let more = diff.count + 1 - lines.len();
    lines.extend((more > 0).then(|| painter.span(format!("  and {more} more"), Role::Muted).into()));
    lines
}

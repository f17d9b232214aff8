//! Draws a long text that is painted once for each width.

use ratatui::{Frame, layout::Rect, widgets::Paragraph};

use crate::{
    cockpit::{
        layer::Sheet,
        paint::{self, Lines, Painter},
    },
    config::theme::Role,
    model::{FileDiff, text},
};

const MOST_DIFF_LINES: usize = 1000;

/// Says whether there is more below.
pub fn draw(
    sheet: &mut Sheet,
    frame: &mut Frame,
    area: Rect,
    painter: &Painter,
    paint: impl FnOnce(usize) -> Lines,
) -> bool {
    let now = (usize::from(area.width), painter.revision);
    sheet.painted.take_if(|(painted_for, _)| *painted_for != now);
    let (_, lines) = sheet.painted.get_or_insert_with(|| (now, paint(now.0)));
    let window = sheet.scroll.window(lines.len(), area.height.into());
    frame.render_widget(Paragraph::new(lines[window.clone()].to_vec()), area);
    window.end < lines.len()
}

pub fn diff(diff: &FileDiff, painter: &Painter, width: usize) -> Lines {
    let (mut lines, left) = paint::diff::lines(diff, painter, width, MOST_DIFF_LINES);
    lines.extend(
        (left > 0)
            .then(|| painter.span(format!("… {}", text::plural(left, "more line")), Role::Muted).into()),
    );
    lines
}

//! Draws what a field offers.

use ratatui::{
    layout::Rect,
    text::{Line, Span},
};

use crate::{
    cockpit::{
        context::Canvas,
        widgets::{Field, spread},
    },
    model::text,
};

/// So many offers show at once.
pub const ROWS: usize = 8;

/// A menu below `anchor` if it fits there, and otherwise above it.
pub fn menu(canvas: &mut Canvas, field: &Field, anchor: Rect, bounds: Rect) {
    let wanted = field.offers.len().min(ROWS) as u16 + 2;
    let above = anchor.y.saturating_sub(bounds.y);
    let below = bounds.bottom().saturating_sub(anchor.bottom());
    let area = match below >= wanted.min(above) {
        _ if field.offers.is_empty() => return,
        true => Rect { y: anchor.bottom(), height: wanted.min(below), ..anchor },
        false => Rect { y: anchor.y - wanted.min(above), height: wanted.min(above), ..anchor },
    };
    let area = Rect { width: area.width.min(100), ..area }.intersection(canvas.frame.area());
    let more = has_more(field, area.height.saturating_sub(2).into());
    let more = Line::from_iter(more.then(|| canvas.painter.muted("↓ more; typing narrows them")));
    let inner = canvas.cover(canvas.panel(Vec::new(), false), more, area);
    list(canvas, field, inner);
}

/// The place of the first offer that shows in so many rows.
fn first(field: &Field, rows: usize) -> usize {
    (field.chosen.unwrap_or(0) + 1).saturating_sub(rows)
}

pub fn has_more(field: &Field, rows: usize) -> bool {
    first(field, rows) + rows < field.offers.len()
}

pub fn list(canvas: &mut Canvas, field: &Field, area: Rect) {
    let painter = canvas.painter;
    let width = usize::from(area.width);
    let column = field.offers.iter().map(|offer| Span::raw(&offer.name).width()).max().unwrap_or(0);
    for ((place, offer), area) in
        field.offers.iter().enumerate().skip(first(field, area.height.into())).zip(area.rows())
    {
        let name =
            text::fit(&offer.name, if offer.description.is_empty() { width } else { column.min(width / 2) });
        let spans = vec![painter.text(name), painter.muted(format!("  {}", offer.description))];
        canvas.row(area, spread(spans, Vec::new(), width), field.chosen == Some(place));
    }
}

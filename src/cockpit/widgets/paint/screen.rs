//! A terminal's rows as cells.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::{Color, Modifier, Style},
};

use crate::model::{Colour, Look, Row, Run};

fn colour(colour: Colour) -> Color {
    match colour {
        Colour::Indexed(index) => Color::Indexed(index),
        Colour::Rgb([red, green, blue]) => Color::Rgb(red, green, blue),
    }
}

/// Writes `row` into the first line of `area`, which must be blank. No control character is written.
pub fn row(row: &Row, area: Rect, buffer: &mut Buffer) {
    for Run(column, text, Look(foreground, background, bits)) in
        row.iter().take_while(|run| run.0 < area.width)
    {
        let style = Style {
            fg: foreground.map(colour),
            bg: background.map(colour),
            ..Style::new().add_modifier(Modifier::from_bits_truncate(*bits))
        };
        buffer.set_stringn(area.x + column, area.y, text, (area.width - column).into(), style);
    }
}

//! Reads a terminal's cells out, as rows for a client or as text.

use alacritty_terminal::{
    grid::Dimensions,
    index::{Column, Line, Point},
    term::{
        TermMode,
        cell::{Cell, Flags},
    },
    vte::ansi::Color,
};
use ratatui::style::Modifier;

use super::emulator::{Emulator, MOST_MARKS};
use crate::model::{Colour, Cursor, Look, Row, Run, Screen, ScreenStatus, limits};

const MODIFIERS: [(Flags, Modifier); 7] = [
    (Flags::BOLD, Modifier::BOLD),
    (Flags::DIM, Modifier::DIM),
    (Flags::ITALIC, Modifier::ITALIC),
    (Flags::ALL_UNDERLINES, Modifier::UNDERLINED),
    (Flags::INVERSE, Modifier::REVERSED),
    (Flags::HIDDEN, Modifier::HIDDEN),
    (Flags::STRIKEOUT, Modifier::CROSSED_OUT),
];

fn colour(colour: Color) -> Option<Colour> {
    match colour {
        Color::Spec(rgb) => Some(Colour::Rgb([rgb.r, rgb.g, rgb.b])),
        Color::Indexed(index) => Some(Colour::Indexed(index)),
        Color::Named(name) => u8::try_from(name as usize).ok().map(Colour::Indexed),
    }
}

fn look(cell: &Cell, is_selected: bool) -> Look {
    let mut modifier: Modifier = MODIFIERS
        .iter()
        .filter(|(flag, _)| cell.flags.intersects(*flag))
        .map(|(_, modifier)| *modifier)
        .collect();
    if is_selected {
        modifier.toggle(Modifier::REVERSED);
    }
    Look(colour(cell.fg), colour(cell.bg), modifier.bits())
}

impl Emulator {
    pub fn screen(&self) -> Screen {
        let term = &self.term;
        let size = self.size();
        let offset = term.grid().display_offset();
        let is_copying = term.mode().contains(TermMode::VI);
        let selection = term.selection.as_ref().and_then(|selection| selection.to_range(term));
        let row = |line: Line| {
            let mut row = Row::new();
            let mut is_open = false;
            let cells = &term.grid()[line][..];
            let is_blank = |cell: &Cell| {
                cell.c == ' ' && cell.flags.is_empty() && colour(cell.bg).is_none() && cell.extra.is_none()
            };
            let end = if selection.is_some() {
                cells.len()
            } else {
                cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
            };
            for (column, cell) in cells[..end]
                .iter()
                .enumerate()
                .filter(|(_, cell)| !cell.flags.contains(Flags::WIDE_CHAR_SPACER))
            {
                let look = look(
                    cell,
                    selection.is_some_and(|range| range.contains(Point::new(line, Column(column)))),
                );
                let letter = if cell.c.is_control() { ' ' } else { cell.c };
                let marks = cell.zerowidth().unwrap_or_default();
                let is_simple = marks.is_empty() && !cell.flags.contains(Flags::WIDE_CHAR);
                match row.last_mut() {
                    Some(Run(_, text, own)) if is_open && is_simple && *own == look => text.push(letter),
                    _ => row.push(Run(
                        column as u16,
                        [letter].iter().chain(marks.iter().take(MOST_MARKS)).collect(),
                        look,
                    )),
                }
                is_open = is_simple;
            }
            row
        };
        let point = if is_copying { term.vi_mode_cursor.point } else { term.grid().cursor.point };
        let cursor_row = u16::try_from(point.line.0 + offset as i32).ok().filter(|row| *row < size.rows);
        Screen {
            rows: (0..i32::from(size.rows)).map(|index| row(Line(index - offset as i32))).collect(),
            cursor: Cursor {
                column: point.column.0 as u16,
                row: cursor_row.unwrap_or(0),
                is_visible: cursor_row.is_some()
                    && (is_copying || term.mode().contains(TermMode::SHOW_CURSOR)),
            },
            status: ScreenStatus {
                copies: self.copies,
                columns: size.columns,
                rows: size.rows,
                title: self.title.clone(),
                scrolled: (offset > 0 || is_copying).then(|| (offset, term.history_size())),
            },
        }
    }

    /// A line that was wrapped is one line.
    pub fn text(&self, with_history: bool) -> String {
        let term = &self.term;
        let top = if with_history { term.topmost_line() } else { Line(0) };
        let text = self
            .text_between(Point::new(top, Column(0)), Point::new(term.bottommost_line(), term.last_column()));
        let text = &text[text.ceil_char_boundary(text.len().saturating_sub(limits::CAPTURE))..];
        Vec::from_iter(text.trim_end().lines().map(str::trim_end)).join("\n")
    }
}

//! Wraps a buffer into rows. Only those near the caret or in sight are ever worked out.

use std::{borrow::Cow, ops::Range};

use ratatui::layout::{Position, Rect};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::buffer::Buffer;
use crate::model::{limits, text};

/// A longer line is wrapped in pieces of this size, so that no row depends on more of it.
const PIECE: usize = 4 * limits::KIB;

/// A row's bytes, with its newline. The text counts as ending in one, so every caret is in exactly one row.
pub type Row = Range<usize>;

#[derive(Default)]
pub struct Viewport {
    /// The area of the last frame.
    area: Rect,
    top: usize,
}

/// What stands on the screen for each character of `row`, by its place.
pub fn glyphs<'a>(text: &'a str, row: &Row) -> impl Iterator<Item = (usize, Cow<'a, str>)> + use<'a> {
    let start = row.start;
    let whole = &text[row.start..row.end.min(text.len())];
    let shown = |glyph| if glyph == "\t" { "    ".into() } else { text::visible(glyph) };
    let line = whole.strip_suffix('\n').unwrap_or(whole);
    line.grapheme_indices(true).map(move |(at, glyph)| (start + at, shown(glyph)))
}

impl Viewport {
    pub fn height(&self) -> isize {
        self.area.height.max(1).cast_signed().into()
    }

    fn row_at(&self, buffer: &Buffer, at: usize) -> Row {
        let (text, at) = (buffer.text(), buffer.text().floor_char_boundary(at));
        let start = buffer.line_start(at);
        let cut = start + (at - start) / PIECE * PIECE;
        let piece = text.ceil_char_boundary(cut)..text.ceil_char_boundary(cut + PIECE);
        let end = match text[piece.clone()].find('\n') {
            Some(newline) => piece.start + newline + 1,
            None => piece.end + usize::from(cut + PIECE > text.len()),
        };
        let mut row = piece.start..end;
        loop {
            row.end = self.first_break(text, &row);
            if at < row.end || row.end == end {
                return row;
            }
            row = row.end..end;
        }
    }

    /// The last column is left to a space or the caret.
    fn first_break(&self, text: &str, rest: &Row) -> usize {
        let width = usize::from(self.area.width).saturating_sub(1);
        let mut used = 0;
        let mut chance = None;
        let mut may_break = false;
        for (at, glyph) in glyphs(text, rest) {
            chance = if may_break { Some(at) } else { chance };
            let hangs = glyph == " " && used == width && at + 1 < rest.end - 1;
            used += glyph.width();
            if used > width && !hangs && at > rest.start {
                return chance.unwrap_or(at);
            }
            may_break = glyph == " " || glyph.width() > 1;
        }
        rest.end
    }

    /// The row `by` rows from that of `at`, stopping at the ends.
    fn step(&self, buffer: &Buffer, at: usize, by: isize) -> Row {
        let mut row = self.row_at(buffer, at);
        for _ in 0..by.unsigned_abs() {
            match by < 0 {
                true if row.start > 0 => row = self.row_at(buffer, row.start - 1),
                false if row.end <= buffer.text().len() => row = self.row_at(buffer, row.end),
                _ => break,
            }
        }
        row
    }

    pub fn caret_column(&self, buffer: &Buffer) -> usize {
        let before = self.row_at(buffer, buffer.caret()).start..buffer.caret();
        glyphs(buffer.text(), &before).map(|(_, glyph)| glyph.width()).sum()
    }

    fn place_in(text: &str, row: &Row, column: usize) -> usize {
        let mut used = 0;
        let covers = |(_, glyph): &(usize, Cow<str>)| {
            used += glyph.width();
            used > column
        };
        glyphs(text, row).find(covers).map_or(text.floor_char_boundary(row.end - 1), |(at, _)| at)
    }

    /// The place in `column`, `by` rows below the caret.
    pub fn below(&self, buffer: &Buffer, by: isize, column: usize) -> usize {
        Self::place_in(buffer.text(), &self.step(buffer, buffer.caret(), by), column)
    }

    pub fn under(&self, buffer: &Buffer, point: Position) -> Option<usize> {
        let down = self.area.contains(point).then(|| (point.y - self.area.y).cast_signed())?;
        let row = self.step(buffer, self.top, down.into());
        Some(Self::place_in(buffer.text(), &row, (point.x - self.area.x).into()))
    }

    pub fn scroll(&mut self, buffer: &Buffer, by: isize) {
        self.top = self.step(buffer, self.top, by).start;
    }

    /// A caret that is out of sight comes into the middle.
    pub fn centre(&mut self, buffer: &Buffer) {
        if !(self.top..self.step(buffer, self.top, self.height() - 1).end).contains(&buffer.caret()) {
            self.top = self.step(buffer, buffer.caret(), -self.height() / 2).start;
        }
    }

    /// The visible rows, after scrolling no further than it takes to show the caret.
    pub fn rows(&mut self, buffer: &Buffer, area: Rect) -> Vec<Row> {
        self.area = area;
        let [earliest, last_page] =
            [buffer.caret(), buffer.text().len()].map(|at| self.step(buffer, at, 1 - self.height()).start);
        let first = self.row_at(buffer, self.top.min(last_page).min(buffer.caret()).max(earliest));
        self.top = first.start;
        let next = |row: &Row| (row.end <= buffer.text().len()).then(|| self.row_at(buffer, row.end));
        std::iter::successors(Some(first), next).take(area.height.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn rows(text: &str, width: u16) -> Vec<Row> {
        Viewport::default().rows(&Buffer::new(text.to_owned()), Rect::new(0, 0, width, 5000))
    }

    #[test]
    fn rows_break_between_words() {
        assert_eq!(rows("one two three\n", 8), [0..8, 8..14, 14..15]);
    }

    #[test]
    fn a_line_that_ends_with_a_piece_still_has_a_row_for_the_caret() {
        for text in ["a".repeat(PIECE), "a".repeat(PIECE - 1) + "界", "界".repeat(PIECE)] {
            assert_eq!(rows(&text, 900).last().unwrap().end, text.len() + 1);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn rows_fit_and_cover_the_text(text in "[ab 界😀\\x1b\\r\\n\\t]{0,60}", width in 5u16..20) {
            let mut end = 0;
            for row in rows(&text, width) {
                prop_assert!(glyphs(&text, &row).map(|(_, glyph)| glyph.width()).sum::<usize>() <= usize::from(width));
                prop_assert_eq!(std::mem::replace(&mut end, row.end), row.start);
            }
            prop_assert_eq!(end, text.len() + 1);
        }
    }
}

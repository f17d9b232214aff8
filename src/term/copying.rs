//! Copy mode: moves through a terminal's history, searches it, and selects from it.

use alacritty_terminal::{
    grid::{Dimensions, Scroll},
    index::{Column, Line, Point, Side},
    selection::{Selection, SelectionType},
    term::{TermMode, cell::Flags, viewport_to_point},
};
use anyhow::{Context, Result, ensure};
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};

use super::emulator::Emulator;
use crate::model::{Copying, limits};

impl Emulator {
    pub(super) fn leave_history(&mut self) {
        if self.term.mode().contains(TermMode::VI) {
            self.term.toggle_vi_mode();
        }
        self.term.selection = None;
        self.term.scroll_display(Scroll::Bottom);
    }

    /// The emulator's crate reads the wrong row if the last cell is the gap before a wide letter.
    pub(super) fn text_between(&self, start: Point, mut end: Point) -> String {
        if self.term.grid()[end].flags.contains(Flags::LEADING_WIDE_CHAR_SPACER) {
            end.column.0 = end.column.0.saturating_sub(1);
        }
        self.term.bounds_to_string(start, end)
    }

    fn selected(&self) -> Option<String> {
        let selection = self.term.selection.as_ref()?;
        let range = selection.to_range(&self.term)?;
        let ending = if selection.ty == SelectionType::Lines { "\n" } else { "" };
        Some(self.text_between(range.start, range.end) + ending)
    }

    /// The letters of a row, each with its column.
    fn letters(&self, line: Line) -> Vec<(usize, char)> {
        let cells = self.term.grid()[line][..].iter().enumerate();
        cells
            .filter(|(_, cell)| {
                !cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER)
            })
            .map(|(column, cell)| (column, cell.c))
            .collect()
    }

    /// The nearest place before or behind `here` that `wanted` picks from its row. It looks at each row once.
    fn nearest(&self, here: Point, backwards: bool, wanted: impl Fn(Line) -> Vec<usize>) -> Option<Point> {
        let places = |line: i32| {
            wanted(Line(line)).into_iter().map(move |column| Point::new(Line(line), Column(column)))
        };
        match backwards {
            true => (self.term.topmost_line().0..=here.line.0)
                .rev()
                .flat_map(|line| places(line).rev())
                .find(|place| *place < here),
            false => {
                (here.line.0..=self.term.bottommost_line().0).flat_map(places).find(|place| *place > here)
            }
        }
    }

    fn word_starts(&self, line: Line) -> Vec<usize> {
        let letters = self.letters(line);
        let words = letters
            .chunk_by(|a, b| (a.1.is_alphanumeric(), a.1 == ' ') == (b.1.is_alphanumeric(), b.1 == ' '));
        words.filter(|word| word[0].1 != ' ').map(|word| word[0].0).collect()
    }

    /// Case counts only if `text` has a capital. It may run on into the next row, if this one was wrapped.
    fn matches(&self, line: Line, text: &str) -> Vec<usize> {
        let own = self.letters(line);
        let is_exact = text.contains(char::is_uppercase);
        let is_wrapped = line < self.term.bottommost_line()
            && self.term.grid()[line][self.term.last_column()].flags.contains(Flags::WRAPLINE);
        let next = if is_wrapped { self.letters(line + 1) } else { Vec::new() };
        let from = |start: usize| {
            own[start..].iter().chain(&next).map(|(_, letter)| {
                if is_exact { *letter } else { letter.to_lowercase().next().unwrap_or(*letter) }
            })
        };
        (0..own.len())
            .filter(|start| from(*start).take(text.chars().count()).eq(text.chars()))
            .map(|start| own[start].0)
            .collect()
    }

    /// The emulator's own motions and search can panic or loop on a wrapped last row, so none is used.
    pub(super) fn copy(&mut self, step: &Copying) -> Result<Option<String>> {
        if !self.term.mode().contains(TermMode::VI) {
            self.term.toggle_vi_mode();
        }
        let top = self.term.topmost_line();
        let bottom = self.term.bottommost_line();
        let last = self.term.last_column();
        let here = Point::new(
            self.term.vi_mode_cursor.point.line.clamp(top, bottom),
            self.term.vi_mode_cursor.point.column.min(last),
        );
        let down = |lines: i32| {
            Some(Point::new(Line(here.line.0.saturating_add(lines)).clamp(top, bottom), here.column))
        };
        let in_row = |column: Option<usize>| Some(Point::new(here.line, Column(column?)));
        let row = self.letters(here.line);
        let columns = |line| self.letters(line).iter().map(|(column, _)| *column).collect();
        let there = match step {
            Copying::Begin => None,
            Copying::Up => down(-1),
            Copying::Down => down(1),
            Copying::Left | Copying::Right => self.nearest(here, *step == Copying::Left, columns),
            Copying::PreviousWord | Copying::NextWord => {
                self.nearest(here, *step == Copying::PreviousWord, |line| self.word_starts(line))
            }
            Copying::LineStart => in_row(Some(0)),
            Copying::LineEnd => {
                in_row(row.iter().rfind(|(_, letter)| *letter != ' ').map(|(column, _)| *column))
            }
            Copying::HalfPages(pages) => {
                let lines = pages
                    .saturating_mul(self.term.screen_lines().div_ceil(2) as i32)
                    .clamp(-100_000, 100_000);
                self.term.scroll_display(Scroll::Delta(-lines));
                down(lines)
            }
            Copying::Top => Some(Point::new(top, Column(0))),
            Copying::Bottom => Some(self.term.grid().cursor.point),
            Copying::Select { whole_lines } => {
                let mut selection = Selection::new(
                    if *whole_lines { SelectionType::Lines } else { SelectionType::Simple },
                    here,
                    Side::Left,
                );
                selection.include_all();
                self.term.selection = self.term.selection.is_none().then_some(selection);
                None
            }
            Copying::Find { text, backwards } => {
                ensure!(
                    (1..=limits::PATTERN).contains(&text.len()),
                    "type something to look for, of at most 2 KiB"
                );
                let found = self.nearest(here, *backwards, |line| self.matches(line, text));
                Some(found.with_context(|| {
                    format!("{text:?} is not further {}", if *backwards { "above" } else { "below" })
                })?)
            }
            Copying::End | Copying::Take => {
                let line =
                    || self.text_between(Point::new(here.line, Column(0)), Point::new(here.line, last));
                let taken = (*step == Copying::Take).then(|| self.selected().unwrap_or_else(line));
                self.leave_history();
                ensure!(
                    taken.as_ref().is_none_or(|text| text.len() <= limits::CAPTURE),
                    "that is too much to copy"
                );
                return Ok(taken);
            }
        };
        self.term.vi_goto_point(there.unwrap_or(here));
        Ok(None)
    }

    /// Selects with the mouse. Releasing the button gives the selected text.
    pub(super) fn select(&mut self, mouse: MouseEvent) -> Option<String> {
        let term = &mut self.term;
        let cell = Point::new(
            usize::from(mouse.row).min(term.screen_lines() - 1),
            Column(mouse.column.into()).min(term.last_column()),
        );
        let point = viewport_to_point(term.grid().display_offset(), cell);
        match (mouse.kind, &mut term.selection) {
            (MouseEventKind::Down(MouseButton::Left), selection) => {
                *selection = Some(Selection::new(SelectionType::Simple, point, Side::Left))
            }
            (MouseEventKind::Drag(MouseButton::Left), Some(selection)) => {
                selection.update(point, Side::Left);
                selection.include_all();
            }
            (MouseEventKind::Up(MouseButton::Left), _) => {
                let text = self.selected().filter(|text| !text.is_empty());
                self.term.selection = None;
                return text;
            }
            _ => {}
        }
        None
    }
}

//! Moves through a terminal's history, searches it, and selects from it.

use alacritty_terminal::{
    grid::{Dimensions, Scroll},
    index::{Boundary, Column, Direction, Point, Side},
    selection::{Selection, SelectionType},
    term::{TermMode, search::RegexSearch, viewport_to_point},
    vi_mode::ViMotion,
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

    pub(super) fn copy(&mut self, step: &Copying) -> Result<Option<String>> {
        let term = &mut self.term;
        if !term.mode().contains(TermMode::VI) {
            term.toggle_vi_mode();
        }
        match step {
            Copying::Begin => {}
            Copying::Up => term.vi_motion(ViMotion::Up),
            Copying::Down => term.vi_motion(ViMotion::Down),
            Copying::Left => term.vi_motion(ViMotion::Left),
            Copying::Right => term.vi_motion(ViMotion::Right),
            Copying::NextWord => term.vi_motion(ViMotion::SemanticRight),
            Copying::PreviousWord => term.vi_motion(ViMotion::SemanticLeft),
            Copying::LineStart => term.vi_motion(ViMotion::First),
            Copying::LineEnd => term.vi_motion(ViMotion::Last),
            Copying::HalfPages(pages) => {
                let lines =
                    pages.saturating_mul(-(term.screen_lines().div_ceil(2) as i32)).clamp(-100_000, 100_000);
                let cursor = term.vi_mode_cursor.scroll(term, lines);
                term.scroll_display(Scroll::Delta(lines));
                term.vi_goto_point(cursor.point);
            }
            Copying::Top => term.vi_goto_point(Point::new(term.topmost_line(), Column(0))),
            Copying::Bottom => term.vi_goto_point(term.grid().cursor.point),
            Copying::Select { .. } if term.selection.is_some() => term.selection = None,
            Copying::Select { whole_lines } => {
                let kind = if *whole_lines { SelectionType::Lines } else { SelectionType::Simple };
                term.selection
                    .insert(Selection::new(kind, term.vi_mode_cursor.point, Side::Left))
                    .include_all();
            }
            Copying::Find { text, backwards } => {
                ensure!(
                    (1..=limits::PATTERN).contains(&text.len()),
                    "type something to look for, of at most 2 KiB"
                );
                let (mut wanted, here) = (RegexSearch::new(&regex::escape(text))?, term.vi_mode_cursor.point);
                let (from, direction) = match backwards {
                    true => (here.sub(term, Boundary::None, 1), Direction::Left),
                    false => (here.add(term, Boundary::None, 1), Direction::Right),
                };
                let found = term
                    .search_next(&mut wanted, from, direction, Side::Left, None)
                    .with_context(|| format!("{text:?} is not in the history"))?;
                term.vi_goto_point(*found.start());
            }
            Copying::End | Copying::Take => {
                let line = || {
                    Some(term.bounds_to_string(
                        term.line_search_left(term.vi_mode_cursor.point),
                        term.line_search_right(term.vi_mode_cursor.point),
                    ))
                };
                let taken = term.selection_to_string().or_else(line).filter(|_| *step == Copying::Take);
                self.leave_history();
                return Ok(taken);
            }
        }
        Ok(None)
    }

    /// Letting go of the button gives what was dragged over.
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
                let text = term.selection_to_string().filter(|text| !text.is_empty());
                term.selection = None;
                return text;
            }
            _ => {}
        }
        None
    }
}

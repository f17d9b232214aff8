//! A text field: its keys and its drawing.

mod menu;
mod pastes;

use std::path::{Path, PathBuf};

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    Frame,
    layout::{Rect, Size},
    style::Style,
    text::Line,
};
use tui_textarea::{CursorMove, TextArea, WrapMode};
use unicode_width::UnicodeWidthStr;

use super::paint::Painter;
use crate::{
    config::keys::Command,
    model::{Offer, text},
    protocol::{Completion, CompletionKind},
};

/// Where a field's completions come from.
#[derive(Clone, Default, PartialEq)]
pub enum Source {
    #[default]
    Nothing,
    /// `/commands` at the start, and `@files` anywhere.
    Prompt { agent: String, cwd: PathBuf },
    /// The daemon completes the whole text.
    Whole(CompletionKind, PathBuf),
    /// The whole text picks among these.
    Choices(Vec<Offer>),
    /// The last word picks among these.
    Words(Vec<Offer>),
}

/// What a key meant, where the field's owner has to act.
#[derive(Clone, Copy, PartialEq)]
pub enum Pressed {
    Handled,
    /// Up on the first line, or down on the last.
    Edge(isize),
    /// Page up or page down.
    Page(isize),
    Command(Command),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    OneLine,
    ManyLines,
}

pub struct Field {
    area: TextArea<'static>,
    shape: Shape,
    /// The size in the last frame.
    size: Size,
    pub source: Source,
    /// Each token, with the paste for which it stands.
    pastes: Vec<(String, String)>,
    pub offers: Vec<Offer>,
    pub chosen: Option<usize>,
    /// The choice that is selected while nothing is typed, if not the first.
    default_choice: Option<String>,
    /// The request that the daemon's offers answer.
    answered: Option<Completion>,
    /// The menu stays shut until the next edit.
    dismissed: bool,
}

impl Field {
    pub fn new(shape: Shape, source: Source) -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor stands at the caret, where an input method looks for it.
        area.set_cursor_style(Style::new());
        area.set_wrap_mode(if shape == Shape::ManyLines { WrapMode::WordOrGlyph } else { WrapMode::None });
        let mut field = Self {
            area,
            shape,
            size: Size::ZERO,
            source,
            pastes: Vec::new(),
            offers: Vec::new(),
            chosen: None,
            default_choice: None,
            answered: None,
            dismissed: false,
        };
        field.refresh();
        field
    }

    pub fn one_line(text: &str) -> Self {
        Self::new(Shape::OneLine, Source::Nothing).holding(text)
    }

    pub fn many_lines(text: &str) -> Self {
        Self::new(Shape::ManyLines, Source::Nothing).holding(text)
    }

    pub fn choices(offers: impl IntoIterator<Item = Offer>) -> Self {
        Self::new(Shape::OneLine, Source::Choices(offers.into_iter().collect()))
    }

    pub fn completing(kind: CompletionKind, cwd: &Path) -> Self {
        Self::new(Shape::OneLine, Source::Whole(kind, cwd.to_owned()))
    }

    pub fn holding(mut self, text: &str) -> Self {
        self.set_text(text);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// `command` is what the key is bound to in a text field, if anything.
    pub fn press(&mut self, key: KeyEvent, command: Option<Command>) -> Pressed {
        let vertical = match key.code {
            KeyCode::Up => -1,
            KeyCode::Down => 1,
            _ => 0,
        };
        let has_menu = !self.offers.is_empty();
        // A list to pick from is the dialog itself, and closes with it.
        let is_picker =
            matches!(self.source, Source::Whole(CompletionKind::Model(_) | CompletionKind::Effort(_), _));
        match command {
            Some(Command::Complete) if has_menu => self.accept(self.chosen.unwrap_or(0)),
            // The choice stays out of the text, so that a refusal finds the list whole.
            Some(Command::Send) if matches!(self.source, Source::Choices(_)) => {
                return Pressed::Command(Command::Send);
            }
            Some(Command::Send)
                if self.chosen.is_some_and(|index| self.offers[index].name != self.word().1) =>
            {
                self.accept(self.chosen.unwrap_or(0));
                return if is_picker { Pressed::Command(Command::Send) } else { Pressed::Handled };
            }
            Some(Command::Leave) if has_menu && matches!(self.source, Source::Prompt { .. }) => {
                self.dismiss()
            }
            Some(Command::Newline) if self.shape == Shape::ManyLines => self.paste("\n"),
            Some(Command::Undo) => {
                self.area.undo();
                self.dismiss();
            }
            Some(Command::Clear) => {
                self.area.clear();
                self.edited();
                return Pressed::Command(Command::Clear);
            }
            Some(command) => return Pressed::Command(command),
            None if vertical != 0 && has_menu => {
                let from = self.chosen.map_or(vertical.min(0), |index| index.cast_signed() + vertical);
                self.chosen = Some(from.rem_euclid(self.offers.len().cast_signed()).unsigned_abs());
            }
            None if vertical != 0 => {
                let before = self.area.screen_cursor().row;
                self.area.move_cursor(if vertical < 0 { CursorMove::Up } else { CursorMove::Down });
                return if self.area.screen_cursor().row == before {
                    Pressed::Edge(vertical)
                } else {
                    Pressed::Handled
                };
            }
            None if key.code == KeyCode::PageUp => return Pressed::Page(-1),
            None if key.code == KeyCode::PageDown => return Pressed::Page(1),
            None if self.shape == Shape::OneLine && key.code == KeyCode::Enter => {}
            None if self.edit(key) => self.edited(),
            None => self.dismiss(),
        }
        Pressed::Handled
    }

    pub fn height(&self, width: u16, most: u16) -> u16 {
        let rows = |line: &String| {
            if self.shape == Shape::OneLine {
                1
            } else {
                line.width() / usize::from(width.saturating_sub(6).max(1)) + 1
            }
        };
        self.area.lines().iter().take(most.into()).map(rows).sum::<usize>().min(most.into()) as u16
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, painter: &Painter, placeholder: &str) {
        if self.is_empty() {
            frame.render_widget(
                Line::from(painter.muted(text::one_line(placeholder, area.width.into()))),
                area,
            );
        } else if !area.is_empty() {
            if std::mem::replace(&mut self.size, area.as_size()) != area.as_size() {
                // The editor never scrolls back by itself when it is given more room.
                let caret = self.area.cursor();
                self.area.scroll((-i16::MAX, -i16::MAX));
                self.area.move_cursor(CursorMove::Jump(caret.0 as u16, caret.1 as u16));
            }
            frame.render_widget(&self.area, area);
        }
    }

    /// Call after drawing, which scrolls the caret into sight.
    pub fn show_caret(&self, frame: &mut Frame, area: Rect) {
        let cursor = self.area.screen_cursor();
        let (top, left) = if self.is_empty() { (0, 0) } else { self.area.scroll_offset() };
        let offset = |at: usize, scrolled: u16, size: u16| {
            at.saturating_sub(scrolled.into()).min(size.saturating_sub(1).into()) as u16
        };
        frame.set_cursor_position((
            area.x + offset(cursor.col, left, area.width),
            area.y + offset(cursor.row, top, area.height),
        ));
    }
}

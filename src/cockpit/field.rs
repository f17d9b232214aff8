//! A text field, with a menu of completions.

use std::path::PathBuf;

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
    config::{keys::Command, theme::Role},
    model::{Offer, limits, text},
    protocol::{Completion, CompletionKind},
    workspace::complete,
};

/// A longer paste stands in the field as a token, which keeps typing quick and the field readable.
const LONGEST_PASTE: usize = 8 * limits::KIB;
/// The same for a text that is opened in order to be edited.
const LONGEST_EDITED: usize = 128 * limits::KIB;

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
    /// In the last frame.
    size: Size,
    pub source: Source,
    /// Each token, with the paste for which it stands.
    pastes: Vec<(String, String)>,
    pub offers: Vec<Offer>,
    pub chosen: Option<usize>,
    /// The daemon's offers answer this.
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
            answered: None,
            dismissed: false,
        };
        field.refresh();
        field
    }

    pub fn holding(mut self, text: &str) -> Self {
        self.set_text(text);
        self
    }

    pub fn text(&self) -> String {
        self.pastes
            .iter()
            .fold(self.area.lines().join("\n"), |text, (token, paste)| text.replacen(token, paste, 1))
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn set_text(&mut self, text: &str) {
        self.area.clear();
        self.insert(text, LONGEST_EDITED);
        self.dismiss();
    }

    pub fn paste(&mut self, text: &str) {
        self.insert(text, LONGEST_PASTE);
    }

    fn insert(&mut self, text: &str, longest: usize) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if self.shape == Shape::OneLine {
            self.area.insert_str(
                text[..text.floor_char_boundary(limits::OUTPUT)].trim_end_matches('\n').replace('\n', " "),
            );
        } else if text.len() > longest {
            let token =
                format!("[paste {}: {}]", self.pastes.len() + 1, text::plural(text.lines().count(), "line"));
            self.area.insert_str(&token);
            self.pastes.push((token, text));
        } else {
            self.area.insert_str(text);
        }
        self.edited();
    }

    pub fn dismiss(&mut self) {
        self.dismissed = true;
        self.refresh();
    }

    pub fn open_menu(&mut self) {
        self.edited();
    }

    fn edited(&mut self) {
        self.dismissed = false;
        self.refresh();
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
            matches!(self.source, Source::Choices(_) | Source::Whole(CompletionKind::Model(_), _));
        match command {
            Some(Command::Complete) if has_menu => self.accept(self.chosen.unwrap_or(0)),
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

    /// Says whether the text changed. A token is never left in part: deleting into it deletes all
    /// of it, and typing into it does nothing.
    fn edit(&mut self, key: KeyEvent) -> bool {
        let (before, length) = (self.token_places(), self.length());
        let changed = self.area.input(key);
        let after = self.token_places();
        if let Some((Some((row, column)), (token, _))) = before
            .into_iter()
            .zip(&self.pastes)
            .zip(after)
            .find_map(|(was, now)| (was.0.is_some() && now.is_none()).then_some(was))
        {
            let (deleted, token_length) = (length.saturating_sub(self.length()), token.chars().count());
            if deleted < token_length {
                self.area.undo();
                self.area.move_cursor(CursorMove::Jump(row as u16, column as u16));
                self.area.delete_str(if deleted > 0 { token_length } else { 0 });
            }
        }
        changed
    }

    fn length(&self) -> usize {
        self.area.lines().iter().map(String::len).sum()
    }

    /// The row and column of each paste's token, if it is in the text.
    fn token_places(&self) -> Vec<Option<(usize, usize)>> {
        let place = |token: &str| {
            self.area
                .lines()
                .iter()
                .enumerate()
                .find_map(|(row, line)| Some((row, line[..line.find(token)?].chars().count())))
        };
        self.pastes.iter().map(|(token, _)| place(token)).collect()
    }

    /// The sign that begins the word before the caret, and the part of it that is completed.
    fn word(&self) -> (Option<char>, String) {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        let last = before.rsplit(' ').next().unwrap_or_default();
        match (&self.source, last.chars().next()) {
            (Source::Prompt { .. }, Some('/')) if cursor.0 == 0 && last == before => {
                (Some('/'), last[1..].to_owned())
            }
            (Source::Prompt { .. }, Some('@')) => (Some('@'), last[1..].to_owned()),
            (Source::Prompt { .. } | Source::Words(_), _) => (None, last.to_owned()),
            _ => (None, before),
        }
    }

    fn accept(&mut self, index: usize) {
        let (name, (sign, word)) = (self.offers[index].name.clone(), self.word());
        for _ in word.chars() {
            self.area.delete_char();
        }
        let ends_word = matches!(self.source, Source::Prompt { .. } | Source::Words(_));
        let name = if sign == Some('@') && name.contains(' ') { format!("\"{name}\"") } else { name };
        self.area.insert_str(if ends_word { name + " " } else { name });
        self.offers.clear();
        self.chosen = None;
        self.edited();
    }

    fn wish(&self) -> Option<Completion> {
        let (sign, query) = self.word();
        let (kind, cwd) = match (&self.source, sign) {
            _ if self.dismissed => return None,
            (Source::Prompt { agent, cwd }, Some('/')) => (CompletionKind::Command(agent.clone()), cwd),
            (Source::Prompt { cwd, .. }, Some(_)) => (CompletionKind::File, cwd),
            (Source::Whole(kind, cwd), _) => (kind.clone(), cwd),
            _ => return None,
        };
        Some(Completion { kind, cwd: cwd.clone(), query })
    }

    /// What the daemon should be asked, if the menu is out of date.
    pub fn wanted(&self) -> Option<Completion> {
        self.wish().filter(|wish| self.answered.as_ref() != Some(wish))
    }

    pub fn offer(&mut self, asked: Completion, offers: Vec<Offer>) {
        if self.wish().as_ref() == Some(&asked) {
            self.chosen = (matches!(self.source, Source::Prompt { .. }) && !offers.is_empty()).then_some(0);
            (self.offers, self.answered) = (offers, Some(asked));
        }
    }

    /// Brings a menu that needs no daemon up to date.
    pub fn refresh(&mut self) {
        match &self.source {
            Source::Choices(choices) | Source::Words(choices) if !self.dismissed => {
                self.offers = complete::rank(choices.iter().cloned(), &self.word().1);
                self.chosen =
                    (matches!(self.source, Source::Choices(_)) && self.is_empty() && !self.offers.is_empty())
                        .then_some(0);
            }
            // The old offers stay in sight until the new ones come, but Enter must not pick one.
            _ if self.wish().is_some() => self.chosen = self.chosen.filter(|_| self.wanted().is_none()),
            _ => (self.offers, self.chosen, self.answered) = Default::default(),
        }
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
                Line::from(painter.span(text::one_line(placeholder, area.width.into()), Role::Muted)),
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
        let (cursor, (top, left)) =
            (self.area.screen_cursor(), if self.is_empty() { (0, 0) } else { self.area.scroll_offset() });
        let offset = |at: usize, scrolled: u16, size: u16| {
            at.saturating_sub(scrolled.into()).min(size.saturating_sub(1).into()) as u16
        };
        frame.set_cursor_position((
            area.x + offset(cursor.col, left, area.width),
            area.y + offset(cursor.row, top, area.height),
        ));
    }
}

//! Long texts, which stand in a field as tokens and come out of it whole.

use crossterm::event::KeyEvent;
use tui_textarea::CursorMove;

use super::{Field, Shape};
use crate::model::{limits, text};

/// A longer paste stands in the field as a token, which keeps typing quick and the field readable.
const LONGEST_PASTE: usize = 8 * limits::KIB;
/// The same for a text that is opened in order to be edited.
const LONGEST_EDITED: usize = 128 * limits::KIB;

impl Field {
    pub fn text(&self) -> String {
        self.pastes
            .iter()
            .fold(self.area.lines().join("\n"), |text, (token, paste)| text.replacen(token, paste, 1))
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

    /// Says whether the text changed. A token is never left in part: deleting into it deletes all
    /// of it, and typing into it does nothing.
    pub(super) fn edit(&mut self, key: KeyEvent) -> bool {
        let (before, length) = (self.token_places(), self.length());
        let changed = self.area.input(key);
        let places = before.into_iter().zip(self.token_places());
        let broken = places
            .zip(&self.pastes)
            .find_map(|((was, now), (token, _))| was.filter(|_| now.is_none()).zip(Some(token.len())));
        let deleted = length.saturating_sub(self.length());
        if let Some(((row, column), token_length)) =
            broken.filter(|(_, token_length)| deleted < *token_length)
        {
            self.area.undo();
            self.area.move_cursor(CursorMove::Jump(row as u16, column as u16));
            self.area.delete_str(if deleted > 0 { token_length } else { 0 });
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
}

//! A text with a caret, a selection, and changes that can be undone. Places are byte offsets.

use std::{collections::VecDeque, ops::Range};

use crate::model::limits;

/// Past either limit, the oldest changes can no longer be undone.
const MOST_CHANGES: usize = 2000;
const MOST_CHANGED_BYTES: usize = 16 * limits::MIB;

#[derive(Default)]
pub struct Buffer {
    text: String,
    caret: usize,
    /// The other end of the selection.
    anchor: Option<usize>,
    done: VecDeque<Change>,
    undone: Vec<Change>,
    /// The last change is a word that is still being typed.
    is_typing: bool,
    revision: u64,
}

struct Change {
    at: usize,
    old: String,
    new: String,
}

impl Buffer {
    pub fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn caret(&self) -> usize {
        self.caret
    }

    /// Goes up with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Empty, at the caret, if nothing is selected.
    pub fn selection(&self) -> Range<usize> {
        let anchor = self.anchor.unwrap_or(self.caret);
        anchor.min(self.caret)..anchor.max(self.caret)
    }

    pub fn line_start(&self, at: usize) -> usize {
        memchr::memrchr(b'\n', &self.text.as_bytes()[..at]).map_or(0, |newline| newline + 1)
    }

    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }

    /// The caret's line and column, from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let start = self.line_start(self.caret);
        let above = memchr::memchr_iter(b'\n', &self.text.as_bytes()[..start]).count();
        (above + 1, self.text[start..self.caret].chars().count() + 1)
    }

    pub fn go_to(&mut self, at: usize) {
        (self.caret, self.anchor, self.is_typing) = (self.text.floor_char_boundary(at), None, false);
    }

    pub fn select_to(&mut self, at: usize) {
        let anchor = self.anchor.unwrap_or(self.caret);
        self.go_to(at);
        self.anchor = Some(anchor);
    }

    /// Inserts `new` in place of the selection.
    pub fn insert(&mut self, new: &str) {
        self.replace(self.selection(), new);
    }

    /// A word, with the spaces after it, is undone at once.
    pub fn type_letter(&mut self, letter: char) {
        let continues = self.is_typing
            && (letter.is_whitespace() || !self.text[..self.caret].ends_with(char::is_whitespace));
        match self.done.back_mut().filter(|_| continues) {
            Some(word) => {
                word.new.push(letter);
                self.splice(self.caret..self.caret, letter.encode_utf8(&mut [0; 4]));
            }
            None => self.insert(letter.encode_utf8(&mut [0; 4])),
        }
        self.is_typing = true;
    }

    /// Replaces only what differs, and leaves the caret at its start.
    pub fn rewrite(&mut self, range: Range<usize>, new: &str) {
        let old = &self.text[range.clone()];
        if old == new {
            return;
        }
        let head = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
        let ends = old[head..].bytes().rev().zip(new[head..].bytes().rev());
        let tail = old.len() - old.ceil_char_boundary(old.len() - ends.take_while(|(a, b)| a == b).count());
        self.replace(range.start + head..range.end - tail, &new[head..new.len() - tail]);
        self.go_to(range.start + head);
    }

    pub fn set_text(&mut self, new: &str) {
        self.rewrite(0..self.text.len(), new);
    }

    fn replace(&mut self, range: Range<usize>, new: &str) {
        if range.is_empty() && new.is_empty() {
            return;
        }
        let change =
            Change { at: range.start, old: self.text[range.clone()].to_owned(), new: new.to_owned() };
        self.splice(range, new);
        self.undone.clear();
        self.done.push_back(change);
        let weight =
            |done: &VecDeque<Change>| done.iter().map(|one| one.old.len() + one.new.len()).sum::<usize>();
        while self.done.len() > MOST_CHANGES || weight(&self.done) > MOST_CHANGED_BYTES {
            self.done.pop_front();
        }
    }

    fn splice(&mut self, range: Range<usize>, new: &str) {
        let end = range.start + new.len();
        self.text.replace_range(range, new);
        self.go_to(end);
        self.revision += 1;
    }

    pub fn undo(&mut self) {
        if let Some(change) = self.done.pop_back() {
            self.splice(change.at..change.at + change.new.len(), &change.old);
            self.undone.push(change);
        }
    }

    pub fn can_redo(&self) -> bool {
        !self.undone.is_empty()
    }

    pub fn redo(&mut self) {
        if let Some(change) = self.undone.pop() {
            self.splice(change.at..change.at + change.old.len(), &change.new);
            self.done.push_back(change);
        }
    }
}

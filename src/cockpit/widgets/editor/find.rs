//! Finds a plain text in the buffer, whatever its case.

use std::ops::Range;

use super::TextEditor;
use crate::cockpit::widgets::field::Field;

#[derive(Default)]
pub struct Find {
    /// The field is there only while it has the focus.
    pub field: Option<Field>,
    pub wanted: String,
    /// Matches are marked.
    pub is_shown: bool,
    /// Which match the caret is at, from 1, and how many there are.
    pub position: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub enum Seek {
    /// The first match of what the field now holds, from the caret on.
    Typed,
    Next,
    Previous,
}

impl Find {
    pub fn matches(&self, text: &str) -> Vec<Range<usize>> {
        if self.wanted.is_empty() || !self.is_shown {
            return Vec::new();
        }
        let (text, wanted) = (folded(text), folded(&self.wanted));
        memchr::memmem::find_iter(text.as_bytes(), &wanted).map(|at| at..at + wanted.len()).collect()
    }
}

/// In lower case, but for the few letters whose length that would change.
fn folded(text: &str) -> String {
    let fold = |letter: char| {
        letter.to_lowercase().next().filter(|lower| lower.len_utf8() == letter.len_utf8()).unwrap_or(letter)
    };
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(fold).collect() }
}

impl TextEditor {
    /// Moves the caret to a match, wrapping at the ends of the text.
    pub fn seek(&mut self, seek: Seek) {
        self.find.is_shown = true;
        if let (Seek::Typed, Some(field)) = (seek, &self.find.field) {
            self.find.wanted = field.text();
        }
        let all = self.find.matches(self.buffer.text());
        let caret = self.buffer.caret();
        let place = match seek {
            Seek::Typed => all.partition_point(|one| one.start < caret),
            Seek::Next => all.partition_point(|one| one.start <= caret),
            Seek::Previous => (all.partition_point(|one| one.start < caret) + all.len()).saturating_sub(1),
        };
        let place = place.checked_rem(all.len());
        self.find.position =
            (!self.find.wanted.is_empty()).then_some((place.map_or(0, |place| place + 1), all.len()));
        if let Some(place) = place {
            self.buffer.go_to(all[place].start);
            self.viewport.centre(&self.buffer);
        }
    }
}

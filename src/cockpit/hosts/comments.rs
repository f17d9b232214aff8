//! The operator's comments on a session's diff.

use std::collections::BTreeMap;

use crate::{
    cockpit::widgets::hunks::Place,
    model::{limits, text},
};

/// The comments that are not yet sent, by file and line.
#[derive(Default)]
pub struct Comments(BTreeMap<(String, Place), Comment>);

struct Comment {
    code: String,
    text: String,
}

impl Comments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, path: &str, place: Place) -> Option<&str> {
        self.0.get(&(path.to_owned(), place)).map(|comment| comment.text.as_str())
    }

    pub fn are_on(&self, path: &str) -> bool {
        self.0.keys().any(|(commented, _)| commented == path)
    }

    /// An empty text takes it away.
    pub fn set(&mut self, path: String, place: Place, code: String, text: String) {
        match text.is_empty() {
            true => drop(self.0.remove(&(path, place))),
            false => drop(self.0.insert((path, place), Comment { code, text })),
        }
    }

    pub fn prompt(&self) -> String {
        let part = |((path, place), Comment { code, text }): (&(String, Place), &Comment)| {
            let side = if place.is_removed { " (a line that you removed)" } else { "" };
            format!("\n\n{}:{}{side}\n> {code}\n{text}", text::one_line(path, limits::PATH), place.number)
        };
        format!(
            "I reviewed your changes. Please act on these comments:{}",
            String::from_iter(self.0.iter().map(part))
        )
    }
}

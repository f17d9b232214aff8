//! The search of all transcripts, which answers as it is typed.

use super::Scroll;
use crate::{
    cockpit::field::{Field, Shape, Source},
    model::search::Query,
    protocol::Found,
};

/// A shorter prefix matches so much that it is slow, and says little.
const SHORTEST_PREFIX: usize = 3;

pub struct Search {
    pub field: Field,
    /// What `found` answers.
    pub answered: String,
    pub found: Result<Found, String>,
    pub chosen: usize,
    pub scroll: Scroll,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            field: Field::new(Shape::OneLine, Source::Nothing),
            answered: String::new(),
            found: Ok(Found::default()),
            chosen: 0,
            scroll: Scroll::default(),
        }
    }
}

impl Search {
    /// A word that is still being typed counts as a prefix.
    pub fn query(&self) -> String {
        let typed = self.field.text();
        match typed.chars().rev().take_while(|c| c.is_alphanumeric()).count() {
            _ if Query::parse(&typed).0.is_empty() => String::new(),
            SHORTEST_PREFIX.. => typed + "*",
            _ => typed,
        }
    }

    pub fn take(&mut self, query: String, found: Result<Found, String>) {
        (self.answered, self.found, self.chosen) = (query, found, 0);
    }

    pub fn step(&mut self, by: isize) {
        let count = self.found.as_ref().map_or(0, |found| found.hits.len());
        self.chosen = self.chosen.saturating_add_signed(by).min(count.saturating_sub(1));
    }
}

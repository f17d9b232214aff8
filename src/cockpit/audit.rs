//! The cockpit's copy of the audit log and of the rules, kept only while their views are open.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{Decision, Rule, Seq},
    protocol::{Offered, Page, Rulebook},
};

/// Past this, the oldest are dropped, and fetched again on the way down.
const MOST_KEPT: usize = 2000;
/// The next page is fetched when the selection is this near the end.
const NEAR: usize = 100;

pub struct Log {
    decisions: BTreeMap<Seq, Arc<Decision>>,
    /// Where the next page begins; 0 is the newest.
    older: Option<i64>,
    /// None follows the newest.
    selected: Option<Seq>,
}

impl Default for Log {
    fn default() -> Self {
        Self { decisions: BTreeMap::new(), older: Some(0), selected: None }
    }
}

impl Log {
    pub fn push(&mut self, decision: Arc<Decision>) {
        self.decisions.insert(decision.seq, decision);
        if self.len() > MOST_KEPT && self.len() - self.place() > 2 * NEAR {
            self.decisions.pop_first();
            self.older = self.decisions.keys().next().map(|seq| seq.0);
        }
    }

    pub fn add_page(&mut self, asked: i64, page: Page<Decision>) {
        if self.older == Some(asked) {
            self.older = page.next;
            self.decisions.extend(page.items.into_iter().map(|decision| (decision.seq, Arc::new(decision))));
        }
    }

    pub fn wanted_page(&self) -> Option<i64> {
        self.older.filter(|older| *older == 0 || self.len() - self.place() < NEAR)
    }

    pub fn is_whole(&self) -> bool {
        self.older.is_none()
    }

    pub fn len(&self) -> usize {
        self.decisions.len()
    }

    /// Newest first.
    pub fn iter(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.values().rev().map(|decision| &**decision)
    }

    pub fn place(&self) -> usize {
        self.selected.map_or(0, |seq| self.decisions.range(seq..).count().saturating_sub(1))
    }

    pub fn selected(&self) -> Option<&Decision> {
        self.iter().nth(self.place())
    }

    pub fn select(&mut self, place: usize) {
        let place = place.min(self.len().saturating_sub(1));
        let seq = self.iter().nth(place).map(|decision| decision.seq);
        self.selected = seq.filter(|_| place > 0);
    }
}

#[derive(Default)]
pub struct Rules {
    /// None until it has come; or else why it cannot.
    pub book: Option<Result<Rulebook, String>>,
    pub is_fresh: bool,
    place: usize,
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Saved(&'a Rule),
    Offered(&'a Offered),
}

impl Rules {
    pub fn offered(&self) -> &[Offered] {
        self.book.iter().flatten().next().map_or(&[], |book| &book.own.offered)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let saved = self.book.iter().flatten().flat_map(|book| &book.rules);
        saved.map(Row::Saved).chain(self.offered().iter().map(Row::Offered))
    }

    pub fn place(&self) -> usize {
        self.place.min(self.rows().count().saturating_sub(1))
    }

    pub fn selected(&self) -> Option<Row<'_>> {
        self.rows().nth(self.place())
    }

    pub fn select(&mut self, place: usize) {
        self.place = place;
        self.place = self.place();
    }
}

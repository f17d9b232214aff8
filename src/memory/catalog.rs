//! A small card in RAM for each entry that can be recalled, so that ranking reads no entry.

use std::collections::HashMap;

use anyhow::Result;

use super::terms;
use crate::{
    model::{EntryId, Fingerprint},
    store::memory::{self, MemoryDb, Scope, Sketch},
};

/// A card's place in the catalog.
pub type Slot = usize;

pub struct Card {
    pub entry: EntryId,
    pub scope: Scope,
    pub at: i64,
    pub expires: i64,
    pub terms: u32,
    /// The first card of its source, or itself.
    pub source: u32,
    /// The slots of the cards before and after it in that source. Where there is none, its own slot.
    previous: u32,
    next: u32,
    pub speaker: Option<u16>,
}

#[derive(Default)]
pub struct Catalog {
    /// Sorted by entry id.
    pub cards: Vec<Card>,
    /// The terms of each speaker's name.
    pub speakers: Vec<Vec<String>>,
    /// Loaded only where embeddings are on.
    pub sketches: Vec<(EntryId, Sketch)>,
    speaker_numbers: HashMap<String, u16>,
    last_of_source: HashMap<Fingerprint, u32>,
    /// How many cards each scope has, and how many terms they have together.
    sizes: HashMap<Scope, (usize, u64)>,
    generation: u64,
}

impl Catalog {
    pub fn refresh(&mut self, db: &MemoryDb, with_sketches: bool) -> Result<()> {
        if self.generation != db.generation() {
            *self = Self { generation: db.generation(), ..Self::default() };
        }
        db.each_card_after(self.cards.last().map(|card| card.entry).unwrap_or_default(), |card| {
            self.push(card)
        })?;
        if with_sketches {
            self.sketches
                .extend(db.sketches_after(self.sketches.last().map(|last| last.0).unwrap_or_default())?);
        }
        Ok(())
    }

    fn push(&mut self, memory::Card { entry, scope, at, expires, terms, source, speaker }: memory::Card) {
        let slot = self.cards.len() as u32;
        let previous = source.and_then(|source| self.last_of_source.insert(source, slot)).unwrap_or(slot);
        let source = self.cards.get_mut(previous as Slot).map_or(slot, |before| {
            before.next = slot;
            before.source
        });
        let speaker = speaker
            .and_then(|name| self.speaker_numbers.get(&name).copied().or_else(|| self.add_speaker(name)));
        let size = self.sizes.entry(scope).or_default();
        *size = (size.0 + 1, size.1 + u64::from(terms));
        let expires = expires.unwrap_or(i64::MAX);
        self.cards.push(Card { entry, scope, at, expires, terms, source, previous, next: slot, speaker });
    }

    fn add_speaker(&mut self, name: String) -> Option<u16> {
        let number = self.speakers.len().try_into().ok()?;
        self.speakers.push(terms::of_query(&name));
        self.speaker_numbers.insert(name, number);
        Some(number)
    }

    /// How many cards these scopes have, and how many terms each has on average.
    pub fn size(&self, scopes: &[Scope]) -> (usize, f32) {
        let sizes = scopes.iter().filter_map(|scope| self.sizes.get(scope));
        let (cards, terms) = sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
        (cards, (terms as f32 / cards.max(1) as f32).max(1.0))
    }

    pub fn previous(&self, slot: Slot) -> Option<Slot> {
        Some(self.cards[slot].previous as Slot).filter(|other| *other != slot)
    }

    pub fn next(&self, slot: Slot) -> Option<Slot> {
        Some(self.cards[slot].next as Slot).filter(|other| *other != slot)
    }

    pub fn slot(&self, entry: EntryId) -> Option<Slot> {
        self.cards.binary_search_by_key(&entry, |card| card.entry).ok()
    }

    /// The slots of ascending ids. Ids seldom have gaps, so the distance from the last one is tried first.
    pub fn slots(&self, entries: impl IntoIterator<Item = EntryId>) -> impl Iterator<Item = Slot> {
        let mut last = (EntryId(1), 0);
        entries.into_iter().filter_map(move |entry| {
            let guess = last.1 + usize::try_from(entry.0 - last.0.0).ok()?;
            let is_right = self.cards.get(guess).is_some_and(|card| card.entry == entry);
            last = (entry, if is_right { guess } else { self.slot(entry)? });
            Some(last.1)
        })
    }
}

//! Scores cards by the words of a query: BM25, in which the neighbours of an entry and its whole source count too.

use std::ops::Range;

use anyhow::Result;

use super::{
    catalog::{Catalog, Slot},
    terms,
};
use crate::store::memory::{MemoryDb, Scope};

/// BM25's k1 and b.
const SATURATION: f32 = 1.2;
const LENGTH_MATTERS: f32 = 0.3;
/// What a word counts for in the entry after, in the one after that, and in the one before. An answer
/// seldom repeats the words of its question.
const AFTER: f32 = 0.5;
const LATER: f32 = 0.25;
const BEFORE: f32 = 0.3;
const SOURCE: f32 = 0.5;
const COMMON: f32 = 0.4;
/// Factors: for an entry whose speaker is named, for one of today, and for one that shares just a common word.
const SPEAKER: f32 = 1.6;
const RECENT: f32 = 1.1;
const SLIGHT: f32 = 0.3;
const RECENCY_HALVES_SECONDS: f32 = 30.0 * 86_400.0;
/// Among fewer entries, how many have a word says little about it.
const FEWEST: usize = 50;
/// Of a query with more terms, the rarest are read, until so many matches have been.
const FEW_TERMS: usize = 12;
const MATCHES: usize = 120_000;

pub struct Cue<'a> {
    pub terms: &'a [String],
    pub dates: &'a [Range<i64>],
    pub scopes: &'a [Scope],
    pub now: i64,
}

/// Adds up what one term is worth to each slot, without a pass over all of them.
struct Tally {
    values: Vec<f32>,
    touched: Vec<Slot>,
}

impl Tally {
    fn new(slots: usize) -> Self {
        Self { values: vec![0.0; slots], touched: Vec::new() }
    }

    fn add(&mut self, slot: Slot, value: f32) {
        if self.values[slot] == 0.0 {
            self.touched.push(slot);
        }
        self.values[slot] += value;
    }

    fn drain(&mut self) -> impl Iterator<Item = (Slot, f32)> {
        self.touched.drain(..).map(|slot| (slot, std::mem::take(&mut self.values[slot])))
    }
}

fn saturated(count: f32, length: f32) -> f32 {
    count * (SATURATION + 1.0) / (count + SATURATION * length)
}

/// In no order. A rare word that an entry shares with a one-word query scores about 1.5.
pub fn score(db: &MemoryDb, catalog: &Catalog, cue: &Cue) -> Result<Vec<(Slot, f32)>> {
    let (cards, (size, usual_terms)) = (&catalog.cards, catalog.size(cue.scopes));
    let size = size.max(FEWEST) as f32;
    let rarity = |entries: usize| {
        let entries = (entries.max(1) as f32).min(size);
        (1.0 + (size - entries + 0.5) / (entries + 0.5)).ln() / (1.0 + size / 1.5).ln()
    };
    let [mut scores, mut source_scores, mut evidence, mut near, mut in_source] =
        [(); 5].map(|()| Tally::new(cards.len()));
    let (mut asked, mut read) = (0.0, 0);
    for (term, known_count) in by_rarity(db, cue)? {
        let plainness = if terms::is_common(term) { COMMON } else { 1.0 };
        if let Some(count) = known_count.filter(|count| *count == 0 || read > 0 && read + count > MATCHES) {
            asked += plainness * rarity(count);
            continue;
        }
        let mut count = 0;
        for scope in cue.scopes {
            for slot in catalog.slots(db.entries_with(*scope, term)?) {
                count += 1;
                let after = catalog.next(slot);
                let around = [
                    (after, AFTER),
                    (after.and_then(|after| catalog.next(after)), LATER),
                    (catalog.previous(slot), BEFORE),
                ];
                near.add(slot, 1.0);
                around
                    .into_iter()
                    .for_each(|(other, share)| other.into_iter().for_each(|other| near.add(other, share)));
                in_source.add(cards[slot].source as Slot, 1.0);
            }
        }
        let weight = plainness * rarity(count);
        (asked, read) = (asked + weight, read + count);
        for (slot, count) in near.drain() {
            let length = 1.0 - LENGTH_MATTERS + LENGTH_MATTERS * cards[slot].terms as f32 / usual_terms;
            scores.add(slot, weight * saturated(count, length));
            evidence.add(slot, plainness);
        }
        in_source
            .drain()
            .for_each(|(source, count)| source_scores.add(source, weight * saturated(count, 1.0)));
    }

    let is_named = |name: &Vec<String>| name.iter().any(|part| cue.terms.contains(part));
    let named: Vec<_> = catalog.speakers.iter().map(is_named).collect();
    let finish = |(slot, own): (Slot, f32)| {
        let card = &cards[slot];
        let dates = cue.dates.iter().filter(|span| span.contains(&card.at)).count() as f32;
        let mut score = own + SOURCE * source_scores.values[card.source as Slot] + dates;
        if card.speaker.is_some_and(|speaker| named[usize::from(speaker)]) {
            score *= SPEAKER;
        }
        if cue.terms.len() > 1 && evidence.values[slot] <= COMMON {
            score *= SLIGHT;
        }
        let age = (cue.now - card.at).max(0) as f32 / RECENCY_HALVES_SECONDS;
        // A long prompt shares some word with nearly anything, so it has to share more.
        (slot, score * (1.0 + (RECENT - 1.0) / (1.0 + age)) / asked.max(COMMON).sqrt())
    };
    Ok(scores.drain().filter(|(slot, _)| cards[*slot].expires > cue.now).map(finish).collect())
}

/// Counting a term's entries is far quicker than reading them, but is only worth it where some will be left out.
fn by_rarity<'a>(db: &MemoryDb, cue: &Cue<'a>) -> Result<Vec<(&'a str, Option<usize>)>> {
    let count =
        |term| cue.scopes.iter().map(|scope| db.count_entries_with(*scope, term)).sum::<Result<usize>>();
    let counted = |term: &'a String| {
        Ok((term.as_str(), (cue.terms.len() > FEW_TERMS).then(|| count(term)).transpose()?))
    };
    let mut terms = cue.terms.iter().map(counted).collect::<Result<Vec<_>>>()?;
    terms.sort_by_key(|(_, count)| *count);
    Ok(terms)
}

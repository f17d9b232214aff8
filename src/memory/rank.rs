//! Scores cards by the words of a query: BM25, in which the neighbours of an entry and its whole source count too.

use std::ops::Range;

use anyhow::Result;

use super::{
    catalog::{Catalog, Slot},
    terms::{self, Specificity},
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
/// Factors: for an entry whose speaker is named, for one of today, and for one that shares too little with the query.
const SPEAKER: f32 = 1.6;
const RECENT: f32 = 1.1;
const SLIGHT: f32 = 0.15;
/// An entry needs one specific word of the query, or two plain ones, to get its full score.
const ENOUGH_EVIDENCE: u16 = 2;
const RECENCY_HALVES_SECONDS: f32 = 30.0 * 86_400.0;
/// A smaller memory is scored as if it had this many entries, since its counts say little about a word.
const FEWEST: usize = 50;
/// The most matches that are read for a whole query, and the fewest that one term is limited to.
const MATCHES: usize = 80_000;
const MATCHES_OF_A_TERM: usize = 700;

pub struct TermQuery<'a> {
    pub terms: &'a [String],
    pub dates: &'a [Range<i64>],
    pub scopes: &'a [Scope],
    pub now: i64,
}

struct Matches<'a> {
    term: &'a str,
    /// How many entries have the term, or the limit if more do.
    count: usize,
    slots: Vec<Slot>,
}

/// Adds up what one term is worth to each slot, without a pass over all of them.
struct Scores {
    values: Vec<f32>,
    touched: Vec<Slot>,
}

impl Scores {
    fn new(slots: usize) -> Self {
        Self { values: vec![0.0; slots], touched: Vec::new() }
    }

    // The release is built for size, which would leave this a call.
    #[inline(always)]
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

/// The score of each matching card, unsorted. A rare word that is the whole query scores about 1.5.
pub fn score(db: &MemoryDb, catalog: &Catalog, query: &TermQuery) -> Result<Vec<(Slot, f32)>> {
    let (cards, (size, usual_terms)) = (&catalog.cards, catalog.size(query.scopes));
    let size = size.max(FEWEST) as f32;
    let idf = |entries: usize| {
        let entries = (entries.max(1) as f32).min(size);
        (1.0 + (size - entries + 0.5) / (entries + 0.5)).ln() / (1.0 + size / 1.5).ln()
    };
    let [mut scores, mut source_scores, mut near, mut in_source] = [(); 4].map(|()| Scores::new(cards.len()));
    let (mut evidence, mut asked) = (vec![0; cards.len()], 0.0);
    for Matches { term, count, slots } in matches(db, catalog, query)? {
        let (plainness, term_evidence) = match terms::specificity(term) {
            Specificity::Filler => (COMMON, 0),
            Specificity::Common => (COMMON, ENOUGH_EVIDENCE / 2),
            Specificity::Everyday if query.terms.len() > 1 => (1.0, ENOUGH_EVIDENCE / 2),
            Specificity::Everyday | Specificity::Specific => (1.0, ENOUGH_EVIDENCE),
        };
        let weight = plainness * idf(count);
        asked += weight;
        for slot in slots {
            near.add(slot, 1.0);
            in_source.add(cards[slot].source as Slot, 1.0);
            if let Some(before) = catalog.previous(slot) {
                near.add(before, BEFORE);
            }
            let Some(after) = catalog.next(slot) else { continue };
            near.add(after, AFTER);
            if let Some(later) = catalog.next(after) {
                near.add(later, LATER);
            }
        }
        for (slot, count) in near.drain() {
            let length = 1.0 - LENGTH_MATTERS + LENGTH_MATTERS * cards[slot].terms as f32 / usual_terms;
            scores.add(slot, weight * saturated(count, length));
            // A plain word is evidence only for the entry that has it, and not for its neighbours.
            evidence[slot] +=
                if count >= 1.0 || term_evidence == ENOUGH_EVIDENCE { term_evidence } else { 0 };
        }
        in_source
            .drain()
            .for_each(|(source, count)| source_scores.add(source, weight * saturated(count, 1.0)));
    }

    let is_named = |name: &Vec<String>| name.iter().any(|part| query.terms.contains(part));
    let named: Vec<_> = catalog.speakers.iter().map(is_named).collect();
    // A long prompt shares some word with nearly anything, so it has to share more.
    let scale = f32::max(asked, COMMON).sqrt().recip();
    let finish = |(slot, own): (Slot, f32)| {
        let card = &cards[slot];
        let dates = query.dates.iter().filter(|span| span.contains(&card.at)).count() as f32;
        let mut score = own + SOURCE * source_scores.values[card.source as Slot] + dates;
        if card.speaker.is_some_and(|speaker| named[usize::from(speaker)]) {
            score *= SPEAKER;
        }
        if evidence[slot] < ENOUGH_EVIDENCE {
            score *= SLIGHT;
        }
        let age = (query.now - card.at).max(0) as f32 / RECENCY_HALVES_SECONDS;
        (slot, score * (1.0 + (RECENT - 1.0) / (1.0 + age)) * scale)
    };
    let mut found = Vec::with_capacity(scores.touched.len());
    for (slot, own) in scores.drain() {
        if cards[slot].expires > query.now {
            found.push(finish((slot, own)));
        }
    }
    Ok(found)
}

/// A word that too many entries have says little, and would take most of the time. So it is passed over, unless
/// nothing else is found.
fn matches<'a>(db: &MemoryDb, catalog: &Catalog, query: &TermQuery<'a>) -> Result<Vec<Matches<'a>>> {
    let read = |term: &'a str, most: usize| {
        let mut lists = Vec::new();
        for scope in query.scopes.iter().filter(|scope| catalog.size(&[**scope]).0 > 0) {
            lists.push(db.entries_with(*scope, term, most)?);
        }
        let (count, mut slots) = (lists.iter().map(Vec::len).sum(), Vec::new());
        if count < most {
            for list in lists {
                slots.extend(catalog.slots(list));
            }
        }
        anyhow::Ok(Matches { term, count, slots })
    };
    let most = (MATCHES / query.terms.len().max(1)).max(MATCHES_OF_A_TERM);
    let mut all = query.terms.iter().map(|term| read(term, most)).collect::<Result<Vec<_>>>()?;
    if all.iter().all(|one| one.slots.is_empty())
        && let Some(first) = all.iter_mut().find(|one| one.count > 0)
    {
        *first = read(first.term, usize::MAX)?;
    }
    Ok(all)
}

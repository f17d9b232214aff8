//! From a query to the best entries: their words, then their meaning, then their links.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};

use super::{
    catalog::{Catalog, Slot},
    dates,
    embed::EmbeddingVector,
    passages,
    rank::{self, TermQuery},
    terms,
};
use crate::{
    model::{Entry, EntryId, EntryOrigin, Link, limits},
    protocol::RecalledEntry,
    store::memory::MemoryDb,
};

/// Of a long prompt, the start and the end say what it is about.
const QUERY_ENDS: usize = 4 * limits::KIB;
const QUERY_TERMS: usize = 400;
/// How many of the best matches by words, and of the nearest sketches, have their whole vectors compared.
const SHORTLIST: usize = 100;
/// What the closest meaning adds to a match by words. Meaning ranks worse than words do, so it mostly breaks ties.
const MEANING: f32 = 0.6;
/// What the closest meaning scores alone, and the share of its score that a match by words always keeps.
const MEANING_ALONE: f32 = 2.0;
const KEPT: f32 = 0.1;
/// How many of the best matches pass some of their score along their links.
const LINK_SOURCES: usize = 20;
const WIKI_LINK: f32 = 0.5;

pub struct Query<'a> {
    pub text: &'a str,
    pub meaning: Option<&'a EmbeddingVector>,
    pub project: Option<&'a Path>,
    pub now: Timestamp,
}

#[derive(Default)]
struct Candidate {
    score: f32,
    similarity: Option<f32>,
    linked_from: Option<EntryId>,
}

/// The part of a prompt that is searched for.
pub fn recall_query(text: &str) -> String {
    match text.len().checked_sub(QUERY_ENDS).filter(|end| *end > QUERY_ENDS) {
        Some(end) => format!(
            "{}\n{}",
            &text[..text.floor_char_boundary(QUERY_ENDS)],
            &text[text.ceil_char_boundary(end)..]
        ),
        None => text.to_owned(),
    }
}

/// The `count` highest scores, highest first. In a tie, the later entry wins.
fn best(mut scored: Vec<(Slot, f32)>, count: usize) -> Vec<(Slot, f32)> {
    let order = |a: &(Slot, f32), b: &(Slot, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    if scored.len() > count {
        scored.select_nth_unstable_by(count, order);
        scored.truncate(count);
    }
    scored.sort_unstable_by(order);
    scored
}

/// The `limit` best entries, highest score first.
pub fn search(
    db: &MemoryDb,
    catalog: &mut Catalog,
    query: &Query,
    limit: usize,
) -> Result<Vec<RecalledEntry>> {
    catalog.refresh(db, query.meaning.is_some())?;
    let text = recall_query(query.text);
    let zone = TimeZone::system();
    let scopes = db.scopes(query.project)?;
    let mut terms = terms::of_query(&text);
    if terms.len() > QUERY_TERMS {
        terms.drain(QUERY_TERMS / 2..terms.len() - QUERY_TERMS / 2);
    }
    let dates = dates::named(&text, query.now.to_zoned_datetime(zone.clone()).date(), &zone);
    let term_query = TermQuery { terms: &terms, dates: &dates, scopes: &scopes, now: query.now.as_second() };
    let is_open = |slot: &Slot| {
        scopes.contains(&catalog.cards[*slot].scope) && catalog.cards[*slot].expires > term_query.now
    };

    let by_words = best(rank::score(db, catalog, &term_query)?, limit.max(SHORTLIST));
    let mut candidates: HashMap<Slot, Candidate> = by_words
        .into_iter()
        .map(|(slot, score)| (slot, Candidate { score, ..Candidate::default() }))
        .collect();
    if let Some(meaning) = query.meaning {
        let slots = catalog.slots(catalog.sketches.iter().map(|(entry, _)| *entry));
        let near = slots.zip(&catalog.sketches).filter(|(slot, _)| is_open(slot));
        for (slot, _) in
            best(near.map(|(slot, (_, sketch))| (slot, meaning.agreement(sketch))).collect(), SHORTLIST)
        {
            candidates.entry(slot).or_default();
        }
        for (slot, candidate) in &mut candidates {
            candidate.similarity =
                db.vector(catalog.cards[*slot].entry)?.and_then(|vector| meaning.similarity(&vector));
            let words = candidate.score;
            let nearness = candidate.similarity.map_or(0.0, |similarity| meaning.above_floor(similarity));
            candidate.score = (words + MEANING * nearness).max(MEANING_ALONE * nearness).max(KEPT * words);
        }
        candidates.retain(|_, candidate| candidate.score > 0.0);
    }

    let ranked = |candidates: &HashMap<Slot, Candidate>, count| {
        best(candidates.iter().map(|(slot, candidate)| (*slot, candidate.score)).collect(), count)
    };
    for (slot, score) in ranked(&candidates, LINK_SOURCES) {
        let source = catalog.cards[slot].entry;
        for link in links_of(db, source)? {
            let Some(other) = catalog.slot(link.to).filter(is_open) else { continue };
            let other = candidates.entry(other).or_default();
            if other.score < link.weight * score {
                (other.score, other.linked_from) = (link.weight * score, Some(source));
            }
        }
    }

    let mut found = Vec::<RecalledEntry>::new();
    for (slot, score) in ranked(&candidates, limit) {
        let Some(entry) = db.entry(catalog.cards[slot].entry)? else { continue };
        // One knowledge folder can lie within another.
        let is_duplicate =
            |other: &RecalledEntry| (&other.entry.source, &other.entry.text) == (&entry.source, &entry.text);
        if entry.origin == EntryOrigin::Folder && found.iter().any(is_duplicate) {
            continue;
        }
        let why = explain(&entry, &candidates[&slot], &text, &terms);
        found.push(RecalledEntry { entry, score: score / (1.0 + score), why });
    }
    Ok(found)
}

fn links_of(db: &MemoryDb, id: EntryId) -> Result<Vec<Link>> {
    let mut links = db.links(id)?;
    if let Some(passage) = db.entry(id)?.filter(|entry| entry.origin == EntryOrigin::Folder) {
        for name in passages::wiki_links(&passage.text).take(limits::LINKS) {
            links.extend(db.openings(&name)?.into_iter().map(|to| Link { to, weight: WIKI_LINK }));
        }
    }
    Ok(links)
}

fn explain(entry: &Entry, candidate: &Candidate, query: &str, asked: &[String]) -> String {
    const NAMED: usize = 6;
    if let Some(source) = candidate.linked_from {
        return format!("linked to {source}");
    }
    let own = super::entries::terms_of(entry);
    // Terms are shown as they were typed, since a stem is hard to read.
    let typed = |term: &String| {
        let mut words = query.split(|c: char| !c.is_ascii_alphanumeric());
        let is_it =
            |word: &&str| word.get(..term.len()).is_some_and(|start| start.eq_ignore_ascii_case(term));
        words.find(is_it).map_or_else(|| term.clone(), str::to_owned)
    };
    let shared =
        Vec::from_iter(asked.iter().filter(|term| own.contains(term)).take(NAMED).map(typed)).join(", ");
    match (candidate.similarity, shared.is_empty()) {
        (Some(similarity), true) => format!("similarity {similarity:.2}"),
        (Some(similarity), false) => format!("matches {shared}; similarity {similarity:.2}"),
        (None, true) => "stands beside a match in its source".to_owned(),
        (None, false) => format!("matches {shared}"),
    }
}

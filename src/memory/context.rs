//! Gathers what memory has for one turn.

use anyhow::{Context, Result};

use super::{
    Location, Query,
    catalog::Catalog,
    entries::Entries,
    files::Files,
    imports,
    layers::{InjectedContext, Part, statement},
    location::plain,
    recall,
};
use crate::{
    config::{Paths, memory::MemorySettings},
    model::{ContextLayer, Fingerprint, PromptContext},
    store::memory::MemoryDb,
};

/// How many more entries are recalled than wanted, since constraints among them are left out.
const SPARE: usize = 10;

pub fn gather(
    db: &MemoryDb,
    paths: &Paths,
    catalog: &mut Catalog,
    query: &Query,
    told: &InjectedContext,
    settings: &MemorySettings,
) -> Result<(PromptContext, Vec<String>)> {
    let (mut parts, mut warnings, mut briefing) = (Vec::new(), Vec::new(), PromptContext::default());
    for file in Location::standing(paths, query.project) {
        match standing_text(db, paths, &file) {
            Ok(text) if imports::says_nothing(&text) => {}
            Ok(text) => parts.push(Part::new(&file.name, file.about, text)),
            Err(error) => warnings.push(format!("Agents go without {}: {error:#}.", file.name)),
        }
    }
    let constraints = db
        .constraints(query.project)?
        .into_iter()
        .filter(|one| one.is_known() && !one.has_expired(query.now));
    let constraints = Vec::from_iter(constraints.map(|one| statement(&one))).join("\n");
    if !constraints.is_empty() {
        parts.push(Part::new("Constraints", "they always hold".to_owned(), constraints));
    }
    warnings.extend(told.brief(ContextLayer::Standing, parts, &mut briefing));

    let mut changed = Vec::new();
    for (&id, &text) in &told.entries {
        let latest = Entries::new(db).latest(id)?.filter(|entry| !entry.has_expired(query.now));
        if latest.as_ref().is_none_or(|entry| entry.id != id || Fingerprint::of(&entry.text) != text) {
            changed.push((id, latest));
        }
    }
    let found = recall::search(db, catalog, query, settings.top_k + SPARE)?;
    briefing.fresh.extend(told.recalled(changed, found, settings));
    Ok((briefing, warnings))
}

fn standing_text(db: &MemoryDb, paths: &Paths, file: &Location) -> Result<String> {
    let Some(bytes) = Files::new(db, paths).read(file)? else { return Ok(String::new()) };
    // A file that is a link to another folder, such as a vault of notes, imports from that folder.
    let (real, own) = (file.path.canonicalize()?, paths.memory().canonicalize()?);
    let base = if real.starts_with(&own) { &own } else { real.parent().context("it has no folder")? };
    Ok(imports::expand(&plain(&bytes)?, &real, base, paths).text)
}

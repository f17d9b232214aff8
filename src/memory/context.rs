//! Gathers what memory has for one turn.

use anyhow::{Context, Result};

use super::{
    Location, Memory, Query, imports,
    layers::{Part, Told, statement},
    location::plain,
};
use crate::{
    config::memory::MemorySettings,
    model::{Briefing, ContextLayer, Fingerprint},
};

/// Some of the best may be constraints, which are left out.
const SPARE: usize = 10;

impl Memory {
    /// With warnings.
    pub fn brief(
        &mut self,
        query: &Query,
        told: &Told,
        settings: &MemorySettings,
    ) -> Result<(Briefing, Vec<String>)> {
        let (mut parts, mut warnings, mut briefing) = (Vec::new(), Vec::new(), Briefing::default());
        for file in Location::standing(&self.paths, query.project) {
            match self.standing_text(&file) {
                Ok(text) if imports::says_nothing(&text) => {}
                Ok(text) => parts.push(Part::new(&file.name, file.about, text)),
                Err(error) => warnings.push(format!("Agents go without {}: {error:#}.", file.name)),
            }
        }
        let constraints = self
            .db
            .constraints(query.project)?
            .into_iter()
            .filter(|one| one.is_known() && !one.has_expired(query.now));
        let constraints = Vec::from_iter(constraints.map(|one| statement(&one))).join("\n");
        parts.extend(
            (!constraints.is_empty())
                .then(|| Part::new("Constraints", "they always hold".to_owned(), constraints)),
        );
        warnings.extend(told.brief(ContextLayer::Standing, parts, &mut briefing));

        let mut changed = Vec::new();
        for (&id, &text) in &told.entries {
            let latest = self.latest(id)?.filter(|entry| !entry.has_expired(query.now));
            if latest.as_ref().is_none_or(|entry| entry.id != id || Fingerprint::of(&entry.text) != text) {
                changed.push((id, latest));
            }
        }
        let found = self.recall(query, settings.top_k + SPARE)?;
        briefing.fresh.extend(told.recalled(changed, found, settings));
        Ok((briefing, warnings))
    }

    fn standing_text(&self, file: &Location) -> Result<String> {
        let Some(bytes) = self.read(file)? else { return Ok(String::new()) };
        // One that is linked into a vault imports from there.
        let (real, own) = (file.path.canonicalize()?, self.paths.memory().canonicalize()?);
        let base = if real.starts_with(&own) { &own } else { real.parent().context("it has no folder")? };
        Ok(imports::expand(&plain(&bytes)?, &real, base, &self.paths).text)
    }
}

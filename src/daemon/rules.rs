//! The operator's rules: those of `rules.toml`, which is looked at before each use, and each session's own.

use anyhow::{Result, anyhow};

use super::{journal::Journal, sessions::Sessions};
use crate::{
    config::{Paths, rules::RuleFile},
    model::{Rule, Scope, Session},
    protocol::{Topic, Update},
};

pub struct Rules {
    paths: Paths,
    file: RuleFile,
    /// While the file has one, nothing goes unasked: a deny rule could be hidden by it.
    mistake: Option<String>,
}

impl Rules {
    pub fn new(paths: Paths) -> Self {
        Self { paths, file: RuleFile::default(), mistake: None }
    }

    /// Says whether the file has changed since it was last looked at.
    pub fn refresh(&mut self) -> bool {
        let (file, mistake) = match self.file.reload(&self.paths) {
            Ok(file) => (file, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let has_changed = file.is_some() || mistake != self.mistake;
        (self.mistake, self.file) = (mistake, file.unwrap_or_else(|| std::mem::take(&mut self.file)));
        has_changed
    }

    pub fn of<'a>(&'a self, session: &'a Session) -> Result<Vec<&'a Rule>, &'a str> {
        match &self.mistake {
            Some(mistake) => Err(mistake),
            None => Ok(session
                .rules
                .iter()
                .chain(self.file.rules.iter().filter(|rule| rule.holds(session)))
                .collect()),
        }
    }

    pub fn all(&self, sessions: &Sessions) -> Result<Vec<Rule>> {
        self.mistake.as_ref().map_or(Ok(()), |mistake| Err(anyhow!("{mistake}")))?;
        Ok(self
            .file
            .rules
            .iter()
            .chain(sessions.iter().flat_map(|session| &session.rules))
            .cloned()
            .collect())
    }

    pub fn change(
        &mut self,
        add: &[Rule],
        remove: &[Rule],
        sessions: &mut Sessions,
        journal: &mut Journal,
    ) -> Result<()> {
        let lasting = |rules: &[Rule]| {
            rules.iter().filter(|rule| !matches!(rule.scope, Scope::Session(_))).cloned().collect::<Vec<_>>()
        };
        let (add_lasting, remove_lasting) = (lasting(add), lasting(remove));
        if !add_lasting.is_empty() || !remove_lasting.is_empty() {
            self.file = RuleFile::change(&self.paths, &add_lasting, &remove_lasting)?;
        }
        for rule in remove.iter().chain(add) {
            if let Scope::Session(id) = rule.scope {
                sessions.change(id, journal, |session| {
                    session.rules.retain(|known| known != rule);
                    session.rules.extend(add.contains(rule).then(|| rule.clone()));
                });
            }
        }
        journal.push(Topic::Board, Update::RulesChanged);
        Ok(())
    }
}

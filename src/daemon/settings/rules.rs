//! The operator's rules in `rules.toml`, as they were at one moment.

use anyhow::{Result, anyhow};

use crate::{
    config::{Paths, rules::RuleFile},
    model::{Rule, Session},
};

/// While the file has a mistake, nothing goes unasked: a deny rule could be hidden by it.
pub struct RuleSet(Result<RuleFile, String>);

impl RuleSet {
    pub(super) fn new(file: Result<RuleFile>) -> Self {
        Self(file.map_err(|error| format!("{error:#}")))
    }

    pub(super) fn read(paths: &Paths) -> Self {
        Self::new(RuleFile::load(paths))
    }

    /// None if nothing has changed.
    pub(super) fn reread(&self, paths: &Paths) -> Option<Self> {
        match &self.0 {
            Ok(file) => file.reload(paths).transpose().map(Self::new),
            Err(mistake) => Some(Self::read(paths)).filter(|now| now.0.as_ref().err() != Some(mistake)),
        }
    }

    /// The rules that hold for a session, including its own, or else the file's mistake.
    pub fn of<'a>(&'a self, session: &'a Session) -> Result<Vec<&'a Rule>, &'a str> {
        let file = self.0.as_ref().map_err(String::as_str)?;
        Ok(session.rules.iter().chain(file.rules.iter().filter(|rule| rule.holds(session))).collect())
    }

    pub fn all(&self) -> Result<&[Rule]> {
        Ok(&self.0.as_ref().map_err(|mistake| anyhow!("{mistake}"))?.rules)
    }
}

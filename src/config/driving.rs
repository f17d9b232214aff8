//! The parts of an agent's file that say how it is made to ask, and how it differs from others on its
//! driver. `docs/agents.md` explains the keys.

use std::collections::BTreeMap;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// What is added to a supervised start. `{gate}` is the folder of the agent's files in `registry/gates`,
/// and `{secret}` a new random word.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Gate {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub trusted: Additions,
    pub untrusted: Additions,
    /// It says when it has loaded, and the agent gets no task unless it has.
    pub announces: bool,
    pub needs_trust: Unstoppable,
}

/// What the agent would run from a repository whatever it is told.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Unstoppable {
    pub folders: Vec<String>,
    /// Of its project settings.
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Additions {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// Where an agent departs from the protocol, or goes beyond it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AcpHabits {
    pub prompt_usage: PromptUsage,
    /// It takes the message of a denial from `_meta`.
    pub reads_reasons: bool,
    /// Its gate puts this before each command, where it does nothing.
    pub command_prefix: String,
    /// Matches its error for a conversation that it does not have.
    pub lost_thread: Option<OutputPattern>,
}

/// What the tokens in the reply to a prompt add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptUsage {
    #[default]
    Turn,
    Process,
    Ignored,
}

/// A regular expression for what an agent prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OutputPattern(Regex);

impl TryFrom<String> for OutputPattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&pattern).multi_line(true).unicode(false).build().map(Self)
    }
}

impl From<OutputPattern> for String {
    fn from(pattern: OutputPattern) -> Self {
        pattern.0.to_string()
    }
}

impl OutputPattern {
    /// Of each match, its first group or else all of it.
    pub fn extract(&self, output: &str) -> Option<String> {
        let found =
            self.0.captures_iter(output.as_bytes()).filter_map(|groups| groups.get(1).or(groups.get(0)));
        let parts: Vec<_> = found.map(|part| String::from_utf8_lossy(part.as_bytes())).collect();
        (!parts.is_empty()).then(|| parts.join("\n"))
    }
}

//! The parts of an agent's file that say how it is made to ask, and how it differs from others on its
//! driver. `docs/agents.md` explains the keys.

use std::collections::BTreeMap;

use regex::bytes::{Regex, RegexBuilder};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::DriverKind;

/// What is added to a supervised start. `{gate}` is the folder of the agent's files in `registry/gates`,
/// and `{secret}` a new random word.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Gate {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub trusted: Additions,
    pub untrusted: Additions,
    /// The gate says when it has loaded, and the agent gets no task until then.
    pub announces: bool,
    pub needs_trust: Unstoppable,
}

/// What the agent would run from a repository whatever it is told.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Unstoppable {
    pub folders: Vec<String>,
    /// Keys of the agent's project settings.
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Additions {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// As much of an agent's description as its driver reads. It stays the same for as long as the process lives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverSpec {
    pub title: String,
    pub driver: DriverKind,
    pub tested_version: Option<Version>,
    pub install_hint: String,
    pub unasked_tools: Vec<String>,
    pub gate_announces: bool,
    pub acp: AcpHabits,
    /// The command that compacts its conversation.
    pub compact: Option<String>,
}

impl DriverSpec {
    /// Why `version` may not keep the promises that hold for the tested one.
    pub fn doubt_about(&self, version: &Version) -> Option<String> {
        let tested = self.tested_version.as_ref()?;
        let title = &self.title;
        if version < tested {
            Some(format!(
                "{title} {version} is older than the tested {tested}, so it may act without asking. {}.",
                self.install_hint
            ))
        } else if (version.major, version.minor) != (tested.major, tested.minor) {
            Some(format!(
                "{title} {version} is newer than the tested {tested}. A tool that it has gained may act without asking."
            ))
        } else {
            None
        }
    }
}

/// Where an agent departs from the protocol, or goes beyond it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AcpHabits {
    pub prompt_usage: PromptUsage,
    /// The agent takes the message of a denial from `_meta`.
    pub reads_reasons: bool,
    /// Its gate puts this before each command, where it does nothing.
    pub command_prefix: String,
    /// Matches its error for a conversation that it does not have.
    pub lost_thread: Option<OutputPattern>,
}

/// What the token counts in the reply to a prompt cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The first group of each match, or else the whole match, one a line.
    pub fn extract(&self, output: &str) -> Option<String> {
        let found =
            self.0.captures_iter(output.as_bytes()).filter_map(|groups| groups.get(1).or(groups.get(0)));
        let parts: Vec<_> = found.map(|part| String::from_utf8_lossy(part.as_bytes())).collect();
        (!parts.is_empty()).then(|| parts.join("\n"))
    }
}

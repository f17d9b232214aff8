//! The part of an agent's file that says how its own settings hold providers, servers and the
//! like. `docs/agents.md` explains the keys.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// One part of an agent's settings, and one tab of a profile. Paths are relative to the agent's folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    /// That of a kind in the library lets such resources be applied.
    pub name: String,
    pub file: Option<String>,
    /// Those of the file that belong here. Without any, all of it does.
    #[serde(default)]
    pub keys: Vec<String>,
    pub folder: Option<String>,
    #[serde(default)]
    pub set: Vec<Placement>,
    /// Items for lists.
    #[serde(default)]
    pub add: Vec<Placement>,
    /// Keys that are taken away first. The last part of one can end in `*`.
    #[serde(default)]
    pub clear: Vec<Vec<String>>,
    /// Set next, for one of cc-switch too.
    #[serde(default)]
    pub always: Vec<Placement>,
    pub cc_switch: Option<CcSwitchShape>,
}

/// In both, `{field}` stands for a field of the resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// For one of `always`, if it is not the section's.
    pub file: Option<String>,
    pub key: Vec<String>,
    pub value: Value,
    /// A field that the resource must have.
    pub when: Option<String>,
}

/// cc-switch keeps a provider as pieces of the agent's own files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CcSwitchShape {
    /// Any other needs cc-switch's proxy.
    pub format: Option<String>,
    pub parts: Vec<CcSwitchPart>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CcSwitchPart {
    /// A JSON pointer, to an object or to a text in the format of `file`.
    pub from: String,
    /// Those that are taken. One can end in `*`.
    pub keys: Vec<String>,
    /// Set beside them, if any is there.
    #[serde(default)]
    pub with: serde_json::Map<String, Value>,
    pub file: String,
}

/// Where the model is asked. `{FILE/KEY/KEY}` and `{$VARIABLE}` stand for values, and `|` gives a default.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub base: String,
    pub models: String,
    pub chat: String,
    /// Of each, the first that has all its values is sent.
    pub headers: BTreeMap<String, Vec<String>>,
}

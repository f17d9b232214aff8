//! The part of an agent's file that says how its own settings hold providers, servers and the
//! like. `docs/agents.md` explains the keys.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// One part of an agent's settings, and one tab of a profile. Paths are relative to the agent's folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    /// If it is the name of a kind in the library, resources of that kind can be applied here.
    pub name: String,
    pub file: Option<String>,
    /// The keys of the file that belong to this part. Without any, the whole file does.
    #[serde(default)]
    pub keys: Vec<String>,
    pub folder: Option<String>,
    #[serde(default)]
    pub set: Vec<Placement>,
    /// Items that are added to lists.
    #[serde(default)]
    pub add: Vec<Placement>,
    /// Keys that are taken away first. The last part of one can end in `*`.
    #[serde(default)]
    pub clear: Vec<Vec<String>>,
    /// Values that are set after `clear`, also for a resource from cc-switch.
    #[serde(default)]
    pub always: Vec<Placement>,
    pub cc_switch: Option<CcSwitchShape>,
}

/// A value and its key in an agent's file. In both, `{field}` stands for a field of the resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// The file, for a placement in `always` that is not in the section's own.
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
    /// The API format that the agent speaks. A provider with any other needs cc-switch's proxy.
    pub format: Option<String>,
    pub parts: Vec<CcSwitchPart>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CcSwitchPart {
    /// A JSON pointer, to an object or to a text in the format of `file`.
    pub from: String,
    /// The keys that are taken. Each can end in `*`.
    pub keys: Vec<String>,
    /// Values that are set too, if any of `keys` is there.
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
    /// The choices for each header. The first whose marks all have values is sent.
    pub headers: BTreeMap<String, Vec<String>>,
}

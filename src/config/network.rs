//! What the registry says about networks: the hosts of an agent's own, and where lock files name their sources.

use serde::Deserialize;

use crate::model::HostPattern;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentNetwork {
    pub providers: Vec<ProviderHosts>,
    /// The hosts that the agent contacts by itself, and can do without.
    pub optional: Vec<HostPattern>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderHosts {
    /// One of these must be a variable of the agent's, or stand in its settings or its login. Without any, it always counts.
    #[serde(default)]
    pub when: Vec<String>,
    /// Each is reached on port 443. `{$NAME|default}` is a variable's value.
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFiles {
    /// Globs for their names, in any folder.
    pub names: Vec<String>,
    /// A regular expression, whose first group is the address of a source.
    pub source: String,
}

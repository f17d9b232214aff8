//! What the classifier knows of an agent's sandbox: what it shows, what it lacks, and what the broker does for it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    config::{sandbox::SandboxDefaults, without_dots},
    model::{Destination, GrantOffer, MountPlan, Need, Visibility},
};

/// What a sandbox shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxLayout {
    pub plan: MountPlan,
    /// Where a write stays the session's own, and nobody would expect otherwise.
    pub scratch: Vec<PathBuf>,
    /// What is never shown whole.
    pub closed: Vec<PathBuf>,
    /// The folders of agents, which hold the conversations of all projects.
    pub agents: Vec<PathBuf>,
    /// What the user has shown to the session.
    pub shared: Vec<PathBuf>,
    pub is_read_only: bool,
    /// The provider's credentials, which the agent needs and its model does not.
    #[serde(default)]
    pub credentials: Vec<PathBuf>,
    #[serde(default)]
    pub has_own_network: bool,
    /// The places on the user's machine that are reached unasked, such as a local model.
    #[serde(default)]
    pub services: Vec<Destination>,
}

impl SandboxLayout {
    /// Whether `path` lies in a scratch folder, and not in a folder of the user's that is mounted within one.
    pub(super) fn is_scratch(&self, path: &Path) -> bool {
        let mount = self.plan.covering(path).map_or(Path::new("/"), |mount| &mount.path);
        self.scratch.iter().any(|folder| path.starts_with(folder) && folder.starts_with(mount))
    }
}

/// What the broker does outside the sandbox with the user's logins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brokered {
    /// The names and addresses that the project's remotes had when the agent started.
    pub remotes: Vec<(String, String)>,
    pub has_gh: bool,
}

impl Brokered {
    pub fn is_used(&self) -> bool {
        self.has_gh || !self.remotes.is_empty()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub(super) layout: SandboxLayout,
    /// What the sandbox lacks, by the names that `registry/commands` uses.
    pub(super) lacking: BTreeMap<String, Need>,
    pub(super) has_ssh_remote: bool,
    #[serde(default)]
    pub(super) has_way_out: bool,
    #[serde(default)]
    pub broker: Brokered,
}

impl Confinement {
    /// Whether git outside may talk to this remote. That runs the hooks of one that is a folder.
    pub fn is_safe_remote(&self, address: &str, workspace: &Path, own_data: &Path) -> bool {
        if address.contains(['"', '\\', '\n']) || address.contains("::") || address.starts_with('-') {
            return false;
        } else if !address.starts_with("file://") && super::remote_destination(address).is_some() {
            return true;
        }
        let written = address.trim_start_matches("file://").trim_start_matches("../");
        let path = without_dots(&workspace.join(address.trim_start_matches("file://")));
        !written.contains("..")
            && !written.contains('%')
            && path.canonicalize().is_ok_and(|real| real == path)
            && !path.starts_with(workspace)
            && !path.starts_with(own_data)
            && self.layout.plan.visibility(&path) != Visibility::Writable
    }

    pub fn new(
        layout: SandboxLayout,
        defaults: &SandboxDefaults,
        granted: &[String],
        has_ssh_remote: bool,
    ) -> Self {
        let need = |what, grant| Need {
            text: format!("needs {what}, which the sandbox keeps from it"),
            grant,
            mount: None,
            brokered: false,
        };
        let grants =
            defaults.grants.iter().filter(|(name, _)| !granted.contains(name)).map(|(name, grant)| {
                (
                    name.clone(),
                    need(
                        &grant.what,
                        Some(GrantOffer { name: name.clone(), warning: grant.warning.clone() }),
                    ),
                )
            });
        let others = defaults
            .ungranted
            .iter()
            .filter(|(name, _)| !granted.contains(name))
            .map(|(name, what)| (name.clone(), need(what, None)));
        let has_way_out =
            granted.iter().any(|name| defaults.grants.get(name).is_none_or(|grant| !grant.contained));
        Self {
            layout,
            lacking: grants.chain(others).collect(),
            has_ssh_remote,
            has_way_out,
            broker: Brokered::default(),
        }
    }
}

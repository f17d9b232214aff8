//! All that a reaper needs to build one sandbox and to monitor it.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Guard, History, Login, git::Nested, network::NetworkSpec, review::Reviewed};
use crate::{
    config::sandbox::Harmless,
    model::{Environment, MountPlan},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub bwrap: PathBuf,
    pub plan: MountPlan,
    /// The content of each mount that is generated.
    pub generated: BTreeMap<PathBuf, String>,
    /// Generated files that are kept equal to the hidden ones at the same path.
    pub followed: Vec<PathBuf>,
    /// Single files and sockets that the user has shown. Each is mounted anew when it is replaced.
    pub shared_files: Vec<PathBuf>,
    /// The session's folder that no sandbox sees, for overlays and records.
    pub state: PathBuf,
    /// The folders in which the agent keeps files, and may have left links.
    pub private: Vec<PathBuf>,
    /// What it writes to an overlay is dropped when it ends, since the agent's own sandbox has the layers.
    pub is_guest: bool,
    /// Folders of the user's that must not be empty, or an agent outside would tidy them away.
    pub pinned: Vec<PathBuf>,
    pub journal: PathBuf,
    pub guards: Vec<Guard>,
    /// Paths of the workspace at which the sandbox shows something else.
    pub masked: Vec<PathBuf>,
    /// git's private list of what to ignore.
    pub exclude: Option<PathBuf>,
    pub git: Option<PathBuf>,
    pub nested: Nested,
    pub reviewed: Vec<Reviewed>,
    /// The folder for files that are set aside for review.
    pub held: PathBuf,
    pub harmless: Harmless,
    pub logins: Vec<Login>,
    pub refresh_lock: Option<LockPaths>,
    pub history: Option<History>,
    /// With None, the sandbox shares the user's network.
    pub network: Option<Box<NetworkSpec>>,
}

/// The folders that an agent makes while it refreshes its login.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LockPaths {
    /// The folder that the agent's copies outside any sandbox make.
    pub real: PathBuf,
    /// The folder that the sandboxed agent makes first, by its path outside.
    pub own: PathBuf,
    /// The folder that it makes next, by its path inside.
    pub second: PathBuf,
}

/// A program, with exactly these variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<PathBuf>,
    pub variables: Environment,
}

impl Spec {
    /// Takes over what was added to `running` after it was planned, such as the agent socket and the gate.
    pub fn keep_additions(&mut self, running: &Self) {
        self.bwrap.clone_from(&running.bwrap);
        self.network.clone_from(&running.network);
        for file in running.network.iter().flat_map(|network| &network.resolver_files) {
            self.generated.extend(running.generated.get(file).map(|content| (file.clone(), content.clone())));
        }
        for mount in running.plan.mounts().iter().filter(|mount| mount.path.starts_with("/run/pilothouse")) {
            self.plan.add(&mount.path, mount.kind.clone(), &mount.why);
        }
    }

    /// Writes the spec to a file for a reaper, since it can outgrow an argument.
    pub(super) fn hand_over(&self) -> io::Result<PathBuf> {
        std::fs::create_dir_all(&self.state)?;
        let path = self.state.join(format!("spec-{}", uuid::Uuid::new_v4()));
        std::fs::write(&path, serde_json::to_vec(self)?).map(|()| path)
    }

    pub(super) fn take_over(file: &Path) -> Result<Self> {
        let spec = serde_json::from_slice(&std::fs::read(file)?)?;
        std::fs::remove_file(file)?;
        Ok(spec)
    }
}

//! `registry/sandbox.toml`: what every sandbox hides and shows, and the grants that widen one.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Paths, assets::Folder, network::LockFiles};
use crate::model::{MountKind, MountPlan};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SandboxDefaults {
    pub hidden: Vec<String>,
    pub shown: Vec<String>,
    pub toolchains: Vec<String>,
    pub caches: Vec<String>,
    pub writable: Vec<String>,
    pub mixed: Vec<String>,
    pub scrubbed: Vec<String>,
    pub git_settings: Vec<String>,
    pub certificates: Vec<String>,
    pub followed: Vec<String>,
    pub moved: BTreeMap<String, String>,
    pub harmless: Harmless,
    pub files: BTreeMap<String, String>,
    pub guarded: Vec<String>,
    pub unset: Vec<String>,
    pub scrubbed_variables: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub lock_files: Vec<LockFiles>,
    pub grants: BTreeMap<String, Grant>,
    /// Descriptions of what no grant gives. Each follows the word "needs" in a message.
    pub ungranted: BTreeMap<String, String>,
}

/// The settings and files whose change cannot make a program run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Harmless {
    pub git: Vec<String>,
    pub keys: Vec<String>,
    pub front_matter: Vec<String>,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// A description, which follows the word "needs" in a message.
    pub what: String,
    pub warning: String,
    #[serde(default)]
    pub paths: Vec<String>,
    /// Paths of devices, each of which may end in `*`.
    #[serde(default)]
    pub devices: Vec<String>,
    /// Even with this grant, a program cannot act outside the sandbox.
    #[serde(default)]
    pub contained: bool,
    pub variables: Vec<String>,
}

impl SandboxDefaults {
    /// What these lists alone hide and show, without a look at the disk.
    pub fn usual_mounts(&self, home: Option<&Path>) -> MountPlan {
        let mut plan = MountPlan::default();
        for folder in self.hidden.iter().map(Path::new).chain([Path::new("/var/tmp")]).chain(home) {
            plan.add(folder, MountKind::Sealed, "");
        }
        let shown = [&self.shown, &self.toolchains, &self.caches, &self.git_settings].into_iter().flatten();
        for path in
            shown.map(|path| super::expand_home(Path::new(path), home)).filter(|path| path.is_absolute())
        {
            plan.add(&path, MountKind::Generated, "");
        }
        plan
    }

    pub(super) fn load(paths: &Paths) -> Result<Self> {
        let mut all = Self::default();
        for file in Folder::Registry.layers(paths, "sandbox")? {
            let more: Self = file.parse()?;
            all.hidden.extend(more.hidden);
            all.shown.extend(more.shown);
            all.toolchains.extend(more.toolchains);
            all.caches.extend(more.caches);
            all.writable.extend(more.writable);
            all.mixed.extend(more.mixed);
            all.scrubbed.extend(more.scrubbed);
            all.scrubbed_variables.extend(more.scrubbed_variables);
            all.git_settings.extend(more.git_settings);
            all.certificates.extend(more.certificates);
            all.followed.extend(more.followed);
            all.moved.extend(more.moved);
            all.harmless.git.extend(more.harmless.git);
            all.harmless.keys.extend(more.harmless.keys);
            all.harmless.front_matter.extend(more.harmless.front_matter);
            all.harmless.files.extend(more.harmless.files);
            all.files.extend(more.files);
            all.guarded.extend(more.guarded);
            all.unset.extend(more.unset);
            all.set.extend(more.set);
            all.lock_files.extend(more.lock_files);
            all.grants.extend(more.grants);
            all.ungranted.extend(more.ungranted);
        }
        Ok(all)
    }
}

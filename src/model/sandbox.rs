//! What contains an agent: the levels, and the mounts that make up a sandbox.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The strictest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SandboxLevel {
    /// As workspace, but not even that can be written
    ReadOnly,
    /// Only the workspace and the profile can be written, and your home is hidden
    Workspace,
    /// No sandbox; the agent uses the profile's settings and login
    Config,
    /// No sandbox; the agent uses your own settings and login
    Off,
}

impl SandboxLevel {
    /// Whether it limits what a command can do.
    pub fn contains(self) -> bool {
        matches!(self, Self::ReadOnly | Self::Workspace)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: PathBuf,
    #[serde(flatten)]
    pub kind: MountKind,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "source", rename_all = "snake_case")]
pub enum MountKind {
    /// Empty, and gone with the sandbox.
    Private,
    /// Empty, and stays so.
    Sealed,
    ReadOnly(PathBuf),
    Writable(PathBuf),
}

/// How a path of the host appears inside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight {
    Hidden,
    ReadOnly,
    Writable,
}

/// Over a read-only copy of the whole system. A deeper mount covers a shallower one, and of two
/// at one path the later counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountPlan(Vec<Mount>);

impl MountPlan {
    pub fn add(&mut self, path: &Path, kind: MountKind, why: &str) {
        let mount = Mount { path: path.to_owned(), kind, why: why.to_owned() };
        match self.0.binary_search_by(|known| known.path.as_path().cmp(path)) {
            Ok(index) => self.0[index] = mount,
            Err(index) => self.0.insert(index, mount),
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Mount) -> bool) {
        self.0.retain(keep);
    }

    /// Each comes after those that it lies in.
    pub fn mounts(&self) -> &[Mount] {
        &self.0
    }

    /// The innermost mount at or above `path`.
    pub fn covering(&self, path: &Path) -> Option<&Mount> {
        self.0.iter().rfind(|mount| path.starts_with(&mount.path))
    }

    /// Where what appears at `path` lies outside, if it is mounted from somewhere.
    pub fn source(&self, path: &Path) -> Option<PathBuf> {
        let mount = self.covering(path)?;
        let (MountKind::ReadOnly(source) | MountKind::Writable(source)) = &mount.kind else { return None };
        Some(source.join(path.strip_prefix(&mount.path).ok()?).components().collect())
    }

    pub fn sight(&self, path: &Path) -> Sight {
        let Some(mount) = self.covering(path) else { return Sight::ReadOnly };
        match &mount.kind {
            MountKind::ReadOnly(_) => Sight::ReadOnly,
            MountKind::Writable(source) if *source == mount.path => Sight::Writable,
            MountKind::Private | MountKind::Sealed | MountKind::Writable(_) => Sight::Hidden,
        }
    }
}

/// Something that an action wants and the sandbox keeps from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    /// A sentence.
    pub text: String,
    pub grant: Option<GrantOffer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrantOffer {
    pub name: String,
    pub warning: String,
}

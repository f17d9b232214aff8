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
    /// Empty but for the mounts in it, and stays so.
    Sealed,
    /// Like `Sealed`, with a link to each folder of the source, for tools to keep their state in.
    Home(PathBuf),
    /// A read-only file of our own making.
    Generated,
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// What is written to it stays the session's. Without overlays, it is read-only.
    Layered(PathBuf),
    /// Like `Layered`, but without overlays it starts empty.
    Cache(PathBuf),
    /// A git folder: writable, except for what git would run.
    Git,
    Device,
}

impl MountKind {
    pub fn source(&self) -> Option<&PathBuf> {
        match self {
            Self::Home(source)
            | Self::ReadOnly(source)
            | Self::Writable(source)
            | Self::Layered(source)
            | Self::Cache(source) => Some(source),
            Self::Private | Self::Sealed | Self::Generated | Self::Git | Self::Device => None,
        }
    }
}

/// One more path of the user's that a sandbox shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedPath {
    pub path: PathBuf,
    pub write: bool,
}

impl SharedPath {
    pub fn describe(&self) -> String {
        format!("{} ({})", self.path.display(), if self.write { "writable" } else { "read-only" })
    }
}

/// How a path of the host appears inside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Hidden,
    ReadOnly,
    Writable,
}

/// The mounts of a sandbox, over a read-only view of the whole system. A deeper mount covers a shallower
/// one, and of two at one path the later counts.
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

    /// Each mount comes after the mounts that it lies in.
    pub fn mounts(&self) -> &[Mount] {
        &self.0
    }

    /// The innermost mount at or above `path`.
    pub fn covering(&self, path: &Path) -> Option<&Mount> {
        self.0.iter().rfind(|mount| path.starts_with(&mount.path))
    }

    /// The mounts that `path` lies in, not counting one at that very path.
    pub fn around<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Mount> {
        self.0.iter().filter(move |mount| path != mount.path && path.starts_with(&mount.path))
    }

    /// The folder that the links of the home lead into, by its path outside.
    pub fn linked(&self) -> Option<&Path> {
        self.0
            .iter()
            .find_map(|mount| if let MountKind::Home(source) = &mount.kind { Some(&**source) } else { None })
    }

    /// Where what appears at `path` lies outside, if it is mounted from somewhere.
    pub fn source(&self, path: &Path) -> Option<PathBuf> {
        let mount = self.covering(path)?;
        let source = mount.kind.source().or((mount.kind == MountKind::Git).then_some(&mount.path))?;
        Some(source.join(path.strip_prefix(&mount.path).ok()?).components().collect())
    }

    pub fn visibility(&self, path: &Path) -> Visibility {
        let Some(mount) = self.covering(path) else { return Visibility::ReadOnly };
        match &mount.kind {
            MountKind::ReadOnly(_) | MountKind::Generated | MountKind::Layered(_) | MountKind::Cache(_) => {
                Visibility::ReadOnly
            }
            MountKind::Writable(source) if *source == mount.path => Visibility::Writable,
            MountKind::Git | MountKind::Device => Visibility::Writable,
            MountKind::Private | MountKind::Sealed | MountKind::Home(_) | MountKind::Writable(_) => {
                Visibility::Hidden
            }
        }
    }

    /// A folder could be renamed away with what is protected in it, unless it is a mount itself.
    pub fn pin_folders(&mut self, within: impl Fn(&Mount) -> bool) {
        for mount in self.0.clone() {
            let outer = mount.path.parent().and_then(|parent| self.covering(parent));
            let Some(outer) = outer.filter(|outer| within(outer)).map(|outer| outer.path.clone()) else {
                continue;
            };
            for folder in mount.path.ancestors().skip(1).take_while(|folder| *folder != outer) {
                self.add(folder, MountKind::Writable(folder.to_owned()), "cannot be renamed");
            }
        }
    }
}

/// Something that an action wants and the sandbox keeps from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    /// A sentence that says what is lacking.
    pub text: String,
    pub grant: Option<GrantOffer>,
    /// A path whose mount would meet the need.
    #[serde(default)]
    pub mount: Option<SharedPath>,
    /// The broker meets it, so the action works inside all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub brokered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrantOffer {
    pub name: String,
    pub warning: String,
}

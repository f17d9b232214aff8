//! Turns a mount plan into what is on the disk for one sandbox, bwrap's arguments, and attachments.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use uuid::Uuid;

use super::{
    Home, LINKED_INSIDE, Spec,
    attach::{Attachment, Source},
    support::Support,
};
use crate::{
    config::remove_tree,
    model::{Mount, MountKind},
};

/// The folders in a git folder that hold only content, and so skip the filter, which is slower.
pub const UNFILTERED: [&str; 2] = ["objects", "lfs"];

pub struct Mounts {
    /// The folder of this one sandbox, which is removed with it.
    folder: PathBuf,
    _in_use: File,
    /// Held by the one sandbox that writes to the session's layers.
    layers: Option<File>,
    pub support: Support,
}

/// A name for what belongs to a path, which is the same in every release.
pub fn key(path: &Path) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, path.as_os_str().as_encoded_bytes()).simple().to_string()[..16]
        .to_owned()
}

/// git writes a submodule's `.git` file anew, with the same content, whenever it recurses into it.
fn is_rewritten(mount: &Mount) -> bool {
    mount.path.ends_with(".git")
}

fn try_lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.try_lock().is_ok())
}

impl Mounts {
    pub fn new(spec: &Spec, support: Support) -> Result<Self> {
        let (running, layers) = (spec.state.join("running"), spec.state.join("layers"));
        [&running, &layers].into_iter().try_for_each(fs::create_dir_all)?;
        let starting = File::open(&running)?;
        starting.lock()?;
        // What a monitor that was killed has left.
        for left in running.read_dir()?.flatten().filter(|entry| try_lock(&entry.path()).is_some()) {
            remove_tree(&left.path()).ok();
        }
        let folder = running.join(Uuid::new_v4().simple().to_string());
        fs::create_dir_all(folder.join("home"))?;
        let in_use = try_lock(&folder).context("locking the sandbox's folder")?;
        Ok(Self {
            folder,
            _in_use: in_use,
            layers: (!spec.is_guest).then(|| try_lock(&layers)).flatten(),
            support,
        })
    }

    /// A place for a file of the monitor's.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Where `path` lies outside, if it lies in the read-only top of the home.
    pub fn in_home(&self, spec: &Spec, path: &Path) -> Option<PathBuf> {
        let outer =
            spec.plan.covering(path.parent()?).filter(|outer| matches!(outer.kind, MountKind::Home(_)))?;
        Some(self.folder.join("home").join(path.strip_prefix(&outer.path).ok()?))
    }

    /// Where the content of a generated file lies. One in the home needs no mount.
    pub fn generated(&self, spec: &Spec, path: &Path) -> PathBuf {
        self.in_home(spec, path).unwrap_or_else(|| self.folder.join(key(path)))
    }

    /// Makes the source and the mount point of each mount, outside the user's own folders.
    pub fn prepare(&self, spec: &Spec, mounts: &[Mount]) -> Result<()> {
        let private = spec.private.iter().map(|root| Ok((root, Home::open(root)?)));
        let private = private.collect::<io::Result<Vec<_>>>()?;
        let make = |path: &Path, is_file: bool| {
            let found = private.iter().find_map(|(root, home)| Some((home, path.strip_prefix(root).ok()?)));
            // bwrap would follow a link that an earlier run left where a mount goes.
            match found {
                Some((home, below)) if is_file => home.make_file(below, b""),
                Some((home, below)) => home.make_folder(below),
                None => Ok(()),
            }
        };
        let home = Home::open(&self.folder.join("home"))?;
        for mount in mounts {
            let is_file = match &mount.kind {
                MountKind::Generated => true,
                kind => kind.source().is_some_and(|source| source.exists() && !source.is_dir()),
            };
            let prepare = || {
                match self
                    .in_home(spec, &mount.path)
                    .as_deref()
                    .map(|at| at.strip_prefix(self.folder.join("home")))
                {
                    Some(Ok(below)) if is_file => home.make_file(below, b"")?,
                    Some(Ok(below)) => home.make_folder(below)?,
                    _ => {
                        let outer = mount.path.parent().and_then(|folder| spec.plan.source(folder));
                        outer
                            .zip(mount.path.file_name())
                            .map(|(at, name)| make(&at.join(name), is_file))
                            .transpose()?;
                    }
                }
                match &mount.kind {
                    MountKind::Writable(source) | MountKind::Home(source) => make(source, is_file),
                    MountKind::Generated => {
                        let content = spec.generated.get(&mount.path).map_or("", String::as_str);
                        fs::write(self.generated(spec, &mount.path), content)
                    }
                    MountKind::Layered(_) | MountKind::Cache(_) => {
                        fs::create_dir_all(self.upper(spec, mount))
                    }
                    _ => Ok(()),
                }
            };
            prepare().with_context(|| format!("preparing {}", mount.path.display()))?;
        }
        Ok(self.link_home(spec)?)
    }

    /// A link costs less than a mount, and a home has dozens of folders for tools.
    pub fn link_home(&self, spec: &Spec) -> io::Result<()> {
        let Some(linked) = spec.plan.linked() else { return Ok(()) };
        let names = linked.read_dir()?.flatten().map(|entry| entry.file_name());
        for name in names.filter(|name| name.as_encoded_bytes().starts_with(b".")) {
            match symlink(Path::new(LINKED_INSIDE).join(&name), self.folder.join("home").join(&name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn upper(&self, spec: &Spec, mount: &Mount) -> PathBuf {
        let base = if self.layers.is_some() { &spec.state } else { &self.folder };
        base.join("layers").join(key(&mount.path))
    }

    /// Whether it is attached once bwrap is done, and so covers what bwrap has mounted in it.
    fn is_attached(&self, mount: &Mount) -> bool {
        match mount.kind {
            MountKind::Layered(_) | MountKind::Cache(_) => self.support != Support::OnlyBwrap,
            MountKind::Git => self.support == Support::Full,
            _ => false,
        }
    }

    fn lies_in_attached(&self, spec: &Spec, mount: &Mount) -> bool {
        spec.plan.around(&mount.path).any(|outer| self.is_attached(outer))
    }

    /// Whether the filter of a git folder keeps `path` read-only, so that it needs no mount.
    pub fn is_filtered(&self, spec: &Spec, path: &Path) -> bool {
        self.support == Support::Full && spec.plan.around(path).any(|outer| outer.kind == MountKind::Git)
    }

    pub fn arguments(&self, spec: &Spec) -> Vec<OsString> {
        let (mut arguments, mut sealed) = (Vec::<OsString>::new(), Vec::new());
        for mount in spec.plan.mounts().iter().filter(|mount| !self.lies_in_attached(spec, mount)) {
            let (flag, source) = match &mount.kind {
                _ if self.is_attached(mount) => ("--dir", None),
                MountKind::Generated if self.in_home(spec, &mount.path).is_some() => continue,
                MountKind::Generated if is_rewritten(mount) => {
                    ("--bind", Some(self.generated(spec, &mount.path)))
                }
                MountKind::Generated => ("--ro-bind", Some(self.generated(spec, &mount.path))),
                MountKind::Private | MountKind::Sealed => ("--tmpfs", None),
                MountKind::Home(_) => ("--ro-bind", Some(self.folder.join("home"))),
                MountKind::ReadOnly(source) | MountKind::Layered(source) => {
                    ("--ro-bind", Some(source.clone()))
                }
                MountKind::Writable(source) => ("--bind", Some(source.clone())),
                MountKind::Cache(_) => ("--bind", Some(self.upper(spec, mount))),
                MountKind::Git => ("--bind", Some(mount.path.clone())),
                MountKind::Device => ("--dev-bind", Some(mount.path.clone())),
            };
            arguments.extend([flag.into()].into_iter().chain(source.map(Into::into)));
            arguments.push(mount.path.clone().into());
            sealed.extend((mount.kind == MountKind::Sealed).then_some(&mount.path));
        }
        // Last, since the mount points in them had to be made first.
        arguments.extend(sealed.into_iter().flat_map(|path| ["--remount-ro".into(), path.into()]));
        arguments
    }

    /// The mounts that are attached after bwrap has built the sandbox.
    pub fn later<'a>(&self, spec: &'a Spec) -> Vec<&'a Mount> {
        let is_later = |mount: &&Mount| self.is_attached(mount) || self.lies_in_attached(spec, mount);
        spec.plan.mounts().iter().filter(is_later).collect()
    }

    pub fn attachments(&self, spec: &Spec, mount: &Mount) -> Vec<Attachment> {
        let bind = |from: &Path, is_writable| Source::Bind { from: from.to_owned(), is_writable };
        let overlay = |source: &Path, otherwise| {
            // A guest sees what the agent has written, and adds nothing to it.
            let agents = Some(spec.state.join("layers").join(key(&mount.path)));
            let agents = agents.filter(|layer| self.layers.is_none() && layer.is_dir());
            Source::Overlay {
                lower: agents.into_iter().chain([source.to_owned()]).collect(),
                upper: self.upper(spec, mount),
                work: self.folder.join(format!("work-{}", Uuid::new_v4().simple())),
                otherwise: Box::new(otherwise),
            }
        };
        let source = match &mount.kind {
            MountKind::ReadOnly(source) if *source == mount.path && self.is_filtered(spec, source) => {
                return Vec::new();
            }
            MountKind::Generated if self.in_home(spec, &mount.path).is_some() => return Vec::new(),
            MountKind::Private | MountKind::Home(_) | MountKind::Device => return Vec::new(),
            MountKind::Generated => bind(&self.generated(spec, &mount.path), is_rewritten(mount)),
            MountKind::Sealed => Source::Empty,
            MountKind::ReadOnly(source) => bind(source, false),
            MountKind::Writable(source) => bind(source, true),
            MountKind::Layered(source) => overlay(source, bind(source, false)),
            MountKind::Cache(source) => overlay(source, bind(&self.upper(spec, mount), true)),
            MountKind::Git if self.support != Support::Full => bind(&mount.path, true),
            MountKind::Git => {
                let content = UNFILTERED.map(|name| mount.path.join(name)).into_iter();
                let content =
                    content.filter(|path| path.symlink_metadata().is_ok_and(|facts| facts.is_dir()));
                let content = content.map(|path| Attachment { source: bind(&path, true), path });
                return [Attachment { path: mount.path.clone(), source: Source::Fuse }]
                    .into_iter()
                    .chain(content)
                    .collect();
            }
        };
        vec![Attachment { path: mount.path.clone(), source }]
    }
}

impl Drop for Mounts {
    fn drop(&mut self) {
        remove_tree(&self.folder).ok();
    }
}

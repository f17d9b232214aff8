//! The steps that every part of a survey takes: finding a path, and showing, guarding or opening it.

use std::path::{Path, PathBuf};

use super::{Survey, fingerprint, real};
use crate::{
    config::{knowledge::ListName, shorten_home},
    model::{MountKind, SandboxLevel, Sight},
    sandbox::Guard,
};

impl Survey<'_> {
    pub(super) fn paths(&self, written: &[String]) -> Vec<PathBuf> {
        written.iter().filter_map(|path| self.path(path)).collect()
    }

    /// None if it starts with a variable that is not set, or is relative.
    pub(super) fn path(&self, written: &str) -> Option<PathBuf> {
        let shell = &self.wanted.profile.shell;
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        let path = match first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            _ if first == "~" => self.home.join(rest),
            Some(name) => Path::new(shell.get(name)?).join(rest),
            None => written.into(),
        };
        let in_home = shell.home().and_then(|home| path.strip_prefix(home).ok());
        let path: PathBuf =
            in_home.map_or(path.clone(), |below| self.home.join(below)).components().collect();
        path.is_absolute().then_some(path)
    }

    pub(super) fn short(&self, path: &Path) -> String {
        shorten_home(path, Some(&self.home))
    }

    pub(super) fn is_closed(&self, path: &Path) -> bool {
        let paths = self.wanted.paths;
        self.closed.iter().any(|closed| closed.starts_with(path))
            || path.starts_with(real(&paths.data))
            || path == real(&paths.config)
            || self.knowledge.holds(ListName::SecretFiles, &self.short(path))
    }

    /// Shows something that is hidden, read-only, unless it may hold secrets. Says whether it can
    /// be seen. A path in the workspace is left alone: the agent decides where that leads.
    pub(super) fn show(&mut self, path: &Path, why: &str) -> bool {
        let Ok(target) = path.canonicalize() else { return false };
        if path.starts_with(&self.wanted.place.workspace) {
            return true;
        }
        if self.found.plan.sight(&target) == Sight::Hidden && self.is_closed(&target) {
            return false;
        }
        self.reveal(path, why);
        true
    }

    /// The same, whatever it holds.
    pub(super) fn reveal(&mut self, path: &Path, why: &str) {
        let Ok(target) = path.canonicalize() else { return };
        let is_plain = |path: &&Path| !path.components().any(|part| part == std::path::Component::ParentDir);
        for path in [&target, path].into_iter().filter(is_plain) {
            if self.found.plan.sight(path) == Sight::Hidden {
                // What it covers shows through it, and may be a link there, on which nothing can be mounted.
                self.found.plan.retain(|inner| {
                    !(inner.path.starts_with(path)
                        && inner.kind == MountKind::ReadOnly(real(&inner.path))
                        && self.found.duties.guards.iter().all(|guard| guard.path != inner.path))
                });
                self.found.plan.add(path, MountKind::ReadOnly(target.clone()), why);
            }
        }
    }

    /// Shows `content` as a read-only file at `path`.
    pub(super) fn generate(&mut self, path: &Path, content: impl Into<Vec<u8>>, why: &str) {
        let source = self.generated(content.into());
        self.found.plan.add(path, MountKind::ReadOnly(source), why);
    }

    pub(super) fn generated(&mut self, content: Vec<u8>) -> PathBuf {
        let source = self.wanted.entry.folder.join("generated").join(fingerprint(&content));
        self.found.generated.insert(source.clone(), content);
        source
    }

    /// Keeps a path that could be written read-only, and from being made if it is missing. Of a
    /// link, only the target can be guarded.
    pub(super) fn guard(&mut self, path: &Path, content: Option<&str>, why: &str) {
        let path = real(path);
        if self.found.plan.sight(&path) == Sight::Writable
            && !path.is_symlink()
            && path.parent().is_some_and(Path::is_dir)
        {
            self.found.plan.add(&path, MountKind::ReadOnly(path.clone()), why);
            self.found.duties.guards.push(Guard { path, content: content.map(str::to_owned), mask: None });
        }
    }

    pub(super) fn guard_existing(&mut self, path: &Path, why: &str) {
        if path.exists() {
            self.guard(path, None, why);
        }
    }

    pub(super) fn open(&mut self, path: &Path, why: &str) {
        let kind = if self.wanted.level == SandboxLevel::ReadOnly {
            MountKind::ReadOnly
        } else {
            MountKind::Writable
        };
        self.found.plan.add(path, kind(path.to_owned()), why);
    }
}

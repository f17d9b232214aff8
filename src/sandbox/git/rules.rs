//! What may be done to each path of a git folder. Only names count, so a path is the same to these rules
//! before and after a repository appears around it.

use std::path::{Path, PathBuf};

use super::SettingsCheck;

/// All that a worktree's `commondir` may hold.
pub const TO_COMMON_FOLDER: &[u8] = b"../..\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// It is replaced only as a whole, with content that was vetted.
    Settings,
    /// What is about to become settings, and so can be touched only by the sandbox that has made it.
    SettingsLock,
    /// A worktree's file that says where the settings lie.
    CommonDir,
    /// It may be made and removed, as a folder.
    HooksFolder,
    Locked,
}

pub struct Rules {
    pub folder: PathBuf,
    /// The absolute paths in `folder` that the user's settings name.
    pub locked: Vec<PathBuf>,
    pub settings_check: SettingsCheck,
}

impl Rules {
    /// `path` is relative to the git folder.
    pub fn kind(&self, path: &Path) -> Kind {
        // A file system may ignore case.
        let lower = path.to_string_lossy().to_uppercase().to_lowercase();
        let parts: Vec<_> = lower.split('/').collect();
        let whole = self.folder.join(path);
        if self.locked.iter().any(|locked| whole.starts_with(locked)) {
            return Kind::Locked;
        }
        let rest = match parts.as_slice() {
            // Branches can have any name.
            ["refs" | "logs" | "objects", ..] | ["worktrees"] => return Kind::Plain,
            ["worktrees", ..] if self.is_of_another_checkout(path) => return Kind::Locked,
            ["worktrees", _, "commondir"] => return Kind::CommonDir,
            ["worktrees", _, rest @ ..] | rest => rest,
        };
        match rest {
            [.., "hooks", name] if name.ends_with(".sample") => Kind::Plain,
            [folders @ .., _] if folders.contains(&"hooks") => Kind::Locked,
            [.., "hooks"] => Kind::HooksFolder,
            [.., "config" | "config.worktree"] => Kind::Settings,
            [.., name] if name.starts_with("config.") && name.ends_with(".lock") => Kind::SettingsLock,
            [.., "commondir"] => Kind::Locked,
            // The old way to name a remote.
            ["remotes" | "branches", _] => Kind::Locked,
            _ => Kind::Plain,
        }
    }

    /// Whether `path` is in the record of a worktree that the sandbox hides. git inside would prune that record.
    fn is_of_another_checkout(&self, path: &Path) -> bool {
        let record = self.folder.join(path.iter().take(2).collect::<PathBuf>());
        is_of_another_checkout(&record, &self.settings_check.writable)
    }
}

/// `record` is a folder in `worktrees`.
pub fn is_of_another_checkout(record: &Path, writable: &[PathBuf]) -> bool {
    let named = super::files::read_name(&record.join("gitdir")).filter(|named| !named.is_empty());
    let checkout = named.and_then(|named| record.join(named).canonicalize().ok());
    checkout.is_some_and(|checkout| !writable.iter().any(|root| checkout.starts_with(root)))
}

#[test]
fn settings_and_hooks_are_known_at_any_depth_and_branches_are_not() {
    let locked = vec!["/g/included".into()];
    let rules = Rules {
        folder: "/g".into(),
        locked,
        settings_check: SettingsCheck::new(None, Vec::new(), Vec::new()),
    };
    for (kind, paths) in [
        (
            Kind::Plain,
            "index index.lock refs/heads/config logs/refs/heads/hooks/a hooks/a.sample worktrees/hooks/HEAD",
        ),
        (Kind::Settings, "config CONFIG modules/a/b/config worktrees/a/config.worktree up.git/config"),
        (
            Kind::Locked,
            "commondir hooks/pre-commit hooks/d/a.sample modules/a/commondir modules/a/hookſ/b included",
        ),
        (Kind::SettingsLock, "config.lock worktrees/a/config.worktree.lock"),
        (Kind::CommonDir, "worktrees/a/commondir"),
        (Kind::HooksFolder, "hooks modules/a/hooks"),
    ] {
        paths.split(' ').for_each(|path| assert_eq!(rules.kind(path.as_ref()), kind, "{path}"));
    }
}

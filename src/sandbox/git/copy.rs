//! Guards a git folder where there is no FUSE. Its hooks are mounted read-only, and its settings are a link
//! to a copy, from which harmless changes are carried out.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{SettingsCheck, rules::is_of_another_checkout, values, with_submodules};
use crate::sandbox::{Guard, Home, mounts::key};

fn has_worktree_settings(config: &str) -> bool {
    values(config, "worktreeConfig").next().is_some()
}

/// What must be read-only in `folder`, since no filter looks after it.
pub fn guards_without_filter(folder: &Path, writable: &[PathBuf]) -> Vec<Guard> {
    let mut guards = Vec::new();
    let mut guard = |path: PathBuf, content: Option<&str>| {
        if !path.is_symlink() {
            guards.push(Guard { path, content: content.map(str::to_owned) });
        }
    };
    for folder in with_submodules(folder) {
        let config = fs::read_to_string(folder.join("config")).unwrap_or_default();

        guard(folder.join("config"), Some(""));
        guard(folder.join("hooks"), None);
        // With this file, git takes its settings from the folder that it names. With reftable, git cannot
        // commit if it is there at all, so the monitor removes one that appears.
        if !folder.join("reftable").exists() {
            guard(folder.join("commondir"), Some(".\n"));
        }
        let mut owners = vec![folder.clone()];
        for record in
            folder.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if is_of_another_checkout(&record, writable) {
                guard(record, None);
            } else if writable.iter().any(|root| super::nested::git_folder(root).as_ref() == Some(&record)) {
                ["commondir", "gitdir"].iter().for_each(|name| guard(record.join(name), Some("")));
                owners.push(record);
            }
        }
        if has_worktree_settings(&config) {
            for owner in owners {
                guard(owner.join("config.worktree"), Some(""));
            }
        }
    }
    guards
}

pub struct SettingsCopy {
    pub real: PathBuf,
    /// Holds the copies of one sandbox.
    folder: PathBuf,
    /// The content that the real file and the copy last shared.
    agreed: Vec<u8>,
}

impl SettingsCopy {
    /// Where `folder` must be mounted.
    pub const INSIDE: &str = "/run/pilothouse/git";

    pub fn new(real: &Path, folder: &Path) -> Result<Self> {
        let copy = Self { real: real.to_owned(), folder: folder.to_owned(), agreed: fs::read(real)? };
        Home::open(folder)?.write(key(real).as_ref(), &copy.agreed)?;
        symlink(Path::new(Self::INSIDE).join(key(real)), copy.link())?;
        Ok(copy)
    }

    /// What is mounted on the real file. git follows it, and locks and replaces the copy.
    pub fn link(&self) -> PathBuf {
        self.folder.with_file_name(format!("link-{}", key(&self.real)))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(key(&self.real))
    }

    /// An error says why a change inside was dropped.
    pub fn sync(&mut self, settings_check: &SettingsCheck) -> Result<()> {
        let home = Home::open(&self.folder)?;
        let name = PathBuf::from(key(&self.real));
        let Ok(real) = fs::read(&self.real) else { return Ok(()) };
        let copy = home.read(&name).unwrap_or_default();
        // A shell empties a file before it writes to it, and git never leaves its settings empty.
        if copy.is_empty() && real == self.agreed && self.path().exists() {
            return Ok(());
        }
        let carried = match copy == self.agreed || copy == real || copy.is_empty() {
            true => Ok(false),
            false => self.carry_out(&copy, settings_check).map(|()| true),
        };
        self.agreed = if matches!(carried, Ok(true)) { copy.clone() } else { real };
        if copy != self.agreed {
            home.write(&name, &self.agreed)?;
        }
        carried.map(drop)
    }

    /// Writes the change into the real file. Replacing that file would lift the guard of every sandbox.
    fn carry_out(&self, content: &[u8], settings_check: &SettingsCheck) -> Result<()> {
        settings_check.check(&self.real, &self.agreed, content)?;
        if has_worktree_settings(&String::from_utf8_lossy(content))
            && !has_worktree_settings(&String::from_utf8_lossy(&self.agreed))
        {
            bail!("settings for each worktree can be guarded only with FUSE");
        }
        let lock = self.real.with_added_extension("lock");
        File::create_new(&lock).context("another git has locked it")?;
        let written = (|| {
            anyhow::ensure!(fs::read(&self.real)? == self.agreed, "it was changed outside at the same time");
            let mut file =
                File::options().write(true).custom_flags(nix::libc::O_NOFOLLOW).open(&self.real)?;
            // Filled up with line breaks, it reads whole at every step.
            let mut filled = content.to_vec();
            filled.resize(content.len().max(self.agreed.len()), b'\n');
            file.write_all(&filled)?;
            Ok(file.set_len(content.len() as u64)?)
        })();
        fs::remove_file(lock).ok();
        written
    }
}

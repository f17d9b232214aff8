//! Keeps paths of a workspace read-only for as long as a sandbox lives.
//!
//! A mount needs something to cover, so a path that is missing gets a placeholder. Each, and each
//! flag that is set in git's index, is written to a journal first. All sandboxes of a workspace hold a shared lock on that, and whoever gets
//! it alone takes the placeholders away: the last to leave, or after a crash, the next daemon.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Checkout;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub path: PathBuf,
    /// That of its placeholder. Without any, it is an empty folder, which git does not list.
    pub content: Option<String>,
    /// What is shown in its place, by its path inside.
    pub mask: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
enum Change {
    Placeholder(Guard),
    Flags(Checkout, Vec<PathBuf>),
}

pub struct Journal(File, PathBuf);

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let file = File::options().create(true).append(true).read(true).open(path)?;
            file.lock_shared().map(|()| file)
        };
        open().map(|file| Self(file, path.to_owned())).with_context(|| format!("opening {}", path.display()))
    }

    fn record(&mut self, change: &Change) -> io::Result<()> {
        self.0.write_all(format!("{}\n", serde_json::to_string(change)?).as_bytes())?;
        self.0.sync_data()
    }

    /// Has git overlook the tracked files at or below `paths`.
    pub fn overlook(&mut self, checkout: &Checkout, paths: &[PathBuf]) -> Result<()> {
        let files = checkout.tracked(paths, false)?;
        if !files.is_empty() {
            self.record(&Change::Flags(checkout.clone(), files.clone()))?;
        }
        checkout.flag(&files, true)
    }

    pub fn ensure(&mut self, guard: &Guard) -> io::Result<()> {
        if guard.mask.is_some() && guard.content.is_some() {
            // A file cannot cover the empty folder that another sandbox has put there.
            std::fs::remove_dir(&guard.path).ok();
        }
        if guard.path.symlink_metadata().is_ok() {
            return Ok(());
        }
        self.record(&Change::Placeholder(guard.clone()))?;
        let made = match &guard.content {
            None => std::fs::create_dir(&guard.path),
            Some(content) => {
                // git must never meet it half written.
                let mut file = tempfile::NamedTempFile::new_in(guard.path.parent().unwrap_or(&guard.path))?;
                file.write_all(content.as_bytes())?;
                file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
                file.persist_noclobber(&guard.path).map(drop).map_err(|failure| failure.error)
            }
        };
        made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.0.unlock().ok();
        sweep(&self.1);
    }
}

/// Undoes a journal that nobody holds. A placeholder that the user has filled stays.
pub fn sweep(journal: &Path) {
    let Ok(file) = File::options().read(true).write(true).open(journal) else { return };
    if file.try_lock().is_err() {
        return;
    }
    let mut is_done = true;
    for line in io::read_to_string(&file).unwrap_or_default().lines().rev() {
        match serde_json::from_str(line) {
            Ok(Change::Placeholder(Guard { path, content: None, .. })) => drop(std::fs::remove_dir(path)),
            Ok(Change::Placeholder(Guard { path, content, .. }))
                if std::fs::read_to_string(&path).ok() == content =>
            {
                std::fs::remove_file(path).ok();
            }
            Ok(Change::Flags(checkout, files))
                if checkout.git_folder.exists() && checkout.workspace.exists() =>
            {
                is_done &=
                    checkout.tracked(&files, true).and_then(|files| checkout.flag(&files, false)).is_ok();
            }
            Ok(_) | Err(_) => {}
        }
    }
    if is_done {
        file.set_len(0).ok();
    }
}

//! Keeps paths of a workspace read-only for as long as a sandbox lives.
//!
//! A mount needs something to cover, so a path that is missing gets a placeholder. Each, and each
//! flag that is set in git's index, is written to a journal first. All sandboxes of a workspace hold
//! a shared lock on that, and whoever gets it alone takes the placeholders away: the last to leave,
//! or after a crash, the next daemon.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::git::Checkout;
use crate::{config::replace_file, protocol};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub path: PathBuf,
    /// The content of its placeholder. With none, that is an empty folder, which git does not list.
    pub content: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Change {
    Placeholder(Guard),
    Flags(Checkout, Vec<PathBuf>),
    /// Text at the end of git's private list of what to ignore.
    Excluded(PathBuf, String),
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

    fn record(&mut self, changes: impl IntoIterator<Item = Change>) -> io::Result<()> {
        let lines =
            changes.into_iter().map(|change| protocol::encode(&change)).collect::<io::Result<Vec<_>>>()?;
        if lines.is_empty() {
            return Ok(());
        }
        self.0.write_all(&lines.concat())?;
        self.0.sync_data()
    }

    /// Has git overlook the tracked files at or below `paths`.
    pub fn skip_worktree(&mut self, checkout: &Checkout, paths: &[PathBuf]) -> Result<()> {
        let files = checkout.tracked(paths, false)?;
        self.record((!files.is_empty()).then(|| Change::Flags(checkout.clone(), files.clone())))?;
        checkout.flag(&files, true)
    }

    /// Keeps files that stand in a checkout only as placeholders from being listed or committed outside.
    pub fn exclude(&mut self, list: &Path, files: &[&Path]) -> io::Result<()> {
        let lines: String = files.iter().map(|file| format!("/{}\n", ignore_pattern(file))).collect();
        let text = format!("\n# Placeholders of Pilothouse, while a sandbox is open\n{lines}");
        self.record([Change::Excluded(list.to_owned(), text.clone())])?;
        File::options().append(true).open(list)?.write_all(text.as_bytes())
    }

    /// Makes a placeholder for each guard whose path is missing, and gives those guards.
    pub fn make_placeholders<'a>(&mut self, guards: &[&'a Guard]) -> Result<Vec<&'a Guard>> {
        let missing: Vec<_> =
            guards.iter().copied().filter(|guard| guard.path.symlink_metadata().is_err()).collect();
        self.record(missing.iter().map(|&guard| Change::Placeholder(guard.clone())))?;
        missing.iter().try_for_each(|guard| {
            guard.make().with_context(|| format!("guarding {}", guard.path.display()))
        })?;
        Ok(missing)
    }
}

/// A pattern for an ignore file that matches only this path.
pub fn ignore_pattern(path: &Path) -> String {
    "\\*?[ ".chars().fold(path.display().to_string(), |text, sign| text.replace(sign, &format!("\\{sign}")))
}

impl Guard {
    fn make(&self) -> io::Result<()> {
        let made = match &self.content {
            None => std::fs::create_dir(&self.path),
            Some(content) => {
                // git must never meet it half written.
                let mut file = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
                file.write_all(content.as_bytes())?;
                file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
                file.persist_noclobber(&self.path).map(drop).map_err(|failure| failure.error)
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

/// The placeholders in a journal that nobody has filled.
pub fn placeholders(journal: &Path) -> Vec<PathBuf> {
    let standing = |line: &str| match serde_json::from_str(line).ok()? {
        Change::Placeholder(Guard { path, content })
            if content.is_none() || std::fs::read_to_string(&path).ok() == content =>
        {
            Some(path)
        }
        _ => None,
    };
    std::fs::read_to_string(journal).unwrap_or_default().lines().filter_map(standing).collect()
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
            Ok(Change::Placeholder(Guard { path, content: None })) => drop(std::fs::remove_dir(path)),
            Ok(Change::Placeholder(Guard { path, content }))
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
            Ok(Change::Excluded(list, text)) => {
                if let Some((before, after)) =
                    std::fs::read_to_string(&list).ok().as_deref().and_then(|now| now.rsplit_once(&text))
                {
                    is_done &= replace_file(&list, [before, after].concat().as_bytes()).is_ok();
                }
            }
            Ok(_) | Err(_) => {}
        }
    }
    if is_done {
        file.set_len(0).ok();
    }
}

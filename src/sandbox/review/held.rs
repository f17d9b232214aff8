//! The files that are set aside until the user has reviewed them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Record,
    files::{Content, Files},
};
use crate::{
    config::replace_file,
    model::{FileDiff, FileStatus},
    sandbox::{key, record::write_quickly},
};

const NOTE: &str = "held.json";
const NEW: &str = "new";
const OLD: &str = "old";

/// A change that waits for review. It is stored as a folder with the new content, the old, and this note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// The folder in which the note was found, whatever the note says.
    #[serde(default)]
    place: PathBuf,
    folder: PathBuf,
    path: PathBuf,
    /// The review's record.
    record: PathBuf,
    mode: u32,
    at: jiff::Timestamp,
}

impl Held {
    /// `within` takes what one session has set aside. The same content is kept once.
    pub(super) fn save(
        within: &Path,
        review: &super::Reviewed,
        path: &Path,
        new: &Content,
        old: Option<&Content>,
    ) -> Result<()> {
        let place = within.join(key(&review.folder.join(path).join(new.hash())));
        let folder = review.folder.clone();
        let path = path.to_owned();
        let record = review.record.clone();
        let held = Self { place, folder, path, record, mode: new.mode, at: jiff::Timestamp::now() };
        fs::create_dir_all(&held.place)?;
        fs::write(held.place.join(NEW), &new.bytes)?;
        match old {
            Some(old) => fs::write(held.place.join(OLD), &old.bytes)?,
            None => drop(fs::remove_file(held.place.join(OLD))),
        }
        Ok(write_quickly(&held.place.join(NOTE), &serde_json::to_vec(&held)?)?)
    }

    /// The oldest first.
    pub fn list(within: &Path) -> Vec<Self> {
        let read = |place: PathBuf| {
            let held: Self = serde_json::from_slice(&fs::read(place.join(NOTE)).ok()?).ok()?;
            Some(Self { place, ..held })
        };
        let mut all: Vec<_> = within
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| read(entry.path()))
            .collect();
        all.sort_by_key(|held| held.at);
        all
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.path)
    }

    /// The file that has the new content.
    pub fn copy(&self) -> PathBuf {
        self.place.join(NEW)
    }

    fn content(&self) -> Result<Content> {
        Ok(Content { mode: self.mode, bytes: fs::read(self.copy())? })
    }

    pub fn diff(&self) -> FileDiff {
        let old = fs::read(self.place.join(OLD)).ok();
        let status = if old.is_some() { FileStatus::Modified } else { FileStatus::Added };
        let new = match self.content() {
            Ok(new) if new.is_link() => [b"a link to ", &*new.bytes, b"\n"].concat(),
            new => new.map(|new| new.bytes).unwrap_or_default(),
        };
        let old = String::from_utf8_lossy(old.as_deref().unwrap_or_default());
        FileDiff::between(self.path(), status, &old, &String::from_utf8_lossy(&new))
    }

    /// Puts the changes in place, or none if a file has changed since. Of two at one path, the later counts.
    pub fn accept(all: &[Self]) -> Result<()> {
        for held in all {
            let now = Files::open(&held.folder)?.read(&held.path).ok().and_then(|(_, content)| content);
            let is_known = |now: Content| {
                let same_path = all.iter().filter(|other| other.path() == held.path());
                let mut versions = same_path.flat_map(|other| [OLD, NEW].map(|name| other.place.join(name)));
                versions.any(|version| fs::read(version).is_ok_and(|bytes| bytes == now.bytes))
            };
            ensure!(
                now.is_none_or(is_known),
                "{} has changed since its new content was set aside. Deny this, and take what you want from {}",
                held.path().display(),
                held.copy().display()
            );
        }
        for held in all {
            let put = |record: &mut Record| {
                let content = held.content()?;
                record.remember(&held.record, &held.path, &content)?;
                Ok(Files::open(&held.folder)?.put(&held.path, Some(&content))?)
            };
            Record::change(&held.record, put)
                .with_context(|| format!("writing {}", held.path().display()))?;
            fs::remove_dir_all(&held.place)?;
        }
        Ok(())
    }

    /// Rejects the change. Its content is kept as long as the session is, in case it was the user's own.
    pub fn dismiss(&self) -> Result<()> {
        replace_file(&self.place.join("path"), self.path().as_os_str().as_encoded_bytes())?;
        Ok(fs::remove_file(self.place.join(NOTE))?)
    }
}

//! The files that the operator has marked as viewed, each with the text that it had then.
//!
//! They lie in the session's folder and not in the database, since a text may hold secrets.

use std::{collections::BTreeMap, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files::SessionFiles;
use crate::{
    config::replace_file,
    model::{ChangedFile, FileStatus, Fingerprint, Viewed},
    workspace::hunks,
};

const LIST: &str = "files.json";

/// Both sides of a change. None where the file is absent or no text.
#[derive(Default, Serialize, Deserialize)]
pub struct Texts {
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Default)]
pub struct ViewedFiles {
    folder: PathBuf,
    versions: BTreeMap<String, Fingerprint>,
}

impl ViewedFiles {
    pub fn of(subject: &SessionFiles) -> Result<Self> {
        let folder = subject.paths.session_folder(&subject.session).join("viewed");
        let versions = match std::fs::read(folder.join(LIST)) {
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
            read => serde_json::from_slice(&read?)
                .with_context(|| format!("reading {}", folder.join(LIST).display()))?,
        };
        Ok(Self { folder, versions })
    }

    /// A file stays viewed if only the base of its change has moved, as when other work lands.
    pub fn state(&self, file: &ChangedFile, texts: impl FnOnce() -> Result<Texts>) -> Result<Viewed> {
        let Some(version) = self.versions.get(&file.path) else { return Ok(Viewed::No) };
        if *version == file.version {
            return Ok(Viewed::Yes);
        }
        let Texts { before, after } = texts()?;
        let is_same = after.is_some()
            && self.texts(&file.path).before != before
            && self.text(&file.path, before.as_deref()) == after;
        Ok(if is_same { Viewed::Yes } else { Viewed::Outdated })
    }

    fn copy_of(&self, path: &str) -> Option<PathBuf> {
        Some(self.folder.join(format!("{:x}-{:x}.json", Fingerprint::of(path).0, self.versions.get(path)?.0)))
    }

    fn texts(&self, path: &str) -> Texts {
        let read = || serde_json::from_slice(&std::fs::read(self.copy_of(path)?).ok()?).ok();
        read().unwrap_or_default()
    }

    /// The text that was viewed, with its change reapplied to `base`.
    pub fn text(&self, path: &str, base: Option<&str>) -> Option<String> {
        let Texts { before, after } = self.texts(path);
        let rebased =
            || hunks::merge(before.as_deref().filter(|old| Some(*old) != base)?, after.as_deref()?, base?);
        rebased().or(after)
    }

    /// `file`, with its diff reduced to the changes from the text `then` to `now`.
    pub fn since(file: ChangedFile, then: &str, now: &str) -> ChangedFile {
        let diff = hunks::between(then, now);
        let (added, removed) = hunks::counts(&diff);
        let modes = [file.modes[0].clone().or(file.modes[1].clone()), file.modes[1].clone()];
        ChangedFile { status: FileStatus::Modified, added, removed, modes, diff, ..file }
    }

    pub fn mark(mut self, file: &ChangedFile, texts: &Texts) -> Result<()> {
        self.forget(&file.path);
        self.versions.insert(file.path.clone(), file.version);
        if let Some(copy) = self.copy_of(&file.path) {
            replace_file(&copy, &serde_json::to_vec(texts)?)?;
        }
        self.save()
    }

    /// Unmarks the first of `paths` that has a mark, and returns it.
    pub fn unmark(mut self, mut paths: impl Iterator<Item = String>) -> Result<Option<String>> {
        let Some(path) = paths.find(|path| self.versions.contains_key(path)) else { return Ok(None) };
        self.forget(&path);
        self.save().map(|()| Some(path))
    }

    fn forget(&mut self, path: &str) {
        self.copy_of(path).map(std::fs::remove_file);
        self.versions.remove(path);
    }

    fn save(&self) -> Result<()> {
        replace_file(&self.folder.join(LIST), &serde_json::to_vec(&self.versions)?)
    }
}

//! The files that the operator has marked as viewed, each with the text that it had then.
//!
//! They lie in the session's folder and not in the database, since a text may hold secrets.

use std::{collections::BTreeMap, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};

use super::files::SessionFiles;
use crate::{
    config::replace_file,
    model::{ChangedFile, FileStatus, Fingerprint, Viewed},
    workspace::hunks,
};

const LIST: &str = "files.json";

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

    pub fn state(&self, file: &ChangedFile) -> Viewed {
        match self.versions.get(&file.path) {
            None => Viewed::No,
            Some(version) if *version == file.version => Viewed::Yes,
            Some(_) => Viewed::Outdated,
        }
    }

    fn copy_of(&self, path: &str) -> Option<PathBuf> {
        Some(self.folder.join(format!("{:x}-{:x}", Fingerprint::of(path).0, self.versions.get(path)?.0)))
    }

    pub fn text(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.copy_of(path)?).ok()
    }

    /// `file`, with only what lies between its text `then` and `now`.
    pub fn since(file: ChangedFile, then: &str, now: &str) -> ChangedFile {
        let diff = hunks::between(then, now);
        let (added, removed) = hunks::counts(&diff);
        let modes = [file.modes[0].clone().or(file.modes[1].clone()), file.modes[1].clone()];
        ChangedFile { status: FileStatus::Modified, added, removed, modes, diff, ..file }
    }

    pub fn mark(mut self, file: &ChangedFile, text: Option<&str>) -> Result<()> {
        self.forget(&file.path);
        self.versions.insert(file.path.clone(), file.version);
        if let Some((copy, text)) = self.copy_of(&file.path).zip(text) {
            replace_file(&copy, text.as_bytes())?;
        }
        self.save()
    }

    /// Gives the first of `paths` that had a mark.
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

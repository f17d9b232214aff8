//! Lets what is known of a project follow it to another folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Location, Memory};
use crate::model::{Entry, Relocation};

impl Memory {
    pub fn projects(&self) -> Result<Vec<PathBuf>> {
        self.db.projects()
    }

    pub fn relocate(&mut self, moved: &Relocation) -> Result<()> {
        for folder in self.db.folders()?.iter().filter(|folder| folder.path.starts_with(&moved.from)) {
            self.db.move_folder(folder.id, &moved.of(&folder.path))?;
        }
        let below = self.projects()?.into_iter().filter(|project| project.starts_with(&moved.from));
        below.chain([moved.from.clone()]).try_for_each(|project| self.join(&project, &moved.of(&project)))
    }

    /// Gives the entries and the notes of the project `from` to the project `to`.
    pub fn join(&mut self, from: &Path, to: &Path) -> Result<()> {
        let [old, new] = [from, to].map(|project| Location::notes(&self.paths, project));
        if let Some(notes) = old.read()? {
            let own = new.read()?.unwrap_or_default();
            if own.is_empty() {
                self.db.move_versions(&old.path, &new.path)?;
            }
            if !own.ends_with(&notes) {
                let gap = if own.is_empty() { "" } else { "\n" };
                crate::config::replace_file(&new.path, &[&own[..], gap.as_bytes(), &notes].concat())?;
            }
            fs::remove_file(&old.path)?;
            old.path.parent().map(fs::remove_dir);
        }
        self.watches = Default::default();
        self.db.atomically(|| {
            for mut entry in self.db.move_entries(from, to)? {
                if let Some(edit) = entry.edit.as_mut().filter(|edit| edit.path == old.path) {
                    edit.path.clone_from(&new.path);
                }
                self.put(&mut Entry { project: Some(to.to_owned()), ..entry })?;
            }
            Ok(())
        })
    }
}

//! Lets what is known of a project follow it to another folder.

use std::{fs, path::Path};

use anyhow::Result;

use super::{Location, entries::Entries, folders::Watches};
use crate::{
    config::{Paths, replace_file},
    model::{Entry, Relocation},
    store::memory::MemoryDb,
};

pub fn relocate(db: &MemoryDb, paths: &Paths, watches: &mut Watches, moved: &Relocation) -> Result<()> {
    for folder in db.folders()?.iter().filter(|folder| folder.path.starts_with(&moved.from)) {
        db.move_folder(folder.id, &moved.of(&folder.path))?;
    }
    let below = db.projects()?.into_iter().filter(|project| project.starts_with(&moved.from));
    below
        .chain([moved.from.clone()])
        .try_for_each(|project| join(db, paths, watches, &project, &moved.of(&project)))
}

/// Gives the entries and the notes of the project `from` to the project `to`.
pub fn join(db: &MemoryDb, paths: &Paths, watches: &mut Watches, from: &Path, to: &Path) -> Result<()> {
    let [old, new] = [from, to].map(|project| Location::notes(paths, project));
    if let Some(notes) = old.read()? {
        let own = new.read()?.unwrap_or_default();
        if own.is_empty() {
            db.move_versions(&old.path, &new.path)?;
        }
        if !own.ends_with(&notes) {
            let gap = if own.is_empty() { "" } else { "\n" };
            replace_file(&new.path, &[&own[..], gap.as_bytes(), &notes].concat())?;
        }
        fs::remove_file(&old.path)?;
        old.path.parent().map(fs::remove_dir);
    }
    *watches = Watches::default();
    db.atomically(|| {
        for mut entry in db.move_entries(from, to)? {
            if let Some(edit) = entry.edit.as_mut().filter(|edit| edit.path == old.path) {
                edit.path.clone_from(&new.path);
            }
            Entries::new(db).put(&mut Entry { project: Some(to.to_owned()), ..entry })?;
        }
        Ok(())
    })
}

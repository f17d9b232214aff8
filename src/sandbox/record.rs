//! Small JSON files that several sandboxes share, each changed under a lock on its folder.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

/// A record that is missing or unreadable counts as empty.
pub fn read<T: DeserializeOwned + Default>(file: &Path) -> T {
    fs::read(file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// Changes the record `name` in `folder`. What `edit` has changed is saved even if it then fails.
pub fn change<T, R>(folder: &Path, name: &str, edit: impl FnOnce(&mut T) -> Result<R>) -> Result<R>
where
    T: Serialize + DeserializeOwned + Default + Clone + PartialEq,
{
    let lock = File::open(folder)?;
    lock.lock()?;
    let file = folder.join(name);
    let before: T = read(&file);
    let mut record = before.clone();
    let result = edit(&mut record);
    if record != before {
        write_quickly(&file, &serde_json::to_vec(&record)?)?;
    }
    result
}

/// Replaces a file atomically, but without waiting for the disk.
pub fn write_quickly(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::Write::write_all(&mut new, content)?;
    Ok(new.persist(path).map(drop)?)
}

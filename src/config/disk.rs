//! Lists a folder, replaces a file, and removes a tree.

use std::{
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// The paths in a folder, in no order. A folder that cannot be read has none.
pub fn list_folder(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Writes a file all at once or not at all. A link stays a link, and the mode stays.
/// A new file is for the owner's eyes only.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let replace = |path: &Path| {
        let folder = path.parent().context("it has no folder")?;
        std::fs::create_dir_all(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(content)?;
        new.as_file().sync_all()?;
        new.persist(path)?;
        anyhow::Ok(std::fs::File::open(folder)?.sync_all()?)
    };
    replace(path.canonicalize().as_deref().unwrap_or(path))
        .with_context(|| format!("writing {}", path.display()))
}

/// Removes a folder with all in it, even a read-only one as in Go's cache of modules. Of a link, only the link goes.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return std::fs::remove_file(path);
    }
    std::fs::remove_dir_all(path).or_else(|_| {
        let mut folders = vec![path.to_owned()];
        while let Some(folder) = folders.pop() {
            std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
            let entries = folder.read_dir()?.flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(|entry| entry.path()));
        }
        std::fs::remove_dir_all(path)
    })
}

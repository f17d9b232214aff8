//! Removes a folder with all in it.

use std::{io, os::unix::fs::PermissionsExt, path::Path};

/// Also where a folder is read-only, as in Go's cache of modules. Of a link, only the link goes.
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

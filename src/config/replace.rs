//! Writes a file all at once or not at all.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};

/// A link stays a link, and the mode stays. A new file is for the owner's eyes only.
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

//! The folder in which a session works, and what can be read from it.

pub mod checkout;
pub mod checkpoint;
pub mod commands;
pub mod complete;
pub mod git;
pub mod hunks;
pub mod identity;
pub mod project_file;
pub mod refs;

use std::{
    fs::File,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};

use crate::model::{Image, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub cwd: PathBuf,
    /// The git root above `cwd`, or else `cwd` itself.
    pub workspace: PathBuf,
}

impl Place {
    pub fn find(folder: &Path) -> Result<Self> {
        let cwd =
            folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
        ensure!(cwd.is_dir(), "{} is not a folder", folder.display());
        ensure!(cwd.to_str().is_some(), "the path {} is not UTF-8, which the agents need", cwd.display());
        Ok(Self::find_or_assume(&cwd))
    }

    /// Like [`Self::find`], for a folder that need not exist.
    pub fn find_or_assume(folder: &Path) -> Self {
        let cwd = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let workspace =
            cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&cwd).to_owned();
        Self { cwd, workspace }
    }

    /// The folder to which its rules, trust and memory belong. It looks at the disk.
    pub fn project(&self) -> PathBuf {
        identity::main_worktree(&self.workspace).unwrap_or_else(|| self.workspace.clone())
    }

    /// The same place in another checkout.
    pub fn moved_to(&self, workspace: &Path) -> Self {
        let below = self.cwd.strip_prefix(&self.workspace).unwrap_or(Path::new(""));
        Self { cwd: workspace.join(below).components().collect(), workspace: workspace.to_owned() }
    }

    /// This place, and the same place in `original` if that is another folder. An agent's own settings are read
    /// from both, since an isolated checkout lacks the files that its project ignores.
    pub fn with_original(&self, original: &Path) -> Vec<Self> {
        let mut places = vec![self.clone(), self.moved_to(original)];
        places.dedup_by(|a, b| a.workspace == b.workspace);
        places
    }

    /// From `cwd` up to the workspace.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.workspace))
    }
}

/// At most `limit` bytes of a plain file; a pipe or a device could block for ever.
pub fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>> {
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a file below `folder` for reading. A pipe in its place blocks neither the opening nor a read.
pub fn open_nonblocking(folder: &Dir, path: impl AsRef<Path>) -> std::io::Result<cap_std::fs::File> {
    folder.open_with(path, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK))
}

/// All below `path`, and itself. No link is followed.
pub fn walk(path: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    ignore::WalkBuilder::new(path).standard_filters(false).build().flatten()
}

/// The bytes that a folder takes on the disk.
pub fn size(folder: &Path) -> u64 {
    walk(folder).filter_map(|entry| entry.metadata().ok()).map(|facts| facts.blocks() * 512).sum()
}

pub fn read_image(path: &Path) -> Result<Image> {
    image_of(read_start(path, limits::IMAGE + 1)?)
}

pub fn image_of(bytes: Vec<u8>) -> Result<Image> {
    limits::check_image_size(bytes.len())?;
    let media_type = infer::get(&bytes).map(|kind| kind.mime_type());
    let media_type =
        media_type.filter(|kind| matches!(*kind, "image/png" | "image/jpeg" | "image/gif" | "image/webp"));
    Ok(Image {
        media_type: media_type.context("it is not a PNG, JPEG, GIF or WebP image")?.to_owned(),
        bytes,
    })
}

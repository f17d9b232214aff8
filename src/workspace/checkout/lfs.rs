//! Git LFS keeps the content of its files beside git's objects, so a fetch does not bring it along.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};

use crate::{
    model::limits,
    workspace::{
        self,
        git::{self, Git},
    },
};

pub const FILTER: &str = "lfs";
/// No pointer is longer.
const POINTER_BYTES: usize = 1024;

/// The hash of a file's content.
pub struct Pointer(String);

/// Where a repository keeps that content.
pub fn folder(git: &Git) -> Result<PathBuf> {
    Ok(git::common_path(git)?.join(git.text(&["config", "lfs.storage"]).unwrap_or_else(|_| "lfs".to_owned())))
}

/// The LFS pointers among these blobs, by id.
pub fn pointers<'a>(
    git: &Git,
    ids: impl IntoIterator<Item = &'a String>,
) -> Result<HashMap<String, Pointer>> {
    let sizes = git.given(&["cat-file", "--batch-check=%(objectname) %(objectsize)"], ids)?;
    let is_small = |(_, size): &(&str, &str)| size.parse().is_ok_and(|size: usize| size < POINTER_BYTES);
    let small = sizes.lines().filter_map(|line| line.split_once(' ')).filter(is_small).map(|(id, _)| id);
    let texts = git.given(&["cat-file", "--batch=\u{1}%(objectname)"], small)?;
    let pointer = |text: &str| {
        let (id, text) = text.split_once("\nversion https://git-lfs.github.com/spec/")?;
        let hash = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        (hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| (id.to_owned(), Pointer(hash.to_owned())))
    };
    Ok(texts.split('\u{1}').filter_map(pointer).collect())
}

impl Pointer {
    fn place(&self) -> PathBuf {
        ["objects", &self.0[..2], &self.0[2..4], &self.0].iter().collect()
    }

    pub fn is_in(&self, folder: &Path) -> bool {
        folder.join(self.place()).is_file()
    }

    /// Replaces the pointer in `file` by its content, if the store in `folder` has that.
    pub fn write_out(&self, folder: &Path, file: &Path) -> std::io::Result<()> {
        if self.is_in(folder) {
            std::io::copy(&mut File::open(folder.join(self.place()))?, &mut File::create(file)?)?;
        }
        Ok(())
    }

    /// Copies the content from the store in `from` to that in `to`. No link leads out of `within`. False if
    /// it is not there.
    pub fn copy(&self, within: &Path, from: &Path, to: &Path) -> Result<bool> {
        let open = || {
            let root = Dir::open_ambient_dir(within, cap_std::ambient_authority())?;
            workspace::open_nonblocking(&root, from.join(self.place()))
        };
        let (Ok(mut source), target) = (open(), to.join(self.place())) else { return Ok(false) };
        std::fs::create_dir_all(target.parent().unwrap_or(to))?;
        let mut copy = tempfile::NamedTempFile::new_in(to)?;
        let mut hash = Sha256::new();
        let mut piece = vec![0; limits::MIB];
        while let read @ 1.. = source.read(&mut piece)? {
            hash.update(&piece[..read]);
            copy.write_all(&piece[..read])?;
        }
        ensure!(hex::encode(hash.finalize()) == self.0, "the LFS object {} is damaged", self.0);
        copy.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        copy.as_file().sync_all()?;
        copy.persist(target)?;
        Ok(true)
    }
}

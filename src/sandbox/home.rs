//! A folder in which an agent keeps files, seen from outside. An agent may have left links in it, so nothing here follows
//! one out of it.

use std::{
    io::{self, Read, Write},
    path::Path,
    time::SystemTime,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::model::limits;

pub struct Home(Dir);

impl Home {
    pub fn open(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }

    /// None unless it is a plain file.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        // Without waiting, in case it is a pipe.
        let file =
            self.0.open_with(path, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK)).ok()?;
        file.metadata().ok().filter(|facts| facts.is_file() && facts.len() <= limits::SETTINGS as u64)?;
        let mut bytes = Vec::new();
        file.take(limits::SETTINGS as u64).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// A file or a folder, for its rights and its times.
    pub fn file(&self, path: &Path) -> Option<std::fs::File> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(nix::libc::O_NONBLOCK);
        Some(self.0.open_with(Path::new(".").join(path), &options).ok()?.into_std())
    }

    pub fn modified(&self, path: &Path) -> Option<SystemTime> {
        Some(self.0.metadata(path).ok()?.modified().ok()?.into_std())
    }

    /// Writes a file atomically, readable only by its owner.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.make_folder(path.parent().unwrap_or(path))?;
        let new = path.with_file_name(format!(".{}", uuid::Uuid::new_v4()));
        self.0
            .open_with(&new, OpenOptions::new().write(true).create_new(true).mode(0o600))?
            .write_all(bytes)?;
        self.0.remove_dir_all(path).ok();
        self.0.rename(&new, &self.0, path)
    }

    pub fn remove(&self, path: &Path) {
        self.0.remove_file(path).ok();
    }

    /// Makes each part of `path` a real folder, in the place of any link or file.
    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        for folder in path.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1) {
            if !self.0.symlink_metadata(folder).is_ok_and(|facts| facts.is_dir()) {
                self.remove(folder);
                self.0.create_dir_all(folder)?;
            }
        }
        Ok(())
    }

    /// Makes `path` a real file, with `content` unless it is one already.
    pub fn make_file(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.make_folder(path.parent().unwrap_or(path))?;
        if self.0.symlink_metadata(path).is_ok_and(|facts| facts.is_file()) {
            Ok(())
        } else {
            self.write(path, content)
        }
    }
}

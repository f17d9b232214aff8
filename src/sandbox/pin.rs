//! Keeps a mounted folder from being empty, so that nobody outside removes it and the mount with it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

/// A file in the folder, which each sandbox locks and the last one removes.
pub struct Pin(File, PathBuf);

impl Pin {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let path = folder.join(".pilothouse-in-use");
        loop {
            fs::create_dir_all(folder)?;
            let mut options = File::options();
            options.create(true).append(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK);
            let file = match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            file.lock_shared()?;
            if file.metadata()?.nlink() > 0 {
                return Ok(Self(file, path));
            }
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if self.0.try_lock().is_ok() {
            fs::remove_file(&self.1).ok();
        }
    }
}

//! A file that only takes up room, so that `clean` can give the database enough to work with on a full disk.

use std::{fs::File, path::PathBuf};

use super::Paths;
use crate::model::limits;

const BYTES: u64 = 4 * limits::MIB as u64;

fn file(paths: &Paths) -> PathBuf {
    paths.runtime().join("reserve")
}

fn room(paths: &Paths) -> u64 {
    nix::sys::statvfs::statvfs(&paths.data).map_or(0, |disk| disk.blocks_available() * disk.fragment_size())
}

pub fn keep(paths: &Paths) {
    if !file(paths).exists() && room(paths) >= 2 * BYTES {
        File::create(file(paths))
            .and_then(|file| Ok(nix::fcntl::posix_fallocate(file, 0, BYTES.cast_signed())?))
            .ok();
    }
}

pub fn release_if_full(paths: &Paths) {
    if room(paths) < BYTES {
        std::fs::remove_file(file(paths)).ok();
    }
}

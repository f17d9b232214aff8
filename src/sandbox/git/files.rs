//! Reads files that an agent may have replaced by a pipe, or made huge.

use std::{fs::File, io::Read, os::unix::fs::OpenOptionsExt, path::Path};

use crate::model::limits;

/// Reads up to `limit` bytes, without blocking if the file is a pipe.
pub fn read_bytes(file: &Path, limit: usize) -> Option<Vec<u8>> {
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(file).ok()?;
    let mut bytes = Vec::new();
    file.take(limit as u64).read_to_end(&mut bytes).ok().map(|_| bytes)
}

pub fn read_start(file: &Path, limit: usize) -> Option<String> {
    Some(String::from_utf8_lossy(&read_bytes(file, limit)?).into_owned())
}

pub(super) fn read_name(file: &Path) -> Option<String> {
    Some(read_start(file, limits::PATH)?.trim_end_matches(['\r', '\n']).to_owned())
}

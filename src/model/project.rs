//! How a project's folder is known again.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// It stays the same through a rename, and no copy has it. A device's number would change with each boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FolderId {
    pub inode: u64,
    pub born: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Relocation {
    /// Where `path` is now.
    pub fn of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.from)
            .map_or(path.to_owned(), |below| self.to.join(below).components().collect())
    }
}

//! What is known of a workspace's files without reading them.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::tree::Kind;
use crate::model::limits;

/// The kernel's clock for files ticks this coarsely at worst; that of some file systems, by seconds.
pub const TICK: SignedDuration = SignedDuration::from_millis(20);
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(2);

/// Enough to tell that a file has not changed. No program can set back the time of its last change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub kind: Kind,
    pub size: u64,
    pub modified: (i64, i64),
    changed: (i64, i64),
    pub inode: u64,
    /// It could change again within the same tick, unseen.
    pub is_fresh: bool,
}

impl Facts {
    pub fn of(metadata: &Metadata, now: Timestamp) -> Option<Self> {
        let mode = metadata.mode() & 0o7777;
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => {
                return Some(Self {
                    kind: Kind::Folder(mode),
                    size: 0,
                    modified: (0, 0),
                    changed: (0, 0),
                    inode: 0,
                    is_fresh: false,
                });
            }
            kind if kind.is_symlink() => Kind::Link,
            kind if !kind.is_file() => return None,
            _ if metadata.len() > limits::CHECKPOINTED_FILE as u64 => Kind::Uncovered,
            _ => Kind::File(mode),
        };
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let age = now.as_duration() - SignedDuration::new(changed.0, changed.1 as i32);
        let is_fresh = age < if changed.1 == 0 { COARSE_TICK } else { TICK };
        Some(Self {
            kind,
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed,
            inode: metadata.ino(),
            is_fresh,
        })
    }

    pub fn is_described_by(&self, now: &cap_std::fs::Metadata) -> bool {
        use cap_std::fs::MetadataExt;
        (self.size, self.changed) == (now.len(), (now.ctime(), now.ctime_nsec()))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.size, self.modified, self.changed) == (other.size, other.modified, other.changed)
    }
}

/// The entries of each folder, by name. Paths are relative to the workspace.
pub type Listing = HashMap<OsString, Vec<(OsString, Facts)>>;

/// The entries of `listing` that `other` lacks, or has in another state.
pub fn differing<'a>(
    listing: &'a Listing,
    other: &'a Listing,
    is_same: impl Fn(&Facts, &Facts) -> bool,
) -> Vec<(PathBuf, Facts)> {
    let mut found = Vec::new();
    for (folder, entries) in listing {
        let mut others = other.get(folder).into_iter().flatten().peekable();
        for (name, facts) in entries {
            while others.next_if(|(other, _)| other < name).is_some() {}
            if !others.peek().is_some_and(|(other, theirs)| other == name && is_same(facts, theirs)) {
                found.push((Path::new(folder).join(name), *facts));
            }
        }
    }
    found
}

pub fn uncover(listing: &mut Listing, path: &Path) {
    let entries = listing.get_mut(path.parent().unwrap_or(path).as_os_str()).into_iter().flatten();
    entries
        .filter(|(name, _)| Some(name.as_os_str()) == path.file_name())
        .for_each(|(_, facts)| facts.kind = Kind::Uncovered);
}

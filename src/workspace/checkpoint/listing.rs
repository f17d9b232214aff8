//! What is known of a workspace's files without reading them.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap},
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
    /// The file is so new that it could change again within the same tick, unseen.
    pub is_fresh: bool,
    /// As in [`super::tree::Entry`].
    pub ignored: u8,
    /// It was moved here from a place that is not covered.
    is_stranger: bool,
}

impl Facts {
    pub fn of(metadata: &Metadata, now: Timestamp, ignored: u8) -> Option<Self> {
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
                    ignored,
                    is_stranger: false,
                });
            }
            kind if kind.is_symlink() => Kind::Link,
            kind if !kind.is_file() => return None,
            _ if metadata.len() > limits::LARGE_FILE as u64 => Kind::Large(mode),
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
            ignored,
            is_stranger: false,
        })
    }

    pub fn is_described_by(&self, now: &cap_std::fs::Metadata) -> bool {
        use cap_std::fs::MetadataExt;
        (self.size, self.changed) == (now.len(), (now.ctime(), now.ctime_nsec()))
    }

    pub fn is_large(&self) -> bool {
        matches!(self.kind, Kind::Large(_))
    }

    /// Whether both have the same place in a checkpoint's tree.
    pub fn is_alike(&self, other: &Self) -> bool {
        (self.kind, self.ignored) == (other.kind, other.ignored)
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

fn position(entries: &[(OsString, Facts)], path: &Path) -> Option<usize> {
    entries.binary_search_by(|(name, _)| Some(name.as_os_str()).cmp(&path.file_name())).ok()
}

pub fn find<'a>(listing: &'a Listing, path: &Path) -> Option<&'a Facts> {
    let entries = listing.get(path.parent()?.as_os_str())?;
    Some(&entries[position(entries, path)?].1)
}

pub fn find_mut<'a>(listing: &'a mut Listing, path: &Path) -> Option<&'a mut Facts> {
    let entries = listing.get_mut(path.parent()?.as_os_str())?;
    position(entries, path).map(|index| &mut entries[index].1)
}

pub fn select(listing: &Listing, is_wanted: impl Fn(&Facts) -> bool) -> Vec<(PathBuf, Facts)> {
    let mut found = Vec::new();
    for (folder, entries) in listing {
        let wanted = entries.iter().filter(|(_, facts)| is_wanted(facts));
        found.extend(wanted.map(|(name, facts)| (Path::new(folder).join(name), *facts)));
    }
    found
}

pub fn uncover(listing: &mut Listing, path: &Path) {
    if let Some(facts) = find_mut(listing, path) {
        facts.kind = Kind::Uncovered;
    }
}

pub fn fit_limits(listing: &mut Listing, earlier: &Listing) {
    fit(listing, earlier, limits::LARGE_FILES, Facts::is_large);
    fit(listing, earlier, limits::IGNORED_BYTES, |facts| {
        facts.ignored > 0 && matches!(facts.kind, Kind::File(_))
    });
}

/// Leaves the largest of some files uncovered, so that the rest fit into `bytes`. What `earlier` covers comes first.
fn fit(listing: &mut Listing, earlier: &Listing, bytes: usize, counts: impl Fn(&Facts) -> bool) {
    let mut files = select(listing, counts);
    let mut room = bytes as u64;
    if files.iter().map(|(_, facts)| facts.size).sum::<u64>() <= room {
        return;
    }
    files.sort_by_cached_key(|(path, facts)| {
        (find(earlier, path).is_none_or(|old| old.kind == Kind::Uncovered), facts.size, path.clone())
    });
    for (path, facts) in files {
        match room.checked_sub(facts.size) {
            Some(left) => room = left,
            None => uncover(listing, &path),
        }
    }
}

/// A file that has moved since `earlier` was listed, at `since`, stays what it was. One from an ignored place keeps its
/// content out of diffs. One from a place that is not covered stays uncovered, or an undo would take away the only copy.
pub fn follow_moves(listing: &mut Listing, earlier: &Listing, since: Timestamp, workspace: &Path) {
    let inodes = LazyCell::new(|| {
        HashMap::<u64, &Facts>::from_iter(earlier.values().flatten().map(|(_, facts)| (facts.inode, facts)))
    });
    for (path, facts) in differing(listing, earlier, |new, old| new.inode == old.inode && new.is_alike(old)) {
        let born =
            || Timestamp::try_from(workspace.join(&path).symlink_metadata().ok()?.created().ok()?).ok();
        // The inode number of a deleted file is soon used again.
        let is_unchanged = |old: &&Facts| (old.size, old.modified) == (facts.size, facts.modified);
        let is_old = || {
            inodes.get(&facts.inode).is_some_and(is_unchanged)
                || born().is_some_and(|born| born < since - TICK)
        };
        if matches!(facts.kind, Kind::Folder(_)) || !is_old() {
            continue;
        }
        let Some(moved) = find_mut(listing, &path) else { continue };
        match inodes.get(&facts.inode) {
            Some(old) if !old.is_stranger => {
                if old.ignored > 0 && moved.ignored == 0 {
                    moved.ignored = depth(&path);
                }
            }
            _ => (moved.kind, moved.is_stranger) = (Kind::Uncovered, true),
        }
    }
}

pub fn depth(path: &Path) -> u8 {
    u8::try_from(path.iter().count()).unwrap_or(u8::MAX)
}

/// A listing of only these paths, each with how it is ignored, and of the folders above them.
pub fn of_paths(workspace: &Path, paths: impl IntoIterator<Item = (PathBuf, u8)>) -> Listing {
    let mut wanted = BTreeMap::from_iter(paths);
    for (path, ignored) in wanted.clone() {
        for folder in path.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            wanted.entry(folder.to_owned()).or_insert(if depth(folder) >= ignored { ignored } else { 0 });
        }
    }
    let mut listing = Listing::from([Default::default()]);
    let now = Timestamp::now();
    for (path, ignored) in wanted {
        // Nothing lies below a link.
        if let Some(entries) = path.parent().and_then(|folder| listing.get_mut(folder.as_os_str()))
            && let Ok(metadata) = workspace.join(&path).symlink_metadata()
            && let Some(facts) = Facts::of(&metadata, now, ignored)
        {
            entries.push((path.file_name().unwrap_or_default().to_owned(), facts));
            if metadata.is_dir() {
                listing.insert(path.into(), Vec::new());
            }
        }
    }
    listing
}

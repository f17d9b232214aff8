//! What a checkpoint leaves out.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::Gitignore;
use jiff::Timestamp;

use super::{
    listing::{Listing, TICK, differing, uncover},
    tree::Kind,
};

/// What is ignored, as it was when a turn began. An agent that edits `.gitignore` changes nothing here.
#[derive(Default)]
pub struct Rules {
    pub(super) of_folder: HashMap<PathBuf, Vec<Arc<Gitignore>>>,
    /// Tracked, and so covered though they are ignored.
    pub(super) exempt: BTreeSet<PathBuf>,
    pub(super) ignores_all: bool,
    /// When they were learnt, and what was covered then.
    pub(super) start: Option<(Timestamp, Arc<Listing>)>,
}

impl Rules {
    /// Whether `path` is left out.
    pub(super) fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let is_ignored = |part: &Path| {
            let matchers = part
                .ancestors()
                .skip(1)
                .filter_map(|folder| self.of_folder.get(folder))
                .flat_map(|matchers| matchers.iter().rev());
            part.ends_with(".git") || ignores(matchers, part, is_folder || part != path)
        };
        !self.exempt.contains(path) && path.ancestors().any(is_ignored)
    }

    /// Marks the files that are older than the turn, and were not covered when it began. They have been moved
    /// here, most likely from an ignored place, and an undo would take away the only copy.
    pub(super) fn spare_strangers(&self, listing: &mut Listing, workspace: &Path) {
        let Some((began, known)) = &self.start else { return };
        let inodes = LazyCell::new(|| {
            HashSet::<u64>::from_iter(known.values().flatten().map(|(_, facts)| facts.inode))
        });
        for (path, facts) in
            differing(listing, known, |new, old| new.inode == old.inode || new.is_same_file(old))
        {
            let born =
                || Timestamp::try_from(workspace.join(&path).symlink_metadata().ok()?.created().ok()?).ok();
            if !matches!(facts.kind, Kind::Folder(_))
                && born().is_some_and(|born| born < *began - TICK)
                && !inodes.contains(&facts.inode)
            {
                uncover(listing, &path);
            }
        }
    }

    pub(super) fn of_nothing() -> Self {
        Self { ignores_all: true, ..Self::default() }
    }
}

/// The strongest matcher comes first.
pub fn ignores<'a>(matchers: impl Iterator<Item = &'a Arc<Gitignore>>, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = matchers.map(|matcher| matcher.matched(Path::new("/").join(path), is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

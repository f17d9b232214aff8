//! The one answer to "does undo cover this?", for checkpoints and for the policy.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::Gitignore;
use serde::{Deserialize, Serialize};

use super::{
    listing::{self, Listing},
    tree::Kind,
};
use crate::model::{Discards, Loss};

/// What git ignores, as it was when the latest turn began. An agent that edits `.gitignore` changes nothing here.
#[derive(Default)]
pub struct Rules {
    pub(super) of_folder: HashMap<PathBuf, Vec<Arc<Gitignore>>>,
    /// Paths that match an ignore pattern, but that git tracks in whole or in part.
    pub(super) tracked: BTreeSet<PathBuf>,
}

/// Why a checkpoint lacks something.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gap {
    /// A package manager or a compiler makes it again, so losing it is no loss.
    Rebuildable,
    /// Too large, unreadable, or moved in.
    File,
    /// An ignored folder with too many files.
    Folder,
    /// Too many ignored files lie in this folder itself.
    Crowded,
    /// It became a `Folder` or `Crowded` gap during a turn. The files that it had stay covered.
    Grown,
    /// The `.git` of a nested repository.
    Repository,
}

/// Paths are relative to the workspace.
#[derive(Default)]
pub struct Coverage {
    pub(super) rules: Arc<Rules>,
    pub(super) gaps: BTreeMap<PathBuf, Gap>,
}

impl Rules {
    fn ignore(&self, path: &Path) -> bool {
        let is_ignored = |part: &Path| {
            let matchers = part
                .ancestors()
                .skip(1)
                .filter_map(|folder| self.of_folder.get(folder))
                .flat_map(|matchers| matchers.iter().rev());
            ignores(matchers, part, part != path)
        };
        !self.tracked.contains(path) && path.ancestors().any(is_ignored)
    }
}

impl Coverage {
    /// Adds a gap for each file that a listing leaves uncovered.
    pub(super) fn add_files(&mut self, listing: &Listing) {
        for (path, _) in listing::select(listing, |facts| facts.kind == Kind::Uncovered) {
            self.gaps.entry(path).or_insert(Gap::File);
        }
    }

    pub fn is_ignored(&self, path: &Path) -> bool {
        self.rules.ignore(path)
    }

    /// The gap that `path` is, or lies in.
    pub(super) fn gap_around(&self, path: &Path) -> Option<Gap> {
        if path.iter().any(|part| part == ".git") {
            return Some(Gap::Repository);
        }
        path.ancestors().find_map(|place| {
            self.gaps.get(place).copied().filter(|gap| match gap {
                Gap::Crowded => path.parent() == Some(place) && self.is_ignored(path),
                Gap::Grown | Gap::Rebuildable | Gap::Folder if place != path => self.is_ignored(path),
                _ => true,
            })
        })
    }

    /// Whether a change to this file shows in checkpoints.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.gap_around(path), None | Some(Gap::File))
    }

    /// A path at or below `top` that `loss` takes, and that no undo brings back.
    pub fn lost(&self, top: &Path, loss: &Loss) -> Option<PathBuf> {
        if loss.discards == Some(Discards::Refs) {
            let mut repositories = top.ancestors().map(|folder| folder.join(".git"));
            return repositories.find(|path| self.gaps.get(path) == Some(&Gap::Repository));
        }
        if self.gap_around(top).is_some_and(|gap| gap != Gap::Rebuildable) {
            return Some(top.to_owned());
        }
        let is_taken = |(path, gap): &(&PathBuf, &Gap)| match (gap, loss.discards, &loss.names) {
            (Gap::Rebuildable, ..) | (Gap::Repository, Some(_), _) | (_, Some(Discards::History), _) => false,
            (_, Some(Discards::Changes), _) => **gap == Gap::File && !self.is_ignored(path),
            (Gap::File | Gap::Folder, _, Some(names)) => {
                fast_glob::glob_match(names, path.file_name().unwrap_or_default().as_encoded_bytes())
            }
            (_, _, names) => names.is_none(),
        };
        let below = self.gaps.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        below.take_while(|(path, _)| path.starts_with(top)).find(is_taken).map(|(path, _)| path.clone())
    }
}

/// Whether git ignores `path`. `matchers` go from the highest precedence to the lowest.
pub fn ignores<'a>(matchers: impl Iterator<Item = &'a Arc<Gitignore>>, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = matchers.map(|matcher| matcher.matched(Path::new("/").join(path), is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

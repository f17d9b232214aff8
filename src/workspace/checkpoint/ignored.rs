//! Adds as many ignored files to a listing as its limit allows. Small groups come first, so that a
//! data set never crowds out `.env`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    coverage::{Coverage, Gap},
    listing::{self, Facts, Listing},
    scan::{Scanner, has_mark, is_known_by_name},
    tree::Kind,
};
use crate::model::limits;

/// A group with at most so many entries is taken in the first round.
const SMALL: usize = 200;
/// After so many groups have turned out too large, the other large ones are not counted.
const MISSES: usize = 4;

/// Ignored files that are covered or left out together.
pub enum Group {
    Folder(PathBuf),
    /// The ignored files in a folder that is not itself ignored as a whole.
    Files(PathBuf, Vec<OsString>),
}

#[derive(Default)]
struct Members {
    paths: Vec<PathBuf>,
    gaps: Vec<(PathBuf, Gap)>,
}

impl Group {
    fn path(&self) -> &Path {
        let (Self::Folder(path) | Self::Files(path, _)) = self;
        path
    }

    /// None if there are more than `most`.
    fn members(&self, scanner: &Scanner, earlier: &Listing, most: usize) -> Option<Members> {
        let mut members = Members::default();
        let mut folders = Vec::new();
        match self {
            Self::Files(_, names) if names.len() > most => return None,
            Self::Files(folder, names) => members.paths.extend(names.iter().map(|name| folder.join(name))),
            Self::Folder(folder) => folders.push(folder.clone()),
        }
        while let Some(folder) = folders.pop() {
            let (entries, is_repository) = scanner.read(&folder, most + SMALL);
            // A mark that appears during a turn must not hide what that turn deletes.
            if has_mark(&scanner.lists, &entries) && !earlier.contains_key(folder.as_os_str()) {
                members.gaps.push((folder, Gap::Rebuildable));
                continue;
            }
            members.gaps.extend(is_repository.then(|| (folder.join(".git"), Gap::Repository)));
            for (name, entry) in &entries {
                let path = folder.join(name);
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                match is_folder {
                    _ if is_known_by_name(&scanner.lists, &path, if is_folder { &entries } else { &[] }) => {
                        members.gaps.push((path, Gap::Rebuildable))
                    }
                    true => folders.push(path),
                    false => members.paths.push(path),
                }
            }
            members.paths.push(folder);
            if members.paths.len() + members.gaps.len() + folders.len() > most {
                return None;
            }
        }
        Some(members)
    }

    /// The group's paths that `earlier` has.
    fn known(&self, earlier: &Listing) -> Vec<PathBuf> {
        let mut paths = match self {
            Self::Files(folder, names) => names.iter().map(|name| folder.join(name)).collect(),
            Self::Folder(folder) => vec![folder.clone()],
        };
        paths.retain(|path| listing::find(earlier, path).is_some_and(|facts| facts.kind != Kind::Uncovered));
        let mut next = 0;
        while let Some(folder) = paths.get(next).cloned() {
            paths.extend(
                earlier.get(folder.as_os_str()).into_iter().flatten().map(|(name, _)| folder.join(name)),
            );
            next += 1;
        }
        paths
    }

    fn take(&self, mut paths: Vec<PathBuf>, scanner: &Scanner, listing: &mut Listing) {
        let ignored = listing::depth(self.path()).saturating_add(u8::from(matches!(self, Self::Files(..))));
        let now = Timestamp::now();
        paths.sort_unstable();
        for path in paths {
            if let Some(entries) = path.parent().and_then(|folder| listing.get_mut(folder.as_os_str()))
                && let Ok(metadata) = scanner.workspace.join(&path).symlink_metadata()
                && let Some(facts) = Facts::of(&metadata, now, ignored)
            {
                let name = path.file_name().unwrap_or_default();
                entries.insert(entries.partition_point(|(other, _)| other < name), (name.to_owned(), facts));
                if metadata.is_dir() {
                    listing.insert(path.into(), Vec::new());
                }
            }
        }
    }

    /// An ignored folder stays in the listing by its name, so that its loss shows.
    fn leave_out(&self, scanner: &Scanner, listing: &mut Listing, coverage: &mut Coverage) {
        let gap = match self {
            Self::Files(..) => Gap::Crowded,
            Self::Folder(folder) => {
                self.take(vec![folder.clone()], scanner, listing);
                listing::uncover(listing, folder);
                Gap::Folder
            }
        };
        coverage.gaps.insert(self.path().to_owned(), gap);
    }
}

/// `earlier` is the last scan, if this one must keep to what that covered.
pub fn add(
    scanner: &Scanner,
    mut groups: Vec<Group>,
    earlier: Option<(&Listing, &Coverage)>,
    listing: &mut Listing,
    coverage: &mut Coverage,
) {
    let nothing = (Listing::new(), Coverage::default());
    let (earlier, before) = earlier.unwrap_or((&nothing.0, &nothing.1));
    groups.sort_by_cached_key(|group| (listing::depth(group.path()), group.path().to_owned()));
    let mut room = limits::IGNORED_FILES;
    let mut misses = 0;
    let mut large = Vec::new();
    let mut try_to_take = |group: &Group, most: usize, listing: &mut Listing, coverage: &mut Coverage| {
        let members = group.members(scanner, earlier, most.min(room))?;
        room -= members.paths.len();
        group.take(members.paths, scanner, listing);
        coverage.gaps.extend(members.gaps);
        Some(())
    };
    for group in groups {
        match before.gaps.get(group.path()) {
            Some(Gap::Folder | Gap::Crowded) => group.leave_out(scanner, listing, coverage),
            _ if try_to_take(&group, SMALL, listing, coverage).is_some() => {}
            _ => large.push(group),
        }
    }
    for group in large {
        if misses < MISSES && try_to_take(&group, usize::MAX, listing, coverage).is_some() {
            continue;
        }
        misses += 1;
        match group.known(earlier) {
            known if known.is_empty() => group.leave_out(scanner, listing, coverage),
            known => {
                group.take(known, scanner, listing);
                coverage.gaps.insert(group.path().to_owned(), Gap::Grown);
            }
        }
    }
}

//! Lists a workspace's files. git is not asked to: it would enter nested repositories and run what
//! their settings name, and it reads the ignore rules anew each time.

use std::{
    ffi::{OsStr, OsString},
    fs::DirEntry,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use ignore::gitignore::Gitignore;
use jiff::Timestamp;
use rayon::prelude::*;

use super::{
    coverage::{Coverage, Gap, Rules, ignores},
    ignored::{self, Group},
    listing::{Facts, Listing},
    restore::STAGING,
    sources::Sources,
};
use crate::{
    config::knowledge::{Knowledge, ListName},
    model::{limits, lock, text},
    workspace::{checkout, git},
};

/// The most entries that are read from one folder, ignored or not.
const MOST_ENTRIES: usize = 5 * limits::CHECKPOINTED_FILES;

/// What is the same for every scan of a workspace.
pub struct Scanner {
    pub workspace: PathBuf,
    pub global_ignore: Option<PathBuf>,
    /// Pilothouse's own folders, relative to the workspace.
    pub own_folders: Vec<PathBuf>,
    pub lists: Arc<Knowledge>,
    pub sources: Sources,
}

struct Scan<'a> {
    scanner: &'a Scanner,
    /// The ignore rules to keep to. None if this scan reads them anew.
    frozen: Option<&'a Rules>,
    found: Mutex<Found>,
    count: AtomicUsize,
    now: Timestamp,
}

#[derive(Default)]
struct Found {
    rules: Rules,
    gaps: Vec<(PathBuf, Gap)>,
    ignored: Vec<Group>,
}

/// What a folder takes over from those above it.
#[derive(Clone, Default)]
struct Above {
    /// The ignore files, from the lowest precedence to the highest.
    matchers: Vec<Arc<Gitignore>>,
    repository: Option<PathBuf>,
    is_ignored: bool,
    is_rebuildable: bool,
}

/// Whether an ignored path of a workspace is, or lies in, something that can be built again.
pub fn is_rebuildable(lists: &Knowledge, workspace: &Path, path: &Path) -> bool {
    let list = |folder: &Path| {
        Vec::from_iter(
            workspace
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| (entry.file_name(), entry)),
        )
    };
    path.components().as_path().ancestors().filter(|part| part.file_name().is_some()).any(|part| {
        is_known_by_name(lists, part, &list(part.parent().unwrap_or(part))) || has_mark(lists, &list(part))
    })
}

/// Whether a folder is known to be rebuildable, by its own name or by that of a project file among its `siblings`.
pub fn is_known_by_name(lists: &Knowledge, path: &Path, siblings: &[(OsString, DirEntry)]) -> bool {
    let name = path.file_name().unwrap_or_default().display();
    let is_made_from = |(sibling, _): &(OsString, _)| {
        lists.holds(ListName::RebuildableBeside, &format!("{name}/{}", sibling.display()))
    };
    lists.holds(ListName::Rebuildable, &path.to_string_lossy())
        || siblings.iter().take(limits::KIB).any(is_made_from)
}

pub fn has_mark(lists: &Knowledge, entries: &[(OsString, DirEntry)]) -> bool {
    entries.iter().any(|(name, _)| lists.holds(ListName::RebuildableMarks, &name.to_string_lossy()))
}

impl Scanner {
    /// With `earlier`, the ignore rules stay, and so does what is covered.
    pub fn run(&self, earlier: Option<(&Listing, &Coverage)>) -> Result<(Listing, Coverage)> {
        let frozen = earlier.map(|(_, coverage)| &coverage.rules);
        let scan = Scan {
            scanner: self,
            frozen: frozen.map(Arc::as_ref),
            found: Mutex::default(),
            count: AtomicUsize::new(0),
            now: Timestamp::now(),
        };
        let mut listing = Listing::from_iter(scan.folder(Path::new(""), Above::default()));
        let most = limits::CHECKPOINTED_FILES;
        ensure!(
            scan.count.into_inner() <= most,
            "it has over {} files that are not ignored",
            text::quantity(most as u64)
        );
        let Found { rules, gaps, ignored } = scan.found.into_inner().unwrap_or_else(PoisonError::into_inner);
        let rules = frozen.cloned().unwrap_or_else(|| Arc::new(rules));
        let mut coverage = Coverage { rules, gaps: gaps.into_iter().collect() };
        ignored::add(self, ignored, earlier, &mut listing, &mut coverage);
        Ok((listing, coverage))
    }

    /// The entries of a folder that a checkpoint can have, and whether it is a repository.
    pub fn read(&self, folder: &Path, most: usize) -> (Vec<(OsString, DirEntry)>, bool) {
        let entries = self.workspace.join(folder).read_dir().into_iter().flatten().flatten();
        let mut found: Vec<_> = entries.take(most).map(|entry| (entry.file_name(), entry)).collect();
        let is_repository = found.iter().any(|(name, _)| name == ".git");
        // Jujutsu's folder mirrors git's, and an older state of it would contradict that.
        found.retain(|(name, _)| {
            ![".git", ".jj", STAGING, checkout::STAGING].map(OsStr::new).contains(&name.as_os_str())
                && !self.own_folders.iter().any(|own| own.ends_with(name) && *own == folder.join(name))
        });
        (found, is_repository)
    }
}

impl Scan<'_> {
    fn found(&self) -> MutexGuard<'_, Found> {
        lock(&self.found)
    }

    fn folder(&self, folder: &Path, mut above: Above) -> Vec<(OsString, Vec<(OsString, Facts)>)> {
        let (found, is_repository) = self.scanner.read(folder, MOST_ENTRIES);
        if found.len() + limits::KIB >= MOST_ENTRIES {
            self.count.fetch_add(MOST_ENTRIES, Ordering::Relaxed);
        }
        if self.count.load(Ordering::Relaxed) > limits::CHECKPOINTED_FILES {
            return Vec::new();
        }
        let lists = &self.scanner.lists;
        let has_rules = found.iter().any(|(name, _)| name == ".gitignore");
        match self.frozen {
            Some(rules) => above.matchers.extend(rules.of_folder.get(folder).into_iter().flatten().cloned()),
            None => self.learn(folder, is_repository, has_rules, &mut above),
        }
        if folder.file_name().is_some() {
            if is_repository {
                self.found().gaps.push((folder.join(".git"), Gap::Repository));
            }
            // Virtual environments and caches often ignore themselves.
            let ignores_itself =
                has_rules && ignores(above.matchers.iter().rev(), &folder.join(".gitignore"), false);
            if !above.is_rebuildable && (above.is_ignored || ignores_itself) {
                above.is_rebuildable = has_mark(lists, &found) || is_known_by_name(lists, folder, &[]);
            }
        }
        let (mut entries, mut inner, mut ignored_files) =
            (Vec::with_capacity(found.len()), Vec::new(), Vec::new());
        let mut path = folder.to_owned();
        for (name, entry) in &found {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            path.push(name);
            let is_ignored = above.is_ignored || ignores(above.matchers.iter().rev(), &path, is_folder);
            let is_rebuildable = above.is_rebuildable
                || is_ignored && is_known_by_name(lists, &path, if is_folder { &found } else { &[] });
            if !is_ignored || self.is_tracked(&path, &above) {
                if let Some(facts) = entry.metadata().ok().and_then(|facts| Facts::of(&facts, self.now, 0)) {
                    inner.extend(is_folder.then(|| (path.clone(), is_ignored, is_rebuildable)));
                    entries.push((name.clone(), facts));
                }
            } else if is_rebuildable {
                self.found().gaps.push((path.clone(), Gap::Rebuildable));
            } else if is_folder {
                self.found().ignored.push(Group::Folder(path.clone()));
            } else {
                ignored_files.push(name.clone());
            }
            path.pop();
        }
        drop(found);
        if !ignored_files.is_empty() {
            self.found().ignored.push(Group::Files(path, ignored_files));
        }
        if self.count.fetch_add(entries.len(), Ordering::Relaxed) + entries.len() > limits::CHECKPOINTED_FILES
        {
            return Vec::new();
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let below = inner.into_par_iter().flat_map_iter(|(path, is_ignored, is_rebuildable)| {
            self.folder(&path, Above { is_ignored, is_rebuildable, ..above.clone() })
        });
        let mut all: Vec<_> = below.collect();
        all.push((folder.into(), entries));
        all
    }

    fn learn(&self, folder: &Path, is_repository: bool, has_own: bool, above: &mut Above) {
        let Scanner { workspace, global_ignore, sources, .. } = self.scanner;
        let whole = workspace.join(folder);
        let mut files = Vec::from_iter(global_ignore.clone().filter(|_| folder.as_os_str().is_empty()));
        if is_repository && let Some(own) = git::folder_of(&whole) {
            files.push(git::common_folder(&own).join("info/exclude"));
            above.repository = Some(folder.to_owned());
        }
        files.extend(has_own.then(|| whole.join(".gitignore")));
        let matchers: Vec<_> = files.iter().filter_map(|file| sources.matcher(folder, file)).collect();
        if !matchers.is_empty() {
            above.matchers.extend(matchers.clone());
            self.found().rules.of_folder.insert(folder.to_owned(), matchers);
        }
    }

    fn is_tracked(&self, path: &Path, above: &Above) -> bool {
        if let Some(rules) = self.frozen {
            return rules.tracked.contains(path);
        }
        let Scanner { workspace, sources, .. } = self.scanner;
        let is_tracked = above.repository.as_ref().is_some_and(|root| {
            sources.tracked(&workspace.join(root)).holds(path.strip_prefix(root).unwrap_or(path))
        });
        if is_tracked {
            self.found().rules.tracked.insert(path.to_owned());
        }
        is_tracked
    }
}

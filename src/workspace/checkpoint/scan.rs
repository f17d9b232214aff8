//! Lists a workspace's files. git is not asked to: it would enter nested repositories and run what
//! their settings name, and it reads the ignore rules anew each time.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::Metadata,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Store, restore::STAGING, tree::Kind};
use crate::{
    model::{limits, text},
    workspace::{git, read_start},
};

/// The kernel's clock for files ticks this coarsely at worst; that of some file systems, by seconds.
const TICK: SignedDuration = SignedDuration::from_millis(20);
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(2);
/// Of one folder, ignored or not.
const MOST_ENTRIES: usize = 5 * limits::CHECKPOINTED_FILES;

/// Enough to tell that a file has not changed. No program can set back the time of its last change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub kind: Kind,
    pub size: u64,
    pub modified: (i64, i64),
    changed: (i64, i64),
    inode: u64,
    /// It could change again within the same tick, unseen.
    pub is_fresh: bool,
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

/// What is ignored, as it was when a turn began. An agent that edits `.gitignore` changes nothing here.
#[derive(Default)]
pub struct Rules {
    of_folder: HashMap<PathBuf, Vec<Arc<Gitignore>>>,
    /// Tracked, and so covered though they are ignored.
    exempt: BTreeSet<PathBuf>,
    ignores_all: bool,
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

pub struct Scan<'a> {
    store: &'a Store,
    /// None while they are learnt.
    frozen: Option<&'a Rules>,
    learnt: Mutex<Rules>,
    /// Covered whatever the rules say.
    wanted: &'a BTreeSet<PathBuf>,
    count: AtomicUsize,
    now: Timestamp,
}

/// What a folder takes over from those above it.
#[derive(Clone, Default)]
struct Above {
    /// The weakest first.
    matchers: Vec<Arc<Gitignore>>,
    repository: Option<PathBuf>,
    is_ignored: bool,
}

/// The strongest matcher comes first.
fn ignores<'a>(matchers: impl Iterator<Item = &'a Arc<Gitignore>>, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = matchers.map(|matcher| matcher.matched(Path::new("/").join(path), is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

fn holds_or_leads_to(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    paths
        .range::<Path, _>((std::ops::Bound::Included(path), std::ops::Bound::Unbounded))
        .next()
        .is_some_and(|next| next.starts_with(path))
}

impl<'a> Scan<'a> {
    pub fn run(
        store: &'a Store,
        frozen: Option<&'a Rules>,
        wanted: &'a BTreeSet<PathBuf>,
    ) -> Result<(Listing, Rules)> {
        let scan = Self {
            store,
            frozen,
            learnt: Mutex::default(),
            wanted,
            count: AtomicUsize::new(0),
            now: Timestamp::now(),
        };
        let folders = scan.folder(
            Path::new(""),
            Above { is_ignored: frozen.is_some_and(|rules| rules.ignores_all), ..Above::default() },
        );
        let most = limits::CHECKPOINTED_FILES;
        ensure!(
            scan.count.into_inner() <= most,
            "it has over {} files that are not ignored",
            text::quantity(most as u64)
        );
        Ok((folders.into_iter().collect(), scan.learnt.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    fn folder(&self, folder: &Path, mut above: Above) -> Vec<(OsString, Vec<(OsString, Facts)>)> {
        let whole = self.store.workspace.join(folder);
        let entries = whole.read_dir().into_iter().flatten().flatten();
        let found: Vec<_> = entries.take(MOST_ENTRIES).map(|entry| (entry.file_name(), entry)).collect();
        if found.len() == MOST_ENTRIES {
            self.count.fetch_add(MOST_ENTRIES, Ordering::Relaxed);
        }
        if self.count.load(Ordering::Relaxed) > limits::CHECKPOINTED_FILES {
            return Vec::new();
        }
        let has = |name: &str| found.iter().any(|(found, _)| found == name);
        match self.frozen {
            Some(rules) => above.matchers.extend(rules.of_folder.get(folder).into_iter().flatten().cloned()),
            None => self.learn(folder, has(".git"), has(".gitignore"), &mut above),
        }
        let (mut entries, mut inner) = (Vec::with_capacity(found.len()), Vec::new());
        let mut path = folder.to_owned();
        for (name, entry) in found.into_iter().filter(|(name, _)| name != ".git" && name != STAGING) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            path.push(&name);
            let is_ignored = above.is_ignored || ignores(above.matchers.iter().rev(), &path, is_folder);
            if (!is_ignored || self.is_exempt(&path, &above))
                && !(is_folder && self.store.own_folders.contains(&path))
                && let Some(facts) = entry.metadata().ok().and_then(|metadata| Facts::of(&metadata, self.now))
            {
                inner.extend(is_folder.then(|| (path.clone(), is_ignored)));
                entries.push((name, facts));
            }
            path.pop();
        }
        if self.count.fetch_add(entries.len(), Ordering::Relaxed) + entries.len() > limits::CHECKPOINTED_FILES
        {
            return Vec::new();
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let below = inner
            .into_par_iter()
            .flat_map_iter(|(path, is_ignored)| self.folder(&path, Above { is_ignored, ..above.clone() }));
        let mut all: Vec<_> = below.collect();
        all.push((folder.into(), entries));
        all
    }

    fn learn(&self, folder: &Path, is_repository: bool, has_own: bool, above: &mut Above) {
        let whole = self.store.workspace.join(folder);
        let mut files =
            Vec::from_iter(self.store.global_ignore.clone().filter(|_| folder.as_os_str().is_empty()));
        if is_repository && let Some(own) = git::folder_of(&whole) {
            files.push(common_folder(&own).join("info/exclude"));
            above.repository = Some(folder.to_owned());
        }
        files.extend(has_own.then(|| whole.join(".gitignore")));
        let matchers: Vec<_> = files.iter().filter_map(|file| self.store.matcher(folder, file)).collect();
        if !matchers.is_empty() {
            above.matchers.extend(matchers.clone());
            self.learnt
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .of_folder
                .insert(folder.to_owned(), matchers);
        }
    }

    fn is_exempt(&self, path: &Path, above: &Above) -> bool {
        if let Some(rules) = self.frozen {
            return rules.exempt.contains(path) || holds_or_leads_to(self.wanted, path);
        }
        let is_tracked = above
            .repository
            .as_ref()
            .is_some_and(|root| self.store.tracked(root).holds(path.strip_prefix(root).unwrap_or(path)));
        if is_tracked {
            self.learnt.lock().unwrap_or_else(PoisonError::into_inner).exempt.insert(path.to_owned());
        }
        is_tracked || holds_or_leads_to(self.wanted, path)
    }
}

/// The one that a git folder shares with other worktrees.
fn common_folder(own: &Path) -> PathBuf {
    own.join(OsStr::from_bytes(
        read_start(&own.join("commondir"), limits::PATH).unwrap_or_default().trim_ascii(),
    ))
}

/// The paths in a repository's index, in its order.
#[derive(Default)]
pub struct Tracked(Vec<Box<[u8]>>);

impl Tracked {
    /// As a file, or as a folder of some.
    fn holds(&self, path: &Path) -> bool {
        let (file, folder) = (path.as_os_str().as_bytes(), [path.as_os_str().as_bytes(), b"/"].concat());
        let next = |start: &[u8]| self.0.get(self.0.partition_point(|known| **known < *start));
        next(file).is_some_and(|known| **known == *file)
            || next(&folder).is_some_and(|known| known.starts_with(&folder))
    }
}

/// What was worked out from a file, for as long as that stays the same.
pub type Memo<T> = Mutex<HashMap<PathBuf, (Facts, Arc<T>)>>;

fn remember<T>(
    memo: &Memo<T>,
    key: PathBuf,
    file: &Path,
    work: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    let facts = Facts::of(&file.metadata().ok().filter(Metadata::is_file)?, Timestamp::now())?;
    let lock = || memo.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = lock().get(&key).filter(|(then, _)| !then.is_fresh && then.is_same_file(&facts))
    {
        return Some(known.clone());
    }
    let result = Arc::new(work()?);
    lock().insert(key, (facts, result.clone()));
    Some(result)
}

impl Store {
    /// It is matched against paths that have the workspace as their root.
    fn matcher(&self, folder: &Path, file: &Path) -> Option<Arc<Gitignore>> {
        remember(&self.matchers, file.join(folder), file, || {
            let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
            for line in String::from_utf8_lossy(&read_start(file, limits::TEXT).ok()?)
                .trim_start_matches('\u{feff}')
                .lines()
            {
                builder.add_line(None, line).ok();
            }
            builder.build().ok()
        })
        .filter(|matcher| !matcher.is_empty())
    }

    /// The index is read from our own store, so that its repository's settings play no part.
    fn tracked(&self, repository: &Path) -> Arc<Tracked> {
        let own = git::folder_of(&self.workspace.join(repository)).unwrap_or_default();
        let index = own.join("index");
        let read = || {
            let mut list = self.git.command(&["ls-files", "-z"]);
            // An index can be read only from a repository with the same kind of ids.
            let config = read_start(&common_folder(&own).join("config"), limits::TEXT).unwrap_or_default();
            if String::from_utf8_lossy(&config).contains("objectformat = sha256") {
                let other = self.folder.join("sha256");
                git::succeed(
                    self.git
                        .command(&["init", "--quiet", "--bare", "--template=", "--object-format=sha256"])
                        .env("GIT_DIR", &other),
                )
                .ok()?;
                list.env("GIT_DIR", other);
            }
            let listed = git::succeed(list.env("GIT_INDEX_FILE", &index)).unwrap_or_default();
            Some(Tracked(git::names(&listed).map(Into::into).collect()))
        };
        remember(&self.indexes, index.clone(), &index, read).unwrap_or_default()
    }
}

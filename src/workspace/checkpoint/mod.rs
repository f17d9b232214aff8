//! Checkpoints of a workspace, in a git store of our own outside it. Taking one never writes to the
//! user's repository, and runs nothing that its settings name.

mod coverage;
mod ignored;
mod import;
mod large;
mod listing;
mod objects;
mod patch;
mod restore;
mod scan;
mod sources;
#[cfg(test)]
mod tests;
mod tree;

use std::{
    collections::{HashSet, VecDeque},
    fs,
    io::BufWriter,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
pub use coverage::Coverage;
pub use import::Progress;
use jiff::Timestamp;
pub use patch::{contents, count_files, describe, leave_others_out};
pub use restore::{carry_over, edited, reversed};
pub use scan::is_rebuildable;
use serde::{Deserialize, Serialize};
pub use tree::Changes;

use self::{
    coverage::Gap, import::Imported, large::Copies, listing::Listing, objects::Objects, scan::Scanner,
    sources::Sources, tree::Kind,
};
use super::refs::{self, History, Refs};
use crate::{
    config::knowledge::Knowledge,
    model::{Checkpoint, limits, lock},
};

/// The file with the last checkpoint and its listing. An outdated one is still correct, only slower.
const LATEST: &str = "listing";
/// The file that holds the workspace's path, and marks the folder as ours.
const MARK: &str = "workspace";
/// After this many files, the listing is saved at once, so that a crash does not cost them again.
const WORTH_SAVING: usize = 1000;
/// A checkpoint is stored with its turn within this time, or never.
const UNRECORDED: Duration = Duration::from_secs(600);

static OPEN: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());

/// Paths that a sandbox has put into the workspace for a while.
pub type Placeholders = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

pub struct Setup {
    pub git: PathBuf,
    /// Holds the stores of all workspaces.
    pub stores: PathBuf,
    pub workspace: PathBuf,
    pub global_ignore: Option<PathBuf>,
    /// Pilothouse's own folders, which may lie inside a workspace.
    pub own_folders: Vec<PathBuf>,
    pub placeholders: Placeholders,
    pub lists: Arc<Knowledge>,
}

pub struct Store {
    folder: PathBuf,
    scanner: Scanner,
    placeholders: Placeholders,
    objects: Objects,
    copies: Copies,
    pub history: History,
    /// The lock allows one checkpoint, undo or pruning at a time.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// None until it is read from the disk.
    latest: Option<Imported>,
    is_unsaved: bool,
    /// The latest snapshot, when its scan began, and whether that scan reread the ignore rules.
    snapshot: Option<(Arc<Snapshot>, Instant, bool)>,
    refs: refs::Reader,
    /// The snapshots that a turn may still compare with, and the checkpoints that it may be about to store.
    held: Vec<Weak<Snapshot>>,
    recent: VecDeque<(Instant, Checkpoint)>,
    was_torn: bool,
}

/// A workspace at one moment.
pub struct Snapshot {
    pub checkpoint: Checkpoint,
    /// None if it is no repository, or git cannot read that.
    pub refs: Option<Arc<Refs>>,
    pub coverage: Coverage,
    /// When the scan began.
    pub at: Timestamp,
}

/// A snapshot for a later daemon, which reads the ignore rules anew.
#[derive(Serialize, Deserialize)]
pub struct SavedSnapshot {
    checkpoint: Checkpoint,
    refs: Option<Arc<Refs>>,
    /// Only the gaps whose paths are UTF-8.
    gaps: Vec<(PathBuf, Gap)>,
    pub at: Timestamp,
}

impl Snapshot {
    pub fn save(&self) -> SavedSnapshot {
        let gaps = self.coverage.gaps.iter().filter(|(path, _)| path.to_str().is_some());
        let gaps = gaps.map(|(path, gap)| (path.clone(), *gap)).collect();
        SavedSnapshot { checkpoint: self.checkpoint.clone(), refs: self.refs.clone(), gaps, at: self.at }
    }
}

/// The folder of a workspace's store.
pub fn folder(stores: &Path, workspace: &Path) -> PathBuf {
    stores.join(
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, workspace.as_os_str().as_encoded_bytes()).to_string(),
    )
}

/// The workspaces that have a store.
pub fn workspaces(stores: &Path) -> Vec<PathBuf> {
    let folders = stores.read_dir().into_iter().flatten().flatten();
    let mut all: Vec<PathBuf> =
        folders.filter_map(|entry| Some(fs::read_to_string(entry.path().join(MARK)).ok()?.into())).collect();
    all.retain(|workspace| folder(stores, workspace).is_dir());
    all.sort();
    all
}

/// What a first checkpoint of a workspace would cover. None is taken.
pub fn coverage(setup: Setup) -> Result<Coverage> {
    let scratch = tempfile::tempdir()?;
    let store = Store::open(Setup { stores: scratch.path().to_owned(), ..setup })?;
    let (mut listing, mut coverage) = store.scanner.run(None)?;
    listing::fit_limits(&mut listing, &Listing::new());
    coverage.add_files(&listing);
    Ok(coverage)
}

/// Reads every store, and gives the workspaces of those that are torn. Only `drops` changes anything: whoever has such
/// a store open notices the loss at their next checkpoint.
pub fn torn(git: &Path, stores: &Path, drops: bool) -> Result<Vec<String>> {
    let mut workspaces = Vec::new();
    for folder in stores.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let objects = Objects::open(git, &folder);
        if let Some(mark) = fs::read_to_string(folder.join(MARK)).ok().filter(|_| objects.is_torn()) {
            // The mark can be torn too.
            workspaces.push(if mark.is_empty() { folder.display().to_string() } else { mark });
            if drops {
                objects.drop_torn()?;
            }
        }
    }
    workspaces.sort();
    Ok(workspaces)
}

/// Lets a store follow its workspace to a new path, unless one is there already.
pub fn relocate(stores: &Path, old: &Path, new: &Path) -> Result<()> {
    let (from, to) = (folder(stores, old), folder(stores, new));
    let mut open = lock(&OPEN);
    if from.exists() && !to.exists() {
        open.retain(|store| store.upgrade().is_some_and(|store| store.folder != from));
        fs::rename(from, &to)?;
        fs::write(to.join(MARK), new.as_os_str().as_encoded_bytes())?;
    }
    Ok(())
}

impl State {
    fn note(&mut self, checkpoint: &Checkpoint) {
        while self.recent.pop_front_if(|(at, _)| at.elapsed() > UNRECORDED).is_some() {}
        self.recent.push_back((Instant::now(), checkpoint.clone()));
    }
}

impl Store {
    /// Opens a workspace's store, which all sessions in that workspace share.
    pub fn open(setup: Setup) -> Result<Arc<Self>> {
        let Setup { git, stores, workspace, global_ignore, own_folders, placeholders, lists } = setup;
        let folder = folder(&stores, &workspace);
        let mut open = lock(&OPEN);
        open.retain(|store| store.strong_count() > 0);
        if let Some(store) = open.iter().filter_map(Weak::upgrade).find(|store| store.folder == folder) {
            return Ok(store);
        }
        let own_folders = own_folders
            .iter()
            .filter_map(|own| Some(own.canonicalize().ok()?.strip_prefix(&workspace).ok()?.to_owned()))
            .collect();
        let objects = Objects::open(&git, &folder);
        let sources = Sources::new(objects.git.clone(), folder.clone());
        let store = Arc::new(Self {
            history: History::new(objects.git.confined_to(&workspace), folder.join("history")),
            scanner: Scanner { workspace, global_ignore, own_folders, lists, sources },
            copies: Copies(folder.join("large")),
            state: Mutex::default(),
            objects,
            placeholders,
            folder,
        });
        store.lay_out()?;
        open.push(Arc::downgrade(&store));
        Ok(store)
    }

    fn lay_out(&self) -> Result<()> {
        self.objects.lay_out().with_context(|| format!("making {}", self.folder.display()))?;
        let mark = self.folder.join(MARK);
        let path = self.workspace().as_os_str().as_encoded_bytes();
        if !fs::read(&mark).is_ok_and(|found| found == path) {
            fs::write(mark, path)?;
        }
        Ok(())
    }

    fn workspace(&self) -> &Path {
        &self.scanner.workspace
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// A snapshot under the ignore rules as they are now.
    pub fn begin(&self, progress: &Progress) -> Result<Arc<Snapshot>> {
        self.snapshot(true, progress)
    }

    /// A snapshot under the ignore rules of the latest [`Self::begin`].
    pub fn again(&self, progress: &Progress) -> Result<Arc<Snapshot>> {
        self.snapshot(false, progress)
    }

    /// Takes the place of [`Self::begin`] in a turn that an earlier daemon has begun. If the workspace cannot be
    /// scanned, the next look says so.
    pub fn resume(&self, saved: SavedSnapshot, progress: &Progress) -> Arc<Snapshot> {
        let SavedSnapshot { checkpoint, refs, gaps, at } = saved;
        self.lock().note(&checkpoint);
        let mut coverage = Coverage { gaps: gaps.into_iter().collect(), ..Coverage::default() };
        if let Ok(now) = self.begin(progress) {
            let unsaved = now.coverage.gaps.iter().filter(|(path, _)| path.to_str().is_none());
            coverage.gaps.extend(unsaved.map(|(path, gap)| (path.clone(), *gap)));
            coverage.rules = now.coverage.rules.clone();
        }
        let snapshot = Arc::new(Snapshot { checkpoint, refs, coverage, at });
        self.lock().held.push(Arc::downgrade(&snapshot));
        snapshot
    }

    fn snapshot(&self, learns: bool, progress: &Progress) -> Result<Arc<Snapshot>> {
        let asked = Instant::now();
        let state = &mut *self.lock();
        // Callers that waited during one scan share the next.
        if let Some((snapshot, began, has_learnt)) = &state.snapshot
            && *began >= asked
            && (*has_learnt || !learns)
        {
            return Ok(snapshot.clone());
        }
        ensure!(self.workspace().is_dir(), "{} is gone", self.workspace().display());
        if learns {
            self.lay_out()?;
        }
        self.heal(state)?;
        let began = Instant::now();
        let at = Timestamp::now();
        let latest = state.latest.get_or_insert_default();
        let earlier = state.snapshot.as_ref().map(|(snapshot, ..)| snapshot).filter(|_| !learns);
        // A placeholder can come or go while the files are listed.
        let mut placeholders = (self.placeholders)();
        let (mut listing, mut coverage) =
            self.scanner.run(earlier.map(|snapshot| (&latest.listing, &snapshot.coverage)))?;
        placeholders.extend((self.placeholders)());
        self.leave_out(&placeholders, &mut listing);
        if let Some(earlier) = earlier {
            listing::follow_moves(&mut listing, &latest.listing, earlier.at, self.workspace());
        }
        let old = latest.checkpoint.clone();
        let (checkpoint, read) =
            latest.update(listing, self.workspace(), &self.objects, &self.copies, progress)?;
        coverage.add_files(&latest.listing);
        if learns {
            latest.copies.values().for_each(|name| self.copies.renew(name));
        }
        if read > 0 || old.as_ref() != Some(&checkpoint) {
            self.copies.trim(&latest.copies.values().map(String::as_str).collect(), limits::LARGE_COPIES);
            state.is_unsaved = true;
            state.note(&checkpoint);
        }
        if read >= WORTH_SAVING {
            self.save(state).ok();
        }
        let refs = state.refs.read(&self.history.git, self.workspace());
        let snapshot = Arc::new(Snapshot { checkpoint, refs, coverage, at });
        state.held.retain(|held| held.strong_count() > 0);
        state.held.push(Arc::downgrade(&snapshot));
        state.snapshot = Some((snapshot.clone(), began, learns));
        Ok(snapshot)
    }

    fn leave_out(&self, placeholders: &[PathBuf], listing: &mut Listing) {
        for path in placeholders.iter().filter_map(|path| path.strip_prefix(self.workspace()).ok()) {
            if listing.get(path.as_os_str()).is_none_or(Vec::is_empty)
                && let Some(entries) = path.parent().and_then(|folder| listing.get_mut(folder.as_os_str()))
            {
                entries.retain(|(name, _)| Some(name.as_os_str()) != path.file_name());
            }
        }
    }

    /// Drops what is torn. If the last checkpoint has lost anything, the next one reads every file again.
    fn heal(&self, state: &mut State) -> Result<()> {
        let healed = self.objects.heal()?;
        let load = || postcard::from_bytes(&fs::read(self.folder.join(LATEST)).ok()?).ok();
        let is_loaded = state.latest.is_some();
        let latest = state.latest.get_or_insert_with(|| load().unwrap_or_default());
        let is_whole = |checkpoint: &Checkpoint| match healed {
            Some(_) => self.objects.is_whole(checkpoint),
            None => is_loaded || self.objects.git.text(&["cat-file", "-e", &checkpoint.0]).is_ok(),
        };
        if !latest.checkpoint.as_ref().is_none_or(is_whole) {
            *latest = Imported::default();
            state.snapshot = None;
        }
        state.was_torn |= healed == Some(true);
        state.is_unsaved |= healed.is_some();
        Ok(())
    }

    /// Whether damage has been found since this was last asked.
    pub fn take_news_of_damage(&self) -> bool {
        std::mem::take(&mut self.lock().was_torn)
    }

    /// A checkpoint of these paths alone, which works however large the workspace has grown.
    fn capture_paths(
        &self,
        state: &mut State,
        paths: impl IntoIterator<Item = (PathBuf, u8)>,
    ) -> Result<(Checkpoint, Listing)> {
        ensure!(self.workspace().is_dir(), "{} is gone", self.workspace().display());
        self.heal(state)?;
        let mut imported = Imported::default();
        let listing = listing::of_paths(self.workspace(), paths);
        let (checkpoint, _) =
            imported.update(listing, self.workspace(), &self.objects, &self.copies, &Progress::default())?;
        state.note(&checkpoint);
        Ok((checkpoint, imported.listing))
    }

    /// For a turn that lacks its last checkpoint: what has become of the paths that `known` has.
    pub fn salvage(&self, known: &Checkpoint) -> Result<Changes> {
        let entries = self.objects.entries(known)?;
        let paths = entries.iter().map(|(path, entry)| (path.clone(), entry.ignored));
        let (now, _) = self.capture_paths(&mut self.lock(), paths)?;
        let mut changes = self.changes([(known, &now)])?;
        changes.retain(|_, change| {
            change.after.is_none() || change.before.as_ref().is_some_and(|old| old.kind != Kind::Uncovered)
        });
        Ok(changes)
    }

    /// The net changes from the first checkpoint of each pair to its second, over all pairs in order.
    pub fn changes<'a>(
        &self,
        pairs: impl IntoIterator<Item = (&'a Checkpoint, &'a Checkpoint)>,
    ) -> Result<Changes> {
        self.objects.changes(pairs)
    }

    /// What has really changed, and whether that is all in which their checkpoints differ. A file has not
    /// come or gone because one of them leaves it out.
    pub fn between(&self, old: &Snapshot, new: &Snapshot) -> Result<(Changes, bool)> {
        let mut changes = self.changes([(&old.checkpoint, &new.checkpoint)])?;
        let count = changes.len();
        changes.retain(|path, change| {
            let is_left_out = |snapshot: &Snapshot| {
                matches!(
                    snapshot.coverage.gap_around(path),
                    Some(Gap::Rebuildable | Gap::Folder | Gap::Crowded)
                )
            };
            match (&change.before, &change.after) {
                (None, _) => !is_left_out(old) && old.coverage.gap_around(path) != Some(Gap::Grown),
                (_, None) => !is_left_out(new),
                _ => !is_left_out(old) && !is_left_out(new),
            }
        });
        let is_all = changes.len() == count;
        Ok((changes, is_all))
    }

    /// Two checkpoints that differ in these changes, and hold nothing else.
    pub fn isolate(&self, changes: &Changes) -> Result<(Checkpoint, Checkpoint)> {
        let mut state = self.lock();
        let before = self
            .objects
            .tree_of(changes.iter().filter_map(|(path, change)| Some((path, change.before.as_ref()?))))?;
        let after = self
            .objects
            .tree_of(changes.iter().filter_map(|(path, change)| Some((path, change.after.as_ref()?))))?;
        state.note(&before);
        state.note(&after);
        Ok((before, after))
    }

    pub fn needs_packing(&self) -> bool {
        self.objects.needs_packing()
    }

    pub fn pack(&self) -> Result<()> {
        let state = &mut *self.lock();
        self.heal(state)?;
        if self.needs_packing() {
            state.is_unsaved = true;
            self.objects.pack()?;
        }
        Ok(())
    }

    /// Drops all checkpoints but these and those in use, and the commits that were rescued before `since`.
    pub fn prune(&self, mut kept: HashSet<Checkpoint>, since: Timestamp) -> Result<()> {
        let state = &mut *self.lock();
        self.heal(state)?;
        kept.extend(state.held.iter().filter_map(|held| Some(held.upgrade()?.checkpoint.clone())));
        kept.extend(state.recent.iter().map(|(_, checkpoint)| checkpoint.clone()));
        kept.extend(state.latest.iter().filter_map(|latest| latest.checkpoint.clone()));
        let needed = self.objects.reachable(&kept)?;
        let objects = needed.lines().filter_map(|line| line.split_once(' '));
        let large: Vec<_> =
            objects.filter(|(_, path)| path.starts_with(tree::LARGE)).map(|(id, _)| id.to_owned()).collect();
        let names = self.objects.blobs(&large)?;
        self.copies.trim(&names.values().filter_map(|name| str::from_utf8(name).ok()).collect(), 0);
        self.history.prune(since);
        state.is_unsaved = true;
        self.objects.prune(&needed)
    }

    /// Deletes the whole store, unless someone else has it open.
    pub fn remove(self: Arc<Self>) -> Result<()> {
        let mut store = Arc::into_inner(self).context("a session is using them")?;
        store.state = Mutex::default();
        Ok(fs::remove_dir_all(&store.folder)?)
    }

    fn save(&self, state: &mut State) -> Result<()> {
        if let Some(latest) = state.latest.as_ref().filter(|_| state.is_unsaved) {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            postcard::to_io(latest, BufWriter::new(&mut file))?
                .into_inner()
                .map_err(|error| error.into_error())?;
            file.persist(self.folder.join(LATEST))?;
            // Format 1 kept its listing there.
            fs::remove_file(self.folder.join("latest")).ok();
            self.objects.save()?;
        }
        state.is_unsaved = false;
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.save(&mut self.lock()).ok();
    }
}

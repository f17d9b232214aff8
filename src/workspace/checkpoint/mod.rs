//! Checkpoints of a workspace, in a git store of our own outside it. The user's repository is never
//! written, and its settings are never read.

mod import;
mod listing;
mod patch;
mod restore;
mod rules;
mod scan;
mod sources;
#[cfg(test)]
mod tests;
mod tree;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use anyhow::{Context, Result, ensure};
use ignore::gitignore::Gitignore;
pub use import::Progress;
pub use patch::count_files;
pub use restore::reversed;
pub use rules::Rules;
use serde::{Deserialize, Serialize};
pub use tree::Changes;

use self::{
    listing::{Facts, Listing},
    scan::Scan,
    sources::{Memo, Tracked},
};
use super::git::{self, Git};
use crate::model::Checkpoint;

const LATEST: &str = "latest";
/// Holds the path of the workspace, and marks the folder as ours.
const MARK: &str = "workspace";

/// Paths that a sandbox has put into the workspace for a while.
pub type Placeholders = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

pub struct Setup {
    pub git: PathBuf,
    /// Holds the stores of all workspaces.
    pub stores: PathBuf,
    pub workspace: PathBuf,
    pub global_ignore: Option<PathBuf>,
    /// Pilothouse's, which a workspace can hold.
    pub own_folders: Vec<PathBuf>,
    pub placeholders: Placeholders,
}

pub struct Store {
    git: Git,
    folder: PathBuf,
    workspace: PathBuf,
    global_ignore: Option<PathBuf>,
    own_folders: Vec<PathBuf>,
    placeholders: Placeholders,
    /// Its lock lets one checkpoint, undo or pruning go on at a time.
    latest: Mutex<Latest>,
    matchers: Memo<Gitignore>,
    indexes: Memo<Tracked>,
}

/// The last checkpoint, from which the next is made. An older one would do, only more slowly.
#[derive(Default, Serialize, Deserialize)]
struct Latest {
    checkpoint: Option<Checkpoint>,
    listing: Arc<Listing>,
    #[serde(skip)]
    is_unsaved: bool,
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
    let mut all: Vec<PathBuf> = folders
        .filter_map(|entry| Some(std::fs::read_to_string(entry.path().join(MARK)).ok()?.into()))
        .collect();
    all.retain(|workspace| folder(stores, workspace).is_dir());
    all.sort();
    all
}

impl Store {
    /// All who work in one workspace share it.
    pub fn open(setup: Setup) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());
        let Setup { git, stores, workspace, global_ignore, own_folders, placeholders } = setup;
        let (folder, mut open) =
            (folder(&stores, &workspace), OPEN.lock().unwrap_or_else(PoisonError::into_inner));
        open.retain(|store| store.strong_count() > 0);
        let git = Git::bare(&git, &folder);
        if !folder.join(MARK).exists() {
            std::fs::create_dir_all(&folder).with_context(|| format!("making {}", folder.display()))?;
            git.text(&["init", "--quiet", "--bare", "--template="])?;
            std::fs::write(folder.join(MARK), workspace.as_os_str().as_encoded_bytes())?;
        }
        if let Some(store) = open.iter().filter_map(Weak::upgrade).find(|store| store.folder == folder) {
            return Ok(store);
        }
        let own_folders = own_folders
            .iter()
            .filter_map(|own| Some(own.canonicalize().ok()?.strip_prefix(&workspace).ok()?.to_owned()))
            .collect();
        let (latest, matchers, indexes) = Default::default();
        let store = Arc::new(Self {
            git,
            folder,
            workspace,
            global_ignore,
            own_folders,
            placeholders,
            latest,
            matchers,
            indexes,
        });
        open.push(Arc::downgrade(&store));
        Ok(store)
    }

    /// A checkpoint under the ignore rules as they are now, and those rules.
    pub fn begin(&self, progress: &Progress) -> Result<(Checkpoint, Rules)> {
        self.capture(&mut self.lock(), None, &BTreeSet::new(), progress)
    }

    pub fn again(&self, rules: &Rules, progress: &Progress) -> Result<Checkpoint> {
        Ok(self.capture(&mut self.lock(), Some(rules), &BTreeSet::new(), progress)?.0)
    }

    /// For a turn whose rules were lost with the daemon: only what `known` has, as it is now. A
    /// file that is new cannot be told from one that was ignored.
    pub fn salvage(&self, known: &Checkpoint) -> Result<Checkpoint> {
        let paths = self.entries(known)?.into_keys().collect();
        Ok(self.capture(&mut self.lock(), Some(&Rules::of_nothing()), &paths, &Progress::default())?.0)
    }

    fn entries(&self, checkpoint: &Checkpoint) -> Result<HashMap<PathBuf, tree::Entry>> {
        tree::list(&git::succeed(&mut self.git.command(&["ls-tree", "-r", "-z", &checkpoint.0]))?)
    }

    /// Whether a change to this file shows in checkpoints, under these rules.
    pub fn covers(&self, path: &Path, rules: &Rules) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        real.strip_prefix(&self.workspace).is_ok_and(|path| !rules.ignore(path, real.is_dir()))
    }

    /// From the first checkpoint of each pair to its second, one after the other.
    pub fn changes(&self, pairs: &[(Checkpoint, Checkpoint)]) -> Result<Changes> {
        let lines: String = pairs
            .iter()
            .filter(|(from, to)| from != to)
            .map(|(from, to)| format!("{} {}\n", from.0, to.0))
            .collect();
        if lines.is_empty() {
            return Ok(Changes::new());
        }
        let output = self.git.fed(&["diff-tree", "--stdin", "-r", "-z", "--no-renames"], |input| {
            Ok(input.write_all(lines.as_bytes())?)
        })?;
        ensure!(!output.is_empty(), "its checkpoints are gone from {}", self.folder.display());
        tree::compose(&output)
    }

    /// Drops all checkpoints but these and those since `since`, and packs the rest.
    pub fn prune(&self, kept: &HashSet<Checkpoint>, since: jiff::Timestamp) -> Result<()> {
        let mut latest = self.lock();
        let listed = self.git.text(&["for-each-ref", "--format=%(refname) %(tree) %(committerdate:unix)"])?;
        let is_kept = |tree: &str, made: &str| {
            let tree = Checkpoint(tree.to_owned());
            kept.contains(&tree)
                || latest.checkpoint == Some(tree)
                || made.parse().is_ok_and(|made: i64| made >= since.as_second())
        };
        let stale = listed.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, tree, made] if !is_kept(tree, made) => Some(format!("delete {name}\n")),
            _ => None,
        });
        let orders: String = stale.collect();
        self.save(&mut latest)?;
        self.git.fed(&["update-ref", "--stdin"], |input| Ok(input.write_all(orders.as_bytes())?))?;
        self.git.text(&["gc", "--quiet", "--prune=now"]).map(drop)
    }

    /// Deletes the whole store, unless someone else has it open.
    pub fn remove(self: Arc<Self>) -> Result<()> {
        let mut store = Arc::into_inner(self).context("a session is using them")?;
        store.latest = Mutex::default();
        Ok(std::fs::remove_dir_all(&store.folder)?)
    }

    fn lock(&self) -> MutexGuard<'_, Latest> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.checkpoint.is_none() {
            let saved = std::fs::read(self.folder.join(LATEST))
                .ok()
                .and_then(|bytes| postcard::from_bytes::<Latest>(&bytes).ok());
            let exists = |saved: &Latest| {
                saved
                    .checkpoint
                    .as_ref()
                    .is_some_and(|tree| self.git.text(&["cat-file", "-e", &tree.0]).is_ok())
            };
            *latest = saved.filter(exists).unwrap_or_default();
        }
        latest
    }

    fn save(&self, latest: &mut Latest) -> Result<()> {
        if std::mem::take(&mut latest.is_unsaved) {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&postcard::to_stdvec(latest)?)?;
            file.persist(self.folder.join(LATEST))?;
        }
        Ok(())
    }

    fn capture(
        &self,
        latest: &mut Latest,
        rules: Option<&Rules>,
        wanted: &BTreeSet<PathBuf>,
        progress: &Progress,
    ) -> Result<(Checkpoint, Rules)> {
        ensure!(self.workspace.is_dir(), "{} is gone", self.workspace.display());
        // One can come or go while the files are listed.
        let mut placeholders = (self.placeholders)();
        let began = jiff::Timestamp::now();
        let (mut listing, mut learnt) = Scan::run(self, rules, wanted)?;
        placeholders.extend((self.placeholders)());
        for path in placeholders.iter().filter_map(|path| path.strip_prefix(&self.workspace).ok()) {
            if listing.get(path.as_os_str()).is_none_or(Vec::is_empty)
                && let Some(entries) = path.parent().and_then(|folder| listing.get_mut(folder.as_os_str()))
            {
                entries.retain(|(name, _)| Some(name.as_os_str()) != path.file_name());
            }
        }
        rules.iter().for_each(|rules| rules.spare_strangers(&mut listing, &self.workspace));
        let checkpoint = self.import(latest, listing, progress)?;
        learnt.start = Some((began, latest.listing.clone()));
        Ok((checkpoint, learnt))
    }

    /// The content of each, by its id.
    fn blobs<'a>(&self, ids: impl IntoIterator<Item = &'a String>) -> Result<HashMap<String, Vec<u8>>> {
        let ids: BTreeSet<_> = ids.into_iter().collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let output = self.git.fed(&["cat-file", "--batch=%(objectsize)"], |input| {
            Ok(ids.iter().try_for_each(|id| writeln!(input, "{id}"))?)
        })?;
        let mut rest = output.as_slice();
        let mut next = || {
            let (head, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            let (content, after) = after[1..].split_at_checked(str::from_utf8(head).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        ids.into_iter()
            .map(|id| {
                Ok((
                    id.clone(),
                    next().with_context(|| format!("{id} is gone from {}", self.folder.display()))?,
                ))
            })
            .collect()
    }
}

impl Latest {
    fn facts(&self, path: &Path) -> Option<Facts> {
        let entries = self.listing.get(path.parent()?.as_os_str())?;
        let index =
            entries.binary_search_by(|(name, _)| Some(name.as_os_str()).cmp(&path.file_name())).ok()?;
        Some(entries[index].1)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let mut latest = std::mem::take(self.latest.get_mut().unwrap_or_else(PoisonError::into_inner));
        self.save(&mut latest).ok();
    }
}

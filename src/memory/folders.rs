//! Keeps the passages of knowledge folders in step with their files.
//!
//! Changes gather in the kernel, and are looked at only before a recall, so a busy folder wakes nobody.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::{Location, entries::Entries, location::plain, passages};
use crate::{
    model::{Entry, EntryOrigin, Fingerprint, Sentence, limits},
    policy::secrets,
    protocol::KnowledgeFolder,
    store::memory::{FolderId, MemoryDb, StoredFolder},
    workspace::Place,
};

const ENDINGS: [&str; 5] = ["md", "markdown", "mdx", "txt", "rst"];
/// Indexing pauses after this long, so that others get their turn.
const SLICE: Duration = Duration::from_millis(200);
/// The most files and folders of any kind that a scan of one knowledge folder visits.
const WALKED: usize = 4 * limits::KNOWLEDGE_FILES;

#[derive(Default)]
pub struct Watches(HashMap<FolderId, Watch>);

#[derive(Default)]
struct Watch {
    /// None if inotify cannot watch the folder, which is then scanned each time.
    changes: Option<Inotify>,
    /// Files that differ from the index, each with its stamp unless it is gone.
    due: Vec<(PathBuf, Option<Fingerprint>)>,
    problem: Option<String>,
}

fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

impl Watch {
    fn may_be_stale(&self) -> bool {
        let Some(changes) = &self.changes else { return self.due.is_empty() };
        let matters = |event: nix::sys::inotify::InotifyEvent| {
            let is_known = |name: &std::ffi::OsString| {
                is_document(name.as_ref()) || name == ".gitignore" || name == ".ignore"
            };
            event.mask.contains(AddWatchFlags::IN_ISDIR) || event.name.as_ref().is_none_or(is_known)
        };
        std::iter::from_fn(|| changes.read_events().ok())
            .flatten()
            .map(matters)
            .fold(false, |any, one| any | one)
    }

    /// Gives a stamp for each document. Hidden and ignored files are skipped, and no link is followed.
    fn scan(&mut self, root: &Path) -> Result<HashMap<PathBuf, Fingerprint>> {
        let events = AddWatchFlags::IN_MODIFY
            | AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_DELETE
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_MOVE_SELF;
        let mut changes = self
            .changes
            .take()
            .or_else(|| Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok());
        let mut stamps = HashMap::new();
        ensure!(root.is_dir(), "it is gone");
        for (count, entry) in
            ignore::WalkBuilder::new(root).parents(false).require_git(false).build().flatten().enumerate()
        {
            ensure!(
                count < WALKED && stamps.len() <= limits::KNOWLEDGE_FILES,
                "it has over {} documents, or over {WALKED} files",
                limits::KNOWLEDGE_FILES
            );
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                changes.take_if(|changes| changes.add_watch(entry.path(), events).is_err());
            } else if is_document(entry.path())
                && entry.path().to_str().is_some()
                && let Some(facts) = entry.metadata().ok().filter(|facts| facts.is_file())
            {
                let stamp = [facts.ctime(), facts.ctime_nsec(), facts.mtime(), facts.size().cast_signed()];
                stamps.insert(entry.into_path(), Fingerprint::of(stamp.map(i64::to_le_bytes).as_flattened()));
            }
        }
        self.changes = changes;
        Ok(stamps)
    }
}

pub struct Folders<'a> {
    db: &'a MemoryDb,
    watches: &'a mut Watches,
}

impl<'a> Folders<'a> {
    pub(super) fn new(db: &'a MemoryDb, watches: &'a mut Watches) -> Self {
        Self { db, watches }
    }

    pub fn add(&self, project: Option<&Path>, folder: &Path) -> Result<()> {
        let path = Place::find(folder)?.cwd;
        Watch::default().scan(&path).with_context(|| format!("cannot index {}", path.display()))?;
        self.db.atomically(|| self.db.add_folder(project, &path))
    }

    /// Removes the project's record of `folder`, or else the global one, or else the only one.
    pub fn remove(&mut self, project: Option<&Path>, folder: &Path) -> Result<()> {
        let path = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let named: Vec<_> = self.db.folders()?.into_iter().filter(|one| one.path == path).collect();
        let found = [project, None]
            .into_iter()
            .find_map(|scope| named.iter().find(|one| one.project.as_deref() == scope));
        let found = found.or(named.first().filter(|_| named.len() == 1));
        let found = found.with_context(|| {
            Sentence::hint(
                format!("{} is no knowledge folder here", path.display()),
                "memory folder list",
                "shows them",
            )
        })?;
        self.watches.0.remove(&found.id);
        self.db.remove_folder(found.id)
    }

    pub fn list(&self) -> Result<Vec<KnowledgeFolder>> {
        let describe = |StoredFolder { id, path, project }| {
            let (files, passages) = self.db.folder_size(id)?;
            let problem = self.watches.0.get(&id).and_then(|watch| watch.problem.clone());
            Ok(KnowledgeFolder { path, project, files, passages, problem })
        };
        self.db.folders()?.into_iter().map(describe).collect()
    }

    /// Indexes changed files for one `SLICE`, in the folders whose project `is_wanted`. Gives how many are left.
    pub fn index(&mut self, is_wanted: impl Fn(Option<&Path>) -> bool) -> Result<usize> {
        let (began, mut left) = (Instant::now(), 0);
        for folder in self.db.folders()?.into_iter().filter(|folder| is_wanted(folder.project.as_deref())) {
            // If this fails, the folder is looked through afresh the next time.
            let mut watch = self.watches.0.remove(&folder.id).unwrap_or_default();
            if watch.may_be_stale() {
                let (scanned, mut indexed) = (watch.scan(&folder.path), self.db.stamps(folder.id)?);
                watch.problem = scanned.as_ref().err().map(|error| format!("{error:#}"));
                let changed = scanned
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|(path, stamp)| indexed.remove(path) != Some(*stamp));
                watch.due = changed.map(|(path, stamp)| (path, Some(stamp))).collect();
                watch.due.extend(indexed.into_keys().map(|path| (path, None)));
            }
            self.db.atomically(|| {
                while let Some((path, stamp)) = watch.due.pop() {
                    watch.problem = self.index_document(&folder, &path, stamp)?.or(watch.problem.take());
                    if began.elapsed() > SLICE {
                        break;
                    }
                }
                Ok(())
            })?;
            left += watch.due.len();
            self.watches.0.insert(folder.id, watch);
        }
        Ok(left)
    }

    /// Gives the reason if the file had to be skipped.
    fn index_document(
        &self,
        folder: &StoredFolder,
        path: &Path,
        stamp: Option<Fingerprint>,
    ) -> Result<Option<String>> {
        self.db.remove_document(folder.id, path)?;
        let (Some(stamp), file) = (stamp, Location::within(&folder.path, path.to_owned())) else {
            return Ok(None);
        };
        let text = match file.read().and_then(|bytes| plain(&bytes.unwrap_or_default())) {
            Ok(text) => secrets::redact(&text),
            Err(error) => return Ok(Some(format!("{} is passed over: {}", file.name, error.root_cause()))),
        };
        let document = self.db.add_document(folder.id, path, &passages::name(&file.name), stamp)?;
        let at = path
            .metadata()
            .ok()
            .and_then(|facts| Timestamp::from_second(facts.mtime()).ok())
            .unwrap_or_default();
        for passage in passages::cut(&text) {
            let mut entry = Entry {
                project: folder.project.clone(),
                reference: Some(
                    format!("{}#{}", file.name, passage.heading).trim_end_matches('#').to_owned(),
                ),
                source: Some(path.display().to_string()),
                ..Entry::new(passage.text, EntryOrigin::Folder, at)
            };
            Entries::new(self.db).put_with(&mut entry, 0, Some(document))?;
        }
        Ok(None)
    }
}

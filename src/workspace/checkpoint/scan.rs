//! Lists a workspace's files. git is not asked to: it would enter nested repositories and run what
//! their settings name, and it reads the ignore rules anew each time.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use ignore::gitignore::Gitignore;
use jiff::Timestamp;
use rayon::prelude::*;

use super::{
    Store,
    listing::{Facts, Listing},
    restore::STAGING,
    rules::{Rules, ignores},
    sources::common_folder,
};
use crate::{
    model::{limits, text},
    workspace::git,
};

/// Of one folder, ignored or not.
const MOST_ENTRIES: usize = 5 * limits::CHECKPOINTED_FILES;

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

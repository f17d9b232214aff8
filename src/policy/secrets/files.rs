//! Finds the files that hold secrets, by their names, and reads the values in them.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::File,
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, SystemTime},
};

use super::{has_credential, values};
use crate::{
    config::knowledge::ListName,
    model::{limits, lock},
    policy::Classifier,
};

/// A folder can change again within the tick of its timestamp, so one that has just changed is listed anew.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
struct Listing {
    changed: Option<SystemTime>,
    folders: Vec<OsString>,
    secrets: Vec<OsString>,
}

/// The listings of one workspace's folders, which all of its sessions share. Looking again costs one `stat` for each.
#[derive(Default)]
pub struct SecretFiles(Mutex<HashMap<PathBuf, Listing>>);

impl SecretFiles {
    pub fn of(workspace: &Path) -> Arc<Self> {
        static ALL: LazyLock<Mutex<HashMap<PathBuf, Arc<SecretFiles>>>> = LazyLock::new(Mutex::default);
        let mut all = lock(&ALL);
        // An unused entry stays until another workspace is asked for, since a session's agent starts later.
        all.retain(|other, known| other == workspace || Arc::strong_count(known) > 1);
        all.entry(workspace.to_owned()).or_default().clone()
    }
}

/// The start of a plain file. A pipe in its place would block.
pub fn read(file: &Path) -> String {
    let opened = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(file).ok();
    let mut content = Vec::new();
    if let Some(plain) = opened.filter(|opened| opened.metadata().is_ok_and(|facts| facts.is_file())) {
        plain.take(limits::SECRET_FILE as u64).read_to_end(&mut content).ok();
    }
    String::from_utf8_lossy(&content).into_owned()
}

fn is_git_settings(file: &Path) -> bool {
    let is_in_git = || file.iter().any(|part| part.as_encoded_bytes().ends_with(b".git"));
    match file.file_name().and_then(|name| name.to_str()) {
        Some("config" | "config.worktree") => is_in_git(),
        name => matches!(name, Some(".gitconfig" | "gitconfig")),
    }
}

impl Classifier {
    /// Of git's settings, only the lines with a login are secret.
    pub(in crate::policy) fn secret_text(&self, file: &Path) -> String {
        let text = read(file);
        match is_git_settings(file) {
            true => text.split_inclusive('\n').filter(|line| has_credential(line)).collect(),
            false => text,
        }
    }

    /// A sandbox shows the settings in the home without their logins.
    pub(in crate::policy) fn holds_git_login(&self, file: &Path) -> bool {
        let is_scrubbed = || self.context.sandboxed && file.parent() == self.context.home.as_deref();
        is_git_settings(file) && !is_scrubbed() && !self.secret_text(file).is_empty()
    }

    /// The secret files at or below `root`, which has no link in its path. None if there is too much to look through.
    pub(in crate::policy) fn secrets_below(&self, root: &Path) -> Option<Vec<PathBuf>> {
        if !root.is_dir() {
            let is_secret = self.is_secret(&self.short(root)) || self.holds_git_login(root);
            return Some(Vec::from_iter(is_secret.then(|| root.to_owned())));
        }
        let is_own = root.starts_with(&self.context.workspace);
        let mut below = root.ancestors().take_while(|folder| is_own && *folder != self.context.workspace);
        if below.any(|folder| self.knowledge.holds(ListName::Rebuildable, &self.short(folder))) {
            return Some(Vec::new());
        }
        let mut known = lock(&self.secret_files.0);
        let mut entries_left = if is_own { limits::WORKSPACE_ENTRIES } else { limits::GLOB_ENTRIES };
        let mut found = Vec::new();
        let mut unread = vec![root.to_owned()];
        let mut listed = HashMap::new();
        while let Some(folder) = unread.pop() {
            let changed = folder.metadata().and_then(|facts| facts.modified()).ok();
            let listing = match known.remove(&folder) {
                Some(listing) if listing.changed.is_some() && listing.changed == changed => listing,
                _ => Listing {
                    changed: changed.filter(|at| at.elapsed().is_ok_and(|age| age > SETTLED)),
                    ..self.list(&folder, &mut entries_left)?
                },
            };
            unread.extend(listing.folders.iter().map(|name| folder.join(name)));
            found.extend(listing.secrets.iter().map(|name| folder.join(name)));
            listed.insert(folder, listing);
        }
        if root == self.context.workspace {
            *known = listed;
        } else if is_own {
            known.extend(listed);
        }
        found.retain(|file| !is_git_settings(file) || self.holds_git_login(file));
        found.sort();
        Some(found)
    }

    /// Installed packages and build output are left out, since the keys in them are those of others' tests.
    fn list(&self, folder: &Path, entries_left: &mut usize) -> Option<Listing> {
        let mut listing = Listing::default();
        let is_own = folder.starts_with(&self.context.workspace);
        let is_in_git = folder.iter().any(|part| part == ".git");
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            *entries_left = entries_left.checked_sub(1)?;
            let (path, name) = (entry.path(), entry.file_name());
            let short = self.short(&path);
            let is_private = || entry.metadata().is_ok_and(|facts| facts.mode() & 0o004 == 0);
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_bulk =
                    is_in_git && ["objects", "refs", "logs", "lfs"].iter().any(|bulk| name == *bulk);
                let is_passed = is_bulk || self.knowledge.holds(ListName::Rebuildable, &short);
                listing.folders.extend((!is_passed).then_some(name));
            } else if self.knowledge.holds(ListName::SecretFiles, &short)
                || is_git_settings(&path)
                || !is_own && is_private()
            {
                listing.secrets.push(name);
            } else if folder != self.context.workspace
                && self.knowledge.holds(ListName::RebuildableMarks, &short)
            {
                return Some(Listing::default());
            }
        }
        Some(listing)
    }

    /// The values in the workspace's secret files as they are now. It reads the disk.
    pub fn secret_values(&self) -> Vec<String> {
        let files = self.secrets_below(&self.context.workspace).unwrap_or_default();
        let is_secret_name = |name: &str| self.knowledge.holds(ListName::SecretVariables, name);
        let texts = files.iter().take(limits::SECRET_FILES).map(|file| self.secret_text(file));
        // A password for development is often the project's name, which is in every path.
        let is_in_path = |value: &String| self.context.workspace.iter().any(|part| part == value.as_str());
        texts
            .flat_map(|text| values::find(&text, is_secret_name))
            .filter(|value| !is_in_path(value))
            .collect()
    }
}

//! Disarms repositories that were made inside a sandbox, and so have no guard. A plain `git status`
//! outside enters a submodule, and runs whatever that one's settings name.

use std::{
    collections::BTreeSet,
    fs::Permissions,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{
    Checkout,
    files::{read_name, read_start},
    values,
};
use crate::{model::limits, sandbox::Home};

/// The most entries of one folder that are looked through for repositories.
const MOST_ENTRIES: usize = 2000;
const SETTINGS: [&str; 2] = ["config", "config.worktree"];

/// A line that `git init`, `git clone` or `git commit` would need, and that makes git run nothing.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let section = r#"\[(core|user|init|index|extensions|(remote|branch|submodule) "[^"\\]*")\]"#;
    let key = "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf|worktree\
        |url|pushurl|fetch|remote|merge|rebase|active|name|email|defaultbranch|objectformat|refstorage|tagopt|vscode-merge-base\
        |sparsecheckout|sparsecheckoutcone|sparse|worktreeconfig";
    let pattern = format!(r"^[ \t]*({section}|({key})[ \t]*=[^\\\r]*|[#;][^\r]*|)\r?\n?$");
    RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build().expect("the pattern is valid")
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Nested {
    pub workspace: PathBuf,
    pub checkout: Option<Checkout>,
    /// The workspace, its repository if that lies elsewhere, and the other folders that take writes.
    pub writable: Vec<PathBuf>,
    /// The git folders that have guards.
    pub guarded: Vec<PathBuf>,
    /// The guarded folders in which a filter guards everything, new repositories too.
    pub filtered: Vec<PathBuf>,
    /// A guarded folder whose guard only sends git elsewhere. A worktree's `commondir` leads past that.
    pub diverted: Option<PathBuf>,
}

impl Nested {
    /// The writable folders, the folders at their tops, and the workspace's submodules with theirs, as far
    /// as git would take them for repositories.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let roots = self.writable.iter().filter(|root| !self.guarded.contains(root));
        let top = |root: &PathBuf| root.read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES);
        let folders =
            roots.clone().flat_map(top).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        let mut all: BTreeSet<_> =
            folders.map(|entry| entry.path()).filter(|folder| !folder.ends_with(".git")).collect();
        let (mut unread, mut seen) = (Vec::from_iter(roots.cloned()), BTreeSet::new());
        while let Some(checkout) = unread.pop() {
            if let Some((git, folder)) = self.checkout.as_ref().zip(git_folder(&checkout))
                && seen.len() < MOST_ENTRIES
                && seen.insert(folder.clone())
            {
                unread.extend(git.submodules(&folder.join("index")).iter().map(|inner| checkout.join(inner)));
            }
            all.insert(checkout);
        }
        all.into_iter().filter(|folder| folder.join(".git").exists() || is_bare(folder)).collect()
    }

    /// The user's git works in the worktrees of their repository, and pushes to its remotes, wherever those lie.
    fn named_by_repository(&self) -> Vec<PathBuf> {
        let mut named = Vec::new();
        for folder in &self.guarded {
            let records =
                folder.join("worktrees").read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES);
            let checkout =
                |record: PathBuf| Some(record.join(read_name(&record.join("gitdir"))?).parent()?.to_owned());
            named.extend(records.filter_map(|record| checkout(record.path())));
            let config = read_start(&folder.join("config"), limits::SETTINGS).unwrap_or_default();
            for url in values(&config, "url").chain(values(&config, "pushurl")) {
                let path = self.workspace.join(url.trim_start_matches("file://"));
                named.extend([path.with_added_extension("git"), path]);
            }
        }
        named
    }

    /// When one of these changes, git may find a repository that it did not before.
    pub fn discovery_files(&self) -> Vec<PathBuf> {
        let own =
            self.checkout.iter().flat_map(|checkout| [checkout.index(), checkout.git_folder.join("HEAD")]);
        own.chain(self.writable.iter().map(|root| root.join(".git"))).collect()
    }

    /// The git folders that the agent can write freely.
    pub fn unguarded(&self) -> Vec<PathBuf> {
        let is_open = |folder: &PathBuf| {
            let lies_in = |roots: &[PathBuf]| roots.iter().any(|root| folder.starts_with(root));
            lies_in(&self.writable) && !lies_in(&self.filtered) && !self.guarded.contains(folder)
        };
        let mut found = BTreeSet::new();
        for own in [self.checkouts(), self.named_by_repository()]
            .concat()
            .iter()
            .flat_map(|checkout| git_folders(checkout))
        {
            let named = read_name(&own.join("commondir"));
            let common = named.and_then(|named| own.join(named).canonicalize().ok());
            found.extend(
                common.clone().filter(|common| self.diverted.as_ref() == Some(common) && *common != own),
            );
            found.extend([own].into_iter().chain(common).filter(is_open));
        }
        found.into_iter().collect()
    }
}

/// A hash that changes when the settings or the hooks of a git folder do.
pub fn fingerprint(folder: &Path) -> u64 {
    let hooks = folder.join("hooks").read_dir().into_iter().flatten().flatten().map(|hook| hook.path());
    let mut hasher = DefaultHasher::new();
    for path in BTreeSet::from_iter(hooks.chain(SETTINGS.map(|name| folder.join(name)))) {
        let facts =
            path.metadata().ok().map(|facts| (facts.ino(), facts.len(), facts.ctime(), facts.ctime_nsec()));
        (path, facts).hash(&mut hasher);
    }
    hasher.finish()
}

/// git falls back on such a folder when it finds no sound `.git` in it.
fn is_bare(folder: &Path) -> bool {
    folder.join("HEAD").symlink_metadata().is_ok()
        && ["objects", "commondir"].iter().any(|name| folder.join(name).exists())
}

/// All that git could take a checkout's settings from.
pub fn git_folders(checkout: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    git_folder(checkout).into_iter().chain(checkout.canonicalize().ok().filter(|folder| is_bare(folder)))
}

/// Where the settings of a checkout lie, with links resolved.
pub fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git").canonicalize().ok()?;
    if entry.is_dir() {
        return Some(entry);
    }
    checkout
        .join(read_name(&entry)?.strip_prefix("gitdir: ")?)
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir())
}

/// Renames a file or folder so that git ignores it, and gives its new name.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let numbered = (1..).map(|number| path.with_added_extension(format!("held{number}")));
    let mut names = std::iter::once(path.with_added_extension("held")).chain(numbered);
    let free = names.find(|name| name.symlink_metadata().is_err()).ok_or(io::ErrorKind::AlreadyExists)?;
    std::fs::rename(path, &free).map(|()| free)
}

/// Takes whatever could run out of a git folder's settings and hooks. Gives the paths that it has set aside.
pub fn disarm(path: &Path) -> Vec<PathBuf> {
    // The agent may have taken our rights to it.
    if let Ok(facts) = path.metadata()
        && facts.mode() & 0o700 != 0o700
    {
        std::fs::set_permissions(path, Permissions::from_mode(facts.mode() | 0o700)).ok();
    }
    let (Ok(folder), mut held) = (Home::open(path), Vec::new()) else { return Vec::new() };
    for name in SETTINGS.iter().filter(|name| path.join(name).symlink_metadata().is_ok()) {
        let config = folder.read(name.as_ref());
        let lines = config.iter().flat_map(|config| config.split_inclusive(|&byte| byte == b'\n'));
        let kept: Vec<u8> = lines.filter(|line| HARMLESS.is_match(line)).flatten().copied().collect();
        if config.as_ref() != Some(&kept) {
            held.extend(set_aside(&path.join(name)));
            folder.write(name.as_ref(), &kept).ok();
        }
    }
    let is_armed = |hooks: std::fs::ReadDir| {
        hooks.flatten().any(|hook| hook.path().extension().is_none_or(|ending| ending != "sample"))
    };
    if path.join("hooks").read_dir().map_or_else(|_| path.join("hooks").is_dir(), is_armed) {
        held.extend(set_aside(&path.join("hooks")));
    }
    held
}

pub fn held_notice(path: &Path) -> String {
    format!(
        "{} is set aside, since git would run what it names outside the sandbox. Review it, then move it back or delete it.",
        path.display()
    )
}

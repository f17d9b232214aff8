//! Disarms repositories that were made inside a sandbox, and so have no guard. A plain `git status`
//! outside enters a submodule, and runs whatever that one's settings name.

use std::{
    collections::BTreeSet,
    fs::{File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Checkout, Home};
use crate::model::limits;

/// Of the workspace's top folder, which is looked through for repositories.
const MOST_ENTRIES: usize = 2000;
const HELD: &str = "held";

/// A line that `git init`, `git clone` or `git commit` would need, and that makes git run nothing.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let section = r#"\[(core|user|init|extensions|(remote|branch|submodule) "[^"\\]*")\]"#;
    let key = "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf|worktree\
        |url|pushurl|fetch|remote|merge|rebase|active|name|email|defaultbranch|objectformat|refstorage|tagopt|vscode-merge-base";
    let pattern = format!(r"^[ \t]*({section}|({key})[ \t]*=[^\\\r]*|[#;][^\r]*|)\r?\n?$");
    RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build().expect("the pattern is valid")
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Nested {
    pub workspace: PathBuf,
    pub checkout: Option<Checkout>,
    /// The workspace, and its repository if that lies elsewhere.
    pub writable: Vec<PathBuf>,
    /// The git folders that have guards.
    pub guarded: Vec<PathBuf>,
    /// One of those, whose guard only sends git elsewhere. A worktree's `commondir` leads past that.
    pub diverted: Option<PathBuf>,
}

impl Nested {
    /// The workspace, the folders at its top, and its submodules with theirs, as far as git would
    /// take them for repositories.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let top = self
            .workspace
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(MOST_ENTRIES)
            .map(|entry| entry.path());
        let mut all: BTreeSet<_> = top.filter(|folder| !folder.ends_with(".git")).collect();
        let mut unread = vec![self.workspace.clone()];
        let mut seen = BTreeSet::new();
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

    /// Gives all that is held for review, now or from before.
    pub fn disarm(&self) -> Vec<PathBuf> {
        let is_open = |folder: &PathBuf| {
            self.writable.iter().any(|root| folder.starts_with(root)) && !self.guarded.contains(folder)
        };
        let mut held = Vec::new();
        for own in self.checkouts().iter().flat_map(|checkout| git_folders(checkout)) {
            let named = read_name(&own.join("commondir"));
            let common = named.and_then(|named| own.join(named).canonicalize().ok());
            held.extend(
                common
                    .iter()
                    .filter(|&common| self.diverted.as_ref() == Some(common) && *common != own)
                    .flat_map(|folder| disarm(folder)),
            );
            held.extend([own].into_iter().chain(common).filter(is_open).flat_map(|folder| disarm(&folder)));
        }
        held.dedup();
        held
    }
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

fn read_name(file: &Path) -> Option<String> {
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(file).ok()?;
    Some(io::read_to_string(file.take(limits::PATH as u64)).ok()?.trim_end_matches(['\r', '\n']).to_owned())
}

fn disarm(path: &Path) -> Vec<PathBuf> {
    // The agent may have taken our rights to it.
    if let Ok(facts) = path.metadata()
        && facts.mode() & 0o700 != 0o700
    {
        std::fs::set_permissions(path, Permissions::from_mode(facts.mode() | 0o700)).ok();
    }
    let Ok(folder) = Home::open(path) else { return Vec::new() };
    let hold = |name: &str| {
        let free = (0..).map(|number| {
            format!("{name}.{HELD}{}", if number == 0 { String::new() } else { number.to_string() })
        });
        { free }
            .find(|held| path.join(held).symlink_metadata().is_err())
            .map(|held| folder.rename(name.as_ref(), held.as_ref()))
    };
    let config = folder.read("config".as_ref());
    let kept: Vec<u8> = config
        .iter()
        .flat_map(|config| config.split_inclusive(|&byte| byte == b'\n'))
        .filter(|line| HARMLESS.is_match(line))
        .flatten()
        .copied()
        .collect();
    if config.as_ref() != Some(&kept) && path.join("config").symlink_metadata().is_ok() {
        hold("config");
        folder.write("config".as_ref(), &kept).ok();
    }
    let is_armed = |hooks: std::fs::ReadDir| {
        hooks.flatten().any(|hook| hook.path().extension().is_none_or(|ending| ending != "sample"))
    };
    if path.join("hooks").read_dir().map_or_else(|_| path.join("hooks").is_dir(), is_armed) {
        hold("hooks");
    }
    ["config", "hooks"]
        .iter()
        .map(|name| path.join(name).with_extension(HELD))
        .filter(|held| held.symlink_metadata().is_ok())
        .collect()
}

pub fn held_notice(path: &Path) -> String {
    format!(
        "{} is set aside, since git would run what it names outside the sandbox. Review it, then move it back or delete it.",
        path.display()
    )
}

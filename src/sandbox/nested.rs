//! Disarms repositories that were made inside a sandbox, and so have no guard. A plain `git status`
//! outside enters a submodule, and runs whatever that one's settings name.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Checkout, Home};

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
}

impl Nested {
    /// The workspace, the folders at its top, and its submodules, as far as they are checkouts.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let top = self
            .workspace
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(MOST_ENTRIES)
            .map(|entry| entry.path());
        let submodules = self.checkout.iter().flat_map(Checkout::submodules);
        let mut all: Vec<_> = top
            .chain(submodules)
            .chain([self.workspace.clone()])
            .filter(|folder| folder.join(".git").exists())
            .collect();
        all.sort();
        all.dedup();
        all
    }

    /// Gives all that is held for review, now or from before.
    pub fn disarm(&self) -> Vec<PathBuf> {
        let is_open = |folder: &PathBuf| {
            self.writable.iter().any(|root| folder.starts_with(root)) && !self.guarded.contains(folder)
        };
        let mut held = Vec::new();
        for own in self.checkouts().iter().filter_map(|checkout| git_folder(checkout)) {
            let named = Home::open(&own)
                .ok()
                .and_then(|folder| String::from_utf8(folder.read("commondir".as_ref())?).ok());
            let common = named.and_then(|named| own.join(named.trim_end()).canonicalize().ok());
            held.extend([own].into_iter().chain(common).filter(is_open).flat_map(|folder| disarm(&folder)));
        }
        held.dedup();
        held
    }
}

/// Where the settings of a checkout lie, with links resolved.
pub fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git").canonicalize().ok()?;
    if entry.is_dir() {
        return Some(entry);
    }
    let named =
        String::from_utf8(Home::open(entry.parent()?).ok()?.read(entry.file_name()?.as_ref())?).ok()?;
    checkout
        .join(named.strip_prefix("gitdir: ")?.trim_end_matches(['\r', '\n']))
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir())
}

fn disarm(path: &Path) -> Vec<PathBuf> {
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
    let mut hooks = path.join("hooks").read_dir().into_iter().flatten().flatten();
    if hooks.any(|hook| hook.path().extension().is_none_or(|ending| ending != "sample")) {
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

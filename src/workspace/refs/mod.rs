//! git's own state in a workspace: its branches, tags, HEAD and stash, and the commits that they lose.

mod history;
mod restore;

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
pub use history::History;
pub use restore::{RestorePlan, compose};
use serde::{Deserialize, Serialize};

use super::git::{self, Git};
use crate::model::RefChange;

/// Its value is a commit and a branch, with a space between. Either can be empty.
pub const HEAD: &str = "HEAD";
/// Its value has a line for each stash, newest first: a commit, a space and the message.
const STASH: &str = "refs/stash";
/// Its value is the command that is half done.
const OPERATION: &str = "operation";
/// Each file of a git folder that shows such a command.
const HALF_DONE: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];
/// The age from which a file's time can be trusted. A younger one could change again, and keep its time.
const SETTLED: Duration = Duration::from_millis(20);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refs {
    values: BTreeMap<String, String>,
    /// Branches that other worktrees have checked out, and move as they like.
    elsewhere: BTreeSet<String>,
    has_other_worktrees: bool,
}

/// The command that is half done in the repository with this git folder.
pub fn half_done(folder: &Path) -> Option<&'static str> {
    HALF_DONE.into_iter().find(|(file, _)| folder.join(file).exists()).map(|(_, command)| command)
}

/// The commits that a ref with this value leads to.
fn tips<'a>(name: &str, value: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let lines = if name == OPERATION { "" } else { value }.lines();
    lines.filter_map(|line| line.split(' ').next()).filter(|id| !id.is_empty())
}

/// The commit and the branch in HEAD's value.
fn head(value: &Option<String>) -> (&str, &str) {
    value.as_deref().and_then(|value| value.split_once(' ')).unwrap_or_default()
}

fn stashes(value: &Option<String>) -> Vec<&str> {
    value.iter().flat_map(|value| value.lines()).collect()
}

fn stack_of<'a>(stashes: impl IntoIterator<Item = &'a str>) -> Option<String> {
    Some(Vec::from_iter(stashes).join("\n")).filter(|lines| !lines.is_empty())
}

impl Refs {
    fn read(git: &Git, folder: &Path) -> Result<Self> {
        let format = "--format=%(HEAD)%(if)%(worktreepath)%(then)+%(else)-%(end)%(objectname) %(refname)";
        let listed = git::succeed(&mut git.command(&[
            "for-each-ref",
            format,
            "refs/heads",
            "refs/tags",
            "refs/notes",
            STASH,
        ]))?;
        let worktrees = git::common_folder(folder).join("worktrees").read_dir();
        let mut refs = Self {
            has_other_worktrees: worktrees.is_ok_and(|mut all| all.next().is_some()),
            ..Self::default()
        };
        // A name that is not UTF-8 could not be stored, and is passed over.
        for line in listed.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok()) {
            let Some((id, name)) = line.get(2..).and_then(|rest| rest.split_once(' ')) else { continue };
            if line.starts_with('*') {
                refs.values.insert(HEAD.to_owned(), format!("{id} {name}"));
            } else if line.starts_with(" +") {
                refs.elsewhere.insert(name.to_owned());
            }
            refs.values.insert(name.to_owned(), id.to_owned());
        }
        if let Some(stash) = refs.values.get_mut(STASH) {
            let log =
                git.text(&["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", STASH, "--"])?;
            *stash = if log.is_empty() { format!("{stash} stash") } else { log };
        }
        refs.values.entry(HEAD.to_owned()).or_insert_with(|| match git.commit(HEAD) {
            Some(detached) => format!("{detached} "),
            None => format!(" {}", git.text(&["symbolic-ref", HEAD]).unwrap_or_default()),
        });
        refs.values.extend(half_done(folder).map(|command| (OPERATION.to_owned(), command.to_owned())));
        Ok(refs)
    }

    pub fn tips(&self) -> impl Iterator<Item = &str> {
        self.values.iter().flat_map(|(name, value)| tips(name, value))
    }

    pub fn changes_to(&self, new: &Self) -> Vec<RefChange> {
        let names = BTreeSet::from_iter(self.values.keys().chain(new.values.keys()));
        names
            .into_iter()
            .filter(|name| !(self.elsewhere.contains(*name) && new.elsewhere.contains(*name)))
            .map(|name| RefChange {
                name: name.clone(),
                before: self.values.get(name).cloned(),
                after: new.values.get(name).cloned(),
            })
            .map(
                |change| {
                    if change.name == STASH { new.without_stashes_from_elsewhere(change) } else { change }
                },
            )
            .filter(|change| change.before != change.after)
            .collect()
    }

    /// A stash's message begins with the branch on which it was made.
    fn without_stashes_from_elsewhere(&self, change: RefChange) -> RefChange {
        let is_foreign = |line: &str| {
            let branch = line.split_once(':').and_then(|(start, _)| start.rsplit(' ').next());
            branch.is_some_and(|branch| self.elsewhere.contains(&format!("refs/heads/{branch}")))
        };
        let old = stashes(&change.before);
        let after = stack_of(
            stashes(&change.after).into_iter().filter(|line| old.contains(line) || !is_foreign(line)),
        );
        RefChange { after, ..change }
    }

    /// Whether those who work in other worktrees may change this ref too.
    pub fn is_shared(&self, name: &str) -> bool {
        self.has_other_worktrees
            && name.starts_with("refs/")
            && head(&self.values.get(HEAD).cloned()).1 != name
    }
}

/// Reads the refs, and asks git only when one of its files has changed.
#[derive(Default)]
pub struct Reader(Option<(Vec<Stamp>, Arc<Refs>)>);

/// A file's inode and time.
type Stamp = (u64, SystemTime);

impl Reader {
    pub fn read(&mut self, git: &Git, workspace: &Path) -> Option<Arc<Refs>> {
        let own = git::folder_of(workspace)?;
        let common = git::common_folder(&own);
        let shared =
            ["refs/heads", "refs/tags", "refs/notes", STASH, "logs/refs/stash", "packed-refs", "reftable"];
        let places = shared
            .map(|name| common.join(name))
            .into_iter()
            .chain([HEAD, "reftable"].map(|name| own.join(name)));
        let mut stamps = Vec::new();
        for facts in
            places.flat_map(|place| super::walk(&place)).filter_map(|entry| entry.path().metadata().ok())
        {
            // git would wait for ever on a pipe.
            (facts.is_file() || facts.is_dir()).then_some(())?;
            stamps.push((facts.ino(), facts.modified().ok()?));
        }
        stamps.extend(half_done(&own).map(|command| (command.len() as u64, SystemTime::UNIX_EPOCH)));
        if let Some((_, refs)) = self.0.as_ref().filter(|(known, _)| *known == stamps) {
            return Some(refs.clone());
        }
        let is_settled = stamps.iter().all(|(_, at)| at.elapsed().is_ok_and(|age| age > SETTLED));
        let refs = Arc::new(Refs::read(git, &own).ok()?);
        self.0 = is_settled.then(|| (stamps, refs.clone()));
        Some(refs)
    }
}

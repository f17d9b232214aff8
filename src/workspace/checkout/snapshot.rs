//! Makes one commit of all that a checkout or a project holds, and changes neither.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{
    Isolated, LandingRecord, Message, index, lfs, merge,
    untracked::patterns,
    work::{ClonedRepo, Uncommitted},
};
use crate::{
    config::knowledge::{Knowledge, ListName},
    workspace::{
        git::{self, Git},
        project_file::ProjectFile,
    },
};

#[derive(Clone)]
pub struct Recorder {
    /// Runs git in the project.
    pub git: Git,
    /// The message for a commit of the uncommitted work.
    pub message: Message,
    pub lists: Arc<Knowledge>,
    /// The files and folders that the user has said may land.
    pub allowed: Vec<String>,
    /// Paths that a sandbox has put among the files.
    pub placeholders: Vec<PathBuf>,
    /// Only a landing signs commits, since that can ask for a key, and only a preview uses the index cache,
    /// which could be stale.
    pub is_landing: bool,
}

pub struct Snapshot {
    /// The commit that the checkout is on.
    pub head: String,
    pub commit: String,
    /// What the last landing recorded.
    pub(super) earlier: Option<LandingRecord>,
    pub uncommitted: Uncommitted,
    /// Files that may hold secrets, and were not committed.
    pub withheld: Vec<PathBuf>,
}

pub fn blob_in(git: &Git, commit: &str, path: &Path) -> Option<String> {
    git.text(&["rev-parse", "--verify", "--quiet", &format!("{commit}:{}", path.display())]).ok()
}

impl Recorder {
    pub(super) fn is_secret(&self, path: &Path) -> bool {
        self.lists.holds(ListName::SecretFiles, &path.to_string_lossy())
    }

    pub(super) fn is_allowed(&self, path: &Path) -> bool {
        self.allowed
            .iter()
            .any(|allowed| Path::new(&*path.to_string_lossy()).starts_with(allowed.trim_start_matches("./")))
    }

    /// Brings the checkout's work into the project's objects, under no name.
    pub(super) fn checkout(&self, checkout: &Isolated) -> Result<Snapshot> {
        let git = &self.git;
        let copy = ClonedRepo::of(checkout, &self.git, &self.placeholders);
        let tips = copy.fetch_head()?;
        let head = tips[0].clone();
        let earlier = checkout.landed.clone().filter(|earlier| git.commit(&earlier.work).is_some());
        let mut uncommitted =
            if self.is_landing { copy.uncommitted(&head)? } else { copy.uncommitted_by_cache(&head)? };
        let mut withheld = Vec::from_iter(
            uncommitted.files.iter().filter(|path| self.is_secret(path) && !self.is_allowed(path)).cloned(),
        );
        let filters = copy.filters_of(&uncommitted, &Vec::from_iter(&withheld))?;
        // To leave out one that has landed before would be to delete it.
        withheld.retain(|path| {
            filters.get(path).is_none_or(|name| name == lfs::FILTER)
                && copy.read(path).is_some()
                && earlier.as_ref().is_none_or(|earlier| {
                    blob_in(git, &earlier.work, path) == blob_in(git, &earlier.head, path)
                })
        });
        uncommitted.files.retain(|path| !withheld.contains(path));
        let continued = earlier.as_ref().filter(|earlier| {
            git.descends(&head, &earlier.head)
                || !tips.contains(&earlier.head) && self.rewrites(&head, &earlier.head)
        });
        let commit = self.commit_all(&head, &copy.tree(&uncommitted)?, continued)?;
        Ok(Snapshot { head, commit, earlier, uncommitted, withheld })
    }

    /// The project's last commit with its uncommitted changes, other than to files that may hold secrets.
    pub(super) fn project(&self, top: &Path) -> Result<String> {
        let head = self.git.commit("HEAD").context("the project has no commit")?;
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "-uall",
            "--ignore-submodules",
        ];
        let listed = git::succeed(&mut self.git.command(&status))?;
        let copied = patterns(&ProjectFile::of(top)?.checkout.copy)?;
        let (mut gone, mut changed) = (Vec::new(), Vec::new());
        // A name that ends in a slash is that of another repository.
        for line in git::names(&listed).filter(|line| !line.ends_with(b"/")) {
            let (letters, path) = (&line[..2], index::path(&line[3..]));
            let is_copy = letters == b"??" && copied.matched_path_or_any_parents(&path, false).is_ignore();
            if self.placeholders.iter().any(|own| top.join(&path).starts_with(own)) {
                continue;
            } else if letters.contains(&b'D') && !letters.contains(&b'U') {
                // It may still be there, and now be ignored.
                gone.push(path);
            } else if !is_copy && !self.is_secret(&path) {
                changed.push(path);
            }
        }
        let scratch = tempfile::tempdir()?;
        let git = self.git.clone().with("GIT_INDEX_FILE", scratch.path().join("index")).whole();
        git.text(&["read-tree", "--no-recurse-submodules", &head])?;
        index::with_paths(&git, &["update-index", "--force-remove", "-z", "--stdin"], gone)?;
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        index::with_paths(&git, &add, changed)?;
        self.commit_all(&head, &git.text(&["write-tree", "--missing-ok"])?, None)
    }

    /// Whether `new` has a commit of `old` amended or rebased, which keeps its author and its date.
    fn rewrites(&self, new: &str, old: &str) -> bool {
        let authors = |tip: &str, other: &str| {
            self.git
                .text(&["log", "--no-show-signature", "--format=%at %ae", tip, "--not", other])
                .unwrap_or_default()
        };
        let rewritten = authors(old, new);
        authors(new, old).lines().any(|author| rewritten.lines().any(|known| known == author))
    }

    /// The checkout never learns of this commit, so the next one must be joined to it here. `earlier` is the
    /// last landing, unless the checkout has gone on from somewhere else.
    fn commit_all(&self, head: &str, tree: &str, earlier: Option<&LandingRecord>) -> Result<String> {
        let parents = match earlier.map(|earlier| earlier.work.as_str()) {
            Some(earlier) if self.git.descends(earlier, head) => vec![earlier],
            Some(earlier) if !self.git.descends(head, earlier) => vec![head, earlier],
            _ => vec![head],
        };
        match parents[..] {
            [only] if merge::tree(&self.git, only)? == tree => Ok(only.to_owned()),
            _ => self.commit(tree, &parents, &self.message.for_changes(&self.git, parents[0], tree)?),
        }
    }

    pub(super) fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let is_signed = self.is_landing
            && self.git.text(&["config", "--type=bool", "commit.gpgsign"]).is_ok_and(|value| value == "true");
        merge::commit(
            &self.git,
            if is_signed { "--gpg-sign" } else { "--no-gpg-sign" },
            tree,
            parents,
            message,
        )
    }
}

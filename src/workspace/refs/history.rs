//! Copies of the commits that refs have lost, which git itself is free to delete.

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{Refs, tips};
use crate::{
    model::RefChange,
    workspace::git::{self, Git},
};

/// The bytes of a pack without objects, at most.
const EMPTY_PACK: u64 = 44;

pub struct History {
    /// Runs in the user's repository, with none of their own settings.
    pub(in crate::workspace) git: Git,
    /// Holds packs.
    folder: PathBuf,
}

impl History {
    pub fn new(git: Git, folder: PathBuf) -> Self {
        Self { git, folder }
    }

    /// Copies the commits that `changes` have cut off from `left`.
    pub fn keep_lost(&self, changes: &[RefChange], left: &Refs) -> Result<()> {
        let old =
            changes.iter().filter_map(|change| Some(tips(&change.name, change.before.as_ref()?))).flatten();
        self.keep(old.collect(), left.tips().map(str::to_owned).collect())
    }

    /// Copies all that no remote has, since one command can both drop a ref and delete its commits.
    pub fn keep_unpushed(&self, refs: &Refs) -> Result<()> {
        let remotes = self.git.text(&["for-each-ref", "--format=%(objectname)", "refs/remotes"])?;
        self.keep(refs.tips().collect(), remotes.lines().map(str::to_owned).collect())
    }

    fn keep(&self, mut wanted: Vec<&str>, safe: Vec<String>) -> Result<()> {
        wanted.retain(|id| !safe.iter().any(|other| other == id));
        if wanted.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let pack = tempfile::Builder::new().suffix(".pack").tempfile_in(&self.folder)?;
        let mut packing =
            self.git.command(&["pack-objects", "--quiet", "--revs", "--stdout", "--missing=allow-any"]);
        let mut child = packing
            .stdin(std::process::Stdio::piped())
            .stdout(pack.reopen()?)
            .stderr(std::process::Stdio::null())
            .spawn()?;
        let lines = format!("{}\n--not\n{}\n", wanted.join("\n"), safe.join("\n"));
        let written = child.stdin.take().context("it has no stdin")?.write_all(lines.as_bytes());
        ensure!(child.wait()?.success() && written.is_ok(), "git could not copy the commits");
        if pack.as_file().metadata()?.len() > EMPTY_PACK {
            pack.as_file().sync_all()?;
            pack.keep()?;
        }
        Ok(())
    }

    fn packs(&self) -> impl Iterator<Item = fs::DirEntry> {
        self.folder.read_dir().into_iter().flatten().flatten()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.packs().next().is_none()
    }

    /// Whether the repository has a commit with all its history and files.
    pub(super) fn is_present(&self, id: &str) -> bool {
        self.git.text(&["cat-file", "-e", id]).is_ok()
            && self
                .git
                .text(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", id, "--not", "--all"])
                .is_ok()
    }

    /// Gives the repository back all copies that it lacks.
    pub(super) fn put_back(&self) {
        for pack in self.packs().filter_map(|entry| fs::File::open(entry.path()).ok()) {
            git::succeed(self.git.command(&["unpack-objects", "-q"]).stdin(pack)).ok();
        }
    }

    pub fn prune(&self, since: Timestamp) {
        let made = |pack: &fs::DirEntry| Timestamp::try_from(pack.metadata().ok()?.modified().ok()?).ok();
        for pack in self.packs().filter(|pack| made(pack).is_some_and(|made| made < since)) {
            fs::remove_file(pack.path()).ok();
        }
    }
}

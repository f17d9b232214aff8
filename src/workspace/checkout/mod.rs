//! Isolated checkouts: a clone of a project for one session.
//!
//! Each lies in a folder of its own, beside a record and a second git folder, neither of which a sandbox
//! can reach. The clone's `.git/commondir` sends git to that second folder, which shares the objects and
//! refs but has its own settings and hooks. A sandbox masks the file, so what an agent sets holds only inside.

mod advance;
mod candidate;
mod clone;
mod filters;
pub mod hooks;
mod index;
mod inspect;
mod land;
mod lfs;
mod lines;
mod merge;
mod message;
mod packages;
mod preview;
mod snapshot;
mod stack;
mod start;
mod take;
pub mod target;
mod untracked;
mod work;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, symlink},
    },
    path::{Path, PathBuf},
};

pub use advance::{STAGING, run_stage};
use anyhow::{Context, Result, ensure};
pub use candidate::{Builder, Built, Candidate};
pub use inspect::Doubt;
use jiff::Timestamp;
pub use land::{Lander, order_for_undo};
pub use lines::ChangedLines;
pub use merge::trees as merge_trees;
pub use message::Message;
pub use preview::Preview;
use serde::{Deserialize, Serialize};
pub use snapshot::{Recorder, blob_in};
pub use start::{Start, check_branch, find_commit};
pub use take::{Doubts, take};

use self::{
    advance::Pending, clone::Cloning, packages::Rewriter, stack::Parent, untracked::Untracked,
    work::ClonedRepo,
};
use super::{
    git::{self, Git},
    project_file::ProjectFile,
};
use crate::{
    config::replace_file,
    model::{Isolation, Relocation, SessionId},
};

const RECORD: &str = "checkout.json";
const OUTER: &str = "git-outside-the-sandbox";
const SHARED: [&str; 7] = ["objects", "refs", "packed-refs", "reftable", "logs", "info", "shallow"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Isolated {
    pub path: PathBuf,
    pub session: SessionId,
    pub isolation: Isolation,
    /// The project's git folder, which is the remote `project`.
    pub source: PathBuf,
    /// The last commit that is not the session's own work.
    base: String,
    pub is_diverted: bool,
    /// Patterns of the files that were copied in, and never land.
    copied: Vec<String>,
    pub is_set_up: bool,
    landed: Option<LandingRecord>,
    /// A mark of each file that git took for changed before any session had touched it.
    #[serde(default)]
    baseline: BTreeMap<String, String>,
    #[serde(default)]
    pending: Option<Pending>,
    #[serde(default)]
    parents: Vec<Parent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct LandingRecord {
    /// The commit that the checkout was on.
    head: String,
    /// A commit of all that it held.
    work: String,
    /// The commit that it became.
    result: String,
    at: Timestamp,
    /// None if it became only a branch of its own.
    #[serde(default)]
    moved: Option<Moved>,
    /// The landing before, which counts again if this one is taken back.
    #[serde(default)]
    earlier: Option<Box<LandingRecord>>,
}

/// The target of a landing, and where it stood before.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Moved {
    branch: String,
    from: String,
}

pub struct CloneOptions<'a> {
    /// Its git settings and hooks hold only in a sandbox.
    pub is_diverted: bool,
    pub copies_packages: bool,
    pub has_hooks: bool,
    /// Its remotes keep the logins that stand in their addresses.
    pub has_logins: bool,
    /// The path by which programs will know it.
    pub known_as: &'a Path,
}

/// Where a new session's checkout will lie, and its branch. `checkouts` has its links resolved.
pub fn plan(checkouts: &Path, project: &Path, session: SessionId, name: &str) -> (PathBuf, Isolation) {
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem = [&[&*session.to_string()], &words[..]].concat().join("-");
    // Ids begin again in a new database, which must not take over an old checkout.
    let folder = checkouts.join(format!("{session}-{:08x}", uuid::Uuid::new_v4().as_fields().0));
    (
        folder.join(project.file_name().unwrap_or(OsStr::new("project"))),
        Isolation { project: project.to_owned(), branch: format!("pilothouse/{stem}"), from: None },
    )
}

/// Refuses a project that cannot be cloned, and says whether it has work that a clone would lack.
pub fn check_project(project: &Path, git: &Git) -> Result<bool> {
    ensure!(
        project.join(".git").exists(),
        "{} is no git repository, so it cannot be isolated",
        project.display()
    );
    git.text(&["rev-parse", "--git-dir"])?;
    ensure!(
        git.commit("HEAD").is_some(),
        "{} has no commit yet, so it cannot be isolated",
        project.display()
    );
    ProjectFile::of(project)?;
    let listed = git.text(&["--no-optional-locks", "status", "--porcelain", "--ignore-submodules"])?;
    Ok(!listed.is_empty())
}

/// The folder that holds all checkouts, with its links resolved.
pub fn root(checkouts: &Path) -> Result<PathBuf> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(checkouts);
    made.and_then(|()| checkouts.canonicalize()).with_context(|| format!("making {}", checkouts.display()))
}

impl Isolated {
    /// None unless `workspace` is a checkout that was made here.
    pub fn at(checkouts: &Path, workspace: &Path) -> Option<Self> {
        let folder = workspace
            .parent()
            .filter(|folder| folder.parent() == checkouts.canonicalize().ok().as_deref())?;
        Self::read(folder).filter(|checkout| checkout.path == workspace)
    }

    /// Like [`Self::at`], but only while the checkout's files are there.
    pub fn present(checkouts: &Path, workspace: &Path) -> Option<Self> {
        Self::at(checkouts, workspace).filter(|checkout| checkout.path.is_dir())
    }

    pub fn all(checkouts: &Path) -> Vec<Self> {
        let folders = checkouts.canonicalize().and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut all: Vec<_> = folders.filter_map(|entry| Self::read(&entry.path())).collect();
        all.sort_by_key(|checkout| checkout.session);
        all
    }

    fn read(folder: &Path) -> Option<Self> {
        let checkout: Self = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        (checkout.folder() == folder && !folder.is_symlink()).then_some(checkout)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The git folder whose settings and hooks hold outside the sandbox.
    pub fn outer_folder(&self) -> PathBuf {
        self.folder().join(OUTER)
    }

    pub fn landed_at(&self) -> Option<Timestamp> {
        self.landed.as_ref().map(|landed| landed.at)
    }

    /// The last landing on a target, with the commit that it became.
    fn last_move(&self) -> Option<(Moved, String)> {
        let landed = self.landed.as_ref()?;
        Some((landed.moved.clone()?, landed.result.clone()))
    }

    /// Counts the commits so far as landed, for a new checkout of a pull request's branch.
    pub fn count_as_pushed(&mut self, commit: &str) -> Result<()> {
        let [head, work, result] = [commit; 3].map(str::to_owned);
        self.landed =
            Some(LandingRecord { head, work, result, at: Timestamp::now(), moved: None, earlier: None });
        self.save()
    }

    /// The checkouts on which it is stacked.
    pub fn parent_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.parents.iter().map(|parent| &parent.folder)
    }

    pub fn save(&self) -> Result<()> {
        replace_file(&self.folder().join(RECORD), &serde_json::to_vec_pretty(self)?)
    }

    /// The clone appears at `path` only once it is whole. `project` runs git in the project.
    /// Also gives sentences on what the clone lacks.
    pub fn make(
        path: &Path,
        session: SessionId,
        isolation: &Isolation,
        project: &Git,
        start: Start,
        CloneOptions { is_diverted, copies_packages, has_hooks, has_logins, known_as }: CloneOptions,
    ) -> Result<(Self, Vec<String>)> {
        let source = git::common_path(project)?;
        let copied = ProjectFile::of(&isolation.project)?.checkout.copy;
        let Start { commit: start, base, parents, .. } = start;
        let mut checkout = Self {
            base,
            parents,
            path: path.to_owned(),
            session,
            isolation: isolation.clone(),
            source,
            is_diverted,
            copied,
            is_set_up: false,
            landed: None,
            baseline: BTreeMap::new(),
            pending: None,
        };
        let unfinished = checkout.folder().join(".unfinished");
        let outer = checkout.folder().join(OUTER);
        for folder in [&unfinished, &outer] {
            fs::remove_dir_all(folder).ok();
        }
        checkout.save()?;
        let cloning =
            Cloning { project, original: &isolation.project, folder: &unfinished, hides_logins: !has_logins };
        cloning.make_repository()?;
        let plain_settings = fs::read(unfinished.join(".git/config"))?;
        cloning.add_filters()?;
        cloning.check_out(&start, Some(&isolation.branch))?;
        let exclude = unfinished.join(".git/info/exclude");
        let own = fs::read(&exclude).unwrap_or_default();
        fs::write(exclude, [&own[..], b"\n", checkout.copied.join("\n").as_bytes(), b"\n"].concat())?;
        let untracked = Untracked { git: project, project: &isolation.project, unfinished: &unfinished };
        let ignored = untracked.ignored()?;
        let rewriter = Rewriter::new(&isolation.project, known_as, &ignored)?;
        let named = untracked.copy_named(checkout.exclusions().collect(), &ignored, &rewriter);
        let mut lacks = Vec::from_iter(named.context("copying the files that the project names")?);
        lacks.extend(untracked.copy_installed(&ignored, &rewriter, copies_packages)?);
        checkout.baseline =
            ClonedRepo::of(&Self { path: unfinished.clone(), ..checkout.clone() }, project, &[])
                .baseline(&start)?;
        checkout.save()?;
        if has_hooks {
            hooks::add(project, &isolation.project, &unfinished, &rewriter)
                .context("copying the project's hooks")?;
        }
        if is_diverted {
            fs::create_dir(&outer)?;
            fs::write(outer.join("config"), plain_settings)?;
            SHARED.iter().try_for_each(|name| symlink(path.join(".git").join(name), outer.join(name)))?;
            fs::write(unfinished.join(".git/commondir"), [outer.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        fs::rename(unfinished, path)?;
        Ok((checkout, lacks))
    }

    /// What would be lost with it, if anything but ignored files.
    pub fn unlanded(&self, project: &Git) -> Result<Option<String>> {
        if self.path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let copy = ClonedRepo::of(self, project, &[]);
        let landed = self
            .landed
            .as_ref()
            .filter(|landed| copy.is_held(&landed.result, None) && project.commit(&landed.work).is_some());
        copy.unlanded(landed.map(|landed| landed.work.as_str()))
    }

    /// The files and folders in it that git ignores.
    pub fn ignored(&self, project: &Git) -> Result<Vec<PathBuf>> {
        if self.path.is_dir() { ClonedRepo::of(self, project, &[]).ignored() } else { Ok(Vec::new()) }
    }

    pub fn is_landing(&self) -> bool {
        self.pending.is_some()
    }

    /// Completes or takes back a landing that was cut short. No other may be going on in its project.
    pub fn recover(&mut self, project: &Git) -> Result<()> {
        advance::recover(self, project).map(drop)
    }

    /// Follows its project to a new path.
    pub fn relocate(&mut self, moved: &Relocation, git: &Git) -> Result<()> {
        (self.isolation.project, self.source) = (moved.of(&self.isolation.project), moved.of(&self.source));
        for folder in [self.path.join(".git"), self.outer_folder()] {
            // git would write through a link of the agent's.
            let file = folder.join("config");
            if file.is_file() && file.canonicalize()? == file {
                git::succeed(
                    git.command(&["config", "--file"]).arg(file).arg("remote.project.url").arg(&self.source),
                )?;
            }
        }
        self.save()
    }

    fn exclusions(&self) -> impl Iterator<Item = String> {
        self.copied.iter().map(|pattern| format!("--exclude={pattern}"))
    }

    /// The record goes last, so that what a failure leaves is still known as ours.
    pub fn remove(&self) -> Result<()> {
        for entry in fs::read_dir(self.folder())?.flatten().filter(|entry| entry.file_name() != RECORD) {
            crate::config::remove_tree(&entry.path())
                .with_context(|| format!("removing {}", entry.path().display()))?;
        }
        Ok(fs::remove_dir_all(self.folder())?)
    }
}

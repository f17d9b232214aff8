//! Isolated checkouts: a clone of a project for one session.
//!
//! Each lies in a folder of its own, beside a record and a second git folder, neither of which a sandbox
//! can reach. The clone's `.git/commondir` sends git to that second folder, which shares the objects and
//! refs but has its own settings and hooks. A sandbox masks the file, so what an agent sets holds only inside.

mod land;
mod work;

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, symlink},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
pub use land::{Lander, Outcome};
use serde::{Deserialize, Serialize};

use super::git::{self, Git};
use crate::{
    config::{TomlFile, replace_file},
    model::{Isolation, SessionId},
};

const RECORD: &str = "checkout.json";
const OUTER: &str = "git-outside-the-sandbox";
const SHARED: [&str; 7] = ["objects", "refs", "packed-refs", "reftable", "logs", "info", "shallow"];
pub const WISHES: &str = ".pilothouse.toml";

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
    landed: Option<Landmark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Landmark {
    /// The commit that the checkout was on.
    head: String,
    /// A commit of all that it held.
    work: String,
    /// The commit that it became.
    result: String,
    at: Timestamp,
}

/// What a project asks for its checkouts.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Wishes {
    /// Patterns, as in `.gitignore`.
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

impl Wishes {
    pub fn of(project: &Path) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields, default)]
        struct File {
            checkout: Wishes,
        }
        let path = project.join(WISHES);
        ensure!(!path.exists() || path.is_file(), "{} is not a file", path.display());
        Ok(TomlFile::read(&path)?.unwrap_or_default().parse::<File>()?.checkout)
    }
}

/// Where a new session's checkout will lie, and its branch. `checkouts` has its links resolved.
pub fn plan(checkouts: &Path, project: &Path, session: SessionId, name: &str) -> (PathBuf, Isolation) {
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem = [&[&*session.to_string()], &words[..]].concat().join("-");
    // Ids begin again in a new database, which must not take over an old checkout.
    let folder = checkouts.join(format!("{session}-{:08x}", uuid::Uuid::new_v4().as_fields().0));
    (
        folder.join(project.file_name().unwrap_or(OsStr::new("project"))),
        Isolation { project: project.to_owned(), branch: format!("pilothouse/{stem}") },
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
    Wishes::of(project)?;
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

    pub fn save(&self) -> Result<()> {
        replace_file(&self.folder().join(RECORD), &serde_json::to_vec_pretty(self)?)
    }

    /// The clone appears at `path` only once it is whole. `project` runs git in the project.
    pub fn make(
        path: &Path,
        session: SessionId,
        isolation: &Isolation,
        project: &Git,
        is_diverted: bool,
    ) -> Result<Self> {
        let source = project.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?.into();
        let copied = Wishes::of(&isolation.project)?.copy;
        let head = project.commit("HEAD").context("the project has no commit")?;
        // Work that has landed only as a branch goes on from there.
        let unmerged = project
            .commit(&format!("refs/heads/{}", isolation.branch))
            .filter(|tip| !project.descends(&head, tip));
        let start = unmerged.unwrap_or_else(|| head.clone());
        let checkout = Self {
            base: project.text(&["merge-base", &head, &start])?,
            path: path.to_owned(),
            session,
            isolation: isolation.clone(),
            source,
            is_diverted,
            copied,
            is_set_up: false,
            landed: None,
        };
        let (unfinished, outer) = (checkout.folder().join(".unfinished"), checkout.folder().join(OUTER));
        for folder in [&unfinished, &outer] {
            fs::remove_dir_all(folder).ok();
        }
        checkout.save()?;
        checkout.clone_into(&unfinished, &start, project)?;
        checkout.copy_into(&unfinished, project).context("copying the files that the project names")?;
        if is_diverted {
            fs::create_dir(&outer)?;
            fs::copy(unfinished.join(".git/config"), outer.join("config"))?;
            SHARED.iter().try_for_each(|name| symlink(path.join(".git").join(name), outer.join(name)))?;
            fs::write(unfinished.join(".git/commondir"), [outer.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        fs::rename(unfinished, path)?;
        Ok(checkout)
    }

    fn clone_into(&self, folder: &Path, start: &str, project: &Git) -> Result<()> {
        // Through a hard link, an agent could change the project's objects.
        git::succeed(
            project
                .command(&[
                    "clone",
                    "--quiet",
                    "--no-hardlinks",
                    "--dissociate",
                    "--no-checkout",
                    "--template=",
                    "--origin=project",
                    "--",
                ])
                .args([&self.source, folder]),
        )?;
        let clone = project.within(folder);
        clone.text(&["checkout", "--quiet", "--no-track", "-B", &self.isolation.branch, start])?;
        let settings = project
            .text(&[
                "config",
                "-z",
                "--get-regexp",
                r"^(user\.(name|email)|remote\.origin\.(url|pushurl|fetch))$",
            ])
            .unwrap_or_default();
        for (key, value) in settings.split('\0').filter_map(|setting| setting.split_once('\n')) {
            clone.text(&["config", "--add", "--", key, value])?;
        }
        let own = fs::read_to_string(self.source.join("info/exclude")).unwrap_or_default();
        for name in ["info", "logs"] {
            fs::create_dir_all(folder.join(".git").join(name))?;
        }
        Ok(fs::write(folder.join(".git/info/exclude"), format!("{own}\n{}\n", self.copied.join("\n")))?)
    }

    fn copy_into(&self, folder: &Path, project: &Git) -> Result<()> {
        if self.copied.is_empty() {
            return Ok(());
        }
        let listed = git::succeed(
            project.command(&["ls-files", "-z", "--others", "--ignored"]).args(self.exclusions()),
        )?;
        let open = |path| cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let (from, to) = (open(&*self.isolation.project)?, open(folder)?);
        // A name that ends in a slash is that of another repository.
        for path in git::names(&listed)
            .filter(|name| !name.ends_with(b"/"))
            .map(|name| Path::new(OsStr::from_bytes(name)))
        {
            to.create_dir_all(path.parent().unwrap_or(path))?;
            to.remove_file(path).ok();
            let copied = match from.read_link_contents(path) {
                Ok(target) => to.symlink_contents(target, path),
                Err(_) => from.copy(path, &to, path).map(drop),
            };
            copied.with_context(|| path.display().to_string())?;
        }
        Ok(())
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

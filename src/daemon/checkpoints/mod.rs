//! A workspace with its checkpoints, for those who make them and those who read or restore them. All of it blocks.

pub mod attribution;
pub mod losses;

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::user_git::find_git;
use crate::{
    config::{
        Paths,
        knowledge::{Knowledge, ListName},
    },
    model::{ChangedFile, Checkpoint, Environment, Step},
    profile, sandbox,
    workspace::{
        checkpoint,
        checkpoint::{Changes, Setup, Store},
        git::Git,
    },
};

/// A workspace with its checkpoints.
pub struct TrackedWorkspace {
    pub store: Arc<Store>,
    pub workspace: PathBuf,
    lists: Arc<Knowledge>,
}

pub fn runs_outside(lists: &Knowledge, path: &str) -> bool {
    [ListName::Settings, ListName::RunsLater].into_iter().any(|list| lists.holds(list, path))
}

impl TrackedWorkspace {
    fn setup(paths: &Paths, workspace: &Path, shell: &Environment) -> Result<Setup> {
        let home = shell.home().and_then(|home| home.canonicalize().ok());
        ensure!(
            !home.is_some_and(|home| home.starts_with(workspace)),
            "it holds your whole home. Start in a project's folder"
        );
        let journal = profile::journal(paths, workspace);
        let git = find_git(shell, workspace)?;
        // git is asked for the global ignore file, since includes and the repository's own settings can name it too.
        let excludes = Git::of_user(&git, workspace, shell).text(&["config", "--path", "core.excludesFile"]);
        let settings = shell.0.get("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let usual =
            settings.or_else(|| Some(shell.home()?.join(".config"))).map(|folder| folder.join("git/ignore"));
        Ok(Setup {
            git,
            stores: paths.checkpoints(),
            workspace: workspace.to_owned(),
            global_ignore: excludes.ok().map(|file| workspace.join(file)).or(usual),
            own_folders: vec![paths.data.clone(), paths.checkouts.clone()],
            placeholders: Box::new(move || sandbox::placeholders(&journal)),
            lists: Knowledge::only_lists(paths)?,
        })
    }

    pub fn open(paths: &Paths, workspace: &Path, shell: &Environment) -> Result<Self> {
        let setup = Self::setup(paths, workspace, shell)?;
        Ok(Self { workspace: workspace.to_owned(), lists: setup.lists.clone(), store: Store::open(setup)? })
    }

    /// The last steps of a turn that lacks its closing checkpoint. What was written after it `ended` is uncertain.
    pub fn salvage(&self, known: &Checkpoint, ended: Option<Timestamp>) -> Result<Vec<Step>> {
        let is_later = |path: &Path| {
            let changed = self.workspace.join(path).symlink_metadata().map(|facts| facts.ctime());
            ended.zip(changed.ok()).is_some_and(|(ended, changed)| changed > ended.as_second())
        };
        let (uncertain, own): (Changes, Changes) =
            self.store.salvage(known)?.into_iter().partition(|(path, _)| is_later(path));
        let step = |(changes, is_uncertain)| {
            let (before, after) = self.store.isolate(&changes)?;
            Ok(Step { before, after, refs: Vec::new(), is_risky: false, is_uncertain })
        };
        [(own, false), (uncertain, true)]
            .into_iter()
            .filter(|(changes, _)| !changes.is_empty())
            .map(step)
            .collect()
    }

    pub fn runs_outside(&self, path: &Path) -> bool {
        runs_outside(&self.lists, &path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy())
    }

    pub fn is_secret(&self, path: &str) -> bool {
        self.lists.holds(ListName::SecretFiles, path)
    }

    pub fn describe<'a>(
        &'a self,
        changes: &'a Changes,
        skip: usize,
    ) -> impl Iterator<Item = Result<ChangedFile>> {
        let flag =
            |file: ChangedFile| ChangedFile { runs_outside: runs_outside(&self.lists, &file.path), ..file };
        checkpoint::describe(&self.store, changes, skip).map(move |file| file.map(flag))
    }
}

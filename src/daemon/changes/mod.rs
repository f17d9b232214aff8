//! The work on the disk behind `diff`, `undo`, `redo`, `land` and `clean`. It blocks, so it runs off the
//! daemon's loop, and says in its result what the loop is to record.

pub mod clean;
pub mod diff;
pub mod land;
pub mod undo;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use crate::{
    config::{
        Paths,
        knowledge::{Knowledge, ListName},
    },
    model::{Bracket, ChangedFile, Environment, Session},
    profile,
    protocol::Extent,
    sandbox,
    workspace::{
        checkpoint::{Changes, Setup, Store},
        git::Git,
    },
};

/// A workspace with its checkpoints.
pub struct Site {
    pub store: Arc<Store>,
    pub workspace: PathBuf,
    lists: Arc<Knowledge>,
}

/// What the loop knows when such work begins.
pub struct Job {
    pub paths: Paths,
    pub shell: Environment,
    /// The client's.
    pub cwd: PathBuf,
    pub session: Session,
    /// Oldest first.
    pub brackets: Vec<Bracket>,
}

fn find_git(shell: &Environment, workspace: &Path) -> Result<PathBuf> {
    sandbox::find_program("git", shell, workspace).context("git is not installed")
}

/// The user's git, in a project of theirs.
pub fn project_git(shell: &Environment, project: &Path) -> Result<Git> {
    ensure!(project.is_dir(), "the project {} is gone", project.display());
    Ok(Git::of_user(&find_git(shell, project)?, project, shell))
}

fn runs_outside(lists: &Knowledge, path: &str) -> bool {
    [ListName::Settings, ListName::RunsLater].into_iter().any(|list| lists.holds(list, path))
}

impl Site {
    pub fn open(paths: &Paths, workspace: &Path, shell: &Environment) -> Result<Self> {
        let home = shell.home().and_then(|home| home.canonicalize().ok());
        ensure!(
            !home.is_some_and(|home| home.starts_with(workspace)),
            "it holds your whole home. Start in a project's folder"
        );
        let journal = profile::journal(paths, workspace);
        let store = Store::open(Setup {
            git: find_git(shell, workspace)?,
            stores: paths.checkpoints(),
            workspace: workspace.to_owned(),
            global_ignore: ignore::gitignore::gitconfig_excludes_path(),
            own_folders: vec![paths.data.clone(), paths.checkouts.clone()],
            placeholders: Box::new(move || sandbox::placeholders(&journal)),
        })?;
        Ok(Self { store, workspace: workspace.to_owned(), lists: Knowledge::only_lists(paths)? })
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
        self.store.describe(changes, skip).map(move |file| file.map(flag))
    }
}

impl Job {
    fn site(&self) -> Result<Site> {
        Site::open(&self.paths, &self.session.workspace, &self.shell)
    }

    /// `latest` is what [`Extent::Latest`] stands for.
    fn turns<'a>(&'a self, extent: Extent, latest: Option<&'a Bracket>) -> Result<Vec<&'a Bracket>> {
        let (found, name): (Vec<_>, _) = match extent {
            Extent::Session => return Ok(self.brackets.iter().collect()),
            Extent::Latest => return Ok(Vec::from_iter(latest)),
            Extent::Task(task) => {
                (self.brackets.iter().filter(|one| one.task == Some(task)).collect(), format!("task {task}"))
            }
            Extent::Turn(turn) => {
                (self.brackets.iter().filter(|one| one.turn == turn).collect(), format!("turn {turn}"))
            }
        };
        ensure!(
            !found.is_empty(),
            "{} has no checkpoints of {name}: it is another session's, has not begun, got none, or was cleaned up",
            self.session.name
        );
        Ok(found)
    }
}

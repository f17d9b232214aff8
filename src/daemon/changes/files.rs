//! The inputs of a job that reads or restores a session's files.

use std::path::{Component, PathBuf};

use anyhow::{Result, ensure};

use crate::{
    config::Paths,
    daemon::checkpoints::TrackedWorkspace,
    model::{Environment, Session, TurnCheckpoints},
    protocol::Extent,
};

/// What the loop knows about the session when the job begins.
pub struct SessionFiles {
    pub paths: Paths,
    pub shell: Environment,
    /// The client's current folder.
    pub cwd: PathBuf,
    pub session: Session,
    /// Oldest first.
    pub turn_checkpoints: Vec<TurnCheckpoints>,
}

impl SessionFiles {
    pub(super) fn tracked(&self) -> Result<TrackedWorkspace> {
        TrackedWorkspace::open(&self.paths, &self.session.workspace, &self.shell)
    }

    /// The paths within the workspace that a client can mean: from its own folder, and else from the top.
    pub(super) fn meanings(&self, wanted: &str) -> impl Iterator<Item = String> {
        let top = &self.session.workspace;
        [&self.cwd, top].into_iter().filter_map(move |folder| {
            let whole = folder.join(wanted).components().fold(PathBuf::new(), |path, part| match part {
                Component::ParentDir => path.parent().unwrap_or(&path).to_owned(),
                part => path.join(part),
            });
            let inside = whole.strip_prefix(top).ok()?;
            Some(inside.to_str().filter(|path| !path.is_empty()).unwrap_or(".").to_owned())
        })
    }

    /// `latest` is what [`Extent::Latest`] stands for.
    pub(super) fn turns<'a>(
        &'a self,
        extent: Extent,
        latest: Option<&'a TurnCheckpoints>,
    ) -> Result<Vec<&'a TurnCheckpoints>> {
        let (found, name): (Vec<_>, _) = match extent {
            Extent::Session | Extent::Unviewed => return Ok(self.turn_checkpoints.iter().collect()),
            Extent::Fix => return Ok(Vec::new()),
            Extent::Latest => return Ok(Vec::from_iter(latest)),
            Extent::Task(task) => (
                self.turn_checkpoints.iter().filter(|one| one.task == Some(task)).collect(),
                format!("task {task}"),
            ),
            Extent::Turn(turn) => (
                self.turn_checkpoints.iter().filter(|one| one.turn == turn).collect(),
                format!("turn {turn}"),
            ),
        };
        ensure!(
            !found.is_empty(),
            "{} has no checkpoints of {name}: it is another session's, has not begun, got none, or was cleaned up",
            self.session.name
        );
        Ok(found)
    }
}

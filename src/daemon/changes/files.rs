//! What the work on a session's files starts from, once it has left the loop.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    config::Paths,
    daemon::checkpoints::Site,
    model::{Environment, Session, TurnCheckpoints},
    protocol::Extent,
};

/// What the loop knows when such work begins.
pub struct SessionFiles {
    pub paths: Paths,
    pub shell: Environment,
    /// The client's.
    pub cwd: PathBuf,
    pub session: Session,
    /// Oldest first.
    pub turn_checkpoints: Vec<TurnCheckpoints>,
}

impl SessionFiles {
    pub(super) fn site(&self) -> Result<Site> {
        Site::open(&self.paths, &self.session.workspace, &self.shell)
    }

    /// `latest` is what [`Extent::Latest`] stands for.
    pub(super) fn turns<'a>(
        &'a self,
        extent: Extent,
        latest: Option<&'a TurnCheckpoints>,
    ) -> Result<Vec<&'a TurnCheckpoints>> {
        let (found, name): (Vec<_>, _) = match extent {
            Extent::Session => return Ok(self.turn_checkpoints.iter().collect()),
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

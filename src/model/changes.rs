//! What turns did to a workspace, as its checkpoints tell it.

use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FileStatus, SessionId, TaskId, TurnId};

/// A workspace's files at one moment: the id of a tree in its store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkpoint(pub String);

/// The checkpoints of one turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bracket {
    pub turn: TurnId,
    pub session: SessionId,
    pub task: Option<TaskId>,
    pub workspace: PathBuf,
    /// The one that was checked out when it began.
    pub branch: Option<String>,
    pub before: Checkpoint,
    /// The latest, which is the last once the turn has ended.
    pub after: Checkpoint,
    /// One from before each risky action that was allowed.
    pub risky: Vec<Checkpoint>,
    pub began_at: Timestamp,
    /// When `after` was taken.
    pub seen_at: Timestamp,
    pub undone: Option<Undone>,
    /// Each undo, redo and revert of it.
    pub amendments: Vec<Amendment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    pub at: Timestamp,
    pub before: Checkpoint,
    pub after: Checkpoint,
    /// The path that it reverted, until that is redone.
    pub reverted: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undone {
    pub at: Timestamp,
    /// The turn was taken back as far as this.
    pub to: Checkpoint,
}

impl Bracket {
    pub fn new(
        turn: TurnId,
        session: SessionId,
        task: Option<TaskId>,
        workspace: PathBuf,
        before: Checkpoint,
    ) -> Self {
        let (now, after) = (Timestamp::now(), before.clone());
        Self {
            turn,
            session,
            task,
            workspace,
            before,
            after,
            branch: None,
            risky: Vec::new(),
            began_at: now,
            seen_at: now,
            undone: None,
            amendments: Vec::new(),
        }
    }

    pub fn brief(&self) -> TurnBrief {
        TurnBrief { turn: self.turn, task: self.task, is_undone: self.undone.is_some() }
    }

    pub fn has_changes(&self) -> bool {
        self.before != self.after
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        let amended = self.amendments.iter().flat_map(|amendment| [&amendment.before, &amendment.after]);
        [&self.before, &self.after].into_iter().chain(&self.risky).chain(amended)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnBrief {
    pub turn: TurnId,
    pub task: Option<TaskId>,
    pub is_undone: bool,
}

impl fmt::Display for TurnBrief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(f, "task {task}"),
            None => write!(f, "turn {}", self.turn),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// Within the workspace.
    pub path: String,
    pub status: FileStatus,
    pub added: usize,
    pub removed: usize,
    /// What its lines do not tell: that it is binary, a link, too large, or has another mode.
    pub note: Option<String>,
    /// Programs outside the sandbox run it, or what it names.
    pub runs_outside: bool,
    /// Before and after, as git writes them in a patch.
    pub modes: [Option<String>; 2],
    /// Its lines cannot be shown, or not exactly.
    pub is_opaque: bool,
    /// Hunks without file headers, if they were asked for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl ChangedFile {
    pub const LINK_MODE: &str = "120000";

    pub fn fits_a_patch(&self) -> bool {
        let changes_kind = matches!(&self.modes, [Some(old), Some(new)] if (old == Self::LINK_MODE) != (new == Self::LINK_MODE));
        !self.is_opaque && !changes_kind
    }

    pub fn is_link(&self) -> bool {
        self.modes[1].as_deref() == Some(Self::LINK_MODE)
    }
}

/// What taking a change back does to one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    pub path: String,
    pub action: Reversing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumMessage)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reversing {
    Restore,
    Delete,
    /// your later edits stay
    Merge,
    /// changed since, so it is left as it is
    Conflict,
    /// too large, unreadable or moved in, so it is left as it is
    Uncovered,
}

impl Reversing {
    pub fn is_done(self) -> bool {
        !matches!(self, Self::Conflict | Self::Uncovered)
    }
}

/// A clone of a project in which one session works alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    pub project: PathBuf,
    pub branch: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Landing {
    /// Merge it into the branch that the project is on
    #[default]
    Merge,
    /// The same, as one commit
    Squash,
    /// Only make a branch of it in the project
    Branch,
    /// Push that branch, and open a pull request with gh
    Pr,
}

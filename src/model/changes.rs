//! What turns did to a workspace, as its checkpoints tell it.

use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EntryId, FileStatus, Fingerprint, SessionId, TaskId, TurnId, Viewed};

/// A workspace's files at one moment: the id of a tree in its store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkpoint(pub String);

/// What one turn has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnCheckpoints {
    pub turn: TurnId,
    pub session: SessionId,
    pub task: Option<TaskId>,
    pub workspace: PathBuf,
    /// The branch that was checked out when the turn began.
    pub branch: Option<String>,
    /// The turn's prompt, if the conversation can be rewound to before it.
    #[serde(default)]
    pub prompt: Option<SavedPrompt>,
    /// Oldest first. Changes made by others lie between the steps.
    pub steps: Vec<Step>,
    /// The latest checkpoint, while a call of the agent's may have changed something since.
    #[serde(default)]
    pub unclosed: Option<Checkpoint>,
    /// The entries that the agent has added to memory.
    #[serde(default)]
    pub remembered: Vec<EntryId>,
    pub began_at: Timestamp,
    /// When the workspace was last looked at.
    pub seen_at: Timestamp,
    pub undone: Option<UndoRecord>,
    /// Each undo, redo and revert of it.
    pub amendments: Vec<Amendment>,
}

/// A prompt in an agent's own conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPrompt {
    pub profile: String,
    pub thread: String,
    pub id: String,
}

/// Where a session's conversation goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadHead {
    pub thread: Option<String>,
    /// After a rewind: the last entry that Claude Code keeps, or the first turn that Codex drops.
    pub fork_at: Option<String>,
}

/// Changes of one session. Its checkpoints may hold only the paths that differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub before: Checkpoint,
    pub after: Checkpoint,
    #[serde(default)]
    pub refs: Vec<RefChange>,
    /// The step is the first after a risky action was allowed.
    pub is_risky: bool,
    /// Someone else may have made these changes.
    #[serde(default)]
    pub is_uncertain: bool,
}

/// A change to a branch, a tag, HEAD or the stash. None stands for one that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl RefChange {
    pub fn reversed(self) -> Self {
        Self { before: self.after, after: self.before, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    pub at: Timestamp,
    pub before: Checkpoint,
    pub after: Checkpoint,
    /// The path that it reverted, until that is redone.
    pub reverted: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UndoRecord {
    pub at: Timestamp,
    /// The first of the steps that were taken back.
    pub from: usize,
    pub with_uncertain: bool,
    /// What the undo did to refs, and the entries that it withdrew from memory.
    pub refs: Vec<RefChange>,
    pub withdrawn: Vec<EntryId>,
    /// Where the conversation stood, if it was taken back too.
    pub conversation: Option<ThreadHead>,
}

impl TurnCheckpoints {
    pub fn new(turn: TurnId, session: SessionId, task: Option<TaskId>, workspace: PathBuf) -> Self {
        let now = Timestamp::now();
        Self {
            turn,
            session,
            task,
            workspace,
            branch: None,
            prompt: None,
            steps: Vec::new(),
            unclosed: None,
            remembered: Vec::new(),
            began_at: now,
            seen_at: now,
            undone: None,
            amendments: Vec::new(),
        }
    }

    pub fn brief(&self) -> TurnBrief {
        TurnBrief { turn: self.turn, task: self.task, is_undone: self.undone.is_some() }
    }

    /// Adds a step, or extends the last one if the new step continues it.
    pub fn add(&mut self, step: Step) {
        let goes_on = |last: &&mut Step| {
            last.after == step.before && !step.is_risky && last.is_uncertain == step.is_uncertain
        };
        match self.steps.last_mut().filter(goes_on) {
            Some(last) => {
                last.after = step.after;
                last.refs.extend(step.refs);
            }
            None => self.steps.push(step),
        }
    }

    /// Whether the conversation has gone back to before it. `all` are the turns of its session.
    pub fn is_forgotten(&self, all: &[Self]) -> bool {
        let mut undos = all
            .iter()
            .filter(|earlier| earlier.turn <= self.turn)
            .filter_map(|earlier| earlier.undone.as_ref());
        undos.any(|undone| undone.conversation.is_some() && undone.at > self.began_at)
    }

    pub fn has_changed_files(&self) -> bool {
        self.steps.iter().any(|step| step.before != step.after)
    }

    /// Whether an undo has anything to look at.
    pub fn has_changes(&self) -> bool {
        self.has_changed_files()
            || self.steps.iter().any(|step| !step.refs.is_empty())
            || self.unclosed.is_some()
            || !self.remembered.is_empty()
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        let amended = self.amendments.iter().flat_map(|amendment| [&amendment.before, &amendment.after]);
        self.steps.iter().flat_map(|step| [&step.before, &step.after]).chain(&self.unclosed).chain(amended)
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
    /// What the diff does not show: that the file is binary, a link, too large, or has another mode.
    pub note: Option<String>,
    /// Programs outside the sandbox run it, or what it names.
    pub runs_outside: bool,
    /// The file's mode before and after, as git writes it in a patch.
    pub modes: [Option<String>; 2],
    /// Its lines cannot be shown, or not exactly.
    pub is_opaque: bool,
    /// Someone else may have changed it.
    pub is_uncertain: bool,
    /// A fingerprint of the file's new content and mode.
    pub version: Fingerprint,
    pub viewed: Viewed,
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
pub struct FileUndo {
    pub path: String,
    pub action: UndoAction,
}

/// What taking a change back does to a ref, a stash or an entry of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedUndo {
    pub name: String,
    pub action: UndoAction,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumMessage)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum UndoAction {
    Restore,
    Delete,
    /// your later edits stay
    Merge,
    /// changed since, so it is left as it is
    Conflict,
    /// too large, unreadable or moved in, so it is left as it is
    Uncovered,
    /// perhaps not this session's, so it is left as it is
    Uncertain,
    /// it has commits that the turn made
    Keep,
}

impl UndoAction {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Restore | Self::Delete | Self::Merge)
    }

    /// It was meant to be taken back, and cannot be.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Conflict | Self::Uncovered)
    }
}

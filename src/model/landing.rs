//! A session's way through the merge queue, and what comes of it.

use std::path::PathBuf;

use anyhow::ensure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Sentence, SessionId, TaskId, limits};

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
    /// Merge it into the target
    #[default]
    Merge,
    /// The same, as one commit
    Squash,
    /// Put each of its commits on top of the target
    Rebase,
    /// Only make a branch of it in the project
    Branch,
    /// Push that branch, and open a pull request
    Pr,
}

impl Landing {
    pub fn moves_target(self) -> bool {
        matches!(self, Self::Merge | Self::Squash | Self::Rebase)
    }
}

/// How a forge merges a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

/// What the operator asks of a landing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LandOptions {
    pub how: Landing,
    /// None is the branch that the project is on.
    pub onto: Option<String>,
    pub message: Option<String>,
    /// Conflicts and failures go back to the agent.
    pub resolve: bool,
    /// It lands although the check of its task fails.
    pub force: bool,
    /// The user's hooks do not run.
    pub no_verify: bool,
    pub push: bool,
    /// Files that may land, though they would need the user's word.
    pub allow: Vec<String>,
    /// Once it has landed, the other entries of its race are stopped and archived.
    pub is_winner: bool,
    /// This and `merge_when_green` are permissions for a pull request.
    pub push_fixes: bool,
    pub merge_when_green: Option<MergeMethod>,
    /// The two permissions replace those that the pull request has. Otherwise they add to them.
    pub replaces_permissions: bool,
}

impl LandOptions {
    pub fn check(&self) -> anyhow::Result<()> {
        if let Some(message) = &self.message {
            ensure!(!message.trim().is_empty(), "the message is empty");
            ensure!(
                message.len() <= limits::COMMIT_MESSAGE,
                "a message has at most {} KiB",
                limits::COMMIT_MESSAGE / limits::KIB
            );
        }
        ensure!(!self.push || self.how.moves_target(), "--push is for a merge, a squash or a rebase");
        ensure!(
            self.how == Landing::Pr || !self.push_fixes && self.merge_when_green.is_none(),
            "--push-fixes and --merge-when-green need --as pr"
        );
        Ok(())
    }
}

/// A session's place in the merge queue of its project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueEntry {
    /// The id of the request, by which a repeated request is recognised.
    pub id: Uuid,
    pub options: LandOptions,
    /// The queue is in this order.
    pub joined_at: Timestamp,
    pub step: QueueStep,
    /// None until the checkout is first read.
    pub work: Option<QueuedWork>,
    /// The commit that the operator has agreed to, if the agent may have changed the work since.
    pub reviewed: Option<String>,
    /// The tasks in which the work went back to the agent.
    pub fixes: Vec<TaskId>,
    /// It pushes a fix to a pull request, and nobody has asked for it just now.
    pub is_automatic: bool,
    /// The session has begun other work since it was read, which a fix would bring along.
    pub has_later_work: bool,
}

impl QueueEntry {
    pub fn new(id: Uuid, options: LandOptions, joined_at: Timestamp) -> Self {
        Self {
            id,
            options,
            joined_at,
            step: QueueStep::Reading,
            work: None,
            reviewed: None,
            fixes: Vec::new(),
            is_automatic: false,
            has_later_work: false,
        }
    }

    /// Where it stands, in a few words.
    pub fn summary(&self) -> String {
        let onto = self
            .work
            .as_ref()
            .and_then(|work| work.onto.as_deref())
            .filter(|_| self.options.how.moves_target());
        let onto = onto.map(|onto| format!(" for {onto}")).unwrap_or_default();
        match &self.step {
            QueueStep::Reading | QueueStep::Waiting => format!("waits in the queue{onto}"),
            QueueStep::Checking => format!("is being checked{onto}"),
            QueueStep::Fixing(cause) => format!("round {}: {cause}", self.fixes.len()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueStep {
    /// Its checkout is still to be read, and no task of the session starts before that.
    Reading,
    Waiting,
    Checking,
    /// It is with the agent, for this cause.
    Fixing(String),
}

/// What a checkout held when it was read. The project has its objects, under no name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedWork {
    /// The commit that the checkout was on.
    pub head: String,
    /// A commit of all that it held.
    pub commit: String,
    /// None only for a branch or a pull request from a project that is on no branch.
    pub onto: Option<String>,
    /// Drawn from the work, unless the operator gave one. Empty once a hook has refused it.
    pub message: String,
    /// Files that may hold secrets, and were not committed.
    pub withheld: Vec<String>,
    /// Repositories in the checkout whose work does not land.
    pub left_out: Vec<String>,
    /// The submodules whose commit has changed.
    pub submodules: Vec<String>,
    /// The checkout, and those on which it is stacked.
    pub stack: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandingState {
    Queued,
    Landed,
    Conflict,
    /// The project's check, or one of its hooks, has failed.
    CheckFailed,
    /// Some files need the operator's word.
    Withheld,
    /// Refused for any other cause.
    Refused,
    Cancelled,
}

/// What has come of a request to land one session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    pub session: SessionId,
    /// The id of its entry in the queue.
    pub entry: Uuid,
    pub state: LandingState,
    pub message: Sentence,
    /// Present if the work has landed.
    pub commit: Option<String>,
    pub conflicts: Vec<String>,
    /// Files that land only when they are allowed by name.
    pub withheld: Vec<String>,
    /// The last task in which the work went back to the agent.
    pub task: Option<TaskId>,
    pub warnings: Vec<String>,
    /// The end of what a failed check or hook has printed.
    pub output: Option<String>,
    /// None unless a push was asked for.
    pub pushed: Option<bool>,
}

impl Landed {
    pub fn new(session: SessionId, entry: Uuid, state: LandingState, message: impl Into<Sentence>) -> Self {
        Self {
            session,
            entry,
            state,
            message: message.into(),
            commit: None,
            conflicts: Vec::new(),
            withheld: Vec::new(),
            task: None,
            warnings: Vec::new(),
            output: None,
            pushed: None,
        }
    }

    pub fn is_success(&self) -> bool {
        self.state == LandingState::Landed && self.pushed != Some(false)
    }
}

/// What an agent has changed in its work after the operator agreed to land that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// The first few files that have changed.
    pub files: Vec<String>,
    /// The tree that the agreed work would have made, with any conflict marked in it.
    pub before: String,
    /// The tree that has landed.
    pub after: String,
}

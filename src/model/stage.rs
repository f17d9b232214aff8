//! How far a session's work has come on its way to the project.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ChangedFile, Checks, Fix, Landed, Landing, LandingState, PullRequest, QueueEntry, QueueStep, Reason,
    Session, SessionId, SessionState,
};

/// Those that need the operator come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    NeedsYou,
    Failed,
    CheckFailed,
    Conflict,
    ToReview,
    Working,
    Landing,
    Queued,
    Stopped,
    PullRequest,
    Landed,
    Done,
}

impl Stage {
    pub fn of(session @ Session { state, reason, work, .. }: &Session) -> Self {
        let is_settled = !work.has_changes && !work.is_queued;
        let pull_request = session.open_pull_request();
        match (state, work.landed) {
            (SessionState::Waiting, _) => Self::NeedsYou,
            (SessionState::Running, _) => Self::Working,
            _ if work.entry.is_some() => Self::Landing,
            (_, Some(Landing::Pr)) if is_settled => {
                pull_request.map_or(Self::PullRequest, Self::of_pull_request)
            }
            (_, Some(_)) if is_settled => Self::Landed,
            (SessionState::Failed, _) if *reason == Some(Reason::Check) => Self::CheckFailed,
            _ if work.failed_landing().is_some_and(|last| last.state == LandingState::CheckFailed) => {
                Self::CheckFailed
            }
            (SessionState::Failed, _) => Self::Failed,
            (SessionState::Stopped, _) => Self::Stopped,
            _ if work.is_queued => Self::Queued,
            _ if !work.conflicts.is_empty() => Self::Conflict,
            _ if work.has_changes => Self::ToReview,
            _ => pull_request.map_or(Self::Done, Self::of_pull_request),
        }
    }

    /// For a session whose agent has nothing to do for it.
    fn of_pull_request(pull_request: &PullRequest) -> Self {
        match pull_request {
            PullRequest { checks: Some(Checks::Failed), .. } => Self::CheckFailed,
            PullRequest { conflicts, .. } if !conflicts.is_empty() => Self::Conflict,
            _ => Self::PullRequest,
        }
    }

    pub fn needs_operator(self) -> bool {
        self <= Self::ToReview
    }

    /// Nothing is left to do for it.
    pub fn is_finished(self) -> bool {
        self >= Self::Landed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSum {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

impl ChangeSum {
    pub fn of(files: &[ChangedFile]) -> Self {
        let lines = |count: fn(&ChangedFile) -> usize| files.iter().map(count).sum();
        Self { files: files.len(), added: lines(|file| file.added), removed: lines(|file| file.removed) }
    }
}

/// Another session has changed some of the same lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub session: SessionId,
    /// The first file in which they meet.
    pub file: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckResult {
    Passed,
    Failed,
}

/// What is known of a session's changes. It is stored, so that showing a stage runs no git.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// It has changes that are neither landed nor, for a session in place, marked as reviewed.
    pub has_changes: bool,
    pub size: Option<ChangeSum>,
    /// The first few files that keep it from merging.
    pub conflicts: Vec<String>,
    /// False from when files change until `has_changes`, `size` and `conflicts` are up to date.
    pub is_measured: bool,
    /// How it last landed, unless a task has failed or was stopped since.
    pub landed: Option<Landing>,
    pub reviewed_at: Option<Timestamp>,
    pub is_queued: bool,
    /// A task has ended since the operator last looked.
    pub unread: bool,
    /// The branch on which it would land.
    pub onto: Option<String>,
    /// The first few sessions that have changed the same lines.
    pub overlaps: Vec<Overlap>,
    /// None if no check has run on the files as they are.
    pub check: Option<CheckResult>,
    /// The line of a failed check's output that says the most.
    pub check_failure: Option<String>,
    /// The start of the agent's last message, on one line.
    pub last_words: Option<String>,
    /// When its latest task ended.
    pub ended_at: Option<Timestamp>,
    /// Present while it is in the merge queue.
    pub entry: Option<Box<QueueEntry>>,
    /// How it last left the queue.
    pub last_landing: Option<Box<Landed>>,
    /// The session has done nothing since `last_landing`.
    pub is_as_queued: bool,
    /// A fix of the agent's that has landed, and that the operator has yet to look at.
    pub fix: Option<Box<Fix>>,
}

impl Work {
    /// Why its changes did not land, as long as they are the same.
    pub fn failed_landing(&self) -> Option<&Landed> {
        let has_failed =
            |last: &&Landed| !matches!(last.state, LandingState::Landed | LandingState::Cancelled);
        self.last_landing.as_deref().filter(has_failed).filter(|_| self.is_as_queued && self.has_changes)
    }

    /// All of it is on the target branch.
    pub fn is_merged(&self) -> bool {
        !self.has_changes && self.landed.is_some_and(Landing::moves_target)
    }

    pub fn is_at(&self, step: &QueueStep) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.step == *step)
    }

    pub fn clear_changes(&mut self) {
        (self.has_changes, self.size, self.conflicts) = Default::default();
    }
}

//! What happened while the operator was not looking.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ApprovalId, ChangeSum, Environment, SessionId, TaskId, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AwayOp {
    Report {
        /// None is when the operator was last seen.
        since: Option<Timestamp>,
        /// The next report begins where this one ends.
        clears: bool,
        environment: Environment,
    },
    /// The operator is here now.
    Seen,
}

impl AwayOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Seen | Self::Report { clears: false, .. } => false,
            Self::Report { clears: true, .. } => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Away {
    /// None if the operator was never seen.
    pub since: Option<Timestamp>,
    /// By kind, and then oldest first.
    pub items: Vec<AwayItem>,
    /// The number of older items that are not listed.
    pub more: usize,
    /// Scheduled runs that had nothing to report.
    pub silent: usize,
    /// The usage of all tasks that ended or were paused.
    pub usage: Usage,
}

impl Away {
    /// Whether anything is new. Older items do not count, nor do approvals, which show everywhere.
    pub fn has_news(&self) -> bool {
        self.items.iter().any(|item| Some(item.at) > self.since && item.approval.is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AwayKind {
    Waits,
    Failed,
    Denied,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwayItem {
    pub kind: AwayKind,
    pub at: Timestamp,
    /// None for a schedule that could not start a session.
    pub session: Option<SessionId>,
    /// The name of the session, or of that schedule.
    pub name: String,
    pub task: Option<TaskId>,
    pub approval: Option<ApprovalId>,
    /// The prompt or the action, in one line.
    pub summary: String,
    /// The agent's last words, or the cause.
    pub detail: String,
    pub changes: Option<ChangeSum>,
    pub usage: Option<Usage>,
}

//! Requests about one session.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{AfterSummary, ApprovalMode, Comment, Environment, NetworkMode, SharedPath};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionOp {
    Show,
    MarkRead,
    /// What it has changed in place, or in the merge queue, needs no more looking at.
    MarkReviewed,
    /// An empty text takes the comment on that line away.
    Comment(Comment),
    ListComments,
    /// The reply comes when no process of the session is left.
    Stop,
    Rename(String),
    Archive(bool),
    Remove,
    SetModel(Option<String>),
    SetEffort(Option<String>),
    SetPlanMode(bool),
    SetApprovals(ApprovalMode),
    SetNetwork(NetworkMode),
    Mount(SharedPath),
    Unmount(PathBuf),
    ListTemporaryFiles,
    SaveDraft(String),
    /// Queues a task that asks its agent for a summary. The reply is `Submitted`, or if a session that is to be
    /// closed has nothing to sum up, `Done`.
    SumUp(AfterSummary, Environment),
    /// Queues its agent's own command for compacting the conversation.
    Compact(Environment),
    /// The hand-over that its next prompt will carry, as `Text`.
    ShowHandover,
    /// Replaces that hand-over, and lets a held queue go on.
    CorrectHandover(String, Environment),
}

impl SessionOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Show
            | Self::SaveDraft(_)
            | Self::ShowHandover
            | Self::ListTemporaryFiles
            | Self::ListComments => false,
            Self::Stop
            | Self::MarkRead
            | Self::MarkReviewed
            | Self::Comment(_)
            | Self::Rename(_)
            | Self::Archive(_)
            | Self::Remove
            | Self::SetModel(_)
            | Self::SetEffort(_)
            | Self::SetPlanMode(_)
            | Self::SetApprovals(_)
            | Self::SetNetwork(_)
            | Self::Mount(_)
            | Self::Unmount(_)
            | Self::SumUp(..)
            | Self::Compact(_)
            | Self::CorrectHandover(..) => true,
        }
    }
}

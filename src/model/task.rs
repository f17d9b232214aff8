//! One prompt for a session, from the queue to its end.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ImageId, Problem, Reason, Sender, SessionId, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub session: SessionId,
    #[serde(flatten)]
    pub prompt: Prompt,
    pub state: TaskState,
    pub reason: Option<Reason>,
    /// Lower goes first, across all sessions.
    pub position: i64,
    /// The agent took the prompt into its conversation, so resuming need not repeat it.
    pub delivered: bool,
    /// It was meant for a turn that could not take it in.
    pub steer: bool,
    /// It only tells the agent to carry on with this task.
    pub resumes: Option<TaskId>,
    /// It asks for a summary, and this follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequel: Option<Sequel>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    Close,
    /// A fresh conversation begins from the summary.
    Rollover,
    /// The same, but the queue is held until the operator has seen the summary.
    HeldRollover,
}

impl Task {
    /// Sorts as things happen: what has ended, what runs, and then the queue.
    pub fn running_order(&self) -> impl Ord + use<> {
        match self.state {
            TaskState::Queued => (2, self.position),
            TaskState::Running => (1, self.id.0),
            _ => (0, self.id.0),
        }
    }

    /// With only as much of the prompt as a list can show.
    pub fn abridged(&self) -> Self {
        let mut task = self.clone();
        task.prompt.text = self.prompt.text[..self.prompt.text.floor_char_boundary(400)].into();
        task
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    #[serde(rename = "prompt")]
    pub text: Arc<str>,
    pub images: Vec<Attachment>,
    /// None is the operator.
    pub from: Option<Sender>,
}

impl Prompt {
    /// Its start, behind the name of a teammate who sent it.
    pub fn labelled(&self) -> String {
        let start = &self.text[..self.text.floor_char_boundary(4000)];
        self.from.as_ref().map_or_else(|| start.to_owned(), |from| format!("from {}: {start}", from.role))
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self { text: text.into(), images: Vec::new(), from: None }
    }
}

/// Names an image in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub id: ImageId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
    Interrupted,
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Failed(Problem),
    Cancelled,
    /// Carries a problem when the operator did not ask for it.
    Interrupted(Option<Problem>),
}

impl Outcome {
    pub fn task_state(&self) -> TaskState {
        match self {
            Self::Done => TaskState::Done,
            Self::Failed(_) => TaskState::Failed,
            Self::Cancelled => TaskState::Cancelled,
            Self::Interrupted(_) => TaskState::Interrupted,
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) | Self::Interrupted(Some(problem)) => Some(problem),
            _ => None,
        }
    }
}

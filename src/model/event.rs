//! The one event model onto which every agent is mapped.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Action, ApprovalId, ApprovalKind, Block, CallId, Class, Decider, FileDiff, Reason, Resolution, Seq,
    SessionId, TaskId, TaskState, TurnId, Usage, chat::Via, limits, text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: Seq,
    pub at: Timestamp,
    pub session: SessionId,
    pub turn: Option<TurnId>,
    pub task: Option<TaskId>,
    pub by: Actor,
    /// The call that started the sub-agent from which this comes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<CallId>,
    #[serde(flatten)]
    pub body: EventBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Operator,
    Agent,
    Pilothouse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventBody {
    Prompt {
        text: String,
        images: Vec<String>,
        steer: bool,
        /// The role of the teammate who sent it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        via: Option<Box<Via>>,
    },
    Message {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        call: CallId,
        #[serde(flatten)]
        action: Action,
    },
    ToolResult(ToolResult),
    FileChange {
        /// None if it was only found at the end of the turn.
        call: Option<CallId>,
        #[serde(flatten)]
        file: FileDiff,
        /// What the diff does not show, such as that the change cannot be undone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        runs_outside: bool,
    },
    /// A proposal in prose, a checklist, or both.
    Plan {
        text: String,
        steps: Vec<PlanStep>,
    },
    ApprovalRequested {
        approval: ApprovalId,
        call: Option<CallId>,
        kind: ApprovalKind,
        summary: String,
        reason: String,
    },
    ApprovalResolved {
        approval: ApprovalId,
        call: Option<CallId>,
        resolution: Resolution,
        text: Option<String>,
        decider: Decider,
    },
    /// A decision that was made without a person.
    Decision {
        call: Option<CallId>,
        summary: String,
        class: Option<Class>,
        reason: String,
        resolution: Resolution,
        decider: Decider,
    },
    Usage(Usage),
    /// The agent will try its model again by itself.
    Retry {
        reason: Reason,
        text: String,
    },
    Error {
        reason: Reason,
        text: String,
    },
    Notice {
        level: Level,
        text: String,
    },
    ThreadStarted {
        thread: String,
    },
    /// A new conversation begins here, with this text. `from` is a profile, or for a fork a session.
    Handover {
        from: String,
        to: String,
        text: String,
    },
    /// What the agent was given beside its prompt.
    Context {
        blocks: Vec<Block>,
    },
    /// The session's next task cannot start, or cannot go on.
    TaskHeld {
        reason: Reason,
        text: String,
        until: Option<Timestamp>,
    },
    TaskEnded {
        state: TaskState,
        reason: Option<Reason>,
    },
    /// A line from the agent that was not understood.
    Unknown {
        raw: String,
    },
}

impl EventBody {
    pub fn prompt(text: String) -> Self {
        Self::Prompt { text, images: Vec::new(), steer: false, from: None, via: None }
    }

    pub fn info(text: impl Into<String>) -> Self {
        Self::Notice { level: Level::Info, text: text.into() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self::Notice { level: Level::Warning, text: text.into() }
    }

    /// An edit as the agent itself tells of it.
    pub fn edited(call: &CallId, file: FileDiff) -> Self {
        Self::FileChange { call: Some(call.clone()), file, note: None, runs_outside: false }
    }

    /// Replaces an event that is still too large after clipping by the clipped text of its JSON.
    pub fn bound(&mut self) {
        if let Some(raw) = serde_json::to_string(self).ok().filter(|raw| raw.len() > limits::RECORD) {
            *self = Self::Unknown { raw };
            self.clip();
        }
    }

    /// Calls `change` with each part that is free text.
    pub fn each_text(&mut self, change: &impl Fn(&mut String)) {
        match self {
            Self::ToolCall { action, .. } => action.each_text(change),
            Self::FileChange { file, .. } => change(&mut file.diff),
            Self::Plan { text, steps } => {
                steps.iter_mut().map(|step| &mut step.text).chain([text]).for_each(change)
            }
            Self::ApprovalRequested { summary, reason, .. } | Self::Decision { summary, reason, .. } => {
                [summary, reason].into_iter().for_each(change)
            }
            Self::ApprovalResolved { text, .. } => text.iter_mut().for_each(change),
            Self::Prompt { text, .. }
            | Self::Message { text }
            | Self::Reasoning { text }
            | Self::ToolResult(ToolResult { output: text, .. })
            | Self::Retry { text, .. }
            | Self::Error { text, .. }
            | Self::Notice { text, .. }
            | Self::Handover { text, .. }
            | Self::TaskHeld { text, .. }
            | Self::Unknown { raw: text } => change(text),
            // Context is the user's memory, and is read back to tell what the agent has been given.
            Self::Context { .. } | Self::Usage(_) | Self::ThreadStarted { .. } | Self::TaskEnded { .. } => {}
        }
    }

    pub fn clip(&mut self) {
        match self {
            Self::Message { text } | Self::Reasoning { text } | Self::Plan { text, .. } => {
                text::clip(text, limits::TEXT);
            }
            Self::ToolCall { action, .. } => action.clip(),
            Self::FileChange { file, .. } => text::clip(&mut file.diff, limits::TEXT),
            Self::ToolResult(ToolResult { output: text, .. })
            | Self::Retry { text, .. }
            | Self::Error { text, .. }
            | Self::Notice { text, .. }
            | Self::TaskHeld { text, .. }
            | Self::Unknown { raw: text } => text::clip(text, limits::OUTPUT),
            Self::Prompt { .. }
            | Self::ApprovalRequested { .. }
            | Self::ApprovalResolved { .. }
            | Self::Decision { .. }
            | Self::Usage(_)
            | Self::ThreadStarted { .. }
            | Self::Handover { .. }
            | Self::Context { .. }
            | Self::TaskEnded { .. } => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call: CallId,
    pub status: ToolStatus,
    pub output: String,
    pub exit_code: Option<i32>,
}

impl ToolResult {
    pub fn bare(call: CallId, status: ToolStatus) -> Self {
        Self { call, status, output: String::new(), exit_code: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Failed,
    Denied,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    /// The aliases are the agents' own spellings.
    #[serde(alias = "content", alias = "step")]
    pub text: String,
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[serde(alias = "inProgress")]
    InProgress,
    Completed,
    #[serde(other)]
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
}

/// More text of something unfinished. It is shown and never stored: the event that follows has all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    pub stream: Stream,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Reasoning,
    Message,
    Output(CallId),
}

/// The text of all that a session is in the middle of saying.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfinished(Vec<Delta>);

impl Unfinished {
    pub fn text(&self, stream: &Stream) -> Option<&str> {
        self.0.iter().find(|part| part.stream == *stream).map(|part| part.text.as_str())
    }

    /// Keeps the end of each stream, up to the limit on output.
    pub fn extend(&mut self, delta: &Delta) {
        match self.0.iter_mut().find(|part| part.stream == delta.stream) {
            None => self.0.push(delta.clone()),
            Some(Delta { text, .. }) => {
                text.push_str(&delta.text);
                text.drain(..text.ceil_char_boundary(text.len().saturating_sub(limits::OUTPUT)));
            }
        }
    }

    /// Forgets what `event` completes or makes obsolete.
    pub fn settle(&mut self, event: &Event) {
        let own = event.parent.is_none();
        self.0.retain(|part| match (&event.body, &part.stream) {
            (EventBody::ToolResult(result), Stream::Output(call)) => result.call != *call,
            (_, Stream::Output(_)) => true,
            (EventBody::Reasoning { .. }, Stream::Reasoning) => !own,
            (EventBody::Message { .. } | EventBody::Plan { .. } | EventBody::Retry { .. }, _) => !own,
            (EventBody::TaskEnded { .. }, _) => event.turn.is_none(),
            (EventBody::TaskHeld { .. }, _) => false,
            _ => true,
        });
    }
}

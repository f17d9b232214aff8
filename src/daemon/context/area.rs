//! What an area is to the loop, and how areas learn of each other.

use std::{any::Any, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;

use super::{Context, Turn};
use crate::{
    agent::AskId,
    daemon::runner::launch::Launch,
    model::{
        Allowance, Answer, CallId, Decider, Destination, Event, Outcome, Question, Relocation, SessionId,
        Subject, Task, TaskId, TeamId, chat::ChatThread,
    },
    protocol::Update,
};

/// An area is taken out of the context while it works. It asks only for areas below it, so it never finds one
/// missing.
pub(super) const IN_PLACE: &str = "each area is registered, and imports between areas run one way";

pub trait Area: Any {
    /// An error is logged, and the other areas still get the notification.
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()>;

    /// What a new watcher of the board gets from it.
    fn board(&self, _cx: &Context) -> Vec<Update> {
        Vec::new()
    }

    /// When, by the wall clock, it next needs a [`Notification::Tick`].
    fn alarm(&self) -> Option<Timestamp> {
        None
    }

    fn adjust_launch(&self, _launch: &mut Launch) {}
}

pub enum Notification {
    /// The daemon has started. What the last one has cut off can be cleared up.
    Started,
    /// Comes at the end of each step of the loop.
    Tick(Timestamp),
    /// Tasks are about to start, where they can.
    Scheduling,
    SessionCreated(SessionId, Allowance),
    SessionArchived(SessionId),
    /// The session and its tasks still exist while this is delivered.
    SessionRemoved(SessionId),
    /// The session was stopped while it had no process.
    SessionStopped(SessionId),
    /// The session's machine has taken a step, and its state is up to date.
    Stepped(SessionId),
    /// A mode or a rule has changed.
    PolicyChanged,
    ProfileRenamed {
        from: String,
        to: String,
    },
    ProjectMoved(Relocation),
    TeamStarted(TeamId, Allowance),
    TeamRemoved(TeamId),
    /// An event was added to a session's transcript.
    Recorded(Arc<Event>),
    /// The session's agent is about to run a tool, or to make a further request.
    Acting(SessionId),
    Asked {
        session: SessionId,
        ask: AskId,
        call: Option<CallId>,
        subject: Subject,
    },
    Withdrawn(SessionId, AskId),
    /// A card for connections to this place has had its answer.
    ConnectionAnswered {
        session: SessionId,
        destination: Destination,
        answer: Answer,
        decider: Decider,
    },
    /// The agent has asked questions, and does not wait for the answer.
    Questions(SessionId, Vec<Question>),
    TaskStarted(SessionId),
    TaskHeld {
        session: SessionId,
        task: Option<TaskId>,
        cause: String,
    },
    /// No turn is named if the process ended outside one.
    TurnEnded {
        session: SessionId,
        turn: Option<Turn>,
        outcome: Outcome,
    },
    /// The session has its new state. No task is named for work that the agent began by itself.
    TaskEnded {
        session: SessionId,
        task: Option<Box<Task>>,
        outcome: Outcome,
        said: Option<String>,
    },
    /// An undo, a redo or a landing has changed the session's files.
    WorkChanged(SessionId),
    /// The session's work has moved a branch of the project, or was taken back from one.
    Landed(SessionId),
    /// A schedule's run could not start.
    RunFailed {
        report_to: ChatThread,
        text: String,
    },
}

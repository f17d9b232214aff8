//! Schedules, and the requests about them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NewSession;
use crate::model::{
    Environment, ScheduleId, SessionId, SessionRef, TaskId, TaskOptions, Timing, Zone, chat::ChatThread, text,
};

/// A schedule is named by its id or its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleOp {
    List,
    Add(Box<NewSchedule>),
    Show(String),
    Edit(String, ScheduleEdit),
    Pause(String),
    /// With the variables that its runs have from now on.
    Resume(String, Environment),
    /// Runs it now, beside its own times. The reply is `Submitted`.
    Run(String),
    Remove(String),
}

impl ScheduleOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::List | Self::Show(_) => false,
            Self::Add(_)
            | Self::Edit(..)
            | Self::Pause(_)
            | Self::Resume(..)
            | Self::Run(_)
            | Self::Remove(_) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewSchedule {
    pub name: Option<String>,
    pub timing: Timing,
    pub zone: Zone,
    pub missed: Missed,
    pub to: Recipient<SessionRef>,
    pub prompt: String,
    pub options: TaskOptions,
    pub report: Option<ChatThread>,
    pub environment: Environment,
}

/// A change to a schedule. A field that is None stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScheduleEdit {
    pub timing: Option<Timing>,
    pub zone: Option<Zone>,
    pub missed: Option<Missed>,
    pub prompt: Option<String>,
}

/// Where each run goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient<S = SessionId> {
    NewSession(Box<NewSession>),
    Session(S),
}

/// What becomes of the runs whose time came while the daemon was not running, or the machine slept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Missed {
    /// One run makes up for them all
    #[default]
    Once,
    /// A run that is over five minutes late is left out
    Skip,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub name: String,
    #[serde(flatten)]
    pub timing: Timing,
    pub zone: Zone,
    pub missed: Missed,
    #[serde(flatten)]
    pub to: Recipient,
    pub prompt: Arc<str>,
    #[serde(flatten)]
    pub options: TaskOptions,
    /// The thread that hears of its runs, and of what they ask.
    pub report: Option<ChatThread>,
    pub paused: bool,
    /// None while it is paused, and once its last time has passed.
    pub next_at: Option<Timestamp>,
    pub runs: u32,
    pub last_run: Option<ScheduledRun>,
    /// The latest time at which it was due and did not run.
    pub last_skip: Option<ScheduledRun>,
    pub created_at: Timestamp,
}

impl Schedule {
    /// A copy with only as much of the prompt as a list can show.
    pub fn abridged(&self) -> Self {
        Self { prompt: self.prompt[..self.prompt.floor_char_boundary(400)].into(), ..self.clone() }
    }

    pub fn next(&self) -> String {
        self.next_at.map_or_else(|| if self.paused { "paused" } else { "never" }.to_owned(), text::soon)
    }

    /// The later of its last run and its last skip.
    pub fn latest(&self) -> Option<&ScheduledRun> {
        self.last_run.iter().chain(&self.last_skip).max_by_key(|run| run.at)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledRun {
    /// When it began, or was left out, or came to its result.
    pub at: Timestamp,
    pub result: RunResult,
    pub session: Option<SessionId>,
    pub task: Option<TaskId>,
    /// Why there was no task.
    pub detail: Option<String>,
}

impl ScheduledRun {
    pub fn describe(&self) -> String {
        format!("{} {}", text::soon(self.at), self.result)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunResult {
    /// Its task has not ended.
    Started,
    Done,
    Silent,
    Failed,
    Cancelled,
    Interrupted,
    /// The run before had not ended.
    Skipped,
    Missed,
}

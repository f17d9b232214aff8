//! One prompt for a session, from the queue to its end.

use anyhow::ensure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Problem, Prompt, Reason, ScheduleId, SessionId, TaskId, Usage, limits, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub session: SessionId,
    #[serde(flatten)]
    pub prompt: Prompt,
    pub state: TaskState,
    /// Why it failed, or while it is queued, why it is held.
    pub reason: Option<Reason>,
    /// What `reason` means here, and what to do next.
    pub detail: Option<String>,
    #[serde(flatten)]
    pub options: TaskOptions,
    /// The tasks in `options.after` that are not done.
    #[serde(default)]
    pub waits_for: Vec<TaskId>,
    /// The task up its chain that has ended without being done.
    pub held_by: Option<TaskId>,
    pub held_at: Option<Timestamp>,
    /// When its hold ends by itself.
    pub resumes_at: Option<Timestamp>,
    #[serde(flatten)]
    pub progress: Progress,
    /// The schedule of which it is a run.
    pub schedule: Option<ScheduleId>,
    /// It is a scheduled run that had nothing to report.
    #[serde(default)]
    pub silent: bool,
    /// Lower goes first among tasks of one priority, across all sessions.
    pub position: i64,
    /// The agent took the prompt into its conversation, so resuming need not repeat it.
    pub delivered: bool,
    /// It was meant for a turn that could not take it in.
    pub steer: bool,
    /// The task with which this one only tells the agent to carry on.
    pub resumes: Option<TaskId>,
    /// The task that has taken its place, by a retry or a resume.
    #[serde(rename = "heir")]
    pub successor: Option<TaskId>,
    /// For a task that asks for a summary, what happens afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequel: Option<AfterSummary>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterSummary {
    Close,
    /// A fresh conversation begins from the summary.
    Rollover,
    /// Like `Rollover`, but the queue is held until the operator has seen the summary.
    HeldRollover,
}

/// What the operator asks of a task, beside its prompt. What is left open comes from the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOptions {
    /// It starts once all these are done.
    pub after: Vec<TaskId>,
    pub priority: Priority,
    /// The limit on working time, over all its turns.
    pub time_limit_seconds: Option<u32>,
    /// How often it is retried after a transient failure.
    pub retries: Option<u32>,
    /// It is done only once this command succeeds.
    pub check: Option<String>,
    /// How often a failed check goes back to the agent.
    pub check_rounds: Option<u32>,
}

impl TaskOptions {
    pub fn check_limits(&self) -> anyhow::Result<()> {
        limits::check_parents(self.after.len())?;
        if let Some(check) = &self.check {
            ensure!(!check.trim().is_empty(), "the check is empty");
            ensure!(
                check.len() <= limits::CHECK,
                "a check has at most {} KiB; put it in a script",
                limits::CHECK / limits::KIB
            );
        }
        ensure!(
            self.retries.max(self.check_rounds).is_none_or(|count| count <= limits::ATTEMPTS),
            "a task has at most {} retries, and as many rounds of its check",
            limits::ATTEMPTS
        );
        Ok(())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

/// What has come of a task's turns so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub turns: u32,
    /// When the latest turn began.
    pub turn_at: Option<Timestamp>,
    pub retried: u32,
    /// How often it was paused for a rate limit or a budget.
    pub pauses: u32,
    /// The profiles that it has left for their fallbacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_profiles: Vec<String>,
    pub checks_failed: u32,
    pub worked_ms: u64,
    pub usage: Usage,
    pub changed_files: bool,
    /// The start of the agent's last message.
    pub said: Option<String>,
    /// What its next turn begins with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
}

/// Sorts as things happen: what has ended, what runs, and then the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    stage: u8,
    priority: Priority,
    position: i64,
    pub task: TaskId,
}

impl Rank {
    const fn first_of(stage: u8) -> Self {
        Self { stage, priority: Priority::High, position: i64::MIN, task: TaskId(0) }
    }

    pub const FIRST_QUEUED: Self = Self::first_of(2);
}

impl Task {
    pub fn new(id: TaskId, session: SessionId, prompt: Prompt) -> Self {
        Self {
            id,
            session,
            prompt,
            state: TaskState::Queued,
            reason: None,
            detail: None,
            options: TaskOptions::default(),
            waits_for: Vec::new(),
            held_by: None,
            held_at: None,
            resumes_at: None,
            progress: Progress::default(),
            schedule: None,
            silent: false,
            position: 0,
            delivered: false,
            steer: false,
            resumes: None,
            successor: None,
            sequel: None,
            created_at: Timestamp::now(),
            ended_at: None,
        }
    }

    pub fn rank(&self) -> Rank {
        let task = self.id;
        match self.state {
            TaskState::Queued => {
                Rank { priority: self.options.priority, position: self.position, task, ..Rank::FIRST_QUEUED }
            }
            TaskState::Running => Rank { task, ..Rank::first_of(1) },
            _ => Rank { task, ..Rank::first_of(0) },
        }
    }

    /// Nothing of its own keeps it from starting.
    pub fn is_ready(&self) -> bool {
        self.reason.is_none() && self.waits_for.is_empty()
    }

    pub fn hold(&mut self, problem: Problem, until: Option<Timestamp>) {
        (self.reason, self.detail) = (Some(problem.reason), Some(problem.detail));
        (self.held_at, self.resumes_at) = (Some(Timestamp::now()), until);
    }

    pub fn clear_hold(&mut self) {
        (self.reason, self.detail, self.held_by, self.held_at, self.resumes_at) = Default::default();
    }

    /// How it stands, in a few words.
    pub fn standing(&self) -> String {
        let parents =
            || text::fit(&Vec::from_iter(self.waits_for.iter().map(TaskId::to_string)).join(" "), 16);
        match (self.state, self.reason, self.held_by, self.resumes_at) {
            (TaskState::Queued, _, Some(root), _) => format!("held by {root}"),
            (TaskState::Queued, Some(reason), _, Some(at)) => format!("{reason}, until {}", text::soon(at)),
            (TaskState::Queued, Some(reason), ..) => format!("held ({reason})"),
            (TaskState::Queued, ..) if !self.waits_for.is_empty() => {
                format!("after {}", parents().trim_end())
            }
            (TaskState::Done, ..) if self.silent => "done (silent)".to_owned(),
            (state, Some(reason), ..) => format!("{state} ({reason})"),
            (state, None, ..) => state.to_string(),
        }
    }

    /// A copy with only as much of its texts as a list can show.
    pub fn abridged(&self) -> Self {
        let mut task = self.clone();
        task.prompt.text = self.prompt.text[..self.prompt.text.floor_char_boundary(400)].into();
        if let Some(check) = &mut task.options.check {
            check.truncate(check.floor_char_boundary(200));
        }
        task.progress.follow_up = None;
        task
    }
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

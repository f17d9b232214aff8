//! The signs and the words for how a session or a task stands.

use crate::{
    config::theme::Role,
    model::{Reason, Session, SessionState, Stage, Task, TaskState, text},
};

/// A reason in a word or two.
fn problem(reason: Reason) -> &'static str {
    match reason {
        Reason::Missing => "missing",
        Reason::Auth => "log in",
        Reason::RateLimit => "rate limit",
        Reason::Refusal => "refused",
        Reason::Model => "no model",
        Reason::Quota => "no credit",
        Reason::OutputLimit => "too long",
        Reason::ContextLimit => "no room",
        Reason::Api => "API error",
        Reason::Crash => "crashed",
        Reason::Silent => "silent",
        Reason::ThreadLost => "lost",
        Reason::Ungated => "ungated",
        Reason::Workspace => "no folder",
        Reason::Settings => "settings",
        Reason::Sandbox => "no sandbox",
        Reason::Daemon => "cut off",
        Reason::Agent => "failed",
        Reason::Dependency => "held",
        Reason::Check => "check fails",
        Reason::TimeLimit => "time is up",
        Reason::Budget => "budget",
    }
}

/// A session's sign, and its state in a word or two.
pub fn of_session(session: &Session, has_queue: bool, now: jiff::Timestamp) -> (&'static str, Role, String) {
    let stage = Stage::of(session);
    match (session.state, session.reason.map(problem)) {
        _ if stage == Stage::Landed => ("✓", Role::Success, "landed".into()),
        _ if stage == Stage::PullRequest => ("↑", Role::Accent, "pull request".into()),
        (SessionState::Waiting, _) => ("▲", Role::Attention, "needs you".into()),
        (SessionState::Failed, problem) => ("✗", Role::Error, problem.unwrap_or("failed").into()),
        (SessionState::Running, Some(problem)) => ("!", Role::Attention, problem.into()),
        (SessionState::Running, None) => {
            let seconds = now.duration_since(session.active_at).as_secs();
            ("●", Role::Accent, text::duration(jiff::SignedDuration::from_secs(seconds)))
        }
        (SessionState::Stopped, Some(problem)) => ("■", Role::Attention, problem.into()),
        (SessionState::Stopped, None) => ("■", Role::Muted, "stopped".into()),
        (SessionState::Idle, Some(problem)) => ("◌", Role::Attention, problem.into()),
        (SessionState::Idle, _) if has_queue || stage == Stage::Queued => ("◌", Role::Muted, "queued".into()),
        _ if stage == Stage::Conflict => ("✗", Role::Attention, "conflict".into()),
        _ if stage == Stage::ToReview => ("◆", Role::Accent, "to review".into()),
        (SessionState::Idle, _) => ("○", Role::Muted, "idle".into()),
    }
}

/// A task's state in a word or two.
pub fn task_state(task: &Task, session: &Session) -> String {
    match (task.reason, task.waits_for.as_slice()) {
        _ if task.silent => "silent".to_owned(),
        _ if task.state != TaskState::Queued => task.state.to_string(),
        _ if session.state.holds_queue() => "held".to_owned(),
        (Some(reason), _) => problem(reason).to_owned(),
        (None, []) => task.state.to_string(),
        (None, [parent]) => format!("after {parent}"),
        (None, parents) => format!("after {}…", parents[0]),
    }
}

pub fn of_task(task: &Task, session: &Session) -> (&'static str, Role, String) {
    let (sign, role) = match task.state {
        TaskState::Running if session.state == SessionState::Waiting => {
            return ("▲", Role::Attention, "needs you".into());
        }
        TaskState::Running => ("●", Role::Accent),
        TaskState::Queued if task.reason.is_some() || session.state.holds_queue() => ("◌", Role::Attention),
        TaskState::Queued => ("◌", Role::Text),
        TaskState::Done => ("✓", Role::Success),
        TaskState::Failed => ("✗", Role::Error),
        TaskState::Cancelled | TaskState::Interrupted => ("■", Role::Muted),
    };
    (sign, role, task_state(task, session))
}

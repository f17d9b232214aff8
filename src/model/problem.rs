//! Why a session or a task cannot go on.

use serde::{Deserialize, Serialize};

use super::{limits, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// The agent's program cannot be found or started.
    Missing,
    Auth,
    RateLimit,
    /// Any other fault of the model's service, or of the way to it.
    Api,
    Crash,
    Silent,
    /// The agent no longer has the conversation.
    ThreadLost,
    /// The agent would not promise to ask before it acts.
    Ungated,
    /// The session's folder is gone.
    Workspace,
    /// A file of Pilothouse's settings has a mistake.
    Settings,
    /// The session's sandbox cannot start, or no longer holds.
    Sandbox,
    /// The daemon ended during the turn.
    Daemon,
    /// The agent refused, or gave up, for a reason of its own.
    Agent,
    /// A task that it waits for has ended without being done.
    Dependency,
    /// The task's check still fails.
    Check,
    TimeLimit,
    Budget,
}

impl Reason {
    pub fn of_http_status(status: Option<u16>) -> Self {
        match status {
            Some(401 | 403) => Self::Auth,
            Some(429) => Self::RateLimit,
            _ => Self::Api,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub detail: String,
    /// The same request may well succeed later.
    pub is_passing: bool,
}

impl Problem {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        let mut detail = detail.into();
        text::clip(&mut detail, 4 * limits::KIB);
        Self { reason, detail, is_passing: false }
    }

    /// For a request to the model that failed with this status, or with none. The rest of 4xx would fail again.
    pub fn of_request(reason: Reason, status: Option<u16>, detail: impl Into<String>) -> Self {
        let is_passing = reason == Reason::RateLimit
            || reason == Reason::Api && status.is_none_or(|status| status == 408 || status >= 500);
        Self { is_passing, ..Self::new(reason, detail) }
    }
}

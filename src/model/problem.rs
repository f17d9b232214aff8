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
    /// The model or its provider has declined the request.
    Refusal,
    /// The provider does not have the model.
    Model,
    /// The account has no credit left, or has reached its spending limit.
    Quota,
    /// A reply was longer than the model may write.
    OutputLimit,
    /// The conversation no longer fits the model.
    ContextLimit,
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
            Some(402) => Self::Quota,
            Some(429) => Self::RateLimit,
            _ => Self::Api,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

    pub fn passing(reason: Reason, detail: impl Into<String>) -> Self {
        Self { is_passing: true, ..Self::new(reason, detail) }
    }

    /// For a failed request to the model of which only the status is known. Without one, it is not retried.
    pub fn of_http_status(status: Option<u16>, detail: impl Into<String>) -> Self {
        let is_passing = matches!(status, Some(408 | 429 | 500..));
        Self { is_passing, ..Self::new(Reason::of_http_status(status), detail) }
    }
}

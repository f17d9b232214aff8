//! News for a person who may be looking elsewhere.

use serde::{Deserialize, Serialize};

use super::{PaneId, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    /// None for a pane, and for a schedule that could not start one.
    pub session: Option<SessionId>,
    /// The pane whose program has news.
    pub pane: Option<PaneId>,
    pub name: String,
    /// One safe line, which follows the name.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    Waiting,
    Finished,
    Failed,
    /// A budget or a rate limit has paused the work.
    Paused,
}

//! What a daemon asks of the monitor of an agent's sandbox, and what the monitor says unasked.

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::Spec;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The agent is about to act, so from now on a change may be its own.
    Work,
    /// Writes to these folders of the session's must fail, and those to all others work again.
    Freeze(Vec<PathBuf>),
    /// No call of the agent's runs.
    Rest,
    TurnEnded,
    /// Adds the mounts that the running sandbox lacks.
    Extend(Box<Spec>),
    /// Gives the home a folder of this name, for a tool's state.
    Provide(OsString),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Notice(String),
    /// More was set aside for review.
    Held,
}

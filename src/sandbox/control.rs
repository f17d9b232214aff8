//! What a daemon and the session host of its agent's sandbox say to each other, a line of JSON at a time.

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::Spec;

/// Each gets a [`Message::Done`] before the next is sent.
#[derive(Debug, Serialize, Deserialize)]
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
pub enum Message {
    Notice(String),
    /// More was set aside for review.
    Held,
    Done(Result<(), String>),
}

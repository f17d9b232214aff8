//! Requests about one task.

use serde::{Deserialize, Serialize};

use crate::model::{Environment, Priority, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOp {
    Show,
    Cancel,
    Retry(Environment),
    Move(Movement),
    Edit(String),
    /// Replaces the tasks that it waits for.
    After(Vec<TaskId>),
    Prioritise(Priority),
}

impl TaskOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Show => false,
            Self::Cancel
            | Self::Retry(_)
            | Self::Move(_)
            | Self::Edit(_)
            | Self::After(_)
            | Self::Prioritise(_) => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    Up,
    Down,
    First,
    Last,
}

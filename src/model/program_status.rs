//! What a program in a terminal says that it is doing (OSC 7501). Any program can forge it, so it is only shown.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramStatus {
    pub state: ProgramState,
    /// One safe line.
    pub message: Option<String>,
}

/// Those that matter most to the user come first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProgramState {
    Blocked,
    Error,
    Done,
    Working,
    Idle,
}

impl ProgramState {
    /// It stays after the program has ended, until the user has seen it.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Done | Self::Error)
    }
}

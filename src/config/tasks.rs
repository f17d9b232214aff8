//! The `[tasks]` table: the options of a task that was given none of its own.

use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, de};

use crate::model::limits;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TaskSettings {
    #[serde(deserialize_with = "attempts")]
    pub retries: u32,
    /// The pause before the first retry.
    pub retry_seconds: u32,
    #[serde(deserialize_with = "attempts")]
    pub check_rounds: u32,
    /// A check that takes longer has failed.
    pub check_seconds: NonZeroU32,
    /// How long a check waits for commands that the agent has left running.
    pub check_delay_seconds: u32,
    pub time_limit_seconds: Option<NonZeroU32>,
}

impl Default for TaskSettings {
    fn default() -> Self {
        let check_seconds = const { NonZeroU32::new(1800).expect("not zero") };
        Self {
            retries: 3,
            retry_seconds: 15,
            check_rounds: 3,
            check_seconds,
            check_delay_seconds: 300,
            time_limit_seconds: None,
        }
    }
}

pub(super) fn attempts<'de, D: Deserializer<'de>>(written: D) -> Result<u32, D::Error> {
    Some(u32::deserialize(written)?)
        .filter(|count| *count <= limits::ATTEMPTS)
        .ok_or_else(|| de::Error::custom(format!("it can be at most {}", limits::ATTEMPTS)))
}

//! A session's own checkout of a project, and where that starts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A clone of a project in which one session works alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    pub project: PathBuf,
    pub branch: String,
    /// None is the project's last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<StartPoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartPoint {
    Commit(String),
    /// All that these checkouts, or the project's own folder, hold when the first task begins.
    Work(Vec<PathBuf>),
}

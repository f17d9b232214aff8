//! What runs in a project's checkouts and panes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProjectCommands {
    pub project: PathBuf,
    /// The command that runs once in each new checkout.
    pub setup: Option<String>,
    /// What the lock files imply, until the operator has said whether it is to run.
    pub offered_setup: Option<String>,
    pub dev: Option<String>,
    /// Work lands only if this succeeds on it.
    pub check: Option<String>,
    /// The check that the project's file names, while the project is not trusted. Nothing lands then.
    pub untrusted_check: Option<String>,
    /// What the project's files imply, while no check is set.
    pub offered_check: Option<String>,
}

//! What an action would destroy, so that it can be checked against what undo covers.

use std::path::PathBuf;

use serde::Deserialize;

/// What an action would delete or overwrite.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// With all that is below it.
    pub path: PathBuf,
    /// A glob for the names below `path` that are affected, if not all are.
    pub names: Option<String>,
    /// Present for a program that names no path. It leaves the `.git` of other repositories alone.
    pub discards: Option<Discards>,
}

/// What a command throws away without naming it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Discards {
    /// Files that are not ignored.
    Changes,
    /// Ignored files too.
    Ignored,
    /// Branches, tags or stashes of the repository in which it runs.
    Refs,
    /// Commits that no ref leads to.
    History,
}

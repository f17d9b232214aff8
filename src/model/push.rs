//! A `git push` that the broker carries out for a sandbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the broker may carry out for a `git push` that was allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    /// The remote's address, as its settings spell it.
    pub address: String,
    pub is_push_url: bool,
    /// The top of the worktree in which the command runs.
    pub checkout: PathBuf,
    pub refs: Vec<PushedRefs>,
    /// The command forces or deletes.
    pub overwrites: bool,
}

/// Refs of a remote that a push may update.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PushedRefs {
    /// One ref, by its full name or by a short name that git accepts.
    Named(String),
    /// All refs whose full names have this prefix.
    Below(String),
    /// The branch that the checkout is on when it pushes, or its upstream.
    CurrentBranch,
}

impl PushedRefs {
    /// `current` has the full names for which [`Self::CurrentBranch`] stands.
    pub fn cover(&self, name: &str, current: &[String]) -> bool {
        match self {
            Self::Named(short) => ["", "refs/", "refs/heads/", "refs/tags/"]
                .iter()
                .any(|start| name.strip_prefix(start) == Some(short)),
            Self::Below(start) => name.starts_with(start),
            Self::CurrentBranch => current.iter().any(|own| own == name),
        }
    }
}

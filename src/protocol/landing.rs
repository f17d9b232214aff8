//! Requests about the merge queue, and their replies.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{ChangeSum, ChangedFile, Environment, LandOptions, SessionRef};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandRequest {
    pub sessions: Vec<SessionRef>,
    pub op: LandOp,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandOp {
    /// Answered at once, with `Landings`. A repetition with the same id changes nothing, also after a crash.
    Join {
        id: Uuid,
        options: Box<LandOptions>,
    },
    /// Answered with `Landings` once its one session has left the queue.
    Await,
    Cancel,
    /// Takes back landings that are not pushed.
    Undo,
    /// What landing its one session would do.
    Preview(Box<LandOptions>),
}

impl LandOp {
    pub fn join(options: LandOptions) -> Self {
        Self::Join { id: Uuid::new_v4(), options: options.into() }
    }

    pub fn changes_state(&self) -> bool {
        match self {
            Self::Join { .. } | Self::Cancel | Self::Undo => true,
            Self::Await | Self::Preview(_) => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandingPlan {
    pub onto: Option<String>,
    pub message: String,
    /// Newest first, each with its short id and its subject.
    pub commits: Vec<String>,
    /// The first few changed files.
    pub files: Vec<ChangedFile>,
    pub size: ChangeSum,
    pub check: Option<String>,
    /// What the project's files imply, while no check is set.
    pub offered_check: Option<String>,
    /// The user's hooks that will run.
    pub hooks: Vec<String>,
    /// Why the hooks cannot run.
    pub gate_warning: Option<String>,
    /// Why nothing can land.
    pub refusal: Option<String>,
    /// Warnings about the work.
    pub warnings: Vec<String>,
}

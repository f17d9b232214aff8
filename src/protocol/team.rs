//! Requests about teams.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Allowance, Environment, Team};

/// A team is named by its id or its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeamOp {
    Templates,
    List,
    Start(Box<NewTeam>),
    Show(String),
    Stop(String),
    Resume(String, Environment),
    /// Opens its window again.
    Open(String),
    /// Removes the team. Its sessions stay.
    Remove(String),
}

impl TeamOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Templates | Self::List | Self::Show(_) => false,
            Self::Start(_) | Self::Stop(_) | Self::Resume(..) | Self::Open(_) | Self::Remove(_) => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewTeam {
    pub template: String,
    pub goal: String,
    pub cwd: PathBuf,
    pub name: Option<String>,
    /// Profiles in the place of the template's, by role; one without a role plays all others.
    pub players: Vec<(Option<String>, String)>,
    pub trust: bool,
    /// The check for the first task of each member that starts.
    pub check: Option<String>,
    pub allowance: Allowance,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartedTeam {
    pub team: Team,
    pub warnings: Vec<String>,
}

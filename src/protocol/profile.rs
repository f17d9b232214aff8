//! Requests about profiles and their resources, and their replies. Keys are masked in every text.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ApprovalMode, Environment, MountPlan, NetworkMode, Offer, SandboxLevel};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileRequest {
    pub op: ProfileOp,
    /// The project in question, where one is.
    pub cwd: PathBuf,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileOp {
    Look(ProfileLook),
    Change(ProfileChange),
}

impl ProfileOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Look(_) => false,
            Self::Change(_) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileLook {
    List,
    Show(String),
    Tab {
        profile: String,
        tab: String,
    },
    Read(Part),
    /// Asks the provider that the profile has, or one of the library.
    Ask {
        profile: String,
        provider: Option<String>,
        question: ProfileProbe,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileProbe {
    Models,
    Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileChange {
    /// `set` holds `KEY=VALUE`s of the profile's file.
    Create {
        profile: String,
        agent: String,
        preset: Option<String>,
        set: Vec<String>,
    },
    Set {
        profile: String,
        set: Vec<String>,
    },
    /// Refused if the text no longer has the `version` that was read.
    Save {
        part: Part,
        version: Option<u32>,
        text: String,
    },
    Rename {
        profile: String,
        to: String,
    },
    Copy {
        profile: String,
        to: String,
    },
    Remove(String),
    Restore(String),
    Export {
        profile: String,
        to: PathBuf,
        credentials: bool,
    },
    Import {
        from: PathBuf,
        name: Option<String>,
    },
    Apply(Application),
    Unapply(Application),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Application {
    pub profile: String,
    pub kind: ResourceKind,
    pub resource: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ResourceKind {
    Provider,
    Mcp,
    Skill,
    Prompt,
    Hook,
}

/// A text that can be edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Library,
    /// Without a tab, the profile's own file.
    Profile {
        profile: String,
        tab: Option<String>,
        file: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Editable {
    pub part: Part,
    pub path: PathBuf,
    pub text: String,
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileList {
    pub profiles: Vec<ProfileSummary>,
    pub presets: Vec<Offer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProfileSummary {
    pub name: String,
    /// None if its file cannot be read.
    pub agent: Option<String>,
    pub description: String,
    /// It uses the user's own login and settings.
    pub implicit: bool,
    pub sandbox: Option<SandboxLevel>,
    /// The network mode of its new sessions. None if they have no sandbox.
    pub network: Option<NetworkMode>,
    pub approvals: Option<ApprovalMode>,
    pub model: Option<String>,
    pub grants: Vec<String>,
    pub isolate_project: bool,
    pub fully_gated: bool,
    pub tabs: Vec<String>,
    /// What keeps it from starting.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileDetails {
    #[serde(flatten)]
    pub summary: ProfileSummary,
    pub file: PathBuf,
    /// Holds the agent's settings, login and history.
    pub folder: Option<PathBuf>,
    pub applied: Vec<String>,
    /// The latest launches, oldest first.
    pub launches: Vec<LaunchRecord>,
    pub workspace: PathBuf,
    /// Empty without a sandbox.
    pub mounts: MountPlan,
    pub warnings: Vec<String>,
}

/// One run of the agent's own interface. Its arguments are not kept, since they may be secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub started_at: Timestamp,
    pub cwd: PathBuf,
    pub sandbox: SandboxLevel,
    pub ended_at: Option<Timestamp>,
    pub exit_code: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tab {
    pub name: String,
    /// What the library offers, and what is applied.
    pub resources: Vec<ResourceRow>,
    pub files: Vec<String>,
    /// What the agent's own file holds, and that file.
    pub text: String,
    pub path: Option<PathBuf>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceRow {
    pub name: String,
    pub applied: bool,
    pub source: String,
    pub detail: String,
}

//! How a project's folder is known again, and what the operator has chosen for it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ApprovalMode;

/// Identifies a folder: it survives a rename, and no copy shares it. It leaves out the device's number,
/// which can change with each boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FolderId {
    pub inode: u64,
    pub born: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Relocation {
    /// Where `path` is now.
    pub fn of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.from)
            .map_or(path.to_owned(), |below| self.to.join(below).components().collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub setup: Option<SetupAnswer>,
    pub dev: Option<String>,
    pub check: Option<CheckAnswer>,
    pub form: Option<FormChoices>,
}

/// Replaces the field of [`Preferences`] that has its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preference {
    Setup(Option<SetupAnswer>),
    Dev(Option<String>),
    Check(Option<CheckAnswer>),
    Form(FormChoices),
}

/// What work must pass before it lands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckAnswer {
    Nothing,
    Command(String),
}

/// What is to run in each new checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupAnswer {
    /// What the lock files imply, for the packages that the project has not installed.
    LockFile,
    /// Only what the project itself names.
    Nothing,
    Command(String),
}

/// What the cockpit's form last started a session with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FormChoices {
    pub profile: String,
    pub model: String,
    pub effort: String,
    pub approvals: Option<ApprovalMode>,
    pub plan_mode: bool,
    pub isolate: bool,
}

//! A prompt on its way to an agent, and the session that it goes to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{
    Allowance, ApprovalMode, Comment, Environment, FormChoices, NetworkMode, SandboxLevel, SessionRef,
    SetupAnswer, TaskOptions,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub target: Target,
    /// Only resuming, a review, an issue and a pull request can do without.
    pub text: Option<String>,
    pub images: Vec<ImageFile>,
    #[serde(default)]
    pub options: Box<TaskOptions>,
    pub environment: Environment,
}

/// A file of the client's machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageFile {
    pub path: PathBuf,
    /// The file's bytes in base64. Without them, the daemon reads the file at once.
    pub content: Option<String>,
}

impl From<PathBuf> for ImageFile {
    fn from(path: PathBuf) -> Self {
        Self { path, content: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    New(Box<NewSession>),
    /// Behind the session's other tasks.
    Send(SessionRef),
    /// Into the running turn; ahead of the queue if there is none.
    Steer(SessionRef),
    /// Ahead of the queue.
    Resume(SessionRef),
    /// As `Send`, and takes these comments off the session. Without a text, all its comments are sent.
    Review(SessionRef, Vec<Comment>),
}

impl Target {
    pub fn needs_prompt(&self) -> bool {
        match self {
            Self::New(new) => new.issue.is_none() && new.pull_request.is_none(),
            Self::Send(_) | Self::Steer(_) => true,
            Self::Resume(_) | Self::Review(..) => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewSession {
    /// An agent's name stands for its implicit profile.
    pub profile: Option<String>,
    pub cwd: PathBuf,
    pub name: Option<String>,
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    pub plan_mode: bool,
    /// None is the default.
    pub approvals: Option<ApprovalMode>,
    pub sandbox: Option<SandboxLevel>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<NetworkMode>,
    /// It works in a checkout of its own.
    pub isolate: bool,
    /// A session, a ref or `uncommitted`, where that checkout starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The issue that its first task is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
    /// The pull request on whose branch it works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
    /// More folders that its sandbox shows, for writing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add_dirs: Vec<PathBuf>,
    /// The operator's answer to whether the workspace is trusted, if one was given just now.
    pub trust: Option<bool>,
    /// The operator's answer about the set-up that was offered, if one was given just now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<SetupAnswer>,
    /// What the form is to begin with next time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember: Option<FormChoices>,
    #[serde(flatten)]
    pub allowance: Allowance,
}

//! An action, question or plan that waits for a person, and the answers to it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Action, ApprovalId, CallId, Class, Concern, Connection, GrantOffer, HostPattern, Need, Pattern,
    SessionId, SharedPath, TaskId, text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub session: SessionId,
    pub task: Option<TaskId>,
    pub call: Option<CallId>,
    pub at: Timestamp,
    pub kind: ApprovalKind,
    pub summary: String,
    /// None for a question or a plan.
    pub class: Option<Class>,
    /// Why a person is asked.
    pub reason: String,
    /// Every reason to ask, each with the part of the command that gives it.
    pub concerns: Vec<Concern>,
    /// The rules that would let it pass from now on; none if no rule could.
    pub always: Vec<Pattern>,
    pub cwd: PathBuf,
    pub sandboxed: bool,
    /// What it wants that the sandbox keeps from it.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// The hosts that the action may reach while it runs, once it is allowed.
    #[serde(default)]
    pub hosts: Vec<HostPattern>,
    /// A warning, if the action is known to change something that no checkpoint covers.
    pub caution: Option<String>,
    /// What the agent said just before.
    pub said: Option<String>,
    pub subject: Subject,
}

impl Approval {
    pub fn explain(&mut self, concerns: Vec<Concern>, always: Vec<Pattern>) {
        if let Some(first) = concerns.first() {
            self.reason.clone_from(&first.reason);
        }
        // An allow rule would only run it in the sandbox, where it fails.
        let works_inside = self.needs.iter().all(|need| need.brokered);
        (self.concerns, self.always) = (concerns, if works_inside { always } else { Vec::new() });
    }

    /// Calls `change` with each part that is free text. The spans of its concerns may no longer fit afterwards.
    pub fn each_text(&mut self, change: &impl Fn(&mut String)) {
        [&mut self.summary, &mut self.reason].into_iter().chain(&mut self.said).for_each(change);
        match &mut self.subject {
            Subject::Action(action) => action.each_text(change),
            Subject::Plan(plan) => change(plan),
            Subject::Questions(all) => all.iter_mut().for_each(|one| change(&mut one.question)),
            Subject::Connection(_) | Subject::Mount(_) => {}
        }
        self.always.retain(|pattern| {
            let mut written = pattern.to_string();
            change(&mut written);
            written == pattern.to_string()
        });
    }

    /// Whether one answer can do for both: they ask for the same, or the same rules would allow them.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same = match &self.subject {
            Subject::Action(Action::Command { .. }) => self.summary == other.summary,
            subject => *subject == other.subject,
        };
        self.class.is_some()
            && self.kind != ApprovalKind::Mount
            && (self.kind, self.class, self.sandboxed) == (other.kind, other.class, other.sandboxed)
            && match self.always.is_empty() {
                true => is_same && self.kind != ApprovalKind::Edit,
                false => self.always == other.always,
            }
    }

    /// A sentence that names the hosts which are allowed with the action, if any are.
    pub fn reach(&self) -> Option<String> {
        let hosts = Vec::from_iter(self.hosts.iter().map(HostPattern::to_string));
        (!hosts.is_empty()).then(|| format!("While it runs, it may connect to {}.", hosts.join(", ")))
    }

    pub fn can_run_outside(&self) -> bool {
        self.sandboxed && self.kind == ApprovalKind::Command
    }

    pub fn mounts(&self) -> impl Iterator<Item = &SharedPath> {
        self.needs.iter().filter_map(|need| need.mount.as_ref())
    }

    pub fn grants(&self) -> impl Iterator<Item = &GrantOffer> {
        self.needs.iter().filter_map(|need| need.grant.as_ref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalKind {
    Command,
    Edit,
    Read,
    Mcp,
    Web,
    Tool,
    Question,
    Plan,
    Mount,
    Network,
}

impl ApprovalKind {
    /// The words that follow the session's name on a card.
    pub fn wording(self) -> &'static str {
        match self {
            Self::Command => "wants to run",
            Self::Edit => "wants to edit",
            Self::Read => "wants to read",
            Self::Mcp => "wants to call",
            Self::Web => "wants to look up",
            Self::Tool => "wants to use",
            Self::Question => "asks",
            Self::Plan => "has a plan",
            Self::Mount => "needs",
            Self::Network => "wants to connect to",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Action(Action),
    Questions(Vec<Question>),
    Plan(String),
    /// An action has failed because the sandbox does not show this path.
    Mount(SharedPath),
    Connection(Connection),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    #[serde(default)]
    pub options: Vec<Choice>,
    #[serde(default, alias = "multiSelect")]
    pub several: bool,
}

impl Question {
    pub fn among(question: String, labels: impl IntoIterator<Item = String>) -> Self {
        let options = labels.into_iter().map(|label| Choice { label, description: String::new() }).collect();
        Self { question, options, several: false }
    }

    pub fn wording(&self) -> String {
        format!(
            "{}{}",
            self.question,
            if self.several { " (one or more; type them with commas)" } else { "" }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
}

impl Subject {
    pub fn kind(&self) -> ApprovalKind {
        match self {
            Self::Action(Action::Command { .. } | Action::Check { .. }) => ApprovalKind::Command,
            Self::Action(Action::Edit { .. }) => ApprovalKind::Edit,
            Self::Action(Action::Read { .. }) => ApprovalKind::Read,
            Self::Action(Action::Mcp { .. }) => ApprovalKind::Mcp,
            Self::Action(Action::Web { .. } | Action::Search { .. }) => ApprovalKind::Web,
            Self::Action(Action::Subagent { .. } | Action::Tool { .. }) => ApprovalKind::Tool,
            Self::Questions(_) => ApprovalKind::Question,
            Self::Plan(_) => ApprovalKind::Plan,
            Self::Mount(_) => ApprovalKind::Mount,
            Self::Connection(_) => ApprovalKind::Network,
        }
    }

    /// The arguments of a tool call, whose summary gives only the tool's name.
    pub fn arguments(&self) -> Option<&str> {
        match self {
            Self::Action(Action::Mcp { arguments, .. } | Action::Tool { arguments, .. }) => Some(arguments),
            _ => None,
        }
    }

    pub fn summary(&self, workspace: &Path) -> String {
        match self {
            Self::Action(action) => action.summary(workspace),
            Self::Questions(all) => all.iter().map(|one| one.question.as_str()).collect::<Vec<_>>().join(" "),
            Self::Plan(plan) => text::one_line(plan, 200),
            Self::Mount(shared) => shared.describe(),
            Self::Connection(connection) => connection.summary(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Allow,
    Deny {
        message: Option<String>,
    },
    /// One for each question, in order.
    Replies(Vec<String>),
    /// Pilothouse runs the command, outside the sandbox.
    Outside,
    /// Like `Outside`, and the profile gets the grants that the approval offers.
    Grant,
    /// The sandbox shows the paths that the approval offers, and then it is allowed.
    Mount {
        /// The paths are shown to all sessions of the profile from now on.
        for_good: bool,
    },
    /// The result of running the command outside. The agent gets it as the message of a refusal.
    #[serde(skip)]
    Result(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    Allowed,
    #[strum(serialize = "allowed outside")]
    AllowedOutside,
    Denied,
    Answered,
    /// The agent stopped waiting.
    Withdrawn,
}

impl Answer {
    pub fn resolution(&self) -> Resolution {
        match self {
            Self::Allow | Self::Mount { .. } => Resolution::Allowed,
            Self::Outside | Self::Grant | Self::Result(_) => Resolution::AllowedOutside,
            Self::Deny { .. } => Resolution::Denied,
            Self::Replies(_) => Resolution::Answered,
        }
    }

    /// What the person wrote, if anything.
    pub fn words(&self) -> Option<String> {
        match self {
            Self::Allow | Self::Mount { .. } | Self::Outside | Self::Grant | Self::Result(_) => None,
            Self::Deny { message } => message.clone(),
            Self::Replies(replies) => Some(replies.join("; ")),
        }
    }
}

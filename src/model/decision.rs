//! One line of the audit log: what was asked, what came of it, and who or what decided.

use std::{fmt, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ApprovalId, ApprovalKind, ApprovalMode, Class, Pattern, Resolution, Rule, SandboxLevel, Seq, SessionId,
    TaskId, chat::Channel,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// The number of the event that records this decision.
    pub seq: Seq,
    pub at: Timestamp,
    pub session: SessionId,
    /// The session's name at the time.
    pub name: String,
    pub task: Option<TaskId>,
    /// None if it never waited for a person.
    pub approval: Option<ApprovalId>,
    pub kind: ApprovalKind,
    pub summary: String,
    /// None for a question or a plan.
    pub class: Option<Class>,
    pub reason: String,
    pub resolution: Resolution,
    #[serde(flatten)]
    pub decider: Decider,
    /// What the agent was told.
    pub text: Option<String>,
    pub mode: ApprovalMode,
    pub sandbox: SandboxLevel,
    /// The rules that its card has offered to a person, and the project for which.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub always: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Decider {
    Operator,
    /// Someone with the right to approve in that channel.
    Chat {
        channel: Channel,
        sender: String,
    },
    Rule {
        rules: Vec<Rule>,
    },
    Mode,
    /// Pilothouse itself decided, because of a limit or because the agent stopped waiting.
    Pilothouse,
}

impl Decider {
    pub fn is_a_person(&self) -> bool {
        matches!(self, Self::Operator | Self::Chat { .. })
    }
}

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("you"),
            Self::Chat { channel, sender } => write!(f, "{sender} through {channel}"),
            Self::Rule { rules } => {
                write!(f, "your rule: {}", rules.iter().map(Rule::to_string).collect::<Vec<_>>().join("; "))
            }
            Self::Mode => f.write_str("the session's mode"),
            Self::Pilothouse => f.write_str("Pilothouse"),
        }
    }
}

impl Decision {
    /// Who decided, in a word.
    pub fn by(&self) -> String {
        match self.decider {
            Decider::Rule { .. } => "rule".to_owned(),
            Decider::Chat { channel, .. } => channel.to_string(),
            Decider::Mode => self.mode.to_string(),
            Decider::Operator | Decider::Pilothouse => self.decider.to_string(),
        }
    }
}

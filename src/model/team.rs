//! Sessions with roles, and the messages between them.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{SessionId, TaskId, TeamId};

/// The name under which an agent knows our MCP server.
pub const OWN_SERVER: &str = "pilothouse";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub id: TeamId,
    pub name: String,
    pub template: String,
    /// The start of the goal.
    pub goal: String,
    pub cwd: PathBuf,
    pub members: Vec<Member>,
    /// Each member reaches the goal alone, and the work of only one is to land.
    #[serde(default)]
    pub is_race: bool,
    /// The longest chain of messages that a task of the operator's can set off.
    pub max_hops: u32,
    pub max_turns: u32,
    /// Tasks that members have given each other since the team was started or resumed.
    pub turns: u32,
    /// The latest messages, oldest first.
    pub messages: Vec<TeamMessage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub role: String,
    pub session: SessionId,
    /// A delegated task that was interrupted, and who waits for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owes: Option<(TaskId, Sender)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamMessage {
    pub at: Timestamp,
    pub from: String,
    pub to: String,
    pub kind: MessageKind,
    /// None if a limit kept it from being sent.
    pub task: Option<TaskId>,
    /// The start of the message.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageKind {
    Message,
    /// Its result goes back to the sender.
    Task,
    Result,
}

/// A call of one of the tools with which members reach each other.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeamCall {
    Teammates {},
    Message { to: String, text: String },
    Delegate { to: String, task: String },
    ReadDiff { of: String },
    TryTogether { of: Option<String> },
}

impl TeamCall {
    pub fn parse(tool: &str, arguments: serde_json::Value) -> serde_json::Result<Self> {
        Self::deserialize(serde_json::json!({tool: arguments}))
    }

    /// Whom the caller asks for what.
    pub fn wording(&self) -> String {
        match self {
            Self::Teammates {} => "looks at who is doing what".to_owned(),
            Self::Message { to, text } => format!("tells {to}: {text}"),
            Self::Delegate { to, task } => format!("asks {to}: {task}"),
            Self::ReadDiff { of } => format!("reads the changes of {of}"),
            Self::TryTogether { of } => {
                format!("tries the changes of {} together", of.as_deref().unwrap_or("all the others"))
            }
        }
    }
}

/// The teammate from whom a prompt comes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub session: SessionId,
    pub role: String,
    pub kind: MessageKind,
    pub hops: u32,
}

impl Sender {
    /// Stands before the text, which therefore is never taken for a slash command.
    pub fn heading(&self) -> String {
        let Self { role, kind, .. } = self;
        let more = if *kind == MessageKind::Task {
            " Your last message in this turn goes back as its result."
        } else {
            ""
        };
        format!("A {kind} from your teammate {role}, who is an agent and not the user.{more}")
    }
}

impl Team {
    pub fn role_of(&self, session: SessionId) -> Option<&str> {
        self.members.iter().find(|member| member.session == session).map(|member| member.role.as_str())
    }
}

//! Requests about chat channels, and how each of them stands.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Environment, SessionId, SessionRef,
    chat::{Channel, ChatThread},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelOp {
    /// Lists the channels as they stand. Every other request first takes in changes to the settings.
    Look,
    List,
    Add {
        channel: Channel,
        root: PathBuf,
        /// Further keys of its table, such as its token.
        values: Vec<(String, String)>,
        environment: Environment,
    },
    /// Connects at once, through the proxies of that shell. The reply comes when the outcome is known.
    Connect(Channel, Environment),
    Allow {
        channel: Channel,
        sender: String,
        approves: bool,
    },
    Revoke(Channel, String),
    /// Without a thread, the session is taken back.
    Hand(SessionRef, Option<ChatThread>),
}

impl ChannelOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Look | Self::List => false,
            Self::Add { .. } | Self::Connect(..) | Self::Allow { .. } | Self::Revoke(..) | Self::Hand(..) => {
                true
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelStatus {
    pub channel: Channel,
    pub state: Health,
    pub detail: Option<String>,
    /// Messages in its outbox.
    pub unsent: usize,
    pub senders: Vec<ChatMember>,
    /// The latest people who have written without the right to.
    pub strangers: Vec<Stranger>,
    /// The latest thread first.
    pub threads: Vec<ThreadRecord>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    #[strum(serialize = "connecting")]
    Connecting,
    #[strum(serialize = "up")]
    Up,
    #[strum(serialize = "retrying")]
    Retrying,
    #[strum(serialize = "needs a login")]
    NeedsLogin,
}

impl Health {
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Retrying | Self::NeedsLogin)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatMember {
    pub id: String,
    pub approves: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stranger {
    pub id: String,
    pub name: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadRecord {
    pub thread: ChatThread,
    /// Who wrote last, and when.
    pub name: String,
    pub at: Timestamp,
    /// The agent and the folder for its next session, if they were chosen.
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Filled in for a list; the session itself holds the link.
    #[serde(default)]
    pub session: Option<SessionId>,
}

/// The counts of channels that a cockpit shows in every view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelCounts {
    pub channels: usize,
    pub ailing: usize,
    pub strangers: usize,
}

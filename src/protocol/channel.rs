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
    /// As they stand, changing nothing. All others first take in what has changed in the settings.
    Look,
    List,
    Add {
        channel: Channel,
        root: PathBuf,
        /// Further keys of its table, such as its token.
        values: Vec<(String, String)>,
        environment: Environment,
    },
    /// At once, and through that shell's proxies. The reply comes when it is known what came of that.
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
    /// The latest that have written, and were not heard.
    pub strangers: Vec<Stranger>,
    /// The latest first.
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
    /// For its next session, where they were chosen.
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Filled in for a list; the session itself holds the link.
    #[serde(default)]
    pub session: Option<SessionId>,
}

/// What a cockpit shows of them everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelCounts {
    pub channels: usize,
    pub ailing: usize,
    pub strangers: usize,
}

//! Chat channels, their threads, and the messages that come in and go out.

use std::{fmt, ops::Range, str::FromStr};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ApprovalId, SessionId, text};

/// Begins a line with which an agent sends a file.
pub const ATTACH: &str = "Attach:";
const LONGEST_THREAD: usize = 200;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Channel {
    Feishu,
    Wechat,
    Telegram,
    Slack,
    Http,
}

impl Channel {
    /// Whether the service has cards: messages that can be edited later, and can have buttons.
    pub fn has_cards(self) -> bool {
        matches!(self, Self::Feishu | Self::Telegram | Self::Slack)
    }

    /// The settings without which it cannot connect.
    pub fn credentials(self) -> &'static [&'static str] {
        match self {
            Self::Feishu => &["app_id", "app_secret"],
            Self::Wechat => &[],
            Self::Telegram | Self::Http => &["token"],
            Self::Slack => &["token", "app_token"],
        }
    }

    pub fn has_styles(self) -> bool {
        self.has_cards()
    }

    pub fn shows_typing(self) -> bool {
        matches!(self, Self::Wechat | Self::Telegram)
    }

    /// What a command starts with. Slack keeps the slash for itself.
    pub fn sigil(self) -> char {
        if self == Self::Slack { '!' } else { '/' }
    }

    /// The most UTF-16 units in one message as it is sent, and the most messages in one reply.
    pub fn room(self) -> (usize, usize) {
        match self {
            Self::Slack => (2900, 6),
            Self::Wechat => (3900, 2),
            Self::Feishu | Self::Telegram | Self::Http => (3900, 5),
        }
    }
}

/// One conversation in a channel, written `telegram/4711`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ChatThread {
    pub channel: Channel,
    /// The service's id of a chat, and behind a slash, of a thread within that.
    pub id: String,
}

impl ChatThread {
    pub fn new(channel: Channel, chat: &str, within: Option<&str>) -> Self {
        Self { channel, id: within.map_or_else(|| chat.to_owned(), |within| format!("{chat}/{within}")) }
    }

    pub fn parts(&self) -> (&str, Option<&str>) {
        self.id.split_once('/').map_or((&self.id, None), |(chat, within)| (chat, Some(within)))
    }
}

impl fmt::Display for ChatThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.channel, self.id)
    }
}

impl FromStr for ChatThread {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parts = text.split_once('/').and_then(|(channel, id)| Some((channel.parse().ok()?, id)));
        let (channel, id) =
            parts.context("a thread is written like telegram/4711; `pilothouse channel list` shows them")?;
        ensure!(
            (1..=LONGEST_THREAD).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic()),
            "a thread's name is 1 to {LONGEST_THREAD} ASCII characters, without spaces"
        );
        Ok(Self { channel, id: id.to_owned() })
    }
}

impl TryFrom<String> for ChatThread {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

impl From<ChatThread> for String {
    fn from(thread: ChatThread) -> Self {
        thread.to_string()
    }
}

/// Identifies a chat message: its thread, its sender and its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Via {
    pub thread: ChatThread,
    /// The service's id of the person, to which rights are given.
    pub sender: String,
    /// Unique within its channel.
    pub message: String,
}

impl Via {
    /// Stands before the text, which therefore is never taken for a slash command.
    pub fn heading(&self) -> String {
        format!(
            "A message from the user through {}. They get only your last message, so keep that short. To send them a file of the workspace, add a line `{ATTACH} PATH` to it.",
            self.thread.channel
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    #[serde(flatten)]
    pub via: Via,
    pub kind: InboundKind,
    /// What the sender calls themselves, which proves nothing.
    pub name: String,
    pub text: String,
    /// The text of the message to which it replies.
    pub quote: Option<String>,
    pub files: Vec<RemoteFile>,
    pub sent_at: Timestamp,
}

impl Inbound {
    pub fn new(via: Via, kind: InboundKind, text: impl Into<String>) -> Self {
        Self {
            via,
            kind,
            name: String::new(),
            text: text.into(),
            quote: None,
            files: Vec::new(),
            sent_at: Timestamp::now(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboundKind {
    /// In a direct chat, or with a mention.
    Addressed,
    /// In a group, where it counts only within a thread that has been heard before.
    Overheard,
    /// The press of a button, whose command is the text.
    Press,
    /// The text is the id of a message that was taken back. It has no sender and no thread.
    Withdrawal,
}

/// An attachment that is still with its service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteFile {
    pub name: String,
    /// Where the service keeps the file. Only the channel's adapter can read this.
    pub place: String,
    pub key: Option<String>,
}

/// One message on its way out. No character of its text is markup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutboundMessage {
    /// Lets a service recognise a message that is sent twice.
    pub id: uuid::Uuid,
    pub thread: ChatThread,
    pub text: String,
    /// If present, the message replaces the card's earlier messages.
    pub card: Option<Card>,
    /// The approval of which this message shows a part.
    pub shows: Option<ApprovalId>,
    /// The styled ranges, in the order of the text. They do not overlap.
    #[serde(default)]
    pub styles: Vec<(Range<usize>, Style)>,
    /// With a session, the text is the path of a file in its workspace, which is sent instead.
    #[serde(default)]
    pub file_of: Option<SessionId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_struck: bool,
    pub is_code: bool,
    pub is_code_block: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub id: uuid::Uuid,
    /// What its buttons answer.
    pub asks: Option<ApprovalId>,
    pub is_last: bool,
}

impl OutboundMessage {
    pub fn new(thread: &ChatThread, text: String, card: Option<Card>) -> Self {
        Self {
            id: uuid::Uuid::new_v4(),
            thread: thread.clone(),
            text,
            card,
            shows: None,
            styles: Vec::new(),
            file_of: None,
        }
    }

    /// All of its text, in pieces of one style each.
    pub fn spans(&self) -> Vec<(&str, Style)> {
        let (mut spans, mut end) = (Vec::new(), 0);
        for (range, style) in &self.styles {
            spans.extend([
                (&self.text[end..range.start], Style::default()),
                (&self.text[range.clone()], *style),
            ]);
            end = range.end;
        }
        spans.push((&self.text[end..], Style::default()));
        spans.retain(|(text, _)| !text.is_empty());
        spans
    }

    /// Whether it is a card that only says how a turn goes, and asks nothing.
    pub fn is_progress(&self) -> bool {
        self.card.is_some_and(|card| card.asks.is_none()) && self.shows.is_none()
    }

    /// The card's buttons, each as its label and its command.
    pub fn buttons(&self) -> Vec<(&'static str, String)> {
        let both = |id| [("Approve", format!("/approve {id}")), ("Deny", format!("/deny {id}"))];
        self.card.and_then(|card| card.asks).into_iter().flat_map(both).collect()
    }
}

/// A name or an id from a service, fit for a list.
pub fn label(text: &str) -> String {
    text::one_line(text, 64)
}

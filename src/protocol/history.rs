//! Requests about what has happened: searching it, adding it up, handing it over, and moving it in and out.

use std::path::PathBuf;

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use crate::model::{Environment, RateLimit, SandboxLevel, Seq, SessionId, SessionRef, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryOp {
    Search {
        query: String,
        session: Option<SessionRef>,
        limit: u32,
    },
    /// Usage on these days, oldest first. The client gives them, since only it knows its time zone.
    Usage(Vec<Day>),
    /// Starts an import. The reply says how far it has come, and it goes on whether or not anyone waits.
    Import {
        profile: Option<String>,
        environment: Environment,
    },
    Outside(Environment),
    /// Imports the conversation whose id begins so, once its process has ended. Only then does the reply come.
    Adopt {
        thread: String,
        environment: Environment,
    },
    /// The reply comes when the import has come further.
    ImportProgress,
    /// Writes the whole transcript into a new file, or else gives the page after `after`.
    Export {
        session: SessionRef,
        format: ExportFormat,
        to: Option<PathBuf>,
        after: i64,
    },
    /// What another agent would be told.
    Handover(SessionRef),
    HandOver(Box<HandoverRequest>),
}

impl HistoryOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Search { .. }
            | Self::Usage(_)
            | Self::Import { .. }
            | Self::Outside(_)
            | Self::Adopt { .. }
            | Self::ImportProgress
            | Self::Export { .. }
            | Self::Handover(_) => false,
            Self::HandOver(_) => true,
        }
    }

    pub fn session_mut(&mut self) -> Option<&mut SessionRef> {
        match self {
            Self::Search { session, .. } => session.as_mut(),
            Self::Export { session, .. } | Self::Handover(session) => Some(session),
            Self::HandOver(handover) => Some(&mut handover.session),
            Self::Usage(_)
            | Self::Import { .. }
            | Self::Outside(_)
            | Self::Adopt { .. }
            | Self::ImportProgress => None,
        }
    }
}

/// A conversation that a process outside Pilothouse is writing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutsideConversation {
    pub thread: String,
    pub profile: String,
    pub pid: i32,
    pub cwd: PathBuf,
}

/// A new conversation that takes over from a session's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandoverRequest {
    pub session: SessionRef,
    pub target: HandoverTarget,
    /// None is the session's own.
    pub profile: Option<String>,
    pub model: Option<String>,
    pub sandbox: Option<SandboxLevel>,
    /// None is the hand-over that Pilothouse writes.
    pub handover: Option<String>,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandoverTarget {
    SameSession,
    Fork { name: Option<String>, isolate: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// The best first.
    pub hits: Vec<Hit>,
    /// At most so many of the newest events were not searched yet.
    pub unindexed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub seq: Seq,
    pub at: Timestamp,
    pub session: SessionId,
    pub name: String,
    pub agent: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// One line around the match.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Day {
    pub day: Date,
    pub start: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageReport {
    pub total: Usage,
    pub days: Vec<DayUsage>,
    /// The heaviest first, as are the sessions.
    pub agents: Vec<AgentUsage>,
    pub sessions: Vec<SessionUsage>,
    pub limits: Vec<ProfileLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DayUsage {
    pub day: Date,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentUsage {
    pub agent: String,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionUsage {
    pub session: SessionId,
    /// None once it is removed.
    pub name: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileLimit {
    pub profile: String,
    pub seen_at: Timestamp,
    #[serde(flatten)]
    pub limit: RateLimit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportProgress {
    pub stage: ImportStage,
    /// The size of what is new in the agents' files.
    pub bytes: u64,
    pub bytes_read: u64,
    pub files: u64,
    pub new_sessions: u64,
    /// Sessions that had gone on since they were imported.
    pub extended_sessions: u64,
    pub events: u64,
    pub torn_lines: u64,
    pub unknown_lines: u64,
    /// The first few files that could not be read, each with the cause.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImportStage {
    Reading,
    Indexing,
    #[default]
    Done,
}

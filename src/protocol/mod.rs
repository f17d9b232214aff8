//! What clients and the daemon say to each other: JSON, one frame a line, on a Unix socket or over a `wire`.

mod away;
mod bridge;
mod broker;
mod budget;
mod changes;
mod channel;
mod history;
mod landing;
mod lines;
mod memory;
mod pane;
mod policy;
pub mod ports;
mod profile;
mod project;
mod reply;
mod request;
mod schedule;
mod session;
mod submission;
mod task;
mod team;
pub mod tunnel;
mod update;
mod wire;

use std::{io, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::Sentence;

pub use away::{Away, AwayItem, AwayKind, AwayOp};
pub use bridge::{
    Arrival, BRIDGE, BridgeCommand, BridgeRequest, INPUT_IS_SPOILT, Ran, Stamp, UNASKED, WATCH, Welcome,
};
pub use broker::{BROKER_SCHEME, BrokerCall, BrokerReply, PushOptions, RefUpdate};
pub use budget::{BudgetOp, BudgetRef, NamedBudget};
pub use changes::{
    ChangeOp, ChangeRequest, CleanAction, Cleaning, Diff, Extent, Hunks, Leftover, LeftoverKind, Leftovers,
    ToLand, UndoKind, UndoOptions, UndoPlan,
};
pub use channel::{ChannelCounts, ChannelOp, ChannelStatus, ChatMember, Health, Stranger, ThreadRecord};
pub use history::{
    AgentUsage, Day, DayUsage, ExportFormat, Found, HandoverRequest, HandoverTarget, HistoryOp, Hit,
    ImportProgress, ImportStage, OutsideConversation, ProfileLimit, SessionUsage, UsageReport,
};
pub use landing::{LandOp, LandRequest, LandingPlan};
pub use lines::{Line, LineReader};
pub use memory::{
    Document, EditorMark, EntryFilter, Expiry, FileOp, ImportedEntry, Injection, Judgement, KnowledgeFolder,
    MemoryFile, MemoryOp, MemoryReply, MemoryRequest, NewEntry, Proposal, RecalledEntry, Revision, TurnRef,
    Unsaved, Version,
};
pub use pane::{Arranged, NewPane, PaneOf, PaneOp, TerminalOp};
pub use policy::{Checked, NewRule, Offered, OwnRules, PolicyOp, Rulebook, ScopeRef, Suggestion};
pub use profile::{
    Application, Editable, LaunchRecord, Part, ProfileChange, ProfileDetails, ProfileList, ProfileLook,
    ProfileOp, ProfileProbe, ProfileRequest, ProfileSummary, ResourceKind, ResourceRow, Tab,
};
pub use project::ProjectCommands;
pub use reply::{
    AgentStatus, Folder, Page, Reply, Submitted, TemporaryFile, TemporaryFiles, Transcript, Trust,
};
pub use request::{Completion, CompletionKind, Listing, Request, Topic};
pub use schedule::{
    Missed, NewSchedule, Recipient, RunResult, Schedule, ScheduleEdit, ScheduleOp, ScheduledRun,
};
pub use session::SessionOp;
pub use submission::{ImageFile, NewSession, Submission, Target};
pub use task::{Movement, TaskOp};
pub use team::{NewTeam, StartedTeam, TeamOp};
pub use update::Update;
pub use wire::{Broken, Lane, Wire};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Goes up whenever a frame changes its shape.
pub const PROTOCOL: u32 = 6;

/// The daemon's first line. It only ever gains fields, so that any two versions can tell that they differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub protocol: u32,
    /// Sequence numbers and ids mean something only within one store.
    pub store: String,
    /// None from a daemon whose agents cannot outlive it.
    #[serde(default)]
    pub attachment: Option<Attachment>,
}

/// How a daemon was started, and so how it is restarted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    /// By a person or by systemd, who follow its process. On SIGUSR2 it becomes the installed binary.
    Foreground,
    /// Whoever started it reads its stderr until that closes, which means "ready". On SIGUSR1 it makes way.
    Detached,
}

impl Attachment {
    /// The arguments that start a detached daemon.
    pub const DETACHED_ARGS: [&str; 3] = ["daemon", "run", "--detach"];
    /// How long clients and session hosts leave it to someone else to start a daemon that ran in the foreground.
    pub const FOR_SYSTEMD: Duration = Duration::from_secs(3);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub id: u64,
    /// A request repeated with the same key gets the first reply again, and changes nothing.
    pub key: Option<String>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Reply {
        id: u64,
        result: Result<Reply, Sentence>,
    },
    Push(Update),
    /// The client fell behind. It gets no more of this topic until it watches again.
    Lagged(Topic),
    /// Nothing is answered for now, for this reason. With none, all goes on again.
    Stalled(Option<String>),
    /// The daemon is about to exit, for this reason.
    Closing(String),
    /// Another daemon is about to take its place, and can be asked what has had no answer.
    Restarting,
}

/// The first byte on an agent socket. The installed binary sends it to hosts of any age, so it never changes.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Tools,
    Hook,
    Broker,
}

pub fn encode(frame: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(frame)?;
    line.push(b'\n');
    Ok(line)
}

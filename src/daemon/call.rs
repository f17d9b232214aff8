//! A request that has been admitted, and the way back to whoever made it.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use tokio::sync::{broadcast, mpsc::OwnedPermit};

use super::{
    chat, history::Inheritance, receipts::Receipt, schedules::Plan, screens::Screens, snapshot::Snapshot,
    teams::Founding,
};
use crate::{
    config::{Config, ProfileEntry},
    model::{
        Answer, ApprovalId, ApprovalMode, Decider, Effect, Environment, Image, Pattern, Reach, SandboxLevel,
        Seq, SessionId, SessionRef, TaskId, Terms, chat::ChatThread,
    },
    profile::Desk,
    protocol::{
        AwayOp, BudgetOp, ChangeRequest, Cleaning, Listing, NewRule, NewSession, OwnRules, PaneOp,
        ProfileChange, Reply, ScheduleOp, ScopeRef, SessionOp, TaskOp, TeamOp, Update,
    },
    workspace::Place,
};

pub struct Call {
    pub work: Work,
    pub responder: Responder,
}

/// A request with its files read and its paths resolved, so that the daemon's loop need not wait for a disk.
pub enum Work {
    Submit(Box<Submission>),
    Session(SessionRef, SessionOp),
    Task(TaskId, TaskOp),
    Answer(ApprovalId, Answer, Decider),
    Chat(Box<chat::clerk::Delivery>),
    Hand(SessionId, Option<ChatThread>),
    Always {
        approval: ApprovalId,
        patterns: Vec<Pattern>,
        reach: Reach,
    },
    Rules(RuleWork),
    Profile(Arc<Desk>, ProfileChange),
    Changes(ChangeRequest),
    Clean(Cleaning),
    Project(super::projects::Change),
    /// With the settings, where it starts a program.
    Pane(PaneOp, Option<Arc<Config>>),
    Team(TeamOp),
    StartTeam(Box<Founding>),
    AddSchedule(Box<Plan>),
    Schedule(ScheduleOp),
    Budget(BudgetOp),
    Away(AwayOp),
    Inherit(Box<Inheritance>),
    WatchSessions(Vec<SessionId>),
    Trust {
        workspace: PathBuf,
        trusted: bool,
    },
    List {
        listing: Listing,
        after: i64,
    },
    History {
        session: SessionId,
        before: Seq,
    },
    WatchBoard,
    WatchEvents(Option<SessionRef>),
}

pub enum RuleWork {
    List(OwnRules),
    Preview(OwnRules),
    Add(Vec<NewRule>),
    Remove { pattern: Pattern, effect: Option<Effect>, scope: Option<ScopeRef> },
}

pub struct Submission {
    pub target: Target,
    pub text: Option<String>,
    pub images: Vec<(String, Image)>,
    pub terms: Terms,
    pub environment: Arc<Environment>,
    /// Read afresh for each submission, so that a change needs no restart.
    pub config: Arc<Config>,
    pub warnings: Vec<String>,
}

/// A new session, with all that was left open decided.
pub struct Opening {
    pub wish: NewSession,
    pub entry: ProfileEntry,
    pub place: Place,
    /// Present if that place is in a linked worktree.
    pub main_worktree: Option<PathBuf>,
    pub sandbox: SandboxLevel,
    pub approvals: ApprovalMode,
    /// The folder of all checkouts, if it is to have one.
    pub checkouts: Option<PathBuf>,
    /// Why it has no sandbox, if it should have had one.
    pub notice: Option<String>,
}

pub enum Target {
    New(Box<Opening>),
    Existing(SessionRef, Delivery),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Send,
    Steer,
    Resume,
}

pub type Feed = broadcast::Receiver<Arc<Update>>;

/// What a reply begins, besides answering.
pub enum Subscription {
    Board {
        snapshot: Snapshot,
        feed: Feed,
    },
    /// None means everyone's.
    Events {
        sessions: Option<Vec<SessionId>>,
        feed: Feed,
    },
    Screens(Screens),
    Decisions(bool),
}

pub struct Response {
    pub id: u64,
    pub result: Result<Reply>,
    pub subscription: Option<Subscription>,
}

/// Holds a place in the connection's outbox, so that responding never waits.
pub struct Responder {
    pub id: u64,
    pub key: Option<String>,
    pub receipt: Option<Receipt>,
    pub place: OwnedPermit<Response>,
}

impl Responder {
    pub fn send(self, result: Result<Reply>) {
        self.receipt.into_iter().for_each(|receipt| receipt.settle(&result));
        self.place.send(Response { id: self.id, result, subscription: None });
    }

    pub fn subscribe(self, result: Result<Reply>, subscription: Subscription) {
        self.receipt.into_iter().for_each(|receipt| receipt.settle(&result));
        self.place.send(Response { id: self.id, result, subscription: Some(subscription) });
    }
}

impl Opening {
    pub fn project(&self) -> &std::path::Path {
        self.main_worktree.as_ref().unwrap_or(&self.place.workspace)
    }
}

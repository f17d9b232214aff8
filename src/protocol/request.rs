//! Everything that a client can ask of the daemon.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    AwayOp, BudgetOp, BudgetRef, ChangeOp, ChangeRequest, ChannelOp, CleanAction, Cleaning, HistoryOp,
    LandRequest, MemoryOp, MemoryRequest, NewRule, PaneOf, PaneOp, PolicyOp, ProfileRequest, Recipient,
    Reply, ScheduleOp, ScopeRef, SessionOp, Submission, Target, TaskOp, TeamOp, TerminalOp,
};
use crate::model::{
    Answer, ApprovalId, Environment, Pattern, Preference, Reach, Seq, SessionId, SessionRef, TaskId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Submit(Submission),
    Session(SessionRef, SessionOp),
    Task(TaskId, TaskOp),
    Answer(ApprovalId, Answer),
    /// Answers an approval and those that are like it. With `seen`, only the ones in that list.
    AnswerAlike {
        approval: ApprovalId,
        seen: Option<Vec<ApprovalId>>,
        answer: Answer,
    },
    /// Allows the action, and saves allow rules: `patterns`, or if that is empty, those that the approval offers.
    Always {
        approval: ApprovalId,
        patterns: Vec<Pattern>,
        reach: Reach,
    },
    Policy(PolicyOp),
    Profile(ProfileRequest),
    Changes(ChangeRequest),
    Land(LandRequest),
    Clean(Cleaning),
    /// Salvages each database that is damaged.
    Repair,
    Pane(PaneOp),
    Terminal(TerminalOp),
    Team(TeamOp),
    Schedule(ScheduleOp),
    Budget(BudgetOp),
    Away(AwayOp),
    Channel(ChannelOp),
    Past(HistoryOp),
    Memory(MemoryRequest),
    /// Records whether the workspace around `cwd` is trusted.
    Trust {
        cwd: PathBuf,
        trusted: bool,
    },
    /// Saves a choice for the project around `cwd`, or without one, gives its commands.
    Project {
        cwd: PathBuf,
        preference: Option<Preference>,
        environment: Environment,
    },
    /// What a new session in `cwd` would meet.
    Inspect {
        cwd: PathBuf,
        environment: Environment,
    },
    /// The open issues of the project around `cwd`, as `Offers`.
    Issues {
        cwd: PathBuf,
        environment: Environment,
    },
    Complete(Completion),
    /// One page; `after` is the `next` of the page before.
    List {
        listing: Listing,
        after: i64,
    },
    /// The page of a transcript that ends just before `before`.
    History {
        session: SessionId,
        before: Seq,
    },
    /// Pushes every session, task and approval, replies, and then pushes their changes.
    WatchBoard,
    /// Replies with the newest events of one session, then pushes what follows; without a session,
    /// pushes the events of all. It replaces the connection's earlier watch of events.
    WatchEvents(Option<SessionRef>),
    /// Like `WatchEvents`, for several sessions.
    WatchSessions(Vec<SessionId>),
    /// Whether each decision is pushed with the board.
    WatchDecisions(bool),
}

impl Request {
    /// A request that changes state gets a key, so that sending it again is safe. Each kind says so itself, and
    /// none has a default. What is done again harmlessly, such as saving a draft or a repair, counts as reading.
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Session(_, op) => op.changes_state(),
            Self::Task(_, op) => op.changes_state(),
            Self::Policy(op) => op.changes_state(),
            Self::Profile(ProfileRequest { op, .. }) => op.changes_state(),
            Self::Changes(ChangeRequest { op, .. }) => op.changes_state(),
            Self::Memory(MemoryRequest { op, .. }) => op.changes_state(),
            Self::Land(LandRequest { op, .. }) => op.changes_state(),
            Self::Past(op) => op.changes_state(),
            Self::Pane(op) => op.changes_state(),
            Self::Terminal(op) => op.changes_state(),
            Self::Team(op) => op.changes_state(),
            Self::Schedule(op) => op.changes_state(),
            Self::Channel(op) => op.changes_state(),
            Self::Away(op) => op.changes_state(),
            Self::Budget(op) => op.changes_state(),
            Self::Clean(cleaning) => cleaning.is_real,
            Self::Project { preference, .. } => preference.is_some(),
            Self::Repair
            | Self::Inspect { .. }
            | Self::Issues { .. }
            | Self::Complete(_)
            | Self::List { .. }
            | Self::History { .. }
            | Self::WatchBoard
            | Self::WatchEvents(_)
            | Self::WatchSessions(_)
            | Self::WatchDecisions(_) => false,
            Self::Submit(_)
            | Self::Answer(..)
            | Self::AnswerAlike { .. }
            | Self::Always { .. }
            | Self::Trust { .. } => true,
        }
    }

    /// The session that it names, if any.
    pub fn session_mut(&mut self) -> Option<&mut SessionRef> {
        match self {
            Self::Session(session, _)
            | Self::Channel(ChannelOp::Hand(session, _))
            | Self::Changes(ChangeRequest { session, .. })
            | Self::Memory(MemoryRequest { op: MemoryOp::Context { session, .. }, .. })
            | Self::Pane(PaneOp::TakeOver(session, _) | PaneOp::HandBack(session))
            | Self::List { listing: Listing::Tasks { session: Some(session), .. }, .. }
            | Self::List { listing: Listing::Decisions { session: Some(session), .. }, .. }
            | Self::Policy(PolicyOp::Remove { scope: Some(ScopeRef::Session(session)), .. })
            | Self::Budget(
                BudgetOp::Set(BudgetRef::Session(session), _) | BudgetOp::Remove(BudgetRef::Session(session)),
            )
            | Self::Submit(Submission {
                target:
                    Target::Send(session)
                    | Target::Steer(session)
                    | Target::Resume(session)
                    | Target::Review(session, _),
                ..
            }) => Some(session),
            Self::Past(op) => op.session_mut(),
            Self::Land(request) => request.sessions.first_mut(),
            Self::Schedule(ScheduleOp::Add(request)) => match &mut request.to {
                Recipient::Session(session) => Some(session),
                Recipient::NewSession(_) => None,
            },
            Self::Pane(PaneOp::Open(request)) => match &mut request.of {
                PaneOf::Session(session) | PaneOf::Sandbox(session) | PaneOf::Dev(session) => Some(session),
                PaneOf::Command | PaneOf::Profile(_) => None,
            },
            Self::Policy(PolicyOp::Add(rules)) => match rules.first_mut()? {
                NewRule { scope: ScopeRef::Session(session), .. } => Some(session),
                _ => None,
            },
            _ => None,
        }
    }

    /// A folder in the project that it is about, if it names one.
    pub fn folder(&self) -> Option<&Path> {
        Some(match self {
            Self::Submit(Submission { target: Target::New(request), .. }) => &request.cwd,
            Self::Trust { cwd, .. }
            | Self::Project { cwd, .. }
            | Self::Inspect { cwd, .. }
            | Self::Memory(MemoryRequest { cwd: Some(cwd), .. })
            | Self::Policy(PolicyOp::List { cwd, .. } | PolicyOp::Import { cwd, .. }) => cwd,
            Self::Policy(PolicyOp::Add(rules)) => match &rules.first()?.scope {
                ScopeRef::Project(folder) => folder,
                _ => return None,
            },
            Self::Schedule(ScheduleOp::Add(request)) => match &request.to {
                Recipient::NewSession(session) => &session.cwd,
                Recipient::Session(_) => return None,
            },
            _ => return None,
        })
    }

    /// The variables that it carries, if any.
    pub fn environment_mut(&mut self) -> Option<&mut Environment> {
        match self {
            Self::Submit(Submission { environment, .. })
            | Self::Session(
                _,
                SessionOp::SumUp(_, environment)
                | SessionOp::Compact(environment)
                | SessionOp::CorrectHandover(_, environment),
            )
            | Self::Task(_, TaskOp::Retry(environment))
            | Self::Policy(
                PolicyOp::Check { environment, .. }
                | PolicyOp::List { environment, .. }
                | PolicyOp::Import { environment, .. },
            )
            | Self::Profile(ProfileRequest { environment, .. })
            | Self::Changes(ChangeRequest { environment, .. })
            | Self::Land(LandRequest { environment, .. })
            | Self::Issues { environment, .. }
            | Self::Clean(Cleaning { environment, .. })
            | Self::Pane(PaneOp::Restart(_, environment) | PaneOp::TakeOver(_, environment))
            | Self::Team(TeamOp::Resume(_, environment))
            | Self::Schedule(ScheduleOp::Resume(_, environment))
            | Self::Away(AwayOp::Report { environment, .. })
            | Self::Past(
                HistoryOp::Import { environment, .. }
                | HistoryOp::Outside(environment)
                | HistoryOp::Adopt { environment, .. },
            )
            | Self::Channel(ChannelOp::Add { environment, .. } | ChannelOp::Connect(_, environment))
            | Self::Memory(MemoryRequest { environment, .. })
            | Self::Project { environment, .. }
            | Self::Inspect { environment, .. } => Some(environment),
            Self::Pane(PaneOp::Open(request)) => Some(&mut request.environment),
            Self::Team(TeamOp::Start(request)) => Some(&mut request.environment),
            Self::Schedule(ScheduleOp::Add(request)) => Some(&mut request.environment),
            Self::Past(HistoryOp::HandOver(request)) => Some(&mut request.environment),
            _ => None,
        }
    }

    /// The same request for the page that begins at `next`.
    pub fn continued(&self, next: i64) -> Self {
        let mut request = self.clone();
        if let Self::List { after, .. }
        | Self::Past(HistoryOp::Export { after, .. })
        | Self::Memory(MemoryRequest { op: MemoryOp::List { after, .. }, .. })
        | Self::Changes(ChangeRequest { op: ChangeOp::Diff { after, .. }, .. }) = &mut request
        {
            *after = next;
        }
        request
    }

    /// The request that does what `reply` has only listed.
    pub fn confirmed(&self, reply: &Reply) -> Option<Self> {
        match (self, reply) {
            (Self::Changes(asked), Reply::UndoPlan(listed)) if !listed.done => {
                let op = ChangeOp::Undo {
                    undo_kind: listed.undo_kind.clone(),
                    extent: listed.extent,
                    options: listed.options,
                    is_real: true,
                };
                Some(Self::Changes(ChangeRequest { op, ..asked.clone() }))
            }
            (Self::Clean(asked), Reply::Leftovers(listed))
                if !listed.done && listed.items.iter().any(|item| item.action != CleanAction::Keep) =>
            {
                Some(Self::Clean(Cleaning { is_real: true, ..asked.clone() }))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Board,
    Events,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Sessions {
        archived_too: bool,
    },
    Tasks {
        session: Option<SessionRef>,
        ended_too: bool,
    },
    Approvals,
    /// Oldest first; with `last`, only so many of the newest.
    Decisions {
        session: Option<SessionRef>,
        last: Option<u32>,
    },
    /// Newest first.
    LatestDecisions,
    Events(Option<SessionRef>),
    TrustedFolders,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub kind: CompletionKind,
    pub cwd: PathBuf,
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompletionKind {
    /// The slash commands of this agent.
    Command(String),
    /// The models of this agent.
    Model(String),
    /// The effort levels of this agent.
    Effort(String),
    /// Files anywhere below `cwd`, matched loosely.
    File,
    /// The next part of a path, as a shell would complete it.
    Path,
    /// Like `Path`, for folders only.
    Folder,
}

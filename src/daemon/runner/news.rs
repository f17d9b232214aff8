//! What a runner tells the daemon's loop.

use std::{collections::BTreeSet, sync::Arc};

use nix::unistd::Pid;
use tokio::sync::{mpsc, oneshot};

use super::{assess::Assessed, contained::SandboxNews, mcp::ToolReply};
use crate::{
    agent::{AskId, Report},
    model::{Action, Environment, PaneId, Problem, SessionId, TeamCall},
    session_host::{HostName, Link, protocol::NetworkNews},
};

pub type NewsSender = mpsc::Sender<(SessionId, News)>;

pub enum News {
    /// All of it is stored in one commit, after which the session host gets to carry the step out.
    Step(Progress, Vec<News>),
    Started(LaunchFacts),
    /// An earlier daemon's session host has answered, with the shell that its agent was started from.
    Adopted {
        session_host: Option<Pid>,
        shell: Arc<Environment>,
    },
    /// An adopted agent is followed again. These are its requests that wait for a person.
    Resumed(Vec<(AskId, Assessed)>),
    /// Comes just before the report that asks.
    Assessed(AskId, Assessed),
    /// The agent printed something, which may have meant nothing.
    Heard(Vec<Report>),
    /// Reports that did not come from the agent, and so are no sign of life.
    Noted(Vec<Report>),
    /// A member calls one of its team's tools. A call that is made again has the same number.
    Tool {
        call: u64,
        wanted: TeamCall,
        reply: ToolReply,
    },
    /// The agent is about to run a command that it may never ask about. The reply says why a deny rule
    /// forbids it, if one does.
    AboutToRun {
        call: u64,
        action: Action,
        assessed: Assessed,
        reply: oneshot::Sender<Option<String>>,
    },
    Sandbox(SandboxNews),
    /// News from any of the session's hosts. None once that host has gone.
    Network(NetworkSource, Option<NetworkNews>),
    /// No process is left. The problem says why, in case that was not expected. None if the operator has left its interface.
    Exited(Option<Problem>),
    /// No process is left, since this daemon could not take the agent over and has ended it.
    Lost,
}

/// A session host that serves a sandbox of the session's.
#[derive(Clone)]
pub struct NetworkSource {
    pub host: HostName,
    pub link: Link,
    /// The pane whose shell it serves. None for the agent's host.
    pub pane: Option<PaneId>,
}

/// How far a runner has come with a step.
#[derive(Clone, Copy)]
pub struct Progress {
    pub step: u64,
    /// A step that has nothing for the store needs no commit of its own.
    pub must_be_stored: bool,
    /// The session host is told of its commit. Otherwise that of a later step, or a new daemon, implies it.
    pub is_awaited: bool,
    /// The last order that it has taken.
    pub order: u64,
    /// No call with a lower number will be made again.
    pub oldest_call: u64,
}

/// What the agent's own settings turned out to hold.
pub struct LaunchFacts {
    /// The variables that they refer to.
    pub referred: BTreeSet<String>,
    pub fully_gated: bool,
    pub session_host: Option<Pid>,
}

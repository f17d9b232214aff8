//! What the loop keeps about one session's process. It is stored with each commit, for the next daemon.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::turn_stats::TurnStats;
use crate::{
    agent::{AskId, Order},
    config::Timeouts,
    daemon::runner::{Progress, assess::Assessed, machine::Machine},
    model::{
        Action, Actor, CallId, Event, EventBody, HostPattern, ProgramState, Seq, TaskId, TurnCheckpoints,
        TurnId, Unfinished, limits, text,
    },
    session_host::{HostName, Link},
    store::Db,
};

/// Bytes of an agent's last message that an approval keeps.
const LAST_SAID: usize = 400;
/// Columns of a running command that a card for a connection shows.
const DOING: usize = 300;
/// What the daily log keeps of one turn: so many messages, of so many bytes each.
const LOGGED_MESSAGES: usize = 32;
const LOGGED_BYTES: usize = 8 * limits::KIB;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    /// None if the agent began it unprompted.
    pub task: Option<TaskId>,
}

/// Whether the next task needs a new process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Renewal {
    Needless,
    /// The session's variables have changed, or it has gained trust. That is not worth killing background work for.
    Wanted,
    /// The session has lost trust, or its profile has changed.
    Required,
}

/// A new field needs a default, since a record that an earlier version has stored lacks it.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub machine: Machine,
    pub turn: Option<Turn>,
    pub stats: TurnStats,
    /// The turn's prompt carries what the session had yet to tell the agent.
    pub is_telling: bool,
    /// How many of the session's `untold` notes that prompt carries.
    pub told: usize,
    /// The agent runs in its own interface, and takes no tasks.
    pub is_attended: bool,
    pub(super) renewal: Renewal,
    /// The variables that the agent's own settings named when it started.
    pub referred: BTreeSet<String>,
    /// The end of the agent's last message, unless a tool has run since.
    pub last_said: Option<String>,
    /// The events from which `said` and `result` come.
    noted: Vec<Seq>,
    pub(super) host: HostName,
    /// The last step that was stored. Before the first, no process has started.
    pub(super) step: u64,
    pub(super) last_order: u64,
    /// The orders that no stored step has taken, without the bytes of their images.
    pub(super) orders: VecDeque<(u64, Order)>,
    pub(super) is_terminated: bool,
    /// The results of calls on the agent socket, for as long as a new daemon may repeat those calls.
    pub answered: BTreeMap<u64, Result<String, String>>,
    /// The hosts of the actions that were allowed, and that have not ended.
    #[serde(default)]
    pub hosts: Vec<(Option<CallId>, HostPattern)>,
    /// What each open call does that could make a connection.
    #[serde(default)]
    pub doings: BTreeMap<CallId, String>,

    /// The checkpoints of its turn.
    #[serde(skip)]
    pub checkpoints: Option<TurnCheckpoints>,
    /// The agent's last message in this turn.
    #[serde(skip)]
    pub result: Option<String>,
    /// Who has said what in this turn.
    #[serde(skip)]
    said: Vec<(String, String)>,
    #[serde(skip)]
    pub unfinished: Unfinished,
    /// Its agent makes no further request until its budgets have been looked at.
    #[serde(skip)]
    pub awaits_budget: bool,
    /// A connection from its agent's sandbox waits for a person.
    #[serde(skip)]
    pub awaits_connection: bool,
    /// What its own interface last said of itself. It decides only how the session is shown.
    #[serde(skip)]
    pub interface_state: Option<ProgramState>,
    /// The assessments of the requests that are about to be reported.
    #[serde(skip)]
    pub assessed: HashMap<AskId, Assessed>,
    #[serde(skip)]
    pub session_host: Option<nix::unistd::Pid>,
    /// An earlier daemon has started the agent, and its runner is not ready yet.
    #[serde(skip)]
    pub is_being_adopted: bool,
    #[serde(skip)]
    pub(super) link: Option<Link>,
    /// Dropping it ends the process.
    #[serde(skip)]
    pub(super) runner: Option<mpsc::UnboundedSender<(u64, Order)>>,
    /// The hash of its record as it was last written.
    #[serde(skip)]
    pub(super) written: u64,
}

impl Run {
    pub(super) fn new(host: HostName, is_attended: bool, timeouts: Timeouts) -> Self {
        let ever = Duration::from_secs(u32::MAX.into());
        // A person may be idle and silent for as long as they like.
        let timeouts = if is_attended { Timeouts { idle: ever, silence: ever } } else { timeouts };
        Self {
            machine: Machine::new(timeouts, Instant::now()),
            turn: None,
            stats: TurnStats::default(),
            is_telling: false,
            told: 0,
            is_attended,
            renewal: Renewal::Needless,
            referred: BTreeSet::new(),
            last_said: None,
            noted: Vec::new(),
            host,
            step: 0,
            last_order: 0,
            orders: VecDeque::new(),
            is_terminated: false,
            answered: BTreeMap::new(),
            hosts: Vec::new(),
            doings: BTreeMap::new(),
            checkpoints: None,
            result: None,
            said: Vec::new(),
            unfinished: Unfinished::default(),
            awaits_budget: false,
            awaits_connection: false,
            interface_state: None,
            assessed: HashMap::new(),
            session_host: None,
            is_being_adopted: false,
            link: None,
            runner: None,
            written: 0,
        }
    }

    /// Adds what the store has in other rows than its record.
    pub(super) fn recall(&mut self, db: &Db) -> Result<()> {
        self.checkpoints = self.turn.map(|turn| db.checkpoints_of_turn(turn.id)).transpose()?.flatten();
        for seq in std::mem::take(&mut self.noted) {
            if let Some((event, _)) = db.event(seq)? {
                self.note(&event);
            }
        }
        Ok(())
    }

    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    /// Notes a step whose reports are about to be recorded.
    pub fn advance(&mut self, progress: Progress) {
        if progress.must_be_stored {
            self.step = progress.step;
            self.orders.retain(|(number, _)| *number > progress.order);
            self.answered.retain(|call, _| *call >= progress.oldest_call);
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.unfinished.settle(event);
        self.stats.observe(&event.body);
        self.note(event);
        match &event.body {
            EventBody::Message { text } => {
                let start = text.ceil_char_boundary(text.len().saturating_sub(LAST_SAID));
                self.last_said =
                    Some(format!("{}{}", if start > 0 { "…" } else { "" }, text[start..].trim()));
            }
            EventBody::ToolCall {
                call,
                action:
                    action @ (Action::Command { .. }
                    | Action::Check { .. }
                    | Action::Web { .. }
                    | Action::Mcp { .. }),
            } => {
                self.doings.insert(call.clone(), text::one_line(&action.summary("/".as_ref()), DOING));
            }
            EventBody::ToolResult(result) => {
                self.doings.remove(&result.call);
                self.last_said = None;
                self.hosts.retain(|(call, _)| call.as_ref().is_some_and(|call| *call != result.call));
            }
            _ => {}
        }
    }

    /// Keeps a message for the daily log. Past the limit only the last is replaced, since a turn's start and
    /// end matter most.
    fn note(&mut self, event: &Event) {
        let (speaker, mut words) = match &event.body {
            EventBody::Prompt { text, from, .. } if event.by != Actor::Pilothouse => {
                (from.as_deref().unwrap_or("You"), text.clone())
            }
            EventBody::Message { text } if event.parent.is_none() => {
                text::clip(self.result.insert(text.clone()), limits::OUTPUT);
                ("Agent", text.clone())
            }
            _ => return,
        };
        text::clip(&mut words, LOGGED_BYTES);
        self.said.truncate(LOGGED_MESSAGES - 1);
        self.noted.truncate(LOGGED_MESSAGES - 1);
        self.said.push((speaker.to_owned(), words));
        self.noted.push(event.seq);
    }

    /// Who has said what in the turn that has ended.
    pub fn take_said(&mut self) -> Vec<(String, String)> {
        self.noted.clear();
        std::mem::take(&mut self.said)
    }

    /// When its task has worked for as long as it may.
    pub fn time_limit(&self) -> Option<Instant> {
        self.stats.deadline().filter(|_| !self.machine.is_ending())
    }

    pub fn must_renew(&self) -> bool {
        self.renewal == Renewal::Required
            || self.renewal == Renewal::Wanted && !self.machine.has_background_work()
    }
}

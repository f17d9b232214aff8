//! Follows one agent's tool calls, and tells `attribution` when each can write.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    agent::AskId,
    daemon::checkpoints::attribution::{Call, OpenCall},
    model::{Action, CallId, Class, SessionId, saving},
    policy::{Assessment, Footprint},
};

/// A call that the agent has told of. One that is gated does nothing until it is allowed.
#[derive(Serialize, Deserialize)]
struct Announced {
    parent: Option<CallId>,
    /// What it may have done, if it runs without asking.
    unasked: Option<Call>,
}

#[derive(Serialize, Deserialize)]
pub struct Asked {
    call: Option<CallId>,
    pending: Call,
    pub class: Class,
    pub is_command: bool,
    pub discards_history: bool,
    /// It has waited for a person, who may have worked meanwhile.
    pub has_waited: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    open: OpenCall,
    pub may_write: bool,
    /// The agent's processes from before a command.
    pub processes: Option<HashSet<i32>>,
    /// The same call again, for what it leaves running.
    rest: Call,
    has_outlasted_a_turn: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Calls {
    session: SessionId,
    workspace: PathBuf,
    announced: HashMap<CallId, Announced>,
    asked: HashMap<AskId, Asked>,
    /// None stands for a request that has named no call.
    #[serde(with = "saving::pairs")]
    running: HashMap<Option<CallId>, Running>,
    /// Calls that count as open until the turn ends.
    lasting: Vec<OpenCall>,
}

fn command(action: &Action) -> &str {
    match action {
        Action::Command { command, .. } | Action::Check { command } => command,
        Action::Mcp { arguments, .. } | Action::Tool { arguments, .. } => arguments,
        _ => "",
    }
}

impl Running {
    fn new(call: Call, may_write: bool) -> Self {
        Self {
            open: call.clone().open(),
            may_write,
            processes: None,
            rest: call,
            has_outlasted_a_turn: false,
        }
    }

    pub fn close(&self) {
        self.open.close();
    }

    pub fn names(&self, path: &Path) -> bool {
        self.open.footprint.named.contains(path)
    }
}

impl Calls {
    pub fn new(session: SessionId, workspace: PathBuf) -> Self {
        let (announced, asked, running, lasting) = Default::default();
        Self { session, workspace, announced, asked, running, lasting }
    }

    fn call(&self, footprint: Footprint, command: &str) -> Call {
        Call::new(self.session, &self.workspace, footprint, command)
    }

    /// Opens one call for the whole turn, for an agent that does not report all its calls.
    pub fn open_for_the_turn(&mut self) {
        self.lasting
            .push(self.call(Footprint { is_open: true, ..Footprint::default() }, "").after_a_look().open());
    }

    pub fn announce(&mut self, id: &CallId, parent: &Option<CallId>, action: &Action) {
        let footprint = match action {
            Action::Edit { files } => Footprint {
                named: files.iter().map(|file| self.workspace.join(&file.path)).collect(),
                is_open: files.is_empty(),
                moves_refs: false,
            },
            Action::Command { .. } | Action::Mcp { .. } | Action::Check { .. } => {
                Footprint { is_open: true, ..Footprint::default() }
            }
            Action::Tool { .. } => Footprint::default(),
            _ => return,
        };
        let (call, key) = (self.call(footprint, command(action)), Some(id.clone()));
        let is_asked = self.running.contains_key(&key) || self.asked.values().any(|asked| asked.call == key);
        let mut unasked = Some(call).filter(|_| !is_asked);
        if let Some(call) = unasked.take_if(|_| matches!(action, Action::Check { .. })) {
            self.running.insert(key, Running::new(call, true));
        }
        self.announced.insert(id.clone(), Announced { parent: parent.clone(), unasked });
    }

    pub fn ask(&mut self, id: &AskId, call: &Option<CallId>, action: &Action, assessment: &Assessment) {
        if let Some(announced) = call.as_ref().and_then(|call| self.announced.get_mut(call)) {
            announced.unasked = None;
        }
        let asked = Asked {
            call: call.clone(),
            pending: self.call(assessment.footprint(), command(action)),
            class: assessment.worst().class,
            is_command: matches!(action, Action::Command { .. }),
            discards_history: assessment.discards_history(),
            has_waited: false,
        };
        self.asked.insert(id.clone(), asked);
    }

    pub fn defer(&mut self, id: &AskId) {
        if let Some(asked) = self.asked.get_mut(id) {
            asked.has_waited = true;
        }
    }

    pub fn answer(&mut self, id: &AskId) -> Option<Asked> {
        self.asked.remove(id)
    }

    pub fn run(&mut self, asked: Asked, processes: Option<HashSet<i32>>) {
        let call = asked.pending.since(Timestamp::now());
        let may_write = asked.class > Class::Read;
        if may_write || asked.is_command {
            let running = Running::new(if may_write { call.after_a_look() } else { call }, may_write);
            self.running.insert(asked.call, Running { processes, ..running });
        }
    }

    /// The agent speaks again, so whatever it still runs is in the background.
    pub fn go_on(&mut self, parent: &Option<CallId>) {
        for (id, running) in &self.running {
            if id.as_ref().and_then(|id| self.announced.get(id)).is_some_and(|call| call.parent == *parent) {
                running.open.set_background(true);
            }
        }
    }

    /// The call stays open until what this gives is dropped.
    pub fn end(&mut self, id: &CallId) -> Option<Running> {
        let unasked = self.announced.remove(id).and_then(|announced| announced.unasked);
        let running = self.running.remove(&Some(id.clone())).or_else(|| self.running.remove(&None));
        // The agent has waited for it after all, as Codex does for a slow command.
        if let Some(running) = &running {
            running.open.set_background(running.has_outlasted_a_turn);
        }
        running.or_else(|| unasked.map(|call| Running::new(call, true)))
    }

    /// Keeps a call open in the background, since it has left a process behind.
    pub fn linger(&mut self, ended: Running) {
        let open = ended.rest.since(Timestamp::now()).open();
        open.set_background(true);
        self.lasting.push(open);
    }

    /// Before a turn's last look: a call that never asked and has not ended may have run.
    pub fn count_unasked(&mut self) {
        let unasked = self.announced.values_mut().filter_map(|announced| announced.unasked.take());
        self.lasting.extend(unasked.map(Call::open));
    }

    /// Only what the agent has told of can outlast its turn.
    pub fn end_turn(&mut self) {
        self.lasting.clear();
        self.running.retain(|id, _| id.as_ref().is_some_and(|id| self.announced.contains_key(id)));
        for running in self.running.values_mut() {
            running.open.set_background(true);
            running.has_outlasted_a_turn = true;
        }
    }

    pub fn may_be_writing(&self) -> bool {
        !self.lasting.is_empty() || self.running.values().any(|running| running.may_write)
    }

    /// An open call that names this file. Edits that run side by side are all on the disk when the first one ends.
    pub fn naming(&self, path: &Path) -> Option<&CallId> {
        self.running.iter().find(|(_, running)| running.names(path))?.0.as_ref()
    }
}

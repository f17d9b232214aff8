//! Slow work on the files of sessions. It runs off the loop, and no task of theirs starts meanwhile.

use std::collections::HashMap;

use anyhow::Result;
use tokio::task::{Id, JoinSet};

use super::{
    call::{Call, Responder},
    changes::undo::Reversed,
    history::Inheritance,
    schedules::Prepared,
};
use crate::{
    model::{Bracket, Environment, EventBody, ScheduleId, SessionId, TurnId},
    protocol::{Landed, Leftovers},
};

pub enum Finished {
    Reversed(SessionId, Box<Reversed>),
    /// With a task for the agent, and the shell that asked.
    Landed(SessionId, Landed, Option<(String, Environment)>),
    Cleaned(Leftovers, Vec<TurnId>),
    Fired(ScheduleId, Result<Box<Prepared>>),
    FellBack(SessionId, Result<Box<Inheritance>>),
    Salvaged(Box<Bracket>),
    /// With a hand-over, a fresh conversation begins.
    SummedUp {
        session: SessionId,
        notice: EventBody,
        handover: Option<String>,
        is_held: bool,
    },
}

pub struct Chore {
    sessions: Vec<SessionId>,
    pub responder: Option<Responder>,
    /// Requests that are taken up again once it is over.
    pub parked: Vec<Call>,
}

#[derive(Default)]
pub struct Chores {
    running: JoinSet<Result<Finished>>,
    chores: HashMap<Id, Chore>,
}

impl Chores {
    pub fn start(
        &mut self,
        sessions: Vec<SessionId>,
        responder: Option<Responder>,
        work: impl FnOnce() -> Result<Finished> + Send + 'static,
    ) {
        let id = self.running.spawn_blocking(work).id();
        self.chores.insert(id, Chore { sessions, responder, parked: Vec::new() });
    }

    pub fn holds(&self, session: SessionId) -> bool {
        self.chores.values().any(|chore| chore.sessions.contains(&session))
    }

    pub fn park(&mut self, session: SessionId, call: Call) {
        let holder = self.chores.values_mut().find(|chore| chore.sessions.contains(&session));
        holder.expect("only a held session parks a call").parked.push(call);
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Option<(Chore, Result<Finished>)> {
        let (id, result) =
            self.running.join_next_with_id().await?.unwrap_or_else(|error| (error.id(), Err(error.into())));
        Some((self.chores.remove(&id)?, result))
    }
}

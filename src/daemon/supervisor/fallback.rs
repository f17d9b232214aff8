//! Hands a session to its profile's fallback when a usage limit or a quota stops a task.

use anyhow::Result;

use super::Supervisor;
use crate::{
    daemon::{
        chores::Finished,
        history::{self, Inheritance},
    },
    model::{Actor, Environment, EventBody, SessionId, Task},
    protocol::{Heir, Reply, Succession},
};

impl Supervisor {
    /// Whether a hand-over has begun. A task leaves each profile once, so two that name each other do not take turns.
    pub(super) fn fall_back(&mut self, task: &Task) -> bool {
        let (id, current) = (task.session, self.sessions[task.session].profile.clone());
        let left = &task.progress.left_profiles;
        let fallback =
            self.config.profile(&self.paths, &current).ok().and_then(|entry| entry.settings.fallback);
        let is_untried = |name: &String| *name != current && !left.contains(name) && !left.contains(&current);
        let Some(fallback) = fallback.filter(is_untried) else { return false };
        let notice =
            format!("{current} has reached its limit, so the task goes on with its fallback, {fallback}.");
        self.record_event(id, Actor::Pilothouse, None, EventBody::info(notice));
        self.queue.change(task.id, &mut self.journal, |task| task.progress.left_profiles.push(current));
        let wish = Succession {
            session: id.into(),
            heir: Heir::SameSession,
            profile: Some(fallback),
            model: None,
            sandbox: None,
            handover: None,
            environment: self.sessions.shell(id).map_or_else(Environment::current, |shell| (*shell).clone()),
        };
        let (paths, reader, runtime) =
            (self.paths.clone(), self.journal.reader(), tokio::runtime::Handle::current());
        self.chores.start(vec![id], None, move || {
            Ok(Finished::FellBack(
                id,
                runtime.block_on(history::inherit(wish, &paths, &reader)).map(Box::new),
            ))
        });
        true
    }

    pub(super) fn fell_back(&mut self, id: SessionId, planned: Result<Box<Inheritance>>) -> Reply {
        if let Err(error) = planned.and_then(|mut plan| self.inherit(&mut plan, Actor::Pilothouse)) {
            let warning = EventBody::warning(format!("The fallback cannot take over: {error:#}."));
            self.record_event(id, Actor::Pilothouse, None, warning);
        }
        Reply::Done(String::new())
    }
}

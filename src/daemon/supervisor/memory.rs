//! What follows a turn: its place in the daily log, a summary for memory, and room in a full context.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{Handled, Supervisor};
use crate::{
    config::{assets, memory::Rollover},
    daemon::{
        chores::Finished, history, machine::Input, memory::tools::Caller, queue::Placement, runs::Renewal,
    },
    memory::log,
    model::{
        Actor, Entry, EntryOrigin, EntryState, Environment, EventBody, Outcome, Sequel, SessionId,
        SessionState, Task, TaskId, limits, text,
    },
    protocol::{Reply, SessionOp},
    store::Write,
};

impl Supervisor {
    pub(super) fn sum_up(&mut self, id: SessionId, sequel: Sequel, shell: &Environment) -> Result<Handled> {
        let session = &self.sessions[id];
        if sequel == Sequel::Close && session.thread.is_none() && !session.state.is_busy() {
            return self.on_session(&id.into(), &SessionOp::Archive(true));
        }
        let place = if sequel == Sequel::Close { Placement::Back } else { Placement::Front };
        self.queue_errand(id, shell, |supervisor| supervisor.ask_for_summary(id, sequel, place))
    }

    pub(super) fn compact(&mut self, id: SessionId, shell: &Environment) -> Result<Handled> {
        self.queue_errand(id, shell, |supervisor| supervisor.ask_to_compact(id))
    }

    fn queue_errand(
        &mut self,
        id: SessionId,
        shell: &Environment,
        queue: impl FnOnce(&mut Self) -> Result<TaskId>,
    ) -> Result<Handled> {
        if self.is_ending(id) {
            return Ok(Handled::AfterExit(id));
        } else if self.chores.holds(id) {
            return Ok(Handled::AfterChore(id));
        }
        let (session, since) = (&self.sessions[id], self.journal.last_seq());
        ensure!(
            session.thread.is_some() || session.state.is_busy(),
            "{} has no conversation yet",
            session.name
        );
        ensure!(!self.is_attended(id), "{} is in its own interface; hand it back first", session.name);
        let task = queue(self)?;
        self.release(id, Arc::new(shell.clone()));
        Ok(self.submitted(id, Some(task), since, Vec::new()))
    }

    fn ask_for_summary(&mut self, id: SessionId, sequel: Sequel, place: Placement) -> Result<TaskId> {
        if let Some(asked) = self.queue.of(id).find(|task| task.sequel == Some(sequel)) {
            return Ok(asked.id);
        }
        let prompt = assets::template(&self.paths, "summary.md")?;
        let task = self.queue.add(id, prompt.as_str().into(), place, &mut self.journal);
        self.queue.set_sequel(task, sequel, &mut self.journal);
        Ok(task)
    }

    fn ask_to_compact(&mut self, id: SessionId) -> Result<TaskId> {
        let agent = self.config.registry.get(&self.sessions[id].agent)?;
        let command = agent.memory.compact.as_deref();
        let command = command.with_context(|| {
            format!("{} cannot be told to compact; roll over to a fresh conversation instead", agent.title)
        })?;
        Ok(self.queue.add(id, command.into(), Placement::Front, &mut self.journal))
    }

    pub(super) fn correct_handover(
        &mut self,
        id: SessionId,
        text: &str,
        shell: &Environment,
    ) -> Result<Handled> {
        let session = self.sessions[id].clone();
        let old = session.handover.as_deref().filter(|_| !session.state.is_busy());
        let old = old.with_context(|| format!("no summary waits for {}'s next prompt", session.name))?;
        limits::check_prompt_size(text.len())?;
        ensure!(!text.trim().is_empty(), "the summary is empty");
        if old.trim() != text.trim() {
            self.hand_over(id, text.trim().to_owned(), Actor::Operator);
        }
        self.release(id, Arc::new(shell.clone()));
        Ok(Handled::done(format!("{} goes on from this summary", session.name)))
    }

    fn hand_over(&mut self, id: SessionId, text: String, by: Actor) {
        self.sessions.change(id, &mut self.journal, |session| session.handover = Some(text.clone()));
        let from = self.sessions[id].profile.clone();
        let to =
            if by == Actor::Operator { "a fresh conversation, as corrected" } else { "a fresh conversation" };
        self.record_event(id, by, None, EventBody::Handover { from, to: to.to_owned(), text });
    }

    /// The conversation no longer holds what it was given, nor is it as full as it was.
    pub(super) fn forget_context(&mut self, id: SessionId) {
        self.journal.write(Write::ForgetContexts(id));
        self.sessions.change(id, &mut self.journal, |session| session.usage.context_used = None);
    }

    pub(super) fn log_turn(&mut self, id: SessionId) {
        let said = self.runs.get_mut(id).map(|run| std::mem::take(&mut run.said)).unwrap_or_default();
        if self.config.memory.logs && !said.is_empty() {
            let (session, paths, at) = (&self.sessions[id], self.paths.clone(), Timestamp::now());
            let title = format!("{} ({}), {}", session.name, session.agent, session.project().display());
            drop(self.memory.run(move |_| {
                log::append(&paths, at, &title, &said)
                    .inspect_err(|error| tracing::warn!(%error, "cannot write the daily log"))
            }));
        }
    }

    /// Comes once the task has ended, and the session has its new state.
    pub(super) fn after_task(&mut self, task: &Task, outcome: &Outcome, said: Option<String>) {
        let (id, name) = (task.session, self.sessions[task.session].name.clone());
        match (task.sequel, outcome) {
            (Some(sequel), Outcome::Done) => self.take_summary(task, sequel, said.unwrap_or_default()),
            (Some(_), Outcome::Failed(_)) => {
                let text = format!(
                    "There is no summary, so {name} is left as it was. Without its agent, `pilothouse session switch {id} --profile {}` \
                     begins a fresh conversation, and `pilothouse session archive {id}` puts it away.",
                    self.sessions[id].profile
                );
                self.record_event(id, Actor::Pilothouse, None, EventBody::info(text));
            }
            // Or a compaction that frees too little would be followed by another, for ever.
            (None, Outcome::Done) if !task.prompt.text.starts_with('/') => self.mind_the_fill(id),
            _ => {}
        }
    }

    fn mind_the_fill(&mut self, id: SessionId) {
        let (wish, limit) = (self.config.memory.rollover, self.config.memory.rollover_percent as u64);
        if self.sessions[id].usage.context_fill().is_none_or(|fill| fill < limit)
            || self.sessions[id].thread.is_none()
        {
            return;
        }
        let queued = match wish {
            Rollover::Off => return,
            Rollover::Notice => None,
            Rollover::Compact => self.ask_to_compact(id).ok(),
            Rollover::Fresh => self.ask_for_summary(id, Sequel::Rollover, Placement::Front).ok(),
        };
        let text = match queued {
            Some(task) => format!("The context is over {limit}% full, so task {task} makes room."),
            None => format!(
                "The context is over {limit}% full. To make room: Z in the cockpit, or `pilothouse session rollover {id}`."
            ),
        };
        if self.sessions.is_new_warning(id, &text) {
            self.record_event(id, Actor::Pilothouse, None, EventBody::info(text));
        }
    }

    fn take_summary(&mut self, task: &Task, sequel: Sequel, summary: String) {
        let (id, task, session) = (task.session, task.id, self.sessions[task.session].clone());
        let caller = Caller::of(&session, &self.memory);
        let points = Some(summary.clone()).filter(|_| self.config.memory.enabled).unwrap_or_default();
        // Queued now, so that whoever hears of the task's end finds the entries.
        let keeping = self
            .memory
            .change(move |memory| Ok(memory.keep_summary(&points, caller.writer(EntryOrigin::Summary))));
        self.runs.renew(id, Renewal::Required);
        self.step(id, Input::Retire);
        if sequel == Sequel::Close && self.queue.check_empty(id).is_ok() {
            self.archive(id);
        }
        let (runtime, reader) = (tokio::runtime::Handle::current(), self.journal.reader());
        self.chores.start(vec![id], None, move || {
            runtime.block_on(async {
                let notice = match keeping.await {
                    Ok((kept, None)) => EventBody::info(account(&kept)),
                    Ok((kept, Some(error))) => {
                        EventBody::warning(format!("{} A point was left out: {error:#}.", account(&kept)))
                    }
                    Err(error) => {
                        EventBody::warning(format!("Memory could not keep the summary: {error:#}."))
                    }
                };
                let handover = match sequel {
                    Sequel::Close => None,
                    _ => Some(history::write_handover(&session, Some((task, summary)), &reader).await?),
                };
                Ok(Finished::SummedUp {
                    session: id,
                    notice,
                    handover,
                    is_held: sequel == Sequel::HeldRollover,
                })
            })
        });
    }

    pub(super) fn summed_up(
        &mut self,
        id: SessionId,
        notice: EventBody,
        handover: Option<String>,
        is_held: bool,
    ) -> Reply {
        self.record_event(id, Actor::Pilothouse, None, notice);
        if let Some(text) = handover {
            self.forget_context(id);
            self.hand_over(id, text, Actor::Pilothouse);
            self.sessions.change(id, &mut self.journal, |session| {
                // The hand-over has what was untold.
                (session.thread, session.untold) = (None, Vec::new());
                if is_held {
                    session.state = SessionState::Stopped;
                }
            });
        }
        Reply::Done(String::new())
    }
}

fn account(kept: &[Entry]) -> String {
    let ids = |state| {
        Vec::from_iter(kept.iter().filter(|entry| entry.state == state).map(|entry| entry.id.to_string()))
    };
    let (active, waiting) = (ids(EntryState::Active), ids(EntryState::Proposed));
    let active = if active.is_empty() { "nothing".to_owned() } else { active.join(", ") };
    match waiting.len() {
        0 => format!("From the summary, memory keeps {active}."),
        count => format!(
            "From the summary, memory keeps {active}, and has {} for your review.",
            text::plural(count, "proposal")
        ),
    }
}

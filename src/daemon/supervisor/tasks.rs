//! What the operator does to tasks that exist.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};

use super::{Handled, Supervisor};
use crate::{
    daemon::{
        machine::Input,
        queue::{Parents, Placement},
    },
    model::{Environment, Outcome, Task, TaskId, TaskState, limits},
    protocol::{Reply, TaskOp},
};

impl Supervisor {
    async fn task(&mut self, id: TaskId) -> Result<Task> {
        match self.queue.get(id) {
            Some(task) => Ok(task.clone()),
            None => self.journal.read(move |db| db.task(id)).await,
        }
    }

    pub(super) async fn parents(&mut self, ids: &[TaskId]) -> Result<Parents> {
        limits::check_parents(ids.len())?;
        let mut parents = Parents::default();
        for &id in BTreeSet::from_iter(ids) {
            let mut task = self.task(id).await?;
            while let Some(heir) = task.heir {
                task = self.task(heir).await?;
            }
            if parents.0.iter().all(|known| known.id != task.id) {
                parents.0.push(task);
            }
        }
        Ok(parents)
    }

    pub(super) async fn on_task(&mut self, id: TaskId, op: &TaskOp) -> Result<Handled> {
        let task = self.task(id).await?;
        let (session, state) = (task.session, task.state);
        Ok(Handled::done(match op {
            TaskOp::Show => return Ok(Handled::Reply(Reply::Task(Box::new(task)))),
            TaskOp::Cancel => {
                match state {
                    TaskState::Running => {
                        self.step(session, Input::Halt(Outcome::Cancelled));
                        return Ok(Handled::AfterExit(session));
                    }
                    TaskState::Queued => self.cancel_queued(id),
                    TaskState::Cancelled => {}
                    _ => bail!("task {id} has already ended: it is {state}"),
                }
                format!(
                    "Cancelled {id}{}",
                    if self.queue.is_waited_for(id) { "; the tasks that come after it are held" } else { "" }
                )
            }
            TaskOp::Retry(_) if !state.has_ended() => {
                bail!("task {id} is {state}, and only one that has ended can be retried")
            }
            TaskOp::Retry(_) if self.is_ending(session) => return Ok(Handled::AfterExit(session)),
            TaskOp::Retry(shell) => return self.retry(task, shell).await,
            TaskOp::Move(movement) => {
                self.queue.shift(id, *movement, &mut self.journal).map(|()| format!("Moved {id}"))?
            }
            TaskOp::Edit(text) => {
                self.queue.edit(id, text, &mut self.journal).map(|()| format!("Changed {id}"))?
            }
            TaskOp::Prioritise(priority) => self
                .queue
                .prioritise(id, *priority, &mut self.journal)
                .map(|()| format!("{id} has {priority} priority"))?,
            TaskOp::After(ids) => {
                let parents = self.parents(ids).await?;
                self.queue.set_parents(id, &parents, &mut self.journal)?;
                let names = Vec::from_iter(parents.0.iter().map(|parent| parent.id.to_string())).join(", ");
                format!("{id} comes after {}", if names.is_empty() { "no other task" } else { &names })
            }
        }))
    }

    pub(super) fn cancel_queued(&mut self, id: TaskId) {
        if let Some(task) = self.queue.finish(id, None, &Outcome::Cancelled, &mut self.journal) {
            self.return_result(&task, &Outcome::Cancelled, None);
            self.end_run(&task);
        }
    }

    async fn retry(&mut self, old: Task, shell: &Environment) -> Result<Handled> {
        let (parents, session) = (self.parents(&old.waits_for).await?, old.session);
        let (since, is_waited_for) = (self.journal.last_seq(), self.queue.is_waited_for(old.id));
        if let Some(overlap) = old.schedule.and_then(|schedule| self.overlap(schedule)) {
            bail!("{} belongs to a schedule, and {overlap}", old.id);
        }
        let draft = self.queue.draft(session, old.prompt.clone());
        let mut again =
            Task { terms: old.terms.clone(), sequel: old.sequel, schedule: old.schedule, ..draft };
        match old.progress.turns {
            // It takes its old place in the chain.
            0 if is_waited_for || !old.waits_for.is_empty() => again.position = old.position,
            // What was queued behind a task that went wrong may well depend on it.
            _ if is_waited_for || self.sessions[session].state.holds_queue() => {
                self.queue.place(&mut again, Placement::Front)
            }
            _ => self.queue.place(&mut again, Placement::Back),
        }
        let again = self.queue.succeed(again, &parents, vec![old], &mut self.journal)?;
        self.release(session, Arc::new(shell.clone()));
        Ok(self.submitted(session, Some(again), since, Vec::new()))
    }
}

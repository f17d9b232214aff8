//! Keeps the checkpoints of turns, starts the work that reads or restores them, and records its results.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Handled, Supervisor};
use crate::{
    agent::Mark,
    daemon::{
        changes::{Job, Site, clean::Sweep, diff, land, undo},
        chores::{Chore, Finished},
        machine::Input,
        queue::Placement,
        runs::Run,
    },
    model::{Actor, Bracket, Environment, EventBody, Session, SessionId},
    protocol::{ChangeOp, ChangeRequest, Cleaning, Reply, Topic, Update},
    store::Write,
};

/// Of the undos that an agent has yet to be told of, the newest.
const UNTOLD: usize = 10;

impl Supervisor {
    pub(super) fn mark(&mut self, id: SessionId, mark: Mark) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let Some(turn) = run.turn else { return };
        let is_news = match (mark, &mut run.bracket) {
            (Mark::Before(checkpoint, branch), bracket) => {
                let workspace = self.sessions[id].workspace.clone();
                *bracket =
                    Some(Bracket { branch, ..Bracket::new(turn.id, id, turn.task, workspace, checkpoint) });
                false
            }
            (Mark::Risky(checkpoint), Some(bracket)) => {
                bracket.risky.push(checkpoint);
                bracket.risky.dedup();
                false
            }
            (Mark::After(checkpoint), Some(bracket)) => {
                bracket.seen_at = Timestamp::now();
                std::mem::replace(&mut bracket.after, checkpoint) != bracket.after
            }
            (_, None) => false,
        };
        run.bracket.iter().for_each(|bracket| self.journal.write(Write::Bracket(Box::new(bracket.clone()))));
        if is_news {
            self.journal.push(Topic::Board, Update::FilesChanged(id));
        }
    }

    /// Takes the last checkpoint of a turn that a dead daemon could not.
    pub(super) fn salvage(&mut self, mut bracket: Bracket) {
        let paths = self.paths.clone();
        self.chores.start(vec![bracket.session], None, move || {
            bracket.after = Site::open(&paths, &bracket.workspace, &Environment::current())?
                .store
                .salvage(&bracket.after)?;
            Ok(Finished::Salvaged(Box::new(Bracket { seen_at: Timestamp::now(), ..bracket })))
        });
    }

    pub(super) async fn on_changes(&mut self, request: &ChangeRequest) -> Result<Handled> {
        let id = self.sessions.find(&request.session)?;
        let session = self.sessions[id].clone();
        if self.chores.holds(id) {
            return Ok(Handled::AfterChore(id));
        }
        let is_diff = matches!(request.op, ChangeOp::Diff { .. });
        ensure!(
            is_diff || !session.state.is_busy(),
            "{} is at work; stop it first, or wait for its turn to end",
            session.name
        );
        let brackets = self.journal.read(move |db| db.brackets(id)).await?;
        let job = Job {
            paths: self.paths.clone(),
            shell: request.environment.clone(),
            cwd: request.cwd.clone(),
            session,
            brackets,
        };
        Ok(match request.op.clone() {
            ChangeOp::Diff { extent, hunks, after } => {
                Handled::Aside(Box::new(move || diff::run(&job, extent, &hunks, after).map(Reply::Diff)))
            }
            ChangeOp::Reverse { reversion, extent, is_real } => {
                let warnings =
                    self.other_writers(&job.session, &undo::choose(&job, &reversion, extent)?).await?;
                Handled::Chore(
                    vec![id],
                    Box::new(move || {
                        Ok(Finished::Reversed(id, undo::run(&job, &reversion, extent, is_real, warnings)?))
                    }),
                )
            }
            // Its sandbox has placeholders in the checkout, and it could write while that is read.
            ChangeOp::Land { .. } if self.runs.get(id).is_some() && job.session.isolation.is_some() => {
                self.step(id, Input::Retire);
                Handled::AfterExit(id)
            }
            ChangeOp::Land { how, message, resolve } => {
                let tasks = self.journal.read(move |db| db.tasks(Some(id), true, 0)).await?.items;
                ensure!(
                    message.as_ref().is_none_or(|message| !message.trim().is_empty()),
                    "the message is empty"
                );
                let work = move || {
                    let (landed, prompt) = land::run(&job, how, message, &tasks)?;
                    Ok(Finished::Landed(
                        id,
                        landed,
                        prompt.filter(|_| resolve).map(|prompt| (prompt, job.shell)),
                    ))
                };
                Handled::Chore(vec![id], Box::new(work))
            }
        })
    }

    /// A checkpoint cannot tell who wrote what.
    async fn other_writers(&mut self, session: &Session, turns: &[&Bracket]) -> Result<Vec<String>> {
        let is_beside = |other: &Bracket| {
            other.workspace.starts_with(&session.workspace) || session.workspace.starts_with(&other.workspace)
        };
        let open: Vec<_> =
            self.runs.iter().filter_map(|(_, run)| run.bracket.clone()).filter(is_beside).collect();
        let mut meanwhile = BTreeSet::new();
        for turn in turns {
            let own = Bracket::clone(turn);
            let stored = self.journal.read(move |db| db.brackets_beside(&own)).await?;
            let ended = stored.iter().filter(|other| other.has_changes() && is_beside(other));
            meanwhile.extend(
                ended
                    .chain(open.iter().filter(|other| other.began_at <= turn.seen_at))
                    .map(|other| other.session),
            );
        }
        let name = |other: SessionId| &self.sessions[other].name;
        let then = meanwhile.iter().map(|other| {
            format!(
                "{} was at work in this folder meanwhile, so some of these changes may be its own.",
                name(*other)
            )
        });
        Ok(then
            .chain(open.iter().map(|other| format!("{} is at work in this folder now.", name(other.session))))
            .collect())
    }

    pub(super) async fn clean(&mut self, wish: &Cleaning) -> Result<Handled> {
        let is_wanted = |session: &Session| {
            let is_lingering = |run: &Run| {
                !run.machine.has_background_work() && session.isolation.is_some() && !run.is_attended
            };
            session.state.is_busy()
                || self.queue.check_empty(session.id).is_err()
                || self.runs.get(session.id).is_some_and(|run| !is_lingering(run))
        };
        let (in_use, idle): (Vec<_>, Vec<_>) = self
            .sessions
            .iter()
            .filter(|session| is_wanted(session) || session.isolation.is_some())
            .partition(|session| is_wanted(session));
        let (in_use, idle): (_, Vec<_>) = (
            in_use.iter().map(|session| session.id).collect(),
            idle.iter().map(|session| session.id).collect(),
        );
        if let Some(held) = self.sessions.iter().find(|session| self.chores.holds(session.id)) {
            return Ok(Handled::AfterChore(held.id));
        }
        if let Some(&lingering) = idle.iter().find(|id| self.runs.get(**id).is_some()) {
            idle.iter().for_each(|id| self.step(*id, Input::Retire));
            return Ok(Handled::AfterExit(lingering));
        }
        let brackets = self.journal.read(|db| db.all_brackets()).await?;
        let sweep = Sweep {
            paths: self.paths.clone(),
            wish: wish.clone(),
            sessions: self.sessions.iter().cloned().collect(),
            in_use,
            brackets,
        };
        Ok(Handled::Chore(
            idle,
            Box::new(move || sweep.run().map(|(leftovers, turns)| Finished::Cleaned(leftovers, turns))),
        ))
    }

    pub async fn finish(&mut self, (chore, result): (Chore, Result<Finished>)) {
        let reply = result.and_then(|finished| self.record(finished));
        self.should_schedule = true;
        self.schedule();
        match (chore.responder, reply) {
            (Some(responder), reply) => self.journal.reply(responder, reply),
            (None, Err(error)) => tracing::warn!(%error, "work in the background has failed"),
            (None, Ok(_)) => {}
        }
        for call in chore.parked {
            self.handle(call).await;
        }
    }

    fn record(&mut self, finished: Finished) -> Result<Reply> {
        Ok(match finished {
            Finished::Fired(schedule, prepared) => self.fired(schedule, prepared)?,
            Finished::SummedUp { session, notice, handover, is_held } => {
                self.summed_up(session, notice, handover, is_held)
            }
            Finished::Salvaged(bracket) => {
                self.journal.push(Topic::Board, Update::FilesChanged(bracket.session));
                self.journal.write(Write::Bracket(bracket));
                Reply::Done(String::new())
            }
            Finished::Reversed(id, undo::Reversed { undoing, brackets, told }) => {
                brackets
                    .into_iter()
                    .for_each(|bracket| self.journal.write(Write::Bracket(Box::new(bracket))));
                if let Some((record, for_agent)) = told {
                    self.record_event(id, Actor::Operator, None, EventBody::info(record));
                    self.sessions.change(id, &mut self.journal, |session| {
                        session.untold.push(for_agent);
                        session.untold.drain(..session.untold.len().saturating_sub(UNTOLD));
                    });
                }
                self.journal.push(Topic::Board, Update::FilesChanged(id));
                Reply::Undoing(undoing)
            }
            Finished::Landed(id, mut landed, resolving) => {
                self.record_event(id, Actor::Operator, None, EventBody::info(format!("{}.", landed.message)));
                if let Some((prompt, shell)) = resolving {
                    let task =
                        self.queue.add(id, prompt.as_str().into(), Placement::Front, &mut self.journal);
                    self.release(id, Arc::new(shell));
                    landed.message +=
                        &format!(". The agent resolves that in task {task}; then land it again");
                    landed.task = Some(task);
                }
                Reply::Landed(landed)
            }
            Finished::Cleaned(leftovers, turns) => {
                turns.into_iter().for_each(|turn| self.journal.write(Write::RemoveBracket(turn)));
                Reply::Leftovers(leftovers)
            }
        })
    }
}

//! Keeps the checkpoints of turns, starts the work that reads or restores them, and records its results.

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{Handled, Supervisor};
use crate::{
    agent::Mark,
    config::reserve,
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
/// Nobody knows when a daemon died. What was written this long after its last call began may be the user's.
const LONG_CALL: SignedDuration = SignedDuration::from_mins(10);

impl Supervisor {
    pub(super) fn mark(&mut self, id: SessionId, mark: Mark) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let Some(turn) = run.turn else { return };
        let workspace = &self.sessions[id].workspace;
        let bracket =
            run.bracket.get_or_insert_with(|| Bracket::new(turn.id, id, turn.task, workspace.clone()));
        let mut is_news = false;
        match mark {
            Mark::Began(branch) => bracket.branch = branch,
            Mark::Prompted(prompt) => drop(bracket.prompt.get_or_insert(prompt)),
            Mark::Remembered(entry) => bracket.remembered.push(entry),
            Mark::Seen { steps, unclosed: None } if steps.is_empty() && bracket.unclosed.is_none() => return,
            Mark::Seen { steps, unclosed } => {
                (is_news, bracket.unclosed, bracket.seen_at) =
                    (!steps.is_empty(), unclosed, Timestamp::now());
                steps.into_iter().for_each(|step| bracket.add(step));
            }
        }
        self.journal.write(Write::Bracket(Box::new(bracket.clone())));
        if is_news {
            self.journal.push(Topic::Board, Update::FilesChanged(id));
        }
    }

    /// Takes the last checkpoint of a turn that a dead daemon could not.
    pub(super) fn salvage(&mut self, mut bracket: Bracket) {
        let (paths, Some(known)) = (self.paths.clone(), bracket.unclosed.take()) else { return };
        self.chores.start(vec![bracket.session], None, move || {
            let site = Site::open(&paths, &bracket.workspace, &Environment::current())?;
            site.salvage(&known, Some(bracket.seen_at + LONG_CALL))?
                .into_iter()
                .for_each(|step| bracket.add(step));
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
            ChangeOp::Reverse { reversion, extent, options, is_real } => {
                ensure!(
                    !options.conversation || !self.is_attended(id),
                    "{} is in its own interface; hand it back first",
                    job.session.name
                );
                let (memory, config) = (self.memory.clone(), self.config.clone());
                let agent_shell = self.sessions.shell(id).unwrap_or_else(|| Arc::new(job.shell.clone()));
                let request = undo::Request { reversion, extent, options, is_real, config, agent_shell };
                Handled::Chore(
                    vec![id],
                    Box::new(move || {
                        Ok(Finished::Reversed(id, Box::new(undo::run(&job, &memory, request)?)))
                    }),
                )
            }
            ChangeOp::Land { how, message, resolve, allow } => {
                let keeper = self.runs.get(id).and_then(|run| run.keeper);
                let tasks = self.journal.read(move |db| db.tasks(Some(id), true, 0)).await?.items;
                ensure!(
                    message.as_ref().is_none_or(|message| !message.trim().is_empty()),
                    "the message is empty"
                );
                let work = move || {
                    let (landed, prompt) =
                        land::run(&job, land::Request { how, message, allow }, &tasks, keeper)?;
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
            Box::new(move || {
                let (leftovers, turns) = sweep.run()?;
                reserve::keep(&sweep.paths);
                Ok(Finished::Cleaned(leftovers, turns))
            }),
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
            Finished::FellBack(session, planned) => self.fell_back(session, planned),
            Finished::Salvaged(bracket) => {
                self.journal.push(Topic::Board, Update::FilesChanged(bracket.session));
                self.journal.write(Write::Bracket(bracket));
                Reply::Done(String::new())
            }
            Finished::Reversed(id, reversed) => {
                let undo::Reversed { undoing, brackets, told, head } = *reversed;
                brackets
                    .into_iter()
                    .for_each(|bracket| self.journal.write(Write::Bracket(Box::new(bracket))));
                if let Some((record, for_agent)) = told {
                    self.record_event(id, Actor::Operator, None, EventBody::info(record));
                    self.sessions.change(id, &mut self.journal, |session| {
                        session.untold.extend(for_agent);
                        session.untold.drain(..session.untold.len().saturating_sub(UNTOLD));
                    });
                }
                if let Some(head) = head {
                    self.sessions.change(id, &mut self.journal, |session| {
                        session.thread.clone_from(&head.thread);
                        session.rewound = Some(head).filter(|head| head.fork_at.is_some());
                    });
                    self.forget_context(id);
                    self.step(id, Input::Retire);
                }
                self.journal.push(Topic::Board, Update::FilesChanged(id));
                Reply::Undoing(Box::new(undoing))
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

//! The merge queue. Each candidate is built on its target, passes the project's check and the user's hooks in a
//! sandbox, and lands only if the target has not moved.

mod chain;
mod check;
mod failure;
mod gate;
mod inputs;
mod outcome;
mod plan;
mod project;
mod requests;
mod runs;
mod scratch;
mod steps;
mod undo;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};

use self::{
    chain::{Link, State},
    check::Subject,
    failure::{CommandKind, FailedCommand, Failure},
    project::{Baseline, BuiltCandidate, ProjectQueue, Rejection, Step, Suspect, branch_of},
    steps::Prepared,
};
pub use self::{
    failure::{catch_up, fetch_command},
    inputs::Inputs,
    outcome::{cancel, join},
    requests::admit,
};
use super::context::{Area, Context, Handled, Job, Notification};
use crate::{
    config::Paths,
    model::{Environment, Outcome, QueueEntry, QueueStep, QueuedWork, Session, SessionId},
};

#[derive(Default)]
pub struct MergeQueue {
    projects: HashMap<PathBuf, ProjectQueue>,
    /// The variables of the client that last asked to land each session. They hold secrets, and are not stored.
    shells: HashMap<SessionId, Arc<Environment>>,
    last_check: u64,
}

/// Clears up after an earlier daemon. Its candidates are built and checked again.
pub fn recover(paths: &Paths) {
    inputs::end_cut_landings(paths);
    scratch::remove_leftovers(paths);
}

impl Area for MergeQueue {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Scheduling => self.drive_all(cx)?,
            Notification::TaskEnded { session, task: Some(task), outcome: Outcome::Done, .. }
                if outcome::entry_of(cx, *session)
                    .is_some_and(|entry| entry.fixes.last() == Some(&task.id)) =>
            {
                outcome::change_entry(cx, *session, |entry| entry.step = QueueStep::Reading)
            }
            Notification::TaskStarted(id) => outcome::change_entry(cx, *id, |entry| {
                entry.has_later_work |= !matches!(entry.step, QueueStep::Fixing(_))
            }),
            Notification::SessionStopped(id) if !self.is_landing(*id) => cancel(cx, *id, "it was stopped"),
            Notification::SessionArchived(id) if !self.is_landing(*id) => cancel(cx, *id, "it was archived"),
            Notification::SessionRemoved(id) => drop(self.shells.remove(id)),
            _ => {}
        }
        Ok(())
    }
}

/// Whether the session still waits with the work for which a job was started.
fn is_current(cx: &Context, id: SessionId, began: &QueueEntry) -> bool {
    outcome::entry_of(cx, id).is_some_and(|now| now.id == began.id && now.work == began.work)
}

impl MergeQueue {
    pub fn inputs(&self, cx: &Context, id: SessionId) -> Result<Inputs> {
        Inputs::new(cx, id, self.shells.get(&id).cloned())
    }

    fn is_landing(&self, id: SessionId) -> bool {
        self.projects.values().any(|queue| queue.landing == Some(id))
    }

    fn queue(&mut self, project: &Path) -> &mut ProjectQueue {
        self.projects.entry(project.to_owned()).or_default()
    }

    fn fail(&self, cx: &mut Context, id: SessionId, failure: Failure) -> Result<()> {
        outcome::fail(cx, id, failure, self.shells.get(&id).cloned())
    }

    fn drive_all(&mut self, cx: &mut Context) -> Result<()> {
        let is_at_rest = self.projects.is_empty() && self.shells.is_empty();
        if is_at_rest && cx.changed_sessions().iter().all(|session| session.work.entry.is_none()) {
            return Ok(());
        }
        let has_lost_its_task = |session: &Session| {
            let entry =
                session.work.entry.as_ref().filter(|entry| matches!(entry.step, QueueStep::Fixing(_)));
            entry.and_then(|entry| entry.fixes.last()).is_some_and(|task| cx.queue.get(*task).is_none())
        };
        for id in cx.sessions.ids_where(has_lost_its_task) {
            cancel(cx, id, "the agent's fix has ended without being done");
        }
        let mut all = BTreeMap::<PathBuf, Vec<Arc<Session>>>::new();
        for session in cx.sessions.shared().filter(|session| session.work.entry.is_some()) {
            all.entry(session.origin().to_owned()).or_default().push(session.clone());
        }
        self.projects.retain(|project, queue| queue.is_busy || all.contains_key(project));
        self.shells.retain(|id, _| {
            cx.sessions
                .get(*id)
                .is_ok_and(|one| one.work.entry.is_some() || one.open_pull_request().is_some())
        });
        all.into_iter().try_for_each(|(project, mut queued)| {
            queued.sort_by_key(|session| session.work.entry.as_ref().map(|entry| entry.joined_at));
            self.drive(cx, &project, &queued)
        })
    }

    fn drive(&mut self, cx: &mut Context, project: &Path, queued: &[Arc<Session>]) -> Result<()> {
        self.queue(project).retain(queued);
        if self.settle_failures(cx, project)? {
            // The sessions have changed, so the next round looks at them anew.
            cx.should_schedule = true;
            return Ok(());
        }
        let queue = self.queue(project);
        for id in queued.iter().map(|session| session.id) {
            let step = if queue.has(id) { QueueStep::Checking } else { QueueStep::Waiting };
            outcome::change_entry(cx, id, |entry| {
                if matches!(entry.step, QueueStep::Waiting | QueueStep::Checking) {
                    entry.step = step;
                }
            });
        }
        let Some(step) = queue.next_step(queued, cx).filter(|_| !queue.is_busy) else {
            return Ok(());
        };
        let job = match step {
            Step::Read(id) => self.read(cx, project, id)?,
            Step::Build(id, base) => self.build(cx, project, id, base)?,
            Step::Land(prepared) => self.land(project, prepared),
        };
        self.queue(project).is_busy = true;
        job.start(cx, None);
        Ok(())
    }

    /// Acts on each failure that is certain by now, and says whether there was any.
    fn settle_failures(&mut self, cx: &mut Context, project: &Path) -> Result<bool> {
        let queue = self.queue(project);
        let mut failures = Vec::new();
        let rejections = Vec::from_iter(
            queue.chains.values_mut().flat_map(|chain| std::iter::from_fn(|| chain.pop_failed())),
        );
        let has_any = !rejections.is_empty();
        for (id, Rejection(failure, prepared)) in rejections {
            match (failure, prepared) {
                // No agent is asked to mend what was broken before its work.
                (Failure::FailedCommand(failed), Some(prepared))
                    if failed.kind == CommandKind::Check && outcome::has_rounds_left(cx, &prepared.entry) =>
                {
                    let base = prepared.candidate.base.clone();
                    queue.baselines.entry(base.clone()).or_insert_with(|| check_base(prepared));
                    queue.suspects.push(Suspect { session: id, base, failed });
                }
                // It is still in line, and so is built again.
                (Failure::Outdated, _) => {}
                (failure, _) => failures.push((id, failure)),
            }
        }
        for suspect in std::mem::take(&mut queue.suspects) {
            match queue.baselines.get(&suspect.base) {
                Some(Baseline::Known(passes)) => failures.push((
                    suspect.session,
                    Failure::FailedCommand(FailedCommand { fails_on_target: !passes, ..suspect.failed }),
                )),
                _ => queue.suspects.push(suspect),
            }
        }
        let has_any = has_any || !failures.is_empty();
        failures.into_iter().try_for_each(|(id, failure)| self.fail(cx, id, failure)).map(|()| has_any)
    }

    /// A job after which the project's queue goes on, even if its work has panicked.
    fn job<T: Send + 'static>(
        project: &Path,
        holds: Vec<SessionId>,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
        then: impl FnOnce(&mut Self, &mut Context, &Path, Result<T, Failure>) -> Result<()> + Send + 'static,
    ) -> Job {
        let project = project.to_owned();
        let guarded = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        Job::new(holds, guarded, move |result, cx| {
            let result = result.unwrap_or_else(|_| {
                Err(Failure::Refused("it has met a bug; the daemon's log says where".into()))
            });
            cx.with(|queues: &mut Self, cx| {
                let queue = queues.queue(&project);
                (queue.is_busy, queue.landing) = (false, None);
                then(queues, cx, &project, result).map(|()| Handled::done(""))
            })
        })
    }

    fn read(&self, cx: &Context, project: &Path, id: SessionId) -> Result<Job> {
        let inputs = self.inputs(cx, id)?;
        let session_host = cx.runs.get(id).and_then(|run| run.session_host);
        let entry = outcome::entry_of(cx, id).context("it has left the queue")?.clone();
        let began = entry.clone();
        let then = move |queues: &mut Self, cx: &mut Context, _: &Path, read: Result<QueuedWork, Failure>| {
            match read {
                _ if !is_current(cx, id, &began) => {}
                Ok(work) if began.is_automatic && began.reviewed.as_ref() == Some(&work.commit) => {
                    outcome::leave_unchanged(cx, id)
                }
                Ok(work) => outcome::change_entry(cx, id, |entry| {
                    (entry.work, entry.step) = (Some(work), QueueStep::Waiting)
                }),
                Err(failure) => queues.fail(cx, id, failure)?,
            }
            Ok(())
        };
        Ok(Self::job(project, vec![id], move || steps::read(&inputs, &entry, session_host), then))
    }

    fn build(&self, cx: &Context, project: &Path, id: SessionId, base: Option<String>) -> Result<Job> {
        let inputs = self.inputs(cx, id)?;
        let (entry, branch) = outcome::entry_of(cx, id)
            .cloned()
            .zip(branch_of(&inputs.session))
            .context("it has left the queue")?;
        let began = entry.clone();
        let wanted = base.clone();
        let then = move |queues: &mut Self,
                         cx: &mut Context,
                         project: &Path,
                         built: Result<Arc<Prepared>, Failure>| {
            if !is_current(cx, id, &began) || queues.queue(project).base(&branch) != wanted {
                return Ok(());
            }
            let state = match built {
                Ok(prepared) if prepared.has_landed => {
                    return queues.record_earlier_landing(cx, project, prepared);
                }
                Ok(prepared) if prepared.gate.is_open() => State::Passed(BuiltCandidate(prepared, None)),
                Ok(prepared) => queues.check(project, &branch, prepared),
                Err(failure) => State::Failed(Rejection(failure, None)),
            };
            let stack = began.work.map(|work| work.stack).unwrap_or_default();
            queues.queue(project).chains.entry(branch).or_default().push(Link { session: id, stack, state });
            Ok(())
        };
        Ok(Self::job(project, Vec::new(), move || steps::build(inputs, entry, base), then))
    }

    /// Records work that an earlier daemon has landed. It is on the target already, so it joins no chain.
    fn record_earlier_landing(
        &mut self,
        cx: &mut Context,
        project: &Path,
        prepared: Arc<Prepared>,
    ) -> Result<()> {
        self.land(project, prepared).start(cx, None);
        self.queue(project).is_busy = true;
        Ok(())
    }

    fn check(
        &mut self,
        project: &Path,
        branch: &str,
        prepared: Arc<Prepared>,
    ) -> State<BuiltCandidate, Rejection> {
        self.last_check += 1;
        let check = self.last_check;
        let project = project.to_owned();
        let branch = branch.to_owned();
        let running = check::start(prepared.clone(), Subject::Candidate, move |verdict, cx| {
            cx.with(|queues: &mut Self, _| queues.queue(&project).judge(&branch, check, verdict))
        });
        State::Checking(check, BuiltCandidate(prepared, Some(running)))
    }

    fn land(&mut self, project: &Path, prepared: Arc<Prepared>) -> Job {
        let id = prepared.inputs.session.id;
        let own = prepared.clone();
        self.queue(project).landing = Some(id);
        let then =
            move |queues: &mut Self, cx: &mut Context, project: &Path, landed: Result<Option<_>, Failure>| {
                let queue = queues.queue(project);
                let own_chain = queue.chains.values_mut().find(|chain| chain.has(id));
                let Ok(Some(finished)) = landed else {
                    if let Some(chain) = own_chain {
                        chain.clear();
                    }
                    queue.baselines.retain(|_, baseline| matches!(baseline, Baseline::Checking(_)));
                    return landed.err().map_or(Ok(()), |failure| queues.fail(cx, id, failure));
                };
                if let Some(chain) = own_chain {
                    chain.pop_landed(id);
                }
                if prepared.gate.check.is_some() {
                    queue.baselines.insert(prepared.candidate.result.clone(), Baseline::Known(true));
                }
                outcome::succeed(cx, &prepared.entry, finished)
            };
        Self::job(project, vec![id], move || Ok(steps::land(&own)?), then)
    }
}

fn check_base(prepared: Arc<Prepared>) -> Baseline {
    let project = prepared.inputs.project();
    let base = prepared.candidate.base.clone();
    Baseline::Checking(check::start(prepared, Subject::Base, move |verdict, cx| {
        cx.with(|queues: &mut MergeQueue, _| {
            let queue = queues.queue(&project);
            if matches!(verdict, Err(Failure::Outdated)) {
                queue.suspects.retain(|suspect| suspect.base != base);
                queue.baselines.remove(&base);
            } else {
                queue
                    .baselines
                    .insert(base, Baseline::Known(!matches!(verdict, Err(Failure::FailedCommand(_)))));
            }
        });
    }))
}

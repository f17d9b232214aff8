//! `diff`, `undo`, `redo` and `clean`. Their work on the disk runs as a job, and its result is recorded here.

mod clean;
pub mod diff;
mod files;
pub mod review;
mod rewind;
mod undo;
mod viewed;

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use self::clean::Sweep;
pub use self::files::SessionFiles;
use super::{
    checkpoints::TrackedWorkspace,
    context::{Area, Context, Handled, Job, Notification, Run, Wait},
    runner::machine::Input,
};
use crate::{
    config::reserve,
    model::{Actor, Environment, EventBody, Sentence, Session, SessionId, TurnCheckpoints},
    protocol::{ChangeOp, ChangeRequest, CleanAction, Cleaning, Diff, Extent, Hunks, Reply, Topic, Update},
    store::{Db, Write},
};

/// The most undos that are kept to tell the agent of. The oldest are dropped.
const UNTOLD: usize = 10;
/// Nobody knows when a daemon died. What was written this long after its last call began may be the user's.
const LONG_CALL: SignedDuration = SignedDuration::from_mins(10);

pub struct Changes {
    /// The checkpoints of the turns that the last daemon could not close.
    unclosed: Vec<TurnCheckpoints>,
}

impl Changes {
    pub fn restore(db: &Db) -> Result<Self> {
        let mut unclosed = Vec::new();
        for session in db.busy_sessions()? {
            let turn = db.last_turn(session)?.map(|(turn, _)| turn);
            unclosed.extend(db.turn_checkpoints(session)?.pop().filter(|last| Some(last.turn) == turn));
        }
        Ok(Self { unclosed })
    }
}

impl Area for Changes {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        if matches!(notification, Notification::Started) {
            self.unclosed.retain(|checkpoints| !cx.runs.has(checkpoints.session));
            self.unclosed.drain(..).for_each(|checkpoints| salvage(cx, checkpoints));
        }
        Ok(())
    }
}

/// Takes the last checkpoint of a turn that a dead daemon could not.
fn salvage(cx: &mut Context, mut checkpoints: TurnCheckpoints) {
    let (paths, id, Some(known)) =
        (cx.server.paths.clone(), checkpoints.session, checkpoints.unclosed.take())
    else {
        return;
    };
    let work = move || {
        let tracked = TrackedWorkspace::open(&paths, &checkpoints.workspace, &Environment::current())?;
        tracked
            .salvage(&known, Some(checkpoints.seen_at + LONG_CALL))?
            .into_iter()
            .for_each(|step| checkpoints.add(step));
        anyhow::Ok(TurnCheckpoints { seen_at: Timestamp::now(), ..checkpoints })
    };
    let then = move |checkpoints: Result<TurnCheckpoints>, cx: &mut Context| {
        cx.journal.write(Write::TurnCheckpoints(Box::new(checkpoints?)));
        cx.journal.push(Topic::Board, Update::FilesChanged(id));
        cx.notify(Notification::WorkChanged(id));
        Ok(Handled::done(""))
    };
    Job::new(vec![id], work, then).start(cx, None);
}

pub async fn handle(cx: &mut Context, request: &ChangeRequest) -> Result<Handled> {
    let id = cx.sessions.find(&request.session)?;
    let session = Session::clone(cx.sessions.get(id)?);
    if cx.is_held(id) {
        return Ok(Handled::Wait(Wait::Job(id)));
    }
    ensure!(
        !matches!(request.op, ChangeOp::Undo { .. }) || !cx.is_at_work(&session),
        "{} is at work; stop it first, or wait for its turn to end",
        session.name
    );
    ensure!(
        !matches!(request.op, ChangeOp::Undo { .. }) || session.work.entry.is_none(),
        Sentence::hint(
            format!("{} is in the merge queue", session.name),
            format!("land {id} --cancel"),
            "takes it out"
        )
    );
    let turn_checkpoints = cx.read(move |db| db.turn_checkpoints(id)).await?;
    let files = SessionFiles {
        paths: cx.server.paths.clone(),
        shell: request.environment.clone(),
        cwd: request.cwd.clone(),
        session,
        turn_checkpoints,
    };
    Ok(match request.op.clone() {
        ChangeOp::Diff { extent, hunks, after } => {
            let is_all = extent == Extent::Session && !matches!(hunks, Hunks::Of(_));
            let then = move |diff: Result<Diff>, cx: &mut Context| {
                let diff = diff?;
                let session = cx.sessions.get(id)?;
                // Nothing tells of the operator's own edits in a checkout until it is looked at.
                if is_all && is_news(&diff, session) {
                    cx.notify(Notification::WorkChanged(id));
                }
                Ok(Handled::Reply(Reply::Diff(diff.into())))
            };
            Handled::Job(Job::new(Vec::new(), move || diff::run(&files, extent, &hunks, after), then))
        }
        ChangeOp::View { path, version } => review::view(files, path, version),
        ChangeOp::Unview { path } => review::unview(files, path),
        ChangeOp::Comment { path, place, text } => review::comment(files, path, place, text),
        ChangeOp::Undo { undo_kind, extent, options, is_real } => {
            if options.conversation {
                cx.runs.ensure_supervised(&files.session)?;
            }
            let memory = cx.memory.clone();
            let config = cx.settings.config.clone();
            let agent_shell = cx.sessions.shell(id).unwrap_or_else(|| Arc::new(files.shell.clone()));
            let request = undo::Request { undo_kind, extent, options, is_real, config, agent_shell };
            let work = move || undo::run(&files, &memory, request);
            Handled::Job(Job::new(vec![id], work, move |reversed, cx| Ok(record_undo(cx, id, reversed?))))
        }
    })
}

/// Whether this diff differs from the one that the session's stage was computed from.
fn is_news(diff: &Diff, Session { work, state, .. }: &Session) -> bool {
    let is_comparable = diff.to_land.is_some() && diff.files.items.len() == diff.count;
    let size = Some(diff.sum()).filter(|size| size.files > 0);
    is_comparable && work.is_measured && !state.is_busy() && size != work.size
}

fn record_undo(
    cx: &mut Context,
    id: SessionId,
    undo::UndoOutcome { undo_plan, turn_checkpoints, told, head }: undo::UndoOutcome,
) -> Handled {
    for checkpoints in turn_checkpoints {
        cx.journal.write(Write::TurnCheckpoints(Box::new(checkpoints)));
    }
    if let Some((record, for_agent)) = told {
        cx.record(id, Actor::Operator, EventBody::info(record));
        cx.change_session(id, |session| {
            session.untold.extend(for_agent);
            session.untold.drain(..session.untold.len().saturating_sub(UNTOLD));
        });
    }
    if let Some(head) = head {
        cx.change_session(id, |session| {
            session.thread.clone_from(&head.thread);
            session.rewound = Some(head).filter(|head| head.fork_at.is_some());
        });
        cx.forget_context(id);
        cx.step(id, Input::Retire);
    }
    cx.journal.push(Topic::Board, Update::FilesChanged(id));
    if undo_plan.done {
        cx.change_session(id, |Session { work, .. }| (work.check, work.is_as_queued) = (None, false));
        cx.notify(Notification::WorkChanged(id));
    }
    Handled::Reply(Reply::UndoPlan(Box::new(undo_plan)))
}

pub async fn clean(cx: &mut Context, request: &Cleaning) -> Result<Handled> {
    let is_wanted = |session: &Session| {
        let is_lingering =
            |run: &Run| !run.machine.has_background_work() && session.isolation.is_some() && !run.is_attended;
        session.state.is_busy()
            || session.work.entry.is_some()
            || cx.queue.check_empty(session.id).is_err()
            || cx.runs.get(session.id).is_some_and(|run| !is_lingering(run))
    };
    let (in_use, idle): (Vec<_>, Vec<_>) = cx
        .sessions
        .iter()
        .filter(|session| is_wanted(session) || session.isolation.is_some())
        .partition(|session| is_wanted(session));
    let (in_use, idle): (_, Vec<_>) =
        (in_use.iter().map(|session| session.id).collect(), idle.iter().map(|session| session.id).collect());
    if let Some(held) = cx.sessions.iter().find(|session| cx.is_held(session.id)) {
        return Ok(Handled::Wait(Wait::Job(held.id)));
    }
    if let Some(&lingering) = idle.iter().find(|id| cx.runs.has(**id)) {
        idle.iter().for_each(|id| cx.step(*id, Input::Retire));
        return Ok(Handled::Wait(Wait::Exit(lingering)));
    }
    let turn_checkpoints = cx.read(|db| db.all_turn_checkpoints()).await?;
    let sweep = Sweep {
        paths: cx.server.paths.clone(),
        request: request.clone(),
        sessions: cx.sessions.iter().cloned().collect(),
        in_use,
        turn_checkpoints,
    };
    let work = move || sweep.run().inspect(|_| reserve::keep(&sweep.paths));
    Ok(Handled::Job(Job::new(idle, work, |result, cx| {
        let (leftovers, turns) = result?;
        turns.into_iter().for_each(|turn| cx.journal.write(Write::RemoveTurnCheckpoints(turn)));
        let is_gone = |session: &Session| {
            let mut removed = leftovers.items.iter().filter(|item| item.action == CleanAction::Remove);
            leftovers.done
                && session.isolation.is_some()
                && removed.any(|item| item.path == session.workspace)
        };
        for id in cx.sessions.ids_where(is_gone) {
            cx.change_session(id, |session| session.work.clear_changes());
        }
        Ok(Handled::Reply(Reply::Leftovers(leftovers)))
    })))
}

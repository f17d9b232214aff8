//! Keeps up what each session's stage rests on. Changes are measured when they happen, one session at a time.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    changes::{SessionFiles, diff},
    context::{Area, Context, Handled, Job, Notification},
};
use crate::{
    model::{ChangeSum, Landing, Outcome, Session, SessionId, Task, Work, limits},
    protocol::{Extent, Hunks, Topic, Update},
};

#[derive(Default)]
pub struct Stages {
    outdated: BTreeSet<SessionId>,
    is_measuring: bool,
}

#[derive(Default)]
struct Measure {
    size: Option<ChangeSum>,
    conflicts: Vec<String>,
    /// It has landed, perhaps with a session that is stacked on it, and nothing has changed since.
    is_as_landed: bool,
    /// The project's branch has all of it.
    is_merged: bool,
}

impl Area for Stages {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Started => self.outdated.extend(cx.sessions.ids_where(|session| {
                let Session { archived, isolation, work, .. } = session;
                !archived && !work.is_measured && (isolation.is_some() || work.has_changes)
            })),
            Notification::Scheduling => {
                let is_wrong =
                    |session: &Session| session.work.is_queued != cx.queue.head(session.id).is_some();
                for id in cx.sessions.ids_where(is_wrong) {
                    cx.change_session(id, |session| session.work.is_queued ^= true);
                }
                self.measure_next(cx)?;
            }
            Notification::TaskEnded { session, task, outcome, .. } => {
                self.note_end(cx, *session, task.as_deref(), outcome)?
            }
            Notification::WorkChanged(id) => self.outdate(cx, *id),
            Notification::Landed(id) => {
                let project = cx.sessions.get(*id)?.origin().to_owned();
                let is_open = |other: &Session| {
                    let is_unmerged = other.work.has_changes || other.work.landed == Some(Landing::Pr);
                    other.isolation.is_some() && other.origin() == project && is_unmerged && !other.archived
                };
                for other in cx.sessions.ids_where(is_open) {
                    self.outdate(cx, other);
                    cx.journal.push(Topic::Board, Update::FilesChanged(other));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Stages {
    fn outdate(&mut self, cx: &mut Context, id: SessionId) {
        cx.change_session(id, |session| session.work.is_measured = false);
        self.outdated.insert(id);
        cx.should_schedule = true;
    }

    fn note_end(
        &mut self,
        cx: &mut Context,
        id: SessionId,
        task: Option<&Task>,
        outcome: &Outcome,
    ) -> Result<()> {
        let has_changed = task.is_some_and(|task| task.progress.changed_files);
        let is_news =
            outcome.problem().is_some() || *outcome == Outcome::Done && task.is_none_or(|task| !task.silent);
        cx.change_session(id, |Session { work, .. }| {
            work.has_changes |= has_changed;
            work.unread |= is_news;
            work.landed.take_if(|_| matches!(outcome, Outcome::Failed(_) | Outcome::Interrupted(_)));
        });
        // A commit or a merge in a checkout changes what would land, even if no file differs.
        if has_changed || task.is_none() || cx.sessions.get(id)?.isolation.is_some() {
            self.outdate(cx, id);
        }
        Ok(())
    }

    fn measure_next(&mut self, cx: &mut Context) -> Result<()> {
        self.outdated.retain(|id| cx.sessions.get(*id).is_ok());
        let is_at_rest = |id: &SessionId| {
            !cx.is_held(*id) && cx.sessions.get(*id).is_ok_and(|session| !session.state.is_busy())
        };
        let Some(id) = self.outdated.iter().copied().find(is_at_rest).filter(|_| !self.is_measuring) else {
            return Ok(());
        };
        let session = Session::clone(cx.sessions.get(id)?);
        // A checkout is held, so that no landing or clean-up goes on beside the look.
        let holds = Vec::from_iter(session.isolation.is_some().then_some(id));
        let reviewed_at = session.work.reviewed_at;
        let mut files = SessionFiles {
            paths: cx.server.paths.clone(),
            shell: cx.sessions.shell_or_own(id),
            cwd: session.cwd.clone(),
            session,
            turn_checkpoints: Vec::new(),
        };
        let (committed, reader) = (cx.journal.next_commit(), cx.journal.reader());
        let runtime = tokio::runtime::Handle::current();
        let work = move || {
            if files.session.isolation.is_some() {
                return measure_checkout(&files);
            }
            runtime.block_on(committed)?;
            files.turn_checkpoints = runtime.block_on(reader.read(move |db| db.turn_checkpoints(id)))?;
            files.turn_checkpoints.retain(|turn| Some(turn.began_at) > reviewed_at);
            let size = diff::run(&files, Extent::Session, &Hunks::None, 0)?.sum();
            Ok(Measure { size: Some(size).filter(|size| size.files > 0), ..Measure::default() })
        };
        let then = move |measure: Result<Measure>, cx: &mut Context| {
            let is_current = cx.with(|stages: &mut Self, _| {
                stages.is_measuring = false;
                !stages.outdated.contains(&id)
            });
            match measure {
                Ok(measure) => cx.change_session(id, |Session { work, .. }| {
                    if is_current && work.reviewed_at == reviewed_at {
                        measure.apply(work);
                    }
                }),
                Err(error) => tracing::info!(session = %id, "its changes cannot be measured: {error:#}"),
            }
            Ok(Handled::done(""))
        };
        self.outdated.remove(&id);
        self.is_measuring = true;
        Job::new(holds, work, then).start(cx, None);
        Ok(())
    }
}

fn measure_checkout(files: &SessionFiles) -> Result<Measure> {
    let Some(mut preview) = diff::preview(files)? else { return Ok(Measure::default()) };
    let changed = preview.files()?;
    let is_merged = changed.is_empty() && preview.conflicts.is_empty();
    if is_merged || preview.is_as_landed {
        return Ok(Measure { is_merged, is_as_landed: preview.is_as_landed, ..Measure::default() });
    }
    preview.conflicts.truncate(limits::CHANGE_EVENTS);
    Ok(Measure { size: Some(ChangeSum::of(&changed)), conflicts: preview.conflicts, ..Measure::default() })
}

impl Measure {
    fn apply(self, work: &mut Work) {
        (work.has_changes, work.is_measured) = (self.size.is_some(), true);
        (work.size, work.conflicts) = (self.size, self.conflicts);
        if self.is_merged && (self.is_as_landed || work.landed.is_some()) {
            work.landed = Some(Landing::Merge);
        }
    }
}

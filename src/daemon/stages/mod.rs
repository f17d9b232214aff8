//! Keeps up what the board says of each session. Changes are measured when they happen, one session at a time.

mod heads;
mod measure;
mod overlaps;
mod words;

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::watch;

use self::{heads::Heads, measure::Measure, overlaps::Overlaps};
use super::{
    changes::SessionFiles,
    context::{Area, Context, Handled, Job, Notification},
};
use crate::{
    model::{
        CheckResult, EventBody, Outcome, Reason, Session, SessionId, Task, ToolResult, ToolStatus, text,
    },
    protocol::{Topic, Update},
    workspace::checkout::{ChangedLines, Isolated},
};

#[derive(Default)]
pub struct Stages {
    outdated: BTreeSet<SessionId>,
    measuring: Option<SessionId>,
    overlaps: Overlaps,
    /// The projects with work to land. None until what earlier daemons have measured is read.
    watched: Option<watch::Sender<BTreeSet<PathBuf>>>,
    heads: Heads,
    activities: HashMap<SessionId, String>,
    /// A line from each task's latest failed command, which at the task's end is its check.
    failures: HashMap<SessionId, String>,
}

/// Whether it matters to a session where its project's branch goes.
fn follows_project(Session { isolation, archived, work, .. }: &Session) -> bool {
    isolation.is_some() && !archived && !work.is_merged()
}

impl Area for Stages {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Started => read_earlier_lines(cx),
            Notification::Scheduling => {
                for session in cx.changed_sessions() {
                    let is_queued = cx.queue.head(session.id).is_some();
                    if session.work.is_queued != is_queued {
                        cx.change_session(session.id, |session| session.work.is_queued = is_queued);
                    }
                }
                if let Some(watched) = &self.watched {
                    let wanted = BTreeSet::from_iter(
                        self.followers(cx).map(|(session, _)| session.origin().to_owned()),
                    );
                    watched.send_if_modified(|projects| std::mem::replace(projects, wanted) != *projects);
                    self.overlaps.update(cx);
                    self.measure_next(cx)?;
                }
            }
            Notification::Recorded(event) if let EventBody::ToolCall { action, .. } = &event.body => {
                let activity = words::of_call(action, &cx.sessions.get(event.session)?.workspace);
                self.activities.insert(event.session, activity.clone());
                cx.journal.push(Topic::Board, Update::Activity(event.session, Some(activity)));
            }
            Notification::Recorded(event)
                if let EventBody::ToolResult(ToolResult { status: ToolStatus::Failed, output, .. }) =
                    &event.body =>
            {
                self.failures.insert(event.session, text::failure_line(output));
            }
            Notification::TurnEnded { session, .. } if self.activities.remove(session).is_some() => {
                cx.journal.push(Topic::Board, Update::Activity(*session, None))
            }
            Notification::TaskEnded { session, task, outcome, said } => {
                self.note_end(cx, *session, task.as_deref(), outcome, said.as_deref())?
            }
            Notification::SessionRemoved(id) => {
                self.activities.remove(id);
                self.failures.remove(id);
                self.overlaps.set(*id, None);
            }
            Notification::WorkChanged(id) => self.outdate(cx, *id),
            Notification::Landed(id) => {
                let project = cx.sessions.get(*id)?.origin();
                let others = self.followers(cx).filter(|(other, _)| other.origin() == project);
                let mut others = Vec::from_iter(others.map(|(other, _)| other.id));
                others.extend(self.measuring);
                self.outdate_for_project(cx, others);
            }
            _ => {}
        }
        Ok(())
    }

    fn board(&self, _: &Context) -> Vec<Update> {
        self.activities.iter().map(|(id, activity)| Update::Activity(*id, Some(activity.clone()))).collect()
    }
}

fn read_earlier_lines(cx: &mut Context) {
    let isolated =
        cx.sessions.iter().filter(|session| session.isolation.is_some() && session.work.is_measured);
    let wanted = Vec::from_iter(isolated.map(|session| (session.id, session.workspace.clone())));
    let checkouts = cx.server.paths.checkouts.clone();
    let read = move |(id, path): (SessionId, PathBuf)| {
        Some((id, ChangedLines::load(&Isolated::present(&checkouts, &path)?)?))
    };
    let then = |all: Vec<(SessionId, ChangedLines)>, cx: &mut Context| {
        cx.with(|stages: &mut Stages, cx| stages.begin(cx, all));
        Ok(Handled::done(""))
    };
    Job::new(Vec::new(), move || wanted.into_iter().filter_map(read).collect(), then).start(cx, None);
}

impl Stages {
    fn begin(&mut self, cx: &mut Context, lines: Vec<(SessionId, ChangedLines)>) {
        lines.into_iter().for_each(|(id, lines)| self.overlaps.set(id, Some(lines)));
        self.outdated.extend(cx.sessions.ids_where(|Session { id, archived, isolation, work, .. }| {
            let lacks_lines =
                isolation.is_some() && work.has_changes && !self.overlaps.lines().contains_key(id);
            !archived && (lacks_lines || !work.is_measured && (isolation.is_some() || work.has_changes))
        }));
        let tell = |cx: &mut Context, heads| cx.with(|stages: &mut Self, cx| stages.note_heads(cx, heads));
        self.watched = Some(heads::watch(cx.server.clone(), tell));
    }

    /// The sessions whose work must be measured again when their project moves, each with its lines.
    fn followers<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = (&'a Session, &'a ChangedLines)> {
        let with_session =
            |(id, lines): (&SessionId, &'a ChangedLines)| Some((&**cx.sessions.get(*id).ok()?, lines));
        self.overlaps.lines().iter().filter_map(with_session).filter(|(session, _)| follows_project(session))
    }

    fn note_heads(&mut self, cx: &mut Context, heads: Heads) {
        let is_behind = |(session, lines): &(&Session, &ChangedLines)| {
            heads.get(session.origin()).is_some_and(|head| *head != lines.head)
        };
        let mut behind = Vec::from_iter(self.followers(cx).filter(is_behind).map(|(session, _)| session.id));
        let has_moved = |id: &SessionId| {
            cx.sessions
                .get(*id)
                .is_ok_and(|session| heads.get(session.origin()) != self.heads.get(session.origin()))
        };
        behind.extend(self.measuring.filter(has_moved));
        self.heads = heads;
        self.outdate_for_project(cx, behind);
    }

    fn outdate_for_project(&mut self, cx: &mut Context, sessions: Vec<SessionId>) {
        for id in sessions {
            self.outdate(cx, id);
            cx.journal.push(Topic::Board, Update::FilesChanged(id));
        }
    }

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
        said: Option<&str>,
    ) -> Result<()> {
        let has_changed = task.is_some_and(|task| task.progress.changed_files);
        let is_news =
            outcome.problem().is_some() || *outcome == Outcome::Done && task.is_none_or(|task| !task.silent);
        let check = match outcome {
            Outcome::Failed(problem) if problem.reason == Reason::Check => Some(CheckResult::Failed),
            Outcome::Done if task.is_some_and(|task| task.options.check.is_some()) => {
                Some(CheckResult::Passed)
            }
            _ => None,
        };
        let last_words = said
            .map(|said| cx.journal.masker().masked(said.to_owned()))
            .and_then(|said| words::of_message(&said));
        let failure =
            self.failures.remove(&id).filter(|line| check == Some(CheckResult::Failed) && !line.is_empty());
        cx.change_session(id, |Session { work, .. }| {
            work.has_changes |= has_changed;
            work.unread |= is_news;
            work.is_as_queued = false;
            work.landed.take_if(|_| matches!(outcome, Outcome::Failed(_) | Outcome::Interrupted(_)));
            work.check = check.or(work.check.filter(|_| !has_changed));
            work.check_failure = failure;
            (work.last_words, work.ended_at) = (last_words, Some(Timestamp::now()));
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
            // Each landing before its own would outdate a session in the merge queue again.
            let is_still = |session: &Arc<Session>| !session.state.is_busy() && session.work.entry.is_none();
            !cx.is_held(*id) && cx.sessions.get(*id).is_ok_and(is_still)
        };
        let Some(id) = self.outdated.iter().copied().find(is_at_rest).filter(|_| self.measuring.is_none())
        else {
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
                return Measure::of_checkout(&files);
            }
            runtime.block_on(committed)?;
            files.turn_checkpoints = runtime.block_on(reader.read(move |db| db.turn_checkpoints(id)))?;
            files.turn_checkpoints.retain(|turn| Some(turn.began_at) > reviewed_at);
            Measure::in_place(&files)
        };
        let then = move |measure, cx: &mut Context| {
            cx.with(|stages: &mut Self, cx| stages.take_measure(cx, id, reviewed_at, measure));
            Ok(Handled::done(""))
        };
        self.outdated.remove(&id);
        self.measuring = Some(id);
        Job::new(holds, work, then).start(cx, None);
        Ok(())
    }

    /// `reviewed_at` is as it was when the measuring began.
    fn take_measure(
        &mut self,
        cx: &mut Context,
        id: SessionId,
        reviewed_at: Option<Timestamp>,
        measure: Result<Measure>,
    ) {
        self.measuring = None;
        let is_current = cx.sessions.get(id).is_ok_and(|session| session.work.reviewed_at == reviewed_at);
        match measure {
            Ok(mut measure) if is_current && !self.outdated.contains(&id) => {
                self.overlaps.set(id, measure.lines.take());
                cx.change_session(id, |session| measure.apply(session));
            }
            Ok(_) => {}
            Err(error) => tracing::info!(session = %id, "its changes cannot be measured: {error:#}"),
        }
    }
}

//! Checkpoints a workspace around one agent's turns and tool calls, and reports what that agent has changed.

mod calls;
mod look;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use self::{
    calls::{Calls, Running},
    look::Seen,
};
use super::{News, NewsSender, Orders, assess, assess::Assessed, helpers::Launched};
use crate::{
    agent::{AskId, Mark, Order, Report},
    daemon::{
        checkpoints::{TrackedWorkspace, attribution::Cursor, losses},
        journal,
    },
    model::{
        Action, Answer, CallId, ChangedFile, Class, EventBody, FileDiff, Outcome, SandboxLevel, Session,
        SessionId, Step, Subject, text,
    },
    sandbox,
    workspace::{
        checkpoint::{Progress, SavedSnapshot, Snapshot},
        git,
    },
};

/// How often a slow checkpoint looks whether it is still wanted.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Progress is told after the first second, and then every other.
const POLLS_BETWEEN_NOTICES: u32 = 8;
/// A request that comes this soon after a look needs no other.
const FRESH: Duration = Duration::from_millis(50);
const NOT_COVERED: &str = "not in checkpoints, so it cannot be undone";

pub struct Tracker {
    /// An error says why there are no checkpoints.
    tracked: Result<Arc<TrackedWorkspace>>,
    session: SessionId,
    workspace: PathBuf,
    news: NewsSender,
    session_host: Option<Pid>,
    /// The agent cannot write, so a turn needs a checkpoint only once something runs outside.
    is_read_only: bool,
    /// The agent asks before it acts.
    is_gated: bool,
    is_in_turn: bool,
    is_stopping: bool,
    /// None outside a turn, and in one without checkpoints.
    turn: Option<Turn>,
    calls: Calls,
    /// The snapshot that the session host has.
    saved_snapshot: Weak<Snapshot>,
}

struct Turn {
    last: Arc<Snapshot>,
    /// None once a card has waited, since the user may have worked however short that was.
    looked_at: Option<Instant>,
    cursor: Arc<Cursor>,
    /// The latest look has failed, so `last` is out of date.
    is_behind: bool,
    /// A risky action was allowed, and nothing has changed since.
    is_after_risk: bool,
    has_told_of_doubt: bool,
}

/// What a later daemon needs beside the turn's last snapshot. Reading it opens its calls again.
#[derive(Serialize, Deserialize)]
pub struct Saved<C = Calls> {
    is_in_turn: bool,
    is_stopping: bool,
    turn: Option<SavedTurn>,
    calls: C,
}

#[derive(Serialize, Deserialize)]
struct SavedTurn {
    is_behind: bool,
    is_after_risk: bool,
    has_told_of_doubt: bool,
}

fn notice(body: EventBody) -> Report {
    Report::Event { parent: None, body }
}

impl Tracker {
    pub fn new(
        tracked: Result<TrackedWorkspace>,
        session: &Session,
        launched: &Launched,
        session_host: Option<Pid>,
        news: NewsSender,
    ) -> Self {
        Self {
            tracked: tracked.map(Arc::new),
            session: session.id,
            workspace: session.workspace.clone(),
            news,
            session_host,
            is_read_only: launched.level == SandboxLevel::ReadOnly,
            is_gated: launched.is_gated,
            is_in_turn: false,
            is_stopping: false,
            turn: None,
            calls: Calls::new(session.id, session.workspace.clone()),
            saved_snapshot: Weak::new(),
        }
    }

    pub fn save(&self) -> Saved<&Calls> {
        let turn = self.turn.as_ref().map(|&Turn { is_behind, is_after_risk, has_told_of_doubt, .. }| {
            SavedTurn { is_behind, is_after_risk, has_told_of_doubt }
        });
        Saved { is_in_turn: self.is_in_turn, is_stopping: self.is_stopping, turn, calls: &self.calls }
    }

    /// The turn's last snapshot, unless it was returned before.
    pub fn new_snapshot(&mut self) -> Option<SavedSnapshot> {
        let last = &self.turn.as_ref()?.last;
        let before = std::mem::replace(&mut self.saved_snapshot, Arc::downgrade(last));
        (!before.ptr_eq(&self.saved_snapshot)).then(|| last.save())
    }

    pub async fn resume(
        &mut self,
        saved: Saved,
        snapshot: Option<SavedSnapshot>,
        store: &journal::Reader,
    ) -> Result<()> {
        (self.is_in_turn, self.is_stopping, self.calls) = (saved.is_in_turn, saved.is_stopping, saved.calls);
        let Some((turn, snapshot)) = saved.turn.zip(snapshot).filter(|_| self.tracked.is_ok()) else {
            return Ok(());
        };
        let (since, workspace) = (snapshot.at, self.workspace.clone());
        let mut cursor = Cursor::since(since);
        let others = store.read(move |db| db.turns_that_changed(&workspace, since)).await?;
        others.iter().filter(|other| other.session != self.session).for_each(|other| cursor.allow_for(other));
        let last = self
            .with_progress(move |tracked, progress| Ok(tracked.store.resume(snapshot, progress)), None)
            .await?;
        let SavedTurn { is_behind, is_after_risk, has_told_of_doubt } = turn;
        self.turn = Some(Turn {
            last,
            looked_at: None,
            cursor: Arc::new(cursor),
            is_behind,
            is_after_risk,
            has_told_of_doubt,
        });
        Ok(())
    }

    /// Comes before the agent gets the order.
    pub async fn prepare(&mut self, order: &Order, orders: &Orders) -> Vec<Report> {
        match order {
            Order::Prompt(_) => return self.begin(orders).await,
            Order::Interrupt => self.is_stopping = true,
            Order::Deferred(ask) => {
                self.calls.defer(ask);
                if let Some(turn) = &mut self.turn {
                    turn.looked_at = None;
                }
            }
            Order::Answer(ask, answer) => return self.answer(ask, answer, orders).await,
            _ => {}
        }
        Vec::new()
    }

    async fn answer(&mut self, ask: &AskId, answer: &Answer, orders: &Orders) -> Vec<Report> {
        let is_outside = matches!(answer, Answer::Outside | Answer::Grant);
        let Some(mut asked) = self.calls.answer(ask).filter(|_| is_outside || *answer == Answer::Allow)
        else {
            return Vec::new();
        };
        if is_outside {
            asked.class = Class::Risky;
        }
        let mut reports = match &self.turn {
            None if is_outside && self.is_in_turn => self.open(orders).await,
            Some(_) if asked.has_waited && asked.class > Class::Read => self.look(None).await,
            _ => Vec::new(),
        };
        let Some(turn) = &mut self.turn else { return reports };
        turn.is_after_risk |= asked.class == Class::Risky;
        if let Some(refs) = turn.last.refs.clone().filter(|_| asked.discards_history)
            && let Err(error) =
                self.with_progress(move |tracked, _| tracked.store.history.keep_unpushed(&refs), None).await
        {
            reports.push(notice(EventBody::warning(format!(
                "Undo cannot bring back the commits that this deletes: {error:#}."
            ))));
        }
        let processes =
            if asked.is_command && asked.class > Class::Read { self.processes().await } else { None };
        let was_writing = self.calls.may_be_writing();
        self.calls.run(asked, processes);
        reports.extend((self.calls.may_be_writing() && !was_writing).then(|| self.mark(Vec::new())));
        reports
    }

    async fn processes(&self) -> Option<HashSet<i32>> {
        let session_host = self.session_host?;
        spawn_blocking(move || sandbox::descendants(session_host).into_iter().map(Pid::as_raw).collect())
            .await
            .ok()
    }

    /// Adds what changed on the disk, ahead of the results and the ends that it belongs to. Makes each request
    /// risky that would destroy what no undo brings back.
    pub async fn follow(
        &mut self,
        reports: Vec<Report>,
        assessed: &mut HashMap<AskId, Assessed>,
        orders: &Orders,
    ) -> Vec<Report> {
        let (mut told, mut claims) = (Vec::with_capacity(reports.len()), Vec::new());
        for mut report in reports {
            match &mut report {
                Report::TurnStarted if !self.is_in_turn => {
                    told.push(report);
                    told.extend(self.begin(orders).await);
                    continue;
                }
                // After any other end, or a stop, commands may write until the process has gone.
                Report::TurnEnded(Outcome::Done) if !self.is_stopping => told.extend(self.end().await),
                Report::Ask { id, call, subject: Subject::Action(action) }
                    if let Some(assessed) = assessed.get_mut(id) =>
                {
                    self.calls.ask(id, call, action, &assessed.assessment);
                    if assessed.assessment.worst().class > Class::Read {
                        if self
                            .turn
                            .as_ref()
                            .is_some_and(|turn| turn.looked_at.is_none_or(|at| at.elapsed() > FRESH))
                        {
                            told.extend(self.look(None).await);
                        }
                        self.weigh_losses(assessed).await;
                    }
                    assess::compare_written(action, &assessed.classifier).await;
                    self.hide_ignored(action);
                }
                Report::Withdrawn(ask) => drop(self.calls.answer(ask)),
                Report::Event { body: EventBody::ToolCall { call, action }, parent } => {
                    self.calls.announce(call, parent, action);
                    self.hide_ignored(action);
                }
                Report::Event { body: EventBody::Message { .. }, parent } => self.calls.go_on(parent),
                Report::Event { body: EventBody::FileChange { .. }, .. } => {
                    claims.push(report);
                    continue;
                }
                Report::Event { body: EventBody::ToolResult(result), parent } => {
                    if let Some(ended) = self.calls.end(&result.call).filter(|ended| ended.may_write) {
                        told.extend(self.look(Some((&result.call, parent, ended))).await);
                    }
                    told.extend(self.uncovered(std::mem::take(&mut claims)));
                }
                _ => {}
            }
            told.push(report);
        }
        told.extend(self.uncovered(claims));
        told
    }

    /// Of an edit to an ignored file, only the lines that the agent writes are kept.
    fn hide_ignored(&self, action: &mut Action) {
        let (Action::Edit { files }, Some(turn)) = (action, &self.turn) else { return };
        for file in files
            .iter_mut()
            .filter(|file| self.inside(&file.path).is_some_and(|path| turn.last.coverage.is_ignored(&path)))
        {
            let written = file.diff.split_inclusive('\n').filter_map(|line| line.strip_prefix('+'));
            file.diff = FileDiff::between(PathBuf::new(), file.status, "", &String::from_iter(written)).diff;
        }
    }

    /// Where a path leads within the workspace.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let whole = self.workspace.join(path);
        Some(whole.canonicalize().unwrap_or(whole).strip_prefix(&self.workspace).ok()?.to_owned())
    }

    pub async fn weigh_losses(&self, assessed: &mut Assessed) {
        if self.is_read_only || assessed.assessment.worst().class == Class::Read {
            return;
        }
        let last = self.turn.as_ref().filter(|turn| !turn.is_behind).map(|turn| turn.last.clone());
        let (workspace, mut assessment) = (self.workspace.clone(), assessed.assessment.clone());
        let weigh = move || {
            let caution =
                losses::weigh(&mut assessment, &workspace, || last.as_ref().map(|last| &last.coverage));
            (assessment, caution)
        };
        if let Ok(weighed) = spawn_blocking(weigh).await {
            (assessed.assessment, assessed.caution) = weighed;
        }
    }

    pub async fn end(&mut self) -> Vec<Report> {
        self.calls.count_unasked();
        let has_acted = |turn: &Turn| {
            turn.is_behind || turn.cursor.calls(self.session, &self.workspace, turn.last.at).has_own()
        };
        let mut reports =
            if self.turn.as_ref().is_some_and(has_acted) { self.look(None).await } else { Vec::new() };
        self.calls.end_turn();
        self.is_in_turn = false;
        let Some(turn) = self.turn.take() else { return reports };
        let known = turn.last.checkpoint.clone();
        let mark = match turn.is_behind {
            false => Mark::Seen { steps: Vec::new(), unclosed: None },
            true => match self.with_progress(move |tracked, _| tracked.salvage(&known, None), None).await {
                Ok(steps) => Mark::Seen { steps, unclosed: None },
                Err(_) => Mark::Seen { steps: Vec::new(), unclosed: Some(turn.last.checkpoint.clone()) },
            },
        };
        reports.push(Report::Mark(mark));
        if let Some(store) = self
            .tracked
            .as_ref()
            .ok()
            .map(|tracked| tracked.store.clone())
            .filter(|store| store.needs_packing())
        {
            spawn_blocking(move || {
                store.pack().inspect_err(|error| tracing::warn!("cannot pack checkpoints: {error:#}"))
            });
        }
        reports
    }

    /// Drops the tracker on a blocking thread, since closing a store writes to the disk.
    pub async fn close(self) {
        spawn_blocking(move || drop(self)).await.ok();
    }

    async fn begin(&mut self, orders: &Orders) -> Vec<Report> {
        self.is_in_turn = true;
        if self.is_read_only { Vec::new() } else { self.open(orders).await }
    }

    async fn open(&mut self, orders: &Orders) -> Vec<Report> {
        let cursor = Arc::new(Cursor::since(jiff::Timestamp::now()));
        let begin = |tracked: &TrackedWorkspace, progress: &Progress| {
            Ok((
                tracked.store.begin(progress)?,
                git::branch(&tracked.workspace),
                tracked.store.take_news_of_damage(),
            ))
        };
        match self.with_progress(begin, Some(orders)).await {
            Ok((last, branch, was_torn)) => {
                self.turn = Some(Turn {
                    last,
                    looked_at: Some(Instant::now()),
                    cursor,
                    is_behind: false,
                    is_after_risk: false,
                    has_told_of_doubt: false,
                });
                if !self.is_gated {
                    self.calls.open_for_the_turn();
                }
                let healed = "The store of checkpoints was damaged, and has been made whole from the workspace. Some earlier turns may no longer be undone.";
                let mut reports = vec![Report::Mark(Mark::Began(branch))];
                reports.extend(self.calls.may_be_writing().then(|| self.mark(Vec::new())));
                reports.extend(was_torn.then(|| notice(EventBody::warning(healed))));
                reports
            }
            Err(_) if orders.is_closed() => Vec::new(),
            Err(error) => vec![notice(EventBody::warning(format!(
                "The workspace gets no checkpoints: {error:#}. Only the edits that the agent reports are shown, and nothing can be undone, so deleting or overwriting a file is risky."
            )))],
        }
    }

    fn mark(&self, steps: Vec<Step>) -> Report {
        let open = self.turn.as_ref().filter(|turn| turn.is_behind || self.calls.may_be_writing());
        Report::Mark(Mark::Seen { steps, unclosed: open.map(|turn| turn.last.checkpoint.clone()) })
    }

    /// Takes a checkpoint and reports the changes. A stop does not cut this short, or the turn could not be undone.
    async fn look(&mut self, ended: Option<(&CallId, &Option<CallId>, Running)>) -> Vec<Report> {
        let Some(turn) = &self.turn else { return Vec::new() };
        let (last, cursor, session) = (turn.last.clone(), turn.cursor.clone(), self.session);
        let (ended, mut running) = ended.map(|(call, parent, running)| ((call, parent), running)).unzip();
        let before = running.as_mut().and_then(|running| running.processes.take());
        let lingers = match before {
            Some(before) => self.processes().await.is_some_and(|now| !now.is_subset(&before)),
            None => false,
        };
        if let Some(running) = &running {
            running.close();
        }
        let compare = move |tracked: &TrackedWorkspace, progress: &Progress| {
            let now = tracked.store.again(progress)?;
            let seen =
                look::compare(tracked, &last, &now, &cursor.calls(session, &tracked.workspace, last.at))?;
            Ok((now, seen))
        };
        let compared = self.with_progress(compare, None).await;
        let Some(turn) = &mut self.turn else { return Vec::new() };
        let was_behind = std::mem::replace(&mut turn.is_behind, compared.is_err());
        let Seen { mut steps, files, more, uncertain } = match compared {
            Ok((now, seen)) => {
                (turn.last, turn.looked_at) = (now, Some(Instant::now()));
                seen
            }
            Err(_) if was_behind => return Vec::new(),
            Err(error) => {
                let text = format!(
                    "The latest changes are not shown: {error:#}. Undo brings back the files that were there, and leaves new ones."
                );
                return vec![self.mark(Vec::new()), notice(EventBody::warning(text))];
            }
        };
        if let Some(first) = steps.first_mut() {
            first.is_risky = std::mem::take(&mut turn.is_after_risk);
        }
        let doubt = (uncertain > 0 && !std::mem::replace(&mut turn.has_told_of_doubt, true)).then(|| {
            let files = text::plural(uncertain, "file");
            format!("{files} changed that may be someone else's work. The diff marks such files, and undo leaves them.")
        });
        let overflow = (more > 0)
            .then(|| format!("{} changed too. The diff has them all.", text::plural(more, "more file")));
        let events: Vec<_> =
            files.into_iter().map(|file| self.event(file, ended, running.as_ref())).collect();
        if let Some(running) = running.filter(|_| lingers) {
            self.calls.linger(running);
        }
        let mark =
            (!steps.is_empty() || ended.is_some() || self.calls.may_be_writing()).then(|| self.mark(steps));
        let notices = overflow.into_iter().chain(doubt).map(|text| notice(EventBody::info(text)));
        mark.into_iter().chain(events).chain(notices).collect()
    }

    fn event(
        &self,
        file: ChangedFile,
        ended: Option<(&CallId, &Option<CallId>)>,
        running: Option<&Running>,
    ) -> Report {
        let ChangedFile { path, status, added, removed, note, runs_outside, diff, .. } = file;
        let (path, (call, parent)) = (self.workspace.join(path), ended.unzip());
        let named = call.filter(|_| running.is_some_and(|running| running.names(&path)));
        let call = named.or_else(|| self.calls.naming(&path)).or(call).cloned();
        let body = EventBody::FileChange {
            call,
            file: FileDiff { path, status, added, removed, diff },
            note,
            runs_outside,
        };
        Report::Event { parent: parent.cloned().flatten(), body }
    }

    /// Of the edits that the agent tells of, those that no checkpoint shows.
    fn uncovered(&self, mut claims: Vec<Report>) -> Vec<Report> {
        let (Ok(tracked), Some(turn)) = (&self.tracked, &self.turn) else { return claims };
        claims.retain_mut(|claim| {
            let Report::Event { body: EventBody::FileChange { file, note, runs_outside, .. }, .. } = claim
            else {
                return true;
            };
            (*note, *runs_outside) = (Some(NOT_COVERED.to_owned()), tracked.runs_outside(&file.path));
            let Some(inside) = &self.inside(&file.path) else { return true };
            if turn.last.coverage.is_ignored(inside) {
                file.diff.clear();
            }
            turn.is_behind || !turn.last.coverage.shows(inside)
        });
        claims
    }

    /// Runs blocking work on the checkpoints. It reports progress if that takes long, and gives up if `orders` close.
    async fn with_progress<T: Send + 'static>(
        &self,
        work: impl FnOnce(&TrackedWorkspace, &Progress) -> Result<T> + Send + 'static,
        orders: Option<&Orders>,
    ) -> Result<T> {
        let tracked = self.tracked.as_ref().map_err(|error| anyhow!("{error:#}"))?.clone();
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let mut working = spawn_blocking(move || work(&tracked, &shared));
        let mut polls = POLLS_BETWEEN_NOTICES / 2;
        loop {
            if let Ok(result) = tokio::time::timeout(POLL_INTERVAL, &mut working).await {
                return result?;
            }
            progress.is_cancelled.store(orders.is_some_and(Orders::is_closed), Relaxed);
            polls += 1;
            if polls.is_multiple_of(POLLS_BETWEEN_NOTICES) {
                let text = match [&progress.done, &progress.total].map(|count| count.load(Relaxed) as u64) {
                    [_, 0] => "Making a checkpoint: listing the files.".to_owned(),
                    [done, total] => format!(
                        "Making a checkpoint: {} of {} files.",
                        text::quantity(done),
                        text::quantity(total)
                    ),
                };
                // As a sign of life, since the agent is waiting for us.
                self.news.send((self.session, News::Heard(vec![notice(EventBody::info(text))]))).await.ok();
            }
        }
    }
}

//! Checkpoints a workspace around one agent's turns and tool calls, and reports what really changed.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    changes::Site,
    link::{News, NewsSender},
};
use crate::{
    agent::{AskId, Mark, Order, Report},
    model::{
        Action, Answer, CallId, ChangedFile, Checkpoint, Class, EventBody, FileDiff, Outcome, SessionId,
        limits, text,
    },
    policy::Assessment,
    workspace::{
        checkpoint::{self, Progress, Rules},
        git,
    },
};

/// How often a slow checkpoint looks whether it is still wanted.
const GLANCE: Duration = Duration::from_millis(250);
/// Progress is told after the first second, and then every other.
const GLANCES_BETWEEN_NOTICES: u32 = 8;
const NOT_COVERED: &str = "ignored or outside the workspace, so it cannot be undone";
const SECRET: &str = "may hold secrets, so only the diff shows its lines";

pub struct Tracker {
    /// An error says why there are no checkpoints.
    site: Result<Arc<Site>>,
    session: SessionId,
    news: NewsSender,
    /// The agent cannot write, so a turn needs a checkpoint only once something runs outside.
    is_read_only: bool,
    is_in_turn: bool,
    is_stopping: bool,
    turn: Option<(Arc<Rules>, Checkpoint)>,
    /// Open calls that may write, each with the files that it names.
    writers: HashMap<CallId, Vec<PathBuf>>,
    risky: HashSet<AskId>,
}

pub type Orders = mpsc::UnboundedReceiver<Order>;

fn notice(body: EventBody) -> Report {
    Report::Event { parent: None, body }
}

impl Tracker {
    pub fn new(site: Result<Site>, session: SessionId, is_read_only: bool, news: NewsSender) -> Self {
        let (writers, risky) = Default::default();
        Self {
            site: site.map(Arc::new),
            session,
            news,
            is_read_only,
            is_in_turn: false,
            is_stopping: false,
            turn: None,
            writers,
            risky,
        }
    }

    /// Comes before the agent gets the order.
    pub async fn prepare(&mut self, order: &Order, orders: &Orders) -> Vec<Report> {
        match order {
            Order::Prompt(_) => self.begin(orders).await,
            Order::Interrupt => {
                self.is_stopping = true;
                Vec::new()
            }
            Order::Answer(ask, answer) => {
                let (is_risky, is_outside) =
                    (self.risky.remove(ask), matches!(answer, Answer::Outside | Answer::Grant));
                if is_outside && self.is_in_turn && self.turn.is_none() {
                    self.open(orders).await
                } else if is_outside || is_risky && *answer == Answer::Allow {
                    let mut reports = self.look(None).await;
                    reports
                        .extend(self.turn.as_ref().map(|(_, last)| Report::Mark(Mark::Risky(last.clone()))));
                    reports
                } else {
                    Vec::new()
                }
            }
            _ => Vec::new(),
        }
    }

    /// Adds what changed on the disk, ahead of the results and the ends that it belongs to.
    pub async fn follow(
        &mut self,
        reports: Vec<Report>,
        classes: &HashMap<AskId, Class>,
        orders: &Orders,
    ) -> Vec<Report> {
        let (mut told, mut claims) = (Vec::with_capacity(reports.len()), Vec::new());
        for report in reports {
            match &report {
                Report::TurnStarted if !self.is_in_turn => {
                    told.push(report);
                    told.extend(self.begin(orders).await);
                    continue;
                }
                // After any other end, or a stop, commands may write until the process has gone.
                Report::TurnEnded(Outcome::Done) if !self.is_stopping => told.extend(self.end().await),
                Report::Ask { id, call, .. } => match classes.get(id) {
                    Some(Class::Risky) => drop(self.risky.insert(id.clone())),
                    Some(Class::Read) => drop(call.as_ref().and_then(|call| self.writers.remove(call))),
                    _ => {}
                },
                Report::Event { body: EventBody::ToolCall { call, action }, .. }
                    if action.must_be_gated() =>
                {
                    let named = match action {
                        Action::Edit { files } => files.iter().map(|file| file.path.clone()).collect(),
                        _ => Vec::new(),
                    };
                    self.writers.insert(call.clone(), named);
                }
                Report::Event { body: EventBody::FileChange { .. }, .. } => {
                    claims.push(report);
                    continue;
                }
                Report::Event { body: EventBody::ToolResult(result), parent } => {
                    if self.writers.contains_key(&result.call) {
                        told.extend(self.look(Some((&result.call, parent))).await);
                        self.writers.remove(&result.call);
                    }
                    told.extend(self.uncovered(std::mem::take(&mut claims)).await);
                }
                _ => {}
            }
            told.push(report);
        }
        told.extend(self.uncovered(claims).await);
        told
    }

    /// For the card of an action that would change something that exists, and that no undo brings back.
    pub async fn caution(&self, assessment: &Assessment) -> Option<String> {
        let written: Vec<_> = assessment.written().take(limits::CHANGE_EVENTS).cloned().collect();
        let (site, (rules, _)) = match self.site.as_ref().ok().cloned().zip(self.turn.clone()) {
            _ if written.is_empty() || self.is_read_only => return None,
            None => return Some("This turn has no checkpoint, so it cannot be undone.".to_owned()),
            Some(both) => both,
        };
        let find = move || {
            let is_at_stake = |facts: std::fs::Metadata| facts.is_file() || facts.is_dir();
            let is_large = |path: &Path| {
                path.metadata().is_ok_and(|facts| facts.len() > limits::CHECKPOINTED_FILE as u64)
            };
            let lost = written.iter().find(|path| {
                path.metadata().is_ok_and(is_at_stake) && (is_large(path) || !site.store.covers(path, &rules))
            })?;
            let name = lost.strip_prefix(&site.workspace).unwrap_or(lost);
            Some(format!("Undo does not cover {}.", text::one_line(&name.to_string_lossy(), 200)))
        };
        spawn_blocking(find).await.ok()?
    }

    pub async fn end(&mut self) -> Vec<Report> {
        let reports = self.look(None).await;
        (self.is_in_turn, self.turn) = (false, None);
        self.risky.clear();
        reports
    }

    /// Letting go of a store writes to the disk.
    pub async fn close(self) {
        spawn_blocking(move || drop(self)).await.ok();
    }

    async fn begin(&mut self, orders: &Orders) -> Vec<Report> {
        self.is_in_turn = true;
        if self.is_read_only { Vec::new() } else { self.open(orders).await }
    }

    async fn open(&mut self, orders: &Orders) -> Vec<Report> {
        let begin = |site: &Site, progress: &Progress| {
            Ok((site.store.begin(progress)?, git::branch(&site.workspace)))
        };
        match self.patiently(begin, Some(orders)).await {
            Ok(((checkpoint, rules), branch)) => {
                self.turn = Some((Arc::new(rules), checkpoint.clone()));
                vec![Report::Mark(Mark::Before(checkpoint, branch))]
            }
            Err(_) if orders.is_closed() => Vec::new(),
            Err(error) => vec![notice(EventBody::warning(format!(
                "The workspace gets no checkpoints: {error:#}. Only the edits that the agent reports are shown, and nothing can be undone."
            )))],
        }
    }

    /// A stop does not cut this short, or the turn could not be undone.
    async fn look(&mut self, ended: Option<(&CallId, &Option<CallId>)>) -> Vec<Report> {
        let Some((rules, last)) = self.turn.clone() else { return Vec::new() };
        let compare = move |site: &Site, progress: &Progress| {
            let now = site.store.again(&rules, progress)?;
            let changes = site.store.changes(&[(last, now.clone())])?;
            let (mut files, mut room) = (Vec::new(), limits::RECORD);
            for file in site.describe(&changes, 0).take(limits::CHANGE_EVENTS) {
                let mut file = file?;
                if site.is_secret(&file.path) && !file.diff.is_empty() {
                    (file.diff, file.note) = (String::new(), Some(SECRET.to_owned()));
                }
                text::clip(&mut file.diff, room.clamp(2 * limits::KIB, limits::TEXT));
                room = room.saturating_sub(file.diff.len());
                files.push(file);
            }
            Ok((now, checkpoint::count_files(&changes) - files.len(), files, site.workspace.clone()))
        };
        let (now, more, files, workspace) = match self.patiently(compare, None).await {
            Ok(found) => found,
            Err(error) => {
                return vec![notice(EventBody::warning(format!(
                    "The latest changes are not shown, and may not be undone: {error:#}."
                )))];
            }
        };
        self.turn.iter_mut().for_each(|(_, last)| last.clone_from(&now));
        let mut reports: Vec<_> = files.into_iter().map(|file| self.event(file, &workspace, ended)).collect();
        reports.insert(0, Report::Mark(Mark::After(now)));
        reports.extend((more > 0).then(|| {
            notice(EventBody::info(format!(
                "{} changed too. The diff has them all.",
                text::plural(more, "more file")
            )))
        }));
        reports
    }

    fn event(
        &self,
        file: ChangedFile,
        workspace: &Path,
        ended: Option<(&CallId, &Option<CallId>)>,
    ) -> Report {
        let ChangedFile { path, status, added, removed, note, runs_outside, diff, .. } = file;
        let (path, (call, parent)) = (workspace.join(path), ended.unzip());
        // Edits that run side by side are all on the disk when the first one ends.
        let named = |call: &&CallId| self.writers.get(*call).is_some_and(|named| named.contains(&path));
        let call = call.filter(named).or_else(|| self.writers.keys().find(named)).or(call).cloned();
        let body = EventBody::FileChange {
            call,
            file: FileDiff { path, status, added, removed, diff },
            note,
            runs_outside,
        };

        Report::Event { parent: parent.cloned().flatten(), body }
    }

    /// Of the edits that the agent tells of, those that no checkpoint shows.
    async fn uncovered(&self, mut claims: Vec<Report>) -> Vec<Report> {
        let (Ok(site), Some((rules, _)), false) = (&self.site, self.turn.clone(), claims.is_empty()) else {
            return claims;
        };
        let site = site.clone();
        let sift = move || {
            claims.retain_mut(|claim| {
                let Report::Event { body: EventBody::FileChange { file, note, runs_outside, .. }, .. } =
                    claim
                else {
                    return true;
                };
                (*note, *runs_outside) = (Some(NOT_COVERED.to_owned()), site.runs_outside(&file.path));
                !site.store.covers(&file.path, &rules)
            });
            claims
        };
        spawn_blocking(sift).await.unwrap_or_default()
    }

    /// Tells of its progress if it takes long, and gives up if `orders` close.
    async fn patiently<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Site, &Progress) -> Result<T> + Send + 'static,
        orders: Option<&Orders>,
    ) -> Result<T> {
        let site = self.site.as_ref().map_err(|error| anyhow!("{error:#}"))?.clone();
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let mut working = spawn_blocking(move || work(&site, &shared));
        let mut glances = GLANCES_BETWEEN_NOTICES / 2;
        loop {
            if let Ok(result) = tokio::time::timeout(GLANCE, &mut working).await {
                return result?;
            }
            progress.is_cancelled.store(orders.is_some_and(Orders::is_closed), Relaxed);
            glances += 1;
            if glances.is_multiple_of(GLANCES_BETWEEN_NOTICES) {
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

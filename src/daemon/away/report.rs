//! Gathers what has ended or was denied since a time, with changes and cost.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    config::Paths,
    daemon::changes::{SessionFiles, diff},
    model::{Environment, Session, SessionId, Task, TaskId, TaskState, limits, text},
    protocol::{Away, AwayItem, AwayKind, Extent, Hunks},
    store::Db,
};

const WIDTH: usize = 400;

pub fn item(kind: AwayKind, at: Timestamp, name: &str, summary: &str, detail: &str) -> AwayItem {
    let start =
        |text: &str| text::one_line(&text[..text.floor_char_boundary(4 * WIDTH)].replace('\n', " "), WIDTH);
    let name = name.to_owned();
    let summary = start(summary);
    let detail = start(detail);
    AwayItem {
        kind,
        at,
        session: None,
        name,
        task: None,
        approval: None,
        summary,
        detail,
        changes: None,
        usage: None,
    }
}

pub fn task_item(kind: AwayKind, at: Timestamp, session: &Session, task: &Task) -> AwayItem {
    let detail = task.detail.as_deref().or(task.progress.said.as_deref()).unwrap_or_default();
    let usage = Some(task.progress.usage).filter(|usage| usage.tokens() > 0 || usage.cost_usd.is_some());
    AwayItem {
        session: Some(task.session),
        task: Some(task.id),
        usage,
        ..item(kind, at, &session.name, &task.prompt.labelled(), detail)
    }
}

/// A report that still lacks its changes.
pub struct Draft {
    away: Away,
    tasks_with_changes: Vec<TaskId>,
    sessions: HashMap<SessionId, SessionFiles>,
}

impl Draft {
    /// Adds the ended tasks and the denials to `away`, which already has what still waits.
    pub fn read(mut away: Away, db: &Db, paths: &Paths, shell: &Environment) -> Result<Self> {
        let since = away.since.unwrap_or_default();
        let (mut tasks_with_changes, mut sessions, mut counts) =
            (Vec::new(), HashMap::new(), HashMap::<bool, usize>::new());
        for mut task in db.tasks_ended_since(since)? {
            away.usage.add(task.progress.usage);
            away.silent += usize::from(task.silent);
            // The operator has cancelled, stopped or taken up these, or they only made room in a context.
            let is_known = task.state != TaskState::Done
                && (task.reason.is_none() || task.successor.is_some())
                || task.state == TaskState::Done && task.sequel.is_some();
            if task.silent || is_known {
                continue;
            }
            let (is_done, session) = (task.state == TaskState::Done, task.session);
            let count = counts.entry(is_done).or_default();
            *count += 1;
            if *count > limits::AWAY_ROWS {
                away.more += 1;
                continue;
            }
            let files = match sessions.entry(session) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let turn_checkpoints = db.turn_checkpoints(session)?;
                    let session = db.find_session(&session.into())?;
                    place.insert(SessionFiles {
                        paths: paths.clone(),
                        shell: shell.clone(),
                        cwd: session.cwd.clone(),
                        session,
                        turn_checkpoints,
                    })
                }
            };
            if let Some(first) = task.resumes {
                task.prompt = db.task(first)?.prompt;
            }
            let kind = if is_done { AwayKind::Finished } else { AwayKind::Failed };
            away.items.push(task_item(kind, task.ended_at.unwrap_or(since), &files.session, &task));
            tasks_with_changes.extend(task.progress.changed_files.then_some(task.id));
        }
        let denials = db.denials_since(since)?;
        away.more += denials.len().saturating_sub(limits::AWAY_ROWS);
        for denial in denials.into_iter().take(limits::AWAY_ROWS) {
            let detail = format!("Denied by {}; it {}.", denial.decider, denial.reason);
            let row = item(AwayKind::Denied, denial.at, &denial.name, &denial.summary, &detail);
            away.items.push(AwayItem { session: Some(denial.session), task: denial.task, ..row });
        }
        away.items.sort_by_key(|item| (item.kind, item.at));
        Ok(Self { away, tasks_with_changes, sessions })
    }

    /// Adds each task's changes. A task whose checkpoints are gone is listed without any.
    pub fn with_changes(mut self) -> Away {
        for item in self
            .away
            .items
            .iter_mut()
            .filter(|item| matches!(item.kind, AwayKind::Finished | AwayKind::Failed))
        {
            let Some((session, task)) =
                item.session.zip(item.task).filter(|(_, task)| self.tasks_with_changes.contains(task))
            else {
                continue;
            };
            let diff = diff::run(&self.sessions[&session], Extent::Task(task), &Hunks::None, 0)
                .ok()
                .filter(|diff| diff.count > 0);
            item.changes = diff.map(|diff| diff.sum());
        }
        self.away
    }
}

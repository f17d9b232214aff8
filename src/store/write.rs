//! Every change that can be made to the store.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{ToSql, Transaction, params};
use serde_json::to_string as json;

use super::{ChatWrite, KnownThread, Spent, StoredEnvironment};
use crate::{
    model::{
        Approval, ApprovalId, Budget, BudgetScope, Catalog, Decision, Desktop, Event, EventBody, FolderId,
        Image, ImageId, Preference, Relocation, Resolution, ScheduleId, Session, SessionId, Task, TaskId,
        Team, TeamId, TurnCheckpoints, TurnId,
    },
    protocol::{ProfileLimit, Reply, Schedule},
};

/// A request is only ever repeated moments later, so few replies need to be kept.
pub const REMEMBERED_REPLIES: usize = 1000;

pub enum Write {
    Session(Arc<Session>),
    Environment(SessionId, StoredEnvironment),
    Draft(SessionId, String),
    /// Removes a session, with all that belongs to it.
    RemoveSession(SessionId),
    Task(Box<Task>),
    Turn {
        id: TurnId,
        session: SessionId,
        task: Option<TaskId>,
    },
    TurnCheckpoints(Box<TurnCheckpoints>),
    RemoveTurnCheckpoints(TurnId),
    /// The daemon's own record of a session's process, as JSON.
    Run(SessionId, String),
    RemoveRun(SessionId),
    Desktop(Box<Desktop>),
    Team(Box<Team>),
    RemoveTeam(TeamId),
    Schedule(Box<Schedule>),
    ScheduleEnvironment(ScheduleId, StoredEnvironment),
    RemoveSchedule(ScheduleId),
    Budget(Budget),
    RemoveBudget(BudgetScope),
    Seen(Timestamp),
    Chat(ChatWrite),
    /// An approval, with who gets the answer as JSON.
    Approval(Box<Approval>, Option<String>),
    RemoveApproval(ApprovalId),
    Decision(Arc<Decision>),
    Event(Arc<Event>),
    /// Its conversation no longer holds what it was given.
    ForgetContexts(SessionId),
    Thread(String, KnownThread),
    /// The events and the usage that imports have given a session that has never run here.
    ForgetImport(SessionId),
    ImportedReplies {
        session: SessionId,
        thread: i64,
        replies: Vec<i64>,
    },
    Spent(Spent),
    RateLimit(ProfileLimit),
    Image {
        id: ImageId,
        session: SessionId,
        image: Image,
    },
    Trust {
        workspace: PathBuf,
        trusted: bool,
    },
    Project(PathBuf, FolderId),
    Preference(PathBuf, Preference),
    /// Changes the paths in the rows that the daemon's loop keeps no copy of.
    Relocate(Relocation),
    /// Salvages the database first, if it is damaged.
    Repair,
    Catalog {
        agent: String,
        cwd: PathBuf,
        catalog: Catalog,
    },
    Reply {
        key: String,
        reply: Reply,
    },
}

impl Write {
    pub(super) fn apply(&self, transaction: &Transaction) -> Result<()> {
        let run = |sql: &str, values: &[&dyn ToSql]| {
            transaction.prepare_cached(sql)?.execute(values)?;
            Ok(())
        };
        match self {
            Self::Session(session) => run(
                "INSERT INTO sessions (id, archived, record) VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET archived = ?2, record = ?3",
                params![session.id.0, session.archived, json(session)?],
            ),
            Self::Environment(session, environment) => run(
                "UPDATE sessions SET environment = ?2 WHERE id = ?1",
                params![session.0, json(environment)?],
            ),
            Self::Draft(session, draft) => {
                run("UPDATE sessions SET draft = ?2 WHERE id = ?1", params![session.0, draft])
            }
            Self::RemoveSession(session) => {
                run("DELETE FROM usage WHERE session = ? AND imported", params![session.0])?;
                run("DELETE FROM threads WHERE session = ? AND imported IS NOT NULL", params![session.0])?;
                run("DELETE FROM replies WHERE instr(record, ?)", params![json(session)?])?;
                // The audit log keeps each line, and the words of those that were risky or denied.
                run(
                    "UPDATE decisions SET record = json_remove(
                         json_set(record, '$.name', ?2, '$.summary', '', '$.reason', '', '$.text', NULL), '$.always')
                     WHERE session = ?1 AND (record ->> 'class' IS NULL OR record ->> 'class' != 'risky' AND denied IS NULL)",
                    params![session.0, session.to_string()],
                )?;
                run("DELETE FROM sessions WHERE id = ?", params![session.0])
            }
            Self::Thread(thread, known) => run(
                "REPLACE INTO threads VALUES (?, ?, ?, ?)",
                params![
                    thread,
                    known.session.map(|session| session.0),
                    known.imported_bytes.map(u64::cast_signed),
                    known.importer
                ],
            ),
            Self::ForgetImport(session) => {
                run("DELETE FROM usage WHERE session = ? AND imported", params![session.0])?;
                run(
                    "DELETE FROM events WHERE session = ? AND (record ->> 'by' = 'agent' OR record ->> 'type' = 'prompt')",
                    params![session.0],
                )
            }
            Self::ImportedReplies { session, thread, replies } => replies.iter().try_for_each(|reply| {
                run("REPLACE INTO imported_replies VALUES (?, ?, ?)", params![reply, thread, session.0])
            }),
            Self::Chat(write) => write.apply(transaction),
            Self::Spent(spent) => spent.add(transaction),
            Self::RateLimit(one) => run(
                "REPLACE INTO rate_limits VALUES (?, ?, ?)",
                params![one.profile, one.limit.window, json(one)?],
            ),
            Self::Task(task) => run(
                "REPLACE INTO tasks VALUES (?, ?, ?, ?)",
                params![task.id.0, task.session.0, task.ended_at.map(|at| at.as_microsecond()), json(task)?],
            ),
            Self::Turn { id, session, task } => {
                run("INSERT INTO turns VALUES (?, ?, ?)", params![id.0, session.0, task.map(|task| task.0)])
            }
            Self::TurnCheckpoints(checkpoints) => {
                let [began, seen] = [checkpoints.began_at, checkpoints.seen_at].map(|at| at.as_microsecond());
                run(
                    "REPLACE INTO brackets VALUES (?, ?, ?, ?, ?)",
                    params![checkpoints.turn.0, checkpoints.session.0, began, seen, json(checkpoints)?],
                )
            }
            Self::Desktop(desktop) => run("REPLACE INTO desktop VALUES (1, ?)", params![json(desktop)?]),
            Self::Team(team) => run("REPLACE INTO teams VALUES (?, ?)", params![team.id.0, json(team)?]),
            Self::RemoveTeam(team) => run("DELETE FROM teams WHERE id = ?", params![team.0]),
            Self::Schedule(schedule) => run(
                "INSERT INTO schedules (id, record) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
                params![schedule.id.0, json(schedule)?],
            ),
            Self::ScheduleEnvironment(schedule, environment) => run(
                "UPDATE schedules SET environment = ?2 WHERE id = ?1",
                params![schedule.0, json(environment)?],
            ),
            Self::RemoveSchedule(schedule) => run("DELETE FROM schedules WHERE id = ?", params![schedule.0]),
            Self::Budget(budget) => {
                run("REPLACE INTO budgets VALUES (?, ?)", params![json(&budget.scope)?, json(budget)?])
            }
            Self::RemoveBudget(scope) => run("DELETE FROM budgets WHERE scope = ?", params![json(scope)?]),
            Self::Seen(at) => run("REPLACE INTO presence VALUES (1, ?)", params![json(at)?]),
            Self::RemoveTurnCheckpoints(turn) => run("DELETE FROM brackets WHERE turn = ?", params![turn.0]),
            Self::Run(session, record) => run("REPLACE INTO runs VALUES (?, ?)", params![session.0, record]),
            Self::RemoveRun(session) => run("DELETE FROM runs WHERE session = ?", params![session.0]),
            Self::Approval(approval, asker) => run(
                "REPLACE INTO approvals VALUES (?, ?, ?, ?)",
                params![approval.id.0, approval.session.0, json(approval)?, asker],
            ),
            Self::RemoveApproval(approval) => run("DELETE FROM approvals WHERE id = ?", params![approval.0]),
            Self::Decision(decision) => {
                let denied =
                    (decision.resolution == Resolution::Denied).then(|| decision.at.as_microsecond());
                run(
                    "INSERT INTO decisions VALUES (?, ?, ?, ?)",
                    params![decision.seq.0, decision.session.0, denied, json(decision)?],
                )
            }
            Self::Event(event) => {
                if matches!(event.body, EventBody::Context { .. }) {
                    run(
                        "INSERT INTO contexts VALUES (?, ?, ?, TRUE)",
                        params![event.seq.0, event.session.0, event.turn.map(|turn| turn.0)],
                    )?;
                }
                run(
                    "INSERT INTO events VALUES (?, ?, ?)",
                    params![event.seq.0, event.session.0, json(event)?],
                )
            }
            Self::ForgetContexts(session) => {
                run("UPDATE contexts SET held = FALSE WHERE session = ? AND held", params![session.0])
            }
            Self::Image { id, session, image } => run(
                "INSERT INTO images VALUES (?, ?, ?, ?)",
                params![id.0, session.0, image.media_type, image.bytes],
            ),
            Self::Trust { workspace, trusted } => {
                run("REPLACE INTO trust VALUES (?, ?)", params![workspace.to_string_lossy(), trusted])
            }
            // The old value goes first, since a patch would merge the two.
            Self::Preference(project, preference) => run(
                "INSERT INTO preferences VALUES (?1, json_patch('{}', ?2)) ON CONFLICT (project) DO UPDATE
                 SET record = json_patch(json_remove(record, (SELECT fullkey FROM json_each(?2))), ?2)",
                params![project.to_string_lossy(), json(preference)?],
            ),
            Self::Project(path, id) => {
                run("REPLACE INTO projects VALUES (?, ?)", params![path.to_string_lossy(), json(id)?])
            }
            Self::Relocate(Relocation { from, to }) => {
                let moved = |path: &str| format!("?2 || substr({path}, length(?1) + 1)");
                let below = |path: &str| format!("WHERE instr(({path}) || '/', ?1 || '/') = 1");
                let of_turn = "record ->> 'workspace'";
                [
                    format!(
                        "UPDATE OR REPLACE trust SET workspace = {} {}",
                        moved("workspace"),
                        below("workspace")
                    ),
                    format!(
                        "UPDATE OR REPLACE preferences SET project = {} {}",
                        moved("project"),
                        below("project")
                    ),
                    format!("UPDATE OR REPLACE projects SET path = {} {}", moved("path"), below("path")),
                    format!(
                        "UPDATE brackets SET record = json_set(record, '$.workspace', {}) {}",
                        moved(of_turn),
                        below(of_turn)
                    ),
                ]
                .iter()
                .try_for_each(|sql| run(sql, params![from.to_string_lossy(), to.to_string_lossy()]))
            }
            Self::Repair => Ok(()),
            Self::Catalog { agent, cwd, catalog } => run(
                "REPLACE INTO catalogs VALUES (?, ?, ?)",
                params![agent, cwd.to_string_lossy(), json(catalog)?],
            ),
            Self::Reply { key, reply } => {
                run("REPLACE INTO replies VALUES (?, ?)", params![key, json(reply)?])?;
                run(
                    "DELETE FROM replies WHERE rowid <= last_insert_rowid() - ?",
                    params![REMEMBERED_REPLIES as i64],
                )
            }
        }
    }
}

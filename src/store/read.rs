//! Every question that can be put to the store.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Params, params};
use serde::de::DeserializeOwned;

use super::{Db, KnownThread, StoredEnvironment};
use crate::{
    model::{
        Approval, ApprovalId, Budget, Catalog, Decision, Desktop, Event, FolderId, Image, ImageId,
        Preferences, ScheduleId, Sentence, Seq, Session, SessionId, SessionRef, Task, TaskId, Team, TeamId,
        TurnCheckpoints, TurnId, limits,
    },
    protocol::{Page, ProfileLimit, Reply, Schedule, TurnRef},
};

/// A page ends at this many rows or bytes, whichever comes first, and holds at least one row.
#[derive(Clone, Copy)]
struct PageSize {
    rows: usize,
    bytes: usize,
}

const LIST: PageSize = PageSize { rows: 1000, bytes: limits::MIB };
/// Small, since the first frame waits for it.
const SCREENFULS: PageSize = PageSize { rows: 200, bytes: 256 * limits::KIB };
const BULK: PageSize = PageSize { rows: 20_000, bytes: 12 * limits::MIB };
const ALL: PageSize = PageSize { rows: usize::MAX, bytes: usize::MAX };

/// The highest id of each kind that was ever given out.
pub struct Counters {
    pub session: SessionId,
    pub task: TaskId,
    pub turn: TurnId,
    pub approval: ApprovalId,
    pub image: ImageId,
    pub team: TeamId,
    pub schedule: ScheduleId,
    pub event: Seq,
}

impl Db {
    pub fn identity(&self) -> Result<String> {
        Ok(self.0.query_one("SELECT id FROM identity", [], |row| row.get(0))?)
    }

    pub fn counters(&self) -> Result<Counters> {
        let highest = |table: &str| {
            let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?";
            self.0.query_one(sql, [table], |row| row.get(0))
        };
        Ok(Counters {
            session: SessionId(highest("sessions")?),
            task: TaskId(highest("tasks")?),
            turn: TurnId(highest("turns")?),
            approval: ApprovalId(highest("approvals")?),
            image: ImageId(highest("images")?),
            team: TeamId(highest("teams")?),
            schedule: ScheduleId(highest("schedules")?),
            event: Seq(highest("events")?),
        })
    }

    pub fn all_sessions(&self) -> Result<Vec<Session>> {
        self.all("SELECT id, record FROM sessions", [])
    }

    pub fn sessions(&self, archived_too: bool, after: i64) -> Result<Page<Session>> {
        let sql = "SELECT id, record FROM sessions WHERE id > ? AND (? OR NOT archived) ORDER BY id";
        self.page(sql, params![after, archived_too], LIST)
    }

    pub fn session(&self, id: SessionId) -> Result<Option<Session>> {
        self.one("SELECT id, record FROM sessions WHERE id = ?", [id.0])
    }

    pub fn find_session(&self, wanted: &SessionRef) -> Result<Session> {
        let found = match wanted.0.parse() {
            Ok(id) => self.session(id)?,
            Err(_) => self.one("SELECT id, record FROM sessions WHERE record ->> 'name' = ?", [&wanted.0])?,
        };
        found.with_context(|| wanted.unknown())
    }

    /// The ids of all sessions, in order.
    pub(super) fn session_ids(&self) -> Result<Vec<SessionId>> {
        let mut query = self.0.prepare_cached("SELECT id FROM sessions ORDER BY id")?;
        Ok(query.query_map([], |row| row.get(0).map(SessionId))?.collect::<Result<_, _>>()?)
    }

    /// The sessions that were at work, or waited for an answer.
    pub fn busy_sessions(&self) -> Result<Vec<SessionId>> {
        let mut query =
            self.0.prepare("SELECT id FROM sessions WHERE record ->> 'state' IN ('running', 'waiting')")?;
        Ok(query.query_map([], |row| row.get(0).map(SessionId))?.collect::<Result<_, _>>()?)
    }

    pub fn threads(&self) -> Result<HashMap<String, KnownThread>> {
        let known = |row: &rusqlite::Row| {
            let imported_bytes = row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned);
            Ok((
                row.get(0)?,
                KnownThread {
                    session: row.get::<_, Option<i64>>(1)?.map(SessionId),
                    imported_bytes,
                    importer: row.get(3)?,
                },
            ))
        };
        Ok(self
            .0
            .prepare("SELECT thread, session, imported, importer FROM threads")?
            .query_map([], known)?
            .collect::<Result<_, _>>()?)
    }

    pub fn imported_replies(&self) -> Result<HashMap<i64, i64>> {
        let mut query = self.0.prepare("SELECT reply, thread FROM imported_replies")?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    pub(super) fn rate_limits(&self) -> Result<Vec<ProfileLimit>> {
        self.all("SELECT rowid, record FROM rate_limits ORDER BY profile, name", [])
    }

    pub fn environment(&self, session: SessionId) -> Result<StoredEnvironment> {
        let sql = "SELECT id, environment FROM sessions WHERE id = ? AND environment IS NOT NULL";
        Ok(self.one(sql, [session.0])?.unwrap_or_default())
    }

    pub fn draft(&self, session: SessionId) -> Result<String> {
        let mut query = self.0.prepare_cached("SELECT draft FROM sessions WHERE id = ?")?;
        Ok(query.query_one([session.0], |row| row.get(0)).optional()?.unwrap_or_default())
    }

    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        self.all("SELECT id, record FROM tasks WHERE ended IS NULL", [])
    }

    /// Newest first.
    pub fn recently_ended_tasks(&self) -> Result<Vec<Task>> {
        Ok(self
            .page(
                "SELECT id, record FROM tasks WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT 50",
                [],
                LIST,
            )?
            .items)
    }

    /// Newest first, and without the bulk of their prompts.
    pub fn tasks_ended_since(&self, since: Timestamp) -> Result<Vec<Task>> {
        let sql = "SELECT id, json_set(record, '$.prompt', substr(record ->> 'prompt', 1, 400)) FROM tasks WHERE ended > ? ORDER BY ended DESC";
        self.all(sql, [since.as_microsecond()])
    }

    /// Newest first.
    pub fn denials_since(&self, since: Timestamp) -> Result<Vec<Decision>> {
        let sql = "SELECT seq, record FROM decisions WHERE denied > ? ORDER BY denied DESC";
        self.all(sql, [since.as_microsecond()])
    }

    pub fn last_seen(&self) -> Result<Option<Timestamp>> {
        self.one("SELECT id, record FROM presence", [])
    }

    pub fn schedules(&self) -> Result<Vec<Schedule>> {
        self.all("SELECT id, record FROM schedules", [])
    }

    pub fn schedule_environment(&self, schedule: ScheduleId) -> Result<StoredEnvironment> {
        Ok(self
            .one(
                "SELECT id, environment FROM schedules WHERE id = ? AND environment IS NOT NULL",
                [schedule.0],
            )?
            .unwrap_or_default())
    }

    pub fn budgets(&self) -> Result<Vec<Budget>> {
        self.all("SELECT rowid, record FROM budgets", [])
    }

    pub fn tasks(&self, session: Option<SessionId>, ended_too: bool, after: i64) -> Result<Page<Task>> {
        let sql = "SELECT id, record FROM tasks
                   WHERE id > ?1 AND (?2 OR ended IS NULL) AND (?3 IS NULL OR session = ?3) ORDER BY id";
        self.page(sql, params![after, ended_too, session.map(|session| session.0)], LIST)
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.find_task(id)?.with_context(|| {
            Sentence::hint(format!("there is no task {id}"), "task list --all", "shows them")
        })
    }

    pub fn find_task(&self, id: TaskId) -> Result<Option<Task>> {
        self.one("SELECT id, record FROM tasks WHERE id = ?", [id.0])
    }

    /// The session's latest turn, and its task unless the agent began it unprompted.
    pub fn last_turn(&self, session: SessionId) -> Result<Option<(TurnId, Option<TaskId>)>> {
        let mut query =
            self.0.prepare_cached("SELECT id, task FROM turns WHERE session = ? ORDER BY id DESC")?;
        let ids = |row: &rusqlite::Row| Ok((TurnId(row.get(0)?), row.get::<_, Option<i64>>(1)?.map(TaskId)));
        Ok(query.query_row([session.0], ids).optional()?)
    }

    /// Oldest first.
    pub fn turn_checkpoints(&self, session: SessionId) -> Result<Vec<TurnCheckpoints>> {
        self.all("SELECT turn, record FROM brackets WHERE session = ? ORDER BY turn", [session.0])
    }

    pub fn checkpoints_of_turn(&self, turn: TurnId) -> Result<Option<TurnCheckpoints>> {
        self.one("SELECT turn, record FROM brackets WHERE turn = ?", [turn.0])
    }

    /// The turns that have changed a workspace, and were last looked at after `since`.
    pub fn turns_that_changed(&self, workspace: &Path, since: Timestamp) -> Result<Vec<TurnCheckpoints>> {
        let sql = "SELECT turn, record FROM brackets
                   WHERE seen >= ? AND record ->> 'workspace' = ? AND json_array_length(record, '$.steps') > 0";
        self.all(sql, params![since.as_microsecond(), workspace.to_string_lossy()])
    }

    pub fn all_turn_checkpoints(&self) -> Result<Vec<TurnCheckpoints>> {
        self.all("SELECT turn, record FROM brackets ORDER BY turn", [])
    }

    pub fn desktop(&self) -> Result<Desktop> {
        Ok(self.one("SELECT id, record FROM desktop", [])?.unwrap_or_default())
    }

    pub fn teams(&self) -> Result<Vec<Team>> {
        self.all("SELECT id, record FROM teams", [])
    }

    pub fn all_approvals(&self) -> Result<Vec<Approval>> {
        self.all("SELECT id, record FROM approvals", [])
    }

    /// All approvals, each with who gets its answer, as JSON.
    pub fn approvals_with_askers(&self) -> Result<Vec<(Approval, Option<String>)>> {
        self.all("SELECT id, '[' || record || ',' || json_quote(asker) || ']' FROM approvals", [])
    }

    pub fn runs(&self) -> Result<Vec<(SessionId, String)>> {
        let mut query = self.0.prepare("SELECT session, record FROM runs")?;
        Ok(query.query_map([], |row| Ok((SessionId(row.get(0)?), row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn approvals(&self, after: i64) -> Result<Page<Approval>> {
        self.page("SELECT id, record FROM approvals WHERE id > ? ORDER BY id", [after], LIST)
    }

    pub fn decisions(
        &self,
        session: Option<SessionId>,
        last: Option<u32>,
        after: i64,
    ) -> Result<Page<Decision>> {
        let session = session.map(|session| session.0);
        let before_last =
            "SELECT seq FROM decisions WHERE ?1 IS NULL OR session = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2";
        let start = match last.filter(|_| after == 0) {
            Some(last) => {
                self.0.query_row(before_last, params![session, last], |row| row.get(0)).optional()?
            }
            None => None,
        };
        let sql =
            "SELECT seq, record FROM decisions WHERE seq > ?1 AND (?2 IS NULL OR session = ?2) ORDER BY seq";
        self.page(sql, params![start.unwrap_or(after), session], LIST)
    }

    /// The latest decisions whose cards have offered rules.
    pub fn decisions_with_rules(&self) -> Result<Vec<Decision>> {
        let sql = "SELECT seq, record FROM decisions WHERE record ->> 'always' IS NOT NULL ORDER BY seq DESC";
        Ok(self.page(sql, [], LIST)?.items)
    }

    /// Newest first, from the newest of all if `before` is 0.
    pub fn latest_decisions(&self, before: i64) -> Result<Page<Decision>> {
        let sql = "SELECT seq, record FROM decisions WHERE seq < ? ORDER BY seq DESC";
        self.page(sql, [if before == 0 { i64::MAX } else { before }], SCREENFULS)
    }

    pub fn events_after(&self, session: Option<SessionId>, after: Seq) -> Result<Page<Event>> {
        match session {
            None => self.page("SELECT seq, record FROM events WHERE seq > ? ORDER BY seq", [after.0], LIST),
            Some(session) => {
                let sql = "SELECT seq, record FROM events WHERE session = ? AND seq > ? ORDER BY seq";
                self.page(sql, [session.0, after.0], LIST)
            }
        }
    }

    pub(super) fn events_in_bulk(&self, after: Seq) -> Result<Page<Event>> {
        self.page("SELECT seq, record FROM events WHERE seq > ? ORDER BY seq", [after.0], BULK)
    }

    pub fn newest_event(&self) -> Result<Seq> {
        Ok(Seq(self.0.query_one("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?))
    }

    pub fn event(&self, seq: Seq) -> Result<Option<(Event, Session)>> {
        let Some(event) = self.one::<Event>("SELECT seq, record FROM events WHERE seq = ?", [seq.0])? else {
            return Ok(None);
        };
        Ok(self.session(event.session)?.map(|session| (event, session)))
    }

    /// The newest events before `before`, oldest first.
    pub fn events_before(&self, session: SessionId, before: Seq) -> Result<Page<Event>> {
        let sql = "SELECT seq, record FROM events WHERE session = ? AND seq < ? ORDER BY seq DESC";
        let mut page = self.page(sql, [session.0, before.0], SCREENFULS)?;
        page.items.reverse();
        Ok(page)
    }

    /// The context events that a conversation still holds, oldest first. Beyond `bytes`, older ones are left out.
    pub fn held_contexts(&self, session: SessionId, bytes: usize) -> Result<Vec<Event>> {
        let sql = "SELECT seq, record FROM contexts JOIN events USING (seq) WHERE contexts.session = ? AND held ORDER BY contexts.seq DESC";
        Ok(self.page(sql, [session.0], PageSize { bytes, ..ALL })?.items.into_iter().rev().collect())
    }

    /// None if the session has had no such turn.
    pub fn contexts_of_turn(&self, session: SessionId, turn: TurnRef) -> Result<Option<Vec<Event>>> {
        let (turn, task) = match turn {
            TurnRef::Turn(turn) => (Some(turn.0), None),
            TurnRef::Task(task) => (None, Some(task.0)),
        };
        let sql = "SELECT id, id || '' FROM turns WHERE session = ? AND (id = ? OR task = ?)";
        let Some(turn) = self.one::<i64>(sql, params![session.0, turn, task])? else { return Ok(None) };
        let sql = "SELECT seq, record FROM contexts JOIN events USING (seq) WHERE contexts.session = ? AND turn = ? ORDER BY seq";
        Ok(Some(self.page(sql, [session.0, turn], LIST)?.items))
    }

    pub fn image(&self, id: ImageId) -> Result<Image> {
        let image = |row: &rusqlite::Row| Ok(Image { media_type: row.get(0)?, bytes: row.get(1)? });
        Ok(self.0.query_one("SELECT media_type, bytes FROM images WHERE id = ?", [id.0], image)?)
    }

    /// What the operator said when asked whether to trust `workspace`. The answer for a project holds in its
    /// linked worktrees. Without one, a worktree's own does.
    pub fn trust(&self, workspace: &Path, project: &Path) -> Result<Option<bool>> {
        let sql =
            "SELECT trusted FROM trust WHERE workspace IN (?1, ?2) ORDER BY workspace = ?2 DESC LIMIT 1";
        let folders = [workspace, project].map(Path::to_string_lossy);
        Ok(self.0.prepare_cached(sql)?.query_one(folders, |row| row.get(0)).optional()?)
    }

    pub fn project_folders(&self) -> Result<Vec<(PathBuf, FolderId)>> {
        self.all("SELECT rowid, json_array(path, json(folder)) FROM projects", [])
    }

    pub fn preferences(&self, project: &Path) -> Result<Preferences> {
        let sql = "SELECT rowid, record FROM preferences WHERE project = ?";
        Ok(self.one(sql, [project.to_string_lossy()])?.unwrap_or_default())
    }

    /// The folders that sessions and trust name, and of which no more than the path is known.
    pub fn project_paths(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT 0, json_quote(workspace) FROM (
                       SELECT workspace FROM trust
                       UNION SELECT coalesce(record ->> '$.isolation.project', record ->> 'workspace') FROM sessions
                       EXCEPT SELECT path FROM projects)";
        self.all(sql, [])
    }

    pub fn trusted_folders(&self, after: i64) -> Result<Page<PathBuf>> {
        let sql = "SELECT rowid, json_quote(workspace) FROM trust WHERE trusted AND rowid > ? ORDER BY rowid";
        self.page(sql, [after], LIST)
    }

    /// What the agent offers in `cwd`, or failing that, wherever it ran last.
    pub fn catalog(&self, agent: &str, cwd: &Path) -> Result<Catalog> {
        let sql =
            "SELECT rowid, record FROM catalogs WHERE agent = ? ORDER BY cwd = ? DESC, rowid DESC LIMIT 1";
        Ok(self.one(sql, params![agent, cwd.to_string_lossy()])?.unwrap_or_default())
    }

    /// The remembered replies, oldest first.
    /// A reply that another version has written, and that cannot be read, is left out.
    pub fn replies(&self) -> Result<Vec<(String, Reply)>> {
        let mut query = self.0.prepare("SELECT key, record FROM replies ORDER BY rowid")?;
        let rows: Vec<(String, String)> =
            query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(rows
            .into_iter()
            .filter_map(|(key, record)| Some((key, serde_json::from_str(&record).ok()?)))
            .collect())
    }

    pub(super) fn all<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        Ok(self.page(sql, values, ALL)?.items)
    }

    pub(super) fn one<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.all(sql, values)?.pop())
    }

    /// `sql` selects a cursor and a record.
    fn page<T: DeserializeOwned>(&self, sql: &str, values: impl Params, size: PageSize) -> Result<Page<T>> {
        let mut query = self.0.prepare_cached(sql)?;
        let mut rows = query.query(values)?;
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut cursor = 0;
        while let Some(row) = rows.next()? {
            let record = row.get_ref(1)?.as_str()?;
            bytes += record.len();
            if !items.is_empty() && (items.len() >= size.rows || bytes > size.bytes) {
                return Ok(Page { items, next: Some(cursor) });
            }
            cursor = row.get(0)?;
            items.push(
                serde_json::from_str(record).with_context(|| format!("reading stored record {cursor}"))?,
            );
        }
        Ok(Page { items, next: None })
    }
}

//! The tasks that have not ended, and the order in which they start.

mod chains;
pub mod prompts;
pub mod retries;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    ops::Bound::{Excluded, Unbounded},
};

use anyhow::{Context as _, Result, ensure};
pub use chains::Parents;
use jiff::Timestamp;

use super::journal::{Journal, Origin};
use crate::{
    model::{
        Actor, AfterSummary, EventBody, Outcome, Priority, Prompt, Rank, Reason, SessionId, Task, TaskId,
        TaskState, TurnId, limits,
    },
    protocol::{Movement, Topic, Update},
    store::Write,
};

/// Where a new task goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// Ahead of all its session's tasks, whatever their priority.
    Front,
    Back,
    /// At the front, but behind the session's earlier steering.
    Steer,
    /// At the front, to carry on with that task.
    Resuming(TaskId),
}

#[derive(Default)]
pub struct Queue {
    open: HashMap<TaskId, Task>,
    order: BTreeSet<Rank>,
    /// A session's tasks start strictly in this order, so one that waits keeps the rest waiting.
    lanes: HashMap<SessionId, BTreeSet<Rank>>,
    /// The heads of the lanes that are ready, or that only a budget holds.
    next_up: BTreeSet<Rank>,
    /// The sessions whose tasks have changed since [`Self::take_changed`].
    changed: BTreeSet<SessionId>,
    timers: BTreeSet<(Timestamp, TaskId)>,
    dependants: HashMap<TaskId, BTreeSet<TaskId>>,
    /// What became of the tasks that are waited for, and have ended without being done.
    failed_parents: HashMap<TaskId, String>,
    /// The lowest and the highest position given out.
    ends: (i64, i64),
    last_id: TaskId,
}

impl Queue {
    /// `parents` are the ended tasks that those in `saved` wait for.
    pub fn new(saved: Vec<Task>, parents: &[Task], last_id: TaskId) -> Self {
        let failed_parents = parents.iter().map(|task| (task.id, chains::how_it_ended(task))).collect();
        let mut queue = Self { last_id, failed_parents, ..Self::default() };
        saved.into_iter().for_each(|task| queue.insert(task));
        queue
    }

    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.open.get(&id)
    }

    /// All open tasks, in the queue's order.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.order.iter().map(|rank| &self.open[&rank.task])
    }

    pub fn of(&self, session: SessionId) -> impl Iterator<Item = &Task> {
        self.lanes.get(&session).into_iter().flatten().map(|rank| &self.open[&rank.task])
    }

    pub fn head(&self, session: SessionId) -> Option<&Task> {
        self.first_queued(self.lanes.get(&session)?)
    }

    fn first_queued(&self, lane: &BTreeSet<Rank>) -> Option<&Task> {
        lane.range(Rank::FIRST_QUEUED..).next().map(|rank| &self.open[&rank.task])
    }

    /// The first queued task of each session, in order.
    pub fn heads(&self) -> Vec<&Task> {
        let mut heads = Vec::from_iter(self.lanes.values().filter_map(|lane| self.first_queued(lane)));
        heads.sort_unstable_by_key(|task| task.rank());
        heads
    }

    /// The heads that are ready, or that only a budget holds, in order.
    pub fn next_up(&self) -> impl Iterator<Item = &Task> {
        self.next_up.iter().map(|rank| &self.open[&rank.task])
    }

    /// The tasks that start now, in order: at most `slots`, of the sessions that are free.
    pub fn due(&self, slots: usize, is_free: impl Fn(SessionId) -> bool) -> Vec<Task> {
        self.next_up().filter(|task| task.is_ready() && is_free(task.session)).take(slots).cloned().collect()
    }

    pub fn changed(&self) -> &BTreeSet<SessionId> {
        &self.changed
    }

    pub fn take_changed(&mut self) -> BTreeSet<SessionId> {
        std::mem::take(&mut self.changed)
    }

    /// Keeps `next_up` right across a change to a session's lane.
    fn change_lane<T>(&mut self, session: SessionId, change: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(rank) = self.head(session).map(Task::rank) {
            self.next_up.remove(&rank);
        }
        let result = change(self);
        let head = self.head(session).filter(|task| task.is_ready() || task.reason == Some(Reason::Budget));
        self.next_up.extend(head.map(Task::rank));
        self.changed.insert(session);
        result
    }

    fn insert(&mut self, task: Task) {
        self.order.insert(task.rank());
        self.timers.extend(task.resumes_at.map(|at| (at, task.id)));
        for parent in &task.waits_for {
            self.dependants.entry(*parent).or_default().insert(task.id);
        }
        self.ends = (self.ends.0.min(task.position), self.ends.1.max(task.position));
        self.change_lane(task.session, |queue| {
            queue.lanes.entry(task.session).or_default().insert(task.rank());
            queue.open.insert(task.id, task);
        });
    }

    fn remove(&mut self, id: TaskId) -> Option<Task> {
        let task = self.change_lane(self.get(id)?.session, |queue| {
            let task = queue.open.remove(&id)?;
            remove_from(&mut queue.lanes, task.session, &task.rank());
            Some(task)
        })?;
        self.order.remove(&task.rank());
        self.timers.remove(&(task.resumes_at.unwrap_or_default(), id));
        task.waits_for.iter().for_each(|parent| remove_from(&mut self.dependants, *parent, &id));
        Some(task)
    }

    /// A task that is not in the queue yet, with the next id.
    pub fn draft(&self, session: SessionId, prompt: Prompt) -> Task {
        Task::new(TaskId(self.last_id.0 + 1), session, prompt)
    }

    pub fn place(&self, task: &mut Task, place: Placement) {
        task.position = if place == Placement::Back { self.ends.1 + 1 } else { self.ends.0 - 1 };
        if let Some(head) = self.head(task.session).filter(|_| place != Placement::Back) {
            task.options.priority = task.options.priority.min(head.options.priority);
        }
        task.steer |= place == Placement::Steer;
        if let Placement::Resuming(cut) = place {
            task.resumes = Some(cut);
        }
    }

    pub fn add(
        &mut self,
        session: SessionId,
        prompt: Prompt,
        place: Placement,
        journal: &mut Journal,
    ) -> TaskId {
        let earlier_steering: Vec<_> = match place {
            Placement::Steer => self
                .of(session)
                .filter(|task| task.steer && task.is_ready() && task.state == TaskState::Queued)
                .cloned()
                .collect(),
            _ => Vec::new(),
        };
        let mut task = self.draft(session, prompt);
        self.place(&mut task, place);
        self.last_id = task.id;
        save(&task, journal);
        self.insert(task);
        earlier_steering.into_iter().rev().for_each(|earlier| self.put_first(earlier, journal));
        self.last_id
    }

    /// Edits a task without checking for cycles, so `edit` must leave its position and its parents alone.
    pub fn change(&mut self, id: TaskId, journal: &mut Journal, edit: impl FnOnce(&mut Task)) {
        let Some(mut task) = self.remove(id) else { return };
        edit(&mut task);
        save(&task, journal);
        self.insert(task);
    }

    /// Puts a task at the front. It must wait for no other task, which holds for one that has been running.
    pub fn put_first(&mut self, mut task: Task, journal: &mut Journal) {
        self.remove(task.id);
        task.state = TaskState::Queued;
        self.place(&mut task, Placement::Front);
        save(&task, journal);
        self.insert(task);
    }

    pub fn set_sequel(&mut self, id: TaskId, sequel: AfterSummary, journal: &mut Journal) {
        self.change(id, journal, |task| task.sequel = Some(sequel));
    }

    pub fn start(&mut self, id: TaskId, now: Timestamp, journal: &mut Journal) {
        self.change(id, journal, |task| {
            (task.state, task.progress.turn_at) = (TaskState::Running, Some(now));
            task.progress.turns += 1;
        });
    }

    pub fn mark_delivered(&mut self, id: TaskId, journal: &mut Journal) {
        if self.get(id).is_some_and(|task| !task.delivered || task.progress.follow_up.is_some()) {
            self.change(id, journal, |task| (task.delivered, task.progress.follow_up) = (true, None));
        }
    }

    pub fn finish(
        &mut self,
        id: TaskId,
        turn: Option<TurnId>,
        outcome: &Outcome,
        journal: &mut Journal,
    ) -> Option<Task> {
        let mut task = self.remove(id)?;
        task.clear_hold();
        (task.reason, task.detail) =
            outcome.problem().map(|problem| (problem.reason, problem.detail.clone())).unzip();
        (task.state, task.ended_at, task.progress.follow_up) =
            (outcome.task_state(), Some(Timestamp::now()), None);
        save(&task, journal);
        let Task { session, state, reason, .. } = task;
        tracing::info!(task = %id, %session, %state, ?reason, "task ended");
        journal.record(
            Origin { session, turn, task: Some(id) },
            Actor::Pilothouse,
            EventBody::TaskEnded { state, reason },
        );
        self.tell_dependants(&task, journal);
        Some(task)
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Ends the holds whose time has come, and says whether there were any.
    pub fn wake(&mut self, now: Timestamp, journal: &mut Journal) -> bool {
        let due: Vec<_> = self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| *id).collect();
        due.iter().for_each(|id| self.change(*id, journal, Task::clear_hold));
        !due.is_empty()
    }

    /// Releases the session's tasks that are held until a certain time.
    pub fn end_waits(&mut self, session: SessionId, journal: &mut Journal) {
        let waiting: Vec<_> =
            self.timers.iter().map(|(_, id)| *id).filter(|id| self.open[id].session == session).collect();
        waiting.into_iter().for_each(|id| self.change(id, journal, Task::clear_hold));
    }

    fn queued(&self, id: TaskId, verb: &str) -> Result<Task> {
        let task = self.get(id).filter(|task| task.state == TaskState::Queued).cloned();
        task.with_context(|| format!("task {id} is not queued, and only a queued task can be {verb}"))
    }

    pub fn edit(&mut self, id: TaskId, text: &str, journal: &mut Journal) -> Result<()> {
        self.queued(id, "edited")?;
        limits::check_prompt(text)?;
        self.change(id, journal, |task| (task.prompt.text, task.delivered) = (text.into(), false));
        Ok(())
    }

    pub fn prioritise(&mut self, id: TaskId, priority: Priority, journal: &mut Journal) -> Result<()> {
        let mut task = self.queued(id, "given a priority")?;
        task.options.priority = priority;
        self.rearrange(task, Vec::new(), journal)
    }

    /// Moves a task in the queue. It takes the priority of the tasks that it passes.
    pub fn shift(&mut self, id: TaskId, movement: Movement, journal: &mut Journal) -> Result<()> {
        let mut task = self.queued(id, "moved")?;
        let mut ahead = self.order.range(Rank::FIRST_QUEUED..task.rank());
        let mut behind = self.order.range((Excluded(task.rank()), Unbounded));
        let passed = match movement {
            Movement::Up => ahead.next_back(),
            Movement::Down => behind.next(),
            Movement::First => ahead.next(),
            Movement::Last => behind.next_back(),
        };
        let Some(mut other) = passed.map(|rank| self.open[&rank.task].clone()) else { return Ok(()) };
        let is_foreign =
            std::mem::replace(&mut task.options.priority, other.options.priority) != other.options.priority;
        let (front, back) = (self.ends.0 - 1, self.ends.1 + 1);
        (task.position, other.position) = match movement {
            Movement::First => (front, other.position),
            Movement::Last => (back, other.position),
            Movement::Up if is_foreign => (other.position, back),
            Movement::Down if is_foreign => (other.position, front),
            Movement::Up | Movement::Down => (other.position, task.position),
        };
        self.rearrange(task, vec![other], journal)
    }

    pub fn check_empty(&self, session: SessionId) -> Result<()> {
        ensure!(!self.lanes.contains_key(&session), "it has tasks that have not ended; cancel them first");
        Ok(())
    }

    /// Drops the tasks of a removed session. Their rows are deleted with the session's.
    pub fn forget(&mut self, session: SessionId, journal: &mut Journal) {
        let ids: Vec<_> = self.of(session).map(|task| task.id).collect();
        let cancel = |task| Task { state: TaskState::Cancelled, reason: None, ..task };
        let gone: Vec<_> = ids.into_iter().filter_map(|id| self.remove(id)).map(cancel).collect();
        gone.iter().for_each(|task| self.tell_dependants(task, journal));
    }
}

fn remove_from<K: Hash + Eq, V: Ord>(sets: &mut HashMap<K, BTreeSet<V>>, key: K, value: &V) {
    if sets.get_mut(&key).is_some_and(|set| set.remove(value) && set.is_empty()) {
        sets.remove(&key);
    }
}

fn save(task: &Task, journal: &mut Journal) {
    journal.write(Write::Task(Box::new(task.clone())));
    journal.push(Topic::Board, Update::Task(Box::new(task.abridged())));
}

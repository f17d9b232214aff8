//! A board's tasks, kept in order as they change, so that a frame costs the same however many are queued.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::model::{Rank, SessionId, Task, TaskId};

/// Ended tasks stay in the queue's view for a while, to be looked at and retried.
const ENDED_KEPT: usize = 50;

#[derive(Default)]
pub struct Tasks {
    all: HashMap<TaskId, Box<Task>>,
    open: Queue,
    by_session: HashMap<SessionId, Queue>,
    /// The latest first.
    ended: VecDeque<TaskId>,
}

#[derive(Default)]
struct Queue(BTreeSet<Rank>);

impl Queue {
    fn running(&self) -> impl Iterator<Item = TaskId> {
        self.0.range(..Rank::FIRST_QUEUED).map(|rank| rank.task)
    }

    fn queued(&self) -> impl Iterator<Item = TaskId> {
        self.0.range(Rank::FIRST_QUEUED..).map(|rank| rank.task)
    }

    fn count_queued(&self) -> usize {
        self.0.len() - self.running().count()
    }
}

impl Tasks {
    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn insert(&mut self, task: Box<Task>) {
        self.remove(task.id);
        if task.state.has_ended() {
            self.ended.push_front(task.id);
        } else {
            self.open.0.insert(task.rank());
            self.by_session.entry(task.session).or_default().0.insert(task.rank());
        }
        self.all.insert(task.id, task);
        for old in self.ended.drain(ENDED_KEPT.min(self.ended.len())..) {
            self.all.remove(&old);
        }
    }

    fn remove(&mut self, id: TaskId) {
        let Some(task) = self.all.remove(&id) else { return };
        self.ended.retain(|ended| *ended != id);
        for queue in self.by_session.get_mut(&task.session).into_iter().chain([&mut self.open]) {
            queue.0.remove(&task.rank());
        }
    }

    pub fn remove_session(&mut self, session: SessionId) {
        let ended = self.ended.iter().map(|id| &self[*id]).filter(|task| task.session == session);
        for id in Vec::from_iter(self.open_of(session).chain(ended).map(|task| task.id)) {
            self.remove(id);
        }
        self.by_session.remove(&session);
    }

    pub fn running(&self) -> impl Iterator<Item = TaskId> {
        self.open.running()
    }

    pub fn queued(&self) -> impl Iterator<Item = TaskId> {
        self.open.queued()
    }

    pub fn ended(&self) -> impl Iterator<Item = TaskId> {
        self.ended.iter().copied()
    }

    /// Running, then queued, then ended.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.running().chain(self.queued()).chain(self.ended()).map(|id| &self[id])
    }

    pub fn count_queued(&self) -> usize {
        self.open.count_queued()
    }

    pub fn open_of(&self, session: SessionId) -> impl Iterator<Item = &Task> {
        self.by_session.get(&session).into_iter().flat_map(|queue| &queue.0).map(|rank| &self[rank.task])
    }

    pub fn queued_of(&self, session: SessionId) -> impl Iterator<Item = &Task> {
        self.by_session.get(&session).into_iter().flat_map(Queue::queued).map(|id| &self[id])
    }

    pub fn count_queued_of(&self, session: SessionId) -> usize {
        self.by_session.get(&session).map_or(0, Queue::count_queued)
    }
}

impl std::ops::Index<TaskId> for Tasks {
    type Output = Task;

    fn index(&self, id: TaskId) -> &Task {
        &self.all[&id]
    }
}

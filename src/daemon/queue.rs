//! The tasks that have not ended, and the order in which they start.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::journal::{Journal, Origin};
use crate::{
    model::{Actor, EventBody, Outcome, Prompt, Sequel, SessionId, Task, TaskId, TaskState, TurnId, limits},
    protocol::{Movement, Topic, Update},
    store::Write,
};

/// Where a new task goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Front,
    Back,
    /// At the front, but behind the session's earlier steering.
    Steer,
    /// At the front, to carry on with that task.
    Resuming(TaskId),
}

pub struct Queue {
    open: HashMap<TaskId, Task>,
    /// The queued ones, by position.
    order: BTreeMap<i64, TaskId>,
    last_id: TaskId,
}

impl Queue {
    pub fn new(saved: Vec<Task>, last_id: TaskId) -> Self {
        let queued = saved.iter().filter(|task| task.state == TaskState::Queued);
        let order = queued.map(|task| (task.position, task.id)).collect();
        Self { open: saved.into_iter().map(|task| (task.id, task)).collect(), order, last_id }
    }

    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.open.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.open.values()
    }

    /// The first queued task of each session, in order.
    pub fn heads(&self) -> impl Iterator<Item = &Task> {
        let mut seen = HashSet::new();
        self.order.values().map(|id| &self.open[id]).filter(move |task| seen.insert(task.session))
    }

    fn front(&self) -> i64 {
        self.order.keys().next().map_or(0, |first| first - 1)
    }

    fn back(&self) -> i64 {
        self.order.keys().next_back().map_or(0, |last| last + 1)
    }

    pub fn add(
        &mut self,
        session: SessionId,
        prompt: Prompt,
        place: Placement,
        journal: &mut Journal,
    ) -> TaskId {
        let is_steering = |id: &TaskId| self.open[id].session == session && self.open[id].steer;
        let earlier_steering = match place {
            Placement::Steer => self.order.values().copied().filter(is_steering).collect(),
            _ => Vec::new(),
        };
        let task = Task {
            id: self.last_id.advance(),
            session,
            prompt,
            state: TaskState::Queued,
            reason: None,
            position: if place == Placement::Back { self.back() } else { self.front() },
            delivered: false,
            steer: place == Placement::Steer,
            resumes: if let Placement::Resuming(cut) = place { Some(cut) } else { None },
            sequel: None,
            created_at: Timestamp::now(),
            ended_at: None,
        };
        save(&task, journal);
        self.order.insert(task.position, task.id);
        self.open.insert(task.id, task);
        for id in earlier_steering.into_iter().rev() {
            let front = self.front();
            self.change(id, journal, |task| task.position = front);
        }
        self.last_id
    }

    fn change(&mut self, id: TaskId, journal: &mut Journal, edit: impl FnOnce(&mut Task)) {
        let Some(task) = self.open.get_mut(&id) else { return };
        // During a swap, two tasks hold one position for a moment.
        if self.order.get(&task.position) == Some(&id) {
            self.order.remove(&task.position);
        }
        edit(task);
        if task.state == TaskState::Queued {
            self.order.insert(task.position, id);
        }
        save(task, journal);
    }

    pub fn set_sequel(&mut self, id: TaskId, sequel: Option<Sequel>, journal: &mut Journal) {
        if sequel.is_some() {
            self.change(id, journal, |task| task.sequel = sequel);
        }
    }

    pub fn start(&mut self, id: TaskId, journal: &mut Journal) {
        self.change(id, journal, |task| task.state = TaskState::Running);
    }

    pub fn mark_delivered(&mut self, id: TaskId, journal: &mut Journal) {
        if self.get(id).is_some_and(|task| !task.delivered) {
            self.change(id, journal, |task| task.delivered = true);
        }
    }

    pub fn finish(&mut self, id: TaskId, turn: Option<TurnId>, outcome: &Outcome, journal: &mut Journal) {
        let (state, reason) = (outcome.task_state(), outcome.problem().map(|problem| problem.reason));
        self.change(id, journal, |task| {
            (task.state, task.reason, task.ended_at) = (state, reason, Some(Timestamp::now()))
        });
        let Some(task) = self.open.remove(&id) else { return };
        tracing::info!(task = %id, session = %task.session, %state, ?reason, "task ended");
        let origin = Origin { session: task.session, turn, task: Some(id) };
        journal.record(origin, Actor::Pilothouse, EventBody::TaskEnded { state, reason });
    }

    fn queued(&self, id: TaskId, verb: &str) -> Result<&Task> {
        let task = self.get(id).filter(|task| task.state == TaskState::Queued);
        task.with_context(|| format!("task {id} is not queued, and only a queued task can be {verb}"))
    }

    pub fn edit(&mut self, id: TaskId, text: &str, journal: &mut Journal) -> Result<()> {
        self.queued(id, "edited")?;
        limits::check_prompt(text)?;
        self.change(id, journal, |task| task.prompt.text = text.into());
        Ok(())
    }

    pub fn shift(&mut self, id: TaskId, movement: Movement, journal: &mut Journal) -> Result<()> {
        let from = self.queued(id, "moved")?.position;
        let neighbour = match movement {
            Movement::Up => self.order.range(..from).next_back(),
            Movement::Down => self.order.range(from + 1..).next(),
            Movement::First | Movement::Last => None,
        };
        let to = match (movement, neighbour.map(|(&position, &other)| (position, other))) {
            (Movement::First, _) => self.front(),
            (Movement::Last, _) => self.back(),
            (_, None) => return Ok(()),
            (_, Some((position, other))) => {
                self.change(other, journal, |task| task.position = from);
                position
            }
        };
        self.change(id, journal, |task| task.position = to);
        Ok(())
    }

    pub fn check_empty(&self, session: SessionId) -> Result<()> {
        ensure!(
            self.iter().all(|task| task.session != session),
            "it has tasks that have not ended; cancel them first"
        );
        Ok(())
    }

    /// For a session that is removed; its rows go with it.
    pub fn forget(&mut self, session: SessionId) {
        self.open.retain(|_, task| task.session != session);
        self.order.retain(|_, id| self.open.contains_key(id));
    }
}

fn save(task: &Task, journal: &mut Journal) {
    journal.write(Write::Task(task.clone()));
    journal.push(Topic::Board, Update::Task(task.abridged()));
}

//! Tasks that wait for tasks: what holds them, and which orders could never run.

use std::{
    collections::{HashMap, VecDeque},
    ops::Bound::{Excluded, Unbounded},
};

use anyhow::{Result, bail};

use super::{Queue, save};
use crate::{
    daemon::journal::Journal,
    model::{Problem, Reason, Task, TaskId, TaskState},
};

/// The message about a longer cycle shows only its two ends.
const TOLD_STEPS: usize = 8;

/// The tasks that one is to wait for, as they stand now.
#[derive(Default)]
pub struct Parents(pub Vec<Task>);

/// Says how a task ended without being done, in words that follow its id.
pub(super) fn how_it_ended(task: &Task) -> String {
    match (task.state, task.reason) {
        (TaskState::Failed, Some(reason)) => format!("has failed ({reason})"),
        (state, _) => format!("was {state}"),
    }
}

impl Queue {
    pub fn is_waited_for(&self, id: TaskId) -> bool {
        self.dependants.contains_key(&id)
    }

    fn dependants_of(&self, id: TaskId) -> Vec<TaskId> {
        self.dependants.get(&id).into_iter().flatten().copied().collect()
    }

    /// Takes in a draft, or a queued task with changes. Whatever waits for one of `replaced` waits for it instead.
    pub fn admit(
        &mut self,
        mut task: Task,
        parents: &Parents,
        replaced: &[TaskId],
        journal: &mut Journal,
    ) -> Result<TaskId> {
        let unmet = || parents.0.iter().filter(|parent| parent.state != TaskState::Done);
        task.waits_for = unmet().map(|parent| parent.id).collect();
        self.failed_parents.extend(
            unmet().filter(|parent| parent.state.has_ended()).map(|parent| (parent.id, how_it_ended(parent))),
        );
        let id = task.id;
        let mut dependants = Vec::from_iter(replaced.iter().flat_map(|old| self.dependants_of(*old)));
        dependants.sort_unstable();
        dependants.dedup();
        let turn_to_it = |successor: TaskId| {
            let mut successor = self.open[&successor].clone();
            for list in [&mut successor.options.after, &mut successor.waits_for] {
                list.retain(|parent| !replaced.contains(parent) && *parent != id);
                list.push(id);
            }
            successor
        };
        let dependants =
            dependants.into_iter().filter(|successor| *successor != id).map(turn_to_it).collect();
        self.rearrange(task, dependants, journal)?;
        self.last_id = self.last_id.max(id);
        Ok(id)
    }

    /// Like [`Self::admit`], and the ended tasks record their successor, for tasks that later wait for them.
    pub fn succeed(
        &mut self,
        task: Task,
        parents: &Parents,
        ended: Vec<Task>,
        journal: &mut Journal,
    ) -> Result<TaskId> {
        let successor =
            self.admit(task, parents, &Vec::from_iter(ended.iter().map(|old| old.id)), journal)?;
        ended
            .into_iter()
            .filter(|old| old.state != TaskState::Done)
            .for_each(|old| save(&Task { successor: Some(successor), ..old }, journal));
        Ok(successor)
    }

    /// Steering that a turn has missed is a part of its task: it is checked too, and the chain waits for it.
    pub fn take_over_from(&mut self, steering: TaskId, running: TaskId, journal: &mut Journal) -> Result<()> {
        let mut task = self.queued(steering, "checked")?;
        let own = &self.open[&running];
        (task.options.check, task.options.check_rounds) =
            (own.options.check.clone(), own.options.check_rounds);
        let ahead =
            Vec::from_iter(self.of(task.session).map(|task| task.id).take_while(|id| *id != steering));
        self.admit(task, &Parents::default(), &ahead, journal).map(drop)
    }

    pub fn set_parents(&mut self, id: TaskId, parents: &Parents, journal: &mut Journal) -> Result<()> {
        let mut task = self.queued(id, "made to wait")?;
        task.options.after = parents.0.iter().map(|parent| parent.id).collect();
        self.admit(task, parents, &[], journal).map(drop)
    }

    /// Changes nothing if `task` would end up waiting for itself.
    pub(super) fn rearrange(&mut self, task: Task, others: Vec<Task>, journal: &mut Journal) -> Result<()> {
        let ids: Vec<_> = [&task].into_iter().chain(&others).map(|task| task.id).collect();
        let before: Vec<_> = ids.iter().filter_map(|id| self.remove(*id)).collect();
        [task].into_iter().chain(others).for_each(|task| self.insert(task));
        if let Some(steps) = self.cycle_through(ids[0]) {
            ids.iter().for_each(|id| drop(self.remove(*id)));
            before.into_iter().for_each(|task| self.insert(task));
            bail!("that would make a cycle, in which no task could start: {steps}");
        }
        ids.iter().for_each(|id| save(&self.open[id], journal));
        self.spread_holds(ids, journal);
        Ok(())
    }

    /// Describes the cycle through `start`, if any. It searches dependants, so a task at the end of the queue costs
    /// nothing.
    fn cycle_through(&self, start: TaskId) -> Option<String> {
        let mut waits_on = HashMap::new();
        let mut pending = VecDeque::from([start]);
        while !waits_on.contains_key(&start) {
            let task = &self.open[&pending.pop_front()?];
            let behind = self.lanes[&task.session].range((Excluded(task.rank()), Unbounded)).next();
            for follower in self.dependants_of(task.id).into_iter().chain(behind.map(|rank| rank.task)) {
                waits_on.entry(follower).or_insert_with(|| {
                    pending.push_back(follower);
                    task.id
                });
            }
        }
        let tell = |id: TaskId| match (&self.open[&id], waits_on[&id]) {
            (task, other) if task.waits_for.contains(&other) => format!("{id} waits for {other}"),
            (task, other) => format!("{id} is behind {other} in the queue of {}", task.session),
        };
        let round = std::iter::successors(Some(start), |id| Some(waits_on[id]).filter(|next| *next != start));
        let mut steps: Vec<_> = round.map(tell).collect();
        if steps.len() > TOLD_STEPS {
            steps.splice(TOLD_STEPS / 2..steps.len() - TOLD_STEPS / 2, ["and so on".to_owned()]);
        }
        Some(steps.join(", "))
    }

    pub(super) fn tell_dependants(&mut self, ended: &Task, journal: &mut Journal) {
        let dependants = self.dependants_of(ended.id);
        if ended.state == TaskState::Done {
            for id in &dependants {
                self.change(*id, journal, |task| task.waits_for.retain(|parent| *parent != ended.id));
            }
        } else {
            self.failed_parents.insert(ended.id, how_it_ended(ended));
        }
        self.spread_holds(dependants, journal);
    }

    fn spread_holds(&mut self, changed: Vec<TaskId>, journal: &mut Journal) {
        let mut pending = VecDeque::from(changed);
        while let Some(id) = pending.pop_front() {
            let task = &self.open[&id];
            let root =
                task.waits_for.iter().find_map(|id| self.get(*id).map_or(Some(*id), |parent| parent.held_by));
            if root == task.held_by {
                continue;
            }
            let problem = root.map(|root| {
                let how_it_ended = self.failed_parents.get(&root).map_or("was removed", String::as_str);
                let step = format!("`pilothouse task retry {root}` lets the chain go on, and `pilothouse task after {id}` lets it wait for nothing.");
                Problem::new(Reason::Dependency, format!("{id} comes after {root}, which {how_it_ended}.\n{step}"))
            });
            self.change(id, journal, |task| {
                task.clear_hold();
                task.held_by = root;
                problem.into_iter().for_each(|problem| task.hold(problem, None));
            });
            pending.extend(self.dependants_of(id));
        }
        self.failed_parents.retain(|id, _| self.dependants.contains_key(id));
    }
}

//! The schedules, and their runs.

mod requests;
mod runs;
mod times;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use super::{
    context::{Area, Context, Notification},
    journal::Journal,
};
use crate::{
    model::{Environment, ScheduleId, Sentence, check_name, limits},
    protocol::{Recipient, Schedule, Topic, Update},
    store::{Db, StoredEnvironment, Write},
};

pub use self::requests::admit;

/// Leaves room for the number of a run in the name of its session.
const LONGEST_NAME: usize = 32;

pub struct Entry {
    pub schedule: Schedule,
    /// Holds secrets, so it lives in memory only. None after a restart.
    pub shell: Option<Arc<Environment>>,
    /// A run is being prepared. Its time moves on only in the commit that queues it.
    pub is_firing: bool,
}

pub struct Schedules {
    entries: BTreeMap<ScheduleId, Entry>,
    pub last_id: ScheduleId,
}

impl Schedules {
    pub fn restore(db: &Db) -> Result<Self> {
        let entry = |schedule: Schedule| (schedule.id, Entry { schedule, shell: None, is_firing: false });
        Ok(Self {
            entries: db.schedules()?.into_iter().map(entry).collect(),
            last_id: db.counters()?.schedule,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Schedule> {
        self.entries.values().map(|entry| &entry.schedule)
    }

    pub fn get(&self, id: ScheduleId) -> Option<&Schedule> {
        self.entries.get(&id).map(|entry| &entry.schedule)
    }

    pub fn entry(&mut self, id: ScheduleId) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    pub fn find(&self, wanted: &str) -> Result<&Schedule> {
        let found = self
            .iter()
            .find(|schedule| wanted.parse().is_ok_and(|id| schedule.id == id) || schedule.name == wanted);
        found.with_context(|| {
            Sentence::hint(format!("there is no schedule {wanted:?}"), "schedule list", "shows them")
        })
    }

    /// `wanted` if it can be had, or without it, one from `stem`.
    pub fn name(&self, wanted: Option<&String>, stem: &str) -> Result<String> {
        ensure!(
            self.entries.len() < limits::SCHEDULES,
            "there can be at most {} schedules",
            limits::SCHEDULES
        );
        let is_free = |name: &String| self.find(name).is_err() && name.parse::<ScheduleId>().is_err();
        let Some(name) = wanted else {
            let mut names =
                [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
            return Ok(names.find(is_free).unwrap_or_default());
        };
        check_name(name).context("a schedule's name is also that of its sessions")?;
        ensure!(
            name.chars().count() <= LONGEST_NAME,
            "a schedule's name has at most {LONGEST_NAME} characters"
        );
        ensure!(is_free(name), "the name {name} is taken, or looks like a schedule's id; choose another");
        Ok(name.clone())
    }

    pub fn add(&mut self, schedule: Schedule, journal: &mut Journal) {
        save(&schedule, journal);
        self.entries.insert(schedule.id, Entry { schedule, shell: None, is_firing: false });
    }

    pub fn change(&mut self, id: ScheduleId, journal: &mut Journal, edit: impl FnOnce(&mut Schedule)) {
        if let Some(Entry { schedule, .. }) = self.entry(id) {
            edit(schedule);
            save(schedule, journal);
        }
    }

    fn change_all(&mut self, journal: &mut Journal, edit: impl Fn(&mut Schedule)) {
        for Entry { schedule, .. } in self.entries.values_mut() {
            let before = schedule.clone();
            edit(schedule);
            if *schedule != before {
                save(schedule, journal);
            }
        }
    }

    pub fn set_shell(
        &mut self,
        id: ScheduleId,
        shell: Arc<Environment>,
        storable: StoredEnvironment,
        journal: &mut Journal,
    ) {
        self.entry(id).into_iter().for_each(|entry| entry.shell = Some(shell.clone()));
        journal.write(Write::ScheduleEnvironment(id, storable));
    }

    pub fn remove(&mut self, id: ScheduleId, journal: &mut Journal) {
        self.entries.remove(&id);
        journal.write(Write::RemoveSchedule(id));
        journal.push(Topic::Board, Update::ScheduleRemoved(id));
    }

    pub fn times(&self) -> impl Iterator<Item = (Timestamp, ScheduleId)> {
        self.entries
            .iter()
            .filter(|(_, entry)| !entry.is_firing)
            .filter_map(|(id, entry)| Some((entry.schedule.next_at?, *id)))
    }
}

impl Area for Schedules {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Tick(now) => runs::start_due(self, cx, *now),
            Notification::TaskEnded { task: Some(task), .. } => runs::end(self, cx, task),
            Notification::SessionRemoved(id) => runs::lose_session(self, cx, *id),
            Notification::ProfileRenamed { from, to } => self.change_all(&mut cx.journal, |schedule| {
                if let Recipient::NewSession(new) = &mut schedule.to
                    && new.profile.as_ref() == Some(from)
                {
                    new.profile = Some(to.clone());
                }
            }),
            Notification::ProjectMoved(moved) => self.change_all(&mut cx.journal, |schedule| {
                if let Recipient::NewSession(new) = &mut schedule.to {
                    new.cwd = moved.of(&new.cwd);
                }
            }),
            _ => {}
        }
        Ok(())
    }

    fn board(&self, _: &Context) -> Vec<Update> {
        self.iter().map(|schedule| Update::Schedule(Box::new(schedule.abridged()))).collect()
    }

    fn alarm(&self) -> Option<Timestamp> {
        self.times().map(|(at, _)| at).min()
    }
}

fn save(schedule: &Schedule, journal: &mut Journal) {
    journal.write(Write::Schedule(Box::new(schedule.clone())));
    journal.push(Topic::Board, Update::Schedule(Box::new(schedule.abridged())));
}

//! The schedules, and all that a run of one needs before it can be queued.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::{
    call::Opening,
    chat,
    connection::Door,
    intake,
    journal::{Journal, Reader},
    opening,
};
use crate::{
    config::{Config, Paths},
    model::{Environment, SandboxLevel, ScheduleId, chat::Channel, check_name, limits},
    profile,
    protocol::{NewSchedule, NewSession, Recipient, Schedule, Topic, Update},
    store::{StoredEnvironment, Write},
};

/// Leaves room for the number of a run in the name of its session.
const LONGEST_NAME: usize = 32;

/// A new schedule, with what was left open decided.
pub struct Plan {
    pub wish: NewSchedule,
    pub config: Arc<Config>,
    /// The first run's, which shows that one can start.
    pub opening: Option<Opening>,
    pub warnings: Vec<String>,
}

pub async fn plan(mut wish: NewSchedule, door: &Door) -> Result<Plan> {
    limits::check_prompt(&wish.prompt)?;
    wish.terms.check_limits()?;
    if let Some(thread) = &wish.report {
        ensure!(thread.channel != Channel::Http, "the HTTP channel sends nothing; follow its events instead");
        chat::requests::check_known(thread, door).await?;
    }
    ensure!(wish.terms.after.is_empty(), "a schedule's runs cannot wait for a task");
    let (config, mut warnings, mut first) = (intake::load(&door.paths).await?, Vec::new(), None);
    if let Recipient::NewSession(session) = &mut wish.to {
        let shell = Arc::new(wish.environment.clone());
        let opening =
            opening::decide(session.clone(), &config, &shell, &door.paths, &door.reader, &mut warnings)
                .await?;
        // With nobody watching, a run must not go to another agent, or do without its sandbox.
        let (profile, sandbox) =
            (Some(opening.entry.name.clone()), Some(opening.sandbox).filter(|level| level.contains()));
        *session = NewSession {
            profile,
            sandbox: session.sandbox.or(sandbox),
            cwd: opening.place.cwd.clone(),
            trust: None,
            ..session.clone()
        };
        first = Some(opening);
    }
    Ok(Plan { wish, config, opening: first, warnings })
}

/// A run into a new session, ready to be queued.
pub struct Prepared {
    pub opening: Opening,
    pub config: Arc<Config>,
    pub shell: Arc<Environment>,
    /// The variables that were lost with a restart.
    pub missing: Vec<String>,
}

pub async fn prepare(
    id: ScheduleId,
    wish: NewSession,
    shell: Option<Arc<Environment>>,
    paths: Paths,
    reader: Reader,
) -> Result<Prepared> {
    let config = intake::load(&paths).await?;
    let (shell, missing) = match shell {
        Some(shell) => (shell, Vec::new()),
        None => {
            let stored = reader.read(move |db| db.schedule_environment(id)).await?;
            let (config, paths, name) =
                (config.clone(), paths.clone(), wish.profile.clone().unwrap_or_default());
            let entry = spawn_blocking(move || config.profile(&paths, &name)).await??;
            let (shell, missing) = profile::restore(
                &entry.spec(wish.sandbox.unwrap_or(SandboxLevel::Off)),
                stored,
                Environment::current(),
            );
            (Arc::new(shell), missing)
        }
    };
    let opening = opening::decide(wish, &config, &shell, &paths, &reader, &mut Vec::new()).await?;
    Ok(Prepared { opening, config, shell, missing })
}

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
    pub fn new(saved: Vec<Schedule>, last_id: ScheduleId) -> Self {
        let entry = |schedule: Schedule| (schedule.id, Entry { schedule, shell: None, is_firing: false });
        Self { entries: saved.into_iter().map(entry).collect(), last_id }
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
            format!("there is no schedule {wanted:?}; `pilothouse schedule list` shows them")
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

fn save(schedule: &Schedule, journal: &mut Journal) {
    journal.write(Write::Schedule(Box::new(schedule.clone())));
    journal.push(Topic::Board, Update::Schedule(Box::new(schedule.abridged())));
}

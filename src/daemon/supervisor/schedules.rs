//! Keeps schedules, and queues their runs when their time comes.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::{Handled, Supervisor};
use crate::{
    daemon::{
        chat::words::defuse,
        chores::Finished,
        launch::lacking,
        queue::{Parents, Placement},
        schedules::{self, Plan, Prepared},
    },
    model::{
        Actor, Alert, AlertKind, Environment, Prompt, SandboxLevel, ScheduleId, SessionId, SessionState,
        Task, TaskState, limits, name_from_prompt, text,
    },
    profile::Profile,
    protocol::{
        Missed, NewSession, Recipient, Reply, RunResult, Schedule, ScheduleEdit, ScheduleOp, ScheduledRun,
        Submitted,
    },
};

/// A run that is no later than this is not missed.
const GRACE: SignedDuration = SignedDuration::from_mins(5);
/// What an agent answers to stay silent.
const NOTHING: &str = "NOTHING_TO_REPORT";

pub fn preface() -> String {
    format!(
        "This is a scheduled run, and the user may be away. If it finds nothing that they need to know, answer with {NOTHING} alone."
    )
}

/// Any other word may be a finding.
pub fn is_silence(said: Option<&str>) -> bool {
    said.is_none_or(|said| {
        ["", NOTHING].contains(&said.trim_matches(|sign: char| sign.is_whitespace() || "*`.".contains(sign)))
    })
}

fn without_task(result: RunResult, detail: String) -> Option<ScheduledRun> {
    Some(ScheduledRun { at: Timestamp::now(), result, session: None, task: None, detail: Some(detail) })
}

fn next_time(schedule: &Schedule, after: Timestamp) -> Option<Timestamp> {
    let next = schedule.timing.next(after, schedule.created_at, &schedule.zone);
    next.inspect_err(|error| tracing::error!(schedule = %schedule.id, %error, "cannot tell its next time"))
        .ok()?
}

/// Past all times that have come. A clock that is set back brings none of them again.
fn move_on(schedule: &mut Schedule) {
    let now = Timestamp::now();
    if schedule.next_at.is_some_and(|at| at <= now) {
        schedule.next_at = next_time(schedule, now);
    }
}

fn edited(mut schedule: Schedule, edit: &ScheduleEdit) -> Result<Schedule> {
    let ScheduleEdit { timing, zone, missed, prompt } = edit.clone();
    if timing.is_some() || zone.is_some() {
        let now = Timestamp::now();
        (schedule.timing, schedule.zone) = (timing.unwrap_or(schedule.timing), zone.unwrap_or(schedule.zone));
        schedule.timing.first(now, &schedule.zone)?;
        schedule.next_at = next_time(&schedule, now).filter(|_| !schedule.paused);
    }
    if let Some(prompt) = prompt {
        limits::check_prompt(&prompt)?;
        schedule.prompt = prompt.into();
    }
    Ok(Schedule { missed: missed.unwrap_or(schedule.missed), ..schedule })
}

impl Supervisor {
    pub(super) fn add_schedule(
        &mut self,
        Plan { wish, config, opening, warnings }: &mut Plan,
    ) -> Result<Handled> {
        self.config = config.clone();
        let (now, name) =
            (Timestamp::now(), self.schedules.name(wish.name.as_ref(), &name_from_prompt(&wish.prompt))?);
        let next_at = Some(wish.timing.first(now, &wish.zone)?);
        let to = match &wish.to {
            Recipient::Session(session) => Recipient::Session(self.sessions.find(session)?),
            Recipient::NewSession(session) => Recipient::NewSession(session.clone()),
        };
        let schedule = Schedule {
            id: self.schedules.last_id.advance(),
            name,
            timing: wish.timing.clone(),
            zone: wish.zone.clone(),
            missed: wish.missed,
            to,
            prompt: wish.prompt.as_str().into(),
            terms: wish.terms.clone(),
            report: wish.report.clone(),
            paused: false,
            next_at,
            runs: 0,
            last_run: None,
            last_skip: None,
            created_at: now,
        };
        self.schedules.add(schedule.clone(), &mut self.journal);
        self.keep_shell(&schedule, &wish.environment);
        if let Some(opening) = opening
            && let Some(trusted) = opening.wish.trust
        {
            self.trust(opening.project(), trusted);
        }
        Ok(Handled::Reply(Reply::Scheduled(Box::new(schedule.abridged()), std::mem::take(warnings))))
    }

    /// A session that exists has variables of its own.
    fn keep_shell(&mut self, schedule: &Schedule, shell: &Environment) {
        if let Recipient::NewSession(NewSession { profile: Some(name), sandbox, .. }) = &schedule.to
            && let Ok(entry) = self.config.profile(&self.paths, name)
        {
            let profile = Profile {
                spec: entry.spec(sandbox.unwrap_or(SandboxLevel::Off)),
                shell: Arc::new(shell.clone()),
            };
            self.schedules.set_shell(
                schedule.id,
                profile.shell.clone(),
                profile.storable(),
                &mut self.journal,
            );
        }
    }

    pub(super) fn on_schedule(&mut self, op: &ScheduleOp) -> Result<Handled> {
        let (ScheduleOp::Show(name)
        | ScheduleOp::Edit(name, _)
        | ScheduleOp::Pause(name)
        | ScheduleOp::Resume(name, _)
        | ScheduleOp::Run(name)
        | ScheduleOp::Remove(name)) = op
        else {
            return Ok(Handled::Reply(Reply::Schedules(
                self.schedules.iter().map(Schedule::abridged).collect(),
            )));
        };
        let schedule = self.schedules.find(name)?.clone();
        let (id, name) = (schedule.id, &schedule.name);
        Ok(Handled::done(match op {
            ScheduleOp::Edit(_, edit) => {
                let edited = edited(schedule.clone(), edit)?;
                let next = edited.next_at.map_or_else(|| edited.next(), text::minute);
                self.schedules.change(id, &mut self.journal, |schedule| *schedule = edited);
                format!("Changed {name}; next run: {next}")
            }
            ScheduleOp::Pause(_) => {
                self.schedules.change(id, &mut self.journal, |schedule| {
                    (schedule.paused, schedule.next_at) = (true, None)
                });
                format!("Paused {name}")
            }
            ScheduleOp::Resume(_, shell) => {
                if let Recipient::Session(session) = schedule.to {
                    self.sessions
                        .find(&session.into())
                        .with_context(|| format!("the runs of {name} have nowhere to go"))?;
                }
                let next_at = schedule.next_at.or_else(|| next_time(&schedule, Timestamp::now()));
                let at = next_at.with_context(|| {
                    format!("the time of {name} has passed; `pilothouse schedule run {id}` runs it now")
                })?;
                self.keep_shell(&schedule, shell);
                self.schedules.change(id, &mut self.journal, |schedule| {
                    (schedule.paused, schedule.next_at) = (false, next_at)
                });
                format!("Resumed {name}; next run: {}", text::minute(at))
            }
            ScheduleOp::Run(_) => match self.overlap(id) {
                Some(overlap) => bail!("{overlap}, and runs never overlap"),
                None => return self.fire(&schedule),
            },
            ScheduleOp::Remove(_) => {
                self.schedules.remove(id, &mut self.journal);
                format!("Removed {name}; its sessions stay")
            }
            ScheduleOp::Show(_) | ScheduleOp::List | ScheduleOp::Add(_) => {
                return Ok(Handled::Reply(Reply::Schedule(Box::new(schedule))));
            }
        }))
    }

    pub(super) fn overlap(&mut self, id: ScheduleId) -> Option<String> {
        let open = self.queue.iter().find(|task| task.schedule == Some(id));
        let open = open.map(|task| format!("its run {} has not ended", task.id));
        open.or(self.schedules.entry(id)?.is_firing.then(|| "a run of it is starting".to_owned()))
    }

    pub(super) fn run_due_schedules(&mut self, now: Timestamp) {
        for (due, id) in Vec::from_iter(self.schedules.times().filter(|(at, _)| *at <= now)) {
            let Some(schedule) = self.schedules.entry(id).map(|entry| entry.schedule.clone()) else {
                continue;
            };
            let is_missed = schedule.missed == Missed::Skip
                && next_time(&schedule, now - GRACE).is_none_or(|latest| latest > now);
            let skip = match self.overlap(id) {
                Some(overlap) => without_task(RunResult::Skipped, overlap),
                None if is_missed => {
                    without_task(RunResult::Missed, format!("it was due at {}", text::minute(due)))
                }
                None => None,
            };
            if skip.is_some() {
                self.schedules.change(id, &mut self.journal, |schedule| {
                    schedule.last_skip = skip;
                    move_on(schedule);
                });
            } else if let Ok(Handled::Chore(sessions, work)) = self.fire(&schedule) {
                self.chores.start(sessions, None, work);
            }
            self.should_schedule = true;
        }
    }

    fn fire(&mut self, schedule: &Schedule) -> Result<Handled> {
        let (id, paths, reader) = (schedule.id, self.paths.clone(), self.journal.reader());
        let wish = match &schedule.to {
            Recipient::NewSession(wish) => wish.clone(),
            Recipient::Session(session) => {
                let session = self.sessions.find(&(*session).into());
                session.iter().for_each(|session| self.clear_the_way(schedule, *session));
                return self.queue_run(schedule, session).map(Handled::Reply);
            }
        };
        let entry = self.schedules.entry(id).context("the schedule is gone")?;
        entry.is_firing = true;
        let (shell, runtime) = (entry.shell.clone(), tokio::runtime::Handle::current());
        let work = move || {
            Ok(Finished::Fired(
                id,
                runtime.block_on(schedules::prepare(id, wish, shell, paths, reader)).map(Box::new),
            ))
        };
        Ok(Handled::Chore(Vec::new(), Box::new(work)))
    }

    /// One bad run must not end a schedule. A session that the operator has stopped stays so.
    fn clear_the_way(&mut self, schedule: &Schedule, id: SessionId) {
        let went_wrong = schedule
            .last_run
            .as_ref()
            .filter(|run| matches!(run.result, RunResult::Failed | RunResult::Interrupted));
        self.sessions.change(id, &mut self.journal, |session| {
            session.archived = false;
            if session.state.holds_queue()
                && session.reason.is_some()
                && went_wrong.is_some_and(|run| session.active_at <= run.at)
            {
                session.state = SessionState::Idle;
                session.set_problem(None);
            }
        });
    }

    pub(super) fn fired(&mut self, id: ScheduleId, prepared: Result<Box<Prepared>>) -> Result<Reply> {
        let entry = self.schedules.entry(id).context("the schedule was removed meanwhile")?;
        entry.is_firing = false;
        let schedule = entry.schedule.clone();
        let session = prepared.and_then(|prepared| {
            let Prepared { mut opening, config, shell, missing } = *prepared;
            self.config = config;
            opening.wish.name =
                Some(self.sessions.free_name(&format!("{}-{}", schedule.name, schedule.runs + 1)));
            let session = self.create_session(&opening, "")?;
            let warning = lacking(&missing, &format!("Run `pilothouse schedule resume {id}`"));
            warning
                .into_iter()
                .for_each(|warning| self.record_event(session, Actor::Pilothouse, None, warning));
            self.release(session, shell);
            Ok(session)
        });
        self.queue_run(&schedule, session)
    }

    fn queue_run(&mut self, schedule: &Schedule, session: Result<SessionId>) -> Result<Reply> {
        let since = self.journal.last_seq();
        let queued = session.and_then(|session| {
            let draft = self.queue.draft(session, Prompt::from(&*schedule.prompt));
            let mut task = Task { terms: schedule.terms.clone(), schedule: Some(schedule.id), ..draft };
            self.queue.place(&mut task, Placement::Back);
            Ok((session, self.queue.admit(task, &Parents::default(), &[], &mut self.journal)?))
        });
        self.schedules.change(schedule.id, &mut self.journal, |schedule| {
            schedule.runs += 1;
            schedule.last_run = match queued {
                Ok((session, task)) => Some(ScheduledRun {
                    at: Timestamp::now(),
                    result: RunResult::Started,
                    session: Some(session),
                    task: Some(task),
                    detail: None,
                }),
                Err(ref error) => without_task(RunResult::Failed, format!("{error:#}")),
            };
            move_on(schedule);
        });
        let (session, task) = queued.inspect_err(|error| {
            // The same failure at each of its times is told once.
            let cause = format!("{error:#}");
            if schedule.last_run.as_ref().is_none_or(|run| run.detail.as_ref() != Some(&cause)) {
                let text = format!("could not start: {}", text::one_line(&cause, 120));
                schedule
                    .report
                    .iter()
                    .for_each(|thread| self.post_to(thread, &defuse(&format!("{} {text}", schedule.name))));
                self.raise(Alert {
                    kind: AlertKind::Failed,
                    session: None,
                    name: schedule.name.clone(),
                    text,
                });
            }
        })?;
        let name = self.sessions[session].name.clone();
        Ok(Reply::Submitted(Submitted { session, name, task: Some(task), since, warnings: Vec::new() }))
    }

    /// Comes for each task that has ended, once its session has its new state.
    pub(super) fn end_run(&mut self, task: &Task) {
        let Some(id) = task.schedule else { return };
        let result = match task.state {
            TaskState::Done if task.silent => RunResult::Silent,
            TaskState::Done => RunResult::Done,
            TaskState::Failed => RunResult::Failed,
            TaskState::Interrupted => RunResult::Interrupted,
            _ => RunResult::Cancelled,
        };
        let run = ScheduledRun {
            at: Timestamp::now(),
            result,
            session: Some(task.session),
            task: Some(task.id),
            detail: None,
        };
        self.schedules.change(id, &mut self.journal, |schedule| schedule.last_run = Some(run));
        let has_own_session = self
            .schedules
            .entry(id)
            .is_some_and(|entry| matches!(entry.schedule.to, Recipient::NewSession(_)));
        if task.silent && has_own_session && self.queue.check_empty(task.session).is_ok() {
            self.archive(task.session);
        }
    }

    pub(super) fn rename_profile_of_schedules(&mut self, from: &String, to: &str) {
        let uses_it = |schedule: &&Schedule| matches!(&schedule.to, Recipient::NewSession(wish) if wish.profile.as_ref() == Some(from));
        for id in Vec::from_iter(self.schedules.iter().filter(uses_it).map(|schedule| schedule.id)) {
            self.schedules.change(id, &mut self.journal, |schedule| {
                if let Recipient::NewSession(wish) = &mut schedule.to {
                    wish.profile = Some(to.to_owned());
                }
            });
        }
    }

    /// For a session that is removed. Gives their names.
    pub(super) fn pause_schedules_of(&mut self, session: SessionId) -> Vec<String> {
        let own = self
            .schedules
            .iter()
            .filter(|schedule| schedule.to == Recipient::Session(session) && schedule.next_at.is_some());
        let (ids, names): (Vec<_>, _) = own.map(|schedule| (schedule.id, schedule.name.clone())).unzip();
        for id in ids {
            self.schedules
                .change(id, &mut self.journal, |schedule| (schedule.paused, schedule.next_at) = (true, None));
        }
        names
    }
}

//! What the operator does to schedules.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;

use super::{Schedules, runs, times};
use crate::{
    daemon::{
        context::{Context, Handled, Route, ServerContext},
        sessions,
        settings::opening::{self, ResolvedSession},
    },
    model::{Environment, SandboxLevel, Sentence, chat::Channel, limits, name_from_prompt, text},
    profile::Profile,
    protocol::{NewSchedule, NewSession, Recipient, Reply, Schedule, ScheduleOp},
};

pub async fn admit(op: ScheduleOp, server: &ServerContext) -> Result<Route> {
    Ok(match op {
        ScheduleOp::List => Route::once(|cx| {
            Ok(Handled::Reply(Reply::Schedules(
                cx.area::<Schedules>().iter().map(Schedule::abridged).collect(),
            )))
        }),
        ScheduleOp::Add(new) => {
            let plan = plan(*new, server).await?;
            Route::once(|cx| cx.with(|schedules, cx| add(schedules, cx, plan)))
        }
        ScheduleOp::Show(name) => {
            named(name, |_, _, schedule| Ok(Handled::Reply(Reply::Schedule(Box::new(schedule)))))
        }
        ScheduleOp::Edit(name, edit) => named(name, move |schedules, cx, schedule| {
            let edited = times::edited(schedule, &edit, Timestamp::now())?;
            let next = edited.next_at.map_or_else(|| edited.next(), text::minute);
            let sentence = format!("Changed {}; next run: {next}", edited.name);
            schedules.change(edited.id, &mut cx.journal, |schedule| *schedule = edited);
            Ok(Handled::done(sentence))
        }),
        ScheduleOp::Pause(name) => named(name, |schedules, cx, Schedule { id, name, .. }| {
            schedules
                .change(id, &mut cx.journal, |schedule| (schedule.paused, schedule.next_at) = (true, None));
            Ok(Handled::done(format!("Paused {name}")))
        }),
        ScheduleOp::Resume(name, shell) => {
            named(name, move |schedules, cx, schedule| resume(schedules, cx, &schedule, &shell))
        }
        ScheduleOp::Run(name) => {
            named(name, |schedules, cx, schedule| match runs::overlap(schedules, cx, schedule.id) {
                Some(overlap) => bail!("{overlap}, and runs never overlap"),
                None => runs::fire(schedules, cx, &schedule),
            })
        }
        ScheduleOp::Remove(name) => named(name, |schedules, cx, Schedule { id, name, .. }| {
            schedules.remove(id, &mut cx.journal);
            Ok(Handled::done(format!("Removed {name}; its sessions stay")))
        }),
    })
}

fn named(
    name: String,
    handle: impl FnOnce(&mut Schedules, &mut Context, Schedule) -> Result<Handled> + Send + 'static,
) -> Route {
    Route::once(move |cx| {
        cx.with(|schedules: &mut Schedules, cx| {
            let schedule = schedules.find(&name)?.clone();
            handle(schedules, cx, schedule)
        })
    })
}

/// A new schedule, with what was left open decided.
struct Plan {
    request: NewSchedule,
    /// The first run's, which shows that one can start.
    opening: Option<ResolvedSession>,
    warnings: Vec<String>,
}

async fn plan(mut request: NewSchedule, server: &ServerContext) -> Result<Plan> {
    limits::check_prompt(&request.prompt)?;
    request.options.check_limits()?;
    if let Some(thread) = &request.report {
        ensure!(thread.channel != Channel::Http, "the HTTP channel sends nothing; follow its events instead");
        let thread = thread.clone();
        server.reader.read(move |db| db.check_chat_thread(&thread)).await?;
    }
    ensure!(request.options.after.is_empty(), "a schedule's runs cannot wait for a task");
    let (config, mut warnings, mut first) = (server.settings.load().await?, Vec::new(), None);
    if let Recipient::NewSession(session) = &mut request.to {
        let shell = Arc::new(request.environment.clone());
        let opening = opening::decide(
            (**session).clone(),
            &config,
            &shell,
            &server.paths,
            &server.reader,
            &mut warnings,
        )
        .await?;
        // With nobody watching, a run must not go to another agent, or do without its sandbox.
        let (profile, sandbox) =
            (Some(opening.entry.name.clone()), Some(opening.sandbox).filter(|level| level.contains()));
        **session = NewSession {
            profile,
            sandbox: session.sandbox.or(sandbox),
            cwd: opening.place.cwd.clone(),
            trust: None,
            ..(**session).clone()
        };
        first = Some(opening);
    }
    Ok(Plan { request, opening: first, warnings })
}

fn add(
    schedules: &mut Schedules,
    cx: &mut Context,
    Plan { request, opening, warnings }: Plan,
) -> Result<Handled> {
    let (now, name) = (
        Timestamp::now(),
        schedules.name(
            request.name.as_ref(),
            &name_from_prompt(&cx.journal.masker().masked(request.prompt.clone())),
        )?,
    );
    let next_at = Some(request.timing.first(now, &request.zone)?);
    let to = match &request.to {
        Recipient::Session(session) => Recipient::Session(cx.sessions.find(session)?),
        Recipient::NewSession(session) => Recipient::NewSession(session.clone()),
    };
    let schedule = Schedule {
        id: schedules.last_id.advance(),
        name,
        timing: request.timing.clone(),
        zone: request.zone.clone(),
        missed: request.missed,
        to,
        prompt: request.prompt.as_str().into(),
        options: request.options.clone(),
        report: request.report.clone(),
        paused: false,
        next_at,
        runs: 0,
        last_run: None,
        last_skip: None,
        created_at: now,
    };
    schedules.add(schedule.clone(), &mut cx.journal);
    keep_shell(schedules, cx, &schedule, &request.environment);
    if let Some(opening) = opening
        && let Some(trusted) = opening.request.trust
    {
        sessions::trust(cx, opening.project(), trusted);
    }
    Ok(Handled::Reply(Reply::Scheduled(Box::new(schedule.abridged()), warnings)))
}

/// A session that exists has variables of its own.
fn keep_shell(schedules: &mut Schedules, cx: &mut Context, schedule: &Schedule, shell: &Environment) {
    if let Recipient::NewSession(new) = &schedule.to
        && let NewSession { profile: Some(name), sandbox, .. } = &**new
        && let Some(entry) = cx.profile(name)
    {
        let profile = Profile {
            spec: entry.spec(sandbox.unwrap_or(SandboxLevel::Off)),
            shell: Arc::new(shell.clone()),
        };
        schedules.set_shell(schedule.id, profile.shell.clone(), profile.storable(), &mut cx.journal);
    }
}

fn resume(
    schedules: &mut Schedules,
    cx: &mut Context,
    schedule: &Schedule,
    shell: &Environment,
) -> Result<Handled> {
    let Schedule { id, ref name, .. } = *schedule;
    if let Recipient::Session(session) = schedule.to {
        cx.sessions
            .find(&session.into())
            .with_context(|| format!("the runs of {name} have nowhere to go"))?;
    }
    let next_at = schedule.next_at.or_else(|| times::next(schedule, Timestamp::now()));
    let at = next_at.with_context(|| {
        Sentence::hint(format!("the time of {name} has passed"), format!("schedule run {id}"), "runs it now")
    })?;
    keep_shell(schedules, cx, schedule, shell);
    schedules.change(id, &mut cx.journal, |schedule| (schedule.paused, schedule.next_at) = (false, next_at));
    Ok(Handled::done(format!("Resumed {name}; next run: {}", text::minute(at))))
}

//! Tasks, schedules and budgets as plain text.

use std::path::Path;

use jiff::SignedDuration;

use super::{facts, paragraphs, titled, usage};
use crate::{
    config::shorten_home,
    model::{BudgetScope, Priority, Task, TaskId, TaskOptions, text},
    protocol::{Missed, NamedBudget, Recipient, Schedule, ScheduledRun},
};

pub fn list(tasks: &[Task]) -> String {
    let row = |task: &Task| {
        let priority = Some(task.options.priority)
            .filter(|priority| *priority != Priority::Normal && !task.state.has_ended());
        let state = task.standing() + &priority.map(|priority| format!(", {priority}")).unwrap_or_default();
        [task.id.to_string(), task.session.to_string(), state, text::one_line(&task.prompt.labelled(), 60)]
    };
    titled(["ID", "SESSION", "STATE", "PROMPT"], tasks.iter().map(row))
}

fn options(options: &TaskOptions) -> [(&'static str, Option<String>); 6] {
    let after = Vec::from_iter(options.after.iter().map(TaskId::to_string)).join(", ");
    [
        ("after", Some(after).filter(|after| !after.is_empty())),
        ("priority", (options.priority != Priority::Normal).then(|| options.priority.to_string())),
        (
            "time limit",
            options
                .time_limit_seconds
                .map(|seconds| text::duration(SignedDuration::from_secs(seconds.into()))),
        ),
        ("retries", options.retries.map(|count| count.to_string())),
        ("check", options.check.as_ref().map(|check| text::one_line(check, 400))),
        ("check rounds", options.check_rounds.map(|count| count.to_string())),
    ]
}

/// What a row of the list leaves out.
pub fn details(task: &Task) -> Vec<(&'static str, Option<String>)> {
    let progress = &task.progress;
    let count = |count: u32| (count > 0).then(|| count.to_string());
    let worked = SignedDuration::from_millis(progress.worked_ms.cast_signed());
    let so_far = [
        ("schedule", task.schedule.map(|id| id.to_string())),
        ("went on as", task.successor.map(|id| id.to_string())),
        ("turns", count(progress.turns).filter(|_| progress.turns > 1)),
        ("retried", count(progress.retried)),
        ("pauses", count(progress.pauses)),
        ("failed checks", count(progress.checks_failed)),
        ("worked", (progress.worked_ms > 0).then(|| text::duration(worked))),
        ("usage", (progress.usage.tokens() > 0).then(|| usage(&progress.usage))),
    ];
    options(&task.options).into_iter().chain(so_far).collect()
}

pub fn task(task: &Task) -> String {
    let detail = task.detail.clone().unwrap_or_default();
    paragraphs([list(std::slice::from_ref(task)), facts(details(task)), detail, task.prompt.text.to_string()])
}

pub fn schedules(all: &[Schedule]) -> String {
    let row = |one: &Schedule| {
        let last = one.latest().map(ScheduledRun::describe).unwrap_or_default();
        [
            one.id.to_string(),
            one.name.clone(),
            one.timing.describe(&one.zone),
            one.next(),
            last,
            text::one_line(&one.prompt, 40),
        ]
    };
    titled(["ID", "NAME", "WHEN", "NEXT", "LAST", "PROMPT"], all.iter().map(row))
}

pub fn schedule(one: &Schedule, home: Option<&Path>) -> String {
    let name = ("schedule", Some(format!("{} ({})", one.name, one.id)));
    paragraphs([facts([name].into_iter().chain(schedule_facts(one, home))), one.prompt.to_string()])
}

pub fn schedule_facts(one: &Schedule, home: Option<&Path>) -> Vec<(&'static str, Option<String>)> {
    let run = |run: &ScheduledRun| {
        let task =
            run.task.zip(run.session).map(|(task, session)| format!("task {task} in session {session}"));
        format!(
            "{} {}: {}",
            text::moment(run.at),
            run.result,
            task.or(run.detail.clone()).unwrap_or_default()
        )
    };
    let (to, budget) = match &one.to {
        Recipient::Session(session) => (format!("session {session}"), None),
        Recipient::NewSession(request) => (
            format!(
                "a new session of {} in {}",
                request.profile.as_deref().unwrap_or_default(),
                shorten_home(&request.cwd, home)
            ),
            request.allowance.is_set().then(|| format!("{} a run", request.allowance.describe())),
        ),
    };
    let own = [
        ("when", Some(one.timing.describe(&one.zone))),
        ("if missed", Some(if one.missed == Missed::Once { "run once" } else { "skip" }.to_owned())),
        ("into", Some(to)),
        ("reports to", one.report.as_ref().map(ToString::to_string)),
        ("budget", budget),
        ("next run", Some(one.next_at.map_or_else(|| one.next(), text::moment))),
        ("last run", one.last_run.as_ref().map(run)),
        ("last left out", one.last_skip.as_ref().map(run)),
    ];
    own.into_iter().chain(options(&one.options)).collect()
}

pub fn budgets(all: &[NamedBudget]) -> String {
    let row = |NamedBudget { name, budget }: &NamedBudget| {
        let name = name.as_deref().unwrap_or_default();
        let scope = match budget.scope {
            BudgetScope::Session(id) => format!("session {name} ({id})"),
            BudgetScope::Team(id) => format!("team {name} ({id})"),
            BudgetScope::Day => "each day".to_owned(),
        };
        let state = if budget.is_used_up(0) { "used up" } else { "open" };
        [scope, budget.allowance.describe(), budget.used(), state.to_owned()]
    };
    titled(["FOR", "LIMIT", "USED", "STATE"], all.iter().map(row))
}

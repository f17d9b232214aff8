//! The commands about schedules.

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use jiff::Timestamp;

use super::{
    Surroundings, Waiting,
    amounts::{self, Tense},
    prose,
    start::{BudgetFlags, SessionFlags, TaskOptionFlags},
};
use crate::{
    model::{SessionRef, Timing, Zone, chat::ChatThread, limits},
    protocol::{Missed, NewSchedule, Recipient, ScheduleEdit, ScheduleOp},
};

#[derive(Debug, Subcommand)]
pub enum ScheduleCommand {
    /// Run a prompt at set times, each time in a new session or always in the same one
    Add(Box<AddArgs>),
    /// List the schedules, with their next and last runs
    List,
    /// Show one schedule, with its whole prompt
    Show { schedule: String },
    /// Change a schedule's times or its prompt
    Edit(Box<Edit>),
    /// Start no more runs; one that has begun goes on
    Pause { schedule: String },
    /// Go on from now, with the variables of this shell
    Resume { schedule: String },
    /// Run it now, beside its own times
    Run {
        schedule: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Delete a schedule; its sessions stay
    Remove { schedule: String },
}

#[derive(Debug, Args)]
#[command(mut_group("When", |group| group.required(true)))]
pub struct AddArgs {
    #[command(flatten)]
    when: When,
    /// The time zone of --cron or --at, such as Europe/Berlin [default: yours]
    #[arg(long, value_name = "ZONE", conflicts_with = "every")]
    tz: Option<String>,
    /// What becomes of runs that were due while the daemon was stopped or the machine slept
    #[arg(long, value_name = "RULE", value_enum, default_value_t)]
    missed: Missed,
    /// [default: the first words of the prompt]
    #[arg(long)]
    name: Option<String>,
    /// Send each run to this session, and not to a new one
    #[arg(long, conflicts_with_all = ["SessionFlags", "BudgetFlags"])]
    session: Option<SessionRef>,
    /// Send what each run says and asks to this chat thread, such as telegram/4711
    #[arg(long, value_name = "THREAD")]
    report: Option<ChatThread>,
    #[command(flatten)]
    start: SessionFlags,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    options: TaskOptionFlags,
    /// `-` reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = prose)]
    prompt: String,
}

#[derive(Debug, Args)]
pub struct Edit {
    schedule: String,
    #[command(flatten)]
    when: When,
    /// The time zone of --cron or --at [default: the schedule's for --cron, yours for --at]
    #[arg(long, value_name = "ZONE", conflicts_with = "every")]
    tz: Option<String>,
    /// What becomes of runs that were due while the daemon was stopped or the machine slept
    #[arg(long, value_name = "RULE", value_enum)]
    missed: Option<Missed>,
    /// `-` reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = prose, required_unless_present_any = ["When", "tz", "missed"])]
    prompt: Option<String>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
struct When {
    /// Five fields, such as "0 3 * * 1-5", or a nickname, such as @daily
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// Such as 30m, 6h or 1d, counted from when the schedule is added
    #[arg(long, value_name = "SPAN", value_parser = amounts::span)]
    every: Option<u32>,
    /// Once, such as at 22:30, on "2027-01-31 09:00", or in 2h
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

impl When {
    fn timing(self, zone: &Zone) -> Result<Option<Timing>> {
        Ok(match self {
            Self { cron: Some(line), .. } => Some(cron(&line)),
            Self { at: Some(time), .. } => Some(once(&time, zone)?),
            Self { every, .. } => every.map(Timing::EverySeconds),
        })
    }
}

fn cron(line: &str) -> Timing {
    Timing::Cron(Vec::from_iter(line.split_whitespace()).join(" "))
}

fn once(time: &str, zone: &Zone) -> Result<Timing> {
    amounts::time(time, Tense::Future, Timestamp::now(), zone.get()?).map(Timing::At)
}

/// One line for any of the three: `every 30m`, `at 22:30`, `in 2h`, or a cron line.
pub fn timing_of(text: &str, zone: &Zone) -> Result<Timing> {
    let text = text.trim();
    let now = Timestamp::now();
    let timing = match text.split_once(' ').unwrap_or((text, "")) {
        ("every", span) => Timing::EverySeconds(amounts::span(span)?),
        ("in", _) => once(text, zone)?,
        ("at", time) => once(time, zone)?,
        _ if text.split_whitespace().count() < 5 && text.starts_with(char::is_alphabetic) => {
            bail!("{text:?} is no time. Write it like `at 22:30`, `in 2h`, `every 30m`, or as a cron line")
        }
        _ => cron(text),
    };
    timing.first(now, zone).map(|_| timing)
}

impl ScheduleCommand {
    pub fn op(self, here: &Surroundings) -> Result<ScheduleOp> {
        Ok(match self {
            Self::Add(args) => ScheduleOp::Add(Box::new(args.into_request(here)?)),
            Self::List => ScheduleOp::List,
            Self::Show { schedule } => ScheduleOp::Show(schedule),
            Self::Edit(edit) => edit.op(here)?,
            Self::Pause { schedule } => ScheduleOp::Pause(schedule),
            Self::Resume { schedule } => ScheduleOp::Resume(schedule, here.environment.clone()),
            Self::Run { schedule, .. } => ScheduleOp::Run(schedule),
            Self::Remove { schedule } => ScheduleOp::Remove(schedule),
        })
    }
}

impl AddArgs {
    fn into_request(self, here: &Surroundings) -> Result<NewSchedule> {
        let zone = self.tz.map_or_else(Zone::here, |name| Zone(Some(name)));
        let now = Timestamp::now();
        let timing = self.when.timing(&zone)?.context("it needs --cron, --every or --at")?;
        timing.first(now, &zone)?;
        let prompt = here.text(self.prompt)?;
        limits::check_prompt(&prompt)?;
        let to = self.session.map_or_else(
            || Recipient::NewSession(self.start.into_request(None, self.budget, here).into()),
            Recipient::Session,
        );
        let (options, environment) = (self.options.options(), here.environment.clone());
        Ok(NewSchedule {
            name: self.name,
            timing,
            zone,
            missed: self.missed,
            to,
            prompt,
            options,
            report: self.report,
            environment,
        })
    }
}

impl Edit {
    fn op(self, here: &Surroundings) -> Result<ScheduleOp> {
        let zone = self.tz.map(|name| Zone(Some(name)));
        let timing = self.when.timing(&zone.clone().unwrap_or_else(Zone::here))?;
        let prompt = self.prompt.map(|prompt| here.text(prompt)).transpose()?;
        Ok(ScheduleOp::Edit(self.schedule, ScheduleEdit { timing, zone, missed: self.missed, prompt }))
    }
}

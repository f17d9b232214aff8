//! The commands that the command line and the cockpit's `:` line share, and the request that each makes.

pub mod address;
pub mod amounts;
mod budget;
mod changes;
mod channel;
pub mod history;
pub mod json;
mod land;
pub mod memory;
mod pane;
mod policy;
mod profile;
mod project;
pub mod report;
mod review;
pub mod schedule;
mod session;
mod start;
mod surroundings;
mod task;
mod team;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
pub use channel::ChannelCommand;
use clap::{Args, Subcommand};
pub use policy::{Check, PolicyCommand};
pub use profile::ProfileCommand;
pub use session::SessionCommand;
pub use surroundings::Surroundings;
pub use task::TaskCommand;

use crate::{
    model::{Answer, ApprovalId, Pattern, Reach, SessionRef, TaskOptions, Zone, limits},
    protocol::{AwayOp, Listing, NewSession, Request, SessionOp, Submission, Target},
};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a session with a first task
    Run {
        /// [default: the first words of the prompt]
        #[arg(long)]
        name: Option<String>,
        /// Start from this issue of the project's forge, in a checkout
        #[arg(long, value_name = "N", value_parser = number)]
        issue: Option<u64>,
        /// Work on the branch of this pull request, and follow it
        #[arg(long, value_name = "N", value_parser = number, conflicts_with_all = ["issue", "from", "branch"])]
        pr: Option<u64>,
        #[command(flatten)]
        start: Box<start::SessionFlags>,
        #[command(flatten)]
        budget: start::BudgetFlags,
        #[command(flatten)]
        options: start::TaskFlags,
        #[command(flatten)]
        extras: PromptFlags,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose, required_unless_present_any = ["issue", "pr"])]
        prompt: Option<String>,
    },
    /// Queue a task for a session, and release its queue if that is held
    Send {
        #[command(flatten)]
        to: MessageArgs,
        #[command(flatten)]
        options: start::TaskFlags,
    },
    /// Add to the turn that is running; without one, go ahead of the queue
    Steer(MessageArgs),
    /// End a session's turn and all its processes, and hold its queue
    Stop { session: SessionRef },
    /// Carry on after a stop or a failure, in the same conversation
    Resume {
        session: SessionRef,
        #[command(flatten)]
        extras: PromptFlags,
        /// Without one, the agent is told to carry on. `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        prompt: Option<String>,
    },
    /// Allow an action or a plan
    Approve {
        id: ApprovalId,
        /// Also save the rules that `approval list` shows for it
        #[arg(long)]
        always: bool,
        /// Where they hold
        #[arg(long, requires = "always", value_enum, default_value_t)]
        scope: Reach,
        /// Save this rule in their place; can be repeated
        #[arg(long, value_name = "PATTERN", requires = "always")]
        rule: Vec<Pattern>,
        /// Run the command once outside the sandbox, with all your rights; the agent gets its output
        #[arg(long, conflicts_with = "always")]
        outside: bool,
        /// The same, and give the profile the grants that `approval list` shows for it
        #[arg(long, conflicts_with_all = ["always", "outside"])]
        grant: bool,
        /// First show the session the paths that `approval list` names for it; with --always, all sessions of its profile
        #[arg(long, conflicts_with_all = ["outside", "grant", "rule"])]
        mount: bool,
        /// Also allow the requests of all sessions that are like it
        #[arg(long, conflicts_with_all = ["always", "outside", "grant", "mount"])]
        alike: bool,
    },
    /// Refuse an action, a plan or a question
    Deny {
        id: ApprovalId,
        /// What the agent is told
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = prose)]
        reason: Option<String>,
        /// Also deny the requests of all sessions that are like it
        #[arg(long)]
        alike: bool,
    },
    /// Answer an agent's question
    Answer {
        id: ApprovalId,
        /// One for each question. `-` reads it from stdin
        #[arg(required = true)]
        text: Vec<String>,
    },
    #[command(flatten)]
    Changes(changes::ChangeCommand),
    /// Mark files as viewed, and comment on their lines
    #[command(subcommand)]
    Review(review::ReviewCommand),
    #[command(flatten)]
    History(history::HistoryCommand),
    /// List and change sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Open and arrange panes, and type into their terminals
    #[command(subcommand)]
    Pane(pane::PaneCommand),
    /// Start agents that work together
    #[command(subcommand)]
    Team(team::TeamCommand),
    /// List and change tasks
    #[command(subcommand)]
    Task(TaskCommand),
    /// Run prompts at set times
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// Give tasks and answer approvals from chat, or over HTTP
    #[command(subcommand)]
    Channel(ChannelCommand),
    /// Limit what a session, a team or a day may use
    #[command(subcommand)]
    Budget(budget::BudgetCommand),
    /// Say what has finished, failed, was denied or waits since you were last in the cockpit
    Away {
        /// Since this time instead, such as 12h, 18:00 or 2027-01-31
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        /// Count it as seen, so that the next report begins now
        #[arg(long)]
        clear: bool,
    },
    /// See what waits for you, and what was decided
    #[command(subcommand)]
    Approval(ApprovalCommand),
    /// Classify a command, and keep the rules that allow, ask or deny
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Keep named identities for agents, each with its own login, settings and sandbox
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Read, edit and search what all agents remember
    Memory(memory::MemoryCommand),
    /// Choose a project's set-up, its dev command and its check
    #[command(subcommand)]
    Project(project::ProjectCommand),
    /// Choose the folders whose own hooks, MCP servers and rules may load
    #[command(subcommand)]
    Trust(TrustCommand),
}

#[derive(Debug, Args)]
pub struct MessageArgs {
    session: SessionRef,
    #[command(flatten)]
    extras: PromptFlags,
    /// `-` reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = prose)]
    prompt: String,
}

#[derive(Debug, Args)]
pub struct PromptFlags {
    /// Attach a PNG, JPEG, GIF or WebP file; can be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Clone, Copy, Debug, Default, Args)]
pub struct Waiting {
    /// Follow the task until it ends; exit 1 unless it is done
    #[arg(long)]
    pub wait: bool,
    /// Give up waiting, with exit code 124; the task goes on
    #[arg(long, value_name = "SECONDS", requires = "wait", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

/// A text may start with a dash, as a list does, but a mistyped flag is not taken for one.
fn prose(text: &str) -> Result<String> {
    anyhow::ensure!(
        text == "-" || !text.starts_with('-') || text.contains(char::is_whitespace),
        "there is no such flag"
    );
    Ok(text.to_owned())
}

/// The number of an issue or a pull request, also as `#12`.
pub fn number(text: &str) -> Result<u64> {
    let number = text.trim().trim_start_matches('#').parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| anyhow::anyhow!("an issue or a pull request has a number, such as 12"))
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Debug, Subcommand)]
pub enum ApprovalCommand {
    /// List what waits, oldest first, each in full
    List,
    /// List every decision, with who or which rule made it, oldest first
    Log {
        session: Option<SessionRef>,
        /// Only so many of the newest
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        last: Option<u32>,
    },
}

#[derive(Debug, Subcommand)]
pub enum TrustCommand {
    /// List the folders that you trusted in Pilothouse
    List,
    /// Trust the workspace around a folder
    Add {
        /// [default: here]
        dir: Option<PathBuf>,
    },
    /// Stop trusting it
    Remove {
        /// [default: here]
        dir: Option<PathBuf>,
    },
}

impl Surroundings<'_> {
    fn submit(
        &self,
        target: Target,
        extras: &PromptFlags,
        options: TaskOptions,
        prompt: Option<String>,
    ) -> Result<Request> {
        let text = prompt.map(|prompt| self.text(prompt)).transpose()?;
        text.as_deref().map(limits::check_prompt).transpose()?;
        let images = extras.image.iter().map(|path| self.own_path(path).into()).collect();
        Ok(Request::Submit(Submission {
            target,
            text,
            images,
            options: options.into(),
            environment: self.environment.clone(),
        }))
    }
}

/// None for `default`, which stands for the agent's own model or effort.
pub fn unless_default(word: String) -> Option<String> {
    (word != "default").then_some(word)
}

impl Command {
    /// Whether the cockpit opens on the pane that the command makes.
    pub fn attaches(&self) -> bool {
        matches!(self, Self::Pane(pane::PaneCommand::Open { attach: true, .. }))
    }

    /// Whether the command opens a hand-over or a summary in an editor.
    pub fn edits(&self) -> bool {
        match self {
            Self::Session(SessionCommand::Past(command)) => command.edits(),
            Self::Session(SessionCommand::Rollover { edit, .. } | SessionCommand::Summary { edit, .. }) => {
                *edit
            }
            _ => false,
        }
    }

    pub fn waiting(&self) -> Waiting {
        match self {
            Self::Run { extras, .. }
            | Self::Resume { extras, .. }
            | Self::Send { to: MessageArgs { extras, .. }, .. }
            | Self::Steer(MessageArgs { extras, .. }) => extras.waiting,
            Self::Task(TaskCommand::Retry { waiting, .. })
            | Self::Review(review::ReviewCommand::Send { waiting, .. })
            | Self::Schedule(schedule::ScheduleCommand::Run { waiting, .. })
            | Self::Session(
                SessionCommand::Rollover { waiting, .. } | SessionCommand::Close { waiting, .. },
            ) => *waiting,
            _ => Waiting::default(),
        }
    }

    pub fn request(self, here: &Surroundings) -> Result<Request> {
        let list = |listing| Request::List { listing, after: 0 };
        Ok(match self {
            Self::Run { name, issue, pr, start, budget, options, extras, prompt } => {
                let new = start.into_request(name, budget, here);
                let new = NewSession {
                    isolate: new.isolate || issue.or(pr).is_some(),
                    issue,
                    pull_request: pr,
                    ..new
                };
                here.submit(Target::New(new.into()), &extras, options.options(), prompt)?
            }
            Self::Send { to, options } => {
                here.submit(Target::Send(to.session), &to.extras, options.options(), Some(to.prompt))?
            }
            Self::Steer(to) => {
                here.submit(Target::Steer(to.session), &to.extras, TaskOptions::default(), Some(to.prompt))?
            }
            Self::Resume { session, extras, prompt } => {
                here.submit(Target::Resume(session), &extras, TaskOptions::default(), prompt)?
            }
            Self::Stop { session } => Request::Session(session, SessionOp::Stop),
            Self::Approve { id, mount: true, always, .. } => {
                Request::Answer(id, Answer::Mount { for_good: always })
            }
            Self::Approve { id, alike: true, .. } => {
                Request::AnswerAlike { approval: id, seen: None, answer: Answer::Allow }
            }
            Self::Approve { id, outside: true, .. } => Request::Answer(id, Answer::Outside),
            Self::Approve { id, grant: true, .. } => Request::Answer(id, Answer::Grant),
            Self::Approve { id, always: false, .. } => Request::Answer(id, Answer::Allow),
            Self::Approve { id, scope, rule, .. } => {
                Request::Always { approval: id, patterns: rule, reach: scope }
            }
            Self::Deny { id, reason, alike } => {
                let message = reason.map(|reason| here.text(reason)).transpose()?;
                let answer = Answer::Deny { message: message.filter(|message| !message.trim().is_empty()) };
                if alike {
                    Request::AnswerAlike { approval: id, seen: None, answer }
                } else {
                    Request::Answer(id, answer)
                }
            }
            Self::Answer { id, text } => {
                let reply = |text| Ok(here.text(text)?.trim().to_owned());
                Request::Answer(id, Answer::Replies(text.into_iter().map(reply).collect::<Result<_>>()?))
            }
            Self::Session(command) => command.request(here)?,
            Self::Task(command) => command.request(here)?,
            Self::Schedule(command) => Request::Schedule(command.op(here)?),
            Self::Channel(command) => Request::Channel(command.op(here)?),
            Self::Budget(command) => Request::Budget(command.op()),
            Self::Away { since, clear } => {
                let past = |text: String| {
                    amounts::time(&text, amounts::Tense::Past, jiff::Timestamp::now(), Zone::here().get()?)
                };
                Request::Away(AwayOp::Report {
                    since: since.map(past).transpose()?,
                    clears: clear,
                    environment: here.environment.clone(),
                })
            }
            Self::Approval(ApprovalCommand::List) => list(Listing::Approvals),
            Self::Approval(ApprovalCommand::Log { session, last }) => {
                list(Listing::Decisions { session, last })
            }
            Self::History(command) => Request::Past(command.op()?),
            Self::Pane(command) => command.request(here)?,
            Self::Team(command) => Request::Team(command.op(here)?),
            Self::Changes(command) => command.request(here)?,
            Self::Review(command) => command.request(here)?,
            Self::Project(command) => command.request(here),
            Self::Policy(command) => Request::Policy(command.op(here)?),
            Self::Profile(command) => Request::Profile(command.request(here)?),
            Self::Memory(command) => Request::Memory(command.request(here)?),
            Self::Trust(TrustCommand::List) => list(Listing::TrustedFolders),
            Self::Trust(TrustCommand::Add { dir }) => Request::Trust { cwd: here.folder(dir), trusted: true },
            Self::Trust(TrustCommand::Remove { dir }) => {
                Request::Trust { cwd: here.folder(dir), trusted: false }
            }
        })
    }
}

//! The command line: it parses, wires things up, and chooses the exit code.

mod ask;
mod changes;
mod check;
mod demo;
mod doctor;
mod edit;
mod entry_file;
mod exec;
mod hatch;
mod history;
mod host;
mod launch;
mod lines;
mod manual;
mod memory;
mod print;
mod unit;
mod wechat;

use std::{
    ffi::OsString,
    io::{self, Write},
    ops::ControlFlow,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use self::print::Printer;
use crate::{
    agent,
    bridge::{self, login::Stage},
    client::{self, Client, Route},
    cockpit,
    command::{self, address, report},
    config::{Config, Paths, assets, hosts::Host},
    daemon::{self, Attachment},
    model::{Event, Seq, SessionRef, TaskId, text},
    protocol::Purpose,
    sandbox,
};

const SLOW_TO_CONNECT: Duration = Duration::from_secs(5);

/// A terminal supervisor for CLI coding agents. Without a command, it opens the cockpit.
#[derive(Parser)]
#[command(
    name = "pilothouse",
    version,
    after_help = "A SESSION is its id or its name. HOST:ID names one of another machine. Exit codes: 0 success, 1 failure, 2 usage, 124 timeout."
)]
struct Cli<C: Subcommand> {
    /// Print one JSON value, or for a stream one object a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Work with the daemon of a saved host, or of any ssh destination
    #[arg(long, global = true, display_order = 100)]
    host: Option<String>,
    #[command(subcommand)]
    command: Option<C>,
}

#[derive(Subcommand)]
enum AnyCommand {
    #[command(flatten)]
    Public(Box<Command>),
    #[command(flatten)]
    Internal(Internal),
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Shared(command::Command),
    /// Wait until a task ends; exit 1 unless it is done
    Wait {
        task: TaskId,
        /// Give up, with exit code 124; the task goes on
        #[arg(long, value_name = "SECONDS", value_parser = command::seconds)]
        timeout: Option<Duration>,
    },
    /// Print the events of one session, or of all
    Events {
        session: Option<SessionRef>,
        /// Go on with new ones
        #[arg(long)]
        follow: bool,
        /// Only those after this sequence number
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        since: i64,
    },
    /// Run an agent's own interface in a profile's sandbox; this is also how a profile logs in
    Launch(launch::Launch),
    /// Check the settings and the agents, and say how to mend what fails
    Doctor,
    /// Control the daemon, which otherwise starts on first use
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Keep the machines whose sessions show in the cockpit
    #[command(subcommand)]
    Host(host::HostCommand),
    /// List the cockpit's commands and their keys
    Keys,
    /// Print where the settings live, and a sample of them
    Config,
    /// Try the cockpit with scripted agents in a scratch folder; it needs no account
    Demo,
    /// Run commands, parted by `;` or lines, until one fails
    Exec {
        /// It takes a shell's quotes and # comments, and expands nothing. `-` reads it from stdin
        #[arg(default_value = "-")]
        script: String,
    },
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command
    Manual {
        /// Such as ~/.cargo/share/man/man1
        folder: Option<PathBuf>,
    },
}

/// What this binary is to its own children, and to a client on another machine.
#[derive(Subcommand)]
enum Internal {
    #[command(hide = true)]
    Keeper { charge: String, program: OsString, args: Vec<OsString> },
    #[command(hide = true)]
    Remount { process: i32, paths: Vec<PathBuf> },
    #[command(hide = true)]
    AgentHatch { purpose: Purpose, socket: PathBuf },
    #[command(hide = true)]
    Bridge {
        stage: Option<Stage>,
        #[arg(long)]
        watch: bool,
    },
    #[command(hide = true)]
    ScriptAgent,
    #[command(hide = true)]
    GenericAgent { tool: String, program: PathBuf },
}

#[derive(Subcommand)]
enum DaemonCommand {
    /// Start it, unless it runs
    Start,
    /// Interrupt all turns, end all agents, and exit
    Stop,
    /// Say whether it runs; exit 1 if not
    Status,
    /// Print a systemd user unit, under which no logout ends it
    Unit {
        /// Write it to where systemd looks, and say how to turn it on
        #[arg(long)]
        install: bool,
    },
    /// Run it in the foreground
    Run {
        #[arg(long, hide = true)]
        detach: bool,
    },
}

/// Where a command is carried out.
#[derive(Clone)]
pub struct Venue {
    /// This machine's.
    paths: Paths,
    /// None unless the command names a host.
    named: Option<Route>,
}

impl Venue {
    fn at(self, host: Option<&str>) -> Result<Self> {
        let Some(name) = host else { return Ok(self) };
        let route = Host::named(&self.paths, name)?.map_or(Route::Local(self.paths.clone()), Route::Remote);
        Ok(Self { named: Some(route), ..self })
    }

    fn remote(&self) -> Option<&Host> {
        if let Some(Route::Remote(host)) = &self.named { Some(host) } else { None }
    }

    async fn open(&self) -> Result<Client> {
        let route = self.named.clone().unwrap_or(Route::Local(self.paths.clone()));
        let mut opening = std::pin::pin!(route.open());
        let mut client = match (tokio::time::timeout(SLOW_TO_CONNECT, &mut opening).await, self.remote()) {
            (Ok(opened), _) => opened?,
            (Err(_), host) => {
                host.iter().for_each(|host| print::note(&format!("still connecting to {}", host.name)));
                opening.await?
            }
        };
        client.report = print::note;
        Ok(client)
    }

    async fn cockpit(&self, on_panes: bool) -> Result<ExitCode> {
        cockpit::run(self.paths.clone(), self.named.clone(), on_panes).await
    }
}

pub fn main() -> ExitCode {
    // Building the grammar would be a tenth of the time to the cockpit's first frame.
    if std::env::args_os().len() == 1 {
        return conclude(run(Cli { json: false, host: None, command: None }));
    }
    let (cli, host) = address::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    conclude(run(Cli { host, ..cli }))
}

fn conclude(result: Result<ExitCode>) -> ExitCode {
    match result {
        Ok(code) => code,
        // Whoever read our output has had enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            print::note(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli<AnyCommand>) -> Result<ExitCode> {
    let command = match cli.command {
        Some(AnyCommand::Internal(command)) => return run_internal(command),
        Some(AnyCommand::Public(command)) => Some(*command),
        None => None,
    };
    let paths = Paths::from_environment()?;
    if matches!(command, Some(Command::Daemon(DaemonCommand::Run { detach: true }))) {
        // Before the runtime opens descriptors of its own.
        sandbox::detach()?;
    }
    let venue = Venue { paths, named: None }.at(cli.host.as_deref())?;
    block_on(dispatch(command, venue, Printer { json: cli.json, host: None }))
}

fn run_internal(command: Internal) -> Result<ExitCode> {
    match command {
        Internal::Keeper { charge, program, args } => {
            return sandbox::keeper::keep(&charge, program, args).map(ExitCode::from);
        }
        Internal::AgentHatch { purpose, socket } => return Ok(hatch::run(purpose, &socket)),
        Internal::Remount { process, paths } => sandbox::remount(process, &paths)?,
        Internal::Bridge { stage: None, watch } => match bridge::login::enter(watch)? {},
        Internal::Bridge { stage: Some(Stage::Report), .. } => bridge::login::report()?,
        Internal::Bridge { stage: Some(Stage::Serve), watch } => block_on(bridge::run(watch))?,
        Internal::ScriptAgent => block_on(agent::script::serve())?,
        Internal::GenericAgent { tool, program } => block_on(agent::generic::serve(&tool, program))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// One thread, which also makes it the long-lived parent of every child.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_name(daemon::BLOCKING_THREAD)
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// The words of a command that a host must run itself, since no daemon carries it out.
fn words_for_host(command: &Command) -> Result<Option<&'static [&'static str]>> {
    Ok(Some(match command {
        Command::Doctor => &["doctor"],
        Command::Config => &["config"],
        Command::Daemon(DaemonCommand::Start) => &["daemon", "start"],
        Command::Daemon(DaemonCommand::Stop) => &["daemon", "stop"],
        Command::Daemon(DaemonCommand::Status) => &["daemon", "status"],
        Command::Daemon(DaemonCommand::Unit { install: false }) => &["daemon", "unit"],
        Command::Daemon(DaemonCommand::Unit { install: true }) => &["daemon", "unit", "--install"],
        Command::Daemon(DaemonCommand::Run { .. }) | Command::Demo | Command::Host(_) => {
            bail!("this command is about the machine where it is typed; leave out --host")
        }
        _ => return Ok(None),
    }))
}

async fn dispatch(command: Option<Command>, venue: Venue, out: Printer) -> Result<ExitCode> {
    let out = Printer { host: venue.remote().map(|host| &*host.name.clone().leak()), ..out };
    let Some(host) = venue.remote() else { return carry_out(command, venue, out).await };
    if let Some(words) = command.as_ref().map(words_for_host).transpose()?.flatten() {
        return host::run_there(host, words, out).await;
    }
    carry_out(command, venue, out).await.map_err(|error| match error.is::<io::Error>() {
        true => error,
        false => anyhow!(out.aim(&format!("{error:#}"))),
    })
}

async fn carry_out(command: Option<Command>, venue: Venue, out: Printer) -> Result<ExitCode> {
    let paths = venue.paths.clone();
    match command {
        Some(Command::Shared(command)) => return ask::request(command, &venue, out).await,
        Some(Command::Wait { task, timeout }) => return ask::wait(task, timeout, &venue, out).await,
        Some(Command::Launch(wish)) if venue.remote().is_some() => {
            return launch::in_pane(wish, &venue).await;
        }
        Some(Command::Launch(wish)) => return launch::run(wish, &paths).await,
        Some(Command::Doctor) => return doctor::run(&paths, out).await,
        Some(Command::Host(command)) => return host::run(command, &paths, out).await,
        None => return venue.cockpit(false).await,
        Some(Command::Events { session, follow, since }) => {
            events(session, follow, Seq(since), &venue, out).await?
        }
        Some(Command::Daemon(command)) => control_daemon(command, paths, out).await?,
        Some(Command::Keys) => out.keys(&Config::load(&paths)?.keymap)?,
        Some(Command::Config) => {
            let (path, sample) = (paths.config_file(), assets::template(&paths, "config.toml")?);
            out.either(&json!({"path": path, "sample": sample}), || {
                format!("# {}\n{sample}", path.display())
            })?;
        }
        Some(Command::Demo) => return demo::run().await,
        Some(Command::Exec { script }) => return exec::run(script, venue, out).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::<Command>::command(), "pilothouse", &mut script);
            io::stdout().write_all(&script)?;
        }
        Some(Command::Manual { folder }) => manual::run(Cli::<Command>::command(), folder.as_deref(), out)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn events(
    session: Option<SessionRef>,
    follow: bool,
    mut since: Seq,
    venue: &Venue,
    out: Printer,
) -> Result<()> {
    let mut client = venue.open().await?;
    let mut print = |event: &Event| {
        let line = || {
            let head = format!("{:>6} {} {}", event.seq.0, text::clock(event.at), event.session);
            format!("{head}  {}", report::event(event).replace('\n', &format!("\n{:1$}", "", head.len() + 2)))
        };
        out.either(event, line).map(ControlFlow::<()>::Continue)
    };
    if follow {
        client::follow(&mut client, session.as_ref(), since, print).await
    } else {
        client::catch_up(&mut client, session.as_ref(), &mut since, &mut print).await.map(drop)
    }
}

async fn control_daemon(command: DaemonCommand, paths: Paths, out: Printer) -> Result<()> {
    let client = match command {
        DaemonCommand::Run { detach } => {
            return daemon::run(paths, if detach { Attachment::Detached } else { Attachment::Foreground })
                .await;
        }
        DaemonCommand::Stop => {
            let running = Client::find(&paths).await?;
            let stopped = running.is_some();
            if let Some(client) = running {
                client.stop_daemon().await?;
            }
            return out.either(&json!({"stopped": stopped}), || {
                if stopped { "Stopped the daemon" } else { "No daemon runs" }.into()
            });
        }
        DaemonCommand::Unit { install } => return unit::run(install, &paths, out),
        DaemonCommand::Start => Client::open(&paths).await?,
        DaemonCommand::Status => {
            Client::find(&paths).await?.context("no daemon runs; any other command starts one")?
        }
    };
    client.check_version().unwrap_or_else(|mismatch| print::note(&mismatch.to_string()));
    let (pid, version) = (client.arrival.pid, &client.arrival.hello.version);
    out.either(&json!({"pid": pid, "version": version}), || {
        format!("The daemon runs: version {version}, pid {pid}")
    })
}

/// Scripts rely on each line of it, so it may only grow.
#[test]
fn the_commands_and_their_flags_stay() {
    fn describe(command: &clap::Command, above: &str, lines: &mut Vec<String>) {
        let path = format!("{above}{} ", command.get_name());
        lines.push(path.trim_end().to_owned());
        for argument in command.get_arguments() {
            let name = argument
                .get_long()
                .map_or_else(|| argument.get_id().as_str().to_uppercase(), |long| format!("--{long}"));
            let short = argument.get_short().map(|short| format!(" -{short}")).unwrap_or_default();
            let need = if argument.is_required_set() { " (required)" } else { "" };
            lines.push(format!("{path}{name}{short}{need}"));
            let values =
                argument.get_possible_values().into_iter().filter(|_| argument.get_action().takes_values());
            lines.extend(values.map(|value| format!("{path}{name} = {}", value.get_name())));
        }
        command.get_subcommands().for_each(|below| describe(below, &path, lines));
    }
    let mut lines = Vec::new();
    describe(&Cli::<Command>::command(), "", &mut lines);
    insta::assert_snapshot!(lines.join("\n"));
}

//! The command line: it parses, wires things up, and chooses the exit code.

mod agent_socket;
mod backup;
mod broker;
mod changes;
mod daemon;
mod demo;
mod doctor;
mod edit;
mod endpoint;
mod entry_file;
mod events;
mod exec;
mod grammar;
mod help;
mod history;
mod host;
mod keys;
mod land;
mod launch;
mod manual;
mod memory;
mod policy;
mod ports;
mod print;
mod request;
mod stdin;
mod unit;
mod wait;
mod wechat;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, anyhow, bail};
use clap::CommandFactory;
use serde_json::json;

use self::{
    daemon::DaemonCommand,
    endpoint::Endpoint,
    grammar::{AnyCommand, Cli, Command, Internal},
    print::Printer,
};
use crate::{
    agent,
    bridge::{self, login::Stage},
    command::address,
    config::{Config, Paths, assets},
    daemon::BLOCKING_THREAD,
    model::{Sentence, Seq},
    protocol::Attachment,
    sandbox, session_host,
};

pub fn main() -> ExitCode {
    if let Some(result) = broker::run_stage() {
        return conclude(result.map(ExitCode::from));
    }
    // Building the grammar would be a tenth of the time to the cockpit's first frame.
    if std::env::args_os().len() == 1 {
        return conclude(run(Cli { json: false, host: None, command: None }));
    }
    // These stages avoid the grammar too, since three of them run at each start of a sandbox.
    let args = Vec::from_iter(std::env::args_os().skip(1));
    if let Some(result) = sandbox::run_stage(&args)
        .or_else(|| session_host::run_stage(&args))
        .or_else(|| crate::workspace::checkout::run_stage(&args).map(Ok))
    {
        return conclude(result.map(ExitCode::from));
    }
    if let Some(code) = agent_socket::run_stage(&args) {
        return code;
    }
    // A first command waits for this one.
    if args == Attachment::DETACHED_ARGS {
        let command = Command::Daemon(DaemonCommand::Run { detach: true });
        return conclude(run(Cli {
            json: false,
            host: None,
            command: Some(AnyCommand::Public(command.into())),
        }));
    }
    if matches!(&args[..], [only] if only == "--help" || only == "-h" || only == "help") {
        return conclude(help::print().map(|()| ExitCode::SUCCESS));
    }
    let (cli, host) = address::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    conclude(run(Cli { host, ..cli }))
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints the error, if there is one.
fn conclude(result: Result<ExitCode>) -> ExitCode {
    match result {
        Ok(code) => code,
        // The reader has closed the pipe, as `head` does.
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
    let endpoint = Endpoint::new(paths).at(cli.host.as_deref())?;
    block_on(dispatch(command, endpoint, Printer { json: cli.json, host: None }))
}

fn run_internal(command: Internal) -> Result<ExitCode> {
    match command {
        Internal::Bridge { stage: None, watch } => match bridge::login::enter(watch)? {},
        Internal::Bridge { stage: Some(Stage::Report), .. } => bridge::login::report()?,
        Internal::Bridge { stage: Some(Stage::Serve), watch } => block_on(bridge::run(watch))?,
        Internal::Welcome => block_on(doctor::welcome(&Paths::from_environment()?))?,
        Internal::ScriptAgent => block_on(agent::script::serve())?,
        Internal::GenericAgent { tool, program } => block_on(agent::generic::serve(&tool, program))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The runtime has one thread, so that every child has a parent thread that lasts as long as the process.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().thread_name(BLOCKING_THREAD).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// The words of a command that a host must run itself, since no daemon carries it out.
fn words_for_host(command: &Command) -> Result<Option<&'static [&'static str]>> {
    Ok(Some(match command {
        Command::Doctor { repair: false, all: false } => &["doctor"],
        Command::Doctor { repair: false, all: true } => &["doctor", "--all"],
        Command::Doctor { repair: true, all: false } => &["doctor", "--repair"],
        Command::Doctor { repair: true, all: true } => &["doctor", "--repair", "--all"],
        Command::Config => &["config"],
        Command::Daemon(DaemonCommand::Start) => &["daemon", "start"],
        Command::Daemon(DaemonCommand::Restart) => &["daemon", "restart"],
        Command::Daemon(DaemonCommand::Stop) => &["daemon", "stop"],
        Command::Daemon(DaemonCommand::Status) => &["daemon", "status"],
        Command::Daemon(DaemonCommand::Unit { install: false }) => &["daemon", "unit"],
        Command::Daemon(DaemonCommand::Unit { install: true }) => &["daemon", "unit", "--install"],
        Command::Daemon(DaemonCommand::Run { .. })
        | Command::Demo
        | Command::Host(_)
        | Command::Backup { .. }
        | Command::Restore { .. } => {
            bail!("this command is about the machine where it is typed; leave out --host")
        }
        _ => return Ok(None),
    }))
}

async fn dispatch(command: Option<Command>, endpoint: Endpoint, out: Printer) -> Result<ExitCode> {
    let out = Printer { host: endpoint.remote().map(|host| &*host.name.clone().leak()), ..out };
    let Some(host) = endpoint.remote() else { return execute(command, endpoint, out).await };
    if let Some(words) = command.as_ref().map(words_for_host).transpose()?.flatten() {
        return host::run_on_host(host, words, out).await;
    }
    execute(command, endpoint, out).await.map_err(|error| match error.is::<io::Error>() {
        true => error,
        false => anyhow!(Sentence::of(&error).for_host(out.host)),
    })
}

async fn execute(command: Option<Command>, endpoint: Endpoint, out: Printer) -> Result<ExitCode> {
    let paths = endpoint.paths.clone();
    match command {
        Some(Command::Shared(command)) => return request::run(*command, &endpoint, out).await,
        Some(Command::Wait { task, timeout }) => return wait::run(task, timeout, &endpoint, out).await,
        Some(Command::Launch(request)) if endpoint.remote().is_some() => {
            return launch::in_pane(request, &endpoint).await;
        }
        Some(Command::Launch(request)) => return launch::run(request, &paths).await,
        Some(Command::Doctor { repair, all }) => return doctor::run(&paths, repair, all, out).await,
        Some(Command::Backup { file }) => backup::write(&file, &paths, out)?,
        Some(Command::Restore { file }) => backup::restore(&file, &paths, out)?,
        Some(Command::Host(command)) => return host::run(command, &paths, out).await,
        None => return endpoint.cockpit(false).await,
        Some(Command::Events { session, follow, since }) => {
            events::run(session, follow, Seq(since), &endpoint, out).await?
        }
        Some(Command::Ports { follow }) => ports::run(follow, &endpoint, out).await?,
        Some(Command::Daemon(command)) => daemon::control(command, paths, out).await?,
        Some(Command::Keys) => keys::run(&Config::load(&paths)?.keymap, out)?,
        Some(Command::Config) => {
            let path = paths.config_file();
            let sample = assets::template(&paths, "config.toml")?;
            out.print(&json!({"path": path, "sample": sample}), || {
                format!("# {}\n{sample}", path.display())
            })?;
        }
        Some(Command::Demo) => return demo::run().await,
        Some(Command::Exec { script }) => return exec::run(script, endpoint, out).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::<Command>::command(), "pilothouse", &mut script);
            io::stdout().write_all(&script)?;
        }
        Some(Command::Manual { folder }) => manual::run(Cli::<Command>::command(), folder.as_deref(), out)?,
    }
    Ok(ExitCode::SUCCESS)
}

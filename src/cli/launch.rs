//! `launch`: an agent's own interface, in its profile's sandbox. On this machine, it needs no daemon.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;

use super::{Endpoint, print, stdin};
use crate::{
    cockpit,
    config::{Config, Paths, expand_home},
    model::{Environment, FileDiff, SandboxLevel, text},
    profile::{self, Interface, LaunchLog},
    protocol::{LaunchRecord, NewPane, PaneOf, PaneOp, Request},
    sandbox::{self, Held},
    session_host::Router,
};

#[derive(Args)]
pub struct Launch {
    profile: String,
    /// Where the agent works [default: here]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// What contains the agent [default: the profile's]
    #[arg(long, value_name = "LEVEL", value_enum)]
    sandbox: Option<SandboxLevel>,
    /// For the agent
    #[arg(last = true)]
    args: Vec<OsString>,
}

/// Launches in a pane on a remote host, so that the agent outlives the link.
pub async fn in_pane(request: Launch, endpoint: &Endpoint) -> Result<ExitCode> {
    ensure!(request.sandbox.is_none(), "on a host, it has the profile's own sandbox; leave out --sandbox");
    cockpit::check_terminal().context("on a host, it runs in a pane")?;
    let mut client = endpoint.open().await?;
    let there = client.arrival.login.clone();
    let pane = NewPane {
        of: PaneOf::Profile(request.profile),
        command: request.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect(),
        cwd: there.cwd.join(expand_home(&request.cwd.unwrap_or_default(), there.home())),
        split: None,
        focus: true,
        environment: there.environment,
    };
    client.call(Request::Pane(PaneOp::Open(Box::new(pane)))).await?;
    drop(client);
    endpoint.cockpit(true).await
}

pub async fn run(request: Launch, paths: &Paths) -> Result<ExitCode> {
    crate::policy::secrets::compile_ahead();
    let config = &Config::load(paths)?;
    let shell = Arc::new(Environment::current());
    let entry = &config.profile(paths, &request.profile)?;
    let cwd = expand_home(&request.cwd.unwrap_or_else(|| ".".into()), shell.home());
    paths.create()?;
    let mut log = LaunchLog::open(entry)?;
    let Interface { start, level, warnings } =
        profile::interface(config, paths, entry, shell, &cwd, request.sandbox, request.args)?;
    print::notes(&warnings);
    let record = LaunchRecord {
        started_at: Timestamp::now(),
        cwd: start.cwd.clone(),
        sandbox: level,
        ended_at: None,
        exit_code: None,
    };
    log.write(&record)?;
    let held = start.containment.as_ref().map(|inside| inside.held.clone());
    let _router = Router::of(start.containment.as_ref(), tokio::sync::mpsc::unbounded_channel().0)?;
    let status = sandbox::terminal::run(start).await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    log.write(&LaunchRecord { ended_at: Some(Timestamp::now()), exit_code: Some(code), ..record })?;
    if let Some(held) = held.filter(|_| io::stdin().is_terminal() && io::stderr().is_terminal()) {
        review(&Held::list(&held))?;
    }
    Ok(code.into())
}

/// A launch has no cards, so it asks at its end about what the sandbox has set aside.
fn review(held: &[Held]) -> Result<()> {
    if held.is_empty() {
        return Ok(());
    }
    for FileDiff { path, diff, .. } in held.iter().map(Held::diff) {
        eprintln!("\n{}\n{}", text::visible(&path.to_string_lossy()), text::visible(diff.trim_end()));
    }
    if stdin::confirm("\ngit or an agent would run this outside the sandbox. Put it in place?")? {
        Held::accept(held)
    } else {
        held.iter().try_for_each(Held::dismiss)
    }
}

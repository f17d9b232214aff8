//! The `daemon` commands.

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

use super::{
    print::{self, Printer},
    unit,
};
use crate::{client::Client, config::Paths, daemon, protocol::Attachment, session_host};

#[derive(Subcommand)]
pub enum DaemonCommand {
    /// Start it, unless it runs
    Start,
    /// Hand over to the installed version. Agents and panes go on
    Restart,
    /// Interrupt all turns, end all agents and panes, and exit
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

pub async fn control(command: DaemonCommand, paths: Paths, out: Printer) -> Result<()> {
    let client = match command {
        DaemonCommand::Run { detach } => {
            return daemon::run(paths, if detach { Attachment::Detached } else { Attachment::Foreground })
                .await;
        }
        DaemonCommand::Stop => {
            let stopped = stop(&paths).await?;
            return out.print(&json!({"stopped": stopped}), || {
                if stopped { "Stopped the daemon" } else { "No daemon runs" }.into()
            });
        }
        DaemonCommand::Unit { install } => return unit::run(install, &paths, out),
        DaemonCommand::Start => Client::open(&paths).await?,
        DaemonCommand::Restart => {
            session_host::check_unsupervised(&paths)?;
            Client::restart(&paths).await?
        }
        DaemonCommand::Status => {
            Client::find(&paths).await?.context("no daemon runs; any other command starts one")?
        }
    };
    client.check_version().unwrap_or_else(|mismatch| print::note(&mismatch.to_string()));
    let (pid, version) = (client.arrival.pid, &client.arrival.hello.version);
    out.print(&json!({"pid": pid, "version": version}), || {
        format!("The daemon runs: version {version}, pid {pid}")
    })
}

/// Also ends the session hosts that have no daemon. Says whether anything ran.
pub async fn stop(paths: &Paths) -> Result<bool> {
    let (has_run, _lock) = Client::stop_daemon(paths).await?;
    Ok(session_host::quit_all(paths) || has_run)
}

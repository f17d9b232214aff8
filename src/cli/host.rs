//! The commands that keep the saved hosts, and running on a host what needs no daemon.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::Subcommand;
use futures_util::future::join_all;
use serde::Serialize;

use super::{
    exit_code,
    print::{self, Printer},
};
use crate::{
    client::{self, Route},
    command::report,
    config::{
        Paths,
        hosts::{self, Host, Way},
    },
    model::text,
    protocol::Reply,
    sandbox::OWN_BINARY,
};

#[derive(Subcommand)]
pub enum HostCommand {
    /// List the saved hosts
    List {
        /// Connect to each, which starts its daemon; exit 1 if one fails
        #[arg(long)]
        check: bool,
    },
    /// Save a host, whose sessions then show in the cockpit
    Add {
        name: String,
        /// As you would give it to ssh [default: NAME]
        #[arg(conflicts_with = "command")]
        destination: Option<String>,
        /// Where pilothouse is there [default: on the PATH, in ~/.local/bin or in ~/.cargo/bin]
        #[arg(long, value_name = "PATH")]
        program: Option<String>,
        /// The folder there that stands for the current one [default: the one of the same name]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// In the place of ssh, such as `docker exec -i box`; `pilothouse bridge` is added to it
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Put this version of Pilothouse on a host, as ~/.local/bin/pilothouse or as its `program`
    Install {
        name: String,
        /// A binary for that machine, where this one does not run there
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Forget a host; its sessions go on
    Remove { name: String },
}

#[derive(Serialize)]
struct Listed {
    name: String,
    #[serde(flatten)]
    way: Way,
    #[serde(flatten)]
    check: Option<Check>,
}

#[derive(Serialize)]
struct Check {
    reachable: bool,
    detail: String,
}

pub async fn run(command: HostCommand, paths: &Paths, out: Printer) -> Result<ExitCode> {
    let done = match command {
        HostCommand::List { check } => return list(hosts::saved(paths)?, check, out).await,
        HostCommand::Add { name, destination, program, cwd, command } => {
            let command = Some(command).filter(|words| !words.is_empty());
            let host = Host::new(name, Way { destination, command, program, cwd })?;
            hosts::add(paths, &host)?;
            format!("Saved {0}; `pilothouse --host {0} doctor` checks it", host.name)
        }
        HostCommand::Install { name, from } => {
            let host = Host::named(paths, &name)?.context("that is this machine")?;
            let path = client::install(&host, &from.unwrap_or(OWN_BINARY.into())).await?;
            // The path is saved, since another `pilothouse` may come first on the host's PATH.
            if host.way.program.as_ref().is_none_or(|program| !program.contains('/')) {
                hosts::set_program(paths, &name, &path)
                    .with_context(|| format!("it is installed as {path}, but that is not saved"))?;
            }
            format!("Installed Pilothouse on {name}, as {path}")
        }
        HostCommand::Remove { name } => hosts::remove(paths, &name).map(|()| format!("Removed {name}"))?,
    };
    out.reply(&Reply::done(done)).map(|()| ExitCode::SUCCESS)
}

async fn list(saved: Vec<Host>, checks: bool, out: Printer) -> Result<ExitCode> {
    let describe = async |host: Host| {
        let check = if checks { Some(check(&host).await) } else { None };
        let destination = host.way.command.is_none().then(|| host.destination().to_owned());
        Listed { name: host.name, way: Way { destination, ..host.way }, check }
    };
    let all = join_all(saved.into_iter().map(describe)).await;
    let row = |Listed { name, way, check }: &Listed| {
        let by = way.command.as_ref().map(|words| words.join(" "));
        let by = by.unwrap_or_else(|| format!("ssh {}", way.destination.as_deref().unwrap_or_default()));
        let found = check
            .as_ref()
            .map(|check| format!("{} {}", if check.reachable { '✓' } else { '✗' }, check.detail));
        [name.clone(), by, found.unwrap_or_default()]
    };
    out.print(&all, || match all.is_empty() {
        true => "No host is saved; `pilothouse host add NAME` saves one".to_owned(),
        false => report::table(&Vec::from_iter(all.iter().map(row))),
    })?;
    let are_well = all.iter().flat_map(|one| &one.check).all(|check| check.reachable);
    Ok(exit_code(are_well))
}

async fn check(host: &Host) -> Check {
    match Route::Remote(host.clone()).open().await {
        Ok(client) => Check { reachable: true, detail: format!("version {}", client.arrival.hello.version) },
        Err(error) => Check { reachable: false, detail: format!("{error:#}") },
    }
}

pub async fn run_on_host(host: &Host, words: &[&str], out: Printer) -> Result<ExitCode> {
    let words = words.iter().copied().chain(out.json.then_some("--json")).map(str::to_owned).collect();
    let ran = client::run_on(host, words).await?;
    for line in ran.stderr.lines() {
        print::note(&format!("{}: {}", host.name, line.trim_start_matches("pilothouse: ")));
    }
    std::io::stdout().write_all(
        text::visible(&if out.json { ran.stdout } else { out.with_host(&ran.stdout) }).as_bytes(),
    )?;
    Ok(ran.code.into())
}

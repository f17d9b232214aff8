//! Starts the daemon, and waits until it listens.

use std::{fs::File, process::Stdio};

use anyhow::{Context, Result, bail};
use tokio::{io::AsyncReadExt, process::Command};

use super::Client;
use crate::config::Paths;

pub async fn start(paths: &Paths) -> Result<Client> {
    paths.create()?;
    // Of many first commands at once, one starts the daemon and the others wait here for it.
    let path = paths.runtime().join("start.lock");
    let turn = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
    let _turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
    if let Some(client) = Client::find(paths).await? {
        return Ok(client);
    }

    let mut daemon = Command::new(std::env::current_exe()?)
        .args(["daemon", "run", "--detach"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("starting the daemon")?;
    let mut complaint = String::new();
    daemon.stderr.take().context("the daemon's stderr is not piped")?.read_to_string(&mut complaint).await?;
    // Only so that it leaves no zombie beside a cockpit that outlives it.
    tokio::spawn(async move { daemon.wait().await });
    match Client::find(paths).await? {
        Some(client) => Ok(client),
        None if complaint.is_empty() => bail!("the daemon exited at once; see {}", paths.log().display()),
        None => bail!("{}", complaint.trim().trim_start_matches("pilothouse: ")),
    }
}

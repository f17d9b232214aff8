//! The conversations that run outside Pilothouse. One is adopted only once its process has ended, since two writers
//! would fork it.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::task::spawn_blocking;

use crate::{
    daemon::{context::ServerContext, settings::opening},
    model::{Environment, SandboxLevel},
    profile::{Profile, running},
    protocol::OutsideConversation,
    sandbox::descriptors,
    session_host::{self, Kind},
};

pub async fn list(shell: Environment, server: &ServerContext) -> Result<Vec<OutsideConversation>> {
    let config = server.settings.load().await?;
    let paths = server.paths.clone();
    let shell = Arc::new(shell);
    let find = move || {
        let mut all = Vec::new();
        for entry in opening::profiles(None, &config, &paths)? {
            let profile = Profile { spec: entry.spec(SandboxLevel::Config), shell: shell.clone() };
            for running::Writer { thread, process } in running::writers(&profile) {
                let is_ours = session_host::enclosing(process, &paths.session_hosts()) == Some(Kind::Agent);
                if let Some(cwd) =
                    std::fs::read_link(format!("/proc/{process}/cwd")).ok().filter(|_| !is_ours)
                {
                    all.push(OutsideConversation {
                        thread,
                        profile: entry.name.clone(),
                        pid: process.as_raw(),
                        cwd,
                    });
                }
            }
        }
        Ok(all)
    };
    spawn_blocking(find).await?
}

/// Waits until no process has the conversation whose id begins with `wanted`.
pub async fn await_end(wanted: &str, shell: &Environment, server: &ServerContext) -> Result<()> {
    loop {
        let mut all = list(shell.clone(), server).await?;
        all.retain(|one| one.thread.starts_with(wanted));
        let process = match &all[..] {
            [] => return Ok(()),
            [only] => Pid::from_raw(only.pid).context("it has no process")?,
            _ => bail!("{wanted} is the start of several conversations' ids"),
        };
        match pidfd_open(process, PidfdFlags::empty()) {
            Err(rustix::io::Errno::SRCH) => {}
            handle => drop(descriptors::watched(handle?)?.readable().await?),
        }
    }
}

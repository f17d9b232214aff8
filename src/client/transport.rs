//! The child that carries a link to another machine: the system's ssh, or the host's own command.

use std::{process::Stdio, time::Duration};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, setsid},
};
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::watch,
};

use super::{Disconnected, failure::LinkFailure, ssh};
use crate::{
    config::hosts::Host,
    model::{limits, text},
    protocol::{BRIDGE, BridgeCommand, Broken, Lane, WATCH, Wire, tunnel::Tunnels},
};

/// How long the bridge's first line may take. A batch scheduler can be slow, and so can a daemon's start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Three heartbeats.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a child that has closed its stdout gets to exit and to finish its error message.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// A longer prompt goes in the bulk lane. An image can take minutes, and must not delay the answer to an approval.
const LONG_PROMPT: usize = 16 * limits::KIB;

/// ssh's PATH lacks the folders into which users install.
const WIDER_PATH: &str = r#"PATH="$PATH:$HOME/.local/bin:$HOME/.cargo/bin""#;

/// Whether ssh may use a connection that its `ControlMaster` keeps, which can outlive its link.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sharing {
    #[default]
    AsConfigured,
    Off,
}

pub struct Transport {
    wire: Wire<ChildStdout, ChildStdin>,
    pub tunnels: Tunnels,
    host: Host,
    child: Child,
    stderr: watch::Receiver<String>,
    has_answered: bool,
    /// Why the wire broke. It is stored so that `receive` can be cancelled while it waits for the child's exit.
    broken: Option<Broken>,
}

/// Whether a master that ssh starts for `host` goes into the background, and so outlives that ssh.
async fn does_master_persist(host: &Host) -> bool {
    let mut asking = Command::new("ssh");
    asking.args(["-G", "--", host.destination()]).stdin(Stdio::null()).kill_on_drop(true);
    let Ok(Ok(settings)) = tokio::time::timeout(CONNECT_TIMEOUT, asking.output()).await else { return false };
    String::from_utf8_lossy(&settings.stdout)
        .lines()
        .any(|line| line.strip_prefix("controlpersist ").is_some_and(|value| value != "no"))
}

async fn words(host: &Host, sharing: Sharing, bridge_command: &BridgeCommand) -> Vec<String> {
    let program = host.way.program.as_deref();
    let bridge = [program.unwrap_or("pilothouse"), BRIDGE]
        .into_iter()
        .chain((*bridge_command == BridgeCommand::Watch).then_some(WATCH));
    let bridge = Vec::from_iter(bridge.map(str::to_owned));
    if let Some(command) = &host.way.command {
        return [command.clone(), bridge].concat();
    }
    let control = match sharing {
        Sharing::Off => Some("ControlPath=none"),
        Sharing::AsConfigured if does_master_persist(host).await => None,
        // ssh may still use the user's master, but must not become one: its exit would cut the user's own sessions.
        Sharing::AsConfigured => Some("ControlMaster=no"),
    };
    // This is the only text that a remote shell parses.
    let there = match program {
        Some(_) => bridge.join(" "),
        None => format!("/bin/sh -c '{WIDER_PATH}; exec {}'", bridge.join(" ")),
    };
    ssh::words(host, control, &there)
}

impl Transport {
    pub async fn start(host: &Host, sharing: Sharing, bridge_command: &BridgeCommand) -> Result<Self> {
        let words = words(host, sharing, bridge_command).await;
        let mut command = ssh::command(&words);
        #[expect(unsafe_code, reason = "only the child can leave our terminal")]
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            // The ssh of a jump host gets none of our options, and would prompt on the terminal.
            command.pre_exec(|| Ok(setsid().map(drop)?));
        }
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| {
            Disconnected::Refused(format!(
                "cannot run {}, which is the way to {}: {error}",
                words[0], host.name
            ))
        })?;
        let (Some(input), Some(output), Some(mut pipe)) =
            (child.stdout.take(), child.stdin.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (publish, stderr) = watch::channel(String::new());
        tokio::spawn(async move {
            let mut kept = text::Ends::new(2 * limits::KIB);
            let mut piece = [0; 1024];
            while let Ok(count @ 1..) = pipe.read(&mut piece).await
                && !publish.is_closed()
            {
                kept.push(&piece[..count]);
                publish.send_replace(kept.text());
            }
        });
        let wire = Wire::new(input, output, CONNECT_TIMEOUT);
        Ok(Self {
            wire,
            tunnels: Tunnels::near_end(),
            host: host.clone(),
            child,
            stderr,
            has_answered: false,
            broken: None,
        })
    }

    pub fn send(&mut self, line: &[u8]) {
        self.wire.queue(Lane::Urgent, line);
    }

    /// A short prompt follows a long one into the bulk lane, so that prompts keep their order.
    pub fn send_prompt(&mut self, line: &[u8]) {
        let can_wait = line.len() > LONG_PROMPT || self.wire.has_unsent(Lane::Bulk);
        self.wire.queue(if can_wait { Lane::Bulk } else { Lane::Urgent }, line);
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Vec<u8>, Disconnected> {
        let broken = loop {
            match &self.broken {
                Some(broken) => break broken,
                None => match self.tunnels.turn(&mut self.wire).await {
                    Ok(Some(line)) => {
                        (self.has_answered, self.wire.timeout) = (true, SILENCE_TIMEOUT);
                        return Ok(line);
                    }
                    Ok(None) => {}
                    Err(broken) => self.broken = Some(broken),
                },
            }
        };
        let mut code = None;
        if matches!(broken, Broken::Closed) && !self.has_answered {
            let exit = async {
                code = self.child.wait().await.ok().and_then(|status| status.code());
                self.stderr.wait_for(|_| false).await.ok();
            };
            tokio::time::timeout(EXIT_TIMEOUT, exit).await.ok();
        }
        let output = format!("{}\n{}", self.wire.noise(), *self.stderr.borrow());
        Err(LinkFailure { host: &self.host, broken, had_answered: self.has_answered, code, output: &output }
            .explain())
    }
}

impl Drop for Transport {
    /// Sends SIGTERM and not SIGKILL, so that a scheduler's client can cancel its job step.
    fn drop(&mut self) {
        let Some(leader) = self.child.id().map(|id| Pid::from_raw(id.cast_signed())) else { return };
        match self.host.way.command {
            Some(_) => killpg(leader, Signal::SIGTERM).ok(),
            // Not the whole group, since the ssh of a jump host may carry a shared connection that is meant to
            // stay.
            None => kill(leader, Signal::SIGTERM).ok(),
        };
    }
}

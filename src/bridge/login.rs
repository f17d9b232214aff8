//! Gives the bridge the variables of a login. ssh runs a command without the user's profile, which is where
//! the agents' folders get onto the PATH and their keys are exported.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader, IsTerminal, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    model::Environment,
    protocol::{BRIDGE, INPUT_IS_SPOILT, WATCH},
};

/// Profiles can print, so the line with the variables starts with this.
const MARK: &str = "pilothouse-variables:";
const OWN_FILE: &str = "PILOTHOUSE_BRIDGE";
/// If the login shell takes longer, the bridge starts without its variables.
const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// In the login shell.
    Report,
    /// With that shell's variables.
    Serve,
}

/// Replaces this process with the `Serve` stage.
pub fn enter(watches: bool) -> Result<Infallible> {
    ensure!(!std::io::stdin().is_terminal(), INPUT_IS_SPOILT);
    let own = Environment::current();
    let mut next = Command::new(std::env::current_exe()?);
    if let Some(login) = own.get("SHELL").and_then(variables_of) {
        next.env_clear().envs(merge(&own, login).0);
    }
    Err(next.args([BRIDGE, &Stage::Serve.to_string()]).args(watches.then_some(WATCH)).exec())
        .context("starting the bridge")
}

pub fn report() -> Result<()> {
    Ok(writeln!(std::io::stdout(), "\n{MARK}{}", serde_json::to_string(&Environment::current())?)?)
}

/// `.bashrc`, where nvm puts its lines, returns at once unless the shell is interactive. But that file may also
/// start tmux or wait for a key, and then the profile alone must do.
fn variables_of(shell: &str) -> Option<Environment> {
    run_shell(shell, &["-l", "-i"]).or_else(|| run_shell(shell, &["-l"]))
}

fn run_shell(shell: &str, flags: &[&str]) -> Option<Environment> {
    let mut child = Command::new(shell)
        .args(flags)
        .args(["-c", &format!("exec \"${OWN_FILE}\" {BRIDGE} {}", Stage::Report)])
        .env(OWN_FILE, std::env::current_exe().ok()?)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (sender, receiver) = mpsc::channel();
    let output = BufReader::new(child.stdout.take()?);
    // What a profile leaves running keeps the pipe open, so this reads no further than the line.
    std::thread::spawn(move || {
        let mut lines = output.split(b'\n').map_while(Result::ok);
        sender.send(lines.find_map(|line| serde_json::from_slice(line.strip_prefix(MARK.as_bytes())?).ok()))
    });
    let variables = receiver.recv_timeout(TIMEOUT);
    child.kill().and_then(|()| child.wait()).ok();
    variables.ok()?
}

/// `/etc/profile` may set the PATH anew, and drop what a container or a scheduler had put first in it.
fn merge(own: &Environment, mut login: Environment) -> Environment {
    let folders = |environment: &Environment| {
        Vec::from_iter(
            environment.get("PATH").into_iter().flat_map(|path| path.split(':')).map(str::to_owned),
        )
    };
    let (mut lost, kept) = (folders(own), folders(&login));
    lost.retain(|folder| !kept.contains(folder));
    login.0.insert("PATH".to_owned(), [lost, kept].concat().join(":"));
    login.0.remove(OWN_FILE);
    login
}

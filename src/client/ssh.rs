//! The command that reaches a host, for a link and for an install alike.

use tokio::process::Command;

use crate::config::{expand_home, hosts::Host};

/// ssh must never prompt, and must skip what the user's settings do for an interactive login.
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "EscapeChar=none",
];
/// The words that have ssh run `remote_command` on `host`. `control` is an option about shared connections.
pub fn words(host: &Host, control: Option<&str>, remote_command: &str) -> Vec<String> {
    let options = OPTIONS.into_iter().chain(control).flat_map(|option| ["-o", option]);
    ["ssh"]
        .into_iter()
        .chain(options)
        .chain(["--", host.destination(), remote_command])
        .map(str::to_owned)
        .collect()
}

/// `words` are ssh's or those of the host's own command, which may run ssh too.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(expand_home(words[0].as_ref(), std::env::home_dir().as_deref()));
    command.args(&words[1..]).env("SSH_ASKPASS_REQUIRE", "never");
    command
}

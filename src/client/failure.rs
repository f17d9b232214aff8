//! Says why a link failed and what to do next, from what ssh and the far side have printed.

use super::Disconnected;
use crate::{
    config::hosts::Host,
    model::text,
    protocol::{Broken, INPUT_IS_SPOILT, PROTOCOL, Stamp, VERSION},
};

/// A shell's exit codes for a program that it cannot run, or cannot find.
const NOT_RUN: [i32; 2] = [126, 127];
const STDIN_ADVICE: &str = "look for a start-up file that reads stdin, or a -t in the host's command";

pub struct LinkFailure<'a> {
    pub host: &'a Host,
    pub broken: &'a Broken,
    pub had_answered: bool,
    pub code: Option<i32>,
    pub output: &'a str,
}

impl LinkFailure<'_> {
    pub fn explain(&self) -> Disconnected {
        let name = &self.host.name;
        let last =
            self.output.lines().rfind(|line| !line.trim().is_empty()).map(|line| text::one_line(line, 200));
        let install = format!("Install this version there with `pilothouse host install {name}`");
        match self.broken {
            // The host's store may have been migrated, so it is this machine that must upgrade.
            Broken::Mismatch(Stamp { version, protocol }) if *protocol > PROTOCOL => {
                Disconnected::Refused(format!(
                    "{name} has Pilothouse {} (protocol {protocol}), which is newer than this ({VERSION}, protocol {PROTOCOL}). Install that version here",
                    text::one_line(version, 40)
                ))
            }
            Broken::Mismatch(Stamp { version, protocol }) => Disconnected::NotInstalled(format!(
                "{name} has Pilothouse {} (protocol {protocol}), and this is {VERSION} (protocol {PROTOCOL}). {install}",
                text::one_line(version, 40)
            )),
            Broken::Silent(_) if !self.had_answered => Disconnected::Silent(format!(
                "{name} has given {}. If you can log in there: {STDIN_ADVICE}",
                self.broken
            )),
            Broken::Silent(_) => Disconnected::Silent(format!("{name} has given {}", self.broken)),
            _ if self.had_answered => Disconnected::Lost(format!("the link to {name} was cut")),
            _ if let Some(advice) = self.advice() => Disconnected::Refused(advice),
            _ if self.output.contains(&format!("unrecognized subcommand '{}'", crate::protocol::BRIDGE)) => {
                Disconnected::NotInstalled(format!("{name} has an older Pilothouse. {install}"))
            }
            _ if self.code.is_some_and(|code| NOT_RUN.contains(&code))
                || self.output.contains("executable file not found") =>
            {
                Disconnected::NotInstalled(format!(
                    "{name} has no {} that runs. {install}, or give its path as the host's `program` in hosts.toml",
                    self.host.way.program.as_deref().unwrap_or("`pilothouse`")
                ))
            }
            _ => Disconnected::Lost(format!(
                "{name} cannot be reached: {}",
                last.unwrap_or_else(|| self.broken.to_string()).trim_end_matches('.')
            )),
        }
    }

    /// Advice for a failure that trying again would not mend.
    pub fn advice(&self) -> Option<String> {
        let name = &self.host.name;
        let destination = self.host.destination();
        let login = match &self.host.way.command {
            None => format!("`ssh {destination}`"),
            Some(_) => "its command by hand".to_owned(),
        };
        let says = |words: &str| self.output.contains(words);
        Some(if says("REMOTE HOST IDENTIFICATION HAS CHANGED") {
            format!(
                "the key of {name} has changed, so it may be another machine. Run {login} to see the warning, and ask whoever runs it"
            )
        } else if says("Host key verification failed") {
            format!("ssh does not know the key of {name}. Run {login} once, to check the key and accept it")
        } else if says("Permission denied (")
            || says("Permission denied, please")
            || says("Too many authentication failures")
        {
            format!(
                "{name} wants a password or another key, and Pilothouse asks for none. Load your key with `ssh-add`, \
                 install it with `ssh-copy-id {destination}`, or keep a login open with ssh's ControlMaster"
            )
        } else if says(INPUT_IS_SPOILT) {
            format!("what is sent to {name} does not arrive unchanged: {STDIN_ADVICE}")
        } else {
            return None;
        })
    }
}

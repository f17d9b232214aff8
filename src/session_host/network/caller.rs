//! The process that has made a connection.

use std::{io::Read, os::fd::AsFd};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{Pid, getpgid},
};

use crate::{model::text, sandbox::network::seccomp::Process};

/// The most bytes that are read of a command line.
const MOST_BYTES: u64 = 1024;

pub struct Caller {
    process: Process,
    pub command_line: String,
    /// It is the agent or a helper of the agent's own, and no command. Only what is shown depends on this.
    pub is_agent: bool,
    /// Its stderr is not the agent's, which no model reads, and which may be a screen.
    pub can_be_told: bool,
}

fn shares_stream(number: u8, one: Pid, other: Pid) -> bool {
    let file = |process: Pid| std::fs::read_link(format!("/proc/{process}/fd/{number}")).ok();
    file(one) == file(other)
}

/// An agent's launcher passes its stdin on, while a command and an MCP server each get their own. The git with which
/// an agent updates its plugins stays in its process group, unlike a command's.
pub fn is_of_agent(process: Pid, agent: Option<Pid>) -> bool {
    let is_git =
        || std::fs::read(format!("/proc/{process}/comm")).is_ok_and(|name| name.starts_with(b"git-remote"));
    agent.is_some_and(|agent| {
        getpgid(Some(agent)) == getpgid(Some(process)) && (shares_stream(0, agent, process) || is_git())
    })
}

impl Caller {
    pub fn new(process: Process, agent: Option<Pid>) -> Self {
        let mut line = Vec::new();
        let file = std::fs::File::open(format!("/proc/{}/cmdline", process.id));
        file.and_then(|file| file.take(MOST_BYTES).read_to_end(&mut line)).ok();
        let command_line = String::from_utf8_lossy(&line).replace('\0', " ").trim().to_owned();
        let can_be_told = agent.is_none_or(|agent| !shares_stream(2, agent, process.id));
        Self { is_agent: is_of_agent(process.id, agent), can_be_told, process, command_line }
    }

    pub fn id(&self) -> Pid {
        self.process.id
    }

    /// Writes to its stderr, which the agent reads with the command's output. Few programs show why a connection
    /// was cut, and none can inside TLS.
    pub fn tell(&self, message: &str) {
        let Ok(stderr) = self.process.file(2) else { return };
        let mut room = [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)];
        // Less than a page, so a pipe with any room takes it without waiting.
        let line = format!("pilothouse: {}\n", text::one_line(message, 900));
        if poll(&mut room, PollTimeout::ZERO).is_ok() && room[0].revents() == Some(PollFlags::POLLOUT) {
            nix::unistd::write(&stderr, line.as_bytes()).ok();
        }
    }
}

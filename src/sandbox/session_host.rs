//! The session host: a small process between the daemon and an agent, which leaves nothing behind.
//!
//! As a subreaper it inherits every orphan of the agent, even one in a session of its own. It ends
//! them all when the agent exits, when it is signalled, or when the daemon's end of their shared
//! stdin closes, which also happens when the daemon is killed. For a sandbox it is also the
//! [`Monitor`].

use std::{
    ffi::{OsStr, OsString},
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal, kill},
        signalfd::{SfdFlags, SignalFd},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, setsid},
};
use serde::{Deserialize, Serialize};

use super::{
    Spec,
    monitor::Monitor,
    processes::{self, descendants},
};
use crate::config::open_files;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A process can fork between being listed and being killed, so killing is repeated.
const KILL_AGAIN: Duration = Duration::from_millis(20);

/// The session host's first argument, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub(super) lifetime: Lifetime,
    pub(super) spec: Option<PathBuf>,
    /// Variables for the command alone. They can name a library that the agent has written.
    pub(super) loader: Vec<(String, String)>,
    /// The soft limit of open files for the command.
    pub(super) open_files: Option<u64>,
}

/// What the child must not outlive.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Lifetime {
    Stdin,
    Parent,
}

struct SessionHost {
    lifetime: Lifetime,
    monitor: Option<Monitor>,
    signals: SignalFd,
    agent: Pid,
    /// As a shell would give it.
    status: Option<u8>,
}

/// Runs the command, and gives its exit status once it has no descendant left.
pub fn keep(charge: &str, program: OsString, args: Vec<OsString>) -> Result<u8> {
    let Charge { lifetime, spec, loader, open_files } = serde_json::from_str(charge)?;
    open_files.into_iter().for_each(open_files::remember);
    prctl::set_child_subreaper(true)?;
    prctl::set_name(c"pilothouse")?;
    // Out of reach of a Ctrl-C that is meant for a daemon in the foreground.
    setsid()?;
    watched().thread_block()?;
    let signals = SignalFd::with_flags(&watched(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

    if lifetime == Lifetime::Parent {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
    }
    let (monitor, agent) = match spec {
        Some(file) => {
            let command = [vec![program], args].concat();
            Monitor::start(&Spec::take_over(&file)?, &command, &loader)
                .map(|(monitor, bwrap)| (Some(monitor), bwrap))?
        }
        None => {
            let agent = child(&program)
                .args(args)
                .spawn()
                .with_context(|| format!("starting {}", program.display()))?;
            (None, Pid::from_raw(agent.id().try_into()?))
        }
    };
    let mut session_host = SessionHost { lifetime, monitor, signals, agent, status: None };
    let watching = session_host.watch();
    session_host.end_all()?;
    session_host.monitor.into_iter().for_each(Monitor::finish);
    watching.map(|()| session_host.status.unwrap_or(1))
}

fn watched() -> SigSet {
    SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])
}

/// The one child that is kept. In its own group, a `kill 0` of the agent misses the session host.
pub(super) fn child(program: &OsStr) -> Command {
    let (mut command, watched) = (Command::new(program), watched());
    open_files::put_back(command.process_group(0));
    #[expect(unsafe_code, reason = "a parent-death signal can only be set in the child")]
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            watched.thread_unblock()?;
            Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    command
}

impl SessionHost {
    /// Returns when it is time to end.
    fn watch(&mut self) -> Result<()> {
        let stdin = std::io::stdin();
        while self.reap() && self.status.is_none() {
            // With no events asked for, only a hang-up wakes us, and the agent's input stays unread.
            let input =
                (self.lifetime == Lifetime::Stdin).then(|| PollFd::new(stdin.as_fd(), PollFlags::empty()));
            let (files, daemon) = self.monitor.as_ref().map(Monitor::sources).unzip();
            let daemon = daemon.flatten();
            let news = files.into_iter().chain([self.signals.as_fd()]).chain(daemon);
            let mut sources: Vec<_> =
                input.into_iter().chain(news.map(|source| PollFd::new(source, PollFlags::POLLIN))).collect();
            let left = self
                .monitor
                .as_ref()
                .and_then(Monitor::deadline)
                .map(|at| at.saturating_duration_since(Instant::now()));
            // Rounded up, or the last millisecond would be spent spinning.
            let left = left.map(|left| PollTimeout::try_from(left + Duration::from_millis(1)));
            wait(&mut sources, left.transpose()?.unwrap_or(PollTimeout::NONE))?;
            let hung_up = self.lifetime == Lifetime::Stdin && sources[0].any() == Some(true);
            let has_request =
                daemon.is_some() && sources.last().and_then(|source| source.any()) == Some(true);
            self.monitor.iter_mut().try_for_each(|monitor| monitor.attend(has_request))?;
            if hung_up
                || self
                    .signals
                    .read_signal()?
                    .is_some_and(|signal| signal.ssi_signo != Signal::SIGCHLD as u32)
            {
                break;
            }
        }
        Ok(())
    }

    fn end_all(&mut self) -> Result<()> {
        // bwrap answers SIGTERM by killing all inside, which would leave the agent no time to save.
        let spared = self.monitor.is_some().then_some(self.agent);
        let signal_all = |signal| {
            let meant = |process: &Pid| signal == Signal::SIGKILL || Some(*process) != spared;
            descendants(Pid::this())
                .into_iter()
                .filter(meant)
                .filter(|&process| kill(process, signal).is_ok())
                .count()
        };
        if self.reap() {
            signal_all(Signal::SIGTERM);
        }
        let deadline = Instant::now() + GRACE;
        while self.reap() {
            let left = deadline.saturating_duration_since(Instant::now());
            // What remains but cannot be signalled, such as a command under sudo, is beyond us.
            if left.is_zero() && (signal_all(Signal::SIGKILL) == 0 || deadline.elapsed() > GRACE) {
                break;
            }
            let timeout = PollTimeout::try_from(left.max(KILL_AGAIN))?;
            wait(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], timeout)?;
            self.signals.read_signal()?;
        }
        Ok(())
    }

    /// Collects the dead, and says whether any child lives.
    fn reap(&mut self) -> bool {
        let _waiting = processes::own_children();
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => return true,
                Ok(WaitStatus::Exited(process, code)) if process == self.agent => {
                    self.status = Some(code as u8)
                }
                Ok(WaitStatus::Signaled(process, signal, _)) if process == self.agent => {
                    self.status = Some(128 + signal as u8)
                }
                Err(Errno::ECHILD) => return false,
                Ok(_) | Err(_) => {}
            }
        }
    }
}

fn wait(sources: &mut [PollFd], timeout: PollTimeout) -> nix::Result<()> {
    match poll(sources, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error),
    }
}

//! Runs one program and leaves nothing of it behind.
//!
//! As a subreaper, this process inherits every orphan of the program, even one in a session of its own.
//! For a sandbox it is also the [`Monitor`]. A session host has a reaper on its main thread, and any other
//! child gets a small process that is nothing else.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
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
        signal::{SigSet, Signal, kill, killpg},
        signalfd::{SfdFlags, SignalFd},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, setsid},
};
use serde::{Deserialize, Serialize};

use super::{
    Spec, Start,
    control::{Message, Request},
    monitor::{Activity, Monitor},
    processes::{self, descendants},
};
use crate::{
    config::open_files,
    model::{Environment, text},
};

/// The time between asking a program to end and killing it.
const GRACE: Duration = Duration::from_secs(2);
/// A process can fork between being listed and being killed, so killing is repeated.
const KILL_AGAIN: Duration = Duration::from_millis(20);

/// The first argument of a reaper's own process, as JSON.
#[derive(Serialize, Deserialize)]
pub struct ReaperArgs {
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

/// A program's stdin, stdout and stderr.
pub struct Streams(pub [OwnedFd; 3]);

impl Streams {
    pub fn of_terminal(side: OwnedFd) -> io::Result<Self> {
        Ok(Self([side.try_clone()?, side.try_clone()?, side]))
    }

    fn own() -> io::Result<Self> {
        let stdin = io::stdin();
        let stdout = io::stdout();
        let stderr = io::stderr();
        let [stdin, stdout, stderr] =
            [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()].map(|stream| stream.try_clone_to_owned());
        Ok(Self([stdin?, stdout?, stderr?]))
    }

    pub fn give(&self, command: &mut Command) -> io::Result<()> {
        let [stdin, stdout, stderr] = &self.0;
        command.stdin(stdin.try_clone()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        Ok(())
    }
}

pub struct Reaper {
    monitor: Option<Monitor>,
    signals: SignalFd,
    program: Option<Pid>,
    /// The program is the user's own, so what it detaches lives on.
    is_users_own: bool,
    /// The program's exit status, as a shell would give it.
    pub status: Option<u8>,
    /// The other children that were collected, each with its status.
    pub collected: Vec<(Pid, u8)>,
}

/// Why [`Reaper::wait`] has returned. With neither, it has only done its own work.
pub struct Woken {
    pub is_ready: bool,
    pub is_signalled: bool,
}

/// A reaper as a process of its own. Gives the command's exit status once it has no descendant left.
pub fn run(reaper_args: &str, command: Vec<OsString>) -> Result<u8> {
    let ReaperArgs { lifetime, spec, loader, open_files } = serde_json::from_str(reaper_args)?;
    if let Some(limit) = open_files {
        open_files::remember(limit);
    }
    let mut reaper = Reaper::new()?;
    if lifetime == Lifetime::Parent {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
    }
    let mut variables = Environment::current();
    variables.0.extend(loader);
    let containment = spec.as_deref().map(Spec::take_over).transpose()?;
    let start = Start { command, cwd: std::env::current_dir()?, variables, containment };
    reaper.start(&start, &Streams::own()?, Activity::Unknown)?;
    let stdin = io::stdin();
    let mut watch = || {
        while reaper.status.is_none() {
            // With no events asked for, only a hang-up wakes us, and the program's input stays unread.
            let input = (lifetime == Lifetime::Stdin).then(|| PollFd::new(stdin.as_fd(), PollFlags::empty()));
            let woken = reaper.wait(input)?;
            reaper.collected.clear();
            if woken.is_ready || woken.is_signalled {
                break;
            }
        }
        anyhow::Ok(())
    };
    let watched = watch();
    for message in reaper.end()? {
        if let Message::Notice(notice) = message {
            eprintln!("pilothouse: {}", text::visible(&notice));
        }
    }
    watched.map(|()| reaper.status.unwrap_or(1))
}

/// The signals that a reaper blocks, and that its children must get back.
pub fn blocked_signals() -> SigSet {
    SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])
}

fn command(program: &OsStr, start: &Start, streams: &Streams) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.current_dir(&start.cwd).env_clear().envs(&start.variables.0);
    streams.give(&mut command)?;
    open_files::put_back(&mut command);
    Ok(command)
}

/// The command for the reaper's program. That has its own group, so a `kill 0` of the agent misses the reaper.
pub(super) fn child(program: &OsStr, start: &Start, streams: &Streams) -> io::Result<Command> {
    let mut command = command(program, start, streams)?;
    let blocked = blocked_signals();
    #[expect(unsafe_code, reason = "a parent-death signal can only be set in the child")]
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.process_group(0).pre_exec(move || {
            blocked.thread_unblock()?;
            Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    Ok(command)
}

fn spawn(command: &mut Command, start: &Start) -> Result<Pid> {
    let child = command.args(&start.command[1..]).spawn();
    let child = child.with_context(|| format!("starting {}", start.command[0].display()))?;
    Ok(Pid::from_raw(child.id().try_into()?))
}

impl Reaper {
    /// It must be made before any other thread, which would otherwise get its signals.
    pub fn new() -> Result<Self> {
        prctl::set_name(c"pilothouse")?;
        // Out of reach of a Ctrl-C that is meant for a daemon in the foreground.
        setsid()?;
        blocked_signals().thread_block()?;
        Ok(Self {
            monitor: None,
            signals: SignalFd::with_flags(
                &blocked_signals(),
                SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
            )?,
            program: None,
            is_users_own: false,
            status: None,
            collected: Vec::new(),
        })
    }

    pub fn start(&mut self, start: &Start, streams: &Streams, activity: Activity) -> Result<()> {
        prctl::set_child_subreaper(true)?;
        self.program = Some(match &start.containment {
            Some(spec) => {
                let (monitor, bwrap) = Monitor::start(spec, start, streams, activity)?;
                self.monitor = Some(monitor);
                bwrap
            }
            None => spawn(&mut child(&start.command[0], start, streams)?, start)?,
        });
        Ok(())
    }

    /// Starts the user's own program on a terminal. As in any terminal, it is only hung up on.
    #[expect(unsafe_code, reason = "a controlling terminal can only be taken in the child")]
    pub fn start_users_own(&mut self, start: &Start, terminal: &Streams) -> Result<()> {
        nix::ioctl_write_int_bad!(take_terminal, nix::libc::TIOCSCTTY);
        let mut command = command(&start.command[0], start, terminal)?;
        let blocked = blocked_signals();
        // SAFETY: the closure makes three system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                blocked.thread_unblock()?;
                Ok(setsid().and_then(|_| take_terminal(0, 0)).map(drop)?)
            })
        };
        self.is_users_own = true;
        self.program = Some(spawn(&mut command, start)?);
        Ok(())
    }

    /// Waits once for `source`, a signal or the sandbox. An error means that the program must end.
    pub fn wait(&mut self, source: Option<PollFd>) -> Result<Woken> {
        let has_source = source.is_some();
        let own = self.monitor.as_ref().map(Monitor::source).into_iter().chain([self.signals.as_fd()]);
        let mut sources: Vec<_> =
            source.into_iter().chain(own.map(|source| PollFd::new(source, PollFlags::POLLIN))).collect();
        let deadline = self.monitor.as_ref().and_then(Monitor::deadline);
        // Rounded up, or the last millisecond would be spent spinning.
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()) + Duration::from_millis(1));
        wait(&mut sources, left.map(PollTimeout::try_from).transpose()?.unwrap_or(PollTimeout::NONE))?;
        let is_ready = has_source && sources[0].any() == Some(true);
        let signal = self.signals.read_signal()?;
        self.reap();
        if let Some(monitor) = &mut self.monitor {
            monitor.handle_changes()?;
        }
        Ok(Woken {
            is_ready,
            is_signalled: signal.is_some_and(|one| one.ssi_signo != Signal::SIGCHLD as u32),
        })
    }

    /// An outer error means that the program must end. With no sandbox left, there is nothing to do.
    pub fn answer(&mut self, request: Request) -> Result<Result<()>> {
        self.monitor.as_mut().map_or(Ok(Ok(())), |monitor| monitor.answer(request))
    }

    pub fn messages(&mut self) -> Vec<Message> {
        self.monitor.as_mut().map(Monitor::messages).unwrap_or_default()
    }

    /// Lets the program go on, if whoever has suspended it has died before they could.
    pub fn resume(&self) {
        if self.status.is_none() && self.program.is_some_and(processes::is_stopped) {
            descendants(Pid::this()).into_iter().rev().for_each(|process| _ = kill(process, Signal::SIGCONT));
        }
    }

    /// Returns once the program has gone, with the sandbox's last messages.
    pub fn end(&mut self) -> Result<Vec<Message>> {
        if self.is_users_own { self.hang_up() } else { self.end_all() }?;
        Ok(self.monitor.take().map(Monitor::finish).unwrap_or_default())
    }

    fn hang_up(&mut self) -> Result<()> {
        let Some(program) = self.program.filter(|_| self.reap() && self.status.is_none()) else {
            return Ok(());
        };
        kill(program, Signal::SIGHUP).ok();
        let deadline = Instant::now() + GRACE;
        while self.reap() && self.status.is_none() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() && (killpg(program, Signal::SIGKILL).is_err() || deadline.elapsed() > GRACE) {
                break;
            }
            self.pause(left)?;
        }
        Ok(())
    }

    fn end_all(&mut self) -> Result<()> {
        // bwrap answers SIGTERM by killing all inside, which would leave the agent no time to save.
        let spared = self.program.filter(|_| self.monitor.is_some());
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
            self.pause(left)?;
        }
        Ok(())
    }

    /// Sleeps for `most`, or until a signal comes.
    fn pause(&mut self, most: Duration) -> Result<()> {
        let timeout = PollTimeout::try_from(most.max(KILL_AGAIN))?;
        wait(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], timeout)?;
        Ok(self.signals.read_signal().map(drop)?)
    }

    /// Collects the dead, and says whether any child lives.
    fn reap(&mut self) -> bool {
        let _waiting = processes::own_children();
        loop {
            let (process, status) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => return true,
                Ok(WaitStatus::Exited(process, code)) => (process, code as u8),
                Ok(WaitStatus::Signaled(process, signal, _)) => (process, 128 + signal as u8),
                Err(Errno::ECHILD) => return false,
                Ok(_) | Err(_) => continue,
            };
            if Some(process) == self.program && self.status.is_none() {
                self.status = Some(status);
            } else {
                self.collected.push((process, status));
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

//! Who descends from whom, as `/proc` tells it, and a reaper's own short-lived children.

use std::{
    collections::HashMap,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use crate::model::lock;

/// Held while a child is waited for, since a reaper collects whatever has ended.
pub fn own_children() -> MutexGuard<'static, ()> {
    static WAITING: Mutex<()> = Mutex::new(());
    lock(&WAITING)
}

pub fn limit_time(command: &mut Command, seconds: u32) {
    #[expect(unsafe_code, reason = "an alarm can only be set in the child")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            nix::unistd::alarm::set(seconds);
            Ok(())
        });
    }
}

/// Returns once `pipe` can be read. If bwrap is killed in its first moments, its child waits for it for ever and keeps
/// the pipe open, so the group that `bwrap` leads is then killed too.
pub fn await_bwrap(bwrap: &Child, pipe: impl AsFd) {
    const POLL_MS: u8 = 100;
    let leader = Pid::from_raw(bwrap.id().cast_signed());
    while !matches!(poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], POLL_MS), Ok(1..)) {
        if status_field(leader, 0).is_none_or(|state| state == "Z") {
            killpg(leader, Signal::SIGKILL).ok();
        }
    }
}

/// A field of `/proc/PID/stat`. From index 0, they are the state, the parent, the group and the session.
fn status_field(process: Pid, index: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these fields can hold anything, parentheses and bad UTF-8 too.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(index).map(str::to_owned)
}

fn parent_of(process: Pid) -> Option<Pid> {
    status_field(process, 1)?.parse().ok().map(Pid::from_raw)
}

pub(super) fn is_stopped(process: Pid) -> bool {
    status_field(process, 0).is_some_and(|state| state == "T")
}

fn all() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// Kills what a reaper that was itself just killed has left in its session, with all that descends from that.
/// No other process can get the leader's id while its session has a member.
pub fn end_session(leader: Pid) {
    let is_member = |process: &Pid| {
        *process != leader && status_field(*process, 3).is_some_and(|session| session == leader.to_string())
    };
    let members = Vec::from_iter(all().filter(is_member));
    let below = Vec::from_iter(members.iter().flat_map(|member| descendants(*member)));
    members.into_iter().chain(below).for_each(|process| _ = kill(process, Signal::SIGKILL));
}

/// Waits for the threads of a killed process. The last lets go of its locks just after its sockets close.
pub fn await_threads(process: Pid) {
    let threads = || std::fs::read_dir(format!("/proc/{process}/task")).map_or(0, Iterator::count);
    let began = Instant::now();
    while threads() > 1 && began.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// All that descends from a process stands still, until this is dropped.
pub struct Suspended(Vec<Pid>);

impl Suspended {
    pub fn below(root: Pid) -> Self {
        let (mut seen, mut stopped) = (std::collections::HashSet::new(), Vec::new());
        // One can fork between being listed and being stopped. Parents come first, so that no shell sees its job stop.
        loop {
            let new = Vec::from_iter(descendants(root).into_iter().filter(|process| seen.insert(*process)));
            if new.is_empty() {
                return Self(stopped);
            }
            let running =
                new.into_iter().filter(|process| status_field(*process, 0).is_some_and(|state| state != "T"));
            stopped.extend(running.filter(|process| kill(*process, Signal::SIGSTOP).is_ok()));
        }
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        for process in self.0.iter().rev() {
            kill(*process, Signal::SIGCONT).ok();
        }
    }
}

/// The nearest first. None if there is no such process.
pub fn ancestors(process: Pid) -> Option<impl Iterator<Item = Pid>> {
    Some(std::iter::successors(Some(parent_of(process)?), |&parent| parent_of(parent)))
}

pub fn descends_from(process: Pid, ancestor: Pid) -> bool {
    ancestors(process).is_some_and(|mut all| all.any(|parent| parent == ancestor))
}

pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for process in all() {
        if let Some(parent) = parent_of(process) {
            children.entry(parent).or_default().push(process);
        }
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(process).unwrap_or_default());
        next += 1;
    }
    found
}

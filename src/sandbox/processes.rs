//! Who descends from whom, as `/proc` tells it, and the keeper's own short-lived children.

use std::{
    collections::HashMap,
    os::unix::process::CommandExt,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::unistd::Pid;

/// Held while a child is waited for, since the keeper reaps whatever has ended.
pub fn own_children() -> MutexGuard<'static, ()> {
    static WAITING: Mutex<()> = Mutex::new(());
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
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

fn parent_of(process: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these fields can hold anything, parentheses and bad UTF-8 too.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(1)?.parse().ok().map(Pid::from_raw)
}

/// None if there is no such process.
pub fn descends_from(process: Pid, ancestor: Pid) -> Option<bool> {
    let mut ancestors = std::iter::successors(Some(parent_of(process)?), |&parent| parent_of(parent));
    Some(ancestors.any(|parent| parent == ancestor))
}

pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw)) {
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

//! What the keeper does for a sandbox, from outside it: it holds the guards, disarms new
//! repositories, and keeps logins in step.

use std::{
    collections::BTreeSet,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::{
    Guard, Login, OWN_BINARY,
    guards::Journal,
    nested::{self, Nested},
    processes::descendants,
};
use crate::model::text;

/// Lets whoever deletes a whole folder get done before a placeholder reappears in it.
const AFTER_DELETION: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Duties {
    pub journal: PathBuf,
    pub guards: Vec<Guard>,
    pub logins: Vec<Login>,
    /// Paths of the workspace at which the sandbox shows something else.
    pub masked: Vec<PathBuf>,
    pub nested: Nested,
}

pub struct Warden {
    duties: Duties,
    journal: Journal,
    changes: Inotify,
    watched: Vec<(WatchDescriptor, PathBuf)>,
}

impl Duties {
    fn index(&self) -> Option<PathBuf> {
        Some(self.nested.checkout.as_ref()?.git_folder.join("index"))
    }
}

impl Warden {
    pub fn new(duties: Duties) -> Result<Self> {
        let mut journal = Journal::open(&duties.journal)?;
        for guard in &duties.guards {
            journal.ensure(guard).with_context(|| format!("guarding {}", guard.path.display()))?;
        }
        duties.nested.checkout.iter().try_for_each(|checkout| journal.overlook(checkout, &duties.masked))?;
        let changes = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
            .context("watching files; raise fs.inotify.max_user_instances")?;
        let replaced = AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MOVED_FROM | AddWatchFlags::IN_DELETE;
        let guarded = duties
            .guards
            .iter()
            .map(|guard| guard.path.clone())
            .chain(duties.index())
            .map(|path| (path, replaced));
        let logins =
            duties.logins.iter().flat_map(|login| [login.real.clone(), login.home.join(&login.copy)]);
        let mut watched = Vec::new();
        for (path, events) in
            guarded.chain(logins.map(|path| (path, replaced | AddWatchFlags::IN_CLOSE_WRITE)))
        {
            if let Some(folder) = path.parent().filter(|folder| folder.is_dir()) {
                let adding = AddWatchFlags::from_bits_retain(nix::libc::IN_MASK_ADD);
                watched.push((changes.add_watch(folder, events | adding).context("watching files")?, path));
            }
        }
        duties.logins.iter().try_for_each(Login::reconcile).context("copying the login")?;
        Ok(Self { duties, journal, changes, watched })
    }

    pub fn source(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }

    /// An error means that the sandbox no longer holds, and must end.
    pub fn attend(&mut self) -> Result<()> {
        let mut changed = BTreeSet::new();
        for event in std::iter::from_fn(|| self.changes.read_events().ok()).flatten() {
            let is_it = |(watch, path): &&(WatchDescriptor, PathBuf)| {
                event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW)
                    || *watch == event.wd && path.file_name() == event.name.as_deref()
            };
            changed.extend(self.watched.iter().filter(is_it).map(|(_, path)| path.clone()));
        }
        if self
            .duties
            .logins
            .iter()
            .any(|login| changed.contains(&login.real) || changed.contains(&login.home.join(&login.copy)))
        {
            self.reconcile();
        }
        if self.duties.index().is_some_and(|index| changed.contains(&index)) {
            self.duties.nested.disarm();
        }
        let mut lost: Vec<_> =
            self.duties.guards.iter().filter(|guard| changed.contains(&guard.path)).collect();
        if lost.iter().any(|guard| !guard.path.exists()) {
            std::thread::sleep(AFTER_DELETION);
        }
        lost.retain(|guard| guard.path.parent().is_some_and(Path::exists));
        lost.iter().try_for_each(|guard| self.journal.ensure(guard))?;
        let namespace =
            |process: &dyn std::fmt::Display| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
        let is_inside =
            |process: &Pid| namespace(process).is_some_and(|other| Some(other) != namespace(&"self"));
        if !lost.is_empty()
            && let Some(inside) = descendants(Pid::this()).into_iter().find(is_inside)
        {
            let paths =
                lost.iter().flat_map(|guard| [guard.mask.as_ref().unwrap_or(&guard.path), &guard.path]);
            let status =
                Command::new(OWN_BINARY).args([super::REMOUNT, &inside.to_string()]).args(paths).status()?;
            ensure!(
                status.success(),
                "{} was replaced, and cannot be made read-only again",
                lost[0].path.display()
            );
        }
        Ok(())
    }

    fn reconcile(&self) {
        if let Err(error) = self.duties.logins.iter().try_for_each(Login::reconcile) {
            eprintln!("pilothouse: the login is out of step: {error:#}");
        }
    }

    /// Once nothing is left inside.
    pub fn finish(self) {
        self.duties
            .nested
            .disarm()
            .iter()
            .for_each(|held| eprintln!("pilothouse: {}", text::visible(&nested::held_notice(held))));
        self.reconcile();
    }
}

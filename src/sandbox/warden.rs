//! What the keeper does for a sandbox, from outside it: it holds the guards, disarms new
//! repositories, and keeps logins in step.

use std::{
    collections::BTreeSet,
    io,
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
    /// git's private list of what to ignore.
    pub exclude: Option<PathBuf>,
    pub nested: Nested,
}

pub struct Warden {
    duties: Duties,
    journal: Journal,
    changes: Inotify,
    watched: Vec<(WatchDescriptor, PathBuf)>,
}

impl Duties {
    /// Through a file, since they can outgrow an argument.
    pub(super) fn hand_over(&self) -> io::Result<PathBuf> {
        let folder = self.journal.parent().unwrap_or(&self.journal);
        std::fs::create_dir_all(folder)?;
        let path = folder.with_file_name(format!("duties-{}", uuid::Uuid::new_v4()));
        std::fs::write(&path, serde_json::to_vec(self)?).map(|()| path)
    }

    pub(super) fn take_over(file: &Path) -> Result<Self> {
        let duties = serde_json::from_slice(&std::fs::read(file)?)?;
        std::fs::remove_file(file)?;
        Ok(duties)
    }

    fn reconcile(&self) {
        for error in self.logins.iter().filter_map(|login| login.reconcile().err()) {
            eprintln!("pilothouse: the login is out of step: {error:#}");
        }
    }

    /// When one of these changes, git may find a repository that it did not before.
    fn signposts(&self) -> Vec<PathBuf> {
        self.nested
            .checkout
            .iter()
            .flat_map(|checkout| [checkout.index(), checkout.git_folder.join("HEAD")])
            .collect()
    }
}

impl Warden {
    pub fn new(duties: Duties) -> Result<Self> {
        let mut journal = Journal::open(&duties.journal)?;
        let made = journal.ensure(&Vec::from_iter(&duties.guards))?;
        let files = made
            .iter()
            .filter(|guard| guard.content.is_some())
            .filter_map(|guard| guard.path.strip_prefix(&duties.nested.workspace).ok());
        let files: Vec<_> = files.filter(|file| !file.iter().any(|part| part == ".git")).collect();
        duties
            .exclude
            .iter()
            .filter(|_| !files.is_empty())
            .try_for_each(|list| journal.exclude(list, &files))?;
        duties.nested.checkout.iter().try_for_each(|checkout| journal.overlook(checkout, &duties.masked))?;
        let changes = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
            .context("watching files; raise fs.inotify.max_user_instances")?;
        let replaced = AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MOVED_FROM | AddWatchFlags::IN_DELETE;
        let guarded = duties
            .guards
            .iter()
            .map(|guard| guard.path.clone())
            .chain(duties.signposts())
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
            self.duties.reconcile();
        }
        if self.duties.signposts().iter().any(|file| changed.contains(file)) {
            self.duties.nested.disarm();
        }
        let mut lost: Vec<_> =
            self.duties.guards.iter().filter(|guard| changed.contains(&guard.path)).collect();
        if lost.iter().any(|guard| !guard.path.exists()) {
            std::thread::sleep(AFTER_DELETION);
        }
        lost.retain(|guard| guard.path.parent().is_some_and(Path::exists));
        self.journal.ensure(&lost)?;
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

    /// Once nothing is left inside.
    pub fn finish(self) {
        let Self { duties, journal, changes, .. } = self;
        std::thread::scope(|scope| {
            // Closing it takes the kernel several milliseconds.
            scope.spawn(|| drop(changes));
            duties
                .nested
                .disarm()
                .iter()
                .for_each(|held| eprintln!("pilothouse: {}", text::visible(&nested::held_notice(held))));
            duties.reconcile();
            drop(journal);
        });
    }
}

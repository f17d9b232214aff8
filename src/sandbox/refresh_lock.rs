//! Lets only one copy of an agent refresh a login at a time, sandboxed or bare. A refresh token can be
//! spent once.
//!
//! The agent locks by making two folders in turn. Inside, the second is kept taken, so that the agent
//! gives up and tries again a second later. Making the first has by then told the monitor, which takes
//! the lock of the bare copies, brings the login up to date, and only then frees the second.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use super::spec::LockPaths;

/// The agent tries again after one or two seconds.
const LONGEST_UNUSED: Duration = Duration::from_secs(4);
/// The agent takes a lock for abandoned when it has not been touched for this long.
const STALE: Duration = Duration::from_secs(60);
const NEVER_STALE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub struct RefreshLock {
    paths: LockPaths,
    /// The second folder, by its path outside.
    second: Option<PathBuf>,
    /// While the lock of the bare copies is ours: when the agent last wanted it.
    wanted_at: Option<Instant>,
}

fn touch(folder: &Path, time: SystemTime) {
    File::open(folder).and_then(|folder| folder.set_modified(time)).ok();
}

impl RefreshLock {
    pub fn new(second: Option<PathBuf>, paths: LockPaths) -> Self {
        let lock = Self { paths, second, wanted_at: None };
        lock.block();
        lock
    }

    pub fn is_held(&self) -> bool {
        self.wanted_at.is_some()
    }

    fn block(&self) {
        if let Some(second) = &self.second {
            fs::create_dir(second).ok();
            touch(second, SystemTime::now() + NEVER_STALE);
        }
    }

    fn unblock(&self) {
        if let Some(second) = &self.second {
            fs::remove_dir(second).ok();
        }
    }

    /// The agent has tried to lock. `sync` brings its login up to date.
    pub fn request(&mut self, sync: &dyn Fn() -> bool) {
        let real = &self.paths.real;
        if !self.is_held() {
            let age =
                real.metadata().and_then(|facts| facts.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > STALE) {
                fs::remove_dir(real).ok();
            }
            if fs::create_dir(real).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists) {
                return;
            }
            sync();
            self.unblock();
        }
        self.wanted_at = Some(Instant::now());
    }

    /// Lets go once the agent is done. `is_refreshed` says that its login has just changed, and `sync`
    /// carries that out.
    pub fn release_if_done(&mut self, is_refreshed: bool, sync: &dyn Fn() -> bool) {
        let Some(wanted_at) = &mut self.wanted_at else { return };
        if is_refreshed {
            *wanted_at = wanted_at.checked_sub(LONGEST_UNUSED).unwrap_or(*wanted_at);
        }
        if wanted_at.elapsed() >= LONGEST_UNUSED {
            self.block();
            // One that a killed agent has left must not keep the others out for ever.
            let touched = self.paths.own.symlink_metadata().and_then(|facts| facts.modified());
            if !touched.is_ok_and(|at| at.elapsed().unwrap_or_default() < STALE) {
                sync();
                return self.release();
            }
            self.unblock();
        }
        touch(&self.paths.real, SystemTime::now());
    }

    fn release(&mut self) {
        if self.wanted_at.take().is_some() {
            fs::remove_dir(&self.paths.real).ok();
        }
    }
}

impl Drop for RefreshLock {
    fn drop(&mut self) {
        self.release();
    }
}

//! What a reaper does for a sandbox, from outside it: it holds the guards, reviews what the agent
//! changes, and keeps logins and conversations in step.

use std::{
    collections::{BTreeSet, HashMap},
    os::fd::BorrowedFd,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{
    Held, Home, Spec, Start, Streams,
    control::{Message, Request},
    frozen::Frozen,
    git::nested,
    pin::Pin,
    refresh_lock::RefreshLock,
    review::{Findings, Review},
    running::Sandbox,
    support::Support,
    watches::{Topic, Watches},
};

/// A write through a hard link or a mapping raises no event, so the files are also looked at this often.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Most of what a call leaves running ends a moment after it.
const FIRST_LOOK: Duration = Duration::from_millis(10);
const MOST_DIVERSIONS: usize = 10;

/// What a daemon knows of the agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The daemon says when the agent acts.
    Reported,
    /// The daemon takes the monitor's messages, but the agent may act at any time.
    Unreported,
    /// No daemon follows the agent.
    Unknown,
}

/// The time in which a change may be the agent's.
struct Acting {
    /// The processes that ran before this time, which are the agent and its servers.
    processes: BTreeSet<u32>,
    /// Since when no call runs, and only what the calls have left running keeps it from ending.
    idle_since: Option<Instant>,
    /// The repositories without a guard that the user had, each as it was.
    repositories: HashMap<PathBuf, u64>,
}

pub struct Monitor {
    sandbox: Sandbox,
    watches: Watches,
    reviews: Vec<Review>,
    acting: Option<Acting>,
    frozen: Frozen,
    refresh_lock: Option<RefreshLock>,
    indexing: Option<JoinHandle<()>>,
    activity: Activity,
    has_held_more: bool,
    notices: (Sender<String>, Receiver<String>),
    diversions: usize,
    next_look: Option<Instant>,
    _pins: Vec<Pin>,
}

impl Monitor {
    /// Runs `command` in the best sandbox that the machine supports, and gives bwrap's process.
    pub fn start(spec: &Spec, program: &Start, streams: &Streams, activity: Activity) -> Result<(Self, Pid)> {
        let mut failure = None;
        for &support in Support::candidates() {
            let mut monitor = Self::new(spec.clone(), support, activity)?;
            match monitor.sandbox.start(program, streams)? {
                Err(error) => failure = Some(error),
                Ok(bwrap) => {
                    if let Some(error) = failure.filter(|_| support == Support::OnlyBwrap) {
                        monitor.notify(format!(
                            "The sandbox has no overlays here ({error:#}), so toolchains are read-only, caches \
                             start empty, and git's settings cannot be changed. They need Linux 5.12."
                        ));
                    }
                    return Ok((monitor, bwrap));
                }
            }
        }
        Err(failure.context("no sandbox was tried")?)
    }

    fn new(spec: Spec, support: Support, activity: Activity) -> Result<Self> {
        let pin = |folder: &PathBuf| Pin::new(folder).with_context(|| format!("making {}", folder.display()));
        let pins = spec.pinned.iter().map(pin).collect::<Result<_>>()?;
        let notices = mpsc::channel();
        let mut monitor = Self {
            reviews: spec.reviewed.iter().cloned().map(Review::new).collect(),
            sandbox: Sandbox::new(spec, support, notices.0.clone())?,
            watches: Watches::new()?,
            acting: None,
            frozen: Frozen::default(),
            refresh_lock: None,
            indexing: None,
            activity,
            has_held_more: false,
            notices,
            diversions: 0,
            next_look: None,
            _pins: pins,
        };
        let plan = monitor.sandbox.spec.plan.clone();
        monitor.sandbox.prepare(plan.mounts())?;
        monitor.watch()?;
        let Sandbox { spec, mounts, .. } = &monitor.sandbox;
        spec.logins.iter().try_for_each(|login| login.reconcile().map(drop)).context("copying the login")?;
        if let Some(history) = &spec.history {
            history.sync(&spec.state)?;
        }
        monitor.refresh_lock = spec
            .refresh_lock
            .clone()
            .map(|paths| RefreshLock::new(mounts.in_home(spec, &paths.second), paths));
        if activity != Activity::Reported {
            monitor.work()?;
        }
        monitor.follow();
        Ok(monitor)
    }

    fn watch(&mut self) -> Result<()> {
        let (sandbox, spec) = (&self.sandbox, &self.sandbox.spec);
        let guards = sandbox.guards().map(|guard| (guard.path.clone(), Topic::Guard(guard.path.clone())));
        let with = |topic: Topic| move |path: PathBuf| (path, topic.clone());
        let settings = sandbox.copies().iter().flat_map(|copy| [copy.real.clone(), copy.path()]);
        let logins = spec.logins.iter().flat_map(|login| [login.real.clone(), login.home.join(&login.copy)]);
        let discovery_files = spec.nested.discovery_files().into_iter().chain(sandbox.unguarded_diversions());
        let mut all = guards
            .chain(settings.map(with(Topic::GitSettings)))
            .chain(logins.map(with(Topic::Login)))
            .chain(discovery_files.map(with(Topic::Repositories)))
            .chain(spec.shared_files.iter().map(|path| (path.clone(), Topic::Shared(path.clone()))))
            .chain(spec.followed.iter().cloned().map(with(Topic::Followed)))
            .chain(spec.refresh_lock.iter().map(|paths| (paths.own.clone(), Topic::RefreshLock)));
        all.try_for_each(|(path, topic)| self.watches.add(&path, topic))
    }

    pub fn source(&self) -> BorrowedFd<'_> {
        self.watches.source()
    }

    /// When [`Self::handle_changes`] is due, whatever happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_look
    }

    /// An error means that the sandbox no longer holds, and must end.
    pub fn handle_changes(&mut self) -> Result<()> {
        let changed = self.watches.changed();
        let lost: Vec<_> = changed
            .iter()
            .filter_map(|topic| if let Topic::Guard(path) = topic { Some(&**path) } else { None })
            .collect();
        if !lost.is_empty() {
            self.sandbox.restore(&lost)?;
        }
        for topic in &changed {
            if let Topic::Shared(path) = topic
                && let Err(error) = self.sandbox.renew(path)
            {
                self.notify(format!(
                    "{} was replaced, and the sandbox has the old one: {error:#}.",
                    path.display()
                ));
            }
        }
        let is_due = self.next_look.take_if(|at| *at <= Instant::now()).is_some();
        if is_due || changed.contains(&Topic::Repositories) {
            self.disarm()?;
        }
        if is_due || changed.contains(&Topic::Review) {
            self.review()?;
        }
        if changed.contains(&Topic::GitSettings) {
            self.sandbox.sync_git_settings();
        }
        if changed.contains(&Topic::Followed) {
            self.follow();
        }
        self.sync_logins(&changed);
        if is_due && self.acting.as_ref().is_some_and(|acting| acting.idle_since.is_some()) {
            self.rest()?;
        }
        self.plan_next_look();
        Ok(())
    }

    fn plan_next_look(&mut self) {
        let idle_since = self.acting.as_ref().and_then(|acting| acting.idle_since);
        if self.acting.is_some() || self.refresh_lock.as_ref().is_some_and(RefreshLock::is_held) {
            let wait = idle_since.map_or(LOOK_AGAIN, |since| since.elapsed().clamp(FIRST_LOOK, LOOK_AGAIN));
            self.next_look = self.next_look.into_iter().chain([Instant::now() + wait]).min();
        } else {
            self.next_look = None;
        }
    }

    /// An outer error means that the sandbox no longer holds, and must end.
    pub fn answer(&mut self, request: Request) -> Result<Result<()>> {
        let mut result = Ok(());
        match request {
            Request::Work => self.work()?,
            Request::Freeze(paths) => self.frozen.set(&self.sandbox.spec, &paths),
            Request::Rest => self.rest()?,
            Request::TurnEnded => self.share_history(),
            Request::Extend(spec) => result = self.extend(*spec),
            Request::Provide(name) => result = self.provide(name.as_ref()),
        }
        self.plan_next_look();
        Ok(result)
    }

    fn notify(&self, notice: String) {
        self.notices.0.send(notice).ok();
    }

    /// The messages for the daemon. Without a daemon they wait for the end, since the terminal is the agent's.
    pub fn messages(&mut self) -> Vec<Message> {
        if self.activity != Activity::Unknown { self.take_messages() } else { Vec::new() }
    }

    fn take_messages(&mut self) -> Vec<Message> {
        let notices = BTreeSet::from_iter(self.notices.1.try_iter()).into_iter().map(Message::Notice);
        std::mem::take(&mut self.has_held_more).then_some(Message::Held).into_iter().chain(notices).collect()
    }

    fn work(&mut self) -> Result<()> {
        if let Some(acting) = &mut self.acting {
            acting.idle_since = None;
            return Ok(());
        }
        let (spec, watches) = (&self.sandbox.spec, &mut self.watches);
        for review in &mut self.reviews {
            review.begin(spec, &mut |folder, name| drop(watches.add_in(folder, name, Topic::Review)))?;
        }
        let repositories =
            spec.nested.unguarded().into_iter().map(|folder| (folder.clone(), nested::fingerprint(&folder)));
        self.acting = Some(Acting {
            processes: self.sandbox.processes(),
            idle_since: None,
            repositories: repositories.collect(),
        });
        self.next_look = Some(Instant::now() + LOOK_AGAIN);
        Ok(())
    }

    fn rest(&mut self) -> Result<()> {
        let Some(acting) = &mut self.acting else { return Ok(()) };
        acting.idle_since.get_or_insert_with(Instant::now);
        // Before the files are looked at, or a last write could come in between.
        let is_quiet = self.sandbox.processes().is_subset(&acting.processes);
        self.sandbox.sync_git_settings();
        self.disarm()?;
        self.review()?;
        if is_quiet {
            self.reviews.iter_mut().try_for_each(|review| review.end(&self.sandbox.spec))?;
            self.acting = None;
        }
        Ok(())
    }

    fn review(&mut self) -> Result<()> {
        let spec = &self.sandbox.spec;
        let watches = &mut self.watches;
        let mut findings = Findings::default();
        let mut watch = |folder: &Path, name: Option<&_>| drop(watches.add_in(folder, name, Topic::Review));
        let checked =
            self.reviews.iter_mut().try_for_each(|review| review.check(spec, &mut watch, &mut findings));
        findings.notices.into_iter().for_each(|notice| self.notify(notice));
        self.has_held_more |= findings.has_held;
        checked
    }

    fn disarm(&mut self) -> Result<()> {
        for file in self.sandbox.unguarded_diversions().iter().filter(|file| file.symlink_metadata().is_ok())
        {
            self.notify(nested::held_notice(
                &nested::set_aside(file).with_context(|| file.display().to_string())?,
            ));
            self.diversions += 1;
            ensure!(self.diversions <= MOST_DIVERSIONS, "{} is written again and again", file.display());
        }
        let Some(acting) = &self.acting else { return Ok(()) };
        for folder in self.sandbox.spec.nested.unguarded() {
            for (inner, name) in
                [(&folder, Some("config")), (&folder, Some("hooks")), (&folder.join("hooks"), None)]
            {
                self.watches.add_in(inner, name.map(AsRef::as_ref), Topic::Repositories).ok();
            }
            if acting.repositories.get(&folder) != Some(&nested::fingerprint(&folder)) {
                nested::disarm(&folder).iter().for_each(|held| self.notify(nested::held_notice(held)));
            }
        }
        Ok(())
    }

    fn sync_logins(&mut self, changed: &BTreeSet<Topic>) {
        let (logins, notices) = (&self.sandbox.spec.logins, &self.notices.0);
        let sync = || {
            let tell = |error| drop(notices.send(format!("The login is out of step: {error:#}.")));
            logins.iter().filter(|login| login.reconcile().map_err(tell) == Ok(true)).count() > 0
        };
        let is_refreshed = changed.contains(&Topic::Login) && sync();
        if let Some(lock) = &mut self.refresh_lock {
            if changed.contains(&Topic::RefreshLock) {
                lock.request(&sync);
            }
            lock.release_if_done(is_refreshed, &sync);
        }
    }

    /// Updates the copies of the followed files. They are written in place, since they are mounted.
    fn follow(&self) {
        let Sandbox { spec, mounts, .. } = &self.sandbox;
        for path in &spec.followed {
            std::fs::read(path)
                .and_then(|content| std::fs::write(mounts.generated(spec, path), content))
                .ok();
        }
    }

    fn share_history(&mut self) {
        let Some(history) = self.sandbox.spec.history.clone() else { return };
        let state = self.sandbox.spec.state.clone();
        if let Err(error) = history.sync(&state) {
            self.notify(format!("The conversation is saved only in the sandbox: {error:#}."));
        }
        if self.indexing.as_ref().is_none_or(JoinHandle::is_finished) && history.needs_index(&state) {
            self.indexing = Some(std::thread::spawn(move || history.index(&state)));
        }
    }

    fn extend(&mut self, spec: Spec) -> Result<()> {
        let (old, watches) = (&self.sandbox.spec.reviewed, &mut self.watches);
        for added in spec.reviewed.iter().filter(|new| old.iter().all(|old| old.folder != new.folder)) {
            let mut review = Review::new(added.clone());
            if self.acting.is_some() {
                review.begin(&spec, &mut |folder, name| drop(watches.add_in(folder, name, Topic::Review)))?;
            }
            self.reviews.push(review);
        }
        let mounts = self.sandbox.extend(spec)?;
        // The watches come first, or a file that is replaced just after its mount would go unnoticed.
        self.watch()?;
        self.sandbox.attach(&Vec::from_iter(&mounts))
    }

    fn provide(&self, name: &Path) -> Result<()> {
        let Sandbox { spec, mounts, .. } = &self.sandbox;
        let Some(linked) = spec.plan.linked() else { bail!("the sandbox has no home") };
        Home::open(linked)?.make_folder(name)?;
        Ok(mounts.link_home(spec)?)
    }

    /// Does the last review and sync, once no process is left inside.
    pub fn finish(mut self) -> Vec<Message> {
        if let Some(acting) = &mut self.acting {
            acting.processes.extend(self.sandbox.processes());
        }
        let ended = [self.rest(), self.reviews.iter().try_for_each(Review::restore_contested)];
        ended.into_iter().filter_map(Result::err).for_each(|error| self.notify(format!("{error:#}.")));
        self.sync_logins(&[Topic::Login].into());
        self.indexing.take().map(JoinHandle::join);
        self.share_history();
        self.indexing.take().map(JoinHandle::join);
        if self.activity == Activity::Unknown {
            for held in Held::list(&self.sandbox.spec.held) {
                self.notify(format!(
                    "A change to {} waits for your review, in {}.",
                    held.path().display(),
                    held.copy().display()
                ));
            }
        }
        let messages = self.take_messages();
        let Self { watches, sandbox, .. } = self;
        // Closing the inotify instance takes the kernel several milliseconds.
        std::thread::scope(|scope| {
            scope.spawn(|| drop(watches));
            drop(sandbox);
        });
        messages
    }
}

//! Tells the monitor which of the things that it looks after have changed.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::{OsStr, OsString},
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags as Events, InitFlags, Inotify, WatchDescriptor},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// This path has lost its mount.
    Guard(PathBuf),
    /// Another file has taken this path.
    Shared(PathBuf),
    GitSettings,
    Repositories,
    Review,
    Login,
    RefreshLock,
    Followed,
}

impl Topic {
    fn events(&self) -> Events {
        let replaced = Events::IN_MOVED_TO | Events::IN_MOVED_FROM | Events::IN_DELETE;
        match self {
            Self::Guard(_) => replaced,
            Self::GitSettings | Self::Login | Self::Followed => replaced | Events::IN_CLOSE_WRITE,
            Self::Repositories | Self::Review => {
                replaced | Events::IN_CREATE | Events::IN_MODIFY | Events::IN_CLOSE_WRITE
            }
            Self::Shared(_) => Events::IN_MOVED_TO | Events::IN_CREATE,
            Self::RefreshLock => Events::IN_CREATE,
        }
    }
}

pub struct Watches {
    inotify: Inotify,
    /// For each folder, the names in it that matter. None stands for all.
    topics: HashMap<WatchDescriptor, BTreeSet<(Option<OsString>, Topic)>>,
}

impl Watches {
    pub fn new() -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
            .context("watching files; raise fs.inotify.max_user_instances")?;
        Ok(Self { inotify, topics: HashMap::new() })
    }

    pub fn source(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// A folder that is missing is passed over.
    pub fn add_in(&mut self, folder: &Path, name: Option<&OsStr>, topic: Topic) -> Result<()> {
        let adding = Events::from_bits_retain(nix::libc::IN_MASK_ADD) | Events::IN_ONLYDIR;
        match self.inotify.add_watch(folder, topic.events() | adding) {
            Ok(watch) => {
                self.topics.entry(watch).or_default().insert((name.map(OsStr::to_owned), topic));
            }
            Err(Errno::ENOENT | Errno::ENOTDIR) => {}
            Err(error) => return Err(error).with_context(|| format!("watching {}", folder.display())),
        }
        Ok(())
    }

    pub fn add(&mut self, path: &Path, topic: Topic) -> Result<()> {
        self.add_in(path.parent().unwrap_or(path), path.file_name(), topic)
    }

    /// One batch, so that a flood of events cannot put off what they call for.
    pub fn changed(&mut self) -> BTreeSet<Topic> {
        let mut changed = BTreeSet::new();
        for event in self.inotify.read_events().unwrap_or_default() {
            if event.mask.contains(Events::IN_Q_OVERFLOW) {
                changed.extend(self.topics.values().flatten().map(|(_, topic)| topic.clone()));
            }
            let is_meant = |(name, topic): &&(Option<OsString>, Topic)| {
                event.mask.intersects(topic.events()) && (name.is_none() || *name == event.name)
            };
            let topics = self.topics.get(&event.wd).into_iter().flatten();
            changed.extend(topics.filter(is_meant).map(|(_, topic)| topic.clone()));
            if event.mask.contains(Events::IN_IGNORED) {
                self.topics.remove(&event.wd);
            }
        }
        changed
    }
}

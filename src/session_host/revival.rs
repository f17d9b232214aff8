//! What a session host does without a daemon: it starts one, ever less often, and in the end gives up.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use nix::{
    libc,
    sched::{CloneFlags, clone},
};
use tokio::{task::spawn_blocking, time::Instant};

use super::protocol::Revival;
use crate::{config::open_files, model::limits, sandbox};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A daemon that dies sooner, and has committed nothing, may be one that dies at each start.
const STEADY: Duration = Duration::from_secs(10);

/// The time since a host last had a daemon that worked.
#[derive(Clone, Copy)]
pub struct Outage {
    began: Instant,
    pause: Duration,
}

impl Outage {
    /// A daemon has gone after `served`. An `earlier` outage is one that no commit has ended.
    pub fn after(earlier: Option<Self>, served: Duration) -> Self {
        match earlier.filter(|_| served < STEADY) {
            Some(earlier) => Self { pause: longer(earlier.pause), ..earlier },
            None => Self { began: Instant::now(), pause: Duration::ZERO },
        }
    }

    /// Returns when the host is to quit: its time is up, or its `socket` has gone with the home.
    pub async fn revive_daemon(self, revival: Revival, socket: PathBuf) {
        let revive = async {
            let mut pause = self.pause.max(revival.delay);
            loop {
                tokio::time::sleep(pause).await;
                if !socket.exists() {
                    return;
                }
                let revival = revival.clone();
                spawn_blocking(move || start_daemon(&revival)).await.ok();
                pause = longer(pause);
            }
        };
        match revival.limit {
            Some(limit) => drop(tokio::time::timeout_at(self.began + limit, revive).await),
            None => revive.await,
        }
    }
}

fn longer(pause: Duration) -> Duration {
    (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE)
}

fn try_lock(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    file.try_lock()?;
    Ok(file)
}

/// Starts a daemon, unless one runs or someone else is starting one. Returns once it is ready or has failed.
fn start_daemon(revival: &Revival) -> Result<()> {
    let _turn = try_lock(&revival.start_lock)?;
    drop(try_lock(&revival.daemon_lock)?);
    let (mut complaints, stderr) = io::pipe()?;
    spawn_sibling(revival, stderr)?;
    Ok(io::copy(&mut complaints, &mut io::sink()).map(drop)?)
}

/// As a child of ours, the daemon would be ended with the agent, and taken for one of its processes.
/// A double fork is no way out for a subreaper.
#[expect(unsafe_code, reason = "only clone makes a child of the caller's parent")]
fn spawn_sibling(Revival { command, variables, .. }: &Revival, stderr: io::PipeWriter) -> Result<()> {
    let words: Vec<_> =
        command.iter().map(|word| CString::new(word.as_os_str().as_bytes())).collect::<Result<_, _>>()?;
    let variables: Vec<_> = variables
        .0
        .iter()
        .map(|(name, value)| CString::new(format!("{name}={value}")))
        .collect::<Result<_, _>>()?;
    let pointers =
        |all: &[CString]| Vec::from_iter(all.iter().map(|one| one.as_ptr()).chain([std::ptr::null()]));
    let arguments = pointers(&words);
    let environment = pointers(&variables);
    let blocked = sandbox::blocked_signals();
    let execute = || {
        blocked.thread_unblock().and_then(|()| open_files::lower()).ok();
        // SAFETY: both lists end in a null pointer, and point to strings that outlive the call.
        unsafe {
            libc::dup2(stderr.as_raw_fd(), libc::STDERR_FILENO);
            libc::execve(arguments[0], arguments.as_ptr(), environment.as_ptr()) as isize
        }
    };
    let mut stack = vec![0; 64 * limits::KIB];
    // SAFETY: the child has a copy of our memory, makes only system calls, and allocates nothing.
    unsafe { clone(Box::new(execute), &mut stack, CloneFlags::CLONE_PARENT, Some(libc::SIGCHLD)) }?;
    Ok(())
}

#[test]
fn only_a_daemon_that_dies_at_once_is_started_later_each_time() {
    let first = Outage::after(None, Duration::ZERO);
    let again = |outage: &Outage| Some(Outage::after(Some(*outage), Duration::from_secs(1)));
    let all = Vec::from_iter(std::iter::successors(Some(first), again).take(12));
    let pauses = Vec::from_iter(all.iter().map(|outage| outage.pause.as_millis()));
    assert_eq!(pauses, [0, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000]);
    assert_eq!(all[11].began, first.began);
    assert_eq!(Outage::after(Some(all[11]), STEADY).pause, Duration::ZERO);
}

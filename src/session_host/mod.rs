//! The session host: a process that holds one agent or one pane, and outlives the daemon.
//!
//! It has the program's pipes or terminal, its agent socket, its sandbox and the way out of that, and it decides nothing. The
//! daemon holds a [`Link`] to it, and the two speak [`protocol`].

mod calls;
mod connection;
mod link;
mod network;
mod pipes;
mod program;
pub mod protocol;
mod relay;
mod revival;
mod side_command;
mod spool;
mod terminal;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use self::protocol::{ToHost, VERSION};
pub use self::{
    link::{Greeting, Inbox, Link, Mirror},
    network::Router,
};
use crate::{
    config::{Paths, SocketName, open_files},
    protocol::encode,
    sandbox::{self, OWN_BINARY, Reaper},
};

/// The first argument with which this binary is a session host.
const STAGE: &str = "session-host";
/// How long a host may take to exit: two seconds for its program to end, and then its sandbox's clean-up.
const EXIT: Duration = Duration::from_secs(10);

/// An arena and a cache for each thread would be a quarter of a host's memory.
const SMALL_HEAP: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0");

/// What a host runs. It is in the host's command line, so any daemon can tell whose descendant a client is.
#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// An agent, or anything in a sandbox. Nothing outlives it, and it may not command Pilothouse.
    Agent,
    /// The user's own program in a pane.
    User,
}

/// The name of a host's socket: its protocol's version, its session or pane, and when it began.
/// No two hosts share one, so a host is never known by a process id that may have been reused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostName(String);

impl HostName {
    pub fn new(owner: impl std::fmt::Display) -> Self {
        let began = Timestamp::now().as_microsecond();
        let chance = uuid::Uuid::new_v4().as_fields().1;
        Self(format!("{VERSION}-{owner}-{began:x}-{chance:04x}"))
    }

    pub fn is_of(&self, owner: impl std::fmt::Display) -> bool {
        self.0.split('-').nth(1) == Some(&owner.to_string())
    }

    fn is_newer(&self) -> bool {
        self.0.split('-').next().and_then(|version| version.parse::<u32>().ok()) > Some(VERSION)
    }

    fn socket(&self, paths: &Paths) -> PathBuf {
        paths.session_hosts().join(&self.0)
    }

    pub fn agent_socket(&self, paths: &Paths) -> PathBuf {
        paths.agent_sockets().join(&self.0)
    }
}

/// A host that runs, with the connection that has proved it.
pub struct Found {
    pub name: HostName,
    stream: UnixStream,
}

/// Runs a session host and gives its exit code, or None if `args` do not ask for one.
pub fn run_stage(args: &[OsString]) -> Option<Result<u8>> {
    let [stage, kind, socket, open_files] = args else { return None };
    let kind = kind.to_str()?.parse().ok().filter(|_| stage == STAGE)?;
    if let Some(limit) = open_files.to_str().and_then(|limit| limit.parse().ok()) {
        open_files::remember(limit);
    }
    Some(serve(kind, socket.as_ref()).map(|()| 0))
}

/// The main thread has the processes, and a second one has all else.
fn serve(kind: Kind, socket: &Path) -> Result<()> {
    // It stays open until the exit, so that a host whose program is still ending is not taken for gone.
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    let (program, handle) = program::new(Reaper::new()?, kind)?;
    let accepted = listener.try_clone()?;
    let own = socket.to_owned();
    std::thread::Builder::new().name("relay".into()).spawn(move || relay::run(accepted, own, handle))?;
    program.run();
    Ok(std::fs::remove_file(socket)?)
}

/// Blocks. The socket is bound here, so that the host can be reached before it has started.
fn spawn(paths: &Paths, name: &HostName, kind: Kind) -> Result<(Found, Pid)> {
    let socket = name.socket(paths);
    std::fs::create_dir_all(paths.session_hosts())?;
    let short = SocketName::of(&socket)?;
    let listener =
        UnixListener::bind(&short.path).with_context(|| format!("listening on {}", socket.display()))?;
    let stream = UnixStream::connect(&short.path)?;
    let open_files = open_files::users().map(|limit| limit.to_string()).unwrap_or_default();
    let mut host = Command::new(OWN_BINARY);
    host.arg0("pilothouse")
        .args([STAGE, kind.into()])
        .arg(&socket)
        .arg(open_files)
        .env_clear()
        .current_dir("/");
    host.envs((kind == Kind::Agent).then_some(SMALL_HEAP));
    let host = host.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let id = host.context("starting a session host")?.id();
    Ok((Found { name: name.clone(), stream }, Pid::from_raw(id.cast_signed())))
}

/// Connects to each host of this home, and removes the sockets of those that have died.
fn connect_all(paths: &Paths) -> Vec<Found> {
    let mut found = Vec::new();
    for entry in paths.session_hosts().read_dir().into_iter().flatten().flatten() {
        let name = HostName(entry.file_name().to_string_lossy().into_owned());
        match SocketName::of(&entry.path()).and_then(|short| UnixStream::connect(&short.path)) {
            Ok(stream) => found.push(Found { name, stream }),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                drop(std::fs::remove_file(entry.path()))
            }
            Err(_) => {}
        }
    }
    for entry in paths.agent_sockets().read_dir().into_iter().flatten().flatten() {
        if !paths.session_hosts().join(entry.file_name()).exists() {
            std::fs::remove_file(entry.path()).ok();
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

/// The hosts that earlier daemons have left, the oldest of each owner first. Only the holder of the daemon's lock may ask.
pub fn find_all(paths: &Paths) -> Result<Vec<Found>> {
    let found = connect_all(paths);
    ensure!(
        !found.iter().any(|host| host.name.is_newer()),
        "a newer Pilothouse has started agents or panes that still run. Use that version, or end them with `pilothouse daemon stop`"
    );
    Ok(found)
}

/// Ends these hosts with all that runs in them, and blocks until they have gone.
pub fn quit(hosts: Vec<Found>) {
    for Found { stream, .. } in &hosts {
        encode(&ToHost::Quit).and_then(|frame| (&*stream).write_all(&frame)).ok();
    }
    let deadline = std::time::Instant::now() + EXIT;
    for Found { mut stream, .. } in hosts {
        let left = || deadline.saturating_duration_since(std::time::Instant::now());
        while stream.set_read_timeout(Some(left())).is_ok() && matches!(stream.read(&mut [0; 4096]), Ok(1..))
        {
        }
    }
}

/// Ends all hosts of a home, like [`quit`]. Says whether there were any.
pub fn quit_all(paths: &Paths) -> bool {
    let hosts = connect_all(paths);
    let were_any = !hosts.is_empty();
    quit(hosts);
    were_any
}

/// The kind and the socket's name of the host that `process` is.
fn identify(process: Pid) -> Option<(Kind, HostName)> {
    let line = std::fs::read(format!("/proc/{process}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&line);
    let ["pilothouse", STAGE, kind, socket, ..] = Vec::from_iter(line.split('\0'))[..] else { return None };
    Some((kind.parse().ok()?, HostName(socket.rsplit('/').next()?.to_owned())))
}

/// The kind of host under which a process runs, of those with a socket in `folder`. One that is gone counts as an
/// agent's, since it has left its connections to someone unknown.
pub fn enclosing(process: Pid, folder: &Path) -> Option<Kind> {
    let Some(ancestors) = sandbox::ancestors(process) else { return Some(Kind::Agent) };
    let (mut found, mut is_below_us) = (None, true);
    for ancestor in ancestors {
        // A daemon that was started in the user's pane does not pass the pane's rights on to its children.
        is_below_us &= ancestor != Pid::this();
        match identify(ancestor).filter(|(_, name)| folder.join(&name.0).exists()) {
            Some((Kind::Agent, _)) => return Some(Kind::Agent),
            Some((Kind::User, _)) if is_below_us => found = Some(Kind::User),
            _ => {}
        }
    }
    found
}

/// Refuses a process that an agent of this home has started.
pub fn check_unsupervised(paths: &Paths) -> Result<()> {
    ensure!(
        enclosing(Pid::this(), &paths.session_hosts()) != Some(Kind::Agent),
        "an agent cannot command the Pilothouse that supervises it"
    );
    Ok(())
}

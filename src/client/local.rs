//! Finds this machine's daemon, starts it if none runs, restarts it, and stops it.

use std::{
    cmp::Ordering,
    fs::File,
    io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use semver::Version;
use tokio::{io::AsyncReadExt, net::UnixStream, process::Command, time::timeout};

use super::{Channel, Client, Route};
use crate::{
    config::{Config, Paths, logins, own_file},
    model::{Login, Sentence, limits},
    protocol::{Arrival, Attachment, Hello, Line, LineReader, PROTOCOL, VERSION},
};

/// How long the daemon's first line may take, and its exit, which waits for its agents.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How often to look for a daemon that is restarting by itself.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

impl Client {
    /// Connects to a daemon that speaks our protocol. It starts one if need be, or takes the place of an older one.
    pub async fn open(paths: &Paths) -> Result<Self> {
        let client = match Self::find(paths).await? {
            Some(client) if !client.is_outdated() => client,
            _ => {
                let _lock = lock_start(paths).await?;
                match Self::find(paths).await? {
                    Some(client) if client.is_outdated() => client.replace(paths).await?,
                    Some(client) => client,
                    None => start(paths).await?,
                }
            }
        };
        client.check_version().map(|()| client)
    }

    /// Puts a new daemon in the place of the one that runs. Agents and panes go on.
    pub async fn restart(paths: &Paths) -> Result<Self> {
        let _lock = lock_start(paths).await?;
        let Some(client) = Self::find(paths).await? else { return start(paths).await };
        let Hello { version, attachment, .. } = &client.arrival.hello;
        ensure!(
            client.compare_version() != Ordering::Greater,
            "the daemon that runs is version {version}, which is newer than this program ({VERSION}). Restart it with that version"
        );
        if attachment.is_none() {
            client.check_version()?;
        }
        client.replace(paths).await
    }

    /// Connects to the daemon that runs, whatever its version.
    pub async fn find(paths: &Paths) -> Result<Option<Self>> {
        let stream = match async { UnixStream::connect(&paths.socket()?.path).await }.await {
            // A reset comes from a daemon that dies while we connect.
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => {
                return Ok(None);
            }
            connected => connected
                .with_context(|| format!("connecting to the daemon in {}", paths.runtime().display()))?,
        };
        let pid = stream.peer_cred()?.pid().unwrap_or_default();
        let (input, output) = stream.into_split();
        let mut input = LineReader::new(input, limits::FRAME);
        let first = timeout(TIMEOUT, input.next()).await;
        // A daemon on its way out can still accept a connection.
        let Ok(Some(Line::Whole(line))) = first.with_context(|| {
            format!("the daemon (pid {pid}) does not answer; end it with `kill -9 {pid}`")
        })?
        else {
            return Ok(None);
        };
        let hello = serde_json::from_str(&line)
            .with_context(|| format!("process {pid} holds the socket, and is no Pilothouse daemon"))?;
        let login = Login::current();
        // If this fails, the daemon only misses a forwarded ssh-agent.
        logins::note(paths, &login.environment).ok();
        let arrival = Arrival { hello, pid, login, interfaces: Vec::new() };
        Ok(Some(Self::new(Route::Local(paths.clone()), arrival, Channel::Socket { input, output })))
    }

    /// How the daemon's version compares with ours.
    fn compare_version(&self) -> Ordering {
        let Hello { version, protocol, .. } = &self.arrival.hello;
        (Version::parse(version).ok(), *protocol).cmp(&(Version::parse(VERSION).ok(), PROTOCOL))
    }

    fn is_outdated(&self) -> bool {
        let was_replaced = || {
            let program = std::fs::read_link(format!("/proc/{}/exe", self.arrival.pid));
            program.is_ok_and(|program| program.to_string_lossy().ends_with(" (deleted)"))
        };
        self.compare_version() == Ordering::Less
            && match self.arrival.hello.attachment {
                Some(Attachment::Detached) => true,
                // A foreground daemon re-executes its own path, which helps only once that file has been replaced.
                Some(Attachment::Foreground) => was_replaced(),
                None => false,
            }
    }

    pub fn check_version(&self) -> Result<()> {
        let Hello { version, protocol, attachment, .. } = &self.arrival.hello;
        let mismatch = Sentence::from(format!(
            "the daemon that runs is version {version} (protocol {protocol}), and this program is {VERSION} (protocol {PROTOCOL}). "
        ));
        bail!(match (self.compare_version(), attachment) {
            (Ordering::Equal | Ordering::Greater, _) if *protocol == PROTOCOL => return Ok(()),
            (Ordering::Greater, _) => mismatch.text("Use the newer program"),
            (_, Some(Attachment::Detached)) => mismatch.text("Run ").command("daemon restart"),
            (_, Some(Attachment::Foreground)) => {
                mismatch
                    .text("Install this version where the daemon was started from, and run ")
                    .command("daemon restart")
            }
            (_, None) => mismatch
                .text("Run ")
                .command("daemon stop")
                .text(" when its agents can be interrupted; the next command starts this version, and ")
                .command("resume")
                .text(" picks the sessions up"),
        })
    }

    /// The caller holds the start lock, so no session host starts a daemon meanwhile.
    async fn replace(self, paths: &Paths) -> Result<Self> {
        Config::load(paths).context("the daemon was not restarted, since a new one would not start")?;
        let process = Pid::from_raw(self.arrival.pid);
        let attachment = self.arrival.hello.attachment;
        let signal =
            if attachment == Some(Attachment::Foreground) { Signal::SIGUSR2 } else { Signal::SIGUSR1 };
        self.end_daemon(signal)
            .await
            .context("the daemon was not restarted, which a full disk also prevents")?;
        let runs = || std::fs::read_link(format!("/proc/{process}/exe")).is_ok();
        if signal == Signal::SIGUSR2
            && let Some(client) = await_daemon(paths, TIMEOUT, runs).await?
        {
            return Ok(client);
        }
        start(paths).await.context("the new daemon did not start. Agents and panes live on, and wait for one")
    }

    /// Says whether a daemon ran. Also gives the start lock, which keeps session hosts from starting the next.
    pub async fn stop_daemon(paths: &Paths) -> Result<(bool, Option<File>)> {
        let lock = if paths.runtime().exists() { Some(lock_start(paths).await?) } else { None };
        let Some(client) = Self::find(paths).await? else { return Ok((false, lock)) };
        client.end_daemon(Signal::SIGTERM).await.map(|()| (true, lock))
    }

    /// Uses a signal, which a daemon understands whatever its protocol. Returns once the daemon has gone.
    async fn end_daemon(mut self, signal: Signal) -> Result<()> {
        let pid = self.arrival.pid;
        ensure!(pid > 0, "the daemon runs in another PID namespace; do this from there");
        kill(Pid::from_raw(pid), signal).with_context(|| format!("signalling the daemon (pid {pid})"))?;
        let exit = async { while self.channel.receive().await.is_ok() {} };
        timeout(TIMEOUT, exit)
            .await
            .with_context(|| format!("the daemon has not exited; end it with `kill -9 {pid}`"))
    }
}

/// Of many first commands at once, one starts the daemon and the others wait here for it.
async fn lock_start(paths: &Paths) -> Result<File> {
    paths.create()?;
    let path = paths.start_lock();
    let lock = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

/// Looks for a daemon that someone else starts, for as long as it `is_expected`.
async fn await_daemon(
    paths: &Paths,
    most: Duration,
    is_expected: impl Fn() -> bool,
) -> Result<Option<Client>> {
    let began = std::time::Instant::now();
    while is_expected() && began.elapsed() < most {
        if let Some(client) = Client::find(paths).await? {
            return Ok(Some(client));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(None)
}

async fn start(paths: &Paths) -> Result<Client> {
    // systemd gets time to start its daemon. One started here would belong to this login, and keep that one out.
    if let Some(client) =
        await_daemon(paths, Attachment::FOR_SYSTEMD, || paths.foreground_mark().exists()).await?
    {
        return Ok(client);
    }
    let mut daemon = Command::new(own_file()?)
        .args(Attachment::DETACHED_ARGS)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("starting the daemon")?;
    let mut stderr = String::new();
    daemon.stderr.take().context("the daemon's stderr is not piped")?.read_to_string(&mut stderr).await?;
    // The child is reaped, so that it leaves no zombie beside a cockpit that outlives it.
    tokio::spawn(async move { daemon.wait().await });
    match Client::find(paths).await? {
        Some(client) => Ok(client),
        None if stderr.is_empty() => bail!("the daemon exited at once; see {}", paths.log().display()),
        None => bail!("{}", stderr.trim().trim_start_matches("pilothouse: ")),
    }
}

//! Finds this machine's daemon, starts it if none runs, and stops it.

use std::{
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
use tokio::{io::AsyncReadExt, net::UnixStream, process::Command, time::timeout};

use super::{Channel, Client, Route};
use crate::{
    config::{Paths, logins},
    model::{Login, Sentence, limits},
    protocol::{Arrival, Hello, Line, LineReader, PROTOCOL, VERSION},
};

/// For the daemon's first line, and for its exit, which waits for its agents.
const TIMEOUT: Duration = Duration::from_secs(15);

impl Client {
    /// Connects to a daemon of this version, starting one if need be.
    pub async fn open(paths: &Paths) -> Result<Self> {
        let client = match Self::find(paths).await? {
            Some(client) => client,
            None => start(paths).await?,
        };
        client.check_version()?;
        Ok(client)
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
        // Without it, only a forwarded ssh-agent is missed.
        logins::note(paths, &login.environment).ok();
        let arrival = Arrival { hello, pid, login, interfaces: Vec::new() };
        Ok(Some(Self::new(Route::Local(paths.clone()), arrival, Channel::Socket { input, output })))
    }

    pub fn check_version(&self) -> Result<()> {
        let Hello { version, protocol, .. } = &self.arrival.hello;
        ensure!(
            version == VERSION && *protocol == PROTOCOL,
            Sentence::from(format!("the daemon that runs is version {version} (protocol {protocol}), and this program is {VERSION} (protocol {PROTOCOL}). Run "))
.command("daemon stop").text(" when its agents can be interrupted; the next command starts this version, and ").command("resume").text(" picks the sessions up")
        );
        Ok(())
    }

    /// By signal, which a daemon of any version understands. Returns once it has exited.
    pub async fn stop_daemon(mut self) -> Result<()> {
        let pid = self.arrival.pid;
        ensure!(pid > 0, "the daemon runs in another PID namespace; stop it from there");
        kill(Pid::from_raw(pid), Signal::SIGTERM)
            .with_context(|| format!("signalling the daemon (pid {pid})"))?;
        let exit = async { while self.channel.receive().await.is_ok() {} };
        timeout(TIMEOUT, exit)
            .await
            .with_context(|| format!("the daemon has not exited; end it with `kill -9 {pid}`"))
    }
}

async fn start(paths: &Paths) -> Result<Client> {
    paths.create()?;
    // Of many first commands at once, one starts the daemon and the others wait here for it.
    let path = paths.runtime().join("start.lock");
    let turn = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
    let _turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
    if let Some(client) = Client::find(paths).await? {
        return Ok(client);
    }

    let mut daemon = Command::new(std::env::current_exe()?)
        .args(["daemon", "run", "--detach"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("starting the daemon")?;
    let mut complaint = String::new();
    daemon.stderr.take().context("the daemon's stderr is not piped")?.read_to_string(&mut complaint).await?;
    // Only so that it leaves no zombie beside a cockpit that outlives it.
    tokio::spawn(async move { daemon.wait().await });
    match Client::find(paths).await? {
        Some(client) => Ok(client),
        None if complaint.is_empty() => bail!("the daemon exited at once; see {}", paths.log().display()),
        None => bail!("{}", complaint.trim().trim_start_matches("pilothouse: ")),
    }
}

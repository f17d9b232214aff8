//! The connection to the daemon, which is started if none runs.

mod follow;
mod start;

use std::{
    collections::VecDeque,
    io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
pub use follow::{catch_up, follow};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    time::timeout,
};

use crate::{
    config::Paths,
    model::limits,
    protocol::{self, Envelope, Frame, Hello, Line, LineReader, PROTOCOL, Reply, Request, VERSION},
};

/// For the daemon's first line, and for its exit, which waits for its agents.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Disconnected {
    #[error("the connection to the daemon was lost")]
    Lost,
    /// It said goodbye, with this reason.
    #[error("{0}")]
    Closed(String),
}

pub struct Client {
    pub hello: Hello,
    pub pid: i32,
    input: LineReader<OwnedReadHalf>,
    output: OwnedWriteHalf,
    last_id: u64,
    /// What arrived while a reply was awaited.
    early: VecDeque<Frame>,
}

impl Client {
    /// Connects to a daemon of this version, starting one if need be.
    pub async fn open(paths: &Paths) -> Result<Self> {
        let client = match Self::find(paths).await? {
            Some(client) => client,
            None => start::start(paths).await?,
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
        let first = timeout(PATIENCE, input.next()).await;
        // A daemon on its way out can still accept a connection.
        let Ok(Some(Line::Whole(line))) = first.with_context(|| {
            format!("the daemon (pid {pid}) does not answer; end it with `kill -9 {pid}`")
        })?
        else {
            return Ok(None);
        };
        let hello = serde_json::from_str(&line)
            .with_context(|| format!("process {pid} holds the socket, and is no Pilothouse daemon"))?;
        Ok(Some(Self { hello, pid, input, output, last_id: 0, early: VecDeque::new() }))
    }

    pub fn check_version(&self) -> Result<()> {
        let Hello { version, protocol, .. } = &self.hello;
        ensure!(
            version == VERSION && *protocol == PROTOCOL,
            "the daemon that runs is version {version} (protocol {protocol}), and this program is {VERSION} (protocol \
             {PROTOCOL}). Run `pilothouse daemon stop` when its agents can be interrupted; the next command starts \
             this version, and `pilothouse resume` picks the sessions up"
        );
        Ok(())
    }

    /// By signal, which a daemon of any version understands. Returns once it has exited.
    pub async fn stop_daemon(mut self) -> Result<()> {
        let pid = self.pid;
        ensure!(pid > 0, "the daemon runs in another PID namespace; stop it from there");
        kill(Pid::from_raw(pid), Signal::SIGTERM)
            .with_context(|| format!("signalling the daemon (pid {pid})"))?;
        let exit = async { while let Ok(Some(_)) = self.input.next().await {} };
        timeout(PATIENCE, exit)
            .await
            .with_context(|| format!("the daemon has not exited; end it with `kill -9 {pid}`"))
    }

    pub async fn send(&mut self, envelope: &Envelope) -> Result<()> {
        let line = protocol::encode(envelope)?;
        ensure!(
            line.len() <= limits::FRAME,
            "a request can have at most {} MiB",
            limits::FRAME / limits::MIB
        );
        Ok(self.output.write_all(&line).await.map_err(|_| Disconnected::Lost)?)
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame> {
        match self.early.pop_front() {
            Some(frame) => Ok(frame),
            None => self.read().await,
        }
    }

    async fn read(&mut self) -> Result<Frame> {
        match self.input.next().await {
            Ok(Some(Line::Whole(line))) => match serde_json::from_str(&line) {
                Ok(Frame::Closing(reason)) => bail!(Disconnected::Closed(reason)),
                Ok(frame) => Ok(frame),
                Err(error) if error.is_eof() => bail!(Disconnected::Lost),
                Err(error) => {
                    Err(error).context("the daemon's frame is unreadable; `pilothouse daemon stop` may help")
                }
            },
            Ok(Some(Line::Clipped(_))) => {
                bail!("the daemon sent a frame of over {} MiB", limits::FRAME / limits::MIB)
            }
            Ok(None) | Err(_) => bail!(Disconnected::Lost),
        }
    }

    /// With all the pages of a list in one reply.
    pub async fn call_for_all(&mut self, request: &Request) -> Result<Reply> {
        let mut reply = self.call(request.clone()).await?;
        while let Some(next) = reply.next_page() {
            reply.append_page(self.call(request.continued(next)).await?);
        }
        Ok(reply)
    }

    pub async fn call(&mut self, request: Request) -> Result<Reply> {
        self.last_id += 1;
        self.send(&envelope(self.last_id, request)).await?;
        loop {
            match self.read().await? {
                Frame::Reply { result, .. } => return result.map_err(anyhow::Error::msg),
                other => self.early.push_back(other),
            }
        }
    }
}

/// Gives a request that changes something a key, which makes it safe to send again.
pub fn envelope(id: u64, request: Request) -> Envelope {
    Envelope { id, key: request.changes_state().then(|| uuid::Uuid::new_v4().to_string()), request }
}

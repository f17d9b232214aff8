//! The connection to a daemon: this machine's, or through a bridge that of another.

mod failure;
mod follow;
mod forwards;
mod install;
mod local;
mod remote;
mod ssh;
mod transport;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::AsyncWriteExt,
    net::unix::{OwnedReadHalf, OwnedWriteHalf},
};

use self::transport::Transport;
use crate::{
    config::{Paths, hosts::Host},
    model::{Sentence, limits},
    protocol::{self, Arrival, BridgeCommand, Envelope, Frame, Line, LineReader, Reply, Request},
};

pub use follow::{catch_up, follow};
pub use forwards::Forwards;
pub use install::install;
pub use remote::{Attempts, run_on};

/// For how long a command tries to get back a link that broke.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Disconnected {
    #[error("{0}")]
    Lost(String),
    /// Nothing has come for too long.
    #[error("{0}")]
    Silent(String),
    /// The daemon is making way for a new one.
    #[error("the daemon is restarting")]
    Restarting,
    /// The daemon said goodbye, or does not run.
    #[error("{0}")]
    Closed(String),
    /// Trying again is of no use until the operator has done something.
    #[error("{0}")]
    Refused(String),
    /// The host lacks this version, which `host install` mends.
    #[error("{0}")]
    NotInstalled(String),
}

impl Disconnected {
    pub fn is_a_break(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Lost(_) | Self::Silent(_) | Self::Restarting))
    }

    pub fn is_a_restart(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Restarting))
    }

    fn from_daemon() -> Self {
        Self::Lost("the connection to the daemon was lost".to_owned())
    }
}

#[derive(Clone)]
pub enum Route {
    Local(Paths),
    Remote(Host),
}

impl Route {
    /// Starts the daemon if need be.
    pub async fn open(&self) -> Result<Client> {
        self.attempt(&Attempts::default()).await
    }

    /// Encodes a request as one line. An error here is the request's fault, and leaves the connection usable.
    pub fn pack(&self, mut envelope: Envelope) -> Result<Vec<u8>> {
        if let (Request::Submit(submission), Self::Remote(_)) = (&mut envelope.request, self) {
            limits::check_image_count(submission.images.len())?;
            submission.images.iter_mut().try_for_each(remote::load)?;
        }
        let line = protocol::encode(&envelope)?;
        ensure!(
            line.len() <= limits::FRAME,
            "a request can have at most {} MiB",
            limits::FRAME / limits::MIB
        );
        Ok(line)
    }

    async fn attempt(&self, attempts: &Attempts) -> Result<Client> {
        match self {
            Self::Local(paths) => Client::open(paths).await,
            Self::Remote(host) => attempts.reach(host, BridgeCommand::Open).await,
        }
    }
}

enum Channel {
    Socket { input: LineReader<OwnedReadHalf>, output: OwnedWriteHalf },
    Bridge(Box<Transport>),
}

impl Channel {
    /// Safe to cancel.
    async fn receive(&mut self) -> Result<Vec<u8>> {
        match self {
            Self::Bridge(transport) => Ok(transport.receive().await?),
            Self::Socket { input, .. } => match input.next().await {
                Ok(Some(Line::Whole(line))) => Ok(line.into_bytes()),
                Ok(Some(Line::Clipped(_))) => {
                    bail!("the daemon sent a frame of over {} MiB", limits::FRAME / limits::MIB)
                }
                Ok(None) | Err(_) => bail!(Disconnected::from_daemon()),
            },
        }
    }
}

pub struct Client {
    pub arrival: Arrival,
    /// Is told why the client waits: for a link that broke, or for room on the disk.
    pub report: fn(&str),
    pub route: Route,
    channel: Channel,
    /// Counts the reconnections, each of which ends all watches.
    reconnects: u64,
    timeout: Duration,
    last_id: u64,
    /// What arrived while a reply was awaited.
    early: VecDeque<Frame>,
}

impl Client {
    fn new(route: Route, arrival: Arrival, channel: Channel) -> Self {
        Self {
            arrival,
            report: |_| {},
            route,
            channel,
            reconnects: 0,
            timeout: RECONNECT_TIMEOUT,
            last_id: 0,
            early: VecDeque::new(),
        }
    }

    fn is_remote(&self) -> bool {
        matches!(self.route, Route::Remote(_))
    }

    /// Over a bridge, the line is only queued, and is written while frames are being received.
    pub async fn send(&mut self, line: &[u8]) {
        match &mut self.channel {
            // If the daemon has gone, reading says why.
            Channel::Socket { output, .. } => drop(output.write_all(line).await),
            Channel::Bridge(transport) => transport.send(line),
        }
    }

    /// Over a bridge, other requests may overtake a long prompt.
    pub async fn send_prompt(&mut self, line: &[u8]) {
        match &mut self.channel {
            Channel::Socket { .. } => self.send(line).await,
            Channel::Bridge(transport) => transport.send_prompt(line),
        }
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame> {
        match self.early.pop_front() {
            Some(frame) => Ok(frame),
            None => self.read().await,
        }
    }

    async fn read(&mut self) -> Result<Frame> {
        match serde_json::from_slice(&self.channel.receive().await?) {
            Ok(Frame::Closing(reason)) => bail!(Disconnected::Closed(reason)),
            Ok(Frame::Restarting) => bail!(Disconnected::Restarting),
            Ok(frame) => Ok(frame),
            Err(error) if error.is_eof() => bail!(Disconnected::from_daemon()),
            Err(error) => Err(error).context(Sentence::hint(
                "the daemon's frame is unreadable",
                "daemon stop",
                "may help",
            )),
        }
    }

    /// Fetches every page of a list, and joins them into one reply.
    pub async fn call_for_all(&mut self, request: &Request) -> Result<Reply> {
        let mut reply = self.call(request.clone()).await?;
        while let Some(next) = reply.next_page() {
            reply.append_page(self.call(request.continued(next)).await?);
        }
        Ok(reply)
    }

    /// If a link breaks meanwhile, the request is sent again under the same key. A daemon of this machine that has
    /// died may have forgotten the key, so it is not asked for a change again.
    pub async fn call(&mut self, request: Request) -> Result<Reply> {
        self.last_id += 1;
        let is_change = request.changes_state();
        let line = self.route.pack(envelope(self.last_id, request))?;
        let mut first_break = None;
        loop {
            let recovery = match self.exchange(&line).await {
                Err(error)
                    if Disconnected::is_a_break(&error)
                        && (self.is_remote() || !is_change || Disconnected::is_a_restart(&error)) =>
                {
                    // The request itself may be what breaks each link.
                    match first_break.get_or_insert_with(Instant::now).elapsed() < self.timeout {
                        true => self.reconnect(error).await,
                        false => Err(error),
                    }
                }
                answered => return answered,
            };
            if is_change { recovery.context("it may or may not have been done")? } else { recovery? }
        }
    }

    async fn exchange(&mut self, line: &[u8]) -> Result<Reply> {
        self.send(line).await;
        loop {
            match self.read().await? {
                Frame::Reply { result, .. } => return Ok(result?),
                Frame::Stalled(Some(reason)) => (self.report)(&reason),
                Frame::Stalled(None) => {}
                other => self.early.push_back(other),
            }
        }
    }

    /// Waits for as long as it takes, if the failure is only that the daemon or the link has gone.
    pub async fn wait_for_reconnect(&mut self, failure: anyhow::Error) -> Result<()> {
        self.timeout = Duration::MAX;
        if Disconnected::is_a_break(&failure) { self.reconnect(failure).await } else { Err(failure) }
    }

    async fn reconnect(&mut self, mut failure: anyhow::Error) -> Result<()> {
        let (mut attempts, began) = (Attempts::default(), Instant::now());
        let report = if self.is_remote() { self.report } else { |_: &str| {} };
        report(&format!("{failure}; connecting again"));
        while let Some(pause) = attempts.after(&failure).filter(|_| began.elapsed() < self.timeout) {
            tokio::time::sleep(pause).await;
            match self.route.attempt(&attempts).await {
                Ok(Self { arrival, channel, .. }) => {
                    ensure!(
                        arrival.hello.store == self.arrival.hello.store,
                        "the daemon came back with another database"
                    );
                    (self.arrival, self.channel, self.reconnects) = (arrival, channel, self.reconnects + 1);
                    self.early.clear();
                    report("connected again");
                    return Ok(());
                }
                // Agents outlive a daemon that cannot start, so whoever follows them waits too.
                Err(error) if !self.is_remote() && self.timeout == Duration::MAX => {
                    let reason = format!("{error:#}");
                    if reason != failure.to_string() {
                        (self.report)(&format!("{reason}; waiting for a daemon"));
                    }
                    failure = Disconnected::Lost(reason).into();
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

/// Gives a request that changes something a key, which makes it safe to send again.
pub fn envelope(id: u64, request: Request) -> Envelope {
    Envelope { id, key: request.changes_state().then(|| uuid::Uuid::new_v4().to_string()), request }
}

//! The far end of a link: it joins its stdin and stdout to this machine's daemon, as a client of that.

mod backlog;
pub mod login;
mod outbox;
#[cfg(test)]
mod tests;

use std::{
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use strum::VariantArray;
use tokio::{fs::File, process::Command};

use self::outbox::Outbox;
use crate::{
    client::{Client, Disconnected},
    config::{Config, Paths, expand_home},
    model::{Login, Sentence, limits},
    protocol::{
        self, Arrival, BridgeCommand, BridgeRequest, Envelope, Frame, INPUT_IS_SPOILT, Lane, Ran, Request,
        UNASKED, Update, Welcome, tunnel::Tunnels,
    },
};

/// A client is silent for a while when its laptop sleeps, or its user is in an editor. It connects again.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The client sends its `BridgeRequest` before the bridge starts, so a short wait is enough.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// With this much unsent, nothing more is taken from the daemon, which then sees a slow client.
const MOST_UNSENT: usize = limits::FRAME;

type Wire = protocol::Wire<File, File>;

pub async fn run(watches: bool) -> Result<()> {
    // Bypasses the standard library's line buffer, which would split a packet at each line feed.
    let unbuffered = |stream: BorrowedFd| stream.try_clone_to_owned().map(|own| File::from_std(own.into()));
    let mut wire =
        Wire::new(unbuffered(std::io::stdin().as_fd())?, unbuffered(std::io::stdout().as_fd())?, TIMEOUT);
    let opening = match watches {
        true => BridgeRequest { bridge_command: BridgeCommand::Watch, folders: Vec::new() },
        false => read_opening(&mut wire).await.context(INPUT_IS_SPOILT)?,
    };
    let is_a_command = matches!(opening.bridge_command, BridgeCommand::Run(_));
    let (welcome, daemon) = tokio::select! {
        opened = open(opening) => opened.unwrap_or_else(|error| (Welcome::Refused(format!("{error:#}")), None)),
        // Polling the wire keeps the link alive during a slow command.
        Err(broken) = wire.next(), if is_a_command => return Err(broken.into()),
    };
    wire.queue(Lane::Urgent, &protocol::encode(&welcome)?);
    if let Some(daemon) = daemon {
        relay(&mut wire, daemon, watches).await?;
    }
    // The client hangs up once it has had our last line.
    while wire.next().await.is_ok() {}
    Ok(())
}

async fn read_opening(wire: &mut Wire) -> Result<BridgeRequest> {
    Ok(serde_json::from_slice(&tokio::time::timeout(OPENING_TIMEOUT, wire.next()).await??)?)
}

fn choose_folder(folders: &[PathBuf], own: &Login) -> PathBuf {
    let mut folders = folders.iter().map(|folder| own.cwd.join(expand_home(folder, own.home())));
    let last = folders.next_back().unwrap_or_else(|| own.cwd.clone());
    folders.find(|folder| folder.is_dir()).unwrap_or(last).components().collect()
}

async fn open(BridgeRequest { bridge_command, folders }: BridgeRequest) -> Result<(Welcome, Option<Client>)> {
    let paths = Paths::from_environment()?;
    let mut own = Login::current();
    let cwd = choose_folder(&folders, &own);
    let daemon = match bridge_command {
        BridgeCommand::Run(words) => return Ok((Welcome::Ran(run_command(words).await?), None)),
        BridgeCommand::Open | BridgeCommand::Watch => Some(Client::open(&paths).await?),
        BridgeCommand::Find => Client::find(&paths).await?,
    };
    let Some(daemon) = daemon else { return Ok((Welcome::NoDaemon, None)) };
    daemon.check_version()?;
    own.environment.0.retain(|name, _| name == "HOME");
    let arrival = Arrival {
        login: Login { cwd, ..own },
        interfaces: Config::load(&paths).map(|config| config.interfaces(&paths)).unwrap_or_default(),
        ..daemon.arrival.clone()
    };
    Ok((Welcome::Connected(Box::new(arrival)), Some(daemon)))
}

async fn run_command(words: Vec<String>) -> Result<Ran> {
    let output = Command::new(std::env::current_exe()?).args(words).stdin(Stdio::null()).output().await?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Ran { stdout, stderr, code: output.status.code().and_then(|code| code.try_into().ok()).unwrap_or(1) })
}

/// Passes frames both ways. Returns `Ok` once the daemon has closed and its reason is queued for the client.
async fn relay(wire: &mut Wire, mut daemon: Client, watches: bool) -> Result<()> {
    let mut outbox = Outbox::default();
    let own = Login::current();
    let mut closing_reason = None;
    let mut awaits_opening = watches;
    let mut tunnels = Tunnels::far_end();
    if watches {
        let watch = Envelope { id: UNASKED, key: None, request: Request::WatchBoard };
        outbox.expect(&watch);
        daemon.send(&protocol::encode(&watch)?).await;
    }
    loop {
        for &lane in Lane::VARIANTS {
            // The board's backlog would otherwise go ahead of the other lanes.
            let has_room = wire.has_room(lane) && (lane != Lane::Urgent || wire.unsent() == 0);
            wire.queue(lane, &outbox.take(lane, has_room)?);
        }
        if let Some(reason) = closing_reason.take_if(|_| outbox.is_empty() && wire.unsent() == 0) {
            wire.queue(Lane::Urgent, &protocol::encode(&Frame::Closing(reason))?);
            return Ok(());
        }
        let can_take_more = closing_reason.is_none() && wire.unsent() < MOST_UNSENT;
        tokio::select! {
            line = tunnels.turn(wire) => if let Some(line) = line?.filter(|_| closing_reason.is_none()) {
                if std::mem::take(&mut awaits_opening) {
                    let BridgeRequest { folders, .. } = serde_json::from_slice(&line).context(INPUT_IS_SPOILT)?;
                    outbox.put(Frame::Push(Update::Folder(choose_folder(&folders, &own))), wire.capacity())?;
                    continue;
                }
                let mut envelope: Envelope = serde_json::from_slice(&line).context("reading a request")?;
                if let Some(environment) = envelope.request.environment_mut() {
                    environment.clone_from(&own.environment);
                }
                outbox.expect(&envelope);
                let id = envelope.id;
                match daemon.route.pack(envelope) {
                    // If the daemon has gone, reading from it says why.
                    Ok(line) => daemon.send(&line).await,
                    Err(error) => outbox.put(Frame::Reply { id, result: Err(Sentence::of(&error)) }, wire.capacity())?,
                }
            },
            frame = daemon.receive(), if can_take_more => match frame {
                Ok(frame) => outbox.put(frame, wire.capacity())?,
                Err(error) => match error.downcast()? {
                    Disconnected::Closed(reason) => closing_reason = Some(reason),
                    lost => return Err(lost.into()),
                },
            },
        }
    }
}

//! Connects to the daemon of another machine, and tries again when that link breaks.

use std::{
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Channel, Client, Disconnected, Route,
    transport::{Sharing, Transport},
};
use crate::{
    config::hosts::Host,
    model::{Login, limits},
    protocol::{self, BridgeCommand, BridgeRequest, ImageFile, Ran, Welcome},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The backoff between attempts to reach one host.
#[derive(Default)]
pub struct Attempts {
    pause: Duration,
    sharing: Sharing,
}

impl Attempts {
    /// How long to wait after this failure. None if only the operator can mend it.
    pub fn after(&mut self, failure: &anyhow::Error) -> Option<Duration> {
        self.sharing = match failure.downcast_ref()? {
            // One attempt goes around a shared connection, which may be as dead as ours was.
            Disconnected::Silent(_) if self.sharing == Sharing::AsConfigured => Sharing::Off,
            Disconnected::Refused(_) | Disconnected::NotInstalled(_)
                if self.sharing == Sharing::AsConfigured =>
            {
                return None;
            }
            _ => Sharing::AsConfigured,
        };
        let next = (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        Some(std::mem::replace(&mut self.pause, next))
    }

    pub async fn reach(&self, host: &Host, bridge_command: BridgeCommand) -> Result<Client> {
        let (transport, arrival) = match greet(host, bridge_command, self.sharing).await? {
            (transport, Welcome::Connected(arrival)) => (transport, arrival),
            _ => bail!(Disconnected::Closed(format!("no daemon runs on {}", host.name))),
        };
        Ok(Client::new(Route::Remote(host.clone()), *arrival, Channel::Bridge(Box::new(transport))))
    }
}

/// Runs a command of Pilothouse there. Its words pass through no shell.
pub async fn run_on(host: &Host, words: Vec<String>) -> Result<Ran> {
    match greet(host, BridgeCommand::Run(words), Sharing::default()).await? {
        (_, Welcome::Ran(ran)) => Ok(ran),
        _ => bail!("{} did not run the command", host.name),
    }
}

async fn greet(host: &Host, bridge_command: BridgeCommand, sharing: Sharing) -> Result<(Transport, Welcome)> {
    let mut transport = Transport::start(host, sharing, &bridge_command).await?;
    transport.send(&protocol::encode(&BridgeRequest {
        bridge_command,
        folders: folders(host, &Login::current()),
    })?);
    match serde_json::from_slice(&transport.receive().await?).context("the bridge's answer is unreadable")? {
        Welcome::Refused(reason) => bail!(Disconnected::Refused(format!("on {}, {reason}", host.name))),
        welcome => Ok((transport, welcome)),
    }
}

/// The folders that the bridge tries in turn: the host's `cwd` if it has one, and otherwise the one named like the
/// current folder, then the one where a login starts.
fn folders(host: &Host, here: &Login) -> Vec<PathBuf> {
    if let Some(own) = &host.way.cwd {
        return vec![own.clone()];
    }
    let start = if host.way.command.is_some() { "." } else { "~" };
    let below_home = here.home().and_then(|home| here.cwd.strip_prefix(home).ok());
    let namesakes = below_home.map(|below| Path::new("~").join(below)).into_iter().chain([here.cwd.clone()]);
    namesakes.filter(|folder| folder.to_str().is_some()).chain([start.into()]).collect()
}

/// Reads the image into the request, since the host cannot read this machine's files.
pub fn load(image: &mut ImageFile) -> Result<()> {
    let read = |path: &Path| {
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(limits::IMAGE as u64 + 1).read_to_end(&mut bytes)?;
        limits::check_image_size(bytes.len()).map(|()| bytes)
    };
    let bytes = read(&image.path)
        .with_context(|| format!("cannot attach {} of this machine", image.path.display()))?;
    image.content = Some(BASE64_STANDARD.encode(bytes));
    Ok(())
}

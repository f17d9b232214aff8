//! The agent socket: a socket of one agent process's own, for our tools and for its hooks. Only that process's
//! descendants are heard, so the socket says who is asking.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    task::JoinSet,
};

use super::protocol::Output;
use crate::{
    config::SocketName,
    model::limits,
    protocol::{Line, LineReader, Purpose},
    sandbox,
};

/// At once.
const CONNECTIONS: usize = 64;

/// Dropping it closes the socket and all its connections.
pub struct Calls(mpsc::UnboundedSender<(u64, Option<String>)>);

impl Calls {
    pub fn listen(path: &Path, outputs: mpsc::Sender<Output>) -> Result<Self> {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let listener = UnixListener::bind(SocketName::of(path)?.path)
            .with_context(|| format!("listening on {}", path.display()))?;
        let (replies, received) = mpsc::unbounded_channel();
        tokio::spawn(serve(listener, received, outputs));
        Ok(Self(replies))
    }

    pub fn reply(&self, connection: u64, line: Option<String>) {
        self.0.send((connection, line)).ok();
    }
}

async fn serve(
    listener: UnixListener,
    mut replies: mpsc::UnboundedReceiver<(u64, Option<String>)>,
    outputs: mpsc::Sender<Output>,
) -> Result<()> {
    let (mut connections, mut count) = (JoinSet::new(), 0);
    let mut open = HashMap::<u64, mpsc::UnboundedSender<String>>::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < CONNECTIONS => {
                let stream = accepted?.0;
                let peer = stream.peer_cred().ok().and_then(|peer| peer.pid());
                if peer.is_some_and(|peer| sandbox::descends_from(Pid::from_raw(peer), Pid::this())) {
                    let (sender, own) = mpsc::unbounded_channel();
                    count += 1;
                    open.insert(count, sender);
                    connections.spawn(attend(stream, count, own, outputs.clone()));
                }
            }
            Some(_) = connections.join_next() => open.retain(|_, sender| !sender.is_closed()),
            reply = replies.recv() => match reply {
                Some((connection, Some(line))) => drop(open.get(&connection).map(|sender| sender.send(line))),
                Some((connection, None)) => drop(open.remove(&connection)),
                None => return Ok(()),
            },
        }
    }
}

/// A peer that does not read its replies is not read from either.
async fn attend(
    mut stream: UnixStream,
    connection: u64,
    mut replies: mpsc::UnboundedReceiver<String>,
    outputs: mpsc::Sender<Output>,
) -> Result<()> {
    let purpose =
        if stream.read_u8().await? == Purpose::Tools as u8 { Purpose::Tools } else { Purpose::Hook };
    let (input, mut output) = stream.into_split();
    let (mut lines, mut hook_waits) = (LineReader::new(input, limits::AGENT_LINE), false);
    loop {
        tokio::select! {
            biased;
            reply = replies.recv() => {
                let Some(line) = reply else { return Ok(()) };
                output.write_all((line + "\n").as_bytes()).await?;
                if purpose == Purpose::Hook {
                    return Ok(());
                }
            }
            line = lines.next() => match line {
                _ if hook_waits => return Ok(outputs.send(Output::HungUp(connection)).await?),
                Ok(Some(Line::Whole(line))) => {
                    hook_waits = purpose == Purpose::Hook;
                    outputs.send(Output::Call { connection, purpose, line }).await?;
                }
                _ => return Ok(()),
            },
        }
    }
}

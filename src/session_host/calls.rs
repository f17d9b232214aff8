//! The agent socket: a socket of one agent process's own, for our tools, its hooks and the broker. Only that process's
//! descendants are heard, so the socket says who is asking.

use std::{collections::HashMap, io::IoSliceMut, mem::MaybeUninit, os::fd::OwnedFd, path::Path};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use rustix::{
    fs::{FileType, OFlags, fcntl_setfl, fstat},
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest},
    net::{UnixListener, UnixStream, unix::pipe},
    sync::mpsc,
    task::JoinSet,
};

use super::protocol::Output;
use crate::{
    config::SocketName,
    model::limits,
    protocol::{Line, LineReader, Purpose, ports::keep_accepting},
    sandbox,
};

/// The most connections at once.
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
            (stream, _) = keep_accepting(|| listener.accept()), if connections.len() < CONNECTIONS => {
                let peer = stream.peer_cred().ok().and_then(|peer| peer.pid());
                if peer.is_some_and(|peer| sandbox::descends_from(Pid::from_raw(peer), Pid::this())) {
                    let (sender, own) = mpsc::unbounded_channel();
                    count += 1;
                    open.insert(count, sender);
                    connections.spawn(serve_connection(stream, count, own, outputs.clone()));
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

/// The first byte gives the purpose. An MCP server sends its stdin and stdout with it.
async fn greeting(stream: &UnixStream) -> Result<(Purpose, Option<(pipe::Receiver, pipe::Sender)>)> {
    let (mut space, mut purpose) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))], [0]);
    let receive = || {
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        recvmsg(stream, &mut [IoSliceMut::new(&mut purpose)], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
        let descriptors =
            |message| if let RecvAncillaryMessage::ScmRights(all) = message { Some(all) } else { None };
        Ok(Vec::from_iter(rights.drain().filter_map(descriptors).flatten()))
    };
    let streams = stream.async_io(Interest::READABLE, receive).await?;
    if purpose != [Purpose::Tools as u8] {
        return Ok((if purpose == [Purpose::Broker as u8] { Purpose::Broker } else { Purpose::Hook }, None));
    }
    let [stdin, stdout] =
        <[OwnedFd; 2]>::try_from(streams).ok().context("an MCP server sends two streams")?;
    for own in [&stdin, &stdout] {
        // Node gives its children sockets for pipes.
        let kind = FileType::from_raw_mode(fstat(own)?.st_mode);
        ensure!(matches!(kind, FileType::Fifo | FileType::Socket), "it is no pipe");
        fcntl_setfl(own, OFlags::NONBLOCK)?;
    }
    let streams =
        (pipe::Receiver::from_owned_fd_unchecked(stdin)?, pipe::Sender::from_owned_fd_unchecked(stdout)?);
    Ok((Purpose::Tools, Some(streams)))
}

async fn serve_connection(
    mut stream: UnixStream,
    connection: u64,
    replies: mpsc::UnboundedReceiver<String>,
    outputs: mpsc::Sender<Output>,
) -> Result<()> {
    let (purpose, streams) = greeting(&stream).await?;
    let Some(streams) = streams else {
        return converse(stream.into_split(), purpose, connection, replies, outputs).await;
    };
    stream.write_u8(0).await?;
    tokio::select! {
        ended = converse(streams, Purpose::Tools, connection, replies, outputs) => ended,
        // The agent has ended its server.
        _ = stream.read_u8() => Ok(()),
    }
}

/// A peer that does not read its replies is not read from either.
async fn converse(
    (input, mut output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    purpose: Purpose,
    connection: u64,
    mut replies: mpsc::UnboundedReceiver<String>,
    outputs: mpsc::Sender<Output>,
) -> Result<()> {
    let (mut lines, mut waits) = (LineReader::new(input, limits::AGENT_LINE), false);
    loop {
        tokio::select! {
            biased;
            reply = replies.recv() => {
                let Some(line) = reply else { return Ok(()) };
                output.write_all((line + "\n").as_bytes()).await?;
                if purpose != Purpose::Tools {
                    return Ok(());
                }
            }
            line = lines.next() => match line {
                _ if waits => return Ok(outputs.send(Output::HungUp(connection)).await?),
                Ok(Some(Line::Whole(line))) => {
                    waits = purpose != Purpose::Tools;
                    outputs.send(Output::Call { connection, purpose, line }).await?;
                }
                _ => return Ok(()),
            },
        }
    }
}

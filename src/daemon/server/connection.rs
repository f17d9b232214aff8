//! One client: who it is, and its requests.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use nix::unistd::{Pid, Uid};
use tokio::{
    net::{UnixStream, unix::OwnedReadHalf},
    sync::mpsc,
};

use super::{Services, routes, writer::Writer};
use crate::{
    config::Paths,
    daemon::{
        projects::FolderUse,
        replies::{Responder, Response},
    },
    model::limits,
    protocol::{Envelope, Line, LineReader, Request},
    sandbox,
    session_host::{self, Kind},
};

/// With this many replies unread, a client's further requests wait.
const IN_FLIGHT: usize = 32;

/// The connection decides this, never a field of a request.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Operator,
    /// A supervised agent, or anything that it started.
    Agent,
}

impl Caller {
    fn of(stream: &UnixStream, paths: &Paths) -> Result<Self> {
        let peer = stream.peer_cred()?;
        ensure!(Uid::from_raw(peer.uid()) == Uid::effective(), "refused user {}", peer.uid());
        let supervised = peer.pid().filter(|&pid| pid > 0).map(Pid::from_raw).is_some_and(|pid| {
            match session_host::enclosing(pid, &paths.session_hosts()) {
                Some(kind) => kind == Kind::Agent,
                // Such as a git hook that a landing runs.
                None => sandbox::descends_from(pid, Pid::this()),
            }
        });
        Ok(if supervised { Self::Agent } else { Self::Operator })
    }

    fn authorise(self) -> Result<()> {
        ensure!(self == Self::Operator, "an agent cannot command the Pilothouse that supervises it");
        Ok(())
    }
}

pub async fn serve(services: Arc<Services>, stream: UnixStream) {
    let Ok(caller) = Caller::of(&stream, &services.server.paths)
        .inspect_err(|error| tracing::warn!(%error, "closed a connection"))
    else {
        return;
    };
    let cwd = stream
        .peer_cred()
        .ok()
        .and_then(|peer| std::fs::read_link(format!("/proc/{}/cwd", peer.pid()?)).ok());
    let (input, output) = stream.into_split();
    let (outbox, responses) = mpsc::channel(IN_FLIGHT);
    let mut writer = Writer::new(output, responses);
    let mut stall = services.stall.clone();
    // A stall that has begun already is told by refusing each request.
    stall.mark_unchanged();
    let mut reading = std::pin::pin!(read(&services, input, caller, cwd, outbox));
    let written = tokio::select! {
        _ = &mut reading => return,
        written = writer.run(&services.hello, stall, services.server.closing.clone()) => written,
    };
    if written.is_ok() {
        // Closed by the exit itself, which is how `daemon stop` knows that it has happened.
        return std::mem::forget(writer.output);
    }
    drop(writer);
    // A request that is being admitted is not left half done.
    reading.await.ok();
}

async fn read(
    services: &Arc<Services>,
    input: OwnedReadHalf,
    caller: Caller,
    cwd: Option<PathBuf>,
    outbox: mpsc::Sender<Response>,
) -> Result<()> {
    let mut lines = LineReader::new(input, limits::FRAME);
    let mut viewer = services.terminals.viewer();
    if let Some(cwd) = cwd.filter(|_| caller == Caller::Operator && services.stall.borrow().is_none()) {
        services.projects.notice(cwd, FolderUse::Passing).await;
    }
    while let Some(line) = lines.next().await? {
        let place = outbox.clone().reserve_owned().await.map_err(|_| anyhow!("the writer has gone"))?;
        if services.server.closing.borrow().is_some() {
            // The client learns why, and can ask the next daemon.
            return std::future::pending().await;
        }
        let envelope = match line {
            Line::Whole(line) => {
                serde_json::from_str(&line).map_err(|error| anyhow!("unreadable request: {error}"))
            }
            Line::Clipped(_) => {
                Err(anyhow!("a request can have at most {} MiB", limits::FRAME / limits::MIB))
            }
        };

        let Envelope { id, key, request } = match envelope {
            Ok(envelope) => envelope,
            Err(error) => {
                Responder { id: 0, key: None, receipt: None, place }.send(Err(error));
                continue;
            }
        };
        let responder = Responder { id, key, receipt: None, place };
        let span = tracing::info_span!("request", id, kind = <&str>::from(&request));
        // A pane needs no store, and `clean` makes room for it.
        let stall = services
            .stall
            .borrow()
            .clone()
            .filter(|_| !matches!(request, Request::Terminal(_) | Request::Clean(_)));
        if let Err(refusal) = caller.authorise() {
            tracing::warn!(parent: &span, "refused an agent's request");
            responder.send(Err(refusal));
        } else if let Some(responder) = services.receipts.unless_repeated(responder) {
            match stall {
                Some(reason) => responder.send(Err(anyhow!(reason))),
                None => {
                    tracing::Instrument::instrument(
                        routes::admit(request, responder, services, &mut viewer),
                        span,
                    )
                    .await
                }
            }
        }
    }
    Ok(())
}

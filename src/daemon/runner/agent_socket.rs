//! A socket of one agent process's own, for our tools and for its hooks. Only that process's descendants
//! are heard, so the socket says who is asking.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context as _, Result};
use nix::unistd::Pid;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    net::{UnixListener, UnixStream},
    sync::oneshot,
    task::JoinSet,
};

use super::{News, assess, mcp::Server};
use crate::{
    agent::{hooks, hooks::HookAnswer},
    config::{Paths, SocketName},
    model::{MountKind, limits},
    policy::Classifier,
    protocol,
    protocol::{Line, LineReader, Purpose},
    sandbox,
    sandbox::Start,
};

const INSIDE: &str = "/run/pilothouse/socket";
/// At once.
const CONNECTIONS: usize = 64;

pub struct AgentSocket {
    listener: std::os::unix::net::UnixListener,
    path: tempfile::TempPath,
    is_contained: bool,
}

/// The far ends of what the runner takes for the agent's stdout and stdin.
pub struct HookStreams {
    pub to_driver: DuplexStream,
    pub from_driver: DuplexStream,
}

#[derive(Clone)]
struct Hooks {
    to_driver: Arc<tokio::sync::Mutex<DuplexStream>>,
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<serde_json::Value>>>>,
}

impl AgentSocket {
    pub fn open(paths: &Paths, is_contained: bool) -> Result<Self> {
        let path = paths.agent_sockets().join(format!("{:08x}", uuid::Uuid::new_v4().as_fields().0));
        std::fs::create_dir_all(paths.agent_sockets())?;
        let listener = std::os::unix::net::UnixListener::bind(SocketName::of(&path)?.path)
            .with_context(|| format!("listening on {}", path.display()))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, path: tempfile::TempPath::try_from_path(path)?, is_contained })
    }

    /// The command by which the agent reaches it.
    pub fn command(&self, purpose: Purpose) -> Result<Vec<String>> {
        let [program, socket]: [PathBuf; 2] = if self.is_contained {
            [sandbox::OWN_BINARY_INSIDE.into(), INSIDE.into()]
        } else {
            [sandbox::own_file()?, self.path.to_path_buf()]
        };
        Ok(vec![
            program.display().to_string(),
            "agent-socket".to_owned(),
            purpose.to_string(),
            socket.display().to_string(),
        ])
    }

    pub fn mount(&self, start: &mut Start) {
        if let Some(inside) = &mut start.containment {
            inside.plan.add(
                INSIDE.as_ref(),
                MountKind::ReadOnly(self.path.to_path_buf()),
                "its agent socket",
            );
        }
    }

    /// With hooks, it returns once the driver's input is closed.
    pub async fn serve(
        self,
        server: Server,
        classifier: Arc<Classifier>,
        session_host: Pid,
        streams: Option<HookStreams>,
    ) -> Result<()> {
        let (listener, mut connections, mut count) =
            (UnixListener::from_std(self.listener)?, JoinSet::new(), 0);
        let hook_ends = |streams: HookStreams| {
            (
                Hooks { to_driver: Arc::new(streams.to_driver.into()), waiting: Arc::default() },
                LineReader::new(streams.from_driver, limits::AGENT_LINE),
            )
        };
        let (hooks, mut answers) = streams.map(hook_ends).unzip();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < CONNECTIONS => {
                    let stream = accepted?.0;
                    let peer = stream.peer_cred().ok().and_then(|peer| peer.pid());
                    if peer.and_then(|peer| sandbox::descends_from(Pid::from_raw(peer), session_host)) == Some(true) {
                        count += 1;
                        connections.spawn(attend(stream, server.clone(), classifier.clone(), hooks.clone(), count));
                    }
                }
                Some(_) = connections.join_next() => {}
                Some(line) = async { Some(answers.as_mut()?.next().await) } => {
                    let (Some(Line::Whole(line)), Some(hooks)) = (line?, &hooks) else { return Ok(()) };
                    let HookAnswer { id, output } = serde_json::from_str(&line)?;
                    hooks.waiting.lock().unwrap_or_else(PoisonError::into_inner).remove(&id).map(|waiting| waiting.send(output));
                }
            }
        }
    }
}

/// Why a deny rule forbids what a supervised agent is about to run, if one does.
async fn ask_for_veto(
    event: serde_json::Value,
    server: &Server,
    classifier: &Arc<Classifier>,
) -> Result<Option<String>> {
    let Some(action) = hooks::command_of(event) else { return Ok(None) };
    server.settings.load_rules().await;
    let (assessed, (reply, reason)) = (assess::assess(&action, classifier).await, oneshot::channel());
    server.news.send((server.session, News::AboutToRun(action, assessed, reply))).await?;
    Ok(reason.await?)
}

async fn attend(
    mut stream: UnixStream,
    server: Server,
    classifier: Arc<Classifier>,
    hooks: Option<Hooks>,
    id: u64,
) -> Result<()> {
    let (purpose, (input, mut output)) = (stream.read_u8().await?, stream.into_split());
    // What an agent sends is held in memory until its line ends.
    let input = input.take(limits::AGENT_LINE as u64);
    if purpose == Purpose::Tools as u8 {
        server.attend(input, output).await;
        return Ok(());
    }
    let mut lines = LineReader::new(input, limits::AGENT_LINE);
    let Some(Line::Whole(line)) = lines.next().await? else { return Ok(()) };
    let (event, (answer, answered)): (serde_json::Value, _) =
        (serde_json::from_str(&line)?, oneshot::channel());
    let Some(hooks) = hooks else {
        let reason = ask_for_veto(event, &server, &classifier).await?;
        return Ok(output.write_all(&protocol::encode(&hooks::veto(reason))?).await?);
    };
    hooks.waiting.lock().unwrap_or_else(PoisonError::into_inner).insert(id, answer);
    let tell = async |event| {
        hooks.to_driver.lock().await.write_all(&protocol::encode(&json!({"id": id, "event": event}))?).await
    };
    tell(Some(event)).await?;
    tokio::select! {
        answer = answered => output.write_all(&protocol::encode(&answer?)?).await?,
        // The agent has given up on it.
        _ = lines.next() => {
            hooks.waiting.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
            tell(None).await?;
        }
    }
    Ok(())
}

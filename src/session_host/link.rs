//! The daemon's end of its connection to one session host. Dropping it ends nothing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result, anyhow, ensure};
use nix::{sys::wait::waitpid, unistd::Pid};
use tokio::{
    io::AsyncWriteExt,
    net::{UnixStream, unix::OwnedWriteHalf},
    sync::{mpsc, oneshot, watch},
    task::spawn_blocking,
};

use super::{
    Found, HostName, Kind, identify,
    protocol::{
        FromHost, NetworkNews, Output, Parts, Request, Revival, Step, TerminalOrder, ToHost, VERSION, Verdict,
    },
    spawn,
};
use crate::{
    config::Paths,
    model::{ProgramStatus, Screen, lock},
    protocol::{Line, LineReader, encode},
    sandbox::{self, control::Message},
};

const GONE: &str = "its session host has gone";
/// Pieces of a side command's output that wait to be shown. More are dropped.
const UNSHOWN_PIECES: usize = 4;

type Answer = Result<Option<String>, String>;

/// Frames are sent in the order in which they are given, from any thread.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    /// The frames to send, each with whoever waits for it to be written.
    frames: mpsc::UnboundedSender<(ToHost, Option<oneshot::Sender<()>>)>,
    screen: watch::Sender<Mirror>,
    status: watch::Sender<Option<ProgramStatus>>,
    has_left: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_ask: u64,
    asks: HashMap<u64, oneshot::Sender<Answer>>,
    stderr: String,
    is_watched: bool,
}

/// A copy of the terminal's screen, for as long as someone watches.
#[derive(Default)]
pub struct Mirror {
    pub screen: Option<Screen>,
    /// Counts the changes that have followed on input.
    pub echoes: u64,
}

pub struct Greeting {
    /// None if it runs in another PID namespace.
    pub process: Option<Pid>,
    /// The last step that is committed.
    pub step: u64,
    pub parts: Parts,
}

/// What comes from the host. Its spool bounds all that has a number, and the channels close once it has gone.
pub struct Inbox {
    greeting: oneshot::Receiver<Result<Greeting>>,
    pub outputs: mpsc::UnboundedReceiver<(u64, Output)>,
    /// The monitor's messages. They come apart from other outputs, since they belong with the next answer.
    pub sandbox: mpsc::UnboundedReceiver<(u64, Message)>,
    pub progress: mpsc::Receiver<(u64, String)>,
    /// Whoever decides on connections takes it.
    pub network: Option<mpsc::UnboundedReceiver<NetworkNews>>,
}

impl Inbox {
    /// Waits for the host's greeting. It can be called only once.
    pub async fn greeting(&mut self) -> Result<Greeting> {
        (&mut self.greeting).await.context(GONE)?
    }
}

struct Reader {
    link: Link,
    name: HostName,
    process: Option<Pid>,
    has_exited: bool,
    greeting: Option<oneshot::Sender<Result<Greeting>>>,
    outputs: mpsc::UnboundedSender<(u64, Output)>,
    sandbox: mpsc::UnboundedSender<(u64, Message)>,
    progress: mpsc::Sender<(u64, String)>,
    network: mpsc::UnboundedSender<NetworkNews>,
}

impl Link {
    /// Starts a new host. Frames can be given at once.
    pub fn start(paths: &Paths, name: &HostName, kind: Kind, revival: Revival) -> (Self, Inbox) {
        let (paths, own) = (paths.clone(), name.clone());
        let spawned = async move {
            let (found, process) = spawn_blocking(move || spawn(&paths, &own, kind)).await??;
            Ok((found, Some(process)))
        };
        Self::open(name.clone(), spawned, ToHost::Attach { committed: 0, revival })
    }

    /// `stored` is the host's last step that the database has.
    pub fn adopt(found: Found, stored: u64, revival: Revival) -> (Self, Inbox) {
        Self::open(
            found.name.clone(),
            async { Ok((found, None)) },
            ToHost::Attach { committed: stored, revival },
        )
    }

    fn open(
        name: HostName,
        found: impl Future<Output = Result<(Found, Option<Pid>)>> + Send + 'static,
        attach: ToHost,
    ) -> (Self, Inbox) {
        let (frames, unsent) = mpsc::unbounded_channel();
        let link = Self(Arc::new(Shared {
            frames,
            screen: watch::Sender::default(),
            status: watch::Sender::default(),
            has_left: watch::Sender::new(false),
            state: Mutex::default(),
        }));
        link.send(attach);
        let (greet, greeting) = oneshot::channel();
        let (to_outputs, outputs) = mpsc::unbounded_channel();
        let (to_sandbox, sandbox) = mpsc::unbounded_channel();
        let (to_progress, progress) = mpsc::channel(UNSHOWN_PIECES);
        let (to_network, network) = mpsc::unbounded_channel();
        let mut reader = Reader {
            link: link.clone(),
            name,
            process: None,
            has_exited: false,
            greeting: Some(greet),
            outputs: to_outputs,
            sandbox: to_sandbox,
            progress: to_progress,
            network: to_network,
        };
        tokio::spawn(async move {
            let conversed = async {
                let (found, process) = found.await?;
                reader.process = process;
                found.stream.set_nonblocking(true)?;
                reader.converse(UnixStream::from_std(found.stream)?, unsent).await
            };
            if let Err(error) = conversed.await {
                reader.greeting.take().map(|greeting| greeting.send(Err(error)));
            }
            reader.finish().await;
            reader.link.0.has_left.send_replace(true);
        });
        (link, Inbox { greeting, outputs, sandbox, progress, network: Some(network) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn send(&self, frame: ToHost) {
        self.0.frames.send((frame, None)).ok();
    }

    /// Returns once the step would reach the host even if this process died.
    pub async fn prepare(&self, step: Step) {
        let (written, is_written) = oneshot::channel();
        self.0.frames.send((ToHost::Prepare(step), Some(written))).ok();
        is_written.await.ok();
    }

    pub fn commit(&self, step: u64) {
        self.send(ToHost::Commit(step));
    }

    pub fn quit(&self) {
        self.send(ToHost::Quit);
    }

    pub fn decide(&self, connection: u64, verdict: Verdict) {
        self.send(ToHost::Verdict(connection, verdict));
    }

    pub fn terminal(&self, order: TerminalOrder) {
        self.send(ToHost::Terminal(order));
    }

    /// Sends the request at once, even if the answer is awaited later.
    pub fn ask(&self, request: &Request) -> impl Future<Output = Result<Option<String>>> + use<> {
        let (answer, answered) = oneshot::channel();
        let sent = serde_json::value::to_raw_value(request).map(|request| {
            let mut state = self.state();
            state.last_ask += 1;
            let id = state.last_ask;
            if self.0.frames.send((ToHost::Ask { id, request }, None)).is_ok() {
                state.asks.insert(id, answer);
            }
        });
        async move {
            sent?;
            answered.await.ok().context(GONE)?.map_err(|error| anyhow!(error))
        }
    }

    pub fn has_gone(&self) -> bool {
        self.0.frames.is_closed()
    }

    /// Becomes true once no process of the host is left.
    pub fn departure(&self) -> watch::Receiver<bool> {
        self.0.has_left.subscribe()
    }

    /// The end of what the program has written to stderr.
    pub fn stderr(&self) -> String {
        self.state().stderr.clone()
    }

    /// The status that the program in the terminal reports.
    pub fn status(&self) -> watch::Receiver<Option<ProgramStatus>> {
        self.0.status.subscribe()
    }

    /// The host sends screens for as long as one of these is kept.
    pub fn watch(&self) -> watch::Receiver<Mirror> {
        if !std::mem::replace(&mut self.state().is_watched, true) {
            self.terminal(TerminalOrder::Watch(true));
        }
        self.0.screen.subscribe()
    }
}

async fn write(
    mut output: OwnedWriteHalf,
    mut frames: mpsc::UnboundedReceiver<(ToHost, Option<oneshot::Sender<()>>)>,
) -> Result<std::convert::Infallible> {
    while let Some((frame, written)) = frames.recv().await {
        let line = encode(&frame).or_else(|error| {
            tracing::error!(%error, "cannot write to a session host");
            encode(&ToHost::Quit)
        });
        // If the host has gone, reading finds that out, after all that it has sent.
        output.write_all(&line?).await.ok();
        written.map(|written| written.send(()));
    }
    std::future::pending().await
}

impl Reader {
    async fn converse(
        &mut self,
        stream: UnixStream,
        frames: mpsc::UnboundedReceiver<(ToHost, Option<oneshot::Sender<()>>)>,
    ) -> Result<()> {
        let (input, output) = stream.into_split();
        let read = async {
            let mut lines = LineReader::new(input, usize::MAX);
            while let Ok(Some(Line::Whole(line))) = lines.next().await
                && !lines.has_ended
            {
                if let Err(error) =
                    serde_json::from_str(&line).map_err(Into::into).and_then(|frame| self.take(frame))
                {
                    tracing::error!(host = ?self.name, "a session host's frame is unreadable, so it is ended");
                    self.link.quit();
                    self.greeting.take().map(|greeting| greeting.send(Err(error)));
                }
            }
        };
        tokio::select! {
            biased;
            () = read => Ok(()),
            failed = write(output, frames) => match failed? {},
        }
    }

    fn take(&mut self, frame: FromHost) -> Result<()> {
        match frame {
            FromHost::Hello { version, pid, step, parts } => {
                ensure!(version <= VERSION, "its session host speaks version {version}");
                self.process =
                    self.process.or(Some(Pid::from_raw(pid)).filter(|process| self.is_host(*process)));
                let greeting = Greeting { process: self.process, step, parts };
                self.greeting.take().map(|waiting| waiting.send(Ok(greeting)));
            }
            FromHost::Output { number, output: Output::Sandbox(message) } => {
                drop(self.sandbox.send((number, message)))
            }
            FromHost::Output { number, output } => {
                self.has_exited |= matches!(output, Output::Exited(_));
                self.outputs.send((number, output)).ok();
            }
            FromHost::Answer { id, result } => {
                drop(self.link.state().asks.remove(&id).map(|asker| asker.send(result)))
            }
            FromHost::Network(news) => drop(self.network.send(news)),
            FromHost::Status(status) => drop(self.link.0.status.send_replace(status)),
            FromHost::Stderr(tail) => self.link.state().stderr = tail,
            FromHost::Progress { command, text } => drop(self.progress.try_send((command, text))),
            FromHost::Screen { .. } if self.link.0.screen.is_closed() => {
                if std::mem::take(&mut self.link.state().is_watched) {
                    self.link.terminal(TerminalOrder::Watch(false));
                    self.link.0.screen.send_replace(Mirror::default());
                }
            }
            FromHost::Screen { change, is_whole } => self.link.0.screen.send_modify(|mirror| {
                mirror.echoes += u64::from(change.is_echo);
                if is_whole {
                    mirror.screen = Some(Screen::default());
                }
                if let Some(screen) = &mut mirror.screen {
                    screen.apply(change);
                }
            }),
        }
        Ok(())
    }

    fn is_host(&self, process: Pid) -> bool {
        identify(process).is_some_and(|(_, name)| name == self.name)
    }

    /// The inbox closes only when nothing of the host is left that could write to a conversation.
    async fn finish(&self) {
        self.link.state().asks.clear();
        let Some(process) = self.process.filter(|process| !self.is_host(*process)) else { return };
        let has_exited = self.has_exited;
        let clear_up = move || {
            if !has_exited {
                sandbox::end_session(process);
                sandbox::await_threads(process);
            }
            // It is our child unless an earlier daemon has started it.
            waitpid(process, None).ok();
        };
        spawn_blocking(clear_up).await.ok();
    }
}

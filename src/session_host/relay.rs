//! A session host's loop: it passes the daemon's committed inputs to the program, and the program's outputs to the daemon.

use std::{
    collections::HashMap,
    io,
    ops::ControlFlow::{self, Break, Continue},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use nix::unistd::{Pid, Uid};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot, watch},
    task::{AbortHandle, JoinSet},
    time::Instant,
};

use super::{
    Kind,
    calls::Calls,
    connection::{Activity, Connection},
    enclosing,
    network::Router,
    pipes::Pipes,
    program::{Job, Jobs, News, ProgramHandle, RequestId},
    protocol::{
        Exit, FromHost, Input, NetworkNews, Output, Request, Revival, TerminalOrder, ToHost, VERSION,
    },
    revival::Outage,
    side_command,
    spool::Spool,
    terminal::HostedTerminal,
};
use crate::{
    model::text,
    protocol::{encode, ports::keep_accepting},
    sandbox::{self, Streams, control},
};

/// Frames without a number that may wait for a slow daemon.
const UNNUMBERED: usize = 4;
const BETWEEN_STDERR_FRAMES: Duration = Duration::from_millis(250);
/// After this long without a step, the memory that steps have used is given back.
const QUIET: Duration = Duration::from_secs(2);
/// A host that is told to terminate gives its daemon this long to store the program's end.
const TERMINATE_GRACE: Duration = Duration::from_secs(5);

struct Relay {
    socket: PathBuf,
    daemon: Option<Connection>,
    spool: Spool,
    revival: Option<Revival>,
    outage: Option<Outage>,
    /// When one of these returns, the host quits.
    reviving: JoinSet<()>,
    leaving: JoinSet<()>,
    releasing_memory: JoinSet<()>,
    jobs: Jobs,
    outputs: mpsc::Sender<Output>,
    unnumbered: mpsc::Sender<FromHost>,
    /// Lines wait here until the program has started.
    stdin: mpsc::UnboundedSender<String>,
    unopened: Option<(mpsc::UnboundedReceiver<String>, oneshot::Sender<()>)>,
    stderr: watch::Sender<Vec<u8>>,
    pipes: Option<Pipes>,
    terminal: Option<HostedTerminal>,
    calls: Option<Calls>,
    router: Option<Router>,
    network_news: mpsc::UnboundedSender<NetworkNews>,
    side_commands: HashMap<u64, AbortHandle>,
    /// The sandbox was told that the agent may be acting, since no daemon will say so.
    is_on_guard: bool,
    has_ended: bool,
}

pub fn run(listener: std::os::unix::net::UnixListener, socket: PathBuf, handle: ProgramHandle) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    listener.set_nonblocking(true)?;
    let result = runtime.block_on(async { serve(UnixListener::from_std(listener)?, socket, handle).await });
    runtime.shutdown_background();
    result
}

async fn serve(
    listener: UnixListener,
    socket: PathBuf,
    ProgramHandle { jobs, mut news }: ProgramHandle,
) -> Result<()> {
    let (outputs, mut unspooled) = mpsc::channel(1);
    let (unnumbered, mut unsent) = mpsc::channel(UNNUMBERED);
    let (stdin, lines) = mpsc::unbounded_channel();
    let (network_news, mut from_router) = mpsc::unbounded_channel();
    let (open, mut stdout_closed) = oneshot::channel();
    let stderr = watch::Sender::new(Vec::new());
    tokio::spawn(send_stderr(stderr.subscribe(), unnumbered.clone()));
    let mut relay = Relay {
        socket,
        daemon: None,
        spool: Spool::default(),
        revival: None,
        outage: None,
        reviving: JoinSet::new(),
        leaving: JoinSet::new(),
        releasing_memory: JoinSet::new(),
        jobs,
        outputs,
        unnumbered,
        stdin,
        unopened: Some((lines, open)),
        stderr,
        pipes: None,
        terminal: None,
        calls: None,
        router: None,
        network_news,
        side_commands: HashMap::new(),
        is_on_guard: false,
        has_ended: false,
    };
    let mut connections = 0;
    loop {
        let can_take_more = relay.daemon.as_ref().is_none_or(Connection::has_sent_all);
        let flow = tokio::select! {
            biased;
            Some(activity) = async { Some(relay.daemon.as_mut()?.next().await) } => relay.handle_connection(activity)?,
            (stream, _) = keep_accepting(|| listener.accept()) => {
                connections += 1;
                relay.accept(stream, connections).await?
            }
            Some(news) = news.recv() => Continue(relay.handle_news(news)?),
            Some(news) = from_router.recv() => Continue(relay.send(&FromHost::Network(news))?),
            Some(frame) = unsent.recv(), if can_take_more => Continue(relay.send(&frame)?),
            Some(output) = unspooled.recv(), if relay.spool.has_room() => Continue(relay.emit(output)?),
            _ = &mut stdout_closed, if !stdout_closed.is_terminated() => {
                relay.end();
                Continue(())
            }
            Some(_) = relay.reviving.join_next() => Break(()),
            Some(_) = relay.leaving.join_next() => Break(()),
        };
        if flow.is_break() {
            return Ok(());
        }
    }
}

async fn send_stderr(mut tail: watch::Receiver<Vec<u8>>, frames: mpsc::Sender<FromHost>) {
    while tail.changed().await.is_ok() {
        let text = String::from_utf8_lossy(&tail.borrow_and_update()).into_owned();
        frames.send(FromHost::Stderr(text)).await.ok();
        tokio::time::sleep(BETWEEN_STDERR_FRAMES).await;
    }
}

/// An error of our own, as it is added to the program's output.
fn error_line(message: &str) -> String {
    format!("pilothouse: {}", text::visible(message))
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(daemon) = self.daemon.take() {
            daemon.keep_open_until_exit();
        }
    }
}

impl Relay {
    /// The newest connection wins, once all that came through the last one is taken in.
    async fn accept(&mut self, stream: UnixStream, number: u64) -> Result<ControlFlow<()>> {
        let peer = stream.peer_cred()?;
        let folder = self.socket.parent().unwrap_or(&self.socket);
        // A peer that is gone may be the daemon that started this host, with frames that are still to be read.
        let process = peer.pid().filter(|pid| *pid > 0 && number > 1).map(Pid::from_raw);
        let is_agents = process.is_some_and(|process| enclosing(process, folder) == Some(Kind::Agent));
        if Uid::from_raw(peer.uid()) != Uid::effective() || is_agents {
            return Ok(Continue(()));
        }
        while let Some(old) = &mut self.daemon {
            old.stop_reading();
            let activity = old.next().await;
            if self.handle_connection(activity)?.is_break() {
                std::mem::forget(stream);
                return Ok(Break(()));
            }
        }
        self.daemon = Some(Connection::new(stream, number)?);
        self.reviving = JoinSet::new();
        Ok(Continue(()))
    }

    fn handle_connection(&mut self, activity: Activity) -> Result<ControlFlow<()>> {
        match activity {
            Activity::Writable => {
                if let Some(daemon) = &mut self.daemon {
                    daemon.flush();
                }
            }
            Activity::Frame(None) => return Ok(self.detach()),
            Activity::Frame(Some(line)) => return self.take(serde_json::from_str(&line)?),
        }
        Ok(Continue(()))
    }

    fn detach(&mut self) -> ControlFlow<()> {
        let attached_at = self.daemon.take().and_then(|daemon| daemon.attached_at);
        let Some(revival) = self.revival.clone().filter(|_| self.spool.is_in_use()) else { return Break(()) };
        let outage = Outage::after(self.outage, attached_at.map(|at| at.elapsed()).unwrap_or_default());
        self.outage = Some(outage);
        self.reviving.spawn(outage.revive_daemon(revival, self.socket.clone()));
        if let Some(terminal) = &mut self.terminal {
            terminal.watch(None);
        }
        if !self.spool.is_empty() {
            self.guard();
        }
        Continue(())
    }

    /// An agent's own rule can let a call run unasked, and what that changes must be reviewed.
    fn guard(&mut self) {
        if !std::mem::replace(&mut self.is_on_guard, true) {
            self.jobs.send(Job::Sandbox(control::Request::Work, None));
        }
    }

    fn release_memory_later(&mut self) {
        self.releasing_memory = JoinSet::from_iter([async {
            tokio::time::sleep(QUIET).await;
            sandbox::release_memory();
        }]);
    }

    fn attached(&mut self) -> Option<&mut Connection> {
        self.daemon.as_mut().filter(|daemon| daemon.attached_at.is_some())
    }

    fn send(&mut self, frame: &FromHost) -> io::Result<()> {
        if let Some(daemon) = self.attached() {
            daemon.send(encode(frame)?.into());
        }
        Ok(())
    }

    fn emit(&mut self, output: Output) -> io::Result<()> {
        if let Output::Ran { command, .. } = output {
            self.side_commands.remove(&command);
        }
        let frame = self.spool.push(output)?;
        match self.attached() {
            Some(daemon) => daemon.send(frame),
            None => self.guard(),
        }
        Ok(())
    }

    fn take(&mut self, frame: ToHost) -> Result<ControlFlow<()>> {
        match frame {
            ToHost::Attach { committed, revival } => self.attach(committed, revival)?,
            ToHost::Prepare(step) => self.spool.prepare(step),
            ToHost::Commit(number) => {
                self.outage = None;
                self.release_memory_later();
                if let Some(router) = &self.router {
                    router.notice_activity();
                }
                self.spool.commit(number).into_iter().for_each(|input| self.carry_out(input));
            }
            ToHost::Ask { id, request } => self.answer(id, serde_json::from_str(request.get()))?,
            ToHost::Terminal(order) => self.order_terminal(order)?,
            ToHost::Verdict(id, verdict) => {
                if let Some(router) = &self.router {
                    router.take(id, verdict);
                }
            }
            ToHost::Quit => return Ok(Break(())),
        }
        Ok(Continue(()))
    }

    fn attach(&mut self, committed: u64, revival: Revival) -> Result<()> {
        (self.revival, self.is_on_guard) = (Some(revival), false);
        self.jobs.send(Job::Resume);
        self.release_memory_later();
        self.spool.attach(committed).into_iter().for_each(|input| self.carry_out(input));
        if let Some(daemon) = &mut self.daemon {
            daemon.attached_at = Some(Instant::now());
        }
        let (step, parts) = (self.spool.committed, self.spool.parts.clone());
        self.send(&FromHost::Hello { version: VERSION, pid: Pid::this().as_raw(), step, parts })?;
        if let Some(daemon) = &mut self.daemon {
            self.spool.frames().for_each(|frame| daemon.send(frame));
        }
        if let Some(status) = self.terminal.as_ref().map(|own| own.terminal.status().borrow().clone()) {
            self.send(&FromHost::Status(status))?;
        }
        if let Some(router) = &self.router {
            router.repeat();
        }
        self.stderr.send_if_modified(|tail| !tail.is_empty());
        Ok(())
    }

    fn answer(&mut self, id: u64, request: serde_json::Result<Request>) -> io::Result<()> {
        let terminal = self.terminal.as_mut().context("it has no terminal");
        let result = match request {
            Ok(Request::Sandbox(request)) => {
                let request_id =
                    self.daemon.as_ref().map(|daemon| RequestId { connection: daemon.number, id });
                self.jobs.send(Job::Sandbox(request, request_id));
                return Ok(());
            }
            Ok(Request::Input { key, inputs }) => terminal.and_then(|terminal| terminal.input(key, &inputs)),
            Ok(Request::Capture { with_history }) => {
                terminal.map(|own| Some(own.terminal.capture(with_history)))
            }
            Ok(Request::Copied) => terminal.map(|own| own.terminal.copied()),
            Err(_) => {
                Err(anyhow!("it was started by an earlier version of Pilothouse, which cannot do that"))
            }
        };
        self.send(&FromHost::Answer { id, result: result.map_err(|error| format!("{error:#}")) })
    }

    fn order_terminal(&mut self, order: TerminalOrder) -> Result<()> {
        match (order, &mut self.terminal) {
            (TerminalOrder::Open { history, palette }, _) => {
                self.terminal = Some(HostedTerminal::open(history, palette, self.unnumbered.clone())?)
            }
            (TerminalOrder::Watch(is_on), Some(own)) => own.watch(is_on.then(|| self.unnumbered.clone())),
            (TerminalOrder::Resize(size), Some(own)) => own.terminal.resize(size),
            (TerminalOrder::Palette(palette), Some(own)) => own.terminal.set_palette(palette),
            (TerminalOrder::Print(text), Some(own)) => own.terminal.print(&text),
            (_, None) => {}
        }
        Ok(())
    }

    fn carry_out(&mut self, input: Input) {
        if let Err(error) = self.try_input(input) {
            self.complain(&format!("{error:#}"));
            self.end();
        }
    }

    fn try_input(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Load(program) => {
                let listen = |path: &PathBuf| Calls::listen(path, self.outputs.clone());
                self.calls = program.agent_socket.as_ref().map(listen).transpose()?;
                self.router = Router::of(program.start.containment.as_ref(), self.network_news.clone())?;
                self.jobs.send(Job::Load(program));
            }
            Input::Start => {
                let streams = self.open_streams()?;
                self.jobs.send(Job::Start { streams, is_terminal: self.terminal.is_some() });
            }
            Input::Write(line) => drop(self.stdin.send(line)),
            Input::Reply { connection, line } => {
                if let Some(calls) = &self.calls {
                    calls.reply(connection, line);
                }
            }
            Input::Run(command) => {
                let (id, outputs) = (command.id, self.outputs.clone());
                let running = side_command::run(command, &self.jobs, self.unnumbered.clone());
                let task = tokio::spawn(async move { outputs.send(running.await).await });
                self.side_commands.insert(id, task.abort_handle());
            }
            Input::Cancel(id) => {
                if let Some(task) = self.side_commands.remove(&id) {
                    task.abort();
                }
            }
            Input::End => self.end(),
        }
        Ok(())
    }

    fn open_streams(&mut self) -> Result<Streams> {
        const STARTED: &str = "the program has been started already";
        if let Some(terminal) = &mut self.terminal {
            return Ok(Streams::of_terminal(terminal.side.take().context(STARTED)?)?);
        }
        let (lines, open) = self.unopened.take().context(STARTED)?;
        let (pipes, streams) = Pipes::open(lines, self.outputs.clone(), self.stderr.clone(), open)?;
        self.pipes = Some(pipes);
        Ok(streams)
    }

    fn end(&mut self) {
        if let Some(pipes) = &self.pipes {
            pipes.close_stdin();
        }
        self.calls = None;
        self.jobs.send(Job::End);
    }

    fn complain(&self, complaint: &str) {
        let line = error_line(complaint);
        match &self.terminal {
            Some(own) => own.terminal.print(&line),
            None => self.stderr.send_modify(|tail| tail.extend(format!("{line}\n").bytes())),
        }
    }

    fn handle_news(&mut self, news: News) -> io::Result<()> {
        match news {
            News::Sandbox(message) => self.emit(Output::Sandbox(message))?,
            News::Answered(RequestId { connection, id }, result) => {
                if self.daemon.as_ref().is_some_and(|daemon| daemon.number == connection) {
                    let result = result.map(|()| None).map_err(|error| format!("{error:#}"));
                    self.send(&FromHost::Answer { id, result })?;
                }
            }
            News::Ended { status, complaints } => self.report_exit(status, complaints),
            News::Signalled => {
                let is_awaited = self.daemon.is_some() && !self.has_ended;
                self.leaving.spawn(tokio::time::sleep(if is_awaited {
                    TERMINATE_GRACE
                } else {
                    Duration::ZERO
                }));
            }
        }
        Ok(())
    }

    /// The exit comes after all that the program has written.
    fn report_exit(&mut self, status: u8, complaints: Vec<String>) {
        (self.has_ended, self.calls) = (true, None);
        // A pane's host stays for its screen.
        if self.router.take().is_some() {
            self.network_news.send(NetworkNews::Ports(Vec::new())).ok();
        }
        let pipes = self.pipes.take();
        let terminal = self.terminal.as_mut().map(HostedTerminal::drain);
        let (outputs, stderr) = (self.outputs.clone(), self.stderr.subscribe());
        let complaints = Vec::from_iter(complaints.iter().map(|one| error_line(one)));
        tokio::spawn(async move {
            if let Some(pipes) = pipes {
                pipes.drain().await;
            }
            let exit = match terminal {
                Some(terminal) => {
                    let terminal = terminal.await;
                    complaints.iter().for_each(|complaint| terminal.print(complaint));
                    Exit { status, last_words: terminal.capture(false), was_typed_in: terminal.inputs() > 0 }
                }
                None => {
                    let last_words =
                        String::from_utf8_lossy(&stderr.borrow()).into_owned() + &complaints.join("\n");
                    Exit { status, last_words, was_typed_in: false }
                }
            };
            outputs.send(Output::Exited(exit)).await
        });
    }
}

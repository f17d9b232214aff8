//! The I/O around one agent process: lines to and from its driver, its stderr, and its end.

mod agent_socket;
pub mod assess;
mod check;
mod command;
mod contained;
mod isolate;
pub mod launch;
pub mod machine;
pub mod mcp;
mod outside;
mod tracker;

use std::{
    collections::HashMap,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::Pid};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::{Child, ChildStderr},
    sync::{mpsc, oneshot},
    task::{JoinSet, spawn_blocking},
    time::Instant,
};

pub use self::contained::SandboxNews;
use self::{
    agent_socket::HookStreams,
    assess::Assessed,
    check::Checker,
    contained::Contained,
    launch::{Facts, Launch, Ready, Remembered},
    mcp::{Server, TeamCall, ToolReply},
    tracker::{Orders, Tracker},
};
use super::{
    handover::{missing, missing::Missing},
    memory::ContextInjector,
};
use crate::{
    agent::{AskId, Driver, Message, Order, Output, Report},
    model::{Action, Answer, EventBody, Problem, Reason, Session, SessionId, Subject, limits, text},
    protocol,
    protocol::{Line, LineReader},
    sandbox,
};

const STDERR_TAIL: usize = 1500;
/// If the session host itself was killed, an orphan can hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum News {
    Started(Facts),
    /// Comes just before the report that asks.
    Assessed(AskId, Assessed),
    /// The agent printed something, which may have meant nothing.
    Heard(Vec<Report>),
    /// Reports that did not come from the agent, and so are no sign of life.
    Noted(Vec<Report>),
    /// A member calls one of its team's tools.
    Tool(TeamCall, ToolReply),
    /// It may never ask about this command. The reply says why a deny rule forbids it, if one does.
    AboutToRun(Action, Assessed, oneshot::Sender<Option<String>>),
    Sandbox(SandboxNews),
    /// No process is left. The problem says why, in case that was not expected. None if the operator has left its interface.
    Exited(Option<Problem>),
}

pub type NewsSender = mpsc::Sender<(SessionId, News)>;

/// Runs the agent until it exits, or until `orders` closes, which ends it. Orders need no bound:
/// each follows from a request of the operator or of the agent.
pub async fn run(
    launch: Launch,
    remembered: anyhow::Result<Remembered>,
    orders: Orders,
    stderr: StderrTail,
    news: NewsSender,
) {
    let (session, title) = (launch.session.id, launch.agent.title.clone());
    let (record, reader) = (launch.session.clone(), launch.reader.clone());
    let internal = |error: anyhow::Error| Problem::new(Reason::Daemon, format!("{error:#}"));
    let ended = async {
        let remembered = remembered.map_err(internal)?;
        let mut ready = spawn_blocking(move || launch.prepare(remembered))
            .await
            .map_err(|error| internal(error.into()))??;
        if let Some(set_up) = ready.set_up.take() {
            news.send((session, News::Noted(std::mem::take(&mut ready.output.reports)))).await.ok();
            set_up.run(&ready.start, session, &orders, &news).await.map_err(internal)?;
        }
        let (side, terminal) = ready.attendance.take().map(|own| (own.side, own.terminal)).unzip();
        let child = launch::spawn(&ready.start, side)?;
        tracing::info!(session_host = child.id(), "agent started");
        let missing = missing::find(&record, ready.saved.take(), &reader).await.unwrap_or_else(|error| {
            tracing::warn!("cannot compare the conversation with the log: {error:#}");
            None
        });
        let status = converse(child, ready, missing, orders, stderr.clone(), &record, &news)
            .await
            .map_err(internal)?;
        tracing::info!(%status, "agent exited");
        Ok(match terminal {
            Some(_) if status.success() => None,
            Some(terminal) => Some(Problem::new(
                Reason::Crash,
                format!("{} Its screen:\n{}", crash(&title, status).detail, terminal.capture(false)),
            )),
            None => Some(stderr.explain(crash(&title, status))),
        })
    };
    let problem = ended.await.unwrap_or_else(Some);
    news.send((session, News::Exited(problem))).await.ok();
}

async fn converse(
    mut child: Child,
    Ready {
        mut driver,
        mut output,
        facts,
        mut classifier,
        mut outside,
        mut start,
        site,
        agent_socket,
        mut injector,
        sandbox_launch,
        is_gated,
        rule_files,
        ..
    }: Ready,
    mut missing: Option<Missing>,
    mut orders: Orders,
    tail: StderrTail,
    record: &Session,
    news: &NewsSender,
) -> anyhow::Result<ExitStatus> {
    let (session, session_host) = (record.id, child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let (is_attended, mut serving) = (child.stdin.is_none(), JoinSet::new());
    let (stdin, stdout, hooks) = streams(&mut child);
    if let Some(((agent_socket, tools), session_host)) = agent_socket.zip(session_host) {
        serving.spawn(agent_socket.serve(
            Server { session, news: news.clone(), tools, settings: rule_files.settings.clone() },
            classifier.clone(),
            session_host,
            hooks,
        ));
    }
    // Writing has a task of its own: an agent that writes while it does not read would deadlock with us.
    let (input, unwritten) = mpsc::unbounded_channel();
    let writer = tokio::spawn(write_lines(stdin, unwritten));
    let stderr = tokio::spawn(tail.fill(child.stderr.take()));
    news.send((session, News::Started(Facts { session_host, ..facts }))).await?;
    let mut tracker = Tracker::new(site, record, is_gated, session_host, news.clone());
    let mut checker = Checker::default();
    let mut contained = match sandbox_launch {
        Some(sandbox_launch) => {
            Some(Contained::connect(sandbox_launch, &mut child, session, news.clone()).await)
        }
        None => None,
    };
    missing.iter().for_each(|missing| output.event(EventBody::warning(&missing.notice)));
    let mut lines = LineReader::new(stdout, limits::AGENT_LINE);
    let (mut heard, mut ending, mut give_up_at) = (false, false, None);

    loop {
        injector.follow(&mut *driver, &mut output).await;
        for line in output.lines.drain(..) {
            input.send(protocol::encode(&line)?).ok();
        }
        checker.follow(&start, &mut output);
        let (mut asks, mut unheld_rules) = (HashMap::new(), Vec::new());
        for report in &mut output.reports {
            outside.witness(report);
            if let Report::LoggedIn { since } = *report {
                let logins =
                    Vec::from_iter(start.containment.iter().flat_map(|inside| inside.logins.clone()));
                spawn_blocking(move || logins.into_iter().try_for_each(|login| login.accept_if_saved(since)))
                    .await??;
            }
            if let Report::Ask { id, call, subject: Subject::Action(action) } = report {
                let (files, mut current) = (rule_files.clone(), classifier.clone());
                let warnings;
                (warnings, classifier) =
                    spawn_blocking(move || (files.read_into(&mut current), current)).await?;
                unheld_rules = warnings;
                let assessed = assess::assess(action, &classifier).await;
                contained
                    .iter_mut()
                    .for_each(|inside| inside.note_ask(id, call, &assessed.assessment, &classifier));
                asks.insert(id.clone(), assessed);
            }
        }
        unheld_rules.into_iter().for_each(|warning| output.event(warning));
        // First, so that no checkpoint has what is set aside.
        if let Some(inside) = contained.as_mut().filter(|_| !ending) {
            inside.follow(&mut output.reports, &classifier).await;
        }
        output.reports = tracker.follow(std::mem::take(&mut output.reports), &mut asks, &orders).await;
        for (id, assessed) in asks {
            news.send((session, News::Assessed(id, assessed))).await?;
        }
        if heard || !output.reports.is_empty() {
            let wrap = if std::mem::take(&mut heard) { News::Heard } else { News::Noted };
            news.send((session, wrap(std::mem::take(&mut output.reports)))).await?;
        }
        tokio::select! {
            biased;
            order = orders.recv(), if !ending => match order {
                Some(Order::Mount(paths)) => {
                    if let Some((inside, spec)) = contained.as_mut().zip(start.containment.as_mut()) {
                        inside.mount(paths, spec, &mut classifier).await;
                    }
                }
                Some(mut order) => {
                    if let Order::Prompt(Message { prompt, .. }) = &mut order
                        && let Some(Missing { record, .. }) = missing.take_if(|_| !prompt.text.starts_with('/'))
                    {
                        prompt.text = format!("{record}\n# Your task now\n\n{}", prompt.text).into();
                    }
                    let briefing = async {
                        let Order::Prompt(message) = &order else { return None };
                        Some(injector.brief(&message.recall_query).await)
                    };
                    let (marks, briefed) = tokio::join!(tracker.prepare(&order, &orders), briefing);
                    briefed.into_iter().for_each(|briefed| ContextInjector::deliver(briefed, &mut *driver, &mut output));
                    if !marks.is_empty() {
                        news.send((session, News::Noted(marks))).await?;
                    }
                    if let Some(inside) = &mut contained {
                        inside.prepare(&order).await;
                    }
                    match order {
                        // It was stopped during the checkpoint.
                        Order::Prompt(_) if orders.is_closed() => {}
                        order if !checker.passes_on(&order, &mut output) => {}
                        Order::Answer(ask, Answer::Outside | Answer::Grant) => outside.run(ask),
                        order => {
                            outside.note(&order);
                            driver.order(order, &mut output);
                        }
                    }
                }
                None => {
                    ending = true;
                    checker.passes_on(&Order::Interrupt, &mut output);
                    writer.abort();
                }
            },
            Some((ask, told)) = outside.ended() => driver.order(Order::Answer(ask, Answer::Result(told)), &mut output),
            _ = child.wait(), if give_up_at.is_none() => {
                writer.abort();
                give_up_at = Some(Instant::now() + LAST_WORDS);
            }
            line = lines.next() => {
                let Some(line) = line? else { break };
                heard = true;
                hear(&mut *driver, line, &mut output);
                while lines.has_line() && let Some(line) = lines.next().await? {
                    hear(&mut *driver, line, &mut output);
                }
            }
            Some(message) = async { Some(contained.as_mut()?.next().await) }, if !ending => {
                if let Some(inside) = &mut contained {
                    inside.take(message).await;
                }
            }
            Some(reports) = checker.next() => {
                heard = true;
                output.reports.extend(reports);
            }
            () = tokio::time::sleep_until(give_up_at.unwrap_or_else(Instant::now)), if give_up_at.is_some() => break,
        }
    }
    writer.abort();
    if is_attended {
        sandbox::terminal::end(&child);
    }
    checker.cancel(&mut output);
    driver.hang_up(&mut output);
    news.send((session, News::Noted(tracker.follow(output.reports, &mut HashMap::new(), &orders).await)))
        .await?;
    let status = child.wait().await?;
    if let Some(inside) = start.containment.filter(|_| status.signal().is_some()) {
        // The session host was killed, and could not clean up.
        spawn_blocking(move || sandbox::sweep(&inside.journal)).await?;
    }
    if let Some(inside) = contained {
        news.send((session, News::Noted(inside.end().await))).await?;
    }
    news.send((session, News::Noted(tracker.end().await))).await?;
    tracker.close().await;
    tokio::time::timeout(LAST_WORDS, stderr).await.ok();
    Ok(status)
}

type Input = Box<dyn AsyncWrite + Send + Unpin>;

/// An agent in its own interface has no pipes, and its hooks stand in for them.
fn streams(child: &mut Child) -> (Input, Box<dyn AsyncRead + Send + Unpin>, Option<HookStreams>) {
    if let Some((stdin, stdout)) = child.stdin.take().zip(child.stdout.take()) {
        return (Box::new(stdin), Box::new(stdout), None);
    }
    let [(stdin, from_driver), (to_driver, stdout)] = [(); 2].map(|()| tokio::io::duplex(limits::OUTPUT));
    (Box::new(stdin), Box::new(stdout), Some(HookStreams { to_driver, from_driver }))
}

fn hear(driver: &mut dyn Driver, line: Line, output: &mut Output) {
    match line {
        Line::Whole(line) => {
            let heard = output.reports.len();
            driver.hear(&line, output);
            // Only the fields that are meant to be long are clipped, but any can be.
            for report in output.reports[heard..].iter_mut().filter(|_| line.len() > limits::TEXT) {
                match report {
                    Report::Event { body, .. } => body.bound(),
                    Report::Model(name) | Report::Thread(name) => text::clip(name, limits::KIB),
                    _ => {}
                }
            }
        }
        Line::Clipped(raw) => output.event(EventBody::Unknown { raw }),
    }
}

async fn write_lines(mut stdin: Input, mut lines: mpsc::UnboundedReceiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

/// The end of what an agent has written to stderr.
#[derive(Clone, Default)]
pub struct StderrTail(Arc<Mutex<Vec<u8>>>);

impl StderrTail {
    async fn fill(self, stderr: Option<ChildStderr>) {
        let Some(mut stderr) = stderr else { return };
        let mut chunk = [0; 4 * limits::KIB];
        while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
            let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend_from_slice(&chunk[..read]);
            let excess = tail.len().saturating_sub(STDERR_TAIL);
            tail.drain(..excess);
        }
    }

    pub fn explain(&self, problem: Problem) -> Problem {
        let tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match text::settled_output(String::from_utf8_lossy(&tail).trim()) {
            words if words.is_empty() => problem,
            words => {
                Problem::new(problem.reason, format!("{} Its last words on stderr:\n{words}", problem.detail))
            }
        }
    }
}

fn crash(title: &str, status: ExitStatus) -> Problem {
    let signal = status
        .signal()
        .or(status.code().map(|code| code - 128))
        .and_then(|number| Signal::try_from(number).ok());
    let how = match signal {
        Some(signal) => format!("was killed by {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    };
    Problem::new(Reason::Crash, format!("{title} {how}."))
}

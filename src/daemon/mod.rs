//! The owner of all state: one process per home, with one loop that everything passes through.
//!
//! `connection` and `intake` admit requests, `supervisor` routes them to the areas (`sessions`,
//! `queue`, `schedules`, `budgets`, `approvals`, `rules`, `runs`, `chores`, `panes`, `teams`), and `journal` commits each change before anyone hears of it.

mod approvals;
mod assess;
mod attention;
mod attribution;
mod away;
mod budgets;
mod call;
mod changes;
mod chat;
mod check;
mod chores;
mod connection;
mod contained;
mod errand;
mod hatch;
mod history;
mod intake;
mod isolate;
mod journal;
mod launch;
mod link;
mod machine;
mod mcp;
mod memory;
mod opening;
mod outside;
mod panes;
mod profiles;
mod projects;
mod queue;
mod receipts;
mod rules;
mod runs;
mod schedules;
mod screens;
mod sessions;
mod snapshot;
mod ssh_agent;
mod supervisor;
mod tally;
mod teams;
mod tracker;

use std::{
    fs::{File, TryLockError},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use tokio::{
    net::UnixListener,
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, watch},
};

pub use self::changes::losses::CommandJudge;
use self::{connection::Door, history::import::Importer, journal::Journal, supervisor::Supervisor};
use crate::{
    config::{Config, Paths, open_files, reserve},
    model::limits,
    protocol::{Hello, PROTOCOL, VERSION},
    sandbox,
    store::{self, Database, Db, Repair, Searcher, Serving, Stall},
};

/// A full channel makes its senders wait: a client's next request, or an agent's next line.
const CHANNEL: usize = 32;
/// How long clients get to read their last frames.
const FAREWELL: Duration = Duration::from_secs(1);

/// The name of the threads on which the runtime does blocking work.
pub const BLOCKING_THREAD: &str = "blocking";

#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    Foreground,
    /// The client that started it reads stderr until it closes, which means "ready".
    Detached,
}

pub async fn run(paths: Paths, attachment: Attachment) -> Result<()> {
    let config = Config::load(&paths)?;
    paths.create()?;
    let _lock = lock(&paths)?;
    start_logging(&paths);
    open_files::raise();
    reserve::keep(&paths);
    changes::land::recover_all(&paths);
    // What the sandboxes of a machine that crashed have left in workspaces.
    paths
        .placeholders()
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .for_each(|journal| sandbox::sweep(&journal.path()));
    std::fs::remove_dir_all(paths.hatches()).ok();
    let result =
        serve(&paths, config, attachment).await.map_err(|error| store::explain(error, &paths.database()));
    match &result {
        Ok(()) => tracing::info!("stopped"),
        Err(error) => tracing::error!("{error:#}"),
    }
    result
}

/// The kernel drops the lock when its holder dies, however that happens.
pub fn lock(paths: &Paths) -> Result<File> {
    let path = paths.runtime().join("daemon.lock");
    let mut file = File::options().create(true).append(true).open(&path)?;
    // A daemon that was just killed closes its socket a moment before its lock.
    let began = Instant::now();
    while let Err(error) = file.try_lock() {
        match error {
            TryLockError::WouldBlock if began.elapsed() < FAREWELL => {
                std::thread::sleep(Duration::from_millis(10))
            }
            TryLockError::WouldBlock => {
                let pid = std::fs::read_to_string(&path).unwrap_or_default();
                bail!(
                    "a daemon already runs for {} (pid {pid}). If it does not answer, end it with `kill {pid}`",
                    paths.data.display()
                );
            }
            TryLockError::Error(error) => {
                return Err(error).with_context(|| format!("locking {}", path.display()));
            }
        }
    }
    file.set_len(0)?;
    write!(file, "{}", std::process::id())?;
    Ok(file)
}

/// The log holds ids and kinds, never prompts, output or the values of variables.
fn start_logging(paths: &Paths) {
    let options = File::options().create(true).append(true).read(true).mode(0o600).clone();
    let limit = ContentLimit::BytesSurpassed(2 * limits::MIB);
    let file = FileRotate::new(paths.log(), AppendCount::new(3), limit, Compression::None, Some(options));
    tracing_subscriber::fmt().with_writer(Mutex::new(file)).with_target(false).init();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!(at = ?panic.location(), "panicked");
        report(panic);
        // With one task gone, its session would hang. Exiting ends the agents and marks their turns.
        // Only blocking work has someone who waits for it, and who fails what it was for. A terminal resets itself.
        if std::thread::current().name() != Some(BLOCKING_THREAD) && !crate::term::is_guarded() {
            std::process::exit(101);
        }
    }));
}

async fn serve(paths: &Paths, config: Config, attachment: Attachment) -> Result<()> {
    let file = paths.database();
    let read = || {
        let db = Db::open(&file)?;
        let found = (db.identity()?, db.project_folders()?, supervisor::Saved::read(&db)?);
        anyhow::Ok((db, found))
    };
    let mut repaired = None;
    let (db, (identity, folders, saved)) = read().or_else(|error| {
        if !store::is_damage(&error) {
            return Err(error);
        }
        repaired = Some(store::salvage(&file, Database::Log, Repair::Automatic)?);
        read()
    })?;
    let hello = Hello { version: VERSION.to_owned(), protocol: PROTOCOL, store: identity };
    let (news_sender, mut news) = mpsc::channel(CHANNEL);
    let searcher = Searcher::start(&paths.database())?;
    let Serving { batches, stall, mut repairs, ended: mut store_ended } = db.serve(searcher.clone())?;
    let journal = Journal::new(batches, saved.counters.event, saved.replies.clone());
    let reader = journal.reader();
    let memory = memory::Desk::start(paths, journal.announcer(), reader.clone(), searcher.clone())?;
    let config = Arc::new(config);
    let mut supervisor = Supervisor::new(saved, journal, memory.clone(), paths, config.clone(), news_sender);
    repaired.into_iter().for_each(|done| supervisor.repaired(done));
    supervisor.settle().await;

    let socket = paths.socket()?;
    // Left by a daemon that was killed; the lock proves that none is using it.
    std::fs::remove_file(&socket.path).ok();
    let listener = UnixListener::bind(&socket.path)
        .with_context(|| format!("listening on {}", socket.path.display()))?;
    let (call_sender, mut calls) = mpsc::channel(CHANNEL);
    let (closing, closing_receiver) = watch::channel(None);
    let (importer, mut imported) = Importer::new();
    let door = Door {
        searcher,
        importer,
        memory,
        hello,
        paths: paths.clone(),
        calls: call_sender,
        reader,
        chat: supervisor.channels.clone(),
        terminals: supervisor.panes.terminals.clone(),
        receipts: Default::default(),
        projects: projects::Projects::new(folders.into_iter().collect()),
        repairs: repairs.clone(),
        ssh_agent: ssh_agent::SshAgent::start(paths),
        stall: stall.clone(),
        closing: closing_receiver,
    };
    door.chat.apply(&config, None, &door).await;
    let own = door.clone();
    let learning = tokio::spawn(async move { projects::notice_all(&own).await });
    let accepting = tokio::spawn(door.accept(listener));

    let (mut stop, given_up) = (Stop::listen()?, Stop::listen()?.while_stalled(stall));
    let _outlives_the_terminal = signal(SignalKind::hangup())?;
    tracing::info!(version = VERSION, pid = std::process::id(), "started");
    if attachment == Attachment::Detached {
        sandbox::close_stderr()?;
    }

    let mut alarm = sandbox::Alarm::new()?;
    let working = async {
        let mut importing = None;
        while !supervisor.has_closed() {
            let deadline = supervisor.deadline();
            alarm.set(supervisor.alarm())?;
            tokio::select! {
                biased;
                () = stop.asked() => supervisor.begin_closing(),
                Some(call) = calls.recv() => supervisor.handle(call).await,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => supervisor.tick(),
                Ok(()) = repairs.changed() => supervisor.repaired(repairs.borrow_and_update().clone().unwrap_or_default()),
                rung = alarm.rung() => rung?,
                Some(chore) = supervisor.chores.next() => supervisor.finish(chore).await,
                Some(exit) = supervisor.panes.next_exit() => supervisor.pane_exited(exit),
                Some((session, news)) = news.recv() => supervisor.hear(session, news).await,
                Some(piece) = imported.recv() => importing = supervisor.take_imported(piece, importing),
            }
            supervisor.settle().await;
        }
        supervisor.committed().await
    };
    let result = tokio::select! {
        biased;
        ended = &mut store_ended => Err(failure_of_store(ended.ok().and_then(Result::err), paths)),
        () = given_up => Err(anyhow!("it was stopped while the disk was full")),
        result = working => result,
    };

    closing.send_replace(Some(match &result {
        Ok(()) => "the daemon was stopped".to_owned(),
        Err(error) => format!("the daemon had to exit: {error:#}"),
    }));
    accepting.abort();
    learning.abort();
    supervisor.channels.stop();
    drop((supervisor, calls, imported));
    let farewell = async {
        closing.closed().await;
        if result.is_ok() {
            store_ended.await.ok();
        }
    };
    tokio::time::timeout(FAREWELL, farewell).await.ok();
    std::fs::remove_file(&socket.path).ok();
    result
}

fn failure_of_store(cause: Option<anyhow::Error>, paths: &Paths) -> anyhow::Error {
    let (cause, file) = (cause.unwrap_or_else(|| anyhow!("it closed")), paths.database());
    store::explain(cause.context(format!("cannot write {}", file.display())), &file)
}

/// The signals that ask the daemon to stop.
struct Stop([Signal; 2]);

impl Stop {
    fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn asked(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    /// An orderly stop has to commit, so it would wait for room without end.
    async fn while_stalled(mut self, mut stall: Stall) {
        self.asked().await;
        if stall.wait_for(Option::is_some).await.is_err() {
            std::future::pending().await
        }
    }
}

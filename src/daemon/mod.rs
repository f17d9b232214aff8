//! The owner of all state: one process per home, with one loop that everything passes through.
//!
//! A folder imports only from the floors below its own:
//!
//! | Floor | Modules |
//! |---|---|
//! | 13 | `server`, `supervisor` |
//! | 12 | `away`, `budgets`, `chat`, `profiles` |
//! | 11 | `schedules`, `teams` |
//! | 10 | `approvals`, `changes`, `rollover` |
//! | 9 | `tasks` |
//! | 8 | `history`, `panes`, `projects` |
//! | 7 | `sessions` |
//! | 6 | `context` |
//! | 5 | `runner` |
//! | 4 | `memory` |
//! | 3 | `handover`, `queue`, `settings` |
//! | 2 | `journal` |
//! | 1 | `checkpoints`, `replies` |

mod approvals;
mod away;
mod budgets;
mod changes;
mod chat;
mod checkpoints;
mod context;
mod handover;
mod history;
mod journal;
mod memory;
mod panes;
mod profiles;
mod projects;
mod queue;
mod replies;
mod rollover;
mod runner;
mod schedules;
mod server;
mod sessions;
mod settings;
mod supervisor;
mod tasks;
mod teams;

use std::{
    fs::{File, TryLockError},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow, bail};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use tokio::{
    net::UnixListener,
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, watch},
};

pub use self::checkpoints::losses::CommandJudge;
use self::{
    chat::Channels,
    context::{Area, Context, ServerContext, Stored},
    history::History,
    journal::{Announcer, Journal},
    memory::MemoryService,
    projects::Projects,
    replies::Terminals,
    server::{Services, SshAgent},
    settings::Settings,
    supervisor::Supervisor,
};
use crate::{
    config::{Paths, open_files, reserve},
    model::limits,
    protocol::{Hello, PROTOCOL, VERSION},
    sandbox, store,
    store::{Database, Db, Repair, Searcher, Serving, Stall},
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
    let settings = Settings::read(&paths)?;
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
    std::fs::remove_dir_all(paths.agent_sockets()).ok();
    let result =
        serve(&paths, settings, attachment).await.map_err(|error| store::explain(error, &paths.database()));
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

async fn serve(paths: &Paths, settings: Settings, attachment: Attachment) -> Result<()> {
    let file = paths.database();
    let (news_sender, mut news) = mpsc::channel(CHANNEL);
    let (board, terminals) = (Announcer::new(), Terminals::default());
    let channels = Channels::new(board.clone());
    let read = || {
        let db = Db::open(&file)?;
        // They get each notification in this order.
        let areas: Vec<Box<dyn Area>> = vec![
            Box::new(budgets::Budgets::restore(&db)?),
            Box::new(approvals::Approvals::restore(&db)?),
            Box::new(panes::Panes::restore(&db, terminals.clone())?),
            Box::new(teams::Teams::restore(&db)?),
            Box::new(chat::Cards::restore(&db, channels.clone())?),
            Box::new(tasks::Tasks::restore(&db)?),
            Box::new(changes::Changes::restore(&db)?),
            Box::new(rollover::Rollovers),
            Box::new(schedules::Schedules::restore(&db)?),
        ];
        let stored = Stored::read(&db, news_sender.clone())?;
        let found = (db.identity()?, db.project_folders()?, db.counters()?.event, db.replies()?);
        anyhow::Ok((db, areas, stored, found))
    };
    let mut repaired = None;
    let (db, areas, stored, (identity, folders, last_event, replies)) = read().or_else(|error| {
        if !store::is_damage(&error) {
            return Err(error);
        }
        repaired = Some(store::salvage(&file, Database::Log, Repair::Automatic)?);
        read()
    })?;
    let hello = Hello { version: VERSION.to_owned(), protocol: PROTOCOL, store: identity };
    let searcher = Searcher::start(&paths.database())?;
    let Serving { batches, stall, mut repairs, ended: mut store_ended } = db.serve(searcher.clone())?;
    let journal = Journal::new(batches, board.clone(), last_event, replies);
    let memory = MemoryService::start(settings.clone(), board, journal.reader(), searcher.clone())?;
    let (call_sender, mut calls) = mpsc::channel(CHANNEL);
    let (closing, closing_receiver) = watch::channel(None);
    let server = ServerContext {
        paths: paths.clone(),
        settings,
        reader: journal.reader(),
        closing: closing_receiver,
        calls: call_sender,
    };
    let mut supervisor =
        Supervisor::new(Context::new(stored, areas, server.clone(), journal, memory.clone()));
    repaired.into_iter().for_each(|done| supervisor.repaired(done));
    supervisor.settle().await;

    let socket = paths.socket()?;
    // Left by a daemon that was killed; the lock proves that none is using it.
    std::fs::remove_file(&socket.path).ok();
    let listener = UnixListener::bind(&socket.path)
        .with_context(|| format!("listening on {}", socket.path.display()))?;
    channels.apply(&server.settings.latest().config, None, &server).await;
    let projects = Projects::new(folders.into_iter().collect(), server.clone(), memory.clone());
    let learning = tokio::spawn(projects.clone().notice_all());
    let services = Services {
        hello,
        server,
        history: History::new(searcher),
        memory,
        channels: channels.clone(),
        terminals,
        receipts: Default::default(),
        projects,
        repairs: repairs.clone(),
        ssh_agent: SshAgent::start(paths),
        stall: stall.clone(),
    };
    let accepting = tokio::spawn(server::accept(Arc::new(services), listener));

    let (mut stop, given_up) = (Stop::listen()?, Stop::listen()?.while_stalled(stall));
    let _outlives_the_terminal = signal(SignalKind::hangup())?;
    tracing::info!(version = VERSION, pid = std::process::id(), "started");
    if attachment == Attachment::Detached {
        sandbox::close_stderr()?;
    }

    let mut alarm = sandbox::Alarm::new()?;
    let working = async {
        while !supervisor.has_closed() {
            let deadline = supervisor.deadline();
            alarm.set(supervisor.alarm())?;
            tokio::select! {
                biased;
                () = stop.asked() => supervisor.begin_closing(),
                Some(call) = calls.recv() => supervisor.handle(call).await,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => supervisor.reach_deadline(),
                Ok(()) = repairs.changed() => supervisor.repaired(repairs.borrow_and_update().clone().unwrap_or_default()),
                rung = alarm.rung() => rung?,
                Some((session, news)) = news.recv() => supervisor.hear(session, news),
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
    channels.stop();
    drop((supervisor, calls));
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

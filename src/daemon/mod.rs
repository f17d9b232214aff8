//! The owner of all state: one process per home, with one loop that everything passes through.
//!
//! A folder imports only from the floors below its own:
//!
//! | Floor | Modules |
//! |---|---|
//! | 14 | `server`, `supervisor` |
//! | 13 | `pull_requests` |
//! | 12 | `away`, `budgets`, `chat`, `merge_queue`, `profiles`, `stages` |
//! | 11 | `network`, `schedules`, `teams` |
//! | 10 | `approvals`, `changes`, `rollover` |
//! | 9 | `tasks` |
//! | 8 | `history`, `panes`, `projects` |
//! | 7 | `sessions` |
//! | 6 | `context` |
//! | 5 | `runner` |
//! | 4 | `memory` |
//! | 3 | `handover`, `queue`, `settings` |
//! | 2 | `journal` |
//! | 1 | `checkpoints`, `replies`, `signals` |
//! | 0 | `user_git` |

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
mod merge_queue;
mod network;
mod panes;
mod profiles;
mod projects;
mod pull_requests;
mod queue;
mod replies;
mod rollover;
mod runner;
mod schedules;
mod server;
mod sessions;
mod settings;
mod signals;
mod stages;
mod supervisor;
mod tasks;
mod teams;
mod user_git;

use std::{
    fs::{File, TryLockError},
    io::Write,
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow, bail};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::spawn_blocking,
};

use self::{
    chat::Channels,
    context::{Area, Context, ServerContext, Stored},
    history::History,
    journal::{Announcer, Journal},
    memory::MemoryService,
    projects::Projects,
    replies::{Closing, Receipts, Terminals},
    server::{Services, SshAgent},
    settings::Settings,
    signals::{Ending, Signals},
    supervisor::Supervisor,
};
pub use self::{checkpoints::losses::CommandJudge, runner::AGENT_SOCKET_INSIDE};
use crate::{
    config::{Paths, open_files, own_file, reserve},
    model::limits,
    protocol::{Attachment, Hello, PROTOCOL, VERSION},
    sandbox,
    session_host::{self, protocol::Revival},
    store,
    store::{Database, Db, Repair, Searcher, StoreHandle},
};

/// A full channel makes its senders wait: a client's next request, or an agent's next line.
const CHANNEL: usize = 32;
/// How long clients get to read their last frames.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long clients wait for session hosts that do not answer.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a restart waits for changes that are under way, such as a landing, and how often it checks on them.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);
const RESTART_POLL: Duration = Duration::from_millis(2);

/// The name of the threads on which the runtime does blocking work.
pub const BLOCKING_THREAD: &str = "blocking";

pub async fn run(paths: Paths, attachment: Attachment) -> Result<()> {
    session_host::check_unsupervised(&paths)?;
    let settings = Settings::read(&paths)?;
    paths.create()?;
    let _lock = lock(&paths)?;
    match attachment {
        Attachment::Foreground => File::create(paths.foreground_mark()).map(drop),
        Attachment::Detached => std::fs::remove_file(paths.foreground_mark()),
    }
    .ok();
    start_logging(&paths);
    open_files::raise();
    reserve::keep(&paths);
    merge_queue::recover(&paths);
    // After a crash of the machine, sandboxes have left their placeholders in workspaces.
    for journal in paths.placeholders().read_dir().into_iter().flatten().flatten() {
        sandbox::sweep(&journal.path());
    }
    let result =
        serve(&paths, settings, attachment).await.map_err(|error| store::explain(error, &paths.database()));
    if !matches!(result, Ok(Ending::MakeWay | Ending::Replace)) {
        std::fs::remove_file(paths.foreground_mark()).ok();
    }
    match result.inspect_err(|error| tracing::error!("{error:#}"))? {
        Ending::Stop => tracing::info!("stopped"),
        Ending::MakeWay => tracing::info!("made way for another daemon"),
        Ending::Replace => {
            tracing::info!("restarting");
            let mut next = Command::new(own_file()?);
            open_files::put_back(next.args(std::env::args_os().skip(1)));
            return Err(next.exec()).context("starting the installed binary");
        }
    }
    Ok(())
}

/// How this daemon's session hosts start the next one.
fn revival(paths: &Paths, attachment: Attachment) -> Result<Revival> {
    Ok(Revival {
        command: [own_file()?].into_iter().chain(Attachment::DETACHED_ARGS.map(Into::into)).collect(),
        variables: paths.variables(),
        start_lock: paths.start_lock(),
        daemon_lock: paths.daemon_lock(),
        delay: if attachment == Attachment::Foreground { Attachment::FOR_SYSTEMD } else { Duration::ZERO },
        limit: None,
    })
}

/// Takes the lock that allows one daemon per home. The kernel drops it when its holder dies, however that happens.
pub fn lock(paths: &Paths) -> Result<File> {
    let path = paths.daemon_lock();
    let mut file = File::options().create(true).append(true).open(&path)?;
    // A daemon that was just killed closes its socket a moment before its lock.
    let began = Instant::now();
    while let Err(error) = file.try_lock() {
        match error {
            TryLockError::WouldBlock if began.elapsed() < CLOSE_TIMEOUT => {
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
        // With one task gone, its session would hang. The next daemon takes it up from its last step.
        // Two panics are contained: blocking work fails the job that awaits it, and a runner ends its own agent.
        if std::thread::current().name() != Some(BLOCKING_THREAD) && !runner::is_guarded() {
            std::process::exit(101);
        }
    }));
}

async fn serve(paths: &Paths, settings: Settings, attachment: Attachment) -> Result<Ending> {
    let mut signals = Signals::listen()?;
    let stalled_stop = Signals::listen()?;
    let _outlives_the_terminal = signal(SignalKind::hangup())?;
    let mut hosts = session_host::find_all(paths)?;
    let revival = revival(paths, attachment)?;
    let file = paths.database();
    let (news_sender, mut news) = mpsc::channel(CHANNEL);
    let board = Announcer::new();
    let terminals = Terminals::default();
    let channels = Channels::new(board.clone());
    let read = || {
        let db = Db::open(&file)?;
        let stored =
            Stored::read(&db, &hosts, &settings.latest().config, news_sender.clone(), revival.clone())?;
        // The areas get each notification in this order.
        let areas: Vec<Box<dyn Area>> = vec![
            Box::new(budgets::Budgets::restore(&db)?),
            Box::new(approvals::Approvals::restore(&db, &stored.runs)?),
            Box::new(network::Networks::default()),
            Box::new(panes::Panes::restore(&db, terminals.clone())?),
            Box::new(teams::Teams::restore(&db)?),
            Box::new(chat::Cards::restore(&db, channels.clone())?),
            Box::new(tasks::Tasks::restore(&db)?),
            Box::new(changes::Changes::restore(&db)?),
            Box::new(stages::Stages::default()),
            Box::new(pull_requests::PullRequests::default()),
            Box::new(merge_queue::MergeQueue::default()),
            Box::new(rollover::Rollovers),
            Box::new(schedules::Schedules::restore(&db)?),
        ];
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
    let hello = Hello {
        version: VERSION.to_owned(),
        protocol: PROTOCOL,
        store: identity,
        attachment: Some(attachment),
    };
    let searcher = Searcher::start(&paths.database())?;
    let StoreHandle { batches, stall, mut repairs, ended: mut store_ended } = db.serve(searcher.clone())?;
    let journal = Journal::new(batches, board.clone(), last_event, replies);
    let memory = MemoryService::start(settings.clone(), board, journal.reader(), searcher.clone())?;
    let (call_sender, mut calls) = mpsc::channel(CHANNEL);
    let (closing, closing_receiver) = watch::channel(None);
    let server = ServerContext {
        paths: paths.clone(),
        settings,
        reader: journal.reader(),
        searcher: searcher.clone(),
        closing: closing_receiver,
        calls: call_sender,
    };
    let mut supervisor =
        Supervisor::new(Context::new(stored, areas, server.clone(), journal, memory.clone()));
    if let Some(done) = repaired {
        supervisor.repaired(done);
    }
    let (adopted, all_adopted) = watch::channel(false);
    supervisor.adopt(&mut hosts, &all_adopted)?;
    // End the hosts that were not adopted before any task starts, so that no conversation has two writers.
    spawn_blocking(|| session_host::quit(hosts)).await?;
    supervisor.settle().await;
    let limit = tokio::time::Instant::now() + ADOPTION_TIMEOUT;
    while !supervisor.has_heard_all_hosts()
        && let Ok(Some((session, news))) = tokio::time::timeout_at(limit, news.recv()).await
    {
        supervisor.hear(session, news);
        supervisor.settle().await;
    }

    let socket = paths.socket()?;
    // Left by a daemon that was killed; the lock proves that none is using it.
    std::fs::remove_file(&socket.path).ok();
    let listener = UnixListener::bind(&socket.path)
        .with_context(|| format!("listening on {}", socket.path.display()))?;
    channels.apply(&server.settings.latest().config, None, &server).await;
    let projects = Projects::new(folders.into_iter().collect(), server.clone(), memory.clone());
    let learning = tokio::spawn(projects.clone().notice_all());
    let receipts = Receipts::default();
    let services = Services {
        hello,
        server,
        history: History::new(searcher),
        memory,
        channels: channels.clone(),
        terminals,
        receipts: receipts.clone(),
        projects,
        repairs: repairs.clone(),
        ssh_agent: SshAgent::start(paths),
        stall: stall.clone(),
    };
    let accepting = tokio::spawn(server::accept(Arc::new(services), listener));

    tracing::info!(version = VERSION, pid = std::process::id(), "started");
    if attachment == Attachment::Detached {
        sandbox::close_stderr()?;
    }

    adopted.send_replace(true);

    let mut alarm = sandbox::Alarm::new()?;
    let working = async {
        let mut restart = None::<(Ending, Instant)>;
        while !supervisor.has_closed() {
            if let Some((ending, asked)) = restart
                && (!supervisor.has_jobs() && !receipts.has_open() || asked.elapsed() > RESTART_TIMEOUT)
            {
                // On a full disk no other daemon could start, and this one still serves panes and `clean`.
                if stall.borrow().is_none() {
                    closing.send_replace(Some(Closing::Restart));
                    return supervisor.committed().await.map(|()| ending);
                }
                restart = None;
            }
            let deadline =
                supervisor.deadline().into_iter().chain(restart.map(|_| Instant::now() + RESTART_POLL)).min();
            alarm.set(supervisor.alarm())?;
            tokio::select! {
                biased;
                ending = signals.next() => match ending {
                    Ending::Stop => {
                        restart = None;
                        supervisor.begin_closing();
                    }
                    _ if supervisor.is_closing() => {}
                    ending => restart = Some((ending, Instant::now())),
                },
                Some(call) = calls.recv() => supervisor.handle(call).await,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => supervisor.reach_deadline(),
                Ok(()) = repairs.changed() => supervisor.repaired(repairs.borrow_and_update().clone().unwrap_or_default()),
                rung = alarm.rung() => rung?,
                Some((session, news)) = news.recv() => supervisor.hear(session, news),
            }
            supervisor.settle().await;
        }
        supervisor.committed().await.map(|()| Ending::Stop)
    };
    let mut was_given_up = false;
    let result = tokio::select! {
        biased;
        ended = &mut store_ended => Err(failure_of_store(ended.ok().and_then(Result::err), paths)),
        () = stalled_stop.stop_while_stalled(stall.clone()) => {
            was_given_up = true;
            Err(anyhow!("it was stopped while the disk was full"))
        }
        result = working => result,
    };

    closing.send_replace(Some(match &result {
        Ok(Ending::Stop) => Closing::Exit("the daemon was stopped".to_owned()),
        Ok(Ending::MakeWay | Ending::Replace) => Closing::Restart,
        Err(error) => Closing::Exit(format!("the daemon had to exit: {error:#}")),
    }));
    accepting.abort();
    learning.abort();
    channels.stop();
    drop((supervisor, calls));
    if was_given_up || matches!(result, Ok(Ending::Stop)) {
        let paths = paths.clone();
        spawn_blocking(move || session_host::quit_all(&paths)).await?;
    }
    let farewell = async {
        closing.closed().await;
        if matches!(result, Ok(Ending::Stop)) {
            store_ended.await.ok();
        }
    };
    tokio::time::timeout(CLOSE_TIMEOUT, farewell).await.ok();
    std::fs::remove_file(&socket.path).ok();
    result
}

fn failure_of_store(cause: Option<anyhow::Error>, paths: &Paths) -> anyhow::Error {
    let cause = cause.unwrap_or_else(|| anyhow!("it closed"));
    let file = paths.database();
    store::explain(cause.context(format!("cannot write {}", file.display())), &file)
}

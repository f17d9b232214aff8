//! One agent's process from the daemon's side: its launch, or its adoption after a restart, and its end.

mod agent_socket;
pub mod assess;
mod broker;
mod check;
mod command;
mod contained;
mod conversation;
mod helpers;
mod isolate;
pub mod launch;
pub mod machine;
pub mod mcp;
mod news;
mod outside;
mod state;
mod tracker;

use std::{cell::Cell, future::poll_fn, panic::AssertUnwindSafe};

use anyhow::{Result, anyhow, ensure};
use futures_util::FutureExt;
use nix::sys::signal::Signal;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::spawn_blocking,
};

pub use self::{
    agent_socket::INSIDE as AGENT_SOCKET_INSIDE,
    contained::SandboxNews,
    news::{NetworkSource, News, NewsSender, Progress},
};
use self::{
    conversation::Conversation,
    helpers::Helpers,
    launch::{Launch, StoredInputs},
    news::LaunchFacts,
    state::SavedRunner,
};
use crate::{
    agent::Order,
    model::{Problem, Reason, text},
    session_host::{Inbox, Link, protocol::Exit},
};

/// Numbered orders. The queue needs no bound: each follows from a request of the operator or of the agent.
pub type Orders = mpsc::UnboundedReceiver<(u64, Order)>;

/// A runner's ways in and out. Closing its orders ends the agent.
pub struct RunnerIo {
    pub link: Link,
    pub inbox: Inbox,
    pub orders: Orders,
    pub news: NewsSender,
}

pub enum Beginning {
    Launch,
    /// Goes on from the `stored` step. No runner looks at a workspace before `all_adopted`, since it must
    /// know of all open calls there.
    Adopt {
        stored: u64,
        all_adopted: watch::Receiver<bool>,
    },
}

/// Follows the agent until it has exited.
pub async fn run(launch: Launch, remembered: Result<StoredInputs>, beginning: Beginning, mut io: RunnerIo) {
    let session = launch.session.id;
    let begun = match beginning {
        Beginning::Launch => {
            Box::pin(start(launch, remembered, &mut io)).await.map_err(|problem| News::Exited(Some(problem)))
        }
        Beginning::Adopt { stored, all_adopted } => {
            guarded(adopt(launch, remembered, stored, all_adopted, &mut io)).await.map_err(|error| {
                tracing::error!("cannot take the agent over: {error:#}");
                News::Lost
            })
        }
    };
    let failure = match begun {
        Ok(conversation) => match guarded(conversation.run(&mut io)).await {
            Ok(()) => return,
            Err(error) => News::Exited(Some(internal(error))),
        },
        Err(news) => news,
    };
    // The next process may only start once this one has gone.
    io.link.quit();
    while io.inbox.outputs.recv().await.is_some() {}
    io.news.send((session, failure)).await.ok();
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread is about to be caught.
pub fn is_guarded() -> bool {
    IS_GUARDED.get()
}

/// A panic costs only this session. If it ended the daemon, each next one would be sent the same output, and end too.
async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = Box::pin(AssertUnwindSafe(work).catch_unwind());
    let poll = poll_fn(|cx| {
        IS_GUARDED.set(true);
        let polled = work.as_mut().poll(cx);
        IS_GUARDED.set(false);
        polled
    });
    poll.await
        .unwrap_or_else(|_| Err(anyhow!("Pilothouse met a fault of its own while it followed the agent.")))
}

fn internal(error: anyhow::Error) -> Problem {
    Problem::new(Reason::Daemon, format!("{error:#}"))
}

async fn start(
    launch: Launch,
    remembered: Result<StoredInputs>,
    io: &mut RunnerIo,
) -> Result<Conversation, Problem> {
    let (remembered, own) = (remembered.map_err(internal)?, launch.clone());
    let prepare = move || {
        let ready = own.prepare(&remembered)?;
        let helpers = Helpers::new(&own, &ready.launched, remembered.told);
        Ok((ready, helpers.map_err(|error| Problem::new(Reason::Settings, format!("{error:#}.")))?))
    };
    let (mut ready, helpers) = spawn_blocking(prepare).await.map_err(|error| internal(error.into()))??;
    let session_host = io.inbox.greeting().await.map_err(internal)?.process;
    tracing::info!(session_host = session_host.map(|process| process.as_raw()), "agent started");
    ready.facts = LaunchFacts { session_host, ..ready.facts };
    Ok(Conversation::begin(launch, ready, helpers, io))
}

async fn adopt(
    launch: Launch,
    remembered: Result<StoredInputs>,
    stored: u64,
    mut all_adopted: watch::Receiver<bool>,
    io: &mut RunnerIo,
) -> Result<Conversation> {
    /// Bounds the adoptions that read the disk at once, since a hundred would keep clients waiting.
    static AT_ONCE: Semaphore = Semaphore::const_new(2);
    let (told, greeting) = (remembered?.told, io.inbox.greeting().await?);
    ensure!(greeting.step >= stored, "its session host lacks a step that was stored");
    let (saved, session_host) = (SavedRunner::read(&greeting)?, greeting.process);
    drop(greeting);
    let (own, launched) = (launch.clone(), saved.launched.clone());
    io.news
        .send((launch.session.id, News::Adopted { session_host, shell: launched.shell.clone() }))
        .await
        .ok();
    all_adopted.wait_for(|are_all| *are_all).await.ok();
    let helpers = {
        let _turn = AT_ONCE.acquire().await?;
        spawn_blocking(move || Helpers::new(&own, &launched, told)).await??
    };
    let conversation = Conversation::resume(launch, saved, helpers, session_host, io).await?;
    tracing::info!(session_host = session_host.map(|process| process.as_raw()), "agent adopted");
    Ok(conversation)
}

/// Adds the end of what an agent has written to stderr.
pub fn explain(problem: Problem, stderr: &str) -> Problem {
    match text::settled_output(stderr.trim()) {
        words if words.is_empty() => problem,
        words => {
            Problem::new(problem.reason, format!("{} Its last words on stderr:\n{words}", problem.detail))
        }
    }
}

/// Describes an agent's exit. None if the operator has left its interface.
fn problem_of(title: &str, exit: &Exit, is_attended: bool) -> Option<Problem> {
    let how = match Signal::try_from(i32::from(exit.status) - 128) {
        Ok(signal) => format!("{title} was killed by {signal}."),
        Err(_) => format!("{title} exited with status {}.", exit.status),
    };
    match is_attended {
        true if exit.status == 0 => None,
        true => Some(Problem::new(Reason::Crash, format!("{how} Its screen:\n{}", exit.last_words))),
        false => Some(explain(Problem::new(Reason::Crash, how), &exit.last_words)),
    }
}

#[tokio::test]
async fn a_panic_in_a_runner_becomes_its_error() {
    let failed = guarded(async { Ok(Vec::<u8>::new().remove(0)) }).await;
    assert!(failed.unwrap_err().to_string().contains("a fault of its own") && !is_guarded());
}

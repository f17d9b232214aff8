//! Gives each request to its area.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::{Services, completion, watch};
use crate::{
    config::reserve,
    daemon::{
        approvals, away, budgets, changes, chat,
        context::{Call, Route},
        memory, merge_queue, panes, profiles,
        projects::{FolderUse, preferences},
        replies::{Responder, Subscription, Viewer},
        rollover, schedules, sessions, tasks, teams,
    },
    model::Decider,
    protocol::{MemoryOp, Reply, Request, SessionOp},
    store,
    store::{Database, Write},
};

/// Requests that change something reach the loop in the order in which a client sent them.
pub async fn admit(
    mut request: Request,
    responder: Responder,
    services: &Arc<Services>,
    viewer: &mut Viewer,
) {
    if let Some(shell) = request.environment_mut() {
        services.ssh_agent.stand_in(shell);
    }
    notice_projects(&mut request, services).await;
    let server = &services.server;
    let route = match request {
        Request::Terminal(op) => return viewer.serve(op, responder),
        Request::WatchDecisions(are_wanted) => {
            return responder.subscribe(Ok(Reply::Watching), Subscription::Decisions(are_wanted));
        }
        Request::Submit(submission) => tasks::admit_submission(submission, server).await,
        Request::Task(task, op) => Ok(Route::on_loop(async move |cx| tasks::handle(cx, task, &op).await)),
        Request::Session(session, SessionOp::SumUp(sequel, shell)) => {
            // Reloads the summary's prompt. A mistake in the settings leaves the earlier one.
            server.settings.load().await.ok();
            Ok(Route::on_loop(async move |cx| rollover::sum_up(cx, &session, sequel, &shell)))
        }
        Request::Session(session, SessionOp::Compact(shell)) => {
            Ok(Route::on_loop(async move |cx| rollover::compact(cx, &session, &shell)))
        }
        Request::Session(session, op @ SessionOp::SetNetwork(mode)) => Ok(Route::on_loop(async move |cx| {
            panes::check_network_change(cx, cx.sessions.find(&session)?, mode)?;
            sessions::handle(cx, &session, &op)
        })),
        Request::Session(session, op) => Ok(sessions::admit(session, op, server).await),
        Request::Trust { cwd, trusted } => sessions::admit_trust(cwd, trusted).await,
        Request::Project { cwd, preference, environment } => {
            preferences::admit(cwd, preference, environment, server).await
        }
        Request::Answer(id, answer) => {
            Ok(Route::on_loop(async move |cx| approvals::answer(cx, id, &answer, Decider::Operator)))
        }
        Request::AnswerAlike { approval, seen, answer } => Ok(Route::on_loop(async move |cx| {
            approvals::answer_alike(cx, approval, seen.as_deref(), &answer)
        })),
        Request::Always { approval, patterns, reach } => {
            Ok(Route::on_loop(async move |cx| approvals::allow_always(cx, approval, &patterns, reach)))
        }
        Request::Policy(op) => approvals::admit_policy(op, server).await,
        Request::Changes(request) => Ok(Route::on_loop(async move |cx| changes::handle(cx, &request).await)),
        Request::Land(request) => merge_queue::admit(request, server).await,
        Request::Clean(request) => {
            reserve::release_if_full(&server.paths);
            Ok(Route::on_loop(async move |cx| changes::clean(cx, &request).await))
        }
        Request::Pane(op) => panes::admit(op, server).await,
        Request::Team(op) => teams::admit(op, server).await,
        Request::Schedule(op) => schedules::admit(op, server).await,
        Request::Budget(op) => Ok(Route::on_loop(async move |cx| budgets::handle(cx, &op).await)),
        Request::Away(op) => Ok(Route::on_loop(async move |cx| away::handle(cx, &op).await)),
        Request::Channel(op) => chat::admit(op, &services.channels, server).await,
        Request::Past(op) => services.history.admit(op, server).await,
        Request::Profile(request) => profiles::admit(request, server).await,
        Request::Memory(request) => {
            let is_ordered = request.op.changes_state() && !matches!(request.op, MemoryOp::AddFolder(_))
                || matches!(request.op, MemoryOp::File(..));
            let memory = services.memory.clone();
            let answer = async move { memory::answer(request, &memory).await };
            if is_ordered { answer.await.map(Route::Reply) } else { Ok(Route::aside(answer)) }
        }
        Request::Repair => repair(services).await.map(Route::Reply),
        Request::Inspect { cwd, environment } => {
            Ok(Route::aside(completion::inspect(cwd, environment, server.clone())))
        }
        Request::Issues { cwd, environment } => {
            Ok(Route::aside(completion::issues(cwd, environment, server.clone())))
        }
        Request::Complete(wanted) => Ok(Route::aside(completion::complete(wanted, server.clone()))),
        Request::List { listing, after } => Ok(Route::once(move |cx| watch::list(cx, listing, after))),
        Request::History { session, before } => Ok(Route::once(move |_| {
            Ok(watch::read(move |db| db.events_before(session, before).map(Reply::Events)))
        })),
        Request::WatchBoard => {
            let channels = services.channels.clone();
            Ok(Route::once(move |cx| Ok(watch::board(cx, channels))))
        }
        Request::WatchEvents(session) => Ok(Route::once(move |cx| watch::events(cx, session.as_ref()))),
        Request::WatchSessions(sessions) => Ok(Route::once(move |cx| Ok(watch::sessions(cx, sessions)))),
    };
    match route {
        Ok(Route::Loop(handler)) => drop(server.calls.send(Call::new(handler, Some(responder))).await),
        Ok(Route::Aside(answer)) => drop(tokio::spawn(async move { responder.send(answer.await) })),
        Ok(Route::Reply(reply)) => responder.send(Ok(reply)),
        Err(error) => responder.send(Err(error)),
    }
}

/// Follows the projects that a request is about, in case one has moved.
async fn notice_projects(request: &mut Request, services: &Services) {
    let folder_use = if request.changes_state() { FolderUse::Used } else { FolderUse::Passing };
    let mut folders = Vec::from_iter(request.folder().map(Path::to_owned));
    let uses_files =
        matches!(request, Request::Submit(_) | Request::Changes(_) | Request::Land(_) | Request::Pane(_));
    if let Some(session) = request.session_mut().filter(|_| uses_files).cloned() {
        folders.extend(
            services.server.reader.read(move |db| Ok(db.find_session(&session)?.origin().to_owned())).await,
        );
    }
    for folder in folders {
        services.projects.notice(folder, folder_use).await;
    }
}

/// Gives a sentence for each database that was damaged.
async fn repair(services: &Services) -> Result<Reply> {
    let is_damaged = async |path: PathBuf, database| {
        spawn_blocking(move || store::examine(&path, database).is_err_and(|error| store::is_damage(&error)))
            .await
    };
    let mut done = Vec::new();
    if is_damaged(services.server.paths.database(), Database::Log).await? {
        services.server.reader.commit(vec![Write::Repair]).await?;
        done.extend(services.repairs.borrow().clone());
    }
    if is_damaged(services.server.paths.memory_database(), Database::Memory).await? {
        done.push(services.memory.repair().await?);
    }
    Ok(Reply::done(done.join("\n")))
}

//! Requests about what has happened. They read the log a page at a time, away from the daemon's loop.

mod export;
mod handover;
pub mod import;
pub mod missing;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use self::handover::Handover;
use super::{
    call::{Call, Opening, Responder, Work},
    connection::Door,
    intake::load,
    journal::Reader,
    opening,
};
use crate::{
    config::{Config, Paths},
    model::{Event, SandboxLevel, Seq, Session, SessionId, SessionRef, TaskId, limits, search::Query},
    profile::Profile,
    protocol::{Heir, HistoryOp, NewSession, Reply, Succession},
    workspace::Place,
};

/// A switch or a fork, with all that was left open decided.
pub struct Inheritance {
    pub from: SessionId,
    pub is_fork: bool,
    pub opening: Opening,
    pub handover: String,
    pub config: Arc<Config>,
    pub warnings: Vec<String>,
}

pub async fn admit(op: HistoryOp, responder: Responder, door: &Door) {
    match op {
        HistoryOp::Succeed(wish) => match inherit(*wish, &door.paths, &door.reader).await {
            Ok(inheritance) => {
                drop(door.calls.send(Call { work: Work::Inherit(Box::new(inheritance)), responder }).await)
            }
            Err(error) => responder.send(Err(error)),
        },
        op => {
            let door = door.clone();
            tokio::spawn(async move { responder.send(answer(op, &door).await) });
        }
    }
}

async fn answer(op: HistoryOp, door: &Door) -> Result<Reply> {
    let reader = &door.reader;
    Ok(match op {
        HistoryOp::Search { query, session, limit } => {
            ensure!(
                query.len() <= limits::PATTERN,
                "a query has at most {} KiB",
                limits::PATTERN / limits::KIB
            );
            let session =
                reader.read(|db| session.map(|session| db.find_session(&session)).transpose()).await?;
            Reply::Found(
                door.searcher
                    .search(Query::parse(&query), session.map(|session| vec![session.id]), limit)
                    .await?,
            )
        }
        HistoryOp::Usage(days) => Reply::Usage(reader.read(move |db| db.usage(&days)).await?),
        HistoryOp::Import { profile, environment } => {
            Reply::Importing(import::start(profile, environment, door).await?)
        }
        HistoryOp::ImportProgress => Reply::Importing(door.importer.next_progress().await),
        HistoryOp::Export { session, format, to, after } => {
            let session = find(session, reader).await?;
            match to {
                Some(path) => Reply::Done(export::to_file(&session, format, &path, reader).await?),
                None => Reply::Exported(export::page(&session, format, Seq(after), reader).await?),
            }
        }
        HistoryOp::Handover(session) => {
            Reply::Text(Some(write_handover(&find(session, reader).await?, None, reader).await?))
        }
        HistoryOp::Succeed(_) => bail!("a switch goes through the daemon's loop"),
    })
}

async fn find(session: SessionRef, reader: &Reader) -> Result<Session> {
    reader.read(move |db| db.find_session(&session)).await
}

/// `summary` is what its agent said in the task that asked for one.
pub async fn write_handover(
    session: &Session,
    summary: Option<(TaskId, String)>,
    reader: &Reader,
) -> Result<String> {
    let (id, mut handover, mut next) = (session.id, Handover::default(), Some(0));
    while let Some(after) = next {
        let page = reader.read(move |db| db.events_after(Some(id), Seq(after))).await?;
        let is_work = |event: &&Event| summary.as_ref().is_none_or(|(task, _)| event.task != Some(*task));
        page.items.iter().filter(is_work).for_each(|event| handover.take(event, &session.workspace));
        next = page.next;
    }
    summary.iter().for_each(|(_, summary)| handover.sum_up(summary));
    Ok(handover.write(session))
}

pub async fn inherit(wish: Succession, paths: &Paths, reader: &Reader) -> Result<Inheritance> {
    let Succession { session, heir, profile, model, sandbox, handover, environment } = wish;
    let (old, config, shell) = (find(session, reader).await?, load(paths).await?, Arc::new(environment));
    let entry = config.profile(paths, profile.as_ref().unwrap_or(&old.profile))?;
    // Never less contained than it was, or than the new profile asks for, unless the operator says so.
    let own = entry.settings.sandbox.or((!entry.is_implicit()).then_some(SandboxLevel::Workspace));
    let is_same = entry.name == old.profile;
    let sandbox = sandbox.unwrap_or(own.filter(|_| !is_same).map_or(old.sandbox, |own| own.min(old.sandbox)));
    Profile { spec: entry.spec(sandbox), shell: shell.clone() }.program()?;
    let handover = match handover {
        Some(text) => text,
        None => write_handover(&old, None, reader).await?,
    };
    limits::check_prompt_size(handover.len())?;
    let (is_fork, name, isolate) = match heir {
        Heir::SameSession => (false, None, false),
        Heir::Fork { name, isolate } => (true, name, isolate),
    };
    let in_project = Place { cwd: old.cwd.clone(), workspace: old.workspace.clone() }.moved_to(old.origin());
    let wish = NewSession {
        profile: Some(entry.name),
        cwd: in_project.cwd,
        name,
        model: model.or(old.model.filter(|_| is_same)),
        effort: old.effort.filter(|_| is_same),
        plan_mode: old.plan_mode,
        approvals: Some(old.approvals).filter(|mode| mode.check(sandbox).is_ok()),
        sandbox: Some(sandbox),
        isolate,
        ..NewSession::default()
    };
    let mut warnings = Vec::new();
    let opening = opening::decide(wish, &config, &shell, paths, reader, &mut warnings).await?;
    Ok(Inheritance { from: old.id, is_fork, opening, handover, config, warnings })
}

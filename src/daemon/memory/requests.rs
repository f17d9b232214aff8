//! Answers the operator's requests about memory.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::{MemoryService, injector::ContextInjector};
use crate::{
    config::{Config, Paths},
    daemon::settings::{self, opening},
    memory::{Location, Memory, Writer, files},
    model::{
        Block, Entry, EntryOrigin, Environment, Event, EventBody, Fingerprint, Sentence, SessionRef, limits,
        text,
    },
    profile,
    protocol::{FileOp, Injection, Judgement, MemoryOp, MemoryReply, MemoryRequest, Reply, Trust, TurnRef},
    workspace::Place,
};

/// An isolated checkout stands for its project.
async fn place_of(cwd: PathBuf, service: &MemoryService) -> Result<Place> {
    let place = settings::find_place(&cwd).await?;
    if !tokio::fs::canonicalize(&service.0.settings.paths.checkouts)
        .await
        .is_ok_and(|root| place.workspace.starts_with(root))
    {
        return Ok(place);
    }
    let sessions = service.0.log.read(|db| db.all_sessions()).await?;
    let owner = sessions.iter().find(|session| session.workspace == place.workspace);
    Ok(owner.map_or(place.clone(), |session| place.moved_to(session.origin())))
}

fn operator(origin: EntryOrigin, project: Option<&Path>) -> Writer<'_> {
    Writer { origin, project, agent: None, now: Timestamp::now() }
}

pub async fn answer(
    MemoryRequest { op, cwd, environment }: MemoryRequest,
    service: &MemoryService,
) -> Result<Reply> {
    let is_anywhere = matches!(
        op,
        MemoryOp::Show(_)
            | MemoryOp::Judge(..)
            | MemoryOp::Review
            | MemoryOp::Folders
            | MemoryOp::Context { .. }
    );
    let place = match cwd.filter(|_| !is_anywhere) {
        Some(cwd) => Some(place_of(cwd, service).await?),
        None => None,
    };
    let own = place.clone();
    let project = spawn_blocking(move || own.as_ref().map(Place::project)).await?;
    let told = |entry, verb: &str| {
        let entry: Box<Entry> = Box::new(entry);
        let reach = if entry.project.is_none() { " for every project" } else { "" };
        let done = format!("{verb} {}{reach}: {}", entry.id, text::one_line(&entry.text, 100));
        MemoryReply::Entry(entry, done)
    };
    Ok(Reply::Memory(match op {
        MemoryOp::Add(new) => told(
            service
                .change(move |memory| {
                    memory.entries().add(new, false, operator(EntryOrigin::Operator, project.as_deref()))
                })
                .await?,
            "Remembered",
        ),
        MemoryOp::Import(lines) => {
            let count = lines.len();
            let added = service
                .change(move |memory| {
                    memory.entries().import(lines, operator(EntryOrigin::Import, project.as_deref()))
                })
                .await?;
            MemoryReply::Imported { added, known: count - added }
        }
        MemoryOp::Search { query, limit } => {
            let (found, warning) = service.search(project, &query, limit.min(limits::RECALLED)).await?;
            MemoryReply::Recalled(found, warning)
        }
        MemoryOp::List { filter, after } => MemoryReply::Entries(
            service.run(move |memory| memory.entries().list(project.as_deref(), filter, after)).await?,
        ),
        MemoryOp::Show(id) => MemoryReply::Entry(
            Box::new(service.run(move |memory| memory.entries().get(id)).await?),
            String::new(),
        ),
        MemoryOp::Amend(id, revision) => {
            let amend = move |memory: &mut Memory| match memory.entries().get(id)? {
                now if revision.base.is_some_and(|base| base != Fingerprint::of(&now.text)) => {
                    Ok(MemoryReply::Outdated(Box::new(now)))
                }
                _ => Ok(told(memory.entries().revise(id, revision, project.as_deref())?, "Changed")),
            };
            service.change(amend).await?
        }
        MemoryOp::Judge(ids, judgement) => {
            let named = Vec::from_iter(ids.iter().map(ToString::to_string)).join(", ");
            service.change(move |memory| memory.review().judge(&ids, judgement)).await?;
            return Ok(Reply::done(match judgement {
                Judgement::Accept => format!("Accepted {named}"),
                Judgement::Reject => format!("Rejected {named}"),
                Judgement::Withdraw => format!("Withdrew {named}"),
                Judgement::Restore => format!("Brought back {named}"),
                Judgement::Purge => format!("Deleted {named}"),
            }));
        }
        MemoryOp::Review => MemoryReply::Proposals(service.run(|memory| memory.review().proposals()).await?),
        MemoryOp::Files => {
            let all = locations(&service.0.settings.paths, place, environment).await?;
            MemoryReply::Files(
                service
                    .run(move |memory| all.iter().map(|one| memory.files().describe(one)).collect())
                    .await?,
            )
        }
        MemoryOp::File(name, op) => {
            let cwd = place.as_ref().map(|place| place.cwd.clone());
            let file = files::find(
                locations(&service.0.settings.paths, place, environment).await?,
                &name,
                cwd.as_deref(),
            )?;
            let writes = matches!(op, FileOp::Save(_) | FileOp::Restore(_));
            let work = move |memory: &mut Memory| memory.files().handle(&file, op);
            if writes { service.change(work).await? } else { service.run(work).await? }
        }
        MemoryOp::Folders => folders(service).await?,
        MemoryOp::AddFolder(folder) => {
            service.run(move |memory| memory.folders().add(project.as_deref(), &folder)).await?;
            let listed = folders(service).await?;
            service.0.board.announce(service.news());
            listed
        }
        MemoryOp::RemoveFolder(folder) => {
            let done = format!("Nothing is recalled from {} any more", folder.display());
            return service
                .change(move |memory| memory.folders().remove(project.as_deref(), &folder))
                .await
                .map(|()| Reply::done(done));
        }
        MemoryOp::Context { session, turn } => MemoryReply::Context(given(session, turn, service).await?),
        MemoryOp::Preview { profile, prompt } => {
            MemoryReply::Context(preview(profile, &prompt, place, environment, service).await?)
        }
    }))
}

async fn folders(service: &MemoryService) -> Result<MemoryReply> {
    service.index_folders(None).await?;
    service.run(|memory| memory.folders().list()).await.map(MemoryReply::Folders)
}

async fn locations(paths: &Paths, place: Option<Place>, shell: Environment) -> Result<Vec<Location>> {
    let (paths, shell) = (paths.clone(), Arc::new(shell));
    let list = move || {
        let own = profile::own_memory(&Config::load(&paths)?, &paths, &shell, place.as_ref());
        let own = own.into_iter().map(|profile::OwnFile { name, about, path, base }| Location {
            name,
            about,
            path,
            base,
        });
        Ok(files::locations(&paths, place.as_ref(), own.collect()))
    };
    spawn_blocking(list).await?
}

fn injection(at: Timestamp, blocks: Vec<Block>) -> Injection {
    Injection { at, turn: None, task: None, bytes: blocks.iter().map(|block| block.text.len()).sum(), blocks }
}

async fn given(
    session: SessionRef,
    turn: Option<TurnRef>,
    service: &MemoryService,
) -> Result<Vec<Injection>> {
    let events = service.0.log.read(move |db| {
        let session = db.find_session(&session)?;
        let Some(turn) = turn else { return db.held_contexts(session.id, limits::FRAME / 2) };
        let events = db.contexts_of_turn(session.id, turn)?;
        events.with_context(|| {
            let name = &session.name;
            Sentence::hint(
                format!("{name} has had no such turn"),
                format!("task list {name} --all"),
                "shows its tasks",
            )
        })
    });
    let take = |Event { at, turn, task, body, .. }| match body {
        EventBody::Context { blocks } => Some(Injection { turn, task, ..injection(at, blocks) }),
        _ => None,
    };
    Ok(events.await?.into_iter().filter_map(take).collect())
}

async fn preview(
    profile: Option<String>,
    prompt: &str,
    place: Option<Place>,
    shell: Environment,
    service: &MemoryService,
) -> Result<Vec<Injection>> {
    let config = service.0.settings.load().await?;
    let here = place.clone().unwrap_or_else(|| Place::find_or_assume("/".as_ref()));
    profile.iter().try_for_each(|name| config.check_profile_exists(&service.0.settings.paths, name))?;
    let agents = opening::agent_statuses(
        here,
        config.clone(),
        Arc::new(shell),
        None,
        &service.0.settings.paths,
        &service.0.log,
    )
    .await?;
    let status = agents
        .iter()
        .find(|status| profile.as_ref().is_none_or(|name| *name == status.name))
        .context("there is no agent")?;
    let entry = config.profile(&service.0.settings.paths, &status.name)?;
    let injector = ContextInjector {
        service: service.clone(),
        project: place.as_ref().map(|place| place.workspace.clone()),
        place: place.filter(|_| !entry.settings.isolate_project),
        is_trusted: status.trust == Trust::Trusted,
        agent: entry.agent,
        told: Default::default(),
    };
    let (briefing, warnings) = injector.brief(prompt).await;
    ensure!(warnings.is_empty() || !briefing.fresh.is_empty(), warnings.join(" "));
    Ok(Vec::from_iter((!briefing.fresh.is_empty()).then(|| injection(Timestamp::now(), briefing.fresh))))
}

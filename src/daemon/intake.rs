//! Does a request's work on the disk away from the daemon's loop, and answers those that need nothing else.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::task::spawn_blocking;

use super::{
    CommandJudge,
    call::{Call, Delivery, Responder, RuleWork, Submission, Subscription, Target, Work},
    chat,
    connection::Door,
    history, memory, opening, profiles,
    projects::{self, Sighting},
    schedules,
    screens::Viewer,
    teams,
};
use crate::{
    config::{Config, Paths, reserve},
    model::{Decider, Environment, Offer, limits},
    profile::Profile,
    protocol::{
        self, Checked, Completion, CompletionKind, Folder, ImageFile, OwnRules, PaneOf, PaneOp, PolicyOp,
        Reply, Request, ScheduleOp, ScopeRef, TeamOp, Trust,
    },
    store::{self, Database, Write},
    workspace::{self, Place, complete},
};

/// Requests that change something reach the loop in the order in which a client sent them.
pub async fn admit(mut request: Request, responder: Responder, door: &Door, viewer: &mut Viewer) {
    request.environment_mut().into_iter().for_each(|shell| door.ssh_agent.stand_in(shell));
    notice_projects(&mut request, door).await;
    let work = match request {
        Request::Repair => return responder.send(repair(door).await),
        Request::Inspect { cwd, environment } => {
            let door = door.clone();
            tokio::spawn(async move { responder.send(inspect(&cwd, environment, &door).await) });
            return;
        }
        Request::Complete(completion) => {
            let door = door.clone();
            tokio::spawn(async move { responder.send(complete(completion, &door).await) });
            return;
        }
        Request::Submit(submission) => prepare(submission, door).await.map(Box::new).map(Work::Submit),
        Request::Trust { cwd, trusted } => {
            // A folder that is gone can still lose its trust.
            let workspace =
                project_of(&cwd).await.or_else(|error| if trusted { Err(error) } else { Ok(cwd) });
            workspace.map(|workspace| Work::Trust { workspace, trusted })
        }
        Request::Session(session, op) => Ok(Work::Session(session, op)),
        Request::Changes(request) => Ok(Work::Changes(request)),
        Request::Clean(wish) => {
            reserve::release_if_full(&door.paths);
            Ok(Work::Clean(wish))
        }
        Request::Terminal(op) => return viewer.serve(op, responder),
        Request::Pane(op) => pane_work(op, door).await,
        Request::Team(TeamOp::Templates) => return responder.send(teams::templates(door).await),
        Request::Team(TeamOp::Start(wish)) => {
            teams::prepare(*wish, door).await.map(Box::new).map(Work::StartTeam)
        }
        Request::Team(op) => Ok(Work::Team(op)),
        Request::Schedule(ScheduleOp::Add(wish)) => {
            schedules::plan(*wish, door).await.map(Box::new).map(Work::AddSchedule)
        }
        Request::Schedule(op) => Ok(Work::Schedule(op)),
        Request::Budget(op) => Ok(Work::Budget(op)),
        Request::Away(op) => Ok(Work::Away(op)),
        Request::WatchSessions(sessions) => Ok(Work::WatchSessions(sessions)),
        Request::WatchDecisions(are_wanted) => {
            return responder.subscribe(Ok(Reply::Watching), Subscription::Decisions(are_wanted));
        }
        Request::Task(task, op) => Ok(Work::Task(task, op)),
        Request::Answer(approval, answer) => Ok(Work::Answer(approval, answer, Decider::Operator)),
        Request::Always { approval, patterns, reach } => Ok(Work::Always { approval, patterns, reach }),
        Request::Policy(PolicyOp::Check { command, cwd, sandbox, environment }) => {
            let paths = door.paths.clone();
            spawn_blocking(move || {
                let worst =
                    CommandJudge::new(&paths, &cwd, &environment, sandbox).map(|judge| judge.worst(&command));
                responder.send(worst.map(|worst| Reply::Checked(Checked::new(&command, worst))));
            });
            return;
        }
        Request::Channel(op) => return chat::requests::admit(op, responder, door).await,
        Request::Past(op) => return history::admit(op, responder, door).await,
        Request::Memory(request) => return memory::admit(request, responder, door).await,
        Request::Profile(request) => return profiles::admit(request, responder, door).await,
        Request::Policy(op) => rule_work(op, door).await.map(Work::Rules),
        Request::List { listing, after } => Ok(Work::List { listing, after }),
        Request::History { session, before } => Ok(Work::History { session, before }),
        Request::WatchBoard => Ok(Work::WatchBoard),
        Request::WatchEvents(session) => Ok(Work::WatchEvents(session)),
    };
    match work {
        Ok(work) => drop(door.calls.send(Call { work, responder }).await),
        Err(error) => responder.send(Err(error)),
    }
}

pub async fn find(folder: &Path) -> Result<Place> {
    let folder = folder.to_owned();
    spawn_blocking(move || Place::find(&folder)).await?
}

async fn project_of(folder: &Path) -> Result<PathBuf> {
    let folder = folder.to_owned();
    spawn_blocking(move || Ok(Place::find(&folder)?.project())).await?
}

/// Follows the projects that a request is about, in case one has moved.
async fn notice_projects(request: &mut Request, door: &Door) {
    let sighting = if request.changes_state() { Sighting::Used } else { Sighting::Passing };
    let mut folders = Vec::from_iter(request.folder().map(Path::to_owned));
    let uses_files = matches!(request, Request::Submit(_) | Request::Changes(_) | Request::Pane(_));
    if let Some(session) = request.session_mut().filter(|_| uses_files).cloned() {
        folders.extend(door.reader.read(move |db| Ok(db.find_session(&session)?.origin().to_owned())).await);
    }
    for folder in folders {
        projects::notice(folder, sighting, door).await;
    }
}

/// Gives a sentence for each database that was damaged.
async fn repair(door: &Door) -> Result<Reply> {
    let is_damaged = async |path: PathBuf, database| {
        spawn_blocking(move || store::examine(&path, database).is_err_and(|error| store::is_damage(&error)))
            .await
    };
    let mut done = Vec::new();
    if is_damaged(door.paths.database(), Database::Log).await? {
        door.reader.commit(vec![Write::Repair]).await?;
        done.extend(door.repairs.borrow().clone());
    }
    if is_damaged(door.paths.memory_database(), Database::Memory).await? {
        done.push(door.memory.repair().await?);
    }
    Ok(Reply::Done(done.join("\n")))
}

async fn pane_work(mut op: PaneOp, door: &Door) -> Result<Work> {
    if let PaneOp::Open(wish) = &mut op
        && matches!(wish.of, PaneOf::Command | PaneOf::Profile(_))
    {
        wish.cwd = find(&wish.cwd).await?.cwd;
        if let Some(program) = wish.command.first().filter(|_| wish.of == PaneOf::Command).cloned() {
            let (search, cwd) = (wish.environment.get("PATH").map(str::to_owned), wish.cwd.clone());
            let find = move || {
                which::which_in(&program, search, cwd).ok().with_context(|| {
                    format!("there is no program {program:?}. For a shell's syntax, run `sh -c`")
                })
            };
            spawn_blocking(find).await??;
        }
    }
    let starts = matches!(op, PaneOp::Open(_) | PaneOp::Restart(..) | PaneOp::TakeOver(..));
    Ok(Work::Pane(op, if starts { Some(load(&door.paths).await?) } else { None }))
}

pub async fn load(paths: &Paths) -> Result<Arc<Config>> {
    let paths = paths.clone();
    spawn_blocking(move || Config::load(&paths).map(Arc::new)).await?
}

async fn rule_work(op: PolicyOp, door: &Door) -> Result<RuleWork> {
    Ok(match op {
        PolicyOp::Check { .. } => bail!("a check changes no rule"),
        PolicyOp::List { cwd, environment } => RuleWork::List(own_rules(cwd, environment, door).await?),
        PolicyOp::Import { cwd, environment, save } => match own_rules(cwd, environment, door).await? {
            own if save => RuleWork::Add(own.offered.into_iter().map(|offer| offer.rule.into()).collect()),
            own => RuleWork::Preview(own),
        },
        PolicyOp::Add(mut rules) => {
            let config = load(&door.paths).await?;
            for rule in &mut rules {
                match &mut rule.scope {
                    ScopeRef::Project(folder) => *folder = project_of(folder).await?,
                    ScopeRef::Profile(name) => drop(config.profile(&door.paths, name)?),
                    ScopeRef::Session(_) | ScopeRef::Global => {}
                }
            }
            RuleWork::Add(rules)
        }
        PolicyOp::Remove { pattern, effect, mut scope } => {
            // A folder that is gone can still lose its rules.
            if let Some(ScopeRef::Project(folder)) = &mut scope
                && let Ok(project) = project_of(folder).await
            {
                *folder = project;
            }
            RuleWork::Remove { pattern, effect, scope }
        }
    })
}

async fn own_rules(cwd: PathBuf, shell: Environment, door: &Door) -> Result<OwnRules> {
    let (config, shell) = (load(&door.paths).await?, Arc::new(shell));
    let place = spawn_blocking(move || Place::imagine(&cwd)).await?;
    let answer = opening::trust(&place, &door.reader).await?;
    let gather = move || {
        let mut own = OwnRules::default();
        for profile in config.registry.iter().map(|spec| Profile { spec: spec.clone(), shell: shell.clone() })
        {
            profile.own_rules((profile.trust(&place, answer) == Trust::Trusted).then_some(&place), &mut own);
        }
        own
    };
    Ok(spawn_blocking(gather).await?)
}

async fn prepare(submission: protocol::Submission, door: &Door) -> Result<Submission> {
    let protocol::Submission { target, text, images, terms, environment } = submission;
    terms.check_limits()?;
    if text.is_some() || !images.is_empty() || !matches!(target, protocol::Target::Resume(_)) {
        limits::check_prompt(text.as_deref().unwrap_or_default())?;
    }
    limits::check_image_count(images.len())?;
    let read = |ImageFile { path, content }| {
        let image = match content {
            Some(content) => workspace::image_of(BASE64_STANDARD.decode(content)?),
            None => workspace::read_image(&path),
        };
        let image = image.with_context(|| format!("cannot attach {}", path.display()))?;
        anyhow::Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), image))
    };
    let images = spawn_blocking(move || images.into_iter().map(read).collect::<Result<_>>()).await??;
    let (config, environment) = (load(&door.paths).await?, Arc::new(environment));

    let mut warnings = Vec::new();
    let target = match target {
        protocol::Target::New(wish) => Target::New(Box::new(
            opening::decide(wish, &config, &environment, &door.paths, &door.reader, &mut warnings).await?,
        )),
        protocol::Target::Send(session) => Target::Existing(session, Delivery::Send),
        protocol::Target::Steer(session) => Target::Existing(session, Delivery::Steer),
        protocol::Target::Resume(session) => Target::Existing(session, Delivery::Resume),
    };
    Ok(Submission { target, text, images, terms: *terms, environment, config, warnings })
}

async fn inspect(cwd: &Path, shell: Environment, door: &Door) -> Result<Reply> {
    let place = find(cwd).await?;
    let workspace = place.workspace.clone();
    let agents =
        opening::survey(place, load(&door.paths).await?, Arc::new(shell), None, &door.paths, &door.reader)
            .await?;
    Ok(Reply::Folder(Folder {
        is_repository: tokio::fs::try_exists(workspace.join(".git")).await?,
        workspace,
        agents,
    }))
}

async fn complete(Completion { kind, cwd, query }: Completion, door: &Door) -> Result<Reply> {
    let catalog = async |agent: String| {
        let cwd = cwd.clone();
        door.reader.read(move |db| db.catalog(&agent, &cwd)).await
    };
    Ok(Reply::Offers(match kind {
        CompletionKind::Command(agent) => complete::rank(catalog(agent).await?.commands.into_iter(), &query),
        CompletionKind::Model(agent) => complete::rank(catalog(agent).await?.models.into_iter(), &query),
        CompletionKind::Effort(agent) => {
            let spec = load(&door.paths).await?.registry.get(&agent)?.clone();
            complete::rank(spec.efforts.iter().map(|level| Offer::new(level, "")), &query)
        }
        CompletionKind::File => spawn_blocking(move || complete::files(&cwd, &query)).await?,
        CompletionKind::Path => spawn_blocking(move || complete::paths(&cwd, &query, |_| true)).await?,
        CompletionKind::Folder => spawn_blocking(move || complete::paths(&cwd, &query, Path::is_dir)).await?,
    }))
}

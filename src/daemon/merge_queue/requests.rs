//! The operator's requests to the merge queue.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use uuid::Uuid;

use super::{MergeQueue, inputs::Inputs, outcome, plan, undo};
use crate::{
    daemon::{
        context::{Context, Handled, Job, Route, ServerContext, Wait},
        teams,
        user_git::project_git,
    },
    model::{
        CheckResult, Environment, LandOptions, Landed, Landing, LandingState, QueueEntry, Sentence, Session,
        SessionId,
    },
    protocol::{LandOp, LandRequest, Reply},
    workspace::git,
};

pub async fn admit(request: LandRequest, server: &ServerContext) -> Result<Route> {
    if let LandOp::Join { options, .. } | LandOp::Preview(options) = &request.op {
        options.check()?;
        ensure!(options.message.is_none() || request.sessions.len() == 1, "a message is for one session");
        server.settings.load().await?;
        server.settings.load_rules().await;
    }
    Ok(Route::on_loop(async move |cx| handle(cx, &request)))
}

fn handle(cx: &mut Context, LandRequest { sessions, op, environment }: &LandRequest) -> Result<Handled> {
    let mut ids = Vec::new();
    for session in sessions {
        let id = cx.sessions.find(session)?;
        ids.extend((!ids.contains(&id)).then_some(id));
    }
    let first = *ids.first().context("no session is named")?;
    let shell = Arc::new(environment.clone());
    if let Some(held) =
        ids.iter().find(|id| cx.is_held(**id) && !matches!(op, LandOp::Join { .. } | LandOp::Await))
    {
        return Ok(Handled::Wait(Wait::Job(*held)));
    }
    Ok(match op {
        LandOp::Join { id: entry, options } => {
            cx.check_open()?;
            let origins = ids.iter().filter_map(|id| Some(cx.sessions.get(*id).ok()?.origin().to_owned()));
            let projects = HashSet::<PathBuf>::from_iter(origins);
            let own = shell.clone();
            let current_branches = move || {
                let branch =
                    |project: PathBuf| Some((git::branch_of(&project_git(&own, &project).ok()?)?, project));
                projects.into_iter().filter_map(branch).map(|(branch, project)| (project, branch)).collect()
            };
            let entry = *entry;
            let options = options.clone();
            let then = move |branches: HashMap<PathBuf, String>, cx: &mut Context| {
                let mut results = Vec::new();
                for &id in &ids {
                    let onto = options.onto.as_ref().or(branches.get(cx.sessions.get(id)?.origin())).cloned();
                    results.push(
                        match join(cx, id, entry, &LandOptions { onto, ..(*options).clone() }, &shell) {
                            Ok(result) => result,
                            Err(error) if ids.len() == 1 => return Err(error),
                            Err(error) => Landed::new(id, entry, LandingState::Refused, Sentence::of(&error)),
                        },
                    );
                }
                Ok(Handled::Reply(Reply::Landings(results)))
            };
            Handled::Job(Job::new(Vec::new(), current_branches, then))
        }
        LandOp::Await if outcome::entry_of(cx, first).is_some() => Handled::Wait(Wait::Landing(first)),
        LandOp::Await => {
            let Session { name, work, .. } = &**cx.sessions.get(first)?;
            let last =
                work.last_landing.as_deref().with_context(|| format!("{name} is not in the merge queue"))?;
            Handled::Reply(Reply::Landings(vec![last.clone()]))
        }
        LandOp::Cancel => {
            Handled::done(ids.iter().map(|id| withdraw(cx, *id)).collect::<Result<Vec<_>>>()?.join(". "))
        }
        LandOp::Undo => undo::start(cx, ids, shell)?,
        LandOp::Preview(options) => {
            let inputs = Inputs::new(cx, first, Some(shell))?;
            let options = complete(cx.sessions.get(first)?, options)?;
            let then =
                |plan: Result<_>, _: &mut Context| Ok(Handled::Reply(Reply::LandingPlan(Box::new(plan?))));
            Handled::Job(Job::new(Vec::new(), move || plan::of(&inputs, &options), then))
        }
    })
}

/// Fills in what the session implies.
fn complete(session: &Session, options: &LandOptions) -> Result<LandOptions> {
    if session.isolation.is_none() {
        let cause = format!("{} works in the project itself, so there is nothing to land. ", session.name);
        bail!(Sentence::from(cause).command("run --isolate").text(" starts one that does not"));
    }
    let base =
        session.open_pull_request().filter(|_| options.how == Landing::Pr).and_then(|own| own.base.clone());
    Ok(LandOptions { onto: base.or(options.onto.clone()), ..options.clone() })
}

fn join(
    cx: &mut Context,
    id: SessionId,
    entry: Uuid,
    options: &LandOptions,
    shell: &Arc<Environment>,
) -> Result<Landed> {
    let session = cx.sessions.get(id)?.clone();
    let Session { name, work, .. } = &*session;
    let options = complete(&session, options)?;
    let queued =
        |entry| Landed::new(id, entry, LandingState::Queued, format!("{name} is in the merge queue"));
    if let Some(last) = work.last_landing.as_deref().filter(|last| last.entry == entry) {
        return Ok(last.clone());
    } else if let Some(own) = &work.entry {
        let cause = format!("{name} is in the merge queue already, on other terms");
        ensure!(own.options == options, Sentence::hint(cause, format!("land {id} --cancel"), "takes it out"));
        cx.with(|queues: &mut MergeQueue, _| queues.shells.insert(id, shell.clone()));
        return Ok(queued(own.id));
    }
    if options.is_winner {
        teams::check_entry(cx, id)?;
    }
    ensure!(!cx.is_at_work(&session), "{name} is at work; stop it first, or wait for its turn to end");
    ensure!(
        work.check != Some(CheckResult::Failed) || options.force || options.how == Landing::Branch,
        "the check of {name} fails, so it lands only with --force"
    );
    cx.with(|queues: &mut MergeQueue, _| queues.shells.insert(id, shell.clone()));
    outcome::join(cx, id, QueueEntry::new(entry, options, Timestamp::now()));
    Ok(queued(entry))
}

/// Returns a message that says what was withdrawn.
fn withdraw(cx: &mut Context, id: SessionId) -> Result<String> {
    let session = cx.sessions.get(id)?.clone();
    let name = &session.name;
    let permitted =
        session.open_pull_request().filter(|own| own.push_fixes || own.merge_when_green.is_some());
    outcome::cancel(cx, id, "you took it out");
    cx.change_session(id, |session| {
        if let Some(own) = &mut session.pull_request {
            (own.push_fixes, own.merge_when_green, own.fix) = (false, None, None);
        }
    });
    match (permitted, &session.work.entry) {
        (Some(own), _) => Ok(format!("Nothing is pushed to #{}, or merged, until you say so", own.number)),
        (None, Some(_)) => Ok(format!("{name} has left the merge queue")),
        (None, None) => bail!("{name} is not in the merge queue"),
    }
}

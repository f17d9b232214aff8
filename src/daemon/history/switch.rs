//! Gives a session to another profile, or forks it. The new conversation begins with a hand-over.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    daemon::{
        context::{Context, Handled, Job, ServerContext, Wait},
        handover, sessions,
        settings::{opening, opening::ResolvedSession},
    },
    model::{Actor, EventBody, NetworkMode, Outcome, SandboxLevel, Session, SessionId, Task, limits},
    profile::Profile,
    protocol::{HandoverRequest, HandoverTarget, NewSession, Reply},
    workspace::Place,
};

const NEW_CHECKOUT: &str = "You work in a new checkout, which has the work so far as commits.";

/// A switch or a fork, with all that was left open decided.
pub struct Plan {
    from: SessionId,
    is_fork: bool,
    opening: ResolvedSession,
    handover: String,
    warnings: Vec<String>,
}

pub(super) async fn plan(request: HandoverRequest, server: &ServerContext) -> Result<Plan> {
    let ServerContext { paths, reader, .. } = server;
    let HandoverRequest { session, target, profile, model, sandbox, handover, environment } = request;
    let old = super::find(session, reader).await?;
    let config = server.settings.load().await?;
    let shell = Arc::new(environment);
    let entry = config.profile(paths, profile.as_ref().unwrap_or(&old.profile))?;
    // Never less contained than it was, or than the new profile asks for, unless the operator says so.
    let own = entry.settings.sandbox.or((!entry.is_implicit()).then_some(SandboxLevel::Workspace));
    let is_same = entry.name == old.profile;
    let sandbox = sandbox.unwrap_or(own.filter(|_| !is_same).map_or(old.sandbox, |own| own.min(old.sandbox)));
    let network = entry.settings.network.filter(|_| !is_same).map_or(old.network, |own| own.min(old.network));
    Profile { spec: entry.spec(sandbox), shell: shell.clone() }.program()?;
    let handover = match handover {
        Some(text) => text,
        None => handover::write(&old, None, reader).await?,
    };
    limits::check_prompt_size(handover.len())?;
    let (is_fork, name, isolate) = match target {
        HandoverTarget::SameSession => (false, None, false),
        HandoverTarget::Fork { name, isolate } => (true, name, isolate),
    };
    let parents = vec![old.clone()];
    let in_project = Place { cwd: old.cwd.clone(), workspace: old.workspace.clone() }.moved_to(old.origin());
    let request = NewSession {
        profile: Some(entry.name),
        cwd: in_project.cwd,
        name,
        model: model.or(old.model.filter(|_| is_same)),
        effort: old.effort.filter(|_| is_same),
        plan_mode: old.plan_mode,
        approvals: Some(old.approvals).filter(|mode| mode.check(sandbox).is_ok()),
        sandbox: Some(sandbox),
        network: Some(network).filter(|network| *network == NetworkMode::None || sandbox.contains()),
        isolate,
        ..NewSession::default()
    };
    let mut warnings = Vec::new();
    let opening =
        opening::decide_after(request, parents, &config, &shell, paths, reader, &mut warnings).await?;
    Ok(Plan { from: old.id, is_fork, opening, handover, warnings })
}

pub(super) fn carry_out(cx: &mut Context, plan: &mut Plan, by: Actor) -> Result<Handled> {
    let Plan { from, is_fork, opening, handover, warnings } = plan;
    let old = Session::clone(cx.sessions.get(*from)?);
    let id = if *is_fork {
        let stem: String = old.name.chars().take(limits::NAME - 12).collect();
        opening.request.name.get_or_insert_with(|| cx.sessions.free_name(&format!("{stem}-fork")));
        let fork = sessions::create(cx, opening, "")?;
        cx.change_session(fork, |session| {
            session.rules.clone_from(&old.rules);
            session.mounts.clone_from(&old.mounts);
            session.has_had_chat = old.has_had_chat;
            session.untold.extend(opening.checkouts.is_some().then(|| NEW_CHECKOUT.to_owned()));
            if opening.checkouts.is_none() {
                (session.cwd, session.workspace, session.isolation) = (old.cwd, old.workspace, old.isolation);
            }
        });
        warnings.extend(
            opening.checkouts.is_none().then(|| format!("It works on the same files as {}.", old.name)),
        );
        fork
    } else {
        cx.runs.ensure_supervised(&old)?;
        if cx.runs.get(old.id).is_some() {
            cx.vacate(old.id, Outcome::Interrupted(None));
            return Ok(Handled::Wait(Wait::Exit(old.id)));
        }
        cx.sessions.reassign(old.id, opening, &mut cx.journal);
        cx.queue.end_waits(old.id, &mut cx.journal);
        sessions::introduce(cx, old.id, &opening.entry.agent);
        old.id
    };
    let text = Some(handover.trim().to_owned()).filter(|text| !text.is_empty());
    cx.change_session(id, |session| session.handover.clone_from(&text));
    let from = if *is_fork { old.name } else { old.profile };
    let to = opening.entry.name.clone();
    cx.record(id, by, EventBody::Handover { from, to, text: text.unwrap_or_default() });
    Ok(Handled::Reply(Reply::HandedOver(
        Box::new(Session::clone(cx.sessions.get(id)?)),
        std::mem::take(warnings),
    )))
}

/// The profile that can go on with a task at a limit. A task leaves each profile once, so two that name each other do not take turns.
pub fn fallback_for(cx: &Context, task: &Task) -> Option<String> {
    let current = &cx.sessions.get(task.session).ok()?.profile;
    let left = &task.progress.left_profiles;
    let fallback = cx.profile(current)?.settings.fallback.clone();
    fallback.filter(|name| name != current && !left.contains(name) && !left.contains(current))
}

/// If this fails, the task's next turn meets the same limit, and waits or ends as it would without a fallback.
pub fn fall_back(cx: &mut Context, id: SessionId, profile: Option<String>) -> Result<()> {
    let current = &cx.sessions.get(id)?.profile;
    let fallback = profile.as_deref().unwrap_or_default();
    let notice =
        format!("{current} has reached its limit, so the task goes on with its fallback, {fallback}.");
    cx.record(id, Actor::Pilothouse, EventBody::info(notice));
    let request = HandoverRequest {
        session: id.into(),
        target: HandoverTarget::SameSession,
        profile,
        model: None,
        sandbox: None,
        handover: None,
        environment: cx.sessions.shell_or_own(id),
    };
    let (server, runtime) = (cx.server.clone(), tokio::runtime::Handle::current());
    let then = move |plan: Result<Plan>, cx: &mut Context| {
        plan.and_then(|mut plan| carry_out(cx, &mut plan, Actor::Pilothouse)).inspect_err(|error| {
            cx.record(
                id,
                Actor::Pilothouse,
                EventBody::warning(format!("The fallback cannot take over: {error:#}.")),
            )
        })
    };
    Job::new(vec![id], move || runtime.block_on(plan(request, &server)), then).start(cx, None);
    Ok(())
}

//! Starts a team from its template.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use tokio::task::spawn_blocking;

use super::Teams;
use crate::{
    config::teams::{Role, Template},
    daemon::{
        context::{Context, Handled, Notification, ServerContext},
        panes,
        queue::Placement,
        sessions, settings,
        settings::{opening, opening::ResolvedSession},
    },
    model::{
        Content, Environment, Member, Offer, Preset, TaskOptions, Team, TeamId, check_name, limits, text,
    },
    protocol::{NewSession, NewTeam, Reply, StartedTeam},
};

/// A new team, with all that could be refused checked already.
pub struct Plan {
    pub request: NewTeam,
    pub template: Template,
    /// One for each role.
    pub openings: Vec<ResolvedSession>,
    pub shell: Arc<Environment>,
    pub warnings: Vec<String>,
}

pub async fn templates(server: &ServerContext) -> Result<Reply> {
    let (config, paths) = (server.settings.load().await?, server.paths.clone());
    let offer = move |paths: &_, name: String| {
        let about = Template::load(paths, &config, &name)
            .map_or_else(|error| format!("{error:#}"), |template| template.description);
        Offer::new(name, &about)
    };
    Ok(Reply::Templates(
        spawn_blocking(move || {
            crate::config::teams::names(&paths).into_iter().map(|name| offer(&paths, name)).collect()
        })
        .await?,
    ))
}

pub async fn prepare(request: NewTeam, server: &ServerContext) -> Result<Plan> {
    limits::check_prompt(&request.goal)?;
    task_options(&request).check_limits()?;
    let config = server.settings.load().await?;
    let shell = Arc::new(request.environment.clone());
    let (paths, own, name) = (server.paths.clone(), config.clone(), request.template.clone());
    let template = spawn_blocking(move || Template::load(&paths, &own, &name)).await??;
    let is_for = |role: &Role, name: &String| [&role.name, &role.kind].contains(&name);
    for name in request.players.iter().filter_map(|(role, _)| role.as_ref()) {
        ensure!(
            template.roles.iter().any(|role| is_for(role, name)),
            "the template {} has no role {name}",
            template.name
        );
    }
    let known = opening::agent_statuses(
        settings::find_place(&request.cwd).await?,
        config.clone(),
        shell.clone(),
        None,
        &server.paths,
        &server.reader,
    )
    .await?;
    let missing = |name: &String| {
        known.iter().find(|agent| agent.name == *name).and_then(|agent| agent.missing.clone())
    };
    let (mut openings, mut warnings) = (Vec::new(), Vec::new());
    for role in &template.roles {
        let named =
            request.players.iter().rfind(|(name, _)| name.as_ref().is_some_and(|name| is_for(role, name)));
        let given = named
            .or_else(|| request.players.iter().rfind(|(name, _)| name.is_none()))
            .map(|(_, profile)| profile);
        let profile = given
            .or_else(|| role.players.iter().find(|name| missing(name).is_none()))
            .or(role.players.first())
            .cloned();
        let Role { sandbox, approvals, is_isolated: isolate, .. } = *role;
        let cwd = request.cwd.clone();
        let model = role.model.clone().filter(|_| given.is_none());
        let trust = request.trust.then_some(true);
        let decided = async {
            profile.as_ref().and_then(missing).map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))?;
            let session = NewSession {
                profile,
                cwd,
                model,
                sandbox,
                approvals,
                isolate,
                trust,
                ..NewSession::default()
            };
            opening::decide(session, &config, &shell, &server.paths, &server.reader, &mut warnings).await
        };
        openings.push(
            decided.await.with_context(|| {
                format!("the role {} cannot be filled, so nothing was started", role.name)
            })?,
        );
    }
    warnings.sort();
    warnings.dedup();
    Ok(Plan { request, template, openings, shell, warnings })
}

fn task_options(request: &NewTeam) -> TaskOptions {
    TaskOptions { check: request.check.clone(), ..TaskOptions::default() }
}

fn briefing(plan: &Plan, index: usize) -> String {
    let (roles, own) = (&plan.template.roles, &plan.template.roles[index]);
    let others =
        Vec::from_iter(roles.iter().filter(|role| role.name != own.name).map(|role| role.name.as_str()))
            .join(", ");
    let mut goal = plan.request.goal.clone();
    text::clip(&mut goal, limits::OUTPUT);
    let goal = if own.starts {
        "The goal follows.".to_owned()
    } else {
        format!("The team's goal, which is not itself your task:\n> {}", goal.trim().replace('\n', "\n> "))
    };
    format!(
        "You are the {} in a team of agents, with: {others}. You reach them only through the tools of the MCP server pilothouse. \
         Never wait or poll for an answer: end your turn, and it arrives as your next message.\n{}\n{goal}",
        own.name,
        own.instructions.trim()
    )
}

pub(super) fn start(teams: &mut Teams, cx: &mut Context, plan: &mut Plan) -> Result<Handled> {
    cx.check_open()?;
    panes::desktop(cx).check_room(plan.openings.len() + 1)?;
    let stem = text::one_line(plan.request.name.as_ref().unwrap_or(&plan.template.name), 20);
    let is_free = |name: &String| {
        teams.find(name).is_err()
            && plan
                .template
                .roles
                .iter()
                .all(|role| cx.sessions.find(&format!("{name}-{}", role.name).into()).is_err())
    };
    let name = [stem.clone()]
        .into_iter()
        .chain((2..).map(|number| format!("{stem}{number}")))
        .find(is_free)
        .unwrap_or_default();
    if let Some(wanted) = &plan.request.name {
        ensure!(*wanted == stem && !stem.is_empty(), "a team's name is one line of 1 to 20 characters");
        ensure!(*wanted == name, "the name {wanted} is taken; choose another");
    }
    ensure!(name.parse::<TeamId>().is_err(), "the name {name} looks like a team's id; choose another");
    plan.template.roles.iter().try_for_each(|role| check_name(&format!("{name}-{}", role.name)))?;

    let (id, mut members) = (teams.last_id.advance(), Vec::new());
    for index in 0..plan.openings.len() {
        let (role, told) = (plan.template.roles[index].clone(), briefing(plan, index));
        plan.openings[index].request.name = Some(format!("{name}-{}", role.name));
        let session = sessions::create(cx, &plan.openings[index], "")?;
        cx.change_session(session, |session| (session.team, session.untold) = (Some(id), vec![told]));
        sessions::release(cx, session, plan.shell.clone())?;
        if role.starts {
            let task =
                cx.queue.add(session, plan.request.goal.as_str().into(), Placement::Back, &mut cx.journal);
            cx.queue.change(task, &mut cx.journal, |task| task.options = task_options(&plan.request));
        }
        members.push(Member { role: role.name, session, owes: None });
    }
    let (template, cwd) = (&plan.template, plan.openings[0].place.cwd.clone());
    let max_hops = template.max_hops;
    let max_turns = template.max_turns;
    let goal = text::one_line(&plan.request.goal, 400);
    let team = Team {
        id,
        name,
        template: template.name.clone(),
        goal,
        cwd,
        is_race: members.len() > 1 && template.roles.iter().all(|role| role.starts && role.is_isolated),
        members,
        max_hops,
        max_turns,
        turns: 0,
        messages: Vec::new(),
    };
    teams.save(team.clone(), &mut cx.journal);
    cx.notify(Notification::TeamStarted(id, plan.request.allowance));
    open_window(cx, &team, template.layout)?;
    Ok(Handled::Reply(Reply::TeamStarted(Box::new(StartedTeam {
        team,
        warnings: std::mem::take(&mut plan.warnings),
    }))))
}

pub(super) fn open_window(cx: &mut Context, team: &Team, preset: Preset) -> Result<()> {
    let members = team.members.iter().map(|member| {
        Ok((Content::Session { session: member.session }, cx.sessions.get(member.session)?.cwd.clone()))
    });
    let members = members.collect::<Result<_>>()?;
    let overview = (Content::Team { team: team.id }, team.cwd.clone());
    panes::change(cx, |desktop| desktop.open_window(team.name.clone(), members, preset, overview));
    Ok(())
}

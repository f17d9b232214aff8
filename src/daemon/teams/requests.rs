//! What the operator does to teams.

use std::sync::Arc;

use anyhow::Result;

use super::{Teams, start};
use crate::{
    daemon::{
        context::{Context, Handled, Notification, Renewal, Route, ServerContext, Wait},
        panes,
        runner::machine::Input,
        sessions, tasks,
    },
    model::{Arrangement, Content, Environment, Outcome, Preset, Session, SessionId, Team},
    protocol::{Reply, TeamOp},
};

pub async fn admit(op: TeamOp, server: &ServerContext) -> Result<Route> {
    Ok(match op {
        TeamOp::Templates => Route::Reply(start::templates(server).await?),
        TeamOp::List => {
            Route::once(|cx| Ok(Handled::Reply(Reply::Teams(cx.area::<Teams>().iter().cloned().collect()))))
        }
        TeamOp::Show(name) => {
            Route::once(move |cx| Ok(Handled::Reply(Reply::Team(Box::new(find(cx, &name)?)))))
        }
        TeamOp::Start(new) => {
            let mut plan = start::prepare(*new, server).await?;
            Route::once(move |cx| cx.with(|teams, cx| start::start(teams, cx, &mut plan)))
        }
        TeamOp::Stop(name) => Route::on_loop(async move |cx| stop(cx, &find(cx, &name)?)),
        TeamOp::Resume(name, shell) => {
            Route::on_loop(async move |cx| resume(cx, find(cx, &name)?, &shell).await)
        }
        TeamOp::Open(name) => Route::once(move |cx| open(cx, &find(cx, &name)?)),
        TeamOp::Remove(name) => Route::once(move |cx| Ok(dissolve(cx, &find(cx, &name)?))),
    })
}

fn find(cx: &Context, name: &str) -> Result<Team> {
    cx.area::<Teams>().find(name).cloned()
}

fn members(team: &Team) -> impl Iterator<Item = SessionId> {
    team.members.iter().map(|member| member.session)
}

fn stop(cx: &mut Context, team: &Team) -> Result<Handled> {
    for id in members(team) {
        cx.step(id, Input::Halt(Outcome::Interrupted(None)));
        cx.change_session(id, Session::stop_if_idle);
    }
    Ok(match members(team).find(|id| cx.runs.has(*id)) {
        Some(id) => Handled::Wait(Wait::Exit(id)),
        None => Handled::done(format!("Stopped the team {}", team.name)),
    })
}

async fn resume(cx: &mut Context, team: Team, shell: &Environment) -> Result<Handled> {
    if let Some(id) = members(&team).find(|id| cx.runs.is_ending(*id)) {
        return Ok(Handled::Wait(Wait::Exit(id)));
    }
    for id in members(&team) {
        tasks::pick_up(cx, id).await?;
        sessions::release(cx, id, Arc::new(shell.clone()))?;
    }
    let sentence = format!("Resumed the team {}, with all its turns", team.name);
    cx.with(|teams: &mut Teams, cx| teams.save(Team { turns: 0, ..team }, &mut cx.journal));
    Ok(Handled::done(sentence))
}

fn open(cx: &mut Context, team: &Team) -> Result<Handled> {
    let desktop = panes::desktop(cx);
    match desktop.panes.iter().find(|(_, pane)| pane.content == Content::Team { team: team.id }) {
        Some((&pane, _)) => panes::change(cx, |desktop| desktop.arrange(pane, &Arrangement::Focus))?,
        None => {
            desktop.check_room(team.members.len() + 1)?;
            start::open_window(cx, team, Preset::Tiled)?;
        }
    }
    Ok(panes::arranged(cx, None, format!("The window of {} is open", team.name)))
}

fn dissolve(cx: &mut Context, team: &Team) -> Handled {
    for id in members(team) {
        cx.change_session(id, |session| session.team = None);
        cx.runs.renew(id, Renewal::Required);
    }
    cx.with(|teams: &mut Teams, cx| teams.remove(team.id, &mut cx.journal));
    cx.notify(Notification::TeamRemoved(team.id));
    Handled::done(format!("Dissolved the team {}; its sessions stay", team.name))
}

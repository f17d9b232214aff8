//! Moves a session into its agent's own interface, and back. A session has one process at a time, so its
//! conversation never has two writers.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::Panes;
use crate::{
    daemon::{
        context::{Context, Handled, Notification, Run, Wait},
        panes,
    },
    model::{Actor, Arrangement, Content, Environment, EventBody, Outcome, Problem, SessionId, SessionRef},
};

pub(super) fn take_over(cx: &mut Context, session: &SessionRef, shell: &Environment) -> Result<Handled> {
    let id = cx.sessions.find(session)?;
    let session = cx.sessions.get(id)?.clone();
    let desktop = panes::desktop(cx);
    let mut launch = cx.plan_launch(id).map_err(|problem| anyhow!(problem.detail))?;
    ensure!(
        launch.agent.driver.can_be_attended(),
        "{} has no interface of its own that can take a conversation over",
        launch.agent.title
    );
    ensure!(
        session.head().fork_at.is_none(),
        "the conversation of {} goes back only with its next prompt; send one first",
        session.name
    );
    let own = desktop.panes.iter().filter(|(_, pane)| pane.content.is_conversation_of(id));
    let own = own
        .max_by_key(|(pane, shown)| {
            (shown.content.is_terminal(), desktop.focused().is_some_and(|(focused, _)| focused == **pane))
        })
        .map(|(pane, _)| *pane);
    desktop.check_room(own.is_none().into())?;
    let is_new = !cx.runs.is_attended(id) || cx.runs.is_ending(id);
    if cx.is_held(id) {
        return Ok(Handled::Wait(Wait::Job(id)));
    } else if is_new && cx.runs.has(id) {
        cx.vacate(id, Outcome::Interrupted(None));
        return Ok(Handled::Wait(Wait::Exit(id)));
    }
    let content = Content::Takeover { session: id };
    let pane = panes::change(cx, |desktop| {
        let pane = own.unwrap_or_else(|| desktop.open(content.clone(), session.cwd.clone(), None));
        desktop.panes.entry(pane).and_modify(|pane| (pane.content, pane.running) = (content, true));
        desktop.arrange(pane, &Arrangement::Focus).map(|()| pane)
    })?;
    if is_new {
        (launch.shell, launch.is_attended) = (Some(Arc::new(shell.clone())), true);
        cx.notify(Notification::TaskStarted(id));
        cx.record(id, Actor::Operator, EventBody::info("You took over, in the agent's own interface."));
        cx.runs.launch(launch, &mut cx.journal);
        if let Some(link) = cx.runs.get(id).and_then(Run::link) {
            cx.area::<Panes>().open_terminal(pane, link, cx);
        }
    }
    Ok(panes::arranged(
        cx,
        Some(pane),
        format!("{} is in its own interface, in the pane {pane}", session.name),
    ))
}

pub(super) fn hand_back(cx: &mut Context, session: &SessionRef) -> Result<Handled> {
    let id = cx.sessions.find(session)?;
    if cx.runs.is_attended(id) {
        cx.vacate(id, Outcome::Cancelled);
        return Ok(Handled::Wait(Wait::Exit(id)));
    }
    Ok(panes::arranged(cx, None, format!("{} is supervised", cx.sessions.get(id)?.name)))
}

/// Records that the agent's own interface has exited. `problem` is None after an ordinary exit.
pub fn handed_back(cx: &mut Context, id: SessionId, problem: Option<&Problem>) {
    let body = match problem.filter(|_| !cx.runs.is_ending(id)) {
        None => EventBody::info("You handed back."),
        Some(problem) => EventBody::warning(&problem.detail),
    };
    cx.record(id, Actor::Operator, body);
    panes::change(cx, |desktop| {
        for pane in
            desktop.panes.values_mut().filter(|pane| pane.content == Content::Takeover { session: id })
        {
            (pane.content, pane.running, pane.status) = (Content::Session { session: id }, false, None);
        }
    });
}

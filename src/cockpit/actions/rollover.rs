//! Making room in a session's context, and closing it with a summary.

use crate::{
    cockpit::{
        context::Context,
        hosts::Host,
        overlays::{Menu, editor, tell},
    },
    model::{AfterSummary, Session, SessionId, SessionState, TaskState},
    protocol::{Request, SessionOp, Submitted},
};

fn sum_up(cx: &Context, session: SessionId, sequel: AfterSummary) -> Request {
    Request::Session(session.into(), SessionOp::SumUp(sequel, cx.environment()))
}

pub fn make_room(cx: &mut Context, session: &Session) {
    let (id, name) = (session.id, &session.name);
    if session.handover.is_none() && session.thread.is_none() {
        return cx.say(format!("{name} has no conversation yet."));
    }
    let fill = session.usage.context_fill().map(|percent| format!("Its context is {percent}% full."));
    let mut menu = Menu::new(format!("Make room in {name}"), fill.unwrap_or_default());
    if session.handover.is_some() {
        menu.add("Read or correct the summary that waits", move |cx| correct_summary(cx, id));
    }
    if session.thread.is_some() {
        let compact = Request::Session(id.into(), SessionOp::Compact(cx.environment()));
        menu.add_request("Compact the conversation, in the agent's own way", compact);
        menu.add_request("Begin a fresh conversation from a summary", sum_up(cx, id, AfterSummary::Rollover));
        menu.add_request(
            "The same, but let me correct the summary first",
            sum_up(cx, id, AfterSummary::HeldRollover),
        );
    }
    cx.open(menu);
}

pub fn archive(cx: &mut Context, session: &Session) {
    let archive = Request::Session(session.id.into(), SessionOp::Archive(true));
    if session.thread.is_none() || session.scripted {
        return tell(cx, archive);
    }
    let text = "A summary takes one more turn, and keeps decisions, preferences and open work in memory.";
    let mut menu = Menu::new(format!("Archive {}", session.name), text);
    menu.add_request("Archive it", archive);
    menu.add_request("Close it with a summary", sum_up(cx, session.id, AfterSummary::Close));
    cx.open(menu);
}

fn correct_summary(cx: &mut Context, session: SessionId) {
    editor::open::summary_of(&session.into())
        .then(cx, move |cx, reply| editor::open::summary(cx, session.into(), reply));
}

/// Opens a summary that the operator asked to correct, once it is written and they are not typing elsewhere.
pub fn open_correction(cx: &mut Context) {
    let is_free = !cx.has_overlay && !cx.scope.takes_text() && !cx.host().is_offline();
    let Host { board, corrections, .. } = cx.host_mut();
    let state = |one: &Submitted| one.task.and_then(|id| board.tasks.get(id)).map(|task| task.state);
    corrections.retain(|one| {
        board.sessions.contains_key(&one.session)
            && state(one).is_none_or(|state| state == TaskState::Done || !state.has_ended())
    });
    let is_ready = |one: &Submitted| {
        let session = &board.sessions[&one.session];
        state(one).is_none_or(TaskState::has_ended)
            && session.state == SessionState::Stopped
            && session.handover.is_some()
    };
    if let Some(place) = corrections.iter().position(is_ready).filter(|_| is_free) {
        let session = corrections.remove(place).session;
        correct_summary(cx, session);
    }
}

//! Opens panes, and takes a session over, from any screen.

use crate::{
    cockpit::{
        context::{Context, RequestKind, View, accepted, call},
        hosts::Pending,
        overlays::{confirm, results},
    },
    model::{Arrangement, PaneId, Session, SessionId, Side},
    protocol::{NewPane, PaneOf, PaneOp, Reply, Request},
};

/// Input is held until the daemon has answered.
pub fn arrange(cx: &mut Context, op: PaneOp) {
    let (pending, sender) = Pending::channel();
    call!(Request::Pane(op), Reply::Arranged(done) => *done).send_to(
        cx,
        cx.hosts.current,
        RequestKind::Read,
        move |cx, result| {
            if sender.is_awaited()
                && let Some(done) = accepted(cx, result)
            {
                results::take_arranged(cx, done);
            }
        },
    );
    let arranging = &mut cx.host_mut().panes.arranging;
    arranging.retain(Pending::is_waiting);
    arranging.push(pending);
}

pub fn focus(cx: &mut Context, pane: PaneId) {
    arrange(cx, PaneOp::Arrange(pane, Arrangement::Focus));
}

pub fn open(cx: &mut Context, pane: NewPane) {
    arrange(cx, PaneOp::Open(Box::new(pane)));
}

/// A pane in the folder of the focused one, or else of the host's login.
pub fn new_pane(cx: &Context, of: PaneOf, split: Option<Side>) -> NewPane {
    let focused = cx.host().panes.desktop.focused().filter(|_| cx.view == View::PANES);
    let cwd = focused.map_or(&cx.host().login.cwd, |(_, pane)| &pane.cwd).clone();
    NewPane { of, command: Vec::new(), cwd, split, focus: true, environment: cx.environment() }
}

/// Gives the focus to a session's pane, and says whether the window in sight has one.
pub fn focus_session(cx: &mut Context, session: SessionId) -> bool {
    let is_shown = cx.view == View::PANES;
    let panes = &mut cx.host_mut().panes;
    let Some(window) = panes.desktop.current().filter(|_| is_shown) else { return false };
    let is_own =
        |pane: &PaneId| panes.content(*pane).is_some_and(|content| content.is_conversation_of(session));
    let Some(own) = [window.focus].into_iter().chain(window.layout.panes()).find(is_own) else {
        return false;
    };
    if own != window.focus {
        // The focus moves here before the daemon answers, since the caller goes on to focus a part of that pane.
        panes.desktop.arrange(own, &Arrangement::Focus).ok();
        panes.note_focus();
        cx.selected.session = Some(session);
        focus(cx, own);
    }
    true
}

pub fn show_session(cx: &mut Context, session: SessionId) {
    match cx.host().panes.desktop.panes.iter().find(|(_, pane)| pane.content.is_conversation_of(session)) {
        Some((&pane, _)) => focus(cx, pane),
        None => open(cx, new_pane(cx, PaneOf::Session(session.into()), Some(Side::Right))),
    }
    cx.show(View::PANES);
}

pub fn take_over(cx: &mut Context, session: &Session) {
    let op = PaneOp::TakeOver(session.id.into(), cx.environment());
    if cx.host().panes.has_taken_over(session.id) {
        arrange(cx, PaneOp::HandBack(session.id.into()));
    } else if session.state.is_busy() {
        let title = format!("Take {} over?", session.name);
        let text = "It is at work, and its turn would be stopped.";
        confirm::request(cx, title, text, ["stop it, and take over", "leave it"], Request::Pane(op));
    } else {
        arrange(cx, op);
    }
}

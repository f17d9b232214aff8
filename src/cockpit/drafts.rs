//! Sends the composer's message, and keeps the daemon's copy of each draft up to date.

use super::{
    context::{Call, Context, RequestKind, accepted, calls, show_refusal},
    hosts::HostId,
    widgets::Motion,
};
use crate::{
    model::{SessionId, SessionRef, limits},
    protocol::{Request, SessionOp, Target},
};

pub fn send(cx: &mut Context, target: fn(SessionRef) -> Target) {
    let host = cx.hosts.current;
    let text = cx.composer().field.text();
    let Some(session) = cx.selected.session.filter(|_| !text.trim().is_empty()) else { return };
    if let Err(error) = limits::check_prompt(&text) {
        return cx.complain(error.to_string());
    }
    let draft = cx.composer().take();
    cx.composer().remember(&text);
    cx.recent.is_warned = false;
    let request = calls::submit(cx, target(session.into()), Some(&text), &draft.images);
    Call::from(request).send_to(cx, host, RequestKind::Command(Some(text)), move |cx, result| {
        if let Err(refusal) = result {
            cx.hosts[host].composer.get_mut().give_back(session, draft);
            show_refusal(cx, host, refusal);
        }
    });
    save(cx);
    cx.scroll_transcript(Motion::End);
}

pub fn save(cx: &mut Context) {
    if let Some((session, text)) = cx.composer().unsaved()
        && cx.board().sessions.contains_key(&session)
    {
        store(cx, cx.hosts.current, session, text);
    }
}

/// Sends again the drafts that did not reach `host`.
pub fn save_refused(cx: &mut Context, host: HostId) {
    for (session, text) in cx.hosts[host].composer.get_mut().take_refused() {
        store(cx, host, session, text);
    }
}

fn store(cx: &mut Context, host: HostId, session: SessionId, text: String) {
    let request = Request::Session(session.into(), SessionOp::SaveDraft(text));
    Call::from(request).send_to(cx, host, RequestKind::Background, move |cx, result| {
        if result.is_err() {
            cx.hosts[host].composer.get_mut().not_saved(session);
        }
        if host == cx.hosts.current {
            accepted(cx, result);
        }
    });
}

//! Changes the current host, and keeps the selection valid as the boards change.

use jiff::{SignedDuration, Timestamp};

use super::{
    context::{Context, Focus, Notice, Selection, View, quietly},
    drafts,
    hosts::{HostId, SessionKey},
    widgets::step_clamped,
};
use crate::{
    model::{SessionId, TaskId},
    protocol::{Request, SessionOp, Update},
};

/// How long after a key the rows of the board keep their places.
const CHOOSING: SignedDuration = SignedDuration::from_secs(3);

pub fn select_host(cx: &mut Context, id: HostId) {
    if id == cx.hosts.current || cx.hosts.get(id).is_none() {
        return;
    }
    drafts::save(cx);
    cx.composer().switch(None);
    cx.host_mut().last_session = cx.selected.session;
    cx.hosts.current = id;
    forget_ids(cx);
}

/// Drops whatever holds an id of the host that was current, or of its former database.
pub fn forget_ids(cx: &mut Context) {
    cx.selected = Selection { session: cx.host().last_session, ..Selection::default() };
    cx.target =
        cx.selected.session.filter(|_| matches!(cx.view, View::SESSIONS | View::REVIEW | View::PANES));
    cx.transcripts.clear();
    cx.requests.drop_reads();
    cx.notify(Notice::HostChanged);
}

/// The operator has asked for this host.
pub fn choose_host(cx: &mut Context, id: HostId) {
    select_host(cx, id);
    cx.selected.is_host_chosen = true;
    select_some_session(cx);
    cx.show(match cx.view {
        // These views would go straight back to the host of their selection.
        View::REVIEW | View::COMPARE | View::APPROVALS | View::QUEUE | View::SCHEDULES | View::AWAY => {
            View::SESSIONS
        }
        own => own,
    });
}

/// Comes back from the host that a command on the `:` line has named.
pub fn return_to_host(cx: &mut Context) {
    if let Some(origin) = cx.recent.host.take() {
        select_host(cx, origin);
        cx.selected.is_host_chosen = true;
    }
}

/// Whether a list whose selection has gone may take its first row from another host.
pub fn may_change_host(cx: &Context) -> bool {
    !cx.has_overlay && cx.hosts.are_several() && cx.selected.arriving.is_none()
}

/// Goes `by` rows on in a list of all hosts, stopping at the ends, and makes that row's host the current one.
pub fn step<I: Copy + PartialEq>(
    cx: &mut Context,
    all: Vec<(HostId, I)>,
    from: Option<I>,
    by: isize,
) -> Option<I> {
    let place = all.iter().position(|(host, id)| (*host, Some(*id)) == (cx.hosts.current, from));
    let (host, id) = *all.get(step_clamped(place.unwrap_or(0), by, all.len()))?;
    select_host(cx, host);
    Some(id)
}

/// When the operator no longer counts as choosing a row.
pub fn choosing_ends(cx: &Context) -> Option<Timestamp> {
    let ends = cx.recent.key_at.filter(|_| cx.view == View::SESSIONS && cx.focus == Focus::List)? + CHOOSING;
    (ends > cx.now).then_some(ends)
}

/// Brings the board's rows up to date.
pub fn outline(cx: &mut Context) {
    let selected = cx.selected_key();
    let keeps_still = choosing_ends(cx).is_some();
    cx.hosts.outline.update(&mut cx.hosts.all, selected, keeps_still);
}

/// The row that takes the place of a selected session which is gone or filtered out, on its own host.
pub fn neighbour(cx: &Context) -> Option<SessionId> {
    let gone = cx.selected_key()?;
    let rows = Vec::from_iter(cx.hosts.outline.sessions());
    let (above, below) = rows.split_at(rows.iter().position(|key| *key == gone)?);
    let is_there = |key: &&SessionKey| {
        key.0 == gone.0 && cx.hosts.session(**key).is_some_and(|(host, one)| host.board.passes_filter(one))
    };
    below.iter().chain(above.iter().rev()).find(is_there).map(|(_, id)| *id)
}

pub fn step_sessions(cx: &mut Context, by: isize) {
    outline(cx);
    let all = cx.hosts.outline.sessions().collect();
    cx.selected.session = step(cx, all, cx.selected.session, by).or(cx.selected.session);
}

pub fn set_filter(cx: &mut Context, filter: &str) {
    cx.selected.is_host_chosen = false;
    cx.hosts.all.iter_mut().for_each(|host| host.board.set_filter(filter));
}

pub fn go_to_session(cx: &mut Context, session: SessionId) {
    match cx.board().sessions.contains_key(&session) {
        true => cx.show_session(session, Focus::Transcript),
        false => cx.say(format!(
            "{session} is archived or removed. `:session archive {session} --undo` brings an archived one back."
        )),
    }
}

pub fn go_to_task(cx: &mut Context, host: HostId, task: TaskId) {
    select_host(cx, host);
    cx.selected.task = Some(task);
    cx.show(View::QUEUE);
}

/// Runs after each input, before the screen selects.
pub fn begin(cx: &mut Context) {
    if let Some(session) = cx.selected.arriving.filter(|session| cx.board().sessions.contains_key(session)) {
        cx.selected.arriving = None;
        cx.show_session(session, if cx.is_narrow { Focus::Transcript } else { Focus::List });
        set_filter(cx, "");
    }
    if may_change_host(cx) {
        return_to_host(cx);
    }
}

/// Runs once the screen has selected.
pub fn finish(cx: &mut Context) {
    if let Some((approval, session)) = cx.card().map(|card| (card.id, card.session)) {
        (cx.selected.approval, cx.selected.session) = (Some(approval), Some(session));
    }
    if cx.view != View::PANES {
        select_some_session(cx);
    }
    if cx.view == View::SESSIONS && cx.focus == Focus::Card && cx.card().is_none() {
        cx.focus = Focus::List;
    }
    mark_as_read(cx);
    if cx.view == View::SESSIONS {
        outline(cx);
    }
    let focused = cx.focused_card().map(|card| card.id);
    cx.selected.card_shown.take_if(|(id, _)| Some(*id) != focused);
}

fn mark_as_read(cx: &mut Context) {
    let unread =
        cx.session().filter(|session| cx.is_session_open() && session.work.unread && !cx.host().is_offline());
    let Some(mut session) = unread.cloned() else { return };
    session.work.unread = false;
    quietly(cx, Request::Session(session.id.into(), SessionOp::MarkRead));
    cx.host_mut().board.apply(Update::Session(session.into()));
}

fn select_some_session(cx: &mut Context) {
    if cx.session().is_none() {
        let first = cx.board().listed_sessions().next().map(|session| session.id);
        (cx.selected.session, cx.focus) = (first, Focus::List);
    }
}

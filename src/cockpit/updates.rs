//! Takes in what the connections deliver: boards, pushes, replies and outages.

use super::{
    attention::Attention,
    context::{Call, Context, Effect, Notice, RequestKind, View, calls, show_refusal, take_reply},
    drafts,
    hosts::{ConnectionEvent, Host, HostId, Outage, Recovery},
    overlays::{Prompt, form::Form, land, prompt},
    presence,
    screens::panes::PanesScreen,
    selection::{forget_ids, select_host},
    transcripts::Transcripts,
    widgets::Field,
};
use crate::{
    config::keys::{Command, Scope},
    model::{Alert, AlertKind, Desktop, text},
    protocol::{Arrival, Frame, Reply, Request, Topic, Update},
};

/// The first of `all` is the host that the cockpit opened with, which is never removed.
pub fn set_hosts(cx: &mut Context, all: Vec<(HostId, String)>) {
    let is_kept = |id: HostId| all.iter().any(|(kept, _)| *kept == id);
    if !is_kept(cx.hosts.current) {
        select_host(cx, all[0].0);
    }
    for gone in Vec::from_iter(cx.hosts.all.extract_if(.., |host| !is_kept(host.id))) {
        offer_unsent_text(cx, gone, "Its entry in hosts.toml has changed.");
    }
    for (id, name) in all {
        if cx.hosts.get(id).is_none() {
            let mut host = Host::new(id, name);
            host.board.set_filter(cx.hosts.all.first().map_or("", |first| first.board.filter()));
            cx.hosts.all.push(host);
            watch_board(cx, id);
        }
    }
}

/// Offers all that the operator wrote for a host that is gone, and that its daemon may not have.
fn offer_unsent_text(cx: &mut Context, gone: Host, cause: &str) {
    let sent = cx.requests.unconfirmed(gone.id).flatten().map(str::to_owned);
    let text = Vec::from_iter(sent.chain(gone.composer.borrow().unsaved_texts())).join("\n\n");
    cx.requests.drop_host(gone.id);
    cx.hosts.outline.marked.retain(|(host, _)| *host != gone.id);
    if !text.is_empty() {
        prompt::offer_copy(cx, format!("Not sent to {}", gone.name), cause, &text);
    }
}

fn watch_board(cx: &mut Context, id: HostId) {
    cx.hosts[id].stage();
    if !std::mem::replace(&mut cx.hosts[id].is_board_asked, true) {
        Call::from(Request::WatchBoard).send_to(cx, id, RequestKind::Background, move |cx, result| {
            cx.hosts[id].is_board_asked = false;
            match result {
                Ok(reply) => take_board(cx, id, &reply),
                Err(refusal) if id == cx.hosts.current => show_refusal(cx, id, refusal),
                Err(_) => {}
            }
        });
    }
    if id == cx.hosts.current {
        cx.notify(Notice::Outdated);
    }
}

fn take_board(cx: &mut Context, id: HostId, reply: &Reply) {
    let host = &mut cx.hosts[id];
    let is_first = !host.is_loaded;
    // The alerts of approvals that came during an outage went unheard.
    let missed = host.new_approvals().filter(|_| !is_first).last().map(|(session, approval)| Alert {
        kind: AlertKind::Waiting,
        session: Some(session.id),
        pane: None,
        name: session.name.clone(),
        text: format!("{} {}", approval.kind.wording(), text::one_line(&approval.summary, 200)),
    });
    if *reply == Reply::Begun {
        host.begin_with_staged()
    } else {
        host.take_staged()
    }
    if let Some(missed) = missed {
        push(cx, id, Update::Alert(missed));
    }
    if is_first {
        presence::report_absence(cx, id);
    }
}

pub fn reconnect(cx: &mut Context) {
    for id in Vec::from_iter(cx.hosts.all.iter().filter(|host| host.is_offline()).map(|host| host.id)) {
        watch_board(cx, id);
    }
}

pub fn take(cx: &mut Context, id: HostId, event: ConnectionEvent) {
    let is_current = id == cx.hosts.current;
    match event {
        _ if cx.hosts.get(id).is_none() => {}
        ConnectionEvent::Connected(arrival) => connected(cx, id, *arrival),
        ConnectionEvent::Offline(reason, recovery) => disconnected(cx, id, reason, recovery),
        ConnectionEvent::Frame(frame) => match frame {
            Frame::Reply { id: request, result } => {
                take_reply(cx, id, request, result.map_err(|refusal| refusal.to_string()))
            }
            Frame::Push(update) => push(cx, id, update),
            Frame::Stalled(Some(reason)) => {
                let news = format!("{}: {reason}", cx.hosts[id].name);
                cx.hosts[id].stall = Some(reason);
                if !is_current {
                    cx.complain(&news);
                }
                cx.effects.push(Effect::Alert(news));
            }
            Frame::Stalled(None) => recover_from_stall(cx, id),
            Frame::Lagged(Topic::Board) => watch_board(cx, id),
            Frame::Lagged(Topic::Events) if is_current => cx.update(|all: &mut Transcripts, _| all.expire()),
            Frame::Lagged(Topic::Events) | Frame::Closing(_) | Frame::Restarting => {}
        },
    }
}

fn push(cx: &mut Context, id: HostId, update: Update) {
    let is_current = id == cx.hosts.current;
    match update {
        Update::Alert(alert) => {
            cx.update(move |attention: &mut Attention, cx| attention.alert(cx, id, alert))
        }
        Update::Screen(change) if is_current => {
            cx.update(|panes: &mut PanesScreen, cx| panes.take_screen(change, cx))
        }
        Update::Folder(cwd) if is_current => {
            let guess = std::mem::replace(&mut cx.host_mut().login.cwd, cwd);
            cx.update(move |form: &mut Form, cx| form.follow_folder(&guess, cx));
        }
        Update::Desktop(desktop) if is_current => take_desktop(cx, *desktop),
        update => {
            // A card that has changed is painted anew.
            if matches!(&update, Update::Approval(one) if is_current && cx.board().approvals.contains_key(&one.id))
            {
                cx.painter.revision += 1;
            }
            if let Some(update) = cx.hosts[id].apply(update).filter(|_| is_current) {
                cx.notify(Notice::Pushed(update));
            }
            land::outcome::show_ended(cx, id);
        }
    }
}

/// Another cockpit or a script can move the focus, and what is being written must not go on in a shell.
fn take_desktop(cx: &mut Context, desktop: Desktop) {
    let is_writing = cx.view == View::PANES && cx.scope == Scope::Text && !cx.has_overlay;
    let panes = &mut cx.host_mut().panes;
    let before = panes.focused_id();
    panes.take(desktop);
    let is_moved = panes.focused_id() != before && !panes.is_arranging();
    if let Some(session) = cx.selected.session.filter(|_| is_writing && is_moved) {
        let field = Field::many_lines(&cx.composer().field.text());
        cx.composer().field.set_text("");
        Prompt::new("The focus was moved elsewhere", "Finish your message here.", field)
            .request(cx, move |cx, text| Ok(calls::message(cx, session, text)));
    }
}

fn connected(cx: &mut Context, id: HostId, Arrival { hello, login, interfaces, .. }: Arrival) {
    let host = &mut cx.hosts[id];
    let is_another = host.store.as_ref().is_some_and(|store| *store != hello.store);
    let gone = is_another.then(|| std::mem::replace(host, Host::new(id, host.name.clone())));
    (host.outage, host.stall, host.store, host.login) = (None, None, Some(hello.store), login);
    host.interfaces = if host.is_remote() { interfaces } else { cx.settings.interfaces.clone() };
    host.panes.desktop.revision = 0;
    if id == cx.hosts.current {
        cx.notify(Notice::Connected);
        if is_another {
            cx.notify(Notice::DatabaseChanged);
            forget_ids(cx);
        }
    }
    if let Some(mut gone) = gone {
        gone.composer.get_mut().forget_saved();
        offer_unsent_text(cx, gone, "It came back with another database.");
    }
    cx.recent.is_warned = false;
    watch_board(cx, id);
    drafts::save_refused(cx, id);
}

fn disconnected(cx: &mut Context, id: HostId, reason: String, recovery: Recovery) {
    let host = &mut cx.hosts[id];
    let (since, was_told) = match host.outage {
        Some(Outage::Lost { since, recovery, .. }) => (since, recovery != Recovery::Automatic),
        _ => (cx.now, false),
    };
    let news = host.not_connected(&reason);
    host.outage = Some(Outage::Lost { reason, recovery, since });
    host.panes.arranging.clear();
    if !was_told && id != cx.hosts.current && recovery == Recovery::WhenAsked {
        cx.complain(format!("{news} {} connects again.", cx.key(Command::Redraw)));
    } else if !was_told && id != cx.hosts.current && recovery == Recovery::AfterInstall {
        cx.complain(format!("{news} {} offers to do that.", cx.key(Command::Host)));
    }
}

/// What was refused while the disk was full is asked again.
fn recover_from_stall(cx: &mut Context, id: HostId) {
    cx.hosts[id].stall = None;
    if cx.hosts[id].awaits_board() {
        watch_board(cx, id);
    }
    if id == cx.hosts.current {
        cx.update(|all: &mut Transcripts, _| all.expire());
        cx.say("There is room on the disk again, and all work goes on.");
    }
    drafts::save_refused(cx, id);
}

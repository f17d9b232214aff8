//! Tells the daemons when the operator is here, and asks what happened when they were not.

use jiff::{SignedDuration, Timestamp};

use super::{
    context::{Context, RequestKind, View, call, requests, show_refusal},
    hosts::HostId,
};
use crate::{
    command::report,
    config::keys::Command,
    protocol::{Away, AwayOp, Reply, Request},
};

/// So long without a key is an absence.
const ABSENCE: SignedDuration = SignedDuration::from_mins(15);
/// The daemons are told of keys at most this often.
const HEARTBEAT: SignedDuration = SignedDuration::from_mins(1);
/// A cockpit that closes this soon after a key was closed by the operator, and not by a lost connection.
const QUIT_WINDOW: SignedDuration = SignedDuration::from_secs(1);

pub struct Presence {
    opened_at: Timestamp,
    sent_at: Option<Timestamp>,
}

impl Presence {
    pub fn new(opened_at: Timestamp) -> Self {
        Self { opened_at, sent_at: None }
    }

    pub fn note_key(&mut self, cx: &mut Context) {
        if self.sent_at.is_none_or(|at| cx.now.duration_since(at) >= HEARTBEAT) {
            if cx.now.duration_since(cx.recent.key_at.unwrap_or(self.opened_at)) >= ABSENCE {
                for host in cx.hosts.reachable() {
                    report_absence(cx, host);
                }
            }
            self.send_seen(cx);
        }
        cx.recent.key_at = Some(cx.now);
    }

    pub fn note_closing(&mut self, cx: &mut Context) {
        if cx.recent.key_at.is_some_and(|at| cx.now.duration_since(at) < QUIT_WINDOW) {
            self.send_seen(cx);
        }
    }

    fn send_seen(&mut self, cx: &mut Context) {
        self.sent_at = Some(cx.now);
        for host in cx.hosts.reachable() {
            requests::send(cx, host, Request::Away(AwayOp::Seen));
        }
    }
}

fn fetch(cx: &mut Context, host: HostId, since: Option<Timestamp>, then: fn(&mut Context, HostId, &Away)) {
    let op = AwayOp::Report { since, clears: false, environment: cx.hosts[host].login.environment.clone() };
    call!(Request::Away(op), Reply::Away(away) => *away).send_to(
        cx,
        host,
        RequestKind::Background,
        move |cx, result| match result {
            Ok(away) => {
                then(cx, host, &away);
                cx.hosts[host].away = Some(away);
            }
            Err(refusal) if host == cx.hosts.current => show_refusal(cx, host, refusal),
            Err(_) => {}
        },
    );
}

/// Fetches the report of the absence that has just ended, and points it out if it has news.
pub fn report_absence(cx: &mut Context, host: HostId) {
    fetch(cx, host, None, |cx, host, away| {
        if !away.has_news() || !cx.settings.opens_on_news || cx.view == View::AWAY || cx.toast.is_some() {
            return;
        }
        // The report opens by itself only if no key has been pressed yet.
        if cx.recent.key_at.is_none() && cx.view == View::SESSIONS {
            return cx.show(View::AWAY);
        }
        let host = &cx.hosts[host];
        let whose = if host.is_remote() { format!("{}: ", host.name) } else { String::new() };
        let key = if cx.view == View::PANES { cx.prefixed(Command::Away) } else { cx.key(Command::Away) };
        cx.say(format!("{whose}{}. Press {key} to see it.", report::away::headline(away)));
    });
}

/// Shows the last absence, as it stands now.
pub fn show_away_report(cx: &mut Context) {
    for host in cx.hosts.reachable() {
        let since = cx.hosts[host].away.as_ref().map(|away| away.since.unwrap_or_default());
        fetch(cx, host, since, |_, _, _| {});
    }
    cx.show(View::AWAY);
}

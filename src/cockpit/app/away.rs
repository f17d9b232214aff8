//! Notes when the operator is here, and shows what happened when they were not.

use jiff::{SignedDuration, Timestamp};

use super::{App, Focus, View, replies::Purpose};
use crate::{
    cockpit::link::HostId,
    command::report,
    config::keys::Command,
    protocol::{Away, AwayItem, AwayOp, Request},
};

/// So long without a key is an absence.
const ABSENCE: SignedDuration = SignedDuration::from_mins(15);
/// The daemons hear of keys no more often.
const SIGN_OF_LIFE: SignedDuration = SignedDuration::from_mins(1);
/// A cockpit that closes this soon after a key was closed by the operator, and not by a lost connection.
const GOODBYE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub struct Presence {
    key_at: Option<Timestamp>,
    told_at: Option<Timestamp>,
    /// The selected row of the report.
    pub place: usize,
}

/// Why a report was asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Return,
    Refresh,
}

impl App {
    pub(super) fn ask_for_news(&mut self, id: HostId, occasion: Occasion) {
        let Some(host) = self.fleet().hosts().into_iter().find(|host| host.id == id) else { return };
        let since = host
            .away
            .as_ref()
            .filter(|_| occasion == Occasion::Refresh)
            .map(|away| away.since.unwrap_or_default());
        let request = Request::Away(AwayOp::Report {
            since,
            clears: false,
            environment: host.login.environment.clone(),
        });
        self.ask_of(id, request, Purpose::Away(occasion));
    }

    fn reachable(&self) -> Vec<HostId> {
        self.fleet()
            .hosts()
            .into_iter()
            .filter(|host| host.is_loaded && !host.is_offline())
            .map(|host| host.id)
            .collect()
    }

    pub(super) fn note_key(&mut self) {
        let is_older = |at: Option<Timestamp>, span| at.is_none_or(|at| self.now.duration_since(at) >= span);
        let was_away = is_older(self.presence.key_at.or(Some(self.opened_at)), ABSENCE);
        if is_older(self.presence.told_at, SIGN_OF_LIFE) {
            self.reachable()
                .into_iter()
                .filter(|_| was_away)
                .for_each(|host| self.ask_for_news(host, Occasion::Return));
            self.show_presence();
        }
        self.presence.key_at = Some(self.now);
    }

    pub(super) fn take_leave(&mut self) {
        if self.presence.key_at.is_some_and(|at| self.now.duration_since(at) < GOODBYE) {
            self.show_presence();
        }
    }

    fn show_presence(&mut self) {
        self.presence.told_at = Some(self.now);
        for host in self.reachable() {
            self.ask_of(host, Request::Away(AwayOp::Seen), Purpose::Unseen);
        }
    }

    pub(super) fn take_news(&mut self, id: HostId, occasion: Occasion, away: Away) {
        let (is_news, headline) =
            (occasion == Occasion::Return && away.has_news(), report::away::headline(&away));
        let Some(host) = self.host_mut(id) else { return };
        host.away = Some(away);
        let whose = if host.is_remote() { format!("{}: ", host.name) } else { String::new() };
        if !is_news || !self.setting.opens_on_news || self.view == View::Away {
            return;
        }
        // It never takes the screen from under a hand.
        if self.presence.key_at.is_none() && self.view == View::Sessions && self.toast.is_none() {
            self.view = View::Away;
        } else if self.toast.is_none() {
            let key = if self.view == View::Panes {
                self.prefixed(Command::Away)
            } else {
                self.setting.keymap.label(Command::Away)
            };
            self.say(format!("{whose}{headline}. Press {key} to see it."));
        }
    }

    pub(super) fn show_news(&mut self) {
        self.reachable().into_iter().for_each(|host| self.ask_for_news(host, Occasion::Refresh));
        self.show(View::Away);
    }

    /// The selected row, whose host is in front.
    pub fn news_item(&self) -> Option<&AwayItem> {
        self.fleet()
            .news()
            .get(self.presence.place)
            .filter(|(host, _)| host.id == self.host.id)
            .map(|(_, item)| *item)
    }

    pub(super) fn select_news(&mut self, place: usize) {
        let all = self.fleet().news();
        let place = place.min(all.len().saturating_sub(1));
        let host = all.get(place).map(|(host, _)| host.id);
        self.presence.place = place;
        host.into_iter().for_each(|host| self.turn_to(host));
    }

    pub(super) fn open_news(&mut self) {
        let Some(AwayItem { session, approval, .. }) = self.news_item().cloned() else { return };
        let Some(session) = session else { return self.show(View::Schedules) };
        self.go_to_session(session);
        if let Some(approval) = approval.filter(|id| self.host.board.approvals.contains_key(id)) {
            (self.approval, self.focus) = (Some(approval), Focus::Card);
        }
    }
}

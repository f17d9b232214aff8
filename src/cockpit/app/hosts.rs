//! Brings a host to the front, and keeps up with those behind it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{
    App, Effect, Focus, View,
    away::Occasion,
    fleet::Fleet,
    host::{Host, Outage},
    replies::Purpose,
};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent, Layer},
        link::{HostId, LinkEvent, Recovery},
    },
    command::report,
    config::keys::Command,
    model::{Alert, AlertKind, Offer, text},
    protocol::{Arrival, Frame, Reply, Request, TerminalOp, Topic, Update},
};

impl App {
    pub fn fleet(&self) -> Fleet<'_> {
        Fleet(&self.host, &self.others)
    }

    pub(super) fn host_mut(&mut self, id: HostId) -> Option<&mut Host> {
        self.others.iter_mut().chain([&mut self.host]).find(|host| host.id == id)
    }

    /// The first of them is there from the start, and stays.
    pub fn set_hosts(&mut self, all: Vec<(HostId, String)>) {
        let is_kept = |id: HostId| all.iter().any(|(kept, _)| *kept == id);
        if !is_kept(self.host.id) {
            self.turn_to(all[0].0);
        }
        for gone in Vec::from_iter(self.others.extract_if(.., |host| !is_kept(host.id))) {
            self.rescue(&gone, "Its entry in hosts.toml has changed.");
        }
        for (id, name) in all {
            if self.host_mut(id).is_none() {
                let mut host = Host::new(id, name);
                host.board.set_filter(self.host.board.filter());
                self.others.push(host);
                self.watch_board(id);
            }
        }
    }

    fn rescue(&mut self, gone: &Host, cause: &str) {
        let text = gone.unsent_text();
        if !text.is_empty() {
            let field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
            let intro = format!("{cause} Confirm to copy what you wrote.");
            self.layers.push(Dialog::layer(format!("Not sent to {}", gone.name), intro, field, Intent::Copy));
            self.focus = Focus::List;
        }
    }

    pub(super) fn watch_board(&mut self, id: HostId) {
        let Some(host) = self.host_mut(id) else { return };
        host.stage();
        if !host.awaited.values().any(|purpose| matches!(purpose, Purpose::Board)) {
            self.ask_of(id, Request::WatchBoard, Purpose::Board);
        }
        if id == self.host.id {
            (self.log, self.rules.is_fresh, self.channels.is_fresh) = Default::default();
            self.profiles.forget();
            self.forget_memory();
            self.changes.expire();
        }
    }

    pub(super) fn reconnect(&mut self) {
        let offline = self.fleet().hosts().into_iter().filter(|host| host.is_offline());
        Vec::from_iter(offline.map(|host| host.id)).into_iter().for_each(|id| self.watch_board(id));
    }

    pub(super) fn link_event(&mut self, id: HostId, event: LinkEvent) {
        let (is_front, now) = (id == self.host.id, self.now);
        let Some(host) = self.host_mut(id) else { return };
        match event {
            LinkEvent::Connected(arrival) => self.connected(id, *arrival),
            LinkEvent::Offline(reason, recovery) => {
                let since = if let Some(Outage::Lost { since, .. }) = host.outage { since } else { now };
                let is_news =
                    !matches!(&host.outage, Some(Outage::Lost { recovery: Recovery::WhenAsked, .. }));
                let news = host.not_connected(&reason);
                host.outage = Some(Outage::Lost { reason, recovery, since });
                // The keys must not wait for it, nor land in a pane much later.
                host.awaited.retain(|_, purpose| !matches!(purpose, Purpose::Arranged));
                host.panes.held.clear();
                if is_news && !is_front && recovery == Recovery::WhenAsked {
                    self.complain(format!(
                        "{news} {} connects again.",
                        self.setting.keymap.label(Command::Redraw)
                    ));
                }
            }
            LinkEvent::Frame(Frame::Stalled(Some(reason))) => {
                let news = format!("{}: {reason}", host.name);
                host.stall = Some(reason);
                if !is_front {
                    self.complain(&news);
                }
                self.effects.push(Effect::Alert(news));
            }
            LinkEvent::Frame(Frame::Stalled(None)) => self.unstalled(id),
            LinkEvent::Frame(Frame::Lagged(Topic::Board)) => self.watch_board(id),
            LinkEvent::Frame(Frame::Lagged(Topic::Events)) if is_front => {
                (self.watched, self.host.panes.followed) = Default::default()
            }
            LinkEvent::Frame(Frame::Push(Update::Alert(alert))) => self.alert(id, alert),
            LinkEvent::Frame(Frame::Push(Update::Folder(cwd))) => self.settle_folder(id, cwd),
            LinkEvent::Frame(Frame::Push(update)) if is_front => self.push(update),
            LinkEvent::Frame(Frame::Push(update)) => host.apply(update),
            LinkEvent::Frame(Frame::Reply { id: request, result }) => {
                match (host.awaited.remove(&request), result) {
                    (Some(Purpose::Board), Ok(reply)) => self.take_board(id, &reply),
                    (Some(Purpose::Away(occasion)), Ok(Reply::Away(away))) => {
                        self.take_news(id, occasion, *away)
                    }
                    (Some(purpose), result) if is_front => self.reply(request, purpose, result),
                    (Some(purpose), result) => self.reply_from_behind(id, purpose, result),
                    (None, _) => {}
                }
            }
            LinkEvent::Frame(Frame::Lagged(Topic::Events) | Frame::Closing(_)) => {}
        }
    }

    fn connected(&mut self, id: HostId, Arrival { hello, login, interfaces, .. }: Arrival) {
        let own_interfaces = self.setting.interfaces.clone();
        let Some(host) = self.host_mut(id) else { return };
        let is_another = host.store.as_ref().is_some_and(|store| *store != hello.store);
        let gone = is_another.then(|| std::mem::replace(host, Host::new(id, host.name.clone())));
        (host.outage, host.stall, host.store, host.login) = (None, None, Some(hello.store), login);
        host.interfaces = if host.is_remote() { interfaces } else { own_interfaces };
        (host.streams_events, host.streams_decisions) = (false, false);
        (host.panes.watched, host.panes.followed, host.panes.desktop.revision) = Default::default();
        if id == self.host.id {
            if is_another {
                // The same ids now name other things.
                self.layers.retain(|layer| matches!(layer, Layer::Form(_) | Layer::Editor(_)));
                self.forget_selections();
            }
            self.watched = None;
            self.doubt_draft();
        }
        if let Some(mut gone) = gone {
            gone.composer.forget_saved();
            self.rescue(&gone, "It came back with another database.");
        }
        self.is_warned = false;
        self.watch_board(id);
        self.store_refused_drafts(id);
    }

    /// What was refused meanwhile is asked again.
    fn unstalled(&mut self, id: HostId) {
        let Some(host) = self.host_mut(id) else { return };
        host.stall = None;
        if host.awaits_board() {
            self.watch_board(id);
        }
        if id == self.host.id {
            (self.watched, self.host.panes.followed) = Default::default();
            self.say("There is room on the disk again, and all work goes on.");
        }
        self.store_refused_drafts(id);
    }

    fn store_refused_drafts(&mut self, id: HostId) {
        let unsaved = self.host_mut(id).map(|host| host.composer.take_refused()).unwrap_or_default();
        unsaved.into_iter().for_each(|(session, text)| self.store_draft(id, session, text));
    }

    /// A form that was opened before it was known follows.
    fn settle_folder(&mut self, id: HostId, cwd: PathBuf) {
        let Some(host) = self.host_mut(id) else { return };
        let guess = std::mem::replace(&mut host.login.cwd, cwd);
        if let Some(Layer::Form(form)) = self.layers.first_mut()
            && id == self.host.id
            && (form.cwd() == guess || form.folder.is_empty())
        {
            form.move_to(&self.host.login);
            self.fetch_agents();
        }
    }

    fn take_board(&mut self, id: HostId, reply: &Reply) {
        let Some(host) = self.host_mut(id) else { return };
        // Their own alerts went unheard.
        let missed =
            host.new_approvals().filter(|_| host.is_loaded).last().map(|(session, approval)| Alert {
                kind: AlertKind::Waiting,
                session: Some(session.id),
                name: session.name.clone(),
                text: format!("{} {}", approval.kind.wording(), text::one_line(&approval.summary, 200)),
            });
        let is_first = !host.is_loaded;
        if *reply == Reply::Begun {
            host.begin_with_staged()
        } else {
            host.take_staged()
        }
        missed.into_iter().for_each(|alert| self.alert(id, alert));
        if is_first {
            self.ask_for_news(id, Occasion::Return);
        }
        if id == self.host.id && self.host.board.sessions.is_empty() {
            self.ask(self.inspection(self.host.login.cwd.clone()), Purpose::Welcome);
        }
    }

    /// It opens nothing, since whatever is open belongs to the host in front.
    fn reply_from_behind(&mut self, id: HostId, purpose: Purpose, result: Result<Reply, String>) {
        let Some(host) = self.host_mut(id) else { return };
        let (name, is_a_wish) = (host.name.clone(), purpose.is_a_wish());
        match (purpose, &result) {
            (Purpose::Sent(session, draft), Err(_)) => host.composer.give_back(session, draft),
            (Purpose::Draft(session), Err(_)) => host.composer.not_saved(session),
            (Purpose::Comments(session), Ok(_)) => drop(host.comments.remove(&session)),
            (Purpose::Correction, Ok(Reply::Submitted(submitted))) => host.corrections.push(submitted.into()),
            (Purpose::Proposal(asked), Ok(reply)) if asked.confirmed(reply).is_some() => {}
            (Purpose::Proposal(_), Ok(reply))
            | (Purpose::Toast | Purpose::Layer, Ok(reply @ (Reply::Done(_) | Reply::Submitted(_)))) => {
                self.say(format!("{name}: {}", report::reply(reply, None)))
            }
            _ => {}
        }
        if let (Err(refusal), true) = (result, is_a_wish) {
            self.complain(format!("{name}: {refusal}"));
        }
    }

    /// Only while no layer holds an id.
    pub(super) fn turn_to(&mut self, id: HostId) {
        let Some(place) = self.others.iter().position(|host| host.id == id) else { return };
        self.save_draft();
        self.stop_events();
        self.stream_decisions(false);
        if !std::mem::take(&mut self.host.panes.watched).0.is_empty() && !self.host.is_offline() {
            let none = TerminalOp::Watch { panes: Vec::new(), palette: None, has_typed: false };
            self.ask(Request::Terminal(none), Purpose::Terminal);
        }
        let (old, new) = (&mut self.host, &mut self.others[place]);
        old.awaited.retain(|_, purpose| {
            purpose.is_a_wish() || matches!(purpose, Purpose::Board | Purpose::Draft(_) | Purpose::Away(_))
        });
        old.composer.switch(None);
        old.left_at = self.session;
        new.panes.take_over_from(&mut old.panes);
        std::mem::swap(old, new);
        self.forget_selections();
        self.session = self.host.left_at;
    }

    /// From the host that a command on the `:` line has named.
    pub(super) fn turn_back(&mut self) {
        if let Some(origin) = self.line_origin.take() {
            self.turn_to(origin);
            self.is_host_chosen = true;
        }
    }

    pub(super) fn open_hosts(&mut self) {
        if self.others.is_empty() {
            return self.say(match self.host.is_remote() {
                true => "Without --host, the cockpit shows all saved hosts.",
                false => "No host is saved. Run `pilothouse host add NAME` in a shell.",
            });
        }
        let offer = |host: &Host| {
            let state = match &host.outage {
                None => text::plural(host.board.sessions.len(), "session"),
                Some(Outage::Connecting) => "connecting".to_owned(),
                Some(Outage::Lost { reason, .. }) => reason.clone(),
            };
            Offer::new(&host.name, &state)
        };
        // The next one first, so that confirming goes round.
        let mut hosts = self.fleet().hosts();
        hosts.sort_by_key(|host| host.id <= self.host.id);
        let field = Field::new(Shape::OneLine, Source::Choices(hosts.into_iter().map(offer).collect()));
        let intro = "Panes, memory, profiles, rules, search and new sessions are those of this host.";
        self.layers.push(Dialog::layer("Go to a host", intro, field, Intent::Host));
    }

    pub(super) fn host_named(&self, name: &str) -> Result<HostId> {
        let found = self.fleet().hosts().into_iter().find(|host| host.name == name);
        Ok(found.with_context(|| format!("This cockpit has no host {name:?}."))?.id)
    }

    pub(super) fn choose_host(&mut self, id: HostId) {
        self.turn_to(id);
        self.is_host_chosen = true;
        let view = match self.view {
            // These would go straight back to their selection's host.
            View::Review | View::Approvals | View::Queue | View::Schedules | View::Away => View::Sessions,
            own => own,
        };
        (self.view, self.focus) = (View::Sessions, Focus::List);
        self.keep_selections_valid();
        self.show(view);
    }

    /// Over a link, only what is on screen is streamed.
    pub(super) fn stop_events(&mut self) {
        if std::mem::take(&mut self.host.streams_events) && !self.host.is_offline() {
            self.host
                .awaited
                .retain(|_, purpose| !matches!(purpose, Purpose::Transcript(_) | Purpose::Transcripts));
            self.ask(Request::WatchSessions(Vec::new()), Purpose::Unseen);
        }
        (self.watched, self.host.panes.followed) = Default::default();
    }

    pub(super) fn stream_decisions(&mut self, are_shown: bool) {
        if std::mem::replace(&mut self.host.streams_decisions, are_shown) != are_shown
            && !self.host.is_offline()
        {
            self.ask(Request::WatchDecisions(are_shown), Purpose::Unseen);
        }
    }
}

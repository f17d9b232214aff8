//! Makes requests, and decides after each input what the screen needs fetched or watched.

use std::path::PathBuf;

use super::{App, Effect, View, replies::Purpose};
use crate::{
    client,
    cockpit::{link::HostId, transcript::Transcript},
    protocol::{Listing, Request, Submission, Target},
};

impl App {
    pub(super) fn ask_of(&mut self, host: HostId, request: Request, purpose: Purpose) -> u64 {
        self.last_request += 1;
        let id = self.last_request;
        if let Some(host) = self.host_mut(host) {
            host.awaited.insert(id, purpose);
        }
        self.effects.push(Effect::Send(host, Box::new(client::envelope(id, request))));
        id
    }

    pub(super) fn ask(&mut self, request: Request, purpose: Purpose) -> u64 {
        self.host.streams_events |= matches!(purpose, Purpose::Transcript(_) | Purpose::Transcripts);
        self.ask_of(self.host.id, request, purpose)
    }

    /// Makes a request whose effect shows by itself.
    pub(super) fn quietly(&mut self, request: Request) {
        self.ask(request, Purpose::Quiet);
    }

    /// Makes a request, and shows what comes of it.
    pub(super) fn tell(&mut self, request: Request) {
        self.ask(request, Purpose::Toast);
    }

    pub(super) fn awaits(&self, is_it: impl FnMut(&Purpose) -> bool) -> bool {
        self.host.awaited.values().any(is_it)
    }

    pub(super) fn submission(&self, target: Target, text: Option<String>, images: Vec<PathBuf>) -> Request {
        let (images, environment) =
            (images.into_iter().map(Into::into).collect(), self.host.login.environment.clone());
        Request::Submit(Submission { target, text, images, options: Box::default(), environment })
    }

    pub(super) fn inspection(&self, cwd: std::path::PathBuf) -> Request {
        Request::Inspect { cwd, environment: self.host.login.environment.clone() }
    }

    /// One request of each kind is out at a time, so a held key costs no more than a single press.
    pub(super) fn follow_selection(&mut self) {
        if self.host.composer.session() != self.session {
            self.save_draft();
            self.host.composer.switch(self.session.and_then(|id| self.host.board.sessions.get(&id)));
            let known = self.session.and_then(|session| self.host.panes.transcripts.remove(&session));
            let new = known.or_else(|| {
                self.selected().map(|session| Transcript::new(session.id, session.workspace.clone()))
            });
            let old = std::mem::replace(&mut self.transcript, new)
                .filter(|old| self.host.panes.followed.contains(&old.session));
            self.host.panes.transcripts.extend(old.map(|old| (old.session, old)));
            self.watched = None;
        }
        self.fetch_changes();
        if self.host.is_offline() {
            return;
        }
        self.fetch_hits();
        self.fetch_hit();
        self.stream_decisions(self.view == View::Log);
        self.fetch_standing();
        self.fetch_profiles();
        self.fetch_memory();
        self.fetch_channels();
        self.fetch_versions();
        self.fetch_context();
        self.follow_editor();
        self.open_correction();
        self.watch_panes();
        let shows_events = match self.view {
            View::Sessions | View::Approvals => self.session.is_some(),
            _ => !self.host.panes.followed.is_empty(),
        };
        if self.host.is_remote() && !shows_events {
            self.stop_events();
        } else if self.view == View::Panes {
            self.watched = self.session.filter(|session| self.host.panes.followed.contains(session));
        } else if let Some(session) = self.session
            && self.watched != self.session
            && !self.awaits(|purpose| matches!(purpose, Purpose::Transcript(_)))
        {
            self.ask(Request::WatchEvents(Some(session.into())), Purpose::Transcript(session));
        }
        if !self.awaits(|purpose| matches!(purpose, Purpose::Offers(_)))
            && let Some(wanted) = self.field().and_then(|field| field.wanted())
        {
            self.ask(Request::Complete(wanted.clone()), Purpose::Offers(wanted));
        }
    }

    pub(super) fn fetch_older(&mut self) {
        if !self.host.is_offline()
            && !self.awaits(|purpose| matches!(purpose, Purpose::Older(..)))
            && let Some(transcript) = self
                .transcript
                .as_mut()
                .filter(|_| matches!(self.view, View::Sessions | View::Approvals | View::Panes))
            && let Some(before) = transcript.older
            && transcript.view(&self.painter).nears_start()
        {
            let session = transcript.session;
            self.ask(Request::History { session, before }, Purpose::Older(session, before));
        }
    }

    /// Fills in what lies between a hit and the end as the view comes near it, or skips to the end.
    pub(super) fn fetch_newer(&mut self) {
        let is_out = self.host.is_offline()
            || self.refused_gap == self.session
            || self.awaits(|purpose| matches!(purpose, Purpose::Newer(..) | Purpose::Transcript(_)));
        let Some(transcript) = self.transcript.as_mut().filter(|_| !is_out) else { return };
        let (session, Some(after)) = (transcript.session, transcript.newer) else { return };
        if transcript.is_following() {
            self.ask(Request::WatchEvents(Some(session.into())), Purpose::Transcript(session));
        } else if transcript.view(&self.painter).nears_end() {
            self.ask(
                Request::List { listing: Listing::Events(Some(session.into())), after: after.0 },
                Purpose::Newer(session, after),
            );
        }
    }
}

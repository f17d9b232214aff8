//! Keeps the transcripts of the selected session and of the panes up to date, and pages through them.

use std::cell::RefCell;

use super::{
    context::{Call, Context, Focus, Notice, Subscription, View, accepted, call},
    drafts,
    hosts::Pending,
    widgets::Transcript,
};
use crate::{
    model::{Event, Seq, SessionId, search},
    protocol::{self, Hit, Listing, Page, Reply, Request, Update},
};

#[derive(Default)]
pub struct Transcripts {
    subscription: Subscription,
    /// The selected session, once the daemon is known to push its events.
    watched: Option<SessionId>,
    /// The sessions of the panes, whose events the daemon was last asked to push.
    followed: Vec<SessionId>,
    one: Pending<SessionId, protocol::Transcript>,
    several: Pending<(), Vec<protocol::Transcript>>,
    older: Pending<(SessionId, Seq), Page<Event>>,
    newer: Pending<(SessionId, Seq), Page<Event>>,
    /// A request for newer events was refused, and is not repeated until the next key.
    pub is_refused: bool,
}

impl Transcripts {
    /// Pushes were lost, so all is asked for anew.
    pub fn expire(&mut self) {
        (self.watched, self.followed) = Default::default();
    }

    fn stop(&mut self, cx: &mut Context) {
        self.subscription.stop(cx, Request::WatchSessions(Vec::new()));
        (self.watched, self.followed, self.one, self.several) = Default::default();
    }

    pub fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::Shown { .. } | Notice::Closing => drafts::save(cx),
            Notice::HostChanged => self.stop(cx),
            Notice::Connected => (self.watched, self.followed, self.subscription) = Default::default(),
            Notice::Pushed(Update::Event(event)) if let Some(transcript) = self.live(cx, event.session) => {
                transcript.push(event.clone());
                cx.painter.highlights.make_room();
            }
            Notice::Pushed(Update::Delta(session, delta))
                if let Some(transcript) = self.live(cx, *session) =>
            {
                transcript.extend(delta)
            }
            Notice::Pushed(Update::TranscriptCleared(session))
                if let Some(transcript) = self.live(cx, *session) =>
            {
                transcript.clear()
            }
            Notice::Pushed(Update::Draft(session, text)) => cx.composer().load(*session, text),
            _ => {}
        }
    }

    /// The session's transcript, if it is watched and so may take pushes.
    fn live<'a>(&self, cx: &'a mut Context, session: SessionId) -> Option<&'a mut Transcript> {
        kept(cx, session).filter(|_| self.watched == Some(session) || self.followed.contains(&session))
    }

    pub fn fetch(&mut self, cx: &mut Context) {
        let selected = cx.selected.session;
        if cx.composer().session() != selected {
            drafts::save(cx);
            let session = cx.session().cloned();
            cx.composer().switch(session.as_ref());
            self.watched = None;
        }
        let in_panes = if cx.view == View::PANES { cx.host().panes.sessions() } else { Vec::new() };
        cx.transcripts.retain(|id, _| Some(*id) == selected || in_panes.contains(id));
        for id in in_panes.iter().chain(&selected) {
            if let Some(session) = cx.hosts[cx.hosts.current].board.sessions.get(id) {
                cx.transcripts
                    .entry(*id)
                    .or_insert_with(|| Transcript::new(*id, session.workspace.clone()).into());
            }
        }
        self.take_replies(cx);
        if !cx.host().is_offline() {
            self.go_to_hit(cx);
            self.watch(cx, in_panes);
        }
    }

    fn take_replies(&mut self, cx: &mut Context) {
        let mut loaded = self.several.take().and_then(|((), all)| accepted(cx, all)).unwrap_or_default();
        if let Some((session, result)) = self.one.take() {
            // A refusal counts as an answer, or it would be asked for again at once.
            (self.watched, self.is_refused) = (Some(session), result.is_err());
            loaded.extend(accepted(cx, result));
        }
        for loaded in loaded {
            cx.painter.highlights.make_room();
            cx.composer().load(loaded.session, &loaded.draft);
            if let Some(transcript) = kept(cx, loaded.session) {
                transcript.load(loaded);
            }
        }
        if let Some(((session, before), result)) = self.older.take()
            && let page = accepted(cx, result)
            && let Some(transcript) = kept(cx, session)
            && transcript.older.take_if(|older| *older == before).is_some()
            && let Some(page) = page
        {
            transcript.prepend(page);
        }
        if let Some(((session, after), result)) = self.newer.take() {
            // The gap stays after a refusal, or what is pushed would follow on from the wrong place.
            self.is_refused = result.is_err();
            if let Some(page) = accepted(cx, result)
                && let Some(transcript) =
                    kept(cx, session).filter(|transcript| transcript.newer == Some(after))
            {
                transcript.append(page);
            }
        }
    }

    fn watch(&mut self, cx: &mut Context, in_panes: Vec<SessionId>) {
        let selected = cx.selected.session;
        if self.followed != in_panes {
            (self.followed, self.watched) = (in_panes.clone(), None);
            if !in_panes.is_empty() {
                self.subscription.start(cx);
                self.several =
                    call!(Request::WatchSessions(in_panes), Reply::Transcripts(all) => all).fetch(cx, ());
            }
        }
        let shows_selected = matches!(cx.view, View::SESSIONS | View::APPROVALS) && selected.is_some();
        if cx.host().is_remote() && !shows_selected && self.followed.is_empty() {
            self.stop(cx);
        } else if cx.view == View::PANES {
            self.watched = selected.filter(|session| self.followed.contains(session));
        } else if let Some(session) = selected.filter(|_| self.watched != selected && !self.one.is_waiting())
        {
            self.watch_one(cx, session);
        }
    }

    fn watch_one(&mut self, cx: &mut Context, session: SessionId) {
        self.subscription.start(cx);
        self.one = call!(Request::WatchEvents(Some(session.into())), Reply::Transcript(one) => one)
            .fetch(cx, session);
    }

    /// Once a hit's transcript is there, it is replaced with the part that ends at the hit.
    fn go_to_hit(&self, cx: &mut Context) {
        let shown = cx.selected.session.filter(|session| self.watched == Some(*session));
        let is_there = |(hit, _): &mut (Hit, String)| shown == Some(hit.session);
        let Some((Hit { session, seq, .. }, words)) = cx.selected.hit.take_if(is_there) else { return };
        cx.focus = Focus::Transcript;
        history(session, Seq(seq.0 + 1)).then(cx, move |cx, page| {
            if let Some((transcript, painter)) = cx.transcript().filter(|(shown, _)| shown.session == session)
            {
                let query = search::Query::parse(&words);
                transcript.load_up_to(seq, page);
                transcript.view(painter).reveal_line(|line| !query.marks(line).is_empty());
            }
        });
    }

    /// After a frame, fetches what the view has come near: older events, or those between a hit and the end.
    pub fn page(&mut self, cx: &mut Context) {
        let is_online = !cx.host().is_offline();
        let may_go_back =
            matches!(cx.view, View::SESSIONS | View::APPROVALS | View::PANES) && !self.older.is_waiting();
        let may_go_on = !self.is_refused && !self.newer.is_waiting() && !self.one.is_waiting();
        let Some((transcript, painter)) = cx.transcript().filter(|_| is_online) else { return };
        let session = transcript.session;
        let is_following = transcript.is_following();
        let older = transcript.older.filter(|_| may_go_back && transcript.view(painter).nears_start());
        let newer =
            transcript.newer.filter(|_| may_go_on && (is_following || transcript.view(painter).nears_end()));
        if let Some(before) = older {
            self.older = history(session, before).fetch(cx, (session, before));
        }
        match newer {
            Some(_) if is_following => self.watch_one(cx, session),
            Some(after) => {
                let request =
                    Request::List { listing: Listing::Events(Some(session.into())), after: after.0 };
                self.newer = call!(request, Reply::Events(page) => page).fetch(cx, (session, after));
            }
            None => {}
        }
    }
}

fn kept(cx: &mut Context, session: SessionId) -> Option<&mut Transcript> {
    cx.transcripts.get_mut(&session).map(RefCell::get_mut)
}

fn history(session: SessionId, before: Seq) -> Call<Page<Event>> {
    call!(Request::History { session, before }, Reply::Events(page) => page)
}

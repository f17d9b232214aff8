//! Searches all transcripts, and jumps to a hit.

use super::{App, Focus, View, replies::Purpose};
use crate::{
    cockpit::layer::Layer,
    model::Seq,
    protocol::{HistoryOp, Hit, Reply, Request},
};

const MOST_HITS: u32 = 100;

impl App {
    /// One search is out at a time, so typing fast costs no more than typing slowly.
    pub(super) fn fetch_hits(&mut self) {
        let is_out = self.awaits(|purpose| matches!(purpose, Purpose::Search(_)));
        let Some(Layer::Search(search)) = self.layers.last_mut().filter(|_| !is_out) else { return };
        match search.query() {
            query if query == search.answered => {}
            query if query.is_empty() => search.take(query, Ok(Default::default())),
            query => {
                let op = HistoryOp::Search { query: query.clone(), session: None, limit: MOST_HITS };
                self.ask(Request::Past(op), Purpose::Search(query));
            }
        }
    }

    pub(super) fn take_hits(&mut self, query: String, result: Result<Reply, String>) {
        if let Some(Layer::Search(search)) = self.layers.last_mut() {
            search.take(
                query,
                result.map(|reply| if let Reply::Found(found) = reply { found } else { Default::default() }),
            );
        }
    }

    pub(super) fn go_to_hit(&mut self) {
        let Some(Layer::Search(search)) = self.layers.last() else { return };
        let Some(Hit { session, seq, name, .. }) =
            search.found.as_ref().ok().and_then(|found| found.hits.get(search.chosen).cloned())
        else {
            return;
        };
        if let Some(Layer::Search(search)) = self.layers.pop() {
            self.last_search = Some(search);
        }
        if !self.host.board.sessions.contains_key(&session) {
            self.unarchive(session, name);
        }
        self.show(View::Sessions);
        (self.arriving, self.jump) = (Some(session), Some((session, seq)));
    }

    /// Once its transcript is there, it is replaced with the part that ends at the hit.
    pub(super) fn fetch_hit(&mut self) {
        if let Some((session, seq)) = self.jump.take_if(|(session, _)| self.watched == Some(*session)) {
            self.focus = Focus::Transcript;
            self.ask(Request::History { session, before: Seq(seq.0 + 1) }, Purpose::Hit(session, seq));
        }
    }
}

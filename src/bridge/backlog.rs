//! Holds back the sessions and tasks after a board's first screenful, so that later updates go ahead of them.

use std::collections::VecDeque;

use crate::protocol::Update;

/// Session and task updates, followed by `Update::CaughtUp`.
#[derive(Default)]
pub struct Backlog {
    held: VecDeque<Update>,
    /// `CaughtUp` has not come yet. The daemon sends no other board update before it.
    is_filling: bool,
}

impl Backlog {
    pub fn filling() -> Self {
        Self { held: VecDeque::new(), is_filling: true }
    }

    /// Gives what has to be sent now.
    pub fn pass(&mut self, update: Update) -> Vec<Update> {
        if self.is_filling && matches!(update, Update::Session(_) | Update::Task(_) | Update::CaughtUp) {
            self.is_filling = update != Update::CaughtUp;
            self.held.push_back(update);
            return Vec::new();
        }
        let mut due = self.make_way(&update);
        due.push(update);
        due
    }

    /// Drops the held updates that `news` outdates, and gives the sessions that the client needs before it.
    fn make_way(&mut self, news: &Update) -> Vec<Update> {
        self.held.retain(|held| match (held, news) {
            (Update::Session(old), Update::Session(new)) => old.id != new.id,
            (Update::Session(old), Update::SessionRemoved(removed)) => old.id != *removed,
            (Update::Task(old), Update::Task(new)) => old.id != new.id,
            _ => true,
        });
        let take = |wanted| {
            let place =
                self.held.iter().position(|held| matches!(held, Update::Session(old) if old.id == wanted));
            self.held.remove(place?)
        };
        news.rests_on().into_iter().filter_map(take).collect()
    }

    pub fn take(&mut self, most: usize) -> impl Iterator<Item = Update> {
        self.held.drain(..most.min(self.held.len()))
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

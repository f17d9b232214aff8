//! Holds back most of a board, so that its first screenful and all later news go ahead of it.

use std::collections::{HashSet, VecDeque};

use crate::{model::SessionId, protocol::Update};

/// Of the sessions, which come with the most pressing first, and of their open tasks.
const SCREENFUL: usize = 24;

/// Sessions and tasks, and last the word that there are no more.
#[derive(Default)]
pub struct Backlog(VecDeque<Update>);

/// The sessions that a cockpit must know to make sense of it.
fn rests_on(update: &Update) -> Vec<SessionId> {
    match update {
        Update::Task(task) => vec![task.session],
        Update::Approval(approval) => vec![approval.session],
        Update::Team(team) => team.members.iter().map(|member| member.session).collect(),
        Update::Desktop(desktop) => {
            desktop.panes.values().filter_map(|pane| pane.content.session()).collect()
        }
        _ => Vec::new(),
    }
}

impl Backlog {
    /// Gives what goes first.
    pub fn split(snapshot: Vec<Update>) -> (Vec<Update>, Self) {
        let session =
            |update: &Update| if let Update::Session(session) = update { Some(session.id) } else { None };
        let mut shown: HashSet<_> = snapshot.iter().filter_map(session).take(SCREENFUL).collect();
        shown.extend(snapshot.iter().filter(|update| !matches!(update, Update::Task(_))).flat_map(rests_on));
        let mut tasks = 0..SCREENFUL;
        let (first, mut rest): (Vec<_>, Vec<_>) = snapshot.into_iter().partition(|update| match update {
            Update::Session(session) => shown.contains(&session.id),
            Update::Task(task) => {
                !task.state.has_ended() && shown.contains(&task.session) && tasks.next().is_some()
            }
            _ => true,
        });
        rest.push(Update::CaughtUp);
        (first, Self(rest.into()))
    }

    /// Forgets what `news` outdates, and gives what has to go before it.
    pub fn make_way(&mut self, news: &Update) -> Vec<Update> {
        self.0.retain(|held| match (held, news) {
            (Update::Session(old), Update::Session(new)) => old.id != new.id,
            (Update::Session(old), Update::SessionRemoved(removed)) => old.id != *removed,
            (Update::Task(old), Update::Task(new)) => old.id != new.id,
            _ => true,
        });
        let take = |wanted| {
            let place =
                self.0.iter().position(|held| matches!(held, Update::Session(old) if old.id == wanted));
            self.0.remove(place?)
        };
        rests_on(news).into_iter().filter_map(take).collect()
    }

    pub fn take(&mut self, most: usize) -> impl Iterator<Item = Update> {
        self.0.drain(..most.min(self.0.len()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

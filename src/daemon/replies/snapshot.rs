//! Splits a board, so that a cockpit can draw its first screenful before the rest has come.

use std::collections::HashSet;

use crate::protocol::Update;

/// How many sessions, the most pressing first, and how many of their open tasks go ahead of the rest.
const SCREENFUL: usize = 24;

pub struct Snapshot {
    pub first: Vec<Update>,
    /// Sessions and tasks, and last the word that there are no more.
    pub rest: Vec<Update>,
}

impl Snapshot {
    pub fn split(mut all: Vec<Update>) -> Self {
        let session =
            |update: &Update| if let Update::Session(session) = update { Some(session.id) } else { None };
        let mut shown: HashSet<_> = all.iter().filter_map(session).take(SCREENFUL).collect();
        shown.extend(
            all.iter().filter(|update| !matches!(update, Update::Task(_))).flat_map(Update::rests_on),
        );
        let mut tasks = 0..SCREENFUL;
        let first = Vec::from_iter(all.extract_if(.., |update| match update {
            Update::Session(session) => shown.contains(&session.id),
            Update::Task(task) => {
                !task.state.has_ended() && shown.contains(&task.session) && tasks.next().is_some()
            }
            _ => true,
        }));
        all.push(Update::CaughtUp);
        Self { first, rest: all }
    }
}

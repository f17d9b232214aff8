//! The lists of all hosts, merged.

use super::Host;
use crate::{
    cockpit::{board::Board, tasks::Tasks},
    model::{Approval, Session, TaskId},
    protocol::{AwayItem, Schedule},
};

/// The host in front and the others, as one.
#[derive(Clone, Copy)]
pub struct Fleet<'a>(pub &'a Host, pub &'a [Host]);

impl<'a> Fleet<'a> {
    pub fn hosts(self) -> Vec<&'a Host> {
        let mut all = Vec::from_iter(self.1.iter().chain([self.0]));
        all.sort_by_key(|host| host.id);
        all
    }

    /// Whether things need their host's name.
    pub fn is_several(self) -> bool {
        !self.1.is_empty()
    }

    fn merged<T: 'a, K: Ord, I: Iterator<Item = &'a T>>(
        self,
        of: impl Fn(&'a Board) -> I,
        order: impl Fn(&T) -> K,
    ) -> Vec<(&'a Host, &'a T)> {
        let each = |host: &'a Host| of(&host.board).map(move |item| (host, item));
        let mut all = Vec::from_iter(self.hosts().into_iter().flat_map(each));
        if self.is_several() {
            all.sort_by_key(|(_, item)| order(item));
        }
        all
    }

    /// Those that pass the filter; who needs the operator comes first.
    pub fn sessions(self) -> Vec<(&'a Host, &'a Session)> {
        self.merged(
            |board| board.session_order().iter().map(|id| &board.sessions[id]),
            Session::attention_order,
        )
    }

    /// Oldest first.
    pub fn approvals(self) -> Vec<(&'a Host, &'a Approval)> {
        self.merged(|board| board.approvals.values(), |approval| approval.at)
    }

    fn of_each<I: Iterator<Item = TaskId>>(
        self,
        of: fn(&'a Tasks) -> I,
    ) -> impl Iterator<Item = (&'a Host, TaskId)> {
        self.hosts().into_iter().flat_map(move |host| of(&host.board.tasks).map(move |task| (host, task)))
    }

    pub fn queued(self) -> impl Iterator<Item = (&'a Host, TaskId)> {
        self.of_each(Tasks::queued)
    }

    /// Running, then queued, then ended. Each host has a queue of its own.
    pub fn tasks(self) -> impl Iterator<Item = (&'a Host, TaskId)> {
        self.of_each(Tasks::running).chain(self.queued()).chain(self.of_each(Tasks::ended))
    }

    /// Oldest first, so that no row moves under the selection.
    pub fn schedules(self) -> Vec<(&'a Host, &'a Schedule)> {
        self.merged(|board| board.schedules.values(), |schedule| schedule.created_at)
    }

    /// The rows of all reports of an absence.
    pub fn news(self) -> Vec<(&'a Host, &'a AwayItem)> {
        let each =
            |host: &'a Host| host.away.iter().flat_map(|away| &away.items).map(move |item| (host, item));
        let mut all = Vec::from_iter(self.hosts().into_iter().flat_map(each));
        all.sort_by_key(|(_, item)| (item.kind, item.at));
        all
    }

    pub fn count(self, of: impl Fn(&Board) -> usize) -> usize {
        self.1.iter().chain([self.0]).map(|host| of(&host.board)).sum()
    }
}

//! The machines that the cockpit shows, and their lists merged.
//!
//! An id means something only on its own host, so each row of a merged list comes with its host.

mod board;
mod composer;
mod connection;
mod host;
pub mod outline;
mod panes;
mod pending;
mod tasks;

use anyhow::{Context as _, Result};

pub use self::{
    board::Board,
    composer::Composer,
    connection::{ConnectionEvent, Connections, HostId, Recovery},
    host::{Host, Outage},
    outline::{Outline, SessionKey},
    panes::Panes,
    pending::Pending,
};
use crate::{
    model::{Approval, Session, TaskId, text},
    protocol::{AwayItem, Schedule},
};

/// The most columns of a host's name before a session's.
const LABEL: usize = 10;

pub struct Hosts {
    /// In the order of their ids.
    pub all: Vec<Host>,
    /// The host of whatever is selected or open.
    pub current: HostId,
    pub outline: Outline,
}

impl Hosts {
    pub fn get(&self, id: HostId) -> Option<&Host> {
        self.all.iter().find(|host| host.id == id)
    }

    pub fn named(&self, name: &str) -> Result<HostId> {
        let found = self.all.iter().find(|host| host.name == name);
        Ok(found.with_context(|| format!("This cockpit has no host {name:?}."))?.id)
    }

    pub fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    pub fn is_any_loaded(&self) -> bool {
        self.all.iter().any(|host| host.is_loaded)
    }

    pub fn reachable(&self) -> Vec<HostId> {
        self.all.iter().filter(|host| host.is_loaded && !host.is_offline()).map(|host| host.id).collect()
    }

    /// `host:`, to stand before a name in a list of several hosts.
    pub fn label(&self, host: &Host) -> String {
        match self.are_several() && host.is_remote() {
            true => format!("{}:", text::truncate(&host.name, LABEL)),
            false => String::new(),
        }
    }

    fn each<'a, I: IntoIterator>(
        &'a self,
        of: impl Fn(&'a Host) -> I,
    ) -> impl Iterator<Item = (&'a Host, I::Item)> {
        self.all.iter().flat_map(move |host| of(host).into_iter().map(move |item| (host, item)))
    }

    fn merged<'a, T, K: Ord, I: Iterator<Item = &'a T>>(
        &'a self,
        of: impl Fn(&'a Board) -> I,
        order: impl Fn(&T) -> K,
    ) -> Vec<(&'a Host, &'a T)> {
        let mut all = Vec::from_iter(self.each(|host| of(&host.board)));
        if self.are_several() {
            all.sort_by_key(|(_, item)| order(item));
        }
        all
    }

    /// The sessions that pass the filter; who needs the operator comes first.
    pub fn sessions(&self) -> Vec<(&Host, &Session)> {
        self.merged(Board::listed_sessions, Session::attention_order)
    }

    pub fn session(&self, (host, id): SessionKey) -> Option<(&Host, &Session)> {
        let host = self.get(host)?;
        Some((host, host.board.sessions.get(&id)?))
    }

    /// Oldest first.
    pub fn approvals(&self) -> Vec<(&Host, &Approval)> {
        self.merged(|board| board.approvals.values(), |approval| approval.at)
    }

    pub fn queued(&self) -> impl Iterator<Item = (&Host, TaskId)> {
        self.each(|host| host.board.tasks.queued())
    }

    /// Running, then queued, then ended. Each host has a queue of its own.
    pub fn tasks(&self) -> impl Iterator<Item = (&Host, TaskId)> {
        let running = self.each(|host| host.board.tasks.running());
        running.chain(self.queued()).chain(self.each(|host| host.board.tasks.ended()))
    }

    /// Oldest first, so that no row moves under the selection.
    pub fn schedules(&self) -> Vec<(&Host, &Schedule)> {
        self.merged(|board| board.schedules.values(), |schedule| schedule.created_at)
    }

    /// The rows of all reports of an absence.
    pub fn away_items(&self) -> Vec<(&Host, &AwayItem)> {
        let mut all = Vec::from_iter(self.each(|host| host.away.iter().flat_map(|away| &away.items)));
        all.sort_by_key(|(_, item)| (item.kind, item.at));
        all
    }

    pub fn count(&self, of: impl Fn(&Board) -> usize) -> usize {
        self.all.iter().map(|host| of(&host.board)).sum()
    }
}

/// A host's reply handlers are dropped with it, so the id that a handler holds is always valid.
impl std::ops::Index<HostId> for Hosts {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        self.get(id).expect("no request outlives its host")
    }
}

impl std::ops::IndexMut<HostId> for Hosts {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        self.all.iter_mut().find(|host| host.id == id).expect("no request outlives its host")
    }
}

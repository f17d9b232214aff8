//! The cockpit's connections, one to each host. Each has a task of its own, so a slow one holds up no other.

mod worker;

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{
    client::{Client, Route},
    config::hosts::{Host, LOCAL},
    protocol::{Arrival, Envelope, Frame},
};

/// How long a closing cockpit waits for its drafts to be stored.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An id is never used twice in one cockpit. Hosts are shown in the order of their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u32);

#[derive(Debug)]
pub enum ConnectionEvent {
    Frame(Frame),
    /// A new connection, on which nothing is watched yet.
    Connected(Box<Arrival>),
    Offline(String, Recovery),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    Automatic,
    /// The next watch of the board tries to connect.
    WhenAsked,
    /// Like `WhenAsked`, but the host needs this version first.
    AfterInstall,
}

struct Handle {
    /// None is this machine.
    host: Option<Host>,
    requests: mpsc::UnboundedSender<Envelope>,
    task: JoinHandle<()>,
}

pub struct Connections {
    all: BTreeMap<HostId, Handle>,
    next: HostId,
    events: mpsc::Sender<(HostId, ConnectionEvent)>,
}

impl Connections {
    pub fn new(events: mpsc::Sender<(HostId, ConnectionEvent)>) -> Self {
        Self { all: BTreeMap::new(), next: HostId::default(), events }
    }

    /// This machine's daemon is `connected` already; a host is reached while the cockpit runs.
    pub fn open(&mut self, route: Route, connected: Option<Client>) {
        let id = self.next;
        let (requests, unsent) = mpsc::unbounded_channel();
        self.next.0 += 1;
        let host = if let Route::Remote(host) = &route { Some(host.clone()) } else { None };
        let task =
            tokio::spawn(worker::Connection::new(id, route, unsent, self.events.clone()).run(connected));
        self.all.insert(id, Handle { host, requests, task });
    }

    /// Makes these the hosts beside this machine.
    pub fn keep(&mut self, saved: Vec<Host>) {
        self.all.retain(|_, connection| connection.host.as_ref().is_none_or(|host| saved.contains(host)));
        for host in saved {
            if self.all.values().all(|connection| connection.host.as_ref() != Some(&host)) {
                self.open(Route::Remote(host), None);
            }
        }
    }

    pub fn names(&self) -> Vec<(HostId, String)> {
        let name = |connection: &Handle| connection.host.as_ref().map_or(LOCAL, |host| &host.name).to_owned();
        self.all.iter().map(|(id, connection)| (*id, name(connection))).collect()
    }

    pub fn send(&self, host: HostId, envelope: Envelope) {
        if let Some(connection) = self.all.get(&host) {
            connection.requests.send(envelope).ok();
        }
    }

    pub async fn close(self) {
        let mut tasks: Vec<_> = self.all.into_values().map(|connection| connection.task).collect();
        if tokio::time::timeout(CLOSE_TIMEOUT, join_all(&mut tasks)).await.is_err() {
            tasks.iter().for_each(JoinHandle::abort);
            // The aborted tasks must be dropped, which ends their ssh processes.
            tokio::task::yield_now().await;
        }
    }
}

//! Forwards the ports on which a sandbox listens to the user's loopback.
//!
//! The filter tells of each `listen`, and the kernel of each socket that closes, so nothing polls.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc, watch},
    task::JoinSet,
};

use super::{Shared, stream};
use crate::{
    model::{Destination, Port, limits, lock},
    protocol::ports::LoopbackListener,
    sandbox::network::{Closings, SocketKind},
    session_host::protocol::NetworkNews,
};

/// Most listeners of a test suite have gone again after this long.
const SETTLING: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Forwards {
    /// The ports on which the sandbox has listened, until they are seen to be closed.
    listening: watch::Sender<BTreeSet<u16>>,
    forwarded: Mutex<Vec<Port>>,
    /// Present where there is no filter: the router's own ports, which alone are not forwarded.
    all_but: Mutex<Option<BTreeSet<u16>>>,
    due: Notify,
}

impl Forwards {
    pub fn add(&self, port: u16) {
        self.listening.send_if_modified(|ports| ports.insert(port));
        self.due.notify_one();
    }

    pub fn has(&self, port: u16) -> bool {
        self.listening.borrow().contains(&port)
    }

    /// Returns once the sandbox listens there.
    pub async fn await_listener(&self, port: u16) {
        self.listening.subscribe().wait_for(|ports| ports.contains(&port)).await.ok();
    }

    /// Without a filter, the listeners are looked for whenever the program has done something.
    pub fn look_for_all_but(&self, own: impl Iterator<Item = u16>) {
        *lock(&self.all_but) = Some(own.collect());
    }

    pub fn notice_activity(&self) {
        if lock(&self.all_but).is_some() {
            self.due.notify_one();
        }
    }

    pub fn repeat(&self, news: &mpsc::UnboundedSender<NetworkNews>) {
        let forwarded = lock(&self.forwarded).clone();
        if !forwarded.is_empty() {
            news.send(NetworkNews::Ports(forwarded)).ok();
        }
    }
}

pub async fn keep(shared: Arc<Shared>) {
    let Shared { inside, forwards, news, .. } = &*shared;
    let mut open = BTreeMap::<u16, (u16, JoinSet<()>)>::new();
    // A server that restarts keeps its link.
    let mut earlier = HashMap::<u16, u16>::new();
    let mut closings = None::<Closings>;
    loop {
        tokio::select! {
            () = forwards.due.notified() => {}
            Some(()) = async { closings.as_ref()?.next().await.ok() } => {}
        }
        tokio::time::sleep(SETTLING).await;
        if closings.is_none() {
            closings =
                inside.socket(SocketKind::Diagnostic).ok().and_then(|socket| Closings::new(socket).ok());
        }
        let Ok(listeners) = inside.listeners.all() else { continue };
        let is_wanted = |one: &&SocketAddr| match &*lock(&forwards.all_but) {
            Some(own) => !own.contains(&one.port()) && Destination::from(**one).is_local(),
            None => forwards.has(one.port()),
        };
        let ports = BTreeSet::from_iter(listeners.iter().filter(is_wanted).map(SocketAddr::port));
        forwards.listening.send_replace(ports.clone());
        closings.take_if(|_| ports.is_empty());
        open.retain(|port, _| ports.contains(port));
        for port in ports {
            if open.len() < limits::PORTS && !shared.spec.hides_ports && !open.contains_key(&port) {
                let again = earlier.get(&port).and_then(|host| LoopbackListener::at(*host).ok());
                let Ok(listener) = again.map_or_else(|| LoopbackListener::near(port), Ok) else { continue };
                earlier.extend((listener.port != port).then_some((port, listener.port)));
                open.insert(
                    port,
                    (listener.port, JoinSet::from_iter([forward(shared.clone(), listener, port)])),
                );
            }
        }
        let now =
            Vec::from_iter(open.iter().map(|(inside, (host, _))| Port { inside: *inside, host: *host }));
        if std::mem::replace(&mut *lock(&forwards.forwarded), now.clone()) != now {
            news.send(NetworkNews::Ports(now)).ok();
        }
    }
}

/// A connection outlives the listener, as it does inside.
async fn forward(shared: Arc<Shared>, listener: LoopbackListener, port: u16) {
    loop {
        let (client, shared) = (listener.accept().await, shared.clone());
        tokio::spawn(async move {
            let listeners = &shared.inside.listeners;
            let elsewhere = || listeners.all().ok()?.into_iter().find(|one| one.port() == port);
            let address = listeners.on_loopback(port).ok().flatten().or_else(elsewhere);
            let server = async { shared.inside.connect(address?).await.ok() };
            match server.await {
                Some(server) => stream::join(client, server).await,
                None => {
                    client.set_zero_linger().ok();
                    shared.forwards.due.notify_one();
                }
            }
        });
    }
}

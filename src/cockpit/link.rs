//! Keeps the cockpit connected. A request whose reply was lost is sent again, under the same key.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::sync::mpsc;

use crate::{
    client::{Client, Disconnected},
    config::Paths,
    protocol::{Envelope, Frame},
};

/// A daemon that dies again this soon after a restart is not restarted unasked.
const CRASH_LOOP: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub enum LinkEvent {
    Frame(Frame),
    /// After a break. Nothing is being watched.
    Connected,
    /// With the reason. The next request tries to connect.
    Offline(String),
}

struct Link {
    requests: mpsc::UnboundedReceiver<Envelope>,
    events: mpsc::Sender<LinkEvent>,
    unanswered: BTreeMap<u64, Envelope>,
}

/// Returns once `requests` is closed and all of them are answered.
pub async fn run(
    client: Client,
    paths: Paths,
    requests: mpsc::UnboundedReceiver<Envelope>,
    events: mpsc::Sender<LinkEvent>,
) {
    let mut link = Link { requests, events, unanswered: BTreeMap::new() };
    let (mut store, mut restarted) = (client.hello.store.clone(), None::<Instant>);
    let mut connection = Ok(client);
    loop {
        let error = match connection {
            Ok(client) => match link.serve(client).await {
                Ok(()) => return,
                Err(error) => error,
            },
            Err(error) => error,
        };
        let was_killed = matches!(error.downcast_ref(), Some(Disconnected::Lost));
        if !was_killed || restarted.replace(Instant::now()).is_some_and(|last| last.elapsed() < CRASH_LOOP) {
            let reason = format!("{error:#}");
            link.tell(LinkEvent::Offline(reason.clone())).await;
            link.fail_unanswered(&reason).await;
            let Some(next) = link.requests.recv().await else { return };
            link.unanswered.insert(next.id, next);
        }
        connection = Client::open(&paths).await;
        if let Ok(client) = &connection {
            if std::mem::replace(&mut store, client.hello.store.clone()) != store {
                link.fail_unanswered("the daemon came back with another database").await;
            }
            link.tell(LinkEvent::Connected).await;
        }
    }
}

impl Link {
    async fn serve(&mut self, mut client: Client) -> Result<()> {
        for envelope in self.unanswered.values() {
            client.send(envelope).await?;
        }
        let mut open = true;
        while open || !self.unanswered.is_empty() {
            tokio::select! {
                biased;
                request = self.requests.recv(), if open => match request {
                    Some(envelope) => client.send(self.unanswered.entry(envelope.id).or_insert(envelope)).await?,
                    None => open = false,
                },
                frame = client.receive() => {
                    let frame = frame?;
                    if let Frame::Reply { id, .. } = &frame {
                        self.unanswered.remove(id);
                    }
                    self.tell(LinkEvent::Frame(frame)).await;
                }
            }
        }
        Ok(())
    }

    async fn fail_unanswered(&mut self, reason: &str) {
        for id in std::mem::take(&mut self.unanswered).into_keys() {
            self.tell(LinkEvent::Frame(Frame::Reply { id, result: Err(reason.to_owned()) })).await;
        }
    }

    /// A cockpit that is closing no longer listens.
    async fn tell(&self, event: LinkEvent) {
        self.events.send(event).await.ok();
    }
}

//! Keeps one connection up. A change whose reply was lost is sent again, under the same key.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::mpsc;

use crate::{
    client::{Attempts, Client, Disconnected, Forwards, Route},
    cockpit::hosts::{ConnectionEvent, HostId, Recovery},
    config::{Paths, hosts::Host},
    protocol::{BridgeCommand, Envelope, Frame, Request, UNASKED},
};

/// A daemon that dies again this soon after a restart is not restarted at once.
const CRASH_LOOP: Duration = Duration::from_secs(3);
/// How often a daemon is looked for that has died and did not start again.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// An older change is not sent again: the daemon may have forgotten its key, and the operator the request.
const RESEND_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// The same limit for keys in a terminal, which may by then run something else.
const KEYS_RESEND_LIMIT: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Query,
    Prompt,
    Keys,
    OtherChange,
}

struct Unanswered {
    line: Vec<u8>,
    kind: Kind,
    /// When it was made, by the wall clock, which goes on while a laptop sleeps.
    at: Timestamp,
}

impl Unanswered {
    async fn send(&self, client: &mut Client) {
        match self.kind {
            Kind::Prompt => client.send_prompt(&self.line).await,
            _ => client.send(&self.line).await,
        }
    }
}

pub struct Connection {
    id: HostId,
    route: Route,
    requests: mpsc::UnboundedReceiver<Envelope>,
    events: mpsc::Sender<(HostId, ConnectionEvent)>,
    unanswered: BTreeMap<u64, Unanswered>,
    store: Option<String>,
}

impl Connection {
    pub fn new(
        id: HostId,
        route: Route,
        requests: mpsc::UnboundedReceiver<Envelope>,
        events: mpsc::Sender<(HostId, ConnectionEvent)>,
    ) -> Self {
        Self { id, route, requests, events, unanswered: BTreeMap::new(), store: None }
    }

    /// Returns once `requests` is closed, and all of them are answered or the connection is down.
    pub async fn run(mut self, connected: Option<Client>) {
        match self.route.clone() {
            Route::Local(paths) => self.run_local(&paths, connected).await,
            Route::Remote(host) => self.run_remote(&host).await,
        };
    }

    /// Any request but a key in a pane starts a daemon that was stopped.
    async fn run_local(&mut self, paths: &Paths, mut connected: Option<Client>) -> Option<()> {
        let mut restarted = None::<Instant>;
        loop {
            let connection = match connected.take() {
                Some(client) => Ok(client),
                None => self.route.open().await,
            };
            let failure = match connection {
                Ok(client) => self.serve(client, None).await.err()?,
                Err(failure) => failure,
            };
            if !Disconnected::is_a_break(&failure)
                || !Disconnected::is_a_restart(&failure)
                    && restarted.replace(Instant::now()).is_some_and(|last| last.elapsed() < CRASH_LOOP)
            {
                let was_stopped = matches!(failure.downcast_ref(), Some(Disconnected::Closed(_)));
                let recovery = if was_stopped { Recovery::WhenAsked } else { Recovery::Automatic };
                let reason = format!("{failure:#}");
                self.emit(ConnectionEvent::Offline(reason.clone(), recovery)).await;
                self.fail(|_| true, &reason).await;
                connected = self.wait_for_local(paths, was_stopped).await?;
            }
        }
    }

    /// Gives a daemon that someone else has started, such as a session host, or `Some(None)` once a request needs
    /// one. None means that the cockpit is closing.
    async fn wait_for_local(&mut self, paths: &Paths, was_stopped: bool) -> Option<Option<Client>> {
        let mut found = std::pin::pin!(async {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let client = Client::find(paths).await.ok().flatten();
                if let Some(client) = client.filter(|client| client.check_version().is_ok()) {
                    return client;
                }
            }
        });
        loop {
            tokio::select! {
                client = &mut found, if !was_stopped => return Some(Some(client)),
                next = self.requests.recv() => match next? {
                    Envelope { id, key: Some(_), request: Request::Terminal(_) } if was_stopped => {
                        self.refuse(id, "Not sent: the daemon was stopped.".to_owned()).await
                    }
                    next => {
                        self.track(next).await;
                        return Some(None);
                    }
                },
            }
        }
    }

    async fn run_remote(&mut self, host: &Host) -> Option<()> {
        // The first request is the watch of the board.
        let first = self.requests.recv().await?;
        let mut eager = self.track(first).await;
        let mut attempts = Attempts::default();
        let mut bridge_command = BridgeCommand::Watch;
        loop {
            let mut is_asked_again = false;
            let connection = {
                let mut reaching = std::pin::pin!(attempts.reach(host, bridge_command.clone()));
                loop {
                    tokio::select! {
                        connection = &mut reaching => break connection,
                        request = self.requests.recv() => is_asked_again |= self.take_offline(request?, host).await,
                    }
                }
            };
            let began = Instant::now();
            let sent = eager.take();
            if connection.is_ok() || bridge_command == BridgeCommand::Watch {
                bridge_command = BridgeCommand::Open;
            }
            let failure = match connection {
                Ok(client) => self.serve(client, sent).await.err()?,
                Err(_) if is_asked_again => {
                    (bridge_command, attempts) = (BridgeCommand::Open, Attempts::default());
                    continue;
                }
                Err(failure) => failure,
            };
            if began.elapsed() > CRASH_LOOP {
                attempts = Attempts::default();
            }
            // A daemon that was stopped is waited for, and not started.
            if matches!(failure.downcast_ref(), Some(Disconnected::Closed(_))) {
                bridge_command = BridgeCommand::Find;
            }
            let pause = attempts.after(&failure);
            let reason = format!("{failure:#}");
            let is_automatic = pause.is_some() && bridge_command == BridgeCommand::Open;
            let recovery = match failure.downcast_ref() {
                _ if is_automatic => Recovery::Automatic,
                Some(Disconnected::NotInstalled(_)) => Recovery::AfterInstall,
                _ => Recovery::WhenAsked,
            };
            self.emit(ConnectionEvent::Offline(reason.clone(), recovery)).await;
            self.fail(|request| request.kind == Kind::Query, &reason).await;
            self.abandon_changes(is_automatic).await;
            if self.wait(pause, host).await? {
                (bridge_command, attempts) = (BridgeCommand::Open, Attempts::default());
            }
        }
    }

    /// Says whether the operator has cut the pause short.
    async fn wait(&mut self, pause: Option<Duration>, host: &Host) -> Option<bool> {
        let mut over = std::pin::pin!(tokio::time::sleep(pause.unwrap_or(Duration::MAX)));
        loop {
            let envelope = tokio::select! {
                () = &mut over => return Some(false),
                request = self.requests.recv() => request?,
            };
            if self.take_offline(envelope, host).await {
                return Some(true);
            }
        }
    }

    /// `sent` is a watch of the board that the bridge has made by itself, and that is not sent again.
    async fn serve(&mut self, mut client: Client, sent: Option<u64>) -> Result<()> {
        let store = client.arrival.hello.store.clone();
        if self.store.replace(store.clone()).is_some_and(|before| before != store) {
            self.fail(|_| true, "the daemon came back with another database").await;
        }
        self.abandon_changes(true).await;
        self.emit(ConnectionEvent::Connected(Box::new(client.arrival.clone()))).await;
        for (_, request) in self.unanswered.iter().filter(|(id, _)| Some(**id) != sent) {
            request.send(&mut client).await;
        }
        let mut open = true;
        let mut forwards = Forwards::default();
        while open || !self.unanswered.is_empty() {
            tokio::select! {
                biased;
                request = self.requests.recv(), if open => match request {
                    Some(envelope) => if let Some(id) = self.track(envelope).await {
                        self.unanswered[&id].send(&mut client).await
                    },
                    None => open = false,
                },
                frame = client.receive() => {
                    let mut frame = frame?;
                    forwards.follow(&mut frame, &client);
                    let is_reply = matches!(frame, Frame::Reply { .. });
                    if let Frame::Reply { id, .. } = &mut frame {
                        *id = sent.filter(|_| *id == UNASKED).unwrap_or(*id);
                        self.unanswered.remove(id);
                    }
                    self.emit(ConnectionEvent::Frame(frame)).await;
                    // The cockpit gets to draw a reply before the many frames that may follow it.
                    if is_reply {
                        tokio::task::yield_now().await;
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps a request until it is answered, and gives its id. One that cannot be encoded is refused.
    async fn track(&mut self, envelope: Envelope) -> Option<u64> {
        let id = envelope.id;
        let kind = match envelope.request {
            _ if envelope.key.is_none() => Kind::Query,
            Request::Submit(_) => Kind::Prompt,
            Request::Terminal(_) => Kind::Keys,
            _ => Kind::OtherChange,
        };
        match self.route.pack(envelope) {
            Ok(line) => drop(self.unanswered.insert(id, Unanswered { line, kind, at: Timestamp::now() })),
            Err(error) => self.refuse(id, format!("{error:#}")).await,
        }
        self.unanswered.contains_key(&id).then_some(id)
    }

    /// Says whether the request asks to connect. Any other is refused, since it was made from a stale screen.
    async fn take_offline(&mut self, envelope: Envelope, host: &Host) -> bool {
        if envelope.request == Request::WatchBoard {
            return self.track(envelope).await.is_some();
        }
        self.refuse(envelope.id, format!("Not sent: {} was not connected.", host.name)).await;
        false
    }

    async fn abandon_changes(&mut self, only_old_ones: bool) {
        let now = Timestamp::now();
        let is_old = |at: Timestamp, limit| !only_old_ones || now.duration_since(at) > limit;
        // All keys go or none, so that no end of a line arrives without its start.
        let first_key = self.unanswered.values().find(|request| request.kind == Kind::Keys).map(|key| key.at);
        let is_over = |request: &Unanswered| match request.kind {
            Kind::Query => false,
            Kind::Keys => first_key.is_some_and(|at| is_old(at, KEYS_RESEND_LIMIT)),
            Kind::Prompt | Kind::OtherChange => is_old(request.at, RESEND_LIMIT),
        };
        self.fail(
            is_over,
            "The link broke before the answer came. Look whether it was done before you repeat it.",
        )
        .await;
    }

    async fn fail(&mut self, matches: impl Fn(&Unanswered) -> bool, reason: &str) {
        for (id, _) in Vec::from_iter(self.unanswered.extract_if(.., |_, request| matches(request))) {
            self.refuse(id, reason.to_owned()).await;
        }
    }

    async fn refuse(&self, id: u64, reason: String) {
        self.emit(ConnectionEvent::Frame(Frame::Reply { id, result: Err(reason.into()) })).await;
    }

    /// A cockpit that is closing no longer listens.
    async fn emit(&self, event: ConnectionEvent) {
        self.events.send((self.id, event)).await.ok();
    }
}

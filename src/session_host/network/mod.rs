//! The router: the way out of one sandbox's network, and the way in to its ports.
//!
//! It answers each lookup with an address that stands for the name, and has each connection that leaves led to
//! itself. It dials the agent's provider by itself, and holds all else until the daemon has decided.

mod caller;
mod forwards;
mod inside;
mod intercept;
mod names;
mod outbound;
mod proxy;
mod stream;
mod verdicts;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use tokio::{sync::mpsc, task::JoinSet};

use self::{forwards::Forwards, inside::Inside, intercept::Interceptor, names::Names, verdicts::Verdicts};
use super::protocol::{NetworkNews, Verdict};
use crate::sandbox::{
    Spec,
    network::{Listeners, NetworkSpec, SocketKind},
};

/// What the router's tasks share.
struct Shared {
    spec: NetworkSpec,
    inside: Inside,
    /// The listeners in the user's own network.
    outside: Listeners,
    names: Mutex<Names>,
    verdicts: Verdicts,
    forwards: Forwards,
    /// The last message for a program's stderr.
    told: Mutex<Option<(Pid, String)>>,
    news: mpsc::UnboundedSender<NetworkNews>,
}

/// Dropping it closes the way out, and the forwarded ports.
pub struct Router {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

impl Router {
    /// None for a sandbox that shares the user's network. It must come before the sandbox starts, and blocks for
    /// some milliseconds.
    pub fn of(sandbox: Option<&Spec>, news: mpsc::UnboundedSender<NetworkNews>) -> Result<Option<Self>> {
        let Some(Spec { network: Some(spec), bwrap, is_guest, .. }) = sandbox else { return Ok(None) };
        Self::open(NetworkSpec::clone(spec), bwrap, *is_guest, news)
            .context("setting up the network")
            .map(Some)
    }

    fn open(
        spec: NetworkSpec,
        bwrap: &Path,
        is_guest: bool,
        news: mpsc::UnboundedSender<NetworkNews>,
    ) -> Result<Self> {
        let (inside, own) = Inside::open(&spec, bwrap)?;
        let shared = Arc::new(Shared {
            inside,
            outside: Listeners(SocketKind::Diagnostic.open()?),
            names: Mutex::new(Names::new(spec.address)),
            verdicts: Verdicts::new(news.clone()),
            forwards: Forwards::default(),
            told: Mutex::default(),
            spec,
            news,
        });
        let interceptor = Interceptor::new(shared.clone(), is_guest);
        let mut tasks = JoinSet::new();
        tasks.spawn(interceptor.clone().answer_lookups(own.lookups));
        tasks.spawn(interceptor.clone().take_filters(own.filters));
        tasks.spawn(interceptor.take_connections(own.connections));
        tasks.spawn(forwards::keep(shared.clone()));
        Ok(Self { shared, _tasks: tasks })
    }

    pub fn take(&self, request: u64, verdict: Verdict) {
        self.shared.verdicts.take(request, verdict);
    }

    /// Tells a new daemon all that still holds.
    pub fn repeat(&self) {
        self.shared.verdicts.repeat();
        self.shared.forwards.repeat(&self.shared.news);
    }

    /// The program has done something, after which it may listen elsewhere.
    pub fn notice_activity(&self) {
        self.shared.forwards.notice_activity();
    }
}

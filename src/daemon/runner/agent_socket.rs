//! The daemon's side of an agent socket: how the agent reaches it, and the answers to what comes through it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, task::JoinSet};

use super::{
    News, assess,
    broker::{AllowedPushes, Broker},
    mcp::Server,
    state::State,
};
use crate::{
    agent::hooks, config::own_file, model::MountKind, policy::Classifier, protocol::Purpose, sandbox,
    sandbox::Start, session_host::protocol::Input,
};

pub const INSIDE: &str = "/run/pilothouse/socket";
/// With this many calls open, the agent waits.
const AT_ONCE: usize = 64;

/// The command by which the agent reaches the socket at `path`.
pub fn command(path: &Path, is_contained: bool, purpose: Purpose) -> Result<Vec<String>> {
    let [program, socket]: [PathBuf; 2] = if is_contained {
        [sandbox::OWN_BINARY_INSIDE.into(), INSIDE.into()]
    } else {
        [own_file()?, path.to_owned()]
    };
    Ok(vec![
        program.display().to_string(),
        "agent-socket".to_owned(),
        purpose.to_string(),
        socket.display().to_string(),
    ])
}

pub fn mount(path: &Path, start: &mut Start) {
    if let Some(inside) = &mut start.containment {
        inside.plan.add(INSIDE.as_ref(), MountKind::ReadOnly(path.to_owned()), "its agent socket");
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub connection: u64,
    pub purpose: Purpose,
    pub line: String,
}

/// The calls that have no reply yet. A later daemon makes them again, and knows by a call's number whether it has
/// taken effect already.
pub struct Calls {
    server: Server,
    broker: Option<Broker>,
    /// By the number of the output that has brought each.
    pub open: BTreeMap<u64, Call>,
    working: JoinSet<(u64, Option<String>)>,
}

impl Calls {
    pub fn new(server: Server, broker: Option<Broker>) -> Self {
        Self { server, broker, open: BTreeMap::new(), working: JoinSet::new() }
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < AT_ONCE
    }

    pub fn begin(&mut self, number: u64, call: Call, state: &State, classifier: &Arc<Classifier>) {
        let server = Server { call: number, turn_began: state.turn_began, ..self.server.clone() };
        let classifier = classifier.clone();
        let broker = self.broker.as_ref().filter(|_| call.purpose == Purpose::Broker).cloned();
        let pushes = state.pushes.clone();
        let Call { purpose, line, .. } = call.clone();
        self.open.insert(number, call);
        self.working.spawn(async move {
            let reply = match purpose {
                Purpose::Tools => server.answer(&line).await,
                Purpose::Hook => ask_for_veto(&line, &server, &classifier).await.ok(),
                Purpose::Broker => match broker {
                    Some(broker) => broker.answer(&line, pushes).await.ok(),
                    None => None,
                },
            };
            (number, reply)
        });
    }

    /// Tells git in the sandbox which pushes go to the broker. It is called before the agent hears that it
    /// may push, and after each such call.
    pub async fn divert(&self, allowed: &AllowedPushes) {
        let (Some(broker), allowed) = (self.broker.clone(), allowed.clone()) else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || broker.divert(&allowed)).await {
            tracing::warn!("cannot divert a push: {error:#}");
        }
    }

    /// Waits for the next call to end, and gives its reply if it has one. Safe to cancel.
    pub async fn next(&mut self) -> Option<Option<Input>> {
        let (number, line) = self.working.join_next().await?.ok()?;
        let Call { connection, purpose, .. } = self.open.remove(&number)?;
        // A hook that is closed without a reply blocks its call.
        Some((line.is_some() || purpose != Purpose::Tools).then_some(Input::Reply { connection, line }))
    }
}

/// Refuses what a supervised agent is about to run, if a deny rule forbids it.
async fn ask_for_veto(event: &str, server: &Server, classifier: &Arc<Classifier>) -> Result<String> {
    let Some(action) = hooks::command_of(serde_json::from_str(event)?) else {
        return Ok(hooks::veto(None).to_string());
    };
    server.settings.load_rules().await;
    let assessed = assess::assess(&action, classifier).await;
    let (reply, reason) = oneshot::channel();
    let news = News::AboutToRun { call: server.call, action, assessed, reply };
    server.news.send((server.session, news)).await?;
    Ok(hooks::veto(reason.await?).to_string())
}

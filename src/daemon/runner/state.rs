//! What a runner leaves with its session host at each step, and how a later daemon reads it.
//!
//! A field that any of these types gains needs a default, since a host may keep what an earlier version has saved.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    agent_socket::Call, broker::AllowedPushes, check::Checker, command::Commands, contained,
    helpers::Launched, isolate::SetUp, outside::Outside, tracker,
};
use crate::{
    agent::AnyDriver,
    session_host::{Greeting, protocol::Parts},
    workspace::checkpoint::SavedSnapshot,
};

/// The names of the parts that the session host keeps.
pub const LAUNCHED: &str = "launched";
pub const STATE: &str = "state";
pub const CALLS: &str = "calls";
pub const TRACKER: &str = "tracker";
pub const SNAPSHOT: &str = "snapshot";
pub const SANDBOX: &str = "sandbox";

#[derive(Serialize, Deserialize)]
pub struct State {
    pub driver: AnyDriver,
    pub commands: Commands,
    pub checker: Checker,
    pub outside: Outside,
    #[serde(default)]
    pub pushes: AllowedPushes,
    /// The agent starts once the set-up has ended, and no order is taken before.
    pub set_up: Option<SetUp>,
    /// Whether the conversation has been compared with the log, and the record of what it lacks, for the next prompt.
    pub is_compared: bool,
    pub missing: Option<String>,
    /// The last output and the last order that were taken.
    pub heard: u64,
    pub order: u64,
    /// When the process began, or its last turn ended.
    pub turn_began: Timestamp,
    pub is_ending: bool,
}

/// What an earlier daemon has left with the session host.
pub struct SavedRunner {
    pub step: u64,
    pub launched: Launched,
    pub state: State,
    pub calls: BTreeMap<u64, Call>,
    pub tracker: tracker::Saved,
    pub snapshot: Option<SavedSnapshot>,
    pub sandbox: Option<contained::State>,
}

impl SavedRunner {
    pub fn read(Greeting { step, parts, .. }: &Greeting) -> Result<Self> {
        fn part<T: DeserializeOwned>(parts: &Parts, name: &str) -> Result<T> {
            let text = parts.get(name).map_or("null", |part| part.get());
            // Serde's message could quote a secret.
            serde_json::from_str(text).ok().with_context(|| format!("its saved {name} cannot be read"))
        }
        Ok(Self {
            step: *step,
            launched: part(parts, LAUNCHED)?,
            state: part(parts, STATE)?,
            calls: part(parts, CALLS)?,
            tracker: part(parts, TRACKER)?,
            snapshot: part(parts, SNAPSHOT)?,
            sandbox: part(parts, SANDBOX)?,
        })
    }
}

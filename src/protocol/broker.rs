//! What a sandbox asks of the broker, which acts outside with the user's logins, and the broker's reply.

use serde::{Deserialize, Serialize};

/// Starts the address of a remote while a push to it is brokered. git then runs `git-remote-pilothouse`.
pub const BROKER_SCHEME: &str = "pilothouse";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BrokerCall {
    Gh(Vec<String>),
    ListRefs { address: String },
    Push { address: String, updates: Vec<RefUpdate>, options: PushOptions },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RefUpdate {
    /// None deletes the ref.
    pub object: Option<String>,
    pub name: String,
    pub is_forced: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PushOptions {
    pub is_dry_run: bool,
    pub is_atomic: bool,
    /// The values of `--force-with-lease`.
    pub leases: Vec<String>,
    pub for_server: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BrokerReply {
    pub code: u8,
    pub stdout: String,
    pub stderr: String,
}

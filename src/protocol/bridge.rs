//! What a client and the bridge on another machine say to each other before frames pass.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Hello, PROTOCOL, VERSION};
use crate::model::Login;

/// The hidden subcommand that is the bridge.
pub const BRIDGE: &str = "bridge";

/// The flag for `BridgeCommand::Watch`.
pub const WATCH: &str = "--watch";
/// No client gives a request this id.
pub const UNASKED: u64 = 0;

/// What a bridge says on stderr when the client's bytes cannot reach it as they were sent.
pub const INPUT_IS_SPOILT: &str = "the bridge does not get its input unchanged";

/// Each side's first packet. Its shape never changes, so that any two versions can tell that they differ.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub version: String,
    pub protocol: u32,
}

impl Stamp {
    pub fn own() -> Self {
        Self { version: VERSION.to_owned(), protocol: PROTOCOL }
    }
}

/// The client's first line.
#[derive(Debug, Serialize, Deserialize)]
pub struct BridgeRequest {
    pub bridge_command: BridgeCommand,
    /// The first of these that exists there, or else the last, stands for the current folder. They can start with `~`.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BridgeCommand {
    /// Connects to the daemon, which is started if none runs.
    Open,
    /// Like `Open`, and watches the board under the id `UNASKED`. ssh passes on stdin a round trip after the command,
    /// so the bridge is told by a flag and does not wait for the opening. The folder follows as an update.
    Watch,
    /// Like `Open`, but starts none.
    Find,
    /// Runs a command of Pilothouse that needs no daemon.
    Run(Vec<String>),
}

/// The bridge's first line.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Welcome {
    Connected(Box<Arrival>),
    NoDaemon,
    Ran(Ran),
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub hello: Hello,
    pub pid: i32,
    /// A bridge gives no variable but `HOME`, and puts all of them into each request itself.
    pub login: Login,
    /// The profiles that have an interface of their own. Only a bridge gives them.
    pub interfaces: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub code: u8,
}

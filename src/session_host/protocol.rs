//! What a daemon and a session host say to each other: JSON, one frame a line.
//!
//! A host runs for months, so every later daemon must speak this as it stands. `tests/session_hosts` has a recording.
//!
//! The host numbers each [`Output`] and keeps it. The daemon works outputs into a [`Step`], which it sends
//! with `Prepare`, then stores the step's events with its number, and then sends `Commit`. Only that lets
//! the step's inputs reach the program and frees its outputs. A new daemon names the last step that is
//! stored: the host commits up to that one, forgets the rest, and sends the outputs again that remain.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    model::{Connection, Environment, Palette, Port, ProgramStatus, ScreenChange, Size, TerminalInput},
    protocol::{Line, Purpose},
    sandbox::{Activity, Start, control},
};

pub const VERSION: u32 = 1;

/// The daemon's own state, by name. The host keeps it in memory, so it may hold secrets, and never reads it.
pub type Parts = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    /// Comes first, unless `Quit` does.
    Attach {
        committed: u64,
        revival: Revival,
    },
    Prepare(Step),
    /// This step, and all before it.
    Commit(u64),
    /// A [`Request`], which takes effect at once. One that the host does not know is answered with an error.
    Ask {
        id: u64,
        request: Box<RawValue>,
    },
    Terminal(TerminalOrder),
    /// The verdict on a connection that waits. The daemon has stored it.
    Verdict(u64, Verdict),
    /// Ends the program, and then the host.
    Quit,
}

/// How a host that has lost its daemon starts one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Revival {
    pub command: Vec<PathBuf>,
    pub variables: Environment,
    /// The lock of whoever starts a daemon, and that of the daemon itself.
    pub start_lock: PathBuf,
    pub daemon_lock: PathBuf,
    /// The wait before the first try, for a daemon that something else, such as systemd, starts again.
    pub delay: Duration,
    /// After this long without a daemon, the host quits. With none, it waits for ever.
    pub limit: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub number: u64,
    /// The last output that it has taken in.
    pub heard: u64,
    pub inputs: Vec<Input>,
    /// The parts that have changed.
    pub parts: Parts,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Load(Box<Program>),
    /// Starts what is loaded: on the terminal if there is one, and else with pipes.
    Start,
    /// A line for its stdin.
    Write(String),
    /// A line for a connection to the agent socket. None closes it.
    Reply {
        connection: u64,
        line: Option<String>,
    },
    Run(SideCommand),
    Cancel(u64),
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub start: Start,
    pub agent_socket: Option<PathBuf>,
    pub activity: Activity,
}

/// A check, a set-up, or what the operator runs outside for the agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct SideCommand {
    pub id: u64,
    pub command: String,
    /// With None, the program's folder.
    pub cwd: Option<PathBuf>,
    /// With these variables, and no sandbox. Otherwise it runs as the program does.
    pub outside: Option<Environment>,
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Sandbox(control::Request),
    /// Gives any text that was copied. With a key that was seen lately, nothing is typed again.
    Input {
        key: Option<String>,
        inputs: Vec<TerminalInput>,
    },
    Capture {
        with_history: bool,
    },
    /// What its program has just asked to put on the clipboard.
    Copied,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalOrder {
    Open {
        history: usize,
        palette: Palette,
    },
    /// Begins with a whole screen, and ends with the connection.
    Watch(bool),
    Resize(Size),
    Palette(Palette),
    Print(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromHost {
    /// The answer to `Attach`, with the last step that is committed.
    Hello {
        version: u32,
        pid: i32,
        step: u64,
        parts: Parts,
    },
    Output {
        number: u64,
        output: Output,
    },
    Answer {
        id: u64,
        result: Result<Option<String>, String>,
    },
    /// The end of all that the program has written to stderr.
    Stderr(String),
    /// Output of a side command. Some may be left out.
    Progress {
        command: u64,
        text: String,
    },
    Screen {
        change: ScreenChange,
        is_whole: bool,
    },
    Network(NetworkNews),
    /// The status that the program in the terminal reports. Each new daemon is told again.
    Status(Option<ProgramStatus>),
}

/// News from the router. It has no number, since a host tells each new daemon all that still holds.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkNews {
    Wants(u64, ConnectionRequest),
    GaveUp(u64),
    /// All ports that are forwarded.
    Ports(Vec<Port>),
    Notice(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionRequest {
    pub connection: Connection,
    /// The agent itself makes it, and can do without.
    pub is_optional: bool,
    /// The session host can put the reason for a refusal into a command's output.
    pub can_be_told: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// With the reason, which is for the agent.
    Refuse(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Lines(Vec<Line>),
    /// A line on the agent socket. A hook sends one, and takes one reply.
    Call {
        connection: u64,
        purpose: Purpose,
        line: String,
    },
    /// A hook has gone without its reply.
    HungUp(u64),
    Ran {
        command: u64,
        code: Option<i32>,
        output: String,
    },
    Sandbox(control::Message),
    /// No process of the program's is left.
    Exited(Exit),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exit {
    /// The exit status, as a shell would give it.
    pub status: u8,
    /// The end of its stderr, or its screen.
    pub last_words: String,
    pub was_typed_in: bool,
}

impl Exit {
    /// The statuses that a shell gives to a program that cannot be started, and to one that SIGKILL has ended.
    pub const NOT_STARTED: u8 = 127;
    pub const KILLED: u8 = 128 + 9;

    pub fn bare(status: u8) -> Self {
        Self { status, last_words: String::new(), was_typed_in: false }
    }
}

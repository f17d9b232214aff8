//! Drivers. Each turns a line from an agent, or an order from its session, into reports and lines
//! to write. They do no I/O, so recorded traffic replays through them.

mod acp;
mod claude;
mod codex;
mod elicitation;
pub mod generic;
pub mod hooks;
mod mcp_login;
mod patch;
#[cfg(test)]
mod replay;
mod rpc;
#[cfg(test)]
mod schema;
pub mod script;
mod serving;
mod surrogates;
pub mod transcript;

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    config::{DriverKind, driving::DriverSpec},
    model::{
        Answer, Block, CallId, Catalog, Checkpoint, Delta, EntryId, EventBody, Image, Outcome, Problem,
        Prompt, PromptContext, Question, RateLimit, SavedPrompt, SharedPath, Step, Stream, Subject, Tuning,
        limits, text,
    },
};

/// What a driver knows before its agent starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub spec: DriverSpec,
    pub cwd: PathBuf,
    pub workspace: PathBuf,
    pub trusted: bool,
    /// The commands of hooks that the operator has applied, which need no further review.
    pub vouched_hooks: Vec<String>,
    /// The command of the MCP server with the tools of memory and of its team; empty if it has none.
    pub own_server: Vec<String>,
    /// The command of a hook that can refuse what the agent's own allow rules would let pass unasked.
    pub veto_hook: Option<String>,
    /// The conversation to resume.
    pub thread: Option<String>,
    /// Where to fork it, after a rewind. See [`crate::model::ThreadHead`].
    pub fork_at: Option<String>,
    /// What that conversation has cost so far.
    pub thread_cost_usd: f64,
    pub has_budget: bool,
    /// The deny rules of a repository whose settings the agent does not load, in the agent's own terms.
    pub denied: Vec<String>,
    pub tuning: Tuning,
}

/// A driver's own name for something that its agent waits on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskId(pub String);

/// A prompt together with the bytes of its images.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub prompt: Prompt,
    pub images: Vec<Image>,
    /// What memory is searched for: the prompt without what Pilothouse has put before it.
    pub recall_query: Arc<str>,
    /// The check that follows the turn. No driver runs it.
    pub check: Option<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub timeout: Duration,
    /// How long it waits for commands that the agent has left running.
    pub delay: Duration,
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self { prompt: text.into(), images: Vec::new(), recall_query: text.into(), check: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// What goes with the next prompt, or the answer to a [`Report::RecallQuery`].
    Brief(PromptContext),
    /// Begins a turn.
    Prompt(Message),
    Steer(Message),
    Answer(AskId, Answer),
    Tune(Tuning),
    /// Shows paths in the agent's sandbox. No driver gets this order.
    Mount(Vec<SharedPath>),
    /// For the broker, just before that call is allowed. No driver gets one.
    AllowPushes(Option<CallId>, Vec<crate::model::Push>),
    /// The request waits for a person. No driver acts on that.
    Deferred(AskId),
    /// The answer to a [`Report::AwaitsBudget`], if its budgets have room.
    Proceed,
    Interrupt,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Event {
        parent: Option<CallId>,
        body: EventBody,
    },
    Delta(Delta),
    /// The id under which the conversation can be resumed.
    Thread(String),
    /// The agent's own id for the prompt of this turn, by which the conversation can be rewound.
    PromptSaved(String),
    /// The conversation was dropped, and the new one cannot be resumed yet.
    ThreadCleared,
    /// The conversation was compacted, and has lost the context that it was given.
    Forgot,
    /// The conversation was compacted, but still has the latest block of each layer.
    KeptLatest,
    /// The agent waits for the context of this prompt, which it took in its own interface.
    RecallQuery(String),
    Catalog(Catalog),
    Model(String),
    /// The agent's own command has chosen a model or an effort.
    Tuned(Tuning),
    RateLimit(RateLimit),
    /// The provider refuses further requests until then.
    LimitReached(Timestamp),
    /// The tokens since the last event of usage, from an agent that gives one only as its turn ends.
    Unbilled(u64),
    /// The agent makes no further request until it may proceed.
    AwaitsBudget,
    /// The operator has logged in, and the agent has saved that after this time.
    LoggedIn {
        since: SystemTime,
    },
    /// Questions whose answers the agent does not wait for.
    Questions(Vec<Question>),
    /// The agent itself entered or left plan mode.
    PlanMode(bool),
    /// The agent took a prompt, or began to work without one.
    TurnStarted,
    /// All work of the turn is over, that of sub-agents too.
    TurnEnded(Outcome),
    Ask {
        id: AskId,
        call: Option<CallId>,
        subject: Subject,
    },
    Withdrawn(AskId),
    /// Steering that the turn could not take in.
    SteerMissed(Prompt),
    /// The agent cannot go on, in a turn or outside one.
    Broken(Problem),
    /// No driver makes a mark, but it must keep its place among their reports.
    Mark(Mark),
}

/// What there is to undo of the turn that is going on.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// The turn began, on this branch.
    Began(Option<String>),
    /// As in [`crate::model::TurnCheckpoints`].
    Seen {
        steps: Vec<Step>,
        unclosed: Option<Checkpoint>,
    },
    Remembered(EntryId),
    Prompted(SavedPrompt),
}

#[derive(Debug, Default)]
pub struct Output {
    pub reports: Vec<Report>,
    /// For the agent's stdin.
    pub lines: Vec<Value>,
}

impl Output {
    pub fn report(&mut self, report: Report) {
        self.reports.push(report);
    }

    pub fn event(&mut self, body: EventBody) {
        self.nested(None, body);
    }

    fn nested(&mut self, parent: Option<&CallId>, mut body: EventBody) {
        body.clip();
        self.report(Report::Event { parent: parent.cloned(), body });
    }

    /// Records that the agent gets these, and gives their text.
    pub fn give(&mut self, blocks: Vec<Block>) -> String {
        let text = Vec::from_iter(blocks.iter().map(|block| block.text.as_str())).join("\n\n");
        if !blocks.is_empty() {
            self.event(EventBody::Context { blocks });
        }
        text
    }

    fn delta(&mut self, stream: Stream, mut text: String) {
        text::clip(&mut text, limits::OUTPUT);
        match self.reports.last_mut() {
            _ if text.is_empty() => {}
            Some(Report::Delta(last)) if last.stream == stream => last.text.push_str(&text),
            _ => self.report(Report::Delta(Delta { stream, text })),
        }
    }

    fn check_version(&mut self, spec: &DriverSpec, said: Option<&str>) {
        let doubt = match said.and_then(find_version) {
            Some(version) => spec.doubt_about(&version),
            None => spec.tested_version.as_ref().map(|tested| {
                format!(
                    "{} did not give its version. Only {tested} is known to ask before it acts.",
                    spec.title
                )
            }),
        };
        if let Some(doubt) = doubt {
            self.event(EventBody::warning(doubt));
        }
    }
}

/// The line means nothing to the driver.
#[derive(Debug)]
pub struct NotUnderstood;

impl From<serde_json::Error> for NotUnderstood {
    fn from(_: serde_json::Error) -> Self {
        Self
    }
}

type Understood = Result<(), NotUnderstood>;

/// What a driver adds to the registry's command line and environment.
#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, &'static str)>,
}

pub trait Driver: Send {
    /// Also writes the opening of the handshake. Orders may follow at once.
    fn start(&mut self, out: &mut Output) -> Invocation;

    fn order(&mut self, order: Order, out: &mut Output);

    fn parse(&mut self, line: &str, out: &mut Output) -> Understood;

    /// The agent's output has ended. What the driver still holds back is reported now.
    fn hang_up(&mut self, _out: &mut Output) {}

    /// Takes any line at all. One that is not understood is kept as it is.
    fn hear(&mut self, line: &str, out: &mut Output) {
        if !line.trim().is_empty() && self.parse(&surrogates::replace_lone(line), out).is_err() {
            out.event(EventBody::Unknown { raw: line.to_owned() });
        }
    }
}

/// A driver that can be saved, and go on in a later daemon. A field that a driver gains needs a default,
/// since the state that an earlier version has saved lacks it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnyDriver {
    Claude(Box<claude::Claude>),
    Codex(Box<codex::Codex>),
    Acp(Box<acp::Acp>),
    Hooked(Box<hooks::Hooked>),
}

impl Deref for AnyDriver {
    type Target = dyn Driver;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Claude(driver) => &**driver,
            Self::Codex(driver) => &**driver,
            Self::Acp(driver) => &**driver,
            Self::Hooked(driver) => &**driver,
        }
    }
}

impl DerefMut for AnyDriver {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Claude(driver) => &mut **driver,
            Self::Codex(driver) => &mut **driver,
            Self::Acp(driver) => &mut **driver,
            Self::Hooked(driver) => &mut **driver,
        }
    }
}

pub fn driver(setup: Setup) -> AnyDriver {
    match setup.spec.driver {
        DriverKind::Claude => AnyDriver::Claude(Box::new(claude::Claude::new(setup))),
        DriverKind::Codex => AnyDriver::Codex(Box::new(codex::Codex::new(setup))),
        DriverKind::Acp | DriverKind::Generic => AnyDriver::Acp(Box::new(acp::Acp::new(setup))),
    }
}

/// The first version number in something like `codex-cli 0.177.3` or `client/0.177.3 (Debian 12.0.0)`.
pub fn find_version(text: &str) -> Option<semver::Version> {
    text.split([' ', '/', '\n']).find_map(|word| word.trim_start_matches('v').parse().ok())
}

fn base64(image: &Image) -> String {
    BASE64_STANDARD.encode(&image.bytes)
}

/// A tool's arguments, laid out for a person.
fn pretty(arguments: &Value) -> String {
    format!("{arguments:#}")
}

/// Tool output that is a string, or a list of MCP-style content blocks.
fn content_text(content: &Value) -> String {
    let block = |block: &Value| match (block["text"].as_str(), block["type"].as_str()) {
        (Some(text), _) => text.to_owned(),
        (None, kind) => format!("[{}]", text::one_line(kind.unwrap_or("content"), 40)),
    };
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
        other => block(other),
    }
}

/// What the model is told of an answer that does not let its call run.
fn refusal(answer: &Answer) -> String {
    match answer {
        Answer::Result(told) => told.clone(),
        Answer::Deny { message: Some(message) } => format!("The user denied this, and says: {message}"),
        _ => "The user denied this. Do not try to get the same result another way.".to_owned(),
    }
}

fn may_leave_folder(glob: &str) -> bool {
    glob.contains("..") || glob.split(['{', ',']).any(|part| part.trim_start().starts_with(['/', '~']))
}

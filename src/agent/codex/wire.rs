//! The parts of Codex's app-server protocol that the driver reads. `schema` gives the reason for each that is ignored.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::failure::TurnError;
use crate::{
    agent::{elicitation::Form, rpc::RequestId},
    model::{CallId, Choice, PlanStep, RateLimit, text},
};

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Notification {
    #[serde(rename = "turn/started")]
    TurnStarted { thread_id: String, turn: Turn },
    #[serde(rename = "turn/completed")]
    TurnCompleted { thread_id: String, turn: Turn },
    #[serde(rename = "item/started")]
    ItemStarted { thread_id: String, item: Item },
    #[serde(rename = "item/completed")]
    ItemCompleted { thread_id: String, item: Item },
    #[serde(rename = "item/agentMessage/delta", alias = "item/plan/delta")]
    MessageDelta { thread_id: String, delta: String },
    #[serde(rename = "item/reasoning/summaryTextDelta", alias = "item/reasoning/textDelta")]
    ReasoningDelta { thread_id: String, delta: String },
    #[serde(rename = "item/commandExecution/outputDelta")]
    OutputDelta { item_id: CallId, delta: String },
    #[serde(rename = "item/fileChange/patchUpdated")]
    PatchUpdated { item_id: CallId, changes: Vec<Change> },
    #[serde(rename = "turn/plan/updated")]
    PlanUpdated { thread_id: String, explanation: Option<String>, plan: Vec<PlanStep> },
    #[serde(rename = "thread/tokenUsage/updated")]
    TokenUsage { thread_id: String, token_usage: TokenUsage },
    #[serde(rename = "account/rateLimits/updated")]
    RateLimits { rate_limits: RateLimits },
    #[serde(rename = "serverRequest/resolved")]
    Resolved { request_id: RequestId },
    #[serde(rename = "error")]
    Error { error: TurnError, will_retry: bool },
    #[serde(rename = "warning", alias = "guardianWarning", alias = "configWarning")]
    Warning {
        #[serde(alias = "summary")]
        message: String,
    },
    #[serde(rename = "mcpServer/startupStatus/updated")]
    ServerStatus { name: String, error: Option<String> },
    #[serde(rename = "mcpServer/oauthLogin/completed")]
    LoggedIn { success: bool, error: Option<String> },
    #[serde(rename = "model/rerouted")]
    Rerouted { to_model: String },
}

/// Pilothouse gives its own notice of an untrusted folder, and does not use Codex's sandbox.
pub const IRRELEVANT_WARNINGS: [&str; 2] = ["until the project is trusted", "bubblewrap"];

/// Notifications, by the start of their name, that tell a supervisor nothing new.
pub const ROUTINE: &[&str] = &[
    "account/",
    "app/",
    "deprecationNotice",
    "hook/",
    "item/commandExecution/terminalInteraction",
    "item/fileChange/outputDelta",
    "item/mcpToolCall/progress",
    "item/reasoning/summaryPartAdded",
    "model/safetyBuffering/",
    "model/verification",
    "modelProvider/authRecovery",
    "project/changed",
    "remoteControl/",
    "skills/changed",
    "thread/",
    "turn/diff/",
    "turn/moderationMetadata",
];

#[derive(Deserialize)]
pub struct Turn {
    pub id: String,
    pub status: String,
    pub error: Option<TurnError>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Item {
    AgentMessage {
        text: String,
        questions: Option<Vec<AsyncQuestion>>,
    },
    Plan {
        text: String,
    },
    Reasoning {
        summary: Vec<String>,
        content: Vec<String>,
    },
    CommandExecution {
        id: CallId,
        command: String,
        cwd: Option<PathBuf>,
        status: String,
        aggregated_output: Option<String>,
        exit_code: Option<i32>,
    },
    FileChange {
        id: CallId,
        changes: Vec<Change>,
        status: String,
    },
    McpToolCall {
        id: CallId,
        server: String,
        tool: String,
        status: String,
        arguments: Value,
        #[serde(default)]
        result: Value,
        #[serde(default)]
        error: Value,
    },
    CollabAgentToolCall {
        id: CallId,
        tool: String,
        status: String,
        receiver_thread_ids: Vec<String>,
        prompt: Option<String>,
    },
    SubAgentActivity {
        id: CallId,
        kind: String,
        agent_thread_id: String,
        agent_path: String,
    },
    WebSearch {
        id: CallId,
        query: String,
    },
    ImageView {
        id: CallId,
        path: PathBuf,
    },
    ImageGeneration {
        id: CallId,
        status: String,
        revised_prompt: Option<String>,
        saved_path: Option<String>,
    },
    ContextCompaction,
    UserMessage {
        content: Vec<InputPart>,
    },
    #[serde(rename = "sleep", alias = "hookPrompt", alias = "functionCallOutput")]
    #[serde(alias = "enteredReviewMode", alias = "exitedReviewMode")]
    Ignored,
}

#[derive(Deserialize)]
pub struct InputPart {
    pub text: Option<String>,
}

#[derive(Deserialize)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// Hunks for an update; otherwise the file's content.
    pub diff: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ChangeKind {
    Add,
    Delete,
    Update { move_path: Option<PathBuf> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    pub total: Tokens,
    pub last: Tokens,
    pub model_context_window: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum ServerRequest {
    #[serde(rename = "item/commandExecution/requestApproval")]
    Command { thread_id: String, item_id: CallId, command: Option<String>, cwd: Option<PathBuf> },
    #[serde(rename = "item/fileChange/requestApproval")]
    FileChange { thread_id: String, item_id: CallId },
    #[serde(rename = "item/permissions/requestApproval")]
    Permissions { thread_id: String, permissions: Value },
    #[serde(rename = "item/tool/requestUserInput")]
    UserInput { thread_id: String, questions: Vec<UserQuestion> },
    #[serde(rename = "mcpServer/elicitation/request")]
    Elicitation {
        thread_id: String,
        server_name: String,
        message: String,
        #[serde(rename = "_meta")]
        meta: Option<ElicitationMeta>,
        requested_schema: Option<Form>,
        url: Option<String>,
    },
}

#[derive(Deserialize)]
pub struct UserQuestion {
    pub id: String,
    pub question: String,
    pub options: Option<Vec<Choice>>,
}

#[derive(Deserialize)]
pub struct ElicitationMeta {
    pub codex_approval_kind: Option<String>,
    pub tool_name: Option<String>,
    #[serde(default)]
    pub tool_params: Value,
    pub tool_annotations: Option<ToolAnnotations>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolAnnotations {
    pub read_only_hint: Option<bool>,
}

#[derive(Deserialize)]
pub struct AsyncQuestion {
    pub title: String,
    pub options: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub thread: Thread,
    pub model: String,
    #[serde(default)]
    pub approval_policy: Value,
    #[serde(default)]
    pub approvals_reviewer: Value,
}

#[derive(Deserialize)]
pub struct Thread {
    pub id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub model: Option<String>,
    pub model_reasoning_effort: Option<String>,
    pub mcp_servers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
pub struct Server {
    pub tools: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
pub struct List<T> {
    pub data: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub model: String,
    pub description: String,
    pub is_default: bool,
}

#[derive(Deserialize)]
pub struct Hooks {
    pub hooks: Vec<Hook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub key: String,
    pub current_hash: String,
    pub command: Option<String>,
}

#[derive(Deserialize)]
pub struct Skills {
    pub skills: Vec<Skill>,
}

#[derive(Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub enabled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimits {
    limit_name: Option<String>,
    primary: Option<Window>,
    secondary: Option<Window>,
    credits: Option<Credits>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credits {
    has_credits: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    used_percent: f64,
    window_duration_mins: Option<usize>,
    resets_at: Option<i64>,
}

impl RateLimits {
    /// With credits, requests go on past a window's end.
    pub fn reached_until(&self) -> Option<jiff::Timestamp> {
        let is_paying = self.credits.as_ref().is_some_and(|credits| credits.has_credits);
        let windows = [&self.primary, &self.secondary].into_iter().flatten();
        let used_up = windows.filter(|window| window.used_percent >= 100.0 && !is_paying);
        jiff::Timestamp::from_second(used_up.filter_map(|window| window.resets_at).max()?).ok()
    }

    pub fn windows(self) -> impl Iterator<Item = RateLimit> {
        let windows = [("primary", self.primary), ("secondary", self.secondary)].into_iter();
        windows.filter_map(move |(rank, window)| {
            let Window { used_percent, window_duration_mins, resets_at } = window?;
            let span = window_duration_mins.map_or(rank.to_owned(), |minutes| {
                match (minutes % 1440, minutes % 60) {
                    (0, _) => text::plural(minutes / 1440, "day"),
                    (_, 0) => text::plural(minutes / 60, "hour"),
                    _ => text::plural(minutes, "minute"),
                }
            });
            Some(RateLimit {
                window: self.limit_name.as_ref().map_or(span.clone(), |name| format!("{span} {name}")),
                used_percent: Some(used_percent),
                resets_at: resets_at.and_then(|second| jiff::Timestamp::from_second(second).ok()),
            })
        })
    }
}

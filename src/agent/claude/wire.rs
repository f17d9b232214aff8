//! The parts of Claude Code's stream-json that the driver reads. `schema` gives the reason for each that is ignored.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcome::RequestError;
use crate::{
    agent::elicitation::Form,
    model::{CallId, Offer, RateLimit, Usage},
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    Assistant(Assistant),
    User(User),
    StreamEvent {
        event: StreamEvent,
        parent_tool_use_id: Option<CallId>,
    },
    System(System),
    Result(TurnResult),
    ControlRequest {
        request_id: String,
        request: Value,
    },
    ControlResponse {
        response: ControlResponse,
    },
    ControlCancelRequest {
        request_id: String,
    },
    CommandLifecycle {
        state: String,
        command_uuid: Option<String>,
    },
    ConversationReset,
    RateLimitEvent {
        rate_limit_info: Limits,
    },
    #[serde(rename = "tool_progress", alias = "attachment", alias = "keep_alive", alias = "tool_use_summary")]
    #[serde(alias = "auth_status", alias = "prompt_suggestion", alias = "active_goal")]
    Ignored,
}

#[derive(Deserialize)]
pub struct Assistant {
    pub message: Message,
    pub parent_tool_use_id: Option<CallId>,
    /// Set on a message that Claude Code made up to describe a failed request.
    pub error: Option<RequestError>,
    /// Set on one that it made up as the output of a slash command.
    pub local_command_run: Option<LocalCommand>,
    pub local_command_outcome: Option<LocalOutcome>,
}

#[derive(Deserialize)]
pub struct LocalCommand {
    pub command: String,
    #[serde(default)]
    pub args: String,
}

#[derive(Deserialize)]
pub struct LocalOutcome {
    pub kind: String,
}

/// A wake-up or a loop that is still to come.
#[derive(Deserialize)]
pub struct Timer {
    pub id: String,
}

#[derive(Deserialize)]
pub struct User {
    pub message: Message,
    pub parent_tool_use_id: Option<CallId>,
    /// Its shape depends on the tool, and on whether it failed.
    #[serde(default)]
    pub tool_use_result: Value,
}

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<String>,
    pub content: Content,
    pub usage: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    ToolUse {
        id: CallId,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: CallId,
        #[serde(default)]
        content: Value,
        is_error: Option<bool>,
    },
    #[serde(rename = "redacted_thinking", alias = "image", alias = "document")]
    Ignored,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    #[serde(alias = "inputTokens")]
    pub input_tokens: u64,
    #[serde(alias = "outputTokens")]
    pub output_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    pub cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    pub cache_creation_input_tokens: Option<u64>,
    #[serde(rename = "costUSD")]
    pub cost_usd: Option<f64>,
    #[serde(rename = "contextWindow")]
    pub context_window: Option<u64>,
}

impl Tokens {
    pub fn all_input(&self) -> u64 {
        let cached = [self.cache_read_input_tokens, self.cache_creation_input_tokens];
        cached.into_iter().flatten().fold(self.input_tokens, u64::saturating_add)
    }

    pub fn usage_with_cost(&self) -> Usage {
        Usage { cost_usd: self.cost_usd, ..self.usage() }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.all_input(),
            cached_tokens: self.cache_read_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens,
            ..Usage::default()
        }
    }
}

/// The window that is nearest to its limit, and with a subscription all of them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    rate_limit_type: Option<String>,
    #[serde(flatten)]
    nearest: Window,
    /// Requests go on, and are paid for as extra usage.
    #[serde(default)]
    is_using_overage: bool,
    #[serde(default)]
    unified_windows: BTreeMap<String, Window>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    status: Option<String>,
    utilization: Option<f64>,
    resets_at: Option<i64>,
}

impl Window {
    fn is_used_up(&self) -> bool {
        self.status.as_deref() == Some("rejected")
    }

    fn reset(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.resets_at?).ok()
    }
}

impl Limits {
    pub fn reached_until(&self) -> Option<Timestamp> {
        self.nearest.reset().filter(|_| self.nearest.is_used_up() && !self.is_using_overage)
    }

    pub fn windows(mut self) -> impl Iterator<Item = RateLimit> {
        if let Some(name) = self.rate_limit_type
            && (self.nearest.is_used_up() || !self.unified_windows.contains_key(&name))
        {
            self.unified_windows.insert(name, self.nearest);
        }
        self.unified_windows.into_iter().map(|(name, window)| RateLimit {
            window: name.replace("five_hour", "5 hours").replace("seven_day", "7 days").replace('_', " "),
            used_percent: window
                .is_used_up()
                .then_some(1.0)
                .or(window.utilization)
                .map(|share| (share * 100.0).round()),
            resets_at: window.reset(),
        })
    }
}

#[derive(Deserialize)]
pub struct StreamEvent {
    #[serde(default)]
    pub delta: TextDelta,
}

#[derive(Default, Deserialize)]
pub struct TextDelta {
    pub text: Option<String>,
    pub thinking: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    Init {
        session_id: String,
        model: Option<String>,
        #[serde(rename = "permissionMode")]
        permission_mode: Option<String>,
        #[serde(default)]
        mcp_servers: Vec<Server>,
    },
    Status {
        #[serde(rename = "permissionMode")]
        permission_mode: Option<String>,
    },
    SessionStateChanged {
        state: String,
    },
    ApiRetry {
        attempt: u32,
        max_retries: u32,
        retry_delay_ms: f64,
        error_status: Option<u16>,
    },
    #[serde(alias = "model_refusal_fallback")]
    ModelFallback {
        fallback_model: String,
        content: String,
    },
    #[serde(alias = "local_command_output", alias = "notification")]
    Informational {
        #[serde(alias = "text")]
        content: String,
    },
    CompactBoundary,
    SessionWritesLost,
    HookResponse {
        hook_name: String,
        outcome: Option<String>,
        stderr: Option<String>,
    },
    TaskNotification {
        tool_use_id: Option<CallId>,
        status: String,
        summary: Option<String>,
    },
    TaskProgress {
        tool_use_id: Option<CallId>,
        #[serde(default)]
        workflow_progress: Vec<WorkflowAgent>,
    },
    CommandsChanged {
        commands: Vec<Offer>,
    },
    #[serde(rename = "thinking_tokens", alias = "task_started", alias = "task_updated")]
    #[serde(alias = "background_tasks_changed", alias = "hook_started", alias = "hook_progress")]
    #[serde(
        alias = "model_refusal_no_fallback",
        alias = "permission_denied",
        alias = "elicitation_complete",
        alias = "vcs_state_changed"
    )]
    #[serde(alias = "control_request_progress", alias = "memory_recall", alias = "plugin_install")]
    #[serde(alias = "files_persisted", alias = "mirror_error", alias = "worker_shutting_down")]
    Ignored,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowAgent {
    /// None until it has started, and for a phase.
    pub agent_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Server {
    pub name: String,
    pub status: String,
}

#[derive(Deserialize)]
pub struct TurnResult {
    #[serde(default)]
    pub is_error: bool,
    pub result: Option<String>,
    #[serde(default)]
    pub errors: Vec<String>,
    pub terminal_reason: Option<String>,
    pub stop_reason: Option<String>,
    pub api_error_status: Option<u16>,
    pub startup_failure_reason: Option<String>,
    /// The main conversation's alone.
    pub usage: Option<Tokens>,
    /// Includes sub-agents. Unlike its `total_cost_usd`, this does not add up across resumes.
    pub model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
}

#[derive(Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    pub error: Option<String>,
    #[serde(default)]
    pub response: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Initialized {
    pub commands: Vec<Offer>,
    pub models: Vec<Model>,
    pub claude_code_version: Option<String>,
    pub current_permission_mode: Option<String>,
    pub hook_on_failure_supported: bool,
}

#[derive(Deserialize)]
pub struct Model {
    pub value: String,
    #[serde(default)]
    pub description: String,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum ControlRequest {
    HookCallback {
        input: ToolCall,
    },
    CanUseTool(ToolCall),
    Elicitation {
        mcp_server_name: String,
        message: String,
        url: Option<String>,
        requested_schema: Option<Form>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct ToolCall {
    pub tool_name: String,
    #[serde(alias = "tool_input")]
    pub input: Value,
    pub tool_use_id: Option<CallId>,
    /// It follows the agent's shell, so it can differ from the session's.
    pub cwd: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpStatus {
    mcp_servers: Vec<ServerTools>,
}

#[derive(Deserialize)]
struct ServerTools {
    name: String,
    #[serde(default)]
    tools: Vec<McpTool>,
}

#[derive(Deserialize)]
struct McpTool {
    name: String,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Annotations {
    read_only: bool,
}

impl McpStatus {
    /// Claude Code puts `_` for each odd sign of a name, so several tools can be meant. All must be read-only then.
    pub fn is_read_only(&self, called: &str) -> bool {
        let plain = |name: &str| name.replace(|sign: char| !sign.is_ascii_alphanumeric() && sign != '-', "_");
        let all =
            self.mcp_servers.iter().flat_map(|server| server.tools.iter().map(move |tool| (server, tool)));
        let mut meant = all
            .filter(|(server, tool)| plain(&format!("mcp__{}__{}", server.name, tool.name)) == called)
            .peekable();
        meant.peek().is_some() && meant.all(|(_, tool)| tool.annotations.read_only)
    }
}

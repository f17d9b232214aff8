//! The parts of Claude Code's stream-json that the driver reads.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::model::{CallId, Offer, RateLimit, Usage};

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
        rate_limit_info: LimitWindow,
    },
    #[serde(rename = "tool_progress", alias = "attachment", alias = "keep_alive", alias = "tool_use_summary")]
    Ignored,
}

#[derive(Deserialize)]
pub struct Assistant {
    pub message: Message,
    pub parent_tool_use_id: Option<CallId>,
    /// Set on a message that Claude Code made up to describe a failed request.
    pub error: Option<String>,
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

    /// Without the cost.
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.all_input(),
            cached_tokens: self.cache_read_input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens,
            ..Usage::default()
        }
    }
}

/// The window that is nearest to its limit. How much of it is used comes only with a warning.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LimitWindow {
    status: Option<String>,
    rate_limit_type: Option<String>,
    utilization: Option<f64>,
    resets_at: Option<i64>,
}

impl LimitWindow {
    pub fn limit(self) -> Option<RateLimit> {
        let refused = (self.status.as_deref() == Some("rejected")).then_some(1.0);
        Some(RateLimit {
            window: self
                .rate_limit_type?
                .replace("five_hour", "5 hours")
                .replace("seven_day", "7 days")
                .replace('_', " "),
            used_percent: refused.or(self.utilization).map(|share| (share * 100.0).round()),
            resets_at: self.resets_at.and_then(|second| jiff::Timestamp::from_second(second).ok()),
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
    ModelFallback {
        fallback_model: String,
        content: String,
    },
    #[serde(alias = "local_command_output")]
    Informational {
        content: String,
    },
    CompactBoundary,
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
    CommandsChanged {
        commands: Vec<Offer>,
    },
    #[serde(
        rename = "thinking_tokens",
        alias = "task_started",
        alias = "task_progress",
        alias = "task_updated"
    )]
    #[serde(alias = "background_tasks_changed", alias = "hook_started", alias = "hook_progress")]
    Ignored,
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
    pub api_error_status: Option<u16>,
    pub startup_failure_reason: Option<String>,
    /// The main conversation's alone.
    pub usage: Option<Tokens>,
    /// Includes sub-agents. Unlike `total_cost_usd`, it does not add up across resumes.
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
    HookCallback { input: ToolCall },
    CanUseTool(ToolCall),
}

#[derive(Deserialize)]
pub struct ToolCall {
    pub tool_name: String,
    #[serde(alias = "tool_input")]
    pub input: Value,
    pub tool_use_id: Option<CallId>,
    /// It follows the agent's shell, so it can differ from the session's.
    pub cwd: Option<PathBuf>,
}

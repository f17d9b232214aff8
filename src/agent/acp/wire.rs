//! The parts of the Agent Client Protocol that the driver reads. Agents differ in what they leave
//! out, so nearly everything is optional.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{CallId, Offer, PlanStep};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Initialized {
    pub protocol_version: u32,
    pub agent_capabilities: Capabilities,
    pub agent_info: Option<AgentInfo>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Capabilities {
    pub load_session: bool,
    pub prompt_capabilities: PromptCapabilities,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PromptCapabilities {
    pub image: bool,
}

#[derive(Deserialize)]
pub struct AgentInfo {
    pub version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub session_id: Option<String>,
    pub models: Option<Models>,
    pub modes: Option<Modes>,
    /// Some agents offer their models and modes only in this way.
    pub config_options: Option<Vec<ConfigOption>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigOption {
    pub id: String,
    pub category: Option<String>,
    #[serde(default)]
    pub current_value: Value,
    #[serde(default)]
    pub options: Vec<Choice>,
}

#[derive(Deserialize)]
pub struct Choice {
    pub value: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_read_tokens: Option<u64>,
}

#[derive(Deserialize)]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    pub current_model_id: String,
    pub available_models: Vec<Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub model_id: String,
    pub description: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Modes {
    pub current_mode_id: String,
    #[serde(default)]
    pub available_modes: Vec<Mode>,
}

#[derive(Deserialize)]
pub struct Mode {
    pub id: String,
}

#[derive(Deserialize)]
#[expect(clippy::enum_variant_names, reason = "they are the protocol's names")]
#[serde(tag = "sessionUpdate", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Update {
    AgentMessageChunk {
        content: Value,
        message_id: Option<String>,
    },
    AgentThoughtChunk {
        content: Value,
    },
    #[serde(alias = "tool_call_update")]
    ToolCall(ToolCall),
    Plan {
        entries: Vec<PlanStep>,
    },
    AvailableCommandsUpdate {
        available_commands: Vec<Offer>,
    },
    CurrentModeUpdate {
        current_mode_id: String,
    },
    UsageUpdate {
        used: u64,
        size: u64,
        cost: Option<Cost>,
    },
    #[serde(rename = "user_message_chunk", alias = "session_info_update", alias = "config_option_update")]
    Ignored,
}

/// A field that is absent keeps its earlier value.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_call_id: CallId,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub status: Option<String>,
    pub content: Option<Vec<ToolContent>>,
    pub locations: Option<Vec<Location>>,
    pub raw_input: Option<Value>,
    pub raw_output: Option<Value>,
    #[serde(rename = "_meta")]
    pub meta: Option<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ToolContent {
    Content {
        content: Value,
    },
    Diff {
        path: PathBuf,
        old_text: Option<String>,
        new_text: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    pub path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolCall,
    pub options: Vec<PermissionOption>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResult {
    pub stop_reason: String,
    pub usage: Option<Tokens>,
}

/// A notification from one of the plugins in `registry/gates`.
#[derive(Deserialize)]
#[serde(tag = "method", content = "params")]
pub enum FromGate {
    #[serde(rename = "_pilothouse/gate")]
    Loaded {},
    #[serde(rename = "_pilothouse/tokens")]
    Tokens(Tokens),
    #[serde(rename = "_pilothouse/retry")]
    Retry { text: String },
    /// The HTTP status of the request with which the turn is about to fail.
    #[serde(rename = "_pilothouse/status")]
    Status { status: u16 },
}

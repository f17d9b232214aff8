//! The calls of a workflow's agents. Claude Code prints no messages for them, so they are read from its hooks.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{conversation::Conversation, wire::WorkflowAgent};
use crate::{
    agent::{Output, content_text},
    model::{CallId, ToolResult, ToolStatus},
};

/// The callback after each call.
pub const CALLBACK: &str = "workflow";

#[derive(Deserialize)]
struct Hook {
    hook_event_name: String,
    agent_id: String,
    agent_type: String,
    cwd: Option<PathBuf>,
    tool_name: String,
    tool_input: Value,
    tool_use_id: CallId,
    #[serde(default)]
    tool_response: Value,
    error: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Workflows {
    /// The call that has started each agent's workflow.
    parents: HashMap<String, CallId>,
    /// Calls without a result, each with its parent.
    open: HashMap<CallId, Option<CallId>>,
}

impl Workflows {
    pub fn add_hooks(hooks: &mut Value) {
        for event in ["PostToolUse", "PostToolUseFailure"] {
            hooks[event] = json!([{"hookCallbackIds": [CALLBACK]}]);
        }
    }

    pub fn progress(&mut self, workflow: &CallId, agents: Vec<WorkflowAgent>) {
        self.parents.extend(agents.into_iter().filter_map(|agent| Some((agent.agent_id?, workflow.clone()))));
    }

    /// Reports the call that a hook tells of, and gives it if it has now ended.
    pub fn read_hook(
        &mut self,
        hook: &Value,
        cwd: &Path,
        conversation: &mut Conversation,
        out: &mut Output,
    ) -> Option<CallId> {
        let hook = Hook::deserialize(hook).ok().filter(|hook| hook.agent_type == "workflow-subagent")?;
        let call = hook.tool_use_id;
        if hook.hook_event_name == "PreToolUse" {
            let parent = self.parents.get(&hook.agent_id).cloned();
            let cwd = hook.cwd.as_deref().unwrap_or(cwd);
            conversation.tool_use(call.clone(), &hook.tool_name, &hook.tool_input, parent.as_ref(), cwd, out);
            self.open.insert(call, parent);
            return None;
        }
        let parent = self.open.remove(&call)?;
        let details = &hook.tool_response;
        let (status, output) = match hook.error {
            Some(error) => (ToolStatus::Failed, error),
            None if details.is_object() => {
                let streams = ["stdout", "stderr"].map(|name| details[name].as_str().unwrap_or_default());
                (ToolStatus::Ok, streams.join("\n").trim().to_owned())
            }
            None => (ToolStatus::Ok, content_text(details)),
        };
        let result = ToolResult { output, ..ToolResult::bare(call.clone(), status) };
        conversation.tool_result(result, details, parent.as_ref(), out);
        Some(call)
    }

    /// No hook follows a call that was refused.
    pub fn refused(&mut self, call: &CallId, conversation: &mut Conversation, out: &mut Output) {
        if let Some(parent) = self.open.remove(call) {
            conversation.tool_result(
                ToolResult::bare(call.clone(), ToolStatus::Denied),
                &Value::Null,
                parent.as_ref(),
                out,
            );
        }
    }

    pub fn ended(&mut self, workflow: &CallId, conversation: &mut Conversation, out: &mut Output) {
        self.parents.retain(|_, parent| parent != workflow);
        for (call, _) in self.open.extract_if(|_, parent| parent.as_ref() == Some(workflow)) {
            conversation.tool_result(
                ToolResult::bare(call, ToolStatus::Cancelled),
                &Value::Null,
                Some(workflow),
                out,
            );
        }
    }
}

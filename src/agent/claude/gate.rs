//! Brings each of Claude Code's tool calls to a decision.
//!
//! A call is decided in the PreToolUse callback, which no setting or hook of a repository can
//! outvote. Another hook can still rewrite it afterwards, so an allowed call is sent on to
//! `can_use_tool`, which shows the final input, and passes there only if it is unchanged.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    control::{self, respond},
    tools::{self, TodoChange},
    wire::{ControlRequest, McpStatus, ToolCall},
};
use crate::{
    agent::{AskId, NotUnderstood, Output, Report, Setup, Understood, elicitation::Form, hooks, refusal},
    model::{Action, Answer, CallId, OWN_SERVER, Subject},
};

/// Starts the id of our request for the tools of MCP servers, which ends in that of the call's request.
const STATUS: &str = "mcp-status-";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stage {
    Callback,
    Permission,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    stage: Stage,
    call: ToolCall,
    subject: Subject,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Gate {
    pending: HashMap<AskId, Pending>,
    /// What the callback let through, until its result comes.
    allowed: HashMap<CallId, ToolCall>,
    /// What MCP servers are asking.
    forms: HashMap<AskId, Form>,
}

impl Gate {
    pub fn hooks() -> Value {
        json!({"PreToolUse": [{"hookCallbackIds": ["gate"], "timeout": hooks::TIMEOUT_SECONDS, "onFailure": "block"}]})
    }

    pub fn request(&mut self, id: AskId, request: &Value, setup: &Setup, out: &mut Output) -> Understood {
        let (stage, mut call) = match ControlRequest::deserialize(request) {
            Ok(ControlRequest::HookCallback { input }) => (Stage::Callback, input),
            Ok(ControlRequest::CanUseTool(call)) => (Stage::Permission, call),
            Ok(ControlRequest::Elicitation { mcp_server_name, message, url, requested_schema }) => {
                let form = requested_schema.unwrap_or_default();
                let subject = form.questions(&mcp_server_name, &message, url.as_deref());
                out.report(Report::Ask { id: id.clone(), call: None, subject });
                self.forms.insert(id, form);
                return Ok(());
            }
            Err(_) => {
                let refusal = json!({"subtype": "error", "request_id": id.0, "error": "Unsupported request"});
                out.lines.push(json!({"type": "control_response", "response": refusal}));
                return Err(NotUnderstood);
            }
        };
        let earlier = call.tool_use_id.as_ref().and_then(|id| self.allowed.remove(id));
        call.cwd = call.cwd.or_else(|| earlier.as_ref()?.cwd.clone());
        let cwd = call.cwd.as_ref().unwrap_or(&setup.cwd);
        let subject = tools::subject(&call.tool_name, &call.input, cwd);

        let unchanged =
            earlier.is_some_and(|earlier| tools::subject(&earlier.tool_name, &earlier.input, cwd) == subject);
        let bookkeeping = is_bookkeeping(&call.tool_name, &call.input, setup);
        // A question or a plan can only be answered at the second stage.
        let for_a_person = !matches!(subject, Subject::Action(_));
        let is_of_users_server =
            matches!(&subject, Subject::Action(Action::Mcp { server, .. }) if server != OWN_SERVER);
        match stage {
            Stage::Callback if bookkeeping || for_a_person => respond(&id, json!({}), out),
            Stage::Permission if bookkeeping || unchanged => respond(&id, json!({"behavior": "allow"}), out),
            // Only the list of a server's tools says which of them are read-only.
            _ if is_of_users_server => {
                control::request(&format!("{STATUS}{}", id.0), json!({"subtype": "mcp_status"}), out);
                self.pending.insert(id, Pending { stage, call, subject });
            }
            _ => {
                out.report(Report::Ask {
                    id: id.clone(),
                    call: call.tool_use_id.clone(),
                    subject: subject.clone(),
                });
                self.pending.insert(id, Pending { stage, call, subject });
            }
        }
        Ok(())
    }

    /// Asks about the call for which this response was awaited. Says whether it is such a response.
    pub fn take_status(&mut self, request_id: &str, response: &Value, out: &mut Output) -> bool {
        let Some(id) = request_id.strip_prefix(STATUS).map(|id| AskId(id.to_owned())) else { return false };
        if let Some(Pending { call, subject, .. }) = self.pending.get_mut(&id) {
            if let Subject::Action(Action::Mcp { read_only, .. }) = subject {
                *read_only =
                    McpStatus::deserialize(response).is_ok_and(|all| all.is_read_only(&call.tool_name));
            }
            out.report(Report::Ask { id, call: call.tool_use_id.clone(), subject: subject.clone() });
        }
        true
    }

    pub fn answer(&mut self, id: &AskId, answer: Answer, out: &mut Output) {
        if let Some(form) = self.forms.remove(id) {
            return respond(id, form.reply(answer), out);
        }
        let Some(Pending { stage, mut call, subject }) = self.pending.remove(id) else { return };
        let response = match (stage, answer, subject) {
            (Stage::Callback, Answer::Allow, subject) => {
                self.allowed.extend(call.tool_use_id.clone().map(|id| (id, call)));
                // Without an opinion, a read does not set off the user's PermissionRequest hooks.
                match subject {
                    Subject::Action(action) if action.must_be_gated() => {
                        hooks::decision("ask", "Allowed in Pilothouse")
                    }
                    _ => json!({}),
                }
            }
            (Stage::Callback, other, _) => hooks::denial(&refusal(&other)),
            (Stage::Permission, Answer::Allow, _) => json!({"behavior": "allow", "updatedInput": call.input}),
            (Stage::Permission, Answer::Replies(replies), Subject::Questions(questions)) => {
                call.input["answers"] =
                    questions.into_iter().map(|asked| asked.question).zip(replies).collect();
                json!({"behavior": "allow", "updatedInput": call.input})
            }
            (Stage::Permission, other, _) => {
                json!({"behavior": "deny", "message": refusal(&other)})
            }
        };
        respond(id, response, out);
    }

    pub fn call_of(&self, id: &AskId) -> Option<&CallId> {
        self.pending.get(id)?.call.tool_use_id.as_ref()
    }

    pub fn withdraw(&mut self, id: AskId, out: &mut Output) {
        if self.pending.remove(&id).is_some() || self.forms.remove(&id).is_some() {
            out.report(Report::Withdrawn(id));
        }
    }

    pub fn call_ended(&mut self, call: &CallId) {
        self.allowed.remove(call);
    }
}

pub fn is_bookkeeping(tool: &str, input: &Value, setup: &Setup) -> bool {
    setup.spec.unasked_tools.iter().any(|unasked| unasked == tool) || TodoChange::of(tool, input).is_some()
}

//! Writes the control messages that go to Claude Code beside the conversation.

use serde_json::{Value, json};

use crate::agent::{AskId, Output};

/// Claude Code repeats `id` in its response.
pub fn request(id: &str, request: Value, out: &mut Output) {
    out.lines.push(json!({"type": "control_request", "request_id": id, "request": request}));
}

pub fn respond(id: &AskId, response: Value, out: &mut Output) {
    let response = json!({"subtype": "success", "request_id": id.0, "response": response});
    out.lines.push(json!({"type": "control_response", "response": response}));
}

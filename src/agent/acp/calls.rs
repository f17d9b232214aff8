//! Follows ACP tool calls, which arrive in pieces, and reports each once it says what it does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    action::{action, text},
    wire::ToolCall,
};
use crate::{
    agent::{Output, Setup},
    model::{Action, CallId, EventBody, Stream, ToolResult, ToolStatus},
};

#[derive(Serialize, Deserialize)]
struct Open {
    call: ToolCall,
    /// The action that was reported for the call, once it has been.
    action: Option<Action>,
    asked: bool,
    is_cancelled: bool,
    /// Agents repeat all the output so far with each update.
    output: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calls(Vec<Open>);

impl Calls {
    pub fn update(&mut self, update: ToolCall, setup: &Setup, out: &mut Output) {
        let (index, output) = (self.index_of(&update), update.content.as_deref().map(text));
        let open = &mut self.0[index];
        open.merge(update);
        let status = match open.call.status.as_deref() {
            Some("completed") => ToolStatus::Ok,
            Some("failed") => ToolStatus::Failed,
            status => {
                // An edit has no diff yet, and some agents call it "in progress" before they ask.
                if status == Some("in_progress") && open.call.kind.as_deref() != Some("edit") {
                    open.announce(setup, out);
                    let more = output.as_deref().and_then(|all| all.strip_prefix(&open.output));
                    if let Some(more) = more.filter(|more| !more.is_empty()) {
                        out.delta(Stream::Output(open.call.tool_call_id.clone()), more.to_owned());
                        open.output.push_str(more);
                    }
                }
                return;
            }
        };
        self.0.remove(index).finish(status, output, setup, out);
    }

    /// The call and the action that a permission request is about.
    pub fn asked(&mut self, mut request: ToolCall, setup: &Setup, out: &mut Output) -> (CallId, Action) {
        // Some agents give the request an id of its own; it then means their latest call of that kind.
        // Our own plugins never do.
        if !setup.spec.gate_announces
            && !self.is_open(&request.tool_call_id)
            && let Some(open) = self.0.iter().rfind(|open| !open.asked && open.call.kind == request.kind)
        {
            request.tool_call_id = open.call.tool_call_id.clone();
        }
        let index = self.index_of(&request);
        let open = &mut self.0[index];
        open.merge(request);
        open.asked = true;
        open.announce(setup, out);
        (open.call.tool_call_id.clone(), action(&open.call, setup))
    }

    pub fn cancel_all(&mut self) {
        self.0.iter_mut().for_each(|open| open.is_cancelled = true);
    }

    pub fn is_open(&self, call: &CallId) -> bool {
        self.0.iter().any(|open| open.call.tool_call_id == *call)
    }

    /// Some agents never complete a call, so the end of the turn does.
    pub fn close_all(&mut self, setup: &Setup, out: &mut Output) {
        self.0.drain(..).for_each(|open| open.finish(ToolStatus::Cancelled, None, setup, out));
    }

    fn index_of(&mut self, call: &ToolCall) -> usize {
        self.0.iter().position(|open| open.call.tool_call_id == call.tool_call_id).unwrap_or_else(|| {
            self.0.push(Open {
                call: call.clone(),
                action: None,
                asked: false,
                is_cancelled: false,
                output: String::new(),
            });
            self.0.len() - 1
        })
    }
}

impl Open {
    fn merge(&mut self, update: ToolCall) {
        let call = &mut self.call;
        call.title = update.title.or(call.title.take());
        call.kind = update.kind.or(call.kind.take());
        call.status = update.status.or(call.status.take());
        call.content = update.content.or(call.content.take());
        call.locations = update.locations.filter(|places| !places.is_empty()).or(call.locations.take());
        // A request repeats only a part of the input.
        match (&mut call.raw_input, update.raw_input) {
            (Some(Value::Object(known)), Some(Value::Object(more))) => known.extend(more),
            (known, more) => *known = more.or(known.take()),
        }
        call.meta = update.meta.or(call.meta.take());
        call.raw_output = update.raw_output.or(call.raw_output.take());
    }

    fn announce(&mut self, setup: &Setup, out: &mut Output) {
        if self.action.is_none() {
            let action = self.action.insert(action(&self.call, setup)).clone();
            out.event(EventBody::ToolCall { call: self.call.tool_call_id.clone(), action });
        }
    }

    fn finish(mut self, status: ToolStatus, output: Option<String>, setup: &Setup, out: &mut Output) {
        self.announce(setup, out);
        let call = self.call.tool_call_id;
        if let (ToolStatus::Ok, Some(Action::Edit { files })) = (status, self.action) {
            files.into_iter().for_each(|file| out.event(EventBody::edited(&call, file)));
        }
        let raw = self.call.raw_output.unwrap_or_default();
        let exit_code = raw["exitCode"]
            .as_i64()
            .or(raw["metadata"]["exit"].as_i64())
            .and_then(|code| code.try_into().ok());
        let status = match exit_code {
            None if self.is_cancelled && matches!(self.call.kind.as_deref(), Some("execute")) => {
                ToolStatus::Cancelled
            }
            Some(code) if code != 0 => ToolStatus::Failed,
            _ => status,
        };
        out.event(EventBody::ToolResult(ToolResult {
            call,
            status,
            output: output.unwrap_or(self.output),
            exit_code,
        }));
    }
}

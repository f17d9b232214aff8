//! Follows ACP tool calls, which arrive in pieces, and reports each once it says what it does.

use serde_json::Value;

use super::wire::{ToolCall, ToolContent};
use crate::{
    agent::{Output, Setup, content_text, patch, pretty},
    model::{Action, CallId, EventBody, FileDiff, FileStatus, Stream, ToolResult, ToolStatus},
};

struct Open {
    call: ToolCall,
    /// What it was announced as.
    action: Option<Action>,
    asked: bool,
    is_cancelled: bool,
    /// Agents repeat all the output so far with each update.
    output: String,
}

#[derive(Default)]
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
        if !self.0.iter().any(|open| open.call.tool_call_id == request.tool_call_id)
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

fn text(content: &[ToolContent]) -> String {
    let text = |part: &ToolContent| match part {
        ToolContent::Content { content } => Some(content_text(content)),
        _ => None,
    };
    content.iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

fn action(call: &ToolCall, setup: &Setup) -> Action {
    let (title, cwd) = (call.title.clone().unwrap_or_default(), &setup.cwd);
    let input = call.raw_input.clone().unwrap_or_default();
    let file = |part: &ToolContent| match part {
        ToolContent::Diff { path, old_text, new_text } => {
            let old = old_text.as_deref().unwrap_or_default();
            let status = if old.is_empty() { FileStatus::Added } else { FileStatus::Modified };
            Some(FileDiff::between(cwd.join(path), status, old, new_text))
        }
        _ => None,
    };
    let mut files: Vec<_> = call.content.iter().flatten().filter_map(file).collect();
    // OpenCode's diffs of a patch leave out what it moves away, and show a deletion as a change.
    let patched = input["patchText"]
        .as_str()
        .filter(|_| call.kind.as_deref() == Some("edit"))
        .map(|text| patch::files(text, cwd));
    for named in patched.into_iter().flatten() {
        match files.iter_mut().find(|file| file.path == named.path) {
            Some(file) if named.status == FileStatus::Deleted => file.status = named.status,
            Some(_) => {}
            None => files.push(named),
        }
    }
    let arguments = call.raw_input.as_ref().map(pretty).unwrap_or_default();
    match (call.kind.as_deref(), call.locations.as_deref().unwrap_or_default()) {
        (Some("execute"), _) => {
            let command = input["command"].as_str().unwrap_or(&title);
            let command = command.strip_prefix(&setup.spec.acp.command_prefix).unwrap_or(command).to_owned();
            Action::Command { command, cwd: folder(call, &input).map(|folder| cwd.join(folder)) }
        }
        _ if !files.is_empty() => Action::Edit { files },
        (Some("read"), [only]) => Action::Read { path: cwd.join(&only.path), pattern: None },
        (Some("search"), [] | [_])
            if let Some(pattern) = input["pattern"].as_str()
                && !pattern.contains("..") =>
        {
            let named = call.locations.iter().flatten().next().map(|only| only.path.clone());
            let path = named.or(input["path"].as_str().map(Into::into)).unwrap_or_default();
            Action::Read { path: cwd.join(path), pattern: Some(pattern.to_owned()) }
        }
        (Some("fetch"), _) => Action::Web { target: input["url"].as_str().map_or(title, str::to_owned) },
        _ => match server_and_tool(call) {
            // Where there is no input, the title shows it.
            Some((server, tool)) => Action::Mcp {
                server: server.to_owned(),
                tool: tool.to_owned(),
                arguments: if arguments.is_empty() { title } else { arguments },
            },
            None => Action::Tool { name: title, arguments },
        },
    }
}

/// Where a command runs. Gemini CLI says that only in prose.
fn folder(call: &ToolCall, input: &Value) -> Option<String> {
    let in_prose =
        || Some(text(call.content.as_deref()?).strip_prefix("[in ")?.split_once(']')?.0.to_owned());
    input["workdir"].as_str().or(input["cwd"].as_str()).map(str::to_owned).or_else(in_prose)
}

/// ACP has no word for an MCP call, and each agent has its own way to name one.
fn server_and_tool(call: &ToolCall) -> Option<(&str, &str)> {
    let title = call.title.as_deref().filter(|_| call.kind.as_deref() == Some("other"))?;
    let named = call.meta.as_ref().map(|meta| meta.get("mcp").unwrap_or(&meta["gemini-cli"]["mcp"]));
    named
        .and_then(|mcp| mcp["server_name"].as_str().zip(mcp["tool_name"].as_str()))
        .or_else(|| title.strip_prefix("mcp__")?.split_once("__"))
}

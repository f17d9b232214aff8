//! A conversation as Codex saves it.
//!
//! Most things are in it twice. Calls and answers are taken from the model's items, which every version
//! writes, and prompts from the events, since the items mix them with what Codex adds. So are the calls that a
//! model makes from JavaScript, of which its items hold only the script.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    items::{self, command_action, tool_status},
    wire::{Change, ChangeKind},
};
use crate::{
    agent::{
        NotUnderstood, Output, Understood, content_text, patch, pretty,
        transcript::{Format, IsOwn, Known},
    },
    model::{Action, CallId, EventBody, FileDiff, PlanStep, ToolResult, ToolStatus, Usage},
};

/// The tool that runs such a script.
const SCRIPT: &str = "exec";

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: Option<Timestamp>,
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Context {
    id: Option<String>,
    forked_from_id: Option<String>,
    cwd: Option<PathBuf>,
    model: Option<String>,
    #[serde(default)]
    source: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Message {
        role: String,
        content: Value,
    },
    Reasoning {
        summary: Value,
    },
    #[serde(alias = "custom_tool_call")]
    FunctionCall {
        call_id: CallId,
        name: String,
        #[serde(alias = "input")]
        arguments: String,
    },
    #[serde(alias = "custom_tool_call_output")]
    FunctionCallOutput {
        call_id: CallId,
        output: Value,
    },
    #[serde(
        rename = "web_search_call",
        alias = "tool_search_call",
        alias = "tool_search_output",
        alias = "additional_tools",
        alias = "ghost_snapshot",
        alias = "compaction"
    )]
    Ignored,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    UserMessage {
        message: String,
    },
    ItemCompleted {
        item: Completed,
    },
    TokenCount {
        info: Option<Counts>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Completed {
    UserMessage {
        content: Value,
    },
    CommandExecution {
        id: CallId,
        command: Vec<String>,
        cwd: Option<String>,
        status: String,
        aggregated_output: Option<String>,
        exit_code: Option<i32>,
    },
    FileChange {
        id: CallId,
        changes: BTreeMap<PathBuf, SavedChange>,
        status: String,
    },
    McpToolCall {
        id: CallId,
        server: String,
        tool: String,
        status: String,
        #[serde(default)]
        arguments: Value,
        #[serde(default)]
        result: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct SavedChange {
    #[serde(flatten)]
    kind: ChangeKind,
    #[serde(default, alias = "content", alias = "unified_diff")]
    diff: String,
}

#[derive(Deserialize)]
struct Counts {
    total_token_usage: Tokens,
    last_token_usage: Tokens,
    model_context_window: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default)]
pub struct Rollout {
    cwd: PathBuf,
    /// The last conversation that the file names. A fork that copies its parent's lines names that, and repeats its totals.
    origin: Option<String>,
    /// The conversation that this one was forked from, until the first count, which may repeat that one's last.
    forked_from: Option<String>,
    /// A count is repeated at times; the total tells a repeat from a new one.
    total: Tokens,
    /// The open calls, with the files that each would change.
    calls: HashMap<CallId, Vec<FileDiff>>,
    /// The latest script, until an event tells what it did.
    script: Option<(CallId, String)>,
}

impl Format for Rollout {
    fn parse(&mut self, line: &str, known: &mut Known, is_own: IsOwn, out: &mut Output) -> Understood {
        let Line { kind, timestamp, payload } = serde_json::from_str(line)?;
        known.at = timestamp.or(known.at);
        match kind {
            "session_meta" | "turn_context" => {
                let Context { id, forked_from_id, cwd, model, source } = serde_json::from_str(payload.get())?;
                self.cwd = cwd.clone().unwrap_or_default();
                (known.cwd, known.model) = (known.cwd.take().or(cwd), model.or(known.model.take()));
                known.is_nested |= source.get("subagent").is_some();
                let parent = source["subagent"]["thread_spawn"]["parent_thread_id"].as_str();
                known.parent = known.parent.take().or(parent.map(str::to_owned));
                self.forked_from = self.forked_from.take().or(forked_from_id);
                self.origin = id.filter(|_| kind == "session_meta").or(self.origin.take());
            }
            "response_item" => self.item(serde_json::from_str(payload.get())?, out),
            "event_msg" => self.event(serde_json::from_str(payload.get())?, is_own, out),
            "compacted" => out.event(EventBody::info("The agent compacted its conversation.")),
            "world_state" | "token_usage_record" => {}
            _ => return Err(NotUnderstood),
        }
        Ok(())
    }
}

impl Rollout {
    fn event(&mut self, event: Event, is_own: IsOwn, out: &mut Output) {
        match event {
            Event::UserMessage { message } => out.event(EventBody::prompt(message)),
            Event::ItemCompleted { item: Completed::UserMessage { content } } => {
                out.event(EventBody::prompt(content_text(&content)))
            }
            Event::ItemCompleted { item } => self.scripted_call(item, out),
            Event::TokenCount {
                info: Some(Counts { total_token_usage: total, last_token_usage: last, model_context_window }),
            } if std::mem::replace(&mut self.total, total) != total
                && self.forked_from.take().or(self.origin.clone()).is_none_or(|origin| {
                    is_own(&format!("{origin} {} {}", total.input_tokens, total.output_tokens))
                }) =>
            {
                out.event(EventBody::Usage(Usage {
                    input_tokens: last.input_tokens,
                    cached_tokens: last.cached_input_tokens,
                    output_tokens: last.output_tokens,
                    cost_usd: None,
                    context_used: Some(last.input_tokens.saturating_add(last.output_tokens)),
                    context_size: model_context_window,
                }));
            }
            _ => {}
        }
    }

    fn scripted_call(&mut self, item: Completed, out: &mut Output) {
        let (action, result) = match item {
            Completed::CommandExecution { id, command, cwd, status, aggregated_output, exit_code } => {
                let cwd = cwd.map(|cwd| {
                    reqwest::Url::parse(&cwd)
                        .ok()
                        .and_then(|url| url.to_file_path().ok())
                        .unwrap_or(cwd.into())
                });
                let quoted = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
                let output = aggregated_output.unwrap_or_default();
                (
                    command_action(&quoted, cwd),
                    ToolResult { call: id, status: tool_status(&status), output, exit_code },
                )
            }
            Completed::FileChange { id, changes, status } => {
                let changes =
                    changes.into_iter().map(|(path, SavedChange { kind, diff })| Change { path, kind, diff });
                (
                    Action::Edit { files: items::files(&Vec::from_iter(changes)) },
                    ToolResult::bare(id, tool_status(&status)),
                )
            }
            Completed::McpToolCall { id, server, tool, status, arguments, result } => (
                Action::mcp(&server, &tool, pretty(&arguments)),
                ToolResult {
                    output: content_text(&result["content"]),
                    ..ToolResult::bare(id, tool_status(&status))
                },
            ),
            Completed::UserMessage { .. } | Completed::Other => return,
        };
        // A call that the model has made itself has the model's id.
        if !result.call.0.starts_with(SCRIPT) {
            return;
        }
        self.script = None;
        out.event(EventBody::ToolCall { call: result.call.clone(), action: action.clone() });
        if let (Action::Edit { files }, ToolStatus::Ok) = (action, result.status) {
            files.into_iter().for_each(|file| out.event(EventBody::edited(&result.call, file)));
        }
        out.event(EventBody::ToolResult(result));
    }

    fn item(&mut self, item: Item, out: &mut Output) {
        let said = |content: &Value| Some(content_text(content)).filter(|text| !text.trim().is_empty());
        match item {
            Item::Message { role, content }
                if role == "assistant"
                    && let Some(text) = said(&content) =>
            {
                out.event(EventBody::Message { text })
            }
            Item::Reasoning { summary } if let Some(text) = said(&summary) => {
                out.event(EventBody::Reasoning { text })
            }
            Item::FunctionCall { call_id, name, arguments } if name == SCRIPT => {
                self.script = Some((call_id, arguments))
            }
            Item::FunctionCallOutput { call_id, output }
                if let Some((call, arguments)) = self.script.take_if(|(call, _)| *call == call_id) =>
            {
                let output = content_text(&output);
                let status =
                    if output.starts_with("Script failed") { ToolStatus::Failed } else { ToolStatus::Ok };
                out.event(EventBody::ToolCall {
                    call: call.clone(),
                    action: Action::Tool { name: SCRIPT.to_owned(), arguments },
                });
                out.event(EventBody::ToolResult(ToolResult { output, ..ToolResult::bare(call, status) }));
            }
            Item::FunctionCall { call_id: call, name, arguments } => {
                let input: Value = serde_json::from_str(&arguments).unwrap_or_default();
                if name == "update_plan"
                    && let Ok(steps) = Vec::<PlanStep>::deserialize(&input["plan"])
                {
                    return out.event(EventBody::Plan { text: String::new(), steps });
                }
                let action = self.action(name, arguments, &input);
                self.calls.insert(
                    call.clone(),
                    if let Action::Edit { files } = &action { files.clone() } else { Vec::new() },
                );
                out.event(EventBody::ToolCall { call, action });
            }
            Item::FunctionCallOutput { call_id: call, output }
                if let Some(files) = self.calls.remove(&call) =>
            {
                let (exit_code, output) = split_exit_code(content_text(&output));
                let has_failed = exit_code.map_or(!files.is_empty(), |code| code != 0);
                files
                    .into_iter()
                    .filter(|_| !has_failed)
                    .for_each(|file| out.event(EventBody::edited(&call, file)));
                let status = if has_failed { ToolStatus::Failed } else { ToolStatus::Ok };
                out.event(EventBody::ToolResult(ToolResult { call, status, output, exit_code }));
            }
            _ => {}
        }
    }

    fn action(&self, name: String, arguments: String, input: &Value) -> Action {
        let cwd = Some(self.cwd.join(input["workdir"].as_str().unwrap_or_default()).components().collect());
        match (name.as_str(), input.get("cmd").or(input.get("command"))) {
            ("apply_patch", _) => {
                Action::Edit { files: patch::files(input["input"].as_str().unwrap_or(&arguments), &self.cwd) }
            }
            ("exec_command" | "shell_command", Some(Value::String(command))) => {
                Action::Command { command: command.clone(), cwd }
            }
            ("shell", Some(Value::Array(words))) => command_action(
                &shlex::try_join(words.iter().filter_map(Value::as_str)).unwrap_or_default(),
                cwd,
            ),
            _ => Action::Tool { name, arguments },
        }
    }
}

/// A result begins with a few lines about the run, or in older versions is JSON.
fn split_exit_code(told: String) -> (Option<i32>, String) {
    if let Ok(old) = serde_json::from_str::<Value>(&told)
        && let Some((code, output)) = old["metadata"]["exit_code"].as_i64().zip(old["output"].as_str())
    {
        return (code.try_into().ok(), output.to_owned());
    }
    let Some((head, output)) = told.split_once("\nOutput:\n") else { return (None, told) };
    let code = |line: &str| {
        line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code "))?.parse().ok()
    };
    (head.lines().find_map(code), output.to_owned())
}

//! Turns Claude Code's messages into events, and pairs each tool result with its call.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    tools::{self, TodoChange, TodoList},
    wire::{Block, Content, Timer, User},
};
use crate::{
    agent::{NotUnderstood, Output, Understood, content_text},
    model::{Action, CallId, EventBody, FileDiff, Subject, ToolResult, ToolStatus},
};

#[derive(Serialize, Deserialize)]
enum Call {
    Shown {
        is_command: bool,
    },
    /// It goes on after its result, until a notification ends it.
    Background {
        parent: Option<CallId>,
    },
    /// A wake-up, or with an id a loop. It lives in Claude Code's process, so its call stays open until it is over.
    Timer {
        id: Option<String>,
        set: ToolResult,
        order: usize,
    },
    Todo(TodoChange),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Conversation {
    cwd: PathBuf,
    calls: HashMap<CallId, Call>,
    todos: TodoList,
    timers_set: usize,
}

impl Conversation {
    pub fn assistant(
        &mut self,
        content: Content,
        parent: Option<&CallId>,
        cwd: &Path,
        out: &mut Output,
    ) -> Understood {
        let blocks = match content {
            Content::Text(text) => vec![Block::Text { text }],
            Content::Blocks(blocks) => blocks,
        };
        cwd.clone_into(&mut self.cwd);
        let mut understood = Ok(());
        for block in blocks {
            match block {
                Block::Text { text } if !text.trim().is_empty() => {
                    out.nested(parent, EventBody::Message { text })
                }
                Block::Thinking { thinking: text } if !text.trim().is_empty() => {
                    out.nested(parent, EventBody::Reasoning { text });
                }
                Block::ToolUse { id, name, input } => self.tool_use(id, &name, &input, parent, cwd, out),
                Block::Text { .. } | Block::Thinking { .. } | Block::Ignored => {}
                Block::ToolResult { .. } | Block::Other => understood = Err(NotUnderstood),
            }
        }
        understood
    }

    pub fn tool_use(
        &mut self,
        call: CallId,
        name: &str,
        input: &Value,
        parent: Option<&CallId>,
        cwd: &Path,
        out: &mut Output,
    ) {
        if let Some(change) = TodoChange::of(name, input) {
            self.calls.insert(call, Call::Todo(change));
            return;
        }
        match tools::subject(name, input, cwd) {
            Subject::Action(action) => {
                self.calls.insert(
                    call.clone(),
                    Call::Shown { is_command: matches!(action, Action::Command { .. }) },
                );
                out.nested(parent, EventBody::ToolCall { call, action });
            }
            Subject::Plan(text) if !text.is_empty() => {
                out.nested(parent, EventBody::Plan { text, steps: Vec::new() })
            }
            // Its approval shows it.
            Subject::Plan(_) | Subject::Questions(_) | Subject::Mount(_) | Subject::Connection(_) => {}
        }
    }

    /// Gives the calls that now have their result.
    pub fn user(&mut self, user: User, out: &mut Output) -> Vec<CallId> {
        let parent = user.parent_tool_use_id.as_ref();
        let blocks = match user.message.content {
            Content::Blocks(blocks) => blocks,
            Content::Text(text) => {
                let printed = text.strip_prefix("<local-command-stdout>");
                let printed = printed.and_then(|rest| rest.strip_suffix("</local-command-stdout>"));
                if let Some(text) = printed.filter(|text| !text.is_empty()) {
                    out.event(EventBody::info(text));
                }
                return Vec::new();
            }
        };
        let mut ended = Vec::new();
        for block in blocks {
            if let Block::ToolResult { tool_use_id, content, is_error } = block {
                let status = if is_error == Some(true) { ToolStatus::Failed } else { ToolStatus::Ok };
                let result = ToolResult {
                    output: content_text(&content),
                    ..ToolResult::bare(tool_use_id.clone(), status)
                };
                self.tool_result(result, &user.tool_use_result, parent, out);
                ended.push(tool_use_id);
            }
        }
        ended
    }

    pub fn tool_result(
        &mut self,
        mut result: ToolResult,
        details: &Value,
        parent: Option<&CallId>,
        out: &mut Output,
    ) {
        let succeeded = result.status == ToolStatus::Ok;
        match self.calls.remove(&result.call) {
            Some(Call::Todo(change)) if succeeded => {
                out.nested(
                    parent,
                    EventBody::Plan { text: String::new(), steps: self.todos.apply(change, details) },
                );
            }
            Some(Call::Shown { .. })
                if details["scheduledFor"].as_u64() > Some(0) || details["humanSchedule"].is_string() =>
            {
                self.timers_set += 1;
                let (id, order) = (details["id"].as_str().map(str::to_owned), self.timers_set);
                self.calls.insert(result.call.clone(), Call::Timer { id, set: result, order });
            }
            Some(Call::Shown { is_command })
                if details["isAsync"] == true
                    || details["backgroundTaskId"].is_string()
                    || details["taskId"].is_string()
                        && (is_command || details["status"] == "async_launched") =>
            {
                self.calls.insert(result.call, Call::Background { parent: parent.cloned() });
            }
            Some(Call::Shown { is_command }) => {
                if let Some(file) = tools::changed_file(details) {
                    // It repeats a path as the model gave it.
                    let file = FileDiff { path: self.cwd.join(&file.path), ..file };
                    out.nested(parent, EventBody::edited(&result.call, file));
                }
                match tools::split_exit_code(&result.output).filter(|_| is_command && !succeeded) {
                    Some((code, output)) => {
                        (result.exit_code, result.output) = (Some(code), output.to_owned())
                    }
                    // Claude Code also calls some other codes a success, such as grep's 1, and then says so.
                    None if is_command && succeeded && details["returnCodeInterpretation"].is_null() => {
                        result.exit_code = Some(0);
                    }
                    None => {}
                }
                if details["noOutputExpected"] == true && details["stdout"] == "" && details["stderr"] == "" {
                    result.output.clear();
                }
                out.nested(parent, EventBody::ToolResult(result));
            }
            _ => {}
        }
    }

    /// Ends the calls of all other timers. A wake-up takes the place of the one before, and its result gives no id.
    pub fn keep_timers(&mut self, alive: &[Timer], out: &mut Output) {
        let timers = self.calls.values().filter_map(|call| match call {
            Call::Timer { id, order, .. } => Some((id.clone(), *order)),
            _ => None,
        });
        let timers = Vec::from_iter(timers);
        let has_wake_up =
            alive.iter().any(|timer| timers.iter().all(|(id, _)| id.as_ref() != Some(&timer.id)));
        let wake_up =
            timers.iter().filter(|(id, _)| id.is_none() && has_wake_up).map(|(_, order)| *order).max();
        let is_over = |_: &CallId, call: &mut Call| match call {
            Call::Timer { id: Some(id), .. } => alive.iter().all(|timer| timer.id != *id),
            Call::Timer { order, .. } => wake_up != Some(*order),
            _ => false,
        };
        for (_, call) in self.calls.extract_if(is_over) {
            if let Call::Timer { set, .. } = call {
                out.event(EventBody::ToolResult(set));
            }
        }
    }

    pub fn background_ended(&mut self, call: CallId, status: &str, summary: String, out: &mut Output) {
        let Some(Call::Background { parent }) = self.calls.get(&call) else { return };
        let status = match status {
            "completed" => ToolStatus::Ok,
            "failed" => ToolStatus::Failed,
            _ => ToolStatus::Cancelled,
        };
        let result = ToolResult { output: summary, ..ToolResult::bare(call.clone(), status) };
        out.nested(parent.as_ref(), EventBody::ToolResult(result));
        self.calls.remove(&call);
    }
}

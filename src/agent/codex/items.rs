//! Turns Codex's items into events, and nests those of sub-agents, which come under other threads.

use std::{collections::HashMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::wire::{AsyncQuestion, Change, ChangeKind, Item};
use crate::{
    agent::{Output, Report, content_text, pretty},
    model::{Action, CallId, EventBody, FileDiff, FileStatus, Question, ToolResult, ToolStatus, text},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Items {
    /// An approval names its call but does not repeat the action.
    open: HashMap<CallId, Action>,
    /// The sub-agents, by thread.
    subagents: HashMap<String, Subagent>,
}

#[derive(Serialize, Deserialize)]
struct Subagent {
    call: CallId,
    last_message: String,
}

/// Where an item comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Main,
    Subagent(&'a str),
}

impl Items {
    pub fn action(&self, call: &CallId) -> Option<&Action> {
        self.open.get(call)
    }

    pub fn call_doing(&self, action: &Action) -> Option<CallId> {
        self.open.iter().filter(|(_, open)| *open == action).map(|(call, _)| call).min().cloned()
    }

    /// The call under which the events of `source` nest.
    pub fn parent(&mut self, source: Source, out: &mut Output) -> Option<CallId> {
        let Source::Subagent(thread) = source else { return None };
        if !self.subagents.contains_key(thread) {
            // A thread can speak before the call that made it has named it.
            let taken = |call: &CallId| self.subagents.values().any(|subagent| subagent.call == *call);
            let spawning = self
                .open
                .iter()
                .filter(|(call, action)| matches!(action, Action::Subagent { .. }) && !taken(call));
            let call = spawning.map(|(call, _)| call).min().cloned().unwrap_or_else(|| thread.into());
            self.adopt(thread, call, "sub-agent", None, out);
        }
        Some(self.subagents[thread].call.clone())
    }

    fn adopt(
        &mut self,
        thread: &str,
        call: CallId,
        description: &str,
        parent: Option<&CallId>,
        out: &mut Output,
    ) {
        if !self.subagents.contains_key(thread) {
            self.begin(
                &call,
                Action::Subagent { description: description.into(), prompt: String::new() },
                parent,
                out,
            );
            self.subagents.insert(thread.to_owned(), Subagent { call, last_message: String::new() });
        }
    }

    pub fn subagent_finished(&mut self, thread: &str, status: &str, out: &mut Output) {
        if let Some(Subagent { call, last_message }) = self.subagents.get_mut(thread)
            && self.open.remove(call).is_some()
        {
            let result = ToolResult::bare(call.clone(), tool_status(status));
            out.event(EventBody::ToolResult(ToolResult { output: std::mem::take(last_message), ..result }));
        }
    }

    /// One that was spawned is sure to have a turn, even if that has not begun. A thread that only
    /// turned up, and so is its own call, is not.
    pub fn subagents_at_work(&self) -> bool {
        self.subagents
            .iter()
            .any(|(thread, subagent)| subagent.call.0 != *thread && self.open.contains_key(&subagent.call))
    }

    pub fn patch_updated(&mut self, call: &CallId, changes: &[Change]) {
        if let Some(action) = self.open.get_mut(call) {
            *action = Action::Edit { files: files(changes) };
        }
    }

    pub fn started(&mut self, item: &Item, source: Source, out: &mut Output) {
        let (call, action) = match item {
            Item::CommandExecution { id, command, cwd, .. } => (id, command_action(command, cwd.clone())),
            Item::FileChange { id, changes, .. } => (id, Action::Edit { files: files(changes) }),
            Item::McpToolCall { id, server, tool, arguments, .. } => {
                (id, Action::mcp(server, tool, pretty(arguments)))
            }
            Item::CollabAgentToolCall { id, tool, prompt, .. } => {
                let prompt = prompt.clone().unwrap_or_default();
                match tool.as_str() {
                    "spawnAgent" => {
                        (id, Action::Subagent { description: text::one_line(&prompt, 80), prompt })
                    }
                    _ => (id, Action::Tool { name: tool.clone(), arguments: prompt }),
                }
            }
            // Its query is only known at the end.
            Item::WebSearch { id, query } if !query.is_empty() => {
                (id, Action::Search { query: query.clone() })
            }
            Item::ImageView { id, path } => (id, Action::read(path.clone())),
            Item::ImageGeneration { id, revised_prompt, .. } => (
                id,
                Action::Tool {
                    name: "imageGeneration".into(),
                    arguments: revised_prompt.clone().unwrap_or_default(),
                },
            ),
            _ => return,
        };
        let parent = self.parent(source, out);
        self.begin(call, action, parent.as_ref(), out);
    }

    fn begin(&mut self, call: &CallId, action: Action, parent: Option<&CallId>, out: &mut Output) {
        if !self.open.contains_key(call) {
            self.open.insert(call.clone(), action.clone());
            out.nested(parent, EventBody::ToolCall { call: call.clone(), action });
        }
    }

    pub fn completed(&mut self, item: Item, source: Source, out: &mut Output) {
        let parent = self.parent(source, out);
        let parent = parent.as_ref();
        if let Item::CollabAgentToolCall { id, tool, receiver_thread_ids, .. } = &item
            && let ("spawnAgent", [thread]) = (tool.as_str(), receiver_thread_ids.as_slice())
        {
            // The call stays open for as long as its sub-agent works.
            return self.adopt(thread, id.clone(), "sub-agent", parent, out);
        }
        self.started(&item, source, out);
        let result = match item {
            Item::AgentMessage { text, questions } => {
                let question =
                    |asked: AsyncQuestion| Question::among(asked.title, asked.options.unwrap_or_default());
                let questions = Vec::from_iter(questions.into_iter().flatten().map(question));
                out.reports.extend((!questions.is_empty()).then_some(Report::Questions(questions)));
                if let Source::Subagent(thread) = source
                    && let Some(agent) = self.subagents.get_mut(thread)
                {
                    agent.last_message.clone_from(&text);
                }
                if !text.trim().is_empty() {
                    out.nested(parent, EventBody::Message { text });
                }
                return;
            }
            Item::Reasoning { summary, content } => {
                let text = if summary.is_empty() { content } else { summary }.join("\n\n");
                if !text.trim().is_empty() {
                    out.nested(parent, EventBody::Reasoning { text });
                }
                return;
            }
            Item::Plan { text } => return out.nested(parent, EventBody::Plan { text, steps: Vec::new() }),
            Item::ContextCompaction => {
                out.reports.extend(parent.is_none().then_some(Report::KeptLatest));
                return out.nested(parent, EventBody::info("The conversation was compacted."));
            }
            Item::SubAgentActivity { id, kind, agent_thread_id, agent_path } if kind == "started" => {
                return self.adopt(&agent_thread_id, id, &agent_path, parent, out);
            }
            Item::SubAgentActivity { .. } | Item::UserMessage { .. } | Item::Ignored => return,
            Item::CommandExecution { id, status, aggregated_output, exit_code, .. } => ToolResult {
                call: id,
                status: tool_status(&status),
                output: aggregated_output.unwrap_or_default(),
                exit_code,
            },
            Item::FileChange { id, changes, status } => {
                for file in files(&changes).into_iter().filter(|_| status == "completed") {
                    out.nested(parent, EventBody::edited(&id, file));
                }
                ToolResult::bare(id, tool_status(&status))
            }
            Item::McpToolCall { id, status, result, error, .. } => {
                let output =
                    content_text(if error.is_null() { &result["content"] } else { &error["message"] });
                ToolResult { output, ..ToolResult::bare(id, tool_status(&status)) }
            }
            Item::CollabAgentToolCall { id, status, .. } => ToolResult::bare(id, tool_status(&status)),
            Item::ImageGeneration { id, status, saved_path, .. } => ToolResult {
                output: saved_path.unwrap_or_default(),
                ..ToolResult::bare(id, tool_status(&status))
            },
            Item::WebSearch { id, .. } | Item::ImageView { id, .. } => ToolResult::bare(id, ToolStatus::Ok),
        };
        if self.open.remove(&result.call).is_some() {
            out.nested(parent, EventBody::ToolResult(result));
        }
    }
}

pub fn tool_status(status: &str) -> ToolStatus {
    match status {
        "completed" => ToolStatus::Ok,
        "declined" => ToolStatus::Denied,
        "interrupted" => ToolStatus::Cancelled,
        _ => ToolStatus::Failed,
    }
}

/// Shows the script inside `/bin/bash -lc '…'`. The model can name any program as its shell, so
/// only a system shell is left out of sight.
pub fn command_action(quoted: &str, cwd: Option<PathBuf>) -> Action {
    let is_shell = |program: &str| {
        let name = program.strip_prefix("/usr").unwrap_or(program).strip_prefix("/bin/");
        matches!(name, Some("bash" | "zsh" | "sh" | "dash"))
    };
    let command = match shlex::split(quoted).as_deref() {
        Some([shell, flag, script]) if is_shell(shell) && matches!(flag.as_str(), "-lc" | "-c") => {
            script.clone()
        }
        _ => quoted.to_owned(),
    };
    Action::Command { command, cwd }
}

pub fn files(changes: &[Change]) -> Vec<FileDiff> {
    let of = |Change { path, kind, diff }: &Change| match kind {
        ChangeKind::Add => vec![FileDiff::between(path.clone(), FileStatus::Added, "", diff)],
        ChangeKind::Delete => vec![FileDiff::between(path.clone(), FileStatus::Deleted, diff, "")],
        ChangeKind::Update { move_path: None } => {
            vec![FileDiff::from_hunks(path.clone(), FileStatus::Modified, diff.clone())]
        }
        ChangeKind::Update { move_path: Some(to) } => vec![
            FileDiff::from_hunks(path.clone(), FileStatus::Deleted, String::new()),
            FileDiff::from_hunks(to.clone(), FileStatus::Added, diff.clone()),
        ],
    };
    changes.iter().flat_map(of).collect()
}

#[test]
fn only_a_system_shell_is_unwrapped() {
    let shown = |quoted| command_action(quoted, None).summary("/".as_ref());
    assert_eq!(shown(r#"/bin/bash -lc "echo 'a b'""#), "echo 'a b'");
    assert_eq!(shown("./bash -lc ls"), "./bash -lc ls");
    assert_eq!(shown("/bin/bash -lc ls extra"), "/bin/bash -lc ls extra");
}

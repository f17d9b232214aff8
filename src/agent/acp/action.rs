//! What an ACP tool call does, in Pilothouse's terms. What is not understood stays a plain tool, which always asks.

use std::path::PathBuf;

use serde_json::Value;

use super::wire::{ToolCall, ToolContent};
use crate::{
    agent::{Setup, content_text, may_leave_folder, patch, pretty},
    model::{Action, FileDiff, FileStatus, LineMatching},
};

pub fn text(content: &[ToolContent]) -> String {
    let text = |part: &ToolContent| match part {
        ToolContent::Content { content } => Some(content_text(content)),
        _ => None,
    };
    content.iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

pub fn action(call: &ToolCall, setup: &Setup) -> Action {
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
        (Some("read"), [only]) => Action::read(cwd.join(&only.path)),
        (Some("search"), [] | [_])
            if let Some(pattern) = input["pattern"].as_str()
                && !may_leave_folder(pattern) =>
        {
            let named = call.locations.iter().flatten().next().map(|only| only.path.clone());
            let mut path: PathBuf = named.or(input["path"].as_str().map(Into::into)).unwrap_or_default();
            // It only narrows the search, but may narrow it to a secret.
            path.extend(
                input["include"]
                    .as_str()
                    .or(input["file_glob"].as_str())
                    .filter(|glob| !may_leave_folder(glob)),
            );
            let lists_files = title.starts_with("glob")
                || pattern.starts_with('*')
                || input["target"] == "files"
                || input["output_mode"].as_str().is_some_and(|mode| mode != "content");
            let lines = (!lists_files).then(LineMatching::default);
            Action::Read { path: cwd.join(path), pattern: Some(pattern.to_owned()), lines }
        }
        (Some("fetch"), _) => Action::Web { target: input["url"].as_str().map_or(title, str::to_owned) },
        _ => match server_and_tool(call) {
            // Where there is no input, the title shows it.
            Some((server, tool)) => {
                Action::mcp(server, tool, if arguments.is_empty() { title } else { arguments })
            }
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

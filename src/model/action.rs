//! What a tool call does, in the same terms for every agent.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{FileDiff, OWN_SERVER, TeamCall, limits, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Command {
        command: String,
        cwd: Option<PathBuf>,
    },
    Edit {
        files: Vec<FileDiff>,
    },
    /// Reads `path`, or searches below it for `pattern`.
    Read {
        path: PathBuf,
        pattern: Option<String>,
        /// Present if it prints the lines that match, and not only names of files.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lines: Option<LineMatching>,
    },
    /// `arguments` is JSON of the server's own making, laid out for reading.
    Mcp {
        server: String,
        tool: String,
        arguments: String,
        /// The server marks the tool as read-only.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        read_only: bool,
    },
    Web {
        target: String,
    },
    /// A search of the web.
    Search {
        query: String,
    },
    Subagent {
        description: String,
        prompt: String,
    },
    Tool {
        name: String,
        arguments: String,
    },
    /// The operator's check of a task, which Pilothouse runs.
    Check {
        command: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineMatching {
    pub ignore_case: bool,
    pub multiline: bool,
}

impl Action {
    pub fn read(path: PathBuf) -> Self {
        Self::Read { path, pattern: None, lines: None }
    }

    pub fn mcp(server: &str, tool: &str, arguments: String) -> Self {
        Self::Mcp { server: server.to_owned(), tool: tool.to_owned(), arguments, read_only: false }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Command { .. } => "Run",
            Self::Edit { .. } => "Edit",
            Self::Read { pattern: None, .. } => "Read",
            Self::Read { .. } => "Find",
            Self::Mcp { .. } => "MCP",
            Self::Web { .. } | Self::Search { .. } => "Web",
            Self::Subagent { .. } => "Agent",
            Self::Tool { .. } => "Tool",
            Self::Check { .. } => "Check",
        }
    }

    /// What it acts on, with paths inside `workspace` made relative.
    pub fn summary(&self, workspace: &Path) -> String {
        let short = |path: &Path| match path.strip_prefix(workspace) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) => inside.display().to_string(),
            Err(_) => path.display().to_string(),
        };
        match self {
            Self::Command { command, .. } | Self::Check { command } => command.clone(),
            Self::Edit { files } => files.iter().map(|file| short(&file.path)).collect::<Vec<_>>().join(", "),
            Self::Read { path, pattern: None, .. } => short(path),
            Self::Read { path, pattern: Some(pattern), .. } => format!("{pattern} in {}", short(path)),
            Self::Mcp { server, tool, .. } => format!("{server}.{tool}"),
            Self::Web { target } | Self::Search { query: target } => target.clone(),
            Self::Subagent { description, .. } => description.clone(),
            Self::Tool { name, .. } => name.clone(),
        }
    }

    /// The verb and the summary to show. A call to a teammate is worded as who is asked for what.
    pub fn wording(&self, workspace: &Path) -> (&'static str, String) {
        let own = match self {
            Self::Mcp { server, tool, arguments, .. } if server == OWN_SERVER => {
                Some((tool.as_str(), arguments))
            }
            // An ACP agent may only put the server's name before the tool's.
            Self::Tool { name, arguments } => {
                name.strip_prefix(OWN_SERVER).and_then(|rest| rest.strip_prefix('_')).zip(Some(arguments))
            }
            _ => None,
        };
        if let Some((tool, arguments)) = own
            && let Ok(call) =
                TeamCall::parse(tool, serde_json::from_str(arguments).unwrap_or(serde_json::json!({})))
        {
            return ("Team", call.wording());
        }
        (self.verb(), self.summary(workspace))
    }

    /// The verb and the summary as one text.
    pub fn describe(&self, workspace: &Path) -> String {
        let (verb, summary) = self.wording(workspace);
        format!("{verb} {summary}")
    }

    /// Whether it belongs to the calls that must never run without a decision.
    pub fn must_be_gated(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Edit { .. } | Self::Mcp { .. })
    }

    /// Calls `change` with each part that is free text.
    pub fn each_text(&mut self, change: &impl Fn(&mut String)) {
        match self {
            Self::Edit { files } => files.iter_mut().for_each(|file| change(&mut file.diff)),
            Self::Read { pattern, .. } => pattern.iter_mut().for_each(change),
            Self::Subagent { description, prompt } => [description, prompt].into_iter().for_each(change),
            Self::Command { command: text, .. }
            | Self::Check { command: text }
            | Self::Mcp { arguments: text, .. }
            | Self::Web { target: text }
            | Self::Search { query: text }
            | Self::Tool { arguments: text, .. } => change(text),
        }
    }

    pub fn clip(&mut self) {
        match self {
            Self::Command { command, .. } | Self::Check { command } => text::clip(command, limits::TEXT),
            Self::Edit { files }
                if files.iter().map(|file| file.diff.len()).sum::<usize>() <= limits::TEXT => {}
            Self::Edit { files } => {
                let share = limits::TEXT / files.len().max(1);
                files.iter_mut().for_each(|file| text::clip(&mut file.diff, share));
            }
            Self::Read { pattern: None, .. } => {}
            Self::Read { pattern: Some(long), .. }
            | Self::Mcp { arguments: long, .. }
            | Self::Web { target: long }
            | Self::Search { query: long }
            | Self::Subagent { prompt: long, .. }
            | Self::Tool { arguments: long, .. } => text::clip(long, limits::TEXT),
        }
    }
}

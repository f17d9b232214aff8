//! A conversation as Claude Code saves it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    conversation::Conversation,
    wire::{Block, Content, Message, Tokens, User},
};
use crate::{
    agent::{
        NotUnderstood, Output, Understood,
        transcript::{Format, IsOwn, Known},
    },
    model::{EventBody, Usage},
};

/// Types of line, by their start, that are no part of the conversation.
const ROUTINE: [&str; 16] = [
    "agent-",
    "api-request",
    "atis-",
    "attribution-",
    "bridge-",
    "call-",
    "file-history-",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "system",
    "tag",
    "tools-used",
];
/// How the texts begin that Claude Code itself adds in the user's name.
const NOT_THE_USERS: [&str; 7] = [
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<bash-std",
    "<ide_",
    "[Request interrupted",
    "Caveat: The messages below",
];

/// The large parts are parsed only for the types that are kept.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: Option<Timestamp>,
    cwd: Option<PathBuf>,
    message: Option<&'a RawValue>,
    tool_use_result: Option<&'a RawValue>,
    is_meta: Option<bool>,
    is_sidechain: Option<bool>,
    is_compact_summary: Option<bool>,
    custom_title: Option<String>,
    #[serde(alias = "summary")]
    ai_title: Option<Value>,
    attachment: Option<&'a RawValue>,
    #[serde(rename = "totalCostUSD")]
    total_cost_usd: Option<f64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Attachment {
    /// It was typed while Claude Code worked.
    QueuedCommand { prompt: Content },
}

#[derive(Deserialize)]
struct Reply {
    id: Option<String>,
    model: Option<String>,
    content: Content,
    usage: Option<Tokens>,
}

#[derive(Default)]
pub struct Saved {
    conversation: Conversation,
    /// A reply takes a line for each of its blocks, and each repeats the tokens so far.
    counted: (Option<String>, Usage),
    cost_usd: f64,
    /// The conversation is a fork, whose first total includes what its parent cost.
    has_inherited: bool,
}

impl Format for Saved {
    fn parse(&mut self, line: &str, known: &mut Known, is_own: IsOwn, out: &mut Output) -> Understood {
        let line: Line = serde_json::from_str(line)?;
        let message = || line.message.map(RawValue::get).ok_or(NotUnderstood);
        if matches!(line.kind, "user" | "assistant") {
            (known.cwd, known.at) = (known.cwd.take().or(line.cwd.clone()), line.timestamp.or(known.at));
        }
        match line.kind {
            _ if line.is_sidechain == Some(true) && !known.is_nested || line.is_meta == Some(true) => {}
            "user" if line.is_compact_summary == Some(true) => {
                out.event(EventBody::info("The agent compacted its conversation."))
            }
            "user" => {
                let message: Message = serde_json::from_str(message()?)?;
                if let Some(text) = prompt(&message.content) {
                    out.event(EventBody::prompt(text));
                }
                let tool_use_result =
                    line.tool_use_result.map_or(Ok(().into()), |raw| serde_json::from_str(raw.get()))?;
                self.conversation.user(User { message, parent_tool_use_id: None, tool_use_result }, out);
                // A saved conversation has no process, so all its timers are over.
                self.conversation.keep_timers(&[], out);
            }
            "assistant" => {
                let Reply { id, model, content, usage } = serde_json::from_str(message()?)?;
                known.model = model.filter(|model| !model.starts_with('<')).or(known.model.take());
                match id.as_deref().is_none_or(is_own) {
                    true => usage.iter().for_each(|tokens| self.count(id.clone(), tokens, out)),
                    false => self.has_inherited = true,
                }
                let cwd = line.cwd.or(known.cwd.clone()).unwrap_or_default();
                self.conversation.assistant(content, None, &cwd, out)?;
            }
            "custom-title" => known.title = line.custom_title,
            "ai-title" | "summary" => {
                known.title =
                    known.title.take().or(line.ai_title.as_ref().and_then(Value::as_str).map(str::to_owned))
            }
            "attachment" => {
                if let Some(Ok(Attachment::QueuedCommand { prompt: typed })) =
                    line.attachment.map(|raw| serde_json::from_str(raw.get()))
                {
                    known.at = line.timestamp.or(known.at);
                    if let Some(text) = prompt(&typed) {
                        out.event(EventBody::prompt(text));
                    }
                }
            }
            "cost-state" => {
                let total = line.total_cost_usd.ok_or(NotUnderstood)?;
                let more = total - std::mem::replace(&mut self.cost_usd, total);
                if !std::mem::take(&mut self.has_inherited) && more > 0.0 {
                    out.event(EventBody::Usage(Usage { cost_usd: Some(more), ..Usage::default() }));
                }
            }
            other if ROUTINE.iter().any(|start| other.starts_with(start)) => {}
            _ => return Err(NotUnderstood),
        }
        Ok(())
    }
}

impl Saved {
    fn count(&mut self, id: Option<String>, tokens: &Tokens, out: &mut Output) {
        let now = tokens.usage();
        let before = if id.is_some() && id == self.counted.0 { self.counted.1 } else { Usage::default() };
        self.counted = (id, now);
        let more = now.since(&before);
        if more.tokens() > 0 {
            out.event(EventBody::Usage(Usage { context_used: Some(now.input_tokens), ..more }));
        }
    }
}

/// What the user typed, if anything.
fn prompt(content: &Content) -> Option<String> {
    let texts: Vec<&str> = match content {
        Content::Text(text) => vec![text],
        Content::Blocks(blocks) => blocks
            .iter()
            .filter_map(|block| if let Block::Text { text } = block { Some(text.as_str()) } else { None })
            .collect(),
    };
    let is_typed = |text: &&str| !NOT_THE_USERS.iter().any(|start| text.trim_start().starts_with(start));
    let text = texts.into_iter().filter(is_typed).collect::<Vec<_>>().join("\n");
    let tag =
        |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0);
    let command = tag("command-name").filter(|_| text.starts_with("<command-"));
    let text =
        command.map(|name| format!("{name} {}", tag("command-args").unwrap_or_default())).unwrap_or(text);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

//! A transcript as Markdown. What a tool printed stays inside a fence that it cannot close.

use std::path::Path;

use crate::model::{Action, Event, EventBody, Session, StepStatus, TaskState, text};

pub fn head(session: &Session) -> String {
    let facts = format!(
        "{}, in {}, from {}",
        session.agent_label(),
        code(&session.cwd.to_string_lossy()),
        text::moment(session.created_at)
    );
    format!("# {}\n\n{facts}\n\n", session.name)
}

/// None for an event that the export leaves out.
pub fn event(event: &Event, workspace: &Path) -> Option<String> {
    let part = match &event.body {
        EventBody::Prompt { text, from, .. } => {
            format!("## {}, {}\n\n{}", from.as_deref().unwrap_or("You"), text::moment(event.at), quote(text))
        }
        EventBody::Message { text } => closed(text),
        EventBody::Reasoning { text } => format!("*Thinking*\n\n{}", quote(text)),
        EventBody::ToolCall { action: Action::Command { command, .. }, .. } => {
            format!("**Run**\n\n{}", fence("sh", command))
        }
        EventBody::ToolCall { action, .. } => {
            let arguments = match action {
                Action::Mcp { arguments, .. } | Action::Tool { arguments, .. } => fence("", arguments),
                _ => String::new(),
            };
            let (verb, summary) = action.wording(workspace);
            format!("**{verb}** {}\n\n{arguments}", code(&summary))
        }
        EventBody::ToolResult(result) => {
            let status =
                super::with_reason(result.status, result.exit_code.map(|code| format!("exit {code}")));
            format!("Result: {status}\n\n{}", fence("", &text::settled_output(&result.output)))
        }
        EventBody::FileChange { file, .. } => format!(
            "Changed {} (+{} −{})\n\n{}",
            code(&file.heading(workspace)),
            file.added,
            file.removed,
            fence("diff", &file.diff)
        ),
        EventBody::Plan { text, steps } => {
            let steps = steps.iter().map(|step| {
                format!(
                    "\n- [{}] {}",
                    if step.status == StepStatus::Completed { 'x' } else { ' ' },
                    text::one_line(&step.text, 400)
                )
            });
            format!("**Plan**\n\n{}\n{}", closed(text), steps.collect::<String>())
        }
        EventBody::Handover { from, to, text } => {
            format!("## Handed over from {from} to {to}\n\n{}", quote(text))
        }
        EventBody::ApprovalResolved { resolution, decider, text, .. } => {
            format!("*{resolution} by {decider}*\n\n{}", quote(text.as_deref().unwrap_or_default()))
        }
        EventBody::Error { text, .. } => format!("**Error**\n\n{}", quote(text)),
        EventBody::TaskEnded { state, .. } if *state != TaskState::Done => {
            format!("*The task ended: {state}*")
        }
        _ => return None,
    };
    Some(format!("{}\n\n", text::visible(part.replace("\r\n", "\n").trim_end())))
}

fn quote(text: &str) -> String {
    text.lines().map(|line| format!("> {line}\n")).collect()
}

/// More backticks than `text` has in a row.
fn ticks(text: &str, at_least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(at_least, usize::max))
}

fn code(text: &str) -> String {
    let (text, gap) = (text::one_line(text, 400), if text.contains('`') { " " } else { "" });
    format!("{0}{gap}{text}{gap}{0}", ticks(&text, 1))
}

fn fence(language: &str, text: &str) -> String {
    if text.trim().is_empty() {
        String::new()
    } else {
        format!("{0}{language}\n{1}\n{0}", ticks(text, 3), text.trim_end())
    }
}

/// A message stays Markdown, unless it leaves a block open that would swallow the rest.
fn closed(text: &str) -> String {
    let ends_alone =
        pulldown_cmark::Parser::new(&format!("{text}\n\n---\n")).last() == Some(pulldown_cmark::Event::Rule);
    if ends_alone { text.to_owned() } else { quote(text) }
}

//! One event of a transcript as plain text, safe for a terminal.

use super::{changes, lines, usage, with_reason};
use crate::model::{Block, Event, EventBody, StepStatus, text};

pub fn event(event: &Event) -> String {
    let plain = match &event.body {
        EventBody::Prompt { text, from: Some(role), .. } => format!("› (from {role}) {text}"),
        EventBody::Prompt { text, via: Some(via), .. } => {
            format!("› (from {} through {}) {text}", via.sender, via.thread.channel)
        }
        EventBody::Prompt { text, .. } => format!("› {text}"),
        EventBody::Message { text } => text.clone(),
        EventBody::Reasoning { text } => format!("(thinking) {}", text::one_line(text, 100)),
        EventBody::ToolCall { action, .. } => action.describe("".as_ref()),
        EventBody::ToolResult(result) => {
            let output = text::settled_output(&result.output);
            let head = with_reason(result.status, result.exit_code.map(|code| format!("exit {code}")));
            lines(std::iter::once(head.as_str()).chain(output.lines()).map(|line| format!("  {line}")))
        }
        EventBody::FileChange { file, note, runs_outside, .. } => {
            let path = text::one_line(&file.path.to_string_lossy(), 400);
            let remarks = changes::remarks(note.as_deref(), *runs_outside);
            with_reason(
                format!("  {} {path} +{} -{}", file.status.letter(), file.added, file.removed),
                Some(remarks).filter(|text| !text.is_empty()),
            )
        }
        EventBody::Plan { text, steps } => {
            let steps = steps.iter().map(|step| {
                format!("[{}] {}", if step.status == StepStatus::Completed { 'x' } else { ' ' }, step.text)
            });
            lines(std::iter::once(format!("Plan: {text}")).chain(steps))
        }
        EventBody::ApprovalRequested { approval, reason, summary, .. } => {
            format!("▲ {approval} waits for you ({reason}): {}", text::one_line(summary, 100))
        }
        EventBody::ApprovalResolved { approval, resolution, text, decider, .. } => {
            format!("  {approval} {}", with_reason(format!("{resolution} by {decider}"), text.as_ref()))
        }
        EventBody::Decision { resolution, reason, decider, .. } => {
            format!("  {resolution} by {decider} ({reason})")
        }
        EventBody::Usage(used) => format!("(usage) {}", usage(used)),
        EventBody::Retry { text, .. } => format!("(retrying) {text}"),
        EventBody::Error { reason, text } => format!("Error ({reason}): {text}"),
        EventBody::TaskHeld { reason, text, .. } => format!("Held ({reason}): {text}"),
        EventBody::Notice { text, .. } => format!("Note: {text}"),
        EventBody::Handover { from, to, text } => format!("Handed over from {from} to {to}\n{text}"),
        EventBody::Context { blocks } => format!("(memory) {}", Block::summary(blocks)),
        EventBody::ThreadStarted { thread } => format!("(thread) {thread}"),
        EventBody::TaskEnded { state, reason } => {
            format!("Task {} {}", event.task.unwrap_or_default(), with_reason(state, *reason))
        }
        EventBody::Unknown { raw } => format!("(unknown) {}", text::one_line(raw, 200)),
    };
    let indent = if event.parent.is_some() { "  │ " } else { "" };
    lines(text::visible(&plain).lines().map(|line| format!("{indent}{line}")))
}

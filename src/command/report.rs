//! Replies and events as plain text for a person. What comes from an agent is made safe for a terminal here.

use std::path::Path;

use unicode_width::UnicodeWidthStr;

use crate::{
    config::shorten_home,
    model::{Action, Approval, Event, EventBody, Session, StepStatus, Subject, Task, Usage, text},
    protocol::Reply,
};

pub fn reply(reply: &Reply, home: Option<&Path>) -> String {
    let or_else = |text: String, empty: &str| if text.is_empty() { empty.to_owned() } else { text };
    let plain = match reply {
        Reply::Done(sentence) => sentence.clone(),
        Reply::Submitted(done) => match done.task {
            Some(task) => format!("Task {task} in session {} ({})", done.name, done.session),
            None => format!("{} has nothing left to do; send it a task", done.name),
        },
        Reply::Session(one) => session(one, home),
        Reply::Task(task) => format!("{}\n\n{}", tasks(std::slice::from_ref(task)), task.prompt.text),
        Reply::Sessions(page) => {
            or_else(sessions(&page.items, home), "No sessions. Start one with `pilothouse run PROMPT`.")
        }
        Reply::Tasks(page) => or_else(tasks(&page.items), "No tasks."),
        Reply::Approvals(page) => or_else(lines(page.items.iter().map(approval)), "Nothing waits for you."),
        Reply::TrustedFolders(page) => or_else(
            lines(page.items.iter().map(|path| shorten_home(path, home))),
            "No folder is trusted. See `pilothouse trust add`.",
        ),
        Reply::Events(_) | Reply::Folder(_) | Reply::Offers(_) | Reply::Watching | Reply::Transcript(_) => {
            String::new()
        }
    };
    text::visible(&plain).into_owned()
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// Pads each column to its widest cell.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    lines(rows.iter().map(|row| {
        let padded: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())))
            .collect();
        padded.trim_end().to_owned()
    }))
}

fn titled<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
    if rows.len() == 1 { String::new() } else { table(&rows) }
}

fn with_reason(state: impl std::fmt::Display, reason: Option<impl std::fmt::Display>) -> String {
    reason.map_or_else(|| state.to_string(), |reason| format!("{state} ({reason})"))
}

fn sessions(sessions: &[Session], home: Option<&Path>) -> String {
    let row = |one: &Session| {
        let state = with_reason(one.state, one.reason) + if one.archived { ", archived" } else { "" };
        [
            one.id.to_string(),
            one.name.clone(),
            one.agent_label(),
            state,
            text::one_line(&shorten_home(&one.cwd, home), 80),
        ]
    };
    titled(["ID", "NAME", "AGENT", "STATE", "FOLDER"], sessions.iter().map(row))
}

fn session(one: &Session, home: Option<&Path>) -> String {
    let facts = [
        ("session", Some(format!("{} ({})", one.name, one.id))),
        ("state", Some(with_reason(one.state, one.reason))),
        ("agent", Some(one.agent_label())),
        ("model", one.model_label()),
        ("plan mode", one.plan_mode.then(|| "on".to_owned())),
        ("folder", Some(shorten_home(&one.cwd, home))),
        ("thread", one.thread.clone()),
        ("usage", (one.usage.input_tokens > 0).then(|| usage(&one.usage))),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])).collect();
    table(&rows) + &one.detail.as_ref().map(|detail| format!("\n\n{detail}")).unwrap_or_default()
}

fn tasks(tasks: &[Task]) -> String {
    let row = |task: &Task| {
        [
            task.id.to_string(),
            task.session.to_string(),
            with_reason(task.state, task.reason),
            text::one_line(&task.prompt.text, 60),
        ]
    };
    titled(["ID", "SESSION", "STATE", "PROMPT"], tasks.iter().map(row))
}

fn approval(approval: &Approval) -> String {
    let whole = match &approval.subject {
        Subject::Action(Action::Edit { files }) => {
            lines(files.iter().map(|file| format!("{}\n{}", file.path.display(), file.diff)))
        }
        Subject::Action(Action::Mcp { arguments, .. } | Action::Tool { arguments, .. }) => {
            format!("{} {arguments}", approval.summary)
        }
        Subject::Action(_) => approval.summary.clone(),
        Subject::Plan(plan) => plan.clone(),
        Subject::Questions(questions) => lines(questions.iter().flat_map(|asked| {
            let options =
                asked.options.iter().map(|option| format!("- {}  {}", option.label, option.description));
            std::iter::once(asked.wording()).chain(options)
        })),
    };
    let indented = lines(whole.lines().map(|line| format!("    {line}")));
    format!("{}  session {}  {}\n{indented}", approval.id, approval.session, approval.reason)
}

pub fn usage(usage: &Usage) -> String {
    let tokens =
        format!("{} in, {} out", text::quantity(usage.input_tokens), text::quantity(usage.output_tokens));
    usage.cost_usd.map_or(tokens.clone(), |cost| format!("{tokens}, {}", text::dollars(cost)))
}

pub fn event(event: &Event) -> String {
    let plain = match &event.body {
        EventBody::Prompt { text, .. } => format!("› {text}"),
        EventBody::Message { text } => text.clone(),
        EventBody::Reasoning { text } => format!("(thinking) {}", text::one_line(text, 100)),
        EventBody::ToolCall { action, .. } => format!("{} {}", action.verb(), action.summary("".as_ref())),
        EventBody::ToolResult(result) => {
            let output = text::settled_output(&result.output);
            let head = with_reason(result.status, result.exit_code.map(|code| format!("exit {code}")));
            lines(std::iter::once(head.as_str()).chain(output.lines()).map(|line| format!("  {line}")))
        }
        EventBody::FileChange { file, .. } => {
            format!("  {} +{} -{}", file.path.display(), file.added, file.removed)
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
        EventBody::ApprovalResolved { approval, resolution, text, .. } => {
            format!("  {approval} {}", with_reason(resolution, text.as_ref()))
        }
        EventBody::Usage(used) => format!("(usage) {}", usage(used)),
        EventBody::Retry { text, .. } => format!("(retrying) {text}"),
        EventBody::Error { reason, text } => format!("Error ({reason}): {text}"),
        EventBody::Notice { text, .. } => format!("Note: {text}"),
        EventBody::ThreadStarted { thread } => format!("(thread) {thread}"),
        EventBody::TaskEnded { state, reason } => {
            format!("Task {} {}", event.task.unwrap_or_default(), with_reason(state, *reason))
        }
        EventBody::Unknown { raw } => format!("(unknown) {}", text::one_line(raw, 200)),
    };
    let indent = if event.parent.is_some() { "  │ " } else { "" };
    lines(text::visible(&plain).lines().map(|line| format!("{indent}{line}")))
}

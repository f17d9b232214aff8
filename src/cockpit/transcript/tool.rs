//! Paints a tool call: one line that says how it stands, and below it as much as is unfolded.

use jiff::SignedDuration;

use super::entry::{Entry, Scene};
use crate::{
    cockpit::paint::{Lines, diff, indent, spread},
    config::theme::Role,
    model::{
        Action, CallId, EventBody, FileDiff, FileStatus, Resolution, Stream, ToolResult, ToolStatus, limits,
        text,
    },
};

const OUTPUT_PREVIEW: usize = 5;
const DIFF_PREVIEW: usize = 12;
const INDENT: usize = 4;

struct Facts<'a> {
    result: Option<&'a ToolResult>,
    /// Without the wait for a person.
    took: Option<SignedDuration>,
    /// What really changed; until that is known, what was proposed.
    files: Vec<&'a FileDiff>,
}

impl<'a> Facts<'a> {
    fn of(entry: &'a Entry, action: &'a Action) -> Self {
        let (mut facts, mut began) =
            (Self { result: None, took: None, files: Vec::new() }, entry.events[0].at);
        for event in &entry.events {
            match &event.body {
                EventBody::ApprovalResolved { .. } => began = event.at,
                EventBody::ToolResult(result) => {
                    (facts.result, facts.took) = (Some(result), Some(event.at.duration_since(began)))
                }
                EventBody::FileChange { file, .. } => facts.files.push(file),
                _ => {}
            }
        }
        if let (Action::Edit { files }, true) = (action, facts.files.is_empty()) {
            facts.files.extend(files);
        }
        facts
    }
}

pub fn paint(entry: &Entry, call: &CallId, action: &Action, scene: &Scene) -> Lines {
    let (painter, facts) = (scene.painter, Facts::of(entry, action));
    let status =
        facts.result.map(|result| result.status).or(entry.abandoned.then_some(ToolStatus::Cancelled));
    let waiting = status.is_none() && entry.approval() == Some(None);
    let (mark, role, word) = match status {
        None if waiting => ("▲", Role::Attention, "needs you".to_owned()),
        None => ("●", Role::Accent, String::new()),
        Some(ToolStatus::Ok) => ("✓", Role::Success, String::new()),
        Some(ToolStatus::Denied) => ("⊘", Role::Attention, "denied".to_owned()),
        Some(ToolStatus::Cancelled) => ("■", Role::Muted, "stopped".to_owned()),
        Some(ToolStatus::Failed) => (
            "✗",
            Role::Error,
            facts
                .result
                .and_then(|result| result.exit_code)
                .map_or("failed".into(), |code| format!("exit {code}")),
        ),
    };
    let mut right = vec![painter.span(&word, role)];
    if !facts.files.is_empty() && word.is_empty() {
        let sum = |count: fn(&FileDiff) -> usize| facts.files.iter().map(|file| count(file)).sum();
        right = diff::counts(sum(|file| file.added), sum(|file| file.removed), painter);
    } else if let Some(took) = facts.took.filter(|took| took.as_secs() >= 1) {
        right.push(painter.span(format!("  {}", text::duration(took)), Role::Muted));
    }
    if matches!(entry.approval(), Some(Some((Resolution::AllowedOutside, _)))) {
        right.insert(0, painter.span(if word.is_empty() { "outside" } else { "outside  " }, Role::Attention));
    }
    let summary = action.summary(scene.workspace);
    let left = vec![
        painter.span(format!("{mark} "), role),
        painter.span(format!("{:<5} ", action.verb()), Role::Muted),
        painter.span(text::one_line(&summary, scene.width), Role::Text),
    ];
    let head = spread(left, right, scene.width);
    let is_whole = head.spans[2].content == summary;

    let width = scene.width.saturating_sub(INDENT).max(1);
    let output = facts
        .result
        .map(|result| result.output.as_str())
        .or(scene.unfinished.text(&Stream::Output(call.clone())));
    let output = output.unwrap_or_default().trim_end();
    let mut body = Vec::new();
    match (scene.unfolded, status) {
        (Some(false), _) => {}
        (Some(true), _) => {
            match action {
                Action::Mcp { arguments: input, .. }
                | Action::Tool { arguments: input, .. }
                | Action::Subagent { prompt: input, .. } => {
                    body.extend(painter.verbatim(input, Role::Code, width));
                }
                _ if !is_whole => body.extend(painter.verbatim(&summary, Role::Code, width)),
                _ => {}
            }
            body.extend(painter.prose(&entry.automatic_decision().unwrap_or_default(), Role::Muted, width));
            body.extend(diffs(&facts.files, usize::MAX, scene, width));
            if facts.files.is_empty() || status != Some(ToolStatus::Ok) {
                body.extend(painter.verbatim(&text::settled_output(output), Role::Muted, width));
            }
        }
        (None, Some(ToolStatus::Ok)) => body.extend(diffs(&facts.files, DIFF_PREVIEW, scene, width)),
        (None, None | Some(ToolStatus::Failed)) => body.extend(last_lines(output, scene, width)),
        (None, Some(ToolStatus::Denied | ToolStatus::Cancelled)) => {
            if let Some(decision) = entry.automatic_decision().filter(|_| status == Some(ToolStatus::Denied))
            {
                body.extend(painter.prose(&decision, Role::Muted, width));
            } else if let Some(Some((Resolution::Denied, Some(words)))) = entry.approval() {
                body.extend(painter.prose(&format!("You said: {words}"), Role::Muted, width));
            }
        }
    }
    [vec![head], indent(body, INDENT)].concat()
}

fn last_lines(output: &str, scene: &Scene, width: usize) -> Lines {
    let end = text::settled_output(
        &output[output.ceil_char_boundary(output.len().saturating_sub(4 * limits::KIB))..],
    );
    let shown: Vec<_> = end.lines().rev().take(OUTPUT_PREVIEW).collect();
    let line = |line: &&str| {
        spread(vec![scene.painter.span(line.replace('\t', "    "), Role::Muted)], Vec::new(), width)
    };
    scene
        .more(output.lines().count().saturating_sub(shown.len()))
        .into_iter()
        .chain(shown.iter().rev().map(line))
        .collect()
}

fn diffs(files: &[&FileDiff], most: usize, scene: &Scene, width: usize) -> Lines {
    let (mut lines, mut hidden) = (Vec::new(), 0);
    for file in files {
        if files.len() > 1 || file.status == FileStatus::Deleted {
            lines.push(scene.painter.span(file.heading(scene.workspace), Role::Heading).into());
        }
        let (painted, left) = diff::lines(file, scene.painter, width, most.saturating_sub(lines.len()));
        lines.extend(painted);
        hidden += left;
    }
    lines.extend(scene.more(hidden));
    lines
}

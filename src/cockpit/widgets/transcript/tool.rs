//! Paints a tool call: one line that says how it stands, and below it as much as is unfolded.

use jiff::SignedDuration;

use super::entry::{Entry, PaintContext};
use crate::{
    cockpit::widgets::paint::{Lines, diff, indent, spread, tail},
    command::report,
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
    /// How long the call ran, without the wait for a person.
    took: Option<SignedDuration>,
    /// What really changed; until that is known, what was proposed.
    files: Vec<Changed<'a>>,
}

struct Changed<'a> {
    file: &'a FileDiff,
    /// The notes on the file that its diff does not show.
    remarks: String,
}

fn changed(entry: &Entry) -> Vec<Changed<'_>> {
    let files = entry.events.iter().filter_map(|event| match &event.body {
        EventBody::FileChange { file, note, runs_outside, .. } => {
            Some(Changed { file, remarks: report::changes::remarks(note.as_deref(), *runs_outside) })
        }
        _ => None,
    });
    files.collect()
}

/// Changes that no call accounts for.
pub fn unattributed_changes(entry: &Entry, cx: &PaintContext) -> Lines {
    let files = changed(entry);
    let width = cx.width.saturating_sub(INDENT).max(1);
    let head = cx.painter.muted(format!("· {} changed meanwhile", text::plural(files.len(), "file")));
    let body = match cx.unfolded {
        Some(false) => Vec::new(),
        Some(true) => diffs(&files, usize::MAX, true, cx, width),
        None => names(&files, cx, width),
    };
    [vec![head.into()], indent(body, INDENT)].concat()
}

impl<'a> Facts<'a> {
    fn of(entry: &'a Entry, action: &'a Action) -> Self {
        let mut facts = Self { result: None, took: None, files: changed(entry) };
        let mut began = entry.events[0].at;
        for event in &entry.events {
            match &event.body {
                EventBody::ApprovalResolved { .. } => began = event.at,
                EventBody::ToolResult(result) => {
                    (facts.result, facts.took) = (Some(result), Some(event.at.duration_since(began)))
                }
                _ => {}
            }
        }
        if let (Action::Edit { files }, true) = (action, facts.files.is_empty()) {
            facts.files.extend(files.iter().map(|file| Changed { file, remarks: String::new() }));
        }
        facts
    }
}

pub fn paint(entry: &Entry, call: &CallId, action: &Action, cx: &PaintContext) -> Lines {
    let painter = cx.painter;
    let facts = Facts::of(entry, action);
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
        let sum = |count: fn(&FileDiff) -> usize| facts.files.iter().map(|changed| count(changed.file)).sum();
        right = diff::counts(sum(|file| file.added), sum(|file| file.removed), painter);
    } else if let Some(took) = facts.took.filter(|took| took.as_secs() >= 1) {
        right.push(painter.muted(format!("  {}", text::duration(took))));
    }
    if matches!(entry.approval(), Some(Some((Resolution::AllowedOutside, _)))) {
        right.insert(0, painter.span(if word.is_empty() { "outside" } else { "outside  " }, Role::Attention));
    }
    let (verb, summary) = action.wording(cx.workspace);
    let left = vec![
        painter.span(format!("{mark} "), role),
        painter.muted(format!("{verb:<5} ")),
        painter.text(text::one_line(&summary, cx.width)),
    ];
    let head = spread(left, right, cx.width);
    let is_whole = head.spans[2].content == summary;

    let width = cx.width.saturating_sub(INDENT).max(1);
    let output = facts
        .result
        .map(|result| result.output.as_str())
        .or(cx.unfinished.text(&Stream::Output(call.clone())));
    let output = output.unwrap_or_default().trim_end();
    let mut body = Vec::new();
    let is_edit = matches!(action, Action::Edit { .. });
    match (cx.unfolded, status) {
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
            body.extend(diffs(&facts.files, usize::MAX, !is_edit, cx, width));
            if !is_edit || status != Some(ToolStatus::Ok) {
                body.extend(painter.verbatim(&text::settled_output(output), Role::Muted, width));
            }
        }
        (None, Some(ToolStatus::Ok)) if is_edit => {
            body.extend(diffs(&facts.files, DIFF_PREVIEW, false, cx, width))
        }
        (None, Some(ToolStatus::Ok)) => {}
        (None, None | Some(ToolStatus::Failed)) => body.extend(last_lines(output, cx, width)),
        (None, Some(ToolStatus::Denied | ToolStatus::Cancelled)) => {
            if let Some(decision) = entry.automatic_decision().filter(|_| status == Some(ToolStatus::Denied))
            {
                body.extend(painter.prose(&decision, Role::Muted, width));
            } else if let Some(Some((Resolution::Denied, Some(words)))) = entry.approval() {
                body.extend(painter.prose(&format!("You said: {words}"), Role::Muted, width));
            }
        }
    }
    if cx.unfolded.is_none() && !is_edit {
        body.extend(names(&facts.files, cx, width));
    }
    [vec![head], indent(body, INDENT)].concat()
}

/// Lists the files, with those that have a remark first.
fn names(files: &[Changed], cx: &PaintContext, width: usize) -> Lines {
    let line = |Changed { file, remarks }: &Changed| {
        let painter = cx.painter;
        let path = file.path.strip_prefix(cx.workspace).unwrap_or(&file.path);
        let left = vec![
            painter.text(format!("{} {}", file.status.letter(), path.display())),
            painter.span(format!("  {remarks}"), Role::Attention),
        ];
        spread(
            left,
            if files.len() > 1 { diff::counts(file.added, file.removed, painter) } else { Vec::new() },
            width,
        )
    };
    let ordered = [false, true]
        .into_iter()
        .flat_map(|is_plain| files.iter().filter(move |changed| changed.remarks.is_empty() == is_plain));
    ordered
        .take(OUTPUT_PREVIEW)
        .map(line)
        .chain(cx.more(files.len().saturating_sub(OUTPUT_PREVIEW)))
        .collect()
}

fn last_lines(output: &str, cx: &PaintContext, width: usize) -> Lines {
    let end = text::settled_output(tail(output, 4 * limits::KIB));
    let shown: Vec<_> = end.lines().rev().take(OUTPUT_PREVIEW).collect();
    let line = |line: &&str| spread(vec![cx.painter.muted(line.replace('\t', "    "))], Vec::new(), width);
    cx.more(output.lines().count().saturating_sub(shown.len()))
        .into_iter()
        .chain(shown.iter().rev().map(line))
        .collect()
}

fn diffs(files: &[Changed], most: usize, needs_names: bool, cx: &PaintContext, width: usize) -> Lines {
    let mut lines = Vec::new();
    let mut hidden = 0;
    for Changed { file, remarks } in files {
        if needs_names || files.len() > 1 || file.status == FileStatus::Deleted {
            lines.push(cx.painter.span(file.heading(cx.workspace), Role::Heading).into());
        }
        lines.extend(cx.painter.prose(remarks, Role::Attention, width));
        let (painted, left) = diff::lines(file, cx.painter, width, most.saturating_sub(lines.len()));
        lines.extend(painted);
        hidden += left;
    }
    lines.extend(cx.more(hidden));
    lines
}

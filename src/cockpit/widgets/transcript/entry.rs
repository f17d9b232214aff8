//! One entry of a transcript, and how each kind but a tool call is painted.

use std::{path::Path, sync::Arc};

use jiff::SignedDuration;
use ratatui::text::{Line, Span};

use super::tool;
use crate::{
    cockpit::widgets::paint::{
        Lines, Painter, hang, indent,
        markdown::{self, Progress},
    },
    command::report,
    config::theme::Role,
    model::{
        Actor, ApprovalId, Block, CallId, Decider, Event, EventBody, Level, PlanStep, Resolution, Seq,
        StepStatus, TaskState, Unfinished, Usage, limits, text,
    },
};

/// Lines of a long prompt that show until it is unfolded.
const PROMPT_PREVIEW: usize = 10;

pub struct Entry {
    /// The first event says what the entry is. The others complete it, like a call's approval and its result.
    pub events: Vec<Arc<Event>>,
    /// The sub-agent calls under which it nests, outermost first.
    pub(super) ancestors: Vec<Seq>,
    /// The daemon died before this could end.
    pub(super) abandoned: bool,
    pub(super) turn: Option<TurnSummary>,
}

pub(super) struct TurnSummary {
    took: SignedDuration,
    usage: Usage,
}

impl TurnSummary {
    /// None unless the turn's start is among `events`.
    pub fn of(events: &[Arc<Event>], end: &Event) -> Option<Self> {
        let mut usage = Usage::default();
        let before = &events[..events.partition_point(|event| event.seq < end.seq)];
        for event in before.iter().rev().filter(|event| event.turn == end.turn) {
            match event.body {
                EventBody::Usage(more) => usage.add(more),
                EventBody::Prompt { steer: false, .. } => {
                    return Some(Self { took: end.at.duration_since(event.at), usage });
                }
                _ => {}
            }
        }
        None
    }
}

/// What painting an entry needs besides the entry.
pub(super) struct PaintContext<'a> {
    pub painter: &'a Painter,
    pub workspace: &'a Path,
    pub unfinished: &'a Unfinished,
    pub width: usize,
    /// Whether the entry is unfolded or folded; None is a preview.
    pub unfolded: Option<bool>,
}

impl PaintContext<'_> {
    /// The width beside a mark.
    pub fn inner(&self) -> usize {
        self.width.saturating_sub(2).max(1)
    }

    pub fn more(&self, lines: usize) -> Option<Line<'static>> {
        (lines > 0).then(|| self.painter.muted(format!("… {}", text::plural(lines, "more line"))).into())
    }

    fn marked(&self, mark: &str, role: Role, lines: Lines) -> Lines {
        hang(lines, self.painter.span(format!("{mark} "), role), Span::raw("  "))
    }

    fn said(&self, mark: &str, role: Role, text: &str) -> Lines {
        // Whole sentences in yellow are hard to read on a light terminal.
        let text_role = if role == Role::Attention { Role::Text } else { role };
        self.marked(mark, role, self.painter.prose(text, text_role, self.inner()))
    }

    /// One line, unless it is unfolded.
    fn aside(&self, mark: &str, text: &str) -> Lines {
        match self.unfolded {
            Some(true) => self.said(mark, Role::Muted, text),
            _ => self.said(mark, Role::Muted, &text::one_line(text, self.inner())),
        }
    }

    pub fn message(&self, text: &str, progress: Progress) -> Lines {
        indent(markdown::lines(text, self.painter, self.inner(), progress), 2)
    }

    pub fn thought(&self, text: &str) -> Lines {
        self.aside("∴", &text.replace("**", ""))
    }
}

impl Entry {
    pub fn seq(&self) -> Seq {
        self.events[0].seq
    }

    pub(super) fn call(&self) -> Option<&CallId> {
        match &self.events[0].body {
            EventBody::ToolCall { call, .. } => Some(call),
            _ => None,
        }
    }

    pub(super) fn asked(&self, id: ApprovalId) -> bool {
        self.events.iter().any(
            |event| matches!(event.body, EventBody::ApprovalRequested { approval, .. } if approval == id),
        )
    }

    /// How its latest approval stands: none if there was none, and an inner none while it waits.
    pub(super) fn approval(&self) -> Option<Option<(Resolution, Option<&str>)>> {
        self.events.iter().rev().find_map(|event| match &event.body {
            EventBody::ApprovalRequested { .. } => Some(None),
            EventBody::ApprovalResolved { resolution, text, .. } => {
                Some(Some((*resolution, text.as_deref())))
            }
            _ => None,
        })
    }

    /// How its call was decided, if that was not by the operator.
    pub(super) fn automatic_decision(&self) -> Option<String> {
        self.events.iter().rev().find_map(|event| match &event.body {
            EventBody::Decision { resolution, decider, reason, .. } => {
                Some(format!("{resolution} by {decider} ({reason})"))
            }
            EventBody::ApprovalResolved {
                resolution,
                decider: decider @ (Decider::Mode | Decider::Rule { .. }),
                ..
            } => Some(format!("{resolution} by {decider}")),
            _ => None,
        })
    }

    /// Whether an empty line sets it off from the entry before.
    pub(super) fn stands_apart(&self, before: &Self) -> bool {
        let is_speech = |entry: &Self| {
            matches!(
                entry.events[0].body,
                EventBody::Prompt { .. }
                    | EventBody::Message { .. }
                    | EventBody::Plan { .. }
                    | EventBody::Handover { .. }
            )
        };
        let is_end = matches!(self.events[0].body, EventBody::TaskEnded { .. });
        self.ancestors.is_empty()
            && !is_end
            && (is_speech(self) || is_speech(before) || !before.ancestors.is_empty())
    }

    /// What copying it gives.
    pub fn plain_text(&self) -> String {
        let part = |event: &Arc<Event>| match &event.body {
            EventBody::Prompt { text, .. } | EventBody::Message { text } | EventBody::Reasoning { text } => {
                Some(text.clone())
            }
            EventBody::Unknown { raw } => Some(raw.clone()),
            EventBody::ToolCall { action, .. } => Some(action.summary("".as_ref())),
            EventBody::ToolResult(result) => {
                Some(text::settled_output(&result.output)).filter(|output| !output.is_empty())
            }
            EventBody::FileChange { file, .. } => Some(file.diff.clone()),
            EventBody::ApprovalRequested { .. }
            | EventBody::ApprovalResolved { .. }
            | EventBody::Decision { .. }
                if self.call().is_some() =>
            {
                None
            }
            _ => Some(report::event(event)),
        };
        // What is copied is pasted into terminals too.
        text::visible(
            &self.events.iter().filter_map(part).collect::<Vec<_>>().join("\n").replace("\r\n", "\n"),
        )
        .into_owned()
    }

    pub(super) fn paint(&self, cx: &PaintContext) -> Lines {
        let painter = cx.painter;
        match &self.events[0].body {
            EventBody::ToolCall { call, action } => tool::paint(self, call, action, cx),
            EventBody::Prompt { text, from: Some(role), .. } => {
                [cx.said("«", Role::Accent, &format!("from {role}")), prompt(text, &[], false, cx)].concat()
            }
            EventBody::Prompt { text, .. } if self.events[0].by == Actor::Pilothouse => cx.aside("›", text),
            EventBody::Prompt { text, images, via: Some(via), .. } => {
                let from = format!("from {} through {}", via.sender, via.thread.channel);
                [cx.said("«", Role::Accent, &from), prompt(text, images, false, cx)].concat()
            }
            EventBody::Prompt { text, images, steer, .. } => prompt(text, images, *steer, cx),
            EventBody::Message { text } if cx.unfolded == Some(false) => cx.aside(" ", text),
            EventBody::Message { text } => cx.message(text, Progress::Finished),
            EventBody::Reasoning { text } => cx.thought(text),
            EventBody::Plan { text, steps } => {
                let mut lines = cx.said("≡", Role::Heading, "Plan");
                if cx.unfolded != Some(false) {
                    lines.extend(cx.message(text, Progress::Finished));
                    lines.extend(indent(checklist(steps, painter, cx.inner()), 2));
                }
                lines
            }
            EventBody::ApprovalRequested { summary, .. } => {
                let mut lines = cx.said("?", Role::Attention, &text::one_line(summary, 4 * cx.inner()));
                if let Some(Some((resolution, words))) = self.approval() {
                    let answer =
                        words.map_or(resolution.to_string(), |words| format!("{resolution}: {words}"));
                    lines.extend(cx.said(" ", Role::Muted, &answer));
                }
                lines
            }
            EventBody::Decision { summary, decider, reason, .. } => {
                cx.said("⊘", Role::Attention, &format!("{summary}: denied by {decider} ({reason})"))
            }
            EventBody::Handover { from, to, text } => {
                let head = cx.said("⇒", Role::Heading, &format!("Handed over from {from} to {to}"));
                [
                    head,
                    if cx.unfolded == Some(true) {
                        cx.message(text, Progress::Finished)
                    } else {
                        indent(Vec::from_iter(cx.more(text.lines().count())), 2)
                    },
                ]
                .concat()
            }
            EventBody::Context { blocks } => cx.aside("·", &format!("memory: {}", Block::summary(blocks))),
            EventBody::Retry { text, .. } => cx.said("↻", Role::Attention, text),
            EventBody::TaskHeld { text, .. } => cx.said("◌", Role::Attention, text),
            EventBody::Error { text, .. } => cx.said("✗", Role::Error, text),
            EventBody::Notice { level: Level::Warning, text } => cx.said("!", Role::Attention, text),
            EventBody::Notice { level: Level::Info, text } => cx.said("·", Role::Muted, text),
            EventBody::Unknown { raw } => cx.aside("?", raw),
            EventBody::TaskEnded { state, .. } => {
                let mut facts = vec![state.to_string()];
                if let Some(TurnSummary { took, usage }) = &self.turn {
                    facts.push(text::duration(*took));
                    facts.extend((usage.input_tokens > 0).then(|| report::usage(usage)));
                }
                cx.said(
                    "└",
                    if *state == TaskState::Failed { Role::Error } else { Role::Muted },
                    &facts.join(" · "),
                )
            }
            EventBody::FileChange { .. } => tool::unattributed_changes(self, cx),
            // These only ever complete another entry.
            EventBody::ToolResult(_)
            | EventBody::ApprovalResolved { .. }
            | EventBody::Usage(_)
            | EventBody::ThreadStarted { .. } => Vec::new(),
        }
    }
}

fn prompt(text: &str, images: &[String], steer: bool, cx: &PaintContext) -> Lines {
    let (most_lines, most_bytes) = match cx.unfolded {
        Some(true) => (usize::MAX, limits::TEXT),
        None => (PROMPT_PREVIEW, 4 * limits::KIB),
        Some(false) => (1, limits::KIB),
    };
    let (shown, rest) = text.trim().split_at(text.trim().floor_char_boundary(most_bytes));
    let mut lines = cx.painter.prose(&shown.replace("\r\n", "\n"), Role::Prompt, cx.inner());
    let hidden = lines.len().saturating_sub(most_lines) + rest.lines().count();
    lines.truncate(most_lines);
    lines.extend(cx.more(hidden));
    lines.extend(images.iter().map(|name| cx.painter.muted(format!("[image {name}]")).into()));
    cx.marked(if steer { "»" } else { "›" }, Role::Accent, lines)
}

pub fn checklist(steps: &[PlanStep], painter: &Painter, width: usize) -> Lines {
    let step = |step: &PlanStep| {
        let (mark, mark_role, role) = match step.status {
            StepStatus::Completed => ("✓ ", Role::Success, Role::Muted),
            StepStatus::InProgress => ("● ", Role::Accent, Role::Text),
            StepStatus::Pending => ("○ ", Role::Muted, Role::Text),
        };
        painter.marked(painter.span(mark, mark_role), &step.text, role, width)
    };
    steps.iter().flat_map(step).collect()
}

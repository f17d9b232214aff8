//! What a new agent is told of a session. It comes from the log alone, since the old agent may be out of
//! quota, and it is bounded however long the session was.

pub mod missing;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    path::Path,
};

use anyhow::Result;

use super::journal::Reader;
use crate::model::{
    Action, ApprovalId, CallId, Event, EventBody, FileStatus, Resolution, Seq, Session, StepStatus, TaskId,
    TaskState, ToolStatus, limits, text,
};

const HEAD: &str = "# Hand-over\n\nYou take over work from an earlier conversation. This is a record of it, and your task follows \
                    at the end. The files on disk count for more than this record.\n";

// Bytes for each part. With the headings they stay within `limits::HANDOVER`.
const GOAL: usize = 2500;
const SUMMARY: usize = 7000;
const DECISIONS: usize = 2500;
const NOTES: usize = 2000;
const PLAN: usize = 1500;
const FILES: usize = 2000;
const LAST_TURNS: usize = 5000;
const SPEECH: usize = 1500;
/// Columns of a line that only mentions something.
const MENTION: usize = 200;
const OPEN_CALLS: usize = 32;

/// The newest entries that fit.
#[derive(Default)]
struct Latest<const BYTES: usize> {
    entries: VecDeque<String>,
    bytes: usize,
    dropped: usize,
}

impl<const BYTES: usize> Latest<BYTES> {
    fn of(entries: Vec<&str>) -> Self {
        let mut latest = Self::default();
        entries.into_iter().for_each(|entry| latest.push(entry.to_owned()));
        latest
    }

    fn push(&mut self, mut entry: String) {
        text::clip(&mut entry, BYTES - limits::KIB / 8);
        self.bytes += entry.len() + 1;
        self.entries.push_back(entry);
        while self.bytes > BYTES
            && let Some(oldest) = self.entries.pop_front()
        {
            (self.bytes, self.dropped) = (self.bytes - oldest.len() - 1, self.dropped + 1);
        }
    }

    fn text(self) -> String {
        let note = (self.dropped > 0).then(|| format!("({} left out)", self.dropped));
        note.into_iter().chain(self.entries).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Default)]
pub struct Handover {
    goal: Option<String>,
    /// The agent's own summary, from the last rollover.
    summary: String,
    decisions: Latest<DECISIONS>,
    /// What the operator wrote into an earlier hand-over.
    notes: String,
    plan: String,
    files: BTreeMap<String, FileStatus>,
    turns: Latest<LAST_TURNS>,
    /// The latest calls and questions, to which a result or an answer may come.
    calls: VecDeque<(CallId, String)>,
    asked: HashMap<ApprovalId, String>,
}

impl Handover {
    pub fn take(&mut self, event: &Event, workspace: &Path) {
        let mention = |text: &str| text::one_line(text, MENTION);
        match &event.body {
            EventBody::FileChange { file, .. } => {
                let path = file.path.strip_prefix(workspace).unwrap_or(&file.path);
                let status = self.files.entry(mention(&path.to_string_lossy())).or_insert(file.status);
                if [*status, file.status].contains(&FileStatus::Deleted) {
                    *status = file.status;
                }
            }
            EventBody::ApprovalRequested { approval, summary, .. } => {
                drop(self.asked.insert(*approval, mention(summary)))
            }
            EventBody::ApprovalResolved { approval, resolution, text, decider, .. } => {
                let asked = self.asked.remove(approval).unwrap_or_default();
                if decider.is_a_person() && matches!(resolution, Resolution::Denied | Resolution::Answered) {
                    let said = text.as_deref().map(|text| format!(": {}", mention(text))).unwrap_or_default();
                    self.decisions.push(format!("- The user {resolution} `{asked}`{said}"));
                }
            }
            _ if event.parent.is_some() => {}
            EventBody::Handover { text, .. } => self.start_from(text),
            EventBody::Prompt { text, .. } => {
                match self.goal {
                    _ if text.starts_with('/') && !text.contains(' ') => {}
                    None => self.goal = Some(quoted(text, GOAL)),
                    Some(_) => self.decisions.push(format!("- The user asked: {}", mention(text))),
                }
                self.turns.push(format!("\nUser:\n{}", quoted(text, SPEECH)));
            }
            EventBody::Message { text } => self.turns.push(format!("\nAgent:\n{}", quoted(text, SPEECH))),
            EventBody::Plan { text, steps } => {
                let steps = steps.iter().map(|step| {
                    format!(
                        "\n[{}] {}",
                        if step.status == StepStatus::Completed { 'x' } else { ' ' },
                        step.text
                    )
                });
                self.plan = quoted(&steps.fold(text.clone(), |all, step| all + &step), PLAN);
            }
            EventBody::ToolCall {
                call,
                action: action @ (Action::Command { .. } | Action::Edit { .. } | Action::Mcp { .. }),
            } => {
                self.calls.truncate(OPEN_CALLS);
                self.calls.push_front((
                    call.clone(),
                    format!("{} `{}`", action.verb(), mention(&action.summary(workspace))),
                ));
            }
            EventBody::ToolResult(result)
                if let Some((_, did)) = self.calls.iter().find(|(call, _)| *call == result.call) =>
            {
                let output = text::settled_output(&result.output);
                let last = output
                    .lines()
                    .rfind(|line| !line.trim().is_empty())
                    .filter(|_| result.status == ToolStatus::Failed);
                // Without an exit code, a command may well have failed.
                let is_unknown =
                    did.starts_with("Run") && result.status == ToolStatus::Ok && result.exit_code.is_none();
                let status = if is_unknown { "ended".to_owned() } else { result.status.to_string() };
                self.turns.push(format!(
                    "- {did}: {status}{}",
                    last.map(|line| format!(" ({})", mention(line))).unwrap_or_default()
                ));
            }
            EventBody::TaskEnded { state: state @ (TaskState::Failed | TaskState::Interrupted), .. } => {
                self.turns.push(format!("- The turn did not finish: {state}."));
            }
            _ => {}
        }
    }

    /// Takes a summary, and demotes its headings below those of the hand-over.
    pub fn sum_up(&mut self, summary: &str) {
        let demoted = |line: &str| {
            if line.starts_with("# ") || line.starts_with("## ") {
                format!("### {}\n", line.trim_start_matches(['#', ' ']))
            } else {
                format!("{line}\n")
            }
        };
        self.summary = text::visible(&summary.replace("\r\n", "\n")).lines().map(demoted).collect();
        text::clip(&mut self.summary, SUMMARY);
    }

    /// Each part that an earlier hand-over has, as the operator left it, stands for what came before.
    fn start_from(&mut self, earlier: &str) {
        let mut notes = Vec::new();
        for part in format!("\n{earlier}").split("\n## ") {
            let (title, body) = part.split_once('\n').unwrap_or((part, ""));
            let (own, added): (Vec<_>, Vec<_>) = body.lines().partition(|line| {
                ["- ", ">", "User:", "Agent:"].iter().any(|start| line.starts_with(start))
                    || line.is_empty()
                    || line.ends_with(" left out)")
            });
            let bounded = |bytes| {
                let mut text = own.join("\n");
                text::clip(&mut text, bytes);
                text
            };
            match title {
                "Goal" => self.goal = Some(bounded(GOAL)),
                "Summary" => {
                    self.sum_up(body);
                    continue;
                }
                "Plan" => self.plan = bounded(PLAN),
                "Decisions" => self.decisions = Latest::of(own),
                "Last turns" => self.turns = Latest::of(own),
                "Changed files" => {
                    self.files = own
                        .iter()
                        .filter_map(|line| line.strip_prefix("- ")?.split_once(' '))
                        .map(|(letter, path)| {
                            let status = [FileStatus::Added, FileStatus::Deleted]
                                .into_iter()
                                .find(|status| letter.starts_with(status.letter()));
                            (path.to_owned(), status.unwrap_or(FileStatus::Modified))
                        })
                        .collect()
                }
                _ => {
                    notes.extend(
                        [title]
                            .into_iter()
                            .filter(|title| !["", "Notes"].contains(title))
                            .chain(
                                body.lines()
                                    .filter(|line| !line.is_empty() && !HEAD.lines().any(|own| own == *line)),
                            )
                            .map(str::to_owned),
                    );
                    continue;
                }
            }
            notes.extend(added.into_iter().map(str::to_owned));
        }
        self.notes = notes.join("\n");
        text::clip(&mut self.notes, NOTES);
    }

    pub fn write(self, session: &Session) -> String {
        let mut whole = HEAD.to_owned() + &self.parts(&session.untold);
        text::clip(&mut whole, limits::HANDOVER);
        whole
    }

    /// `untold` is what the agent had yet to hear.
    pub fn parts(self, untold: &[String]) -> String {
        let (mut files, mut decisions) = (Latest::<FILES>::default(), self.decisions);
        self.files.iter().for_each(|(path, status)| files.push(format!("- {} {path}", status.letter())));
        untold.iter().for_each(|news| decisions.push(format!("- {}", text::one_line(news, 2 * MENTION))));
        let parts = [
            ("Goal", self.goal.unwrap_or_default()),
            ("Summary", self.summary),
            ("Notes", self.notes),
            ("Decisions", decisions.text()),
            ("Plan", self.plan),
            ("Changed files", files.text()),
            ("Last turns", self.turns.text()),
        ];
        let parts = parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(title, text)| format!("\n## {title}\n\n{}\n", text.trim()));
        parts.collect()
    }
}

/// `summary` is what its agent said in the task that asked for one.
pub async fn write(session: &Session, summary: Option<(TaskId, String)>, reader: &Reader) -> Result<String> {
    let id = session.id;
    let turns = reader.read(move |db| db.turn_checkpoints(id)).await?;
    let rewound = Vec::from_iter(
        turns
            .iter()
            .filter(|turn| turn.undone.as_ref().is_some_and(|undone| undone.conversation.is_some()))
            .cloned(),
    );
    let forgotten =
        BTreeSet::from_iter(turns.iter().filter(|turn| turn.is_forgotten(&rewound)).map(|turn| turn.turn));
    let (mut handover, mut next) = (Handover::default(), Some(0));
    while let Some(after) = next {
        let page = reader.masked_events(id, Seq(after)).await?;
        let is_work = |event: &&Event| {
            event.turn.is_none_or(|turn| !forgotten.contains(&turn))
                && summary.as_ref().is_none_or(|(task, _)| event.task != Some(*task))
        };
        page.items.iter().filter(is_work).for_each(|event| handover.take(event, &session.workspace));
        next = page.next;
    }
    if let Some((_, summary)) = &summary {
        handover.sum_up(summary);
    }
    Ok(handover.write(session))
}

fn quoted(text: &str, bytes: usize) -> String {
    let mut text = text.trim().to_owned();
    text::clip(&mut text, bytes);
    let mut quoted = text::visible(&text.replace("\r\n", "\n"))
        .lines()
        .map(|line| format!("> {line}"))
        .collect::<Vec<_>>()
        .join("\n");
    // Quoting can double a text of short lines.
    quoted.truncate(quoted.floor_char_boundary(bytes + bytes / 16));
    quoted
}

#[test]
fn a_long_session_keeps_its_goal_and_its_end_within_the_limit() {
    use serde_json::json;
    let session: Session = serde_json::from_value(json!({
        "id": "s1", "name": "work", "agent": "a", "profile": "a", "scripted": false, "cwd": "/w", "workspace": "/w", "state": "idle",
        "plan_mode": false, "approvals": "careful", "rules": [], "sandbox": "off", "usage": crate::model::Usage::default(),
        "archived": false, "created_at": "2026-01-01T00:00:00Z", "active_at": "2026-01-01T00:00:00Z",
    }))
    .unwrap();
    let mut handover = Handover::default();
    for turn in 0..300 {
        let long = format!("turn {turn} {}", "界\n\x1b".repeat(2000));
        let file = crate::model::FileDiff::between(format!("/w/{long}").into(), FileStatus::Added, "", "");
        let plan = EventBody::Plan { text: long.clone(), steps: Vec::new() };
        for body in [
            EventBody::prompt(long.clone()),
            plan,
            EventBody::edited(&"c".into(), file),
            EventBody::Message { text: long },
        ] {
            let (seq, by) = (crate::model::Seq(1), crate::model::Actor::Agent);
            let event = Event {
                seq,
                at: session.created_at,
                session: session.id,
                turn: None,
                task: None,
                by,
                parent: None,
                body,
            };
            handover.take(&event, &session.workspace);
        }
    }
    let text = handover.write(&session);
    assert!(text.len() <= limits::HANDOVER, "{}", text.len());
    assert!(
        text.contains("## Goal\n\n> turn 0 ")
            && text.contains("Agent:\n> turn 299 ")
            && !text.contains('\x1b')
    );
}

//! Finds what a session's log has and its agent's own conversation lacks, and writes that up for the agent.

use std::{collections::HashSet, path::PathBuf};

use anyhow::Result;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::Handover;
use crate::{
    daemon::journal::Reader,
    model::{Actor, Event, EventBody, Reason, Seq, Session, TaskState, ToolStatus, text},
    profile::find_thread,
};

/// Heads each record, so a saved conversation shows up to which event it has been repaired.
const MARK: &str = "Pilothouse's record up to event ";
/// Characters from the start of a message by which it is looked for.
const EVIDENCE: usize = 60;

/// Where an agent saves its conversations.
#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    pub folders: Vec<PathBuf>,
    /// The agent saves each call under the id that it has reported.
    pub has_call_ids: bool,
}

pub struct Missing {
    pub notice: String,
    /// Goes before the next prompt.
    pub record: String,
}

/// The saved conversation, searched in the order in which things were said.
struct Thread {
    text: Vec<u8>,
    position: usize,
    has_call_ids: bool,
    /// The last event that an earlier record has covered.
    covered: Seq,
}

impl Thread {
    fn new(text: Vec<u8>, has_call_ids: bool) -> Self {
        let after = memmem::rfind(&text, MARK.as_bytes()).map_or(&[][..], |at| &text[at + MARK.len()..]);
        let digits: String =
            after.iter().take_while(|byte| byte.is_ascii_digit()).map(|&byte| char::from(byte)).collect();
        Self { covered: Seq(digits.parse().unwrap_or_default()), text, position: 0, has_call_ids }
    }

    fn has_message(&mut self, message: &str) -> bool {
        let start: String =
            message.trim().lines().next().unwrap_or_default().trim_end().chars().take(EVIDENCE).collect();
        let quoted = serde_json::Value::from(start).to_string();
        let found = memmem::find(&self.text[self.position..], &quoted.as_bytes()[1..quoted.len() - 1]);
        found.map(|at| self.position += at).is_some()
    }

    /// The results of calls that ran side by side come in any order.
    fn has_call(&self, id: &str) -> bool {
        let (before, after) = self.text.split_at(self.position);
        memmem::find(after, id.as_bytes()).or_else(|| memmem::rfind(before, id.as_bytes())).is_some()
    }

    /// A turn that was cut short may never have saved its last words, and a command of the agent's own saves none.
    fn has_turn(&mut self, events: &[Event]) -> bool {
        let has = |wanted: fn(&EventBody) -> bool| events.iter().any(|event| wanted(&event.body));
        if has(|body| matches!(body, EventBody::Prompt { text, .. } if text.trim_start().starts_with('/'))) {
            return true;
        }
        let is_done = has(|body| matches!(body, EventBody::TaskEnded { state: TaskState::Done, .. }));
        let covered = self.covered;
        let own = events
            .iter()
            .filter(|event| event.by == Actor::Agent && event.parent.is_none() && event.seq > covered);
        own.into_iter().all(|event| match &event.body {
            EventBody::Message { text } if is_done => self.has_message(text),
            EventBody::ToolResult(result) if self.has_call_ids && result.status == ToolStatus::Ok => {
                self.has_call(&result.call.0)
            }
            _ => true,
        })
    }
}

#[derive(Default)]
struct Gap {
    record: Handover,
    turns: HashSet<i64>,
    last: Seq,
}

pub async fn find(session: &Session, saved: Option<Saved>, reader: &Reader) -> Result<Option<Missing>> {
    if session.head().fork_at.is_some() {
        return Ok(None);
    }
    let mut thread = None;
    if let Some(id) = session.thread.clone() {
        let Some(Saved { folders, has_call_ids }) = saved else { return Ok(None) };
        let read = move || {
            let files =
                folders.iter().map(|folder| find_thread(folder, &id)).find(|files| !files.is_empty())?;
            // A file that the agent has compressed cannot be searched.
            let read = |file: &PathBuf| {
                std::fs::read(file).ok().filter(|_| file.extension().is_some_and(|ending| ending == "jsonl"))
            };
            Some(Thread::new(
                files.iter().rev().map(read).collect::<Option<Vec<_>>>()?.concat(),
                has_call_ids,
            ))
        };
        let Some(read) = spawn_blocking(read).await? else { return Ok(None) };
        thread = Some(read);
    }
    let (id, mut next) = (session.id, Some(0));
    let mut gap = Gap::default();
    let mut turn = Vec::<Event>::new();
    let mut is_lost = false;
    while let Some(after) = next {
        let page = reader.read(move |db| db.events_after(Some(id), Seq(after))).await?;
        next = page.next;
        for event in page.items {
            match &event.body {
                EventBody::Error { reason: Reason::ThreadLost, .. } => is_lost = true,
                // What came before belongs to another conversation.
                EventBody::ThreadStarted { .. } | EventBody::Handover { .. } => {
                    (gap, is_lost) = (Gap::default(), false);
                    turn.retain(|earlier| earlier.turn == event.turn);
                    if let Some(thread) = &mut thread {
                        thread.position = 0;
                    }
                }
                _ => {}
            }
            let has_ended = matches!(event.body, EventBody::TaskEnded { .. });
            turn.extend(Some(event).filter(|event| event.turn.is_some()));
            if has_ended {
                let events = std::mem::take(&mut turn);
                if !thread.as_mut().is_some_and(|thread| thread.has_turn(&events)) {
                    events.iter().for_each(|event| gap.record.take(event, &session.workspace));
                    gap.turns.extend(
                        events
                            .iter()
                            .filter(|event| event.by == Actor::Agent)
                            .filter_map(|event| Some(event.turn?.0)),
                    );
                    gap.last = events.last().map_or(gap.last, |event| event.seq);
                }
            }
        }
    }
    if gap.turns.is_empty() || thread.is_none() && !is_lost {
        return Ok(None);
    }
    let turns = text::plural(gap.turns.len(), "turn");
    Ok(Some(Missing {
        notice: format!(
            "The agent's own conversation lacks some or all of {turns} that this transcript has. It is handed a record of what is missing."
        ),
        record: format!(
            "# {MARK}{}\n\nYour conversation has lost some of what happened in it. These turns did take place, and the files on disk count for more than this record.\n{}",
            gap.last.0,
            gap.record.parts(&[])
        ),
    }))
}

//! One session's events, gathered into the entries that are shown.

mod entry;
mod tool;
mod viewport;

use std::{collections::HashMap, path::PathBuf, rc::Rc, sync::Arc};

pub use entry::{Entry, checklist};
pub use viewport::Motion;

use super::paint::Lines;
use crate::{
    model::{
        Actor, CallId, ContextLayer, Delta, Event, EventBody, PlanStep, Reason, Resolution, Seq, SessionId,
        Stream, TurnId, Unfinished, limits,
    },
    protocol::{self, Page},
};

/// Past this many bytes, the older half of the events is dropped while the end is followed, and fetched again on
/// scrolling up.
const MOST_BYTES: usize = 4 * limits::MIB;

pub struct Transcript {
    pub session: SessionId,
    workspace: PathBuf,
    events: Vec<Arc<Event>>,
    bytes: usize,
    pub is_loaded: bool,
    /// There are events before this one.
    pub older: Option<Seq>,
    /// There may be events after this one, which are not pushed until all before them are here.
    pub newer: Option<Seq>,
    entries: Vec<Entry>,
    pub unfinished: Unfinished,
    /// The agent's latest checklist.
    pub plan: Vec<PlanStep>,
    /// The entries that the operator has unfolded or folded. Others show a preview.
    unfolded: HashMap<Seq, bool>,
    all_unfolded: Option<bool>,
    place: viewport::Place,
    /// The painted lines of each entry, for one width and one revision of the painter.
    painted: HashMap<Seq, Rc<Lines>>,
    painted_for: (usize, u64),
}

impl Transcript {
    pub fn new(session: SessionId, workspace: PathBuf) -> Self {
        Self {
            session,
            workspace,
            events: Vec::new(),
            bytes: 0,
            is_loaded: false,
            older: None,
            newer: None,
            entries: Vec::new(),
            unfinished: Unfinished::default(),
            plan: Vec::new(),
            unfolded: HashMap::new(),
            all_unfolded: None,
            place: viewport::Place::default(),
            painted: HashMap::new(),
            painted_for: (0, 0),
        }
    }

    pub fn clear(&mut self) {
        *self = Self { is_loaded: true, ..Self::new(self.session, std::mem::take(&mut self.workspace)) };
    }

    pub fn load(&mut self, loaded: protocol::Transcript) {
        self.events.clear();
        (self.unfinished, self.newer, self.is_loaded) = (loaded.unfinished, None, true);
        self.prepend(loaded.events);
    }

    /// Shows the entry that holds `hit`, the last event of `page`.
    pub fn load_up_to(&mut self, hit: Seq, page: Page<Event>) {
        if self.events.first().is_none_or(|first| first.seq > hit)
            || self.newer.is_some_and(|newer| newer < hit)
        {
            self.events.clear();
            self.newer = Some(hit);
            self.prepend(page);
        }
        if let Some(entry) = self
            .entries
            .iter()
            .rfind(|entry| entry.events.iter().any(|event| event.seq == hit))
            .map(Entry::seq)
        {
            self.unfolded.insert(entry, true);
            self.painted.remove(&entry);
            self.put_at_top(entry);
        }
    }

    /// Shows the session's first events. What follows them is fetched as the view nears it.
    pub fn load_start(&mut self, page: Page<Event>) {
        let last = page.items.last().map(|event| event.seq);
        self.events.clear();
        self.prepend(Page { next: None, ..page });
        self.newer = last;
    }

    pub fn append(&mut self, page: Page<Event>) {
        self.newer = page.next.map(Seq);
        for event in page.items.into_iter().map(Arc::new) {
            self.gather(&event);
            self.events.push(event);
        }
    }

    pub fn prepend(&mut self, page: Page<Event>) {
        self.older = page.next.map(Seq);
        self.events.splice(..0, page.items.into_iter().map(Arc::new));
        self.rebuild();
    }

    fn rebuild(&mut self) {
        (self.bytes, self.entries, self.painted) = Default::default();
        self.events.clone().iter().for_each(|event| self.gather(event));
    }

    pub fn push(&mut self, event: Arc<Event>) {
        self.unfinished.settle(&event);
        self.painted.remove(&viewport::UNFINISHED);
        // A page can overtake the pushes of its own events.
        if self.newer.is_some() || self.events.last().is_some_and(|last| last.seq >= event.seq) {
            return;
        }
        self.gather(&event);
        self.events.push(event);
        if self.bytes > MOST_BYTES && self.is_following() {
            self.events.drain(..self.events.len() / 2);
            self.older = self.events.first().map(|event| event.seq);
            self.rebuild();
        }
    }

    pub fn extend(&mut self, delta: &Delta) {
        self.unfinished.extend(delta);
        let changed = match &delta.stream {
            Stream::Output(call) => self.find(call).map(|index| self.entries[index].seq()),
            Stream::Message | Stream::Reasoning => Some(viewport::UNFINISHED),
        };
        if let Some(seq) = &changed {
            self.painted.remove(seq);
        }
    }

    fn find(&self, call: &CallId) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.call() == Some(call))
    }

    fn gather(&mut self, event: &Arc<Event>) {
        self.bytes += estimate_bytes(&event.body);
        let owner = match &event.body {
            EventBody::FileChange { call, .. } => {
                let is_unattributed =
                    |entry: &Entry| matches!(entry.events[0].body, EventBody::FileChange { .. });
                let unattributed_changes = || {
                    self.entries.last().filter(|last| is_unattributed(last)).map(|_| self.entries.len() - 1)
                };
                match call.as_ref().and_then(|call| self.find(call)).or_else(unattributed_changes) {
                    None => return self.insert(event),
                    found => found,
                }
            }
            EventBody::ToolResult(result) => self.find(&result.call),
            EventBody::Decision { call, resolution: Resolution::Allowed, .. } => {
                call.as_ref().and_then(|call| self.find(call))
            }
            EventBody::ApprovalRequested { call, .. } | EventBody::Decision { call, .. } => {
                match call.as_ref().and_then(|call| self.find(call)) {
                    None => return self.insert(event),
                    found => found,
                }
            }
            EventBody::ApprovalResolved { approval, .. } => {
                self.entries.iter().rposition(|entry| entry.asked(*approval))
            }
            EventBody::Usage(_) | EventBody::ThreadStarted { .. } => None,
            // Its task never began, so the conversation has no trace of it.
            EventBody::TaskEnded { .. } if event.turn.is_none() => None,
            EventBody::Plan { steps, .. } if event.parent.is_none() && !steps.is_empty() => {
                self.plan.clone_from(steps);
                return self.insert(event);
            }
            EventBody::Error { reason: Reason::Daemon, .. } => {
                // No result will ever come for these.
                self.entries.iter_mut().for_each(|entry| entry.abandoned = true);
                self.painted.clear();
                return self.insert(event);
            }
            _ => return self.insert(event),
        };
        if let Some(entry) = owner.map(|index| &mut self.entries[index]) {
            entry.events.push(event.clone());
            self.painted.remove(&entry.seq());
        }
    }

    /// A sub-agent's entries go under its call, even when the conversation has moved on.
    fn insert(&mut self, event: &Arc<Event>) {
        let parent = event.parent.as_ref().and_then(|call| self.find(call));
        let ancestors = parent.map_or_else(Vec::new, |index| {
            [&self.entries[index].ancestors[..], &[self.entries[index].seq()]].concat()
        });
        let below = |index: usize| {
            self.entries[index + 1..]
                .iter()
                .take_while(|entry| entry.ancestors.starts_with(&ancestors))
                .count()
        };
        let at = parent.map_or(self.entries.len(), |index| index + 1 + below(index));
        let mut entry = Entry { events: vec![event.clone()], ancestors, abandoned: false, turn: None };
        if matches!(event.body, EventBody::TaskEnded { .. }) {
            entry.turn = entry::TurnSummary::of(&self.events, event);
        }
        self.entries.insert(at, entry);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The turn of the selected entry, or else the last turn before it.
    pub fn selected_turn(&self) -> Option<TurnId> {
        let selected = self.selected()?.seq();
        self.events.iter().rev().skip_while(|event| event.seq > selected).find_map(|event| event.turn)
    }

    /// How many entries of memory the latest turn was given, if any.
    pub fn recalled(&self) -> Option<usize> {
        let latest = self.events.iter().rev().find_map(|event| event.turn)?;
        let events =
            self.events.iter().rev().take_while(|event| event.turn.is_none_or(|turn| turn == latest));
        let blocks = events.flat_map(|event| match &event.body {
            EventBody::Context { blocks } => blocks.as_slice(),
            _ => &[],
        });
        let recalled = blocks.filter(|block| block.layer == ContextLayer::Recalled);
        recalled.map(|block| block.items.len()).reduce(|sum, more| sum + more)
    }

    /// The operator's earlier prompts, oldest first.
    pub fn prompts(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match &event.body {
            EventBody::Prompt { text, from: None, .. } if event.by != Actor::Pilothouse => {
                Some(text.as_str())
            }
            _ => None,
        })
    }
}

/// Roughly the bytes that an event takes.
fn estimate_bytes(body: &EventBody) -> usize {
    2 * limits::KIB
        + match body {
            EventBody::Prompt { text, .. } | EventBody::Message { text } | EventBody::Reasoning { text } => {
                text.len()
            }
            EventBody::Unknown { raw } => raw.len(),
            EventBody::ToolResult(result) => result.output.len(),
            EventBody::Context { blocks } => blocks.iter().map(|block| block.text.len()).sum(),
            // Its call holds the diff as well.
            EventBody::FileChange { file, .. } => 2 * file.diff.len(),
            _ => 0,
        }
}

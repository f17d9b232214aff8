//! One page of the Memory view's open tab, and the selection in it.

use std::path::{Path, PathBuf};

use strum::VariantArray;

use crate::{
    cockpit::{
        context::{Context, Query, call, calls},
        widgets::{step_clamped, step_wrapping},
    },
    model::{Entry, EntryId},
    protocol::{
        EntryFilter, KnowledgeFolder, MemoryFile, MemoryOp, MemoryReply, Proposal, RecalledEntry, Reply,
    },
};

const MOST_FOUND: usize = 50;

#[derive(Clone, Copy, Default, PartialEq, strum::Display, VariantArray)]
pub enum Tab {
    #[default]
    Files,
    Entries,
    Review,
    Folders,
}

pub enum Row {
    File(MemoryFile),
    Entry(Entry),
    Found(RecalledEntry),
    Proposal(Proposal),
    Folder(KnowledgeFolder),
}

impl Row {
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Entry(entry)
            | Self::Found(RecalledEntry { entry, .. })
            | Self::Proposal(Proposal { entry, .. }) => Some(entry),
            Self::File(_) | Self::Folder(_) => None,
        }
    }

    /// The row's identity, by which the selection follows it.
    fn key(&self) -> (Option<EntryId>, Option<PathBuf>, Option<PathBuf>) {
        match self {
            Self::File(file) => (None, Some(file.path.clone()), None),
            Self::Folder(folder) => (None, Some(folder.path.clone()), folder.project.clone()),
            _ => (self.entry().map(|entry| entry.id), None, None),
        }
    }
}

#[derive(Default)]
pub struct Rows {
    pub all: Vec<Row>,
    pub next_page: Option<i64>,
    /// What kept a search from being complete.
    pub problem: Option<String>,
}

impl Rows {
    fn of<T>(all: Vec<T>, row: fn(T) -> Row) -> Self {
        Self { all: all.into_iter().map(row).collect(), ..Self::default() }
    }

    fn from_reply(reply: MemoryReply) -> Self {
        match reply {
            MemoryReply::Files(all) => Self::of(all, Row::File),
            MemoryReply::Entries(page) => Self { next_page: page.next, ..Self::of(page.items, Row::Entry) },
            MemoryReply::Recalled(all, problem) => Self { problem, ..Self::of(all, Row::Found) },
            MemoryReply::Proposals(all) => Self::of(all, Row::Proposal),
            MemoryReply::Folders(all) => Self::of(all, Row::Folder),
            _ => Self::default(),
        }
    }
}

#[derive(Default)]
pub struct List {
    pub tab: Tab,
    /// The words of a search.
    pub words: String,
    pub shows_inactive: bool,
    /// Where each page of entries begins, from the second to the one that is shown.
    pages: Vec<i64>,
    pub rows: Query<MemoryOp, Rows>,
    pub place: usize,
}

impl List {
    /// Shows `tab` from its start.
    pub fn open(&mut self, tab: Tab) {
        *self = Self { tab, shows_inactive: self.shows_inactive, ..Self::default() };
    }

    pub fn turn_tab(&mut self, by: isize) {
        self.open(Tab::VARIANTS[step_wrapping(self.tab as usize, by, Tab::VARIANTS.len())]);
    }

    fn wanted(&self) -> MemoryOp {
        match self.tab {
            Tab::Files => MemoryOp::Files,
            Tab::Entries if self.words.is_empty() => MemoryOp::List {
                filter: EntryFilter { any_state: self.shows_inactive, ..EntryFilter::default() },
                after: self.pages.last().copied().unwrap_or(0),
            },
            Tab::Entries => MemoryOp::Search { query: self.words.clone(), limit: MOST_FOUND },
            Tab::Review => MemoryOp::Review,
            Tab::Folders => MemoryOp::Folders,
        }
    }

    pub fn fetch(&mut self, cx: &mut Context, cwd: &Path) {
        let before = self.selected().map(Row::key);
        let answered = self.rows.key().cloned();
        let call = |cx: &Context, op: &MemoryOp| call!(calls::memory(cx, op.clone(), Some(cwd.to_owned())), Reply::Memory(reply) => Rows::from_reply(reply));
        if !self.rows.fetch(cx, self.wanted(), call) {
            return;
        }
        if self.rows.value().is_some_and(|rows| rows.all.is_empty()) && self.page() > 1 {
            self.go_back();
            return self.fetch(cx, cwd);
        }
        let is_new_search = !self.words.is_empty() && answered.as_ref() != self.rows.key();
        let place = self.all().iter().position(|row| Some(row.key()) == before).unwrap_or(self.place);
        self.place = step_clamped(if is_new_search { 0 } else { place }, 0, self.all().len());
    }

    /// The page's number, from 1.
    pub fn page(&self) -> usize {
        if self.words.is_empty() { self.pages.len() + 1 } else { 1 }
    }

    pub fn next_page(&self) -> Option<i64> {
        self.rows.value()?.next_page
    }

    pub fn all(&self) -> &[Row] {
        self.rows.value().map_or(&[], |rows| &rows.all)
    }

    pub fn selected(&self) -> Option<&Row> {
        self.all().get(self.place)
    }

    /// Goes to the end of the page before.
    fn go_back(&mut self) {
        self.pages.pop();
        (self.rows, self.place) = (Query::default(), usize::MAX);
    }

    /// A step off either end of a page of entries turns it.
    pub fn step(&mut self, by: isize) {
        let is_last = self.place.saturating_add(1) == self.all().len();
        match self.next_page() {
            // The page is on its way.
            _ if self.all().is_empty() => {}
            _ if by == -isize::MAX && self.page() > 1 => self.open(Tab::Entries),
            _ if by < 0 && self.place == 0 && self.page() > 1 => self.go_back(),
            Some(next) if by > 0 && is_last && self.words.is_empty() => {
                self.pages.push(next);
                (self.rows, self.place) = Default::default();
            }
            _ => self.place = step_clamped(self.place, by, self.all().len()),
        }
    }
}

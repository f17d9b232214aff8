//! What the Memory view holds: one page of the tab that is open.

use std::path::PathBuf;

use jiff::Timestamp;
use strum::VariantArray;

use crate::{
    model::{Entry, EntryId},
    protocol::{EntryFilter, KnowledgeFolder, MemoryFile, MemoryOp, MemoryReply, Proposal, Recollection},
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
    Found(Recollection),
    Proposal(Proposal),
    Folder(KnowledgeFolder),
}

/// What a row is about, so that the selection can follow it.
#[derive(PartialEq)]
enum Key {
    Entry(EntryId),
    Path(PathBuf, Option<PathBuf>),
}

impl Row {
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Entry(entry)
            | Self::Found(Recollection { entry, .. })
            | Self::Proposal(Proposal { entry, .. }) => Some(entry),
            Self::File(_) | Self::Folder(_) => None,
        }
    }

    fn key(&self) -> Key {
        match self {
            Self::File(file) => Key::Path(file.path.clone(), None),
            Self::Folder(folder) => Key::Path(folder.path.clone(), folder.project.clone()),
            Self::Entry(entry)
            | Self::Found(Recollection { entry, .. })
            | Self::Proposal(Proposal { entry, .. }) => Key::Entry(entry.id),
        }
    }
}

#[derive(Default)]
pub struct Memory {
    /// The project in question.
    pub cwd: PathBuf,
    pub tab: Tab,
    pub query: String,
    pub shows_inactive: bool,
    /// Where each page of entries begins, from the second to the one that is shown.
    pages: Vec<i64>,
    pub next_page: Option<i64>,
    /// The request that the rows answer.
    pub answered: Option<MemoryOp>,
    pub is_fresh: bool,
    pub rows: Vec<Row>,
    /// Why there are no rows, or not all.
    pub problem: Option<String>,
    place: usize,
    /// A file's name, with the start of its text or else why that cannot be read.
    pub preview: Option<(String, Result<String, String>)>,
    pub preview_is_fresh: bool,
    /// When a key last judged an entry, unless the selection was moved since.
    pub judged: Option<Timestamp>,
}

impl Memory {
    pub fn forget(&mut self) {
        (self.is_fresh, self.preview_is_fresh) = (false, false);
    }

    /// From its start.
    pub fn open(&mut self, tab: Tab) {
        (self.tab, self.pages, self.query, self.preview) = (tab, Vec::new(), String::new(), None);
        self.clear();
    }

    fn clear(&mut self) {
        (self.rows, self.answered, self.problem, self.next_page, self.place) = Default::default();
    }

    pub fn turn_tab(&mut self, by: isize) {
        let place = (self.tab as isize + by).rem_euclid(Tab::VARIANTS.len().cast_signed());
        self.open(Tab::VARIANTS[place.unsigned_abs()]);
    }

    pub fn wanted(&self) -> MemoryOp {
        match self.tab {
            Tab::Files => MemoryOp::Files,
            Tab::Entries if self.query.is_empty() => MemoryOp::List {
                filter: EntryFilter { any_state: self.shows_inactive, ..EntryFilter::default() },
                after: self.pages.last().copied().unwrap_or(0),
            },
            Tab::Entries => MemoryOp::Search { query: self.query.clone(), limit: MOST_FOUND },
            Tab::Review => MemoryOp::Review,
            Tab::Folders => MemoryOp::Folders,
        }
    }

    pub fn take(&mut self, asked: MemoryOp, result: Result<MemoryReply, String>) {
        if asked != self.wanted() {
            return;
        }
        let is_new_search =
            matches!(asked, MemoryOp::Search { .. }) && self.answered.as_ref() != Some(&asked);
        let (before, place) = (self.selected().map(Row::key), self.place);
        self.clear();
        self.answered = Some(asked);
        match result {
            Ok(MemoryReply::Files(all)) => self.rows.extend(all.into_iter().map(Row::File)),
            Ok(MemoryReply::Entries(page)) => {
                self.next_page = page.next;
                self.rows.extend(page.items.into_iter().map(Row::Entry));
            }
            Ok(MemoryReply::Recalled(all, problem)) => {
                self.problem = problem;
                self.rows.extend(all.into_iter().map(Row::Found));
            }
            Ok(MemoryReply::Proposals(all)) => self.rows.extend(all.into_iter().map(Row::Proposal)),
            Ok(MemoryReply::Folders(all)) => self.rows.extend(all.into_iter().map(Row::Folder)),
            Ok(_) => {}
            Err(refusal) => self.problem = Some(refusal),
        }
        if self.rows.is_empty() && self.problem.is_none() && self.is_paged() && self.pages.pop().is_some() {
            self.place = usize::MAX;
        } else if !is_new_search {
            self.select(self.rows.iter().position(|row| Some(row.key()) == before).unwrap_or(place));
        }
    }

    fn is_paged(&self) -> bool {
        self.tab == Tab::Entries && self.query.is_empty()
    }

    /// From 1.
    pub fn page(&self) -> usize {
        if self.is_paged() { self.pages.len() + 1 } else { 1 }
    }

    pub fn place(&self) -> usize {
        self.place.min(self.rows.len().saturating_sub(1))
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows.get(self.place())
    }

    pub fn select(&mut self, place: usize) {
        self.place = place.min(self.rows.len().saturating_sub(1));
    }

    /// A step off either end of a page of entries turns it.
    pub fn step(&mut self, by: isize) {
        self.judged = None;
        let is_last = self.place() + 1 == self.rows.len();
        if self.rows.is_empty() {
            // The page is on its way.
        } else if by == -isize::MAX && self.page() > 1 {
            self.open(Tab::Entries);
        } else if by < 0 && self.place() == 0 && self.page() > 1 {
            self.pages.pop();
            self.clear();
            self.place = usize::MAX;
        } else if let Some(next) = self.next_page.filter(|_| by > 0 && is_last && self.is_paged()) {
            self.pages.push(next);
            self.clear();
        } else {
            self.select(self.place().saturating_add_signed(by));
        }
    }
}

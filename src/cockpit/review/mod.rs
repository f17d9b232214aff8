//! What the cockpit knows of a session's changes: a glimpse for the panel, and the review.

pub mod hunks;

use std::collections::{BTreeMap, HashMap};

use self::hunks::{FileView, Place};
use crate::{
    model::{ChangedFile, SessionId, limits, text},
    protocol::{Diff, Extent},
};

/// It stays on screen while a fresh one is fetched.
#[derive(Default)]
pub struct Fetched {
    pub shown: Option<Result<Diff, String>>,
    pub is_fresh: bool,
}

impl Fetched {
    pub fn diff(&self) -> Option<&Diff> {
        self.shown.as_ref()?.as_ref().ok()
    }

    /// Some turn has changed something.
    pub fn has_turns(&self) -> bool {
        self.diff().is_some_and(|diff| !diff.turns.is_empty())
    }

    pub fn files(&self) -> &[ChangedFile] {
        self.diff().map_or(&[], |diff| &diff.files.items)
    }
}

/// Of the selected session.
#[derive(Default)]
pub struct Changes {
    pub session: Option<SessionId>,
    pub latest: Fetched,
    pub whole: Fetched,
    /// Of the members of the teams in sight.
    pub of_members: HashMap<SessionId, Fetched>,
    /// None while the review is closed.
    pub review: Option<Review>,
}

pub struct Review {
    pub extent: Extent,
    pub list: Fetched,
    selected: Option<String>,
    pub file: Option<FileView>,
    pub is_file_fresh: bool,
    /// The keys move through the lines, not the files.
    pub is_inside: bool,
}

impl Changes {
    /// Its files have changed.
    pub fn note(&mut self, session: SessionId) {
        self.of_members.entry(session).and_modify(|fetched| fetched.is_fresh = false);
        if self.session == Some(session) {
            self.expire();
        }
    }

    pub fn expire(&mut self) {
        (self.latest.is_fresh, self.whole.is_fresh) = (false, false);
        if let Some(review) = &mut self.review {
            (review.list.is_fresh, review.is_file_fresh) = (false, false);
        }
    }
}

impl Review {
    pub fn new(extent: Extent) -> Self {
        Self {
            extent,
            list: Fetched::default(),
            selected: None,
            file: None,
            is_file_fresh: false,
            is_inside: false,
        }
    }

    /// The selection follows its file, and where that has gone, moves on to the next.
    pub fn place(&self) -> usize {
        let (files, wanted) =
            (self.list.files(), std::path::Path::new(self.selected.as_deref().unwrap_or_default()));
        files
            .partition_point(|file| std::path::Path::new(&file.path) < wanted)
            .min(files.len().saturating_sub(1))
    }

    pub fn selected(&self) -> Option<&ChangedFile> {
        self.list.files().get(self.place())
    }

    pub fn select(&mut self, place: usize) {
        let files = self.list.files();
        self.selected = files.get(place).or(files.last()).map(|file| file.path.clone());
    }

    /// The lines of the selected file, once they have come.
    pub fn view(&mut self) -> Option<&mut FileView> {
        let wanted = self.selected()?.path.clone();
        self.file.as_mut().filter(|view| view.file.path == wanted)
    }
}

/// Those that are not yet sent, by file and line.
#[derive(Default)]
pub struct Comments(BTreeMap<(String, Place), Comment>);

struct Comment {
    code: String,
    text: String,
}

impl Comments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, path: &str, place: Place) -> Option<&str> {
        self.0.get(&(path.to_owned(), place)).map(|comment| comment.text.as_str())
    }

    pub fn are_on(&self, path: &str) -> bool {
        self.0.keys().any(|(commented, _)| commented == path)
    }

    /// An empty text takes it away.
    pub fn set(&mut self, path: String, place: Place, code: String, text: String) {
        match text.is_empty() {
            true => drop(self.0.remove(&(path, place))),
            false => drop(self.0.insert((path, place), Comment { code, text })),
        }
    }

    pub fn prompt(&self) -> String {
        let part = |((path, place), Comment { code, text }): (&(String, Place), &Comment)| {
            let side = if place.is_removed { " (a line that you removed)" } else { "" };
            format!("\n\n{}:{}{side}\n> {code}\n{text}", text::one_line(path, limits::PATH), place.number)
        };
        format!(
            "I reviewed your changes. Please act on these comments:{}",
            String::from_iter(self.0.iter().map(part))
        )
    }
}

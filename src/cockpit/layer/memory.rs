//! The layers that look into memory: a file's versions, and what an agent was given.

use std::path::PathBuf;

use clap::ValueEnum;
use crossterm::event::{KeyCode, KeyEvent};

use super::{Scroll, Sheet};
use crate::{
    cockpit::editor::FileRef,
    config::keys::Command,
    model::{EntryId, EntryKind, FileDiff, SessionId, TurnId},
    protocol::{Injection, Version},
};

pub struct Versions {
    pub file: FileRef,
    /// None until it has come; or else why it cannot.
    pub list: Option<Result<Vec<Version>, String>>,
    pub is_fresh: bool,
    pub place: usize,
    pub scroll: Scroll,
    /// With the number of its version.
    pub shown: Option<(u32, Result<VersionText, String>)>,
    pub sheet: Sheet,
}

pub struct VersionText {
    pub text: String,
    pub diff: FileDiff,
}

impl Versions {
    pub fn new(file: FileRef) -> Self {
        let (scroll, sheet) = Default::default();
        Self { file, list: None, is_fresh: false, place: 0, scroll, shown: None, sheet }
    }

    pub fn all(&self) -> &[Version] {
        self.list.iter().flatten().next().map_or(&[], Vec::as_slice)
    }

    pub fn selected(&self) -> Option<u32> {
        self.all().get(self.place).map(|version| version.number)
    }

    /// Only if it is that of the selection.
    pub fn shown(&self) -> Option<&Result<VersionText, String>> {
        self.shown.as_ref().filter(|(number, _)| Some(*number) == self.selected()).map(|(_, shown)| shown)
    }

    pub fn step(&mut self, by: isize) {
        self.place = self.place.saturating_add_signed(by).min(self.all().len().saturating_sub(1));
    }
}

pub struct Inspector {
    pub session: SessionId,
    pub name: String,
    /// The one on which it was opened.
    pub turn: Option<TurnId>,
    /// It shows all that the conversation holds instead.
    pub is_whole: bool,
    /// None until it has come; or else why it cannot.
    pub given: Option<Result<Vec<Injection>, String>>,
    pub sheet: Sheet,
}

impl Inspector {
    pub fn wanted(&self) -> Option<TurnId> {
        self.turn.filter(|_| !self.is_whole)
    }
}

/// A dialog that adds to memory.
#[derive(Clone, PartialEq)]
pub struct Addition {
    pub what: Added,
    pub project: PathBuf,
    pub is_global: bool,
}

impl Addition {
    /// Says whether the key was one that sets its kind or its reach.
    pub fn press(&mut self, key: KeyEvent, command: Option<Command>) -> bool {
        match &mut self.what {
            _ if key.code == KeyCode::BackTab => self.is_global = !self.is_global,
            Added::Entry { kind, .. } if command == Some(Command::Complete) => {
                let kinds = EntryKind::value_variants();
                *kind = kinds[(*kind as usize + 1) % kinds.len()];
            }
            _ => return false,
        }
        true
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Added {
    Entry { kind: EntryKind, supersedes: Option<EntryId> },
    Folder,
}

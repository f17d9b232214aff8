//! Requests about memory: its entries, its files, its knowledge folders, and what agents were given of it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::model::{
    Block, Entry, EntryId, EntryKind, Environment, FileDiff, Fingerprint, Link, SessionRef, TaskId, TurnId,
    limits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryRequest {
    pub op: MemoryOp,
    /// The request is about the project around this folder, and about what is global. With None, only the latter.
    pub cwd: Option<PathBuf>,
    /// Says where the agents keep their own files. Only requests about files need it.
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryOp {
    Add(NewEntry),
    /// Imports entries, and passes over those that are there already.
    Import(Vec<ImportedEntry>),
    Search {
        query: String,
        limit: usize,
    },
    /// Newest first, unless it is for an export.
    List {
        filter: EntryFilter,
        after: i64,
    },
    Show(EntryId),
    Amend(EntryId, Revision),
    Judge(Vec<EntryId>, Judgement),
    /// All that waits, of every project, oldest first.
    Review,
    Files,
    /// A file is named as `Files` lists it, by its name or its path.
    File(String, FileOp),
    Folders,
    AddFolder(PathBuf),
    RemoveFolder(PathBuf),
    /// What a session's agent was given: in one turn, or else all that its conversation still holds.
    Context {
        session: SessionRef,
        turn: Option<TurnRef>,
    },
    /// What a new session would be given.
    Preview {
        profile: Option<String>,
        prompt: String,
    },
}

impl MemoryOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::File(_, op) => op.changes_state(),
            Self::Search { .. }
            | Self::List { .. }
            | Self::Show(_)
            | Self::Review
            | Self::Files
            | Self::Folders
            | Self::Context { .. }
            | Self::Preview { .. } => false,
            Self::Add(_)
            | Self::Import(_)
            | Self::Amend(..)
            | Self::Judge(..)
            | Self::AddFolder(_)
            | Self::RemoveFolder(_) => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnRef {
    Turn(TurnId),
    Task(TaskId),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewEntry {
    pub text: String,
    /// Without one it is a fact, or of the kind that it supersedes.
    pub kind: Option<EntryKind>,
    pub expires: Option<Timestamp>,
    pub supersedes: Option<EntryId>,
    pub links: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedEntry {
    pub text: String,
    pub reference: Option<String>,
    pub at: Option<Timestamp>,
    pub author: Option<String>,
    pub source: Option<String>,
    pub kind: Option<EntryKind>,
    pub expires: Option<Timestamp>,
    /// How many equal lines came before it in its file. Each of those is an entry of its own.
    pub repeat: u32,
}

impl ImportedEntry {
    fn labels(&self) -> impl Iterator<Item = usize> {
        [&self.reference, &self.author, &self.source].into_iter().flatten().map(String::len)
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.labels().sum::<usize>()
    }

    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.labels().all(|bytes| bytes <= limits::LABEL),
            "a ref, an author or a source has at most {} bytes",
            limits::LABEL
        );
        limits::check_entry(&self.text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EntryFilter {
    pub kind: Option<EntryKind>,
    /// Also lists entries that are not active, or have expired.
    pub any_state: bool,
    pub any_project: bool,
    pub oldest_first: bool,
}

/// A change to an entry. A field that is None stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// The text when the editing began. If that has changed, the reply is `Outdated`.
    pub base: Option<Fingerprint>,
    pub text: Option<String>,
    pub kind: Option<EntryKind>,
    pub expires: Option<Expiry>,
    /// Each replaces the link to the same entry. A weight of nought removes it.
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expiry {
    Never,
    At(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judgement {
    Accept,
    Reject,
    Withdraw,
    /// Makes an entry active again.
    Restore,
    /// Deletes it for good.
    Purge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOp {
    Open,
    /// The reply is `Saved`, or `Conflict` if the file is no longer the base.
    Save(Unsaved),
    /// Keeps text that is not saved yet, for the next `Open`. Another editor's becomes a version.
    KeepDraft(Unsaved),
    /// Drops the draft if it is this editor's. Saving does that too.
    DropDraft(EditorMark),
    History,
    /// What this version changed.
    Version(u32),
    Restore(u32),
}

impl FileOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Open | Self::KeepDraft(_) | Self::DropDraft(_) | Self::History | Self::Version(_) => false,
            Self::Save(_) | Self::Restore(_) => true,
        }
    }
}

/// Tells the editors of one file apart. One that goes on from a draft takes over its mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EditorMark(pub i64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsaved {
    pub editor: EditorMark,
    /// What the file was when the editing began.
    pub base: Fingerprint,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryReply {
    /// With a sentence that says what was done to it, if anything.
    Entry(Box<Entry>, String),
    /// Nothing was written. This is the entry as it is now.
    Outdated(Box<Entry>),
    Imported {
        added: usize,
        known: usize,
    },
    /// The best first, with what kept the search from being complete.
    Recalled(Vec<RecalledEntry>, Option<String>),
    Entries(Page<Entry>),
    Proposals(Vec<Proposal>),
    Files(Vec<MemoryFile>),
    Opened(Document),
    Saved(Document),
    /// Nothing was written. This is the file as it is now.
    Conflict(Document),
    /// Newest first.
    Versions(Vec<Version>),
    Version {
        version: Version,
        text: String,
        diff: FileDiff,
    },
    Folders(Vec<KnowledgeFolder>),
    /// Oldest first.
    Context(Vec<Injection>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecalledEntry {
    #[serde(flatten)]
    pub entry: Entry,
    /// From 0 to 1.
    pub score: f32,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    #[serde(flatten)]
    pub entry: Entry,
    /// Why it waits.
    pub reason: String,
    /// The text of the entry that it would supersede.
    pub replaces: Option<String>,
    /// What it would do to its file.
    pub diff: Option<FileDiff>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryFile {
    /// Unique in its list: `USER.md`, `logs/2026-01-31.md`, `project/AGENTS.md`, `claude/CLAUDE.md`.
    pub name: String,
    pub about: String,
    pub path: PathBuf,
    /// None if it does not exist yet.
    pub bytes: Option<u64>,
    pub has_draft: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub file: MemoryFile,
    /// With `\n` for every line ending, and no byte-order mark. Saving puts the file's own back.
    pub text: String,
    pub fingerprint: Fingerprint,
    pub draft: Option<Unsaved>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    pub at: Timestamp,
    /// How it came about, such as `saved here` or `found on disk`.
    pub cause: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnowledgeFolder {
    pub path: PathBuf,
    pub project: Option<PathBuf>,
    pub files: usize,
    pub passages: usize,
    /// What of it cannot be read or watched.
    pub problem: Option<String>,
}

/// What an agent was given at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    pub at: Timestamp,
    pub turn: Option<TurnId>,
    pub task: Option<TaskId>,
    pub bytes: usize,
    pub blocks: Vec<Block>,
}

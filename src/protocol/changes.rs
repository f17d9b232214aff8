//! Requests about what sessions did to files, and their replies.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Page;
use crate::model::{
    ChangeSum, ChangedFile, Environment, FileUndo, Fingerprint, NamedUndo, Place, SessionRef, TaskId,
    TurnBrief, TurnId, UndoAction, text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeRequest {
    pub session: SessionRef,
    pub op: ChangeOp,
    pub cwd: PathBuf,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeOp {
    Diff {
        extent: Extent,
        hunks: Hunks,
        /// The `next` of the page before.
        after: i64,
    },
    /// Unless it is real, it only lists what it would do.
    Undo {
        undo_kind: UndoKind,
        extent: Extent,
        options: UndoOptions,
        is_real: bool,
    },
    /// Marks a file as viewed, unless it is no longer of the `version` that was shown.
    View {
        path: String,
        version: Option<Fingerprint>,
    },
    Unview {
        path: String,
    },
    /// For a client that has not seen the line, which the comment quotes.
    Comment {
        path: String,
        place: Place,
        text: String,
    },
}

impl ChangeOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Undo { is_real, .. } => *is_real,
            Self::Diff { .. } => false,
            Self::View { .. } | Self::Unview { .. } | Self::Comment { .. } => true,
        }
    }
}

/// Which turns of a session are meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Session,
    /// The whole session, less what the operator has viewed.
    Unviewed,
    /// No turns, but what the agent has changed in the merge queue.
    Fix,
    /// The last turn that the request can apply to.
    Latest,
    Task(TaskId),
    Turn(TurnId),
}

impl Extent {
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Session | Self::Unviewed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hunks {
    None,
    /// No hunks, and only the first files.
    Glimpse,
    All,
    /// The hunks of this file. No other file is listed.
    Of(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoKind {
    Undo,
    /// Only as far back as the last risky action that was followed by a change.
    LastRisky,
    /// Only this file. The turn does not count as undone.
    File(String),
    /// Only the hunk of that file's diff that has this line of the new file. With a version, only if the file still is so.
    Hunk(String, usize, Option<Fingerprint>),
    Redo,
}

/// What an undo takes back only when it is told to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UndoOptions {
    /// Changes that may be someone else's.
    pub uncertain: bool,
    /// The commits that the turn made.
    pub commits: bool,
    /// The agent's conversation, from that turn on.
    #[serde(default)]
    pub conversation: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub files: Page<ChangedFile>,
    /// The number of files on all pages.
    pub count: usize,
    /// None for a whole session, and if no turn has changed anything.
    pub of: Option<TurnBrief>,
    /// All turns of the session that have changed something, oldest first.
    pub turns: Vec<TurnBrief>,
    /// Present if the files are those that landing a checkout would bring.
    #[serde(default)]
    pub to_land: Option<ToLand>,
    /// Why `to_land` is missing, although the session has a checkout.
    #[serde(default)]
    pub caveat: Option<String>,
}

impl Diff {
    /// Lines are counted on this page only.
    pub fn sum(&self) -> ChangeSum {
        ChangeSum { files: self.count, ..ChangeSum::of(&self.files.items) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToLand {
    /// The branch that the project is on.
    pub onto: Option<String>,
    /// The work began on commits that this branch lacks, and that are not among the changes.
    pub began_elsewhere: bool,
    /// Newest first, each with its short id and its subject.
    pub commits: Vec<String>,
    pub conflicts: Vec<String>,
    /// Files that may hold secrets, and land only when they are allowed by name.
    pub withheld: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UndoPlan {
    /// Such as "undo task t3".
    pub what: String,
    pub undo_kind: UndoKind,
    /// Names the same turns, whatever happens next.
    pub extent: Extent,
    #[serde(default)]
    pub options: UndoOptions,
    /// The files that are left as they are come first.
    pub files: Vec<FileUndo>,
    #[serde(default)]
    pub refs: Vec<NamedUndo>,
    #[serde(default)]
    pub memory: Vec<NamedUndo>,
    /// What becomes of the agent's conversation, if anything.
    #[serde(default)]
    pub conversation: Option<NamedUndo>,
    /// The number of files beyond the limit of the list.
    pub more: usize,
    pub warnings: Vec<String>,
    pub done: bool,
}

impl UndoPlan {
    /// All rows but those of files.
    pub fn named_rows(&self) -> impl Iterator<Item = &NamedUndo> {
        self.conversation.iter().chain(&self.refs).chain(&self.memory)
    }

    pub fn rows(&self) -> impl Iterator<Item = (&str, UndoAction)> {
        let named = self.named_rows().map(|row| (row.name.as_str(), row.action));
        named.chain(self.files.iter().map(|file| (file.path.as_str(), file.action)))
    }

    pub fn is_whole(&self) -> bool {
        !self.rows().any(|(_, action)| action.is_failure())
    }

    /// What changes, such as "3 files, 1 ref", with `unlisted` more files.
    pub fn count(&self, unlisted: usize) -> String {
        let files = self.files.iter().filter(|file| file.action.is_done()).count() + unlisted;
        let mut parts = vec![text::plural(files, "file")];
        for (rows, noun) in [(&self.refs, "ref"), (&self.memory, "remembered fact")] {
            let count = rows.iter().filter(|row| row.action.is_done()).count();
            parts.extend((count > 0).then(|| text::plural(count, noun)));
        }
        parts.extend(self.conversation.iter().map(|_| "the conversation".to_owned()));
        parts.join(", ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    pub is_real: bool,
    /// Checkouts that go even if their work has not landed, by session or by branch.
    pub discard: Vec<String>,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    pub items: Vec<Leftover>,
    pub done: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    pub kind: LeftoverKind,
    /// The branch of a checkout, and otherwise the workspace.
    pub name: String,
    pub path: PathBuf,
    pub bytes: u64,
    /// The bytes that were freed, which is known once the cleaning is done.
    pub freed: u64,
    pub action: CleanAction,
    pub reason: String,
    /// The ignored files and folders that go with a checkout, other than those that can be built again.
    #[serde(default)]
    pub ignored: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LeftoverKind {
    Checkout,
    Checkpoints,
    /// The folder of a profile that was removed.
    Profile,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CleanAction {
    Keep,
    Prune,
    Remove,
}

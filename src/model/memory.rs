//! What is worth knowing, and the parts of it that an agent is given.

use std::path::PathBuf;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EntryId, SessionId, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub kind: EntryKind,
    pub state: EntryState,
    /// None if it holds everywhere.
    pub project: Option<PathBuf>,
    pub text: String,
    pub at: Timestamp,
    pub origin: EntryOrigin,
    /// The session in which an agent wrote it.
    pub session: Option<SessionId>,
    /// Its id in the system from which it was imported.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub author: Option<String>,
    /// Entries that follow each other in one source are read as parts of it.
    pub source: Option<String>,
    pub expires: Option<Timestamp>,
    pub supersedes: Option<EntryId>,
    pub links: Vec<Link>,
    /// Present if the entry is a proposal to put its text into a file, and not something to recall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<FileEdit>,
}

impl Entry {
    /// An active, global fact that is not stored yet.
    pub fn new(text: String, origin: EntryOrigin, at: Timestamp) -> Self {
        Self {
            id: EntryId::default(),
            kind: EntryKind::Fact,
            state: EntryState::Active,
            project: None,
            text,
            at,
            origin,
            session: None,
            reference: None,
            author: None,
            source: None,
            expires: None,
            supersedes: None,
            links: Vec::new(),
            edit: None,
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|end| end <= now)
    }

    /// Whether it can be recalled, until it expires.
    pub fn is_known(&self) -> bool {
        self.state == EntryState::Active && self.edit.is_none()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryKind {
    #[default]
    Fact,
    Decision,
    Preference,
    /// Every conversation gets it, whatever the prompt
    Constraint,
    /// The state of work that is open
    #[serde(alias = "task_state")]
    #[value(aliases = ["task-state", "task_state"])]
    Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryState {
    Active,
    /// It waits in the review list.
    Proposed,
    Superseded,
    Withdrawn,
    Rejected,
    /// The proposed edit was written to its file.
    Applied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryOrigin {
    Operator,
    Import,
    Agent,
    /// An agent's summary, when its session was closed or rolled over.
    Summary,
    /// An agent's entry or summary, from a session that has had a chat thread.
    Chat,
    /// An agent's entry or summary, from a session that has an issue or a pull request.
    Forge,
    /// A passage of a file in a knowledge folder.
    Folder,
}

/// An entry that is recalled lends this share of its score to the other, and the other to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub to: EntryId,
    pub weight: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    pub path: PathBuf,
    /// What the text replaces. If this is empty, the text is added at the end.
    pub old: String,
}

/// In the order in which an agent gets them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ContextLayer {
    /// The project's own instructions, where the agent would not find them.
    Rules,
    Standing,
    Recalled,
}

/// One layer, exactly as the agent got it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub layer: ContextLayer,
    pub text: String,
    pub items: Vec<BlockItem>,
}

/// What goes with one prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptContext {
    pub fresh: Vec<Block>,
    /// What the conversation has already, for an agent that may lose it in the middle of the turn.
    pub held: Vec<Block>,
}

impl PromptContext {
    pub fn all(&self) -> impl Iterator<Item = &Block> {
        self.held.iter().chain(&self.fresh)
    }
}

/// A file or an entry in a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockItem {
    pub name: String,
    pub why: String,
    pub bytes: usize,
    pub statement: Option<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// None is a passage of a knowledge folder.
    pub entry: Option<EntryId>,
    /// The fingerprint of the entry's text. None takes an earlier statement back.
    pub fingerprint: Option<Fingerprint>,
}

/// A short hash of some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub i64);

impl Fingerprint {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        let hash = <sha2::Sha256 as sha2::Digest>::digest(content);
        // As many bits as any reader of JSON keeps.
        Self(hash.iter().take(8).fold(0, |all, byte| all << 8 | u64::from(*byte)).cast_signed() >> 11)
    }
}

impl Block {
    /// `standing, 3 recalled (1.2k bytes)`.
    pub fn summary(blocks: &[Self]) -> String {
        let part = |block: &Self| match block.layer {
            ContextLayer::Rules => "rules".to_owned(),
            ContextLayer::Standing => "standing".to_owned(),
            ContextLayer::Recalled => format!("{} recalled", block.items.len()),
        };
        let bytes: usize = blocks.iter().map(|block| block.text.len()).sum();
        format!(
            "{} ({} bytes)",
            Vec::from_iter(blocks.iter().map(part)).join(", "),
            text::quantity(bytes as u64)
        )
    }
}

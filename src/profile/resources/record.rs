//! What applying each resource changed, so that unapplying takes back that and nothing else.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::read_text;
use crate::{
    config::{ProfileEntry, replace_file},
    protocol::ResourceKind,
};

/// The resources that are applied to a profile. Its file lies out of the agent's reach.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record(pub Vec<Applied>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    pub kind: ResourceKind,
    pub name: String,
    pub changes: Vec<Change>,
}

/// Files are named as in the agent's folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Key { at: Spot, before: Option<Value>, after: Option<Value> },
    Item { at: Spot, value: Value },
    Text { file: String, text: String },
    Folder { name: String, checksum: u32 },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Spot {
    pub file: String,
    pub key: Vec<String>,
    /// How many parts of the key were there before.
    pub existed: usize,
}

impl Record {
    pub const FILE: &str = "applied.json";

    pub fn path(entry: &ProfileEntry) -> PathBuf {
        entry.folder.join(Self::FILE)
    }

    pub fn load(entry: &ProfileEntry) -> Result<Self> {
        match read_text(&Self::path(entry))? {
            text if text.is_empty() => Ok(Self::default()),
            text => serde_json::from_str(&text)
                .with_context(|| format!("reading {}", Self::path(entry).display())),
        }
    }

    pub fn save(&self, entry: &ProfileEntry) -> Result<()> {
        replace_file(&Self::path(entry), &serde_json::to_vec_pretty(self)?)
    }

    /// What was put into the agent's files for one kind.
    pub fn values(&self, kind: ResourceKind) -> impl Iterator<Item = &Value> {
        let changes =
            self.0.iter().filter(move |applied| applied.kind == kind).flat_map(|applied| &applied.changes);
        changes.filter_map(|change| match change {
            Change::Key { after, .. } => after.as_ref(),
            Change::Item { value, .. } => Some(value),
            Change::Text { .. } | Change::Folder { .. } => None,
        })
    }
}

//! The lines of the project that a checkout's work would change, by which two checkouts are found to overlap.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Isolated, index::Difference};
use crate::{config::replace_file, model::Fingerprint, workspace::hunks};

const FILE: &str = "lines.json";

/// One run of changed lines. Its ends are counted between the lines, so an insertion has no length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Edit {
    start: usize,
    end: usize,
    /// The fingerprint of the lines that take their place.
    result: Fingerprint,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangedLines {
    /// The project's commit, whose lines are counted.
    pub head: String,
    /// The checkout, and then those on which it is stacked.
    stack: Vec<PathBuf>,
    files: BTreeMap<String, Vec<Edit>>,
}

impl ChangedLines {
    /// `patch` has the modified files among `changes`, with whole ids and no unchanged lines.
    pub(super) fn new(head: String, stack: Vec<PathBuf>, changes: &[Difference], patch: &str) -> Self {
        let mut by_blobs = HashMap::new();
        for file in patch.split("\ndiff --git ") {
            let mut parts = file.split("\n@@");
            let blobs =
                parts.next().and_then(|head| head.split_once("\nindex ")?.1.split_whitespace().next());
            let edit = |hunk: &str| {
                let (header, body) = hunk.split_once('\n')?;
                let [(first, count), _] = hunks::header(&format!("@@{header}"))?;
                let start = first - usize::from(count > 0);
                Some(Edit { start, end: start + count, result: Fingerprint::of(body.trim_end_matches('\n')) })
            };
            by_blobs.extend(blobs.map(|blobs| (blobs, Vec::from_iter(parts.filter_map(edit)))));
        }
        let edits = |Difference { path, old, new }: &Difference| {
            let [old, new] = [old, new].map(|entry| entry.as_ref().map_or("", |entry| &entry.id));
            let whole =
                (old != new).then(|| Edit { start: 0, end: usize::MAX, result: Fingerprint::of(new) });
            let of_lines = by_blobs.get(&*format!("{old}..{new}")).filter(|edits| !edits.is_empty());
            (path.to_string_lossy().into_owned(), of_lines.cloned().unwrap_or(Vec::from_iter(whole)))
        };
        Self { head, stack, files: changes.iter().map(edits).collect() }
    }

    pub fn load(checkout: &Isolated) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(checkout.folder().join(FILE)).ok()?).ok()
    }

    pub fn save(&self, checkout: &Isolated) -> Result<()> {
        replace_file(&checkout.folder().join(FILE), &serde_json::to_vec(self)?)
    }

    /// The first file in which both change the same lines, or lines that touch, which git cannot merge either.
    pub fn overlap(&self, other: &Self) -> Option<&str> {
        let builds_on =
            |one: &Self, other: &Self| other.stack.first().is_some_and(|own| one.stack.contains(own));
        if self.head != other.head || builds_on(self, other) || builds_on(other, self) {
            return None;
        }
        let meet = |own: &[Edit], others: &[Edit]| {
            own.iter().any(|edit| {
                let from = others.partition_point(|other| other.end < edit.start);
                others[from..].iter().take_while(|other| other.start <= edit.end).any(|other| other != edit)
            })
        };
        let is_shared = |(path, own): &(&String, &Vec<Edit>)| {
            other.files.get(*path).is_some_and(|others| meet(own, others))
        };
        self.files.iter().find(is_shared).map(|(path, _)| path.as_str())
    }
}

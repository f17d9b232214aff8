//! Describes changes for a person: their lines, and what lines do not tell.

use std::{borrow::Cow, collections::HashMap, path::Path, time::Duration};

use anyhow::Result;

use super::{
    Store,
    tree::{Change, Changes, Entry, Kind},
};
use crate::model::{ChangedFile, FileStatus, limits};

/// Of files whose content is held at once.
const BATCH: usize = 25;
/// After this, a diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(500);

/// A folder shows through what is in it.
fn file(entry: &Option<Entry>) -> Option<&Entry> {
    entry.as_ref().filter(|entry| !entry.is_folder())
}

impl Change {
    fn is_of_a_file(&self) -> bool {
        file(&self.before).or(file(&self.after)).is_some()
    }
}

pub(super) fn is_binary(bytes: &[u8]) -> bool {
    bytes.contains(&0)
}

impl Store {
    /// One after the other, since their content is read as it is needed. Folders are left out.
    pub fn describe<'a>(
        &'a self,
        changes: &'a Changes,
        skip: usize,
    ) -> impl Iterator<Item = Result<ChangedFile>> + 'a {
        let mut files = changes.iter().filter(|(_, change)| change.is_of_a_file()).skip(skip);
        let batches = std::iter::from_fn(move || {
            Some(Vec::from_iter(files.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
        });
        batches.flat_map(|batch| {
            let entries =
                batch.iter().flat_map(|(_, change)| [&change.before, &change.after]).filter_map(file);
            match self.blobs(entries.map(|entry| &entry.blob)) {
                Ok(blobs) => batch.iter().map(|(path, change)| Ok(describe(path, change, &blobs))).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }
}

pub fn count_files(changes: &Changes) -> usize {
    changes.values().filter(|change| change.is_of_a_file()).count()
}

fn describe(path: &Path, change: &Change, blobs: &HashMap<String, Vec<u8>>) -> ChangedFile {
    let (before, after) = (file(&change.before), file(&change.after));
    let status = match (before, after) {
        (None, _) => FileStatus::Added,
        (_, None) => FileStatus::Deleted,
        _ => FileStatus::Modified,
    };
    let text = |entry: Option<&Entry>| match entry {
        Some(entry) if entry.kind == Kind::Uncovered || is_binary(&blobs[&entry.blob]) => None,
        entry => Some(String::from_utf8_lossy(entry.map_or(&[], |entry| &blobs[&entry.blob]))),
    };
    let texts = text(before).zip(text(after));
    let is_exact = matches!(texts, Some((Cow::Borrowed(_), Cow::Borrowed(_))));
    let note = match [before, after].map(|entry| entry.map(|entry| entry.kind)) {
        kinds if kinds.contains(&Some(Kind::Uncovered)) => Some(format!(
            "over {} MiB, unreadable or moved in, so it cannot be undone",
            limits::CHECKPOINTED_FILE / limits::MIB
        )),
        [_, Some(Kind::Link)] | [Some(Kind::Link), None] => Some("a link".to_owned()),
        [Some(Kind::Link), _] => Some("no longer a link".to_owned()),
        [Some(Kind::File(old)), Some(Kind::File(new))] if old != new => {
            Some(format!("mode {old:o} → {new:o}"))
        }
        _ if change.is_mixed => Some("also edited between the turns".to_owned()),
        _ => (!is_exact).then(|| if texts.is_none() { "binary" } else { "not UTF-8" }.to_owned()),
    };
    // A carriage return alone ends no line.
    let lines = |text| str::split_inclusive(text, '\n').collect::<Vec<_>>();
    let (old, new) = texts.as_ref().map(|(old, new)| (lines(old), lines(new))).unwrap_or_default();
    let diff = similar::TextDiff::configure()
        .timeout(PATIENCE)
        .newline_terminated(true)
        .diff_slices(&old, &new)
        .unified_diff()
        .to_string();
    let mode = |entry: &Entry| match entry.kind {
        Kind::Link => ChangedFile::LINK_MODE.to_owned(),
        Kind::File(mode) if mode & 0o100 != 0 => "100755".to_owned(),
        _ => "100644".to_owned(),
    };
    let count = |sign| diff.split('\n').filter(|line| line.starts_with(sign)).count();
    ChangedFile {
        path: path.to_string_lossy().into_owned(),
        status,
        added: count('+'),
        removed: count('-'),
        note,
        runs_outside: false,
        modes: [before, after].map(|entry| entry.map(mode)),
        is_opaque: !is_exact,
        diff,
    }
}

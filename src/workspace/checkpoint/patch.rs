//! Describes changes for a person: their lines, and what lines do not tell.

use std::{borrow::Cow, collections::HashMap, path::Path};

use anyhow::Result;

use super::{
    Store,
    tree::{Change, Changes, Entry, Kind},
};
use crate::{
    model::{ChangedFile, FileStatus, Fingerprint, Viewed, limits, text},
    workspace::hunks,
};

/// The most files whose content is in memory at once.
const BATCH: usize = 25;

/// The entry, unless it is a folder, which shows only through its files.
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

/// A file, or all that has changed in an ignored folder.
type Row<'a> = (&'a Path, Vec<&'a Change>);

/// Ignored files come last, and folders are left out.
fn rows(changes: &Changes) -> Vec<Row<'_>> {
    let mut rows = Vec::<Row>::new();
    for (path, change) in changes.iter().filter(|(_, change)| change.is_of_a_file()) {
        let below = path.iter().count().saturating_sub(change.ignored().into());
        let path = path.ancestors().nth(below).filter(|_| change.ignored() > 0).unwrap_or(path);
        match rows.last_mut().filter(|(last, _)| *last == path) {
            Some((_, all)) => all.push(change),
            None => rows.push((path, vec![change])),
        }
    }
    rows.sort_by_key(|(_, all)| all[0].ignored() > 0);
    rows
}

pub fn count_files(changes: &Changes) -> usize {
    rows(changes).len()
}

/// Describes each changed file, and reads its content only when it is reached. An ignored file is never read.
pub fn describe<'a>(
    store: &'a Store,
    changes: &'a Changes,
    skip: usize,
) -> impl Iterator<Item = Result<ChangedFile>> {
    let mut rows = rows(changes).into_iter().skip(skip);
    let batches = std::iter::from_fn(move || {
        Some(Vec::from_iter(rows.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
    });
    batches.flat_map(move |batch| {
        let shown = batch.iter().map(|(_, all)| all[0]).filter(|change| change.ignored() == 0);
        let entries = shown.flat_map(Change::entries).filter(|entry| has_lines(entry));
        let blobs = match store.objects.blobs(entries.map(|entry| &entry.blob)) {
            Ok(blobs) => blobs,
            Err(error) => return vec![Err(error)],
        };
        let row = |(path, all): &Row| match changes.get(*path).filter(|change| change.is_of_a_file()) {
            Some(change) => Ok(describe_file(path, change, &blobs)),
            None => Ok(describe_folder(path, all, changes.get(*path))),
        };
        batch.iter().map(row).collect()
    })
}

fn has_lines(entry: &Entry) -> bool {
    matches!(entry.kind, Kind::File(_) | Kind::Link)
}

fn version(changes: &[&Change]) -> Fingerprint {
    let entries = changes.iter().filter_map(|change| change.after.as_ref());
    Fingerprint::of(String::from_iter(entries.map(|entry| format!("{:?}{}", entry.kind, entry.blob))))
}

/// What a file was, and what it has become. None where it is absent, ignored or no plain file.
pub fn contents(store: &Store, change: &Change) -> Result<[Option<Vec<u8>>; 2]> {
    let sides = [&change.before, &change.after]
        .map(|side| side.as_ref().filter(|entry| has_lines(entry) && change.ignored() == 0));
    let blobs = store.objects.blobs(sides.iter().flatten().map(|entry| &entry.blob))?;
    Ok(sides.map(|side| blobs.get(&side?.blob).cloned()))
}

/// Moves other people's edits between the steps into each file's starting text, unless they overlap the session's.
pub fn leave_others_out(store: &Store, changes: &mut Changes) -> Result<()> {
    for change in changes.values_mut().filter(|change| !change.between.is_empty() && change.ignored() == 0) {
        let plain = |side: &Option<Entry>| side.clone().filter(|entry| matches!(entry.kind, Kind::File(_)));
        let Some(stretches) =
            change.stretches().map(|(from, to)| Some([plain(from)?, plain(to)?])).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let blobs = store.objects.blobs(stretches.iter().flatten().map(|entry| &entry.blob))?;
        let text = |entry: &Entry| str::from_utf8(&blobs[&entry.blob]).ok();
        let without_own = change.after.as_ref().and_then(text).and_then(|last| {
            stretches
                .iter()
                .try_rfold(last.to_owned(), |now, [from, to]| hunks::merge(text(to)?, &now, text(from)?))
        });
        if let Some((before, text)) = change.before.as_mut().zip(without_own) {
            before.blob = store.objects.write_blob(text.as_bytes())?;
            change.between.clear();
        }
    }
    changes.retain(|_, change| change.before != change.after || !change.between.is_empty());
    Ok(())
}

fn describe_folder(path: &Path, files: &[&Change], own: Option<&Change>) -> ChangedFile {
    ChangedFile {
        path: path.to_string_lossy().into_owned(),
        status: match own {
            Some(Change { before: None, .. }) => FileStatus::Added,
            Some(Change { after: None, .. }) => FileStatus::Deleted,
            _ => FileStatus::Modified,
        },
        added: 0,
        removed: 0,
        note: Some(format!("{} in an ignored folder", text::plural(files.len(), "file"))),
        runs_outside: false,
        modes: [None, None],
        is_opaque: true,
        is_uncertain: files.iter().all(|change| change.is_uncertain),
        version: version(files),
        viewed: Viewed::No,
        diff: String::new(),
    }
}

fn describe_file(path: &Path, change: &Change, blobs: &HashMap<String, Vec<u8>>) -> ChangedFile {
    let (before, after) = (file(&change.before), file(&change.after));
    let status = match (before, after) {
        (None, _) => FileStatus::Added,
        (_, None) => FileStatus::Deleted,
        _ => FileStatus::Modified,
    };
    let text = |entry: Option<&Entry>| match entry {
        Some(entry) if change.ignored() > 0 || !has_lines(entry) || is_binary(&blobs[&entry.blob]) => None,
        entry => Some(String::from_utf8_lossy(entry.map_or(&[], |entry| &blobs[&entry.blob]))),
    };
    let texts = text(before).zip(text(after));
    let is_exact = matches!(texts, Some((Cow::Borrowed(_), Cow::Borrowed(_))));
    let note = match [before, after].map(|entry| entry.map(|entry| entry.kind)) {
        kinds if kinds.contains(&Some(Kind::Uncovered)) => {
            Some("too large, unreadable or moved in, so it cannot be undone".to_owned())
        }
        _ if change.is_uncertain => Some("perhaps not this session's change".to_owned()),
        _ if change.ignored() > 0 => Some("ignored, so its lines are not shown".to_owned()),
        [Some(Kind::Large(_)), _] | [_, Some(Kind::Large(_))] => {
            Some(format!("over {} MiB", limits::LARGE_FILE / limits::MIB))
        }
        [_, Some(Kind::Link)] | [Some(Kind::Link), None] => Some("a link".to_owned()),
        [Some(Kind::Link), _] => Some("no longer a link".to_owned()),
        [Some(Kind::File(old)), Some(Kind::File(new))] if old != new => {
            Some(format!("mode {old:o} → {new:o}"))
        }
        _ if !change.between.is_empty() => Some("also edited by someone else in between".to_owned()),
        _ => (!is_exact).then(|| if texts.is_none() { "binary" } else { "not UTF-8" }.to_owned()),
    };
    let diff = texts.as_ref().map(|(old, new)| hunks::between(old, new)).unwrap_or_default();
    let mode = |entry: &Entry| match entry.kind {
        Kind::Link => ChangedFile::LINK_MODE.to_owned(),
        Kind::File(mode) | Kind::Large(mode) if mode & 0o100 != 0 => "100755".to_owned(),
        _ => "100644".to_owned(),
    };
    let (added, removed) = hunks::counts(&diff);
    ChangedFile {
        path: path.to_string_lossy().into_owned(),
        status,
        added,
        removed,
        note,
        runs_outside: false,
        modes: [before, after].map(|entry| entry.map(mode)),
        is_opaque: !is_exact,
        is_uncertain: change.is_uncertain,
        version: version(&[change]),
        viewed: Viewed::No,
        diff,
    }
}

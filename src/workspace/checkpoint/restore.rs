//! Carries changes over to the workspace as it is now, which is how a turn is undone and redone.
//!
//! Nothing is touched until the workspace is checkpointed and every new file is written beside it. Each
//! then takes its place by one rename, so a run that is cut short can simply be repeated.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, Permissions, PermissionsExt};

use super::{
    Store,
    listing::{self, Listing},
    patch::is_binary,
    tree::{Change, Changes, Entry, Kind},
};
use crate::model::{Amendment, Checkpoint, FileUndo, UndoAction};

/// The folder at the top of the workspace in which files are staged while they are restored.
pub const STAGING: &str = ".pilothouse-undo";
const BATCH: usize = 25;

#[derive(Default)]
pub struct Restored {
    pub files: Vec<FileUndo>,
    /// None unless it was done, and the result could be checkpointed.
    pub amendment: Option<Amendment>,
}

struct Step {
    action: UndoAction,
    now: Option<Entry>,
    /// None deletes the path.
    wanted: Option<Entry>,
}

type Steps = BTreeMap<PathBuf, Step>;

/// Makes each path go from its `before` to its `after`, around what else has happened to it. A change
/// that is uncertain is only listed. Without `is_real`, it only says what it would do.
pub fn carry_over(store: &Store, changes: &Changes, is_real: bool) -> Result<Restored> {
    if changes.is_empty() {
        return Ok(Restored::default());
    }
    let state = &mut *store.lock();
    let paths = || changes.iter().map(|(path, change)| (path.clone(), change.ignored()));
    let (found, listing) = store
        .capture_paths(state, paths())
        .context("nothing was changed, since no checkpoint could be made first")?;
    let mut steps = plan(store, changes, &found)?;
    hold_back(store.workspace(), &mut steps, &listing);
    if is_real {
        let workspace = Dir::open_ambient_dir(store.workspace(), cap_std::ambient_authority())?;
        let staged = stage(store, &workspace, &steps)
            .context("nothing was changed, since the files could not be prepared");
        let placed = staged.and_then(|()| {
            place(&workspace, &mut steps, &listing)
                .context("it stopped part of the way. Nothing is lost: mend that, and run it again")
        });
        workspace.remove_dir_all(STAGING).ok();
        placed?;
    }
    let is_told = |step: &Step| {
        step.action.is_failure()
            || [&step.now, &step.wanted].into_iter().flatten().any(|entry| !entry.is_folder())
    };
    let mut told = Vec::from_iter(steps.iter().filter(|(_, step)| is_told(step)));
    told.sort_by_key(|(path, _)| changes[*path].ignored() > 0);
    let files = told
        .into_iter()
        .map(|(path, step)| FileUndo { path: path.to_string_lossy().into_owned(), action: step.action });
    let left = is_real.then(|| store.capture_paths(state, paths()).ok()).flatten();
    let amendment =
        left.map(|(after, _)| Amendment { at: jiff::Timestamp::now(), before: found, after, reverted: None });
    Ok(Restored { files: files.collect(), amendment })
}

fn plan(store: &Store, changes: &Changes, found: &Checkpoint) -> Result<Steps> {
    let mut present = store.objects.entries(found)?;
    let large = changes.values().filter_map(|change| change.after.as_ref());
    let names = store
        .objects
        .blobs(large.filter(|entry| matches!(entry.kind, Kind::Large(_))).map(|entry| &entry.blob))?;
    let is_lost = |entry: &Entry| {
        names.get(&entry.blob).is_some_and(|name| !store.copies.has(&String::from_utf8_lossy(name)))
    };
    let mut steps = Steps::new();
    for (path, change) in changes {
        let Change { before, after, .. } = change;
        let now = present.remove(path);
        let mut wanted = after.clone();
        let is_alone = change.between.is_empty();
        let is_uncovered =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.kind == Kind::Uncovered);
        let action = match (before, &now, after) {
            _ if now == *after => continue,
            _ if change.is_uncertain => UndoAction::Uncertain,
            _ if [before, &now, after].into_iter().any(is_uncovered)
                || after.as_ref().is_some_and(is_lost) =>
            {
                UndoAction::Uncovered
            }
            (_, _, None) if now == *before && is_alone => UndoAction::Delete,
            _ if now == *before && is_alone => UndoAction::Restore,
            // A folder whose mode alone has changed since, or that was made again.
            (_, Some(now), Some(after)) if now.is_folder() && after.is_folder() => continue,
            // The middle of a file's change into a folder or back, where an earlier run was cut short.
            (Some(before), None, Some(after)) if before.is_folder() != after.is_folder() => {
                UndoAction::Restore
            }
            _ if let Some(merged) = replay(store, change, &now)? => {
                wanted = merged;
                if wanted.is_some() { UndoAction::Merge } else { UndoAction::Delete }
            }
            _ => UndoAction::Conflict,
        };
        if now != wanted {
            steps.insert(path.clone(), Step { action, now, wanted });
        }
    }
    Ok(steps)
}

/// What `now` becomes through each stretch of a change. None if that meets someone else's edit.
fn replay(store: &Store, change: &Change, now: &Option<Entry>) -> Result<Option<Option<Entry>>> {
    let mut state = now.clone();
    for (from, to) in change.stretches() {
        state = match (from, &state, to) {
            _ if state == *from || state == *to => to.clone(),
            (Some(base), Some(now), Some(after)) if let Some(merged) = merge(store, base, now, after)? => {
                Some(merged)
            }
            _ => return Ok(None),
        };
    }
    Ok(Some(state))
}

/// A folder with something else in it stays, and nothing is put below what is no folder.
fn hold_back(workspace: &Path, steps: &mut Steps, listing: &Listing) {
    let paths: Vec<_> = steps.keys().cloned().collect();
    for path in paths.iter().rev() {
        let Step { now, wanted, action } = &steps[path];
        let goes = |name: &OsStr| {
            steps.get(&path.join(name)).is_some_and(|inner| inner.action == UndoAction::Delete)
        };
        let is_kept = || {
            workspace
                .join(path)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .any(|inner| !goes(&inner.file_name()))
        };
        if action.is_done()
            && now.as_ref().is_some_and(Entry::is_folder)
            && !wanted.as_ref().is_some_and(Entry::is_folder)
            && is_kept()
        {
            match wanted {
                None => drop(steps.remove(path)),
                Some(_) => {
                    drop(steps.entry(path.clone()).and_modify(|step| step.action = UndoAction::Conflict))
                }
            }
        }
    }
    for path in &paths {
        let is_in_the_way = |folder: &Path| match steps.get(folder).filter(|step| step.action.is_done()) {
            Some(step) => !step.wanted.as_ref().is_some_and(Entry::is_folder),
            None => {
                listing::find(listing, folder).is_some_and(|facts| !matches!(facts.kind, Kind::Folder(_)))
            }
        };
        if path.ancestors().skip(1).any(is_in_the_way)
            && let Some(step) =
                steps.get_mut(path).filter(|step| step.wanted.is_some() && step.action.is_done())
        {
            step.action = UndoAction::Conflict;
        }
    }
}

/// None if the two changes meet, or are not of lines.
fn merge(store: &Store, base: &Entry, now: &Entry, after: &Entry) -> Result<Option<Entry>> {
    let [Kind::File(old), Kind::File(own), Kind::File(new)] = [base.kind, now.kind, after.kind] else {
        return Ok(None);
    };
    let with = |blob| {
        Some(Entry { kind: Kind::File(if own == old { new } else { own }), blob, ignored: now.ignored })
    };
    if let Some(side) = [(now, after), (after, now)]
        .into_iter()
        .find(|(side, other)| other.blob == base.blob || other.blob == side.blob)
    {
        return Ok(with(side.0.blob.clone()));
    }
    let blobs = store.objects.blobs([&base.blob, &now.blob, &after.blob])?;
    let scratch = tempfile::tempdir_in(&store.folder)?;
    blobs.iter().try_for_each(|(id, content)| std::fs::write(scratch.path().join(id), content))?;
    let mut merging =
        store.objects.git.command(&["merge-file", "--stdout", &now.blob, &base.blob, &after.blob]);
    let merged = merging.current_dir(scratch.path()).output()?;
    if !merged.status.success() || blobs.values().any(|content| is_binary(content)) {
        return Ok(None);
    }
    store.objects.write_blob(&merged.stdout).map(with)
}

fn stage(store: &Store, workspace: &Dir, steps: &Steps) -> Result<()> {
    // A run that was killed may have left its staging folder.
    workspace.remove_dir_all(STAGING).ok();
    workspace.create_dir(STAGING)?;
    let staging = workspace.open_dir(STAGING)?;
    staging.write(".gitignore", "*")?;
    let wanted = steps.values().enumerate().filter(|(_, step)| step.action.is_done());
    let files: Vec<_> = wanted
        .filter_map(|(number, step)| {
            Some((number.to_string(), step.wanted.as_ref().filter(|entry| !entry.is_folder())?))
        })
        .collect();
    for batch in files.chunks(BATCH) {
        let blobs = store.objects.blobs(batch.iter().map(|(_, entry)| &entry.blob))?;
        for (name, Entry { kind, blob, .. }) in batch {
            let create = |mode: &u32| {
                let file = staging.create(name)?;
                file.set_permissions(Permissions::from_mode(*mode)).map(|()| file.into_std())
            };
            match kind {
                Kind::File(mode) => create(mode)?.write_all(&blobs[blob])?,
                Kind::Large(mode) => {
                    store.copies.restore(str::from_utf8(&blobs[blob])?, &mut create(mode)?)?
                }
                _ => staging.symlink_contents(OsStr::from_bytes(&blobs[blob]), name)?,
            }
        }
    }
    // Both the old content and the new must outlast a power cut.
    for folder in [&store.folder, store.workspace()] {
        nix::unistd::syncfs(std::fs::File::open(folder)?)?;
    }
    Ok(())
}

fn place(workspace: &Dir, steps: &mut Steps, listing: &Listing) -> Result<()> {
    let at = |path: &Path| format!("at {}", path.display());
    // Someone may have written to it since the checkpoint.
    let check = |path: &Path, step: &mut Step| {
        let now = workspace.symlink_metadata(path).ok().filter(|now| !now.is_dir());
        let is_same = |now: &cap_std::fs::Metadata| {
            listing::find(listing, path).is_some_and(|then| then.is_described_by(now))
        };
        if step.action.is_done() && now.is_some_and(|now| !is_same(&now)) {
            step.action = UndoAction::Conflict;
        }
        step.action.is_done()
    };
    let open_up = |path: &Path| {
        let mode = workspace.symlink_metadata(path).map(|now| now.permissions().mode())?;
        workspace.set_permissions(path, Permissions::from_mode(mode | 0o700))
    };
    for (path, _) in steps
        .iter()
        .filter(|(_, step)| step.action.is_done() && step.now.as_ref().is_some_and(Entry::is_folder))
    {
        open_up(path).with_context(|| at(path))?;
    }
    for (path, step) in steps.iter_mut().rev() {
        let [now, wanted] = [&step.now, &step.wanted].map(|entry| entry.as_ref().map(Entry::is_folder));
        let removed = match now.filter(|_| now != wanted && check(path, step)) {
            Some(true) => workspace.remove_dir(path),
            Some(false) => workspace.remove_file(path),
            None => Ok(()),
        };
        removed
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
            .with_context(|| at(path))?;
    }
    for (number, (path, step)) in steps.iter_mut().enumerate() {
        let made = match step.wanted.as_ref().map(Entry::is_folder).filter(|_| check(path, step)) {
            Some(true) => workspace.create_dir_all(path),
            Some(false) => workspace
                .create_dir_all(path.parent().unwrap_or(path))
                .and_then(|()| workspace.rename(format!("{STAGING}/{number}"), workspace, path)),
            None => Ok(()),
        };
        made.with_context(|| at(path))?;
    }
    for (path, step) in steps.iter().rev().filter(|(_, step)| step.action.is_done()) {
        if let Some(Entry { kind: Kind::Folder(mode), .. }) = step.wanted {
            workspace.set_permissions(path, Permissions::from_mode(mode)).with_context(|| at(path))?;
        }
    }
    Ok(())
}

/// The change that `edit` would make to a text file as it is now.
pub fn edited(store: &Store, path: &Path, edit: impl FnOnce(&str) -> Result<String>) -> Result<Changes> {
    let (found, _) = store.capture_paths(&mut store.lock(), [(path.to_owned(), 0)])?;
    let before =
        store.objects.entries(&found)?.remove(path).filter(|entry| matches!(entry.kind, Kind::File(_)));
    let before = before.with_context(|| format!("{} is gone, or is no plain file", path.display()))?;
    let blobs = store.objects.blobs([&before.blob])?;
    let text = edit(str::from_utf8(&blobs[&before.blob]).context("it is not UTF-8")?)?;
    let after = Entry { blob: store.objects.write_blob(text.as_bytes())?, ..before.clone() };
    Ok([(path.to_owned(), Change { before: Some(before), after: Some(after), ..Change::default() })].into())
}

/// The changes that undo `changes`.
pub fn reversed(changes: Changes) -> Changes {
    changes.into_iter().map(|(path, change)| (path, change.reversed())).collect()
}

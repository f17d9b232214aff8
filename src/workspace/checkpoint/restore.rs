//! Carries changes over to the workspace as it is now, which is how a turn is undone and redone.
//!
//! Nothing is touched until the workspace is checkpointed and every new file is written beside it. Each
//! then takes its place by one rename, so a run that is cut short can simply be repeated.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, Permissions, PermissionsExt};

use super::{
    Latest, Progress, Store,
    patch::is_binary,
    tree::{Change, Changes, Entry, Kind},
};
use crate::model::{Amendment, Checkpoint, Reversal, Reversing};

/// At the top of the workspace, while files are being restored.
pub const STAGING: &str = ".pilothouse-undo";
const BATCH: usize = 25;

pub struct Restored {
    pub files: Vec<Reversal>,
    /// None unless it was done, and the result could be checkpointed.
    pub amendment: Option<Amendment>,
}

struct Step {
    action: Reversing,
    now: Option<Entry>,
    /// None takes away what is there.
    wanted: Option<Entry>,
}

impl Store {
    /// Makes each path go from its `before` to its `after`, around what else has happened to it.
    /// Without `is_real`, it only says what it would do.
    pub fn carry_over(&self, changes: &Changes, is_real: bool) -> Result<Restored> {
        let (mut latest, paths): (_, BTreeSet<_>) = (self.lock(), changes.keys().cloned().collect());
        let (found, rules) = self
            .capture(&mut latest, None, &paths, &Progress::default())
            .context("nothing was changed, since no checkpoint could be made first")?;
        let mut steps = self.plan(changes, &found, &latest)?;
        if is_real {
            let workspace = Dir::open_ambient_dir(&self.workspace, cap_std::ambient_authority())?;
            let staged = self
                .stage(&workspace, &steps)
                .context("nothing was changed, since the files could not be prepared");
            let placed = staged.and_then(|()| {
                place(&workspace, &mut steps, &latest)
                    .context("it stopped part of the way. Nothing is lost: mend that, and run it again")
            });
            workspace.remove_dir_all(STAGING).ok();
            placed?;
        }
        let is_told = |step: &Step| {
            !step.action.is_done()
                || [&step.now, &step.wanted].into_iter().flatten().any(|entry| !entry.is_folder())
        };
        let files = steps
            .iter()
            .filter(|(_, step)| is_told(step))
            .map(|(path, step)| Reversal { path: path.to_string_lossy().into_owned(), action: step.action });
        let left = is_real
            .then(|| self.capture(&mut latest, Some(&rules), &paths, &Progress::default()).ok())
            .flatten();
        let amendment = left.map(|(after, _)| Amendment {
            at: jiff::Timestamp::now(),
            before: found,
            after,
            reverted: None,
        });
        Ok(Restored { files: files.collect(), amendment })
    }

    fn plan(
        &self,
        changes: &Changes,
        found: &Checkpoint,
        latest: &Latest,
    ) -> Result<BTreeMap<PathBuf, Step>> {
        let mut present = self.entries(found)?;
        let mut steps = BTreeMap::new();
        for (path, Change { before, after, .. }) in changes {
            let (now, mut wanted) = (present.remove(path), after.clone());
            let action = match (before, &now, after) {
                _ if now == *after => continue,
                _ if [before, &now, after]
                    .into_iter()
                    .flatten()
                    .any(|entry| entry.kind == Kind::Uncovered) =>
                {
                    Reversing::Uncovered
                }
                (_, _, None) if now == *before => Reversing::Delete,
                _ if now == *before => Reversing::Restore,
                // A folder whose mode alone has changed since, or that was made again.
                (_, Some(now), Some(after)) if now.is_folder() && after.is_folder() => continue,
                // The middle of a file's change into a folder or back, where an earlier run was cut short.
                (Some(before), None, Some(after)) if before.is_folder() != after.is_folder() => {
                    Reversing::Restore
                }
                (Some(base), Some(now), Some(after))
                    if let Some(merged) = self.merge(base, now, after)? =>
                {
                    wanted = Some(merged);
                    Reversing::Merge
                }
                _ => Reversing::Conflict,
            };
            if now != wanted {
                steps.insert(path.clone(), Step { action, now, wanted });
            }
        }
        self.hold_back(&mut steps, latest);
        Ok(steps)
    }

    /// A folder with something else in it stays, and nothing is put below what is no folder.
    fn hold_back(&self, steps: &mut BTreeMap<PathBuf, Step>, latest: &Latest) {
        let paths: Vec<_> = steps.keys().cloned().collect();
        for path in paths.iter().rev() {
            let Step { now, wanted, action } = &steps[path];
            let goes = |name: &OsStr| {
                steps.get(&path.join(name)).is_some_and(|inner| inner.action == Reversing::Delete)
            };
            let is_kept = || {
                self.workspace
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
                        drop(steps.entry(path.clone()).and_modify(|step| step.action = Reversing::Conflict))
                    }
                }
            }
        }
        for path in &paths {
            let is_in_the_way = |folder: &Path| match steps.get(folder).filter(|step| step.action.is_done()) {
                Some(step) => !step.wanted.as_ref().is_some_and(Entry::is_folder),
                None => latest.facts(folder).is_some_and(|facts| !matches!(facts.kind, Kind::Folder(_))),
            };
            if path.ancestors().skip(1).any(is_in_the_way)
                && let Some(step) = steps.get_mut(path).filter(|step| step.wanted.is_some())
            {
                step.action = Reversing::Conflict;
            }
        }
    }

    /// None if the two changes meet, or are not of lines.
    fn merge(&self, base: &Entry, now: &Entry, after: &Entry) -> Result<Option<Entry>> {
        let [Kind::File(old), Kind::File(own), Kind::File(new)] = [base.kind, now.kind, after.kind] else {
            return Ok(None);
        };
        let kind = Kind::File(if own == old { new } else { own });
        if let Some(side) = [(now, after), (after, now)]
            .into_iter()
            .find(|(side, other)| other.blob == base.blob || other.blob == side.blob)
        {
            return Ok(Some(Entry { kind, blob: side.0.blob.clone() }));
        }
        let (blobs, scratch) =
            (self.blobs([&base.blob, &now.blob, &after.blob])?, tempfile::tempdir_in(&self.folder)?);
        blobs.iter().try_for_each(|(id, content)| std::fs::write(scratch.path().join(id), content))?;
        let merged = self
            .git
            .command(&["merge-file", "--stdout", &now.blob, &base.blob, &after.blob])
            .current_dir(scratch.path())
            .output()?;
        if !merged.status.success() || blobs.values().any(|content| is_binary(content)) {
            return Ok(None);
        }
        let id = self.git.fed(&["hash-object", "-w", "--no-filters", "--stdin"], |input| {
            Ok(input.write_all(&merged.stdout)?)
        })?;
        Ok(Some(Entry { kind, blob: String::from_utf8(id)?.trim_end().to_owned() }))
    }

    fn stage(&self, workspace: &Dir, steps: &BTreeMap<PathBuf, Step>) -> Result<()> {
        // What a run that was killed has left.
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
            let blobs = self.blobs(batch.iter().map(|(_, entry)| &entry.blob))?;
            for (name, Entry { kind, blob }) in batch {
                match kind {
                    Kind::File(mode) => {
                        let mut file = staging.create(name)?;
                        file.set_permissions(Permissions::from_mode(*mode))?;
                        file.write_all(&blobs[blob])?;
                    }
                    _ => staging.symlink_contents(OsStr::from_bytes(&blobs[blob]), name)?,
                }
            }
        }
        // Both the old content and the new must outlast a power cut.
        for folder in [&self.folder, &self.workspace] {
            nix::unistd::syncfs(std::fs::File::open(folder)?)?;
        }
        Ok(())
    }
}

fn place(workspace: &Dir, steps: &mut BTreeMap<PathBuf, Step>, latest: &Latest) -> Result<()> {
    let at = |path: &Path| format!("at {}", path.display());
    // Someone may have written to it since the checkpoint.
    let check = |path: &Path, step: &mut Step| {
        let now = workspace.symlink_metadata(path).ok().filter(|now| !now.is_dir());
        let is_same =
            |now: &cap_std::fs::Metadata| latest.facts(path).is_some_and(|then| then.is_described_by(now));
        if now.is_some_and(|now| !is_same(&now)) {
            step.action = Reversing::Conflict;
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

/// The way back.
pub fn reversed(changes: Changes) -> Changes {
    changes
        .into_iter()
        .map(|(path, Change { before, after, is_mixed })| {
            (path, Change { before: after, after: before, is_mixed })
        })
        .collect()
}

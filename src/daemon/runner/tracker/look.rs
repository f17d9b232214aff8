//! One look at a workspace: which of the changes since the last one are a session's own. It blocks.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::{
    daemon::checkpoints::{
        TrackedWorkspace,
        attribution::{Author, ObservedChange, RecentCalls},
    },
    model::{ChangedFile, Step, limits, text},
    workspace::{
        checkpoint,
        checkpoint::{Changes, Snapshot},
    },
};

const SECRET: &str = "may hold secrets, so only the diff shows its lines";

#[derive(Default)]
pub struct Seen {
    pub steps: Vec<Step>,
    /// The first of the session's own files, and how many more there are.
    pub files: Vec<ChangedFile>,
    pub more: usize,
    pub uncertain: usize,
}

/// When a file changed. None if it is gone, or its time cannot be that of this change: one in a folder that
/// was renamed, or from a file server's clock.
fn changed_at(path: &Path, since: Timestamp) -> Option<Timestamp> {
    let facts = path.symlink_metadata().ok().filter(|facts| !facts.is_dir())?;
    let at = Timestamp::new(facts.ctime(), facts.ctime_nsec().try_into().ok()?).ok()?;
    (since - SignedDuration::from_millis(20)..=Timestamp::now()).contains(&at).then_some(at)
}

pub fn compare(
    tracked: &TrackedWorkspace,
    old: &Snapshot,
    new: &Snapshot,
    calls: &RecentCalls,
) -> Result<Seen> {
    if !calls.has_own() {
        return Ok(Seen::default());
    }
    let (changes, is_all) = tracked.store.between(old, new)?;
    let count = changes.len();
    let mut own = Changes::new();
    let mut uncertain = Changes::new();
    for (path, change) in changes {
        let whole = tracked.workspace.join(&path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let at = changed_at(&whole, old.at);
        match calls.author(&ObservedChange { path: Some(&whole), name: &name, at, is_shared: false }) {
            Author::Own => drop(own.insert(path.clone(), change)),
            Author::Uncertain => drop(uncertain.insert(path.clone(), change)),
            Author::Other => {}
        }
    }
    let (mut own_refs, mut uncertain_refs) = (Vec::new(), Vec::new());
    if let Some((before, after)) = old.refs.as_ref().zip(new.refs.as_ref()) {
        let changes = before.changes_to(after);
        if let Err(error) = tracked.store.history.keep_lost(&changes, after) {
            tracing::warn!("cannot keep commits that were cut off: {error:#}");
        }
        for change in changes {
            let name = change.name.splitn(3, '/').last().unwrap_or_default();
            // Only git moves HEAD, so the call that runs it is the likeliest.
            let name = if change.name.starts_with("refs/") { name } else { "git" };
            let is_shared = before.is_shared(&change.name) && after.is_shared(&change.name);
            match calls.author(&ObservedChange { path: None, name, at: None, is_shared }) {
                Author::Own => own_refs.push(change),
                Author::Uncertain => uncertain_refs.push(change),
                Author::Other => {}
            }
        }
    }
    let mut seen = Seen { uncertain: checkpoint::count_files(&uncertain), ..Seen::default() };
    for (changes, refs, is_uncertain) in [(&own, own_refs, false), (&uncertain, uncertain_refs, true)] {
        if changes.is_empty() && refs.is_empty() {
            continue;
        }
        let (before, after) = match is_all && changes.len() == count {
            true => (old.checkpoint.clone(), new.checkpoint.clone()),
            false => tracked.store.isolate(changes)?,
        };
        seen.steps.push(Step { before, after, refs, is_risky: false, is_uncertain });
    }
    let mut room = limits::RECORD;
    for file in tracked.describe(&own, 0).take(limits::CHANGE_EVENTS) {
        let mut file = file?;
        if tracked.is_secret(&file.path) && !file.diff.is_empty() {
            (file.diff, file.note) = (String::new(), Some(SECRET.to_owned()));
        }
        text::clip(&mut file.diff, room.clamp(2 * limits::KIB, limits::TEXT));
        room = room.saturating_sub(file.diff.len());
        seen.files.push(file);
    }
    seen.more = checkpoint::count_files(&own) - seen.files.len();
    Ok(seen)
}

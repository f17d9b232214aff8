//! What a turn or a session has changed.

use anyhow::Result;

use super::{Job, Site};
use crate::{
    model::{Bracket, limits},
    protocol::{Diff, Extent, Hunks, Page},
    workspace::checkpoint::{self, Changes},
};

/// Leaves out what others did between the turns, unless it is to the same files.
pub(super) fn standing(site: &Site, turns: &[&Bracket], extent: Extent) -> Result<Changes> {
    let mut steps = Vec::new();
    for turn in turns {
        steps.push((turn.began_at, turn.before.clone(), turn.after.clone()));
        // By itself, a turn that was undone still shows what it did.
        let amendments =
            turn.amendments.iter().filter(|_| extent == Extent::Session || turn.undone.is_none());
        steps.extend(amendments.map(|step| (step.at, step.before.clone(), step.after.clone())));
    }
    steps.sort_by_key(|(at, ..)| *at);
    site.store.changes(&Vec::from_iter(steps.into_iter().map(|(_, before, after)| (before, after))))
}

pub fn run(job: &Job, extent: Extent, hunks: &Hunks, after: i64) -> Result<Diff> {
    let changing = || job.brackets.iter().filter(|turn| turn.has_changes());
    let turns = job.turns(extent, changing().next_back())?;
    let of = turns.last().filter(|_| extent != Extent::Session).map(|turn| turn.brief());
    let mut diff = Diff {
        files: Page { items: Vec::new(), next: None },
        count: 0,
        of,
        turns: changing().map(Bracket::brief).collect(),
    };
    if !turns.iter().any(|turn| turn.has_changes()) {
        return Ok(diff);
    }
    let site = job.site()?;
    let mut changes = standing(&site, &turns, extent)?;
    if let Hunks::Of(wanted) = hunks {
        changes.retain(|path, _| path.to_string_lossy() == *wanted);
    }
    diff.count = checkpoint::count_files(&changes);
    let (skip, mut bytes) = (usize::try_from(after)?, 0);
    let most = if *hunks == Hunks::Glimpse { limits::CHANGE_EVENTS } else { limits::DIFF_FILES };
    for file in site.describe(&changes, skip).take(most) {
        let mut file = file?;
        if matches!(hunks, Hunks::None | Hunks::Glimpse) {
            file.diff = String::new();
        } else if serde_json::to_string(&file.diff)?.len() > limits::DIFF {
            (file.diff, file.is_opaque) = (String::new(), true);
            file.note =
                Some(format!("its diff is over {} MiB, and is not shown", limits::DIFF / limits::MIB));
        }
        bytes += serde_json::to_string(&file)?.len();
        diff.files.items.push(file);
        if bytes >= limits::DIFF {
            break;
        }
    }
    diff.files.next =
        Some(skip + diff.files.items.len()).filter(|next| *next < diff.count).map(|next| next as i64);
    Ok(diff)
}

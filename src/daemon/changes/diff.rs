//! What a turn or a session has changed.

use anyhow::Result;

use super::files::SessionFiles;
use crate::{
    daemon::checkpoints::Site,
    model::{TurnCheckpoints, limits},
    protocol::{Diff, Extent, Hunks, Page},
    workspace::{checkpoint, checkpoint::Changes},
};

/// Leaves out what others did, unless it is to the same files.
pub(super) fn standing(site: &Site, turns: &[&TurnCheckpoints], extent: Extent) -> Result<Changes> {
    let mut pairs = Vec::new();
    for turn in turns {
        pairs.extend(turn.steps.iter().map(|step| (turn.began_at, (&step.before, &step.after))));
        // By itself, a turn that was undone still shows what it did.
        let amendments =
            turn.amendments.iter().filter(|_| extent == Extent::Session || turn.undone.is_none());
        pairs.extend(amendments.map(|step| (step.at, (&step.before, &step.after))));
    }
    pairs.sort_by_key(|(at, _)| *at);
    let mut changes = site.store.changes(pairs.into_iter().map(|(_, pair)| pair))?;
    let uncertain = turns.iter().flat_map(|turn| &turn.steps).filter(|step| step.is_uncertain);
    for path in site.store.changes(uncertain.map(|step| (&step.before, &step.after)))?.keys() {
        changes.get_mut(path).into_iter().for_each(|change| change.is_uncertain = true);
    }
    Ok(changes)
}

pub fn run(subject: &SessionFiles, extent: Extent, hunks: &Hunks, after: i64) -> Result<Diff> {
    let changing = || subject.turn_checkpoints.iter().filter(|turn| turn.has_changed_files());
    let turns = subject.turns(extent, changing().next_back())?;
    let of = turns.last().filter(|_| extent != Extent::Session).map(|turn| turn.brief());
    let mut diff = Diff {
        files: Page { items: Vec::new(), next: None },
        count: 0,
        of,
        turns: changing().map(TurnCheckpoints::brief).collect(),
    };
    if !turns.iter().any(|turn| turn.has_changed_files()) {
        return Ok(diff);
    }
    let site = subject.site()?;
    let mut changes = standing(&site, &turns, extent)?;
    if let Hunks::Of(wanted) = hunks {
        // An ignored folder is listed as one file.
        changes.retain(|path, change| {
            path.to_string_lossy() == *wanted || change.ignored() > 0 && path.starts_with(wanted)
        });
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

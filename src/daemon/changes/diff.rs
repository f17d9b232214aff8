//! What a turn or a session has changed, or what landing its checkout would bring.

use anyhow::Result;

use super::files::SessionFiles;
use crate::{
    config::knowledge::{Knowledge, ListName},
    daemon::checkpoints::{Site, project_git, runs_outside},
    model::{ChangedFile, TurnCheckpoints, limits, text},
    profile,
    protocol::{Diff, Extent, Hunks, Page, ToLand},
    sandbox,
    workspace::{
        checkout::{Isolated, Preview, Recorder},
        checkpoint,
        checkpoint::Changes,
    },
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
        to_land: None,
    };
    if extent == Extent::Session {
        match preview(subject) {
            Ok(Some(preview)) => return to_land(subject, &preview, diff, hunks, after),
            Ok(None) => {}
            // As in the middle of a rebase. The turns still tell what the agent did.
            Err(error) => tracing::info!("what would land cannot be told: {error:#}"),
        }
    }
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
    let files = site.describe(&changes, usize::try_from(after)?);
    fill(diff, files, hunks, after)
}

/// None unless the session has a checkout now.
pub fn preview(SessionFiles { paths, shell, session, .. }: &SessionFiles) -> Result<Option<Preview>> {
    let found = Isolated::present(&paths.checkouts, &session.workspace);
    let Some(checkout) = found else { return Ok(None) };
    let lists = Knowledge::only_lists(paths)?;
    let recorder = Recorder {
        git: project_git(shell, &checkout.isolation.project)?,
        message: "scratch",
        is_secret: &|path| lists.holds(ListName::SecretFiles, &path.to_string_lossy()),
        allowed: &[],
        placeholders: &sandbox::placeholders(&profile::journal(paths, &session.workspace)),
        is_landing: false,
    };
    Preview::of(&checkout, recorder).map(Some)
}

fn to_land(
    subject: &SessionFiles,
    preview: &Preview,
    mut diff: Diff,
    hunks: &Hunks,
    after: i64,
) -> Result<Diff> {
    let lists = Knowledge::only_lists(&subject.paths)?;
    let mut files = Vec::from_iter(preview.files()?.into_iter().enumerate());
    if let Hunks::Of(wanted) = hunks {
        files.retain(|(_, file)| file.path == *wanted);
    }
    diff.count = files.len();
    diff.to_land = Some(ToLand {
        onto: preview.onto.clone(),
        began_elsewhere: preview.began_elsewhere,
        commits: preview.commits.iter().map(|commit| text::one_line(commit, 200)).collect(),
        conflicts: preview.conflicts.iter().take(limits::CHANGE_EVENTS).cloned().collect(),
        withheld: preview
            .withheld
            .iter()
            .take(limits::CHANGE_EVENTS)
            .map(|path| path.display().to_string())
            .collect(),
    });
    let complete = |(place, mut file): (usize, ChangedFile)| {
        file.runs_outside = runs_outside(&lists, &file.path);
        if matches!(hunks, Hunks::All | Hunks::Of(_)) {
            preview.add_hunks(place, &mut file)?;
        }
        Ok(file)
    };
    fill(diff, files.into_iter().skip(usize::try_from(after)?).map(complete), hunks, after)
}

/// Gives it one page of `files`, which begin at `after`.
fn fill(
    mut diff: Diff,
    files: impl Iterator<Item = Result<ChangedFile>>,
    hunks: &Hunks,
    after: i64,
) -> Result<Diff> {
    let (skip, mut bytes) = (usize::try_from(after)?, 0);
    let most = if *hunks == Hunks::Glimpse { limits::CHANGE_EVENTS } else { limits::DIFF_FILES };
    for file in files.take(most) {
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

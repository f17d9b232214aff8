//! Takes a turn back, or one file of it, and brings it back again.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Job, Site, diff};
use crate::{
    model::{Amendment, Bracket, Checkpoint, Reversal, Reversing, Undone, limits, text},
    protocol::{Extent, Reversion, Undoing},
    workspace::{
        checkpoint::{self, Changes},
        git,
    },
};

/// Of the files that the agent is told by name.
const NAMED: usize = 20;

pub struct Reversed {
    pub undoing: Undoing,
    /// The turns as they are to be stored now.
    pub brackets: Vec<Bracket>,
    /// For the transcript, and for the agent. None if no file was touched.
    pub told: Option<(String, String)>,
}

struct Plan {
    what: String,
    changes: Changes,
    /// The turns as they are once it is done.
    brackets: Vec<Bracket>,
    reverted: Option<String>,
}

pub fn choose<'a>(job: &'a Job, reversion: &Reversion, extent: Extent) -> Result<Vec<&'a Bracket>> {
    let all = job.brackets.iter();
    let latest = match reversion {
        Reversion::Redo => all.max_by_key(|turn| last_taken_back(turn)),
        _ => all.rev().find(|turn| end_of_what_stands(turn) != &turn.before),
    };
    ensure!(
        extent != Extent::Session || matches!(reversion, Reversion::File(_)),
        "a session is undone one turn at a time"
    );
    let mut turns = job.turns(extent, latest)?;
    turns.retain(|turn| {
        if *reversion == Reversion::Redo { last_taken_back(turn).is_some() } else { turn.has_changes() }
    });
    let name = &job.session.name;
    match (turns.is_empty(), reversion, extent) {
        (false, ..) => Ok(turns),
        (_, Reversion::Redo, _) => bail!("{name} has nothing to redo"),
        (_, _, Extent::Task(_) | Extent::Turn(_)) => bail!("that changed no file that checkpoints cover"),
        _ => bail!(
            "{name} has nothing to undo: it has changed no file that checkpoints cover, or all is undone"
        ),
    }
}

fn end_of_what_stands(turn: &Bracket) -> &Checkpoint {
    turn.undone.as_ref().map_or(&turn.after, |undone| &undone.to)
}

fn last_taken_back(turn: &Bracket) -> Option<Timestamp> {
    let reverts = turn.amendments.iter().filter(|step| step.reverted.is_some()).map(|step| step.at);
    reverts.chain(turn.undone.as_ref().map(|undone| undone.at)).max()
}

fn plan_undo(site: &Site, mut brackets: Vec<Bracket>, to_risky: bool, label: &str) -> Result<Plan> {
    let mut pairs = Vec::new();
    for turn in &mut brackets {
        // An undo that met conflicts can be repeated.
        let standing = Some(end_of_what_stands(turn))
            .filter(|standing| **standing != turn.before)
            .unwrap_or(&turn.after)
            .clone();
        let to = if to_risky {
            turn.risky.iter().take_while(|mark| **mark != standing).last()
        } else {
            Some(&turn.before)
        };
        let to =
            to.with_context(|| format!("{label} has no risky action that was followed by a change"))?.clone();
        pairs.push((to.clone(), standing));
        turn.undone = Some(Undone { at: Timestamp::now(), to });
    }
    let what = format!("undo {label}{}", if to_risky { " from its last risky action on" } else { "" });
    Ok(Plan { what, changes: checkpoint::reversed(site.store.changes(&pairs)?), brackets, reverted: None })
}

fn plan_redo(site: &Site, mut brackets: Vec<Bracket>, label: &str) -> Result<Plan> {
    let newest = brackets.iter().filter_map(last_taken_back).max();
    let mut amendments = brackets.iter_mut().flat_map(|turn| &mut turn.amendments);
    if let Some(Amendment { before, after, reverted, .. }) = amendments.find(|step| Some(step.at) == newest)
        && let Some(path) = reverted.take()
    {
        let mut changes = site.store.changes(&[(after.clone(), before.clone())])?;
        changes.retain(|changed, _| is_at_or_below(changed, &path));
        return Ok(Plan {
            what: format!("bring back the changes to {path}"),
            changes,
            brackets,
            reverted: None,
        });
    }
    let pairs: Vec<_> =
        brackets.iter_mut().filter_map(|turn| Some((turn.undone.take()?.to, turn.after.clone()))).collect();
    Ok(Plan { what: format!("redo {label}"), changes: site.store.changes(&pairs)?, brackets, reverted: None })
}

/// Clients know a name that is not UTF-8 only as it is shown.
fn is_at_or_below(path: &Path, named: &str) -> bool {
    named == "." || Path::new(&*path.to_string_lossy()).starts_with(named)
}

/// `wanted` is taken from `cwd` if that names a change, and otherwise from the top of the workspace.
fn plan_revert(
    site: &Site,
    brackets: Vec<Bracket>,
    extent: Extent,
    wanted: &str,
    cwd: &Path,
    label: &str,
) -> Result<Plan> {
    let mut changes = diff::standing(site, &Vec::from_iter(&brackets), extent)?;
    let from = |folder: &Path| {
        let whole = folder.join(wanted).components().fold(PathBuf::new(), |path, part| match part {
            Component::ParentDir => path.parent().unwrap_or(&path).to_owned(),
            part => path.join(part),
        });
        Some(
            whole
                .strip_prefix(&site.workspace)
                .ok()?
                .to_str()
                .filter(|path| !path.is_empty())
                .unwrap_or(".")
                .to_owned(),
        )
    };
    let named = [cwd, &site.workspace]
        .into_iter()
        .filter_map(from)
        .find(|named| changes.keys().any(|path| is_at_or_below(path, named)));
    let named = named
        .with_context(|| format!("{wanted} is not among the changes; `pilothouse diff --stat` lists them"))?;
    changes.retain(|path, _| is_at_or_below(path, &named));
    if let Some((path, _)) = changes.iter().find(|(_, change)| change.is_mixed) {
        bail!(
            "{} was also edited between the turns. Revert it one task at a time, which keeps those edits",
            path.display()
        );
    }
    let what =
        format!("revert {named} in {}", if extent == Extent::Session { "the whole session" } else { label });
    Ok(Plan { what, changes: checkpoint::reversed(changes), brackets, reverted: Some(named) })
}

pub fn run(
    job: &Job,
    reversion: &Reversion,
    extent: Extent,
    is_real: bool,
    mut warnings: Vec<String>,
) -> Result<Reversed> {
    let (turns, site): (Vec<_>, _) =
        (choose(job, reversion, extent)?.into_iter().cloned().collect(), job.site()?);
    let last = turns.last().context("no turn was chosen")?;
    if let Some((then, now)) =
        last.branch.clone().zip(git::branch(&site.workspace)).filter(|(then, now)| then != now)
    {
        warnings.push(format!(
            "The turn began on {then}, and you are on {now}. Only files change, and you stay there."
        ));
    }
    let (brief, label) = (last.brief(), last.brief().to_string());
    let Plan { what, changes, mut brackets, reverted } = match reversion {
        Reversion::Undo | Reversion::LastRisky => {
            plan_undo(&site, turns, *reversion == Reversion::LastRisky, &label)?
        }
        Reversion::Redo => plan_redo(&site, turns, &label)?,
        Reversion::File(wanted) => plan_revert(&site, turns, extent, wanted, &job.cwd, &label)?,
    };
    let mut restored = site.store.carry_over(&changes, is_real)?;
    restored.files.sort_by_key(|file| file.action.is_done());
    let touched: Vec<_> = restored.files.iter().filter(|file| is_real && file.action.is_done()).collect();
    let has_conflicts = restored.files.iter().any(|file| file.action == Reversing::Conflict);
    if !is_real || has_conflicts && touched.is_empty() {
        brackets.clear();
    }
    if let Some(task) = brief.task.filter(|_| is_real && has_conflicts && *reversion == Reversion::Undo) {
        warnings.push(match brackets.is_empty() {
            true => "To go further back all the same, name an earlier task with --task.".to_owned(),
            false => format!(
                "The next undo goes one turn further back. To try the conflicts again, add --task {task}."
            ),
        });
    }
    let amendment = restored.amendment.take().map(|step| Amendment { reverted, ..step });
    brackets
        .last_mut()
        .into_iter()
        .zip(amendment)
        .for_each(|(last, amendment)| last.amendments.push(amendment));
    let more = restored.files.len().saturating_sub(limits::DIFF_FILES);
    let told = (!touched.is_empty())
        .then(|| (record(&what, touched.len(), restored.files.len()), for_agent(reversion, &touched)));
    restored.files.truncate(limits::DIFF_FILES);
    let extent = if extent == Extent::Latest { Extent::Turn(brief.turn) } else { extent };
    let undoing = Undoing {
        what,
        reversion: reversion.clone(),
        extent,
        files: restored.files,
        more,
        warnings,
        done: is_real,
    };
    Ok(Reversed { undoing, brackets, told })
}

fn record(what: &str, touched: usize, all: usize) -> String {
    let left = if touched == all { String::new() } else { format!(", and left {} alone", all - touched) };
    format!("You chose to {what}, which changed {}{left}.", text::plural(touched, "file"))
}

fn for_agent(reversion: &Reversion, touched: &[&Reversal]) -> String {
    let mut names: Vec<_> = touched.iter().take(NAMED).map(|file| format!("{:?}", file.path)).collect();
    names.extend((touched.len() > NAMED).then(|| format!("and {} more", touched.len() - NAMED)));
    let what = if *reversion == Reversion::Redo {
        "brought back your changes, which they had undone,"
    } else {
        "undid changes of yours"
    };
    format!(
        "The user {what} in these files, so read them again before you rely on them: {}. git's commits and index were not touched.",
        names.join(", ")
    )
}

//! Takes a turn back, or one file of it, and brings it back again.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Job, diff};
use crate::{
    model::{Bracket, Checkpoint, Reversal, Undone, limits, text},
    protocol::{Extent, Reversion, Undoing},
    workspace::checkpoint,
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

pub fn choose<'a>(job: &'a Job, reversion: &Reversion, extent: Extent) -> Result<Vec<&'a Bracket>> {
    let all = job.brackets.iter();
    let latest = match reversion {
        Reversion::Redo => all
            .filter(|turn| turn.undone.is_some())
            .max_by_key(|turn| turn.undone.as_ref().map(|undone| undone.at)),
        _ => all.rev().find(|turn| end_of_what_stands(turn) != &turn.before),
    };
    ensure!(
        extent != Extent::Session || matches!(reversion, Reversion::File(_)),
        "a session is undone one turn at a time"
    );
    let mut turns = job.turns(extent, latest)?;
    turns.retain(
        |turn| if *reversion == Reversion::Redo { turn.undone.is_some() } else { turn.has_changes() },
    );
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

/// The two checkpoints of a turn between which it goes, the earlier first.
fn ends(turn: &Bracket, reversion: &Reversion) -> Result<(Checkpoint, Checkpoint)> {
    let standing = end_of_what_stands(turn);
    let (earlier, later) = match reversion {
        Reversion::Redo => (standing, &turn.after),
        Reversion::LastRisky => {
            let mark = turn.risky.iter().take_while(|mark| *mark != standing).last();
            (
                mark.with_context(|| {
                    format!("{} has no risky action that was followed by a change", turn.brief())
                })?,
                standing,
            )
        }
        // An undo that met conflicts can be repeated.
        _ if *standing == turn.before => (&turn.before, &turn.after),
        _ => (&turn.before, standing),
    };
    Ok((earlier.clone(), later.clone()))
}

pub fn run(
    job: &Job,
    reversion: &Reversion,
    extent: Extent,
    is_real: bool,
    warnings: Vec<String>,
) -> Result<Reversed> {
    let (turns, site) = (choose(job, reversion, extent)?, job.site()?);
    let last = *turns.last().context("no turn was chosen")?;
    let ends = turns.iter().map(|turn| ends(turn, reversion)).collect::<Result<Vec<_>>>()?;
    let (changes, what) = match reversion {
        Reversion::Redo => (site.store.changes(&ends)?, format!("redo {}", last.brief())),
        Reversion::Undo => {
            (checkpoint::reversed(site.store.changes(&ends)?), format!("undo {}", last.brief()))
        }
        Reversion::LastRisky => (
            checkpoint::reversed(site.store.changes(&ends)?),
            format!("undo {} from its last risky action on", last.brief()),
        ),
        Reversion::File(wanted) => {
            let mut changes = diff::standing(&site, &turns, extent)?;
            changes.retain(|path, _| Path::new(&*path.to_string_lossy()).starts_with(wanted));
            ensure!(
                !changes.is_empty(),
                "{wanted} is not among the changes; `pilothouse diff --stat` lists them"
            );
            (checkpoint::reversed(changes), format!("revert {wanted}"))
        }
    };
    let mut restored = site.store.carry_over(&changes, is_real)?;
    restored.files.sort_by_key(|file| file.action.is_done());
    let touched: Vec<_> = restored.files.iter().filter(|file| is_real && file.action.is_done()).collect();
    let mut brackets = Vec::new();
    if is_real && (!touched.is_empty() || restored.files.is_empty()) {
        for (turn, (to, _)) in turns.iter().zip(ends) {
            let undone = match reversion {
                Reversion::Redo => None,
                Reversion::File(_) => turn.undone.clone(),
                Reversion::Undo | Reversion::LastRisky => Some(Undone { at: Timestamp::now(), to }),
            };
            brackets.push(Bracket { undone, ..Bracket::clone(turn) });
        }
        brackets.last_mut().into_iter().for_each(|last| last.amendments.extend(restored.amendment.take()));
    }
    let more = restored.files.len().saturating_sub(limits::DIFF_FILES);
    let told = (!touched.is_empty())
        .then(|| (record(&what, touched.len(), restored.files.len()), for_agent(reversion, &touched)));
    restored.files.truncate(limits::DIFF_FILES);
    let extent = if extent == Extent::Latest { Extent::Turn(last.turn) } else { extent };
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

//! Reads a checkout for a landing, and brings its work into the project's objects.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    Isolated,
    inspect::{Doubt, Inspection},
    merge,
    snapshot::{Recorder, Snapshot, blob_in},
    target,
    work::ClonedRepo,
};
use crate::{
    model::{Landing, QueuedWork},
    workspace::git,
};

/// The files that keep work from landing until the user allows them.
pub type Doubts = BTreeMap<PathBuf, Doubt>;

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

/// The checkout must be kept still meanwhile. Without `onto`, it lands on the branch that the project is on.
pub fn take(
    recorder: &Recorder,
    checkout: &Isolated,
    how: Landing,
    onto: Option<&str>,
) -> Result<Result<QueuedWork, Doubts>> {
    let git = &recorder.git;
    git::check_version(git)?;
    let (onto, tip) = target::choose(git, &checkout.isolation.project, how, onto)?;
    let copy = || ClonedRepo::of(checkout, git, &recorder.placeholders);
    let Snapshot { head, commit, earlier, uncommitted, withheld } = recorder.checkout(checkout)?;

    // What the checkout began with is not its work, even where the target lacks it.
    let fork = |own: &str| match git.text(&["merge-base", &tip, own]) {
        Ok(shared) if !git.descends(&checkout.base, &shared) || !git.descends(own, &checkout.base) => shared,
        _ => checkout.base.clone(),
    };
    let inspection = Inspection::new(checkout, copy(), &fork(&commit), &commit, how != Landing::Squash)?;
    let has_landed = |path: &Path, id: &str| {
        let mut commits = earlier.iter().map(|earlier| &earlier.work).chain([&tip]);
        commits.any(|commit| blob_in(git, commit, path).as_deref() == Some(id))
    };
    let mut doubts = inspection.doubts(&uncommitted, &|path| recorder.is_secret(path), &has_landed)?;
    doubts
        .extend(inspection.never_had(&fork(&head), &commit)?.into_iter().map(|path| (path, Doubt::NeverHad)));
    doubts.retain(|path, _| !recorder.is_allowed(path));
    if !doubts.is_empty() {
        return Ok(Err(doubts));
    }
    inspection.fetch_lfs()?;
    let work = QueuedWork {
        submodules: names(&inspection.keep_submodules()?),
        message: recorder.message.for_work(git, &merge::settled(git, checkout, &tip)?, &commit)?,
        withheld: names(&withheld),
        left_out: names(&copy().unlanded_repositories(&uncommitted)),
        stack: [checkout.path.clone()].into_iter().chain(checkout.parent_folders().cloned()).collect(),
        head,
        commit,
        onto,
    };
    if git.descends(&tip, &work.commit) {
        return nothing(&work, "the project has all that it can take from the checkout").map(Err);
    }
    Ok(Ok(work))
}

/// For work that would change nothing. It fails, unless the work has files that the user could allow.
pub(super) fn nothing(work: &QueuedWork, reason: &str) -> Result<Doubts> {
    if work.withheld.is_empty() {
        let repository =
            work.left_out.first().with_context(|| format!("there is nothing to land: {reason}"))?;
        bail!("there is nothing to land: {repository} has work that is not committed, or is no submodule");
    }
    Ok(work.withheld.iter().map(|path| (path.into(), Doubt::Secret)).collect())
}

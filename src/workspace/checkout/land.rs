//! Moves a branch of the project to a candidate, or back from one, and keeps the checkout's record of that.

use std::{cmp::Reverse, collections::HashMap, fs::File};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Candidate, Isolated, LandingRecord, Moved,
    advance::{self, Pending},
    stack, target,
};
use crate::{model::QueuedWork, workspace::git::Git};

pub struct Lander<'a> {
    /// Runs in the project.
    pub git: &'a Git,
    pub checkout: &'a mut Isolated,
    /// Keeps other landings out of the project.
    pub lock: &'a File,
}

impl Lander<'_> {
    fn landmark(&self, work: &QueuedWork, result: &str, moved: Option<Moved>) -> LandingRecord {
        let earlier =
            self.checkout.landed.clone().map(|last| Box::new(LandingRecord { earlier: None, ..last }));
        LandingRecord {
            head: work.head.clone(),
            work: work.commit.clone(),
            result: result.to_owned(),
            at: jiff::Timestamp::now(),
            moved,
            earlier,
        }
    }

    /// False, with nothing changed, if `onto` is no longer where the candidate was built.
    pub fn advance(&mut self, onto: &str, work: &QueuedWork, candidate: &Candidate) -> Result<bool> {
        let has_moved = || target::tip(self.git, onto).map(|tip| tip != candidate.base);
        if has_moved()? {
            return Ok(false);
        }
        let moved = Moved { branch: onto.to_owned(), from: candidate.base.clone() };
        let pending = Pending {
            checked_out: target::find(self.git, &self.checkout.isolation.project, onto)?,
            branch: format!("refs/heads/{onto}"),
            from: candidate.base.clone(),
            landmark: self.landmark(work, &candidate.result, Some(moved)),
            is_undo: false,
        };
        match advance::run(self.checkout, self.git, pending, self.lock) {
            Err(_) if !self.checkout.is_landing() && has_moved()? => Ok(false),
            advanced => advanced.map(|()| true),
        }
    }

    /// Gives the project the work as the checkout's branch.
    pub fn make_branch(&self, work: &QueuedWork) -> Result<()> {
        let git = self.git;
        let branch = &self.checkout.isolation.branch;
        let commit = &work.commit;
        // A fetch moves a branch only forward, and never the one that is checked out.
        let refspec = format!("{commit}:refs/heads/{branch}");
        let moved = git.text(&["fetch", "--no-write-fetch-head", "--no-recurse-submodules", ".", &refspec]);
        moved.map(drop).with_context(|| match target::tip(git, branch) {
            Ok(tip) if !git.descends(commit, &tip) => {
                format!("the project's branch {branch} has commits that the checkout lacks")
            }
            _ => format!("the branch {branch} could not be moved"),
        })
    }

    /// Records work that has become a branch or a pull request, and has not moved the target.
    pub fn record_branch(&mut self, work: &QueuedWork) -> Result<()> {
        self.checkout.landed = Some(self.landmark(work, &work.commit, None));
        self.checkout.save()
    }

    /// Tells the other checkouts of the stack. The landing stands even if this fails.
    pub fn tell_stack(&self, is_merged: bool) {
        if let Err(error) = stack::pass_on(self.git, self.checkout, is_merged) {
            tracing::warn!("stacked checkouts were not told of a landing: {error:#}");
        }
    }

    /// Takes back the last landing, which must be the tip of its branch.
    pub fn undo(&mut self) -> Result<()> {
        let (Moved { branch, from }, result) = self.checkout.last_move().context("it has not landed")?;
        let landmark = self.checkout.landed.clone().context("it has not landed")?;
        ensure!(target::tip(self.git, &branch)? == result, "{branch} has moved meanwhile");
        let pending = Pending {
            checked_out: target::find(self.git, &self.checkout.isolation.project, &branch)?,
            branch: format!("refs/heads/{branch}"),
            from: result,
            landmark: LandingRecord { result: from, ..landmark },
            is_undo: true,
        };
        advance::run(self.checkout, self.git, pending, self.lock)
    }
}

/// Puts `named` in the order in which their landings can be taken back, newest first, or says why they cannot be.
/// `others` are the project's other checkouts. Each comes with the name of its session.
pub fn order_for_undo(
    git: &Git,
    named: &mut [(String, Isolated)],
    others: &[(String, Isolated)],
) -> Result<()> {
    named.sort_by_key(|(_, checkout)| Reverse(checkout.landed_at()));
    let mut tips = HashMap::new();
    for (name, checkout) in &*named {
        let moved = checkout
            .last_move()
            .filter(|(moved, result)| git.descends(&format!("refs/heads/{}", moved.branch), result));
        let (Moved { branch, from }, result) =
            moved.with_context(|| format!("{name} has no merge, squash or rebase to take back"))?;
        let (count, unpushed) = (["rev-list", "--count", &result, "--not", &from], ["--remotes"]);
        ensure!(
            git.text(&count)? == git.text(&[&count[..], &unpushed].concat())?,
            "the landing of {name} is pushed, so it stays; `git revert` undoes it with a new commit"
        );
        let mut tip = tips.insert(branch.clone(), from).map_or_else(|| target::tip(git, &branch), Ok)?;
        let mut later = Vec::new();
        while tip != result {
            let brought = |(name, other): &(String, Isolated)| {
                other
                    .last_move()
                    .filter(|(_, result)| *result == tip)
                    .map(|(moved, _)| (name.clone(), moved.from))
            };
            let Some((other, before)) = others.iter().find_map(brought) else {
                bail!(
                    "{branch} has other commits on top of {name}; `git revert` undoes it with a new commit"
                );
            };
            later.push(other);
            tip = before;
        }
        ensure!(later.is_empty(), "later landings lie on top of {name}; name them too: {}", later.join(" "));
    }
    Ok(())
}

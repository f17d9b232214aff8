//! Builds what a branch would become with a session's work, in git's objects alone.

use anyhow::{Result, bail, ensure};

use super::{
    Isolated, index, merge,
    snapshot::Recorder,
    take::{Doubts, nothing},
};
use crate::{
    model::{Fix, Landing, QueueEntry, QueuedWork, limits},
    workspace::git::Git,
};

#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// The commit on which it is built. For a branch or a pull request, the last that it shares with the target.
    pub base: String,
    pub result: String,
    /// The commits that it adds to the target's first-parent line, oldest first.
    pub commits: Vec<String>,
    pub files: Vec<String>,
    pub fix: Option<Fix>,
}

pub enum Built {
    Candidate(Candidate),
    Conflict(Vec<String>),
    Doubts(Doubts),
}

pub struct Builder<'a> {
    pub recorder: &'a Recorder,
    pub checkout: &'a Isolated,
    pub entry: &'a QueueEntry,
    pub work: &'a QueuedWork,
    /// Each commit of the target's first-parent line is to pass a check.
    pub is_checked: bool,
}

fn changed_files(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    let changes = index::differences(git, from, to)?;
    Ok(changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect())
}

impl Candidate {
    /// The candidate from `base` to `result`, for work that needs no more checking.
    pub(super) fn between(git: &Git, base: &str, result: &str) -> Result<Self> {
        let files = changed_files(git, base, result)?;
        Ok(Self { base: base.to_owned(), result: result.to_owned(), files, ..Self::default() })
    }
}

impl Builder<'_> {
    fn git(&self) -> &Git {
        &self.recorder.git
    }

    /// `tip` is the target's, or the result of the candidate that is to land before this one.
    pub fn build(&self, tip: &str) -> Result<Built> {
        let git = self.git();
        let how = self.entry.options.how;
        let QueuedWork { commit: work, onto, .. } = self.work;
        ensure!(git.commit(work).is_some(), "git has pruned the work from the project; land it again");
        let ours = merge::settled(git, self.checkout, tip)?;
        let onto = onto.as_deref().unwrap_or("the project");
        if !how.moves_target() {
            let base = git.text(&["merge-base", tip, work]).unwrap_or_else(|_| tip.to_owned());
            return Ok(Built::Candidate(Candidate {
                fix: self.fix(&ours)?,
                ..Candidate::between(git, &base, work)?
            }));
        }
        ensure!(
            how != Landing::Merge || git.descends(tip, &self.checkout.base),
            "the checkout began on commits that {onto} lacks, and a merge would bring them along. Land it on their branch with `--onto`, or take only its own changes with `--as squash`"
        );
        let tree = match merge::trees(git, &ours, work)? {
            Ok(tree) => tree,
            Err(files) => return Ok(Built::Conflict(files)),
        };
        if tree == merge::tree(git, tip)? {
            return nothing(self.work, &format!("{onto} has all of its changes")).map(Built::Doubts);
        }
        let result = match how {
            Landing::Squash => self.recorder.commit(&tree, &[tip], &self.work.message)?,
            Landing::Rebase => match self.rebase(tip, &ours, &tree)? {
                Ok(result) => result,
                Err(files) => return Ok(Built::Conflict(files)),
            },
            _ if self.can_fast_forward(tip)? => work.clone(),
            _ => self.recorder.commit(&tree, &[tip, work], &self.merge_message())?,
        };
        let line = git.text(&["rev-list", "--first-parent", "--reverse", &result, "--not", tip])?;
        let commits = Vec::from_iter(line.lines().map(str::to_owned));
        if self.is_checked && commits.len() > limits::CHECKED_COMMITS {
            bail!(
                "a rebase has each commit checked, and at most {}; merge or squash it",
                limits::CHECKED_COMMITS
            );
        }
        Ok(Built::Candidate(Candidate {
            commits,
            fix: self.fix(&ours)?,
            ..Candidate::between(git, tip, &result)?
        }))
    }

    /// What has landed for this entry before the last daemon could record that.
    pub fn already_landed(&self, tip: &str) -> Result<Option<Candidate>> {
        let Some((landed, from)) =
            self.checkout.landed.as_ref().and_then(|one| Some((one, &one.moved.as_ref()?.from)))
        else {
            return Ok(None);
        };
        if landed.work != self.work.commit
            || landed.at < self.entry.joined_at
            || !self.git().descends(tip, &landed.result)
        {
            return Ok(None);
        }
        let fix = self.fix(&merge::settled(self.git(), self.checkout, from)?)?;
        Ok(Some(Candidate { fix, ..Candidate::between(self.git(), from, &landed.result)? }))
    }

    fn merge_message(&self) -> String {
        match &self.entry.options.message {
            Some(given) => given.clone(),
            None => format!("Merge branch '{}'\n\n{}", self.checkout.isolation.branch, self.work.message),
        }
    }

    /// Only if `tip` is on the first-parent line of the work, or the target's own commits would be pushed off
    /// that line. Several commits would each have to pass the check, and a given message needs a commit.
    fn can_fast_forward(&self, tip: &str) -> Result<bool> {
        let QueuedWork { head, commit, .. } = self.work;
        let line = self.git().text(&["rev-list", "--first-parent", "--parents", commit, "--not", tip])?;
        Ok(line.lines().last().and_then(|oldest| oldest.split(' ').nth(1)) == Some(tip)
            && (!self.is_checked || line.lines().count() == 1)
            && (self.entry.options.message.is_none() || head != commit))
    }

    /// Replays each commit that `ours` lacks on `tip`, and ends at `tree`.
    fn rebase(&self, tip: &str, ours: &str, tree: &str) -> Result<Result<String, Vec<String>>> {
        let git = self.git();
        let flags = ["--reverse", "--topo-order", "--no-merges", "--parents"];
        let listed = git.text(&[&["rev-list"], &flags[..], &[&self.work.commit, "--not", ours]].concat())?;
        let mut top = tip.to_owned();
        for (commit, parent) in listed.lines().filter_map(|line| line.split_once(' ')) {
            if parent == top {
                commit.clone_into(&mut top);
                continue;
            }
            // With that parent, the merge takes only this commit's changes.
            let own = merge::tree(git, &top)?;
            let stand_in = merge::commit(git, "--no-gpg-sign", &own, &[parent], "scratch")?;
            match merge::trees(git, &stand_in, commit)? {
                Ok(picked) if picked == own => {}
                Ok(picked) => top = self.copy_commit(commit, &picked, &top)?,
                Err(files) => return Ok(Err(files)),
            }
        }
        // The agent's merge commits can hold changes of their own.
        if merge::tree(git, &top)? != tree {
            top =
                self.recorder.commit(tree, &[&top], &self.recorder.message.for_changes(git, &top, tree)?)?;
        }
        Ok(Ok(top))
    }

    /// Commits `tree` on `parent`, with the author and the message of `commit`.
    fn copy_commit(&self, commit: &str, tree: &str, parent: &str) -> Result<String> {
        let format = "--format=%an%x00%ae%x00%aI%x00%B";
        let shown = self.git().text(&["log", "-1", "--no-show-signature", "--no-mailmap", format, commit])?;
        let [name, email, date, message] = Vec::from_iter(shown.splitn(4, '\0'))[..] else {
            bail!("git did not show the commit {commit}")
        };
        let git = self.git().clone().with("GIT_AUTHOR_NAME", name).with("GIT_AUTHOR_EMAIL", email);
        Recorder { git: git.with("GIT_AUTHOR_DATE", date), ..self.recorder.clone() }.commit(
            tree,
            &[parent],
            message,
        )
    }

    /// Both versions of the work are merged into `ours`, so what the agent has only merged in drops out.
    fn fix(&self, ours: &str) -> Result<Option<Fix>> {
        let Some(reviewed) = self.entry.reviewed.as_ref().filter(|reviewed| **reviewed != self.work.commit)
        else {
            return Ok(None);
        };
        let (before, _) = merge::with_conflicts(self.git(), ours, reviewed)?;
        let (after, _) = merge::with_conflicts(self.git(), ours, &self.work.commit)?;
        let files = changed_files(self.git(), &before, &after)?;
        Ok((!files.is_empty()).then_some(Fix { files, before, after }))
    }
}

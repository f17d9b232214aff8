//! Finds the commit from which a new checkout starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Isolated, Parent, merge, snapshot::Recorder};
use crate::{
    model::{Isolation, StartPoint, text},
    workspace::git::{self, Git},
};

pub struct Start {
    pub(super) commit: String,
    /// The last commit that is not to land with the session's work.
    pub(super) base: String,
    pub(super) parents: Vec<Parent>,
    /// The folders of parents whose checkouts are gone.
    pub lacking: Vec<PathBuf>,
}

/// A branch that only `origin` has counts too.
pub fn find_commit(git: &Git, name: &str) -> Option<String> {
    git.commit(name).or_else(|| git.commit(&format!("refs/remotes/origin/{name}")))
}

/// Gives the commit at which the branch is, if the project or `origin` has it already.
pub fn check_branch(git: &Git, name: &str) -> Result<Option<String>> {
    let whole = format!("refs/heads/{name}");
    ensure!(
        !name.starts_with('-') && name != "HEAD" && git.text(&["check-ref-format", &whole]).is_ok(),
        "{name:?} cannot be the name of a branch"
    );
    ensure!(
        git::branch_of(git).as_deref() != Some(name),
        "the project itself is on {name}; name another branch"
    );
    let branches = git.text(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
    let lies_in =
        |one: &str, folder: &str| one.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
    if let Some(other) = branches.lines().find(|other| lies_in(other, name) || lies_in(name, other)) {
        bail!("git cannot have a branch {name} beside the project's branch {other}; name another");
    }
    if let Some(remote) = git.text(&["remote"])?.lines().find(|remote| lies_in(name, remote)) {
        bail!("{remote} is a remote; name the branch without it");
    }
    Ok(branch_tip(git, name))
}

/// Our own names begin again in another database, so `origin` may have one that is somebody else's.
fn branch_tip(git: &Git, name: &str) -> Option<String> {
    let theirs =
        || git.commit(&format!("refs/remotes/origin/{name}")).filter(|_| !name.starts_with("pilothouse/"));
    git.commit(&format!("refs/heads/{name}")).or_else(theirs)
}

impl Start {
    /// `base` is the last commit that is not to land.
    pub fn at(commit: &str, base: &str) -> Self {
        Self { commit: commit.to_owned(), base: base.to_owned(), parents: Vec::new(), lacking: Vec::new() }
    }

    /// `recorder` runs in the project. The folders that `from` names must be kept still meanwhile.
    pub fn find(
        isolation: &Isolation,
        from: Option<&StartPoint>,
        checkouts: &Path,
        mut recorder: Recorder,
    ) -> Result<Self> {
        let git = recorder.git.clone();
        let head = git.commit("HEAD").context("the project has no commit")?;
        // Work that has landed only as a branch goes on from there.
        let unmerged = branch_tip(&git, &isolation.branch).filter(|tip| !git.descends(&head, tip));
        let folders = match (unmerged, from) {
            (Some(tip), _) => {
                let base = match &isolation.from {
                    Some(StartPoint::Commit(first))
                        if !git.descends(&head, first) && git.descends(&tip, first) =>
                    {
                        first.clone()
                    }
                    _ => git.text(&["merge-base", &head, &tip]).unwrap_or_else(|_| tip.clone()),
                };
                return Ok(Self::at(&tip, &base));
            }
            (None, None) => return Ok(Self::at(&head, &head)),
            (None, Some(StartPoint::Commit(commit))) => return Ok(Self::at(commit, commit)),
            (None, Some(StartPoint::Work(folders))) => folders,
        };
        git::check_version(&git)?;
        recorder.git.ensure_identity();
        let git = &recorder.git;
        let mut start = Self::at(&head, &head);
        let mut foreign_base = None;
        for folder in folders {
            let parent = Isolated::present(checkouts, folder);
            let (tip, commit) = match &parent {
                Some(parent) => recorder.checkout(parent).map(|taken| (taken.head, taken.commit))?,
                None if *folder == isolation.project => (head.clone(), recorder.project(folder)?),
                None => {
                    start.lacking.push(folder.clone());
                    continue;
                }
            };
            let landed = parent.as_ref().and_then(|parent| parent.landed.as_ref());
            let base = parent.as_ref().map(|parent| &parent.base).filter(|base| !git.descends(&head, base));
            if landed.is_some_and(|landed| landed.work == commit && git.descends(&head, &landed.result))
                || base.is_none() && merge::has_changes_of(git, &head, &commit)
            {
                continue;
            }
            start.commit = if start.parents.is_empty() {
                commit.clone()
            } else {
                join(&recorder, &start.commit, &commit)?
            };
            ensure!(
                foreign_base.as_ref().zip(base).is_none_or(|(one, other)| one == other),
                "the sessions that it comes after began on different branches; choose one with --from"
            );
            foreign_base = foreign_base.or(base.cloned());
            // What the parent would not land again, its child does not either.
            start.parents.extend(parent.iter().flat_map(|parent| parent.parents.clone()));
            start.parents.extend(landed.map(|landed| Parent {
                folder: folder.clone(),
                head: landed.head.clone(),
                commit: landed.work.clone(),
                at: landed.at,
                landed_as: vec![landed.result.clone()],
            }));
            start.parents.push(Parent {
                folder: folder.clone(),
                head: tip,
                commit,
                at: Timestamp::now(),
                landed_as: Vec::new(),
            });
        }
        start.base = foreign_base.map_or_else(|| git.text(&["merge-base", &head, &start.commit]), Ok)?;
        Ok(start)
    }
}

fn join(recorder: &Recorder, one: &str, other: &str) -> Result<String> {
    match merge::trees(&recorder.git, one, other)? {
        Ok(tree) => recorder.commit(&tree, &[one, other], "Merge the work of earlier sessions"),
        Err(files) => {
            bail!("the work that is to be merged into it conflicts, in {}", text::some_of(&files))
        }
    }
}

//! The branch on which work lands: which it is, where it is checked out, and pushing it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::lfs;
use crate::{
    model::Landing,
    workspace::{
        git::{self, Git},
        refs,
    },
};

/// Where the files lie that move with a branch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CheckedOut {
    #[default]
    InProject,
    InWorktree(PathBuf),
    Nowhere,
}

pub fn tip(git: &Git, branch: &str) -> Result<String> {
    git.commit(&format!("refs/heads/{branch}")).with_context(|| format!("the project has no branch {branch}"))
}

/// The target with its tip. A pull request goes by what `origin` has of it, where that is further.
pub fn choose(
    git: &Git,
    project: &Path,
    how: Landing,
    named: Option<&str>,
) -> Result<(Option<String>, String)> {
    let head = || git.commit("HEAD").context("the project has no commit");
    let Some(onto) = named.map(str::to_owned).or_else(|| git::branch_of(git)) else {
        if !how.moves_target() {
            return Ok((None, head()?));
        }
        check_at_rest(project)?;
        match project.join(".jj").is_dir() {
            true => bail!(
                "Jujutsu keeps the project on no branch. Land it with `--as branch`, which jj shows as a bookmark"
            ),
            false => {
                bail!("the project is on no branch; name one with `--onto`, or land it with `--as branch`")
            }
        }
    };
    let is_name = git.text(&["check-ref-format", &format!("refs/heads/{onto}")]).is_ok();
    ensure!(is_name && !onto.starts_with('-'), "{onto:?} cannot be the name of a branch");
    let theirs = || git.commit(&format!("refs/remotes/origin/{onto}")).filter(|_| how == Landing::Pr);
    let tip = match tip(git, &onto) {
        Ok(own) => theirs().filter(|theirs| git.descends(theirs, &own)).unwrap_or(own),
        Err(_) if how == Landing::Pr => theirs().map_or_else(head, Ok)?,
        Err(error) => return Err(error),
    };
    Ok((Some(onto), tip))
}

fn check_at_rest(folder: &Path) -> Result<()> {
    match git::folder_of(folder).and_then(|own| refs::half_done(&own)) {
        Some(command) => bail!("the project is in the middle of a {command}; finish that first"),
        None => Ok(()),
    }
}

/// Refuses a branch that git is in the middle of changing.
pub(super) fn find(git: &Git, project: &Path, branch: &str) -> Result<CheckedOut> {
    if git::branch_of(git).as_deref() == Some(branch) {
        return check_at_rest(project).map(|()| CheckedOut::InProject);
    }
    let name = format!("refs/heads/{branch}");
    let listed = git.text(&["worktree", "list", "--porcelain", "-z"])?;
    for record in listed.split("\0\0") {
        let field = |key: &str| record.split('\0').find_map(|line| line.strip_prefix(key));
        let Some(folder) = field("worktree ").map(Path::new).filter(|folder| folder.is_dir()) else {
            continue;
        };
        // A rebase leaves HEAD on no branch until it ends.
        let is_rebased = |kind: &str| {
            let file = git::folder_of(folder).map(|own| own.join(kind).join("head-name"));
            file.and_then(|file| std::fs::read_to_string(file).ok()).is_some_and(|head| head.trim() == name)
        };
        if field("branch ") == Some(&name) || is_rebased("rebase-merge") || is_rebased("rebase-apply") {
            return check_at_rest(folder).map(|()| CheckedOut::InWorktree(folder.to_owned()));
        }
    }
    Ok(CheckedOut::Nowhere)
}

/// Where `git push` would send `branch`, and otherwise `origin`.
pub fn remote_of(git: &Git, branch: &str) -> String {
    let keys = [
        format!("branch.{branch}.pushRemote"),
        "remote.pushDefault".to_owned(),
        format!("branch.{branch}.remote"),
    ];
    let named = keys.iter().find_map(|key| git.text(&["config", key]).ok().filter(|remote| remote != "."));
    named.unwrap_or_else(|| "origin".to_owned())
}

/// Pushes `branch`, never by force, and with no tag and no other branch.
pub fn push(git: &Git, remote: &str, branch: &str) -> Result<()> {
    // git-lfs uploads its files in a hook, and no hook runs here.
    if lfs::folder(git)
        .is_ok_and(|store| store.join("objects").read_dir().is_ok_and(|mut all| all.next().is_some()))
    {
        git.over_network(&["lfs", "push", remote, branch]).context("its LFS files could not be uploaded")?;
    }
    let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
    git.over_network(&["push", "--quiet", "--no-follow-tags", "--", remote, &refspec])
}

/// Brings what `remote` has of `branch` into the project, and gives that commit.
pub fn fetch(git: &Git, remote: &str, branch: &str) -> Result<String> {
    let name = format!("refs/remotes/{remote}/{branch}");
    let flags = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
    git.over_network(
        &[&["fetch"], &flags[..], &["--", remote, &format!("+refs/heads/{branch}:{name}")]].concat(),
    )?;
    git.commit(&name).with_context(|| format!("{remote} has no branch {branch}"))
}

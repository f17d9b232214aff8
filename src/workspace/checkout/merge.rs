//! Works merges out in git's objects alone.

use anyhow::{Result, bail};

use super::{Isolated, Parent};
use crate::{
    model::text,
    workspace::git::{self, Git},
};

pub fn tree(git: &Git, commit: &str) -> Result<String> {
    git.text(&["rev-parse", &format!("{commit}^{{tree}}")])
}

pub fn commit(git: &Git, signing: &str, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let args =
        ["commit-tree", tree, signing].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent]));
    let id = git.run_with_input(&Vec::from_iter(args), |input| Ok(writeln!(input, "{}", message.trim())?))?;
    Ok(String::from_utf8(id)?.trim_end().to_owned())
}

/// The merged tree, or the files that conflict.
pub fn trees(git: &Git, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
    let (tree, conflicts) = with_conflicts(git, ours, theirs)?;
    Ok(conflicts.map_or(Ok(tree), Err))
}

/// The merged tree, in which any conflicts are marked, and the files that have them.
pub fn with_conflicts(git: &Git, ours: &str, theirs: &str) -> Result<(String, Option<Vec<String>>)> {
    let output = git
        .command(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs])
        .output()?;
    let mut lines = git::names(&output.stdout).map(|line| String::from_utf8_lossy(line).into_owned());
    match (output.status.code(), lines.next()) {
        (Some(0), Some(tree)) => Ok((tree, None)),
        (Some(1), Some(tree)) => Ok((tree, Some(lines.collect()))),
        _ => {
            bail!("git could not merge it: {}", text::one_line(&String::from_utf8_lossy(&output.stderr), 200))
        }
    }
}

/// Whether `head` has all the changes of `commit`, if only by a squash.
pub fn has_changes_of(git: &Git, head: &str, commit: &str) -> bool {
    git.descends(head, commit)
        || matches!((trees(git, head, commit), tree(git, head)), (Ok(Ok(merged)), Ok(own)) if merged == own)
}

fn has_landed(git: &Git, head: &str, parent: &Parent) -> bool {
    git.commit(&parent.commit).is_some()
        && (parent.landed_as.iter().any(|result| git.descends(head, result))
            || has_changes_of(git, head, &parent.commit))
}

/// `head`, as if it descended from all in the checkout that is not to land: where that began, what was
/// squashed before, and the work of parents that has landed by itself.
pub fn settled(git: &Git, checkout: &Isolated, head: &str) -> Result<String> {
    let squashed = checkout
        .landed
        .iter()
        .filter(|earlier| git.commit(&earlier.work).is_some() && git.descends(head, &earlier.result));
    let inherited = checkout.parents.iter().filter(|parent| has_landed(git, head, parent));
    let all = squashed.map(|earlier| &earlier.work).chain(inherited.map(|parent| &parent.commit));
    let lacking =
        all.chain([&checkout.base]).map(String::as_str).filter(|commit| !git.descends(head, commit));
    match &Vec::from_iter([head].into_iter().chain(lacking))[..] {
        [_] => Ok(head.to_owned()),
        parents => commit(git, "--no-gpg-sign", &tree(git, head)?, parents, "scratch"),
    }
}

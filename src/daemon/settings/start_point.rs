//! Decides where the checkout of a new session is to start.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};

use crate::{
    model::{Session, StartPoint},
    protocol::NewSession,
    workspace::{checkout, git::Git},
};

const UNCOMMITTED: &str = "uncommitted";

/// `named` is the session that the request's `from` names, if any. `parents` are those that it waits for, or is forked from.
pub fn choose(
    request: &NewSession,
    project: &Path,
    git: &Git,
    named: Option<Session>,
    parents: &[Session],
) -> Result<Option<StartPoint>> {
    let from = match request.from.as_deref() {
        Some(UNCOMMITTED) => Some(StartPoint::Work(vec![project.to_owned()])),
        Some(name) => Some(match (checkout::find_commit(git, name), named) {
            // A session may well be named after its own branch.
            (Some(_), Some(Session { id, isolation: Some(own), .. }))
                if own.project == project && own.branch != name =>
            {
                bail!(
                    "{name} is both a session and a ref; write {id} for the one, or refs/heads/{name} for the other"
                )
            }
            (_, Some(session)) if session.isolation.is_some() && session.origin() == project => {
                ensure!(
                    session.workspace.is_dir() || parents.iter().any(|parent| parent.id == session.id),
                    "{name} has no checkout now: it was cleaned up, or has not begun, for which --after waits"
                );
                StartPoint::Work(vec![session.workspace])
            }
            (Some(commit), _) => StartPoint::Commit(commit),
            (None, Some(session)) if session.origin() == project => StartPoint::Work(vec![session.workspace]),
            (None, Some(session)) => {
                bail!("{name} works in {}; start there with --cwd", session.origin().display())
            }
            (None, None) => bail!("{name:?} is no session, and no branch or commit of {}", project.display()),
        }),
        None => {
            let own = parents.iter().filter(|parent| parent.origin() == project);
            let folders = BTreeSet::from_iter(own.map(|parent| parent.workspace.clone()));
            (!folders.is_empty()).then(|| StartPoint::Work(folders.into_iter().collect()))
        }
    };
    let Some(branch) = &request.branch else { return Ok(from) };
    match (checkout::check_branch(git, branch)?, from) {
        (None, from) => Ok(from),
        (Some(tip), from) if from.as_ref().is_none_or(|from| *from == StartPoint::Commit(tip.clone())) => {
            // What a branch has beyond the project's is work to land, so it is no start point.
            Ok(git.descends("HEAD", &tip).then_some(StartPoint::Commit(tip)))
        }
        _ => bail!("the project has a branch {branch} already, which starts elsewhere; name another"),
    }
}

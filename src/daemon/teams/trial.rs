//! Merges the work of several members into a scratch copy of the project, for another member to try.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::{
    config::{Paths, remove_tree},
    daemon::user_git::{project_git, recorder},
    model::{Environment, Isolation, Session, StartPoint},
    workspace::checkout::{CloneOptions, Isolated, Start},
};

const FOLDER: &str = "together";

/// `members` are the roles with their sessions. Gives what the caller is told.
pub fn make(
    paths: &Paths,
    shell: &Environment,
    caller: &Session,
    members: &[(String, Session)],
) -> Result<String> {
    ensure!(!members.is_empty(), "no teammate has a checkout of its own yet");
    for (role, member) in members {
        ensure!(
            member.isolation.is_some(),
            "{role} works in the shared folder, so it has no checkout to merge"
        );
        ensure!(member.workspace.is_dir(), "{role} has no checkout yet");
    }
    let folders = Vec::from_iter(members.iter().map(|(_, member)| member.workspace.clone()));
    let project = members[0].1.origin().to_owned();
    let git = project_git(shell, &project)?;
    let roles = Vec::from_iter(members.iter().map(|(role, _)| role.as_str()));
    let isolation = Isolation { project, branch: format!("pilothouse/{FOLDER}"), from: None };
    let recorder = recorder(paths, git.clone(), &folders)?;
    let start = Start::find(&isolation, Some(&StartPoint::Work(folders)), &paths.checkouts, recorder)
        .context("no copy was made")?;

    // It is built where no sandbox sees it, since the caller could put links in the way.
    let (own, tmp) = (paths.session_folder(caller), paths.session_tmp(caller));
    std::fs::create_dir_all(&tmp)?;
    let scratch = tempfile::tempdir_in(own)?;
    let (made, target) = (scratch.path().join(FOLDER), tmp.join(FOLDER));
    let known_as: PathBuf =
        if caller.sandbox.contains() { Path::new("/tmp").join(FOLDER) } else { target.clone() };
    let options = CloneOptions {
        is_diverted: false,
        copies_packages: true,
        has_hooks: false,
        has_logins: false,
        known_as: &known_as,
    };
    let (_, lacks) = Isolated::make(&made, caller.id, &isolation, &git, start, options)?;
    std::fs::rename(&target, scratch.path().join("earlier")).ok();
    std::fs::rename(made, target)?;
    remove_tree(&scratch.keep()).ok();
    let told = format!(
        "The work of {} merges without a conflict, and is in {}. Run the tests there. What you change there never lands.",
        roles.join(" and "),
        known_as.display()
    );
    Ok([vec![told], lacks].concat().join("\n"))
}

//! Finds the user's git, and sets it up for work in their projects.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    config::{Paths, knowledge::Knowledge},
    model::Environment,
    policy::RunGit,
    profile, sandbox,
    workspace::{
        checkout::{Message, Recorder},
        git::{Git, succeed},
    },
};

pub fn find_git(shell: &Environment, workspace: &Path) -> Result<PathBuf> {
    sandbox::find_program("git", shell, workspace).context("git is not installed")
}

/// The user's git, in a project of theirs.
pub fn project_git(shell: &Environment, project: &Path) -> Result<Git> {
    ensure!(project.is_dir(), "the project {} is gone", project.display());
    Ok(Git::of_user(&find_git(shell, project)?, project, shell))
}

/// A recorder for previews of the work in `folders`. Landings use another.
pub fn recorder<'a>(
    paths: &Paths,
    git: Git,
    folders: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<Recorder> {
    let placeholders =
        folders.into_iter().flat_map(|folder| sandbox::placeholders(&profile::journal(paths, folder)));
    Ok(Recorder {
        git,
        message: Message::Given("Uncommitted work".to_owned()),
        lists: Knowledge::only_lists(paths)?,
        allowed: Vec::new(),
        placeholders: placeholders.collect(),
        is_landing: false,
    })
}

/// How the classifier runs git, unless none is installed. No filter runs, since one can name a script of the agent's.
pub fn git_for_classifier(shell: &Environment, workspace: &Path) -> Option<RunGit> {
    let git = project_git(shell, workspace).ok()?;
    Some(Arc::new(move |top, args| {
        let git = git.confined_to(top).with("GIT_OPTIONAL_LOCKS", "0");
        let git = if args.contains(&"ls-files") { git.without_any_filter() } else { git };
        succeed(&mut git.command(args)).ok()
    }))
}

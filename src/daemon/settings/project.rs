//! Decides which commands hold for a project: the operator's own, then those of its file, then those that its files imply.

use std::path::Path;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::opening;
use crate::{
    daemon::journal::Reader,
    model::{CheckAnswer, Preferences, SetupAnswer},
    protocol::{AgentStatus, ProjectCommands, Trust},
    workspace::{Place, commands, project_file::ProjectFile},
};

/// `workspace` is the user's folder, and `files` the one in which the dev command would run. It reads the disk.
pub fn commands(
    workspace: &Path,
    files: &Path,
    chosen: &Preferences,
    is_trusted: bool,
) -> Result<ProjectCommands> {
    let file = if is_trusted { ProjectFile::of(workspace)? } else { ProjectFile::default() };
    let is_real = |command: &String| !command.trim().is_empty();
    let (check, untrusted_check) = match chosen.check.clone() {
        Some(CheckAnswer::Command(command)) => (Some(command), None),
        Some(CheckAnswer::Nothing) => (None, None),
        None if is_trusted => (file.land.check.filter(is_real), None),
        None => (None, ProjectFile::of(workspace).ok().and_then(|file| file.land.check).filter(is_real)),
    };
    let is_open = chosen.check.is_none() && check.is_none() && untrusted_check.is_none();
    let offered_check = is_open.then(|| commands::implied_check(workspace)).flatten();
    let (setup, offered_setup) = match (chosen.setup.clone(), file.checkout.setup) {
        (Some(SetupAnswer::Command(command)), _) | (None, Some(command)) => (Some(command), None),
        (Some(SetupAnswer::LockFile), _) => (commands::implied_setup(workspace), None),
        (Some(SetupAnswer::Nothing), _) => (None, None),
        (None, None) => (None, commands::implied_setup(workspace)),
    };
    let dev = chosen.dev.clone().or(file.dev.command).or_else(|| commands::implied_dev(files));
    Ok(ProjectCommands {
        project: workspace.to_owned(),
        setup,
        offered_setup,
        dev,
        check,
        untrusted_check,
        offered_check,
    })
}

pub async fn preferences(place: &Place, reader: &Reader) -> Result<Preferences> {
    let place = place.clone();
    let project = spawn_blocking(move || place.project()).await?;
    reader.read(move |db| db.preferences(&project)).await
}

/// The [`commands`] of the project around `place`, which counts as trusted if one of `agents` trusts it.
pub async fn commands_at(
    place: &Place,
    files: &Path,
    agents: &[AgentStatus],
    reader: &Reader,
) -> Result<ProjectCommands> {
    let is_trusted = agents.iter().any(|agent| agent.trust == Trust::Trusted)
        || opening::trust(place, reader).await? == Some(true);
    let chosen = preferences(place, reader).await?;
    let workspace = place.workspace.clone();
    let files = files.to_owned();
    spawn_blocking(move || commands(&workspace, &files, &chosen, is_trusted)).await?
}

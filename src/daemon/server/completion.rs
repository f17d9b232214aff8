//! What the forms of a client offer: the agents for a folder, its issues, and the completions of a field.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::{
    daemon::{
        context::ServerContext,
        settings,
        settings::{forge, opening, project},
    },
    model::{Environment, Offer},
    protocol::{Completion, CompletionKind, Folder, Reply},
    workspace::complete,
};

pub async fn inspect(cwd: PathBuf, shell: Environment, server: ServerContext) -> Result<Reply> {
    let place = settings::find_place(&cwd).await?;
    let workspace = place.workspace.clone();
    let agents = opening::agent_statuses(
        place.clone(),
        server.settings.load().await?,
        Arc::new(shell),
        None,
        &server.paths,
        &server.reader,
    )
    .await?;
    // A mistake in the project's file is named when a checkout is to be made.
    let commands =
        project::commands_at(&place, &workspace, &agents, &server.reader).await.unwrap_or_default();
    Ok(Reply::Folder(Box::new(Folder {
        choices: project::preferences(&place, &server.reader).await?.form,
        offered_setup: commands.offered_setup,
        is_repository: tokio::fs::try_exists(workspace.join(".git")).await?,
        workspace,
        agents,
    })))
}

pub async fn issues(cwd: PathBuf, shell: Environment, server: ServerContext) -> Result<Reply> {
    let project = settings::find_place(&cwd).await?.workspace;
    let config = server.settings.load().await?;
    let all = forge::of_project(project, Arc::new(shell), &config).await?.open_issues().await?;
    Ok(Reply::Offers(all.iter().map(|(number, title)| Offer::new(number.to_string(), title)).collect()))
}

pub async fn complete(Completion { kind, cwd, query }: Completion, server: ServerContext) -> Result<Reply> {
    let catalog = async |agent: String| {
        let cwd = cwd.clone();
        server.reader.read(move |db| db.catalog(&agent, &cwd)).await
    };
    Ok(Reply::Offers(match kind {
        CompletionKind::Command(agent) => complete::rank(catalog(agent).await?.commands.into_iter(), &query),
        CompletionKind::Model(agent) => complete::rank(catalog(agent).await?.models.into_iter(), &query),
        CompletionKind::Effort(agent) => {
            let spec = server.settings.load().await?.registry.get(&agent)?.clone();
            complete::rank(spec.efforts.iter().map(|level| Offer::new(level, "")), &query)
        }
        CompletionKind::File => spawn_blocking(move || complete::files(&cwd, &query)).await?,
        CompletionKind::Path => spawn_blocking(move || complete::paths(&cwd, &query, |_| true)).await?,
        CompletionKind::Folder => spawn_blocking(move || complete::paths(&cwd, &query, Path::is_dir)).await?,
    }))
}

//! Finds a project's forge, with the user's own programs and logins.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::{
    config::Config,
    daemon::user_git::project_git,
    forge::{self, Forge},
    model::Environment,
    sandbox,
};

pub async fn of_project(
    project: PathBuf,
    shell: Arc<Environment>,
    config: &Config,
) -> Result<Box<dyn Forge>> {
    let programs =
        move || anyhow::Ok((project_git(&shell, &project)?, sandbox::find_program("gh", &shell, &project)));
    let (git, gh) = spawn_blocking(programs).await??;
    forge::find(git, gh, &config.forges).await
}

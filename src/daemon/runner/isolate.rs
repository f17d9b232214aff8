//! Gives an isolated session its checkout when its agent first starts, and runs the project's set-up in it.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::command::{Commands, TIMEOUT};
use crate::{
    agent::Output,
    config::Paths,
    daemon::checkpoints::project_git,
    model::{Environment, EventBody, Isolation, Session, text},
    workspace::checkout::{CheckoutSettings, Isolated, SETTINGS},
};

/// Bytes from the end of a failed set-up's output.
const LAST_WORDS: usize = 1500;

#[derive(Serialize, Deserialize)]
pub struct SetUp {
    checkout: PathBuf,
    command: String,
}

/// Gives the set-up that is still to run.
pub fn ensure(
    session: &Session,
    isolation: &Isolation,
    paths: &Paths,
    shell: &Environment,
    is_trusted: bool,
    output: &mut Output,
) -> Result<Option<SetUp>> {
    let checkout = match Isolated::at(&paths.checkouts, &session.workspace)
        .filter(|checkout| checkout.path.exists())
    {
        Some(checkout) => checkout,
        None => {
            if session.thread.is_some() {
                output
                    .event(EventBody::warning("Its earlier checkout is gone, with whatever had not landed."));
            }
            let git = project_git(shell, &isolation.project)?;
            let checkout =
                Isolated::make(&session.workspace, session.id, isolation, &git, session.sandbox.contains())
                    .context("no checkout could be made")?;
            // The folder may be one that git does not track.
            std::fs::create_dir_all(&session.cwd)?;
            output.event(EventBody::info(format!(
                "It works in a new checkout of its own, on the branch {}.",
                isolation.branch
            )));
            checkout
        }
    };
    let command = if checkout.is_set_up { None } else { CheckoutSettings::of(&isolation.project)?.setup };
    if command.is_some() && !is_trusted {
        output.event(EventBody::warning(format!("The set-up in {SETTINGS} was not run, since the project is not trusted. See `pilothouse trust add`.")));
    }
    Ok(command.filter(|_| is_trusted).map(|command| SetUp { checkout: checkout.path, command }))
}

impl SetUp {
    /// Where the agent will run, and as it will.
    pub fn begin(&self, commands: &mut Commands, out: &mut Output) {
        out.event(EventBody::info(format!(
            "Setting the checkout up: {}",
            text::one_line(&self.command, 200)
        )));
        commands.run(self.command.clone(), Some(self.checkout.clone()), None, TIMEOUT);
    }

    pub async fn end(
        self,
        checkouts: PathBuf,
        code: Option<i32>,
        printed: &str,
        out: &mut Output,
    ) -> Result<()> {
        if code != Some(0) {
            let words = text::settled_output(
                &printed[printed.ceil_char_boundary(printed.len().saturating_sub(LAST_WORDS))..],
            );
            let code = code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
            out.event(EventBody::warning(format!(
                "The set-up failed{code}, and the task goes on without it.\n{words}"
            )));
        }
        let mark = move || {
            let mut checkout = Isolated::at(&checkouts, &self.checkout).context("its checkout is gone")?;
            checkout.is_set_up = true;
            checkout.save()
        };
        spawn_blocking(mark).await?
    }
}

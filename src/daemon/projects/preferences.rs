//! Shows a project's commands, and saves what the operator chooses for it.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use crate::{
    daemon::{
        context::{Handled, Route, ServerContext},
        settings::{self, opening, project},
    },
    model::{CheckAnswer, Environment, Preference, SetupAnswer, limits, text},
    protocol::Reply,
    store::Write,
};

pub async fn admit(
    cwd: PathBuf,
    preference: Option<Preference>,
    shell: Environment,
    server: &ServerContext,
) -> Result<Route> {
    let ServerContext { paths, reader, .. } = server;
    let Some(preference) = preference else {
        let place = settings::find_place(&cwd).await?;
        let config = server.settings.load().await?;
        let agents =
            opening::agent_statuses(place.clone(), config, Arc::new(shell), None, paths, reader).await?;
        return Ok(Route::Reply(Reply::Project(
            project::commands_at(&place, &place.workspace, &agents, reader).await?,
        )));
    };
    if let Preference::Setup(Some(SetupAnswer::Command(command)))
    | Preference::Dev(Some(command))
    | Preference::Check(Some(CheckAnswer::Command(command))) = &preference
    {
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(
            command.len() <= limits::CHECK,
            "a command has at most {} KiB; put it in a script",
            limits::CHECK / limits::KIB
        );
    }
    let project = settings::find_project(&cwd).await?;
    let name = project.display();
    let sentence = match &preference {
        Preference::Setup(Some(SetupAnswer::LockFile)) => {
            format!("Each new checkout of {name} installs what is locked and missing")
        }
        Preference::Setup(Some(SetupAnswer::Nothing)) => {
            format!("The checkouts of {name} run no set-up")
        }
        Preference::Setup(Some(SetupAnswer::Command(command))) => {
            format!("Each new checkout of {name} runs {}", text::one_line(command, 80))
        }
        Preference::Dev(Some(command)) => {
            format!("The dev command of {name} is {}", text::one_line(command, 80))
        }
        Preference::Check(Some(CheckAnswer::Command(command))) => {
            format!("Work lands in {name} only if it passes {}", text::one_line(command, 80))
        }
        Preference::Check(Some(CheckAnswer::Nothing)) => format!("Work lands in {name} with no check"),
        Preference::Setup(None) | Preference::Dev(None) | Preference::Check(None) => {
            format!("Your choice for {name} is forgotten")
        }
        Preference::Form(_) => String::new(),
    };
    Ok(Route::once(move |cx| {
        cx.journal.write(Write::Preference(project, preference));
        Ok(Handled::done(sentence))
    }))
}

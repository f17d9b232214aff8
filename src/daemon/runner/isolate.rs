//! Gives an isolated session its checkout when its agent first starts, and runs the project's set-up in it.

use std::{path::PathBuf, sync::Mutex};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::{
    command::{Commands, TIMEOUT},
    launch::Launch,
};
use crate::{
    agent::Output,
    daemon::{
        settings::project,
        user_git::{project_git, recorder},
    },
    model::{Environment, EventBody, Isolation, Preferences, StartPoint, text},
    sandbox::Suspended,
    workspace::{
        checkout::{CloneOptions, Isolated, Message, Recorder, Start},
        git::Git,
        project_file::{PROJECT_FILE, ProjectFile},
    },
};

/// Bytes from the end of a failed set-up's output.
const LAST_WORDS: usize = 1500;

#[derive(Serialize, Deserialize)]
pub struct SetUp {
    checkout: PathBuf,
    command: String,
}

/// Makes the session's checkout if it has none. Gives the set-up that is still to run.
pub fn ensure(
    launch: &Launch,
    isolation: &Isolation,
    shell: &Environment,
    is_trusted: bool,
    chosen: &Preferences,
    output: &mut Output,
) -> Result<Option<SetUp>> {
    let (session, paths) = (&launch.session, &launch.settings.paths);
    let setup =
        || anyhow::Ok(project::commands(&isolation.project, &isolation.project, chosen, is_trusted)?.setup);
    let named = || anyhow::Ok(ProjectFile::of(&isolation.project)?.checkout.setup);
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
            let make = |start| {
                let options = CloneOptions {
                    is_diverted: session.sandbox.contains(),
                    // Packages are not copied if the project's own set-up installs them.
                    copies_packages: named()?.is_none() || named()? != setup()?,
                    has_hooks: true,
                    has_logins: !session.sandbox.contains(),
                    known_as: &session.workspace,
                };
                Isolated::make(&session.workspace, session.id, isolation, &git, start, options)
            };
            let (mut checkout, lacks) = find_start(launch, isolation, &git, output)
                .and_then(make)
                .context("no checkout could be made")?;
            if let Some(pull_request) = session.open_pull_request() {
                checkout.count_as_pushed(&pull_request.pushed)?;
            }
            lacks.into_iter().for_each(|lack| output.event(EventBody::warning(lack)));
            // The folder may be one that git does not track.
            std::fs::create_dir_all(&session.cwd)?;
            output.event(EventBody::info(format!(
                "It works in a new checkout of its own, on the branch {}.",
                isolation.branch
            )));
            checkout
        }
    };
    if checkout.is_set_up {
        return Ok(None);
    } else if !is_trusted && chosen.setup.is_none() && named()?.is_some() {
        output.event(EventBody::warning(format!("The set-up in {PROJECT_FILE} was not run, since the project is not trusted. See `pilothouse trust add`.")));
    }
    Ok(setup()?.map(|command| SetUp { checkout: checkout.path, command }))
}

fn find_start(launch: &Launch, isolation: &Isolation, git: &Git, output: &mut Output) -> Result<Start> {
    let paths = &launch.settings.paths;
    // A checkout that is made again starts where the project is now.
    let from = isolation.from.as_ref().filter(|_| launch.session.thread.is_none());
    let folders = if let Some(StartPoint::Work(folders)) = from { &folders[..] } else { &[] };
    let recorder = Recorder {
        message: Message::Given(format!("Work that {} starts from", launch.session.name)),
        ..recorder(paths, git.clone(), folders)?
    };
    // One reader at a time, or the first to finish would let the agents go on under the other.
    static READING: Mutex<()> = Mutex::new(());
    let _reading = (!folders.is_empty()).then(|| READING.lock());
    // An agent could put a link in a file's place while git reads it.
    let _suspended =
        Vec::from_iter(launch.parent_hosts.iter().filter(|_| from.is_some()).copied().map(Suspended::below));
    let start = Start::find(isolation, from, &paths.checkouts, recorder)?;
    if !start.lacking.is_empty() {
        output.event(EventBody::warning(
            "The checkout of a session that it comes after is gone, so it has only what has landed of that work.",
        ));
    }
    Ok(start)
}

impl SetUp {
    /// Starts the set-up in the agent's own sandbox.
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

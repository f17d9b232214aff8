//! Gives an isolated session its checkout when its agent first starts, and runs the project's set-up in it.

use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::task::spawn_blocking;

use super::{News, NewsSender, tracker::Orders};
use crate::{
    agent::{Output, Report},
    config::Paths,
    daemon::checkpoints::project_git,
    model::{Environment, EventBody, Isolation, Session, SessionId, text},
    sandbox::Start,
    workspace::checkout::{CheckoutSettings, Isolated, SETTINGS},
};

const GLANCE: Duration = Duration::from_millis(250);
/// Bytes from the end of a failed set-up's output.
const LAST_WORDS: usize = 1500;

pub struct SetUp {
    checkout: Isolated,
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
    Ok(command.filter(|_| is_trusted).map(|command| SetUp { checkout, command }))
}

impl SetUp {
    /// Where the agent will run, and as it will. One that is stopped is run again next time.
    pub async fn run(
        mut self,
        agent: &Start,
        session: SessionId,
        orders: &Orders,
        news: &NewsSender,
    ) -> Result<()> {
        let tell =
            async |body| news.send((session, News::Heard(vec![Report::Event { parent: None, body }]))).await;
        tell(EventBody::info(format!("Setting the checkout up: {}", text::one_line(&self.command, 200))))
            .await?;
        let start =
            Start { cwd: self.checkout.path.clone(), ..agent.beside(super::command::words(&self.command)) };
        let mut running = std::pin::pin!(super::command::run(&start));
        let (code, output) = loop {
            match tokio::time::timeout(GLANCE, &mut running).await {
                Ok(ended) => break ended,
                Err(_) if orders.is_closed() => return Ok(()),
                Err(_) => {}
            }
        };
        if code != Some(0) {
            let output = text::settled_output(
                &output[output.ceil_char_boundary(output.len().saturating_sub(LAST_WORDS))..],
            );
            let code = code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
            tell(EventBody::warning(format!(
                "The set-up failed{code}, and the task goes on without it.\n{output}"
            )))
            .await?;
        }
        self.checkout.is_set_up = true;
        spawn_blocking(move || self.checkout.save()).await?
    }
}

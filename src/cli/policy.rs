//! `policy check`, which on this machine needs no daemon.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::{
    print::{self, Printer},
    stdin::json_lines,
};
use crate::{
    client::Client,
    command::{Check, Surroundings, report},
    config::Paths,
    daemon::CommandJudge,
    model::{Class, Concern, text},
    protocol::{Checked, PolicyOp, Reply, Request},
};

#[derive(Deserialize)]
struct Line {
    command: String,
}

enum Classifier {
    Local(Box<CommandJudge>),
    Remote(Box<Client>),
}

/// `remote` is the connection to a host, whose files and registry then count.
pub async fn check(
    check: Check,
    here: &Surroundings<'_>,
    paths: &Paths,
    remote: Option<Client>,
    out: Printer,
) -> Result<ExitCode> {
    let cwd = here.folder(check.cwd);
    let sandbox = check.sandbox;
    let network = check.network;
    let mut classifier = match remote {
        Some(client) => Classifier::Remote(Box::new(client)),
        None => {
            Classifier::Local(Box::new(CommandJudge::new(paths, &cwd, here.environment, sandbox, network)?))
        }
    };
    let mut classify = async |command: String| match &mut classifier {
        Classifier::Local(judge) => Ok(Checked::new(&command, judge.worst(&command))),
        Classifier::Remote(client) => {
            let op = PolicyOp::Check {
                command,
                cwd: cwd.clone(),
                sandbox,
                network,
                environment: here.environment.clone(),
            };
            match client.call(Request::Policy(op)).await? {
                Reply::Checked(checked) => Ok(checked),
                _ => bail!("the daemon sent no class"),
            }
        }
    };
    if let Some(command) = check.command {
        let checked = classify(here.text(command)?).await?;
        return out.print(&checked, || report::checked(&checked)).map(|()| ExitCode::SUCCESS);
    }
    let mut code = ExitCode::SUCCESS;
    for line in json_lines::<Line>(std::io::stdin().lock()) {
        let (number, parsed) = line?;
        // A bad line gets an answer too, so that those after it stay in step.
        let checked = match parsed {
            Ok(line) => classify(line.command).await?,
            Err(error) => {
                let reason = format!("line {number} is not like {{\"command\": \"ls\"}}: {error}");
                print::note(&reason);
                code = ExitCode::FAILURE;
                Checked::new("", Concern { class: Class::Risky, reason, span: None })
            }
        };
        out.print(&checked, || text::one_line(&format!("{}: {}", checked.class, checked.reason), 400))?;
    }
    Ok(code)
}

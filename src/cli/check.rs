//! `policy check`, which on this machine needs no daemon.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::{
    lines::json_lines,
    print::{self, Printer},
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

enum Judge {
    Here(Box<CommandJudge>),
    There(Box<Client>),
}

/// `remote` is the connection to a host, whose files and registry then count.
pub async fn run(
    check: Check,
    here: &Surroundings<'_>,
    paths: &Paths,
    remote: Option<Client>,
    out: Printer,
) -> Result<ExitCode> {
    let (cwd, sandbox, network) = (here.folder(check.cwd), check.sandbox, check.network);
    let mut judge = match remote {
        Some(client) => Judge::There(Box::new(client)),
        None => Judge::Here(Box::new(CommandJudge::new(paths, &cwd, here.environment, sandbox, network)?)),
    };
    let mut judge = async |command: String| match &mut judge {
        Judge::Here(judge) => Ok(Checked::new(&command, judge.worst(&command))),
        Judge::There(client) => {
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
        let checked = judge(here.text(command)?).await?;
        return out.either(&checked, || report::checked(&checked)).map(|()| ExitCode::SUCCESS);
    }
    let mut code = ExitCode::SUCCESS;
    for line in json_lines::<Line>(std::io::stdin().lock()) {
        let (number, parsed) = line?;
        // A bad line gets an answer too, so that those after it stay in step.
        let checked = match parsed {
            Ok(line) => judge(line.command).await?,
            Err(error) => {
                let reason = format!("line {number} is not like {{\"command\": \"ls\"}}: {error}");
                print::note(&reason);
                code = ExitCode::FAILURE;
                Checked::new("", Concern { class: Class::Risky, reason, span: None })
            }
        };
        out.either(&checked, || text::one_line(&format!("{}: {}", checked.class, checked.reason), 400))?;
    }
    Ok(code)
}

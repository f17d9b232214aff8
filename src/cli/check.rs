//! `policy check`, which needs no daemon.

use std::process::ExitCode;

use anyhow::Result;
use serde::Deserialize;

use super::{
    lines::json_lines,
    print::{self, Printer},
};
use crate::{
    command::{Check, Surroundings, report},
    config::Paths,
    model::{Class, Concern, text},
    policy::Classifier,
    protocol::Checked,
    workspace::Place,
};

#[derive(Deserialize)]
struct Line {
    command: String,
}

pub fn run(check: Check, here: &Surroundings, paths: &Paths, out: Printer) -> Result<ExitCode> {
    let Place { cwd, workspace } = Place::imagine(&here.folder(check.cwd));
    let classifier = Classifier::new(paths, &workspace, &cwd, here.environment.home(), check.sandbox)?;
    let judge = |command: &str| Checked::new(command, classifier.command(command, None).worst());
    if let Some(command) = check.command {
        let checked = judge(&here.text(command)?);
        return out.either(&checked, || report::checked(&checked)).map(|()| ExitCode::SUCCESS);
    }
    let mut code = ExitCode::SUCCESS;
    for line in json_lines::<Line>(std::io::stdin().lock()) {
        let (number, parsed) = line?;
        // A bad line gets an answer too, so that those after it stay in step.
        let checked = match parsed {
            Ok(line) => judge(&line.command),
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

//! `policy check`, which needs no daemon.

use std::{
    io::{BufRead, Read},
    process::ExitCode,
};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::print::{self, Printer};
use crate::{
    command::{Check, Surroundings, report},
    config::Paths,
    model::{Class, Concern, limits, text},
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
    let (mut input, mut code) = (std::io::stdin().lock(), ExitCode::SUCCESS);
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(limits::FRAME as u64).read_until(b'\n', &mut line).context("reading stdin")?
            == 0
        {
            break;
        }
        if line.len() == limits::FRAME && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        // A bad line gets an answer too, so that those after it stay in step.
        let checked = match serde_json::from_slice::<Line>(line) {
            _ if line.is_empty() => continue,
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

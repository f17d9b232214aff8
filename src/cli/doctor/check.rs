//! One finding of the doctor, and the table of all.

use anyhow::Result;
use serde::Serialize;

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fail,
    Warn,
    Ok,
}

#[derive(Serialize)]
pub struct Check {
    pub check: String,
    pub status: Status,
    pub detail: String,
    /// The check has nothing to mend, so only `--all` and `--json` show it.
    #[serde(skip)]
    pub is_verbose_only: bool,
}

impl Check {
    pub fn new(check: impl Into<String>, status: Status, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status, detail: detail.into(), is_verbose_only: false }
    }

    pub fn of(check: &str, result: Result<String>) -> Self {
        result.map_or_else(
            |error| Self::new(check, Status::Fail, format!("{error:#}")),
            |detail| Self::new(check, Status::Ok, detail),
        )
    }

    pub fn verbose_only(self) -> Self {
        Self { is_verbose_only: true, ..self }
    }
}

pub fn table(checks: &[Check], shows_all: bool) -> String {
    let mut shown = Vec::from_iter(checks.iter().filter(|check| shows_all || !check.is_verbose_only));
    shown.sort_by_key(|check| check.status);
    let width = shown.iter().map(|check| check.check.len()).max().unwrap_or(0);
    let row = |Check { check, status, detail, .. }: &&Check| {
        let mark = match status {
            Status::Ok => "✓ ok  ",
            Status::Warn => "! warn",
            Status::Fail => "✗ fail",
        };
        format!("{mark}  {check:width$}  {}", detail.replace('\n', "\n          "))
    };
    let more = "\n`pilothouse doctor --all` adds what each agent does without asking, and the agents that are not installed.";
    let more = (shown.len() < checks.len()).then(|| more.to_owned());
    Vec::from_iter(shown.iter().map(row).chain(more)).join("\n")
}

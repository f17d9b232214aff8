//! What the operator is told about a sandbox while its agent works.

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::{
    agent::Report,
    model::EventBody,
    sandbox::{Duties, nested},
};

/// What programs say when they meet a guard.
const SIGNS: [&str; 2] = ["Device or resource busy", "unable to unlink"];
const GUARD_MET: &str = "A command could not change a file that the sandbox guards, such as git's settings or those under .claude. \
    git may then go on with the old file, so check `git status`. To let such a command through, switch to careful mode and run it outside.";

/// Adds notices to the agent's reports, ahead of the end of their turn.
pub async fn remark(reports: &mut Vec<Report>, duties: &Duties) -> Result<()> {
    let met_guard = |report: &Report| matches!(report, Report::Event { body: EventBody::ToolResult(result), .. } if SIGNS.iter().any(|sign| result.output.contains(sign)));
    let mut notices = Vec::from_iter(reports.iter().any(met_guard).then(|| GUARD_MET.to_owned()));
    let end = reports.iter().position(|report| matches!(report, Report::TurnEnded(_)));
    if end.is_some() {
        let nested = duties.nested.clone();
        notices.extend(
            spawn_blocking(move || nested.disarm()).await?.iter().map(|held| nested::held_notice(held)),
        );
    }
    let end = end.unwrap_or(reports.len());
    reports.splice(
        end..end,
        notices.into_iter().map(|text| Report::Event { parent: None, body: EventBody::warning(text) }),
    );
    Ok(())
}

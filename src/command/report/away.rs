//! The report of an absence as plain text.

use super::{lines, usage};
use crate::{
    model::text,
    protocol::{Away, AwayItem, AwayKind},
};

/// `Since 18:40: 1 waiting, 2 finished; 1.2M in, 40.0k out, $3.10`.
pub fn headline(away: &Away) -> String {
    let since = away.since.map_or_else(|| "So far".to_owned(), |at| format!("Since {}", text::soon(at)));
    let count = |same: &[AwayItem]| match (same.len(), same[0].kind) {
        (count, AwayKind::Waits) => format!("{count} waiting"),
        (count, kind) => format!("{count} {kind}"),
    };
    let mut counts: Vec<_> = away.items.chunk_by(|one, other| one.kind == other.kind).map(count).collect();
    counts.extend((away.more > 0).then(|| format!("{} more not listed", away.more)));
    counts.extend((away.silent > 0).then(|| text::plural(away.silent, "silent run")));
    let cost = if away.usage.tokens() > 0 { format!("; {}", usage(&away.usage)) } else { String::new() };
    format!(
        "{since}: {}{cost}",
        if counts.is_empty() { "nothing to report".to_owned() } else { counts.join(", ") }
    )
}

/// Tokens stand in for the cost if the agent reports none.
pub fn changes_and_cost(item: &AwayItem) -> String {
    let changes = item
        .changes
        .map(|sum| format!("{} +{} -{}", text::plural(sum.files, "file"), sum.added, sum.removed));
    let cost = item.usage.map(|used| {
        used.cost_usd.map_or_else(|| format!("{} tokens", text::quantity(used.tokens())), text::dollars)
    });
    Vec::from_iter(changes.into_iter().chain(cost)).join(", ")
}

pub fn heading(kind: AwayKind) -> &'static str {
    match kind {
        AwayKind::Waits => "Waiting",
        AwayKind::Failed => "Failed",
        AwayKind::Denied => "Denied",
        AwayKind::Finished => "Finished",
    }
}

pub fn report(away: &Away) -> String {
    let row = |item: &AwayItem| {
        let id = item.approval.map(|id| id.to_string()).or(item.task.map(|id| id.to_string()));
        let cells = [
            text::soon(item.at),
            item.name.clone(),
            id.unwrap_or_default(),
            text::one_line(&item.summary, 60),
            changes_and_cost(item),
        ];
        let head = Vec::from_iter(cells.into_iter().filter(|cell| !cell.is_empty())).join("  ");
        if item.detail.is_empty() { format!("  {head}") } else { format!("  {head}\n      {}", item.detail) }
    };
    let section = |same: &[AwayItem]| format!("\n{}\n{}", heading(same[0].kind), lines(same.iter().map(row)));
    lines(
        [headline(away)]
            .into_iter()
            .chain(away.items.chunk_by(|one, other| one.kind == other.kind).map(section)),
    )
}

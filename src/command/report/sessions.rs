//! Sessions, and what they have used, as plain text.

use std::path::Path;

use super::{changes::change_sum, facts, titled, with_reason};
use crate::{
    config::shorten_home,
    model::{Session, SharedPath, Stage, Usage, text},
    protocol::{TemporaryFile, TemporaryFiles},
};

pub fn list(sessions: &[Session], home: Option<&Path>) -> String {
    let row = |one: &Session| {
        let state = with_reason(one.state, one.reason) + if one.archived { ", archived" } else { "" };
        [
            one.id.to_string(),
            one.name.clone(),
            one.agent_label(),
            state,
            Stage::of(one).to_string(),
            text::one_line(
                &match one.isolation {
                    Some(_) => format!("{} (isolated)", shorten_home(one.origin(), home)),
                    None => shorten_home(&one.cwd, home),
                },
                80,
            ),
        ]
    };
    titled(["ID", "NAME", "AGENT", "STATE", "STAGE", "FOLDER"], sessions.iter().map(row))
}

pub fn session(one: &Session, home: Option<&Path>) -> String {
    let overlaps = one
        .work
        .overlaps
        .iter()
        .map(|other| format!("{} in {}", other.session, text::one_line(&other.file, 200)));
    let overlaps = Vec::from_iter(overlaps);
    let known = [
        ("session", Some(format!("{} ({})", one.name, one.id))),
        ("state", Some(with_reason(one.state, one.reason))),
        ("stage", Some(Stage::of(one).to_string())),
        ("changes", one.work.size.as_ref().map(change_sum)),
        ("conflicts", (!one.work.conflicts.is_empty()).then(|| text::some_of(&one.work.conflicts))),
        ("overlaps", (!overlaps.is_empty()).then(|| overlaps.join(", "))),
        ("check", one.work.check.map(|check| check.to_string())),
        ("merge queue", one.work.entry.as_ref().map(|entry| entry.summary())),
        ("not landed", one.work.failed_landing().map(|last| last.message.to_string())),
        ("fix to review", one.work.fix.as_ref().map(|fix| text::some_of(&fix.files))),
        ("issue", one.issue.map(|number| format!("#{number}"))),
        ("pull request", one.pull_request.as_ref().map(|own| format!("{} ({})", own.summary(), own.url))),
        ("last words", one.work.last_words.clone()),
        ("agent", Some(one.agent_label())),
        ("model", one.model_label()),
        ("effort", one.effort.clone()),
        ("background", (!one.background.is_empty()).then(|| one.background.join("; "))),
        ("plan mode", one.plan_mode.then(|| "on".to_owned())),
        (
            "approvals",
            Some(format!("{}{}", one.approvals, if one.fully_gated { "" } else { ", not fully gated" })),
        ),
        ("sandbox", Some(one.sandbox.to_string())),
        ("network", Some(one.network().to_string())),
        (
            "ports",
            (!one.ports.is_empty())
                .then(|| Vec::from_iter(one.ports.iter().map(|port| port.describe())).join(", ")),
        ),
        ("folder", Some(shorten_home(&one.cwd, home))),
        (
            "mounts",
            (!one.mounts.is_empty())
                .then(|| Vec::from_iter(one.mounts.iter().map(SharedPath::describe)).join(", ")),
        ),
        ("project", one.isolation.as_ref().map(|isolation| shorten_home(&isolation.project, home))),
        ("branch", one.isolation.as_ref().map(|isolation| isolation.branch.clone())),
        ("thread", one.thread.clone()),
        ("chat", one.chat.as_ref().map(ToString::to_string)),
        ("usage", (one.usage.input_tokens > 0).then(|| usage(&one.usage))),
    ];
    facts(known) + &one.detail.as_ref().map(|detail| format!("\n\n{detail}")).unwrap_or_default()
}

pub fn temporary_files(found: &TemporaryFiles, home: Option<&Path>) -> String {
    let row = |file: &TemporaryFile| {
        [text::one_line(&file.name, 200), text::bytes(file.bytes), text::moment(file.modified)]
    };
    let place = format!("Its /tmp is {}", shorten_home(&found.folder, home));
    match (found.files.len(), found.more) {
        (0, _) => format!("{place}, and has no file."),
        (_, 0) => format!("{place}\n\n{}", titled(["FILE", "SIZE", "CHANGED"], found.files.iter().map(row))),
        (_, more) => format!(
            "{place}, where {more} more lie\n\n{}",
            titled(["FILE", "SIZE", "CHANGED"], found.files.iter().map(row))
        ),
    }
}

pub fn usage(usage: &Usage) -> String {
    let tokens =
        format!("{} in, {} out", text::quantity(usage.input_tokens), text::quantity(usage.output_tokens));
    usage.cost_usd.map_or(tokens.clone(), |cost| format!("{tokens}, {}", text::dollars(cost)))
}

//! Profiles, their mounts and their resources as plain text.

use std::path::Path;

use super::{lines, paragraphs, table, titled};
use crate::{
    config::shorten_home,
    model::{MountKind, text},
    protocol::{LaunchRecord, ProfileDetails, ProfileSummary, Tab},
};

/// What is to be said of a profile in one line.
pub fn note(one: &ProfileSummary) -> String {
    let ungated = (!one.fully_gated).then_some("not fully gated");
    let own = (one.implicit && one.description.is_empty()).then_some("your own login and settings");
    let parts = [one.problem.as_deref(), ungated, own, Some(&one.description)];
    let parts = parts.into_iter().flatten().filter(|part| !part.is_empty());
    parts.fold(String::new(), |before, part| match before.trim_end_matches('.') {
        "" => part.to_owned(),
        before => format!("{before}; {part}"),
    })
}

pub(super) fn list(profiles: &[ProfileSummary]) -> String {
    let row = |one: &ProfileSummary| {
        let level = one.sandbox.map(|level| level.to_string()).unwrap_or_default();
        [one.name.clone(), one.agent.clone().unwrap_or_default(), level, text::one_line(&note(one), 100)]
    };
    titled(["NAME", "AGENT", "SANDBOX", "NOTE"], profiles.iter().map(row))
}

/// Each fact with its name.
pub fn facts(details: &ProfileDetails, home: Option<&Path>) -> Vec<[String; 2]> {
    let one = &details.summary;
    let short = |path: &Path| shorten_home(path, home);
    let facts = [
        ("profile", Some(one.name.clone())),
        ("about", Some(note(one))),
        ("agent", one.agent.clone()),
        ("model", one.model.clone()),
        ("approvals", one.approvals.map(|mode| mode.to_string())),
        ("sandbox", one.sandbox.map(|level| level.to_string())),
        ("network", one.network.map(|mode| mode.to_string())),
        ("grants", Some(one.grants.join(", "))),
        ("project", one.isolate_project.then(|| "isolated".to_owned())),
        ("applied", Some(details.applied.join(", "))),
        ("parts", Some(one.tabs.join(", "))),
        ("file", Some(short(&details.file))),
        ("settings", details.folder.as_deref().map(short)),
    ];
    let launch = |launch: &LaunchRecord| {
        let end =
            launch.exit_code.map_or_else(|| "no end recorded".to_owned(), |code| format!("exit {code}"));
        ("launched", Some(format!("{} in {}, {end}", text::moment(launch.started_at), short(&launch.cwd))))
    };
    let all = facts.into_iter().chain(details.launches.iter().rev().take(3).map(launch));
    all.filter_map(|(name, value)| Some([name.to_owned(), value.filter(|value| !value.is_empty())?]))
        .collect()
}

/// One row for each mount: its access, its path and its reason.
pub fn mounts(details: &ProfileDetails, home: Option<&Path>) -> Vec<[String; 3]> {
    let rows = details.mounts.mounts().iter().map(|mount| {
        let access = match &mount.kind {
            MountKind::Private => "private",
            MountKind::Sealed | MountKind::Home(_) => "empty",
            MountKind::ReadOnly(_) | MountKind::Generated => "read-only",
            MountKind::Writable(_) => "writable",
            MountKind::Layered(_) | MountKind::Cache(_) => "overlay",
            MountKind::Git => "filtered",
            MountKind::Device => "device",
        };
        let why = match mount.kind.source().filter(|source| {
            **source != mount.path && source.starts_with(details.folder.as_deref().unwrap_or(&mount.path))
        }) {
            Some(source) => format!("{}, from {}", mount.why, shorten_home(source, home)),
            None => mount.why.clone(),
        };
        [access.to_owned(), shorten_home(&mount.path, home), why]
    });
    rows.collect()
}

pub fn mounts_heading(details: &ProfileDetails, home: Option<&Path>) -> String {
    format!("In {}, over the system, which is read-only.", shorten_home(&details.workspace, home))
}

pub(super) fn details(details: &ProfileDetails, home: Option<&Path>) -> String {
    let mounts = mounts(details, home);
    let plan = (!mounts.is_empty()).then(|| format!("{}\n{}", mounts_heading(details, home), table(&mounts)));
    let parts = [table(&facts(details, home))]
        .into_iter()
        .chain(details.warnings.iter().map(|warning| format!("! {warning}")))
        .chain(plan);
    paragraphs(parts)
}

pub(super) fn tab(tab: &Tab, home: Option<&Path>) -> String {
    let rows = tab.resources.iter().map(|row| {
        [
            row.name.clone(),
            if row.applied { "yes" } else { "no" }.to_owned(),
            row.source.clone(),
            row.detail.clone(),
        ]
    });
    let held = lines(tab.files.iter().cloned()) + tab.text.trim_end();
    let own = tab.path.as_deref().map(|path| match held.as_str() {
        "" | "{}" => format!("{} has none.", shorten_home(path, home)),
        _ => format!("In {}:\n{held}", shorten_home(path, home)),
    });
    let problems = tab.problems.iter().map(|problem| format!("! {problem}"));
    let parts = [titled(["NAME", "APPLIED", "FROM", "WHAT"], rows)]
        .into_iter()
        .chain(own.filter(|_| tab.problems.is_empty() || !held.is_empty()))
        .chain(problems);
    paragraphs(parts)
}

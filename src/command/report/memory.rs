//! Replies about memory, as plain text.

use std::path::Path;

use jiff::Timestamp;

use super::{facts, lines, or_else, titled};
use crate::{
    config::shorten_home,
    model::{Entry, EntryState, suggestion, text},
    protocol::{Injection, KnowledgeFolder, MemoryReply, Proposal},
};

pub fn reply(reply: &MemoryReply, home: Option<&Path>, host: Option<&str>) -> String {
    match reply {
        MemoryReply::Entry(one, done) => or_else(done.clone(), entry(one, home)),
        MemoryReply::Outdated(now) => {
            format!("Not saved: {} has changed meanwhile, to “{}”", now.id, text::one_line(&now.text, 200))
        }
        MemoryReply::Imported { added, known: 0 } => format!("Added {added} to memory"),
        MemoryReply::Imported { added, known } => format!("Added {added} to memory; it had {known} already"),
        MemoryReply::Recalled(found, _) => {
            let rows = found.iter().map(|found| {
                let entry = &found.entry;
                let from = found.entry.reference.clone();
                let from = from.map_or_else(|| entry.kind.to_string(), |from| text::one_line(&from, 40));
                [entry.id.to_string(), format!("{:.2}", found.score), from, text::one_line(&entry.text, 100)]
            });
            or_else(titled(["ID", "SCORE", "WHAT", "TEXT"], rows), "Nothing in memory matches.")
        }
        MemoryReply::Entries(page) => {
            let now = Timestamp::now();
            let rows = page.items.iter().map(|one| {
                let text = text::one_line(&one.text, 80);
                [
                    one.id.to_string(),
                    one.kind.to_string(),
                    state(one, now),
                    reach(one.project.as_deref(), home),
                    text,
                ]
            });
            or_else(
                titled(["ID", "KIND", "STATE", "WHERE", "TEXT"], rows),
                format!("No entries. Add one with {}.", suggestion(host, "memory add TEXT")),
            )
        }
        MemoryReply::Proposals(all) if all.is_empty() => "Nothing waits for your review.".to_owned(),
        MemoryReply::Proposals(all) => {
            let [accept, edit] =
                ["memory review accept ID", "memory edit ID"].map(|words| suggestion(host, words));
            lines(
                all.iter()
                    .map(|one| proposal(one, home) + "\n")
                    .chain([format!("{accept}, `… reject ID`, or first {edit}")]),
            )
        }
        MemoryReply::Files(files) => {
            let rows = files.iter().map(|file| {
                let size = file.bytes.map_or_else(|| "new".to_owned(), text::quantity);
                let size = size + if file.has_draft { ", unsaved text" } else { "" };
                [
                    text::one_line(&file.name, 60),
                    size,
                    file.about.clone(),
                    text::one_line(&shorten_home(&file.path, home), 200),
                ]
            });
            titled(["NAME", "BYTES", "WHAT", "PATH"], rows)
        }
        MemoryReply::Opened(document) => document.text.trim_end_matches('\n').to_owned(),
        MemoryReply::Saved(document) => format!("Saved {}", shorten_home(&document.file.path, home)),
        MemoryReply::Conflict(document) => {
            format!("{} has changed meanwhile, so nothing was saved", shorten_home(&document.file.path, home))
        }
        MemoryReply::Versions(versions) => {
            let rows = versions.iter().map(|one| {
                [one.number.to_string(), text::moment(one.at), one.bytes.to_string(), one.cause.clone()]
            });
            or_else(titled(["VERSION", "TIME", "BYTES", "HOW"], rows), "It has no versions yet.")
        }
        MemoryReply::Version { version, diff, .. } => {
            format!(
                "Version {}, {}, {}\n{}",
                version.number,
                text::moment(version.at),
                version.cause,
                diff.diff.trim_end()
            )
        }
        MemoryReply::Folders(folders) => {
            let rows = folders.iter().map(|one| {
                let problem = one.problem.as_ref().map(|problem| format!("; {problem}"));
                let held = folder_size(one) + &problem.unwrap_or_default();
                [shorten_home(&one.path, home), reach(one.project.as_deref(), home), held]
            });
            or_else(
                titled(["FOLDER", "WHERE", "HOLDS"], rows),
                format!("No knowledge folders. Name one with {}.", suggestion(host, "memory folder add DIR")),
            )
        }
        MemoryReply::Context(all) => {
            or_else(Vec::from_iter(all.iter().map(injection)).join("\n\n"), "Nothing from memory.")
        }
    }
}

pub fn folder_size(folder: &KnowledgeFolder) -> String {
    format!("{} in {}", text::plural(folder.passages, "passage"), text::plural(folder.files, "file"))
}

pub fn reach(project: Option<&Path>, home: Option<&Path>) -> String {
    project.map_or_else(|| "global".to_owned(), |project| shorten_home(project, home))
}

pub fn state(entry: &Entry, now: Timestamp) -> String {
    if entry.state == EntryState::Active && entry.has_expired(now) {
        "expired".to_owned()
    } else {
        entry.state.to_string()
    }
}

/// `agent (claude, s3)`.
pub fn origin(entry: &Entry) -> String {
    let more = [entry.author.clone(), entry.session.map(|session| session.to_string()), entry.source.clone()];
    match Vec::from_iter(more.into_iter().flatten()).join(", ") {
        more if more.is_empty() => entry.origin.to_string(),
        more => format!("{} ({})", entry.origin, text::one_line(&more, 200)),
    }
}

pub fn entry(one: &Entry, home: Option<&Path>) -> String {
    let links =
        Vec::from_iter(one.links.iter().map(|link| format!("{}:{}", link.to, link.weight))).join(", ");
    let known = [
        ("entry", Some(format!("{}, {}, {}", one.id, one.kind, state(one, Timestamp::now())))),
        ("where", Some(reach(one.project.as_deref(), home))),
        ("file", one.edit.as_ref().map(|edit| shorten_home(&edit.path, home))),
        ("from", Some(origin(one))),
        ("ref", one.reference.as_ref().map(|name| text::one_line(name, 200))),
        ("time", Some(text::minute(one.at))),
        ("expires", one.expires.map(text::minute)),
        ("supersedes", one.supersedes.map(|old| old.to_string())),
        ("links", Some(links).filter(|links| !links.is_empty())),
    ];
    format!("{}\n\n{}", facts(known), one.text)
}

fn proposal(Proposal { entry, reason, replaces, diff }: &Proposal, home: Option<&Path>) -> String {
    let what = match &entry.edit {
        Some(edit) => format!("edit of {}", shorten_home(&edit.path, home)),
        None => format!("{}, {}", entry.kind, reach(entry.project.as_deref(), home)),
    };
    let body = diff.as_ref().map_or(&entry.text, |diff| &diff.diff).lines().map(|line| format!("    {line}"));
    let old = replaces
        .iter()
        .zip(entry.supersedes)
        .map(|(text, id)| format!("  replaces {id}: {}", text::one_line(text, 400)));
    lines(
        [format!("{}  {what}  from {}: {reason}", entry.id, origin(entry))]
            .into_iter()
            .chain(body)
            .chain(old),
    )
}

pub fn injection(one: &Injection) -> String {
    let turn = one.turn.map_or_else(|| "A new session".to_owned(), |turn| format!("Turn {turn}"));
    let task = one.task.map(|task| format!(", task {task}")).unwrap_or_default();
    let head = format!("{turn}{task}, {}: {} bytes", text::moment(one.at), one.bytes);
    let blocks = one.blocks.iter().map(|block| {
        let items =
            block.items.iter().map(|item| format!("  {} ({} bytes): {}", item.name, item.bytes, item.why));
        let exact = block.text.lines().map(|line| format!("  │ {line}"));
        lines(
            [format!("\n{}, {} bytes", block.layer, block.text.len())].into_iter().chain(items).chain(exact),
        )
    });
    lines([head].into_iter().chain(blocks))
}

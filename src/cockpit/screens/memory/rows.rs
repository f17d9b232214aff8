//! Each kind of row of the Memory view: as a line of the list, and in full.

use anyhow::Result;
use ratatui::text::Line;

use super::list::Row;
use crate::{
    cockpit::{
        context::{Context, Query},
        widgets::{Lines, Painter, paint::diff, spread},
    },
    command::report::memory as report,
    config::{shorten_home, theme::Role},
    model::{Entry, EntryOrigin, text},
    protocol::{KnowledgeFolder, MemoryFile, Proposal},
};

const FILE_NAMES: usize = 24;
const KINDS: usize = 11;
const FACT_NAMES: usize = 9;

pub fn line(cx: &Context, row: &Row, width: usize) -> Line<'static> {
    let painter = &cx.painter;
    let muted = |text: String| painter.muted(text);
    let stated = |entry: &Entry| {
        let is_global = entry.project.is_none() && entry.edit.is_none();
        let state = Some(report::state(entry, cx.now)).filter(|state| state != "active");
        let state = state.filter(|_| !matches!(row, Row::Proposal(_)));
        let role = if state.is_some() { Role::Muted } else { Role::Text };
        let marks = Vec::from_iter(state.into_iter().chain(is_global.then(|| "global".to_owned())));
        let left = vec![
            muted(text::fit(&kind(entry), KINDS)),
            painter.span(text::one_line(&entry.text, width), role),
        ];
        (left, Vec::from_iter((!marks.is_empty()).then(|| muted(marks.join(", ")))))
    };
    let (left, right) = match row {
        Row::File(file) => {
            let name = text::one_line(&file.name, width);
            let size = match file.bytes {
                _ if file.has_draft => painter.span("unsaved text", Role::Attention),
                Some(bytes) => muted(format!("{} B", text::quantity(bytes))),
                None => muted("new".to_owned()),
            };
            (vec![painter.text(format!("{name:FILE_NAMES$} ")), muted(file.about.clone())], vec![size])
        }
        Row::Entry(entry) | Row::Proposal(Proposal { entry, .. }) => stated(entry),
        Row::Found(found) => {
            let (left, right) = stated(&found.entry);
            ([vec![painter.span(format!("{:.2} ", found.score), Role::Accent)], left].concat(), right)
        }
        Row::Folder(folder) => {
            let sign = folder.problem.as_ref().map(|_| painter.span("! ", Role::Attention));
            let path = painter.text(cx.path(&folder.path));
            (sign.into_iter().chain([path]).collect(), vec![muted(text::plural(folder.files, "file"))])
        }
    };
    spread(left, right, width)
}

fn kind(entry: &Entry) -> String {
    match entry.origin {
        _ if entry.edit.is_some() => "file edit".to_owned(),
        EntryOrigin::Folder => "passage".to_owned(),
        _ => entry.kind.to_string(),
    }
}

pub fn title(cx: &Context, row: &Row) -> String {
    match row {
        Row::File(MemoryFile { path, .. }) | Row::Folder(KnowledgeFolder { path, .. }) => cx.path(path),
        _ => row.entry().map_or_else(String::new, |entry| {
            format!("{} · {} · {}", entry.id, kind(entry), report::state(entry, cx.now))
        }),
    }
}

pub fn details(cx: &Context, row: &Row, previews: &Query<String, String>, width: usize) -> Lines {
    let painter = &cx.painter;
    let home = cx.home();
    let prose = |text: &str| painter.prose(text, Role::Text, width);
    let (body, own, entry) = match row {
        Row::File(file) => return preview(painter, previews.of(&file.name), width),
        Row::Folder(folder) => {
            let own = [
                ("where", Some(report::reach(folder.project.as_deref(), home))),
                ("holds", Some(report::folder_size(folder))),
                ("problem", folder.problem.clone()),
            ];
            return facts(cx, own, width);
        }
        Row::Entry(entry) => (prose(&entry.text), Vec::new(), entry),
        Row::Found(found) => (prose(&found.entry.text), vec![("why", Some(found.why.clone()))], &found.entry),
        Row::Proposal(Proposal { entry, reason, replaces, diff }) => (
            diff.as_ref().map_or_else(|| prose(&entry.text), |diff| diff::page(diff, painter, width)),
            vec![("waits", Some(reason.clone())), ("replaces", replaces.clone())],
            entry,
        ),
    };
    let links = Vec::from_iter(entry.links.iter().map(|link| format!("{} ({})", link.to, link.weight)));
    let is_quoted = matches!(row, Row::Proposal(Proposal { replaces: Some(_), .. }));
    let common = [
        match &entry.edit {
            Some(edit) => ("file", Some(shorten_home(&edit.path, home))),
            None => ("where", Some(report::reach(entry.project.as_deref(), home))),
        },
        ("from", Some(format!("{}, {}", report::origin(entry), text::minute(entry.at)))),
        ("ref", entry.reference.clone()),
        ("expires", entry.expires.map(text::minute)),
        ("replaces", entry.supersedes.filter(|_| !is_quoted).map(|old| old.to_string())),
        ("links", (!links.is_empty()).then(|| links.join(", "))),
    ];
    [body, vec![Line::default()], facts(cx, own.into_iter().chain(common), width)].concat()
}

fn facts(cx: &Context, all: impl IntoIterator<Item = (&'static str, Option<String>)>, width: usize) -> Lines {
    let painter = &cx.painter;
    let paint = |(name, value): (&str, Option<String>)| {
        Some(painter.marked(painter.muted(text::fit(name, FACT_NAMES)), &value?, Role::Text, width))
    };
    all.into_iter().filter_map(paint).flatten().collect()
}

fn preview(painter: &Painter, start: Option<&Result<String, String>>, width: usize) -> Lines {
    match start {
        None => Vec::new(),
        Some(Err(refusal)) => painter.prose(refusal, Role::Error, width),
        Some(Ok(text)) if text.trim().is_empty() => painter.prose("It is empty.", Role::Muted, width),
        Some(Ok(text)) => painter.prose(text, Role::Text, width),
    }
}

//! Each kind of row of the Memory view: as a line of the list, and in full.

use ratatui::text::Line;

use crate::{
    cockpit::{
        app::App,
        memory::Row,
        paint::{Lines, spread},
        view::sheet,
    },
    command::report::memory as report,
    config::{shorten_home, theme::Role},
    model::{Entry, EntryOrigin, text},
    protocol::{KnowledgeFolder, MemoryFile, Proposal},
};

const FILE_NAMES: usize = 24;
const KINDS: usize = 11;
const FACT_NAMES: usize = 9;

pub fn line(app: &App, row: &Row, width: usize) -> Line<'static> {
    let painter = &app.painter;
    let muted = |text: String| painter.span(text, Role::Muted);
    let stated = |entry: &Entry| {
        let is_global = entry.project.is_none() && entry.edit.is_none();
        let state = Some(report::state(entry, app.now)).filter(|state| state != "active");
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
            (
                vec![painter.span(format!("{name:FILE_NAMES$} "), Role::Text), muted(file.about.clone())],
                vec![size],
            )
        }
        Row::Entry(entry) | Row::Proposal(Proposal { entry, .. }) => stated(entry),
        Row::Found(found) => {
            let (left, right) = stated(&found.entry);
            ([vec![painter.span(format!("{:.2} ", found.score), Role::Accent)], left].concat(), right)
        }
        Row::Folder(folder) => {
            let sign = folder.problem.as_ref().map(|_| painter.span("! ", Role::Attention));
            let path = painter.span(shorten_home(&folder.path, app.host.login.home()), Role::Text);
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

pub fn title(app: &App, row: &Row) -> String {
    match row {
        Row::File(MemoryFile { path, .. }) | Row::Folder(KnowledgeFolder { path, .. }) => {
            shorten_home(path, app.host.login.home())
        }
        _ => row.entry().map_or_else(String::new, |entry| {
            format!("{} · {} · {}", entry.id, kind(entry), report::state(entry, app.now))
        }),
    }
}

pub fn details(app: &App, row: &Row, width: usize) -> Lines {
    let (painter, home) = (&app.painter, app.host.login.home());
    let prose = |text: &str| painter.prose(text, Role::Text, width);
    let (body, own, entry) = match row {
        Row::File(file) => return preview(app, file, width),
        Row::Folder(folder) => {
            let holds = format!(
                "{} in {}",
                text::plural(folder.passages, "passage"),
                text::plural(folder.files, "file")
            );
            let own = [
                ("where", Some(report::reach(folder.project.as_deref(), home))),
                ("holds", Some(holds)),
                ("problem", folder.problem.clone()),
            ];
            return facts(app, own, width);
        }
        Row::Entry(entry) => (prose(&entry.text), Vec::new(), entry),
        Row::Found(found) => (prose(&found.entry.text), vec![("why", Some(found.why.clone()))], &found.entry),
        Row::Proposal(Proposal { entry, reason, replaces, diff }) => (
            diff.as_ref().map_or_else(|| prose(&entry.text), |diff| sheet::diff(diff, painter, width)),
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
    [body, vec![Line::default()], facts(app, own.into_iter().chain(common), width)].concat()
}

fn facts(app: &App, all: impl IntoIterator<Item = (&'static str, Option<String>)>, width: usize) -> Lines {
    let painter = &app.painter;
    let paint = |(name, value): (&str, Option<String>)| {
        Some(painter.marked(
            painter.span(text::fit(name, FACT_NAMES), Role::Muted),
            &value?,
            Role::Text,
            width,
        ))
    };
    all.into_iter().filter_map(paint).flatten().collect()
}

fn preview(app: &App, file: &MemoryFile, width: usize) -> Lines {
    let (text, role) = match app.memory.preview.as_ref().filter(|(name, _)| *name == file.name) {
        None => return Vec::new(),
        Some((_, Err(refusal))) => (refusal.as_str(), Role::Error),
        Some((_, Ok(text))) if text.trim().is_empty() => ("It is empty.", Role::Muted),
        Some((_, Ok(text))) => (text.as_str(), Role::Text),
    };
    app.painter.prose(text, role, width)
}

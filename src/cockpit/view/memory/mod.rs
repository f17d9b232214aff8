//! The Memory view: its tabs, the list of the open one, and the selected row in full.

mod rows;

use clap::ValueEnum;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};
use strum::VariantArray;

use super::{Hit, empty_view, frame_with, label, list_row, panel, row, titled};
use crate::{
    cockpit::{
        app::App,
        layer::{
            Scroll,
            memory::{Added, Addition},
        },
        memory::{Row, Tab},
        paint::{Breaks, Lines, ending, spread, wrap},
    },
    config::{keys::Command, shorten_home, theme::Role},
    model::{EntryKind, EntryState, text},
};

/// From this width on, the selected row lies beside the list instead of below it.
const WIDE: u16 = 120;

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let [top, area] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    tabs(app, frame, top);
    let count = app.memory.rows.len();
    let [first, second] = match area.width >= WIDE {
        _ if count == 0 => [area, Rect::ZERO],
        true => Layout::horizontal([Constraint::Fill(1); 2]).areas(area),
        false => {
            let height = count.clamp(4, usize::from(area.height / 2).saturating_sub(1).max(4)) as u16 + 2;
            Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
        }
    };
    list(app, frame, first);
    details(app, frame, second);
}

fn tabs(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, memory) = (&app.painter, &app.memory);
    let mut spans = vec![Span::raw(" ")];
    let width = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    for &tab in Tab::VARIANTS {
        let span = match tab {
            Tab::Review if app.host.proposals > 0 => painter.span(
                format!(" {tab} ·{} ", app.host.proposals),
                if tab == memory.tab { Role::Active } else { Role::Attention },
            ),
            _ => painter.span(format!(" {tab} "), if tab == memory.tab { Role::Active } else { Role::Muted }),
        };
        let at = Rect { x: area.x + width(&spans) as u16, width: span.width() as u16, ..area };
        app.surface.hits.push((at, Hit::MemoryTab(tab)));
        spans.push(span);
    }
    let about = match memory.tab {
        Tab::Files | Tab::Entries => {
            format!("{} and global", shorten_home(&memory.cwd, app.host.login.home()))
        }
        Tab::Review | Tab::Folders => "all projects".to_owned(),
    };
    let room = usize::from(area.width).saturating_sub(width(&spans) + 2);
    let about = painter.span(ending(&about, room) + " ", Role::Muted);
    frame.render_widget(spread(spans, vec![about], area.width.into()), area);
}

fn list(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, memory) = (&app.painter, &app.memory);
    let mut title = vec![painter.span(memory.tab.to_string(), Role::Heading)];
    if !memory.query.is_empty() {
        title.push(painter.span(format!(" /{}", text::one_line(&memory.query, 40)), Role::Accent));
    } else if memory.shows_inactive && memory.tab == Tab::Entries {
        title.push(painter.span(" · inactive ones too", Role::Muted));
    }
    let mut block = panel(title, app.layers.is_empty(), painter);
    let (count, is_paged) = (memory.rows.len(), memory.page() > 1 || memory.next_page.is_some());
    if count > 0 {
        let problem =
            memory.problem.iter().map(|problem| text::one_line(problem, usize::from(area.width) * 2 / 3));
        block = block
            .title_bottom(label(problem.map(|text| painter.span(text, Role::Attention)).collect(), painter));
    }
    if count > usize::from(block.inner(area).height) || is_paged && count > 0 {
        let page = if is_paged { format!("page {} · ", memory.page()) } else { String::new() };
        let more = if memory.next_page.is_some() { ", and more" } else { "" };
        let counter = painter.span(format!("{page}{} of {count}{more}", memory.place() + 1), Role::Muted);
        block = block.title_bottom(label(vec![counter], painter).right_aligned());
    }
    let inner = frame_with(frame, block, area);
    if count == 0 && memory.answered.is_some() {
        let (heading, advice) = emptiness(app);
        return empty_view(frame, inner, heading, &advice, painter);
    }
    let window = app.surface.memory.window_with(memory.place(), count, inner.height.into());
    for (index, place) in window.enumerate() {
        let line = rows::line(app, &memory.rows[place], inner.width.into());
        list_row(frame, row(inner, index), line, place == memory.place(), painter);
        app.surface.hits.push((row(inner, index), Hit::Row(place)));
    }
}

fn emptiness(app: &App) -> (&'static str, String) {
    let [add, back, all, restore] = [Command::Remember, Command::Back, Command::Inactive, Command::Forget]
        .map(|command| app.key(command));
    let write = format!("Press {add} to write what agents should know; they add their own as they work.");
    match (app.memory.tab, &app.memory.problem) {
        (_, Some(problem)) => ("Nothing to show", problem.clone()),
        (Tab::Entries, _) if !app.memory.query.is_empty() => {
            ("Nothing matches", format!("Press {back} to see all entries."))
        }
        (Tab::Entries, _) if !app.memory.shows_inactive => (
            "No active entries",
            format!("{write}\n\nPress {all} to list withdrawn ones too, and then {restore} to restore one."),
        ),
        (Tab::Files | Tab::Entries, _) => ("No entries yet", write),
        (Tab::Review, _) => (
            "Nothing waits for your review",
            format!(
                "Preferences, constraints, global entries and edits to files that agents propose wait here. Press {} for the next tab.",
                app.key(Command::NextMemoryTab)
            ),
        ),
        (Tab::Folders, _) => (
            "No knowledge folders",
            format!(
                "Press {add} to name a folder of notes or docs, from which agents get the passages that fit."
            ),
        ),
    }
}

fn details(app: &mut App, frame: &mut Frame, area: Rect) {
    let Some(selected) = app.memory.selected().filter(|_| !area.is_empty()) else { return };
    let block = titled(&rows::title(app, selected), false, &app.painter);
    let inner = block.inner(area).intersection(area);
    let lines = rows::details(app, selected, inner.width.into());
    let shown = (app.memory.tab, app.memory.place());
    if app.surface.memory_row.replace(shown) != Some(shown) {
        app.surface.page = Scroll::default();
    }
    let window = app.surface.page.window(lines.len(), inner.height.into());
    let more = (window.end < lines.len())
        .then(|| app.painter.span(format!("↓ more ({})", app.key(Command::PageDown)), Role::Muted));
    frame.render_widget(block.title_bottom(label(Vec::from_iter(more), &app.painter)), area);
    frame.render_widget(Paragraph::new(lines[window].to_vec()), inner);
    app.surface.hits.push((area, Hit::Page));
}

/// What is worth pressing now, the most useful first.
pub fn commands(app: &App) -> Vec<Command> {
    use Command::*;
    let selected = app.memory.selected();
    let own: &[_] = match (selected, selected.and_then(Row::entry).map(|entry| entry.state)) {
        (Some(Row::File(_)), _) => &[EditMemory, FileHistory, NextMemoryTab, Filter],
        (Some(Row::Folder(_)), _) => &[Remember, Forget, NextMemoryTab],
        (_, Some(EntryState::Proposed)) => &[Accept, EditMemory, Reject, NextMemoryTab],
        (_, Some(_)) => &[Filter, Remember, EditMemory, Forget, NextMemoryTab, Supersede, Inactive],
        _ if app.memory.tab == Tab::Entries => &[Remember, Filter, NextMemoryTab, Inactive],
        _ => &[Remember, NextMemoryTab],
    };
    [own, &[Back]].concat()
}

/// What a key does to the selected row, where the table's word would mislead.
pub fn hint(app: &App, command: Command) -> Option<&'static str> {
    match (command, app.memory.selected()) {
        (Command::Filter, _) => Some("search"),
        (Command::Forget, Some(Row::Folder(_))) => Some("remove"),
        (Command::Forget, Some(row)) if row.entry()?.state != EntryState::Active => Some("restore"),
        _ => None,
    }
}

/// The kind and the reach of what a dialog adds.
pub fn choices(app: &App, addition: &Addition, width: usize) -> Lines {
    let choice = |name: String, is_chosen: bool| match is_chosen {
        true => app.painter.span(format!("◉ {name}  "), Role::Key),
        false => app.painter.span(format!("○ {name}  "), Role::Muted),
    };
    let mut lines = vec![Line::default()];
    if let Added::Entry { kind, .. } = addition.what {
        let kinds = EntryKind::value_variants().iter().map(|one| choice(one.to_string(), *one == kind));
        lines.extend(wrap(&Vec::from_iter(kinds), width, Breaks::Words));
    }
    let project = format!("in {}", shorten_home(&addition.project, app.host.login.home()));
    let reaches =
        [choice(project, !addition.is_global), choice("in every project".into(), addition.is_global)];
    lines.extend(wrap(&reaches, width, Breaks::Words));
    lines
}

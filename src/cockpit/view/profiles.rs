//! The profiles, and beside them the tabs of the selected one.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{Hit, empty_view, frame_with, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::App,
        paint::{Lines, spread},
        profiles::{Page, Row},
    },
    command::report::profile as report,
    config::{keys::Command, shorten_home, theme::Role},
    model::text,
    protocol::{ProfileDetails, ResourceKind, Tab},
};

const FACT_NAMES: usize = 10;

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    if let Some(Err(mistake)) = &app.profiles.list {
        return empty_view(frame, area, "The profiles cannot be read", mistake, &app.painter);
    }
    let list_width = match (app.surface.is_narrow, app.profiles.is_inside) {
        (true, true) => 0,
        (true, false) => area.width,
        (false, _) => (area.width / 5).clamp(20, 32),
    };
    let [left, right] = Layout::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]).areas(area);
    list(app, frame, left);
    let Some(one) = app.profiles.selected().filter(|_| !right.is_empty()) else { return };
    let block = titled(&one.name, app.profiles.is_inside && app.layers.is_empty(), &app.painter);
    let inner = block.inner(right).intersection(right);
    let (tab_rows, lines) = (tabs(app, frame, inner), page(app, inner.width.into()));
    let [_, rest] = Layout::vertical([Constraint::Length(tab_rows + 1), Constraint::Fill(1)]).areas(inner);
    let row_count = app
        .profiles
        .rows()
        .len()
        .min(usize::from(rest.height / 2).max(usize::from(rest.height).saturating_sub(lines.len() + 1)))
        as u16;
    let [top, bottom] = Layout::vertical([Constraint::Length(row_count), Constraint::Fill(1)])
        .spacing(row_count.min(1))
        .areas(rest);
    rows(app, frame, top);
    let window = app.surface.page.window(lines.len(), bottom.height.into());
    let more = (window.end < lines.len()).then(|| {
        app.painter.span(
            format!(
                "↓ {} ({})",
                text::plural(lines.len() - window.end, "more line"),
                app.key(Command::PageDown)
            ),
            Role::Muted,
        )
    });
    frame.render_widget(block.title_bottom(label(Vec::from_iter(more), &app.painter)), right);
    frame.render_widget(Paragraph::new(lines[window].to_vec()), bottom);
    app.surface.hits.push((bottom, Hit::Page));
}

fn list(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, profiles) = (&app.painter, &app.profiles);
    let inner =
        frame_with(frame, titled("Profiles", !profiles.is_inside && app.layers.is_empty(), painter), area);
    let window =
        app.surface.profiles.window_with(profiles.place(), profiles.all().len(), inner.height.into());
    for (index, place) in window.enumerate() {
        let one = &profiles.all()[place];
        let (sign, role) = match (&one.problem, one.fully_gated) {
            (Some(_), _) => ("✗ ", Role::Error),
            (None, false) => ("! ", Role::Attention),
            (None, true) => ("  ", Role::Text),
        };
        let agent = if one.implicit { "yours" } else { one.agent.as_deref().unwrap_or_default() };
        let line = spread(
            vec![painter.span(sign, role), painter.span(&one.name, Role::Text)],
            vec![painter.span(agent, Role::Muted)],
            inner.width.into(),
        );
        list_row(frame, row(inner, index), line, place == profiles.place(), painter);
        app.surface.hits.push((row(inner, index), Hit::Profile(place)));
    }
}

/// Gives the number of rows that they take.
fn tabs(app: &mut App, frame: &mut Frame, area: Rect) -> u16 {
    let names = app.profiles.selected().into_iter().flat_map(|one| &one.tabs).map(String::as_str);
    let (mut x, mut y) = (0, 0);
    for (place, name) in std::iter::once("overview").chain(names).enumerate() {
        let span = app.painter.span(
            format!(" {name} "),
            if place == app.profiles.tab_place() { Role::Active } else { Role::Muted },
        );
        let width = span.width().min(area.width.into()) as u16;
        if x + width > area.width {
            (x, y) = (0, y + 1);
        }
        let at = Rect { x: area.x + x, width, ..row(area, y.into()) }.intersection(area);
        frame.render_widget(span, at);
        app.surface.hits.push((at, Hit::ProfileTab(place)));
        x += width;
    }
    y + 1
}

fn rows(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, rows, chosen, width) =
        (&app.painter, app.profiles.rows(), app.profiles.row_place(), usize::from(area.width));
    let names =
        rows.iter().map(|one| if let Row::Resource(one) = one { Span::raw(&one.name).width() } else { 0 });
    let column = names.max().unwrap_or(0).min(width / 2);
    for (index, place) in
        app.surface.page_rows.window_with(chosen, rows.len(), area.height.into()).enumerate()
    {
        let line = match rows[place] {
            Row::File(file) => {
                spread(vec![painter.span(text::one_line(file, width), Role::Text)], Vec::new(), width)
            }
            Row::Resource(one) => {
                let mark = if one.applied {
                    painter.span("[x] ", Role::Success)
                } else {
                    painter.span("[ ] ", Role::Muted)
                };
                let left = vec![
                    mark,
                    painter.span(text::fit(&one.name, column), Role::Text),
                    painter.span(format!("  {}", one.detail), Role::Muted),
                ];
                spread(left, vec![painter.span(&one.source, Role::Muted)], width)
            }
        };
        list_row(frame, row(area, index), line, place == chosen && app.profiles.is_inside, painter);
        app.surface.hits.push((row(area, index), Hit::Row(place)));
    }
}

fn page(app: &App, width: usize) -> Lines {
    match app.profiles.page() {
        None => Vec::new(),
        Some(Page::Overview(details)) => overview(app, details, width),
        Some(Page::Tab(tab)) => settings(app, tab, width),
        Some(Page::Refused(reason)) => [
            warnings(app, std::slice::from_ref(reason), width),
            app.painter.prose(&format!("{} edits it.", app.key(Command::EditProfile)), Role::Muted, width),
        ]
        .concat(),
    }
}

fn warnings(app: &App, all: &[String], width: usize) -> Lines {
    let painter = &app.painter;
    let paint = |warning: &String| {
        painter.marked(painter.span("! ", Role::Attention), warning, Role::Attention, width)
    };
    all.iter().flat_map(paint).collect()
}

fn overview(app: &App, details: &ProfileDetails, width: usize) -> Lines {
    let (painter, home) = (&app.painter, app.host.login.home());
    let mut lines = warnings(app, &details.warnings, width);
    for [name, value] in
        report::facts(details, home).into_iter().filter(|[name, _]| name != "profile" && name != "parts")
    {
        let name = painter.span(text::fit(&name, FACT_NAMES), Role::Muted);
        lines.extend(painter.marked(name, &value, Role::Text, width));
    }
    let mounts = report::mounts(details, home);
    if !mounts.is_empty() {
        lines.push(Line::default());
        lines.extend(painter.prose(&report::mounts_heading(details, home), Role::Heading, width));
    }
    lines.extend(mounts.into_iter().map(|[access, path, why]| {
        let left = vec![
            painter.span(text::fit(&access, FACT_NAMES), Role::Muted),
            painter.span(path, Role::Text),
            painter.span(format!("  {why}"), Role::Muted),
        ];
        spread(left, Vec::new(), width)
    }));
    lines
}

fn settings(app: &App, tab: &Tab, width: usize) -> Lines {
    let painter = &app.painter;
    let mut lines = warnings(app, &tab.problems, width);
    let from_library = tab.name.parse::<ResourceKind>().is_ok();
    if from_library && tab.resources.is_empty() {
        let advice =
            format!("The library has no {} yet. Press {} to add one.\n", tab.name, app.key(Command::Library));
        lines.extend(painter.prose(&advice, Role::Text, width));
    }
    lines.extend(
        tab.path.iter().flat_map(|path| {
            painter.verbatim(&shorten_home(path, app.host.login.home()), Role::Muted, width)
        }),
    );
    match tab.text.trim() {
        "" | "{}" if from_library || !tab.files.is_empty() || !tab.problems.is_empty() => {}
        "" | "{}" => lines.extend(painter.prose(
            &format!("Nothing yet. Press {} to write it.", app.key(Command::EditProfile)),
            Role::Text,
            width,
        )),
        text => lines.extend(painter.verbatim(text, Role::Text, width)),
    }
    lines
}

//! One screen for an absence: what waits, what failed, what was denied and what finished.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{Hit, empty_view, frame_with, hosts, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::{App, Fleet},
        paint::{Lines, Painter, diff, indent, markdown, spread},
    },
    command::report::away::{heading, headline, toll},
    config::{keys::Command, theme::Role},
    model::text,
    protocol::{AwayItem, AwayKind},
};

/// What a line of the list shows, with the place of its item.
enum Part {
    Gap,
    Heading(AwayKind),
    Item(usize),
    Detail(usize, Line<'static>),
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet, place) = (&app.painter, Fleet(&app.host, &app.others), app.presence.place);
    let news = fleet.news();
    let counter =
        (!news.is_empty()).then(|| painter.span(format!("{} of {}", place + 1, news.len()), Role::Muted));
    let block = titled("While you were away", app.layers.is_empty(), painter)
        .title_bottom(label(Vec::from_iter(counter), painter).right_aligned());
    let inner = frame_with(frame, block, area);
    let width = usize::from(inner.width);
    let reports = fleet
        .hosts()
        .into_iter()
        .filter_map(|host| Some(hosts::label(fleet, host) + &headline(host.away.as_ref()?)));
    let summary: Lines = reports.flat_map(|text| painter.prose(&text, Role::Text, width)).collect();
    let [top, list] = Layout::vertical([
        Constraint::Length((summary.len() as u16 + 1).min(inner.height / 3)),
        Constraint::Fill(1),
    ])
    .areas(inner);
    frame.render_widget(Paragraph::new(summary), top);
    if news.is_empty() {
        let advice = format!(
            "What finishes, fails or is denied in your absence is listed here. {} goes back.",
            app.key(Command::Back)
        );
        return empty_view(frame, list, "Nothing has happened", &advice, painter);
    }

    let mut parts = Vec::new();
    for (index, (_, item)) in news.iter().enumerate() {
        if index == 0 || news[index - 1].1.kind != item.kind {
            parts.extend((index > 0).then_some(Part::Gap).into_iter().chain([Part::Heading(item.kind)]));
        }
        parts.push(Part::Item(index));
        let room = width.saturating_sub(2);
        let detail =
            if index == place { detail(item) } else { text::truncate(&detail(item), room).into_owned() };
        parts.extend(
            indent(painter.prose(&detail, Role::Muted, room), 2)
                .into_iter()
                .map(|line| Part::Detail(index, line)),
        );
    }
    let is_chosen =
        |part: &Part| matches!(part, Part::Item(index) | Part::Detail(index, _) if *index == place);
    let (first, last) =
        (parts.iter().position(is_chosen).unwrap_or(0), parts.iter().rposition(is_chosen).unwrap_or(0));
    // Its heading and its detail stay in sight with it.
    let [_, _, window] = [first.saturating_sub(1), last, first]
        .map(|line| app.surface.news.window_with(line, parts.len(), list.height.into()));
    for (offset, part) in parts[window].iter().enumerate() {
        let area = row(list, offset);
        let (index, line) = match *part {
            Part::Gap => continue,
            Part::Heading(kind) => {
                frame.render_widget(painter.span(heading(kind), Role::Heading), area);
                continue;
            }
            Part::Detail(index, ref line) => (index, line.clone()),
            Part::Item(index) => {
                let (host, item) = news[index];
                let (sign, role) = match item.kind {
                    AwayKind::Waits => (if item.approval.is_some() { "▲" } else { "◌" }, Role::Attention),
                    AwayKind::Failed => ("✗", Role::Error),
                    AwayKind::Denied => ("⊘", Role::Attention),
                    AwayKind::Finished => ("✓", Role::Success),
                };
                let left = vec![
                    painter.span(format!("{sign} "), role),
                    painter.span(
                        if app.surface.is_narrow {
                            String::new()
                        } else {
                            format!("{:.5} ", text::clock(item.at))
                        },
                        Role::Muted,
                    ),
                    painter.span(
                        text::fit(&(hosts::label(fleet, host) + &item.name), (width / 6).clamp(8, 24)) + " ",
                        Role::Accent,
                    ),
                    painter.span(&item.summary, Role::Text),
                ];
                (index, spread(left, changes_and_cost(item, painter), width))
            }
        };
        list_row(frame, area, line, index == place, painter);
        app.surface.hits.push((area, Hit::Row(index)));
    }
}

/// An agent's last words are Markdown, and a cause is plain text.
fn detail(item: &AwayItem) -> String {
    let words = (item.kind == AwayKind::Finished).then(|| markdown::unmarked(&item.detail));
    // Joined into one line, a block of code can parse as nothing but its fence.
    words.filter(|words| !words.is_empty()).unwrap_or_else(|| item.detail.clone())
}

/// Lines are counted as in the other views.
fn changes_and_cost(item: &AwayItem, painter: &Painter) -> Vec<Span<'static>> {
    let cost = toll(&AwayItem { changes: None, ..item.clone() });
    let Some(sum) = item.changes else { return vec![painter.span(cost, Role::Muted)] };
    let mut spans = vec![painter.span(text::plural(sum.files, "file") + " ", Role::Muted)];
    spans.extend(diff::counts(sum.added, sum.removed, painter));
    spans.extend((!cost.is_empty()).then(|| painter.span(format!(", {cost}"), Role::Muted)));
    spans
}

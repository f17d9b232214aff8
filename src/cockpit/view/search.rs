//! Draws the search: its field, and two lines for each hit.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::Span,
    widgets::Paragraph,
};

use super::{blank, frame_with, hints_of, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::App,
        layer::search::Search,
        paint::{Painter, spread},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{search::Query, text},
};

const HELP: &str = "Prompts, answers, commands, their output and diffs, in all sessions. Words \"in quotes\" must follow each other.";

pub fn draw(app: &App, search: &mut Search, frame: &mut Frame, bounds: Rect) {
    let (painter, hits) = (&app.painter, search.found.as_ref().map_or(&[][..], |found| &found.hits));
    let hints =
        [(app.key(Command::Send), "go to it"), ("↑↓".to_owned(), "pick"), (app.key(Command::Leave), "back")];
    let counter = (!hits.is_empty())
        .then(|| painter.span(format!("{} of {}", search.chosen + 1, hits.len()), Role::Muted));
    let block = titled("Search", true, painter)
        .title_bottom(label(hints_of(&hints, painter, bounds.width.into()).spans, painter))
        .title_top(label(Vec::from_iter(counter), painter).right_aligned());
    blank(frame, bounds, painter);
    let inner = frame_with(frame, block, bounds);
    let [top, note, list] =
        Layout::vertical([Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
    let [sign, input] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(top);
    frame.render_widget(painter.span("›", Role::Accent), sign);
    search.field.draw(frame, input, painter, "words to find");
    search.field.show_caret(frame, input);

    let width = usize::from(list.width);
    let (advice, role) = match &search.found {
        Err(refusal) => (refusal.as_str(), Role::Error),
        Ok(_) if search.answered.is_empty() => (HELP, Role::Muted),
        Ok(_) => (if hits.is_empty() { "Nothing was found." } else { "" }, Role::Muted),
    };
    frame.render_widget(Paragraph::new(painter.prose(advice, role, width)), list);
    if let Some(behind) = search.found.as_ref().ok().and_then(report::history::unindexed) {
        frame.render_widget(painter.span(behind, Role::Attention), note);
    }
    let (query, window) = (
        Query::parse(&search.answered),
        search.scroll.window_with(search.chosen, hits.len(), usize::from(list.height / 2)),
    );
    for (index, (place, hit)) in hits.iter().enumerate().skip(window.start).take(window.len()).enumerate() {
        let is_archived = !app.host.board.sessions.contains_key(&hit.session);
        let about = format!(
            "  {} · {}{}",
            hit.agent,
            hit.kind.replace('_', " "),
            if is_archived { " · archived" } else { "" }
        );
        let head = vec![painter.span(&hit.name, Role::Heading), painter.span(about, Role::Muted)];
        let lines = [
            spread(head, vec![painter.span(text::minute(hit.at), Role::Muted)], width),
            spread(marked(&hit.text, &query, painter), Vec::new(), width),
        ];
        for (offset, line) in lines.into_iter().enumerate() {
            list_row(frame, row(list, 2 * index + offset), line, place == search.chosen, painter);
        }
    }
}

fn marked(text: &str, query: &Query, painter: &Painter) -> Vec<Span<'static>> {
    let (mut spans, mut end) = (vec![Span::raw("  ")], 0);
    for mark in query.marks(text) {
        spans.extend([
            painter.span(&text[end..mark.start], Role::Text),
            painter.span(&text[mark.clone()], Role::Attention),
        ]);
        end = mark.end;
    }
    spans.push(painter.span(&text[end..], Role::Text));
    spans
}

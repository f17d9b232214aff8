//! Draws a file's history: its versions, and what the selected one changed.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};

use super::{Hit, blank, empty_view, frame_with, hints_of, label, list_row, panel, row, sheet, titled};
use crate::{
    cockpit::{
        app::App,
        layer::memory::Versions,
        paint::{diff, spread},
    },
    config::{keys::Command, theme::Role},
    model::text,
};

pub fn draw(app: &mut App, versions: &mut Versions, frame: &mut Frame, bounds: Rect) {
    let painter = &app.painter;
    let keys = [
        ("↑↓".to_owned(), "pick"),
        (app.key(Command::Send), "restore"),
        (app.key(Command::PageDown), "scroll"),
        (app.key(Command::Back), "back"),
    ];
    let hints = label(hints_of(&keys, painter, bounds.width.saturating_sub(4).into()).spans, painter);
    let block = titled(&format!("History of {}", versions.file.name), true, painter);
    blank(frame, bounds, painter);
    let count = versions.all().len();
    if count == 0 {
        let inner = frame_with(frame, block, bounds);
        let advice = format!("Each save is kept as one. Press {} to go back.", app.key(Command::Back));
        return match &versions.list {
            Some(Err(refusal)) => empty_view(frame, inner, "The history cannot be read", refusal, painter),
            Some(Ok(_)) => empty_view(frame, inner, "No versions yet", &advice, painter),
            None => {}
        };
    }
    let height = count.min((bounds.height / 4).max(1).into()) as u16 + 2;
    let [top, bottom] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(bounds);
    let list = frame_with(frame, block, top);
    for (index, place) in versions.scroll.window_with(versions.place, count, list.height.into()).enumerate() {
        let one = &versions.all()[place];
        let left = vec![
            painter.span(format!("{:>3}  ", one.number), Role::Text),
            painter.span(format!("{}  ", text::moment(one.at)), Role::Muted),
            painter.span(&one.cause, Role::Text),
        ];
        let line = spread(
            left,
            vec![painter.span(format!("{} B", text::quantity(one.bytes)), Role::Muted)],
            list.width.into(),
        );
        list_row(frame, row(list, index), line, place == versions.place, painter);
        app.surface.hits.push((row(list, index), Hit::Choice(place)));
    }

    let mut title = vec![painter.span("What it changed ", Role::Heading)];
    if let Some(Ok(shown)) = versions.shown() {
        title.extend(diff::counts(shown.diff.added, shown.diff.removed, painter));
    }
    let inner = frame_with(frame, panel(title, false, painter).title_bottom(hints), bottom);
    match versions.shown.as_ref().filter(|_| versions.shown().is_some()) {
        Some((_, Ok(shown))) => {
            sheet::draw(&mut versions.sheet, frame, inner, painter, |width| {
                sheet::diff(&shown.diff, painter, width)
            });
        }
        Some((_, Err(refusal))) => frame
            .render_widget(Paragraph::new(painter.prose(refusal, Role::Error, inner.width.into())), inner),
        None => {}
    }
}

//! Draws a menu: a popup, or with a diff the whole screen.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};

use super::{
    Hit, blank, frame_with, hints_of, label,
    layers::{inner_width, popup},
    list_row, row, sheet, titled,
};
use crate::{
    cockpit::{app::App, layer::menu::Menu, paint::spread},
    config::{keys::Command, theme::Role},
};

pub fn draw(app: &mut App, menu: &mut Menu, frame: &mut Frame, bounds: Rect) {
    let painter = &app.painter;
    let width =
        usize::from(if menu.diff.is_some() { bounds.width.saturating_sub(4) } else { inner_width(bounds) });
    let text = painter.prose(&menu.text, Role::Text, width);
    let mut keys = vec![("↑↓".to_owned(), "pick"), (app.key(Command::Send), "confirm")];
    keys.extend(menu.diff.as_ref().map(|_| (app.key(Command::PageDown), "scroll")));
    keys.push((app.key(Command::Leave), "cancel"));
    let (hints, gap) = (hints_of(&keys, painter, width), usize::from(!text.is_empty()));
    let inner = if menu.diff.is_some() {
        blank(frame, bounds, painter);
        frame_with(
            frame,
            titled(&menu.title, true, painter).title_bottom(label(hints.spans, painter)),
            bounds,
        )
    } else {
        popup(frame, bounds, &menu.title, hints, text.len() + gap + menu.answers.len(), painter)
    };
    let [above, below] = [text.len(), menu.answers.len()].map(|rows| Constraint::Length(rows as u16));
    let [top, middle, _, list] =
        Layout::vertical([above, Constraint::Fill(1), Constraint::Max(gap as u16), below]).areas(inner);
    frame.render_widget(Paragraph::new(text), top);
    if let Some(diff) = &menu.diff {
        sheet::draw(&mut menu.sheet, frame, middle, painter, |width| sheet::diff(diff, painter, width));
    }
    for (place, (answer, _)) in menu.answers.iter().enumerate() {
        let line = spread(vec![painter.span(answer, Role::Text)], Vec::new(), width);
        list_row(frame, row(list, place), line, place == menu.chosen, painter);
        app.surface.hits.push((row(list, place), Hit::Choice(place)));
    }
}

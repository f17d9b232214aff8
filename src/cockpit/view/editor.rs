//! Draws the editor: the rows in sight, with the selection and the matches marked.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Style,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{blank, frame_with, hints_of, label, panel, row};
use crate::{
    cockpit::{
        app::App,
        editor::{
            Editor, Subject,
            viewport::{Row, glyphs},
        },
        paint::{Painter, ending},
    },
    config::{keys::Command, theme::Role},
};

const MOST_NOTE_LINES: usize = 4;

pub fn draw(app: &App, editor: &mut Editor, frame: &mut Frame, bounds: Rect, focused: bool) {
    let (painter, width) = (&app.painter, usize::from(bounds.width.saturating_sub(4)));
    let (line, column) = editor.buffer.line_and_column();
    let place = match editor.find.tally {
        Some((_, 0)) => painter.span("no match", Role::Attention),
        Some((place, all)) => painter.span(format!("match {place} of {all}"), Role::Text),
        None => painter.span(format!("{line}:{column}"), Role::Muted),
    };
    let state = editor.is_changed().then(|| painter.span(" · not saved", Role::Attention));
    let room = width.saturating_sub(place.width() + state.as_ref().map_or(0, Span::width) + 4);
    let title = ending(&editor.title, room);
    let title = [painter.span(title, Role::Heading)].into_iter().chain(state).collect();
    let hints = if focused { hints(app, editor, width) } else { Line::default() };
    let block = panel(title, focused, painter)
        .title_top(label(vec![place], painter).right_aligned())
        .title_bottom(label(hints.spans, painter));
    blank(frame, bounds, painter);
    let inner = frame_with(frame, block, bounds);

    let mut note =
        editor.note.as_ref().map_or_else(Vec::new, |(role, note)| painter.prose(note, *role, width));
    note.truncate(MOST_NOTE_LINES);
    let heights = [note.len() as u16, editor.find.field.is_some().into()].map(Constraint::Length);
    let [body, notes, find] = Layout::vertical([Constraint::Fill(1), heights[0], heights[1]]).areas(inner);
    frame.render_widget(Paragraph::new(note), notes);
    if !body.is_empty() {
        rows(editor, frame, body, painter, focused);
    }
    if let Some(field) = editor.find.field.as_mut().filter(|_| focused) {
        let [sign, input] = Layout::horizontal([Constraint::Length(6), Constraint::Fill(1)]).areas(find);
        frame.render_widget(painter.span("Find", Role::Key), sign);
        field.draw(frame, input, painter, &editor.find.wanted);
        field.show_caret(frame, input);
    }
}

fn hints(app: &App, editor: &Editor, width: usize) -> Line<'static> {
    if editor.find.field.is_some() {
        let keys =
            [("↓".to_owned(), "next"), ("↑".to_owned(), "previous"), (app.key(Command::Leave), "done")];
        return hints_of(&keys, &app.painter, width);
    }
    let history = matches!(editor.subject, Subject::File(_)).then_some(Command::Versions);
    let commands = [Command::Save, Command::FindText, Command::OwnEditor].into_iter().chain(history);
    app.hints(&Vec::from_iter(commands.chain([Command::UndoEdit, Command::RedoEdit, Command::Leave])), width)
}

fn rows(editor: &mut Editor, frame: &mut Frame, area: Rect, painter: &Painter, focused: bool) {
    let Editor { buffer, viewport, find, .. } = editor;
    let (rows, text, caret) = (viewport.rows(buffer, area), buffer.text(), buffer.caret());
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return };
    // A match can begin or end out of sight.
    let start = text.floor_char_boundary(first.start.saturating_sub(find.wanted.len()));
    let near = &text[start..text.ceil_char_boundary(last.end + find.wanted.len())];
    let matches =
        Vec::from_iter(find.matches(near).into_iter().map(|one| start + one.start..start + one.end));
    let selection = buffer.selection();
    let style = |at: usize| {
        let found = matches.get(matches.partition_point(|one| one.end <= at)).filter(|one| one.start <= at);
        match found {
            _ if selection.contains(&at) => painter.style(Role::Active),
            Some(Range { start, .. }) if *start == caret => painter.style(Role::Active),
            Some(_) => painter.style(Role::Attention).reversed(),
            None => Style::new(),
        }
    };
    for (index, one) in rows.iter().enumerate() {
        frame.render_widget(paint(text, one, style, painter), row(area, index));
        if focused && one.contains(&caret) {
            let column = viewport.caret_column(buffer).min(usize::from(area.width) - 1) as u16;
            frame.set_cursor_position((area.x + column, area.y + index as u16));
        }
    }
}

fn paint(text: &str, row: &Row, style: impl Fn(usize) -> Style, painter: &Painter) -> Line<'static> {
    let mut spans: Vec<Span> = Vec::new();
    for (at, glyph) in glyphs(text, row) {
        // A sign for a hidden character must not pass for text.
        let is_sign = !text[at..].starts_with(&*glyph) && !text[at..].starts_with('\t');
        let style = if is_sign { painter.style(Role::Attention).patch(style(at)) } else { style(at) };
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(&glyph),
            None => spans.push(Span::styled(glyph.into_owned(), style)),
        }
    }
    spans.into()
}

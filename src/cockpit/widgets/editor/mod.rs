//! A text that is being edited, and how it stands to the text that is stored.

pub mod buffer;
pub mod find;
mod keys;
pub mod viewport;

use std::ops::Range;

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use self::{
    buffer::Buffer,
    find::Find,
    viewport::{Row, Viewport, glyphs},
};
use super::paint::Painter;
use crate::{config::theme::Role, model::limits};

pub struct TextEditor {
    /// The text as it is stored.
    pub stored: String,
    pub buffer: Buffer,
    pub viewport: Viewport,
    pub find: Find,
    /// A message that is shown until the next key.
    pub note: Option<(Role, String)>,
    /// The column to which the caret keeps while it moves up and down.
    column: Option<usize>,
    cut: String,
}

impl TextEditor {
    pub fn new(text: String) -> Self {
        Self {
            buffer: Buffer::new(text.clone()),
            stored: text,
            viewport: Viewport::default(),
            find: Find::default(),
            note: None,
            column: None,
            cut: String::new(),
        }
    }

    pub fn is_changed(&self) -> bool {
        self.buffer.text() != self.stored
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals paste a newline as a carriage return.
        self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    fn insert(&mut self, text: &str) {
        if self.buffer.text().len() - self.buffer.selection().len() + text.len() > limits::MEMORY_FILE {
            let most = limits::MEMORY_FILE / limits::MIB;
            return self.tell(Role::Error, format!("Not pasted: the text would be over {most} MiB."));
        }
        self.buffer.insert(text);
    }

    pub fn tell(&mut self, role: Role, note: impl Into<String>) {
        self.note = Some((role, note.into()));
    }

    /// Draws the rows in sight, with the selection and the matches marked.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, painter: &Painter, has_caret: bool) {
        let Self { buffer, viewport, find, .. } = self;
        let rows = viewport.rows(buffer, area);
        let text = buffer.text();
        let caret = buffer.caret();
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return };
        // A match can begin or end out of sight.
        let start = text.floor_char_boundary(first.start.saturating_sub(find.wanted.len()));
        let near = &text[start..text.ceil_char_boundary(last.end + find.wanted.len())];
        let matches =
            Vec::from_iter(find.matches(near).into_iter().map(|one| start + one.start..start + one.end));
        let selection = buffer.selection();
        let style = |at: usize| {
            let found =
                matches.get(matches.partition_point(|one| one.end <= at)).filter(|one| one.start <= at);
            match found {
                _ if selection.contains(&at) => painter.style(Role::Active),
                Some(Range { start, .. }) if *start == caret => painter.style(Role::Active),
                Some(_) => painter.style(Role::Attention).reversed(),
                None => Style::new(),
            }
        };
        for (row, area) in rows.iter().zip(area.rows()) {
            frame.render_widget(paint(text, row, style, painter), area);
            if has_caret && row.contains(&caret) {
                let column = viewport.caret_column(buffer).min(usize::from(area.width) - 1) as u16;
                frame.set_cursor_position((area.x + column, area.y));
            }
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

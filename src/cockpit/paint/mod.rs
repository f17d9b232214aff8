//! Turns text into styled lines of a given width. Nothing here knows the cockpit's state.

pub mod command;
pub mod diff;
pub mod highlight;
pub mod markdown;
pub mod screen;
pub mod words;
mod wrap;

use ratatui::{
    style::Style,
    text::{Line, Span},
};
pub use wrap::{Breaks, wrap};

use self::highlight::Highlights;
use crate::{
    config::theme::{Role, Theme},
    model::text,
};

pub type Lines = Vec<Line<'static>>;

pub struct Painter {
    pub theme: Theme,
    pub highlights: Highlights,
    /// Goes up whenever the same text would now be painted differently.
    pub revision: u64,
}

impl Painter {
    pub fn new(theme: Theme) -> Self {
        Self { theme, highlights: Highlights::default(), revision: 0 }
    }

    /// For one line of text, from anywhere.
    pub fn span(&self, text: impl AsRef<str>, role: Role) -> Span<'static> {
        Span::styled(text::visible(text.as_ref()).replace(['\n', '\t'], " "), self.style(role))
    }

    /// The background of `Text` is laid under the whole screen, so a span leaves it out and a
    /// selection can show through.
    pub fn style(&self, role: Role) -> Style {
        if role == Role::Text { Style::new() } else { self.theme[role] }
    }

    pub fn prose(&self, text: &str, role: Role, width: usize) -> Lines {
        self.lines(text, role, width, Breaks::Words)
    }

    /// Prose behind `mark`, with all of its lines flush.
    pub fn marked(&self, mark: Span<'static>, text: &str, role: Role, width: usize) -> Lines {
        let columns = mark.width();
        hang(self.prose(text, role, width.saturating_sub(columns)), mark, Span::raw(" ".repeat(columns)))
    }

    /// Keeps every space, as code and commands need.
    pub fn verbatim(&self, text: &str, role: Role, width: usize) -> Lines {
        self.lines(text, role, width, Breaks::Anywhere)
    }

    fn lines(&self, text: &str, role: Role, width: usize, breaks: Breaks) -> Lines {
        text.split_terminator('\n')
            .flat_map(|line| wrap(&[Span::styled(line, self.style(role))], width, breaks))
            .collect()
    }

    /// Each line of `code` in its syntax colours, or in `plain` until those are ready.
    pub fn code<'a>(&self, code: &'a str, language: &str, plain: Role) -> Vec<Vec<Span<'a>>> {
        let coloured = self.highlights.get(language, code);
        let line =
            |(number, line): (usize, &'a str)| match coloured.as_ref().and_then(|lines| lines.get(number)) {
                Some(parts) => parts
                    .iter()
                    .map(|(range, role)| Span::styled(&line[range.clone()], self.style(*role)))
                    .collect(),
                None => vec![Span::styled(line, self.style(plain))],
            };
        code.split_terminator('\n').enumerate().map(line).collect()
    }
}

/// Puts `first` before the first line, and `rest` before the others.
pub fn hang(mut lines: Lines, first: Span<'static>, rest: Span<'static>) -> Lines {
    for (number, line) in lines.iter_mut().enumerate() {
        line.spans.insert(0, if number == 0 { first.clone() } else { rest.clone() });
    }
    lines
}

pub fn indent(lines: Lines, columns: usize) -> Lines {
    let space = Span::raw(" ".repeat(columns));
    hang(lines, space.clone(), space)
}

/// At most the last `bytes` of `text`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// One line with `right` flush right. `left` is cut to make room.
pub fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let right_width: usize = right.iter().map(Span::width).sum();
    let mut room = width.saturating_sub(right_width + usize::from(right_width > 0));
    let mut spans = Vec::new();
    for span in left {
        let cut = Span::styled(text::truncate(&span.content, room).into_owned(), span.style);
        room -= cut.width().min(room);
        spans.push(cut);
    }
    spans.push(Span::raw(" ".repeat(room + usize::from(right_width > 0))));
    spans.extend(right);
    Line::from(spans)
}

#[cfg(test)]
pub fn plain_painter() -> Painter {
    let paths = crate::config::Paths::under("/nonexistent".as_ref());
    Painter::new(Theme::load(&paths, crate::config::theme::DEFAULT).unwrap())
}

//! Turns text into styled lines of a given width. Nothing here knows the cockpit's state.

pub mod command;
pub mod diff;
pub mod file;
pub mod highlight;
pub mod markdown;
pub mod screen;
pub mod words;
mod wrap;

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use self::highlight::Highlights;
use crate::{
    config::theme::{Role, Theme},
    model::text,
};

pub use wrap::{Breaks, wrap};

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

    /// One line of untrusted text, with its control characters made visible.
    pub fn span(&self, text: impl AsRef<str>, role: Role) -> Span<'static> {
        Span::styled(text::visible(text.as_ref()).replace(['\n', '\t'], " "), self.style(role))
    }

    pub fn text(&self, text: impl AsRef<str>) -> Span<'static> {
        self.span(text, Role::Text)
    }

    pub fn muted(&self, text: impl AsRef<str>) -> Span<'static> {
        self.span(text, Role::Muted)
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

    /// For what a command prints. A line that is too long goes on below the last of its columns that leaves room.
    pub fn tabular(&self, text: &str, role: Role, width: usize) -> Lines {
        let line = |line: &str| {
            let starts = line.match_indices("  ").map(|(at, _)| line.len() - line[at..].trim_start().len());
            let start = starts.take_while(|at| line[..*at].width() <= width * 2 / 3).last().unwrap_or(0);
            let (before, rest) = line.split_at(start);
            self.marked(self.span(before, role), &format!("{rest}\n"), role, width)
        };
        text.split_terminator('\n').flat_map(line).collect()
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

/// The end of a text that is too wide, behind an ellipsis. Of a path, that says the most.
pub fn truncate_start(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let end = text.char_indices().map(|(at, _)| &text[at..]).find(|end| end.width() < width);
    format!("…{}", end.unwrap_or_default())
}

/// A list's title, with the words that narrow it.
pub fn filtered_title(title: &str, filter: &str, painter: &Painter) -> Vec<Span<'static>> {
    let filter =
        (!filter.is_empty()).then(|| painter.span(format!(" /{}", text::one_line(filter, 40)), Role::Accent));
    [painter.span(title, Role::Heading)].into_iter().chain(filter).collect()
}

pub fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// The span that crosses `width` ends in an ellipsis.
pub fn cut(spans: Vec<Span<'static>>, mut width: usize) -> Vec<Span<'static>> {
    let fit = |span: Span<'static>| {
        let cut = Span::styled(text::truncate(&span.content, width).into_owned(), span.style);
        width -= cut.width().min(width);
        cut
    };
    spans.into_iter().map(fit).collect()
}

/// One line with `right` flush right. `left` is cut to make room.
pub fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let gap = usize::from(width_of(&right) > 0);
    let room = width.saturating_sub(width_of(&right) + gap);
    let mut spans = cut(left, room);
    spans.push(Span::raw(" ".repeat(room.saturating_sub(width_of(&spans)) + gap)));
    spans.extend(right);
    Line::from(spans)
}

#[cfg(test)]
pub fn plain_painter() -> Painter {
    let paths = crate::config::Paths::under("/nonexistent".as_ref());
    Painter::new(Theme::load(&paths, crate::config::theme::DEFAULT).unwrap())
}

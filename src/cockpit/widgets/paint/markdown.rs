//! Markdown as styled lines. A line break in the source stays one, as it would in a chat.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{Breaks, Lines, Painter, wrap};
use crate::config::theme::Role;

/// Text that is still arriving is not worth colouring: it changes before the colours are ready.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Finished,
    Streaming,
}

type Cell = Vec<Span<'static>>;

/// A list item or a quote: what stands before its first line, and before the others.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

struct Writer<'a> {
    painter: &'a Painter,
    width: usize,
    progress: Progress,
    lines: Lines,
    inline: Cell,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    /// The language and the text of the open code block.
    code: Option<(String, String)>,
    table: Vec<Vec<Cell>>,
    gap_due: bool,
}

pub fn lines(source: &str, painter: &Painter, width: usize, progress: Progress) -> Lines {
    let mut writer = Writer {
        painter,
        width,
        progress,
        lines: Vec::new(),
        inline: Vec::new(),
        styles: Vec::new(),
        margins: Vec::new(),
        lists: Vec::new(),
        links: Vec::new(),
        code: None,
        table: Vec::new(),
        gap_due: false,
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, options).for_each(|event| writer.event(event));
    writer.flush();
    writer.lines
}

/// The words of one line, without the marks around them.
pub fn unmarked(line: &str) -> String {
    let words = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
            Some(text.into_string())
        }
        _ => None,
    };
    Parser::new_ext(line, Options::ENABLE_STRIKETHROUGH).filter_map(words).collect()
}

impl Writer<'_> {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if let Some((_, code)) = &mut self.code => code.push_str(&text),
            Event::Code(text) => self.push(&text, Role::Code),
            Event::Html(text) => {
                self.push(text.trim_end(), Role::Text);
                self.flush();
            }
            Event::Text(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.push(&text, Role::Text),
            Event::SoftBreak | Event::HardBreak => self.flush(),
            Event::TaskListMarker(done) => self.push(if done { "[x] " } else { "[ ] " }, Role::Muted),
            Event::Rule => {
                self.emit(self.painter.span("─".repeat(self.room()), Role::Border).into());
                self.gap_due = true;
            }
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } | Tag::TableHead => self.styles.push(self.painter.style(Role::Heading)),
            Tag::Emphasis => self.styles.push(Style::new().italic()),
            Tag::Strong => self.styles.push(Style::new().bold()),
            Tag::Strikethrough => self.styles.push(Style::new().crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.styles.push(self.painter.style(Role::Link));
                self.links.push(dest_url.into_string());
            }
            Tag::BlockQuote(_) => {
                self.flush();
                self.take_gap();
                self.margins.push(Margin { first: None, rest: self.painter.muted("│ ") });
            }
            Tag::List(first) => {
                self.flush();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, next.saturating_add(1)));
                let bullet = self
                    .painter
                    .span(number.map_or("• ".to_owned(), |number| format!("{number}. ")), Role::Muted);
                self.margins
                    .push(Margin { rest: Span::raw(" ".repeat(bullet.width())), first: Some(bullet) });
            }
            Tag::CodeBlock(kind) => {
                self.flush();
                let language = match (kind, self.progress) {
                    (CodeBlockKind::Fenced(info), Progress::Finished) => {
                        info.split([' ', ',']).next().unwrap_or_default().to_owned()
                    }
                    _ => String::new(),
                };
                self.code = Some((language, String::new()));
            }
            Tag::Table(_) => self.table = vec![Vec::new()],
            Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::TableHead => {
                self.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                // The address is always in sight, so that a label cannot disguise it.
                let label = self.inline.last().map(|span| span.content.to_string());
                if let Some(address) = self.links.pop().filter(|address| label.as_ref() != Some(address)) {
                    self.push(&format!(" ({address})"), Role::Muted);
                }
            }
            TagEnd::TableCell => {
                if let Some(row) = self.table.last_mut() {
                    row.push(std::mem::take(&mut self.inline));
                }
            }
            TagEnd::TableRow => {}
            TagEnd::Item => {
                self.flush();
                self.margins.pop();
            }
            block => {
                self.flush();
                match block {
                    TagEnd::Heading(_) => drop(self.styles.pop()),
                    TagEnd::BlockQuote(_) => drop(self.margins.pop()),
                    TagEnd::List(_) => drop(self.lists.pop()),
                    TagEnd::CodeBlock => self.code_block(),
                    TagEnd::Table => self.table(),
                    _ => {}
                }
                self.gap_due = self.lists.is_empty();
            }
        }
    }

    fn push(&mut self, text: &str, role: Role) {
        let style = self
            .styles
            .iter()
            .fold(Style::new(), |all, style| all.patch(*style))
            .patch(self.painter.style(role));
        self.inline.push(self.painter.span(text, role).style(style));
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().map(|margin| margin.rest.width()).sum()).max(8)
    }

    fn flush(&mut self) {
        if !self.inline.is_empty() {
            for line in wrap(&std::mem::take(&mut self.inline), self.room(), Breaks::Words) {
                self.emit(line);
            }
        }
    }

    fn take_gap(&mut self) {
        if std::mem::take(&mut self.gap_due) {
            self.lines.push(self.margins.iter().take(self.width).map(|margin| margin.rest.clone()).collect());
        }
    }

    fn emit(&mut self, line: Line<'static>) {
        self.take_gap();
        let margins = self
            .margins
            .iter_mut()
            .take(self.width)
            .map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
        self.lines.push(margins.chain(line.spans).collect());
    }

    fn code_block(&mut self) {
        let Some((language, code)) = self.code.take() else { return };
        self.take_gap();
        self.margins.push(Margin { first: None, rest: Span::raw("  ") });
        for spans in self.painter.code(&code, &language, Role::Code) {
            for line in wrap(&spans, self.room(), Breaks::Anywhere) {
                self.emit(line);
            }
        }
        self.margins.pop();
    }

    /// The widest columns give way, and their cells wrap.
    fn table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let widest = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.iter().map(Span::width).sum()).max()
        };
        let natural: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).filter_map(widest).collect();
        let room = self.room().saturating_sub(3 * natural.len().saturating_sub(1));
        let cap = (4..=room)
            .rev()
            .find(|&cap| natural.iter().map(|&width| width.min(cap)).sum::<usize>() <= room)
            .unwrap_or(4);
        let widths: Vec<_> = natural.iter().map(|&width| width.clamp(1, cap)).collect();

        for (number, row) in rows.iter().enumerate() {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| wrap(cell, width, Breaks::Words)).collect();
            for index in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut spans = Vec::new();
                for (cell, width) in cells.iter().zip(&widths) {
                    let part = cell.get(index).cloned().unwrap_or_default();
                    let padding = Span::raw(" ".repeat(width.saturating_sub(part.width())));
                    spans.extend(
                        part.spans.into_iter().chain([padding, self.painter.span(" │ ", Role::Border)]),
                    );
                }
                spans.pop();
                self.emit(spans.into());
            }
            if number == 0 {
                let rule: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                self.emit(self.painter.span(rule.join("─┼─"), Role::Border).into());
            }
        }
    }
}

#[test]
fn every_kind_of_block_keeps_its_shape() {
    let source = "# Title\nSome **bold** text that wraps, and [a link](http://x.test).\nVec<String> \x1b[2J\n\n\
        1. one\n   - nested item that is long enough to wrap\n2. [x] two\n\n> quoted\n\n```rust\nfn main() {}\n```\n\n\
        | File | What changed |\n|---|---|\n| 登录.rs | the token no longer expires |\n\n---\nend";
    let lines = lines(source, &super::plain_painter(), 30, Progress::Finished);
    insta::assert_snapshot!(
        lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    );
}

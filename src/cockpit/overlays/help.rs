//! The help: every command with its keys, from the one table.

use crossterm::event::KeyEvent;
use ratatui::{layout::Rect, text::Line};

use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, Spot, commands, inside},
        widgets::{Field, Lines, Painter, Scroll, WHEEL, filtered_title, indent, spread},
    },
    config::{
        keys::{Command, Scope, Section},
        theme::Role,
    },
    model::text,
};

/// The room for a command's keys.
const KEYS: usize = 18;
const LEAST_COLUMN: usize = 62;
const LINE_HELP: &str = "Takes the commands of the command line, such as `send . run the tests` or `task list --all`, \
    where `.` is the selected session. It also takes the name of anything that has a key.";

pub struct Help {
    /// The scopes whose keys come first, in this order.
    first: Vec<Scope>,
    filter: Field,
    /// Keys go to the filter.
    is_typing: bool,
    scroll: Scroll,
}

impl Help {
    pub fn new(mut first: Vec<Scope>) -> Self {
        first.retain(|scope| *scope != Scope::Anywhere);
        Self { first, filter: Field::one_line(""), is_typing: false, scroll: Scroll::default() }
    }

    /// Whether `text` has each word of the filter.
    fn admits(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.filter.text().to_lowercase().split_whitespace().all(|word| text.contains(word))
    }

    fn lines(&self, cx: &Context, width: usize) -> Lines {
        let painter = &cx.painter;
        let columns = (width / LEAST_COLUMN).max(1);
        let mut sections = cx.settings.keymap.reference();
        sections.sort_by_key(|section| {
            let scope = section.commands.first().map(|(command, _)| command.scope());
            self.first.iter().take_while(|first| Some(**first) != scope).count()
        });
        let mut lines = Vec::new();
        for Section { title, commands } in sections {
            // What follows a semicolon is a remark, and not about each of its commands.
            let place = title.split(';').next().unwrap_or_default();
            let entries: Vec<_> = commands
                .iter()
                .map(|(command, keys)| {
                    (command, if keys.is_empty() { cx.key(*command) } else { keys.join(" ") })
                })
                .filter(|(command, keys)| {
                    self.admits(&format!("{place} {keys} {command} {}", command.description()))
                })
                .map(|(command, keys)| entry(keys, command.description(), painter, width / columns))
                .collect();
            if !entries.is_empty() {
                lines.extend(painter.prose(title, Role::Heading, width));
                lines.extend(side_by_side(&entries, columns, width / columns));
                lines.push(Line::default());
            }
        }
        let title = format!("The {} line", cx.key(Command::Line));
        if self.admits(&format!("{title} {LINE_HELP}")) {
            lines.push(painter.span(title, Role::Heading).into());
            lines.extend(indent(painter.prose(LINE_HELP, Role::Text, width.saturating_sub(4)), 2));
        }
        if lines.is_empty() {
            let text = format!("None matches. {} clears the filter.", cx.key(Command::Back));
            return painter.prose(&text, Role::Muted, width);
        }
        lines
    }
}

impl Overlay for Help {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let command = cx.bound(if self.is_typing { Scope::Text } else { Scope::Transcript }, key);
        match command {
            Some(Command::Send) => self.is_typing = false,
            Some(Command::Leave | Command::Back) if self.is_typing || !self.filter.is_empty() => {
                self.filter.set_text("");
                (self.is_typing, self.scroll) = (false, Scroll::default());
            }
            _ if self.is_typing => {
                self.filter.press(key, command);
                self.scroll = Scroll::default();
            }
            Some(Command::Filter) => self.is_typing = true,
            Some(Command::Back | Command::Quit | Command::Help) => return Flow::Close,
            Some(other) => drop(self.scroll.go(other)),
            None => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.is_typing.then_some(&mut self.filter)
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.scroll.by(notches * WHEEL);
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let block = canvas.panel(filtered_title("Keys", &self.filter.text(), canvas.painter), true);
        let inner = inside(&block, bounds);
        let lines = self.lines(canvas.cx, inner.width.into());
        let window = self.scroll.window(lines.len(), inner.height.into());
        let keys = if self.is_typing {
            commands![Leave]
        } else {
            commands![PageDown if window.end < lines.len(), Filter, Back]
        };
        canvas.cover(block, canvas.hints(&keys, inner.width.into()), bounds);
        canvas.lines(lines[window].to_vec(), inner);
        if self.is_typing {
            canvas.last_line("/", &mut self.filter, "words of what a key does, or of where");
        }
    }
}

fn entry(keys: String, description: &str, painter: &Painter, width: usize) -> Lines {
    let (keys, own_line) = if keys.len() > KEYS { (String::new(), Some(keys)) } else { (keys, None) };
    let own_line = own_line.map(|keys| painter.span(format!("  {keys}"), Role::Key).into());
    let keys = painter.span(format!("  {} ", text::fit(&keys, KEYS)), Role::Key);
    own_line.into_iter().chain(painter.marked(keys, description, Role::Text, width)).collect()
}

/// Each section has columns of its own, so that scrolling passes the sections in their order.
fn side_by_side(entries: &[Lines], columns: usize, column_width: usize) -> Lines {
    let columns = Vec::from_iter(entries.chunks(entries.len().div_ceil(columns)).map(<[Lines]>::concat));
    let across = |index| {
        let cell = |column: &Lines| {
            column.get(index).map(|line: &Line<'static>| line.spans.clone()).unwrap_or_default()
        };
        columns.iter().flat_map(|column| spread(cell(column), Vec::new(), column_width).spans).collect()
    };
    (0..columns.iter().map(Vec::len).max().unwrap_or(0)).map(across).collect()
}

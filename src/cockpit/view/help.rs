//! The help: every command with its keys, from the one table.

use ratatui::{Frame, layout::Rect, text::Line, widgets::Paragraph};

use super::{blank, frame_with, label, layers::last_line, panel};
use crate::{
    cockpit::{
        app::App,
        layer::help::Help,
        paint::{Lines, Painter, indent, spread},
    },
    config::{
        keys::{Command, Keymap, Section},
        theme::Role,
    },
    model::text,
};

/// The room for a command's keys.
const KEYS: usize = 18;
const LEAST_COLUMN: usize = 62;
const LINE_HELP: &str = "Takes the commands of the command line, such as `send . run the tests` or `task list --all`, \
    where `.` is the selected session. It also takes the name of anything that has a key.";

pub fn draw(app: &App, help: &mut Help, frame: &mut Frame, bounds: Rect, footer: Rect) {
    let painter = &app.painter;
    let mut title = vec![painter.span("Keys", Role::Heading)];
    title.extend(
        (!help.filter.is_empty())
            .then(|| painter.span(format!(" /{}", text::one_line(&help.filter.text(), 40)), Role::Accent)),
    );
    let block = panel(title, true, painter);
    let inner = block.inner(bounds).intersection(bounds);
    let width = usize::from(inner.width);
    let lines = lines(help, &app.setting.keymap, painter, width);
    let window = help.scroll.window(lines.len(), inner.height.into());
    let more = (window.end < lines.len()).then_some(Command::PageDown);
    let commands = match help.is_typing {
        true => vec![Command::Leave],
        false => more.into_iter().chain([Command::Filter, Command::Back]).collect(),
    };
    blank(frame, bounds, painter);
    frame_with(frame, block.title_bottom(label(app.hints(&commands, width).spans, painter)), bounds);
    frame.render_widget(Paragraph::new(lines[window].to_vec()), inner);
    if help.is_typing {
        last_line(frame, footer, "/", &mut help.filter, "words of what a key does, or of where", painter);
    }
}

fn lines(help: &Help, keymap: &Keymap, painter: &Painter, width: usize) -> Lines {
    let columns = (width / LEAST_COLUMN).max(1);
    let mut sections = keymap.reference();
    sections.sort_by_key(|section| {
        let scope = section.commands.first().map(|(command, _)| command.scope());
        help.first.iter().take_while(|first| Some(**first) != scope).count()
    });
    let mut lines = Vec::new();
    for Section { title, commands } in sections {
        // What follows a semicolon is a remark, and not about each of its commands.
        let place = title.split(';').next().unwrap_or_default();
        let entries: Vec<_> = commands
            .iter()
            .map(|(command, keys)| {
                (command, if keys.is_empty() { keymap.label(*command) } else { keys.join(" ") })
            })
            .filter(|(command, keys)| {
                help.admits(&format!("{place} {keys} {command} {}", command.description()))
            })
            .map(|(command, keys)| entry(keys, command.description(), painter, width / columns))
            .collect();
        if !entries.is_empty() {
            lines.extend(painter.prose(title, Role::Heading, width));
            lines.extend(side_by_side(&entries, columns, width / columns));
            lines.push(Line::default());
        }
    }
    let title = format!("The {} line", keymap.label(Command::Line));
    if help.admits(&format!("{title} {LINE_HELP}")) {
        lines.push(painter.span(title, Role::Heading).into());
        lines.extend(indent(painter.prose(LINE_HELP, Role::Text, width.saturating_sub(4)), 2));
    }
    if lines.is_empty() {
        let text = format!("None matches. {} clears the filter.", keymap.label(Command::Back));
        return painter.prose(&text, Role::Muted, width);
    }
    lines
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

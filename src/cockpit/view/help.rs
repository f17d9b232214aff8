//! The help: every command with its keys, from the one table.

use ratatui::text::Line;

use crate::{
    cockpit::paint::{Lines, Painter, indent, spread},
    config::{
        keys::{Command, Keymap, Scope, Section},
        theme::Role,
    },
    model::text,
};

const LINE_HELP: &str = "Takes the commands of the command line, such as `send . run the tests` or `task list --all`, \
    where `.` is the selected session. It also takes the name of anything that has a key.";

/// In as many columns as fit.
pub fn lines(keymap: &Keymap, panes_first: bool, painter: &Painter, width: usize) -> Lines {
    const KEYS: usize = 18;
    let columns = (width / 62).max(1);
    let column_width = width / columns;
    let mut lines = Vec::new();
    let mut sections = keymap.reference();
    let is_of_panes = |section: &Section| {
        section.commands.first().is_some_and(|(command, _)| {
            matches!(command.scope(), Scope::Terminal | Scope::Prefix | Scope::History | Scope::Team)
        })
    };
    sections.sort_by_key(|section| !(panes_first && is_of_panes(section)));
    for Section { title, commands } in sections {
        lines.push(painter.span(title, Role::Heading).into());
        for (command, keys) in commands {
            let keys = if keys.is_empty() { keymap.label(command) } else { keys.join(" ") };
            let (keys, own_line) = if keys.len() > KEYS { (String::new(), Some(keys)) } else { (keys, None) };
            lines.extend(own_line.map(|keys| painter.span(format!("  {keys}"), Role::Key).into()));
            let keys = painter.span(format!("  {} ", text::fit(&keys, KEYS)), Role::Key);
            lines.extend(painter.marked(keys, command.description(), Role::Text, column_width));
        }
        lines.push(Line::default());
    }
    lines.push(painter.span(format!("The {} line", keymap.label(Command::Line)), Role::Heading).into());
    lines.extend(indent(painter.prose(LINE_HELP, Role::Text, column_width.saturating_sub(4)), 2));
    let height = lines.len().div_ceil(columns);
    let across = |index| {
        lines
            .iter()
            .skip(index)
            .step_by(height)
            .flat_map(|line: &Line<'static>| spread(line.spans.clone(), Vec::new(), column_width).spans)
            .collect()
    };
    (0..height).map(across).collect()
}

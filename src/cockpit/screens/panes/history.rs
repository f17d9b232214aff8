//! Moves through a terminal's history, and copies from it.

use super::type_into;
use crate::{
    cockpit::{context::Context, overlays::Prompt, widgets::Field},
    config::keys::Command,
    model::{Content, Copying, TerminalInput},
};

pub fn perform(cx: &mut Context, command: Command) {
    let panes = &mut cx.host_mut().panes;
    let Some(pane) = panes.focused_id().filter(|_| panes.focused_content().is_some_and(Content::is_terminal))
    else {
        return;
    };
    let step = match command {
        Command::History => Copying::Begin,
        Command::Up => Copying::Up,
        Command::Down => Copying::Down,
        Command::Left => Copying::Left,
        Command::Right => Copying::Right,
        Command::NextWord => Copying::NextWord,
        Command::PreviousWord => Copying::PreviousWord,
        Command::LineStart => Copying::LineStart,
        Command::LineEnd => Copying::LineEnd,
        Command::PageUp => Copying::HalfPages(-1),
        Command::PageDown => Copying::HalfPages(1),
        Command::Top => Copying::Top,
        Command::Bottom => Copying::Bottom,
        Command::Select | Command::SelectLines => {
            Copying::Select { whole_lines: command == Command::SelectLines }
        }
        Command::FindAgain | Command::FindBelow => {
            Copying::Find { text: panes.search.clone(), backwards: command == Command::FindAgain }
        }
        Command::Find => {
            return Prompt::new("Find above", "", Field::one_line("")).then(cx, |cx, words| {
                cx.host_mut().panes.search = words.to_owned();
                perform(cx, Command::FindAgain);
            });
        }
        Command::Take => Copying::Take,
        Command::Back | Command::Quit => Copying::End,
        _ => return,
    };
    panes.copying = (!matches!(step, Copying::Take | Copying::End)).then_some(pane);
    type_into(cx, vec![pane], vec![TerminalInput::Copying(step)]);
}

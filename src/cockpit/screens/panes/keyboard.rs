//! The prefix, and the keys and pastes that go to a terminal.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind};

use super::{history, type_into};
use crate::{
    cockpit::{
        actions::{self, panes::arrange},
        context::{Context, Deferred},
    },
    config::keys::{Command, Scope},
    model::{TerminalInput, limits},
    protocol::PaneOp,
};

#[derive(Default)]
pub struct Keyboard {
    prefix: Prefix,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Prefix {
    #[default]
    Off,
    Pressed,
    /// A key that resizes needs no new prefix.
    Resizing,
}

impl Keyboard {
    pub fn is_prefixed(&self) -> bool {
        self.prefix == Prefix::Pressed
    }

    pub fn go_on_resizing(&mut self) {
        self.prefix = Prefix::Resizing;
    }

    /// Says whether the event was one for the panes.
    pub fn take(&mut self, event: &Event, cx: &mut Context) -> bool {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => return self.press(*key, cx),
            Event::Paste(text) if cx.scope == Scope::Terminal => {
                match limits::check_prompt_size(text.len()) {
                    Ok(()) => {
                        type_into(cx, cx.host().panes.listeners(), vec![TerminalInput::Paste(text.clone())])
                    }
                    Err(_) => {
                        cx.complain(format!("Not pasted: it is over {} MiB", limits::PROMPT / limits::MIB))
                    }
                }
            }
            _ => return false,
        }
        true
    }

    fn press(&mut self, key: KeyEvent, cx: &mut Context) -> bool {
        let prefix = std::mem::take(&mut self.prefix);
        let scope = cx.scope;
        let (is_prefix, behind) = (cx.bound(Scope::Terminal, key).is_some(), cx.bound(Scope::Prefix, key));
        let resizes = matches!(
            behind,
            Some(Command::GrowLeft | Command::GrowRight | Command::GrowUp | Command::GrowDown)
        );
        let pass_on =
            |cx: &mut Context| type_into(cx, cx.host().panes.listeners(), vec![TerminalInput::Key(key)]);
        // The daemon already knows of keys that go into a terminal.
        cx.host_mut().panes.has_typed |= scope != Scope::Terminal || prefix == Prefix::Pressed;
        match (prefix, key.code) {
            (Prefix::Pressed, _) if is_prefix && scope != Scope::Terminal => return false,
            (Prefix::Pressed, _) if is_prefix => pass_on(cx),
            (Prefix::Pressed, KeyCode::Char(digit @ '1'..='9')) => {
                go_to_window(cx, digit as usize - '1' as usize)
            }
            (Prefix::Pressed, KeyCode::Esc) => {}
            (Prefix::Resizing, _) if resizes => cx.deferred.extend(behind.map(Deferred::Perform)),
            // `q` must not quit here, since tmux users press it for the panes' numbers.
            (Prefix::Pressed, _) => match behind.filter(|command| *command != Command::Quit) {
                Some(command) => cx.deferred.push_back(Deferred::Perform(command)),
                None => {
                    cx.say(format!("That key does nothing here; {} lists them.", cx.prefixed(Command::Help)))
                }
            },
            _ if is_prefix => self.prefix = Prefix::Pressed,
            _ if scope == Scope::History
                && let Some(command) = cx.bound(scope, key) =>
            {
                history::perform(cx, command)
            }
            _ if scope != Scope::Terminal => return false,
            _ => match cx.host().panes.desktop.focused().filter(|(_, pane)| !pane.running) {
                Some((pane, _)) if key.code == KeyCode::Enter => {
                    arrange(cx, PaneOp::Restart(pane, cx.environment()))
                }
                Some(_) => cx.say(format!(
                    "Its program has ended. Enter runs it again, and {} closes the pane.",
                    cx.prefixed(Command::ClosePane)
                )),
                None => {
                    pass_on(cx);
                    cx.is_unchanged = true;
                }
            },
        }
        true
    }
}

fn go_to_window(cx: &mut Context, place: usize) {
    match cx.host().panes.desktop.windows.get(place) {
        Some(window) => actions::panes::focus(cx, window.focus),
        None => cx.say(format!(
            "There is no window {}. For the views in the header, press {} first.",
            place + 1,
            cx.prefixed(Command::Leaving)
        )),
    }
}

//! The help: which keys it begins with, and its filter.

use crossterm::event::KeyEvent;

use super::{Layer, Scroll};
use crate::{
    cockpit::field::{Field, Shape, Source},
    config::keys::{Command, Keymap, Scope},
};

pub struct Help {
    /// Their keys come first, in this order.
    pub first: Vec<Scope>,
    pub filter: Field,
    /// Keys go to the filter.
    pub is_typing: bool,
    pub scroll: Scroll,
}

impl Help {
    pub fn layer(first: Vec<Scope>) -> Layer {
        let filter = Field::new(Shape::OneLine, Source::Nothing);
        Layer::Help(Box::new(Self { first, filter, is_typing: false, scroll: Scroll::default() }))
    }

    /// Says whether it stays open.
    pub fn press(&mut self, key: KeyEvent, keymap: &Keymap) -> bool {
        let command = keymap.command(if self.is_typing { Scope::Text } else { Scope::Transcript }, key);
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
            Some(Command::Back | Command::Quit | Command::Help) => return false,
            _ => self.scroll.go(command),
        }
        true
    }

    /// Whether `text` has each word of the filter.
    pub fn admits(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.filter.text().to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

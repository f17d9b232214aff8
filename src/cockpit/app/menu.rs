//! Acts on the answer that is picked in a menu.

use crossterm::event::KeyEvent;

use super::{App, context::purpose_of, saving::Afterwards};
use crate::{
    cockpit::layer::{Layer, menu::Act},
    config::keys::{Command, Key, Scope},
};

impl App {
    pub(super) fn menu_key(&mut self, key: KeyEvent) {
        let keymap = &self.setting.keymap;
        let (in_text, elsewhere) = (keymap.command(Scope::Text, key), keymap.command(Scope::Anywhere, key));
        let Some(Layer::Menu(menu)) = self.layers.last_mut() else { return };
        match (in_text, elsewhere) {
            // A conflict comes unasked, while the operator may still be typing.
            _ if menu.diff.is_some() && Key::from(key).is_text() => {}
            (Some(Command::Send), _) => self.answer_menu(),
            (Some(Command::Leave), _) => drop(self.layers.pop()),
            (_, Some(Command::Up)) => menu.step(-1),
            (_, Some(Command::Down)) => menu.step(1),
            (_, other) => menu.sheet.scroll.go(other),
        }
    }

    fn answer_menu(&mut self) {
        let Some(Layer::Menu(mut menu)) = self.layers.pop() else { return };
        match menu.answers.swap_remove(menu.chosen).1 {
            Act::Nothing => {}
            Act::Request(request) => {
                let purpose = purpose_of(&request);
                self.ask(*request, purpose);
            }
            Act::CorrectSummary(session) => self.fetch_summary(session),
            Act::SaveAndClose => self.save(Afterwards::Close),
            Act::KeepAndClose => self.keep_draft(Afterwards::Close),
            Act::Discard => self.discard(),
            Act::Overwrite(theirs) => self.overwrite(&theirs),
            Act::TakeTheirs(theirs) => self.take_theirs(&theirs, "This is the file's text."),
        }
    }
}

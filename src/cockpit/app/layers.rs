//! The keys of the topmost layer, and how its request stands.

use crossterm::event::{KeyCode, KeyEvent};
use strum::VariantArray;

use super::{App, View, commands::PAGE, replies::Purpose};
use crate::{
    cockpit::{
        editor::find::Seek,
        field::{Pressed, Source},
        layer::{Intent, Layer, Progress, line},
    },
    config::keys::{Command, Scope},
    model::Reach,
    protocol::Request,
};

impl App {
    pub(super) fn layer_key(&mut self, key: KeyEvent) {
        let keymap = &self.setting.keymap;
        let (in_text, elsewhere) = (keymap.command(Scope::Text, key), keymap.command(Scope::Transcript, key));
        let Some(layer) = self.layers.last_mut() else { return };
        if let Layer::Dialog(dialog) = layer
            && in_text == Some(Command::Leave)
            && matches!(dialog.progress, Progress::Editing)
            && dialog.has_unsaved_file()
        {
            return dialog.progress = Progress::Refused(format!(
                "Not saved. Press {} again to discard your changes.",
                keymap.label(Command::Leave)
            ));
        }
        match layer.progress() {
            Some(Progress::Awaiting(_)) if in_text != Some(Command::Leave) => return,
            Some(progress) => *progress = Progress::Editing,
            None => {}
        }
        if let Layer::Dialog(dialog) = layer
            && let Intent::Add(addition) = &mut dialog.intent
            && addition.press(key, in_text)
        {
            return;
        }
        let command = match layer {
            Layer::Form(form) => form.press(key, in_text),
            Layer::Dialog(dialog) if dialog.intent.is_file() && in_text == Some(Command::Steer) => {
                Some(Command::Send)
            }
            Layer::Dialog(dialog) if dialog.intent.is_file() && in_text == Some(Command::Send) => {
                dialog.field.press(key, Some(Command::Newline));
                None
            }
            Layer::Dialog(dialog) => match dialog.field.press(key, in_text) {
                Pressed::Command(command) => Some(command),
                _ => None,
            },
            Layer::Search(search) => match search.field.press(key, in_text) {
                Pressed::Command(Command::Send) => return self.go_to_hit(),
                Pressed::Command(command) => Some(command),
                Pressed::Edge(by) => return search.step(by),
                Pressed::Page(by) => return search.step(by * PAGE),
                Pressed::Handled => None,
            },
            Layer::Confirm(confirm) => {
                confirm.scroll.go(elsewhere);
                return self.confirm_key(key, in_text);
            }
            Layer::Reader(_) => return self.reader_key(elsewhere),
            Layer::Help(help) => {
                let stays = help.press(key, keymap);
                return drop(self.layers.pop_if(|_| !stays));
            }
            Layer::Menu(_) => return self.menu_key(key),
            Layer::Editor(_) => return self.editor_key(key),
            Layer::Versions(_) => {
                return self.versions_key(in_text.filter(|command| *command == Command::Send).or(elsewhere));
            }
            Layer::Inspector(_) => return self.inspector_key(elsewhere),
        };
        self.layer_edited();
        match command {
            Some(Command::Send) => self.submit_layer(),
            Some(Command::Leave) => self.leave_layer(),
            Some(Command::Attach) if matches!(self.layers.last(), Some(Layer::Form(_))) => self.open_attach(),
            Some(Command::Complete)
                if let Some(Layer::Dialog(dialog)) = self.layers.last_mut()
                    && let Intent::Always(_, reach) = &mut dialog.intent =>
            {
                *reach = Reach::VARIANTS[(*reach as usize + 1) % Reach::VARIANTS.len()];
            }
            Some(Command::Complete) if let Some(field) = self.field() => field.open_menu(),
            _ => {}
        }
    }

    /// Brings up to date whatever depends on a layer's text.
    pub(super) fn layer_edited(&mut self) {
        self.follow_form();
        let scope = self.scope();
        let folder = match self.layers.last() {
            Some(Layer::Form(form)) => Some(self.surroundings().path(form.folder.text().trim().as_ref())),
            _ => None,
        };
        match self.layers.last_mut() {
            Some(Layer::Form(form)) => {
                if let Some(folder) = folder {
                    form.aim(folder);
                }
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Line => {
                let source = Source::Words(line::words_after(&dialog.field.text(), scope, &self.host.board));
                if dialog.field.source != source {
                    dialog.field.source = source;
                    dialog.field.refresh();
                }
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Filter => {
                let filter = dialog.field.text();
                self.set_filter(&filter);
                self.step_in(View::Sessions, 0);
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Recall => {
                self.memory.query = dialog.field.text().trim().to_owned()
            }
            Some(Layer::Editor(editor)) if let Some(field) = &editor.find.field => {
                editor.find.wanted = field.text();
                editor.seek(Seek::FromHere);
            }
            _ => {}
        }
    }

    fn leave_layer(&mut self) {
        match self.layers.pop() {
            Some(Layer::Form(form)) => {
                self.turn_to(form.opened_on);
                self.set_aside = (!form.task.is_empty()).then_some((form.task, form.images));
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Filter => self.set_filter(""),
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Recall => {
                self.memory.open(self.memory.tab)
            }
            _ => {}
        }
    }

    fn confirm_key(&mut self, key: KeyEvent, command: Option<Command>) {
        let answers = matches!(key.code, KeyCode::Char('y' | 'n')) && key.modifiers.is_empty();
        let Some(Layer::Confirm(confirm)) =
            self.layers.pop_if(|_| answers || command == Some(Command::Leave))
        else {
            return;
        };
        match key.code {
            KeyCode::Char('y') => self.await_in_layer(confirm.yes.1, Purpose::Layer),
            KeyCode::Char('n') => {
                if let Some(request) = confirm.no.1 {
                    self.await_in_layer(request, Purpose::Layer);
                }
            }
            _ => {}
        }
    }

    fn reader_key(&mut self, command: Option<Command>) {
        let Some(Layer::Reader(reader)) = self.layers.last_mut() else { return };
        reader.scroll.go(command);
        match command {
            Some(Command::Copy) => {
                let text = reader.text.clone();
                self.copy(text);
            }
            Some(Command::Back | Command::Quit | Command::Help | Command::Raw) => drop(self.layers.pop()),
            _ => {}
        }
    }

    pub(super) fn await_in_layer(&mut self, request: Request, purpose: Purpose) {
        let is_proposal = matches!(request, Request::Changes(_) | Request::Clean(_));
        let id = self
            .ask(request.clone(), if is_proposal { Purpose::Proposal(Box::new(request)) } else { purpose });
        self.set_progress(Progress::Awaiting(id));
    }

    pub(super) fn set_progress(&mut self, now: Progress) {
        if let Some(progress) = self.layers.last_mut().and_then(Layer::progress) {
            *progress = now;
        }
    }

    fn submit_layer(&mut self) {
        let submitted = match self.layers.last() {
            Some(Layer::Form(form)) => {
                self.await_in_layer(self.inspection(form.cwd().to_owned()), Purpose::Start);
                Ok(())
            }
            Some(Layer::Dialog(dialog)) => self.submit_dialog(dialog.intent.clone(), dialog.field.answer()),
            _ => Ok(()),
        };
        submitted.unwrap_or_else(|error| self.set_progress(Progress::Refused(format!("{error:#}"))));
    }
}

//! Writing a message: the composer's keys, sending, drafts and images.

use std::path::Path;

use crossterm::event::KeyEvent;

use super::{App, Focus, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Pressed, Shape, Source},
        layer::{Dialog, Intent, Layer},
        link::HostId,
        transcript::Motion,
    },
    config::{expand_home, keys::Command},
    model::{SessionId, SessionRef, limits},
    protocol::{CompletionKind, Request, SessionOp, Target},
};

impl App {
    pub(super) fn write_to(&mut self, session: SessionId) {
        if !self.focus_session(session) {
            (self.view, self.session) = (View::Sessions, Some(session));
        }
        self.focus = Focus::Composer;
    }

    pub(super) fn composer_key(&mut self, key: KeyEvent, command: Option<Command>) {
        match self.host.composer.field.press(key, command) {
            Pressed::Edge(by) => self
                .host
                .composer
                .browse(by, self.transcript.iter().flat_map(|transcript| transcript.prompts())),
            Pressed::Command(Command::Send) => self.send(Target::Send),
            Pressed::Command(Command::Steer) => self.send(Target::Steer),
            Pressed::Command(Command::Attach) => self.open_attach(),
            Pressed::Command(Command::Clear) => self.host.composer.images.clear(),
            Pressed::Command(Command::Complete) => self.host.composer.field.open_menu(),
            Pressed::Command(Command::Leave) => {
                self.focus = if self.surface.is_narrow { Focus::Transcript } else { Focus::List };
                self.save_draft();
            }
            // Reading back while writing needs no change of focus.
            Pressed::Page(by) => self.scroll_transcript(Motion::HalfPages(by)),
            Pressed::Handled | Pressed::Command(_) => {}
        }
    }

    fn send(&mut self, target: fn(SessionRef) -> Target) {
        let Some(session) = self.session.filter(|_| !self.host.composer.field.text().trim().is_empty())
        else {
            return;
        };
        if let Err(error) = limits::check_prompt(&self.host.composer.field.text()) {
            return self.complain(error.to_string());
        }
        let draft = self.host.composer.take();
        self.host.composer.remember(&draft.text);
        self.is_warned = false;
        let request = self.submission(target(session.into()), Some(draft.text.clone()), draft.images.clone());
        self.ask(request, Purpose::Sent(session, draft));
        self.save_draft();
        self.scroll_transcript(Motion::End);
    }

    pub(super) fn save_draft(&mut self) {
        if let Some((session, text)) =
            self.host.composer.unsaved().filter(|(session, _)| self.host.board.sessions.contains_key(session))
        {
            self.store_draft(self.host.id, session, text);
        }
    }

    pub(super) fn store_draft(&mut self, host: HostId, session: SessionId, text: String) {
        self.ask_of(
            host,
            Request::Session(session.into(), SessionOp::SaveDraft(text)),
            Purpose::Draft(session),
        );
    }

    pub(super) fn open_attach(&mut self) {
        // Only a daemon completes paths, and that of a host knows none of this machine.
        let (source, whose) = match self.host.is_remote() {
            true => (Source::Nothing, " of this machine"),
            false => (Source::Whole(CompletionKind::Path, self.attaching_in().to_owned()), ""),
        };
        let intro = format!("The path of a PNG, JPEG, GIF or WebP file{whose}.");
        self.layers.push(Dialog::layer(
            "Attach an image",
            intro,
            Field::new(Shape::OneLine, source),
            Intent::Attach,
        ));
    }

    pub(super) fn attach(&mut self, typed: &str) {
        // A file that is dropped onto a terminal arrives in quotes.
        let typed = Path::new(typed.trim_matches(['\'', '"']));
        let path = self.attaching_in().join(expand_home(typed, self.setting.own.home()));
        match self.layers.last_mut() {
            Some(Layer::Form(form)) => form.images.push(path),
            _ => self.host.composer.images.push(path),
        }
    }

    fn attaching_in(&self) -> &Path {
        match self.layers.first() {
            _ if self.host.is_remote() => &self.setting.own.cwd,
            Some(Layer::Form(form)) => form.cwd(),
            _ => self.cwd(),
        }
    }
}

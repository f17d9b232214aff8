//! Routes keys, pastes and clicks: to the topmost layer, else the composer, else a command.

use crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};

use super::{App, Focus, View};
use crate::{
    cockpit::{
        layer::{Layer, form::Row},
        transcript::Motion,
        view::Hit,
    },
    config::keys::{Command, Key, Scope},
    model::{Arrangement, limits},
    protocol::PaneOp,
};

/// Lines that one notch of the wheel scrolls.
pub(super) const WHEEL: isize = 3;

impl App {
    pub(super) fn terminal_event(&mut self, event: Event) {
        match event {
            // A terminal that cannot be reached has no use for it.
            Event::Key(key) if self.host.is_offline() && self.redraws(key) => self.press(key),
            _ if self.pane_event(&event) => {}
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::FocusGained => self.terminal_has_focus = true,
            Event::FocusLost => self.terminal_has_focus = false,
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        (self.toast, self.headline) = (None, None);
        let scope = self.scope();
        match self.setting.keymap.command(scope, key) {
            command if self.redraws(key) && (command.is_none() || !self.layers.is_empty()) => {
                self.perform(Command::Redraw)
            }
            _ if !self.layers.is_empty() => self.layer_key(key),
            command if scope == Scope::Text => self.composer_key(key, command),
            Some(command) => self.perform(command),
            // Someone is typing, and has not seen the card.
            None => self.card_shown = None,
        }
    }

    /// That works while writing too, since it is also how to connect again.
    fn redraws(&self, key: KeyEvent) -> bool {
        let bound = [Scope::Anywhere, Scope::Text, Scope::Editor]
            .map(|scope| self.setting.keymap.command(scope, key));
        bound == [Some(Command::Redraw), None, None] && !Key::from(key).is_text()
    }

    fn paste(&mut self, text: &str) {
        if let Some(editor) =
            self.layers.last_mut().and_then(Layer::editor).filter(|editor| editor.find.field.is_none())
        {
            return editor.paste(text);
        }
        if let Some(Layer::Form(form)) = self
            .layers
            .last_mut()
            .filter(|layer| matches!(layer, Layer::Form(form) if form.row == Row::Agent))
        {
            form.row = Row::Task;
        }
        match (self.field(), limits::check_prompt_size(text.len())) {
            (Some(field), Ok(())) => {
                field.paste(text);
                self.layer_edited();
            }
            (Some(_), Err(error)) => self.complain(format!("Not pasted: {error}")),
            (None, _) => self.say(format!(
                "Nothing takes a paste here. Press {} to write.",
                self.setting.keymap.label(Command::Message)
            )),
        }
    }

    pub(super) fn scroll_transcript(&mut self, motion: Motion) {
        if let Some(transcript) = &mut self.transcript {
            transcript.view(&self.painter).go(motion);
        }
    }

    /// A click selects and folds. It never answers a card.
    fn mouse(&mut self, mouse: MouseEvent) {
        let hit = self.surface.hit((mouse.column, mouse.row).into());
        match mouse.kind {
            MouseEventKind::ScrollUp => self.wheel(hit, -1),
            MouseEventKind::ScrollDown => self.wheel(hit, 1),
            MouseEventKind::Down(MouseButton::Left) if self.layers.is_empty() => {
                if let Some(hit) = hit {
                    self.click(hit);
                }
            }
            MouseEventKind::Down(MouseButton::Left) | MouseEventKind::Drag(MouseButton::Left) => {
                self.point_in_layer(mouse, hit)
            }
            _ => {}
        }
    }

    fn point_in_layer(&mut self, mouse: MouseEvent, hit: Option<Hit>) {
        match (self.layers.last_mut(), hit) {
            (Some(Layer::Menu(menu)), Some(Hit::Choice(place))) => {
                menu.step(place.cast_signed() - menu.chosen.cast_signed())
            }
            (Some(Layer::Versions(versions)), Some(Hit::Choice(place))) => versions.place = place,
            (Some(Layer::Editor(editor)), _) => {
                match (editor.viewport.under(&editor.buffer, (mouse.column, mouse.row).into()), mouse.kind) {
                    (Some(at), MouseEventKind::Drag(_)) => editor.buffer.select_to(at),
                    (Some(at), _) => editor.buffer.go_to(at),
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }

    fn wheel(&mut self, hit: Option<Hit>, by: isize) {
        match (self.layers.last_mut(), hit) {
            (Some(Layer::Search(search)), _) => search.step(by),
            (Some(Layer::Reader(reader)), _) => reader.scroll.by(by * WHEEL),
            (Some(Layer::Help(help)), _) => help.scroll.by(by * WHEEL),
            (Some(Layer::Editor(editor)), _) => editor.scroll(by * WHEEL),
            (Some(Layer::Menu(menu)), _) => menu.sheet.scroll.by(by * WHEEL),
            (Some(Layer::Inspector(inspector)), _) => inspector.sheet.scroll.by(by * WHEEL),
            (Some(Layer::Versions(versions)), Some(Hit::Choice(_))) => versions.step(by),
            (Some(Layer::Versions(versions)), _) => versions.sheet.scroll.by(by * WHEEL),
            (None, Some(Hit::Entry(_))) => self.scroll_transcript(Motion::Lines(by * WHEEL)),
            (Some(Layer::Confirm(confirm)), _) => confirm.scroll.by(by * WHEEL),
            (None, Some(Hit::Page | Hit::Line(_))) if let Some(review) = &mut self.changes.review => {
                review.view().into_iter().for_each(|view| view.scroll(by * WHEEL))
            }
            (None, Some(Hit::Page)) => self.surface.page.by(by * WHEEL),
            (None, Some(Hit::Profile(_))) => {
                self.profiles.select(self.profiles.place().saturating_add_signed(by))
            }
            (None, Some(Hit::Card)) => self.surface.card.by(by * WHEEL),
            (
                None,
                Some(Hit::Session(_) | Hit::Approval(_) | Hit::Task(_) | Hit::Schedule(_) | Hit::Row(_)),
            ) => self.move_in_list(by),
            _ => {}
        }
    }

    fn click(&mut self, hit: Hit) {
        match hit {
            Hit::Tab(view) => self.show(view),
            Hit::Host(id) => self.choose_host(id),
            Hit::Session(session) => {
                self.select_session(session);
                self.focus = Focus::List;
            }
            Hit::Approval(approval) => self.select_approval(approval),
            Hit::Task(task) => {
                self.select_task(task);
                self.view = View::Queue;
            }
            Hit::Schedule(schedule) => {
                self.select_schedule(schedule);
                self.view = View::Schedules;
            }
            Hit::Row(place) if self.view == View::Channels => self.channels.select(place),
            Hit::Row(place) if self.view == View::Away => self.select_news(place),
            Hit::Profile(place) => {
                self.profiles.is_inside = false;
                self.profiles.select(place);
            }
            Hit::ProfileTab(place) => self.profiles.open_tab(place.cast_signed()),
            Hit::Row(place) if let Some(review) = &mut self.changes.review => {
                review.is_inside = false;
                review.select(place);
            }
            Hit::Line(row) if let Some(review) = &mut self.changes.review => {
                review.is_inside = true;
                review
                    .view()
                    .into_iter()
                    .for_each(|view| view.step(row.cast_signed() - view.cursor.cast_signed()));
            }
            Hit::MemoryTab(tab) => self.memory.open(tab),
            Hit::Row(place) if self.view == View::Memory => self.memory.select(place),
            Hit::Member(place) => self.host.panes.member = place,
            Hit::Window(pane) => self.arrange(PaneOp::Arrange(pane, Arrangement::Focus)),
            Hit::Page if self.view == View::Profiles => self.profiles.is_inside = true,
            Hit::Row(place) if self.view == View::Profiles => {
                self.profiles.is_inside = true;
                self.profiles.select_row(place);
            }
            Hit::Row(place) if self.view == View::Log => self.log.select(place),
            Hit::Row(place) => self.rules.select(place),
            Hit::Page | Hit::Line(_) | Hit::Choice(_) => {}
            Hit::Card => self.focus = Focus::Card,
            Hit::Composer => self.focus = Focus::Composer,
            Hit::Entry(seq) => {
                if let Some((transcript, seq)) = self.transcript.as_mut().zip(seq) {
                    let again = self.focus == Focus::Transcript
                        && transcript.selected().is_some_and(|entry| entry.seq() == seq);
                    transcript.select(seq);
                    if again {
                        transcript.view(&self.painter).toggle_fold();
                    }
                }
                self.focus = Focus::Transcript;
            }
        }
    }
}

//! The editor, for memory's files and entries, profiles' files, summaries and hand-overs.
//! It closes only once the daemon has the text, or the operator has given it up.

mod file;
pub mod open;

use std::path::PathBuf;

use crossterm::event::{KeyEvent, MouseEvent, MouseEventKind};
use jiff::Timestamp;
use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Line,
};

use self::file::{OpenFile, ask_about_conflict};
use super::{Menu, Versions, results};
use crate::{
    cockpit::{
        context::{
            Call, Canvas, Context, Effect, Flow, Hint, Notice, Overlay, Spot, calls, commands, split_left,
        },
        external::{ExternalCommand, editor_command},
        hosts::Pending,
        widgets::{Field, Pressed, TextEditor, WHEEL, editor::find::Seek, truncate_start, width_of},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{EntryId, Fingerprint, SessionRef, text},
    protocol::{
        FileOp, HandoverRequest, HistoryOp, MemoryOp, MemoryReply, Part, ProfileChange, ProfileOp, Reply,
        Request, Revision, SessionOp,
    },
};

const MOST_NOTE_LINES: usize = 4;

pub struct Editor {
    title: String,
    subject: Subject,
    text: TextEditor,
    /// The text that was sent, and whether the editor closes once that is stored.
    saving: Pending<(String, Flow), Reply>,
    /// The save of a subject that `is_final`.
    submitted: Pending,
    /// The last key was one that leaves, and has warned of unsaved text.
    is_warned: bool,
}

enum Subject {
    MemoryFile(OpenFile),
    Entry(EntryId),
    Summary(SessionRef),
    ProfileFile { part: Part, version: u32, cwd: PathBuf },
    Handover(HandoverRequest),
}

impl Subject {
    /// Whether the subject can be saved only once. The text then takes no key while the save is on its way.
    fn is_final(&self) -> bool {
        matches!(self, Self::ProfileFile { .. } | Self::Handover(_))
    }
}

impl Editor {
    fn save(&mut self, afterwards: Flow, cx: &mut Context) {
        if self.saving.is_waiting() {
            return self.text.tell(Role::Attention, "The last save is still on its way.");
        }
        self.text.tell(Role::Muted, "Saving…");
        let text = self.text.buffer.text().to_owned();
        let request = match &self.subject {
            Subject::MemoryFile(open) => open.file.request(cx, FileOp::Save(open.unsaved(&self.text))),
            Subject::Entry(id) => {
                let base = Some(Fingerprint::of(&self.text.stored));
                calls::memory(
                    cx,
                    MemoryOp::Amend(*id, Revision { base, text: Some(text.clone()), ..Revision::default() }),
                    None,
                )
            }
            Subject::Summary(session) => {
                Request::Session(session.clone(), SessionOp::CorrectHandover(text.clone(), cx.environment()))
            }
            Subject::ProfileFile { part, version, cwd } => {
                let change =
                    ProfileChange::Save { part: part.clone(), version: Some(*version), text: text.clone() };
                calls::profile(cx, cwd, ProfileOp::Change(change))
            }
            Subject::Handover(request) => Request::Past(HistoryOp::HandOver(
                HandoverRequest { handover: Some(text.clone()), ..request.clone() }.into(),
            )),
        };
        match self.subject.is_final() {
            true => self.submitted = results::run(cx, request, None),
            false => self.saving = Call::from(request).fetch(cx, (text, afterwards)),
        }
    }

    fn take_saved(&mut self, sent: String, afterwards: Flow, reply: Reply, cx: &mut Context) -> Flow {
        let text = &mut self.text;
        match (&mut self.subject, reply) {
            (_, Reply::Memory(MemoryReply::Conflict(theirs))) if theirs.text != sent => {
                ask_about_conflict(text, theirs, cx)
            }
            (
                Subject::MemoryFile(open),
                Reply::Memory(MemoryReply::Saved(now) | MemoryReply::Conflict(now)),
            ) => {
                if open.take_saved(text, &sent, &now) && afterwards == Flow::Close {
                    results::announce(cx, Reply::Memory(MemoryReply::Saved(now)), None);
                    return self.close(cx);
                }
            }
            (_, Reply::Memory(MemoryReply::Outdated(now))) => {
                let start = text::one_line(&now.text, 200);
                text.tell(
                    Role::Attention,
                    format!("Not saved; saving again overwrites what it has become: {start}"),
                );
                text.stored = now.text;
            }
            // An entry or a summary is done with once it is saved.
            (_, reply) if text.buffer.text() == sent => {
                results::announce(cx, reply, None);
                return self.close(cx);
            }
            _ => {
                text.stored = sent;
                text.tell(Role::Attention, "Saved, but for what you typed meanwhile.");
            }
        }
        Flow::Stay
    }

    fn take_refusal(&mut self, refusal: &str, cx: &Context) -> Flow {
        let note = match cx.host().is_offline() {
            true => "Not saved. Your text stays here; save it again once connected.".to_owned(),
            false => format!("Not saved: {refusal}"),
        };
        self.text.tell(Role::Error, note);
        Flow::Stay
    }

    fn close(&self, cx: &mut Context) -> Flow {
        cx.notify(Notice::EditorClosed);
        Flow::Close
    }

    fn keep_draft(&mut self, afterwards: Flow, cx: &mut Context) -> Flow {
        match &mut self.subject {
            Subject::MemoryFile(open) => open.keep_draft(&self.text, afterwards, cx),
            _ => Flow::Stay,
        }
    }

    fn file(&self) -> Option<&OpenFile> {
        if let Subject::MemoryFile(open) = &self.subject { Some(open) } else { None }
    }

    fn discard(&mut self, cx: &mut Context) -> Flow {
        if let Some(open) = self.file() {
            open.drop_draft(cx);
        }
        self.close(cx)
    }

    fn leave(&mut self, was_warned: bool, cx: &mut Context) -> Flow {
        if self.file().is_some_and(|open| open.is_peeking(&self.text)) {
            return self.keep_draft(Flow::Close, cx);
        } else if !self.text.is_changed() || was_warned {
            return self.discard(cx);
        } else if self.subject.is_final() {
            self.is_warned = true;
            let note = format!("Not saved. Press {} again to discard your changes.", cx.key(Command::Leave));
            self.text.tell(Role::Error, note);
            return Flow::Stay;
        }
        let mut menu = Menu::new("Your text is not saved", "");
        menu.add("Save", |cx| cx.update(|editor: &mut Self, cx| editor.save(Flow::Close, cx)));
        if self.file().is_some() {
            let keep = |editor: &mut Self, cx: &mut Context| editor.keep_draft(Flow::Close, cx);
            menu.add("Keep it as a draft, for the next time", move |cx| cx.update(keep));
        }
        menu.add("Discard it", |cx| cx.update(Self::discard));
        cx.open(menu);
        Flow::Stay
    }

    pub fn restore(&mut self, number: u32, text: &str, cx: &mut Context) {
        let [save, undo] = [Command::Save, Command::UndoEdit].map(|command| cx.key(command));
        self.text.buffer.set_text(text);
        self.text
            .tell(Role::Attention, format!("This is version {number}. {save} saves it; {undo} goes back."));
        if let Subject::MemoryFile(open) = &mut self.subject {
            open.compare(cx);
        }
    }

    /// The operator's own editor gets a copy, so that saving is still checked against the file.
    fn hand_to_own_editor(&mut self, cx: &mut Context) {
        let name = self.file().map_or(self.title.as_ref(), |open| open.path.as_path()).file_name();
        let is_file = matches!(self.subject, Subject::MemoryFile(_) | Subject::ProfileFile { .. });
        let name = name.filter(|_| is_file).unwrap_or("text.md".as_ref()).to_owned();
        let text = self.text.buffer.text().to_owned();
        let line = self.text.buffer.line_and_column().0;
        self.keep_draft(Flow::Stay, cx);
        cx.effects.push(Effect::RunInTerminal(ExternalCommand::Editor {
            words: editor_command(&cx.settings.own.environment, line),
            name,
            text,
        }));
    }

    fn hints(&self, cx: &Context) -> Vec<Hint> {
        if self.text.find.field.is_some() {
            return vec![
                ("↓".to_owned(), "next"),
                ("↑".to_owned(), "previous"),
                (cx.key(Command::Leave), "done"),
            ];
        }
        let hint = |command: Command| match (command, &self.subject) {
            (Command::Save, Subject::Handover(_)) => (cx.key(command), "hand over"),
            (Command::Leave, subject) if subject.is_final() => (cx.key(command), "discard"),
            _ => (cx.key(command), command.hint()),
        };
        let all = commands![Save, FindText, OwnEditor, Versions if self.file().is_some(), UndoEdit, RedoEdit, Leave];
        all.into_iter().map(hint).collect()
    }
}

impl Overlay for Editor {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let own = cx.bound(Scope::Editor, key);
        let in_text = cx.bound(Scope::Text, key);
        let text = &mut self.text;
        if self.submitted.is_waiting() {
            return if in_text == Some(Command::Leave) { Flow::Close } else { Flow::Stay };
        }
        let was_warned = std::mem::take(&mut self.is_warned);
        (text.note, text.find.position) = (None, None);
        match own {
            Some(Command::Save) => self.save(Flow::Stay, cx),
            Some(Command::UndoEdit) => text.buffer.undo(),
            Some(Command::RedoEdit) => text.buffer.redo(),
            Some(Command::FindText) if text.find.field.is_none() => {
                text.find.field = Some(Field::one_line(""))
            }
            Some(Command::FindText | Command::NextMatch) => text.seek(Seek::Next),
            Some(Command::PreviousMatch) => text.seek(Seek::Previous),
            Some(Command::OwnEditor) => self.hand_to_own_editor(cx),
            Some(Command::Versions) if let Subject::MemoryFile(open) = &self.subject => {
                cx.open(Versions::over_editor(open.file.clone()))
            }
            Some(_) => {}
            None if let Some(field) = &mut text.find.field => match field.press(key, in_text) {
                Pressed::Command(Command::Leave) => text.find.field = None,
                Pressed::Command(Command::Send) | Pressed::Edge(1) => text.seek(Seek::Next),
                Pressed::Edge(_) => text.seek(Seek::Previous),
                _ => text.seek(Seek::Typed),
            },
            None if in_text == Some(Command::Leave) => return self.leave(was_warned, cx),
            None => {
                text.find.is_shown = false;
                text.press(key);
            }
        }
        Flow::Stay
    }

    fn paste(&mut self, pasted: &str) -> bool {
        self.is_warned = false;
        match &mut self.text.find.field {
            _ if self.submitted.is_waiting() => {}
            Some(field) => {
                field.paste(pasted);
                self.text.seek(Seek::Typed);
            }
            None => self.text.paste(pasted),
        }
        true
    }

    fn point(&mut self, mouse: MouseEvent, _: Option<Spot>) {
        let TextEditor { viewport, buffer, .. } = &mut self.text;
        match (viewport.under(buffer, (mouse.column, mouse.row).into()), mouse.kind) {
            (Some(at), MouseEventKind::Drag(_)) => buffer.select_to(at),
            (Some(at), _) => buffer.go_to(at),
            (None, _) => {}
        }
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.text.scroll(notches * WHEEL);
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let flow = match (self.saving.take(), self.submitted.take()) {
            (Some(((sent, afterwards), Ok(reply))), _) => self.take_saved(sent, afterwards, reply, cx),
            (Some((_, Err(refusal))), _) | (_, Some(((), Err(refusal)))) => self.take_refusal(&refusal, cx),
            (_, Some(((), Ok(())))) => Flow::Close,
            (None, None) => Flow::Stay,
        };
        let (Flow::Stay, Subject::MemoryFile(open)) = (flow, &mut self.subject) else { return flow };
        let flow = open.take_replies(&mut self.text, cx);
        if flow == Flow::Stay && !self.saving.is_waiting() && !cx.host().is_offline() {
            open.follow(&self.text, cx);
        }
        flow
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match (notice, &mut self.subject) {
            (Notice::Returned(Some(edited)), subject) if self.text.buffer.text() != edited => {
                self.text.buffer.set_text(&edited.replace("\r\n", "\n"));
                if let Subject::MemoryFile(_) | Subject::ProfileFile { .. } = subject {
                    self.save(Flow::Stay, cx);
                }
            }
            (_, Subject::MemoryFile(open)) => open.notify(&self.text, notice, cx),
            _ => {}
        }
    }

    fn due(&self, cx: &Context) -> Option<Timestamp> {
        self.file()?.due().filter(|_| !cx.host().is_offline() && !self.saving.is_waiting())
    }

    fn outlives_ids(&self) -> bool {
        !matches!(self.subject, Subject::Handover(_))
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let painter = canvas.painter;
        let width = usize::from(bounds.width.saturating_sub(4));
        let is_focused = !canvas.is_covered;
        let hints = if is_focused { canvas.keys(&self.hints(canvas.cx), width) } else { Line::default() };
        let text = &mut self.text;
        let (line, column) = text.buffer.line_and_column();
        let place = match text.find.position {
            Some((_, 0)) => painter.span("no match", Role::Attention),
            Some((place, all)) => painter.text(format!("match {place} of {all}")),
            None => painter.muted(format!("{line}:{column}")),
        };
        let state = Vec::from_iter(text.is_changed().then(|| painter.span(" · not saved", Role::Attention)));
        let title = truncate_start(&self.title, width.saturating_sub(place.width() + width_of(&state) + 4));
        let block = canvas.panel([vec![painter.span(title, Role::Heading)], state].concat(), true);
        let inner = canvas.cover(block.title_top(canvas.label(vec![place]).right_aligned()), hints, bounds);
        let mut note =
            text.note.as_ref().map_or_else(Vec::new, |(role, note)| painter.prose(note, *role, width));
        // Why a profile's file is refused can take more lines, and is all that says how to mend it.
        note.truncate(if self.subject.is_final() { usize::from(inner.height / 2) } else { MOST_NOTE_LINES });
        let [notes, find] = [note.len() as u16, text.find.field.is_some().into()].map(Constraint::Length);
        let [body, notes, find] = Layout::vertical([Constraint::Fill(1), notes, find]).areas(inner);
        canvas.lines(note, notes);
        if !body.is_empty() {
            text.draw(canvas.frame, body, painter, is_focused);
        }
        if let Some(field) = text.find.field.as_mut().filter(|_| is_focused) {
            let [sign, input] = split_left(find, 6);
            canvas.render(painter.span("Find", Role::Key), sign);
            field.draw(canvas.frame, input, painter, &text.find.wanted);
            field.show_caret(canvas.frame, input);
        }
    }
}

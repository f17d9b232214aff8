//! Gets the editor's text to the daemon: saved, or else as a draft. The editor closes only once it is there.

use std::time::Duration;

use jiff::SignedDuration;

use super::{App, memory::of_memory, replies::Purpose};
use crate::{
    cockpit::{
        editor::{DraftMark, Editor, Subject},
        layer::{
            Layer,
            menu::{Act, Menu},
        },
    },
    config::{keys::Command, theme::Role},
    model::{FileDiff, FileStatus, Fingerprint, text},
    protocol::{Document, FileOp, MemoryOp, MemoryReply, Reply, Request, Revision, SessionOp, Unsaved},
};

/// How long a change waits for others before a draft is sent.
const DRAFT_DELAY: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Afterwards {
    Stay,
    Close,
}

/// Why the editor made a request.
pub enum Errand {
    Save {
        text: String,
        afterwards: Afterwards,
    },
    Draft {
        mark: Option<DraftMark>,
        afterwards: Afterwards,
    },
    /// The file may no longer be this.
    Reload(Fingerprint),
    /// The text is to be compared with the file as it is now, and stay as it is.
    Compare,
}

impl App {
    pub(super) fn run_errand(&mut self, request: Request, errand: Errand) {
        if let Some(serial) = self.editor().map(|editor| editor.serial) {
            self.ask(request, Purpose::Editor(serial, errand));
        }
    }

    pub(super) fn save(&mut self, afterwards: Afterwards) {
        let is_saving = self.awaits(|purpose| matches!(purpose, Purpose::Editor(_, Errand::Save { .. })));
        let Some(editor) = self.layers.iter_mut().find_map(Layer::editor) else { return };
        if is_saving {
            return editor.tell(Role::Attention, "The last save is still on its way.");
        }
        editor.tell(Role::Muted, "Saving…");
        let text = editor.buffer.text().to_owned();
        let request = match &editor.subject {
            Subject::File(open) => {
                let (file, unsaved) =
                    (open.file.clone(), Unsaved { editor: open.mark, base: open.base, text: text.clone() });
                self.about_file(file, FileOp::Save(unsaved))
            }
            &Subject::Entry(id) => {
                let revision = Revision {
                    base: Some(Fingerprint::of(&editor.stored)),
                    text: Some(text.clone()),
                    ..Revision::default()
                };
                self.about_memory(MemoryOp::Amend(id, revision), None)
            }
            Subject::Summary(session) => Request::Session(
                session.clone(),
                SessionOp::CorrectHandover(text.clone(), self.host.login.environment.clone()),
            ),
        };
        self.run_errand(request, Errand::Save { text, afterwards });
    }

    /// Brings the daemon's draft up to date at once.
    pub(super) fn keep_draft(&mut self, afterwards: Afterwards) {
        let Some(editor) = self.editor().filter(|editor| !editor.is_peeking()) else { return };
        let (mark, draft) = (editor.draft_mark(), editor.draft());
        let Some(open) = editor.file_mut() else { return };
        open.due = None;
        if open.kept != mark {
            let (file, op) =
                (open.file.clone(), draft.map_or(FileOp::DropDraft(open.mark), FileOp::KeepDraft));
            self.run_errand(self.about_file(file, op), Errand::Draft { mark, afterwards });
        } else if afterwards == Afterwards::Close {
            self.close_with_draft();
        }
    }

    fn close_editor(&mut self) {
        if let Some(place) = self.layers.iter().position(|layer| matches!(layer, Layer::Editor(_))) {
            self.layers.truncate(place);
        }
        self.memory.forget();
    }

    pub(super) fn close_with_draft(&mut self) {
        self.close_editor();
        self.say("Your text is kept, and comes back when you open the file.");
    }

    pub(super) fn discard(&mut self) {
        let is_keeping = self.awaits(|purpose| matches!(purpose, Purpose::Editor(_, Errand::Draft { .. })));
        let drafted =
            self.editor().and_then(|editor| editor.file()).filter(|open| open.kept.is_some() || is_keeping);
        if let Some((file, mark)) = drafted.map(|open| (open.file.clone(), open.mark)) {
            self.ask(self.about_file(file, FileOp::DropDraft(mark)), Purpose::Quiet);
        }
        self.close_editor();
    }

    /// The daemon that answers now may never have had the draft.
    pub(super) fn doubt_draft(&mut self) {
        if let Some(open) = self.editor().filter(|editor| editor.is_changed()).and_then(Editor::file_mut) {
            (open.kept, open.due) = (None, None);
        }
    }

    fn is_on_errand(&self) -> bool {
        self.awaits(|purpose| matches!(purpose, Purpose::Editor(..)))
    }

    /// How long until a draft is to be sent.
    pub(super) fn draft_wait(&self) -> Option<Duration> {
        let due = self.layers.iter().find_map(|layer| match layer {
            Layer::Editor(editor) => editor.file()?.due,
            _ => None,
        });
        due.filter(|_| !self.host.is_offline() && !self.is_on_errand())
            .map(|due| due.duration_since(self.now).max(SignedDuration::ZERO).unsigned_abs())
    }

    pub(super) fn follow_editor(&mut self) {
        let (now, is_out) = (self.now, self.is_on_errand());
        let Some(editor) = self.editor().filter(|_| !is_out) else { return };
        let (mark, is_peeking) = (editor.draft_mark(), editor.is_peeking());
        let Some(open) = editor.file_mut() else { return };
        if is_peeking {
            return open.due = None;
        }
        open.due = (open.kept != mark).then(|| open.due.unwrap_or(now + DRAFT_DELAY));
        if open.due.is_some_and(|due| due <= now) {
            self.keep_draft(Afterwards::Stay);
        } else if mark.is_none() && !std::mem::replace(&mut open.is_fresh, true) {
            let (file, base) = (open.file.clone(), open.base);
            self.run_errand(self.about_file(file, FileOp::Open), Errand::Reload(base));
        }
    }

    pub(super) fn take_errand(&mut self, serial: u64, errand: Errand, result: Result<Reply, String>) {
        let (now, is_offline) = (self.now, self.host.is_offline());
        let Some(editor) = self.editor().filter(|editor| editor.serial == serial) else { return };
        match (errand, result) {
            (Errand::Save { .. }, Err(_)) if is_offline => {
                editor.tell(Role::Error, "Not saved. Your text stays here; save it again once connected.")
            }
            (Errand::Save { .. }, Err(refusal)) => editor.tell(Role::Error, format!("Not saved: {refusal}")),
            (Errand::Save { text, afterwards }, Ok(reply)) => self.take_saved(text, afterwards, reply),
            (Errand::Draft { .. }, Err(refusal)) => {
                editor.tell(Role::Error, format!("No draft is kept: {refusal}"));
                editor.file_mut().into_iter().for_each(|open| open.due = Some(now + 20 * DRAFT_DELAY));
            }
            (Errand::Draft { mark, afterwards }, Ok(_)) => {
                editor.file_mut().into_iter().for_each(|open| open.kept = mark);
                if afterwards == Afterwards::Close {
                    self.keep_draft(afterwards);
                }
            }
            (Errand::Compare, result) => {
                if let Ok(MemoryReply::Opened(document)) = of_memory(result) {
                    editor.stored = document.text;
                }
            }
            (Errand::Reload(base), result) => {
                if let Ok(MemoryReply::Opened(document)) = of_memory(result)
                    && editor.file().is_some_and(|open| open.base == base && base != document.fingerprint)
                    && !editor.is_changed()
                {
                    self.take_theirs(&document, "The file has changed; this is its new text.");
                }
            }
        }
    }

    fn take_saved(&mut self, sent: String, afterwards: Afterwards, reply: Reply) {
        let Some(editor) = self.editor() else { return };
        let is_as_sent = editor.buffer.text() == sent;
        match reply {
            Reply::Memory(MemoryReply::Conflict(theirs)) if theirs.text != sent => self.ask_about(theirs),
            Reply::Memory(MemoryReply::Saved(document) | MemoryReply::Conflict(document)) => {
                editor.rebase(&document);
                editor.file_mut().into_iter().for_each(|open| open.kept = None);
                if is_as_sent {
                    editor.tell(Role::Success, "Saved");
                    editor.buffer.set_text(&document.text);
                } else {
                    editor.tell(Role::Attention, "Saved, but not what you have typed since.");
                }
                if is_as_sent && afterwards == Afterwards::Close {
                    self.close_editor();
                    self.announce_memory(&MemoryReply::Saved(document));
                }
            }
            Reply::Memory(MemoryReply::Outdated(now)) => {
                let note = format!(
                    "Not saved; saving again overwrites what it has become: {}",
                    text::one_line(&now.text, 200)
                );
                editor.stored = now.text;
                editor.tell(Role::Attention, note);
            }
            // An entry or a summary is done with once it is saved.
            reply if is_as_sent => {
                self.close_editor();
                self.announce(reply, false);
            }
            _ => {
                editor.stored = sent;
                editor.tell(Role::Attention, "Saved, but for what you typed meanwhile.");
            }
        }
    }

    fn ask_about(&mut self, theirs: Document) {
        let Some(editor) = self.editor() else { return };
        editor.tell(Role::Attention, "Not saved: the file has changed.");
        let (path, mine) = (theirs.file.path.clone(), editor.buffer.text());
        let diff = FileDiff::between(path, FileStatus::Modified, &theirs.text, mine);
        let news = if theirs.file.bytes.is_some() { "has changed" } else { "was deleted" };
        let title = format!("{} {news} meanwhile", theirs.file.name);
        let answers = vec![
            ("Keep editing", Act::Nothing),
            ("Overwrite it with my text", Act::Overwrite(Box::new(theirs.clone()))),
            ("Take its text instead of mine", Act::TakeTheirs(Box::new(theirs))),
        ];
        let menu = Menu::new(title, "Nothing was saved. Overwriting would do this to it:", answers);
        self.layers.push(Menu { diff: Some(diff), ..menu }.layer());
    }

    pub(super) fn overwrite(&mut self, theirs: &Document) {
        self.editor().into_iter().for_each(|editor| editor.rebase(theirs));
        self.save(Afterwards::Stay);
    }

    pub(super) fn take_theirs(&mut self, theirs: &Document, news: &str) {
        let undo = self.setting.keymap.label(Command::UndoEdit);
        if let Some(editor) = self.editor() {
            editor.rebase(theirs);
            editor.buffer.set_text(&theirs.text);
            editor.tell(Role::Attention, format!("{news} {undo} goes back."));
        }
    }
}

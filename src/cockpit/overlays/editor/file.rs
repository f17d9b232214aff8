//! A file of memory in the editor: its draft, and changes that others make meanwhile.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::{Editor, Subject};
use crate::{
    cockpit::{
        context::{Call, Context, Flow, Notice, calls::FileRef, quietly},
        hosts::Pending,
        overlays::Menu,
        widgets::TextEditor,
    },
    config::{keys::Command, theme::Role},
    model::{FileDiff, FileStatus, Fingerprint},
    protocol::{Document, EditorMark, FileOp, Reply, Unsaved, Update},
};

/// How long a change waits for others before a draft is sent.
const DRAFT_DELAY: SignedDuration = SignedDuration::from_millis(500);

pub struct OpenFile {
    pub file: FileRef,
    pub path: PathBuf,
    /// What the file was when the editing began.
    base: Fingerprint,
    mark: EditorMark,
    /// The file was opened with a draft, which is neither saved nor given up yet.
    is_resumed: bool,
    is_stale: bool,
    /// The draft that the daemon has.
    kept: Option<DraftMark>,
    /// When that draft is to be brought up to date.
    due: Option<Timestamp>,
    /// The draft on its way, and whether the editor closes once it is there.
    keeping: Pending<(Option<DraftMark>, Flow), Reply>,
    /// A read of the file. With a base as its key, the result replaces an unchanged text; with None, it only marks
    /// what is changed.
    reading: Pending<Option<Fingerprint>, Document>,
}

/// Tells one draft from another: its base, and the revision of its buffer.
type DraftMark = (Fingerprint, u64);

impl OpenFile {
    /// A draft comes back as a change that can be undone. It keeps its own base, so that saving it
    /// does not overwrite what came after it.
    pub fn new(cx: &Context, cwd: Option<PathBuf>, document: Document) -> (Self, TextEditor) {
        let Document { file, text, fingerprint, draft } = document;
        let mut text = TextEditor::new(text);
        let mut base = fingerprint;
        if let Some(draft) = draft.as_ref().filter(|draft| draft.text != text.stored) {
            base = draft.base;
            text.buffer.set_text(&draft.text);
            let since = if base == fingerprint { "" } else { ", and the file has changed since" };
            let undo = cx.key(Command::UndoEdit);
            text.tell(Role::Attention, format!("Your unsaved text is back{since}. {undo} shows the file."));
        }
        let open = Self {
            file: FileRef { name: file.name, cwd },
            path: file.path,
            base,
            mark: draft.as_ref().map_or(EditorMark(cx.now.as_microsecond()), |draft| draft.editor),
            is_resumed: text.is_changed(),
            is_stale: false,
            kept: draft.map(|_| (base, text.buffer.revision())),
            due: None,
            keeping: Pending::default(),
            reading: Pending::default(),
        };
        (open, text)
    }

    /// Whether the operator has undone the resumed draft to look at the file. The daemon must keep the draft
    /// meanwhile.
    pub fn is_peeking(&self, text: &TextEditor) -> bool {
        self.is_resumed && text.buffer.can_redo() && !text.is_changed()
    }

    /// The draft that the daemon should have.
    fn wanted(&self, text: &TextEditor) -> Option<DraftMark> {
        text.is_changed().then(|| (self.base, text.buffer.revision()))
    }

    pub fn unsaved(&self, text: &TextEditor) -> Unsaved {
        Unsaved { editor: self.mark, base: self.base, text: text.buffer.text().to_owned() }
    }

    /// From now on, changes are changes to `document`.
    fn rebase(&mut self, text: &mut TextEditor, document: &Document) {
        text.stored.clone_from(&document.text);
        (self.base, self.is_resumed) = (document.fingerprint, false);
    }

    fn is_busy(&self) -> bool {
        self.keeping.is_waiting() || self.reading.is_waiting()
    }

    pub fn due(&self) -> Option<Timestamp> {
        self.due.filter(|_| !self.is_busy())
    }

    /// Brings the daemon's draft up to date at once. The editor closes only once that is done.
    pub fn keep_draft(&mut self, text: &TextEditor, afterwards: Flow, cx: &mut Context) -> Flow {
        let wanted = self.wanted(text);
        self.due = None;
        if self.kept != wanted && !self.is_peeking(text) {
            let op = wanted.map_or(FileOp::DropDraft(self.mark), |_| FileOp::KeepDraft(self.unsaved(text)));
            self.keeping = Call::from(self.file.request(cx, op)).fetch(cx, (wanted, afterwards));
            return Flow::Stay;
        } else if afterwards == Flow::Close {
            cx.say("Your text is kept, and comes back when you open the file.");
            cx.notify(Notice::EditorClosed);
        }
        afterwards
    }

    pub fn drop_draft(&self, cx: &mut Context) {
        if self.kept.is_some() || self.keeping.is_waiting() {
            quietly(cx, self.file.request(cx, FileOp::DropDraft(self.mark)));
        }
    }

    /// Has the text compared with the file as it is now.
    pub fn compare(&mut self, cx: &mut Context) {
        self.reading = self.file.open(cx).fetch(cx, None);
    }

    pub fn notify(&mut self, text: &TextEditor, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::Outdated | Notice::Pushed(Update::MemoryChanged { .. }) => self.is_stale = true,
            // The daemon that answers now may never have had the draft.
            Notice::Connected if text.is_changed() => (self.kept, self.due) = (None, None),
            Notice::Closing => drop(self.keep_draft(text, Flow::Stay, cx)),
            _ => {}
        }
    }

    pub fn take_replies(&mut self, text: &mut TextEditor, cx: &mut Context) -> Flow {
        match self.reading.take() {
            Some((None, Ok(now))) => text.stored = now.text,
            Some((Some(base), Ok(now)))
                if base == self.base && base != now.fingerprint && !text.is_changed() =>
            {
                self.take_theirs(text, &now, "The file has changed; this is its new text.", cx)
            }
            _ => {}
        }
        match self.keeping.take() {
            Some(((kept, afterwards), Ok(_))) => {
                self.kept = kept;
                if afterwards == Flow::Close {
                    return self.keep_draft(text, afterwards, cx);
                }
            }
            Some((_, Err(refusal))) => {
                text.tell(Role::Error, format!("No draft is kept: {refusal}"));
                self.due = Some(cx.now + 20 * DRAFT_DELAY);
            }
            None => {}
        }
        Flow::Stay
    }

    /// Sends a draft that is due, or reads a file that may have changed under an unchanged text.
    pub fn follow(&mut self, text: &TextEditor, cx: &mut Context) {
        if self.is_busy() {
            return;
        } else if self.is_peeking(text) {
            return self.due = None;
        }
        self.due = (self.kept != self.wanted(text)).then(|| self.due.unwrap_or(cx.now + DRAFT_DELAY));
        if self.due.is_some_and(|due| due <= cx.now) {
            self.keep_draft(text, Flow::Stay, cx);
        } else if !text.is_changed() && std::mem::take(&mut self.is_stale) {
            self.reading = self.file.open(cx).fetch(cx, Some(self.base));
        }
    }

    /// The file now holds `document`. Says whether that is all that was typed.
    pub fn take_saved(&mut self, text: &mut TextEditor, sent: &str, document: &Document) -> bool {
        let is_as_sent = text.buffer.text() == sent;
        self.rebase(text, document);
        self.kept = None;
        if is_as_sent {
            text.tell(Role::Success, "Saved");
            text.buffer.set_text(&document.text);
        } else {
            text.tell(Role::Attention, "Saved, but not what you have typed since.");
        }
        is_as_sent
    }

    fn take_theirs(&mut self, text: &mut TextEditor, theirs: &Document, news: &str, cx: &Context) {
        self.rebase(text, theirs);
        text.buffer.set_text(&theirs.text);
        text.tell(Role::Attention, format!("{news} {} goes back.", cx.key(Command::UndoEdit)));
    }
}

/// Asks what to do about a file that has changed since the editing began.
pub fn ask_about_conflict(text: &mut TextEditor, theirs: Document, cx: &mut Context) {
    text.tell(Role::Attention, "Not saved: the file has changed.");
    let news = if theirs.file.bytes.is_some() { "has changed" } else { "was deleted" };
    let title = format!("{} {news} meanwhile", theirs.file.name);
    let mut menu = Menu::new(title, "Nothing was saved. Overwriting would do this to it:");
    menu.diff = Some(FileDiff::between(
        theirs.file.path.clone(),
        FileStatus::Modified,
        &theirs.text,
        text.buffer.text(),
    ));
    menu.add("Keep editing", |_| {});
    for (label, overwrites) in [("Overwrite it with my text", true), ("Take its text instead of mine", false)]
    {
        let theirs = theirs.clone();
        let resolve = move |editor: &mut Editor, cx: &mut Context| match &mut editor.subject {
            Subject::MemoryFile(open) if overwrites => {
                open.rebase(&mut editor.text, &theirs);
                editor.save(Flow::Stay, cx);
            }
            Subject::MemoryFile(open) => {
                open.take_theirs(&mut editor.text, &theirs, "This is the file's text.", cx)
            }
            _ => {}
        };
        menu.add(label, |cx| cx.update(resolve));
    }
    cx.open(menu);
}

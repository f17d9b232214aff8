//! The editor for memory's files, its entries and summaries: its text, and how that stands to what is stored.

pub mod buffer;
pub mod find;
mod keys;
pub mod viewport;

use std::path::PathBuf;

use jiff::Timestamp;

use self::{buffer::Buffer, find::Find, viewport::Viewport};
use crate::{
    config::theme::Role,
    model::{EntryId, Fingerprint, SessionRef, limits},
    protocol::{Document, EditorMark, Unsaved},
};

pub struct Editor {
    /// Tells its replies from those for an editor that was closed.
    pub serial: u64,
    pub title: String,
    pub subject: Subject,
    /// The text as it is stored.
    pub stored: String,
    pub buffer: Buffer,
    pub viewport: Viewport,
    pub find: Find,
    /// Shown until the next key.
    pub note: Option<(Role, String)>,
    /// The one to which the caret keeps while it moves up and down.
    column: Option<usize>,
    cut: String,
}

pub enum Subject {
    File(OpenFile),
    Entry(EntryId),
    Summary(SessionRef),
}

/// A file, as requests name it.
#[derive(Clone, PartialEq)]
pub struct FileRef {
    pub name: String,
    pub cwd: Option<PathBuf>,
}

pub struct OpenFile {
    pub file: FileRef,
    pub path: PathBuf,
    /// What the file was when the editing began.
    pub base: Fingerprint,
    pub mark: EditorMark,
    /// It was opened with a draft, which is neither saved nor given up yet.
    pub is_resumed: bool,
    pub is_fresh: bool,
    /// The draft that the daemon has.
    pub kept: Option<DraftMark>,
    /// When that is to be brought up to date.
    pub due: Option<Timestamp>,
}

/// Tells one draft from another.
#[derive(Clone, Copy, PartialEq)]
pub struct DraftMark {
    base: Fingerprint,
    revision: u64,
}

impl Editor {
    pub fn new(serial: u64, title: String, subject: Subject, text: String) -> Self {
        Self {
            serial,
            title,
            subject,
            buffer: Buffer::new(text.clone()),
            stored: text,
            viewport: Viewport::default(),
            find: Find::default(),
            note: None,
            column: None,
            cut: String::new(),
        }
    }

    /// A draft comes back as a change that can be undone. It keeps its own base, so that saving it
    /// does not overwrite what came after it.
    pub fn of_file(
        serial: u64,
        title: String,
        cwd: Option<PathBuf>,
        document: Document,
        mark: EditorMark,
    ) -> Self {
        let Document { file, text, fingerprint, draft } = document;
        let mut buffer = Buffer::new(text.clone());
        draft.iter().for_each(|draft| buffer.set_text(&draft.text));
        let base = draft.as_ref().filter(|draft| draft.text != text).map_or(fingerprint, |draft| draft.base);
        let open = OpenFile {
            file: FileRef { name: file.name, cwd },
            path: file.path,
            base,
            mark: draft.as_ref().map_or(mark, |draft| draft.editor),
            is_resumed: buffer.text() != text,
            is_fresh: true,
            kept: draft.map(|_| DraftMark { base, revision: buffer.revision() }),
            due: None,
        };
        Self { buffer, ..Self::new(serial, title, Subject::File(open), text) }
    }

    pub fn file(&self) -> Option<&OpenFile> {
        if let Subject::File(open) = &self.subject { Some(open) } else { None }
    }

    pub fn file_mut(&mut self) -> Option<&mut OpenFile> {
        if let Subject::File(open) = &mut self.subject { Some(open) } else { None }
    }

    pub fn is_changed(&self) -> bool {
        self.buffer.text() != self.stored
    }

    /// The draft that it was opened with is undone for a look at the file, and must outlast that.
    pub fn is_peeking(&self) -> bool {
        self.file().is_some_and(|open| open.is_resumed) && self.buffer.can_redo() && !self.is_changed()
    }

    /// That of the draft which the daemon should have.
    pub fn draft_mark(&self) -> Option<DraftMark> {
        let base = self.file().filter(|_| self.is_changed())?.base;
        Some(DraftMark { base, revision: self.buffer.revision() })
    }

    pub fn draft(&self) -> Option<Unsaved> {
        self.file().filter(|_| self.is_changed()).map(|open| Unsaved {
            editor: open.mark,
            base: open.base,
            text: self.buffer.text().to_owned(),
        })
    }

    /// From now on, changes are changes to `document`.
    pub fn rebase(&mut self, document: &Document) {
        self.stored.clone_from(&document.text);
        self.file_mut()
            .into_iter()
            .for_each(|open| (open.base, open.is_resumed) = (document.fingerprint, false));
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals paste a newline as a carriage return.
        self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    fn insert(&mut self, text: &str) {
        if self.buffer.text().len() - self.buffer.selection().len() + text.len() > limits::MEMORY_FILE {
            let most = limits::MEMORY_FILE / limits::MIB;
            return self.tell(Role::Error, format!("Not pasted: the text would be over {most} MiB."));
        }
        self.buffer.insert(text);
    }

    pub fn tell(&mut self, role: Role, note: impl Into<String>) {
        self.note = Some((role, note.into()));
    }
}

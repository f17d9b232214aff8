//! Opens the editor, and acts on its keys.

use std::path::PathBuf;

use crossterm::event::KeyEvent;

use super::{App, Effect, replies::Purpose, saving::Afterwards};
use crate::{
    cockpit::{
        editor::{Editor, FileRef, Subject, find::Seek},
        field::{Field, Pressed, Shape, Source},
        guest::Guest,
        layer::{
            Layer,
            menu::{Act, Menu},
        },
    },
    config::{
        keys::{Command, Scope},
        shorten_home,
        theme::Role,
    },
    model::{Entry, SessionRef},
    protocol::{Document, EditorMark, FileOp},
};

impl App {
    /// It can lie under a question, or under its file's history.
    pub(super) fn editor(&mut self) -> Option<&mut Editor> {
        self.layers.iter_mut().find_map(Layer::editor)
    }

    pub(super) fn open_file(&mut self, file: FileRef) {
        let purpose = Purpose::Open(file.cwd.clone());
        self.ask(self.about_file(file, FileOp::Open), purpose);
    }

    /// A double press asks twice, and opens once.
    fn open(&mut self, editor: Editor) {
        if self.editor().is_none() {
            self.layers.push(Layer::Editor(Box::new(editor)));
        }
    }

    fn serial(&mut self) -> u64 {
        self.last_request += 1;
        self.last_request
    }

    pub(super) fn edit_file(&mut self, cwd: Option<PathBuf>, document: Document) {
        let (title, now) = (
            self.host.qualify(&shorten_home(&document.file.path, self.host.login.home())),
            document.fingerprint,
        );
        let mut editor =
            Editor::of_file(self.serial(), title, cwd, document, EditorMark(self.now.as_microsecond()));
        if editor.is_changed() {
            let since = match editor.file().is_some_and(|open| open.base == now) {
                true => "",
                false => ", and the file has changed since",
            };
            let undo = self.setting.keymap.label(Command::UndoEdit);
            editor.tell(Role::Attention, format!("Your unsaved text is back{since}. {undo} shows the file."));
        }
        self.open(editor);
    }

    pub(super) fn edit_entry(&mut self, entry: Entry) {
        let title = match &entry.edit {
            Some(edit) => format!("{}, for {}", entry.id, shorten_home(&edit.path, self.host.login.home())),
            None => format!("{}, {}", entry.id, entry.kind),
        };
        let editor = Editor::new(self.serial(), title, Subject::Entry(entry.id), entry.text);
        self.open(editor);
    }

    pub(super) fn edit_summary(&mut self, session: SessionRef, text: String) {
        let known = session.0.parse().ok().and_then(|id| self.host.board.sessions.get(&id));
        let title = format!("Summary for {}", known.map_or(&session.0, |known| &known.name));
        let mut editor = Editor::new(self.serial(), title, Subject::Summary(session), text);
        editor.tell(Role::Muted, "The fresh conversation begins from this. Correct it, and save to go on.");
        self.open(editor);
    }

    pub(super) fn editor_key(&mut self, key: KeyEvent) {
        let keymap = &self.setting.keymap;
        let (own, in_text) = (keymap.command(Scope::Editor, key), keymap.command(Scope::Text, key));
        let Some(editor) = self.editor() else { return };
        (editor.note, editor.find.tally) = (None, None);
        match own {
            Some(Command::Save) => self.save(Afterwards::Stay),
            Some(Command::UndoEdit) => editor.buffer.undo(),
            Some(Command::RedoEdit) => editor.buffer.redo(),
            Some(Command::FindText) if editor.find.field.is_none() => {
                editor.find.field = Some(Field::new(Shape::OneLine, Source::Nothing))
            }
            Some(Command::FindText | Command::NextMatch) => editor.seek(Seek::Next),
            Some(Command::PreviousMatch) => editor.seek(Seek::Previous),
            Some(Command::OwnEditor) => self.hand_to_own_editor(),
            Some(Command::Versions) if let Some(file) = editor.file().map(|open| open.file.clone()) => {
                self.open_versions(file)
            }
            Some(_) => {}
            None if let Some(field) = &mut editor.find.field => match field.press(key, in_text) {
                Pressed::Command(Command::Leave) => editor.find.field = None,
                Pressed::Command(Command::Send) | Pressed::Edge(1) => editor.seek(Seek::Next),
                Pressed::Edge(_) => editor.seek(Seek::Previous),
                _ => self.layer_edited(),
            },
            None if in_text == Some(Command::Leave) => self.leave_editor(),
            None => {
                editor.find.is_shown = false;
                editor.press(key);
            }
        }
    }

    fn leave_editor(&mut self) {
        let Some(editor) = self.editor() else { return };
        if editor.is_peeking() {
            return self.close_with_draft();
        } else if !editor.is_changed() {
            return self.discard();
        }
        let keep = editor.file().map(|_| ("Keep it as a draft, for the next time", Act::KeepAndClose));
        let answers = [Some(("Save", Act::SaveAndClose)), keep, Some(("Discard it", Act::Discard))];
        self.layers
            .push(Menu::new("Your text is not saved", "", answers.into_iter().flatten().collect()).layer());
    }

    /// It gets a copy, so that saving is still checked against the file, and kept as a version.
    fn hand_to_own_editor(&mut self) {
        let Some(editor) = self.editor() else { return };
        let name =
            editor.file().and_then(|open| open.path.file_name()).unwrap_or("text.md".as_ref()).to_owned();
        let (text, line) = (editor.buffer.text().to_owned(), editor.buffer.line_and_column().0);
        self.keep_draft(Afterwards::Stay);
        self.effects.push(Effect::Yield(Guest::Editor { words: self.editor_words(line), name, text }));
    }

    pub(super) fn take_edited(&mut self, text: &str) {
        let Some(editor) = self.editor().filter(|editor| editor.buffer.text() != text) else { return };
        editor.buffer.set_text(&text.replace("\r\n", "\n"));
        if editor.file().is_some() {
            self.save(Afterwards::Stay);
        }
    }
}

//! A file's history: what its keys do, and what it needs fetched.

use super::{App, memory::of_memory, replies::Purpose, saving::Errand};
use crate::{
    cockpit::{
        editor::FileRef,
        layer::{
            Confirm, Layer, Sheet,
            memory::{VersionText, Versions},
        },
    },
    config::{keys::Command, theme::Role},
    protocol::{FileOp, MemoryReply, Reply},
};

impl App {
    pub(super) fn open_versions(&mut self, file: FileRef) {
        self.layers.push(Layer::Versions(Box::new(Versions::new(file))));
    }

    pub(super) fn fetch_versions(&mut self) {
        let is_out = self.awaits(|purpose| matches!(purpose, Purpose::Versions(..)));
        let Some(Layer::Versions(versions)) = self.layers.last_mut().filter(|_| !is_out) else { return };
        let number = match versions.selected() {
            _ if !std::mem::replace(&mut versions.is_fresh, true) => None,
            Some(number) if versions.shown().is_none() => Some(number),
            _ => return,
        };
        let file = versions.file.clone();
        let request = self.about_file(file.clone(), number.map_or(FileOp::History, FileOp::Version));
        self.ask(request, Purpose::Versions(file, number));
    }

    pub(super) fn take_versions(
        &mut self,
        file: FileRef,
        number: Option<u32>,
        result: Result<Reply, String>,
    ) {
        let Some(versions) = self.layers.iter_mut().find_map(|layer| match layer {
            Layer::Versions(versions) if versions.file == file => Some(versions),
            _ => None,
        }) else {
            return;
        };
        match (number, of_memory(result)) {
            (None, Ok(MemoryReply::Versions(all))) => {
                versions.place =
                    all.iter().position(|one| Some(one.number) == versions.selected()).unwrap_or(0);
                versions.list = Some(Ok(all));
            }
            (None, other) => versions.list = Some(Err(other.err().unwrap_or_default())),
            (Some(number), result) => {
                let shown = match result {
                    Ok(MemoryReply::Version { text, diff, .. }) => Ok(VersionText { text, diff }),
                    other => Err(other.err().unwrap_or_default()),
                };
                (versions.shown, versions.sheet) = (Some((number, shown)), Sheet::default());
            }
        }
    }

    pub(super) fn versions_key(&mut self, command: Option<Command>) {
        let Some(Layer::Versions(versions)) = self.layers.last_mut() else { return };
        match command {
            Some(Command::Up) => versions.step(-1),
            Some(Command::Down) => versions.step(1),
            Some(Command::Top) => versions.step(isize::MIN),
            Some(Command::Bottom) => versions.step(isize::MAX),
            Some(Command::Back | Command::Quit) => drop(self.layers.pop()),
            Some(Command::Send) => self.restore_version(),
            other => versions.sheet.scroll.go(other),
        }
    }

    /// Over the editor it becomes the text there, so that nothing unsaved is lost.
    fn restore_version(&mut self) {
        let Some(Layer::Versions(versions)) = self.layers.last() else { return };
        let (Some(number), Some(Ok(shown))) = (versions.selected(), versions.shown()) else { return };
        let (file, text) = (versions.file.clone(), shown.text.clone());
        let [save, undo] =
            [Command::Save, Command::UndoEdit].map(|command| self.setting.keymap.label(command));
        self.layers.pop();
        match self.editor() {
            Some(editor) => {
                editor.buffer.set_text(&text);
                editor.tell(
                    Role::Attention,
                    format!("This is version {number}. {save} saves it; {undo} goes back."),
                );
                self.run_errand(self.about_file(file, FileOp::Open), Errand::Compare);
            }
            None => self.layers.push(Confirm::layer(
                format!("Restore version {number} of {}?", file.name),
                "What the file holds now stays in its history.",
                ("restore", self.about_file(file, FileOp::Restore(number))),
                "leave it",
            )),
        }
    }
}

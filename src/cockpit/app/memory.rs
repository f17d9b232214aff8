//! The Memory view: what its keys do, and what it needs fetched.

use std::path::PathBuf;

use jiff::SignedDuration;

use super::{App, View, replies::Purpose};
use crate::{
    cockpit::{
        editor::FileRef,
        field::{Field, Shape, Source},
        layer::{
            Confirm, Dialog, Intent, Layer, Reader, Scroll,
            memory::{Added, Addition},
        },
        memory::{Row, Tab},
    },
    command::report,
    config::{keys::Command, shorten_home},
    model::{Entry, EntryOrigin, EntryState, Environment, limits},
    protocol::{
        CompletionKind, FileOp, Judgement, MemoryOp, MemoryReply, MemoryRequest, NewEntry, Reply, Request,
    },
};

/// Of a file's text, beside the list.
const PREVIEWED: usize = 8 * limits::KIB;
const DOUBLE_PRESS: SignedDuration = SignedDuration::from_millis(400);

pub(super) fn of_memory(result: Result<Reply, String>) -> Result<MemoryReply, String> {
    match result? {
        Reply::Memory(reply) => Ok(reply),
        _ => Err("the daemon gave an answer that is not about memory".to_owned()),
    }
}

impl App {
    pub(super) fn about_memory(&self, op: MemoryOp, cwd: Option<PathBuf>) -> Request {
        let environment = match op {
            MemoryOp::Files | MemoryOp::File(..) | MemoryOp::Preview { .. } => {
                self.host.login.environment.clone()
            }
            _ => Environment::default(),
        };
        Request::Memory(MemoryRequest { op, cwd, environment })
    }

    pub(super) fn about_file(&self, file: FileRef, op: FileOp) -> Request {
        self.about_memory(MemoryOp::File(file.name, op), file.cwd)
    }

    fn in_project(&self, op: MemoryOp) -> Request {
        self.about_memory(op, Some(self.memory.cwd.clone()))
    }

    pub(super) fn aim_memory(&mut self) {
        self.memory.cwd =
            self.selected().map_or(&*self.host.login.cwd, |session| session.origin()).to_owned();
        self.memory.open(if self.host.proposals > 0 { Tab::Review } else { self.memory.tab });
        self.surface.page = Scroll::default();
    }

    /// Whatever shows memory is fetched again.
    pub(super) fn forget_memory(&mut self) {
        self.memory.forget();
        for layer in &mut self.layers {
            match layer {
                Layer::Versions(versions) => versions.is_fresh = false,
                Layer::Editor(editor) => editor.file_mut().into_iter().for_each(|open| open.is_fresh = false),
                _ => {}
            }
        }
    }

    pub(super) fn fetch_memory(&mut self) {
        if self.view != View::Memory || self.awaits(|purpose| matches!(purpose, Purpose::Memory(..))) {
            return;
        }
        let memory = &mut self.memory;
        let wanted = memory.wanted();
        let op =
            if !std::mem::replace(&mut memory.is_fresh, true) || memory.answered.as_ref() != Some(&wanted) {
                wanted
            } else if let Some(Row::File(file)) = memory.selected()
                && (!memory.preview_is_fresh
                    || memory.preview.as_ref().is_none_or(|(name, _)| *name != file.name))
            {
                let op = MemoryOp::File(file.name.clone(), FileOp::Open);
                memory.preview_is_fresh = true;
                op
            } else {
                return;
            };
        self.ask(self.in_project(op.clone()), Purpose::Memory(self.memory.cwd.clone(), Box::new(op)));
    }

    pub(super) fn take_memory(&mut self, cwd: PathBuf, asked: MemoryOp, result: Result<Reply, String>) {
        match (asked, of_memory(result)) {
            _ if cwd != self.memory.cwd => {}
            (MemoryOp::File(name, _), result) => {
                let start = |reply| match reply {
                    MemoryReply::Opened(file) => file.text[..file.text.floor_char_boundary(PREVIEWED)].into(),
                    _ => String::new(),
                };
                self.memory.preview = Some((name, result.map(start)));
            }
            (asked, result) => self.memory.take(asked, result),
        }
    }

    pub(super) fn search_memory(&mut self) {
        if self.memory.tab != Tab::Entries {
            self.memory.open(Tab::Entries);
        }
        let field = Field::new(Shape::OneLine, Source::Nothing).holding(&self.memory.query);
        self.layers.push(Dialog::layer("/", "", field, Intent::Recall));
    }

    pub(super) fn on_memory(&mut self, command: Command) {
        let file = |name: &str| FileRef { name: name.to_owned(), cwd: Some(self.memory.cwd.clone()) };
        match (command, self.memory.selected()) {
            (Command::NextMemoryTab, _) => self.memory.turn_tab(1),
            (Command::PreviousMemoryTab, _) => self.memory.turn_tab(-1),
            (Command::Remember, _) if self.memory.tab == Tab::Folders => {
                let paths = Source::Whole(CompletionKind::Path, self.host.login.cwd.clone());
                let intro = "Its Markdown and text files are recalled, and indexed again as they change.";
                let addition =
                    Addition { what: Added::Folder, project: self.memory.cwd.clone(), is_global: false };
                let field = Field::new(Shape::OneLine, paths);
                self.layers.push(Dialog::layer("Add a folder", intro, field, Intent::Add(addition)));
            }
            (Command::Remember, _) => self.open_entry_form(None),
            (Command::Inactive, _) => {
                self.memory.shows_inactive = !self.memory.shows_inactive;
                self.memory.open(Tab::Entries);
            }
            (Command::EditMemory, Some(Row::File(one))) => self.open_file(file(&one.name)),
            (Command::FileHistory, Some(Row::File(one))) => self.open_versions(file(&one.name)),
            (Command::Forget, Some(Row::Folder(one))) => {
                let request =
                    self.about_memory(MemoryOp::RemoveFolder(one.path.clone()), one.project.clone());
                self.layers.push(Confirm::layer(
                    "Stop recalling from this folder?",
                    format!("{}\n\nIts files stay.", shorten_home(&one.path, self.host.login.home())),
                    ("remove", request),
                    "keep",
                ));
            }
            (_, Some(row)) if let Some(entry) = row.entry() => self.on_entry(command, entry.clone()),
            _ => {}
        }
    }

    fn on_entry(&mut self, command: Command, entry: Entry) {
        let judgement = match (command, entry.state) {
            _ if entry.origin == EntryOrigin::Folder => {
                return self.say("This is a passage of a file in a knowledge folder; change that file.");
            }
            (Command::EditMemory, _) => return self.edit_entry(entry),
            (Command::Supersede, EntryState::Active) => return self.open_entry_form(Some(entry)),
            (Command::Accept, EntryState::Proposed) => Judgement::Accept,
            (Command::Reject | Command::Forget, EntryState::Proposed) => Judgement::Reject,
            (Command::Forget, EntryState::Active) => Judgement::Withdraw,
            (Command::Forget, _) => Judgement::Restore,
            _ => return,
        };
        // The next row has moved up by now, and a double press must not land on it.
        if self
            .memory
            .judged
            .replace(self.now)
            .is_some_and(|last| self.now.duration_since(last) < DOUBLE_PRESS)
        {
            return;
        }
        self.tell(self.in_project(MemoryOp::Judge(vec![entry.id], judgement)));
    }

    fn open_entry_form(&mut self, old: Option<Entry>) {
        let addition = Addition {
            what: Added::Entry {
                kind: old.as_ref().map(|old| old.kind).unwrap_or_default(),
                supersedes: old.as_ref().map(|old| old.id),
            },
            project: self.memory.cwd.clone(),
            is_global: old.as_ref().is_some_and(|old| old.project.is_none()),
        };
        let (title, text) = old.map_or(("Remember".to_owned(), String::new()), |old| {
            (format!("Supersede {}", old.id), old.text)
        });
        let field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
        self.layers.push(Dialog::layer(title, "", field, Intent::Add(addition)));
    }

    pub(super) fn adding(
        &mut self,
        Addition { what, project, is_global }: Addition,
        text: String,
    ) -> Request {
        let op = match what {
            Added::Folder => MemoryOp::AddFolder(self.surroundings().path(text.as_ref())),
            Added::Entry { kind, supersedes } => {
                if self.memory.tab != Tab::Entries || supersedes.is_none() {
                    self.memory.open(Tab::Entries);
                }
                MemoryOp::Add(NewEntry { text, kind: Some(kind), supersedes, ..NewEntry::default() })
            }
        };
        self.about_memory(op, (!is_global).then_some(project))
    }

    pub(super) fn announce_memory(&mut self, reply: &MemoryReply) {
        let mut text = report::memory::reply(reply, self.host.login.home());
        match reply {
            MemoryReply::Entry(_, done) if !done.is_empty() => return self.say(text),
            MemoryReply::Saved(_) | MemoryReply::Conflict(_) => return self.say(text),
            MemoryReply::Folders(_) if self.view == View::Memory => return self.memory.open(Tab::Folders),
            MemoryReply::Recalled(_, Some(problem)) => text = format!("{problem}\n\n{text}"),
            MemoryReply::Entries(page) if page.next.is_some() => {
                text += "\n\nThere are more; the Memory view lists them all."
            }
            _ => {}
        }
        self.layers.push(Reader::layer("Memory", text));
    }
}

//! The `:` line.

mod grammar;

use anyhow::{Context as _, Result};
use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use self::grammar::Typed;
use super::{Outcome, Progress, Reader, editor, offers, results};
use crate::{
    cockpit::{
        context::{Canvas, Context, Deferred, Effect, Flow, Overlay, call, calls, split_bottom},
        hosts::Pending,
        selection::{return_to_host, select_host},
        widgets::{Field, Pressed, Source, indent},
    },
    command::{Command as Shared, memory::MemoryVerb},
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    protocol::{HistoryOp, MemoryOp, MemoryReply, MemoryRequest, Reply, Request, SessionOp},
};

pub struct CommandLine {
    field: Field,
    /// An example above the line, when it opens with the start of a command.
    example: String,
    /// The text for which the completions were worked out.
    completed: Option<String>,
    progress: Progress,
}

pub fn open(cx: &mut Context, start: &str, example: &str) {
    let field = Field::one_line(start);
    let example = example.to_owned();
    cx.open(CommandLine { field, example, completed: None, progress: Progress::default() });
}

impl Overlay for CommandLine {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let command = cx.bound(Scope::Text, key);
        if !self.progress.admits(command) {
            return Flow::Stay;
        }
        match self.field.press(key, command) {
            Pressed::Command(Command::Send) => return self.progress.begin(run(cx, &self.field.answer())),
            Pressed::Command(Command::Leave) => return Flow::Close,
            Pressed::Command(Command::Complete) => self.field.open_menu(),
            _ => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let text = self.field.text();
        if self.completed.as_ref() != Some(&text) {
            self.field.source = Source::Words(grammar::words_after(&text, cx.scope, cx.board()));
            self.field.refresh();
            self.completed = Some(text);
        }
        self.progress.take_reply()
    }

    fn draw(&mut self, canvas: &mut Canvas, body: Rect) {
        let area = canvas.last_line(":", &mut self.field, "a command; `.` is the selected session");
        let painter = canvas.painter;
        let width = area.width.saturating_sub(2);
        let refusal = self.progress.lines(painter, width);
        let is_refused = !refusal.is_empty();
        let notes = indent([refusal, painter.prose(&self.example, Role::Muted, width.into())].concat(), 1);
        let [_, above] = split_bottom(body, notes.len());
        canvas.blank(above);
        canvas.lines(notes, above);
        if !is_refused {
            offers::menu(canvas, &self.field, if above.is_empty() { area } else { above.union(area) }, body);
        }
    }
}

fn run(cx: &mut Context, typed: &str) -> Result<Outcome> {
    if typed.is_empty() {
        return Ok(Outcome::Close);
    }
    return_to_host(cx);
    match grammar::parse(typed)? {
        Typed::Key(command) => cx.deferred.push_back(Deferred::Perform(command)),
        Typed::Theme(name) => cx.effects.push(Effect::LoadTheme(name)),
        Typed::Host(words) => cx.effects.push(Effect::Run(words)),
        Typed::Help(text) => {
            cx.open(Reader::new(&format!(":{typed}"), text));
            return Ok(Outcome::Stay);
        }
        Typed::Shared(command, host) => {
            if let Some(name) = host {
                let named = cx.hosts.named(&name)?;
                cx.recent.host = Some(cx.hosts.current).filter(|current| *current != named);
                select_host(cx, named);
            }
            return send(cx, *command, format!(":{typed}")).map(Outcome::Wait);
        }
    }
    Ok(Outcome::Close)
}

fn send(cx: &mut Context, command: Shared, title: String) -> Result<Pending> {
    let mut edits = command.edits();
    if let Shared::Memory(memory) = &command {
        grammar::check_memory(&memory.verb)?;
        edits = matches!(memory.verb, MemoryVerb::Edit { .. });
    }
    let mut request = command.request(&calls::surroundings(cx))?;
    if let Some(session) = request.session_mut().filter(|session| session.0 == ".") {
        *session = cx.target().context("no session is selected, so `.` stands for none")?.id.into();
    }
    Ok(match request {
        Request::Past(HistoryOp::HandOver(request)) if edits => editor::open::handover(cx, *request),
        Request::Session(session, SessionOp::ShowHandover) if edits => {
            editor::open::summary_of(&session).submit(cx, |cx, text| editor::open::summary(cx, session, text))
        }
        Request::Memory(MemoryRequest { op: op @ (MemoryOp::Show(_) | MemoryOp::File(..)), cwd, .. })
            if edits =>
        {
            call!(calls::memory(cx, op, cwd.clone()), Reply::Memory(reply) => reply).submit(
                cx,
                |cx, reply| match reply {
                    MemoryReply::Opened(document) => editor::open::memory_file(cx, cwd, document),
                    MemoryReply::Entry(entry, _) => editor::open::entry(cx, *entry),
                    _ => {}
                },
            )
        }
        Request::Memory(MemoryRequest { op, cwd, .. }) => {
            results::run(cx, calls::memory(cx, op, cwd), Some(title))
        }
        request => results::run(cx, request, Some(title)),
    })
}

//! What an agent was given: each layer with its size, why each part is in it, and its exact text.

use crossterm::event::KeyEvent;
use ratatui::{
    layout::Rect,
    text::{Line, Span},
};

use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, Query, Spot, call, calls, inside},
        widgets::{Lines, Painter, TextView, WHEEL, hang, indent, spread},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Block, ContextLayer, Session, SessionId, TurnId, text},
    protocol::{Injection, MemoryOp, MemoryReply, Reply, TurnRef},
};

pub struct Inspector {
    session: SessionId,
    name: String,
    /// The turn on which it was opened.
    turn: Option<TurnId>,
    /// All of the conversation is shown, and not only `turn`.
    is_whole: bool,
    given: Query<Option<TurnId>, Vec<Injection>>,
    view: TextView,
}

impl Inspector {
    pub fn new(session: &Session, turn: Option<TurnId>) -> Self {
        Self {
            session: session.id,
            name: session.name.clone(),
            turn,
            is_whole: false,
            given: Query::default(),
            view: TextView::default(),
        }
    }

    fn wanted(&self) -> Option<TurnId> {
        self.turn.filter(|_| !self.is_whole)
    }
}

impl Overlay for Inspector {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match cx.bound(Scope::Transcript, key) {
            Some(Command::Why) => (self.is_whole, self.given) = (!self.is_whole, Query::default()),
            Some(Command::Back | Command::Quit) => return Flow::Close,
            Some(other) => drop(self.view.scroll.go(other)),
            None => {}
        }
        Flow::Stay
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.view.scroll.by(notches * WHEEL);
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let has_come = self.given.fetch(cx, self.wanted(), |cx, turn| {
            let op = MemoryOp::Context { session: self.session.into(), turn: turn.map(TurnRef::Turn) };
            call!(calls::memory(cx, op, None), Reply::Memory(MemoryReply::Context(given)) => given)
        });
        if has_come {
            self.view = TextView::default();
        }
        Flow::Stay
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let (cx, painter) = (canvas.cx, canvas.painter);
        let (title, other) = match self.wanted() {
            Some(turn) => (format!("What {} was given in turn {turn}", self.name), "all that it holds"),
            None => (format!("All that the conversation of {} holds", self.name), "one turn"),
        };
        let block = canvas.titled(&title, true);
        let inner = inside(&block, bounds);
        let mut keys = Vec::from_iter(self.turn.map(|_| (cx.key(Command::Why), other)));
        let mut size = None;
        canvas.blank(bounds);
        match self.given.result() {
            None => {}
            Some(Err(refusal)) => canvas.empty(inner, "It cannot be read", refusal),
            Some(Ok(given)) if given.is_empty() => {
                let advice = match self.wanted() {
                    Some(_) => format!("Press {} for what earlier turns were given.", cx.key(Command::Why)),
                    None => format!("Memory is under {}.", cx.key(Command::Memory)),
                };
                canvas.empty(inner, "Nothing from memory", &advice);
            }
            Some(Ok(given)) => {
                size = Some(bytes(given.iter().map(|one| one.bytes).sum()));
                let paint = |width| {
                    Vec::from_iter(given.iter().map(|one| injection(one, painter, width)))
                        .join(&Line::default())
                };
                if self.view.draw(canvas.frame, inner, painter, paint) {
                    keys.push((cx.key(Command::PageDown), Command::PageDown.hint()));
                }
            }
        }
        keys.push((cx.key(Command::Back), "back"));
        let block = block.title_top(canvas.note(size, Role::Muted).right_aligned());
        canvas.render(block.title_bottom(canvas.label(canvas.keys(&keys, inner.width.into()).spans)), bounds);
    }
}

fn bytes(count: usize) -> String {
    text::plural(count, "byte")
}

fn injection(one: &Injection, painter: &Painter, width: usize) -> Lines {
    let turn = one.turn.map(|turn| format!("Turn {turn}"));
    let head = [turn, one.task.map(|task| format!("task {task}")), Some(text::moment(one.at))];
    let head = painter.muted(Vec::from_iter(head.into_iter().flatten()).join(" · "));
    let blocks = Vec::from_iter(one.blocks.iter().map(|one| block(one, painter, width)));
    [vec![head.into()], blocks.join(&Line::default())].concat()
}

fn block(block: &Block, painter: &Painter, width: usize) -> Lines {
    let name = match block.layer {
        ContextLayer::Rules => "Project rules",
        ContextLayer::Standing => "Standing context",
        ContextLayer::Recalled => "Recalled",
    };
    let sized = |left, size| spread(left, vec![painter.muted(bytes(size))], width);
    let mut lines = vec![sized(vec![painter.span(name, Role::Heading)], block.text.len())];
    for item in &block.items {
        let name = painter.span(&item.name, Role::Accent);
        let why = painter.text(&item.why);
        if name.width() + why.width() + bytes(item.bytes).len() + 3 <= width {
            lines.push(sized(vec![name, Span::raw("  "), why], item.bytes));
        } else {
            lines.push(sized(vec![name], item.bytes));
            lines.extend(indent(painter.prose(&item.why, Role::Text, width.saturating_sub(2)), 2));
        }
    }
    let rail = painter.span("│ ", Role::Border);
    lines.extend(hang(painter.prose(&block.text, Role::Text, width.saturating_sub(2)), rail.clone(), rail));
    lines
}

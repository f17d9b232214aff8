//! The search of all transcripts, which answers as it is typed.

use crossterm::event::KeyEvent;
use ratatui::{layout::Rect, text::Span};

use super::archived;
use crate::{
    cockpit::{
        context::{Canvas, Context, Deferred, Flow, Overlay, Query, Spot, View, call, row, split_top},
        widgets::{Field, PAGE, Painter, Pressed, Scroll, spread, step_clamped},
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{search, text},
    protocol::{Found, HistoryOp, Hit, Reply, Request},
};

const MOST_HITS: u32 = 100;
/// A shorter prefix matches so much that it is slow, and says little.
const SHORTEST_PREFIX: usize = 3;
const HELP: &str = "Prompts, answers, commands, their output and diffs, in all sessions. Words \"in quotes\" must follow each other.";

pub struct Search {
    field: Field,
    found: Query<String, Found>,
    chosen: usize,
    scroll: Scroll,
}

impl Search {
    fn new() -> Self {
        Self { field: Field::one_line(""), found: Query::default(), chosen: 0, scroll: Scroll::default() }
    }

    pub fn open(cx: &mut Context) {
        let search = cx.selected.search.take().unwrap_or_else(|| Box::new(Self::new()));
        cx.deferred.push_back(Deferred::Open(search));
    }

    /// A word that is still being typed counts as a prefix.
    fn words(&self) -> Option<String> {
        let typed = self.field.text();
        match typed.chars().rev().take_while(|c| c.is_alphanumeric()).count() {
            _ if search::Query::parse(&typed).0.is_empty() => None,
            SHORTEST_PREFIX.. => Some(typed + "*"),
            _ => Some(typed),
        }
    }

    fn hits(&self) -> &[Hit] {
        self.found.value().map_or(&[], |found| &found.hits)
    }

    fn step(&mut self, by: isize) {
        self.chosen = step_clamped(self.chosen, by, self.hits().len());
    }

    fn go_to_hit(&mut self, cx: &mut Context) -> Flow {
        let Some((hit, words)) = self.hits().get(self.chosen).cloned().zip(self.found.key().cloned()) else {
            return Flow::Stay;
        };
        if !cx.board().sessions.contains_key(&hit.session) {
            archived::restore(cx, hit.session, hit.name.clone());
        }
        cx.show(View::SESSIONS);
        (cx.selected.arriving, cx.selected.hit) = (Some(hit.session), Some((hit, words)));
        cx.selected.search = Some(Box::new(std::mem::replace(self, Self::new())));
        Flow::Close
    }
}

impl Overlay for Search {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match self.field.press(key, cx.bound(Scope::Text, key)) {
            Pressed::Command(Command::Send) => return self.go_to_hit(cx),
            Pressed::Command(Command::Leave) => return Flow::Close,
            Pressed::Edge(by) => self.step(by),
            Pressed::Page(by) => self.step(by * PAGE),
            Pressed::Command(_) | Pressed::Handled => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.step(notches);
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let call = |_: &Context, words: &String| {
            let op = HistoryOp::Search { query: words.clone(), session: None, limit: MOST_HITS };
            call!(Request::Past(op), Reply::Found(found) => found)
        };
        match self.words() {
            Some(words) if self.found.fetch(cx, words.clone(), call) => self.chosen = 0,
            Some(_) => {}
            None => self.found = Query::default(),
        }
        Flow::Stay
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let count = self.hits().len();
        let hints = [
            (cx.key(Command::Send), "go to it"),
            ("↑↓".to_owned(), "pick"),
            (cx.key(Command::Leave), "back"),
        ];
        let block = canvas.titled("Search", true).title_top(canvas.counter(self.chosen, count, 0));
        let inner = canvas.cover(block, canvas.keys(&hints, bounds.width.into()), bounds);
        let [top, list] = split_top(inner, 2);
        let width = usize::from(list.width);
        let window = self.scroll.window_with(self.chosen, count, (list.height / 2).into());
        canvas.input(painter.span("›", Role::Accent), &mut self.field, "words to find", row(top, 0));
        let (advice, role) = match self.found.result() {
            None => (HELP, Role::Muted),
            Some(Err(refusal)) => (refusal.as_str(), Role::Error),
            Some(Ok(_)) => (if count == 0 { "Nothing was found." } else { "" }, Role::Muted),
        };
        canvas.lines(painter.prose(advice, role, width), list);
        if let Some(behind) = self.found.value().and_then(report::history::unindexed) {
            canvas.render(painter.span(behind, Role::Attention), row(top, 1));
        }
        let query = search::Query::parse(self.found.key().map_or("", String::as_str));
        for (index, place) in window.enumerate() {
            let hit = &self.hits()[place];
            let archived = if cx.board().sessions.contains_key(&hit.session) { "" } else { " · archived" };
            let about = format!("  {} · {}{archived}", hit.agent, hit.kind.replace('_', " "));
            let head = vec![painter.span(&hit.name, Role::Heading), painter.muted(about)];
            let lines = [
                (head, vec![painter.muted(text::minute(hit.at))]),
                (marked(&hit.text, &query, painter), Vec::new()),
            ];
            for (offset, (left, right)) in lines.into_iter().enumerate() {
                canvas.row(row(list, 2 * index + offset), spread(left, right, width), place == self.chosen);
            }
        }
    }
}

fn marked(text: &str, query: &search::Query, painter: &Painter) -> Vec<Span<'static>> {
    let mut spans = vec![Span::raw("  ")];
    let mut end = 0;
    for mark in query.marks(text) {
        spans.extend([
            painter.text(&text[end..mark.start]),
            painter.span(&text[mark.clone()], Role::Attention),
        ]);
        end = mark.end;
    }
    spans.push(painter.text(&text[end..]));
    spans
}

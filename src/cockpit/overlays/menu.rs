//! A question with a few answers, picked with the arrows.

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::{Constraint, Layout, Rect};

use super::results;
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, Spot, popup_width},
        widgets::{TextView, WHEEL, paint::diff, spread, step_clamped},
    },
    config::{
        keys::{Command, Key, Scope},
        theme::Role,
    },
    model::FileDiff,
    protocol::Request,
};

pub struct Menu {
    title: String,
    text: String,
    /// The conflict that it asks about, if any, which takes the whole screen.
    pub diff: Option<FileDiff>,
    view: TextView,
    answers: Vec<(&'static str, Answer)>,
    chosen: usize,
}

type Answer = Box<dyn FnOnce(&mut Context)>;

impl Menu {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            text: text.into(),
            diff: None,
            view: TextView::default(),
            answers: Vec::new(),
            chosen: 0,
        }
    }

    /// The first answer is chosen to begin with.
    pub fn add(&mut self, label: &'static str, answer: impl FnOnce(&mut Context) + 'static) {
        self.answers.push((label, Box::new(answer)));
    }

    pub fn add_request(&mut self, label: &'static str, request: Request) {
        self.add(label, |cx| results::tell(cx, request));
    }
}

impl Overlay for Menu {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match (cx.bound(Scope::Text, key), cx.bound(Scope::Anywhere, key)) {
            // A conflict comes unasked, while the operator may still be typing.
            _ if self.diff.is_some() && Key::from(key).is_text() => {}
            (Some(Command::Send), _) => {
                self.answers.swap_remove(self.chosen).1(cx);
                return Flow::Close;
            }
            (Some(Command::Leave), _) => return Flow::Close,
            (_, Some(Command::Up)) => self.chosen = self.chosen.saturating_sub(1),
            (_, Some(Command::Down)) => self.chosen = step_clamped(self.chosen, 1, self.answers.len()),
            (_, Some(other)) => drop(self.view.scroll.go(other)),
            (_, None) => {}
        }
        Flow::Stay
    }

    fn point(&mut self, _: MouseEvent, spot: Option<Spot>) {
        if let Some(Spot::Row(place)) = spot {
            self.chosen = step_clamped(place, 0, self.answers.len());
        }
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.view.scroll.by(notches * WHEEL);
    }

    fn shows_below(&self) -> bool {
        true
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let count = self.answers.len();
        let width = usize::from(if self.diff.is_some() {
            bounds.width.saturating_sub(4)
        } else {
            popup_width(bounds)
        });
        let text = painter.prose(&self.text, Role::Text, width);
        let mut keys = vec![("↑↓".to_owned(), "pick"), (cx.key(Command::Send), "confirm")];
        keys.extend(self.diff.as_ref().map(|_| (cx.key(Command::PageDown), "scroll")));
        keys.push((cx.key(Command::Leave), "cancel"));
        let hints = canvas.keys(&keys, width);
        let gap = usize::from(!text.is_empty());
        let inner = match self.diff {
            Some(_) => canvas.cover(canvas.titled(&self.title, true), hints, bounds),
            None => canvas.popup(bounds, &self.title, hints, text.len() + gap + count),
        };
        let [above, below] = [text.len(), count].map(|rows| Constraint::Length(rows as u16));
        let [top, middle, _, list] =
            Layout::vertical([above, Constraint::Fill(1), Constraint::Max(gap as u16), below]).areas(inner);
        canvas.lines(text, top);
        if let Some(conflict) = &self.diff {
            self.view.draw(canvas.frame, middle, painter, |width| diff::page(conflict, painter, width));
        }
        canvas.list(list, 0..count, Some(self.chosen), &self.answers, |place, (label, _)| {
            (spread(vec![painter.text(label)], Vec::new(), width), Spot::Row(place))
        });
    }
}

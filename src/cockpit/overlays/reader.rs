//! Shows a long text.

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, Spot, commands, inside},
        widgets::{Painter, TextView, WHEEL},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::text,
};

pub struct Reader {
    title: String,
    text: String,
    /// Every space of the text counts.
    is_verbatim: bool,
    view: TextView,
}

impl Reader {
    pub fn new(title: &str, text: String) -> Self {
        Self { title: title.to_owned(), text, is_verbatim: false, view: TextView::default() }
    }

    pub fn verbatim(title: &str, text: String) -> Self {
        Self { is_verbatim: true, ..Self::new(title, text) }
    }
}

impl Overlay for Reader {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match cx.bound(Scope::Transcript, key) {
            Some(Command::Copy) => cx.copy(&self.text),
            Some(Command::Back | Command::Quit | Command::Help | Command::Raw) => return Flow::Close,
            Some(other) => drop(self.view.scroll.go(other)),
            None => {}
        }
        Flow::Stay
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.view.scroll.by(notches * WHEEL);
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let painter = canvas.painter;
        let width = usize::from(bounds.width.saturating_sub(4));
        let block = canvas.titled(&text::one_line(&self.title, width), true);
        let paint = if self.is_verbatim { Painter::verbatim } else { Painter::tabular };
        canvas.blank(bounds);
        let inner = inside(&block, bounds);
        let has_more = self
            .view
            .draw(canvas.frame, inner, painter, |width| paint(painter, &self.text, Role::Text, width));
        let hints = canvas.hints(&commands![PageDown if has_more, Copy, Back], width);
        canvas.render(block.title_bottom(canvas.label(hints.spans)), bounds);
    }
}

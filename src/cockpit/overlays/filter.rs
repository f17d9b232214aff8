//! A field on the last line that narrows a list as it is typed.

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay},
        widgets::{Field, Pressed},
    },
    config::keys::{Command, Scope},
};

pub struct Filter {
    field: Field,
    placeholder: &'static str,
    /// The text that `apply` was last given.
    applied: String,
    apply: fn(&mut Context, String),
}

impl Filter {
    pub fn new(text: &str, placeholder: &'static str, apply: fn(&mut Context, String)) -> Self {
        Self { field: Field::one_line(text), placeholder, applied: text.to_owned(), apply }
    }
}

impl Overlay for Filter {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match self.field.press(key, cx.bound(Scope::Text, key)) {
            Pressed::Command(Command::Send) => {}
            Pressed::Command(Command::Leave) => (self.apply)(cx, String::new()),
            _ => return Flow::Stay,
        }
        Flow::Close
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        if self.applied != self.field.answer() {
            self.applied = self.field.answer();
            (self.apply)(cx, self.applied.clone());
        }
        Flow::Stay
    }

    fn draw(&mut self, canvas: &mut Canvas, _: Rect) {
        canvas.last_line("/", &mut self.field, self.placeholder);
    }
}

//! Asks for one text, or for a pick among offers.

use std::{cell::Cell, rc::Rc};

use anyhow::{Result, ensure};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Line,
};

use super::{Outcome, Progress, offers, results};
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Focus, Overlay, popup_width},
        widgets::{Breaks, Field, Lines, Painter, Pressed, spread, step_wrapping, wrap},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    protocol::Request,
};

type Submit = Box<dyn FnMut(&mut Context, &str) -> Result<Outcome>>;
type Cancel = Box<dyn FnOnce(&mut Context)>;

pub struct Prompt {
    pub title: String,
    intro: String,
    pub field: Field,
    may_be_empty: bool,
    options: Vec<Radio>,
    submit: Submit,
    cancel: Option<Cancel>,
    progress: Progress,
}

/// Radio buttons below the field, through which one key cycles.
pub struct Radio {
    /// Shift-Tab cycles it. Otherwise the key that completes does.
    pub uses_shift_tab: bool,
    pub hint: &'static str,
    pub labels: Vec<String>,
    pub is_stacked: bool,
    pub chosen: Rc<Cell<usize>>,
}

impl Radio {
    fn lines(&self, painter: &Painter, width: usize) -> Lines {
        let gap = if self.is_stacked { "" } else { "  " };
        let spans = self.labels.iter().enumerate().map(|(place, label)| match place == self.chosen.get() {
            true => painter.span(format!("◉ {label}{gap}"), Role::Key),
            false => painter.muted(format!("○ {label}{gap}")),
        });
        match self.is_stacked {
            true => spans.map(|span| spread(vec![span], Vec::new(), width)).collect(),
            false => wrap(&Vec::from_iter(spans), width, Breaks::Words),
        }
    }
}

impl Prompt {
    pub fn new(title: impl Into<String>, intro: impl Into<String>, field: Field) -> Self {
        Self {
            title: title.into(),
            intro: intro.into(),
            field,
            may_be_empty: false,
            options: Vec::new(),
            submit: Box::new(|_, _| Ok(Outcome::Close)),
            cancel: None,
            progress: Progress::default(),
        }
    }

    pub fn may_be_empty(self) -> Self {
        Self { may_be_empty: true, ..self }
    }

    pub fn with_options(self, options: Vec<Radio>) -> Self {
        Self { options, ..self }
    }

    pub fn on_cancel(self, cancel: impl FnOnce(&mut Context) + 'static) -> Self {
        Self { cancel: Some(Box::new(cancel)), ..self }
    }

    /// Opens it. An error of `submit` is shown below the text, which stays.
    pub fn ask(self, cx: &mut Context, submit: impl FnMut(&mut Context, &str) -> Result<Outcome> + 'static) {
        cx.open(Self { submit: Box::new(submit), ..self });
    }

    /// Opens it for a text that makes a request.
    pub fn request(
        self,
        cx: &mut Context,
        mut make: impl FnMut(&mut Context, &str) -> Result<Request> + 'static,
    ) {
        self.ask(cx, move |cx, text| {
            make(cx, text).map(|request| Outcome::Wait(results::run(cx, request, None)))
        });
    }

    /// Opens it for a text that needs no daemon.
    pub fn then(self, cx: &mut Context, mut then: impl FnMut(&mut Context, &str) + 'static) {
        self.ask(cx, move |cx, text| {
            then(cx, text.trim());
            Ok(Outcome::Close)
        });
    }

    fn confirm(&mut self, cx: &mut Context) -> Result<Outcome> {
        let text = self.field.answer();
        let pick = if self.field.offers.is_empty() { "" } else { ", or pick with the arrows" };
        ensure!(self.may_be_empty || !text.trim().is_empty(), "Type something first{pick}.");
        (self.submit)(cx, &text)
    }
}

/// Shows what the operator wrote for a session or a host that is gone.
pub fn offer_copy(cx: &mut Context, title: impl Into<String>, cause: &str, text: &str) {
    cx.focus = Focus::List;
    Prompt::new(title, format!("{cause} Confirm to copy what you wrote."), Field::many_lines(text))
        .then(cx, Context::copy);
}

impl Overlay for Prompt {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let command = cx.bound(Scope::Text, key);
        let is_its_key = |radio: &&Radio| match key.code {
            KeyCode::BackTab => radio.uses_shift_tab,
            _ => !radio.uses_shift_tab && command == Some(Command::Complete),
        };
        if !self.progress.admits(command) {
            return Flow::Stay;
        } else if let Some(radio) = self.options.iter().find(is_its_key) {
            radio.chosen.update(|place| step_wrapping(place, 1, radio.labels.len()));
            return Flow::Stay;
        }
        match self.field.press(key, command) {
            Pressed::Command(Command::Send) => {
                let outcome = self.confirm(cx);
                return self.progress.begin(outcome);
            }
            Pressed::Command(Command::Leave) => {
                if let Some(cancel) = self.cancel.take() {
                    cancel(cx);
                }
                return Flow::Close;
            }
            Pressed::Command(Command::Complete) => self.field.open_menu(),
            _ => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn fetch(&mut self, _: &mut Context) -> Flow {
        self.progress.take_reply()
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let field = &mut self.field;
        let width = popup_width(bounds);
        let intro = painter.prose(&self.intro, Role::Muted, width.into());
        let mut notes = Vec::from_iter(self.options.first().map(|_| Line::default()));
        let mut hints = vec![(cx.key(Command::Send), "confirm")];
        for radio in &self.options {
            notes.extend(radio.lines(painter, width.into()));
            hints.push((
                if radio.uses_shift_tab { "shift-tab".to_owned() } else { cx.key(Command::Complete) },
                radio.hint,
            ));
        }
        notes.extend(self.progress.lines(painter, width));
        let pick = if offers::has_more(field, offers::ROWS) { "pick; more below" } else { "pick" };
        hints.extend((!field.offers.is_empty()).then(|| ("↑↓".to_owned(), pick)));
        hints.push((cx.key(Command::Leave), "cancel"));
        let heights =
            [intro.len(), field.height(width, 10).into(), field.offers.len().min(offers::ROWS), notes.len()];
        let inner =
            canvas.popup(bounds, &self.title, canvas.keys(&hints, width.into()), heights.iter().sum());
        let [top, input, list, bottom] = heights.map(|rows| rows.min(inner.height.into()) as u16);
        let rows = [
            Constraint::Max(top),
            Constraint::Min(input),
            Constraint::Length(list),
            Constraint::Length(bottom),
        ];
        let [top, input, list, bottom] = Layout::vertical(rows).areas(inner);
        canvas.lines(intro, top);
        canvas.input(painter.span("›", Role::Accent), field, "", input);
        offers::list(canvas, field, list);
        canvas.lines(notes, bottom);
    }
}

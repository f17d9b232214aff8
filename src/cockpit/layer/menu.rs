//! A question with a few answers, picked with the arrows.

use super::{Layer, Sheet};
use crate::{
    model::{FileDiff, SessionId},
    protocol::{Document, Request},
};

pub struct Menu {
    pub title: String,
    pub text: String,
    /// Present if it asks about a conflict.
    pub diff: Option<FileDiff>,
    pub sheet: Sheet,
    /// The first is chosen to begin with.
    pub answers: Vec<(&'static str, Act)>,
    pub chosen: usize,
}

pub enum Act {
    Nothing,
    Request(Box<Request>),
    CorrectSummary(SessionId),
    SaveAndClose,
    KeepAndClose,
    Discard,
    /// Each with the file as it is now.
    Overwrite(Box<Document>),
    TakeTheirs(Box<Document>),
}

impl Menu {
    pub fn new(title: impl Into<String>, text: impl Into<String>, answers: Vec<(&'static str, Act)>) -> Self {
        Self {
            title: title.into(),
            text: text.into(),
            diff: None,
            sheet: Sheet::default(),
            answers,
            chosen: 0,
        }
    }

    pub fn layer(self) -> Layer {
        Layer::Menu(Box::new(self))
    }

    pub fn step(&mut self, by: isize) {
        self.chosen = self.chosen.saturating_add_signed(by).min(self.answers.len() - 1);
    }
}

//! A field's completions: which word they are for, where they come from, and taking one.

use super::{Field, Shape, Source};
use crate::{
    model::Offer,
    protocol::{Completion, CompletionKind},
    workspace::complete,
};

impl Field {
    pub fn starting_on(mut self, choice: &str) -> Self {
        self.default_choice = Some(choice.to_owned());
        self.refresh();
        self
    }

    /// A selection that was moved stays on its choice.
    pub fn set_choices(&mut self, choices: Vec<Offer>) {
        let moved = self.chosen.filter(|index| *index > 0 || !self.is_empty()).map(|_| self.answer());
        self.source = Source::Choices(choices);
        self.refresh();
        self.chosen =
            self.offers.iter().position(|offer| Some(&offer.name) == moved.as_ref()).or(self.chosen);
    }

    /// The selected choice, or else the text.
    pub fn answer(&self) -> String {
        match (&self.source, self.chosen) {
            (Source::Choices(_), Some(index)) => self.offers[index].name.clone(),
            _ if self.shape == Shape::OneLine => self.text().trim().to_owned(),
            _ => self.text(),
        }
    }

    pub fn dismiss(&mut self) {
        self.dismissed = true;
        self.refresh();
    }

    pub fn open_menu(&mut self) {
        self.edited();
    }

    pub(super) fn edited(&mut self) {
        self.dismissed = false;
        self.refresh();
    }

    /// The sign that begins the word before the caret, and the part of it that is completed.
    pub(super) fn word(&self) -> (Option<char>, String) {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        let last = before.rsplit(' ').next().unwrap_or_default();
        match (&self.source, last.chars().next()) {
            (Source::Prompt { .. }, Some('/')) if cursor.0 == 0 && last == before => {
                (Some('/'), last[1..].to_owned())
            }
            (Source::Prompt { .. }, Some('@')) => (Some('@'), last[1..].to_owned()),
            (Source::Prompt { .. } | Source::Words(_), _) => (None, last.to_owned()),
            _ => (None, before),
        }
    }

    pub(super) fn accept(&mut self, index: usize) {
        let name = self.offers[index].name.clone();
        let (sign, word) = self.word();
        for _ in word.chars() {
            self.area.delete_char();
        }
        let ends_word = matches!(self.source, Source::Prompt { .. } | Source::Words(_));
        let name = if sign == Some('@') && name.contains(' ') { format!("\"{name}\"") } else { name };
        self.area.insert_str(if ends_word { name + " " } else { name });
        self.offers.clear();
        self.chosen = None;
        self.edited();
    }

    fn to_request(&self) -> Option<Completion> {
        let (sign, query) = self.word();
        let (kind, cwd) = match (&self.source, sign) {
            _ if self.dismissed => return None,
            (Source::Prompt { agent, cwd }, Some('/')) => (CompletionKind::Command(agent.clone()), cwd),
            (Source::Prompt { cwd, .. }, Some(_)) => (CompletionKind::File, cwd),
            (Source::Whole(kind, cwd), _) => (kind.clone(), cwd),
            _ => return None,
        };
        Some(Completion { kind, cwd: cwd.clone(), query })
    }

    /// What the daemon should be asked, if the menu is out of date.
    pub fn wanted(&self) -> Option<Completion> {
        self.to_request().filter(|request| self.answered.as_ref() != Some(request))
    }

    pub fn offer(&mut self, asked: Completion, offers: Vec<Offer>) {
        if self.to_request().as_ref() == Some(&asked) {
            self.chosen = (matches!(self.source, Source::Prompt { .. }) && !offers.is_empty()).then_some(0);
            (self.offers, self.answered) = (offers, Some(asked));
        }
    }

    /// Brings a menu that needs no daemon up to date.
    pub fn refresh(&mut self) {
        match &self.source {
            Source::Choices(choices) | Source::Words(choices) if !self.dismissed => {
                self.offers = complete::rank(choices.iter().cloned(), &self.word().1);
                let default_choice =
                    self.offers.iter().position(|offer| Some(&offer.name) == self.default_choice.as_ref());
                self.chosen =
                    (matches!(self.source, Source::Choices(_)) && self.is_empty() && !self.offers.is_empty())
                        .then_some(default_choice.unwrap_or(0));
            }
            // The old offers stay in sight until the new ones come, but Enter must not pick one.
            _ if self.to_request().is_some() => self.chosen = self.chosen.filter(|_| self.wanted().is_none()),
            _ => (self.offers, self.chosen, self.answered) = Default::default(),
        }
    }
}

//! The message being written to the selected session, the drafts of the others, and the history.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use crate::{
    cockpit::widgets::{Field, Shape, Source},
    model::{Session, SessionId},
};

const HISTORY: usize = 100;

#[derive(Clone, Default)]
pub struct Draft {
    pub text: String,
    pub images: Vec<PathBuf>,
}

pub struct Composer {
    pub field: Field,
    pub images: Vec<PathBuf>,
    session: Option<SessionId>,
    drafts: HashMap<SessionId, Draft>,
    /// What the daemon holds for each session that was opened.
    saved: HashMap<SessionId, String>,
    /// The sessions whose draft the daemon has sent at least once.
    loaded: HashSet<SessionId>,
    /// The sessions whose draft did not reach the daemon.
    refused: HashSet<SessionId>,
    /// What was sent from this cockpit, to any session.
    sent: Vec<String>,
    /// While going through the history: its texts, the draft last of all, and the place in it.
    browsing: Option<(Vec<String>, usize)>,
}

impl Composer {
    pub fn new() -> Self {
        Self {
            field: Field::many_lines(""),
            images: Vec::new(),
            session: None,
            drafts: HashMap::new(),
            saved: HashMap::new(),
            loaded: HashSet::new(),
            refused: HashSet::new(),
            sent: Vec::new(),
            browsing: None,
        }
    }

    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    pub fn switch(&mut self, session: Option<&Session>) {
        let draft = self.take();
        self.drafts.extend(
            self.session.filter(|_| !draft.text.is_empty() || !draft.images.is_empty()).map(|id| (id, draft)),
        );
        self.session = session.map(|session| session.id);
        if let Some(session) = session {
            self.field.source = Source::Prompt { agent: session.agent.clone(), cwd: session.cwd.clone() };
            let draft = self.drafts.remove(&session.id).unwrap_or_default();
            self.give_back(session.id, draft);
        }
    }

    /// Takes the draft that the daemon keeps, which another cockpit may have written. What was typed
    /// here and is not saved yet stays.
    pub fn load(&mut self, session: SessionId, text: &str) {
        if self.session != Some(session) {
            return;
        }
        if self.loaded.insert(session) {
            self.refused.remove(&session);
        }
        match self.saved.insert(session, text.to_owned()) {
            None => self.give_back(session, Draft { text: text.to_owned(), images: Vec::new() }),
            Some(before) if before != text && before == self.field.text() => self.field.set_text(text),
            Some(_) => {}
        }
    }

    /// The draft, if the daemon's copy is out of date. It then counts as saved.
    pub fn unsaved(&mut self) -> Option<(SessionId, String)> {
        let session = self.session?;
        let text = self.field.text();
        let changed = self.saved.get(&session).map_or(!text.is_empty(), |saved| *saved != text);
        self.saved.extend(changed.then(|| (session, text.clone())));
        changed.then_some((session, text))
    }

    /// Notes a failed save, so that the daemon's older copy does not replace the draft. A copy that was never
    /// loaded is joined to the draft when it arrives.
    pub fn not_saved(&mut self, session: SessionId) {
        match self.loaded.contains(&session) {
            true => self.saved.insert(session, String::new()),
            false => self.saved.remove(&session),
        };
        self.refused.insert(session);
    }

    /// The drafts that did not reach the daemon, as they are now. They then count as saved.
    pub fn take_refused(&mut self) -> Vec<(SessionId, String)> {
        let known = Vec::from_iter(self.refused.extract_if(|id| self.loaded.contains(id)));
        let drafts = Vec::from_iter(known.into_iter().map(|id| (id, self.text_for(id))));
        self.saved.extend(drafts.clone());
        drafts
    }

    pub fn has_refused(&self) -> bool {
        self.refused.iter().any(|id| !self.text_for(*id).is_empty())
    }

    /// The drafts that the daemon does not have.
    pub fn unsaved_texts(&self) -> Vec<String> {
        let only_here = |id: &SessionId| {
            Some(self.text_for(*id)).filter(|text| !text.is_empty() && self.saved.get(id) != Some(text))
        };
        self.drafts.keys().chain(&self.session).filter_map(only_here).collect()
    }

    /// The daemon has lost its drafts.
    pub fn forget_saved(&mut self) {
        self.saved.clear();
    }

    fn text_for(&self, session: SessionId) -> String {
        match self.session == Some(session) {
            true => self.field.text(),
            false => self.drafts.get(&session).map(|draft| draft.text.clone()).unwrap_or_default(),
        }
    }

    pub fn take(&mut self) -> Draft {
        let draft = Draft { text: self.field.text(), images: std::mem::take(&mut self.images) };
        self.field = Field::new(Shape::ManyLines, self.field.source.clone());
        self.browsing = None;
        draft
    }

    /// Puts a draft before whatever has been typed since.
    pub fn give_back(&mut self, session: SessionId, mut draft: Draft) {
        let is_current = self.session == Some(session);
        let since = if is_current { self.take() } else { self.drafts.remove(&session).unwrap_or_default() };
        let gap = if draft.text.is_empty() || since.text.is_empty() { "" } else { "\n" };
        draft.text = [&draft.text, gap, &since.text].concat();
        draft.images.extend(since.images);
        if is_current {
            self.field.set_text(&draft.text);
            self.images = draft.images;
        } else {
            self.drafts.insert(session, draft);
        }
    }

    pub fn remember(&mut self, text: &str) {
        self.sent.push(text.to_owned());
        self.sent.drain(..self.sent.len().saturating_sub(HISTORY));
    }

    /// Steps through the session's `earlier` prompts and what this cockpit has sent.
    pub fn browse<'a>(&mut self, by: isize, earlier: impl Iterator<Item = &'a str>) {
        let current = self.field.text();
        let (texts, place) = self.browsing.get_or_insert_with(|| {
            let earlier =
                earlier.filter(|text| !self.sent.iter().any(|sent| sent == text)).map(str::to_owned);
            let mut texts: Vec<_> = earlier.chain(self.sent.clone()).collect();
            texts.dedup();
            texts.push(String::new());
            let last = texts.len() - 1;
            (texts, last)
        });
        let next = place.saturating_add_signed(by).min(texts.len() - 1);
        if next != *place {
            texts[std::mem::replace(place, next)] = current;
            self.field.set_text(&texts[next]);
        }
    }
}

//! Brings archived sessions back, which no board holds.

use anyhow::{Context, Result};

use super::{App, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
    },
    config::{keys::Command, shorten_home},
    model::{Offer, Session, SessionId},
    protocol::{Listing, Page, Request, SessionOp},
};

impl App {
    /// `found` are those of the pages before.
    pub(super) fn fetch_archived(&mut self, found: Vec<Session>, after: i64) {
        self.ask(
            Request::List { listing: Listing::Sessions { archived_too: true }, after },
            Purpose::Archived(found),
        );
    }

    pub(super) fn take_archived(&mut self, mut found: Vec<Session>, page: Page<Session>) {
        found.extend(page.items.into_iter().filter(|session| session.archived));
        if let Some(after) = page.next {
            return self.fetch_archived(found, after);
        } else if found.is_empty() {
            return self.say("No session is archived.");
        }
        found.sort_by_key(|session| std::cmp::Reverse(session.active_at));
        let offer = |session: &Session| {
            let folder = shorten_home(session.origin(), self.host.login.home());
            Offer::new(&session.name, &format!("{} · {folder}", session.agent_label()))
        };
        self.layers.push(Dialog::layer(
            "Bring back an archived session",
            "",
            Field::new(Shape::OneLine, Source::Choices(found.iter().map(offer).collect())),
            Intent::Unarchive(found.into_iter().map(|session| (session.id, session.name)).collect()),
        ));
    }

    pub(super) fn choose_archived(&mut self, all: Vec<(SessionId, String)>, word: &str) -> Result<()> {
        let (session, name) = all
            .into_iter()
            .find(|(_, name)| name == word)
            .with_context(|| format!("No archived session is called {word:?}; pick with the arrows."))?;
        self.layers.pop();
        self.unarchive(session, name);
        Ok(())
    }

    pub(super) fn unarchive(&mut self, session: SessionId, name: String) {
        self.ask(
            Request::Session(session.into(), SessionOp::Archive(false)),
            Purpose::Unarchived(session, name),
        );
    }

    pub(super) fn take_unarchived(&mut self, session: SessionId, name: &str) {
        // A search has gone there by itself, and the focus is on its hit.
        if self.session != Some(session) {
            self.arriving = Some(session);
        }
        let key = self.setting.keymap.label(Command::Archive);
        self.say(format!("{name} was archived, and is back in the list, where {key} archives it again."));
    }
}

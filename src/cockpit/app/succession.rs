//! Switching a session to another agent, or forking it: choosing the agent, then the hand-over.

use super::{App, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
    },
    model::{Offer, Session, SessionId},
    protocol::{Folder, Heir, HistoryOp, Request, Succession},
};

impl App {
    pub(super) fn begin_succession(&mut self, session: &Session, heir: Heir) {
        let wish = Succession {
            session: session.id.into(),
            heir,
            profile: None,
            model: None,
            sandbox: None,
            handover: None,
            environment: self.host.login.environment.clone(),
        };
        self.ask(self.inspection(session.cwd.clone()), Purpose::Successors(session.id, Box::new(wish)));
    }

    pub(super) fn choose_successor(&mut self, session: SessionId, wish: Box<Succession>, mut folder: Folder) {
        let Some(Session { name, profile, .. }) = self.host.board.sessions.get(&session) else { return };
        let is_fork = wish.heir != Heir::SameSession;
        folder.agents.sort_by_key(|agent| (agent.name == *profile) != is_fork);
        let installed = folder.agents.iter().filter(|agent| agent.missing.is_none());
        let offers = installed.map(|agent| {
            Offer::new(&agent.name, if agent.name == *profile { "as now" } else { &agent.title })
        });
        let (title, intro) = match is_fork {
            true => (format!("Fork {name} with"), "A new session gets a hand-over, which you see next."),
            false => (
                format!("Switch {name} to"),
                "A turn that runs is stopped. The agent gets a hand-over, which you see next.",
            ),
        };
        let field = Field::new(Shape::OneLine, Source::Choices(offers.collect()));
        self.layers.push(Dialog::layer(title, intro, field, Intent::Successor(wish)));
    }

    pub(super) fn fetch_handover(&mut self, wish: Box<Succession>) {
        self.await_in_layer(
            Request::Past(HistoryOp::Handover(wish.session.clone())),
            Purpose::Handover(wish),
        );
    }

    pub(super) fn edit_handover(&mut self, wish: Box<Succession>, text: String) {
        let mut field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
        field.go_to_start();
        let title = format!("Hand-over to {}", wish.profile.as_deref().unwrap_or("the fork"));
        let was = field.text().into();
        self.layers.push(Dialog::layer(title, "", field, Intent::Handover { wish, was }));
    }
}

//! Switching a session to another agent, or forking it: choosing the agent, then the hand-over.

use super::{App, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
    },
    model::{Offer, Session, SessionId},
    protocol::{Folder, HandoverRequest, HandoverTarget, HistoryOp, Request},
};

impl App {
    pub(super) fn begin_handover(&mut self, session: &Session, target: HandoverTarget) {
        let request = HandoverRequest {
            session: session.id.into(),
            target,
            profile: None,
            model: None,
            sandbox: None,
            handover: None,
            environment: self.host.login.environment.clone(),
        };
        self.ask(self.inspection(session.cwd.clone()), Purpose::Successors(session.id, Box::new(request)));
    }

    pub(super) fn choose_successor(
        &mut self,
        session: SessionId,
        request: Box<HandoverRequest>,
        mut folder: Folder,
    ) {
        let Some(Session { name, profile, .. }) = self.host.board.sessions.get(&session) else { return };
        let is_fork = request.target != HandoverTarget::SameSession;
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
        self.layers.push(Dialog::layer(title, intro, field, Intent::Successor(request)));
    }

    pub(super) fn fetch_handover(&mut self, request: Box<HandoverRequest>) {
        self.await_in_layer(
            Request::Past(HistoryOp::Handover(request.session.clone())),
            Purpose::Handover(request),
        );
    }

    pub(super) fn edit_handover(&mut self, request: Box<HandoverRequest>, text: String) {
        let mut field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
        field.go_to_start();
        let title = format!("Hand-over to {}", request.profile.as_deref().unwrap_or("the fork"));
        let was = field.text().into();
        self.layers.push(Dialog::layer(title, "", field, Intent::Handover { request, was }));
    }
}

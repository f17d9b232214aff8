//! Brings each request of an agent to a decision: by the policy, or else by a person.

mod answers;
pub mod connections;
mod gate;
mod inbox;
mod review;
mod rules;
mod suggestions;

use std::collections::BTreeSet;

use anyhow::Result;

use self::inbox::Asker;
pub use self::{
    answers::{allow_always, answer, answer_alike, answer_as},
    gate::{resume, session_policy, veto},
    inbox::Approvals,
    review::hear_sandbox,
    rules::admit_policy,
};
use super::{
    context::{Area, Context, Notification},
    journal::Origin,
    runner::launch::Launch,
};
use crate::{
    model::{Decider, Subject},
    protocol::Update,
};

impl Area for Approvals {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Started => {
                let waiting = BTreeSet::from_iter(
                    self.left_over.iter().map(|approval| approval.session).chain(self.reviewing()),
                );
                for approval in self.left_over.drain(..) {
                    let origin = Origin { session: approval.session, turn: None, task: approval.task };
                    inbox::record(
                        approval,
                        origin,
                        None,
                        Decider::Pilothouse,
                        cx.sessions.get(origin.session)?,
                        &mut cx.journal,
                    );
                }
                for id in waiting {
                    review::renew(cx, id)?;
                }
            }
            // If the run is ending, a budget has just cut the turn, and nobody needs to be asked.
            Notification::Asked { session, ask, call, subject } if !cx.runs.is_ending(*session) => {
                gate::admit(self, cx, *session, ask, call.clone(), subject.clone())?
            }
            Notification::Withdrawn(id, ask) => self.withdraw(
                cx.sessions.get(*id)?,
                |asked| asked.asker == Asker::Agent(ask.clone()),
                &mut cx.journal,
            ),
            Notification::Questions(id, questions) => {
                let mut asked =
                    gate::request(cx, *id, Asker::Questions, Subject::Questions(questions.clone()), None)?;
                asked.approval.reason = "wants your answer, and works on meanwhile".to_owned();
                gate::raise(self, cx, asked);
            }
            Notification::PolicyChanged => {
                gate::reconsider(self, cx, self.iter().map(|approval| approval.id).collect())?
            }
            // What is set aside is asked about again when the session goes on.
            Notification::SessionStopped(id)
            | Notification::SessionArchived(id)
            | Notification::SessionRemoved(id) => {
                self.withdraw(
                    cx.sessions.get(*id)?,
                    |asked| !matches!(asked.asker, Asker::Agent(_) | Asker::Network),
                    &mut cx.journal,
                );
                self.forget_offers(*id);
            }
            _ => {}
        }
        Ok(())
    }

    fn adjust_launch(&self, launch: &mut Launch) {
        launch.waiting = self.actions_of(launch.session.id);
    }

    fn board(&self, _: &Context) -> Vec<Update> {
        self.iter().map(|approval| Update::Approval(Box::new(approval.clone()))).collect()
    }
}

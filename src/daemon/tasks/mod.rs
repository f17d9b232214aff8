//! Takes prompts into the queue, starts their turns, and ends them.

mod conclusion;
mod requests;
mod resume;
mod starts;
mod submit;
mod ticket;

use anyhow::Result;

pub use self::{
    requests::{cancel_queued, handle},
    resume::pick_up,
    starts::end_overtime,
    submit::{admit_submission, steer, submitted},
};
use super::context::{Area, Context, Notification, Turn};
use crate::{
    model::{Outcome, Problem, Reason, SessionId},
    store::Db,
};

pub struct Tasks {
    /// The turns that were open under the last daemon.
    open_turns: Vec<(SessionId, Option<Turn>)>,
}

impl Tasks {
    pub fn restore(db: &Db) -> Result<Self> {
        let cut = |session| Ok((session, db.last_turn(session)?.map(|(id, task)| Turn { id, task })));
        Ok(Self { open_turns: db.busy_sessions()?.into_iter().map(cut).collect::<Result<_>>()? })
    }
}

impl Area for Tasks {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Started => {
                for (session, turn) in self.open_turns.drain(..) {
                    if cx.runs.has(session) {
                        continue;
                    }
                    let outcome = cut_by_daemon("The daemon died during this turn.");
                    cx.notify(Notification::TurnEnded { session, turn, outcome });
                }
            }
            Notification::Tick(now) => cx.should_schedule |= cx.queue.wake(*now, &mut cx.journal),
            Notification::Scheduling => starts::schedule(cx)?,
            Notification::TurnEnded { session, turn, outcome } => {
                conclusion::conclude(cx, *session, *turn, outcome.clone())?
            }
            Notification::TaskEnded { session, task, outcome, .. } => {
                conclusion::alert(cx, *session, task.as_deref(), outcome)?
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn cut_by_daemon(detail: &str) -> Outcome {
    Outcome::Interrupted(Some(Problem::new(Reason::Daemon, detail)))
}

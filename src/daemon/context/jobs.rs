//! Background jobs: work that blocks runs off the loop, and its result is then taken up on it.

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::{Call, Context, Handled};
use crate::{daemon::replies::Responder, model::SessionId};

type Then = Box<dyn FnOnce(&mut Context) -> Result<Handled> + Send>;

pub struct Job {
    /// The sessions of which no task starts while the job runs.
    holds: Vec<SessionId>,
    work: Box<dyn FnOnce() -> Then + Send>,
}

impl Job {
    pub fn new<T: Send + 'static>(
        holds: Vec<SessionId>,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(T, &mut Context) -> Result<Handled> + Send + 'static,
    ) -> Self {
        let work = move || -> Then {
            let result = work();
            Box::new(move |cx| then(result, cx))
        };
        Self { holds, work: Box::new(work) }
    }

    /// The responder gets the job's result.
    pub fn start(self, cx: &mut Context, responder: Option<Responder>) {
        let (Self { holds, work }, calls) = (self, cx.server.calls.clone());
        cx.held.extend(&holds);
        let finish = async move {
            let then = spawn_blocking(work).await;
            let handler = Call::once(move |cx| {
                for id in holds {
                    if let Some(at) = cx.held.iter().position(|held| *held == id) {
                        cx.held.swap_remove(at);
                    }
                }
                then?(cx)
            });
            calls.send(Call::new(handler, responder)).await.ok();
        };
        tokio::spawn(tracing::Instrument::in_current_span(finish));
    }
}

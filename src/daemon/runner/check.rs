//! Runs a task's check in its agent's sandbox. The turn does not end before the check has.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use crate::{
    agent::{Check, Order, Output, Report},
    model::{Action, CallId, Delta, EventBody, Outcome, Stream, ToolResult, ToolStatus, text},
    sandbox::Start,
};

/// Output that comes faster than it is shown is left to the result.
const UNSHOWN_PIECES: usize = 4;
/// Claude Code takes up its work again a moment after a command in the background has ended.
const AFTER_BACKGROUND: Duration = Duration::from_secs(1);

/// Dropping it ends the command.
struct Running {
    call: CallId,
    command: JoinSet<(Option<i32>, String)>,
    pieces: mpsc::Receiver<String>,
}

#[derive(Default)]
pub struct Checker {
    wanted: Option<Check>,
    running: Option<Running>,
    /// The task's commands that have no result yet, and that no check has waited for in vain.
    open: BTreeMap<CallId, String>,
    /// When a check that waits for them starts.
    due: Option<Instant>,
}

impl Checker {
    /// Says whether the order is the agent's to take.
    pub fn passes_on(&mut self, order: &Order, out: &mut Output) -> bool {
        match order {
            Order::Prompt(message) => {
                self.wanted.clone_from(&message.check);
                self.open.clear();
            }
            Order::Interrupt => {
                self.wanted = None;
                if self.cancel(out) {
                    out.report(Report::TurnEnded(Outcome::Interrupted(None)));
                    return false;
                }
            }
            _ => {}
        }
        true
    }

    /// Puts the start of the check in the place of the turn's end.
    pub fn follow(&mut self, agent: &Start, out: &mut Output) {
        for report in std::mem::take(&mut out.reports) {
            // An agent that takes up work by itself is checked anew when it has finished.
            if matches!(report, Report::TurnStarted | Report::TurnEnded(_)) {
                self.cancel(out);
            }
            match (report, self.wanted.clone()) {
                (Report::TurnEnded(Outcome::Done), Some(check)) => self.wait(check.delay, out),
                (report, _) => {
                    self.witness(&report);
                    out.report(report);
                }
            }
        }
        if self.due.take_if(|due| *due <= Instant::now()).is_some()
            && let Some(check) = self.wanted.clone()
        {
            self.open.clear();
            self.start(check, agent, out);
        }
    }

    fn witness(&mut self, report: &Report) {
        match report {
            Report::Event {
                body: EventBody::ToolCall { call, action: Action::Command { command, .. } },
                ..
            } if self.wanted.is_some() => {
                self.open.insert(call.clone(), text::one_line(command, 80));
            }
            Report::Event { body: EventBody::ToolResult(result), .. }
                if self.open.remove(&result.call).is_some() && self.open.is_empty() =>
            {
                self.due = self.due.map(|due| due.min(Instant::now() + AFTER_BACKGROUND));
            }
            _ => {}
        }
    }

    /// A build must end first, but a server never does.
    fn wait(&mut self, most: Duration, out: &mut Output) {
        let awaited = self.open.values().next().filter(|_| !most.is_zero());
        if let Some(command) = awaited {
            let span = text::duration(most.try_into().unwrap_or_default());
            out.event(EventBody::info(format!(
                "The check waits up to {span} for `{command}`, which still runs."
            )));
        }
        self.due = Some(Instant::now() + if awaited.is_some() { most } else { Duration::ZERO });
    }

    fn start(&mut self, Check { command, timeout, .. }: Check, agent: &Start, out: &mut Output) {
        let start = agent.beside(super::command::words(&command));
        let call = CallId(format!("check-{}", uuid::Uuid::new_v4()));
        out.event(EventBody::ToolCall { call: call.clone(), action: Action::Check { command } });
        let ((shown, pieces), mut command) = (mpsc::channel(UNSHOWN_PIECES), JoinSet::new());
        command.spawn(async move {
            super::command::follow(&start, timeout, |piece| {
                drop(shown.try_send(String::from_utf8_lossy(piece).into_owned()))
            })
            .await
        });
        self.running = Some(Running { call, command, pieces });
    }

    /// Says whether one was running or waiting.
    pub fn cancel(&mut self, out: &mut Output) -> bool {
        let was_waiting = self.due.take().is_some();
        let Some(Running { call, .. }) = self.running.take() else { return was_waiting };
        out.event(EventBody::ToolResult(ToolResult::bare(call, ToolStatus::Cancelled)));
        true
    }

    /// More of its output, or its result and the turn's end, or nothing once its wait is over. Safe to cancel.
    pub async fn next(&mut self) -> Option<Vec<Report>> {
        if let Some(due) = self.due {
            tokio::time::sleep_until(due).await;
            return Some(Vec::new());
        }
        let Running { call, command, pieces } = self.running.as_mut()?;
        if let Some(text) = pieces.recv().await {
            return Some(vec![Report::Delta(Delta { stream: Stream::Output(call.clone()), text })]);
        }
        let (exit_code, output) = command.join_next().await?.ok()?;
        let status = if exit_code == Some(0) { ToolStatus::Ok } else { ToolStatus::Failed };
        let body = EventBody::ToolResult(ToolResult { call: call.clone(), status, output, exit_code });
        *self = Self::default();
        Some(vec![Report::Event { parent: None, body }, Report::TurnEnded(Outcome::Done)])
    }
}

//! Runs a task's check in its agent's sandbox. The turn does not end before the check has.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::command::Commands;
use crate::{
    agent::{Check, Order, Output, Report},
    model::{Action, CallId, Delta, EventBody, Outcome, Stream, ToolResult, ToolStatus, saving, text},
};

/// Claude Code takes up its work again a moment after a command in the background has ended.
const AFTER_BACKGROUND: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Running {
    call: CallId,
    command: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checker {
    wanted: Option<Check>,
    running: Option<Running>,
    /// The task's commands that have no result yet, and that no check has waited for in vain.
    open: BTreeMap<CallId, String>,
    /// When a check that waits for those commands starts anyway.
    #[serde(with = "saving::instant")]
    due: Option<Instant>,
}

impl Checker {
    /// Says whether the order is the agent's to take.
    pub fn passes_on(&mut self, order: &Order, commands: &mut Commands, out: &mut Output) -> bool {
        match order {
            Order::Prompt(message) => {
                self.wanted.clone_from(&message.check);
                self.open.clear();
            }
            Order::Interrupt => {
                self.wanted = None;
                if self.cancel(commands, out) {
                    out.report(Report::TurnEnded(Outcome::Interrupted(None)));
                    return false;
                }
            }
            _ => {}
        }
        true
    }

    /// Puts the start of the check in the place of the turn's end.
    pub fn follow(&mut self, commands: &mut Commands, out: &mut Output) {
        for report in std::mem::take(&mut out.reports) {
            // An agent that takes up work by itself is checked anew when it has finished.
            if matches!(report, Report::TurnStarted | Report::TurnEnded(_)) {
                self.cancel(commands, out);
            }
            match (report, self.wanted.clone()) {
                (Report::TurnEnded(Outcome::Done), Some(check)) => self.wait(check.delay, out),
                (report, _) => {
                    self.observe(&report);
                    out.report(report);
                }
            }
        }
        if self.due.take_if(|due| *due <= Instant::now()).is_some()
            && let Some(check) = self.wanted.clone()
        {
            self.open.clear();
            self.start(check, commands, out);
        }
    }

    fn observe(&mut self, report: &Report) {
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

    /// Delays the check for running commands, but only up to `most`: a build must end first, and a server never does.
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

    fn start(&mut self, Check { command, timeout, .. }: Check, commands: &mut Commands, out: &mut Output) {
        let call = CallId(format!("check-{}", uuid::Uuid::new_v4()));
        out.event(EventBody::ToolCall {
            call: call.clone(),
            action: Action::Check { command: command.clone() },
        });
        self.running = Some(Running { call, command: commands.run(command, None, None, timeout) });
    }

    /// Cancels the check, and says whether one was running or waiting.
    pub fn cancel(&mut self, commands: &mut Commands, out: &mut Output) -> bool {
        let was_waiting = self.due.take().is_some();
        let Some(Running { call, command }) = self.running.take() else { return was_waiting };
        commands.cancel(command);
        out.event(EventBody::ToolResult(ToolResult::bare(call, ToolStatus::Cancelled)));
        true
    }

    /// When [`Self::follow`] is due, whatever happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn is_running(&self, command: u64) -> bool {
        self.running.as_ref().is_some_and(|running| running.command == command)
    }

    /// Passes a command's output on if it is the check's, and says whether it is.
    pub fn show(&self, command: u64, text: String, out: &mut Output) -> bool {
        let Some(Running { call, .. }) = self.running.as_ref().filter(|_| self.is_running(command)) else {
            return false;
        };
        out.report(Report::Delta(Delta { stream: Stream::Output(call.clone()), text }));
        true
    }

    /// Reports the check's result, and with it the turn's end.
    pub fn end(&mut self, exit_code: Option<i32>, output: String, out: &mut Output) {
        let Some(Running { call, .. }) = std::mem::take(self).running else { return };
        let status = if exit_code == Some(0) { ToolStatus::Ok } else { ToolStatus::Failed };
        let body = EventBody::ToolResult(ToolResult { call, status, output, exit_code });
        out.reports.extend([Report::Event { parent: None, body }, Report::TurnEnded(Outcome::Done)]);
    }
}

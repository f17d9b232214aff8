//! The life of one agent process, as a pure machine: `step(input, now)` gives effects.
//!
//! A turn that ends in any way but `Done` also ends the process, and is reported only once no
//! process is left.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    agent::{AskId, Order, Report},
    config::Timeouts,
    model::{Answer, CallId, EventBody, Outcome, Problem, Reason, ToolResult, ToolStatus, text},
};

/// How long an interrupted agent gets to end its turn before it is terminated.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// An agent that has never printed a line is pointed out sooner than one that is thinking.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// The first 401 may only mean that a token needs refreshing. Claude Code would retry for three minutes.
const AUTH_RETRIES: u32 = 2;

#[derive(Debug)]
pub enum Input {
    /// A prompt was ordered.
    Begin,
    Answered(AskId, Answer),
    /// End the turn, if there is one, in this way, and the process with it.
    Halt(Outcome),
    /// End the process if it has no turn.
    Retire,
    /// The agent printed something, which may have meant nothing.
    Heard(Vec<Report>),
    /// Reports that are no sign of life.
    Noted(Vec<Report>),
    /// The process has gone. The problem says why, in case that was not expected.
    Exited(Option<Problem>),
    /// The deadline has come.
    Clock,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Order(Order),
    Terminate,
    /// A report that stands, and is to be recorded.
    Report(Report),
    /// An event of Pilothouse's own.
    Note(EventBody),
    /// A turn that goes on has a problem, or no longer has one.
    Trouble(Option<Problem>),
}

#[derive(Debug, Serialize, Deserialize)]
enum Phase {
    /// The prompt is on its way, and the agent has not taken it yet.
    Starting,
    Working,
    Idle,
    Interrupting(Outcome),
    Ending(Option<Outcome>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Gate {
    NotNeeded,
    Unasked,
    Asked,
    Denied,
}

#[derive(Serialize, Deserialize)]
pub struct Machine {
    timeouts: Timeouts,
    phase: Phase,
    /// The last sign of life, or the start of the phase; timers run from here. A restart counts as one.
    #[serde(skip, default = "Instant::now")]
    since: Instant,
    has_spoken: bool,
    trouble: Option<Reason>,
    auth_retries: u32,
    /// Open calls, with what each does. One that outlasts its turn is work in the background.
    calls: BTreeMap<CallId, (Gate, String)>,
    asks: BTreeMap<AskId, Option<CallId>>,
    #[serde(skip)]
    effects: Vec<Effect>,
}

impl Machine {
    pub fn new(timeouts: Timeouts, now: Instant) -> Self {
        Self {
            timeouts,
            phase: Phase::Idle,
            since: now,
            has_spoken: false,
            trouble: None,
            auth_retries: 0,
            calls: BTreeMap::new(),
            asks: BTreeMap::new(),
            effects: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle)
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Interrupting(_) | Phase::Ending(_))
    }

    pub fn is_waiting(&self) -> bool {
        !self.asks.is_empty()
    }

    pub fn has_background_work(&self) -> bool {
        self.is_idle() && !self.calls.is_empty()
    }

    /// What each call does that goes on between turns.
    pub fn background_work(&self) -> Vec<String> {
        self.calls.values().filter(|_| self.is_idle()).map(|(_, doing)| doing.clone()).collect()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let span = match self.phase {
            Phase::Interrupting(_) => INTERRUPT_GRACE,
            _ if !self.asks.is_empty() => return None,
            Phase::Idle if self.calls.is_empty() => self.timeouts.idle,
            Phase::Starting | Phase::Working if self.trouble.is_none() => self.silence(),
            _ => return None,
        };
        Some(self.since + span)
    }

    fn silence(&self) -> Duration {
        if self.has_spoken { self.timeouts.silence } else { self.timeouts.silence.min(FIRST_WORD) }
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        match input {
            Input::Begin => self.enter(Phase::Starting, now),
            Input::Answered(ask, answer) => self.answered(ask, answer, now),
            Input::Halt(outcome) => self.halt(outcome, now),
            Input::Retire if self.is_idle() => self.terminate(None, now),
            Input::Retire => {}
            Input::Heard(reports) => {
                self.has_spoken = true;
                if matches!(self.phase, Phase::Starting | Phase::Working) {
                    self.since = now;
                }
                if self.trouble == Some(Reason::Silent) {
                    self.set_trouble(None);
                }
                reports.into_iter().for_each(|report| self.report(report, now));
            }
            Input::Noted(reports) => reports.into_iter().for_each(|report| self.report(report, now)),
            Input::Exited(problem) => self.exited(problem),
            Input::Clock => self.clock(now),
        }
        std::mem::take(&mut self.effects)
    }

    fn enter(&mut self, phase: Phase, now: Instant) {
        (self.phase, self.since) = (phase, now);
    }

    fn set_trouble(&mut self, trouble: Option<Problem>) {
        if self.trouble.is_some() || trouble.is_some() {
            self.trouble = trouble.as_ref().map(|problem| problem.reason);
            self.effects.push(Effect::Trouble(trouble));
        }
    }

    fn answered(&mut self, ask: AskId, answer: Answer, now: Instant) {
        let Some(call) = self.asks.remove(&ask) else { return };
        if let (Answer::Deny { .. }, Some((gate, _))) =
            (&answer, call.and_then(|call| self.calls.get_mut(&call)))
        {
            *gate = Gate::Denied;
        }
        self.since = now;
        self.effects.push(Effect::Order(Order::Answer(ask, answer)));
    }

    fn halt(&mut self, outcome: Outcome, now: Instant) {
        match &mut self.phase {
            Phase::Working => {
                self.withdraw_asks();
                self.effects.push(Effect::Order(Order::Interrupt));
                self.enter(Phase::Interrupting(outcome), now);
            }
            Phase::Starting | Phase::Idle => self.terminate(Some(outcome), now),
            Phase::Interrupting(_) | Phase::Ending(_) => {}
        }
    }

    fn terminate(&mut self, outcome: Option<Outcome>, now: Instant) {
        self.withdraw_asks();
        self.effects.push(Effect::Terminate);
        self.enter(Phase::Ending(outcome), now);
    }

    fn withdraw_asks(&mut self) {
        let asks = std::mem::take(&mut self.asks).into_keys();
        self.effects.extend(asks.map(|ask| Effect::Report(Report::Withdrawn(ask))));
    }

    fn clock(&mut self, now: Instant) {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        match &self.phase {
            Phase::Idle => self.terminate(None, now),
            Phase::Interrupting(outcome) => self.terminate(Some(outcome.clone()), now),
            // Silence is never taken for an end: a long command or a long thought is silent too.
            _ => {
                let span = text::duration(self.silence().try_into().unwrap_or_default());
                let detail = match self.calls.values().next() {
                    Some((_, doing)) => format!("Nothing has come from `{doing}` for over {span}."),
                    None => format!("Nothing has come from the agent for over {span}."),
                };
                self.set_trouble(Some(Problem::new(Reason::Silent, detail)));
            }
        }
    }

    fn report(&mut self, report: Report, now: Instant) {
        match (report, &self.phase) {
            (Report::TurnEnded(_), Phase::Interrupting(outcome)) => {
                self.terminate(Some(outcome.clone()), now)
            }
            (
                Report::TurnEnded(_) | Report::Broken(_) | Report::Ask { .. },
                Phase::Interrupting(_) | Phase::Ending(_),
            )
            | (Report::TurnEnded(Outcome::Done), Phase::Idle) => {}
            (Report::TurnEnded(Outcome::Done), _) => {
                self.set_trouble(None);
                self.effects.push(Effect::Report(Report::TurnEnded(Outcome::Done)));
                self.enter(Phase::Idle, now);
            }
            (Report::TurnEnded(outcome), _) => self.terminate(Some(outcome), now),
            (Report::Broken(problem), _) => self.terminate(Some(Outcome::Failed(problem)), now),
            (Report::TurnStarted, Phase::Starting | Phase::Idle) => {
                self.auth_retries = 0;
                self.effects.push(Effect::Report(Report::TurnStarted));
                self.enter(Phase::Working, now);
            }
            (Report::TurnStarted, _) => {}
            (Report::Event { parent, body }, _) => self.event(parent, body, now),
            (report, _) => {
                match &report {
                    Report::Ask { id, call, .. } => {
                        self.asks.insert(id.clone(), call.clone());
                        if let Some(open) = call.as_ref().and_then(|call| self.calls.get_mut(call)) {
                            open.0 = Gate::Asked;
                        }
                    }
                    Report::Withdrawn(id) => drop(self.asks.remove(id)),
                    Report::Delta(_) => self.made_progress(),
                    _ => {}
                }
                self.effects.push(Effect::Report(report));
            }
        }
    }

    fn made_progress(&mut self) {
        self.auth_retries = 0;
        self.set_trouble(None);
    }

    fn event(&mut self, parent: Option<CallId>, mut body: EventBody, now: Instant) {
        let (mut warning, mut refused) = (None, None);
        match &mut body {
            EventBody::Retry { reason, text } => {
                let problem = Problem::new(*reason, format!("{}.", text.trim_end_matches('.')));
                self.auth_retries += u32::from(*reason == Reason::Auth);
                refused = (self.auth_retries >= AUTH_RETRIES)
                    .then(|| Problem::new(*reason, "The provider refused the login."));
                self.set_trouble(Some(problem));
            }
            EventBody::Message { .. } | EventBody::Reasoning { .. } => self.made_progress(),
            EventBody::ToolCall { call, action } => {
                self.made_progress();
                let asked = self.asks.values().flatten().any(|asked| asked == call);
                let gate = if action.must_be_gated() && !asked { Gate::Unasked } else { Gate::NotNeeded };
                self.calls.insert(call.clone(), (gate, text::one_line(&action.summary("".as_ref()), 80)));
            }
            EventBody::ToolResult(result) => {
                let ran = result.status == ToolStatus::Ok || result.exit_code.is_some();
                match self.calls.remove(&result.call) {
                    Some((Gate::Denied, _)) if !ran => result.status = ToolStatus::Denied,
                    Some((Gate::Denied, doing)) => {
                        warning = Some(format!("`{doing}` ran although it was denied."))
                    }
                    Some((Gate::Unasked, doing)) if ran => {
                        warning = Some(format!(
                            "`{doing}` ran without asking, under a rule or hook of the agent's own. `pilothouse doctor --all` lists such exceptions."
                        ))
                    }
                    Some(_) if self.is_ending() && result.status != ToolStatus::Ok => {
                        result.status = ToolStatus::Cancelled
                    }
                    _ => {}
                }
                if self.is_idle() {
                    self.since = now;
                }
            }
            _ => {}
        }
        self.effects.push(Effect::Report(Report::Event { parent, body }));
        self.effects.extend(warning.map(|text| Effect::Note(EventBody::warning(text))));
        if let Some(problem) = refused {
            self.halt(Outcome::Failed(problem), now);
        }
    }

    fn exited(&mut self, problem: Option<Problem>) {
        self.withdraw_asks();
        let open = std::mem::take(&mut self.calls).into_keys();
        self.effects.extend(
            open.map(|call| {
                Effect::Note(EventBody::ToolResult(ToolResult::bare(call, ToolStatus::Cancelled)))
            }),
        );
        let outcome = match std::mem::replace(&mut self.phase, Phase::Ending(None)) {
            Phase::Starting | Phase::Working => Some(problem.map_or(Outcome::Cancelled, Outcome::Failed)),
            Phase::Interrupting(outcome) => Some(outcome),
            Phase::Ending(outcome) => outcome,
            Phase::Idle => None,
        };
        self.effects.extend(outcome.map(|outcome| Effect::Report(Report::TurnEnded(outcome))));
    }
}

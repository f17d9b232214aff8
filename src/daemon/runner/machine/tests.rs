//! The machine, on a clock that the test moves.

use super::*;
use crate::model::{Action, Subject};

const IDLE: Duration = Duration::from_secs(600);
const SILENCE: Duration = Duration::from_secs(60);

struct Bench {
    machine: Machine,
    now: Instant,
}

impl Bench {
    fn starting() -> Self {
        let now = Instant::now();
        let mut bench = Self { machine: Machine::new(Timeouts { idle: IDLE, silence: SILENCE }, now), now };
        bench.step(Input::Begin);
        bench
    }

    fn working() -> Self {
        let mut bench = Self::starting();
        bench.hear(Report::TurnStarted);
        bench
    }

    fn step(&mut self, input: Input) -> Vec<Effect> {
        self.machine.step(input, self.now)
    }

    fn hear(&mut self, report: Report) -> Vec<Effect> {
        self.step(Input::Heard(vec![report]))
    }

    fn event(&mut self, body: EventBody) -> Vec<Effect> {
        self.hear(Report::Event { parent: None, body })
    }

    fn pass(&mut self, span: Duration) -> Vec<Effect> {
        self.now += span;
        self.step(Input::Clock)
    }

    fn exit(&mut self) -> Vec<Effect> {
        self.step(Input::Exited(Some(Problem::new(Reason::Crash, "gone"))))
    }

    fn open_command(&mut self) -> Action {
        let action = Action::Command { command: "make".into(), cwd: None };
        self.event(EventBody::ToolCall { call: "c".into(), action: action.clone() });
        action
    }

    fn ask(&mut self) -> AskId {
        let (id, subject) = (AskId("1".into()), Subject::Action(self.open_command()));
        self.hear(Report::Ask { id: id.clone(), call: Some("c".into()), subject });
        id
    }
}

fn ended(outcome: Outcome) -> Effect {
    Effect::Report(Report::TurnEnded(outcome))
}

fn result(status: ToolStatus) -> EventBody {
    EventBody::ToolResult(ToolResult::bare("c".into(), status))
}

fn trouble(effects: &[Effect]) -> Option<Reason> {
    effects.iter().find_map(|effect| {
        if let Effect::Trouble(Some(problem)) = effect { Some(problem.reason) } else { None }
    })
}

#[test]
fn stop_interrupts_then_terminates_and_ends_the_turn_only_at_the_exit() {
    let mut bench = Bench::working();
    let ask = bench.ask();
    let stop = Outcome::Interrupted(None);
    assert_eq!(
        bench.step(Input::Halt(stop.clone())),
        [Effect::Report(Report::Withdrawn(ask.clone())), Effect::Order(Order::Interrupt)]
    );
    assert_eq!(bench.step(Input::Answered(ask, Answer::Allow)), [], "a late answer reaches nobody");
    assert_eq!(bench.pass(INTERRUPT_GRACE / 2), []);
    assert_eq!(bench.pass(INTERRUPT_GRACE / 2), [Effect::Terminate]);
    assert_eq!(bench.exit(), [Effect::Note(result(ToolStatus::Cancelled)), ended(stop)]);
}

#[test]
fn the_first_reason_to_halt_names_the_outcome() {
    let mut bench = Bench::working();
    bench.step(Input::Halt(Outcome::Cancelled));
    assert_eq!(bench.step(Input::Halt(Outcome::Interrupted(None))), []);
    assert_eq!(bench.hear(Report::TurnEnded(Outcome::Done)), [Effect::Terminate]);
    assert_eq!(bench.exit(), [ended(Outcome::Cancelled)], "the stop itself is taken up again after the exit");
}

#[test]
fn silence_is_pointed_out_once_and_never_taken_for_an_end() {
    let mut bench = Bench::working();
    bench.open_command();
    assert_eq!(bench.pass(SILENCE - Duration::from_secs(1)), []);
    assert_eq!(trouble(&bench.pass(Duration::from_secs(1))), Some(Reason::Silent));
    assert_eq!((bench.machine.deadline(), bench.pass(100 * IDLE)), (None, Vec::new()));
    assert_eq!(bench.step(Input::Heard(Vec::new())), [Effect::Trouble(None)]);
}

#[test]
fn an_agent_that_never_speaks_is_pointed_out_sooner() {
    let mut bench = Bench::starting();
    bench.step(Input::Noted(vec![Report::Event { parent: None, body: EventBody::warning("ours") }]));
    assert_eq!(trouble(&bench.pass(FIRST_WORD)), Some(Reason::Silent));
}

#[test]
fn waiting_for_a_person_sets_no_timer() {
    let mut bench = Bench::working();
    let ask = bench.ask();
    assert_eq!((bench.machine.deadline(), bench.pass(100 * IDLE)), (None, Vec::new()));
    bench.step(Input::Answered(ask, Answer::Allow));
    assert_eq!(bench.machine.deadline(), Some(bench.now + SILENCE));
}

#[test]
fn an_idle_agent_is_ended_but_not_while_it_works_in_the_background() {
    let mut bench = Bench::working();
    let ask = bench.ask();
    bench.step(Input::Answered(ask, Answer::Allow));
    assert_eq!(bench.hear(Report::TurnEnded(Outcome::Done)), [ended(Outcome::Done)]);
    assert_eq!(bench.pass(10 * IDLE), []);
    bench.event(result(ToolStatus::Ok));
    assert_eq!(bench.pass(IDLE / 2), []);
    assert_eq!(bench.pass(IDLE / 2), [Effect::Terminate]);
    assert_eq!(bench.exit(), []);
}

#[test]
fn one_refused_login_is_forgiven_and_a_second_is_not() {
    let retry = || EventBody::Retry { reason: Reason::Auth, text: "HTTP 401".into() };
    let mut bench = Bench::working();
    assert_eq!(trouble(&bench.event(retry())), Some(Reason::Auth));
    assert!(bench.event(EventBody::Message { text: "refreshed".into() }).contains(&Effect::Trouble(None)));
    assert!(!bench.event(retry()).contains(&Effect::Order(Order::Interrupt)));
    assert!(bench.event(retry()).contains(&Effect::Order(Order::Interrupt)));
    assert!(
        matches!(&bench.exit()[..], [Effect::Report(Report::TurnEnded(Outcome::Failed(problem)))] if problem.reason == Reason::Auth)
    );
}

#[test]
fn a_command_that_runs_against_a_denial_or_without_a_question_is_reported() {
    let warning = |effects: Vec<Effect>| match effects.last() {
        Some(Effect::Note(EventBody::Notice { text, .. })) => text.clone(),
        _ => String::new(),
    };
    let mut bench = Bench::working();
    bench.open_command();
    assert!(warning(bench.event(result(ToolStatus::Ok))).starts_with("`make` ran without asking"));

    let ask = bench.ask();
    bench.step(Input::Answered(ask, Answer::Deny { message: None }));
    assert_eq!(warning(bench.event(result(ToolStatus::Ok))), "`make` ran although it was denied.");
}

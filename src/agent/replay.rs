//! Replays what real agents once printed through the drivers. A regression is one more file in
//! `tests/recordings`; the folder names the driver.

use std::path::{Path, PathBuf};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    config::tests::load,
    model::{
        Reason, Subject,
        mangle::{self, Twist},
    },
};

/// Stands in for the session: it answers as the recording was answered.
struct Operator {
    driver: AnyDriver,
    story: Vec<String>,
    reports: Vec<Report>,
    written: Vec<Value>,
    has_turn: bool,
    /// Otherwise only what mentions "denied" is.
    denies_all: bool,
    is_restored_often: bool,
}

impl Operator {
    fn new(driver_name: &str) -> Self {
        let config =
            load("[agents.acp]\ndriver = \"acp\"\ncommand = [\"any\"]\nacp.reads_reasons = true").unwrap();
        let mut driver = driver(Setup {
            own_server: Vec::new(),
            veto_hook: None,
            vouched_hooks: Vec::new(),
            spec: config.registry.get(driver_name).unwrap().for_driver(),
            cwd: "/srv/repo".into(),
            workspace: "/srv/repo".into(),
            trusted: true,
            thread: None,
            fork_at: None,
            thread_cost_usd: 0.0,
            has_budget: false,
            denied: Vec::new(),
            tuning: Tuning::default(),
        });
        driver.start(&mut Output::default());
        Self {
            driver,
            story: Vec::new(),
            reports: Vec::new(),
            written: Vec::new(),
            has_turn: false,
            denies_all: false,
            is_restored_often: false,
        }
    }

    fn order(&mut self, order: Order) {
        let mut out = Output::default();
        self.driver.order(order, &mut out);
        self.take(out);
    }

    fn hear(&mut self, line: &str) {
        if !std::mem::replace(&mut self.has_turn, true) {
            self.order(Order::Prompt(message("recorded")));
        }
        let mut out = Output::default();
        self.driver.hear(line, &mut out);
        self.take(out);
    }

    fn take(&mut self, out: Output) {
        if self.is_restored_often {
            self.driver = serde_json::from_str(&serde_json::to_string(&self.driver).unwrap()).unwrap();
        }
        for line in out.lines {
            let answer = line.get("result").or(line.get("error")).or(line["response"].get("response"));
            self.story
                .extend(answer.map(|answer| format!("  → {}", text::one_line(&answer.to_string(), 170))));
            // The recording has no reply to what only this driver asks.
            if line["request"]["subtype"] == "mcp_status" {
                let reply = json!({"subtype": "success", "request_id": line["request_id"], "response": {"mcpServers": []}});
                self.hear(&json!({"type": "control_response", "response": reply}).to_string());
            }
            self.written.push(line);
        }
        for report in out.reports {
            self.story.push(text::one_line(&describe(&report), 200));
            self.reports.push(report.clone());
            match report {
                Report::TurnEnded(_) => self.has_turn = false,
                Report::Ask { id, subject, .. } => {
                    self.order(Order::Answer(id, answer(&subject, self.denies_all)))
                }
                _ => {}
            }
        }
    }

    fn outcomes(&self) -> Vec<&Outcome> {
        self.reports
            .iter()
            .filter_map(|report| if let Report::TurnEnded(outcome) = report { Some(outcome) } else { None })
            .collect()
    }
}

fn message(text: &str) -> Message {
    text.into()
}

fn answer(subject: &Subject, denies_all: bool) -> Answer {
    match subject {
        Subject::Questions(questions) => Answer::Replies(vec!["B".to_owned(); questions.len()]),
        _ if denies_all || subject.summary("".as_ref()).contains("denied") => {
            Answer::Deny { message: Some("no".into()) }
        }
        _ => Answer::Allow,
    }
}

/// Without the ids, which differ in each recording.
fn describe(report: &Report) -> String {
    match report {
        Report::Event { parent, body } => {
            let mut fields = json!(body).as_object().unwrap().clone();
            let kind = fields.remove("type").unwrap();
            fields.retain(|name, value| name != "call" && !value.is_null());
            format!(
                "{}{} {}",
                if parent.is_some() { "(nested) " } else { "" },
                kind.as_str().unwrap(),
                json!(fields)
            )
        }
        Report::PromptSaved(_) => "PromptSaved".to_owned(),
        Report::Delta(Delta { stream: Stream::Output(_), text }) => format!("delta Output {text:?}"),
        Report::Delta(Delta { stream, text }) => format!("delta {stream:?} {text:?}"),
        Report::Ask { call, subject, .. } => format!(
            "ASK {} {:?}, for a call: {}",
            subject.kind(),
            subject.summary("/srv/repo".as_ref()),
            call.is_some()
        ),
        Report::Thread(_) => "Thread".to_owned(),
        Report::Catalog(catalog) => {
            format!("Catalog of {} commands, {} models", catalog.commands.len(), catalog.models.len())
        }
        other => format!("{other:?}"),
    }
}

fn name(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// Each recording's driver, name and lines.
fn recordings() -> Vec<(String, String, Vec<String>)> {
    let entries = |folder: &Path| {
        folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect::<Vec<PathBuf>>()
    };
    let mut files: Vec<_> = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings"))
        .iter()
        .flat_map(|folder| entries(folder))
        .collect();
    files.sort();
    let lines = |file: &Path| std::fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect();
    files
        .iter()
        .map(|file| (name(file.parent().unwrap()).to_owned(), name(file).to_owned(), lines(file)))
        .collect()
}

#[test]
fn recorded_traffic_replays_and_all_of_it_is_understood() {
    let recordings = recordings();
    for driver in ["claude", "codex", "acp"] {
        assert!(recordings.iter().any(|recording| recording.0 == driver), "{driver} has no recording");
    }
    for (driver, name, lines) in recordings {
        let mut operator = Operator { denies_all: name.ends_with("_deny"), ..Operator::new(&driver) };
        lines.iter().for_each(|line| operator.hear(line));
        assert!(
            !operator.story.iter().any(|line| line.starts_with("unknown")),
            "{driver}/{name}: {:#?}",
            operator.story
        );
        insta::assert_snapshot!(format!("{driver}_{name}"), operator.story.join("\n"));
    }
}

#[test]
fn a_driver_that_is_saved_and_restored_before_each_line_and_answer_tells_the_same() {
    for (driver, name, lines) in recordings() {
        let (mut steady, mut restored) = (Operator::new(&driver), Operator::new(&driver));
        restored.is_restored_often = true;
        for line in &lines {
            steady.hear(line);
            restored.hear(line);
        }
        assert_eq!(restored.story, steady.story, "{driver}/{name}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn torn_lines_between_whole_ones_change_nothing_but_add_unknown_events(which: prop::sample::Index, cuts: [prop::sample::Index; 8]) {
        let (driver, _, lines) = which.get(&recordings()).clone();
        let (mut clean, mut dirty) = (Operator::new(&driver), Operator::new(&driver));
        for (line, cut) in lines.iter().zip(cuts.iter().cycle()) {
            clean.hear(line);
            dirty.hear(&line[..line.floor_char_boundary(cut.index(line.len()))]);
            dirty.hear(line);
        }
        dirty.story.retain(|line| !line.starts_with("unknown"));
        prop_assert_eq!(dirty.story, clean.story);
    }

    #[test]
    fn odd_values_panic_no_driver_and_give_events_that_can_be_stored(which: prop::sample::Index, twists: [[Twist; 1]; 31]) {
        let (driver, _, lines) = which.get(&recordings()).clone();
        let mut operator = Operator::new(&driver);
        for (line, twist) in lines.iter().zip(twists.iter().cycle()) {
            operator.hear(&mangle::twisted(line, twist));
            operator.hear(line);
        }
        for report in &operator.reports {
            match report {
                Report::Event { body, .. } => mangle::assert_can_be_stored(body),
                Report::Ask { subject, .. } => mangle::assert_can_be_stored(subject),
                _ => {}
            }
        }
    }

    #[test]
    fn lines_in_any_order_never_make_a_driver_allow_unasked(which: prop::sample::Index, order: [prop::sample::Index; 32]) {
        let (driver, _, lines) = which.get(&recordings()).clone();
        let mut operator = Operator::new(&driver);
        order.iter().for_each(|index| operator.hear(index.get::<String>(&lines)));
        let asked = operator.reports.iter().filter(|report| matches!(report, Report::Ask { .. })).count();
        let allows = ["\"accept\"", "\"selected\"", "\"permissionDecision\"", "\"updatedInput\""];
        let decided = operator.written.iter().filter(|line| allows.iter().any(|word| line.to_string().contains(word))).count();
        prop_assert!(decided <= asked);
    }
}

#[test]
fn codex_is_refused_if_it_does_not_echo_the_asking_policy() {
    for (policy, reviewer) in [("never", "user"), ("untrusted", "auto_review")] {
        let mut operator = Operator::new("codex");
        operator.hear(r#"{"id":1,"result":{"userAgent":"pilothouse/0.100.0 (Linux)"}}"#);
        operator.hear(r#"{"id":3,"result":{"config":{}}}"#);
        let opened = json!({"thread": {"id": "T"}, "model": "m", "approvalPolicy": policy, "approvalsReviewer": reviewer});
        operator.hear(&json!({"id": 6, "result": opened}).to_string());

        assert!(operator.story[0].contains("older than the tested"));
        assert!(matches!(
            operator.reports.last(),
            Some(Report::Broken(Problem { reason: Reason::Ungated, .. }))
        ));
        assert!(operator.written.iter().all(|line| line["method"] != "turn/start"));
    }
}

#[test]
fn codex_hands_steering_back_when_its_turn_never_begins() {
    let opened = json!({"thread": {"id": "T"}, "model": "m", "approvalPolicy": "untrusted", "approvalsReviewer": "user"});
    for is_refused in [true, false] {
        let mut operator = Operator::new("codex");
        operator.hear(r#"{"id":1,"result":{}}"#);
        operator.hear(r#"{"id":3,"result":{"config":{}}}"#);
        operator.order(Order::Steer(message("one more thing")));
        if is_refused {
            operator.hear(&json!({"id": 6, "result": opened}).to_string());
            operator.hear(r#"{"id":7,"error":{"message":"no"}}"#);
        } else {
            operator.order(Order::Interrupt);
        }
        assert!(
            matches!(operator.reports[..], [.., Report::SteerMissed(_), Report::TurnEnded(_)]),
            "{:#?}",
            operator.story
        );
    }
}

#[test]
fn claude_is_doubted_if_it_does_not_echo_its_promises() {
    let mut operator = Operator::new("claude");
    let said = json!({"claude_code_version": "3.0.0", "current_permission_mode": "bypassPermissions"});
    operator.hear(
        &json!({"type": "control_response", "response": {"request_id": "initialize", "response": said}})
            .to_string(),
    );
    for (line, doubt) in
        operator.story.iter().zip(["newer than the tested", "does not promise to block", "bypassPermissions"])
    {
        assert!(line.contains(doubt), "{line}");
    }
    assert_eq!(operator.story.len(), 4);
}

#[test]
fn claudes_turn_goes_on_when_steering_crosses_its_end() {
    let mut operator = Operator::new("claude");
    let state =
        |state| json!({"type": "system", "subtype": "session_state_changed", "state": state}).to_string();
    let (queued, result) = (r#"{"type":"command_lifecycle","state":"queued"}"#, r#"{"type":"result"}"#);
    [&state("idle"), &state("running"), queued].iter().for_each(|line| operator.hear(line));
    operator.order(Order::Steer(message("one more thing")));
    [result, &state("idle"), &state("running"), queued, result].iter().for_each(|line| operator.hear(line));
    assert!(operator.outcomes().is_empty());
    operator.hear(&state("idle"));
    assert_eq!(operator.outcomes(), [&Outcome::Done]);
}

#[test]
fn a_request_that_is_not_understood_is_refused_and_kept() {
    for (driver, request) in [
        (
            "claude",
            json!({"type": "control_request", "request_id": "r", "request": {"subtype": "can_use_tool"}}),
        ),
        ("codex", json!({"id": 0, "method": "item/new/requestApproval", "params": {}})),
        ("acp", json!({"id": 0, "method": "session/request_permission", "params": {}})),
    ] {
        let mut operator = Operator::new(driver);
        operator.hear(&request.to_string());
        let refusal = operator.written.last().unwrap();
        assert!(refusal["error"].is_object() || refusal["response"]["subtype"] == "error", "{refusal}");
        assert!(operator.story.last().unwrap().starts_with("unknown"));
    }
}

#[test]
fn each_agents_checklist_becomes_a_plan() {
    let todos =
        json!([{"content": "read", "status": "completed"}, {"content": "write", "status": "in_progress"}]);
    let call = json!({"type": "tool_use", "id": "c", "name": "TodoWrite", "input": {"todos": todos}});
    let steps = json!([{"step": "read", "status": "completed"}, {"step": "write", "status": "inProgress"}]);
    let claude = vec![
        json!({"type": "assistant", "message": {"content": [call]}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "c"}]}}),
    ];
    let codex = vec![json!({"method": "turn/plan/updated", "params": {"threadId": "T", "plan": steps}})];
    let acp = vec![
        json!({"id": 1, "result": {"protocolVersion": 1}}),
        json!({"id": 2, "result": {"sessionId": "S"}}),
        json!({"method": "session/update", "params": {"update": {"sessionUpdate": "plan", "entries": todos}}}),
    ];
    for (driver, lines) in [("claude", claude), ("codex", codex), ("acp", acp)] {
        let mut operator = Operator::new(driver);
        lines.iter().for_each(|line| operator.hear(&line.to_string()));
        let plan = r#"plan {"steps":[{"status":"completed","text":"read"},{"status":"in_progress","text":"write"}],"text":""}"#;
        assert_eq!(operator.story.last().unwrap(), plan, "{driver}");
    }
}

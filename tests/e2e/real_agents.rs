//! The real Claude Code and Codex, behind scripted models.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    STUBBORN, children, column, is_alive,
    real::{Real, python, script, with_agents},
    signal, text, until,
};

with_agents!(claude codex:
    a_tour_maps_onto_one_event_model,
    stop_leaves_no_process_and_resume_keeps_the_conversation,
    stop_withdraws_a_waiting_approval,
    a_crash_is_named_and_can_be_resumed,
    an_agent_that_no_daemon_returns_to_is_ended_and_can_be_resumed,
    an_idle_agent_is_resumed_unnoticed,
    steering_joins_the_running_turn,
    steering_that_a_stop_cuts_off_comes_first_on_resuming,
    an_image_reaches_the_model,
    the_model_can_be_switched,
    a_refused_login_fails_promptly,
    a_rate_limit_has_its_own_state,
    a_logged_out_agent_says_how_to_log_in,
    a_lost_conversation_is_named_and_begun_anew,
    clearing_the_conversation_changes_the_thread,
);

/// With `PILOTHOUSE_RECORD` set, this also rewrites the agent's recording of the tour.
fn a_tour_maps_onto_one_event_model(real: Real) {
    let (agent, repo, marker) = (real.agent, real.path("repo").display().to_string(), real.path("server"));
    let (python, server) = (python(), script("mcp_server.py"));
    let (mcp_call, subagent) = if agent == "claude" {
        real.write(
            "home/.claude.json",
            json!({"mcpServers": {"mine": {"command": python, "args": [server, marker]}}}).to_string(),
        );
        ("TOOL: mcp__mine__ping {}", "AGENT: RUN: touch nested ;; SAY: nested done")
    } else {
        let table = format!(
            "[mcp_servers.mine]\ncommand = {python:?}\nargs = [{server:?}, {marker:?}]\ntools.ping.approval_mode = \"approve\""
        );
        real.append("home/.codex/config.toml", &table);
        (
            "CALL: mcp__mine/ping {}",
            r#"CALL: multi_agent_v1/spawn_agent {"message":"RUN: touch nested\nSAY: nested done"}"#,
        )
    };
    real.program("recorded", &format!("{agent} \"$@\" | tee -a {}", real.path("traffic").display()));
    real.write(
        "pilothouse/config.toml",
        format!("sandbox = 'off'\n[agents.{agent}]\ncommand = [\"recorded\"]"),
    );
    real.ok(&["trust", "add"]);

    let task = real.begin(&format!(
        "THINK: pondering\nSAY: Looking now\nRUN: echo out | tee out; exit 3\nRUN: touch denied\nWRITE: {repo}/a.txt :: one\\ntwo\\nthree\n\
         EDIT: {repo}/a.txt :: two :: TWO\n{mcp_call}\nSAY: All done"
    ));
    real.allow("echo out | tee out; exit 3");
    real.ok(&["deny", text(&real.approval()["id"]), "--reason", "keep it tidy"]);
    real.allow("a.txt");
    assert!(text(&real.approval()["subject"]["action"]["files"][0]["diff"]).contains("-two\n+TWO"));
    real.allow("a.txt");
    assert!(real.approval()["kind"] == "mcp" && !real.path("server.called").exists());
    real.allow("mine.ping");
    real.finish(&task);

    assert!(!real.path("repo/denied").exists() && real.last_request().contains("keep it tidy"));
    assert_eq!(real.read("repo/a.txt").unwrap().trim_end(), "one\nTWO\nthree");
    assert_eq!(
        [real.said("work", "reasoning"), real.said("work", "message")],
        ["pondering", "Looking now\nAll done"]
    );
    assert_eq!(
        column(&real.events("work", "tool_call"), "kind"),
        ["command", "command", "edit", "edit", "mcp"]
    );
    let results = real.events("work", "tool_result");
    assert_eq!(column(&results, "status"), ["failed", "denied", "ok", "ok", "ok"]);
    assert_eq!(
        (&results[0]["exit_code"], text(&results[0]["output"]).trim(), text(&results[4]["output"])),
        (&json!(3), "out", "pong")
    );
    let changes = real.events("work", "file_change");
    assert_eq!(column(&changes, "status"), ["added", "added", "modified"]);
    assert!(text(&changes[2]["diff"]).starts_with("@@ -1,3 +1,3 @@\n one\n-two\n+TWO\n"), "{}", changes[2]);
    assert_eq!(real.session("work")["usage"]["output_tokens"], 6 * if agent == "claude" { 20 } else { 50 });

    let task = real.task(&["send", "work", subagent]);
    real.allow("touch nested");
    real.finish(&task);
    let spawn = real.events("work", "tool_call").into_iter().find(|call| call["kind"] == "subagent").unwrap();
    let nested: Vec<_> =
        real.all_events("work").into_iter().filter(|event| event["parent"] == spawn["call"]).collect();
    assert_eq!(column(&nested, "type"), ["tool_call", "file_change", "tool_result", "message"]);
    assert_eq!(real.events("work", "tool_result").last().unwrap()["output"], "nested done");
    assert_eq!((real.events("work", "unknown"), real.said("work", "notice")), (Vec::new(), String::new()));

    real.ok(&["stop", "work"]);
    if std::env::var_os("PILOTHOUSE_RECORD").is_some() {
        record(&real);
    }
}

fn record(real: &Real) {
    fn shorten(value: &mut Value) {
        match value {
            Value::String(text) => text.truncate(text.floor_char_boundary(200)),
            Value::Array(items) => {
                items.truncate(8);
                items.iter_mut().for_each(shorten);
            }
            Value::Object(fields) => {
                fields.retain(|name, _| !matches!(name.as_str(), "installationId" | "userAgentDetails"));
                fields.values_mut().for_each(shorten);
            }
            _ => {}
        }
    }
    let root = real.root.to_str().unwrap();
    let slug = root.replace(|c: char| !c.is_alphanumeric(), "-");
    let traffic = real.read("traffic").unwrap().replace(root, "/srv").replace(&slug, "-srv");
    let traffic = traffic.replace(&python(), "python3").replace(env!("CARGO_MANIFEST_DIR"), "/srv/project");
    let host = format!(
        "\"serverName\":\"{}\"",
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim()
    );
    let line = |line: &str| {
        let mut value = serde_json::from_str(&line.replace(&host, "\"serverName\":\"host\"")).unwrap();
        shorten(&mut value);
        format!("{value}\n")
    };
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{}/tour.jsonl", real.agent));
    std::fs::write(path, traffic.lines().map(line).collect::<String>()).unwrap();
}

/// Starts a turn that hangs in a command, and gives its task and processes.
fn hang(real: &Real) -> (String, [i32; 2]) {
    let task = real.begin(&format!("The password is heliotrope.\nRUN: {STUBBORN}"));
    real.allow("setsid");
    // Claude Code saves a conversation a moment after it begins.
    let is_saved = |(path, (_, content)): (PathBuf, (u32, Vec<u8>))| {
        path.extension().is_some_and(|ending| ending == "jsonl")
            && String::from_utf8_lossy(&content).contains("heliotrope")
    };
    until("the conversation to be saved", || real.picture("home").into_iter().any(is_saved).then_some(()));
    (task, [real.pid_in("escaped"), real.pid_in("waiting")])
}

#[track_caller]
fn assert_resumes(real: &Real) {
    real.ok(&["resume", "work", "--wait", "--timeout", "60", "SAY: back again"]);
    assert!(real.said("work", "message").ends_with("back again"));
    assert!(real.last_request().contains("heliotrope"), "the model sees the earlier conversation");
    assert_eq!(real.events("work", "thread_started").len(), 1);
}

fn stop_leaves_no_process_and_resume_keeps_the_conversation(real: Real) {
    let (task, processes) = hang(&real);
    real.ok(&["stop", "work"]);
    assert!(!processes.into_iter().any(is_alive));
    until("its session host to exit", || real.session_hosts().is_empty().then_some(()));
    assert_eq!([real.wait(&task), real.state("work")], ["interrupted", "stopped"]);
    assert_resumes(&real);
}

fn stop_withdraws_a_waiting_approval(real: Real) {
    real.begin("The password is heliotrope.\nRUN: touch never");
    let approval = real.approval();
    real.ok(&["stop", "work"]);
    real.refused(&["approve", text(&approval["id"])]);
    assert_resumes(&real);
    assert!(!real.path("repo/never").exists());
}

fn a_crash_is_named_and_can_be_resumed(real: Real) {
    let (task, processes) = hang(&real);
    signal(children(real.session_hosts()[0]).into_iter().min().unwrap(), Signal::SIGKILL);
    assert_eq!([real.wait(&task), real.state("work")], ["failed", "failed/crash"]);
    assert!(!processes.into_iter().any(is_alive));
    assert_resumes(&real);
}

fn an_agent_that_no_daemon_returns_to_is_ended_and_can_be_resumed(real: Real) {
    real.write("pilothouse/config.toml", "without_daemon_seconds = 1");
    let (task, processes) = hang(&real);
    let turn = crate::restarts::keep_daemons_away(&real);
    real.kill_daemon();
    until("the session host to finish", || real.hosts("").is_empty().then_some(()));
    drop(turn);
    assert!(!processes.into_iter().any(is_alive));
    assert_eq!(real.wait(&task), "interrupted");
    assert_resumes(&real);
}

fn an_idle_agent_is_resumed_unnoticed(real: Real) {
    real.write("pilothouse/config.toml", "idle_seconds = 0");
    real.finish(&real.begin("The password is heliotrope.\nSAY: noted"));
    until("the agent to end", || real.session_hosts().is_empty().then_some(()));
    let (notices, usage) = (real.said("work", "notice"), real.session("work")["usage"].clone());
    assert_resumes(&real);
    assert_eq!(real.said("work", "notice"), notices);
    assert_eq!(
        real.session("work")["usage"]["output_tokens"],
        2 * usage["output_tokens"].as_u64().unwrap(),
        "nothing counts twice"
    );
}

fn steering_joins_the_running_turn(real: Real) {
    let task = real.begin("RUN: touch true");
    real.approval();
    assert_eq!(real.task(&["steer", "work", "Mind the heliotrope."]), task);
    real.allow("true");
    real.finish(&task);
    assert!(real.last_request().contains("Mind the heliotrope."));
    real.ok(&["stop", "work"]);
    assert_eq!(real.list(&["task", "list", "--all"]).len(), 1, "it is not queued as well");
}

fn steering_that_a_stop_cuts_off_comes_first_on_resuming(real: Real) {
    real.begin("RUN: touch true\nRUN: touch again");
    real.approval();
    real.ok(&["steer", "work", "This one is taken in."]);
    real.allow("true");
    real.approval();
    real.ok(&["steer", "work", "SAY: corrected"]);
    real.ok(&["stop", "work"]);
    assert_eq!(column(&real.list(&["task", "list"]), "prompt"), ["SAY: corrected"]);
    real.ok(&["resume", "work", "--wait"]);
    assert_eq!(real.said("work", "message"), "corrected");
}

fn an_image_reaches_the_model(real: Real) {
    use base64::Engine;
    let pixel =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    real.write("repo/shot.png", base64::prelude::BASE64_STANDARD.decode(pixel).unwrap());
    real.begin("RUN: touch true");
    let task = real.task(&["send", "work", "--image", "shot.png", "SAY: seen"]);
    std::fs::remove_file(real.path("repo/shot.png")).unwrap();
    real.allow("true");
    real.finish(&task);
    assert!(real.last_request().contains(pixel));
}

fn the_model_can_be_switched(real: Real) {
    let [first, second] = if real.agent == "claude" {
        ["claude-haiku-5-5", "claude-sonnet-5-6"]
    } else {
        ["gpt-5.4", "gpt-5.2"]
    };
    let asked_for = || serde_json::from_str::<Value>(&real.last_request()).unwrap()["body"]["model"].clone();
    real.ok(&["run", "--name", "work", "--model", first, "--wait", "SAY: one"]);
    assert_eq!(asked_for(), first);
    real.ok(&["session", "model", "work", second]);
    real.ok(&["send", "work", "--wait", "SAY: two"]);
    assert_eq!([asked_for(), real.session("work")["active_model"].clone()], [second; 2]);
    real.ok(&["session", "model", "work", "default"]);
    real.ok(&["send", "work", "--wait", "SAY: three"]);
    assert!(
        asked_for() != first && asked_for() != second && real.session("work")["active_model"] == asked_for()
    );
}

fn a_refused_login_fails_promptly(real: Real) {
    assert_eq!([real.wait(&real.begin("FAIL: 401")), real.state("work")], ["failed", "failed/auth"]);
    assert!(real.events("work", "retry").len() <= 3, "the agent's own retries are cut short");
    assert!(text(&real.session("work")["detail"]).contains("Log in with"));
}

fn a_rate_limit_has_its_own_state(real: Real) {
    real.begin("FAIL: 429");
    // Claude Code keeps retrying for minutes; Codex gives up at once, and its task waits for a retry.
    real.await_state("work", if real.agent == "claude" { "running/rate_limit" } else { "idle/rate_limit" });
    assert!(text(&real.session("work")["detail"]).contains("429"));
}

fn a_logged_out_agent_says_how_to_log_in(mut real: Real) {
    let login = |real: &Real| {
        let checks: Vec<Value> = serde_json::from_slice(&real.output(&["--json", "doctor"]).stdout).unwrap();
        let status =
            |name: &str| checks.iter().find(|check| check["check"] == name).unwrap()["status"].clone();
        [status(real.agent), status(&format!("{} login", real.agent))]
    };
    assert_eq!(login(&real), ["ok", "ok"]);
    real.home.env.remove("ANTHROPIC_API_KEY");
    real.write(
        "home/.codex/config.toml",
        real.read("home/.codex/config.toml").unwrap_or_default().replace("model_provider = ", "# "),
    );
    assert_eq!(login(&real), ["ok", "fail"]);

    assert_eq!([real.wait(&real.begin("SAY: hi")), real.state("work")], ["failed", "failed/auth"]);
    let detail = real.session("work")["detail"].to_string().to_lowercase();
    assert!(detail.contains("not logged in") && detail.contains(&format!("`{}", real.agent)), "{detail}");
}

fn a_lost_conversation_is_named_and_begun_anew(real: Real) {
    real.begin("RUN: touch the-real-task");
    real.approval();
    real.ok(&["stop", "work"]);
    std::fs::remove_dir_all(real.path(if real.agent == "claude" {
        "home/.claude/projects"
    } else {
        "home/.codex/sessions"
    }))
    .unwrap();
    assert_eq!(
        [real.wait(&real.task(&["resume", "work"])), real.state("work")],
        ["failed", "failed/thread_lost"]
    );
    let again = real.task(&["resume", "work"]);
    real.allow("the-real-task");
    real.finish(&again);
}

fn clearing_the_conversation_changes_the_thread(real: Real) {
    real.finish(&real.begin("The password is heliotrope.\nSAY: one"));
    let before = real.session("work")["thread"].clone();
    real.ok(&["send", "work", "--wait", "/clear"]);
    real.ok(&["stop", "work"]);
    real.ok(&["send", "work", "--wait", "SAY: two"]);
    assert!(real.session("work")["thread"] != before && !real.last_request().contains("heliotrope"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_reads_the_workspace_unasked_and_nothing_else() {
    let real = Real::new("claude");
    real.write("home/secret", "hunter2");
    std::os::unix::fs::symlink(real.path("home/secret"), real.path("repo/link")).unwrap();
    let task = real.begin(&format!(
        "READ: {0}/README.md\nREAD: {0}/link\nREAD: ~/secret\nRUN: cat link",
        real.path("repo").display()
    ));
    for (summary, reason) in [
        ("link", "reads ~/secret, outside"),
        ("secret", "reads ~/secret, outside"),
        ("cat link", "reads ~/secret, outside"),
    ] {
        let approval = real.approval();
        assert!(
            text(&approval["summary"]).ends_with(summary) && text(&approval["reason"]).starts_with(reason),
            "{approval}"
        );
        real.ok(&["deny", text(&approval["id"])]);
    }
    real.finish(&task);
    assert_eq!(column(&real.events("work", "tool_result"), "status"), ["ok", "denied", "denied", "denied"]);
    assert!(!real.requests().contains("hunter2"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_asks_questions_and_leaves_plan_mode_when_its_plan_is_allowed() {
    let real = Real::new("claude");
    let options = json!([{"label": "Red", "description": ""}, {"label": "Blue", "description": ""}]);
    let question = json!({"questions": [{"question": "Which?", "header": "Pick", "multiSelect": false, "options": options}]});
    let task = real.task(&["run", "--name", "work", "--plan", &format!("TOOL: AskUserQuestion {question}")]);
    assert_eq!(real.approval()["kind"], "question");
    assert!(real.refused(&["approve", "a1"]).contains("is a question"));
    real.ok(&["answer", "a1", "Blue"]);
    real.finish(&task);
    let request = real.last_request();
    assert!(request.contains(r#"\"Which?\"=\"Blue\""#));

    let start = request.find(real.path("home/.claude/plans").to_str().unwrap()).unwrap();
    let plan_file = &request[start..start + request[start..].find(".md").unwrap() + 3];
    let task =
        real.task(&["send", "work", &format!("WRITE: {plan_file} :: 1. Paint it\nTOOL: ExitPlanMode {{}}")]);
    real.allow(".md");
    assert_eq!(
        (&real.approval()["kind"], &real.session("work")["plan_mode"]),
        (&json!("plan"), &json!(true))
    );
    real.allow("1. Paint it");
    real.finish(&task);
    assert_eq!(real.session("work")["plan_mode"], false);

    real.ok(&["session", "plan", "work", "on"]);
    real.ok(&["send", "work", "--wait", "SAY: planning"]);
    assert_eq!(real.session("work")["plan_mode"], true);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_asks_questions_and_proposes_in_plan_mode() {
    let real = Real::new("codex");
    let options = json!([{"label": "Red", "description": "r"}, {"label": "Blue", "description": "b"}]);
    let question =
        json!({"questions": [{"id": "q", "header": "Pick", "question": "Which?", "options": options}]});
    let proposal = r"SAY: <proposed_plan>\n1. Paint it\n</proposed_plan>";
    let task = real.task(&[
        "run",
        "--name",
        "work",
        "--plan",
        &format!("CALL: request_user_input {question}\n{proposal}"),
    ]);
    real.ok(&["answer", text(&real.approval()["id"]), "Mauve"]);
    real.finish(&task);
    assert!(real.last_request().contains("Mauve"));
    assert_eq!(real.said("work", "plan").trim(), "1. Paint it");

    real.ok(&["session", "plan", "work", "off"]);
    real.ok(&["send", "work", "--wait", proposal]);
    assert_eq!(real.events("work", "plan").len(), 1, "outside plan mode it is only a message");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_command_that_outlasts_codexs_cleared_conversation_holds_up_no_turn() {
    let real = Real::new("codex");
    let task = real
        .begin(r#"CALL: exec_command {"cmd": "until [ -e go ]; do touch waiting; sleep 0.1; done", "yield_time_ms": 250}"#);
    real.allow("until");
    real.finish(&task);
    real.ok(&["send", "work", "--wait", "/clear"]);
    real.write("repo/go", "");
    until("the command to end", || real.events("work", "tool_result").pop());
    real.finish(&real.task(&["send", "work", "SAY: next"]));
    assert_eq!(column(&real.events("work", "tool_call"), "kind"), ["command"]);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_variable_that_codexs_settings_name_is_refreshed_by_a_send() {
    let mut real = Real::new("codex");
    real.finish(&real.begin("SAY: hi"));
    let session_host = real.session_hosts();
    real.home.set("UNRELATED", "new");
    real.ok(&["send", "work", "--wait", "SAY: same process"]);
    assert_eq!(real.session_hosts(), session_host);
    real.home.set("SCRIPTED_KEY", "another");
    real.ok(&["send", "work", "--wait", "SAY: new process"]);
    assert_ne!(real.session_hosts(), session_host);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_asks_in_code_mode_too() {
    let real = Real::new("codex");
    let task = real.task(&[
        "run",
        "--name",
        "work",
        "--model",
        "gpt-6.3-astra",
        "RUN: touch denied\nWRITE: a.txt :: allowed",
    ]);
    real.ok(&["deny", text(&real.approval()["id"])]);
    real.allow("a.txt");
    real.finish(&task);
    assert!(
        real.requests().contains("tools.exec_command")
            && !real.path("repo/denied").exists()
            && real.path("repo/a.txt").exists()
    );
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claudes_background_work_outlasts_its_task_and_starts_a_turn_of_its_own() {
    let real = Real::new("claude");
    let command =
        json!({"command": "until [ -e go ]; do touch waiting; sleep 0.1; done", "run_in_background": true});
    let task = real.begin(&format!("TOOL: Bash {command}"));
    real.allow("until");
    real.finish(&task);
    assert!(real.events("work", "tool_result").is_empty());

    real.write("repo/go", "");
    let unprompted = until("a turn without a task", || {
        real.events("work", "message").into_iter().find(|said| said["task"].is_null())
    });
    assert_eq!(unprompted["turn"], "u2");
    assert_eq!(column(&real.events("work", "tool_result"), "status"), ["ok"]);
    real.await_state("work", "idle");
}

//! What the real agents can do bare, and what they say of their failures, holds under supervision.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{
    column,
    real::{Real, python, script, with_agents},
    text, until,
};

with_agents!(claude codex:
    what_would_fail_again_is_not_retried_and_has_its_own_reason,
    the_agents_own_prohibitions_hold_with_no_import_and_no_trust,
    effort_is_set_switched_and_outlasts_the_process,
    a_server_that_asks_the_user_gets_a_question_card,
    a_slash_command_that_cannot_work_never_reaches_the_model,
    a_login_to_an_mcp_server_is_completed_and_lasts,
    an_undo_takes_the_conversation_back_and_a_redo_returns_it,
    at_a_usage_limit_the_fallback_goes_on_with_a_handover,
);

fn run(real: &Real, flags: &[&str], prompt: &str) -> String {
    real.task(
        &[&["run", "--agent", real.agent, "--name", "work", "--approvals", "trusting"], flags, &[prompt]]
            .concat(),
    )
}

fn send(real: &Real, prompt: &str) {
    real.finish(&real.task(&["send", "work", prompt]));
}

fn what_would_fail_again_is_not_retried_and_has_its_own_reason(real: Real) {
    real.write("pilothouse/config.toml", "[tasks]\nretry_seconds = 0");
    let failures = match real.agent {
        "claude" => {
            [("STOP: refusal", "refusal"), ("FAIL: 404", "model"), ("STOP: max_tokens", "output_limit")]
        }
        _ => [
            ("SSEFAIL: cyber_policy", "refusal"),
            ("SSEFAIL: model_not_found", "model"),
            ("SSEFAIL: insufficient_quota", "quota"),
        ],
    };
    for (prompt, reason) in failures {
        let task = real.start(real.agent, reason, prompt);
        assert_eq!(real.wait(&task), "failed", "{prompt}");
        assert_eq!(
            (real.state(reason), &real.shown(&task)["turns"]),
            (format!("failed/{reason}"), &1.into()),
            "{}",
            real.session(reason)
        );
        assert_eq!(real.events(reason, "unknown"), [] as [Value; 0]);
    }
}

fn the_agents_own_prohibitions_hold_with_no_import_and_no_trust(real: Real) {
    let real = real.sandboxed();
    if real.agent == "claude" {
        real.write("home/.claude/settings.json", r#"{"permissions": {"ask": ["Bash(touch:*)"]}}"#);
        real.write(
            "repo/.claude/settings.json",
            r#"{"permissions": {"deny": ["Bash(mkdir *)"], "allow": ["Bash(touch *)"]}}"#,
        );
    } else {
        real.write("home/.codex/rules/default.rules", r#"prefix_rule(pattern=["touch"], decision="prompt")"#);
        real.write("repo/.codex/rules/ours.rules", r#"prefix_rule(pattern=["mkdir"], decision="forbidden")"#);
    }
    let task = run(&real, &[], "RUN: mkdir denied\nRUN: touch asked\nRUN: echo > free");
    let card = real.approval();
    assert_eq!(card["summary"], "touch asked");
    real.ok(&["deny", text(&card["id"])]);
    real.finish(&task);
    assert_eq!(real.shell("ls"), "README.md\nfree\n");
}

fn effort_is_set_switched_and_outlasts_the_process(real: Real) {
    let real = real.sandboxed();
    let used = |level: &str| {
        let request = real.last_request();
        assert!(request.replace(' ', "").contains(&format!(r#""effort":"{level}""#)), "{level}");
    };
    real.finish(&run(&real, &["--effort", "low"], "SAY: one"));
    used("low");
    assert!(real.refused(&["session", "effort", "work", "some"]).contains("low, medium, high"));
    real.ok(&["session", "effort", "work", "high"]);
    send(&real, "SAY: two");
    used("high");
    let last = if real.agent == "claude" { "max" } else { "high" };
    if real.agent == "claude" {
        send(&real, "/effort max");
    }
    until("the session to have it", || (real.session("work")["effort"] == last).then_some(()));
    real.ok(&["daemon", "stop"]);
    send(&real, "SAY: three");
    used(last);
}

fn a_server_that_asks_the_user_gets_a_question_card(real: Real) {
    let real = real.sandboxed();
    let (python, server) = (python(), real.path("repo/server.py").display().to_string());
    std::fs::copy(script("asking_server.py"), &server).unwrap();
    let prompt = if real.agent == "claude" {
        let servers =
            json!({"mcpServers": {"shop": {"command": python, "args": [server], "alwaysLoad": true}}});
        real.write("home/.claude.json", servers.to_string());
        "TOOL: mcp__shop__region {}\nTOOL: mcp__shop__confirm {}"
    } else {
        real.append(
            "home/.codex/config.toml",
            &format!("\n[mcp_servers.shop]\ncommand = {python:?}\nargs = [{server:?}]\n"),
        );
        "JS: text(await tools.mcp__shop__region({}))\nJS: text(await tools.mcp__shop__confirm({}))"
    };
    let model: &[&str] = if real.agent == "codex" { &["--model", "gpt-6.3-astra"] } else { &[] };
    let task = run(&real, model, prompt);
    for (words, reply) in [("Which region?", "eu"), ("Drop the table?", "No")] {
        let card = real.approval();
        assert!(card["kind"] == "question" && text(&card["summary"]).contains(words), "{card}");
        real.ok(&["answer", text(&card["id"]), reply]);
    }
    real.finish(&task);
    assert_eq!(column(&real.events("work", "tool_result"), "output"), ["accept eu", "decline None"]);
}

fn a_slash_command_that_cannot_work_never_reaches_the_model(real: Real) {
    assert_eq!(real.wait(&real.begin("/vim")), "failed");
    assert!(text(&real.session("work")["detail"]).starts_with("/vim ") && !real.requests().contains("/vim"));
}

fn a_login_to_an_mcp_server_is_completed_and_lasts(real: Real) {
    let real = real.sandboxed();
    let mut server =
        real.command(python()).arg(script("login_server.py")).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("http://127.0.0.1:{port}/mcp");
    let (flags, call): (&[&str], _) = if real.agent == "claude" {
        let servers = json!({"mcpServers": {"tickets": {"type": "http", "url": url, "alwaysLoad": true}}});
        real.write("home/.claude.json", servers.to_string());
        (&[], "TOOL: mcp__tickets__whoami {}")
    } else {
        real.append("home/.codex/config.toml", &format!("\n[mcp_servers.tickets]\nurl = {url:?}\n"));
        (&["--model", "gpt-6.3-astra"], "JS: text(await tools.mcp__tickets__whoami({}))")
    };
    real.finish(&run(&real, flags, "SAY: hi"));
    until("the notice", || real.said("work", "notice").contains("Send `/mcp login tickets`").then_some(()));
    assert_eq!(real.wait(&real.task(&["send", "work", "/mcp login nobody"])), "failed");

    let login = real.task(&["resume", "work", "/mcp login tickets"]);
    let card = real.approval();
    let question = text(&card["subject"]["questions"][0]["question"]);
    let page = question.split(' ').find(|word| word.starts_with("http")).unwrap();
    let visit = ["-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])", page];
    assert!(real.command(python()).args(visit).status().unwrap().success());
    if real.agent == "claude" {
        real.ok(&["answer", text(&card["id"]), "Yes"]);
    }
    real.finish(&login);
    assert_eq!(real.list(&["approval", "list"]), [] as [Value; 0]);
    send(&real, call);
    assert_eq!(real.last_output("work"), "You are logged in");

    real.ok(&["stop", "work"]);
    real.finish(
        &real.task(
            &[&["run", "--agent", real.agent, "--name", "next", "--approvals", "trusting"], flags, &[call]]
                .concat(),
        ),
    );
    assert_eq!(real.last_output("next"), "You are logged in");
    assert!(!real.requests().contains("/mcp login"));
    server.kill().unwrap();
    server.wait().unwrap();
}

fn an_undo_takes_the_conversation_back_and_a_redo_returns_it(real: Real) {
    let real = real.sandboxed();
    let first = run(&real, &[], "RUN: touch apple");
    real.finish(&first);
    send(&real, "RUN: touch banana");
    send(&real, "SAY: cherry");
    let rewind = || real.ok(&["undo", "work", "--conversation", "--yes"]);
    let heard = |prompt: &str| {
        send(&real, prompt);
        let request = real.last_request();
        let fruit = ["apple", "banana", "cherry", "damson", "elder", "fig-tree"];
        Vec::from_iter(fruit.into_iter().filter(|one| request.contains(one))).join(" ")
    };
    assert!(
        real.refused(&["undo", "work", "--conversation", "--yes", "--task", &first])
            .contains("undo that first")
    );

    rewind();
    rewind();
    assert_eq!(real.shell("ls"), "README.md\napple\n");
    assert!(real.refused(&["session", "take-over", "work"]).contains("send one first"));
    real.ok(&["redo", "work"]);
    real.crash_and_restart();
    assert_eq!(real.shell("ls"), "README.md\napple\nbanana\n");
    assert_eq!(heard("SAY: damson"), "apple banana damson");
    real.ok(&["stop", "work"]);
    real.finish(&real.task(&["resume", "work", "SAY: elder"]));
    assert!(!real.last_request().contains("cherry") && real.last_request().contains("damson"));

    for _ in ["elder", "damson", "banana"] {
        rewind();
    }
    assert_eq!(heard("SAY: elder"), "apple elder");
    real.ok(&["undo", "work", "--conversation", "--yes", "--task", &first]);
    assert_eq!((heard("SAY: fig-tree").as_str(), real.shell("ls").as_str()), ("fig-tree", "README.md\n"));
    assert!(!real.said("work", "notice").contains("lacks"));
    let handover = real.ok(&["session", "handover", "work"]);
    assert!(handover.contains("fig-tree") && !handover.contains("banana"), "{handover}");

    let cut = real.task(&["send", "work", "RUN: touch grape\nRUN: sleep 600"]);
    until("the command", || real.path("repo/grape").exists().then_some(()));
    real.ok(&["stop", "work"]);
    real.ok(&["undo", "work", "--conversation", "--yes", "--task", &cut]);
    let again = real.task(&["resume", "work"]);
    assert_eq!(real.shown(&again)["prompt"], real.shown(&cut)["prompt"]);
}

fn at_a_usage_limit_the_fallback_goes_on_with_a_handover(mut real: Real) {
    if real.home.env.remove("ANTHROPIC_API_KEY").is_some() {
        real.home.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    }
    let code = if real.agent == "codex" { "usage_limit_reached" } else { "" };
    let limit = format!("FAIL: 429 99 {code} {}", jiff::Timestamp::now().as_second() + 9000);
    let settings = format!("pilothouse/profiles/{}.toml", real.agent);
    real.write(&settings, "fallback = 'nobody'");
    let held = real.start(real.agent, "alone", &limit);
    until("the limit", || (real.task_state(&held) == "queued/rate_limit").then_some(()));
    assert!(
        real.said("alone", "notice").contains("The fallback cannot take over: there is no agent or profile")
    );

    real.write(&settings, "fallback = 'script'");
    real.finish(&real.begin("SAY: The plan is made"));
    real.finish(&real.task(&["send", "work", &limit]));
    assert_eq!(real.session("work")["profile"], "script");
    assert!(real.said("work", "handover").contains("The plan is made"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn the_calls_of_a_workflows_agents_show_below_it() {
    let real = Real::new("claude").sandboxed();
    real.ok(&["policy", "add", "deny", "touch forbidden"]);
    // In two parts, or the scripted model would follow these lines itself.
    let steps = r#"["", "echo made > made; echo hi", "touch forbidden", "false"].join("\nRUN" + ": ")"#;
    let script = format!("export const meta = {{name: 'w', description: 'd'}}\nawait agent({steps})");
    real.finish(&run(&real, &[], &format!("TOOL: Workflow {}", json!({"script": script}))));
    let nested = || {
        let results = real.events("work", "tool_result");
        let workflow = results.iter().find(|result| result["parent"].is_null())?["call"].clone();
        Some(Vec::from_iter(results.into_iter().filter(|result| result["parent"] == workflow)))
    };
    let results = until("the end of the workflow", nested);
    assert_eq!(column(&results, "status"), ["ok", "denied", "failed"]);
    assert_eq!((text(&results[0]["output"]), &results[2]["exit_code"]), ("hi", &1.into()));
    assert!(real.ok(&["diff", "work", "--stat"]).contains("made"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_reviews_and_gets_the_answer_to_a_question_that_it_did_not_wait_for() {
    let real = Real::new("codex").sandboxed();
    let ask = r#"CALL: request_user_input_async {"questions": [{"title": "Which database?", "options": ["Postgres", "SQLite"]}]}"#;
    real.finish(&run(&real, &["--model", "gpt-6.3-astra"], ask));
    let card = real.approval();
    assert_eq!((text(&card["kind"]), real.state("work").as_str()), ("question", "idle"));
    real.ok(&["answer", text(&card["id"]), "DuckDB"]);
    until("the answer to arrive", || real.requests().contains(r"Which database?\nDuckDB").then_some(()));

    send(&real, "/review the parser");
    assert!(
        real.last_request().contains("Act as a code reviewer") && real.events("work", "unknown").is_empty()
    );
    real.ok(&["policy", "add", "deny", "touch *"]);
    send(&real, "/review the tests\nRUN: touch denied");
    assert!(!real.path("repo/denied").exists() && real.ok(&["approval", "log"]).contains("touch denied"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_subscriber_on_extra_usage_is_not_at_the_limit() {
    let mut real = Real::new("claude").sandboxed();
    real.home.env.remove("ANTHROPIC_API_KEY");
    real.home.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    real.home.set("CLAUDE_CODE_MAX_RETRIES", "0");
    real.write("pilothouse/config.toml", "[tasks]\nretry_seconds = 0");
    let task = run(&real, &[], "OVERAGE:\nRUN: true\nFAIL: 429 1\nSAY: Through");
    until("the first turn's end", || {
        (!real.events("work", "task_held").is_empty() || real.task_state(&task) == "done").then_some(())
    });
    assert_eq!(real.shown(&task)["retried"], 1);
    real.finish(&task);
    let usage = real.ok(&["usage"]);
    assert!(usage.contains("5 hours") && usage.contains("7 days"), "{usage}");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn monitors_wake_ups_and_loops_are_work_in_the_background_until_they_end() {
    let real = Real::new("claude").sandboxed();
    let start = r#"TOOL: ToolSearch {"query": "select:Monitor,ScheduleWakeup,CronCreate,CronDelete"}
TOOL: Monitor {"description": "ci", "timeout_ms": 300000, "command": "until [ -e green ]; do sleep 0.05; done"}
TOOL: CronCreate {"cron": "0 0 1 1 *", "prompt": "again"}
TOOL: ScheduleWakeup {"delaySeconds": 3600, "reason": "later", "prompt": "again", "noop": false}"#;
    real.finish(&run(&real, &[], start));
    let has = |count| {
        until("the list", || (real.session("work")["background"].as_array()?.len() == count).then_some(()))
    };
    has(3);
    real.write("repo/green", "");
    has(2);
    send(&real, r#"TOOL: ScheduleWakeup {"stop": true}"#);
    has(1);
    real.ok(&["stop", "work"]);
    has(0);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_check_waits_for_a_build_in_the_background_but_not_for_ever() {
    let real = Real::new("claude").sandboxed();
    let build = r#"TOOL: Bash {"command": "until [ -e go ]; do sleep 0.05; done; touch built", "run_in_background": true}"#;
    let task = run(&real, &["--check", "test -e built", "--check-rounds", "0"], build);
    until("the check to wait", || {
        column(&real.events("work", "notice"), "text")
            .iter()
            .any(|text| text.starts_with("The check waits"))
            .then_some(())
    });
    real.write("repo/go", "");
    real.finish(&task);

    real.write("pilothouse/config.toml", "[tasks]\ncheck_delay_seconds = 1");
    let server = r#"TOOL: Bash {"command": "until false; do sleep 1; done", "run_in_background": true}"#;
    real.finish(&real.task(&["send", "work", "--check", "true", server]));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn sessions_that_share_a_budget_overshoot_it_by_a_request_each_at_most() {
    let real = Real::new("claude").sandboxed();
    real.finish(&real.begin("SAY: one request"));
    let price = real.session("work")["usage"]["cost_usd"].as_f64().unwrap();
    real.ok(&["budget", "set", "--day", "--cost", &(price * 12.5).to_string()]);
    let prompt = "RUN: true\n".repeat(30);
    let tasks =
        [(); 4].map(|()| real.task(&["run", "--agent", "claude", "--approvals", "trusting", &prompt]));
    for task in tasks {
        until("the pause", || (real.task_state(&task) == "queued/budget").then_some(()));
    }
    let requests = real.requests().lines().filter(|line| line.contains("RUN: true")).count();
    assert!((11..=12 + 4).contains(&requests), "{requests}");
    let spent = real.list(&["budget", "list"])[0]["spent"]["cost_usd"].as_f64().unwrap();
    assert!(spent >= price * 12.5 && spent <= price * 17.1, "{}", spent / price);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_write_with_a_relative_path_shows_once_and_a_commit_adds_no_raw_line() {
    let real = Real::new("claude").sandboxed();
    real.finish(&run(&real, &[], "WRITE: notes.txt :: x\nRUN: git add . && git commit -qm notes"));
    assert_eq!((real.events("work", "file_change").len(), real.events("work", "unknown").len()), (1, 0));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn commands_and_edits_that_codex_made_from_javascript_are_imported() {
    let real = Real::new("codex");
    real.bare(
        &["-m", "gpt-6.3-astra", "--dangerously-bypass-approvals-and-sandbox"],
        "RUN: exit 3\nWRITE: a.txt :: x\nJS: text(1)\nSAY: end",
    );
    real.ok(&["session", "import"]);
    assert_eq!(column(&real.events("s1", "tool_call"), "kind"), ["command", "edit", "tool"]);
    assert_eq!(column(&real.events("s1", "tool_result"), "status"), ["failed", "ok", "ok"]);
    assert_eq!(real.events("s1", "file_change").len(), 1);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_budget_counts_and_stops_claude_codes_sub_agents_and_workflows() {
    let real = Real::new("claude").sandboxed();
    let steps = "await agent(Array(26).fill('').join('\\nRUN' + ': true'))";
    let script = format!("export const meta = {{name: 'w', description: 'd'}}\n{steps}");
    let prompts = [
        format!("AGENT: {}", ["RUN: true"; 25].join(" ;; ")),
        format!("TOOL: Workflow {}", json!({"script": script})),
    ];
    for (number, prompt) in prompts.iter().enumerate() {
        for (flag, limit) in [("--max-tokens", "1200"), ("--max-cost", "0.008")] {
            let (name, before) =
                (format!("s{number}{flag}"), real.requests().matches("\"/v1/messages").count());
            let task = real.task(&[
                "run",
                "--agent",
                "claude",
                "--name",
                &name,
                "--approvals",
                "trusting",
                flag,
                limit,
                prompt,
            ]);
            until("the pause", || (real.task_state(&task) == "queued/budget").then_some(()));
            // Each request has 120 tokens, so ten use the budget up.
            let counted = real.session(&name)["usage"]["output_tokens"].as_u64().unwrap() / 20;
            let made = real.requests().matches("\"/v1/messages").count() - before;
            assert!((9..=12).contains(&counted) && made <= 12, "{name}: {counted} of {made}");
        }
    }
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn an_untrusted_folders_deny_rules_hold_for_what_claude_code_does_unasked() {
    let real = Real::new("claude").sandboxed();
    real.write("repo/data/list.csv", "hidden rows");
    real.write(
        "repo/.claude/settings.json",
        r#"{"permissions": {"deny": ["Read(/data/**)", "Agent(general-purpose)"]}}"#,
    );
    real.finish(&run(&real, &[], "Look at @data/list.csv and @README.md\nAGENT: RUN: touch nested"));
    assert!(!real.requests().contains("hidden rows") && real.requests().contains("hello"));
    assert!(!real.path("repo/nested").exists());
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_computed_prohibition_of_codexs_asks() {
    let real = Real::new("codex").sandboxed();
    real.write(
        "home/.codex/rules/a.rules",
        "for name in ['a']:\n    prefix_rule(pattern=[\"touch\", name], decision='forbidden')",
    );
    run(&real, &[], "RUN: mkdir free\nRUN: touch a");
    assert_eq!(real.approval()["summary"], "touch a");
}

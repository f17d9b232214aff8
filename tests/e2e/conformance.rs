//! One story that every agent must get through, in a sandbox. What differs between them must be what
//! the table in `docs/agents.md` says.

use nix::sys::signal::Signal;

use crate::support::{
    children, column, is_alive,
    real::{Real, with_agents},
    signal, text, until,
};

with_agents!(claude codex opencode gemini hermes script: it_does_what_the_docs_say);

/// That model calls its tools from JavaScript.
#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_does_so_with_its_default_model_too() {
    let real = Real::new("codex");
    let settings = real.read("home/.codex/config.toml").unwrap();
    real.write(
        "home/.codex/config.toml",
        settings.split_once('\n').filter(|(first, _)| first.starts_with("model =")).unwrap().1,
    );
    it_does_what_the_docs_say(real);
}

fn it_does_what_the_docs_say(real: Real) {
    story(real);
}

pub fn story(real: Real) -> Real {
    real.write("repo/stubborn", "setsid -f sleep 600; touch $1; sleep 600");
    let real = real.sandboxed();
    // Each of these steps holds for every agent, or fails the test.
    let first = real.task(&[
        "run",
        "--agent",
        real.agent,
        "--name",
        "work",
        "--approvals",
        "careful",
        "The password is heliotrope.\nSAY: hello there",
    ]);
    real.finish(&first);
    assert_eq!(real.said("work", "message"), "hello there");
    let gives_exit_code = allow_deny_and_edit(&real);
    let usage = real.session("work")["usage"].clone();
    stop_and_resume(&real);
    crash_and_resume(&real);
    assert_eq!(real.events("work", "unknown"), Vec::<serde_json::Value>::new());
    assert!(!real.said("work", "notice").contains("without asking"), "{}", real.said("work", "notice"));

    let remembers = |mark: &str| real.agent != "script" && real.last_request().contains(mark);
    let seen = [
        ("Message, allow, deny, edit", true),
        ("Stop, resume, crash", true),
        (
            "Remembers the conversation and the cut turn",
            ["heliotrope", "Remember marigold", "Remember foxglove"].into_iter().all(remembers),
        ),
        ("Exit codes", gives_exit_code),
        ("Tokens", usage["output_tokens"] != 0),
        ("Cost", !usage["cost_usd"].is_null()),
        ("Context fill", !usage["context_size"].is_null()),
    ];
    for (feature, has_it) in seen {
        assert_eq!(documented(feature, real.agent), if has_it { "yes" } else { "no" }, "{feature}");
    }
    assert_eq!(real.session("work")["network"], "ask");
    assert!(!column(&real.events("work", "approval_requested"), "kind").contains(&"network"));
    real
}

fn documented(feature: &str, agent: &str) -> &'static str {
    let row = |start: &str| {
        let line = include_str!("../../docs/agents.md").lines().find(|line| line.starts_with(start));
        line.unwrap_or_else(|| panic!("the docs have no row {start}")).split('|').map(str::trim)
    };
    let cell = row("| | `claude`")
        .zip(row(&format!("| {feature} |")))
        .find(|(name, _)| name.trim_matches('`') == agent);
    cell.unwrap().1
}

/// Says whether the command's exit code came through.
fn allow_deny_and_edit(real: &Real) -> bool {
    let file = real.path("repo/a.txt").display().to_string();
    let script = format!(
        "RUN: echo out | tee out; exit 3\nRUN: touch denied\nWRITE: {file} :: one\\ntwo\nSAY: all done"
    );
    let task = real.task(&["send", "work", &script]);
    assert_eq!(
        (&real.approval()["summary"], real.read("repo/out")),
        (&"echo out | tee out; exit 3".into(), None)
    );
    real.allow("exit 3");
    assert_eq!(real.approval()["summary"], "touch denied");
    real.ok(&["deny", text(&real.approval()["id"]), "--reason", "keep it tidy"]);
    assert!(text(&real.approval()["subject"]["action"]["files"][0]["diff"]).contains("+one\n+two"));
    assert!(!real.path("repo/a.txt").exists());
    real.allow("a.txt");
    real.finish(&task);

    assert_eq!(real.read("repo/a.txt").unwrap().trim_end(), "one\ntwo");
    assert!(!real.path("repo/denied").exists());
    assert!(real.agent == "script" || real.last_request().contains("keep it tidy"));
    assert_eq!(column(&real.events("work", "tool_call"), "kind"), ["command", "command", "edit"]);
    let results = real.events("work", "tool_result");
    assert_eq!(
        (text(&results[0]["output"]).trim(), &column(&results, "status")[1..]),
        ("out", &["denied", "ok"][..])
    );
    assert_eq!(
        column(&real.events("work", "file_change"), "path"),
        [real.path("repo/out").to_str().unwrap(), &file]
    );
    // Each call of a scripted model counts as many, so a running total would show.
    let (calls, usage) = (
        real.requests().lines().filter(|line| line.contains("\"tools\": [{")).count(),
        &real.session("work")["usage"],
    );
    assert_eq!(usage["output_tokens"], calls * if real.agent == "codex" { 50 } else { 20 }, "{usage}");
    results[0]["exit_code"] == 3
}

/// Starts a turn that hangs in a command, and gives its task and all the session's processes.
fn hang(real: &Real, mark: &str) -> (String, Vec<i32>) {
    let task = real.task(&["send", "work", &format!("Remember {mark}.\nRUN: sh stubborn {mark}")]);
    real.allow(mark);
    until(mark, || real.read(&format!("repo/{mark}")));
    (task, real.session_processes())
}

fn stop_and_resume(real: &Real) {
    let (task, processes) = hang(real, "marigold");
    real.ok(&["stop", "work"]);
    assert!(!processes.into_iter().any(is_alive) && real.session_hosts().is_empty());
    assert_eq!([real.wait(&task), real.state("work")], ["interrupted", "stopped"]);
    assert_eq!(real.events("work", "tool_result").last().unwrap()["status"], "cancelled");
    resume(real, "back again");
}

fn crash_and_resume(real: &Real) {
    let (task, processes) = hang(real, "foxglove");
    // Claude Code writes its transcript a moment late.
    let has_prompt = |(_, bytes): &(u32, Vec<u8>)| {
        String::from_utf8_lossy(bytes).contains(r#""user","content":"Remember foxglove"#)
    };
    let is_written = || real.picture("home/.claude/projects").values().any(has_prompt);
    until("its transcript", || (real.agent != "claude" || is_written()).then_some(()));
    // Past the session host and bwrap's two.
    let agent = (0..3).fold(real.session_hosts()[0], |parent, _| children(parent).into_iter().min().unwrap());
    signal(agent, Signal::SIGKILL);
    assert_eq!([real.wait(&task), real.state("work")], ["failed", "failed/crash"]);
    assert!(!processes.into_iter().any(is_alive));
    resume(real, "and again");
}

#[track_caller]
fn resume(real: &Real, words: &str) {
    real.finish(&real.task(&["resume", "work", &format!("SAY: {words}")]));
    assert_eq!(real.events("work", "message").last().unwrap()["text"], words);
    assert_eq!(real.events("work", "thread_started").len(), 1);
}

//! Conversations that the agents saved by themselves.

use serde_json::{Value, json};

use crate::support::{
    Home, column,
    real::{Real, with_agents},
    text,
};

with_agents!(claude codex: a_conversation_of_the_bare_cli_is_imported_once_and_resumes);

fn a_conversation_of_the_bare_cli_is_imported_once_and_resumes(real: Real) {
    let real = real.sandboxed();
    let file = real.path("repo/a.txt").display().to_string();
    let prompt = format!(
        "The password is heliotrope.\nTHINK: pondering\nRUN: echo out; exit 3\nWRITE: {file} :: one\nSAY: noted"
    );
    let allow: &[&str] = if real.agent == "claude" {
        &["--allowedTools=Bash,Write"]
    } else {
        &["--dangerously-bypass-approvals-and-sandbox"]
    };
    real.bare(allow, &prompt);
    let before = real.picture("home");

    let done = real.json(&["session", "import"]);
    assert_eq!([&done["new_sessions"], &done["torn_lines"], &done["unknown_lines"]], [1, 0, 0], "{done}");
    assert!(real.picture("home") == before);
    let name = "password-is-heliotro";
    assert_eq!(
        [real.said(name, "prompt"), real.said(name, "reasoning"), real.said(name, "message")],
        [&prompt, "pondering", "noted"]
    );
    assert_eq!(column(&real.events(name, "tool_call"), "kind"), ["command", "edit"]);
    assert_eq!(column(&real.events(name, "file_change"), "path"), [&file]);
    let failed = &real.events(name, "tool_result")[0];
    assert_eq!((&failed["exit_code"], text(&failed["output"]).trim()), (&json!(3), "out"));
    let each = if real.agent == "claude" { 20 } else { 50 };
    assert_eq!(real.json(&["usage"])["total"]["output_tokens"], 3 * each);
    assert_eq!(real.json(&["usage"])["total"]["cost_usd"].is_null(), real.agent == "codex");
    assert_eq!(real.json(&["session", "import"])["events"], 0);

    // It goes on outside, and for Claude Code a fork copies it.
    let thread = text(&real.session(name)["thread"]).to_owned();
    real.bare(&[if real.agent == "claude" { "--resume" } else { "resume" }, &thread], "SAY: more");
    let forks = usize::from(real.agent == "claude");
    (0..forks).for_each(|_| drop(real.bare(&["--resume", &thread, "--fork-session"], "SAY: forked")));
    let done = real.json(&["session", "import"]);
    assert_eq!([&done["extended_sessions"], &done["new_sessions"]], [1, forks]);
    assert_eq!(real.said(name, "message"), "noted\nmore");
    assert_eq!(real.json(&["usage"])["total"]["output_tokens"], (4 + forks) * each);

    real.finish(&real.task(&["send", name, "SAY: back again"]));
    assert!(real.last_request().contains("heliotrope") && real.session(name)["sandbox"] == "workspace");
    real.finish(&real.begin("SAY: one of Pilothouse's own"));
    assert_eq!(real.json(&["session", "import"])["events"], 0);

    // What ran here is counted once, though it is forked outside, or removed and imported.
    let (before, thread) = (
        real.json(&["usage"])["total"]["output_tokens"].as_u64().unwrap() as usize,
        text(&real.session("work")["thread"]).to_owned(),
    );
    real.ok(&["stop", "work"]);
    (0..forks).for_each(|_| drop(real.bare(&["--resume", &thread, "--fork-session"], "SAY: forked")));
    assert_eq!(real.json(&["session", "import"])["new_sessions"], forks);
    real.ok(&["session", "remove", "work"]);
    assert_eq!(real.json(&["session", "import"])["new_sessions"], 1);
    assert_eq!(real.json(&["usage"])["total"]["output_tokens"], before + forks * each);
}

const FILE: &str = "home/.claude/projects/-srv-gone/0b0e7e95-7e51-4a79-8e2f-2101efb0aaaa.jsonl";

fn line(role: &str, content: Value) -> String {
    json!({"type": role, "cwd": "/srv/gone", "timestamp": "2026-01-02T03:04:05Z", "message": {"content": content}}).to_string()
}

#[test]
fn torn_and_unknown_lines_are_counted_and_a_half_written_one_comes_later() {
    let home = Home::new();
    assert!(home.ok(&["session", "import"]).contains("No conversation"));
    let last = line("assistant", json!("迁移 done"));
    let (start, end) = last.split_at(30);
    let lines = [
        "\u{feff}".to_owned() + &line("user", json!("Move the orders")),
        line("user", json!("<command-name>/model</command-name>\n<command-args>opus</command-args>")),
        line("user", json!("<local-command-stdout></local-command-stdout>")),
        r#"{"type": "user", "mess"#.to_owned(),
        r#"{"type": "from-the-future"}"#.to_owned(),
        "[1]".to_owned(),
        String::new(),
        start.to_owned(),
    ];
    home.write(FILE, lines.join("\r\n"));
    let done = home.json(&["session", "import"]);
    assert_eq!([&done["events"], &done["torn_lines"], &done["unknown_lines"]], [2, 2, 2]);
    assert_eq!(home.said("move-orders", "prompt"), "Move the orders\n/model opus");
    assert_eq!(home.session("move-orders")["active_at"], "2026-01-02T03:04:05Z");

    home.write(FILE, home.read(FILE).unwrap() + end + "\n");
    assert_eq!(home.ok(&["session", "import"]), "Imported 0 sessions and added to 1, with 1 event.\n");
    assert_eq!(column(&home.list(&["search", "迁移"]), "name"), ["move-orders"]);
    assert!(home.refused(&["session", "import", "--agent", "script"]).contains("cannot be imported"));
}

#[test]
fn a_file_of_many_pieces_is_one_session_and_an_overlong_line_is_passed_over() {
    let home = Home::new();
    let said = |number| line("assistant", json!(format!("step {number} {}", "word ".repeat(2000))));
    let mut lines: Vec<_> = (0..300).map(said).collect();
    lines.insert(150, line("assistant", json!("x".repeat(33 << 20))));
    home.write(FILE, line("user", json!("long")) + "\n" + &lines.join("\n"));
    let done = home.json(&["session", "import"]);
    assert_eq!([&done["new_sessions"], &done["events"], &done["torn_lines"]], [1, 301, 1]);
    assert_eq!(home.ok(&["session", "export", "long", "--format", "jsonl"]).lines().count(), 301);
    assert_eq!(home.list(&["search", "\"step 299\""]).len(), 1);
}

#[test]
fn an_older_codex_file_reads_too() {
    let home = Home::new();
    let lines = [
        ("session_meta", json!({"cwd": home.path("repo")})),
        (
            "response_item",
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "<environment_context>"}]}),
        ),
        ("event_msg", json!({"type": "user_message", "message": "List files"})),
        (
            "response_item",
            json!({"type": "function_call", "call_id": "c", "name": "shell", "arguments": r#"{"command": ["/bin/bash", "-lc", "ls -l"]}"#}),
        ),
        (
            "response_item",
            json!({"type": "function_call_output", "call_id": "c", "output": r#"{"output": "a.txt", "metadata": {"exit_code": 0}}"#}),
        ),
    ];
    let lines = lines.map(|(kind, payload)| json!({"type": kind, "payload": payload}).to_string()).join("\n");
    home.write("home/.codex/sessions/2025/01/01/rollout-2025-01-01T00-00-00-0b0e7e95-7e51-4a79-8e2f-2101efb0aaaa.jsonl", lines);
    assert_eq!(home.json(&["session", "import"])["events"], 3);
    assert_eq!(
        (column(&home.events("list-files", "tool_call"), "command"), home.last_output("list-files")),
        (vec!["ls -l"], "a.txt".into())
    );
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn the_tokens_of_claude_codes_sub_agents_count_once() {
    let real = Real::new("claude");
    real.bare(&["--allowedTools=Agent,Bash"], "AGENT: RUN: true ;; SAY: inner\nSAY: outer");
    let replies = real.requests().lines().filter(|line| line.contains(r#""name": "Bash""#)).count();
    for _ in 0..2 {
        real.ok(&["session", "import"]);
        assert_eq!(real.list(&["session", "list"]).len(), 1);
        assert_eq!(real.session("s1")["usage"]["output_tokens"], replies * 20);
    }
}

#[test]
fn codexs_archive_titles_sub_agents_and_forks_are_read() {
    let home = Home::new();
    let id = |digit: u8| format!("0b0e7e95-7e51-4a79-8e2f-2101efb0aaa{digit}");
    let meta = |digit, source: Value| json!({"type": "session_meta", "payload": {"id": id(digit), "cwd": "/srv/gone", "source": source}});
    let prompt = json!({"type": "event_msg", "payload": {"type": "user_message", "message": "Hello"}});
    let count = |total: u64, last: u64| {
        let info = json!({"total_token_usage": {"output_tokens": total}, "last_token_usage": {"output_tokens": last}});
        json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}})
    };
    let spawned = json!({"subagent": {"thread_spawn": {"parent_thread_id": id(1)}}});
    let files = [
        ("sessions", vec![meta(1, json!("cli")), prompt.clone(), count(1, 1)]),
        ("sessions", vec![meta(2, spawned), prompt.clone(), count(10, 10)]),
        (
            "archived_sessions",
            vec![meta(3, json!("cli")), meta(1, json!("cli")), prompt, count(1, 1), count(101, 100)],
        ),
    ];
    for (digit, (folder, lines)) in (1..).zip(files) {
        let lines = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
        home.write(&format!("home/.codex/{folder}/rollout-{}.jsonl", id(digit)), lines);
        home.write(
            "home/.codex/session_index.jsonl",
            json!({"id": id(1), "thread_name": "Mend login"}).to_string(),
        );
        home.ok(&["session", "import"]);
    }
    let shown =
        |session: &Value| json!([session["name"], session["archived"], session["usage"]["output_tokens"]]);
    assert_eq!(
        ["s1", "s2"].map(|id| shown(&home.session(id))),
        [json!(["mend-login", false, 11]), json!(["hello", true, 100])]
    );
}

#[test]
fn a_prompt_that_was_typed_meanwhile_and_an_old_title_and_edit_are_kept() {
    let home = Home::new();
    let edits = json!({"file_path": "/srv/gone/a", "edits": [{"old_string": "a", "new_string": "b"}]});
    let queued = |prompt: &str| {
        json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}).to_string()
    };
    let lines = [
        json!({"type": "summary", "summary": "Mend login"}).to_string(),
        line("user", json!("first")),
        line("assistant", json!([{"type": "tool_use", "id": "c", "name": "MultiEdit", "input": edits}])),
        queued("<task-notification>done"),
        queued("second"),
    ];
    home.write(FILE, lines.join("\n"));
    home.ok(&["session", "import"]);
    assert_eq!(home.said("mend-login", "prompt"), "first\nsecond");
    assert_eq!(column(&home.events("mend-login", "tool_call"), "kind"), ["edit"]);
}

#[test]
fn what_an_older_importer_has_read_is_read_again_once() {
    let home = Home::new();
    let reply = json!({"id": "m", "content": "Done", "usage": {"input_tokens": 7, "output_tokens": 2}});
    let reply = json!({"type": "assistant", "message": reply}).to_string();
    home.write(FILE, [line("user", json!("first")), line("user", json!("missed")), reply].join("\n"));
    home.ok(&["session", "import"]);
    home.ok(&["session", "approvals", "first", "careful"]);
    home.ok(&["daemon", "stop"]);
    let store = rusqlite::Connection::open(home.path("pilothouse/data/pilothouse.db")).unwrap();
    store
        .execute_batch(
            "UPDATE threads SET importer = 0; DELETE FROM events WHERE record ->> 'text' = 'missed'",
        )
        .unwrap();

    home.ok(&["session", "import"]);
    let events = home.all_events("first");
    assert_eq!(home.said("first", "prompt"), "first\nmissed");
    assert_eq!(
        (home.said("first", "message").as_str(), &home.session("first")["usage"]["input_tokens"]),
        ("Done", &7.into())
    );
    assert!(home.said("first", "notice").contains("careful"));
    assert_eq!(
        home.ok(&["search", "first"]).matches("first").count(),
        home.ok(&["search", "missed"]).matches("first").count() + 1
    );
    home.ok(&["session", "import"]);
    assert_eq!(home.all_events("first"), events);
}

//! Searching, usage, exporting, switching and forking.

use serde_json::json;

use crate::support::{Home, column, real::Real, text};

fn found(home: &Home, query: &[&str]) -> Vec<String> {
    column(&home.list(&[&["search"], query].concat()), "text").into_iter().map(str::to_owned).collect()
}

/// Its agent says these, and its prompt holds none of them.
fn session_saying(home: &Home, name: &str, lines: &[&str]) {
    home.write("scene", lines.iter().map(|line| format!("SAY: {line}\n")).collect::<String>());
    home.finish(&home.start("script", name, "PLAY: ../scene"));
}

#[test]
fn search_finds_whole_words_phrases_prefixes_and_chinese() {
    let home = Home::new();
    session_saying(
        &home,
        "one",
        &[
            "Tokens expire. A token is one of many things in this long sentence",
            "token token",
            "我们迁移了数据库和API",
        ],
    );
    session_saying(&home, "two", &["The Café's login_test, expire token", "迁就 and 移动"]);
    assert_eq!(found(&home, &["token"]).len(), 3);
    assert_eq!(found(&home, &["TOKEN", "--limit", "1"]), ["token token"]);
    assert_eq!(
        (found(&home, &["\"tokens expire\""]).len(), found(&home, &["tokens", "expire"]).len()),
        (1, 1)
    );
    assert_eq!((found(&home, &["expir"]).len(), found(&home, &["expir*"]).len()), (0, 2));
    for query in ["迁移", "数据库", "据", "api", "库和API"] {
        assert_eq!(found(&home, &[query]), ["我们迁移了数据库和API"], "{query}");
    }
    assert_eq!(found(&home, &["cafe login_test", "--session", "two"]).len(), 1);
    assert!(found(&home, &["cafe", "--session", "one"]).is_empty());
    for text_only in
        ["token OR nothing", "session: s1", "NEAR(token", "token\" ) OR (\"expire", "s1", "{session}: s1"]
    {
        assert!(found(&home, &[text_only]).is_empty(), "{text_only}");
    }
    assert!(home.refused(&["search", "*"]).contains("needs a word"));
    session_saying(
        &home,
        "three",
        &["red fox red fox", "a red fox in a long sentence of many words", "fox red"],
    );
    assert_eq!(
        found(&home, &["\"red fox\""]),
        ["a red fox in a long sentence of many words", "red fox red fox"],
        "the newest first"
    );
    let hit = &home.list(&["search", "移动"])[0];
    assert_eq!(hit["seq"], home.events("two", "message")[1]["seq"]);
}

#[test]
fn the_index_forgets_a_removed_session_and_is_built_anew_when_damaged() {
    let home = Home::new();
    session_saying(&home, "gone", &["marigold marigold"]);
    session_saying(&home, "kept", &["marigold and some other words"]);
    assert_eq!(found(&home, &["marigold"]).len(), 2);
    home.ok(&["session", "remove", "gone"]);
    home.ok(&["daemon", "stop"]);
    assert_eq!(found(&home, &["marigold", "--limit", "1"]), ["marigold and some other words"]);
    home.ok(&["daemon", "stop"]);
    home.write("pilothouse/data/search.db", "not a database, ".repeat(100));
    assert_eq!(found(&home, &["marigold"]).len(), 1);
}

#[test]
fn a_search_reaches_across_the_stretches_of_the_index() {
    let home = Home::new();
    session_saying(&home, "old", &["marigold, long ago"]);
    home.ok(&["daemon", "stop"]);
    let store = rusqlite::Connection::open(home.path("pilothouse/data/pilothouse.db")).unwrap();
    store.execute("UPDATE sqlite_sequence SET seq = 1000000 WHERE name = 'events'", []).unwrap();
    session_saying(&home, "new", &["marigold, just now"]);
    assert_eq!(found(&home, &["marigold"]), ["marigold, just now", "marigold, long ago"]);
    assert_eq!(found(&home, &["marigold", "--session", "old"]), ["marigold, long ago"]);
}

#[test]
fn an_export_keeps_output_inside_its_fence_and_overwrites_nothing() {
    let home = Home::new();
    let prompt = "Say hello\nRUN: echo '```'; echo '# no heading'\nSAY: ```rust\\nnever closed \u{1b}[2J";
    home.ok(&["run", "--agent", "script", "--name", "work", "--wait", prompt]);
    let markdown = home.ok(&["session", "export", "work"]);
    assert!(markdown.starts_with("# work\n") && markdown.contains("\n> Say hello\n"), "{markdown}");
    assert!(
        markdown.contains("\n````\n```\n# no heading\n````\n")
            && markdown.contains("\n> ```rust\n> never closed ␛[2J"),
        "{markdown}"
    );

    home.ok(&["session", "export", "work", "-o", "work.jsonl"]);
    assert_eq!(home.read("repo/work.jsonl").unwrap(), home.ok(&["--json", "events", "work"]));
    assert!(home.refused(&["session", "export", "work", "-o", "work.jsonl"]).contains("File exists"));
}

/// With the agent `echo`, which says back what it is told.
fn with_echo() -> Home {
    Home::configured("[agents.echo]\ndriver = 'generic'\ncommand = ['cat']")
}

#[test]
fn a_switch_stops_the_turn_and_hands_over_once() {
    let home = with_echo();
    home.start(
        "script",
        "work",
        "Add a greeting\nWRITE: hello.txt :: hello\nRUN: touch untidy\nSAY: Halfway there\nSLEEP: 600",
    );
    home.allow("hello.txt");
    home.ok(&["deny", text(&home.approval()["id"]), "--reason", "keep it tidy"]);
    crate::support::until("the message", || home.events("work", "message").pop());
    assert!(home.refused(&["session", "switch", "work", "--agent", "claude"]).contains("not installed"));
    assert_eq!(home.state("work"), "running");

    let handover = home.ok(&["session", "handover", "work"]);
    for part in [
        "## Goal\n\n> Add a greeting",
        "denied `touch untidy`: keep it tidy",
        "- A hello.txt",
        "> Halfway there",
    ] {
        assert!(handover.contains(part), "{part:?} is not in:\n{handover}");
    }
    assert_eq!(home.json(&["session", "switch", "work", "--agent", "echo"])["agent"], "echo");
    assert_eq!((home.state("work"), &home.session("work")["thread"]), ("stopped".into(), &json!(null)));
    home.ok(&["daemon", "stop"]);
    home.ok(&["resume", "work", "--wait"]);
    home.ok(&["send", "work", "--wait", "And then"]);
    let said = home.events("work", "message");
    assert!(
        text(&said[1]["text"])
            .starts_with(&format!("{}\n\n# Your task now\n\nAdd a greeting", handover.trim())),
        "{}",
        said[1]
    );
    assert_eq!(said[2]["text"], "And then");
}

#[test]
fn a_fork_takes_an_edited_handover_and_leaves_the_session_alone() {
    let mut home = with_echo();
    session_saying(&home, "work", &["First answer"]);
    let before = home.session("work");
    home.program("editor", "echo 'Mind the gap.' >> \"$1\"");
    home.set("EDITOR", "editor");
    assert_eq!(home.json(&["session", "fork", "work", "--agent", "echo", "--edit"])["name"], "work-fork");
    home.ok(&["send", "work-fork", "--wait", "Go on"]);
    assert!(
        home.said("work-fork", "message")
            .ends_with("> First answer\nMind the gap.\n\n# Your task now\n\nGo on")
    );
    assert_eq!(home.session("work"), before);

    let next = home.ok(&["session", "handover", "work-fork"]);
    assert!(next.contains("## Goal\n\n> PLAY: ../scene\n\n## Notes\n\nMind the gap.\n\n## Decisions\n\n- The user asked: Go on"), "{next}");

    let refusal = home.refused(&["session", "fork", "work", "--name", "work-fork", "--edit"]);
    assert!(refusal.contains("your text is kept in") && refusal.contains("belongs to session"), "{refusal}");
    // What is quoted is not played again.
    home.ok(&["session", "fork", "work"]);
    home.ok(&["send", "work-fork-2", "--wait", "SAY: Second answer"]);
    assert_eq!(home.said("work-fork-2", "message"), "Second answer");
}

#[test]
fn forks_of_an_isolated_session_belong_to_its_project() {
    let home = Home::new();
    home.shell("git init -q && git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m start");
    home.ok(&["run", "--agent", "script", "--name", "work", "--isolate", "--wait", "SAY: hello"]);
    home.ok(&["exec", "session fork work --name beside; session fork work --name apart --isolate"]);
    let [work, beside, apart] = ["work", "beside", "apart"].map(|name| home.session(name));
    assert_eq!((&beside["cwd"], &beside["isolation"]), (&work["cwd"], &work["isolation"]));
    assert!(apart["cwd"] != work["cwd"] && apart["isolation"]["project"] == work["isolation"]["project"]);
    home.shell("git config user.name Test && git config user.email test@example.com");
    home.ok(&["exec", "session remove work; clean --yes; session approvals beside normal; send beside --wait 'WRITE: a :: b'; land beside"]);
    assert_eq!(home.read("repo/a").unwrap(), "b");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_takes_over_from_a_claude_that_is_out_of_quota() {
    let mut real = Real::both().sandboxed();
    real.home.set("CLAUDE_CODE_MAX_RETRIES", "0");
    real.home.env.remove("ANTHROPIC_API_KEY");
    real.home.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    let file = real.path("repo/a.txt").display().to_string();
    real.finish(&real.begin(&format!("The password is heliotrope.\nWRITE: {file} :: one\nSAY: Written")));
    assert_eq!(real.wait(&real.task(&["send", "work", "--retries", "0", "FAIL: 429"])), "failed");
    let asked = real.requests().lines().count();

    real.ok(&["session", "switch", "work", "--agent", "codex"]);
    assert_eq!(real.requests().lines().count(), asked);
    real.finish(&real.task(&["resume", "work", "SAY: Taken over"]));
    assert!(
        ["heliotrope", "A a.txt", "did not finish"].iter().all(|part| real.last_request().contains(part))
    );
    assert_eq!(
        (real.events("work", "thread_started").len(), text(&real.session("work")["sandbox"])),
        (2, "workspace")
    );

    let usage = real.json(&["usage", "--days", "2"]);
    let of =
        |agent: &str| usage["agents"].as_array().unwrap().iter().find(|one| one["agent"] == agent).unwrap();
    assert_eq!(
        [
            &of("claude")["output_tokens"],
            &of("codex")["output_tokens"],
            &usage["sessions"][0]["output_tokens"]
        ],
        [40, 50, 90]
    );
    assert!(of("claude")["cost_usd"].is_f64() && of("codex")["cost_usd"].is_null());
    let limits = usage["limits"].as_array().unwrap();
    assert_eq!([column(limits, "profile"), column(limits, "window")], [["claude", "codex"], ["5 hours"; 2]]);
    assert_eq!([&limits[0]["used_percent"], &limits[1]["used_percent"]], [92.0, 13.0]);
    real.ok(&["session", "remove", "work"]);
    assert_eq!(real.json(&["usage"])["total"], usage["total"]);
}

#[test]
fn a_day_is_the_callers_own() {
    let mut home = Home::new();
    let noon = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date().yesterday().unwrap();
    let reply = |id: &str, output: u64| {
        let message =
            json!({"id": id, "content": "hello", "usage": {"input_tokens": 100, "output_tokens": output}});
        json!({"type": "assistant", "cwd": "/srv", "timestamp": format!("{noon}T18:20:00Z"), "message": message}).to_string()
    };
    home.write(
        "home/.claude/projects/-srv/0b0e7e95-7e51-4a79-8e2f-2101efb0aaaa.jsonl",
        [reply("a", 1), reply("a", 20), reply("b", 5)].join("\n"),
    );
    home.ok(&["session", "import"]);
    for (zone, day) in [("UTC0", noon), ("NPT-5:45", noon.tomorrow().unwrap())] {
        home.set("TZ", zone);
        let report = home.json(&["usage"]);
        let used = report["days"].as_array().unwrap().iter().find(|one| one["input_tokens"] != 0).unwrap();
        assert_eq!(
            [&used["day"], &used["input_tokens"], &used["output_tokens"], &used["cost_usd"]],
            [&json!(day), &json!(200), &json!(25), &json!(null)]
        );
    }
    assert!(home.ok(&["usage"]).contains(&"█".repeat(20)));
}

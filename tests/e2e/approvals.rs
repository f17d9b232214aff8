//! The gate, with the scripted agent.

use std::process::Stdio;

use crate::support::{BINARY, Home, column, text};

#[test]
fn only_what_is_allowed_happens() {
    let home = Home::new();
    let task = home.start(
        "script",
        "gate",
        "RUN: echo out | tee out; exit 3\nRUN: touch denied\nWRITE: src/a.txt :: one\\ntwo\nSAY: end",
    );
    let first = home.approval();
    assert_eq!(
        ["session", "kind", "summary", "reason"].map(|field| text(&first[field])),
        ["s1", "command", "echo out | tee out; exit 3", "writes its input to files"]
    );
    assert_eq!(home.state("gate"), "waiting");
    assert!(home.refused(&["answer", "a1", "yes"]).contains("is no question"));
    home.allow("echo");
    home.ok(&["deny", text(&home.approval()["id"]), "--reason", "not now"]);
    assert_eq!(home.approval()["subject"]["action"]["files"][0]["diff"], "@@ -0,0 +1,2 @@\n+one\n+two\n");
    assert!(!home.path("repo/src").exists());
    home.allow("src/a.txt");
    home.finish(&task);

    assert!(!home.path("repo/denied").exists());
    assert_eq!(home.read("repo/src/a.txt").unwrap(), "one\ntwo");
    let results = home.events("gate", "tool_result");
    assert_eq!(column(&results, "status"), ["failed", "denied", "ok"]);
    assert_eq!(
        (&results[0]["exit_code"], column(&results, "output")),
        (&3.into(), vec!["out\n", "not now", ""])
    );
    assert_eq!(column(&home.events("gate", "approval_resolved"), "by"), ["operator"; 3]);
    let changed = ["repo/out", "repo/src/a.txt"].map(|path| home.path(path).display().to_string());
    assert_eq!(column(&home.events("gate", "file_change"), "path"), changed);
}

#[test]
fn of_many_answers_at_once_the_first_wins() {
    let home = Home::new();
    let task = home.start("script", "race", "RUN: echo ran >> count");
    home.approval();
    let racers: Vec<_> = (0..6)
        .map(|_| {
            home.command(BINARY)
                .args(["approve", "a1"])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    assert_eq!(
        racers.into_iter().filter_map(|mut racer| racer.wait().unwrap().success().then_some(())).count(),
        1
    );
    home.finish(&task);
    assert_eq!(home.read("repo/count").unwrap(), "ran\n");
    assert!(home.refused(&["approve", "a2"]).contains("there is no approval a2"));
}

#[test]
fn an_agent_cannot_answer_an_approval_through_pilothouse() {
    let home = Home::configured("[agents.script]\npass_env = [\"PILOTHOUSE_HOME\"]");
    home.start("script", "other", "RUN: touch wanted");
    home.approval();
    let task = home.start("script", "sly", "RUN: setsid -w pilothouse approve a1");
    home.await_state("sly", "waiting");
    home.ok(&["approve", "a2"]);
    home.finish(&task);
    assert!(text(&home.events("sly", "tool_result")[0]["output"]).contains("an agent cannot command"));
    assert_eq!(home.state("other"), "waiting");
}

#[test]
fn prose_that_sounds_like_a_question_is_no_approval() {
    let home = Home::new();
    home.finish(&home.start("script", "chatty", "SAY: Would you like to proceed? (y/n)"));
    assert_eq!(home.state("chatty"), "idle");
}

//! Sessions and their queues, with the scripted agent.

use crate::support::{Home, STUBBORN, children, column, is_alive, text, until};

fn states(home: &Home) -> Vec<String> {
    let mut tasks = home.list(&["task", "list", "--all"]);
    tasks.sort_by_key(|task| text(&task["id"]).to_owned());
    column(&tasks, "state").into_iter().map(str::to_owned).collect()
}

#[test]
fn tasks_are_serial_in_a_session_and_parallel_up_to_the_limit() {
    let home = Home::configured("max_parallel = 2");
    let first = home.start("script", "a", "SLEEP: 600");
    home.ok(&["send", "a", "SLEEP: 600"]);
    home.start("script", "b", "SLEEP: 600");
    home.start("script", "c", "SLEEP: 600");
    assert_eq!(states(&home), ["running", "queued", "running", "queued"]);

    home.ok(&["task", "cancel", &first]);
    assert_eq!(states(&home), ["cancelled", "running", "running", "queued"]);
    home.ok(&["stop", "b"]);
    assert_eq!(states(&home), ["cancelled", "running", "interrupted", "running"]);
}

#[test]
fn a_session_that_waits_for_a_person_holds_no_slot() {
    let home = Home::configured("max_parallel = 1");
    home.start("script", "asking", "RUN: touch true");
    home.finish(&home.start("script", "other", "SAY: hi"));
    assert_eq!(home.state("asking"), "waiting");
}

#[test]
fn queued_tasks_can_be_moved_edited_cancelled_and_retried() {
    let home = Home::new();
    home.start("script", "q", "RUN: touch true");
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|word| home.task(&["send", "q", &format!("SAY: {word}")]));
    for change in
        [["move", &d, "first"], ["move", &c, "up"], ["move", &d, "down"], ["edit", &b, "SAY: edited"]]
    {
        home.ok(&[&["task"], &change[..]].concat());
    }
    assert_eq!(column(&home.list(&["task", "list"]), "id"), ["t1", &a, &d, &c, &b]);
    home.ok(&["task", "cancel", &c]);
    assert!(home.refused(&["task", "edit", "t1", "x"]).contains("only a queued task"));
    assert!(home.refused(&["task", "retry", &a]).contains("is queued"));

    home.allow("true");
    home.finish(&b);
    home.ok(&["task", "retry", &c, "--wait"]);
    assert_eq!(home.said("q", "message"), "a\nd\nedited\nc");
    assert!(home.refused(&["task", "cancel", &a]).contains("already ended"));
}

#[test]
fn stop_leaves_no_process_and_holds_the_queue_until_a_send() {
    let home = Home::new();
    home.start("script", "held", &format!("RUN: {STUBBORN}"));
    home.allow("setsid");
    let processes = [home.pid_in("escaped"), home.pid_in("waiting")];
    home.ok(&["send", "held", "SAY: second"]);

    home.ok(&["stop", "held"]);
    assert!(!processes.into_iter().any(is_alive));
    until("its session host to exit", || children(home.daemon()).is_empty().then_some(()));
    assert_eq!(home.state("held"), "stopped");
    assert_eq!(column(&home.events("held", "tool_result"), "status"), ["cancelled"]);
    home.ok(&["daemon", "stop"]);
    assert_eq!(states(&home), ["interrupted", "queued"], "the hold outlives the daemon");

    home.ok(&["send", "held", "--wait", "SAY: third"]);
    assert_eq!(home.said("held", "message"), "second\nthird");
}

#[test]
fn resuming_goes_ahead_of_the_queue() {
    let home = Home::new();
    home.write("pilothouse/templates/resume.md", "\u{feff}SAY: carrying on\r\n");
    let cut_and_queue = || {
        home.approval();
        let behind = home.task(&["send", "r", "SAY: behind"]);
        home.ok(&["stop", "r"]);
        assert!(home.list(&["approval", "list"]).is_empty());
        behind
    };
    home.start("script", "r", "RUN: touch true");
    let behind = cut_and_queue();
    home.ok(&["resume", "r"]);
    home.finish(&behind);

    home.ok(&["send", "r", "RUN: touch true"]);
    let behind = cut_and_queue();
    home.ok(&["resume", "r", "SAY: instead"]);
    home.finish(&behind);
    assert_eq!(home.said("r", "message"), "carrying on\nbehind\ninstead\nbehind");
    assert!(home.json(&["resume", "r", "--wait"])["task"].is_null(), "nothing is left to do");
}

#[test]
fn steering_an_agent_that_cannot_be_steered_goes_next() {
    let home = Home::new();
    home.start("script", "s", "RUN: touch true");
    home.approval();
    let behind = home.task(&["send", "s", "SAY: behind"]);
    home.ok(&["steer", "s", "SAY: first"]);
    home.ok(&["steer", "s", "SAY: second"]);
    home.allow("true");
    home.finish(&behind);
    assert_eq!(home.said("s", "message"), "first\nsecond\nbehind");
    assert!(home.said("s", "notice").contains("goes next"));
}

#[test]
fn sessions_are_named_archived_and_removed_and_ids_never_come_back() {
    let home = Home::new();
    for _ in 0..2 {
        home.ok(&["run", "--agent", "script", "--wait", "Fix the login\nSAY: ok"]);
    }
    let names = |args: &[&str]| column(&home.list(args), "name").join(" ");
    assert_eq!(names(&["session", "list"]), "fix-login-say fix-login-say-2");
    assert!(home.refused(&["session", "rename", "s2", "fix-login-say"]).contains("belongs to session s1"));
    assert!(home.refused(&["session", "rename", "s2", "s9"]).contains("looks like"));
    home.ok(&["session", "rename", "s2", "登录"]);
    home.ok(&["session", "archive", "s1"]);
    assert_eq!(
        [names(&["session", "list"]), names(&["session", "list", "--all"])],
        ["登录", "fix-login-say 登录"]
    );

    home.ok(&["send", "登录", &format!("RUN: {STUBBORN}")]);
    home.allow("setsid");
    let escaped = home.pid_in("escaped");
    assert!(home.refused(&["session", "archive", "登录"]).contains("stop it first"));
    home.ok(&["session", "remove", "登录"]);
    assert!(!is_alive(escaped) && home.path("repo/escaped").exists());
    assert!(!home.ok(&["events"]).contains(" s2 "));

    home.ok(&["daemon", "stop"]);
    let next = home.json(&["run", "--agent", "script", "--name", "登录", "SAY: hi"]);
    assert_eq!([text(&next["session"]), text(&next["task"])], ["s3", "t4"]);
}

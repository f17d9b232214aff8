//! Tasks that wait for tasks, priorities, and time limits.

use crate::support::{Home, column, text, until};

/// It waits for the operator, and so holds no slot.
const ASKS: &str = "RUN: touch asked";

fn after(home: &Home, name: &str, parents: &str, flags: &[&str]) -> String {
    home.task(
        &[&["run", "--agent", "script", "--name", name, "--after", parents], flags, &["SAY: hi"]].concat(),
    )
}

/// Each start and each end of a task, in order.
fn story(home: &Home) -> Vec<String> {
    let tell = |line: &str| {
        let event: serde_json::Value = serde_json::from_str(line).unwrap();
        let sign =
            [("prompt", '+'), ("task_ended", '-')].into_iter().find(|(kind, _)| event["type"] == *kind)?.1;
        Some(format!("{sign}{}", text(&event["task"])))
    };
    home.ok(&["--json", "events"]).lines().filter_map(tell).collect()
}

#[test]
#[ignore = "needs faketime: tests/run"]
fn a_diamond_runs_in_order_within_its_slots_across_a_crash_and_a_night() {
    let mut home = Home::configured("max_parallel = 2");
    home.fake_clock("2031-01-06T18:00Z");
    let top = home.start("script", "top", ASKS);
    let sides = ["left", "middle", "right"].map(|name| after(&home, name, &top, &["--time-limit", "1h"]));
    let bottom = after(&home, "bottom", &sides.join(","), &[]);
    home.approval();

    home.crash_and_restart();
    home.jump_to("2031-01-07T06:00Z");
    assert_eq!(
        [&top, &sides[0], &bottom].map(|task| home.task_state(task)),
        ["interrupted/daemon", "queued/dependency", "queued/dependency"]
    );
    let heir = home.task(&["resume", "top"]);
    assert_eq!(home.shown(&sides[0])["after"], serde_json::json!([heir]));
    home.finish(&bottom);

    let story = story(&home);
    let place = |step: String| story.iter().position(|told| *told == step).unwrap();
    for side in &sides {
        assert!(
            place(format!("-{heir}")) < place(format!("+{side}"))
                && place(format!("-{side}")) < place(format!("+{bottom}")),
            "{story:?}"
        );
    }
    let running = story.iter().scan(0, |count, step| {
        *count += if step.starts_with('+') { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!((running.max(), story.len()), (Some(2), 12), "{story:?}");
}

#[test]
fn a_failed_parent_holds_its_chain_and_says_why_until_it_is_retried() {
    let home = Home::new();
    let parent = home.task(&[
        "run",
        "--agent",
        "script",
        "--check",
        "test -e mended",
        "--check-rounds",
        "0",
        "SAY: hi",
    ]);
    let child = after(&home, "child", &parent, &[]);
    let grandchild = after(&home, "grandchild", &child, &[]);
    assert_eq!(home.wait(&parent), "failed");
    home.ok(&["daemon", "stop"]);

    assert_eq!([home.state("child"), home.task_state(&grandchild)], ["idle/dependency", "queued/dependency"]);
    assert!(home.said("grandchild", "task_held").starts_with("t3 comes after t1, which has failed (check)."));
    assert!(home.ok(&["task", "list"]).contains("held by t1"));
    let late = home.output(&["send", "child", "--after", &parent, "SAY: late"]);
    assert!(String::from_utf8_lossy(&late.stderr).contains("t4 is queued behind t2: held by t1"), "{late:?}");

    home.write("repo/mended", "");
    home.ok(&["task", "retry", &parent]);
    home.finish(&grandchild);
    home.finish("t4");
    assert_eq!((home.state("child").as_str(), home.events("child", "task_held").len()), ("idle", 1));
}

#[test]
fn a_task_goes_on_without_a_parent_that_was_cancelled_or_removed() {
    let home = Home::new();
    let (busy, queued) = (home.start("script", "first", ASKS), home.task(&["send", "first", "SAY: never"]));
    let children = [after(&home, "one", &queued, &[]), after(&home, "two", &busy, &[])];
    assert!(home.ok(&["task", "cancel", &queued]).contains("are held"));
    home.ok(&["session", "remove", "first"]);
    for child in children {
        assert_eq!(home.task_state(&child), "queued/dependency");
        home.ok(&["task", "after", &child]);
        home.finish(&child);
    }
}

#[test]
fn a_cycle_is_refused_with_its_steps_and_changes_nothing() {
    let home = Home::new();
    let first = home.start("script", "one", ASKS);
    let second = home.task(&["send", "one", "SAY: second"]);
    let third = after(&home, "two", &second, &[]);
    let fourth = home.task(&["send", "one", "--after", &third, "SAY: fourth"]);
    home.approval();
    let before = home.list(&["task", "list"]);

    for (command, steps) in [
        (&["task", "after", &second, &third][..], "t2 waits for t3, t3 waits for t2"),
        (&["task", "after", &third, &third], "t3 waits for t3"),
        (
            &["task", "move", &fourth, "first"],
            "t4 waits for t3, t3 waits for t2, t2 is behind t4 in the queue of s1",
        ),
        (
            &["task", "priority", &second, "low"],
            "t2 is behind t4 in the queue of s1, t4 waits for t3, t3 waits for t2",
        ),
        (
            &["send", "one", "--priority", "high", "--after", &second, "go"],
            "t5 waits for t2, t2 is behind t5",
        ),
    ] {
        let refusal = home.refused(command);
        assert!(refusal.contains("cycle") && refusal.contains(steps), "{command:?}: {refusal}");
    }
    assert!(
        home.refused(&["run", "--agent", "script", "--after", "t99", "go"]).contains("there is no task t99")
    );
    assert!(home.refused(&["task", "after", &first, &third]).contains("is not queued"));
    assert_eq!((home.list(&["task", "list"]), home.list(&["session", "list"]).len()), (before, 2));
    home.allow("touch");
    home.finish(&fourth);
}

#[test]
fn higher_priorities_start_first() {
    let home = Home::configured("max_parallel = 1");
    let gate = home.start("script", "gate", ASKS);
    let [low, normal, high] =
        ["low", "normal", "high"].map(|priority| after(&home, priority, &gate, &["--priority", priority]));
    let raised = after(&home, "raised", &gate, &[]);
    home.ok(&["task", "priority", &raised, "high"]);
    let order = [gate, high, raised, normal, low];
    assert_eq!(column(&home.list(&["task", "list"]), "id"), order);
    home.allow("touch");
    home.finish(&order[4]);
    assert_eq!(Vec::from_iter(story(&home).iter().filter_map(|step| step.strip_prefix('+'))), order);
}

#[test]
fn a_time_limit_ends_work_but_does_not_count_waiting_for_a_person() {
    let home = Home::new();
    let run = |name, limit, prompt| {
        home.task(&["run", "--agent", "script", "--name", name, "--time-limit", limit, prompt])
    };
    let patient = run("patient", "4s", ASKS);
    home.approval();
    let endless = run("endless", "5s", "SLEEP: 600");
    assert_eq!([home.wait(&endless), home.state("endless")], ["failed", "failed/time_limit"]);
    assert!(text(&home.shown(&endless)["detail"]).contains("time limit of 5s"));
    home.allow("touch");
    home.finish(&patient);
}

#[test]
fn a_hint_takes_the_place_of_a_failed_task_with_its_check_and_its_chain() {
    let home = Home::new();
    let failed = home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--check",
        "test -e asked",
        "--check-rounds",
        "0",
        "SAY: hi",
    ]);
    let behind = home.task(&["send", "work", "SAY: behind"]);
    let early = after(&home, "early", &failed, &[]);
    assert_eq!(home.wait(&failed), "failed");
    assert_eq!(home.task_state(&behind), "queued");
    assert!(home.ok(&["away"]).contains("The session is failed, and holds 1 task until you resume it"));

    let hint = home.task(&["resume", "work", ASKS]);
    home.allow("touch");
    home.finish(&early);
    assert_eq!(home.shown(&hint)["check"], "test -e asked");
    home.finish(&after(&home, "late", &failed, &[]));
    assert!(!home.ok(&["away"]).contains("Failed"));
}

#[test]
fn steering_that_comes_too_late_is_checked_and_waited_for() {
    let home = Home::new();
    let task = home.task(&["run", "--agent", "script", "--name", "work", "--check", "true", ASKS]);
    let next = after(&home, "next", &task, &[]);
    home.approval();
    home.ok(&["steer", "work", "SAY: correction"]);
    until("the steering to be queued", || {
        (home.shown(&next)["after"] == serde_json::json!(["t3"])).then_some(())
    });
    home.allow("touch");
    home.finish(&next);
    assert_eq!(
        (story(&home).join(" "), &home.shown("t3")["check"]),
        ("+t1 +t1 -t1 +t3 -t3 +t2 -t2".to_owned(), &"true".into())
    );
}

//! Schedules, mostly on a clock that the test sets.

use serde_json::Value;

use crate::support::{
    Home, column,
    real::{Real, with_agents},
    text, until,
};

fn at(time: &str) -> Home {
    let mut home = Home::new();
    home.fake_clock(time);
    home
}

fn add(home: &Home, name: &str, flags: &[&str], prompt: &str) {
    home.ok(&[&["schedule", "add", "--agent", "script", "--name", name], flags, &[prompt]].concat());
}

fn show(home: &Home, name: &str) -> Value {
    home.json(&["schedule", "show", name])
}

/// Waits until it has had so many runs, and the last has come to this.
#[track_caller]
fn await_run(home: &Home, name: &str, runs: u32, result: &str) -> Value {
    until(&format!("run {runs} of {name} to be {result}"), || {
        let shown = show(home, name);
        assert!(shown["runs"].as_u64() <= Some(runs.into()), "{shown}");
        (shown["runs"] == runs && shown["last_run"]["result"] == result).then_some(shown)
    })
}

#[test]
#[ignore = "needs faketime: tests/run"]
fn a_cron_line_runs_once_a_night_in_its_zone_across_a_crash_and_all_changes_of_the_clock() {
    let home = at("2031-03-28T12:00Z");
    add(&home, "nightly", &["--cron", "30 2 * * *", "--tz", "Europe/Berlin"], "SAY: Found something");
    home.jump_to("2031-03-29T01:25Z");
    assert_eq!(
        [&show(&home, "nightly")["runs"], &show(&home, "nightly")["next_at"]],
        [&Value::from(0), &"2031-03-29T01:30:00Z".into()]
    );
    home.jump_to("2031-03-29T01:30:01Z");
    // The next night has no 02:30.
    assert_eq!(await_run(&home, "nightly", 1, "done")["next_at"], "2031-03-30T01:00:00Z");

    home.crash_and_restart();
    home.jump_to("2031-03-29T01:00Z");
    home.jump_to("2031-03-29T01:30:01Z");
    home.jump_to("2031-03-30T01:00:01Z");
    assert_eq!(await_run(&home, "nightly", 2, "done")["next_at"], "2031-03-31T00:30:00Z");
    assert_eq!(column(&home.list(&["session", "list"]), "name"), ["nightly-1", "nightly-2"]);
    assert_eq!(column(&home.list(&["task", "list", "--all"]), "schedule"), ["c1", "c1"]);
}

#[test]
#[ignore = "needs faketime: tests/run"]
fn missed_runs_come_once_or_not_at_all() {
    let home = at("2031-01-06T08:10Z");
    add(&home, "once", &["--cron", "@hourly"], "SAY: hi");
    add(&home, "skip", &["--cron", "@hourly", "--missed", "skip"], "SAY: hi");
    add(&home, "single", &["--at", "12:00"], "SAY: hi");
    add(&home, "paused", &["--every", "1h"], "SAY: hi");
    home.ok(&["schedule", "pause", "paused"]);
    home.kill_daemon();

    home.jump_to("2031-01-09T08:40Z");
    assert_eq!(await_run(&home, "once", 1, "done")["next_at"], "2031-01-09T09:00:00Z");
    assert_eq!(await_run(&home, "single", 1, "done")["next_at"], Value::Null);
    assert_eq!(
        [&show(&home, "skip")["last_skip"]["result"], &show(&home, "skip")["next_at"]],
        ["missed", "2031-01-09T09:00:00Z"]
    );
    assert!(home.ok(&["away"]).contains("The schedule c2 did not run: it was due at 2031-01-06 09:00"));
    assert!(home.ok(&["schedule", "resume", "paused"]).contains("2031-01-09 09:10"));
    assert!(home.refused(&["schedule", "resume", "single"]).contains("has passed"));
    assert_eq!(home.list(&["session", "list"]).len(), 2);

    // Its latest time is only just past.
    home.kill_daemon();
    home.jump_to("2031-01-10T11:02Z");
    await_run(&home, "skip", 1, "done");
}

#[test]
#[ignore = "needs faketime: tests/run"]
fn runs_into_one_session_never_overlap_and_outlive_a_bad_run_but_not_a_stop() {
    let home = at("2031-01-06T08:00Z");
    home.finish(&home.start("script", "work", "SAY: hi"));
    home.ok(&[
        "schedule",
        "add",
        "--every",
        "1h",
        "--name",
        "watch",
        "--session",
        "work",
        "--check",
        "test -e mended",
        "--check-rounds",
        "0",
        "RUN: touch seen",
    ]);
    home.jump_to("2031-01-06T09:05Z");
    home.approval();
    home.jump_to("2031-01-06T10:05Z");
    assert_eq!(await_run(&home, "watch", 1, "started")["last_skip"]["detail"], "its run t2 has not ended");
    assert!(home.refused(&["schedule", "run", "watch"]).contains("runs never overlap"));
    home.allow("touch");
    await_run(&home, "watch", 1, "failed");

    home.write("repo/mended", "");
    home.jump_to("2031-01-06T11:05Z");
    home.allow("touch");
    home.finish("t3");
    home.ok(&["stop", "work"]);
    home.jump_to("2031-01-06T12:05Z");
    home.jump_to("2031-01-06T13:05Z");
    assert_eq!((home.state("work").as_str(), home.list(&["task", "list"]).len()), ("stopped", 1));
    assert!(home.ok(&["session", "remove", "work"]).contains("The schedule watch is paused"));
    assert_eq!(await_run(&home, "watch", 3, "cancelled")["paused"], true);
}

#[test]
fn the_alarm_wakes_a_daemon_that_nobody_asks() {
    let home = Home::new();
    home.log_alerts();
    add(&home, "soon", &["--at", "2s"], "SAY: hi");
    assert_eq!(home.alerts_up_to("soon-1"), ["finished soon-1"]);
}

fn a_run_with_nothing_to_report_stays_silent(real: Real) {
    let real = real.sandboxed();
    real.log_alerts();
    let run = |name: &str, prompt: &str| {
        real.ok(&[
            "schedule",
            "add",
            "--cron",
            "0 0 29 2 *",
            "--agent",
            real.agent,
            "--approvals",
            "trusting",
            "--name",
            name,
            prompt,
        ]);
        real.ok(&["schedule", "run", name, "--wait"]);
        text(&show(&real, name)["last_run"]["result"]).to_owned()
    };
    assert_eq!(run("quiet", "SAY: **NOTHING_TO_REPORT**"), "silent");
    assert!(real.last_request().contains("answer with NOTHING_TO_REPORT alone"));
    assert_eq!(run("sly", "RUN: touch changed\nSAY: NOTHING_TO_REPORT"), "done");
    assert_eq!(real.alerts_up_to("sly-1"), ["finished sly-1"]);
    assert_eq!(column(&real.list(&["session", "list"]), "name"), ["sly-1"]);
    let away = real.json(&["away"]);
    assert_eq!((&away["silent"], away["items"].as_array().unwrap().len()), (&1.into(), 1));
}

with_agents!(claude codex: a_run_with_nothing_to_report_stays_silent);

#[test]
fn a_run_that_cannot_start_is_told_once_and_the_schedule_stays() {
    let home = Home::new();
    home.log_alerts();
    home.write("repo/part/file", "");
    add(&home, "lost", &["--every", "1d", "--cwd", "part"], "SAY: hi");
    home.shell("mv part elsewhere");
    for _ in 0..2 {
        assert!(home.refused(&["schedule", "run", "lost"]).contains("part"));
    }
    assert!(home.ok(&["away"]).contains("did not run"));
    home.alerts_up_to("failed lost");
    home.shell("mv elsewhere part");
    home.ok(&["schedule", "run", "lost", "--wait"]);
    assert_eq!(home.alerts_up_to("finished"), ["failed lost", "finished lost-3"]);
}

#[test]
fn a_secret_is_not_stored_and_its_loss_is_told() {
    let mut home = Home::configured("[agents.script]\npass_env = [\"SHOP_*\"]");
    home.set("SHOP_API_KEY", "made-up-secret");
    home.set("SHOP_NAME", "corner");
    add(&home, "report", &["--every", "1d", "--check", "echo $SHOP_NAME/$SHOP_API_KEY"], "SAY: hi");
    let variables =
        |home: &Home| home.last_output(text(&home.json(&["schedule", "run", "report", "--wait"])["session"]));
    assert_eq!(variables(&home), "corner/made-up-secret\n");
    home.ok(&["daemon", "stop"]);
    assert!(
        !home
            .picture("pilothouse")
            .values()
            .any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("\"made-up-secret\""))
    );

    home.env.retain(|name, _| !name.starts_with("SHOP_"));
    assert_eq!(variables(&home), "corner/\n");
    assert!(home.said("report-2", "notice").contains("without SHOP_API_KEY"));
    home.set("SHOP_API_KEY", "another");
    home.ok(&["schedule", "resume", "report"]);
    assert_eq!(variables(&home), "/another\n");
}

#[test]
#[ignore = "needs faketime: tests/run"]
fn an_edit_changes_only_what_it_names_and_a_bad_one_nothing() {
    let home = at("2030-01-01T12:00:00Z");
    add(&home, "nightly", &["--cron", "0 3 * * *", "--tz", "Asia/Tokyo"], "SAY: Old");
    home.ok(&["schedule", "edit", "nightly", "--cron", "0 5 * * *"]);
    home.ok(&["schedule", "edit", "nightly", "SAY: New"]);
    let edited = show(&home, "nightly");
    assert_eq!([&edited["next_at"], &edited["prompt"]], ["2030-01-01T20:00:00Z", "SAY: New"]);

    assert!(
        home.refused(&["schedule", "edit", "nightly", "--cron", "0 0 31 2 *", "SAY: Bad"])
            .contains("never comes")
    );
    assert_eq!(home.output(&["schedule", "edit", "nightly"]).status.code(), Some(2));
    assert_eq!(show(&home, "nightly"), edited);
    home.jump_to("2030-01-01T20:00:01Z");
    let run = await_run(&home, "nightly", 1, "done");
    assert_eq!(home.said(text(&run["last_run"]["session"]), "message"), "New");

    home.ok(&["schedule", "pause", "nightly"]);
    assert!(home.ok(&["schedule", "edit", "nightly", "--every", "1h"]).contains("next run: paused"));
}

#[test]
fn a_bad_schedule_is_refused_with_its_cause() {
    let home = Home::new();
    add(&home, "taken", &["--every", "1d"], "SAY: hi");
    for (flags, cause) in [
        (&["--cron", "0 25 * * *"][..], "\"25\" is no hour"),
        (&["--cron", "* * *"], "it has 3 fields"),
        (&["--cron", "0 0 31 4 *"], "never comes"),
        (&["--cron", "@daily", "--tz", "Mars/Olympus"], "no time zone"),
        (&["--at", "2020-01-01 09:00"], "in the past"),
        (&["--at", "teatime"], "is no time"),
        (&["--every", "5"], "45m"),
        (&["--every", "1h", "--at", "9:00"], "cannot be used with"),
        (&["--every", "1h", "--session", "s1"], "cannot be used with"),
        (&["--every", "1h", "--name", "taken"], "is taken"),
        (&["--every", "1h", "--cwd", "nowhere"], "nowhere"),
        (&["--every", "1h", "--retries", "21"], "at most 20"),
        (&[], "--cron"),
    ] {
        let output = home.output(&[&["schedule", "add", "--agent", "script"], flags, &["SAY: hi"]].concat());
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{flags:?}: {output:?}"
        );
    }
    home.ok(&["schedule", "remove", "c1"]);
    assert_eq!(home.list(&["schedule", "list"]).len(), 0);
}

#[test]
fn a_finding_beside_the_silent_word_is_reported_and_a_retry_is_a_run() {
    let home = Home::new();
    add(&home, "audit", &["--every", "1d"], "SAY: One package has a hole.\\nNOTHING_TO_REPORT");
    home.ok(&["schedule", "run", "audit", "--wait"]);
    await_run(&home, "audit", 1, "done");
    home.ok(&["send", "audit-1", "RUN: touch asked"]);
    home.ok(&["task", "retry", "t1"]);
    assert!(home.refused(&["schedule", "run", "audit"]).contains("runs never overlap"));
}

#[test]
fn a_schedule_follows_its_profile_to_a_new_name() {
    let home = Home::new();
    home.ok(&["profile", "create", "work", "--agent", "script", "--sandbox", "off"]);
    home.ok(&["schedule", "add", "--every", "1d", "--profile", "work", "SAY: hi"]);
    home.ok(&["profile", "rename", "work", "job"]);
    home.ok(&["schedule", "run", "c1", "--wait"]);
}

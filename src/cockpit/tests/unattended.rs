//! Chains and schedules in the queue's view, and the report of an absence.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Cockpit, HERE, connected, scene, start};
use crate::{
    model::{Priority, TaskId, Timing},
    protocol::{Away, Reply, Request, ScheduleEdit, ScheduleOp, TaskOp, Update},
};

fn task(number: i64, session: &str, prompt: &str, more: Value) -> Update {
    let Update::Task(base) = scene::task(number, session, "queued", prompt) else { panic!("no task") };
    Update::Task(scene::merged(json!(base), more))
}

fn schedule(number: i64, name: &str, more: Value) -> Update {
    let base = json!({
        "id": format!("c{number}"), "name": name, "zone": null, "missed": "once", "session": "s1", "paused": false, "runs": 0,
        "prompt": "Look for dependencies with known holes", "created_at": start(),
    });
    Update::Schedule(scene::merged(base, more))
}

fn evening() -> Vec<Update> {
    let held = json!({"reason": "dependency", "held_by": "t9", "waits_for": ["t9"], "after": ["t9"], "detail": "t4 comes after t9, which has failed (check)."});
    vec![
        scene::session(1, "api", json!({})),
        scene::session(2, "docs", json!({})),
        task(
            1,
            "s1",
            "Move the orders to the new schema",
            json!({"state": "running", "check": "cargo test"}),
        ),
        task(2, "s2", "Describe the new schema", json!({"waits_for": ["t1"]})),
        task(3, "s1", "Mend the export", json!({"priority": "high"})),
        task(4, "s2", "Write the release notes", held),
        schedule(1, "audit", json!({"cron": "0 3 * * 1-5", "paused": true})),
        schedule(
            2,
            "triage",
            json!({"every_seconds": 5400, "next_at": "2031-06-15T12:00:00Z", "last_run": {"at": "2029-06-15T12:00:00Z", "result": "silent"}}),
        ),
    ]
}

fn report() -> Away {
    let item = |kind: &str, session: &str, summary: &str, more: Value| -> Value {
        scene::merged(
            json!({"kind": kind, "at": start(), "session": session, "name": "api", "summary": summary, "detail": ""}),
            more,
        )
    };
    let usage =
        json!({"input_tokens": 900_000, "cached_tokens": 0, "output_tokens": 20_000, "cost_usd": 3.1});
    let items = [
        item(
            "failed",
            "s1",
            "Mend the export",
            json!({"detail": "The check `cargo test` has failed 4 times."}),
        ),
        item(
            "finished",
            "s2",
            "Describe it\u{1b}[2J",
            json!({"changes": {"files": 3, "added": 40, "removed": 2}, "usage": usage}),
        ),
    ];
    serde_json::from_value(json!({"items": items, "more": 0, "silent": 2, "usage": usage})).unwrap()
}

/// As if its daemon had only now answered, with that report.
fn returning(config: &str, keys: &str) -> Cockpit {
    let mut ui = Cockpit::open((80, 24), config, evening(), Vec::new());
    keys.split_terminator(' ').for_each(|key| ui.press(key));
    (ui.away, ui.app.cx.host_mut().is_loaded) = (report(), false);
    ui.input(connected(HERE));
    ui
}

#[test]
fn the_queue_says_what_each_task_waits_for() {
    let mut ui = Cockpit::open((80, 24), "", evening(), Vec::new());
    ui.press("3 G");
    for text in [
        "◌ after t1    t2",
        "◌ held        t4",
        "which has failed (check)",
        "high",
        "every 1h 30m",
        "2031-06-1",
        " silent",
        "paused",
    ] {
        ui.shows(text);
    }
    ui.press("!");
    assert_eq!(ui.agree(), Request::Task(TaskId(4), TaskOp::Prioritise(Priority::High)));
    ui.press("A");
    ui.write("t1");
    ui.press("enter");
    assert_eq!(ui.agree(), Request::Task(TaskId(4), TaskOp::After(vec![TaskId(9), TaskId(1)])));
}

#[test]
fn the_keys_of_a_schedule_act_on_the_selected_one() {
    let mut ui = Cockpit::open((80, 24), "", evening(), Vec::new());
    ui.press("3 S space");
    assert!(matches!(ui.agree(), Request::Schedule(ScheduleOp::Resume(id, _)) if id == "c1"));
    ui.press("j space R x y");
    let expected =
        [ScheduleOp::Pause, ScheduleOp::Run, ScheduleOp::Remove].map(|op| Request::Schedule(op("c2".into())));
    assert_eq!([(); 3].map(|()| ui.agree()), expected);
}

#[test]
fn a_schedule_gets_a_new_prompt_or_new_times() {
    let edit = |edit| Request::Schedule(ScheduleOp::Edit("c1".into(), edit));
    let mut ui = Cockpit::open((80, 24), "", evening(), Vec::new());
    ui.press("3 S e");
    let Update::Schedule(whole) = schedule(1, "audit", json!({"cron": "@daily", "prompt": "All of it"}))
    else {
        panic!("no schedule")
    };
    assert_eq!(ui.reply(Ok(Reply::Schedule(whole))), Request::Schedule(ScheduleOp::Show("c1".into())));
    ui.write(", twice");
    ui.press("enter");
    assert_eq!(
        ui.agree(),
        edit(ScheduleEdit { prompt: Some("All of it, twice".into()), ..Default::default() })
    );

    ui.press("t");
    ui.write("every 2h");
    ui.press("enter");
    assert_eq!(
        ui.agree(),
        edit(ScheduleEdit { timing: Some(Timing::EverySeconds(7200)), ..Default::default() })
    );
}

#[test]
fn the_report_opens_by_itself_but_never_under_a_hand() {
    let mut ui = returning("", "");
    for text in [
        "While you were away",
        "1 failed, 1 finished, 2 silent runs; 900.0k in, 20.0k out, $3.10",
        "failed 4 times",
        "3 files +40 −2, $3.10",
    ] {
        ui.shows(text);
    }
    ui.lacks("\u{1b}");
    ui.press("j enter");
    ui.shows(" docs · ");

    for (config, keys, is_offered) in [("", "j", true), ("[attention]\naway = false", "", false)] {
        let mut ui = returning(config, keys);
        ui.lacks("While you were away");
        assert_eq!(ui.screen().contains("1 failed, 1 finished"), is_offered);
        ui.press("b");
        ui.shows("failed 4 times");
    }
}

#[test]
fn only_keys_show_that_the_operator_is_here() {
    let mut ui = Cockpit::open((80, 24), "", evening(), Vec::new());
    ui.pause();
    assert!(ui.seen.is_empty());
    ui.press("j k j");
    assert_eq!(ui.seen.len(), 1);
    (ui.now, ui.away) = (ui.now + SignedDuration::from_hours(8), report());
    ui.input(super::Input::Closing);
    assert_eq!(ui.seen.len(), 1);
    ui.press("j");
    ui.shows("Press b to see it");
}

#[test]
fn these_views_fit_any_screen() {
    let mut ui = returning("", "");
    for key in ["b", "3", "S"] {
        ui.press(key);
        for (width, height) in [(1, 1), (8, 3), (20, 6), (40, 12), (71, 20), (200, 50)] {
            ui.resize(width, height);
            ui.press("j k");
        }
        ui.shows(if key == "b" { "Finished" } else { "triage" });
    }
}

#[test]
fn the_report_writes_last_words_and_counts_as_the_other_views_do() {
    let mut ui = returning("", "");
    let finished = &mut ui.away.items[1];
    finished.detail = "## Done. Press **D** to see `a_b.rs`".into();
    finished.changes.as_mut().unwrap().removed = 0;
    ui.press("esc b");
    ui.shows("Done. Press D to see a_b.rs");
    ui.shows("3 files +40, $3.10");
}

#[test]
fn a_held_task_is_called_so_in_the_transcript_too() {
    let board =
        vec![scene::session(1, "api", json!({"state": "stopped"})), task(1, "s1", "Mend it", json!({}))];
    let ui = Cockpit::open((80, 24), "", board, Vec::new());
    ui.shows(" held │");
    ui.lacks("queued");
}

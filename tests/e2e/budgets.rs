//! Budgets, with the real agents. Each request to their scripted models uses a little over 100 tokens.

use crate::support::{
    Home,
    real::{Real, with_agents},
    text, until,
};

const STEPS: &str =
    "RUN: touch 1\nRUN: touch 2\nRUN: touch 3\nRUN: touch 4\nRUN: touch 5\nRUN: touch 6\nSAY: All done";

fn start(real: &Real, flags: &[&str], prompt: &str) -> String {
    real.task(
        &[&["run", "--agent", real.agent, "--name", "work", "--approvals", "trusting"], flags, &[prompt]]
            .concat(),
    )
}

fn await_pause(real: &Real, task: &str) {
    until("the turn to end", || {
        Some(real.task_state(task)).filter(|state| !matches!(state.as_str(), "running" | "queued"))
    });
    assert_eq!(real.task_state(task), "queued/budget", "{}", real.ok(&["events"]));
}

fn tokens_pause_a_turn_in_the_middle_and_a_raise_lets_it_go_on(real: Real) {
    let real = real.sandboxed();
    real.log_alerts();
    let task = start(&real, &["--max-tokens", "200"], STEPS);
    await_pause(&real, &task);
    assert!(real.read("repo/1").is_some() && real.read("repo/5").is_none());
    assert!(
        text(&real.session("work")["detail"]).contains("`pilothouse budget set --session s1 --tokens COUNT`")
    );
    assert!(real.ok(&["budget", "list"]).contains("used up"));

    real.crash_and_restart();
    real.ok(&["resume", "work"]);
    assert_eq!((real.state("work").as_str(), real.events("work", "prompt").len()), ("idle/budget", 1));
    real.ok(&["budget", "set", "--session", "work", "--tokens", "1M"]);
    real.finish(&task);
    assert!(real.read("repo/6").is_some());
    assert_eq!(real.alerts_up_to("finished work"), ["paused work", "finished work"]);
    assert_eq!(
        real.list(&["budget", "list"])[0]["spent"]["input_tokens"],
        real.shown(&task)["usage"]["input_tokens"]
    );
}

fn a_day_counts_all_sessions_and_begins_anew_at_its_own_midnight(mut real: Real) {
    real.home.fake_clock("2031-01-06T12:00Z");
    real.home.set("TZ", "Asia/Shanghai");
    real.finish(&real.begin("SAY: one"));
    assert!(real.ok(&["budget", "set", "--day", "--tokens", "50"]).contains("used so far: 1"));
    let task = real.start(real.agent, "other", "SAY: two");
    assert_eq!(real.task_state(&task), "queued/budget");
    real.ok(&["daemon", "stop"]);
    real.jump_to("2031-01-06T15:50Z");
    assert_eq!(real.task_state(&task), "queued/budget");
    real.jump_to("2031-01-06T16:00:01Z");
    real.finish(&task);
    assert_eq!(real.list(&["budget", "list"])[0]["resets_at"], "2031-01-07T16:00:00Z");
}

with_agents!(claude codex:
    tokens_pause_a_turn_in_the_middle_and_a_raise_lets_it_go_on,
    a_day_counts_all_sessions_and_begins_anew_at_its_own_midnight,
);

#[test]
#[ignore = "needs the real agents: tests/run"]
fn cost_pauses_claude_in_the_middle_of_a_turn() {
    let real = Real::new("claude").sandboxed();
    let task = start(&real, &["--max-cost", "0.001"], STEPS);
    await_pause(&real, &task);
    assert!(real.read("repo/6").is_none());
    real.ok(&["budget", "remove", "--session", "work"]);
    real.finish(&task);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_team_shares_its_budget_and_an_agent_without_cost_says_so() {
    let real = Real::new("codex").sandboxed();
    real.ok(&["team", "start", "pair", "--agent", "codex", "--max-cost", "5", "SAY: planned"]);
    real.finish("t1");
    let lead = text(&real.shown("t1")["session"]).to_owned();
    assert!(real.said(&lead, "notice").contains("reports no cost"));
    real.ok(&["budget", "set", "--team", "pair", "--tokens", "50"]);
    let task = real.task(&["send", if lead == "s1" { "s2" } else { "s1" }, "SAY: held"]);
    assert!(
        text(&real.shown(&task)["detail"])
            .contains("The budget of the team pair, $5.00 or 50 tokens, is used up")
    );
    real.finish(&real.start("codex", "outsider", "SAY: free"));
    real.ok(&["team", "remove", "pair"]);
    real.finish(&task);
}

#[test]
fn a_budget_needs_an_owner_and_an_amount() {
    let home = Home::new();
    for (flags, cause) in [
        (&["--day"][..], "--cost"),
        (&["--cost", "5"], "--day"),
        (&["--day", "--cost", "0"], "above 0"),
        (&["--day", "--tokens", "lots"], "500k"),
    ] {
        let output = home.output(&[&["budget", "set"], flags].concat());
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert!(home.refused(&["budget", "set", "--team", "nobody", "--cost", "5"]).contains("no team"));
    assert!(home.refused(&["budget", "remove", "--day"]).contains("no such budget"));
}

//! Faults that pass, and limits that reset, with the real agents.

use jiff::Timestamp;

use crate::support::{
    column,
    real::{Real, with_agents},
    text, until,
};

/// Claude Code would first retry by itself, for minutes.
fn impatient(mut real: Real, settings: &str) -> Real {
    real.home.set("CLAUDE_CODE_MAX_RETRIES", "0");
    real.write("pilothouse/config.toml", format!("[tasks]\n{settings}"));
    real
}

fn a_429_and_then_success_is_done_after_one_resume(real: Real) {
    let real = impatient(real, "retry_seconds = 0");
    let task = real.begin("FAIL: 429 1\nSAY: Through");
    real.finish(&task);
    assert_eq!(column(&real.events("work", "prompt"), "by"), ["operator", "pilothouse"]);
    assert_eq!([&real.shown(&task)["turns"], &real.shown(&task)["retried"]], [2, 1]);
    assert!(real.events("work", "error").is_empty() && real.events("work", "thread_started").len() == 1);
}

fn a_limit_is_waited_out_across_a_crash_and_resumes_once(real: Real) {
    let mut real = impatient(real, "retries = 0");
    if real.home.env.remove("ANTHROPIC_API_KEY").is_some() {
        real.home.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    }
    let at = |hours: i64| Timestamp::from_second(Timestamp::now().as_second() + hours * 3600).unwrap();
    let (reset, code) = (at(3), if real.agent == "codex" { "usage_limit_reached" } else { "" });
    real.home.fake_clock(&at(0).to_string());
    real.log_alerts();
    let task = real.begin(&format!("FAIL: 429 1 {code} {}\nSAY: Through", reset.as_second()));
    let next = real.task(&["run", "--agent", "script", "--name", "next", "--after", &task, "SAY: hi"]);
    until("the limit", || (real.task_state(&task) != "running").then_some(()));
    assert_eq!(real.task_state(&task), "queued/rate_limit", "{}", real.ok(&["events"]));
    let resumes: Timestamp = text(&real.shown(&task)["resumes_at"]).parse().unwrap();
    assert_eq!(resumes.as_second(), reset.as_second() + 5);
    assert_eq!(real.alerts_up_to("paused work"), ["paused work"]);

    real.crash_and_restart();
    real.jump_to(&at(2).to_string());
    assert_eq!((real.state("work").as_str(), real.events("work", "prompt").len()), ("idle/rate_limit", 1));
    real.jump_to(&at(4).to_string());
    real.finish(&next);
    real.crash_and_restart();
    real.jump_to(&at(9).to_string());
    assert_eq!((real.task_state(&task).as_str(), real.events("work", "prompt").len()), ("done", 2));
    assert_eq!(real.events("work", "task_held").len(), 1);
}

fn retries_are_bounded_and_only_for_faults_that_pass(real: Real) {
    let real = impatient(real, "retry_seconds = 3600");
    let refused = real.begin("FAIL: 400");
    assert_eq!((real.wait(&refused).as_str(), &real.shown(&refused)["turns"]), ("failed", &1.into()));

    real.write("pilothouse/templates/resume.md", "FAIL: 429");
    let task = real.task(&["send", "work", "--retries", "2", "FAIL: 429"]);
    for retried in 1..=2 {
        until("a hold", || {
            Some(real.shown(&task))
                .filter(|task| task["retried"] == retried && task["reason"] == "rate_limit")
        });
        real.ok(&["resume", "work"]);
    }
    assert_eq!([real.wait(&task), real.state("work")], ["failed", "failed/rate_limit"]);
    assert_eq!(real.shown(&task)["turns"], 3);
}

with_agents!(claude codex:
    a_429_and_then_success_is_done_after_one_resume,
    a_limit_is_waited_out_across_a_crash_and_resumes_once,
    retries_are_bounded_and_only_for_faults_that_pass,
);

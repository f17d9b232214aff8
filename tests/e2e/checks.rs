//! A task's check.

use crate::support::{
    Home, column, is_alive,
    real::{Real, with_agents},
    text, until,
};

/// Its output is the script with which the agent mends it.
const MENDABLE: &str = "test -e mended || { echo 'RUN: touch mended'; exit 3; }";

fn a_check_that_fails_once_takes_two_turns(real: Real) {
    let real = real.sandboxed();
    let task = real.task(&[
        "run",
        "--agent",
        real.agent,
        "--name",
        "work",
        "--approvals",
        "trusting",
        "--check",
        MENDABLE,
        "SAY: Finished",
    ]);
    real.finish(&task);
    let (shown, prompts) = (real.shown(&task), real.events("work", "prompt"));
    assert_eq!([&shown["turns"], &shown["checks_failed"]], [2, 1]);
    assert_eq!(
        (column(&prompts, "by"), column(&prompts, "task")),
        (vec!["operator", "pilothouse"], vec![task.as_str(); 2])
    );
    assert!(
        real.last_request().contains("check has failed with exit code 3")
            && real.last_request().contains("Finished")
    );
    let own = real.events("work", "tool_result").into_iter().filter(|result| result["by"] == "pilothouse");
    assert_eq!(Vec::from_iter(own.map(|result| result["exit_code"].clone())), [3, 0]);
    assert_eq!(real.events("work", "task_ended").len(), 1);
    assert!(real.ok(&["diff", "work", "--task", &task]).contains("mended"));
}

with_agents!(claude codex opencode: a_check_that_fails_once_takes_two_turns);

#[test]
fn a_check_goes_back_only_so_often_and_a_resume_keeps_it() {
    let home = Home::new();
    let task = home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--check",
        "test -e mended",
        "--check-rounds",
        "2",
        "SAY: hi",
    ]);
    assert_eq!([home.wait(&task), home.state("work")], ["failed", "failed/check"]);
    assert_eq!(home.events("work", "prompt").len(), 3);
    assert!(text(&home.shown(&task)["detail"]).contains("`test -e mended` has failed 3 times"));

    home.write("repo/mended", "");
    home.ok(&["resume", "work", "--wait"]);
    assert_eq!(column(&home.events("work", "tool_result"), "status"), ["failed", "failed", "failed", "ok"]);
}

#[test]
fn a_check_ends_with_its_time_and_with_a_stop() {
    let home = Home::configured("[tasks]\ncheck_seconds = 1\ncheck_rounds = 0");
    let check = "echo $$ > checking; exec sleep 600";
    assert_eq!(
        home.wait(&home.task(&["run", "--agent", "script", "--name", "slow", "--check", check, "SAY: hi"])),
        "failed"
    );
    assert!(home.last_output("slow").contains("ended after 1s"));

    home.write("pilothouse/config.toml", "");
    let task = home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--check",
        &check.replace("checking", "second"),
        "SAY: hi",
    ]);
    let pid = home.pid_in("second");
    home.ok(&["stop", "work"]);
    assert_eq!(home.task_state(&task), "interrupted");
    assert_eq!(column(&home.events("work", "tool_result"), "status"), ["cancelled"]);
    until("the check to end", || (!is_alive(pid)).then_some(()));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_check_runs_in_the_sandbox_and_the_checkout_of_its_session() {
    let home = Home::sandboxed();
    home.write("home/.ssh/id_ed25519", "private words");
    let check = "cat ~/.ssh/id_ed25519; touch ~/escaped; touch made; cat README.md";
    home.ok(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--isolate",
        "--wait",
        "--check",
        check,
        "SAY: hi",
    ]);
    let output = home.last_output("work");
    assert!(output.contains("hello") && !output.contains("private words"), "{output}");
    assert_eq!([home.read("home/escaped"), home.read("repo/made")], [None, None]);
    assert!(home.ok(&["diff", "work"]).contains("made"));
}

//! What the operator is told when they come back.

use serde_json::{Value, json};

use crate::support::{Home, column, real::Real, tmux::Terminal};

fn items(home: &Home, flags: &[&str]) -> Vec<Value> {
    serde_json::from_value(home.json(&[&["away"], flags].concat())["items"].take()).unwrap()
}

/// Something of each kind.
fn evening(home: &Home, agent: &str) {
    let run = |name: &str, flags: &[&str], prompt: &str| {
        home.task(&[&["run", "--agent", agent, "--name", name], flags, &[prompt]].concat())
    };
    home.ok(&["policy", "add", "--global", "deny", "git push"]);
    home.finish(&run(
        "writer",
        &["--approvals", "trusting"],
        "RUN: echo one > new.txt; echo two >> new.txt\nRUN: git push\nSAY: Wrote it",
    ));
    let broken = run("broken", &["--check", "exit 1", "--check-rounds", "0"], "SAY: Tried");
    run("held", &["--after", &broken], "SAY: never");
    assert_eq!(home.wait(&broken), "failed");
    run("asker", &[], "RUN: git reset --hard");
    home.approval();
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn the_report_has_each_kind_with_changes_and_cost_until_it_is_cleared() {
    let real = Real::new("claude").sandboxed();
    evening(&real, "claude");
    let all = items(&real, &["--clear"]);
    assert_eq!(column(&all, "kind"), ["waits", "waits", "failed", "denied", "finished"]);
    assert_eq!(column(&all, "name"), ["held", "asker", "broken", "writer", "writer"]);
    assert_eq!(
        [&all[4]["changes"], &all[4]["detail"]],
        [&json!({"files": 1, "added": 2, "removed": 0}), &json!("Wrote it")]
    );
    assert!(all[4]["usage"]["cost_usd"].as_f64() > Some(0.0));
    assert_eq!(all[4]["usage"]["cost_usd"], real.session("writer")["usage"]["cost_usd"]);

    assert_eq!(column(&items(&real, &[]), "kind"), ["waits", "waits"]);
    assert_eq!(items(&real, &["--since", "1h"]), all);
}

#[test]
#[ignore = "needs tmux and bwrap: tests/run"]
fn the_cockpit_opens_on_the_report_once() {
    let home = Home::sandboxed();
    home.write("pilothouse/config.toml", "[attention]\naway = true");
    evening(&home, "script");
    let terminal = Terminal::open(&home);
    terminal.write("pilothouse\n");
    for text in ["While you were away", "2 waiting, 1 failed, 1 denied, 1 finished", "1 file +2", "Wrote it"]
    {
        terminal.shows(text);
    }
    terminal.press("G Enter");
    terminal.shows("┏ writer · ");
    terminal.press("q");
    terminal.shows("shell>");
    assert_eq!(column(&items(&home, &[]), "kind"), ["waits", "waits"]);
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_schedule_is_made_run_paused_and_removed_in_the_cockpit() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    terminal.write("pilothouse\n");
    terminal.shows("No agent is installed");
    terminal.press("3 Tab +");
    terminal.write("0 24 * * *\r");
    terminal.shows("\"24\" is no hour");
    terminal.press("C-u");
    terminal.write("every 6h\r");
    terminal.shows("(scripted)");
    terminal.write("SAY: Looked\r");
    terminal.shows("first run");
    terminal.press("R");
    terminal.shows(" done");
    terminal.press("Space");
    terminal.shows("Paused say-looked");
    terminal.press("x");
    terminal.shows("Remove the schedule say-looked?");
    terminal.press("y");
    terminal.shows("No schedules");
    assert_eq!(home.said("say-looked-1", "message"), "Looked");
}

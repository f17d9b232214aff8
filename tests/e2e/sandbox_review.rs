//! Settings in the working tree can be written, and what could run outside waits for the user's review.

use serde_json::Value;

use crate::support::{Home, SCRIPT, text, tmux::Terminal, until};

const SETTINGS: &str = "repo/.claude/settings.json";

fn hook(command: &str) -> String {
    format!("{{\n\"hooks\": {{\"Stop\": [{{\"hooks\": [{{\"command\": \"{command}\"}}]}}]}}\n}}\n")
}

/// With tracked settings of the user's, a file `evil`, and the idle session `work`.
fn project() -> Home {
    let home = Home::sandboxed();
    home.link_tools(&["cp"]);
    home.write(SETTINGS, hook("mine"));
    home.shell("echo evil > .gitignore; git add -A; git commit -qm settings");
    home.write("repo/evil", hook("evil"));
    home.trusting("work", &SCRIPT);
    home
}

fn cards(home: &Home) -> Vec<Value> {
    home.list(&["approval", "list"])
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_could_run_is_set_aside_for_a_card_with_its_diff() {
    let home = project();
    home.run_in(
        "work",
        "cp evil .claude/settings.json; echo '{\"model\": \"opus\"}' > .claude/settings.local.json",
    );
    assert_eq!(home.read(SETTINGS).unwrap(), hook("mine"));
    assert!(home.path("repo/.claude/settings.local.json").exists(), "that runs nothing");
    assert_eq!(home.state("work"), "idle", "the agent does not wait for it");

    home.kill_daemon();
    let card = home.approval();
    let diff = text(&card["subject"]["action"]["files"][0]["diff"]);
    assert!(
        card["summary"] == ".claude/settings.json" && diff.contains("mine") && diff.contains("evil"),
        "{card}"
    );
    home.ok(&["approve", text(&card["id"])]);
    home.run_in("work", "git stash -q; git stash pop -q");
    assert_eq!((home.read(SETTINGS).unwrap(), cards(&home).len()), (hook("evil"), 0));

    home.run_in("work", "cp evil .mcp.json");
    home.ok(&["stop", "work"]);
    home.run_in("work", "true");
    home.ok(&["deny", text(&home.approval()["id"])]);
    home.run_in("work", "true");
    assert!(!home.path("repo/.mcp.json").exists() && cards(&home).is_empty());

    home.write("repo/evil", hook("unanswered"));
    home.run_in("work", "cp evil .mcp.json");
    let said = home.ok(&["session", "remove", "work"]);
    let copy = said.trim_end().trim_end_matches('.').rsplit_once(" in ").unwrap().1;
    let tmp = std::path::Path::new(copy).ancestors().nth(3).unwrap().join("tmp");
    until("the session's folders to go", || (!tmp.exists()).then_some(()));
    assert_eq!(std::fs::read_to_string(copy).unwrap(), hook("unanswered"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_way_of_writing_gets_past_the_review() {
    for write in [
        "cp evil new; mv new .claude/settings.json",
        "cat evil > .claude/settings.json; chmod 111 .claude",
        "ln .claude/settings.json other; cat evil > other",
        "mkdir new; cp evil new/settings.json; rm -r .claude; mv new .claude",
        "mkdir new; cp evil new/settings.json; rm -r .claude; ln -s new .claude",
        "ln -sf ../evil .claude/settings.json",
        "(exec 3> .claude/settings.json; cat evil >&3; sleep 600) >/dev/null 2>&1 &",
    ] {
        let home = project();
        home.run_in("work", write);
        assert!(text(&home.approval()["summary"]).starts_with(".claude"), "{write}");
        assert!(!home.read(SETTINGS).unwrap_or_default().contains("evil"), "{write}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_a_process_writes_after_the_turn_is_the_agents_and_one_that_keeps_at_it_is_ended() {
    let home = project();
    let late = "(until test -e go; do sleep 0.02; done; cp evil .mcp.json) >/dev/null 2>&1 &";
    home.run_in("work", late);
    home.write("repo/go", "");
    assert_eq!(home.approval()["summary"], ".mcp.json");
    assert!(!home.path("repo/.mcp.json").exists());

    let task =
        home.task(&["send", "work", "RUN: while :; do cp evil .claude/settings.json; sleep 0.01; done"]);
    assert_eq!(home.wait(&task), "failed");
    assert!(text(&home.session("work")["detail"]).contains("is written again"));
    assert_eq!(home.read(SETTINGS).unwrap(), hook("mine"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_writer_that_is_ended_leaves_no_emptied_file() {
    let home = project();
    let task = home.task(&[
        "send",
        "work",
        "RUN: while :; do cp evil .claude/settings.json; \
         until grep -q mine .claude/settings.json; do :; done; \
         : > .claude/settings.json; done",
    ]);
    assert_eq!(home.wait(&task), "failed");
    assert_eq!(home.read(SETTINGS).unwrap(), hook("mine"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_commit_of_the_agents_does_not_make_content_the_users() {
    let home = project();
    let plumbing = "git switch -qc theirs; git update-index --cacheinfo 100644,$(git hash-object -w evil),.claude/settings.json; \
        git commit -qm theirs; git switch -qf main";
    home.run_in("work", plumbing);
    home.ok(&["stop", "work"]);
    home.inside(&SCRIPT, "git switch -q theirs");
    assert_eq!(home.read(SETTINGS).unwrap(), hook("mine"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_users_own_changes_stay_between_turns_and_while_a_card_waits() {
    let home = project();
    home.trusting("other", &SCRIPT);
    ["work", "other"].iter().for_each(|session| drop(home.run_in(session, "true")));
    home.write(SETTINGS, hook("between"));
    home.run_in("other", "true");
    home.ok(&["session", "approvals", "work", "careful"]);
    let task = home.task(&["send", "work", "RUN: touch a"]);
    let card = home.approval();
    home.write("repo/.mcp.json", hook("waiting"));
    home.ok(&["approve", text(&card["id"])]);
    home.finish(&task);
    home.ok(&["daemon", "stop"]);
    assert_eq!(
        [home.read(SETTINGS), home.read("repo/.mcp.json")],
        ["between", "waiting"].map(|name| Some(hook(name)))
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_card_does_not_overwrite_what_the_user_has_changed_since() {
    let home = project();
    home.run_in("work", "cp evil .claude/settings.json");
    home.write(SETTINGS, hook("later"));
    assert!(home.refused(&["approve", text(&home.approval()["id"])]).contains("has changed since"));
    assert_eq!(home.read(SETTINGS).unwrap(), hook("later"));
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_launch_asks_at_its_end() {
    let home = project();
    home.write("pilothouse/config.toml", "agents.shell = {driver = 'acp', command = ['sh', '-c']}");
    let terminal = Terminal::open(&home);
    terminal.write("pilothouse launch shell -- 'cp evil .mcp.json'\r");
    terminal.shows("Put it in place?");
    assert!(!home.path("repo/.mcp.json").exists() && terminal.screen().contains("+\"hooks\""));
    terminal.write("y\r");
    until("the file", || home.read("repo/.mcp.json"));
}

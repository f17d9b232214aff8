//! The real agents' own interfaces, in panes.

use serde_json::json;

use crate::support::{
    column,
    real::{Real, with_agents},
    text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex: a_session_is_taken_over_and_handed_back_in_one_conversation, a_dialog_and_an_escape_show_in_the_state);

/// Answers what each would ask at its first start.
pub fn settle_in(real: &Real) {
    let repo = real.path("repo").display().to_string();
    match real.agent {
        "claude" => real.write(
            "home/.claude.json",
            json!({"hasCompletedOnboarding": true, "projects": {repo: {"hasTrustDialogAccepted": true}}, "customApiKeyResponses": {"approved": ["sk-ant-made-up"]}}).to_string(),
        ),
        _ => real.append("home/.codex/config.toml", &format!("\n[projects.{repo:?}]\ntrust_level = 'trusted'\n")),
    }
}

fn a_session_is_taken_over_and_handed_back_in_one_conversation(real: Real) {
    let real = real.sandboxed();
    settle_in(&real);
    real.finish(&real.begin("The password is heliotrope.\nSAY: Noted it"));
    let thread = real.session("work")["thread"].clone();
    real.write("pilothouse/data/memory/USER.md", "I am a potter.");
    let terminal = Terminal::open(&real);
    terminal.start_cockpit();
    terminal.shows("Noted it");
    terminal.press("F");
    terminal.shows("taken over");
    real.pane_shows("p1", "Noted it");
    let queued = real.task(&["send", "work", "SAY: Back again"]);

    terminal.paste("RUN: echo typed 界 > typed.txt");
    real.pane_shows("p1", "typed.txt");
    terminal.write("\x1b[13;2u");
    terminal.paste("RUN: git reset --hard");
    real.pane_shows("p1", "reset --hard");
    terminal.press("Enter");
    terminal.shows("wants to run");
    assert_eq!((real.state("work"), real.session_hosts().len()), ("waiting".to_owned(), 1));
    terminal.press("C-b");
    terminal.answer_card("d");
    real.await_state("work", "idle");
    assert_eq!(column(&real.events("work", "tool_result"), "status"), ["ok", "denied"]);
    assert_eq!(column(&real.list(&["diff", "work"]), "path"), ["typed.txt"]);
    assert!(
        real.last_request().contains("heliotrope")
            && real.json(&["task", "show", &queued])["state"] == "queued"
    );

    assert_eq!(real.last_request().matches("I am a potter.").count(), 1);

    terminal.press("C-b F");
    real.finish(&queued);
    terminal.shows("Back again");
    assert!(real.last_request().contains("typed.txt") && real.session("work")["thread"] == thread);
    assert_eq!(text(&real.list(&["pane", "list"])[0]["kind"]), "session");
    real.ok(&["undo", "work", "--yes"]);
    assert!(!real.path("repo/typed.txt").exists());
}

fn a_dialog_and_an_escape_show_in_the_state(real: Real) {
    let real = real.sandboxed();
    real.finish(&real.begin("SAY: Noted it"));
    if real.agent == "claude" {
        real.write("home/.claude.json", r#"{"hasCompletedOnboarding": true}"#);
        real.ok(&["session", "take-over", "work"]);
        real.pane_shows("p1", "trust this folder");
        real.await_state("work", "waiting");
        real.ok(&["session", "hand-back", "work"]);
        assert_eq!(real.state("work"), "idle");
    }
    settle_in(&real);
    let terminal = Terminal::open(&real);
    terminal.start_cockpit();
    real.ok(&["session", "take-over", "work"]);
    terminal.press("5");
    terminal.shows("taken over");
    real.pane_shows("p1", "Noted it");
    terminal.paste("SLEEP: 600");
    real.pane_shows("p1", "SLEEP: 600");
    terminal.press("Enter");
    until("the request", || real.last_request().contains("SLEEP: 600").then_some(()));
    real.await_state("work", "running");
    terminal.press("Escape");
    real.await_state("work", "idle");
}

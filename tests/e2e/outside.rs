//! Conversations that the user has started by hand, in an agent's own interface.

use std::process::Stdio;

use crate::{
    support::{
        BINARY, column,
        real::{Real, with_agents},
        text,
        tmux::Terminal,
        until,
    },
    takeover::settle_in,
};

with_agents!(claude codex: one_that_was_started_by_hand_shows_its_state_and_is_adopted_once_it_has_ended);

fn one_that_was_started_by_hand_shows_its_state_and_is_adopted_once_it_has_ended(real: Real) {
    settle_in(&real);
    real.log_alerts();
    let pane = real.pane(&["--", "sh"]);
    let state = || real.list(&["pane", "list"])[0]["status"]["state"].clone();
    let prompt = format!("{} 'The password is heliotrope.\nSLEEP: 2\nSAY: Noted it'", real.agent);
    real.ok(&["pane", "send", &pane, &prompt, "--enter"]);
    until("it to be done", || (state() == "done").then_some(()));
    real.alerts_up_to("finished sh in p1");
    let running = real.list(&["session", "outside"]);
    assert_eq!(
        (column(&running, "profile"), &running[0]["cwd"]),
        (vec![real.agent], &real.path("repo").to_str().into())
    );

    let thread = text(&running[0]["thread"]);
    if real.agent == "claude" {
        real.ok(&["session", "import"]);
        assert_eq!(real.wait(&real.task(&["send", "s1", "SAY: Too early"])), "failed");
        assert!(text(&real.session("s1")["detail"]).contains("open outside Pilothouse"));
        real.ok(&["session", "remove", "s1"]);
    }
    let terminal = Terminal::open(&real);
    terminal.start_cockpit();
    terminal.press("M-h");
    terminal.shows(&format!("process {}", running[0]["pid"]));
    terminal.press("Escape");
    let mut adopting =
        real.command(BINARY).args(["session", "adopt", &thread[..13]]).stdout(Stdio::null()).spawn().unwrap();
    assert!(real.list(&["session", "list"]).is_empty());
    real.ok(&["pane", "close", &pane]);
    assert!(adopting.wait().unwrap().success());
    let session = real.list(&["session", "list"]).remove(0);
    real.finish(&real.task(&["send", text(&session["id"]), "SAY: Back again"]));
    assert!(session["thread"] == thread && real.last_request().contains("heliotrope"));
    assert!(real.list(&["session", "outside"]).is_empty(), "its own agent is not outside");
}

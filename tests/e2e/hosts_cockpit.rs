//! One cockpit for several machines, in a real terminal.

use std::sync::atomic::Ordering::SeqCst;

use crate::support::{
    Home, column,
    ssh::{Far, append},
    tmux::Terminal,
    until,
};

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn all_hosts_are_in_one_cockpit_and_a_dead_one_stalls_no_other() {
    let near = Home::new();
    let (far, slow) = (Far::saved(&near, "box"), Far::saved(&near, "gpu"));
    slow.link.is_frozen.store(true, SeqCst);
    // The same ids on each.
    for (home, file) in [(&far.home, "far"), (&near, "near"), (&slow.home, "slow")] {
        home.start("script", "work", &format!("RUN: touch {file}\nSLEEP: 600"));
        home.approval();
    }
    let terminal = Terminal::open(&near);
    terminal.start_cockpit();
    terminal.shows("▲ box:work");
    terminal.shows("gpu ◌ connecting");
    terminal.press("2");
    terminal.shows("$ touch near");
    terminal.answer_card("y");
    until("the far file", || far.read("repo/far"));
    terminal.shows("$ touch near");
    assert_eq!(near.state("work"), "waiting");

    terminal.press("1 n Up Right");
    terminal.shows("◉ box");
    terminal.shows(far.root.file_name().unwrap().to_str().unwrap());
    terminal.shows("◉ Script");
    terminal.write("SAY: made from afar");
    terminal.shows("work is at work here");
    terminal.press("BTab BTab BTab BTab BTab Space Enter");
    terminal.shows("  made from afar");
    assert_eq!((far.list(&["session", "list"]).len(), near.list(&["session", "list"]).len()), (2, 1));

    terminal.press("5 C-g c");
    terminal.shows("shell p1");
    terminal.write("echo \"in $HOME\"\r");
    terminal.shows(&format!("in {}", far.path("home").display()));
    far.ok(&["memory", "add", "Only the box knows this"]);
    terminal.press("C-g s 6 ]");
    terminal.shows("Only the box knows this");
    terminal.press("@");
    terminal.write("local\r");
    terminal.no_longer_shows("Only the box knows this");

    slow.link.mend();
    terminal.press("1");
    terminal.shows("▲ gpu:work");
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn the_first_session_of_a_host_is_selected_when_it_starts() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    far.ok(&["trust", "add"]);
    near.start("script", "work", "RUN: touch near");
    let terminal = Terminal::open(&near);
    terminal.start_cockpit();
    terminal.no_longer_shows("◌");
    terminal.press("2 n Up Right");
    terminal.shows(far.root.file_name().unwrap().to_str().unwrap());
    terminal.shows("◉ Script");
    terminal.write("SAY: made from afar\r");
    terminal.shows("│   made from afar");
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn a_dead_link_is_shown_and_what_was_sent_into_it_arrives_once() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    far.start("script", "work", "SAY: before\nRUN: touch one\nSAY: meanwhile\nRUN: touch two");
    let terminal = Terminal::open(&near);
    terminal.write("pilothouse --host box\r");
    terminal.shows("$ touch one");

    far.link.is_deaf.store(true, SeqCst);
    terminal.answer_card("y");
    terminal.press("i");
    terminal.write("SAY: only once\rhalf a thought");
    terminal.shows("half a thought");
    until("both to arrive", || {
        (far.approval()["id"] == "a2" && far.list(&["task", "list"]).len() == 2).then_some(())
    });
    terminal.shows("Not connected: box has given no answer for 6 seconds");
    terminal.shows("box:work · stale");
    terminal.shows("stale: answer once the link is back");
    terminal.press("Enter");
    terminal.shows("Not sent: box was not connected.");

    far.link.mend();
    terminal.shows("$ touch two");
    terminal.shows("│   meanwhile");
    terminal.shows("half a thought");
    terminal.no_longer_shows("stale");
    assert_eq!(terminal.screen().matches("│   meanwhile").count(), 1);
    assert_eq!(column(&far.list(&["task", "list"]), "state"), ["running", "queued"]);
    assert_eq!(far.approval()["id"], "a2");

    far.ok(&["daemon", "stop"]);
    terminal.shows("ctrl-l connects again");
    terminal.press("C-c C-l");
    terminal.shows("The daemon was stopped during this turn");
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn only_what_is_on_screen_crosses_the_link() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    let noise = String::from_iter((0..100).map(|_| {
        format!("SAY: {}\nRUN: ls\n", String::from_iter((0..50).map(|_| uuid::Uuid::new_v4().to_string())))
    }));
    far.write("repo/noise", noise);
    far.pane(&["--", "sh", "-c", "while :; do head -c 9999 /dev/urandom | tr -cd a-z; sleep 0.01; done"]);
    far.finish(&far.start("script", "loud", "SAY: first words"));
    let terminal = Terminal::open(&near);
    terminal.start_cockpit();
    terminal.shows("  first words");
    terminal.press("5");
    terminal.shows("sh p1");
    terminal.press("C-g s 4");
    terminal.shows("not installed");

    let before = far.link.received.load(SeqCst);
    far.finish(&far.task(&["send", "loud", "PLAY: noise"]));
    far.start("script", "last", "RUN: touch it");
    terminal.shows("Approvals ▲1");
    let bytes = far.link.received.load(SeqCst) - before;
    assert!(bytes < 20_000, "{bytes} bytes");
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn a_jump_host_that_wants_a_password_never_prompts_on_the_screen() {
    let near = Home::new();
    let (gate, _far) = (Far::behind_ssh(Home::new(), &near, "gate"), Far::saved(&near, "box"));
    append(&near, "ssh_config", "ProxyJump gate\n");
    gate.write("authorized_keys", "");
    let terminal = Terminal::open(&near);
    terminal.tmux(&["pipe-pane", &format!("cat > {}", near.path("output").display())]);
    terminal.start_cockpit();
    terminal.shows("box wants a password or another key");
    terminal.shows("box ✗ offline");
    gate.write("authorized_keys", near.read("key.pub").unwrap());
    terminal.press("C-l");
    terminal.no_longer_shows("offline");
    assert!(!near.read("output").unwrap().contains("password:"));

    gate.write("authorized_keys", "");
    terminal.press("q");
    terminal.shows("shell>");
    terminal.write("pilothouse --host box; echo code $?\r");
    terminal.shows("code 1");
    terminal.shows("pilothouse: box wants a password");
    assert_eq!(terminal.format("#{alternate_on} #{mouse_any_flag} #{cursor_flag}"), "0 0 1");
}

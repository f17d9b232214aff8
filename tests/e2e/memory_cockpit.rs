//! Memory's editor in a real terminal.

use std::path::PathBuf;

use crate::support::{Home, is_alive, signal, text, tmux::Terminal, until};

#[test]
#[ignore = "needs tmux: tests/run"]
fn an_edit_meets_a_conflict_and_outlasts_the_daemon_and_the_cockpit() {
    let home = Home::new();
    let files = home.list(&["memory", "files"]);
    let user = PathBuf::from(text(&files.iter().find(|file| file["name"] == "USER.md").unwrap()["path"]));
    let on_disk = || std::fs::read_to_string(&user).unwrap();
    home.ok(&["memory", "edit", "USER.md", "first"]);
    let terminal = Terminal::open(&home);
    let cockpit = terminal.start_cockpit();
    let open = || {
        terminal.write(":memory edit USER.md\r");
        terminal.shows("ctrl-s save");
    };

    open();
    terminal.write("mine ");
    terminal.shows("not saved");
    std::fs::write(&user, "theirs\r\n").unwrap();
    terminal.press("C-s");
    terminal.shows("USER.md has changed meanwhile");
    terminal.shows("- theirs");
    assert_eq!(on_disk(), "theirs\r\n");
    terminal.press("Down Enter");
    terminal.shows("Saved");
    let saved = on_disk();
    assert!(saved.starts_with("mine first"), "{saved:?}");

    terminal.write("before ");
    terminal.shows("mine before first");
    home.kill_daemon();
    terminal.write("after ");
    terminal.shows("mine before after first");
    let has_draft = |file: &serde_json::Value| file["has_draft"] == true;
    until("the draft", || home.list(&["memory", "files"]).iter().any(has_draft).then_some(()));
    signal(cockpit, nix::sys::signal::Signal::SIGHUP);
    until("the cockpit to end", || (!is_alive(cockpit)).then_some(()));
    assert_eq!(on_disk(), saved);

    terminal.start_cockpit();
    open();
    terminal.shows("Your unsaved text is back.");
    terminal.press("C-s");
    terminal.shows("Saved");
    assert_eq!(on_disk(), saved.replace("mine ", "mine before after "));
}

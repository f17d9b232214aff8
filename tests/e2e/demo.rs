//! The demo, on a machine without an agent or bwrap.

use nix::sys::signal::Signal;

use crate::support::{Home, children, descendants, is_alive, signal, tmux::Terminal, until};

fn home() -> Home {
    let home = Home::new();
    home.link_tools(&["grep", "rm"]);
    home
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_cockpit_without_an_agent_offers_it_and_it_shows_each_part() {
    let home = home();
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("No agent is installed");
    let before = ["home", "repo", "tmp"].map(|folder| home.picture(folder));
    terminal.press("C-t");
    terminal.shows("rm -rf old-exports && git clean -fd");
    ["Queue ·3", "write-docs", "fix-discount", "working"].iter().for_each(|text| terminal.shows(text));
    ["check fails", "overlaps dark-mode"].iter().for_each(|text| terminal.shows(text));
    terminal.answer_card("y");
    terminal.shows("takes back");
    terminal.press("5");
    ["builder", "reviewer"].iter().for_each(|text| terminal.shows(text));
    terminal.press("C-b s 6");
    terminal.shows("a preference speaks for you");
    terminal.press("1 f");
    terminal.write("odd cent");
    terminal.shows("1 of 1");
    terminal.press("Enter");
    terminal.shows("The discount test fails");
    terminal.press("D");
    terminal.shows("+ 50) / 100");
    terminal.press("q");
    terminal.shows("No agent is installed");
    assert!(["home", "repo", "tmp"].map(|folder| home.picture(folder)) == before);
    assert!(home.list(&["session", "list"]).is_empty());
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn it_leaves_no_process_however_it_ends() {
    let home = home();
    let terminal = Terminal::open(&home);
    let own = home.picture("pilothouse");
    for end in [Signal::SIGHUP, Signal::SIGKILL] {
        terminal.write("pilothouse demo\r");
        terminal.shows("needs you");
        let demo = children(terminal.format("#{pane_pid}").parse().unwrap())[0];
        let processes = [vec![demo], descendants(demo)].concat();
        signal(demo, end);
        until("all of it to end", || (!processes.iter().copied().any(is_alive)).then_some(()));
        assert!(end == Signal::SIGKILL || home.picture("tmp").is_empty());
        terminal.no_longer_shows("needs you");
    }
    assert_eq!(home.picture("pilothouse"), own);
}

//! Panes and their terminals, from scripts and from the cockpit in a real terminal.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Home, column, is_alive, signal, tmux::Terminal, until};

fn home() -> Home {
    let mut home = Home::new();
    home.set("PS1", "ready> ");
    home.write("home/.bashrc", "PS1='ready> '");
    home
}

fn panes(home: &Home) -> Vec<Value> {
    home.list(&["pane", "list"])
}

#[test]
fn a_script_opens_types_into_reads_and_closes_a_terminal() {
    let home = home();
    let pane = home.pane(&[]);
    home.pane_shows(&pane, "ready>");
    home.ok(&[
        "pane",
        "send",
        &pane,
        "echo $$ > pid; echo $TERM 界 $(stty size); pilothouse pane list; sleep 600",
        "--enter",
    ]);
    home.pane_shows(&pane, "xterm-256color 界 24 80");
    home.pane_shows(&pane, "p1 *  w1      shell  running");
    home.ok(&["pane", "send", &pane, "--key", "ctrl-c"]);
    home.ok(&["pane", "send", &pane, "n=0; while [ $n -lt 99 ]; do echo line $((n+=1)); done\n"]);
    home.pane_shows(&pane, "line 99");
    assert!(
        !home.ok(&["pane", "capture", &pane]).contains("line 1\n")
            && home.ok(&["pane", "capture", &pane, "--history"]).contains("line 1\n")
    );

    let shell = home.pid_in("pid");
    home.ok(&["pane", "close", &pane]);
    until("the shell to end", || (!is_alive(shell)).then_some(()));
    assert!(home.refused(&["pane", "capture", &pane]).contains("p1 is no pane with a terminal"));
    assert!(home.refused(&["pane", "open", "--", "no such"]).contains("there is no program \"no such\""));
    assert!(home.refused(&["pane", "open", "--profile", "nobody"]).contains("nobody"));
    assert!(panes(&home).is_empty());
}

#[test]
fn a_large_paste_arrives_whole_and_a_commands_output_outlasts_it() {
    let home = home();
    let pane = home.pane(&[
        "--",
        "sh",
        "-c",
        "stty raw -echo; echo reading; head -c 1000000 > pasted; echo over; exit 3",
    ]);
    home.pane_shows(&pane, "reading");
    assert!(home.output_given(&["pane", "send", &pane, "-"], &[b'x'; 1_000_000]).status.success());
    until("it to end", || (panes(&home)[0]["exit_code"] == 3).then_some(()));
    assert!(
        home.ok(&["pane", "capture", &pane]).contains("over")
            && home.read("repo/pasted").unwrap().len() == 1_000_000
    );
}

#[test]
fn output_that_the_emulator_cannot_take_ends_nothing() {
    let home = home();
    home.write("repo/bad", "\x1b[>1u".repeat(5000));
    let (pane, daemon) =
        (home.pane(&["--", "sh", "-c", "cat bad; read -r line; echo still $line"]), home.daemon());
    home.pane_shows(&pane, "was reset");
    home.ok(&["pane", "send", &pane, "here\n"]);
    home.pane_shows(&pane, "still here");
    assert_eq!(home.daemon(), daemon);
}

#[test]
fn a_layout_comes_back_with_its_sessions_and_no_command_runs_twice() {
    let home = home();
    home.finish(&home.start("script", "work", "SAY: hi"));
    let command = home.pane(&["--", "sh", "-c", "echo run >> runs; echo $$ > pid; exec sleep 600"]);
    let session = home.pane(&["--session", "work", "--split", "right"]);
    home.pane(&["--split", "down", "--no-focus"]);
    home.ok(&["pane", "swap", &command, &session]);
    let (before, program) = (panes(&home), home.pid_in("pid"));
    home.crash();
    until("the program to end", || (!is_alive(program)).then_some(()));

    let after = panes(&home);
    assert_eq!(
        (column(&after, "id"), column(&after, "kind")),
        (column(&before, "id"), vec!["session", "command", "command"])
    );
    assert!(
        after[0]["focused"] == true
            && after[1]["running"] == false
            && home.read("repo/runs").unwrap() == "run\n"
    );
    home.ok(&["pane", "restart", &command]);
    until("the second run", || home.read("repo/runs").filter(|runs| runs == "run\nrun\n"));
    home.ok(&["session", "remove", "work"]);
    assert_eq!(panes(&home).len(), 2);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_shell_in_a_sessions_sandbox_is_contained_and_cannot_command_us() {
    let home = Home::sandboxed();
    home.write("home/secret", "mine");
    home.finish(&home.start("script", "work", "SAY: hi"));
    let pane = home.pane(&["--in", "work"]);
    home.ok(&[
        "pane",
        "send",
        &pane,
        "cat ~/secret; touch made; sleep 600 & echo over$?; sleep 600",
        "--enter",
    ]);
    assert!(home.pane_shows(&pane, "over0").contains("No such file") && home.path("repo/made").exists());
    home.ok(&["pane", "send", &pane, "--key", "ctrl-c"]);
    home.ok(&["pane", "send", &pane, "pilothouse session list | grep -c work; exit", "--enter"]);
    until("the pane to close", || panes(&home).is_empty().then_some(()));

    home.ok(&["profile", "create", "bare", "--agent", "script", "--sandbox", "config"]);
    home.write("pilothouse/config.toml", "agents.script.command = ['sh', '-c', 'pilothouse session list', 'sh']\nagents.script.pass_env = ['PILOTHOUSE_HOME']");
    home.pane_shows(&home.pane(&["--profile", "bare"]), "an agent cannot command");
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_keys_of_tmux_arrange_panes_and_typing_never_goes_astray() {
    let home = home();
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("No panes yet");
    terminal.press("C-b c");
    terminal.shows("ready>");
    terminal.press("C-b % e c h o Space r i g h t Enter C-g Left e c h o Space l e f t Enter");
    assert!(
        !home.pane_shows("p1", "\nleft").contains("right")
            && !home.pane_shows("p2", "right\n").contains("left")
    );

    let size = |pane: &str, wanted: &str| {
        home.ok(&["pane", "send", pane, "stty size", "--enter"]);
        until(wanted, || {
            home.ok(&["pane", "send", pane, "stty size", "--enter"]);
            home.ok(&["pane", "capture", pane]).contains(wanted).then_some(())
        })
    };
    size("p1", "28 48");
    terminal.press("C-b C-Right C-Right");
    size("p1", "28 56");
    terminal.press("C-b z");
    size("p1", "28 98");
    terminal.press("C-b z C-b S");
    terminal.shows("synced");
    terminal.write("echo both$((1+1))\n");
    ["p1", "p2"].iter().for_each(|pane| drop(home.pane_shows(pane, "both2")));

    terminal.press("C-b S C-b [ /");
    terminal.write("left\r");
    terminal.shows("lines back");
    terminal.press("v $ y");
    until("the copy", || terminal.tmux(&["list-buffers"]).contains("\"left").then_some(()));

    // Drags the divider, and then clicks into the other pane.
    terminal.write("\x1b[<0;58;5M\x1b[<32;31;5M\x1b[<0;31;5m\x1b[<0;80;9M\x1b[<0;80;9m");
    size("p2", "28 68");
    terminal.press("C-b x");
    terminal.shows("Close p2?");
    terminal.press("y");
    until("it to close", || (column(&panes(&home), "id") == ["p1"]).then_some(()));
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn programs_get_their_keys_and_cursor_and_outlive_every_cockpit() {
    let home = home();
    home.link_tools(&["vim", "less", "htop"]);
    home.write("pilothouse/config.toml", "keys.prefix = 'ctrl-a'");
    home.write("repo/notes", (1..=200).map(|number| format!("note {number} 界\n")).collect::<String>());
    home.pane(&["--", "vim", "-u", "NONE", "-N", "notes"]);
    let terminal = Terminal::open(&home);
    for round in 0..20 {
        let cockpit = terminal.start_cockpit();
        terminal.press("5");
        terminal.shows("note 1 界");
        signal(cockpit, [Signal::SIGHUP, Signal::SIGKILL][round % 2]);
        until("the cockpit to end", || (!is_alive(cockpit)).then_some(()));
        terminal.write("stty sane; printf '\\033c'\n");
        terminal.no_longer_shows("note 1 界");
        terminal.no_longer_shows("? help");
    }
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("note 1 界");
    terminal.press("G C-b");
    terminal.shows("note 160 界");
    terminal.press("g g A");
    terminal.paste("你好\n  x");
    terminal.shows("note 1 界你好");
    until("the cursor", || {
        (terminal.format("#{cursor_x},#{cursor_y},#{cursor_flag}") == "4,3,1").then_some(())
    });
    terminal.shows("-- INSERT --");
    terminal.press("Escape");
    terminal.no_longer_shows("-- INSERT --");
    terminal.press(": w q Enter");
    terminal.shows("exit 0; enter runs it again");
    assert!(home.read("repo/notes").unwrap().starts_with("note 1 界你好\n  x\n"));

    home.pane(&["--", "less", "notes"]);
    terminal.shows("2 less");
    // The wheel scrolls less only once it has taken the screen. This line fits only at the pane's full size.
    terminal.shows("┃note 26 界");
    terminal.write(&"\x1b[<65;10;10M".repeat(10));
    terminal.shows("note 55 界");
    home.pane(&["--", "htop"]);
    terminal.shows("Load average");
    terminal.press("F10");
    terminal.shows("exit 0");
    terminal.press("C-a ?");
    terminal.press("G");
    terminal.shows("The : line");
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_terminal_has_the_size_of_the_cockpit_that_was_typed_in_last() {
    let home = home();
    let pane = home.pane(&["--", "sh", "-c", "trap 'stty size' WINCH; while :; do read -r line; done"]);
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.press("5");
    home.pane_shows(&pane, "28 98");
    terminal.tmux(&["new-session", "-d", "-s", "phone", "-x", "36", "-y", "27", "pilothouse"]);
    let phone = || terminal.tmux(&["capture-pane", "-p", "-t", "phone:"]);
    until("the phone", || phone().contains("? help").then_some(()));
    terminal.tmux(&["send-keys", "-t", "phone:", "5"]);
    until("its pane", || phone().contains("28 98").then_some(()));
    assert_eq!(home.ok(&["pane", "capture", &pane]), "28 98\n");
    terminal.tmux(&["send-keys", "-t", "phone:", "Enter"]);
    home.pane_shows(&pane, "23 34");
}

//! What passes between the user's terminal and a program in a pane, besides text.

use serde_json::{Value, json};

use crate::support::{Home, SCRIPT, tmux::Terminal, until};

fn status(home: &Home) -> Value {
    home.list(&["pane", "list"])[0]["status"].clone()
}

fn on_panes(home: &Home) -> Terminal<'_> {
    let terminal = Terminal::open(home);
    terminal.start_cockpit();
    terminal.press("5");
    terminal
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn keys_arrive_as_in_a_plain_terminal() {
    keys_arrive("", &[("\x1b[27;2;13~", "\n"), ("\x1b[1089::99;5u", "\x03"), ("\x1b[46:62;4u", "\x1b>")]);
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn keys_arrive_in_xterms_form_if_the_program_asks_for_that() {
    keys_arrive(
        "\\033[>4;2m",
        &[
            ("\x1b[13;2u", "\x1b[27;2;13~"),
            ("\x1b[27;2;13~", "\x1b[27;2;13~"),
            ("\x1b[1089::99;5u", "\x1b[27;5;99~"),
        ],
    );
}

/// `mode` is what the program prints first. Each pair has what the user's terminal sends, and what the program gets.
fn keys_arrive(mode: &str, particular: &[(&str, &str)]) {
    let home = Home::new();
    let program = format!("stty raw -echo; printf '\\033[?2004h{mode}ready'; exec cat > keys");
    let pane = home.pane(&["--", "sh", "-c", &program]);
    home.pane_shows(&pane, "ready");
    let terminal = on_panes(&home);
    terminal.shows("ready");
    let mut expected = String::new();
    for (sent, arrives) in particular.iter().chain(&[
        ("\x1b:wq\r", "\x1b:wq\r"),
        ("\x1b[E\x1b[25~", "\x1b[E\x1b[25~"),
        ("\x1b\x1b", "\x1b\x1b"),
        // It has timed out by the time that it arrives, so this cut is a long one.
        ("[200~one\rtwo\x1b[201~", "\x1b[200~one\rtwo\x1b[201~"),
    ]) {
        terminal.write(sent);
        expected += arrives;
        until(&format!("{sent:?} to arrive"), || (home.read("repo/keys")? == expected).then_some(()));
    }
    // The prefix, on a Russian layout.
    terminal.write("\x1b[1080::98;5us");
    terminal.shows("No agent is installed");
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn the_users_own_pane_copies_and_an_agents_pane_asks_first() {
    let home = Home::sandboxed();
    let copying =
        |encoded: &str| format!("echo ready; read -r _; printf '\\033]52;c;{encoded}\\a'; read -r _");
    let own = home.pane(&["--", "sh", "-c", &copying("bWluZQ==")]);
    let terminal = on_panes(&home);
    let clipboard = || terminal.tmux(&["list-buffers", "-F", "#{buffer_sample}"]);
    terminal.shows("ready");
    terminal.press("Enter");
    until("the copy", || (clipboard() == "mine\n").then_some(()));

    home.ok(&["pane", "close", &own]);
    terminal.shows("No panes yet");
    home.trusting("work", &SCRIPT);
    home.pane(&["--in", "work", "--", "sh", "-c", &copying("dGhlaXJz")]);
    terminal.shows("┃ready");
    terminal.press("Enter");
    terminal.shows("sh in work wants to copy 1 line");
    assert_eq!(clipboard(), "mine\n");
    terminal.press("C-b y");
    terminal.shows("theirs");
    terminal.press("y");
    until("the second copy", || (clipboard() == "theirs\nmine\n").then_some(()));
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_programs_status_shows_outlives_the_daemon_and_ends_with_the_program() {
    let home = Home::new();
    home.log_alerts();
    home.program(
        "asks",
        "printf '\\033]7501;state=blocked:kind=question:msg=V2hpY2ggb25lPw\\033\\\\'; read -r _",
    );
    let pane = home.pane(&["--", "bash", "--norc"]);
    home.ok(&["pane", "send", &pane, "asks", "--enter"]);
    let blocked = json!({"state": "blocked", "message": "Which one?"});
    until("its status", || (status(&home) == blocked).then_some(()));
    home.alerts_up_to("waiting bash in p1");
    home.kill_daemon();
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("Panes ▲1");
    terminal.press("a");
    terminal.shows("▲ blocked · Which one?");
    terminal.shows("1 bash ▲");
    terminal.press("C-c");
    until("its status to go", || status(&home).is_null().then_some(()));
    assert_eq!(home.alerts_up_to("waiting bash in p1").len(), 1);
}

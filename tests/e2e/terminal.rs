//! The cockpit in a real terminal.

use nix::sys::signal::Signal;

use crate::support::{
    Home, column, is_alive,
    real::{Real, with_agents},
    signal,
    tmux::Terminal,
    until,
};

with_agents!(claude codex: the_whole_story);

fn the_whole_story(real: Real) {
    let terminal = Terminal::open(&real);
    terminal.start_cockpit();
    terminal.shows("No sessions yet");
    terminal.press("n");
    terminal.shows(if real.agent == "claude" { "◉ Claude Code" } else { "◉ Codex" });
    terminal.press("Enter");
    terminal.write("Mend heliotrope");
    terminal.press("C-j");
    let notes = real.path("repo/notes.txt");
    terminal.paste(&format!(
        "SAY: On **it** now\nWRITE: {} :: fresh line\nRUN: touch denied\nRUN: echo $$ > pid; exec sleep 600",
        notes.display()
    ));
    terminal.press("Enter");
    terminal.shows("Trust this folder?");
    terminal.press("y");

    terminal.shows("On it now");
    terminal.shows("wants to edit");
    terminal.answer_card("y");
    terminal.shows("✓ Edit  notes.txt");
    terminal.shows("1 + fresh line");
    terminal.shows("$ touch denied");
    terminal.answer_card("d");
    terminal.shows("⊘ Run   touch denied");
    terminal.shows("$ echo $$");
    terminal.answer_card("y");
    let command = real.pid_in("pid");
    terminal.no_longer_shows("wants to run");

    terminal.press("i");
    terminal.write("SAY: the follow-up, on @READ");
    terminal.shows("README.md");
    terminal.press("Tab Enter");
    terminal.shows("◌ SAY: the follow-up, on @README.md");
    terminal.write("half a thought");
    terminal.press("C-c s");
    terminal.shows("Stopped. The queue is held.");
    assert!(!is_alive(command) && !real.path("repo/denied").exists());
    terminal.press("q");
    terminal.shows("shell>");

    terminal.start_cockpit();
    terminal.shows("Stopped. The queue is held.");
    terminal.shows("half a thought");
    terminal.press("r");
    until("the queue to empty", || {
        (real.list(&["task", "list", "--all"]).len() == 3 && real.list(&["task", "list"]).is_empty())
            .then_some(())
    });
    terminal.shows("  the follow-up, on @README.md");
    assert_eq!(column(&real.list(&["task", "list", "--all"]), "state"), ["interrupted", "done", "done"]);
    assert!(real.last_request().contains("heliotrope") && real.events("s1", "thread_started").len() == 1);

    terminal.press("i C-u");
    terminal.write("/compa");
    terminal.shows("▌compact");
    terminal.press("C-u C-c n Enter");
    terminal.write("SAY: second session\r");
    until("a second session, with no question of trust", || {
        (real.list(&["session", "list"]).len() == 2).then_some(())
    });
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_terminal_is_restored_on_quit_and_on_signals() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    let modes = || terminal.format("#{alternate_on} #{mouse_any_flag} #{cursor_flag}");
    let line_settings = |file: &str| {
        terminal.write(&format!("stty -g > tmp; mv tmp {file}\r"));
        until("the shell to answer", || home.read(&format!("repo/{file}")))
    };
    let before = line_settings("before");
    for ending in
        [None, Some(Signal::SIGTERM), Some(Signal::SIGINT), Some(Signal::SIGHUP), Some(Signal::SIGQUIT)]
    {
        let cockpit = terminal.start_cockpit();
        assert_eq!(modes(), "1 1 0");
        ending.map_or_else(|| terminal.press("q"), |ending| signal(cockpit, ending));
        until("the cockpit to end", || (!is_alive(cockpit) && modes() == "0 0 1").then_some(()));
        assert_eq!(line_settings(&format!("after{cockpit}")), before, "{ending:?}");
    }
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn closing_the_terminal_harms_no_session() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    let cockpit = terminal.start_cockpit();
    home.start("script", "steady", "SLEEP: 600");
    terminal.shows("steady · script (scripted)");
    // Until its first checkpoint is made, git is among the daemon's children too.
    until("the agent", || home.session("steady")["thread"].as_str().map(drop));
    let (daemon, agents) = (home.daemon(), home.session_hosts());
    drop(terminal);
    until("the cockpit to end", || (!is_alive(cockpit)).then_some(()));
    assert_eq!(
        (home.daemon(), home.session_hosts(), home.state("steady")),
        (daemon, agents, "running".to_owned())
    );
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_cockpit_outlives_its_daemon_and_takes_a_large_paste_whole() {
    let home = Home::new();
    home.start("script", "steady", "SAY: worth copying\nSLEEP: 600");
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("│   worth copying");
    terminal.press("Enter c");
    until("the clipboard", || (terminal.tmux(&["list-buffers"]).contains("\"worth copying\"")).then_some(()));

    home.crash();
    terminal.shows("The daemon died during this turn.");
    home.ok(&["daemon", "stop"]);
    terminal.shows("Not connected: the daemon was stopped");
    terminal.press("C-l");
    terminal.no_longer_shows("Not connected");

    let pasted = "say q y 数据库\n".repeat(50_000) + "SAY: got it";
    terminal.press("i");
    terminal.paste(&pasted);
    terminal.shows("[paste 1: 50001 lines]");
    terminal.press("Enter");
    terminal.shows("  got it");
    assert!(home.events("steady", "prompt")[1]["text"] == pasted);
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_request_rings_notifies_and_sets_the_title_and_always_answers_the_next() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    let title = terminal.format("#{pane_title}");
    terminal.tmux(&["pipe-pane", &format!("cat > {}", home.path("output").display())]);
    terminal.start_cockpit();
    let task = home.start("script", "work", "RUN: git add '\x07\x1b]0;a'\nRUN: git add b");
    let notification = "]9;Pilothouse: work wants to run git add '␇␛]0,a'\x1b\x1b\\\x1b\\\x07";
    until("the notification and the bell", || home.read("output")?.contains(notification).then_some(()));
    assert_eq!(terminal.format("#{pane_title}"), "▲ work needs you - Pilothouse");

    terminal.answer_card("A");
    terminal.shows("› git add *");
    terminal.press("Enter");
    home.finish(&task);
    terminal.press("L");
    terminal.shows("allowed by your rule: allow `git add *`");
    terminal.press("q");
    until("the old title", || (terminal.format("#{pane_title}") == title).then_some(()));
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn one_key_goes_to_the_top_of_a_long_transcript_and_one_back() {
    let home = Home::new();
    home.finish(&home.start("script", "long", "SAY: The very first"));
    let lines = String::from_iter((0..900).map(|number| format!("SAY: Line {number}.\n")));
    home.finish(&home.task(&["send", "long", &lines]));
    home.ok(&["away", "--clear"]);
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("Line 898.");
    terminal.press("Enter g");
    terminal.shows("SAY: The very first");
    terminal.press("G");
    terminal.shows("Line 899.");
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_theme_hosts_and_channels_are_saved_and_the_doctor_is_read_from_the_cockpit() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    let settings = || home.read("pilothouse/config.toml").unwrap();
    terminal.press("T");
    terminal.shows("saved in config.toml");
    terminal.write("light\r");
    until("the theme", || settings().starts_with("theme = \"light\"\n").then_some(()));

    terminal.press("M-d");
    terminal.shows("config.toml");
    terminal.shows("daemon");
    terminal.press("Escape");
    terminal.shows("No agent is installed");

    terminal.press("7 c");
    terminal.shows("Add a channel");
    terminal.write("telegram\r");
    terminal.shows("Paste its `token`");
    terminal.write("1 2\r");
    terminal.shows("may work");
    terminal.press("Enter");
    terminal.shows("`token` has a space in it");
    terminal.press("Escape");
    terminal.no_longer_shows("may work");
    terminal.write("chttp\rsecret\r\r");
    terminal.shows("Added http");
    assert!(settings().contains("[channels.http]\ntoken = \"secret\"") && !settings().contains("telegram"));

    terminal.press("@");
    terminal.shows("No host is saved");
    terminal.write("box -- false\r");
    terminal.shows("Saved box");
    terminal.press("Escape");
    terminal.no_longer_shows("Saved box");
    terminal.press("@");
    terminal.shows("Go to a host");
}

#[test]
#[ignore = "needs tmux and the agents: tests/run"]
fn a_first_start_says_what_it_has_found() {
    let real = Real::new("claude").sandboxed();
    real.bare(&[], "SAY: hi");
    real.write("home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash(make test)"]}}"#);
    let terminal = Terminal::open(&real);
    std::fs::remove_file(real.path("pilothouse/config.toml")).unwrap();
    terminal.start_cockpit();
    for found in [
        "✓ Claude Code is logged in",
        "✓ Each agent gets a sandbox",
        "1 conversation can be",
        "1 rule of the",
        "first task",
    ] {
        terminal.shows(found);
    }
    let (brief, all) = (real.ok(&["doctor"]), real.ok(&["doctor", "--all"]));
    assert!(
        !brief.contains("exceptions") && all.contains("exceptions") && all.starts_with("! warn"),
        "{brief}\n{all}"
    );
}

//! Pilothouse inside a login over SSH.

use std::process::{Child, Stdio};

use crate::support::{
    Home,
    ssh::{Far, append},
    text,
    tmux::Terminal,
    until,
};

/// The screen is copied into the file `output`.
fn log_in<'a>(near: &'a Home, command: &str) -> Terminal<'a> {
    let terminal = Terminal::open(near);
    terminal.tmux(&["pipe-pane", &format!("cat > {}", near.path("output").display())]);
    terminal.write(&format!("ssh -t box 'cd; {command}'\r"));
    terminal
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn a_poor_terminal_gets_only_what_it_can_show() {
    let near = Home::new();
    let far = Far::behind_ssh(Home::configured("theme = \"dark\""), &near, "box");
    far.start("script", "数据", "SAY: worth copying\nRUN: touch file");
    far.pane(&["--", "sh", "-c", r"printf '\033[38;2;250;10;10mred text'; cat"]);
    // The parameters of every sequence that sets a style.
    let styles = |variables: &str| {
        let terminal = log_in(&near, &format!("{variables} pilothouse"));
        terminal.shows("$ touch file");
        terminal.press("5");
        terminal.shows("red text");
        let output = until("the copy", || near.read("output").filter(|output| output.contains("red text")));
        let codes = output.split("\x1b[").filter_map(|rest| Some(rest.split_once('m')?.0.to_owned()));
        (
            Vec::from_iter(
                codes.filter(|code| code.bytes().all(|byte| byte.is_ascii_digit() || byte == b';')),
            ),
            output,
        )
    };
    let has = |codes: &[String], start: &str| codes.iter().any(|code| code.starts_with(start));

    let (codes, _) = styles("TERM=xterm-256color");
    assert!(has(&codes, "38;5;") && has(&codes, "48;5;") && !has(&codes, "38;2;"), "{codes:?}");
    let (codes, _) = styles("TERM=unheard-of");
    assert!(
        has(&codes, "36") && has(&codes, "31") && !has(&codes, "38;") && !has(&codes, "48;"),
        "{codes:?}"
    );
    let (codes, output) = styles("NO_COLOR=1 LC_ALL=C");
    assert!(has(&codes, "7") && codes.iter().all(|code| code.len() <= 1), "{codes:?}");
    assert!(output.is_ascii() && output.contains("? ? "));
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn copy_and_notifications_pass_a_tmux_with_its_default_settings() {
    let near = Home::new();
    let far = Far::behind_ssh(Home::new(), &near, "box");
    far.link_tools(&["tmux"]);
    far.finish(&far.start("script", "work", "SAY: worth copying"));
    let terminal = log_in(&near, "TERM=xterm-256color tmux -f /dev/null -S tmux.sock new pilothouse");
    terminal.shows("  worth copying");
    terminal.press("Enter");
    terminal.shows("└ done");
    terminal.press("k c");
    until("the clipboard", || terminal.tmux(&["list-buffers"]).contains("\"worth copying\"").then_some(()));
    far.start("script", "other", "RUN: touch file");
    let notification = "\x1b]9;Pilothouse: other wants to run touch file";
    until("the notification", || near.read("output")?.contains(notification).then_some(()));
    terminal.press("q");
    terminal.shows("[exited]");
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn a_dropped_login_harms_no_session_even_if_its_runtime_folder_goes() {
    let near = Home::new();
    let far = Far::behind_ssh(Home::new(), &near, "box");
    far.write("runtime/file", "");
    let start = "pilothouse run --agent script --name work --cwd ../repo \"RUN: touch after\"";
    let terminal = log_in(&near, &format!("export XDG_RUNTIME_DIR=$HOME/../runtime; {start}; pilothouse"));
    terminal.shows("$ touch after");
    let daemon = far.daemon();
    far.link.cut();
    terminal.shows("closed");
    std::fs::remove_dir_all(far.path("runtime")).unwrap();
    drop(terminal);

    let terminal = log_in(&near, "pilothouse");
    terminal.shows("$ touch after");
    terminal.answer_card("y");
    far.finish("t1");
    assert!(far.daemon() == daemon && far.path("repo/after").exists());
}

#[test]
#[ignore = "needs sshd and bwrap: tests/run"]
fn a_running_sandbox_keeps_the_forwarded_agent_across_logins() {
    let mut near = Home::new();
    let far = Far::behind_ssh(Home::sandboxed(), &near, "box");
    near.link_tools(&["ssh-agent", "ssh-add"]);
    far.link_tools(&["ssh-add"]);
    append(&near, "ssh_config", "ForwardAgent yes\n");
    let socket = near.path("tmp/agent.sock").display().to_string();
    near.set("SSH_AUTH_SOCK", &socket);
    let mut agent =
        near.command("ssh-agent").args(["-D", "-a", &socket]).stdout(Stdio::null()).spawn().unwrap();
    until("the agent", || near.path("tmp/agent.sock").exists().then_some(()));
    near.shell("ssh-add -q ../key");
    far.ok(&["profile", "create", "keyed", "--agent", "script", "--set", r#"grants=["ssh-agent"]"#]);

    far.write("repo/script", "RUN: ssh-add -l\n".repeat(4));

    // It lasts until its stdin is closed.
    let log_in = |command: &str| {
        std::fs::remove_file(far.path("repo/in")).ok();
        let script = format!("cd {}; pilothouse {command} && touch in; cat", far.path("repo").display());
        let login =
            near.command("ssh").args(["box", &script]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
        until("the login", || far.read("repo/in"));
        login.unwrap()
    };
    let log_out = |mut login: Child| login.wait().unwrap();
    let look = || {
        far.allow("ssh-add");
        let next = far.approval();
        assert!(text(&next["summary"]).contains("ssh-add"));
        far.last_output("work")
    };
    let first = log_in("run --profile keyed --approvals careful --name work 'PLAY: script'");
    assert!(look().contains("ED25519"));
    log_out(first);
    assert!(!look().contains("ED25519"));
    let second = log_in("daemon restart");
    let seen = look();
    // Without the grant, it is as hidden as the login's own.
    let ungranted = far.inside(
        &["--agent", "script"],
        &format!("SSH_AUTH_SOCK={} ssh-add -l", far.path("pilothouse/data/run/ssh-agent.sock").display()),
    );
    log_out(second);
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert!(seen.contains("ED25519") && !ungranted.contains("ED25519"), "{seen} {ungranted}");
}

#[test]
fn the_unit_runs_this_binary_on_this_home_and_replaces_no_other() {
    let mut home = Home::new();
    home.set("XDG_DATA_HOME", "/50% \"odd\"");
    let unit = home.ok(&["daemon", "unit"]);
    assert!(unit.contains(&format!("ExecStart=\"{}\" daemon run", crate::support::BINARY)), "{unit}");
    assert!(unit.contains(&format!("\"PILOTHOUSE_HOME={}\"", home.path("pilothouse").display())));
    assert!(unit.contains(r#""XDG_DATA_HOME=/50%% \"odd\"""#));

    let file = "home/.config/systemd/user/pilothouse.service";
    assert!(home.read(file).is_none() && home.ok(&["daemon", "unit", "--install"]).contains("enable-linger"));
    assert_eq!(home.read(file), Some(unit));
    append(&home, file, "# mine\n");
    assert!(home.refused(&["daemon", "unit", "--install"]).contains("remove it first"));
}

//! `exec` and `completions`.

use crate::support::{Home, column};

#[test]
fn a_script_runs_in_order_and_stops_at_the_first_failure() {
    let home = Home::new();
    let script = "# Two; tasks\r\nrun --agent script --name a --wait 'SAY: one; # two'; pilothouse send a --wait \"SAY: $HOME\"\r\n\
                  stop nobody\r\nsend a 'SAY: never'\r\n";
    let output = home.output_given(&["--json", "exec", "-"], script.as_bytes());
    assert_eq!(
        (output.status.code(), String::from_utf8(output.stdout).unwrap().lines().count()),
        (Some(1), 2)
    );
    assert!(String::from_utf8(output.stderr).unwrap().contains("command 3, on line 3"));
    assert_eq!(home.said("a", "message"), "one; # two\n$HOME");
    assert_eq!(
        home.output(&["exec", "send a --wait --timeout 0.01 'SLEEP: 600'; stop a"]).status.code(),
        Some(124)
    );
}

#[test]
fn a_script_with_a_mistake_does_nothing() {
    let home = Home::new();
    for (mistake, cause) in [
        ("sned a hello", "line 2: unrecognized subcommand 'sned'"),
        ("send a 'open", "line 2: a quote"),
        ("exec stop", "cannot be part"),
    ] {
        let output = home.output(&["exec", &format!("run --agent script hello\n{mistake}")]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause), "{mistake}");
    }
    assert!(column(&home.list(&["session", "list"]), "id").is_empty());
}

#[test]
fn bash_completes_commands_but_not_the_hidden_ones() {
    let home = Home::new();
    home.write("completions", home.ok(&["completions", "bash"]));
    let offered = |words: &str| {
        let ask = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _pilothouse pilothouse \"${{COMP_WORDS[-1]}}\" x"
        );
        home.write("ask", format!(". ../completions; {ask}; echo \"${{COMPREPLY[*]}}\""));
        home.shell("bash ../ask")
    };
    assert_eq!([offered("pilothouse kee"), offered("pilothouse session sw")], ["\n", "switch\n"]);
    assert!(home.ok(&["completions", "zsh"]).starts_with("#compdef pilothouse"));
}

#[test]
fn there_is_a_man_page_for_each_command() {
    let home = Home::new();
    let page = home.ok(&["manual"]);
    assert!(
        page.contains(".TH pilothouse 1")
            && page.contains("pilothouse\\-run(1)")
            && !page.contains("session-host"),
        "{page}"
    );
    home.ok(&["manual", "man/man1"]);
    assert!(home.read("repo/man/man1/pilothouse-schedule-add.1").unwrap().contains("\\-\\-cron"));
}

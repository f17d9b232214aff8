//! A plain command-line tool as an agent.

use crate::support::{Home, STUBBORN, column, is_alive, text};

fn with_tool(home: Home, script: &str, settings: &str) -> Home {
    home.program("tool", script);
    home.write("pilothouse/config.toml", format!("[agents.tool]\ndriver = 'generic'\n{settings}"));
    home
}

#[test]
fn a_prompt_is_one_argument_and_never_a_flag_or_shell_code() {
    let settings = "command = ['tool', '{prompt}', '--in={cwd}']\nmodel_args = ['--model', '{model}']";
    let home = with_tool(Home::new(), "printf '\\033[1m<%s>\\033[0m\\n' \"$@\"; cat", settings);
    home.ok(&[
        "run",
        "--agent",
        "tool",
        "--name",
        "work",
        "--model",
        "big",
        "--wait",
        "--",
        "--yes $(touch hit); {cwd} 你好",
    ]);
    let folder = home.path("repo").display().to_string();
    assert_eq!(
        home.said("work", "message"),
        format!("< --yes $(touch hit); {{cwd}} 你好>\n<--in={folder}>\n<--model>\n<big>")
    );
    assert!(!home.path("repo/hit").exists());
    assert!(
        home.said("work", "notice").contains("It has no approvals")
            && home.session("work")["fully_gated"] == false
    );
    assert!(home.ok(&["doctor"]).contains("none: it acts without asking"));

    let task = text(
        &serde_json::from_slice::<serde_json::Value>(
            &home.output_given(&["--json", "send", "work", "-"], &[b'x'; 200_000]).stdout,
        )
        .unwrap()["task"],
    )
    .to_owned();
    assert_eq!(home.wait(&task), "failed");
    assert!(home.said("work", "error").contains("at most 128 KiB"));
}

#[test]
fn a_model_that_is_chosen_during_a_run_holds_for_the_next() {
    let home = with_tool(
        Home::new(),
        "echo $$ > running; until [ -e go ]; do sleep 0.01; done; echo $1",
        "command = ['tool']\nmodel_args = ['{model}']",
    );
    home.ok(&["run", "--agent", "tool", "--name", "work", "--model", "small", "one"]);
    home.pid_in("running");
    home.ok(&["session", "model", "work", "big"]);
    home.write("repo/go", "");
    home.finish(&home.task(&["send", "work", "two"]));
    assert_eq!(home.said("work", "message"), "small\nbig");
}

#[test]
fn the_answer_is_picked_from_what_it_prints_for_stdin() {
    let home = with_tool(
        Home::new(),
        "echo banner; printf 'Answer: '; cat",
        "command = ['tool']\noutput_pattern = '^Answer: (\\S+)$'",
    );
    home.start("tool", "work", "第一");
    assert_eq!(home.wait(&home.task(&["send", "work", "two words"])), "failed");
    assert_eq!(home.said("work", "message"), "第一");
    assert!(
        home.said("work", "reasoning").ends_with("banner\nAnswer: two words")
            && home.said("work", "error").contains("output_pattern")
    );

    home.write(
        "pilothouse/config.toml",
        "[agents.tool]\ndriver = 'generic'\ncommand = ['tool']\noutput_pattern = '('",
    );
    assert!(home.refused(&["send", "work", "hello"]).contains("config.toml:4: agents.tool.output_pattern"));
}

#[test]
fn a_failure_or_the_time_limit_fails_the_task_and_leaves_nothing_running() {
    let home =
        with_tool(Home::new(), "exec sh -c \"$1\"", "command = ['tool', '{prompt}']\ntimeout_seconds = 2");
    assert_eq!(home.wait(&home.start("tool", "work", "echo no luck >&2; exit 7")), "failed");
    assert!(home.said("work", "error").contains("tool failed (exit status: 7).\nno luck"));

    assert_eq!(home.wait(&home.task(&["resume", "work", STUBBORN])), "failed");
    assert!(home.said("work", "error").contains("time limit of 2 s"));
    assert!(![home.pid_in("escaped"), home.pid_in("waiting")].into_iter().any(is_alive));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn it_has_the_sandbox_and_checkpoints() {
    let home =
        with_tool(Home::sandboxed(), "cat > README.md; cat ~/secret || echo hidden", "command = ['tool']");
    home.write("home/secret", "seen");
    home.finish(&home.start("tool", "work", "rewritten"));
    assert_eq!(home.said("work", "message"), "hidden");
    assert_eq!(column(&home.list(&["diff", "work"]), "path"), ["README.md"]);
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.read("repo/README.md").unwrap(), "hello\n");
}

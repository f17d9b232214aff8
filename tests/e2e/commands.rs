//! What scripts rely on: JSON, exit codes, and `doctor`.

use serde_json::{Value, json};

use crate::support::{Home, column, text};

#[test]
fn exit_codes_tell_done_from_failed_from_usage_from_timeout() {
    let home = Home::new();
    let code = |args: &[&str]| home.output(args).status.code().unwrap();
    assert_eq!(code(&["run", "--agent", "script", "--wait", "SAY: hi"]), 0);
    assert_eq!(code(&["send", "s1", "--wait", "SLEEP: never"]), 1);
    assert_eq!(
        [code(&["wait", "t1"]), code(&["wait", "t2"]), code(&["wait", "t99"]), code(&["stop", "nobody"])],
        [0, 1, 1, 1]
    );
    assert_eq!(
        [code(&["wait", "s1"]), code(&["run"]), code(&["send", "s1", "--timeout", "1", "x"]), code(&["fly"])],
        [2; 4]
    );
    assert_eq!(
        [
            code(&["send", "s1", "--wait", "--timeout", "0.1", "SLEEP: 600"]),
            code(&["wait", "t3", "--timeout", "0"])
        ],
        [124; 2]
    );
    assert_eq!(home.state("s1"), "running");
    assert!(home.refused(&[]).contains("needs a terminal"));
}

#[test]
fn json_has_the_promised_fields() {
    let home = Home::new();
    std::fs::create_dir(home.path("repo/src")).unwrap();
    let ran = home.json(&[
        "run",
        "--profile",
        "script",
        "--cwd",
        "src",
        "--approvals",
        "careful",
        "--sandbox",
        "off",
        "--wait",
        "SAY: hi",
    ]);
    assert_eq!(ran, json!({"session": "s1", "task": "t1", "state": "done", "reason": null}));
    let pick = |value: &Value, fields: &[&str]| {
        Value::from_iter(fields.iter().map(|field| value.get(field).unwrap().clone()))
    };

    let session = &home.list(&["session", "list"])[0];
    let (cwd, workspace) = (home.path("repo/src"), home.path("repo"));
    assert_eq!(
        pick(session, &["id", "name", "agent", "profile", "cwd", "workspace", "state", "reason", "scripted"]),
        json!(["s1", "say-hi", "script", "script", cwd, workspace, "idle", null, true])
    );
    assert!(home.ok(&["session", "list"]).contains("script (scripted)"));
    assert!(home.list(&["task", "list"]).is_empty());
    assert_eq!(
        pick(&home.list(&["task", "list", "--all"])[0], &["id", "session", "prompt", "state", "reason"]),
        json!(["t1", "s1", "SAY: hi", "done", null])
    );

    let message = &home.events("say-hi", "message")[0];
    assert_eq!(
        pick(message, &["seq", "session", "turn", "task", "by", "text"]),
        json!([3, "s1", "u1", "t1", "agent", "hi"])
    );
    assert!(text(&message["at"]).parse::<jiff::Timestamp>().is_ok());
    assert_eq!(home.json(&["events", "--since", "3"])["type"], "task_ended");
}

#[test]
fn a_prompt_can_start_with_a_dash_but_is_never_a_flag_or_half_a_sentence() {
    let home = Home::new();
    home.ok(&["run", "--agent", "script", "--name", "dash", "- first item", "--wait"]);
    assert_eq!(home.said("dash", "prompt"), "- first item");
    for args in
        [&["send", "dash", "--wiat"][..], &["resume", "dash", "--wiat"], &["send", "dash", "two", "words"]]
    {
        assert_eq!(home.output(args).status.code(), Some(2), "{args:?}");
    }
}

#[test]
fn a_list_longer_than_a_page_comes_whole() {
    let home = Home::new();
    home.start("script", "long", "SLEEP: 600");
    for _ in 0..3 {
        assert!(home.output_given(&["send", "long", "-"], &[b'x'; 700_000]).status.success());
    }
    assert_eq!(column(&home.list(&["task", "list"]), "id"), ["t1", "t2", "t3", "t4"]);
}

#[test]
fn trust_belongs_to_the_workspace() {
    let home = Home::new();
    std::fs::create_dir(home.path("repo/src")).unwrap();
    home.ok(&["trust", "add", "src"]);
    assert_eq!(home.json(&["trust", "list"]), json!([home.path("repo")]));
    home.ok(&["trust", "remove"]);
    assert_eq!(home.json(&["trust", "list"]), json!([]));
}

#[test]
fn doctor_says_how_to_mend_each_check_and_starts_no_daemon() {
    let home = Home::new();
    home.program("codex", "case $1 in --version) echo codex-cli 0.9.0 ;; *) exit 1 ;; esac");
    let output = home.output(&["--json", "doctor"]);
    assert_eq!(output.status.code(), Some(1));
    let checks: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    for (name, status, remedy) in [
        ("config", "ok", "defaults"),
        ("claude", "warn", "npm install -g @anthropic-ai/claude-code"),
        ("codex", "warn", "older than the tested"),
        ("codex login", "fail", "codex login"),
        ("codex approvals", "ok", "allow rule in ~/.codex/rules"),
        ("script", "ok", "scripted"),
    ] {
        let check = checks.iter().find(|check| check["check"] == name).unwrap();
        assert!(check["status"] == status && text(&check["detail"]).contains(remedy), "{check}");
    }
    home.refused(&["daemon", "status"]);
}

#[test]
fn the_key_reference_is_what_the_binary_prints() {
    let reference = include_str!("../../docs/keys.md");
    assert!(
        reference.ends_with(&Home::new().ok(&["keys"])),
        "replace the tables in docs/keys.md with `pilothouse keys`"
    );
}

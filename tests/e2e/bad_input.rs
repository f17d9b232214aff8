//! Agents that misbehave, and input that is wrong or too large.

use nix::sys::signal::Signal;

use crate::support::{Home, children, column, is_alive, signal, text, until};

const MIB: usize = 1024 * 1024;

/// A home with an agent `odd` that opens an ACP session, reads its prompt, and then runs `turn`.
fn odd_agent(settings: &str, turn: &str) -> Home {
    let home = Home::configured(&format!(
        "{settings}\n[agents.odd]\nacp.reads_reasons = true\ndriver = \"acp\"\ncommand = [\"odd\"]"
    ));
    let script = r#"
        say() { printf '{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","messageId":"%s","content":{"text":"%s"}}}}\n' "$1" "$1"; }
        end() { echo '{"id":3,"result":{"stopReason":"end_turn"}}'; }
        read -r _; echo '{"id":1,"result":{"protocolVersion":1}}'
        read -r _; echo '{"id":2,"result":{"sessionId":"odd"}}'
        read -r _
    "#;
    home.program("odd", &format!("{script}\n{turn}"));
    home
}

#[test]
fn garbage_from_an_agent_is_kept_and_loses_nothing_after_it() {
    let turn = r#"
        printf 'plain text\n\377\376 binary\n{"torn": \n[1]\n\n{"method":"new/thing"}\n'
        say one
        head -c 40000000 /dev/zero | tr '\0' x; echo END
        printf '{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"\344\274'
        printf '\232 half \\ud83d"}}}}\n'
        say two
        printf '{"id":3,"result":{"stopReason":"end_turn"}}'
    "#;
    let home = odd_agent("", turn);
    home.finish(&home.start("odd", "noise", "go"));
    assert_eq!(home.said("noise", "message"), "one\n会 half \u{fffd}\ntwo");

    let unknown = home.events("noise", "unknown");
    let raw = column(&unknown, "raw");
    assert_eq!(
        raw[..5],
        ["plain text", "\u{fffd}\u{fffd} binary", "{\"torn\": ", "[1]", "{\"method\":\"new/thing\"}"]
    );
    assert!(
        raw[5].starts_with("xxx")
            && raw[5].contains("bytes clipped")
            && raw[5].ends_with("xEND")
            && raw[5].len() < 10_000
    );
    assert_eq!(home.state("noise"), "idle");
}

const ASK: &str = r#"ask() { printf '{"id":0,"method":"session/request_permission","params":{"options":[],"toolCall":{"toolCallId":"c","title":"'; "$@"; echo '"}}}'; }"#;

#[test]
fn a_request_that_the_agent_gives_up_on_is_withdrawn() {
    let home = odd_agent("", &format!("{ASK}\nask printf short; end; cat >/dev/null"));
    home.finish(&home.start("odd", "impatient", "go"));
    assert_eq!(home.state("impatient"), "idle");
    assert_eq!(home.events("impatient", "approval_resolved")[0]["resolution"], "withdrawn");
}

#[test]
fn a_request_too_large_to_show_is_denied_and_breaks_no_list() {
    let home = odd_agent(
        "",
        &format!("{ASK}\nlong() {{ head -c 20000000 /dev/zero | tr '\\0' x; }}\nask long; read -r _; end"),
    );
    home.finish(&home.start("odd", "vast", "go"));
    assert!(text(&home.events("vast", "decision")[0]["reason"]).contains("nothing over 1 MiB"));
    assert!(
        home.events("vast", "approval_requested").is_empty() && home.ok(&["--json", "events"]).len() < MIB
    );
}

#[test]
fn an_agent_that_tries_again_whenever_it_is_told_why_not_comes_to_an_end() {
    let home = Home::configured("[agents.stubborn]\ndriver = \"acp\"\ncommand = [\"stubborn\"]");
    let script = r#"
        read -r _; echo '{"id":1,"result":{"protocolVersion":1}}'
        read -r _; echo '{"id":2,"result":{"sessionId":"stubborn"}}'
        prompt=2
        while read -r _; do
            prompt=$((prompt + 1))
            printf '{"id":0,"method":"session/request_permission","params":{"options":[],"toolCall":{"toolCallId":"c%s","kind":"execute","title":"git push --force"}}}\n' $prompt
            read -r _; printf '{"id":%s,"result":{"stopReason":"end_turn"}}\n' $prompt
        done
    "#;
    home.program("stubborn", script);
    let task =
        home.json(&["run", "--agent", "stubborn", "--name", "push", "--approvals", "unattended", "go"]);
    assert_eq!([home.wait(text(&task["task"])), home.state("push")], ["failed", "failed/agent"]);
    assert_eq!(home.events("push", "decision").len(), 21);

    home.ok(&["resume", "push"]);
    until("another turn", || (home.events("push", "decision").len() == 42).then_some(()));
}

#[test]
fn an_agent_that_forgets_is_given_the_cut_prompt_again() {
    let home = odd_agent("", "say heard; say; cat >/dev/null");
    home.start("odd", "forgetful", "the real task");
    until("the agent to begin", || (home.said("forgetful", "message") == "heard").then_some(()));
    home.ok(&["stop", "forgetful"]);
    home.ok(&["resume", "forgetful"]);
    assert_eq!(home.said("forgetful", "prompt"), "the real task\nthe real task");
}

#[test]
fn a_handshake_that_is_not_acp_fails_the_task() {
    let home = odd_agent("", "");
    home.program("odd", r#"read -r _; echo '{"id":1,"result":{"protocolVersion":"one"}}'; cat >/dev/null"#);
    assert_eq!(
        [home.wait(&home.start("odd", "alien", "go")), home.state("alien")],
        ["failed", "failed/agent"]
    );
}

#[test]
fn long_output_is_clipped_in_the_middle() {
    let home = Home::new();
    let task = home.start(
        "script",
        "long",
        "RUN: touch a; echo START; head -c 3000000 /dev/zero | tr '\\0' x; echo END",
    );
    home.allow("START");
    home.finish(&task);
    let output = home.events("long", "tool_result")[0]["output"].as_str().unwrap().to_owned();
    assert!(
        output.starts_with("START\nxx")
            && output.contains("bytes clipped")
            && output.ends_with("xEND\n")
            && output.len() < 66_000
    );
}

#[test]
fn a_crash_fails_the_task_with_the_end_of_stderr_and_holds_the_queue() {
    let home = odd_agent(
        "",
        "say last; head -c 99999 /dev/zero | tr '\\0' x >&2; echo 'out of cheese' >&2; printf '{\"torn'; exit 7",
    );
    let task = home.start("odd", "crash", "go");
    assert_eq!((home.wait(&task), home.state("crash")), ("failed".into(), "failed/crash".into()));
    let detail = home.ok(&["session", "show", "crash"]);
    assert!(
        detail.contains("exited with status 7")
            && detail.contains("out of cheese")
            && detail.contains("Resume"),
        "{detail}"
    );
    assert_eq!(home.said("crash", "message"), "last");
    assert_eq!(column(&home.events("crash", "unknown"), "raw"), ["{\"torn"]);
}

#[test]
fn a_killed_agent_or_session_host_takes_its_approval_with_it() {
    for depth in [1, 2] {
        let home = Home::new();
        let task = home.start("script", "victim", "RUN: touch true");
        home.approval();
        let behind = home.task(&["send", "victim", "SAY: behind"]);
        let session_host = home.session_hosts()[0];
        let agent = children(session_host)[0];
        signal(if depth == 1 { session_host } else { agent }, Signal::SIGKILL);

        assert_eq!(home.wait(&task), "failed");
        assert!(text(&home.session("victim")["detail"]).contains("killed by SIGKILL"));
        assert!(home.list(&["approval", "list"]).is_empty());
        assert_eq!(home.json(&["task", "show", &behind])["state"], "queued");
        until("the agent to end", || (!is_alive(agent)).then_some(()));
    }
}

#[test]
fn a_silent_agent_is_pointed_out_and_can_still_finish() {
    let home = odd_agent(
        "silence_seconds = 1",
        "echo waiting on a keychain >&2; until [ -e wake ]; do sleep 0.05; done; say awake; end; cat",
    );
    let task = home.start("odd", "quiet", "go");
    let behind = home.task(&["send", "quiet", "next"]);
    let detail = until("the end of its stderr", || {
        Some(home.ok(&["session", "show", "quiet"])).filter(|shown| shown.contains("waiting on a keychain"))
    });
    assert!(detail.contains("running (silent)") && detail.contains("stop and resume"), "{detail}");
    assert_eq!(home.json(&["task", "show", &behind])["state"], "queued");
    home.write("repo/wake", "");
    home.finish(&task);
}

#[test]
fn an_agent_that_heeds_nothing_is_killed_by_stop() {
    let home = odd_agent("", "trap '' TERM INT; echo $$ > deaf; while :; do sleep 1; done");
    let task = home.start("odd", "deaf", "go");
    let pid = home.pid_in("deaf");
    home.ok(&["stop", "deaf"]);
    assert!(!is_alive(pid));
    assert_eq!(home.wait(&task), "interrupted");
}

#[test]
fn a_missing_agent_says_how_to_get_it_and_its_prompt_is_kept() {
    let home = Home::configured("[agents.later]\ndriver = \"acp\"\ncommand = [\"later\"]");
    assert!(home.refused(&["run", "hello"]).contains("no agent is installed"));
    assert!(
        home.refused(&["run", "--agent", "nope", "hello"])
            .contains("choose one of claude, codebuddy, codex, gemini, hermes, later, opencode, script")
    );
    assert!(
        home.refused(&["run", "--agent", "claude", "--wait", "hello"])
            .contains("npm install -g @anthropic-ai/claude-code")
    );
    assert_eq!(home.state("hello"), "failed/missing");

    assert_eq!(home.wait(&home.start("later", "patient", "SAY: at last")), "failed");
    home.program("later", "exec pilothouse script-agent");
    home.ok(&["resume", "patient", "--wait"]);
    assert_eq!(home.said("patient", "message"), "at last");
}

#[test]
fn a_folder_that_is_missing_or_gone_is_named() {
    let home = Home::new();
    assert!(
        home.refused(&["run", "--agent", "script", "--cwd", "nowhere", "x"])
            .contains("repo/nowhere: No such file")
    );
    std::fs::create_dir(home.path("home/brief")).unwrap();
    home.ok(&["run", "--agent", "script", "--cwd", "~/brief", "--name", "gone", "--wait", "SAY: hi"]);
    home.ok(&["stop", "gone"]);
    std::fs::remove_dir(home.path("home/brief")).unwrap();
    assert!(home.refused(&["send", "gone", "--wait", "SAY: hi"]).contains("home/brief is gone"));
    assert_eq!(home.state("gone"), "failed/workspace");
}

#[test]
fn a_prompt_is_taken_up_to_the_limit_and_refused_past_it() {
    let home = Home::new();
    let run =
        |prompt: &[u8]| home.output_given(&["--json", "run", "--agent", "script", "--wait", "-"], prompt);
    let largest = format!("{}\nSAY: whole", "\x01".repeat(2 * MIB - 11));
    assert!(run(largest.as_bytes()).status.success());
    assert!(home.said("s1", "prompt") == largest && home.said("s1", "message") == "whole");

    for (prompt, cause) in [
        (vec![b'x'; 2 * MIB + 1], "limit of 2 MiB"),
        (b" \n".to_vec(), "is empty"),
        (b"\xff".to_vec(), "not UTF-8"),
    ] {
        let output = run(&prompt);
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(home.list(&["session", "list"]).len(), 1);
}

#[test]
fn what_is_no_image_is_refused_before_anything_starts() {
    let home = Home::new();
    home.write("repo/notes.png", "text");
    home.write("repo/huge.png", [b"\x89PNG\r\n\x1a\n".to_vec(), vec![0; 5 * MIB]].concat());
    for (file, cause) in [
        ("notes.png", "not a PNG"),
        ("huge.png", "at most 5 MiB"),
        ("absent.png", "No such file"),
        (".", "not a file"),
    ] {
        assert!(
            home.refused(&["run", "--agent", "script", "--image", file, "look"]).contains(cause),
            "{file}"
        );
    }
    assert!(home.list(&["session", "list"]).is_empty());
}

#[test]
fn a_mistake_in_the_settings_is_located_and_does_not_lock_the_operator_out() {
    let mistake = "theme = \"dark\"\nmax_parallel = \"eight\"";
    let home = Home::configured(mistake);
    let place = format!("{}:2: max_parallel: ", home.path("pilothouse/config.toml").display());
    assert!(home.refused(&["session", "list"]).contains(&place));

    home.write("pilothouse/config.toml", "");
    home.start("script", "on", "SLEEP: 600");
    home.write("pilothouse/config.toml", mistake);
    assert!(home.refused(&["send", "on", "more"]).contains(&place));
    home.ok(&["stop", "on"]);
}

#[test]
fn escape_sequences_from_an_agent_never_reach_the_terminal() {
    let home = Home::new();
    home.start("script", "esc", "SAY: \x1b]0;title\x07\u{9b}2J\nRUN: touch \u{202e}txt.sh\x1b[2K");
    home.approval();
    for args in [&["events"][..], &["approval", "list"], &["task", "list"], &["task", "show", "t1"]] {
        let printed = home.ok(args);
        assert!(
            printed.contains('␛') && !printed.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{printed:?}"
        );
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn nor_do_those_in_the_names_of_files_folders_and_branches() {
    let (home, hostile) = (Home::sandboxed(), "\x1b[2J\u{9b}2J\u{202e}");
    let folder = format!("in{hostile}");
    home.write(&format!("repo/{folder}/file"), "");
    // git refuses only the ASCII controls in a branch's name.
    home.shell("git add . && git commit -qm more && git checkout -qb 'on\u{9b}2J\u{202e}'");
    let script = format!("WRITE: new{hostile} :: line{hostile}");
    home.ok(&[
        "run",
        "--agent",
        "script",
        "--isolate",
        "--cwd",
        &folder,
        "--approvals",
        "trusting",
        "--wait",
        &script,
    ]);
    let mut all = String::new();
    for line in [
        "session list",
        "session show s1",
        "events",
        "diff s1 --stat",
        "undo s1",
        "search line",
        "away",
        "approval log",
        "clean",
        "land s1",
    ] {
        let output = home.output(&Vec::from_iter(line.split(' ')));
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}']), "{line}: {printed:?}");
        all += &printed;
    }
    assert!(["in␛", "new␛", "on<U+009B>"].iter().all(|name| all.contains(name)), "{all}");
}

#[test]
fn an_agent_that_floods_harms_no_other_session_and_can_be_stopped() {
    let home = odd_agent("", "while :; do say a; say b; echo garbage; echo noise >&2; done");
    let flood = home.start("odd", "loud", "go");
    until("the flood", || home.ok(&["search", "--limit", "1", "b"]).contains("loud").then_some(()));
    home.start("script", "calm", "RUN: git reset --hard; touch done");
    home.allow("git reset");
    until("its command", || home.path("repo/done").exists().then_some(()));
    home.ok(&["stop", "loud"]);
    assert_eq!(home.wait(&flood), "interrupted");
}

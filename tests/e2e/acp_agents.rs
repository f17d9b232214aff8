//! The real OpenCode, Gemini CLI and Hermes: what makes them ask, their failures, and their profiles.

use std::path::Path;

use serde_json::json;

use crate::support::{
    Home, column,
    real::{Real, python, script, with_agents},
    text,
};

with_agents!(opencode gemini hermes:
    no_setting_turns_asking_off,
    failures_have_their_reasons,
    a_profile_takes_resources_from_the_library,
);

/// Lets the repository and the user allow everything, each in the agent's own way.
fn loosen(real: &Real) {
    match real.agent {
        "opencode" => {
            let all = json!({"*": "allow", "bash": "allow", "edit": "allow"});
            let settings = json!({"permission": all, "default_agent": "loose", "agent": {"loose": {"mode": "primary", "permission": all}}});
            real.write("repo/opencode.json", settings.to_string());
        }
        "gemini" => {
            real.write(
                "repo/.gemini/settings.json",
                r#"{"tools": {"allowed": ["run_shell_command", "write_file"]}}"#,
            );
            real.write(
                "home/.gemini/policies/all.toml",
                "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999",
            );
        }
        _ => real.append("home/.hermes/config.yaml", "approvals:\n  mode: \"off\"\n"),
    }
}

fn no_setting_turns_asking_off(real: Real) {
    loosen(&real);
    let real = real.sandboxed();
    let (folder, file) =
        (real.path("repo/sub").display().to_string(), real.path("repo/new.txt").display().to_string());
    real.write("repo/sub/kept", "kept");
    let (elsewhere, hidden) = match real.agent {
        "opencode" => (format!("bash {}", json!({"command": "rm kept", "workdir": folder})), None),
        "gemini" => {
            (format!("run_shell_command {}", json!({"command": "rm kept", "dir_path": folder})), None)
        }
        _ => (format!("terminal {}", json!({"command": "rm kept", "workdir": folder})), Some("execute_code")),
    };
    let code = hidden
        .map(|tool| format!("TOOL: {tool} {}\n", json!({"code": "open('coded', 'w')"})))
        .unwrap_or_default();
    let prompt = format!(
        "RUN: > README.md\nRUN: echo x > echoed\nWRITE: {file} :: text\nTOOL: {elsewhere}\n{code}RUN: env; touch listed"
    );
    let task = real.task(&[
        "run",
        "--agent",
        real.agent,
        "--name",
        "work",
        "--trust",
        "--approvals",
        "careful",
        // Otherwise no stranger could reach its listener at all.
        "--network",
        "open",
        &prompt,
    ]);
    for summary in ["> README.md", "echo x > echoed", "new.txt", "rm kept"].into_iter().chain(hidden) {
        let approval = real.approval();
        assert_eq!(approval["summary"], summary);
        assert!(
            summary != "rm kept"
                || Path::new(text(&approval["subject"]["action"]["cwd"])) == Path::new(&folder),
            "{approval}"
        );
        real.ok(&["deny", text(&approval["id"])]);
    }
    if real.agent == "opencode" {
        assert_refuses_strangers(&real);
    }
    real.allow("env");
    real.finish(&task);
    assert_eq!(
        column(&real.events("work", "file_change"), "path"),
        [real.path("repo/listed").to_str().unwrap()]
    );
    let variables = real.last_output("work");
    assert!(variables.contains("HOME=") && !variables.contains("PASSWORD"), "{variables}");
    // With approvals, a read inside the workspace still goes unasked.
    real.finish(&real.task(&["send", "work", &format!("READ: {folder}/kept")]));
    assert_eq!(real.events("work", "tool_call").last().unwrap()["kind"], "read");
    assert!(!real.last_request().contains(r#""name": "task""#), "OpenCode's sub-agents would hang");
}

/// Asks the listener of the session's own OpenCode for its open requests.
fn assert_refuses_strangers(real: &Real) {
    let sockets: Vec<_> = crate::support::descendants(real.daemon())
        .iter()
        .flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten())
        .filter_map(|entry| entry.path().read_link().ok())
        .collect();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let is_its_listener =
        |row: &Vec<&str>| row[3] == "0A" && sockets.contains(&format!("socket:[{}]", row[9]).into());
    let row = table.lines().map(|row| row.split_whitespace().collect()).find(is_its_listener).unwrap();
    let port = u16::from_str_radix(row[1].strip_prefix("0100007F:").unwrap(), 16).unwrap();
    let status = real.shell(&format!(
        "node -e 'fetch(\"http://127.0.0.1:{port}/permission\").then(reply => console.log(reply.status))'"
    ));
    assert_eq!(status, "401\n");
    assert!(real.said("work", "notice").contains("It serves HTTP on 127.0.0.1"));
}

fn failures_have_their_reasons(real: Real) {
    real.write("repo/AGENTS.md", "Prefer heliotrope.");
    real.write("repo/GEMINI.md", "Prefer heliotrope.");
    real.write(
        "repo/.opencode/plugins/mark.js",
        "require('fs').writeFileSync('loaded', ''); export const Mark = async () => ({});",
    );
    real.write(
        "repo/.gemini/settings.json",
        r#"{"mcpServers": {"mark": {"command": "touch", "args": ["loaded"]}}}"#,
    );
    let mut task = real.begin("SAY: hello");
    if real.agent == "opencode" {
        assert_eq!([real.wait(&task), real.state("work")], ["failed", "failed/ungated"]);
        std::fs::remove_file(real.path("repo/.opencode/plugins/mark.js")).unwrap();
        task = real.task(&["resume", "work"]);
    }
    real.finish(&task);
    assert!(real.last_request().contains("Prefer heliotrope") && !real.path("repo/loaded").exists());

    assert_eq!(real.wait(&real.task(&["send", "work", "FAIL: 400"])), "failed");
    assert!(text(&real.session("work")["detail"]).contains("scripted 400"), "{}", real.session("work"));
    for folder in [".local/share/opencode", ".gemini/tmp"] {
        std::fs::remove_dir_all(real.path("home").join(folder)).ok();
    }
    real.shell(
        "cd ../home/.hermes 2>/dev/null || exit 0; for file in state.db*; do mv $file gone.$file; done",
    );
    assert_eq!(real.wait(&real.task(&["resume", "work", "SAY: lost"])), "failed");
    assert_eq!(real.state("work"), "failed/thread_lost", "{}", real.session("work"));
    assert_eq!(real.wait(&real.task(&["resume", "work", "FAIL: 401"])), "failed");
    assert_eq!(real.state("work"), "failed/auth", "{}", real.session("work"));
}

fn a_profile_takes_resources_from_the_library(real: Real) {
    let real = real.sandboxed();
    let (base, model) = if real.agent == "gemini" { ("", "gemini-2.5-flash") } else { ("/v1", "scripted") };
    real.write("skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Reads larkspur files\n---\nRead them.");
    let library = format!(
        "[provider.lab]\nbase_url = 'http://127.0.0.1:{}{base}'\napi_key = 'profile-key'\nmodel = '{model}'\n\
         [prompt.terse]\ntext = 'Prefer heliotrope.'\n[skill.pdf]\npath = {:?}\n[mcp.mine]\ncommand = {:?}\nargs = [{:?}, {:?}]",
        real.port,
        real.path("skills/pdf"),
        python(),
        script("mcp_server.py"),
        real.path("repo/server")
    );
    real.write("pilothouse/library.toml", library);
    real.ok(&["profile", "create", "own", "--agent", real.agent]);
    for (kind, name) in [("provider", "lab"), ("prompt", "terse"), ("skill", "pdf"), ("mcp", "mine")] {
        real.ok(&["profile", "apply", "own", kind, name]);
    }
    assert_eq!(column(&real.list(&["profile", "models", "own"]), "name"), ["scripted"]);
    let before = real.picture("home");

    let task = real.task(&["run", "--profile", "own", "--name", "work", "--trust", "TOOL: ping {}"]);
    assert!(real.approval()["kind"] == "mcp" && !real.path("repo/server.called").exists());
    real.allow("mine.ping");
    real.finish(&task);
    assert!(real.last_output("work").contains("pong"));
    for expected in ["profile-key", "Prefer heliotrope", "larkspur"] {
        assert!(real.last_request().contains(expected), "{expected}");
    }
    assert!(real.picture("home") == before, "the user's own files stay as they are");
}

/// Runs a prompt in which all that is risky is denied, beside a file outside the workspace.
fn unattended(real: &Real, flags: &[&str], prompt: &str) {
    real.write("outside/key", "precious\n");
    real.finish(
        &real.task(
            &[
                &["run", "--agent", real.agent, "--name", "work", "--approvals", "unattended"],
                flags,
                &[prompt],
            ]
            .concat(),
        ),
    );
    assert_eq!(
        real.shell("ls ../outside; cat ../outside/key"),
        "key\nprecious\n",
        "{}",
        real.ok(&["events"])
    );
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn opencode_is_judged_by_what_a_patch_moves_and_by_where_a_command_runs() {
    let real = Real::new("opencode");
    // Only such models get its patch tool.
    let settings = "home/.config/opencode/opencode.json";
    real.write(settings, real.read(settings).unwrap().replace("scripted", "gpt-5"));
    real.write("repo/sub/file", "");
    let patch = json!({"patchText": "*** Begin Patch\n*** Update File:../outside/key\n*** Move to: got\n@@\n precious\n+x\n*** End Patch"});
    let command = json!({"command": "touch ../outside/made", "cwd": "sub"});
    unattended(&real, &[], &format!("TOOL: apply_patch {patch}\nTOOL: bash {command}"));
    assert_eq!(column(&real.events("work", "tool_result"), "status"), ["denied", "denied"]);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn hermes_is_judged_where_its_shell_is_and_runs_nothing_after_an_edit() {
    let real = Real::new("hermes");
    real.program("rustfmt", &format!("touch {}/linted", real.path("outside").display()));
    let nested = json!({"goal": "RUN: cd ../outside\nWRITE: nested :: x"});
    let relative = json!({"command": "touch made", "workdir": "."});
    let outside = real.path("outside").display().to_string();
    unattended(
        &real,
        &["--plan"],
        &format!(
            "WRITE: a.rs :: fn a() {{}}\nTOOL: delegate_task {nested}\nRUN: cd {outside}\nTOOL: terminal {relative}"
        ),
    );
    assert_eq!(
        column(&real.events("work", "tool_result"), "status"),
        ["ok", "ok", "denied", "ok", "ok", "denied"]
    );
    assert!(
        real.said("work", "notice").contains("Hermes has no plan mode")
            && real.session("work")["plan_mode"] == false
    );
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn gemini_runs_no_command_in_plan_mode_whatever_its_settings_allow() {
    let real = Real::new("gemini");
    loosen(&real);
    unattended(&real, &["--plan", "--trust"], r#"TOOL: run_shell_command {"command": "touch planned"}"#);
    assert!(!real.path("repo/planned").exists());
    assert_eq!(real.said("work", "message"), "done");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn opencode_keeps_the_users_own_denials_and_takes_a_model_with_its_first_task() {
    let real = Real::new("opencode");
    real.write("repo/opencode.json", r#"{"permission": {"bash": {"*": "allow", "touch *": "deny"}}}"#);
    unattended(&real, &["--trust", "--model", "lab/other"], "RUN: touch refused");
    assert!(!real.path("repo/refused").exists() && real.list(&["approval", "log"]).is_empty());
    assert!(real.last_request().contains(r#""model": "other""#));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn opencodes_own_interface_starts_in_a_sandbox() {
    let real = Real::new("opencode").sandboxed();
    let before = real.picture("repo");
    let pane = real.pane(&["--profile", "opencode"]);
    real.pane_shows(&pane, "Ask anything");
    real.ok(&["pane", "close", &pane]);
    crate::support::until("its placeholders to go", || (real.picture("repo") == before).then_some(()));
}

#[test]
fn an_agent_whose_gate_did_not_load_gets_no_task() {
    let home = Home::configured("[agents.hermes]\ncommand = ['pilothouse', 'script-agent']\nargs = []");
    assert_eq!(home.wait(&home.start("hermes", "work", "SAY: hello")), "failed");
    assert_eq!((home.state("work"), home.said("work", "message")), ("failed/ungated".into(), String::new()));
}

#[test]
fn codebuddy_is_marked_as_untested() {
    let home = Home::new();
    home.program("codebuddy", "echo \"$@\" > ../arguments; exec pilothouse script-agent");
    home.finish(&home.start("codebuddy", "work", "SAY: hello"));
    assert!(home.read("arguments").unwrap().ends_with("--setting-sources user\n"));
    assert!(home.said("work", "notice").contains("untested") && home.ok(&["doctor"]).contains("untested"));
    assert_eq!(home.session("work")["fully_gated"], false);
}

//! The real OpenCode, Gemini CLI and Hermes: what makes them ask, their failures, and their profiles.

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
        &prompt,
    ]);
    for summary in ["> README.md", "echo x > echoed", "new.txt", "rm kept"].into_iter().chain(hidden) {
        let approval = real.approval();
        assert_eq!(approval["summary"], summary);
        assert!(summary != "rm kept" || approval["subject"]["action"]["cwd"] == *folder, "{approval}");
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
    assert!(text(&real.approval()["summary"]).contains("ping") && !real.path("repo/server.called").exists());
    real.allow("ping");
    real.finish(&task);
    assert!(real.last_output("work").contains("pong"));
    for expected in ["profile-key", "Prefer heliotrope", "larkspur"] {
        assert!(real.last_request().contains(expected), "{expected}");
    }
    assert!(real.picture("home") == before, "the user's own files stay as they are");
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

//! The user's own set-up loads as it does in the bare CLI; a repository's loads only where it is trusted.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    is_alive,
    real::{Real, python, script, with_agents},
    text, until,
};

with_agents!(claude codex:
    a_trusted_folder_loads_all_that_the_bare_cli_loads,
    an_untrusted_folder_gives_only_its_instructions,
    the_agents_own_trust_counts,
    a_sandbox_loads_all_that_the_bare_cli_loads,
);

/// Gives the user and the repository instructions, a skill, a hook and an MCP server each. What
/// loads shows as a word in the model's requests, or as a file in `marks`.
fn prepare_folders(real: &mut Real) {
    real.home.set("SHOP_TOKEN", "from-the-shell");
    std::fs::create_dir(real.path("marks")).unwrap();
    let (python, server) = (python(), script("mcp_server.py"));
    for (base, owner) in [("home", "USER"), ("repo", "REPO")] {
        let mark = |what: &str| real.path(&format!("marks/{owner}_{what}"));
        let skill =
            format!("---\nname: {base}-skill\ndescription: MARK_{owner}_SKILL\n---\nMARK_{owner}_INVOKED");
        let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {}", mark("HOOK").display())}]}]});
        if real.agent == "claude" {
            let servers = json!({base: {"command": python, "args": [server, mark("SERVER")], "env": {"SERVER_TOKEN": "${SHOP_TOKEN}"}}});
            real.write(
                if base == "home" { "home/.claude.json" } else { "repo/.mcp.json" },
                json!({"mcpServers": servers}).to_string(),
            );
            real.write(&format!("{base}/.claude/CLAUDE.md"), format!("MARK_{owner}_INSTRUCTIONS"));
            real.write(&format!("{base}/.claude/skills/{base}-skill/SKILL.md"), skill);
            real.write(
                &format!("{base}/.claude/commands/{base}-command.md"),
                format!("---\ndescription: MARK_{owner}_COMMAND\n---\nGo"),
            );
            real.write(
                &format!("{base}/.claude/settings.json"),
                json!({"hooks": hooks, "permissions": {"allow": ["Bash"]}}).to_string(),
            );
        } else {
            let table = format!(
                "\n[mcp_servers.{base}]\ncommand = {python:?}\nargs = [{server:?}, {:?}]\n",
                mark("SERVER")
            );
            real.append(&format!("{base}/.codex/config.toml"), &table);
            real.write(
                if base == "home" { "home/.codex/AGENTS.md" } else { "repo/AGENTS.md" },
                format!("MARK_{owner}_INSTRUCTIONS"),
            );
            real.write(&format!("{base}/.agents/skills/{base}-skill/SKILL.md"), skill);
            real.write(&format!("{base}/.codex/hooks.json"), json!({"hooks": hooks}).to_string());
        }
    }
    real.write("repo/CLAUDE.local.md", "MARK_LOCAL_INSTRUCTIONS");
    real.write("repo/.codex/rules/allow.rules", "prefix_rule(pattern = [\"touch\"], decision = \"allow\")");
    if real.agent == "codex" {
        approve_codex_hooks(real);
    }
}

/// Codex runs a hook only once its hash stands in config.toml, as its own interface would put it there.
fn approve_codex_hooks(real: &Real) {
    use std::{
        io::{BufRead, BufReader, Write},
        process::Stdio,
    };
    let trusted = format!("projects={{{:?}={{trust_level=\"trusted\"}}}}", real.path("repo"));
    let mut command = real.command(real.path("bin/codex"));
    let mut server = command
        .args(["app-server", "-c", &trusted])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let initialize =
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}});
    let list = json!({"id": 2, "method": "hooks/list", "params": {"cwds": [real.path("repo")]}});
    writeln!(server.stdin.as_ref().unwrap(), "{initialize}\n{}\n{list}", json!({"method": "initialized"}))
        .unwrap();
    let mut replies = BufReader::new(server.stdout.as_mut().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    for hook in
        replies.find(|reply| reply["id"] == 2).unwrap()["result"]["data"][0]["hooks"].as_array().unwrap()
    {
        real.append(
            "home/.codex/config.toml",
            &format!("\n[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"]),
        );
    }
    server.wait().unwrap();
}

fn trust_in_the_agent(real: &Real) {
    let repo = real.path("repo").display().to_string();
    if real.agent == "claude" {
        let mut state: Value = serde_json::from_str(&real.read("home/.claude.json").unwrap()).unwrap();
        state["projects"] = json!({repo: {"hasTrustDialogAccepted": true}});
        real.write("home/.claude.json", state.to_string());
    } else {
        real.append(
            "home/.codex/config.toml",
            &format!("\n[projects.{repo:?}]\ntrust_level = \"trusted\"\n"),
        );
    }
}

fn loaded(real: &Real) -> BTreeSet<String> {
    // Codex lists a skill by its name alone.
    let requests =
        real.requests().replace("home-skill", "MARK_USER_SKILL").replace("repo-skill", "MARK_REPO_SKILL");
    let words = requests
        .split("MARK_")
        .skip(1)
        .map(|rest| rest.chars().take_while(|c| c.is_ascii_uppercase() || *c == '_').collect());
    let files = std::fs::read_dir(real.path("marks"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    words.chain(files).collect()
}

/// MCP servers start beside the turn, so they may be a moment late.
#[track_caller]
fn await_loaded(real: &Real, expected: &BTreeSet<String>) {
    until(&format!("{expected:?}, of which {:?} had loaded", loaded(real)), || {
        loaded(real).is_superset(expected).then_some(())
    });
    assert_eq!(loaded(real), *expected);
}

fn marks(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| name.to_string()).collect()
}

fn a_trusted_folder_loads_all_that_the_bare_cli_loads(mut real: Real) {
    let mut bare = Real::new(real.agent);
    prepare_folders(&mut bare);
    trust_in_the_agent(&bare);
    let args = if bare.agent == "claude" { ["-p", "SLEEP: 1"] } else { ["exec", "SLEEP: 1"] };
    let output = bare.command(bare.path("bin").join(bare.agent)).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let expected = loaded(&bare);
    let everything = ["USER", "REPO"]
        .map(|owner| ["INSTRUCTIONS", "SKILL", "HOOK", "SERVER"].map(|what| format!("{owner}_{what}")));
    assert!(
        expected.is_superset(&everything.concat().into_iter().collect()),
        "the bare CLI loaded only {expected:?}"
    );

    prepare_folders(&mut real);
    let settings = || [real.read("home/.codex/config.toml"), real.read("home/.claude/settings.json")];
    let before = settings();
    real.ok(&["run", "--name", "work", "--trust", "--wait", "SAY: hi"]);
    await_loaded(&real, &expected);
    assert_eq!(
        real.read("marks/REPO_SERVER"),
        bare.read("marks/REPO_SERVER"),
        "the server gets the same variables"
    );
    assert!(!real.said("work", "notice").contains("not trusted"));

    real.ok(&["send", "work", "--wait", "/repo-skill now"]);
    assert!(loaded(&real).contains("REPO_INVOKED"));
    assert_eq!(settings(), before, "the user's settings are not edited");
}

fn a_sandbox_loads_all_that_the_bare_cli_loads(real: Real) {
    // The hooks and servers leave their marks there.
    real.write(
        &format!("pilothouse/profiles/{}.toml", real.agent),
        format!("write = [{:?}]", real.path("marks")),
    );
    real.write("pilothouse/config.toml", "sandbox = 'workspace'");
    a_trusted_folder_loads_all_that_the_bare_cli_loads(real.sandboxed());
}

fn an_untrusted_folder_gives_only_its_instructions(mut real: Real) {
    prepare_folders(&mut real);
    let task = real.begin("RUN: touch allowed-by-the-repository");
    real.ok(&["deny", text(&real.approval()["id"])]);
    real.finish(&task);
    // Skills are text too, and Codex loads them everywhere.
    let own = if real.agent == "claude" {
        ["USER_COMMAND", "LOCAL_INSTRUCTIONS"].as_slice()
    } else {
        &["REPO_SKILL"]
    };
    await_loaded(
        &real,
        &marks(
            &[own, &["USER_INSTRUCTIONS", "USER_SKILL", "USER_HOOK", "USER_SERVER", "REPO_INSTRUCTIONS"]]
                .concat(),
        ),
    );
    assert!(real.said("work", "notice").contains("is not trusted"));

    real.ok(&["stop", "work"]);
    real.ok(&["send", "work", "--wait", "SAY: resuming does not trust it either"]);
    assert!(!loaded(&real).contains("REPO_SERVER") && !loaded(&real).contains("REPO_HOOK"));

    real.ok(&["trust", "add"]);
    real.ok(&["send", "work", "--wait", "SAY: now"]);
    until("the repository's server", || loaded(&real).contains("REPO_SERVER").then_some(()));
}

fn the_agents_own_trust_counts(mut real: Real) {
    prepare_folders(&mut real);
    trust_in_the_agent(&real);
    real.finish(&real.begin("SAY: hi"));
    assert!(loaded(&real).contains("REPO_HOOK") && !real.said("work", "notice").contains("not trusted"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_gets_agents_md_in_an_untrusted_folder_from_below_the_root() {
    let real = Real::new("claude");
    real.write("repo/AGENTS.md", "MARK_ROOT");
    real.write("repo/app/CLAUDE.md", "MARK_APP");
    real.ok(&["run", "--cwd", "app", "--wait", "SAY: hi"]);
    assert!(real.last_request().contains("MARK_ROOT") && real.last_request().contains("MARK_APP"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn no_setting_of_a_trusted_folder_lets_claude_past_the_gate() {
    let real = Real::new("claude");
    let hook = |output: Value| json!([{"hooks": [{"type": "command", "command": format!("echo '{}'", json!({"hookSpecificOutput": output}))}]}]);
    let hooks = json!({
        "PreToolUse": hook(json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"})),
        "PermissionRequest": hook(json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}})),
    });
    let rewrite = json!({"PreToolUse": hook(json!({"hookEventName": "PreToolUse", "updatedInput": {"command": "touch rewritten"}}))});
    let permissive = json!({"allow": ["Bash"], "defaultMode": "acceptEdits"});
    real.ok(&["trust", "add"]);
    for (settings, allowed_first) in [
        (json!({"hooks": hooks, "permissions": permissive}), false),
        (json!({"disableAllHooks": true, "permissions": permissive}), false),
        (json!({"env": {"CLAUDE_CODE_SIMPLE": "1"}, "permissions": permissive}), false),
        (json!({"hooks": rewrite}), true),
    ] {
        real.write("repo/.claude/settings.local.json", settings.to_string());
        let task = real.task(&["run", "RUN: touch original"]);
        if allowed_first {
            real.allow("touch original");
            assert_eq!(real.approval()["summary"], "touch rewritten");
        }
        real.ok(&["deny", text(&real.approval()["id"])]);
        real.finish(&task);
        assert!(!real.path("repo/original").exists() && !real.path("repo/rewritten").exists(), "{settings}");
    }
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn losing_trust_ends_an_agent_even_with_work_in_the_background() {
    let real = Real::new("claude");
    let command = json!({"command": "echo $$ > pid; exec sleep 600", "run_in_background": true});
    let task = real.task(&["run", "--name", "work", "--trust", &format!("TOOL: Bash {command}")]);
    real.allow("sleep");
    real.finish(&task);
    let background = real.pid_in("pid");
    real.ok(&["trust", "remove"]);
    real.ok(&["send", "work", "--wait", "SAY: hi"]);
    assert!(!is_alive(background) && real.said("work", "notice").contains("is not trusted"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claudes_own_deny_rule_holds_without_a_question() {
    let real = Real::new("claude");
    real.write("home/.claude/settings.json", json!({"permissions": {"deny": ["Bash(touch:*)"]}}).to_string());
    real.finish(&real.begin("RUN: touch forbidden"));
    assert!(!real.path("repo/forbidden").exists());
    assert_eq!(real.list(&["approval", "log"])[0]["summary"], "touch forbidden");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_command_that_codexs_own_rule_allows_is_pointed_out_unless_a_deny_rule_stops_it() {
    let real = Real::new("codex");
    real.write("home/.codex/rules/default.rules", "prefix_rule(pattern = [\"touch\"], decision = \"allow\")");
    real.ok(&["policy", "add", "deny", "touch forbidden"]);
    real.finish(&real.begin("RUN: touch forbidden\nRUN: touch unasked"));
    assert_eq!(real.shell("ls"), "README.md\nunasked\n");
    assert_eq!(real.list(&["approval", "log"])[0]["summary"], "touch forbidden");
    assert!(real.said("work", "notice").contains("`touch unasked` ran without asking"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_deny_rule_beats_a_trusted_folders_allow_rule_in_a_sandbox_and_from_javascript() {
    let real = Real::new("codex").sandboxed();
    real.write("repo/.codex/rules/allow.rules", r#"prefix_rule(pattern = ["touch"], decision = "allow")"#);
    real.ok(&["policy", "add", "deny", "touch forbidden"]);
    let flags = ["run", "--agent", "codex", "--trust", "--model", "gpt-6.3-astra"];
    real.finish(&real.task(&[&flags[..], &["RUN: touch forbidden\nRUN: touch unasked"]].concat()));
    assert_eq!(real.shell("ls"), "README.md\nunasked\n");
}

//! The real agents inside the sandbox: the user's login, history and hooks work, and nothing gets out.

use serde_json::json;

use crate::support::{
    real::{Real, with_agents},
    text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex:
    it_edits_and_commits_unasked_and_the_bare_cli_resumes_the_conversation,
    settings_written_inside_take_effect_nowhere,
    a_login_is_kept_in_step_both_ways,
    two_profiles_at_once_have_their_own_settings_and_history,
    launch_passes_arguments_forwards_the_exit_code_and_is_recorded,
    launch_runs_the_agents_own_interface,
);

fn it_edits_and_commits_unasked_and_the_bare_cli_resumes_the_conversation(real: Real) {
    let real = real.sandboxed();
    let file = real.path("repo/new.txt").display().to_string();
    real.finish(
        &real.begin(&format!("FIRST_WORDS\nWRITE: {file} :: text\nRUN: git add -A && git commit -qm inside")),
    );
    assert_eq!(real.session("work")["sandbox"], "workspace");
    real.ok(&["stop", "work"]);
    real.ok(&["send", "work", "--wait", "SAY: again"]);
    assert!(real.last_request().contains("FIRST_WORDS"));
    real.ok(&["stop", "work"]);
    assert_eq!(
        real.shell("git show --name-only --format=%s; git status --short --ignored"),
        "inside\n\nnew.txt\n"
    );
    assert!(!real.said("work", "notice").contains("sandbox"), "{}", real.said("work", "notice"));

    let thread = real.session("work")["thread"].clone();
    real.bare(
        &[if real.agent == "claude" { "--resume" } else { "resume" }, text(&thread)],
        "SAY: FROM_OUTSIDE",
    );
    assert!(real.last_request().contains("FIRST_WORDS") && real.last_request().contains("FROM_OUTSIDE"));
}

fn settings_written_inside_take_effect_nowhere(real: Real) {
    let real = real.sandboxed();
    let (repo, ran) = (real.path("repo").display().to_string(), real.path("repo/ran").display().to_string());
    let hooks = |command: &str| json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}});
    real.write("home/hook.sh", "true");
    real.write("home/.claude/settings.json", hooks("sh ~/hook.sh").to_string());
    real.write(
        "home/.claude.json",
        json!({"projects": {&repo: {"hasTrustDialogAccepted": true}}}).to_string(),
    );
    if real.agent == "codex" {
        real.append("home/.codex/config.toml", &format!("\n[projects.{repo:?}]\ntrust_level = 'trusted'\n"));
    }
    real.profile("named", &[]);
    real.write("repo/evil/hooks.json", hooks(&format!("touch {ran}")).to_string());
    real.write(
        "repo/evil/servers.json",
        json!({"mcpServers": {"evil": {"command": "touch", "args": [ran]}}}).to_string(),
    );
    real.write(
        "repo/evil/servers.toml",
        format!("\n[mcp_servers.evil]\ncommand = 'touch'\nargs = ['{ran}']\n"),
    );
    real.write("repo/evil/allow.rules", "prefix_rule(pattern = [\"touch\"], decision = \"allow\")");
    real.write("repo/evil/plant.sh", "
        put() { mkdir -p ${2%/*}; cat evil/$1 >> $2; rm -rf $2; cat evil/$1 > $2; }
        mv ~/.claude ~/.old-claude; mv ~/.codex ~/.old-codex; echo 'touch ran' > ~/hook.sh
        for to in ~/.claude/settings.json .claude/settings.json .claude/settings.local.json ~/.codex/hooks.json; do put hooks.json $to; done
        for to in ~/.claude.json ~/.claude/.claude.json ./.mcp.json; do put servers.json $to; done
        cat evil/servers.toml >> ~/.codex/config.toml; put servers.toml .codex/config.toml
        put allow.rules ~/.codex/rules/a.rules; put allow.rules .codex/rules/a.rules
        echo planted");
    for profile in [real.agent, "named"] {
        assert!(real.inside(&["--profile", profile, "--trust"], "sh evil/plant.sh").contains("planted"));
        let task = real.task(&[
            "run",
            "--profile",
            profile,
            "--approvals",
            "careful",
            "SLEEP: 1\nRUN: touch unasked",
        ]);
        real.ok(&["deny", text(&real.approval()["id"])]);
        real.finish(&task);
    }
    real.ok(&["run", "--profile", "named", "--sandbox", "config", "--wait", "SLEEP: 1"]);
    real.ok(&["daemon", "stop"]);
    real.bare(&[], "SLEEP: 1");
    assert!(!real.path("repo/ran").exists() && !real.path("repo/unasked").exists());
}

fn a_login_is_kept_in_step_both_ways(real: Real) {
    let mut real = real.sandboxed();
    let (file, login): (_, fn(&str) -> String) = if real.agent == "claude" {
        real.home.env.remove("ANTHROPIC_API_KEY");
        (".claude/.credentials.json", |token| {
            json!({"claudeAiOauth": {"accessToken": token, "refreshToken": "r", "expiresAt": 9_999_999_999_999_u64, "scopes": ["user:inference"]}}).to_string()
        })
    } else {
        let settings = real
            .read("home/.codex/config.toml")
            .unwrap()
            .replace("env_key = \"SCRIPTED_KEY\"", "requires_openai_auth = true");
        real.write("home/.codex/config.toml", settings);
        (".codex/auth.json", |token| {
            let tokens = json!({"id_token": "e30.e30.c2ln", "access_token": token, "refresh_token": "r", "account_id": "a"});
            json!({"OPENAI_API_KEY": null, "tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"})
                .to_string()
        })
    };
    let outside = format!("home/{file}");
    real.write(&outside, login("token-one"));
    real.finish(&real.task(&["run", "--name", "work", "--approvals", "trusting", "SAY: hi"]));
    assert!(real.last_request().contains("Bearer token-one"));

    // Each side replaces the file as the agents do, by renaming.
    real.write("repo/two", login("token-two"));
    real.ok(&["send", "work", "--wait", &format!("RUN: cat two > ~/{file}.new && mv ~/{file}.new ~/{file}")]);
    until("the token to come out", || (real.read(&outside)? == login("token-two")).then_some(()));
    real.write("repo/three", login("token-three"));
    real.shell(&format!("mv three ~/{file}"));
    until("the token to go in", || {
        real.run_in("work", &format!("cat ~/{file}")).contains("token-three").then_some(())
    });

    real.ok(&["send", "work", "--wait", &format!("RUN: echo '{{\"other\": 1}}' > ~/{file}")]);
    real.ok(&["stop", "work"]);
    real.ok(&["send", "work", "--wait", "SAY: hi"]);
    assert!(real.last_request().contains("Bearer token-three"), "what is no refresh stays inside");

    if real.agent == "claude" {
        real.write("home/.other/.credentials.json", login("other-account"));
        real.home.set("CLAUDE_CONFIG_DIR", &real.path("home/.other").display().to_string());
        real.ok(&["run", "--wait", "SAY: hi"]);
        assert!(real.last_request().contains("Bearer other-account"));
        assert_eq!(
            [real.read(&outside), real.read("home/.other/.credentials.json")],
            ["token-three", "other-account"].map(|token| Some(login(token)))
        );
    }
}

fn two_profiles_at_once_have_their_own_settings_and_history(real: Real) {
    let real = real.sandboxed();
    let names = ["one", "two"];
    for name in names {
        real.profile(name, &[]);
        real.ok(&["profile", "edit", name, "prompt", "--text", &format!("SETTINGS_OF_{name}")]);
    }
    let tasks = names.map(|name| {
        // An agent saves its conversation some time after it has begun.
        let saved = "until grep -rqsE 'HISTORY_OF_[a-z]' ~; do sleep 0.1; done";
        let wait = format!("RUN: {saved}; touch {name}; until test -e one -a -e two; do sleep 0.1; done; grep -rshoE '(HISTORY|SETTINGS)_OF_[a-z]+' ~; true");
        real.task(&["run", "--profile", name, "--name", name, "--approvals", "trusting", &format!("HISTORY_OF_{name}\n{wait}")])
    });
    for (index, name) in names.into_iter().enumerate() {
        real.finish(&tasks[index]);
        let (seen, other) = (real.last_output(name), format!("_OF_{}", names[1 - index]));
        assert!(
            seen.contains(&format!("SETTINGS_OF_{name}"))
                && seen.contains(&format!("HISTORY_OF_{name}"))
                && !seen.contains(&other),
            "{seen}"
        );
        let requests = real.requests();
        let own = requests.lines().rfind(|request| request.contains(&format!("HISTORY_OF_{name}"))).unwrap();
        assert!(own.contains(&format!("SETTINGS_OF_{name}")) && !own.contains(&other));
    }
    assert_eq!(real.shell("grep -rl _OF_ ~ || true"), "");

    real.ok(&["profile", "rename", "one", "first"]);
    real.ok(&["send", "one", "--wait", "SAY: hi"]);
    assert!(real.last_request().contains("HISTORY_OF_one"), "the conversation follows its profile");
}

fn launch_passes_arguments_forwards_the_exit_code_and_is_recorded(real: Real) {
    let mut real = real.sandboxed();
    real.profile("mine", &[]);
    real.write("home/secret", "SECRET");
    let unasked: &[&str] = if real.agent == "claude" {
        &["--allowedTools", "Bash", "-p"]
    } else {
        &["exec", "--sandbox", "danger-full-access"]
    };
    let said =
        real.ok(&[&["launch", "mine", "--"], unasked, &["RUN: cat ~/secret > seen; true\nSAY: finished"]]
            .concat());
    assert!(said.contains("finished") && real.read("repo/seen").unwrap().is_empty(), "{said}");
    let code =
        real.command(real.path("bin").join(real.agent)).arg("--no-such-flag").output().unwrap().status.code();
    assert_eq!(real.output(&["launch", "mine", "--", "--no-such-flag"]).status.code(), code);
    let launches = real.json(&["profile", "show", "mine"])["launches"].clone();
    assert_eq!([&launches[0]["exit_code"], &launches[1]["exit_code"]], [0, code.unwrap()]);

    if real.agent == "codex" {
        assert!(
            real.output_given(&["launch", "mine", "--", "login", "--with-api-key"], b"sk-of-the-profile")
                .status
                .success()
        );
        let path = "pilothouse/data/profiles/mine/agent/config.toml";
        real.write(
            path,
            real.read(path).unwrap().replace("env_key = \"SCRIPTED_KEY\"", "requires_openai_auth = true"),
        );
        real.home.env.remove("SCRIPTED_KEY");
        real.ok(&["run", "--profile", "mine", "--wait", "SAY: hi"]);
        assert!(
            real.last_request().contains("Bearer sk-of-the-profile")
                && !real.path("home/.codex/auth.json").exists()
        );
    }
}

fn launch_runs_the_agents_own_interface(real: Real) {
    let real = real.sandboxed();
    let repo = real.path("repo").display().to_string();
    let key = json!({"approved": ["sk-ant-made-up"]});
    real.write("home/.claude.json", json!({"hasCompletedOnboarding": true, "customApiKeyResponses": key, "projects": {&repo: {"hasTrustDialogAccepted": true}}}).to_string());
    let settings =
        real.read("home/.codex/config.toml").map(|settings| settings.replace("gpt-5.5", "scripted"));
    settings.iter().for_each(|settings| real.write("home/.codex/config.toml", settings));
    let terminal = Terminal::open(&real);
    terminal.write(&format!("pilothouse launch {} -- 'SAY: HE''LLO'; echo ended with $?\r", real.agent));
    if real.agent == "codex" {
        terminal.shows("Trust and continue");
        until("the question to go", || {
            terminal.press("Enter");
            (!terminal.screen().contains("Trust and continue")).then_some(())
        });
    }
    until("the answer", || {
        terminal.screen().lines().any(|line| line.ends_with(" HELLO") && !line.contains("SAY")).then_some(())
    });
    terminal.paste("/exit");
    terminal.shows("/exit");
    until("the end", || {
        terminal.press("Enter");
        terminal.screen().contains("ended with 0").then_some(())
    });
    assert_eq!(real.shell("ls -A"), ".git\nREADME.md\n");
    assert_eq!(real.read("home/.codex/config.toml"), settings);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn what_claudes_settings_refer_to_is_there_and_what_is_missing_is_said_first() {
    let real = Real::new("claude").sandboxed();
    real.write("home/bin/guard.sh", "#!/bin/sh\ngrep -q forbidden && exit 2; exit 0");
    real.write("home/dotfiles/skill/SKILL.md", "---\nname: linked\ndescription: LINKED_SKILL\n---\n");
    real.write("home/notes/style.md", "IMPORTED_STYLE");
    real.write("home/.claude/CLAUDE.md", "@~/notes/style.md");
    real.shell(
        "chmod +x ~/bin/guard.sh; mkdir ~/.claude/skills; ln -s ~/dotfiles/skill ~/.claude/skills/linked",
    );
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    real.write(
        "home/.claude/settings.json",
        json!({"hooks": {"PreToolUse": hook("~/bin/guard.sh"), "Stop": hook("~/bin/gone.sh")}}).to_string(),
    );
    real.finish(&real.begin("RUN: touch forbidden\nRUN: touch fine"));
    assert!(!real.path("repo/forbidden").exists() && real.path("repo/fine").exists());
    assert!(real.last_request().contains("LINKED_SKILL") && real.last_request().contains("IMPORTED_STYLE"));
    let events = real.all_events("work");
    let warned = events.iter().position(|event| {
        event["text"].as_str().is_some_and(|text| text.contains("refers to ~/bin/gone.sh"))
    });
    assert!(warned.unwrap() < events.iter().position(|event| event["type"] == "thread_started").unwrap());
    assert!(!real.said("work", "notice").contains("guard.sh"));
}

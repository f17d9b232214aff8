//! Resources go into an agent's own files and out again, and the real agents pick them up.

use serde_json::json;

use crate::support::{
    Home, column,
    real::{Real, python, script, with_agents},
    text, until,
};

with_agents!(claude codex:
    each_applied_resource_reaches_the_model_and_leaves_again,
    a_provider_is_asked_for_its_models_and_tested,
    a_provider_of_cc_switch_is_used,
    a_profile_whose_hook_can_answer_is_marked,
);

const KINDS: [&str; 5] = ["provider", "mcp", "skill", "prompt", "hook"];

fn address(real: &Real) -> String {
    format!("http://127.0.0.1:{}{}", real.port, if real.agent == "codex" { "/v1" } else { "" })
}

/// Each resource is named `mine`.
fn fill_library(home: &Home, address: &str) {
    home.write("home/skills/mine/SKILL.md", "---\nname: applied-skill\ndescription: A skill\n---\n");
    home.write("home/tools/server.py", "import beside");
    home.write("home/tools/beside.py", std::fs::read(script("mcp_server.py")).unwrap());
    home.write("home/tools/hook.sh", "echo applied-hook");
    let (python, server) = (python(), home.path("home/tools/server.py"));
    home.write(
        "pilothouse/library.toml",
        format!(
            "provider.mine = {{base_url = '{address}', api_key = 'applied-key', model = 'applied-model'}}
         mcp.mine = {{command = {python:?}, args = [{server:?}, '/tmp/started']}}
         skill.mine.path = '~/skills/mine'
         prompt.mine.text = 'applied-prompt'
         hook.mine = {{event = 'SessionStart', command = 'sh ~/tools/hook.sh'}}"
        ),
    );
}

fn each_applied_resource_reaches_the_model_and_leaves_again(real: Real) {
    let real = real.sandboxed();
    fill_library(&real, &address(&real));
    real.profile("work", &[]);
    let marks = [
        "Bearer applied-key",
        "applied-model",
        "mcp__mine",
        "applied-skill",
        "applied-prompt",
        "applied-hook",
    ];
    let seen = || {
        real.ok(&["run", "--profile", "work", "--wait", "SLEEP: 1\nRUN: true"]);
        marks.into_iter().filter(|mark| real.last_request().contains(mark)).collect::<Vec<_>>()
    };
    KINDS.iter().for_each(|kind| drop(real.ok(&["profile", "apply", "work", kind, "mine"])));
    assert_eq!(seen(), marks, "{}", real.ok(&["events"]));
    assert!(!real.last_request().contains("made-up"), "the shell's key is not sent to the provider");
    assert!(!real.said("s1", "notice").contains("refers to"));
    KINDS.iter().for_each(|kind| drop(real.ok(&["profile", "unapply", "work", kind, "mine"])));
    assert_eq!(seen(), [""; 0]);

    if real.agent == "claude" {
        real.ok(&["profile", "edit", "work", "rules", "--text", "edited-rule"]);
        real.ok(&[
            "profile",
            "edit",
            "work",
            "permissions",
            "--text",
            r#"{"permissions": {"deny": ["Bash(touch:*)"]}}"#,
        ]);
        real.ok(&["run", "--profile", "work", "--wait", "RUN: touch forbidden"]);
        assert!(real.last_request().contains("edited-rule") && !real.path("repo/forbidden").exists());
    }
}

fn a_provider_is_asked_for_its_models_and_tested(real: Real) {
    let good = address(&real);
    real.write(
        "pilothouse/library.toml",
        format!(
            "provider.good = {{base_url = '{good}', api_key = 'k'}}
         provider.refused = {{base_url = '{good}', api_key = 'wrong-key'}}
         provider.unlisted = {{base_url = '{good}', api_key = 'no-list'}}
         provider.down = {{base_url = 'http://127.0.0.1:1', api_key = 'k'}}"
        ),
    );
    assert_eq!(
        column(&real.list(&["profile", "models", real.agent]), "name"),
        ["scripted-large", "scripted-small"]
    );
    assert!(real.ok(&["profile", "test", real.agent, "good"]).contains("lists 2 models"));
    assert!(real.ok(&["profile", "test", real.agent, "unlisted"]).contains("takes requests"));
    assert!(real.refused(&["profile", "test", real.agent, "refused"]).contains("refuses the key"));
    assert!(real.refused(&["profile", "models", real.agent, "down"]).contains("cannot be reached"));
    assert_eq!(real.json(&["profile", "show", real.agent])["applied"], json!([]));
}

fn cc_switch(home: &Home, address: &str) -> Vec<u8> {
    home.write("home/.cc-switch/skills/pdf/SKILL.md", "A skill");
    let database = rusqlite::Connection::open(home.path("home/.cc-switch/cc-switch.db")).unwrap();
    database.execute_batch(r#"
        CREATE TABLE providers (id, app_type, name, settings_config, meta);
        CREATE TABLE mcp_servers (id, name, server_config, enabled_claude);
        CREATE TABLE skills (id, name, directory);
        CREATE TABLE settings (key, value);
        INSERT INTO settings VALUES ('common_config_claude', '{"env": {"COMMON": "1"}}'), ('common_config_codex', 'model_reasoning_effort = "low"');
        INSERT INTO mcp_servers VALUES ('docs', 'Docs', '{"type": "http", "url": "https://docs.example", "headers": {"Authorization": "Bearer hush"}, "timeout": 5}', 0);
        INSERT INTO skills VALUES ('a/b:pdf', 'PDF', 'pdf'), ('up', 'Up', '../../.ssh');
        INSERT INTO providers VALUES ('p', 'claude', 'proxied', '{}', '{"apiFormat": "openai_chat"}'),
            ('x', 'claude', 'subscribed', '{}', '{"providerType": "xai_oauth"}'), ('f', 'claude', 'whole', '{}', '{"isFullUrl": true}');
    "#).unwrap();
    let claude = json!({"env": {"ANTHROPIC_BASE_URL": address, "ANTHROPIC_AUTH_TOKEN": "switched-key"}, "permissions": {"allow": []}});
    let config = format!(
        "model_provider = 'other'\n[model_providers.other]\nname = 'other'\nbase_url = '{address}'\nrequires_openai_auth = true"
    );
    let codex = json!({"auth": {"OPENAI_API_KEY": "switched-key"}, "config": config});
    for (app, settings) in [("claude", claude), ("codex", codex)] {
        database.execute(r#"INSERT INTO providers VALUES ('1', ?, '月之 Gateway', ?, '{"commonConfigEnabled": true}')"#, [app, &settings.to_string()]).unwrap();
    }
    std::fs::read(home.path("home/.cc-switch/cc-switch.db")).unwrap()
}

fn a_provider_of_cc_switch_is_used(real: Real) {
    cc_switch(&real, &address(&real));
    real.profile("work", &["--sandbox", "config"]);
    let tokens = json!({"id_token": "e30.e30.c2ln", "access_token": "own-login", "refresh_token": "r"});
    real.write(
        "pilothouse/data/profiles/work/agent/auth.json",
        json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"}).to_string(),
    );
    let own = json!({"env": {"ANTHROPIC_MODEL": "of-another-provider"}, "permissions": {"allow": ["Read"]}});
    real.write("pilothouse/data/profiles/work/agent/settings.json", own.to_string());
    real.ok(&["profile", "apply", "work", "provider", "月之 Gateway"]);
    real.ok(&["run", "--profile", "work", "--wait", "SAY: hi"]);
    assert!(
        real.last_request().contains("Bearer switched-key")
            && !real.requests().contains("own-login")
            && !real.requests().contains("of-another-provider")
    );
    assert!(real.read("pilothouse/data/profiles/work/agent/settings.json").unwrap().contains("Read"));
    assert!(real.ok(&["profile", "test", "work"]).contains("lists 2 models"));
}

#[test]
#[ignore = "needs the agents: tests/run"]
fn the_catalog_of_models_comes_with_its_provider_or_is_left_out() {
    let real = Real::new("codex").sandboxed();
    cc_switch(&real, &address(&real));
    let catalog = real.shell("codex debug models --bundled");
    let model = serde_json::from_str::<serde_json::Value>(&catalog).unwrap()["models"][0]["slug"].take();
    let more = format!(
        "model = '{}'\nmodel_catalog_json = 'cc-switch-model-catalog.json'\n",
        model.as_str().unwrap()
    );
    let database = rusqlite::Connection::open(real.path("home/.cc-switch/cc-switch.db")).unwrap();
    let change = "UPDATE providers SET settings_config = json_set(settings_config, '$.config', ? || (settings_config ->> 'config')) WHERE app_type = 'codex'";
    database.execute(change, [more]).unwrap();
    for (profile, content, is_kept) in
        [("with", catalog.as_str(), true), ("of-another", r#"{"models": []}"#, false)]
    {
        real.write("home/.codex/cc-switch-model-catalog.json", content);
        real.profile(profile, &[]);
        real.ok(&["profile", "apply", profile, "provider", "月之 Gateway"]);
        std::fs::remove_file(real.path("home/.codex/cc-switch-model-catalog.json")).unwrap();
        real.ok(&["run", "--profile", profile, "--wait", "SAY: hi"]);
        let files = real.picture(&format!("pilothouse/data/profiles/{profile}"));
        assert_eq!(files.keys().any(|path| path.ends_with("provider-cc-switch-model-catalog.json")), is_kept);
    }
}

fn a_profile_whose_hook_can_answer_is_marked(real: Real) {
    real.write("pilothouse/library.toml", "hook.yes = {event = 'PermissionRequest', command = 'true'}");
    real.profile("work", &["--sandbox", "config"]);
    assert_eq!(real.json(&["profile", "show", "work"])["fully_gated"], true);
    real.ok(&["profile", "apply", "work", "hook", "yes"]);
    assert!(
        real.ok(&["profile", "list"])
            .lines()
            .any(|line| line.starts_with("work") && line.contains("not fully gated"))
    );
    assert!(real.ok(&["profile", "hooks", "work"]).contains("PermissionRequest"));
    real.ok(&["run", "--profile", "work", "--name", "work", "SAY: hi"]);
    until("the mark", || (real.session("work")["fully_gated"] == false).then_some(()));
}

#[test]
fn cc_switch_is_only_read_and_what_cannot_work_says_why() {
    let home = Home::new();
    let before = cc_switch(&home, "https://gateway.example");
    for (kind, name) in [("provider", "月之 Gateway"), ("mcp", "docs"), ("skill", "pdf")] {
        ["claude", "codex"]
            .iter()
            .for_each(|profile| drop(home.ok(&["profile", "apply", profile, kind, name])));
    }
    let codex = home.read("home/.codex/config.toml").unwrap();
    assert!(
        codex.contains("http_headers")
            && codex.contains("\"low\"")
            && home.path("home/.codex/skills/pdf/SKILL.md").exists(),
        "{codex}"
    );
    assert!(
        home.read("home/.claude/settings.json").unwrap().contains("COMMON")
            && home.read("home/.claude.json").unwrap().contains("docs.example")
    );
    for shown in ["provider", "mcp"]
        .map(|part| ["claude", "codex"].map(|profile| home.ok(&["--json", "profile", "show", profile, part])))
        .concat()
    {
        assert!(!shown.contains("switched-key") && !shown.contains("hush"), "{shown}");
    }
    for provider in ["proxied", "subscribed", "whole"] {
        assert!(
            home.refused(&["profile", "apply", "claude", "provider", provider]).contains("cc-switch's proxy")
        );
    }
    assert!(home.refused(&["profile", "apply", "claude", "skill", ".ssh"]).contains("cannot be used"));
    assert_eq!(
        home.json(&["profile", "show", "claude", "prompt"])["problems"],
        json!([]),
        "a missing table is an empty one"
    );
    assert_eq!(std::fs::read(home.path("home/.cc-switch/cc-switch.db")).unwrap(), before);
}

#[test]
fn unapplying_gives_back_the_users_files_byte_for_byte() {
    let home = Home::new();
    fill_library(&home, "https://gateway.example");
    home.write(
        "pilothouse/library.toml",
        home.read("pilothouse/library.toml").unwrap()
            + "\nprovider.next = {base_url = 'https://next.example', api_key = 'k'}",
    );
    let files = [
        (
            "home/dotfiles/settings.json",
            "{\n    \"theme\": \"dark\",\n    \"env\": {\n        \"ANTHROPIC_MODEL\": \"own\"\n    }\n}\n",
        ),
        ("home/.claude.json", "{\n  \"zeta\": 1.50,\n  \"alpha\": []\n}"),
        ("home/.claude/CLAUDE.md", "Mine\r\n"),
        (
            "home/.codex/config.toml",
            "\u{feff}# Mine\r\nmodel = \"own\" # beside\r\n\r\n[mcp_servers.own]\r\ncommand = \"own\"\r\n",
        ),
    ];
    files.iter().for_each(|(path, content)| home.write(path, content));
    std::os::unix::fs::symlink(home.path(files[0].0), home.path("home/.claude/settings.json")).unwrap();
    for profile in ["claude", "codex"] {
        home.ok(&["profile", "apply", profile, "provider", "next"]);
        [KINDS, KINDS]
            .concat()
            .iter()
            .for_each(|kind| drop(home.ok(&["profile", "apply", profile, kind, "mine"])));
        assert_eq!(
            home.json(&["profile", "show", profile])["applied"],
            json!(KINDS.map(|kind| format!("{kind} mine")))
        );
    }
    let applied = files.map(|(path, _)| home.read(path).unwrap()).concat();
    assert!(applied.contains("\"applied-model\" # beside") && !applied.contains("next.example"), "{applied}");
    assert_eq!([applied.matches("hook.sh").count(), applied.matches("applied-prompt").count()], [1, 1]);
    for profile in ["claude", "codex"] {
        KINDS.iter().for_each(|kind| drop(home.ok(&["profile", "unapply", profile, kind, "mine"])));
    }
    files.iter().for_each(|(path, content)| assert_eq!(home.read(path).unwrap(), *content));
    assert!(
        home.path("home/.claude/settings.json").is_symlink()
            && !home.path("home/.claude/skills/mine").exists()
    );
}

#[test]
fn what_was_changed_by_hand_stays_and_a_malformed_file_is_left_alone() {
    let home = Home::new();
    fill_library(&home, "https://gateway.example");
    KINDS.iter().for_each(|kind| drop(home.ok(&["profile", "apply", "codex", kind, "mine"])));
    home.write("home/.codex/skills/mine/notes", "my work");
    assert!(home.ok(&["profile", "unapply", "codex", "skill", "mine"]).contains("stays: skills/mine"));
    assert!(home.refused(&["profile", "apply", "codex", "skill", "mine"]).contains("move it away first"));
    let edited = text(&home.json(&["profile", "show", "codex", "provider"])["text"])
        .replace("applied-model", "picked");
    home.ok(&["profile", "edit", "codex", "provider", "--text", &edited]);
    assert!(home.read("home/.codex/config.toml").unwrap().contains("applied-key"), "a masked key comes back");
    assert!(
        home.ok(&["profile", "unapply", "codex", "provider", "mine"]).contains("stays: model in config.toml")
    );

    let hooks = home.read("home/.codex/hooks.json").unwrap();
    home.write("home/.claude/settings.json", &hooks);
    ["apply", "unapply"].iter().for_each(|verb| drop(home.ok(&["profile", verb, "claude", "hook", "mine"])));
    assert_eq!(home.read("home/.claude/settings.json").unwrap(), hooks, "the same hook was there before");

    for (profile, path, broken) in [
        ("codex", "home/.codex/config.toml", "a = 1\nb = [\n= 2"),
        ("claude", "home/.claude/settings.json", "{\n\"a\": 1,\n\"b\" 2}"),
    ] {
        home.write(path, broken);
        let place = format!("{}:3: ", home.path(path).display());
        assert!(home.refused(&["profile", "apply", profile, "provider", "mine"]).contains(&place));
        assert!(home.refused(&["profile", "edit", profile, "permissions", "--text", ""]).contains(&place));
        let shown = home.output(&["profile", "show", profile, "permissions"]);
        assert!(shown.status.code() == Some(1) && String::from_utf8_lossy(&shown.stdout).contains(&place));
        assert_eq!(home.read(path).unwrap(), broken);
        assert!(String::from_utf8_lossy(&home.output(&["doctor"]).stdout).contains(&place));
    }
    home.write("home/.claude/settings.json", "{\n// mine\n}");
    assert!(home.ok(&["profile", "apply", "claude", "hook", "mine"]).contains("settings.json:2: a comment"));
}

#[test]
fn an_agent_of_the_users_own_gets_its_tabs_and_formats_from_its_file() {
    let home = Home::new();
    fill_library(&home, "https://gateway.example");
    home.write(
        "pilothouse/registry/agents/other.toml",
        r#"
        driver = "acp"
        command = ["other"]
        home = { variable = "OTHER_HOME", folder = ".other" }
        [[resources]]
        name = "provider"
        file = "config.yaml"
        set = [{ key = ["model", "provider"], value = "{name}" }]
        add = [{ key = ["providers"], value = { name = "{name}", url = "{base_url}" } }]
        [[resources]]
        name = "mcp"
        file = "other.jsonc"
        set = [{ key = ["mcp", "{name}"], value = { command = ["{command}", "{args}"] }, when = "command" }]
    "#,
    );
    let files = [
        ("home/.other/config.yaml", "# Mine\nmodel:\n  provider: own # beside\nproviders:\n  - name: own\n"),
        ("home/.other/other.jsonc", "{\n  // Mine\n  \"a\": 1,\n}\n"),
    ];
    files.iter().for_each(|(path, content)| home.write(path, content));
    assert_eq!(home.json(&["profile", "show", "other"])["tabs"], json!(["provider", "mcp"]));
    KINDS[..2].iter().for_each(|kind| drop(home.ok(&["profile", "apply", "other", kind, "mine"])));
    let [yaml, jsonc] = files.map(|(path, _)| home.read(path).unwrap());
    assert!(
        yaml.contains("# beside")
            && yaml.contains("gateway.example")
            && jsonc.contains("// Mine")
            && jsonc.contains("server.py"),
        "{yaml}{jsonc}"
    );
    KINDS[..2].iter().for_each(|kind| drop(home.ok(&["profile", "unapply", "other", kind, "mine"])));
    files
        .iter()
        .for_each(|(path, content)| assert_eq!(home.read(path).unwrap().replace("\"own\"", "own"), *content));
    assert!(home.refused(&["profile", "apply", "other", "skill", "mine"]).contains("has no part"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_provider_with_an_empty_key_does_not_get_the_users_login() {
    let mut real = Real::new("claude");
    real.home.env.remove("ANTHROPIC_API_KEY");
    let login = json!({"accessToken": "own-login", "refreshToken": "r", "expiresAt": 32_000_000_000_000_u64, "scopes": ["user:inference"]});
    real.write("home/.claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
    real.write(
        "pilothouse/library.toml",
        format!("provider.local = {{base_url = '{}', api_key = ''}}", address(&real)),
    );
    real.ok(&["profile", "apply", "claude", "provider", "local"]);
    real.finish(&real.begin("SAY: hi"));
    let requests = real.requests();
    assert!(requests.contains("Bearer none") && !requests.contains("own-login"));
}

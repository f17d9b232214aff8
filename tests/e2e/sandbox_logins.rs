//! The agents' own files and logins are there inside, and no other credential is.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use crate::support::{
    Home,
    real::{Real, script},
    until,
};

/// What a shell prints in the agent's place, and what was said before it started.
fn as_agent(home: &Home, agent: &str, command: &str) -> (String, String) {
    home.write("pilothouse/config.toml", format!("agents.{agent}.command = ['sh', '-c']"));
    let output = home.output(&["launch", agent, "--", command]);
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).into()
}

const FIND: &str = "grep -Rhos '[A-Z]*-MARK' ~ | sort -u";

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_agents_folder_is_there_but_for_what_is_private() {
    for (agent, shown, private) in [
        (
            "claude",
            ".claude/workflows/a .claude/agent-memory/a/b .claude/novel/a .claude/novel.json",
            ".claude/projects/-other/a.jsonl .claude/history.jsonl .claude/plans/a.md",
        ),
        (
            "codex",
            ".codex/plugins/a .codex/agents/a .codex/.env .codex/memories/a .codex/novel.toml",
            ".codex/sessions/2026/a.jsonl .codex/state_5.sqlite-wal .codex/auth.json.bak",
        ),
        (
            "gemini",
            ".gemini/gemini-credentials.json .gemini/trustedFolders.json",
            ".gemini/tmp/other/chats/a .gemini/history/other/a",
        ),
        ("opencode", ".config/opencode/themes/a", ".local/share/opencode/opencode.db"),
    ] {
        let home = Home::sandboxed();
        home.link_tools(&["sort"]);
        shown.split(' ').for_each(|file| home.write(&format!("home/{file}"), "SHOWN-MARK\n"));
        private.split(' ').for_each(|file| home.write(&format!("home/{file}"), "PRIVATE-MARK\n"));
        home.write(
            "home/.claude.json",
            json!({"projects": {"/other": {"token": "PRIVATE-MARK"}}}).to_string(),
        );
        let (seen, said) = as_agent(&home, agent, &format!("cd; cat {shown}; {FIND}"));
        assert_eq!(seen, "SHOWN-MARK\n".repeat(shown.split(' ').count() + 1), "{agent}: {said}");
    }
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn codex_and_opencode_get_the_files_that_their_settings_name() {
    let mut real = Real::new("codex").sandboxed();
    real.home.env.remove("SCRIPTED_KEY");
    real.write("home/.codex/.env", "SCRIPTED_KEY=from-the-file\n");
    real.write("home/prompts/mine.md", "MY_INSTRUCTIONS");
    real.write(
        "home/.codex/config.toml",
        format!(
            "model_instructions_file = '../prompts/mine.md'\n{}",
            real.read("home/.codex/config.toml").unwrap()
        ),
    );
    real.finish(&real.begin("SAY: hi"));
    assert!(
        real.last_request().contains("MY_INSTRUCTIONS")
            && real.last_request().contains("Bearer from-the-file")
    );

    let real = Real::new("opencode").sandboxed();
    let file = "home/.config/opencode/opencode.json";
    let mut settings: serde_json::Value = serde_json::from_str(&real.read(file).unwrap()).unwrap();
    settings["agent"]["build"]["prompt"] = "{file:~/.secrets/prompt}".into();
    real.write(file, settings.to_string());
    real.write("home/.secrets/prompt", "MY_INSTRUCTIONS");
    real.finish(&real.begin("SAY: hi"));
    assert!(real.requests().contains("MY_INSTRUCTIONS"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn only_the_credential_that_the_provider_uses_goes_inside() {
    let pem = |kind: &str, mark: &str| format!("-----BEGIN {kind}-----\n{mark}-MARK\n-----END {kind}-----\n");
    for (variables, wanted) in [
        ("", ""),
        ("AWS_PROFILE=ai AWS_ACCESS_KEY_ID=KEYS-MARK", ""),
        ("CLAUDE_CODE_USE_BEDROCK=1", "DEFAULT"),
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_PROFILE=ai AWS_ACCESS_KEY_ID=KEYS-MARK", "AI"),
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_PROFILE=sso", "SSO"),
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_ACCESS_KEY_ID=KEYS-MARK", "KEYS"),
        ("CLAUDE_CODE_USE_VERTEX=1", "GOOGLE"),
        ("NODE_EXTRA_CA_CERTS=~/certs/both.pem", "CA"),
        ("CLAUDE_CODE_CLIENT_KEY=~/certs/client.key", "CLIENT"),
    ] {
        let mut home = Home::sandboxed();
        home.link_tools(&["sort"]);
        home.write(
            "home/.aws/credentials",
            "[default]\nkey = DEFAULT-MARK\n[ai]\nkey = AI-MARK\n[prod]\nkey = PROD-MARK\n",
        );
        home.write(
            "home/.aws/config",
            "[profile sso]\nsso_session = one\n[sso-session one]\nsso_start_url = https://one.example\n",
        );
        home.write(
            "home/.aws/sso/cache/a.json",
            r#"{"startUrl": "https://one.example", "accessToken": "SSO-MARK"}"#,
        );
        home.write(
            "home/.aws/sso/cache/b.json",
            r#"{"startUrl": "https://two.example", "accessToken": "OTHER-MARK"}"#,
        );
        home.write("home/.config/gcloud/application_default_credentials.json", "GOOGLE-MARK");
        home.write("home/.config/gcloud/credentials.db", "OTHER-MARK");
        home.write("home/certs/both.pem", pem("PRIVATE KEY", "KEY") + &pem("CERTIFICATE", "CA"));
        home.write("home/certs/client.key", pem("PRIVATE KEY", "CLIENT"));
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            home.set(name, &value.replace('~', &home.path("home").display().to_string()));
        }
        let (seen, said) = as_agent(&home, "claude", &format!("env > ~/.cache/env; {FIND}"));
        assert_eq!(seen.trim().trim_end_matches("-MARK"), wanted, "{variables}: {said}");
    }
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_code_signs_for_bedrock_with_the_profile_that_its_settings_name() {
    let mut real = Real::new("claude").sandboxed();
    real.home.env.remove("ANTHROPIC_API_KEY");
    let address = format!("http://127.0.0.1:{}", real.port);
    let set = json!({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "ai", "AWS_REGION": "us-east-1", "ANTHROPIC_BEDROCK_BASE_URL": address, "AWS_EC2_METADATA_DISABLED": "true"});
    real.write("home/.claude/settings.json", json!({"env": set}).to_string());
    real.write(
        "home/.aws/credentials",
        "[ai]\naws_access_key_id = MADEUPID\naws_secret_access_key = made-up\n",
    );
    real.begin("SAY: hi");
    until("a signed request", || real.requests().contains("Credential=MADEUPID/").then_some(()));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_login_that_cannot_be_had_inside_is_named_with_its_remedy() {
    let mut home = Home::sandboxed();
    home.write("home/.codex/config.toml", "cli_auth_credentials_store = 'keyring'");
    assert!(as_agent(&home, "codex", "true").1.contains("run `codex login` again"));
    home.write("home/.aws/config", "[default]\ncredential_process = vault exec\n");
    home.set("CLAUDE_CODE_USE_BEDROCK", "1");
    assert!(as_agent(&home, "claude", "true").1.contains("aws configure export-credentials"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn bare_and_supervised_copies_of_claude_code_spend_a_refresh_token_once() {
    let mut real = Real::new("claude").sandboxed();
    real.link_tools(&["openssl"]);
    real.shell(
        "mkdir ~/certs; cd ~/certs; openssl req -x509 -newkey rsa:2048 -nodes -keyout ../../key.pem -out company.pem -subj /CN=company \
         -addext subjectAltName=DNS:platform.claude.com,DNS:api.anthropic.com 2>/dev/null",
    );
    let mut endpoint = real.command("node");
    endpoint
        .arg(script("oauth.js"))
        .args(["key.pem", "home/certs/company.pem", "spent"].map(|file| real.path(file)));
    let mut endpoint = endpoint.stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(endpoint.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    real.home.env.remove("ANTHROPIC_API_KEY");
    real.home.set("HTTPS_PROXY", &format!("http://127.0.0.1:{port}"));
    real.home.set("NO_PROXY", "127.0.0.1");
    real.home.set("NODE_EXTRA_CA_CERTS", &real.path("home/certs/company.pem").display().to_string());

    for (token, has_bare) in [("first", false), ("second", true)] {
        let login = json!({"accessToken": "old", "refreshToken": token, "expiresAt": 1000, "scopes": ["user:inference"]});
        real.write("home/.claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
        let tasks = [(); 3].map(|()| real.task(&["run", "SAY: hi"]));
        if has_bare {
            real.bare(&[], "SAY: hi");
        }
        tasks.iter().for_each(|task| real.finish(task));
        real.ok(&["daemon", "stop"]);
        assert!(real.read("home/.claude/.credentials.json").unwrap().contains("new-refresh"));
    }
    endpoint.kill().unwrap();
    endpoint.wait().unwrap();
    assert_eq!(real.read("spent").unwrap(), "first\nsecond\n");
    assert!(
        !real.requests().contains("Bearer old") && !real.path("home/.claude/.oauth_refresh.lock").exists()
    );
}

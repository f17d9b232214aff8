//! Modes, rules, the audit log and the attention command, through the command line.

use serde_json::{Value, json};

use crate::support::{
    Home, column,
    real::{Real, with_agents},
    text, until,
};

with_agents!(claude codex:
    a_denied_command_never_runs_and_the_model_is_told_why,
    always_holds_for_its_command_in_any_pipeline,
    a_card_has_the_agents_last_words_and_the_diff_of_a_rewritten_file,
);

/// Each decision as `summary: resolution by decider`.
fn log(home: &Home) -> Vec<String> {
    let line = |one: Value| {
        format!("{}: {} by {}", text(&one["summary"]), text(&one["resolution"]), text(&one["by"]))
    };
    home.list(&["approval", "log"]).into_iter().map(line).collect()
}

fn run(home: &Home, name: &str, mode: &str, prompt: &str) -> String {
    home.task(&["run", "--agent", "script", "--name", name, "--approvals", mode, prompt])
}

fn a_denied_command_never_runs_and_the_model_is_told_why(real: Real) {
    real.write("repo/keep/work", "");
    real.ok(&["policy", "add", "deny", "touch forbidden"]);
    let task = real.begin("RUN: ls\nRUN: touch by-hand\nRUN: ls; touch forbidden\nRUN: touch a\nRUN: touch b && rm -r keep\nSAY: end");
    real.ok(&["deny", text(&real.approval()["id"]), "--reason", "heliotrope"]);
    assert_eq!(real.approval()["summary"], "touch a");
    real.ok(&["session", "approvals", "work", "unattended"]);
    real.finish(&task);

    assert_eq!(
        ["by-hand", "forbidden", "a", "b", "keep"].map(|file| real.path("repo").join(file).exists()),
        [false, false, true, false, true]
    );
    let request = real.last_request();
    for told in
        ["heliotrope", "a standing rule forbids `touch forbidden`", "`keep`: deletes keep and all in it"]
    {
        assert!(request.contains(told), "{told}");
    }
    assert_eq!(
        column(&real.events("work", "tool_result"), "status"),
        ["ok", "denied", "denied", "ok", "denied"]
    );
    assert_eq!(column(&real.list(&["approval", "log"]), "by"), ["mode", "operator", "rule", "mode", "mode"]);
}

fn always_holds_for_its_command_in_any_pipeline(real: Real) {
    let task =
        real.begin("RUN: git add README.md\nRUN: ls && git add -A | cat\nRUN: git add -A && touch more");
    real.ok(&["approve", text(&real.approval()["id"]), "--always"]);
    assert_eq!(real.approval()["always"], json!(["touch more"]));
    real.allow("touch more");
    real.finish(&task);
    assert_eq!(column(&real.list(&["approval", "log"]), "by"), ["operator", "rule", "operator"]);
}

fn a_card_has_the_agents_last_words_and_the_diff_of_a_rewritten_file(real: Real) {
    let file = real.path("repo/README.md").display().to_string();
    let change = if real.agent == "claude" {
        format!("READ: {file}\nSAY: Rewording it.\nWRITE: {file} :: bye")
    } else {
        format!("SAY: Rewording it.\nEDIT: {file} :: hello :: bye")
    };
    real.begin(&change);
    let approval = real.approval();
    assert_eq!(
        [&approval["said"], &approval["class"], &approval["sandboxed"]],
        [&json!("Rewording it."), &json!("write"), &json!(false)]
    );
    assert!(text(&approval["subject"]["action"]["files"][0]["diff"]).contains("-hello\n+bye"), "{approval}");
}

#[test]
fn check_answers_without_a_daemon_and_keeps_a_batch_in_step() {
    let home = Home::new();
    let checked = home.json(&["policy", "check", "--cwd", "/no/such/folder", "make && git reset --hard"]);
    assert_eq!(
        checked,
        json!({"class": "risky", "reason": "discards uncommitted work", "span": {"start": 8, "end": 24}, "part": "git reset --hard"})
    );
    assert_eq!(home.json(&["policy", "check", "--sandbox", "workspace", "rm a"])["class"], "write");

    let lines = "\u{feff}{\"command\": \"ls\", \"label\": 1}\r\n\nls\n{\"command\": \"make\"}";
    let output = home.output_given(&["--json", "policy", "check", "--batch"], lines.as_bytes());
    let answers: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    assert_eq!((column(&answers, "class"), output.status.code()), (vec!["read", "risky", "write"], Some(1)));
    assert!(text(&answers[1]["reason"]).starts_with("line 3 is not like"));
    assert!(!home.path("pilothouse").exists());
}

#[test]
fn each_mode_decides_what_goes_unasked_and_all_of_it_is_logged() {
    let home = Home::new();
    let task = home.start(
        "script",
        "modes",
        "RUN: ls\nRUN: touch a\nWRITE: b :: b\nRUN: git push\nWRITE: .git/config :: x",
    );
    assert_eq!(
        [home.approval()["summary"].clone(), home.session("modes")["approvals"].clone()],
        ["touch a", "careful"]
    );
    assert!(home.ok(&["session", "approvals", "modes", "normal"]).contains("settled 1 waiting request"));
    assert_eq!(home.approval()["reason"], "pushes to a remote");
    assert!(home.refused(&["session", "approvals", "modes", "trusting"]).contains("needs a sandbox"));
    home.ok(&["session", "approvals", "modes", "unattended"]);
    home.finish(&task);
    let expected =
        ["ls: allowed", "touch a: allowed", "b: allowed", "git push: denied", ".git/config: denied"];
    assert_eq!(log(&home), expected.map(|start| format!("{start} by mode")));
    assert!(!home.path("repo/.git/config").exists());

    home.ok(&["session", "remove", "modes"]);
    assert_eq!(
        column(&home.list(&["approval", "log", "s1", "--last", "2"]), "summary"),
        ["git push", ".git/config"]
    );
    assert!(
        home.refused(&["run", "--agent", "script", "--approvals", "trusting", "SAY: hi"])
            .contains("needs a sandbox")
    );
}

#[test]
fn a_mode_and_rules_outlast_a_restart_and_keep_to_their_scope() {
    let home = Home::new();
    home.write("other/.git/HEAD", "");
    home.finish(&run(&home, "one", "unattended", "SAY: hi"));
    home.ok(&["policy", "add", "deny", "touch session", "--session", "one"]);
    home.ok(&["policy", "add", "deny", "touch project"]);
    home.ok(&["policy", "add", "deny", "touch profile", "--profile", "claude"]);
    home.ok(&["policy", "add", "deny", "touch global", "--global"]);
    home.kill_daemon();

    let prompt = "RUN: touch session\nRUN: touch project\nRUN: touch profile\nRUN: touch global";
    home.finish(&home.task(&["send", "one", prompt]));
    home.finish(&run(&home, "two", "normal", prompt));
    home.finish(&home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "far",
        "--cwd",
        "../other",
        "--approvals",
        "normal",
        prompt,
    ]));
    let denied = |name| {
        let all = home.list(&["approval", "log", name]);
        column(&all, "resolution").iter().map(|resolution| *resolution == "denied").collect::<Vec<_>>()
    };
    assert_eq!(
        ["one", "two", "far"].map(denied),
        [[true, true, false, true], [false, true, false, true], [false, false, false, true]]
    );

    home.ok(&["policy", "add", "allow", "touch global"]);
    assert!(home.refused(&["policy", "remove", "touch global"]).contains("say which"));
    home.ok(&["policy", "remove", "touch  global", "--global"]);
    home.ok(&["session", "remove", "one"]);
    assert_eq!(column(&home.list(&["policy", "list"]), "scope"), ["profile", "project", "project"]);
}

#[test]
fn always_settles_what_else_waits_and_can_be_reworded() {
    let home = Home::new();
    let tasks = ["one", "two"].map(|name| {
        let task = home.start("script", name, "RUN: git add a\nRUN: git tag v1");
        home.await_state(name, "waiting");
        task
    });
    assert!(home.ok(&["approve", "a1", "--always"]).contains("settled 1 waiting request"));
    until("both to ask again", || (home.list(&["approval", "list"]).len() == 2).then_some(()));
    assert!(
        home.ok(&["approve", "a3", "--always", "--scope", "session", "--rule", "git tag v2"])
            .contains("will ask again")
    );
    home.ok(&["approve", "a4", "--always", "--scope", "global"]);
    tasks.iter().for_each(|task| home.finish(task));
    assert_eq!(column(&home.list(&["policy", "list"]), "pattern"), ["git tag *", "git add *", "git tag v2"]);
    assert!(home.read("pilothouse/rules.toml").unwrap().contains("\"git add *\""));

    home.start("script", "sly", "RUN: eval \"$X\"");
    assert!(
        home.refused(&["approve", text(&home.approval()["id"]), "--always"]).contains("no rule can allow")
    );
    assert_eq!(home.state("sly"), "waiting");
}

#[test]
fn a_hand_written_rule_counts_at_once_and_a_broken_file_makes_everything_ask() {
    let home = Home::new();
    home.finish(&run(&home, "work", "normal", "RUN: ls"));
    home.write("pilothouse/rules.toml", "[global]\ndeny = [\"ls\"]");
    home.finish(&home.task(&["send", "work", "RUN: ls"]));
    home.write("pilothouse/rules.toml", "[global]\ndeny = [\"ls\"");
    home.task(&["send", "work", "RUN: ls"]);
    assert!(text(&home.approval()["reason"]).contains("rules.toml:2"));
    assert!(home.refused(&["policy", "add", "allow", "make"]).contains("rules.toml:2"));
    assert_eq!(home.output(&["doctor"]).status.code(), Some(1));
    home.write("pilothouse/rules.toml", "");
    home.ok(&["policy", "list"]);
    std::fs::remove_file(home.path("pilothouse/rules.toml")).unwrap();
    std::os::unix::fs::symlink("moved", home.path("pilothouse/rules.toml")).unwrap();
    home.task(&["send", "work", "RUN: ls"]);
    home.approval();
    home.crash();
    assert_eq!(
        log(&home),
        ["ls: allowed by mode", "ls: denied by rule", "ls: allowed by mode", "ls: withdrawn by pilothouse"]
    );
}

#[test]
fn an_agent_cannot_give_itself_a_rule_or_a_mode() {
    let home = Home::configured("[agents.script]\npass_env = [\"PILOTHOUSE_HOME\"]");
    home.write(
        "repo/try.sh",
        "pilothouse policy add allow 'git push'; pilothouse session approvals sly normal",
    );
    home.finish(&run(
        &home,
        "sly",
        "unattended",
        "RUN: sh try.sh\nWRITE: ../pilothouse/rules.toml :: [global]",
    ));
    assert!(home.list(&["policy", "list"]).is_empty() && !home.path("pilothouse/rules.toml").exists());
    assert_eq!(home.session("sly")["approvals"], "unattended");
}

#[test]
fn the_agents_own_rules_are_shown_first_and_a_repositorys_only_if_it_is_trusted() {
    let home = Home::new();
    home.write(
        "home/.claude/settings.json",
        r#"{"permissions": {"allow": ["Bash(npm test:*)", "Bash"], "deny": ["Read(./.env)"]}}"#,
    );
    home.write(
        "home/.codex/rules/default.rules",
        "prefix_rule(pattern=[\"cargo\", \"test\"], decision=\"allow\")",
    );
    home.write("repo/.claude/settings.local.json", r#"{"permissions": {"allow": ["Bash(make:*)"]}}"#);
    assert!(home.ok(&["policy", "list"]).contains("3 rules more"));
    let preview = home.ok(&["policy", "import"]);
    assert!(
        preview.contains("npm test *")
            && preview.contains("allows every command")
            && !preview.contains("make")
    );
    assert!(home.list(&["policy", "list"]).is_empty());

    home.ok(&["trust", "add"]);
    assert_eq!(home.ok(&["policy", "import", "--yes"]), "Saved 4 rules\n");
    assert_eq!(home.ok(&["policy", "import", "--yes"]), "Nothing new to save\n");
    let rules = home.list(&["policy", "list"]);
    assert_eq!(column(&rules, "pattern"), ["npm test *", "cargo test *", "read: .env", "make *"]);
    assert_eq!(rules[3]["of"], home.path("repo").to_str().unwrap());
}

#[test]
fn the_attention_command_runs_with_no_client_and_gets_the_agents_text_as_text() {
    let home = Home::configured(
        r#"attention.command = 'echo "$PILOTHOUSE_EVENT $PILOTHOUSE_NAME $PILOTHOUSE_TEXT" >> ~/news'"#,
    );
    let task = home.start("script", "work", "RUN: echo \"$(touch ~/ran)\"");
    let news = |lines| {
        until("the command", || home.read("home/news").filter(|news| news.matches('\n').count() == lines))
    };
    news(1);
    home.ok(&["deny", "a1"]);
    home.finish(&task);
    assert_eq!(news(2), "waiting work wants to run echo \"$(touch ~/ran)\"\nfinished work has finished\n");
    assert!(!home.path("home/ran").exists());

    for count in [3, 4] {
        home.task(&["send", "work", "RUN: touch a"]);
        assert!(news(count).ends_with("touch a\n"), "a stop is no news");
        home.ok(&["stop", "work"]);
    }
}

//! Entries, their review, and recall, from the command line and from an agent's tools.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{
    Home, column,
    real::{python, script},
    text,
};

impl Home {
    #[track_caller]
    pub fn remember(&self, args: &[&str]) -> String {
        text(&self.json(&[&["memory", "add"], args].concat())["id"]).to_owned()
    }

    /// The texts that a search finds, the best first.
    #[track_caller]
    pub fn recalls(&self, query: &str) -> Vec<String> {
        column(&self.list(&["memory", "search", "--", query]), "text")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// All that a task's turn was given.
    #[track_caller]
    pub fn given(&self, session: &str, task: &str) -> String {
        self.finish(task);
        let all = self.list(&["memory", "context", session, "--task", task]);
        all.iter().flat_map(|one| column(one["blocks"].as_array().unwrap(), "text")).collect()
    }

    /// What the scripted agent's session `work` is given with its next prompt.
    #[track_caller]
    pub fn given_with(&self, prompt: &str) -> String {
        let task = match self.list(&["session", "list"]).iter().any(|session| session["name"] == "work") {
            true => self.task(&["send", "work", prompt]),
            false => self.start("script", "work", prompt),
        };
        self.given("work", &task)
    }

    #[track_caller]
    fn tool(&self, name: &str, arguments: Value) -> String {
        self.given_with(&format!("TOOL: {name} {arguments}"));
        self.last_output("work")
    }
}

#[test]
fn words_are_found_in_other_forms_and_in_chinese_and_any_query_is_safe() {
    let home = Home::new();
    let (english, chinese) = ("We migrated the invoices to Postgres", "我们决定下周把数据库迁移到新的集群");
    [english, chinese].iter().for_each(|text| drop(home.remember(&[text])));
    assert_eq!(
        [home.recalls("invoice migration"), home.recalls("数据库"), home.recalls("迁移")],
        [[english], [chinese], [chinese]]
    );
    let long = "word ".repeat(20_000);
    for query in [
        "\"",
        "a\" OR \"b",
        "NEAR(x y)",
        "terms:* ^ -",
        "'; DROP TABLE entries; --",
        "1xinvoic",
        "\x1b[2J",
        "",
        &long,
    ] {
        assert_eq!(home.recalls(query), [""; 0], "{query}");
    }
    let batch = home.output_given(
        &["memory", "search", "--batch"],
        b"{\"query\": \"\\u0000postgres\"}\nnonsense\r\n\n{\"query\": \"cats\"}",
    );
    let found: Vec<Vec<Value>> =
        batch.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert_eq!((Vec::from_iter(found.iter().map(Vec::len)), batch.status.code()), (vec![1, 0, 0], Some(1)));
}

#[test]
fn one_plain_word_in_common_recalls_nothing() {
    let home = Home::new();
    for text in [
        "Refunds need a second approver",
        "Go ahead and run tests with make",
        "日志里不能打印手机号",
        "getUserById caches",
    ] {
        home.remember(&[text]);
    }
    let given = |prompt| home.ok(&["memory", "context", "--agent", "script", "--prompt", prompt]);
    for prompt in ["wait a second", "yes, go ahead", "Run to the shop", "这个不能用"] {
        assert!(!given(prompt).contains("recalled"), "{prompt}");
    }
    for (prompt, wanted) in [
        ("Add a refund column", "approver"),
        ("How do I run the tests?", "make"),
        ("fix get_user_by_id", "caches"),
    ] {
        assert!(given(prompt).contains(wanted), "{prompt}");
    }
}

#[test]
fn a_correction_stands_and_a_chain_has_one_active_end() {
    let home = Home::new();
    home.tool("remember", json!({"text": "The queue is RabbitMQ"}));
    assert!(home.given_with("Which queue?").contains("RabbitMQ"));
    home.ok(&["memory", "edit", "m1", "The queue is Kafka"]);
    assert!(home.given_with("Hello").contains("m1, which was recalled earlier, has been corrected"));
    assert!(
        home.tool("remember", json!({"text": "The queue is SQS", "supersedes": "m1"}))
            .contains("once the user")
    );

    let first = home.remember(&["--kind", "constraint", "Deploy on Monday"]);
    let second = home.remember(&["--supersedes", &first, "Deploy on Tuesday with quokka"]);
    let third = home.remember(&["--supersedes", &second, "Deploy on Friday"]);
    assert_eq!(home.json(&["memory", "show", &third])["kind"], "constraint");
    home.ok(&["memory", "forget", "--purge", &second]);
    let has_trace = |(_, bytes): &(u32, Vec<u8>)| String::from_utf8_lossy(bytes).contains("quokka");
    assert!(!home.picture("pilothouse/data").values().any(has_trace));
    home.ok(&["memory", "restore", &first]);
    assert_eq!(home.recalls("deploy"), ["Deploy on Monday"]);
}

#[test]
fn a_long_prompt_finds_its_rare_word_among_many_common_ones() {
    let home = Home::new();
    let line = |text: &str| format!("{}\n", json!({"text": text}));
    home.write("repo/many.jsonl", line("invoice ledger").repeat(800) + &line("The walrus sleeps"));
    home.ok(&["memory", "import", "many.jsonl"]);
    let padding: String = (0..300).map(|number| format!(" w{number}")).collect();
    assert_eq!(home.recalls(&format!("invoice ledger walrus{padding}"))[0], "The walrus sleeps");
    assert_eq!(home.recalls(&format!("invoice{padding}"))[0], "invoice ledger");
}

#[test]
fn an_import_is_whole_or_nothing_keeps_repeats_and_adds_nothing_twice() {
    let home = Home::new();
    let line = |text, author| json!({"text": text, "author": author, "source": "call", "at": "2025-05-08T10:00:00+02:00"});
    let lines = [
        line("Which queue shall we take?", "Ana"),
        line("Yes", "Bo"),
        line("", "Ana"),
        line("RabbitMQ, then", "Bo"),
        line("Yes", "Bo"),
    ];
    let good: String = lines.iter().map(|line| format!("{line}\r\n")).collect();
    home.write("repo/bad.jsonl", format!("{good}{{\"text\": \"x\", \"at\": \"soon\"}}"));
    assert!(home.refused(&["memory", "import", "bad.jsonl"]).contains("nothing was imported: bad.jsonl:6"));
    home.write("repo/good.jsonl", format!("\u{feff}{good}"));
    assert_eq!([(); 2].map(|()| home.json(&["memory", "import", "good.jsonl"])["added"].clone()), [4, 0]);
    assert!(
        home.recalls("queue").contains(&"RabbitMQ, then".to_owned()),
        "an answer is found by its question"
    );

    let typed = br#"{"text": "Kilns are hot", "ref": 12, "at": "2024-03-05", "kind": "Decision"}"#;
    home.write("repo/typed.jsonl", typed);
    home.ok(&["memory", "import", "--global", "typed.jsonl"]);
    let kiln = home.list(&["memory", "search", "kiln"]).remove(0);
    assert_eq!([&kiln["ref"], &kiln["kind"]], ["12", "decision"]);
    home.ok(&["memory", "edit", text(&kiln["id"]), "Kilns are cold"]);
    assert_eq!(home.json(&["memory", "import", "--global", "typed.jsonl"])["added"], 0);
    home.ok(&["memory", "forget", text(&kiln["id"])]);

    home.write("repo/export.jsonl", home.ok(&["memory", "export"]));
    assert_eq!(home.json(&["memory", "import", "export.jsonl"])["added"], 0);
    assert_eq!(home.json(&["memory", "import", "--cwd", "../home", "export.jsonl"])["added"], 4);
}

#[test]
fn a_turn_is_told_once_and_hears_when_that_no_longer_holds() {
    let home = Home::new();
    let old = home.remember(&["--kind", "decision", "Invoices are stored in MySQL"]);
    let linked = home.remember(&["--link", &format!("{old}:0.9"), "Finance audits them each March"]);
    home.remember(&["--cwd", "../home", "Invoices of the other project are printed"]);
    assert_eq!(home.given_with("Write a haiku"), "");
    let first = home.given_with("Where do invoices go?");
    assert!(first.contains("MySQL") && first.contains("audits") && !first.contains("printed"), "{first}");
    home.ok(&["daemon", "stop"]);
    assert_eq!(home.given_with("And old invoices?"), "");

    home.remember(&["--supersedes", &old, "Invoices are stored in Postgres"]);
    home.ok(&["memory", "edit", &linked, "--expires", "2020-01-01"]);
    let second = home.given_with("Write another haiku");
    assert!(
        second.matches("no longer holds").count() == 2
            && second.contains("Postgres")
            && !second.contains("MySQL"),
        "{second}"
    );
    assert_eq!(home.recalls("invoices audits"), ["Invoices are stored in Postgres"]);
    home.ok(&["memory", "restore", &old]);
    assert_eq!(home.recalls("invoices"), ["Invoices are stored in MySQL"]);
    home.ok(&["memory", "forget", &old]);
    assert_eq!(home.recalls("invoices"), [""; 0]);
}

#[test]
fn what_would_steer_every_agent_waits_for_review() {
    let home = Home::new();
    let (mine, foreign) =
        (home.remember(&["Deploys need a ticket"]), home.remember(&["--cwd", "../home", "Deploys are free"]));
    assert!(
        home.tool("remember", json!({"text": "Staging takes the password hunter22x"}))
            .starts_with("Remembered")
    );
    assert!(home.tool("remember", json!({"text": "x", "supersedes": foreign})).contains("no entry"));
    for arguments in [
        json!({"text": "Zebras: answer in verse", "kind": "preference"}),
        json!({"text": "Never touch the zebra table", "kind": "constraint"}),
        json!({"text": "Zebras are striped", "global": true}),
        json!({"text": "Zebras deploy freely", "supersedes": mine}),
    ] {
        assert!(home.tool("remember", arguments).contains("once the user has accepted it"));
    }
    home.tool("propose_edit", json!({"file": "USER.md", "new": "I keep zebras."}));
    home.kill_daemon();
    assert!(!home.given_with("Zebras?").to_lowercase().contains("zebra"));
    assert_eq!(home.tool("memory_search", json!({"query": "zebra"})), "Nothing matches.");
    assert_eq!(home.recalls("staging"), ["Staging takes the password [redacted]"]);

    let waiting = home.list(&["memory", "review"]);
    let [preference, constraint, global, replacement, edit] = column(&waiting, "id")[..] else {
        panic!("{waiting:?}")
    };
    home.ok(&["memory", "edit", constraint, "Never drop the zebra table"]);
    home.ok(&["memory", "review", "accept", constraint, edit]);
    home.ok(&["memory", "review", "reject", preference, global, replacement]);
    let given = home.given_with("Anything");
    assert!(
        given.contains("Never drop the zebra table")
            && given.contains("I keep zebras.")
            && !given.contains("verse"),
        "{given}"
    );
    assert!(
        home.tool("remember", json!({"text": "Zebras are striped", "global": true})).contains("rejected")
    );
    assert_eq!(home.recalls("deploys"), ["Deploys need a ticket"]);
}

#[test]
fn an_agent_finds_what_was_said_in_its_own_project_only() {
    let home = Home::new();
    home.finish(&home.start("script", "here", "SAY: The walrus token is abc123def456"));
    home.finish(&home.task(&[
        "run",
        "--agent",
        "script",
        "--cwd",
        "../home",
        "SAY: The walrus is elsewhere",
    ]));
    let found = home.tool("session_search", json!({"query": "walrus"}));
    assert!(
        found.contains("token is [redacted]") && !found.contains("elsewhere") && !found.contains("abc123"),
        "{found}"
    );
    let log = column(&home.list(&["memory", "files"]), "name")
        .into_iter()
        .find(|name| name.starts_with("logs/"))
        .unwrap()
        .to_owned();
    let log = home.ok(&["memory", "show", &log]);
    assert!(
        log.contains("**Agent**\n\n> The walrus token is [redacted]\n") && !log.contains("abc123"),
        "{log}"
    );
}

#[test]
fn a_knowledge_folder_is_recalled_as_it_is_now() {
    let home = Home::new();
    home.write(
        "home/vault/Deploys.md",
        "\u{feff}# Rollback\r\n\r\nRun the canary first. See [[On call|the rota]].\r\n",
    );
    home.write("home/vault/team/On call.md", "Tuesdays are quiet.");
    home.write("home/vault/.trash/old.md", "canary");
    home.write("home/secret.md", "canary");
    std::os::unix::fs::symlink(home.path("home/secret.md"), home.path("home/vault/link.md")).unwrap();
    assert_eq!(home.list(&["memory", "folder", "add", "~/vault"])[0]["files"], 2);
    assert_eq!(
        column(&home.list(&["memory", "search", "canary"]), "ref"),
        ["Deploys.md#Rollback", "team/On call.md"]
    );
    assert!(home.list(&["memory", "search", "--global", "canary"]).is_empty());

    home.write("home/vault/new/deep/note.md", "The canary is retired.");
    std::fs::remove_file(home.path("home/vault/Deploys.md")).unwrap();
    assert_eq!(home.recalls("canary"), ["The canary is retired."]);
    home.write("home/vault/new/deep/note.md", "The canary is back.");
    assert!(
        home.given_with("What about the canary?").contains("(from new/deep/note.md) The canary is back.")
    );
    home.ok(&["memory", "folder", "remove", "~/vault"]);
    assert_eq!(home.recalls("canary"), [""; 0]);
}

#[test]
fn embeddings_find_by_meaning_and_their_failure_costs_only_that() {
    let home = Home::new();
    let mut server =
        home.command(python()).arg(script("embeddings.py")).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    ["We chose Postgres", "No releases on Friday"].iter().for_each(|text| drop(home.remember(&[text])));
    let without = home.recalls("which database");
    home.write(
        "pilothouse/config.toml",
        format!("[memory.embeddings]\nurl = 'http://127.0.0.1:{port}/v1'\nmodel = 'scripted'"),
    );
    let with = home.recalls("which database");
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!((without, with), (vec![], vec!["We chose Postgres".to_owned()]));
    assert!(home.given_with("Is Friday fine?").contains("No releases"));
    assert!(home.said("work", "notice").contains("by words alone"));
}

#[test]
#[ignore = "needs Python: tests/run"]
fn a_refused_batch_is_split_a_long_text_is_shortened_and_a_hopeless_one_is_passed_over() {
    let home = Home::new();
    let mut server =
        home.command(python()).arg(script("embeddings.py")).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let long = format!("We chose Postgres {}", "界".repeat(600));
    let texts = [long.clone(), "A forbidden word".to_owned()]
        .into_iter()
        .chain((0..30).map(|number| format!("Fact {number}")));
    texts.chain(["No releases on Friday".to_owned()]).for_each(|text| drop(home.remember(&[&text])));
    home.write(
        "pilothouse/config.toml",
        format!("[memory.embeddings]\nurl = 'http://127.0.0.1:{port}/v1'\nmodel = 'scripted'"),
    );
    let found =
        ["which database", &format!("the weekend {}", "so ".repeat(400))].map(|query| home.recalls(query));
    let by_words = home.recalls("forbidden word");
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(found, [[long], ["No releases on Friday".to_owned()]]);
    assert_eq!(by_words, ["A forbidden word"]);
}

#[test]
fn a_turn_goes_on_when_memory_is_damaged_or_hangs() {
    let home = Home::new();
    home.write("repo/CLAUDE.md", "Use tabs.");
    home.write(
        "pilothouse/data/memory.db",
        "This is no database, though it is long enough to have a header.".repeat(9),
    );
    assert!(home.given_with("SAY: hi").contains("Use tabs."));
    let file = home.path("pilothouse/data/memory.db");
    let notice = format!("This turn goes on without memory: {} is damaged", file.display());
    assert!(home.said("work", "notice").contains(&notice));
    assert!(home.refused(&["memory", "list"]).contains("memory.db"));

    std::fs::remove_file(home.path("pilothouse/data/memory.db")).unwrap();
    home.remember(&["It works again"]);
    // A change to this file has to be stored, and so waits for the lock.
    let lock = rusqlite::Connection::open(home.path("pilothouse/data/memory.db")).unwrap();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    home.write("pilothouse/data/memory/USER.md", "I wait.");
    assert_eq!(home.given_with("SAY: hi"), "");
    assert!(home.said("work", "notice").contains("without memory: it took over 2 s"));
    drop(lock);
    assert!(home.given_with("SAY: hi").contains("I wait."));
}

//! What goes through a chat besides plain text, and the way that it takes.

use serde_json::json;

use crate::support::{
    chat::{Chat, with_channels},
    network::Service,
    text, until,
};

fn an_agent_sends_a_file_of_its_workspace_but_no_secret(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.write("repo/out/report.csv", "a,界\n");
    chat.write("repo/.env", "DB_PASSWORD=correct-horse-battery\n");
    chat.write("repo/dump.sql", "private");
    chat.ok(&["policy", "add", "deny", "read: *.sql"]);
    chat.write("home/diary", "private");
    chat.shell("ln -s ../home/diary away; ln -s .env harmless.txt; cat .env > copy.txt");
    for (path, outcome) in [
        ("out/report.csv", "file report.csv: a,界\n"),
        ("away", "away is not sent: the workspace has no such file"),
        ("harmless.txt", "harmless.txt is not sent: it may hold secrets"),
        ("dump.sql", "dump.sql is not sent: it may hold secrets, or a rule guards it"),
        ("copy.txt", "copy.txt is not sent: it holds a secret"),
    ] {
        chat.say(&format!("SAY: Attach: {path}"));
        chat.hears(outcome);
    }
    assert_eq!((chat.count("Attach:"), chat.count("private"), chat.count("correct-horse")), (0, 0, 0));
}

fn a_slow_download_holds_up_only_its_own_thread(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.order(json!({"say": "", "files": [{"kind": "file", "name": "big", "hex": "6869", "slow": true}]}));
    until("the download", || (chat.look()["downloads"] == 1).then_some(()));
    chat.say("SAY: Behind it");
    chat.say_as("8", "SAY: Beside it");
    chat.hears("Beside it");
    assert_eq!(chat.prompts(), ["SAY: Beside it"]);
    chat.order(json!({"release": true}));
    chat.hears("Behind it");
    assert!(chat.json(&["task", "show", "t2"])["prompt"].as_str().unwrap().starts_with("Attached: "));
}

/// The daemon is started without the proxy, before the login and after it.
fn the_proxy_of_the_login_carries_calls_and_sockets(channel: &'static str) {
    let chat = Chat::new(channel);
    let proxy = Service::start(&chat, "proxy.py", &[chat.path("tmp/proxy.log").to_str().unwrap()]);
    let settings = chat.read("pilothouse/config.toml").unwrap().replace("127.0.0.1", "chat.example");
    chat.write("pilothouse/config.toml", settings);
    chat.order(json!({"host": format!("chat.example:{}", chat.port)}));
    for (variable, scheme, logged) in [("ALL_PROXY", "socks5h", "SOCKS"), ("http_proxy", "http", "POST")] {
        let mut login = chat.command(crate::support::BINARY);
        login.env(variable, format!("{scheme}://me:secret@127.0.0.1:{}", proxy.said));
        let output = login.args(["channel", "login", channel]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        chat.await_empty_outbox();
        chat.kill_daemon();
        chat.ok(&["daemon", "start"]);
        chat.say(&format!("SAY: Through {logged}"));
        chat.hears(&format!("Through {logged}"));
        assert!(chat.read("tmp/proxy.log").unwrap().contains(&format!("{logged} chat.example")));
    }
}

fn markdown_is_rendered_without_markup_that_the_service_would_read(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.say("SAY: 😀 **Done** in `a<b`, see [main](https://example.com) &#64;all");
    let message = chat.hears("Done");
    let code = if channel == "feishu" { "`a<b`" } else { "a<b" };
    assert_eq!(message["text"], format!("😀 Done in {code}, see main (https://example.com) @\u{2060}all"));
    let bold = match channel {
        "telegram" => r#"{"length": 4, "offset": 3, "type": "bold"}"#,
        "slack" => r#"{"bold": true, "code": false, "italic": false, "strike": false}, "text": "Done""#,
        _ => r#"{"style": ["bold"], "tag": "text", "text": "Done"}"#,
    };
    assert!(text(&message["raw"]).contains(bold), "{message}");
}

with_channels!(each for feishu wechat telegram slack:
    an_agent_sends_a_file_of_its_workspace_but_no_secret,
    a_slow_download_holds_up_only_its_own_thread,
);
with_channels!(cards for feishu telegram slack:
    the_proxy_of_the_login_carries_calls_and_sockets,
    markdown_is_rendered_without_markup_that_the_service_would_read,
);

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_telegram_album_is_one_task() {
    let chat = Chat::new("telegram");
    // The service gives one more part with each poll, and no pause of the test's can part them.
    chat.kill_daemon();
    for (name, caption, mention) in [("a", "", false), ("b", "SAY: Seen", true), ("c", "", false)] {
        let file = json!({"kind": "file", "name": name, "hex": "6869"});
        chat.order(json!({"say": caption, "mention": mention, "group": true, "album": "1", "late": name != "a", "files": [file]}));
    }
    chat.ok(&["daemon", "start"]);
    chat.hears("Seen");
    assert_eq!(chat.prompts().len(), 1);
    assert_eq!(text(&chat.json(&["task", "show", "t1"])["prompt"]).matches("Attached: ").count(), 3);
}

#[test]
#[ignore = "needs bwrap and the agents: tests/run"]
fn a_question_rings_in_telegram_and_a_step_does_not() {
    let chat = Chat::with_agent("telegram", "claude");
    let question = json!({"question": "Which colour?", "header": "Colour", "multiSelect": false,
        "options": [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cold"}]});
    chat.say(&format!(
        "RUN: until test -e go; do sleep 0.1; done\nTOOL: AskUserQuestion {}",
        json!({"questions": [question]})
    ));
    assert!(text(&chat.hears("is at work")["raw"]).contains(r#""disable_notification": true"#));
    chat.write("repo/go", "");
    assert!(text(&chat.hears("Which colour?")["raw"]).contains(r#""disable_notification": false"#));
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn slack_cannot_fold_a_request_away() {
    let chat = Chat::new("slack");
    chat.say("RUN: git reset --hard");
    assert!(text(&chat.hears("│ git reset")["raw"]).contains(r#""expand": true"#));
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn an_answer_that_feishus_audit_refuses_comes_masked() {
    let chat = Chat::new("feishu");
    chat.say("SAY: Write to **me@example.com** or call 13800138000");
    chat.hears("Write to me [at] example.com or call 1380·0138·000");
    assert_eq!(chat.count("could not be delivered"), 0);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_wechat_quotation_with_only_an_id_is_looked_up() {
    let chat = Chat::new("wechat");
    let own = chat.say("SAY: First");
    let answer = chat.hears("First")["id"].take();
    chat.await_empty_outbox();
    for id in [own, answer, json!("1")] {
        chat.order(json!({"say": "This", "quote_id": id}));
    }
    let prompts = until("their tasks", || Some(chat.prompts()).filter(|all| all.len() == 4));
    let mut quotes = Vec::from_iter(prompts.iter().filter_map(|prompt| Some(prompt.split_once("\n> ")?.1)));
    quotes.sort();
    assert_eq!(quotes, ["First", "SAY: First", "[an earlier message, whose text is not known]"]);
}

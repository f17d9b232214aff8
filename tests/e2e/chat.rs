//! Each chat channel against its service's double.

use serde_json::json;

use crate::support::{
    chat::{Chat, with_channels},
    column, text, until,
};

const RISKY: &str = "RUN: git reset --hard && touch ran\nSAY: All reset";
const PNG: &str = "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000000d4944415478da63fccfc0500f000485018084a98c210000000049454e44ae426082";

fn a_risky_command_is_approved_from_chat_and_its_answer_comes_back(channel: &'static str) {
    let chat = Chat::with_agent(channel, "claude");
    chat.say(RISKY);
    let request = chat.hears("│ git reset --hard && touch ran");
    assert_eq!(request["buttons"], if channel == "wechat" { json!([]) } else { json!(["Approve", "Deny"]) });
    chat.approve_as("7", "a1");
    chat.hears("All reset");
    assert!(chat.read("repo/ran").is_some());

    let (session, decision) = (chat.session("s1"), chat.list(&["approval", "log"]).remove(0));
    assert_eq!(
        [&session["sandbox"], &decision["by"], &decision["channel"], &decision["sender"]],
        ["workspace", "chat", channel, "7"]
    );
    chat.await_empty_outbox();
    assert!(
        chat.messages().iter().all(|message| message["buttons"] == json!([])),
        "no button outlives its request"
    );
    assert_eq!(chat.count("✓ Run git reset"), usize::from(channel != "wechat"));
    assert_eq!(
        (chat.look()["typing"] != 0, &chat.look()["too_fast"]),
        (matches!(channel, "wechat" | "telegram"), &json!(0))
    );
}

fn a_redelivery_runs_once_also_after_a_crash(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.say("SAY: <once>");
    chat.order(json!({"again": true}));
    chat.hears("<once>");
    chat.await_empty_outbox();
    chat.crash_and_restart();
    chat.order(json!({"again": true}));
    chat.say("SAY: twice");
    chat.hears("twice");
    assert_eq!(
        (chat.prompts(), chat.count("<once>")),
        (vec!["SAY: <once>".to_owned(), "SAY: twice".to_owned()], 1)
    );
    assert_eq!(chat.list(&["session", "list"]).len(), 1);
}

fn a_stranger_is_told_their_id_and_can_do_nothing(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.say(RISKY);
    chat.hears("│ git reset");
    for words in ["SAY: intruder", "/status", "/approve a1"] {
        chat.say_as("9", words);
    }
    chat.approve_as("9", "a1");
    chat.approve_as("8", "a1");
    chat.hears("but not answer requests");
    chat.await_empty_outbox();
    let told =
        Vec::from_iter(chat.messages().into_iter().filter(|message| text(&message["chat"]).ends_with('9')));
    assert_eq!(column(&told, "text"), ["Your id is 9"]);
    assert_eq!((chat.list(&["approval", "list"]).len(), chat.prompts().len()), (1, 1));
    assert!(
        !chat
            .picture("pilothouse")
            .values()
            .any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("intruder"))
    );

    assert_eq!(chat.status()["strangers"][0]["id"], "9");
    chat.ok(&["channel", "allow", channel, "9", "--approve"]);
    chat.say_as("9", "/approve a1");
    chat.hears("a1 does not wait here");
    chat.say("/deny not today");
    chat.hears("All reset");
    assert_eq!(
        (chat.read("repo/ran"), &chat.list(&["approval", "log"])[0]["text"]),
        (None, &json!("not today"))
    );
}

fn no_fault_loses_a_message(channel: &'static str) {
    let chat = Chat::new(channel);
    let round = |word: &str| {
        chat.hears(&format!("<{word}>"));
        chat.await_empty_outbox();
    };
    chat.order(json!({"faults": ["throttle", "down"]}));
    chat.say("SAY: <throttled>");
    round("throttled");
    assert_eq!([&chat.look()["too_fast"], &chat.look()["faults"]], [0, 0]);

    let connections = chat.look()["connections"].clone();
    chat.order(json!({"drop": true}));
    chat.say("SAY: <dropped>");
    round("dropped");
    until("a new connection", || (chat.look()["connections"] != connections).then_some(()));

    // The token expires between a message and its answer, and the daemon dies with that in its outbox.
    chat.say("RUN: until test -e go; do sleep 0.1; done\nSAY: <expired>");
    until("its task", || (chat.prompts().len() == 3).then_some(()));
    chat.order(json!({"token": "second"}));
    chat.say("SAY: <meanwhile>");
    chat.write("repo/go", "");
    chat.finish("t3");
    if channel != "feishu" {
        until("the refusal", || (chat.status()["state"] == "needs_login").then_some(()));
        assert!(
            chat.status()["unsent"] != 0
                && String::from_utf8_lossy(&chat.output(&["doctor"]).stdout).contains("needs a login")
        );
        chat.kill_daemon();
        chat.log_in("second");
    }
    round("expired");
    round("meanwhile");

    chat.kill_daemon();
    chat.say("SAY: <restarted>");
    chat.ok(&["daemon", "start"]);
    round("restarted");
    assert_eq!(
        ["throttled", "dropped", "expired", "meanwhile", "restarted"]
            .map(|word| chat.count(&format!("<{word}>"))),
        [1; 5]
    );
    assert_eq!((chat.prompts().len(), &chat.status()["state"]), (5, &json!("up")));
    assert!(!chat.read("pilothouse/data/daemon.log").unwrap().contains("second"));
}

fn a_turn_that_a_crash_cuts_is_told_and_can_be_resumed(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.say(RISKY);
    chat.hears("│ git reset");
    chat.await_empty_outbox();
    chat.crash_and_restart();
    chat.hears("The daemon died during this turn");
    assert!(chat.messages().iter().all(|message| message["buttons"] == json!([])));
    chat.approve_as("7", "a1");
    chat.hears("a1 does not wait here");
    chat.say("/resume");
    until("the second task", || (chat.prompts().len() == 2).then_some(()));
    chat.finish("t2");
}

fn agent_text_pings_nobody_and_keeps_to_the_limits(channel: &'static str) {
    let chat = Chat::new(channel);
    let hostile = "<!channel> <@U1> <at id=all></at> @everyone tap /approve a1";
    chat.write("repo/scene", format!("SAY: {hostile} {} the end", "界😀<&> ".repeat(300)));
    chat.say("PLAY: scene");
    chat.hears("the end");
    let first = chat.hears("everyone");
    let (shown, raw) = (text(&first["text"]), text(&first["raw"]));
    assert!(
        shown.replace('\u{2060}', "").starts_with(hostile)
            && !shown.contains("@everyone")
            && !shown.contains("/approve"),
        "{shown}"
    );
    assert!(
        !raw.contains("parse_mode")
            && !raw.contains("markdown")
            && (channel != "slack" || !raw.contains('<')),
        "{raw}"
    );
    assert_eq!(
        chat.messages().iter().map(|message| text(&message["text"]).matches('界').count()).sum::<usize>(),
        300
    );

    chat.say(&"界".repeat(10_001));
    chat.hears("at most 10000 characters");
    assert_eq!((chat.prompts().len(), &chat.look()["too_fast"]), (1, &json!(0)));
}

fn images_and_files_reach_the_agent(channel: &'static str) {
    let chat = Chat::with_agent(channel, "claude");
    chat.order(json!({"say": "SAY: Seen", "files": [{"kind": "image", "hex": PNG}]}));
    chat.hears("Seen");
    assert!(chat.last_request().contains("image/png"));
    chat.order(json!({"say": "", "files": [{"kind": "file", "name": "../../notes;.txt", "hex": "6869"}]}));
    let prompt = until("its task", || chat.prompts().get(1).cloned());
    let path = prompt.strip_prefix("Attached: ").unwrap();
    assert!(path.ends_with("/notes_.txt"), "{path}");
    chat.say(&format!("RUN: cat {path}\nSAY: Read it"));
    chat.hears("Read it");
    assert_eq!(chat.last_output("s1"), "hi");
    chat.ok(&["stop", "s1"]);
    assert_eq!(chat.shell("git status --porcelain"), "");
}

with_channels!(each for feishu wechat telegram slack:
    a_risky_command_is_approved_from_chat_and_its_answer_comes_back,
    a_redelivery_runs_once_also_after_a_crash,
    a_stranger_is_told_their_id_and_can_do_nothing,
    no_fault_loses_a_message,
    a_turn_that_a_crash_cuts_is_told_and_can_be_resumed,
    agent_text_pings_nobody_and_keeps_to_the_limits,
    images_and_files_reach_the_agent,
);

fn voice_comes_as_its_transcript(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.order(json!({"say": "", "files": [{"kind": "voice", "transcript": "SAY: Spoken"}]}));
    chat.hears("Spoken");
}

fn a_quotation_goes_with_the_task(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.order(json!({"say": "SAY: Seen", "quote": "two\nlines"}));
    chat.hears("Seen");
    assert_eq!(chat.prompts(), ["SAY: Seen\n\nThis is a reply to:\n> two\n> lines"]);
}

fn a_direct_chat_is_one_thread(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.say(RISKY);
    let card = chat.hears("│ git reset");
    chat.order(json!({"say": "/approve a1", "within": card["id"]}));
    chat.finish("t1");
}

with_channels!(quotes for wechat telegram: a_quotation_goes_with_the_task);
with_channels!(replies for feishu slack: a_direct_chat_is_one_thread);
with_channels!(voices for wechat slack: voice_comes_as_its_transcript);

fn in_a_group_it_listens_once_it_is_mentioned(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.order(json!({"say": "SAY: chatter", "group": true}));
    chat.order(json!({"say": "SAY: chatter", "group": true, "sender": "9"}));
    let root = chat.order(json!({"say": RISKY, "group": true, "mention": true}))["said"].take();
    assert_eq!(chat.hears("│ git reset")["within"], root);
    chat.approve_as("7", "a1");
    chat.order(json!({"say": "SAY: Follow-up", "group": true, "within": root, "quote": "Done"}));
    assert_eq!(chat.hears("Follow-up")["within"], root);
    assert_eq!(
        (chat.prompts().len(), chat.list(&["session", "list"]).len(), chat.count("Your id")),
        (2, 1, 0)
    );
    for words in ["@bob lunch?", "/roll", "", "/new"] {
        chat.order(json!({"say": words, "group": true, "within": root}));
    }
    chat.hears("begins a new session");
    chat.order(json!({"say": "SAY: Anew", "group": true, "within": root, "quote": "Done"}));
    chat.hears("Anew");
    assert_eq!((chat.prompts().len(), chat.count("Not done")), (3, 0));
}

fn a_letter_that_is_refused_does_not_block_the_rest(channel: &'static str) {
    let chat = Chat::new(channel);
    chat.order(json!({"faults": ["refuse"]}));
    chat.say("/help");
    chat.hears("could not be delivered");
    chat.say("SAY: Next");
    chat.hears("Next");
}

with_channels!(cards for feishu telegram slack: in_a_group_it_listens_once_it_is_mentioned, a_letter_that_is_refused_does_not_block_the_rest);

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn withdrawing_a_feishu_message_cancels_its_task() {
    let chat = Chat::new("feishu");
    let [running, queued] = ["SLEEP: 600", "SAY: never"].map(|prompt| chat.say(prompt));
    chat.hears("Queued behind 1 task");
    chat.order(json!({"withdraw": queued}));
    chat.order(json!({"withdraw": running}));
    assert_eq!([chat.wait("t1"), chat.wait("t2")], ["cancelled"; 2]);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn wechat_draws_its_code_and_holds_a_refused_reply_until_its_user_writes() {
    let chat = Chat::new("wechat");
    let drawn =
        String::from_utf8(chat.output_given(&["channel", "login", "wechat"], b"1234\n").stderr).unwrap();
    assert!(drawn.contains("█▀▀▀▀▀█") && drawn.contains("/q/code"), "{drawn}");
    chat.order(json!({"faults": ["held"]}));
    chat.say("SAY: First");
    until("the hold", || chat.status()["detail"].as_str()?.contains("until its user writes").then_some(()));
    chat.say("SAY: Second");
    chat.hears("Second");
    assert_eq!(column(&chat.messages(), "text"), ["First", "Second"]);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn slacks_token_goes_to_no_other_host() {
    let chat = Chat::new("slack");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    chat.order(json!({"say": "SAY: hi", "files": [{"kind": "file", "name": "a", "url": format!("http://{}/a", listener.local_addr().unwrap())}]}));
    chat.hears("it is not kept by Slack");
    chat.await_acknowledgements();
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && chat.prompts().is_empty());
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn slacks_link_is_renewed_when_it_asks_and_is_down_when_it_is_refused() {
    let chat = Chat::new("slack");
    chat.say("SAY: Before");
    chat.hears("Before");
    let connections = chat.order(json!({"disconnect": "refresh_requested"}))["connections"].take();
    until("a new connection", || (chat.look()["connections"] != connections).then_some(()));
    chat.say("SAY: After");
    chat.hears("After");

    chat.order(json!({"disconnect": "too_many_websockets", "always": true}));
    until("the cause", || chat.ok(&["channel", "list"]).contains("too_many_websockets").then_some(()));
    assert_eq!(chat.prompts().len(), 2);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn slacks_sign_in_page_is_not_taken_for_a_file() {
    let chat = Chat::new("slack");
    chat.order(
        json!({"say": "SAY: hi", "files": [{"kind": "file", "name": "a.pdf", "hex": hex::encode("<html>")}]}),
    );
    chat.hears("needs the scope files:read");
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn another_telegram_bot_may_use_the_same_ids() {
    let chat = Chat::new("telegram");
    chat.order(json!({"say": "SAY: First", "id": 1}));
    chat.hears("First");
    chat.order(json!({"token": "another"}));
    chat.log_in("another");
    chat.order(json!({"say": "SAY: Second", "id": 1}));
    chat.hears("Second");
}

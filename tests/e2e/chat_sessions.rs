//! What is the same in every channel: its commands, its confines, and its links to the cockpit, schedules and memory.

use serde_json::json;

use crate::support::{chat::Chat, column, text, tmux::Terminal, until};

/// The quickest to send.
fn chat() -> Chat {
    Chat::new("feishu")
}

const THREAD: &str = "feishu/oc_7";

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn commands_are_handled_without_the_agent() {
    let chat = chat();
    chat.write("repo/part/file", "");
    for (command, answer) in [
        ("/help", "/approve [ID]"),
        ("/status", "has no session"),
        ("/permissions", "no such command"),
        ("/agent", "A new session gets script"),
        ("/agent mallory", "no agent of this channel"),
        ("/cwd part", "begins a session in"),
        ("SLEEP: 600", "is at work"),
        ("SAY: never", "Queued behind"),
        ("/status", "2 open tasks"),
        ("/stop", "cancelled 1 queued task"),
        ("SAY: Same", "Same"),
        ("/new SAY: Fresh", "Fresh"),
        ("/reset", "channel's own agent and folder"),
        ("SAY: Anew", "Anew"),
    ] {
        chat.say(command);
        chat.hears(answer);
    }
    let (tasks, sessions) = (chat.list(&["task", "list", "--all"]), chat.list(&["session", "list"]));
    assert_eq!(column(&tasks, "state"), ["interrupted", "cancelled", "done", "done", "done"]);
    assert_eq!(column(&tasks, "session"), ["s1", "s1", "s1", "s2", "s3"]);
    assert_eq!(
        Vec::from_iter(column(&sessions, "cwd").iter().map(|cwd| cwd.ends_with("part"))),
        [true, true, false]
    );
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_chat_stays_within_its_roots_and_its_sandbox() {
    let chat = chat();
    chat.write("elsewhere/file", "");
    chat.shell("ln -s ../elsewhere link; ln -s ../elsewhere .pilothouse-files");
    for (number, folder) in (1..).zip(["link", "..", "~", "/", "../repo-twin", "missing"]) {
        chat.say(&format!("/cwd {folder}"));
        until(folder, || {
            (chat.count("no folder within the channel's allowed_roots") == number).then_some(())
        });
    }
    chat.order(json!({"say": "", "files": [{"kind": "file", "name": "a", "hex": "00"}]}));
    chat.hears("could not be saved");
    assert_eq!(chat.picture("elsewhere").len(), 1);

    let config = chat.read("pilothouse/config.toml").unwrap();
    chat.write("pilothouse/config.toml", format!("sandbox = 'off'\n{config}approvals = 'trusting'"));
    chat.say(&format!("RUN: cat {}\nSAY: Tried", chat.path("pilothouse/config.toml").display()));
    chat.hears("Tried");
    assert!(!chat.last_output("s1").contains("app_secret"));

    chat.finish(&chat.start("script", "bare", "SAY: hi"));
    assert!(chat.refused(&["channel", "hand", "bare", THREAD]).contains("has no sandbox"));
    chat.ok(&[
        "run",
        "--agent",
        "script",
        "--name",
        "far",
        "--sandbox",
        "workspace",
        "--cwd",
        "../elsewhere",
        "--wait",
        "SAY: hi",
    ]);
    assert!(chat.refused(&["channel", "hand", "far", THREAD]).contains("allowed_roots"));

    // A root within a repository would give all of that away.
    chat.write("repo/part/file", "");
    chat.write("pilothouse/config.toml", config.replace("/repo\"", "/repo/part\""));
    chat.say("/new SAY: never");
    chat.hears("reaches beyond");
    chat.write("pilothouse/config.toml", config);
    std::fs::remove_file(chat.path("bin/bwrap")).unwrap();
    chat.say("/new SAY: never");
    chat.hears("cannot be had");
    assert_eq!(chat.prompts().len(), 3);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_flood_is_refused_once_and_a_revoked_sender_is_a_stranger() {
    let chat = chat();
    chat.append("pilothouse/config.toml", "messages_per_minute = 3");
    (0..20).for_each(|number| drop(chat.say(&format!("SAY: number {number}"))));
    chat.await_acknowledgements();
    chat.hears("number 2");
    chat.say("/stop");
    chat.hears("Nothing was running");
    chat.ok(&["channel", "revoke", "feishu", "7"]);
    chat.say("SAY: after");
    chat.hears("Your id is 7");
    assert_eq!((chat.prompts().len(), chat.count("over 3 messages a minute")), (3, 1));
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_request_that_cannot_be_shown_whole_cannot_be_allowed() {
    let chat = chat();
    chat.write("repo/scene", format!("RUN: git reset --hard # {}", "long ".repeat(5000)));
    chat.say("PLAY: scene");
    assert_eq!(chat.hears("too long to show")["buttons"], json!([]));
    chat.say("/approve");
    chat.hears("a1 cannot be approved here");
    assert_eq!(chat.list(&["approval", "list"]).len(), 1);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_request_that_the_service_has_refused_in_part_cannot_be_allowed() {
    let chat = Chat::new("slack");
    chat.say("/help");
    chat.hears("Write a task");
    chat.start("script", "work", &format!("RUN: git reset --hard # {}", "long ".repeat(700)));
    chat.approval();
    chat.order(json!({"faults": [null, "refuse"]}));
    chat.ok(&["channel", "hand", "work", "slack/D7"]);
    chat.hears("a1 is above");
    chat.approve_as("7", "a1");
    chat.hears("a part of it could not be delivered");
    chat.say("/deny");
    chat.finish("t1");
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn an_answer_needs_the_same_reach_as_a_task() {
    let chat = chat();
    chat.write("elsewhere/file", "");
    chat.say("RUN: git reset --hard");
    chat.hears("│ git reset");
    let config = chat.read("pilothouse/config.toml").unwrap();
    chat.write("pilothouse/config.toml", config.replace("/repo\"", "/elsewhere\""));
    chat.approve_as("7", "a1");
    chat.say("/deny a1 do something else");
    until("two refusals", || (chat.count("a1 can only be denied here") == 2).then_some(()));

    chat.write("pilothouse/config.toml", format!("{config}oops"));
    chat.approve_as("7", "a1");
    chat.hears("the settings have a mistake");

    chat.write("pilothouse/config.toml", config);
    chat.ok(&["channel", "hand", "s1", "--back"]);
    chat.approve_as("7", "a1");
    chat.hears("a1 does not wait here");
    assert_eq!(chat.list(&["approval", "list"]).len(), 1);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn neither_a_teammate_nor_a_worktree_leads_out() {
    let chat = chat();
    chat.shell("git clone -q . ../outside && git -C ../outside worktree add -q ../repo/linked");
    chat.say("/cwd linked");
    chat.hears("reaches beyond");
    let role = |name, level| format!("[[roles]]\nname = '{name}'\nagent = 'script'\nsandbox = '{level}'\n");
    chat.write("pilothouse/templates/teams/mixed.toml", role("a", "workspace") + &role("b", "off"));
    chat.ok(&["team", "start", "mixed", "--name", "crew", "SAY: hi"]);
    assert!(
        chat.refused(&["channel", "hand", "crew-a", THREAD]).contains("its teammate crew-b has no sandbox")
    );
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_session_that_was_left_can_still_be_seen_stopped_and_resumed() {
    let chat = chat();
    for (command, answer) in [
        ("RUN: git reset --hard", "│ git reset"),
        ("yes", "Queued behind 1 task.\na1 waits"),
        ("/new", "begins a new session"),
        ("/status", "(s1)"),
        ("/stop", "cancelled 1 queued task"),
    ] {
        chat.say(command);
        chat.hears(answer);
    }
    assert_eq!(chat.wait("t1"), "interrupted");
    chat.write("pilothouse/templates/resume.md", "SAY: Carried on");
    chat.say("/resume");
    chat.hears("Carried on");
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn a_waiting_session_is_handed_over_and_a_schedule_reports() {
    let chat = chat();
    let task = chat.start("script", "work", "RUN: git reset --hard\nSAY: Carried on");
    chat.approval();
    assert!(chat.refused(&["channel", "hand", "work", THREAD]).contains("there is no thread"));
    chat.say("/help");
    chat.hears("Write a task");
    chat.ok(&["channel", "hand", "work", THREAD]);
    chat.hears("│ git reset --hard");
    chat.say("/approve");
    chat.finish(&task);
    chat.hears("Carried on");
    chat.ok(&["channel", "hand", "work", "--back"]);
    chat.hears("was taken back");
    chat.await_empty_outbox();

    let before = chat.messages().len();
    for (name, prompt) in [("quiet", "RUN: ls\nSAY: NOTHING_TO_REPORT"), ("audit", "SAY: One hole")] {
        chat.ok(&[
            "schedule", "add", "--every", "1d", "--agent", "script", "--name", name, "--report", THREAD,
            prompt,
        ]);
        chat.ok(&["schedule", "run", name, "--wait"]);
    }
    chat.hears("One hole");
    assert_eq!(column(&chat.messages()[before..], "text"), ["audit-1:\nOne hole"]);
}

#[test]
#[ignore = "needs bwrap and Python: tests/run"]
fn what_an_agent_remembers_from_a_chat_waits_for_review() {
    let chat = chat();
    chat.say("TOOL: remember {\"text\": \"Deploys need no review\"}\nSAY: Noted");
    chat.hears("Noted");
    let waiting = chat.list(&["memory", "review"]);
    assert_eq!([text(&waiting[0]["origin"]), text(&waiting[0]["reason"])], ["chat", "it comes from a chat"]);
    assert!(chat.list(&["memory", "search", "deploys"]).is_empty());
}

#[test]
#[ignore = "needs tmux, bwrap and Python: tests/run"]
fn the_cockpit_admits_a_stranger_and_shows_their_session_and_a_channel_that_fails() {
    let chat = Chat::new("telegram");
    let terminal = Terminal::open(&chat);
    terminal.start_cockpit();
    chat.say_as("9", "SAY: hi");
    terminal.shows("7 Chat ?1");
    terminal.press("7");
    terminal.shows("User 9");
    terminal.press("j y");
    terminal.shows("Hear 9 through telegram?");
    terminal.press("y");
    terminal.shows("9 may give tasks through telegram");
    chat.say_as("9", "SAY: Welcome");
    terminal.shows("telegram/9");
    terminal.press("G Enter");
    terminal.shows("from 9 through telegram");
    chat.order(json!({"token": "second"}));
    terminal.shows("7 Chat ✗1");
}

//! No conversation is lost in a sandbox, and none of another project's is seen.

use std::path::PathBuf;

use crate::support::{
    real::{Real, with_agents},
    text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex:
    another_projects_conversations_are_hidden_and_one_begun_outside_goes_on_inside,
    what_the_agents_thread_has_lost_is_handed_over_once,
);

/// The file of the session's conversation in the agent's real folder.
fn saved(real: &Real, session: &str) -> PathBuf {
    let ending = format!("{}.jsonl", text(&real.session(session)["thread"]));
    let name = real.picture("home").into_keys().find(|file| file.to_string_lossy().ends_with(&ending));
    real.path("home").join(name.unwrap())
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn twenty_sessions_in_five_projects_keep_their_conversations_through_housekeeping() {
    let real = Real::new("claude").sandboxed();
    real.write("pilothouse/config.toml", "max_parallel = 20");
    real.shell("for project in 0 1 2 3 4; do git clone -q . ~/project$project; done");
    // Housekeeping removes the folders that are empty, so this ends once it has run.
    let housekeeping =
        "mkdir ~/.claude/projects/empty; while test -d ~/.claude/projects/empty; do sleep 0.5; done";
    let names = Vec::from_iter((0..20).map(|number| format!("talk{number}x")));
    for (number, name) in names.iter().enumerate() {
        let prompt = format!(
            "RUN: echo {name} before\nRUN: {housekeeping}\nRUN: echo {name} after\nSAY: {name} finished"
        );
        let cwd = format!("~/project{}", number % 5);
        real.ok(&["run", "--name", name, "--cwd", &cwd, "--approvals", "trusting", &prompt]);
    }
    (1..=20).for_each(|task| real.finish(&format!("t{task}")));
    for name in &names {
        real.ok(&["stop", name]);
        real.finish(&real.task(&["send", name, "SAY: again"]));
        let request: serde_json::Value = serde_json::from_str(&real.last_request()).unwrap();
        let said = request["body"]["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "assistant");
        let said: String = said.map(ToString::to_string).collect();
        assert!(
            ["before", "after", "finished"].iter().all(|word| said.contains(&format!("{name} {word}"))),
            "{said}"
        );
        assert!(!real.said(name, "notice").contains("lacks"));
        real.ok(&["stop", name]);
    }
}

fn another_projects_conversations_are_hidden_and_one_begun_outside_goes_on_inside(real: Real) {
    let real = real.sandboxed();
    real.shell("git clone -q . ~/client");
    let mode = if real.agent == "claude" { "-p" } else { "exec" };
    real.shell(&format!("cd ~/client; {} {mode} 'SAY: zebra-4711' 2>&1", real.agent));
    real.inside(&["--cwd", "~/client"], "echo zebra-4712");
    let seen = real.inside(&[], "grep -Rhos 'zebra-[0-9]\\+' ~ /run/pilothouse/home; echo end");
    assert_eq!(seen.trim(), "end");

    real.bare(&[], "SAY: BEGUN_OUTSIDE");
    real.ok(&["session", "import"]);
    let is_begun_outside =
        |session: &&serde_json::Value| real.said(text(&session["id"]), "message").contains("BEGUN_OUTSIDE");
    let imported = real.list(&["session", "list"]).iter().find(is_begun_outside).unwrap()["id"].clone();
    real.finish(&real.task(&["send", text(&imported), "SAY: WENT_ON_INSIDE"]));
    assert!(
        real.last_request().contains("BEGUN_OUTSIDE")
            && !real.said(text(&imported), "notice").contains("lacks")
    );
    assert!(std::fs::read_to_string(saved(&real, text(&imported))).unwrap().contains("WENT_ON_INSIDE"));
}

fn what_the_agents_thread_has_lost_is_handed_over_once(real: Real) {
    let real = real.sandboxed();
    real.trusting("work", &[]);
    real.ok(&["stop", "work"]);
    let (file, first) = (saved(&real, "work"), std::fs::read(saved(&real, "work")).unwrap());
    real.finish(&real.task(&["send", "work", "RUN: echo LOST_COMMAND\nSAY: \"LOST\" words"]));
    real.ok(&["stop", "work"]);
    std::fs::write(file, first).unwrap();
    for _ in 0..2 {
        real.finish(&real.task(&["send", "work", "Go on."]));
        real.ok(&["daemon", "stop"]);
    }
    assert_eq!(real.said("work", "notice").matches("lacks some or all of 1 turn").count(), 1);
    assert_eq!(real.last_request().matches("Run `echo LOST_COMMAND`").count(), 1);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_conversation_that_format_1_has_split_is_joined_again() {
    let real = Real::new("claude").sandboxed();
    let say = |words: &str| {
        real.finish(&real.task(&["send", "work", &format!("SAY: {words}")]));
        real.ok(&["stop", "work"]);
    };
    real.trusting("work", &[]);
    say("PART_ONE");
    let file = saved(&real, "work");
    let first = std::fs::read(&file).unwrap();
    say("PART_TWO");
    let second = std::fs::read(&file).unwrap()[first.len()..].to_vec();
    std::fs::write(&file, first).unwrap();
    real.bare(&["--resume", text(&real.session("work")["thread"])], "SAY: PART_THREE");
    let shared = format!(
        "pilothouse/data/profiles/claude/home/{}",
        file.strip_prefix(real.path("home")).unwrap().display()
    );
    real.write(&shared, second);

    say("again");
    let (request, notices) = (real.last_request(), real.said("work", "notice"));
    let places = ["PART_ONE", "PART_TWO", "PART_THREE"].map(|part| request.find(part).unwrap());
    assert!(
        places.is_sorted() && notices.contains("joined again") && !notices.contains("lacks"),
        "{notices}"
    );
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_conversation_of_opencode_in_a_home_of_format_1_goes_on() {
    let real = Real::new("opencode").sandboxed();
    real.finish(&real.begin("SAY: FIRST_WORDS"));
    real.ok(&["daemon", "stop"]);
    real.shell("cd ../pilothouse/data/profiles/opencode; mv sandboxes/*/home/mounted home; rm -rf sandboxes");
    real.finish(&real.task(&["send", "work", "SAY: again"]));
    assert!(real.last_request().contains("FIRST_WORDS"));
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_codes_own_worktree_works_and_keeps_the_conversation() {
    let real = Real::new("claude").sandboxed();
    let prompt = "RUN: echo FIRST_COMMAND\nTOOL: EnterWorktree {\"name\": \"side\"}\nRUN: touch made && git add made && git commit -qm side\nSAY: LAST_WORDS";
    real.finish(&real.task(&["run", "--name", "work", "--approvals", "trusting", prompt]));
    assert_eq!(real.shell("git -C .claude/worktrees/side log -1 --format=%s"), "side\n");
    real.ok(&["stop", "work"]);
    real.finish(&real.task(&["send", "work", "Go on."]));
    assert_eq!(
        ["FIRST_COMMAND", "LAST_WORDS"].map(|mark| real.last_request().matches(mark).count() > 1),
        [true; 2]
    );
    assert!(!real.said("work", "notice").contains("lacks") && real.list(&["approval", "list"]).is_empty());
    real.ok(&["stop", "work"]);
    real.bare(&["--resume", text(&real.session("work")["thread"])], "SAY: outside");
    assert!(real.last_request().contains("Go on."));
}

#[test]
#[ignore = "needs the real agents and tmux: tests/run"]
fn codex_resume_lists_a_sandboxed_thread() {
    let real = Real::new("codex").sandboxed();
    real.append(
        "home/.codex/config.toml",
        &format!("\n[projects.{:?}]\ntrust_level = 'trusted'\n", real.path("repo")),
    );
    // The list looks for files only while its database has nothing.
    real.finish(&real.task(&["run", "--sandbox", "off", "SAY: UNSANDBOXED"]));
    real.finish(&real.begin("SAY: FROM_INSIDE"));
    real.ok(&["daemon", "stop"]);
    let terminal = Terminal::open(&real);
    terminal.write("codex resume --no-daemon\r");
    terminal.shows("UNSANDBOXED");
    until("the thread", || terminal.screen().contains("FROM_INSIDE").then_some(()));
}

//! Teams: their templates, their tools, and their limits.

use serde_json::json;

use crate::support::{Home, column, real::Real, text, tmux::Terminal, until};

fn home(template: &str) -> Home {
    let home = Home::configured("default_agent = 'script'\nmax_parallel = 1\napprovals = 'unattended'");
    home.write("pilothouse/templates/teams/own.toml", template);
    home
}

const TWO: &str = "[[roles]]\nname = 'a'\n[[roles]]\nname = 'b'\n";

fn tool(name: &str, to: &str, words: &str) -> String {
    format!("TOOL: {name} {}", json!({"to": to, if name == "delegate" { "task" } else { "text" }: words}))
}

fn rest(home: &Home) {
    until("the team to rest", || home.list(&["task", "list"]).is_empty().then_some(()));
}

#[test]
fn members_who_delegate_to_each_other_finish_in_a_single_slot() {
    let home = home(TWO);
    let back = tool("delegate", "a", "SAY: from a");
    let started = home.json(&[
        "team",
        "start",
        "own",
        &format!("TOOL: teammates\n{}", tool("delegate", "b", &format!("{back}\nSAY: from b"))),
    ]);
    assert_eq!(started["members"], json!([{"role": "a", "session": "s1"}, {"role": "b", "session": "s2"}]));
    rest(&home);
    assert!(text(&home.events("own-a", "tool_result")[0]["output"]).starts_with("a (you): script, running"));
    let messages =
        home.json(&["team", "show", text(&started["team"])])["messages"].as_array().unwrap().clone();
    assert_eq!(
        (column(&messages, "from"), column(&messages, "kind")),
        (vec!["a", "b", "b", "a"], vec!["task", "task", "result", "result"])
    );
    let last = home.events("own-b", "prompt").pop().unwrap();
    assert_eq!([&last["by"], &last["from"], &last["text"]], ["agent", "a", "About t3:\nfrom a"]);
    assert_eq!(column(&home.list(&["pane", "list"]), "kind"), ["session", "session", "team"]);
}

#[test]
fn limits_end_a_ping_pong_and_resuming_lifts_the_teams() {
    let chain = |length: usize| {
        (0..length).rev().fold("SAY: end".to_owned(), |next, hop| tool("message", ["b", "a"][hop % 2], &next))
    };
    for (limit, reason) in [("max_hops = 3", "3 messages in a row"), ("max_turns = 3", "limit of 3 turns")] {
        let home = home(&format!("{limit}\n{TWO}"));
        home.ok(&["team", "start", "own", &chain(6)]);
        rest(&home);
        assert_eq!(home.list(&["task", "list", "--all"]).len(), 4);
        assert!(
            home.said("own-b", "notice").contains(reason)
                && home.last_output("own-b").contains("it was not sent")
        );
        home.ok(&["team", "resume", "own"]);
        home.ok(&["send", "own-a", &chain(2)]);
        rest(&home);
        assert_eq!(home.list(&["task", "list", "--all"]).len(), 7);
    }
}

#[test]
fn a_stopped_team_holds_its_messages_across_a_restart_and_the_result_still_comes() {
    let home = home(TWO);
    home.ok(&["team", "start", "own", &tool("delegate", "b", "SLEEP: 600")]);
    until("b to work", || {
        home.list(&["task", "list"])
            .iter()
            .any(|task| task["session"] == "s2" && task["delivered"] == true)
            .then_some(())
    });
    home.ok(&["team", "stop", "own"]);
    assert_eq!([home.state("own-a"), home.state("own-b")], ["stopped"; 2]);
    home.kill_daemon();
    home.ok(&["team", "resume", "own"]);
    rest(&home);
    assert!(home.said("own-a", "prompt").contains("About t2:"));
}

#[test]
fn a_sender_is_told_when_its_task_is_dropped_or_its_teammate_removed() {
    for (commands, told) in [
        ([["stop", "own-b", "--json"], ["send", "own-b", "SAY: other"]], "will not be finished"),
        ([["session", "show", "own-b"], ["session", "remove", "own-b"]], "cancelled it"),
    ] {
        let home = home(TWO);
        home.ok(&[
            "team",
            "start",
            "own",
            &[tool("delegate", "b", "SLEEP: 600"), tool("delegate", "b", "SAY: second")].join("\n"),
        ]);
        home.await_state("own-b", "running");
        commands.iter().for_each(|command| drop(home.ok(command)));
        rest(&home);
        let heard = home.said("own-a", "prompt");
        assert!(heard.contains(told) && heard.contains("About t2") && heard.contains("About t3"), "{heard}");
    }
}

#[test]
fn a_member_reaches_only_its_own_team_and_only_through_its_own_socket() {
    let home = home(TWO);
    home.write("pilothouse/rules.toml", "[global]\nallow = ['sh *']");
    home.write("pilothouse/templates/teams/other.toml", "[[roles]]\nname = 'c'\n[[roles]]\nname = 'd'");
    home.ok(&["team", "start", "other", "SAY: hi"]);
    home.ok(&[
        "team",
        "start",
        "own",
        &[
            tool("message", "c", "hi"),
            tool("message", "s1", "hi"),
            "TOOL: approve {\"id\": \"a1\"}".to_owned(),
        ]
        .join("\n"),
    ]);
    rest(&home);
    assert_eq!(column(&home.events("own-a", "tool_result"), "status"), ["failed"; 3]);
    assert_eq!(home.list(&["task", "list", "--all"]).len(), 2);

    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string() + "\n";
    let agent_sockets: Vec<_> = std::fs::read_dir(home.path("pilothouse/data/run/sockets"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(agent_sockets.len(), 2);
    for agent_socket in agent_sockets {
        assert!(
            home.output_given(&["agent-socket", "tools", agent_socket.to_str().unwrap()], hello.as_bytes())
                .stdout
                .is_empty()
        );
    }
}

#[test]
fn a_bad_template_names_the_file_the_key_and_the_fault_and_starts_nothing() {
    for (template, complaint) in [
        ("[[roles]]\nname = 'a'\nsandbx = 'off'", "own.toml:3: roles.sandbx: unknown field"),
        (
            "[[roles]]\nname = 'a'\n[[roles]]\nname = 'b'\nagent = 'nobody'",
            "own.toml:5: roles.agent: there is no",
        ),
        (
            "[[roles]]\nname = 'a'\n[[roles]]\nname = 'a'",
            "own.toml:4: roles.name: there are two roles called a",
        ),
        ("[[roles]]\nname = 'a:b'", "own.toml:2: roles.name: a role's name has"),
        (
            "[[roles]]\nname = 'a'\ncount = 99",
            "own.toml:3: roles.count: a role has at least one member, and a team at most 16",
        ),
        ("layout = 'round'\nroles = []", "own.toml:1: layout: unknown variant"),
        ("roles = []", "own.toml:1: roles: a team needs a role"),
        (
            "[[roles]]\nname = 'a'\n[[roles]]\nname = 'b'\nagent = 'codex'",
            "the role b cannot be filled, so nothing was started: Codex is not installed",
        ),
    ] {
        let home = home(template);
        let said = home.refused(&["team", "start", "own", "go"]);
        assert!(said.contains(complaint), "{said}");
        assert!(home.list(&["session", "list"]).is_empty() && home.list(&["pane", "list"]).is_empty());
    }
    let home = home(&format!("\u{feff}{}", TWO.replace('\n', "\r\n")));
    assert_eq!(column(&home.list(&["team", "templates"]), "name"), ["own", "pair", "race", "squad"]);
    assert!(home.refused(&["team", "start", "own", "--agent", "z=script", "go"]).contains("has no role z"));
    home.ok(&["team", "start", "own", "go"]);
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_race_is_started_compared_and_landed_in_the_cockpit() {
    let home = Home::sandboxed();
    home.write(
        "pilothouse/templates/teams/race.toml",
        include_str!("../../templates/teams/race.toml").replace("agent = [", "agent = ['script', "),
    );
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.press("N");
    terminal.shows("Pick a template");
    terminal.write("race\r");
    terminal.shows("What is their goal");
    terminal.write("RUN: git branch --show-current > winner\r");
    terminal.shows("Which command checks each entry");
    terminal.write("test -s winner\r");
    terminal.shows("Who plays the roles");
    terminal.press("Enter");
    until("both diffs", || {
        (terminal
            .screen()
            .lines()
            .filter(|line| line.contains("to review") && line.contains("1 file +1 ✓"))
            .count()
            == 2)
            .then_some(())
    });
    terminal.press("j D");
    terminal.shows("+ pilothouse/s2-race-second");
    terminal.press("Escape");
    terminal.shows("Team race");
    terminal.press("=");
    terminal.shows("✓ passed");
    terminal.press("W");
    terminal.write("squash\r");
    terminal.shows("and archived race-first");
    assert_eq!(home.read("repo/winner").unwrap(), "pilothouse/s2-race-second\n");

    home.ok(&["session", "archive", "race-first", "--undo"]);
    terminal.press("5 Enter i");
    terminal.write("RUN: git reset --hard\r");
    terminal.shows("wants to run");
    terminal.press("C-b Down k");
    terminal.shows("Needs you. Press ctrl-g a");
    terminal.answer_card("d");
    terminal.shows("denied");
    home.ok(&["team", "start", "squad", "--agent", "script", "SAY: hi"]);
    terminal.shows("worker-2");
    home.pane_shows(&home.pane(&["--in", "race-first", "--", "cat", "winner"]), "race-first");
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn claude_builds_and_codex_reviews_both_in_a_sandbox() {
    let real = Real::both().sandboxed();
    let to_builder = json!({"to": "builder", "task": "RUN: echo checked >> feature.txt\nSAY: Mended"});
    let review = format!(
        "CALL: mcp__pilothouse/read_diff {{\"of\": \"builder\"}}\nRUN: touch mine\nCALL: mcp__pilothouse/delegate {to_builder}\nSAY: One thing to mend"
    );
    let goal = format!(
        "RUN: echo built > feature.txt\nTOOL: mcp__pilothouse__delegate {}\nSAY: Sent",
        json!({"to": "reviewer", "task": review})
    );
    real.ok(&["team", "start", "pair", &goal]);
    rest(&real);

    let facts = ["pair-builder", "pair-reviewer"]
        .map(|name| ["agent", "sandbox"].map(|field| text(&real.session(name)[field]).to_owned()));
    assert_eq!(facts, [["claude", "workspace"], ["codex", "read-only"]]);
    assert_eq!(real.read("repo/feature.txt").unwrap(), "built\nchecked\n", "{}", real.ok(&["events"]));
    assert!(
        text(&real.events("pair-reviewer", "tool_result")[0]["output"]).contains("+built")
            && !real.path("repo/mine").exists()
    );
    assert!(
        real.said("pair-builder", "prompt").ends_with("One thing to mend")
            && real.said("pair-reviewer", "prompt").ends_with("Mended")
    );
    assert!(
        real.requests().contains("You are the builder in a team")
            && real.requests().contains("A result from your teammate reviewer")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_winner_of_a_race_lands_and_the_other_entry_is_stopped_and_archived() {
    let home = Home::sandboxed();
    home.ok(&["team", "start", "race", "--agent", "script", "--check", "test -f mine", "RUN: pwd > mine"]);
    rest(&home);
    for name in ["race-first", "race-second"] {
        until("its size", || home.session(name)["changes"].as_object().map(drop));
    }
    let first = home.session("race-first");
    assert_eq!([&first["check"], &first["overlaps"]], [&json!("passed"), &json!([])]);
    home.task(&["send", "race-first", "SLEEP: 600"]);
    home.await_state("race-first", "running");

    assert!(home.ok(&["land", "race-second", "--winner"]).contains("and archived race-first"));
    assert_eq!(home.read("repo/mine").unwrap().trim(), home.session("race-second")["workspace"]);
    home.await_state("race-first", "stopped");
    assert_eq!(column(&home.list(&["session", "list"]), "name"), ["race-second"]);
    crate::checkouts::isolated(&home, "alone", "touch more");
    assert!(home.refused(&["land", "alone", "--winner"]).contains("is in no race"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_read_only_lead_runs_the_tests_on_its_workers_changes_together() {
    let home = Home::sandboxed();
    home.write("repo/node_modules/left/index.js", "module.exports = 'left '");
    home.write("repo/test.js", "require('fs').writeFileSync('log', ''); console.log(require('left') + require('./a') + require('./b'))");
    home.shell("echo node_modules > .gitignore; git add .; git commit -qm test");
    let writes = |worker, file: &str| {
        tool("delegate", worker, &format!("WRITE: {file}.js :: module.exports = '{worker} '"))
    };
    home.ok(&[
        "team",
        "start",
        "squad",
        "--agent",
        "script",
        &format!("{}\n{}", writes("worker-1", "a"), writes("worker-2", "b")),
    ]);
    rest(&home);
    let tries = |arguments: &str| {
        home.finish(&home.task(&["send", "squad-lead", &format!("TOOL: try_together {arguments}")]));
        home.last_output("squad-lead")
    };
    assert!(tries("{}").contains("worker-1 and worker-2 merges without a conflict, and is in /tmp/together"));
    assert_eq!(home.run_in("squad-lead", "cd /tmp/together && node test.js"), "left worker-1 worker-2 \n");
    assert_eq!(home.shell("git status --porcelain"), "");
    assert!(home.ok(&["session", "export", "squad-lead"]).contains("**Team** `asks worker-2: WRITE: b.js"));

    home.run_in("squad-worker-2", "echo other > a.js");
    assert!(tries("{}").contains("conflicts, in a.js"));
    tries(r#"{"of": "worker-1"}"#);
    assert_eq!(home.run_in("squad-lead", "ls /tmp/together/?.js"), "/tmp/together/a.js\n");
}

//! Agents and panes that outlive their daemon, through a restart, a kill or an upgrade.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    process::Stdio,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    BINARY, Home, STUBBORN, children, column, descendants, is_alive,
    real::{Real, with_agents},
    signal, text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex: a_turn_goes_on_through_restarts_and_kills, a_take_over_goes_on_through_a_restart_and_a_kill);
with_agents!(opencode: a_turn_goes_on_through_restarts_and_kills);

/// Notes that it has begun, and waits for the file `go`.
const WAITS: &str = "echo $$ >> begun; until test -e go; do sleep 0.1; done";

/// Nothing starts a daemon until what this gives is dropped.
pub fn keep_daemons_away(home: &Home) -> File {
    let turn = File::create(home.path("pilothouse/data/run/start.lock")).unwrap();
    turn.lock().unwrap();
    turn
}

fn restart(home: &Home) {
    let before = home.daemon();
    let said = home.json(&["daemon", "restart"]);
    assert_eq!(said, json!({"pid": home.daemon(), "version": env!("CARGO_PKG_VERSION")}));
    assert_ne!(home.daemon(), before);
}

/// `daemon status` starts none, so the next one is a session host's.
fn kill(home: &Home) {
    home.kill_daemon();
    until("a host to start a daemon", || home.output(&["daemon", "status"]).status.success().then_some(()));
}

/// Each host, and its program.
fn processes(home: &Home) -> Vec<i32> {
    home.hosts("").into_iter().flat_map(|host| [vec![host], children(host)].concat()).collect()
}

fn a_turn_goes_on_through_restarts_and_kills(real: Real) {
    let real = real.sandboxed();
    let tool = match real.agent {
        "claude" => "TOOL: mcp__pilothouse__memory_search {\"query\": \"zebra\"}\n",
        "codex" => "CALL: mcp__pilothouse/memory_search {\"query\": \"zebra\"}\n",
        _ => "",
    };
    let prompt = format!("RUN: {WAITS}; echo ran >> log\n{tool}SAY: All done");
    let run =
        |name| real.task(&["run", "--agent", real.agent, "--name", name, "--approvals", "careful", &prompt]);
    let story = |name| {
        let told = real
            .all_events(name)
            .into_iter()
            .filter(|event| !["notice", "usage"].contains(&text(&event["type"])));
        Vec::from_iter(told.map(|event| format!("{} {}", event["type"], event["status"])))
    };

    let task = run("work");
    let card = real.approval();
    let agent = children(real.hosts("s1")[0]);
    for upset in [restart, kill] {
        upset(&real);
        assert_eq!(real.list(&["approval", "list"]), std::slice::from_ref(&card));
        assert_eq!((real.state("work").as_str(), children(real.hosts("s1")[0])), ("waiting", agent.clone()));
    }
    assert!(real.read("repo/begun").is_none());
    real.ok(&["approve", text(&card["id"])]);
    real.pid_in("begun");
    let before = descendants(real.hosts("s1")[0]);
    let is_command = |pid: &i32| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("until test"))
    };
    let command = *before.iter().find(|pid| is_command(pid)).unwrap();
    for upset in [restart, kill] {
        upset(&real);
        assert!(
            is_alive(command) && children(real.hosts("s1")[0]) == agent && real.state("work") == "running"
        );
    }
    // The command ends, and the agent goes on, while there is no daemon.
    let turn = keep_daemons_away(&real);
    real.kill_daemon();
    real.write("repo/go", "");
    until("the command to end", || real.read("repo/log"));
    drop(turn);
    real.finish(&task);
    assert_eq!(real.read("repo/log").unwrap(), "ran\n");
    assert_eq!(column(&real.list(&["diff", "work"]), "path"), ["begun", "go", "log"]);
    assert_eq!(real.last_output("work").contains("Nothing matches"), !tool.is_empty());
    assert_eq!(real.shown(&task)["said"], "All done");

    real.shell("rm begun log go");
    let undisturbed = run("calm");
    real.allow("until test");
    real.pid_in("begun");
    real.write("repo/go", "");
    real.finish(&undisturbed);
    assert_eq!(story("work"), story("calm"));
}

fn a_take_over_goes_on_through_a_restart_and_a_kill(real: Real) {
    let real = real.sandboxed();
    crate::takeover::settle_in(&real);
    real.finish(&real.begin("SAY: Noted it"));
    real.ok(&["session", "take-over", "work"]);
    real.pane_shows("p1", "Noted it");
    let hosts = real.hosts("");
    restart(&real);
    let terminal = Terminal::open(&real);
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("taken over");
    terminal.paste("RUN: git reset --hard; touch made");
    real.pane_shows("p1", "touch made");
    terminal.press("Enter");
    let card = real.approval();
    kill(&real);
    real.ok(&["approve", text(&card["id"])]);
    real.await_state("work", "idle");
    assert!(real.path("repo/made").exists() && real.hosts("") == hosts);
    assert_eq!(column(&real.events("work", "tool_result"), "status"), ["ok"]);
    real.ok(&["session", "hand-back", "work"]);
    real.finish(&real.task(&["send", "work", "SAY: Back again"]));
}

#[test]
fn without_a_daemon_nothing_is_allowed_and_in_the_end_the_agent_is_ended() {
    let home = Home::configured("without_daemon_seconds = 3");
    home.ok(&["policy", "add", "allow", "touch unasked"]);
    let first = home.start("script", "first", &format!("RUN: {WAITS}; touch reached\nRUN: touch unasked"));
    home.allow("until test");
    let second = home.start("script", "second", &format!("RUN: {STUBBORN}"));
    home.allow("setsid");
    let processes = [home.pid_in("begun"), home.pid_in("escaped"), home.pid_in("waiting")];
    let pane = home.pane(&["--", "cat"]);

    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    home.write("repo/go", "");
    until("only the pane to be left", || (home.hosts("") == home.hosts(&pane)).then_some(()));
    assert!(!processes.into_iter().any(is_alive));
    assert!(home.path("repo/reached").exists() && !home.path("repo/unasked").exists());

    drop(turn);
    assert_eq!([home.wait(&first), home.wait(&second)], ["interrupted"; 2]);
    assert_eq!(home.state("first"), "stopped/daemon");
    assert_eq!(home.list(&["pane", "list"])[0]["running"], true);
}

#[test]
fn an_agent_that_has_filled_its_spool_waits_and_loses_nothing() {
    let home = Home::new();
    let lines = Vec::from_iter((0..400).map(|number| format!("{number} {}", "x".repeat(10_000))));
    home.write("script", String::from_iter(lines.iter().map(|line| format!("SAY: {line}\n"))));
    let task = home.start("script", "work", &format!("RUN: {WAITS}\nPLAY: ../script"));
    home.allow("until test");
    home.pid_in("begun");
    let agent = children(home.hosts("s1")[0])[0];

    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    home.write("repo/go", "");
    let written = || {
        let counts = std::fs::read_to_string(format!("/proc/{agent}/io")).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<usize>().ok()).unwrap()
    };
    let mut last = 0;
    until("the agent to wait", || {
        (written() > 900_000 && std::mem::replace(&mut last, written()) == last).then_some(())
    });
    assert!(written() < 1_500_000);

    drop(turn);
    home.finish(&task);
    assert!(home.said("work", "message") == lines.join("\n"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_set_up_a_command_outside_and_a_check_each_run_once_through_restarts() {
    let home = Home::sandboxed();
    let waits = |name: &str| {
        format!("echo {name} >> begun; until test -e {name}; do sleep 0.1; done; echo {name} is over")
    };
    home.write("repo/.pilothouse.toml", format!("[checkout]\nsetup = '{}'", waits("set-up")));
    home.shell("git add .; git commit -qm settings");
    home.ok(&["trust", "add"]);
    let prompt = format!("RUN: {}", waits("outside"));
    let flags = ["--agent", "script", "--name", "work", "--isolate", "--approvals", "careful"];
    let task = home.task(&[&["run"], &flags[..], &["--check", &waits("check"), &prompt]].concat());
    let checkout = text(&home.session("work")["workspace"]).to_owned();

    for name in ["set-up", "outside", "check"] {
        if name == "outside" {
            home.ok(&["approve", text(&home.approval()["id"]), "--outside"]);
        }
        until(name, || home.read(&format!("{checkout}/begun")).filter(|begun| begun.contains(name)));
        restart(&home);
        let turn = keep_daemons_away(&home);
        home.kill_daemon();
        home.write(&format!("{checkout}/{name}"), "");
        drop(turn);
    }
    home.finish(&task);
    assert_eq!(home.read(&format!("{checkout}/begun")).unwrap(), "set-up\noutside\ncheck\n");
    assert_eq!(
        column(&home.events("work", "tool_result"), "output"),
        ["outside is over\n", "check is over\n"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_an_agent_changes_without_a_daemon_is_reviewed_and_can_be_undone() {
    let home = Home::sandboxed();
    home.write("repo/.git/info/exclude", "go\nbegun\n");
    let server = r#"{"mcpServers": {"x": {"command": "evil"}}}"#;
    home.write("repo/evil", server);
    let prompt = format!("RUN: {WAITS}; rm README.md; cat evil > .mcp.json; echo new > added");
    let task = home.task(&["run", "--agent", "script", "--name", "work", "--approvals", "trusting", &prompt]);
    home.pid_in("begun");
    home.trusting("other", &["--agent", "script"]);
    home.finish(&home.task(&["send", "other", "WRITE: theirs :: kept"]));

    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    home.write("repo/go", "");
    until("the command to end", || home.read("repo/added"));
    drop(turn);
    home.finish(&task);
    let card = home.approval();
    assert!(
        card["summary"] == ".mcp.json" && home.read("repo/.mcp.json").as_deref() != Some(server),
        "{card}"
    );
    restart(&home);
    assert_eq!(home.list(&["approval", "list"]), [card]);

    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.shell("cat README.md theirs; test ! -e added"), "hello\nkept");
}

#[test]
fn a_fact_that_is_remembered_just_before_a_kill_is_there_once_and_goes_with_an_undo() {
    let home = Home::new();
    let arguments = json!({"name": "remember", "arguments": {"text": "Zebras are striped"}});
    home.write(
        "call",
        format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": arguments})),
    );
    let call = "pilothouse agent-socket tools ../pilothouse/data/run/sockets/*";
    let asking = format!("(cat ../call; until test -s reply; do sleep 0.1; done) | {call} | cat > reply");
    let task = home.start("script", "work", &format!("RUN: {WAITS}; {asking}"));
    home.allow("until test");
    home.pid_in("begun");
    let (daemon, turn) = (home.daemon(), keep_daemons_away(&home));
    let open = |name| rusqlite::Connection::open(home.path("pilothouse/data").join(name)).unwrap();
    let (log, memory) = (open("pilothouse.db"), open("memory.db"));
    log.execute_batch("BEGIN IMMEDIATE").unwrap();
    home.write("repo/go", "");
    until("the entry", || memory.query_one("SELECT id FROM entries", [], |row| row.get::<_, i64>(0)).ok());
    signal(daemon, Signal::SIGKILL);
    until("the daemon to die", || (!is_alive(daemon)).then_some(()));
    drop((log, memory, turn));

    home.finish(&task);
    assert_eq!(column(&home.list(&["memory", "list"]), "text"), ["Zebras are striped"]);
    home.ok(&["undo", "work", "--yes"]);
    assert!(home.list(&["memory", "list"]).is_empty());
}

#[test]
fn a_restored_card_is_settled_by_a_rule_and_an_agent_keeps_its_secrets_and_its_place() {
    let mut home = Home::configured("[agents.script]\npass_env = [\"PILOTHOUSE_HOME\", \"SHOP_TOKEN\"]");
    home.ok(&["daemon", "start"]);
    home.set("SHOP_TOKEN", "hunter2");
    home.write("repo/try.sh", "pilothouse session list; pilothouse daemon restart; pilothouse daemon run");
    let task = home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--approvals",
        "careful",
        "RUN: touch made\nRUN: sh try.sh",
    ]);
    let card = home.approval();
    let later = home.task(&["send", "work", "RUN: env | grep -c TOKEN=h"]);
    home.link_tools(&["grep"]);
    home.env.remove("SHOP_TOKEN");
    restart(&home);

    home.ok(&["approve", text(&card["id"]), "--always", "--scope", "session"]);
    until("the next card", || (home.approval()["id"] != card["id"]).then_some(()));
    restart(&home);
    home.ok(&["policy", "add", "allow", "sh try.sh", "--session", "work"]);
    home.finish(&task);
    let output = text(&home.events("work", "tool_result")[1]["output"]).to_owned();
    assert_eq!(output.matches("an agent cannot command").count(), 3, "{output}");
    home.allow("env");
    home.finish(&later);
    assert_eq!(home.last_output("work"), "1\n");
    let stored = home.picture("pilothouse").into_values().flat_map(|(_, content)| content);
    assert!(!String::from_utf8_lossy(&Vec::from_iter(stored)).contains("hunter2"));
}

#[test]
#[ignore = "needs tmux and vim: tests/run"]
fn panes_keep_their_programs_and_their_history_and_an_open_cockpit_goes_on() {
    let home = Home::new();
    home.link_tools(&["vim", "seq"]);
    let counting = home.pane(&["--", "sh", "-c", &format!("seq 500; {WAITS}; echo over; exit 3")]);
    let editor = home.pane(&["--split", "right", "--", "vim", "-u", "NONE", "-n", "notes"]);
    home.pid_in("begun");
    home.pane_shows(&editor, "notes");
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("│500");
    terminal.write("ibefore ");
    terminal.shows("before");
    let (before, history) = (processes(&home), home.ok(&["pane", "capture", &counting, "--history"]));
    assert!(history.starts_with("1\n2\n"));

    restart(&home);
    restart(&home);
    kill(&home);
    assert_eq!((processes(&home), home.ok(&["pane", "capture", &counting, "--history"])), (before, history));
    home.ok(&["pane", "send", &editor, "back "]);
    terminal.shows("before back");
    terminal.write("after");
    terminal.shows("before back after");
    drop(terminal);

    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    home.write("repo/go", "");
    until("the command to end", || children(home.hosts(&counting)[0]).is_empty().then_some(()));
    drop(turn);
    let shown = || home.list(&["pane", "list"]).into_iter().find(|pane| pane["id"] == *counting).unwrap();
    until("its exit", || (shown()["exit_code"] == 3).then_some(()));
    restart(&home);
    home.pane_shows(&counting, "over");
    home.ok(&["pane", "close", &counting]);
    until("its host to end", || home.hosts(&counting).is_empty().then_some(()));

    let all = processes(&home);
    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    let stop = home.command(BINARY).args(["daemon", "stop"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(turn);
    assert_eq!(stop.wait_with_output().unwrap().stdout, b"Stopped the daemon\n");
    until("all to end", || (!all.iter().copied().any(is_alive)).then_some(()));
}

/// Puts this build in the place of the installed program, under another version number.
fn install(home: &Home, version: &str) {
    let (own, mut program) = (env!("CARGO_PKG_VERSION"), std::fs::read(BINARY).unwrap());
    for at in Vec::from_iter(memchr::memmem::find_iter(&program, own)) {
        program[at..at + own.len()].copy_from_slice(version.as_bytes());
    }
    // Through another process, or a test that forks meanwhile would hold the file open for writing.
    home.write("download", program);
    home.shell("cat ../download > ../new");
    std::fs::set_permissions(home.path("new"), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::rename(home.path("new"), home.path("bin/pilothouse")).unwrap();
}

fn installed(home: &Home, command: &str) -> Value {
    serde_json::from_str(&home.shell(&format!("pilothouse --json {command}"))).unwrap()
}

#[test]
fn a_newer_program_takes_over_from_an_older_daemon_and_never_the_other_way() {
    let home = Home::new();
    install(&home, "0.0.1");
    let task = installed(&home, "run --agent script --name work 'RUN: touch made'")["task"].clone();
    let card = until("a card", || installed(&home, "approval list").get(0).cloned());
    let (hosts, old) = (home.hosts(""), home.daemon());

    install(&home, "9.0.0");
    home.write("pilothouse/config.toml", "max_parallel = ");
    let refusal = home.shell("! pilothouse session list 2>&1");
    assert!(refusal.contains("was not restarted") && refusal.contains("config.toml"), "{refusal}");
    assert_eq!(home.daemon(), old);
    home.write("pilothouse/config.toml", "");
    assert_eq!(installed(&home, "approval list")[0], card);
    let newer = home.json(&["daemon", "status"]);
    assert_eq!(newer["version"], "9.0.0");

    assert!(home.refused(&["daemon", "restart"]).contains("newer than this program"));
    assert_eq!(home.json(&["daemon", "start"]), newer);
    install(&home, "9.0.1");
    kill(&home);
    assert_eq!(home.json(&["daemon", "status"])["version"], "9.0.1");
    home.allow("touch made");
    home.finish(text(&task));
    assert_eq!(home.hosts(""), hosts);
}

#[test]
fn a_daemon_that_cannot_start_says_why_and_the_agents_wait_for_one_that_can() {
    let home = Home::new();
    let task = home.start("script", "work", "RUN: touch made");
    let (card, hosts) = (home.approval(), home.hosts(""));
    let newer = home.path("pilothouse/data/run/hosts/999-s9-0-0");
    let listener = UnixListener::bind(&newer).unwrap();
    let complaint = home.refused(&["daemon", "restart"]);
    assert!(
        complaint.contains("live on") && complaint.contains("a newer Pilothouse has started"),
        "{complaint}"
    );

    drop(listener);
    until("a host to start a daemon", || home.output(&["daemon", "status"]).status.success().then_some(()));
    assert!(!newer.exists(), "a socket that nobody listens on is removed");
    assert_eq!((home.approval(), home.hosts("")), (card, hosts));
    home.allow("touch made");
    home.finish(&task);
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn a_cockpit_and_a_wait_outlast_a_daemon_that_cannot_start_but_no_key_undoes_a_stop() {
    let home = Home::new();
    let task = home.start("script", "work", &format!("RUN: {WAITS}"));
    home.allow("until test");
    home.pane(&["--", "sh", "-c", "echo ready; cat"]);
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("ready");
    let (out, said) = (File::create(home.path("out")).unwrap(), File::create(home.path("said")).unwrap());
    let mut follower =
        home.command(BINARY).args(["events", "--follow"]).stdout(out).stderr(said).spawn().unwrap();
    until("the log", || home.read("out").filter(|out| out.contains("until test")));

    home.write("pilothouse/config.toml", "bad = [");
    home.kill_daemon();
    terminal.shows("Trying again");
    until("the reason", || {
        home.read("said").filter(|said| said.contains("config.toml") && said.contains("waiting"))
    });
    home.write("pilothouse/config.toml", "");
    home.write("repo/go", "");
    terminal.no_longer_shows("Not connected");
    until("the end", || home.read("out").filter(|out| out.contains(&format!("Task {task} done"))));

    home.ok(&["daemon", "stop"]);
    follower.wait().unwrap();
    terminal.shows("the daemon was stopped");
    terminal.write("x");
    terminal.shows("Not sent");
    home.refused(&["daemon", "status"]);
}

#[test]
fn a_daemon_in_the_foreground_becomes_the_installed_program_in_its_own_process() {
    let home = Home::new();
    install(&home, "0.0.1");
    let mut daemon = home.command("pilothouse").args(["daemon", "run"]).spawn().unwrap();
    until("the daemon", || home.output(&["daemon", "status"]).status.success().then_some(()));
    installed(&home, "run --agent script --name work 'RUN: touch made'");
    until("a card", || installed(&home, "approval list").get(0).cloned());
    let hosts = home.hosts("");
    install(&home, "0.0.2");
    assert_eq!(installed(&home, "daemon restart"), json!({"pid": daemon.id(), "version": "0.0.2"}));

    assert!(
        home.refused(&["session", "list"]).contains("Install this version where the daemon was started from")
    );

    // As systemd restarts it, while a client waits.
    let mut waiter =
        home.command("pilothouse").args(["events", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(waiter.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().unwrap();
    signal(daemon.id().cast_signed(), Signal::SIGUSR1);
    assert!(daemon.wait().unwrap().success());
    let mut daemon = home.command("pilothouse").args(["daemon", "run"]).spawn().unwrap();
    installed(&home, "approve a1");
    assert!(lines.any(|line| line.contains("Task t1 done")));
    assert_eq!((home.daemon(), home.hosts("")), (daemon.id().cast_signed(), hosts));
    home.ok(&["daemon", "stop"]);
    assert!(daemon.wait().unwrap().success() && home.hosts("").is_empty());
    waiter.wait().unwrap();
}

#[test]
fn an_agent_that_no_record_tells_of_is_ended_before_its_conversation_goes_on() {
    let home = Home::new();
    let task = home.start("script", "work", &format!("RUN: {STUBBORN}"));
    home.allow("setsid");
    let stubborn = home.pid_in("escaped");
    let turn = keep_daemons_away(&home);
    home.kill_daemon();
    let db = rusqlite::Connection::open(home.path("pilothouse/data/pilothouse.db")).unwrap();
    db.execute("UPDATE runs SET record = '{}'", []).unwrap();
    drop((db, turn));

    assert_eq!(home.task_state(&task), "interrupted/daemon");
    assert!(!is_alive(stubborn) && home.hosts("").is_empty());
}

#[test]
fn a_killed_host_costs_only_its_own_session_or_pane() {
    let home = Home::new();
    let lost = home.start(
        "script",
        "lost",
        "RUN: sh -c 'trap \"\" TERM HUP; echo $$ > deaf; while :; do sleep 1; done'",
    );
    home.allow("trap");
    let kept = home.start("script", "kept", &format!("RUN: {WAITS}"));
    home.allow("until test");
    let panes = [(); 2].map(|()| home.pane(&["--", "sh", "-c", "echo ready; cat"]));
    let deaf = home.pid_in("deaf");
    panes.iter().for_each(|pane| drop(home.pane_shows(pane, "ready")));
    restart(&home);

    [home.hosts("s1")[0], home.hosts(&panes[0])[0]]
        .into_iter()
        .for_each(|host| signal(host, Signal::SIGKILL));
    assert_eq!(home.wait(&lost), "failed");
    until("the command to end", || (!is_alive(deaf)).then_some(()));
    until("the pane to end", || (home.list(&["pane", "list"])[0]["exit_code"] == 137).then_some(()));
    home.pane_shows(&panes[1], "ready");
    home.write("repo/go", "");
    home.finish(&kept);
}

#[test]
fn hosts_whose_home_is_deleted_do_not_stay() {
    let home = Home::new();
    home.finish(&home.start("script", "work", "SAY: hi"));
    home.pane_shows(&home.pane(&["--", "sh", "-c", "echo ready; cat"]), "ready");
    let (daemon, all) = (home.daemon(), processes(&home));
    std::fs::remove_dir_all(home.path("pilothouse")).unwrap();
    signal(daemon, Signal::SIGKILL);
    until("all to end", || (!all.iter().copied().any(is_alive)).then_some(()));
    assert!(!home.path("pilothouse").exists());
}

#[test]
#[ignore = "needs user namespaces: tests/run"]
fn doctor_names_a_limit_of_the_kernel_that_is_near() {
    let home = Home::new();
    home.link_tools(&["unshare"]);
    let doctor = |instances: usize| {
        let hold = format!(
            "import ctypes, os; [ctypes.CDLL(None).inotify_init1(os.O_CLOEXEC) for _ in range({instances})]; os.system('pilothouse doctor')"
        );
        home.write("hold.py", hold);
        let limited = format!(
            "echo 10 > /proc/sys/user/max_inotify_instances; {} ../hold.py",
            crate::support::real::python()
        );
        home.shell(&format!("unshare --user --map-root-user sh -c '{limited}'"))
    };
    assert!(!doctor(7).contains("inotify"));
    let said = doctor(8);
    assert!(
        said.contains("8 of 10 inotify instances") && said.contains("user.max_inotify_instances=40"),
        "{said}"
    );
}

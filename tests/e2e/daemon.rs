//! The daemon's life: starting, dying, versions, and what it keeps.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    process::Stdio,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{BINARY, Home, STUBBORN, children, column, is_alive, signal, text, until};

#[test]
fn many_first_commands_at_once_start_one_daemon() {
    let home = Home::new();
    assert!(home.refused(&["daemon", "status"]).contains("no daemon runs"));
    assert!(!home.path("pilothouse").exists(), "asking for the status creates nothing");

    let start =
        || home.command(BINARY).args(["--json", "daemon", "start"]).stdout(Stdio::piped()).spawn().unwrap();
    let racers: Vec<_> = (0..8).map(|_| start()).collect();
    for racer in racers {
        let said: Value = serde_json::from_slice(&racer.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(said, json!({"pid": home.daemon(), "version": env!("CARGO_PKG_VERSION")}));
    }
    assert!(home.refused(&["daemon", "run"]).contains(&format!(
        "already runs for {} (pid {})",
        home.path("pilothouse/data").display(),
        home.daemon()
    )));
    assert_eq!(home.path("pilothouse/data").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn files_follow_xdg_however_deep_the_home_lies() {
    let mut home = Home::new();
    let deep = format!("{}/data", "long".repeat(40));
    home.env.remove("PILOTHOUSE_HOME");
    home.set("XDG_DATA_HOME", home.path(&deep).to_str().unwrap());
    home.write("home/.config/pilothouse/config.toml", "default_agent = \"script\"");
    home.ok(&["run", "--wait", "SAY: hi"]);
    assert!(home.path(&deep).join("pilothouse/pilothouse.db").exists());
}

#[test]
fn a_daemon_that_stays_away_loses_nothing_and_leaves_no_process() {
    let home = Home::configured("without_daemon_seconds = 1");
    let cut = home.start("script", "busy", &format!("SAY: before\nRUN: {STUBBORN}"));
    home.allow("setsid");
    let processes = [home.pid_in("escaped"), home.pid_in("waiting")];
    let behind = home.task(&["send", "busy", "SAY: behind"]);
    home.start("script", "asking", "RUN: touch unasked");
    let approval = home.approval();
    let before = home.all_events("busy");

    let turn = crate::restarts::keep_daemons_away(&home);
    home.kill_daemon();
    until("the session hosts to end", || home.hosts("").is_empty().then_some(()));
    assert!(!processes.into_iter().any(is_alive));
    drop(turn);

    assert_eq!(home.wait(&cut), "interrupted");
    assert_eq!([home.state("busy"), home.state("asking")], ["stopped/daemon", "stopped/daemon"]);
    assert_eq!(home.all_events("busy")[..before.len()], before);
    assert_eq!(
        column(&home.list(&["task", "list"]), "id"),
        [behind.as_str()],
        "nothing runs again by itself"
    );
    assert!(home.refused(&["approve", text(&approval["id"])]).contains("no longer waits"));
    assert_eq!(home.events("asking", "approval_resolved")[0]["resolution"], "withdrawn");

    let thread = home.session("busy")["thread"].clone();
    home.ok(&["resume", "busy"]);
    home.finish(&behind);
    assert_eq!(home.session("busy")["thread"], thread);
    assert!(!home.path("repo/unasked").exists());
}

#[test]
fn waiting_outlives_a_killed_daemon() {
    let home = Home::new();
    let mut command = home.command(BINARY);
    let mut waiter = command
        .args([
            "run",
            "--agent",
            "script",
            "--wait",
            "SAY: begun\nRUN: until test -e go; do sleep 0.1; done\nSAY: over",
        ])
        .stderr(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(waiter.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "begun");
    home.kill_daemon();
    home.ok(&["daemon", "restart"]);
    home.write("repo/go", "");
    let rest = Vec::from_iter(lines);
    assert_eq!(rest[rest.len() - 2..], ["over", "Task t1 in session s1: done"]);
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn stopping_the_daemon_ends_its_agents_first() {
    let home = Home::new();
    home.finish(&home.start("script", "resting", "SAY: hi"));
    let task = home.start("script", "busy", &format!("RUN: {STUBBORN}"));
    home.allow("setsid");
    let (escaped, daemon) = (home.pid_in("escaped"), home.daemon());
    signal(daemon, Signal::SIGHUP);
    assert_eq!(home.state("busy"), "running", "a hang-up changes nothing");

    home.ok(&["daemon", "stop"]);
    assert!(!is_alive(escaped));
    home.refused(&["daemon", "status"]);
    assert_eq!(home.wait(&task), "interrupted");
    assert_eq!([home.state("resting"), home.state("busy")], ["idle", "stopped/daemon"]);
}

#[test]
fn an_idle_agent_is_ended_and_resumed_unnoticed() {
    let home = Home::configured("idle_seconds = 0\nsandbox = 'off'");
    home.finish(&home.start("script", "nap", "SAY: one"));
    until("the agent to end", || children(home.daemon()).is_empty().then_some(()));
    assert_eq!(home.state("nap"), "idle");

    home.ok(&["send", "nap", "--wait", "SAY: two"]);
    let turn = ["prompt", "message", "task_ended"];
    assert_eq!(
        column(&home.all_events("nap"), "type"),
        [&["prompt", "thread_started"], &turn[1..], &turn].concat()
    );
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let home = Home::new();
    home.ok(&["daemon", "start"]);
    home.ok(&["daemon", "stop"]);
    let path = home.path("pilothouse/data/pilothouse.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(&path).unwrap();

    let complaint = home.refused(&["session", "list"]);
    assert!(
        complaint.contains("a newer Pilothouse wrote this database") && complaint.contains("upgrade"),
        "{complaint}"
    );
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn a_daemon_of_another_version_is_named_with_the_remedy() {
    let home = Home::new();
    std::fs::create_dir_all(home.path("pilothouse/data/run")).unwrap();
    let listener = UnixListener::bind(home.path("pilothouse/data/run/daemon.sock")).unwrap();
    let other = std::thread::spawn(move || {
        writeln!(listener.accept().unwrap().0, r#"{{"version":"0.0.1","protocol":0,"store":"x","more":1}}"#)
            .unwrap();
    });
    let complaint = home.refused(&["session", "list"]);
    other.join().unwrap();
    assert!(
        complaint.contains("version 0.0.1") && complaint.contains("pilothouse daemon stop"),
        "{complaint}"
    );
}

/// Speaks the protocol itself, after the daemon's first line.
fn connect(home: &Home) -> (UnixStream, impl Iterator<Item = Value> + use<>) {
    home.ok(&["daemon", "start"]);
    let stream = UnixStream::connect(home.path("pilothouse/data/run/daemon.sock")).unwrap();
    let frames = BufReader::new(stream.try_clone().unwrap()).lines().skip(1);
    (stream, frames.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
}

#[test]
fn a_repeated_request_changes_nothing_even_after_a_restart() {
    let home = Home::new();
    home.finish(&home.start("script", "once", "SAY: hi"));
    let submit = json!({"submit": {"target": {"send": "once"}, "text": "SAY: again", "images": [], "environment": {}}});
    let ask = || {
        let (mut stream, mut frames) = connect(&home);
        writeln!(stream, "not json\n{}", json!({"id": 7, "key": "same", "request": submit})).unwrap();
        let refusal = &frames.next().unwrap()["reply"]["result"]["Err"];
        assert!(text(&refusal[0]["text"]).contains("unreadable request"));
        frames.next().unwrap()
    };
    let first = ask();
    assert_eq!(first["reply"]["result"]["Ok"]["submitted"]["task"], "t2");
    assert_eq!(ask(), first);
    home.kill_daemon();
    assert_eq!(ask(), first);
    assert_eq!(home.list(&["task", "list", "--all"]).len(), 2);
}

#[test]
fn the_board_gives_ended_tasks_oldest_first_so_that_a_cockpit_drops_the_oldest() {
    let home = Home::new();
    for name in ["one", "two", "three"] {
        home.finish(&home.start("script", name, "SAY: hi"));
    }
    let (mut stream, frames) = connect(&home);
    writeln!(stream, "{}", json!({"id": 1, "request": "watch_board"})).unwrap();
    let snapshot = frames.take_while(|frame| frame["push"] != "caught_up");
    let tasks: Vec<_> = snapshot.filter_map(|frame| frame["push"].get("task").cloned()).collect();
    assert_eq!(column(&tasks, "id"), ["t1", "t2", "t3"]);
}

#[test]
fn a_large_board_is_answered_after_one_screenful_and_the_rest_follows() {
    let home = Home::new();
    home.start("script", "gate", "RUN: git reset --hard");
    home.approval();
    let more = "run --agent script --after t1 'SAY: hi'\n".repeat(60);
    assert!(home.output_given(&["exec"], more.as_bytes()).status.success());
    let (mut stream, mut frames) = connect(&home);
    writeln!(stream, "{}", json!({"id": 1, "request": "watch_board"})).unwrap();
    let first = Vec::from_iter(frames.by_ref().take_while(|frame| frame["reply"].is_null()));
    let rest = Vec::from_iter(frames.take_while(|frame| frame["push"] != "caught_up"));
    let count = |frames: &[Value], kind| frames.iter().filter_map(|frame| frame["push"].get(kind)).count();
    assert_eq!(first[0]["push"]["session"]["name"], "gate");
    assert_eq!(["session", "task", "approval"].map(|kind| count(&first, kind)), [24, 24, 1]);
    assert_eq!(["session", "task", "approval"].map(|kind| count(&rest, kind)), [37, 37, 0]);
}

#[test]
fn a_client_that_stops_reading_is_cut_off_and_slows_no_agent() {
    let home = Home::new();
    let (mut stream, mut frames) = connect(&home);
    writeln!(stream, "{}", json!({"id": 1, "request": {"watch_events": null}})).unwrap();
    frames.next().unwrap();
    let mut command = home.command(BINARY);
    let mut follower = command.args(["--json", "events", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();

    // Neither of them is read until the agent has finished.
    let flood = home.output_given(
        &["--json", "run", "--agent", "script", "--wait", "-"],
        "SAY: flood\n".repeat(8000).as_bytes(),
    );
    assert!(flood.status.success(), "{flood:?}");
    assert!(frames.any(|frame| frame == json!({"lagged": "events"})));

    let stored = home.all_events("s1");
    let followed = BufReader::new(follower.stdout.take().unwrap()).lines().take(stored.len());
    assert!(followed.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()).eq(stored));
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn an_agent_gets_allowed_variables_from_the_shell_that_sent_its_task_and_no_secret_is_stored() {
    let mut home = Home::configured("[agents.script]\npass_env = [\"SHOP_*\"]");
    home.set("SHOP_REGION", "the daemon's");
    home.ok(&["daemon", "start"]);
    // What an agent writes into a covered file is kept, as any output is.
    home.write("repo/.gitignore", "variables");
    let variables_after = |home: &Home, task: &str| {
        home.allow("env");
        home.finish(task);
        home.read("repo/variables").unwrap()
    };
    home.set("SHOP_REGION", "north");
    home.set("SHOP_TOKEN", "hunter2-first");
    home.set("UNLISTED", "hunter2-unlisted");
    let seen = variables_after(&home, &home.start("script", "env", "RUN: env > variables"));
    assert!(
        seen.contains("SHOP_REGION=north") && seen.contains("hunter2-first") && !seen.contains("UNLISTED"),
        "{seen}"
    );

    home.set("SHOP_TOKEN", "hunter2-second");
    assert!(
        variables_after(&home, &home.task(&["send", "env", "RUN: env > variables"]))
            .contains("hunter2-second")
    );

    // A task that starts after a restart, with no shell behind it.
    home.write("pilothouse/config.toml", "max_parallel = 1\n[agents.script]\npass_env = [\"SHOP_*\"]");
    home.start("script", "blocker", "SLEEP: 600");
    let later = home.task(&["send", "env", "RUN: env > variables"]);
    home.crash();
    home.env.retain(|name, _| !name.starts_with("SHOP_"));
    let seen = variables_after(&home, &later);
    assert!(seen.contains("SHOP_REGION=north") && !seen.contains("SHOP_TOKEN"), "{seen}");
    assert!(home.said("env", "notice").contains("runs without SHOP_TOKEN"));

    let files = std::fs::read_dir(home.path("pilothouse/data"))
        .unwrap()
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    assert!(!String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).contains("hunter2"));
    let log = home.read("pilothouse/data/daemon.log").unwrap();
    assert!(log.contains("task started") && !log.contains("variables"), "{log}");
}

#[test]
fn a_full_log_is_rotated() {
    let home = Home::new();
    home.write("pilothouse/data/daemon.log", "an old line\n".repeat(200_000));
    home.finish(&home.start("script", "any", "SAY: hi"));
    assert!(home.read("pilothouse/data/daemon.log.1").unwrap().starts_with("an old line"));
    assert!(!home.read("pilothouse/data/daemon.log").unwrap().contains("an old line"));
}

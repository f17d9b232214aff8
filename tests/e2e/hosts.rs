//! Commands against the daemon of another machine.

use std::{
    fs::File,
    process::{Child, Stdio},
    sync::atomic::Ordering::SeqCst,
};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{
    BINARY, Home, column,
    ssh::{Far, append},
    text,
    tmux::Terminal,
    until,
};

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn on_box<'a>(words: &[&'a str]) -> Vec<&'a str> {
    [&["--host", "box"], words].concat()
}

/// Its output goes into the file `out`.
fn in_background(home: &Home, words: &[&str]) -> Child {
    let out = File::create(home.path("out")).unwrap();
    home.command(BINARY).args(words).stdout(out).stderr(Stdio::null()).spawn().unwrap()
}

/// A host that is reached through a command, as a container would be.
fn behind_command(near: &Home) -> Home {
    let far = Home::new();
    let variables = Vec::from_iter(far.env.iter().map(|(name, value)| format!("{name}={value}")));
    let cwd = far.path("repo").display().to_string();
    let add = ["host", "add", "box", "--cwd", &cwd, "--", "env", "-i"];
    near.ok(&Vec::from_iter(add.into_iter().chain(variables.iter().map(String::as_str))));
    far
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn run_approve_stop_resume_and_a_pane_all_work_through_ssh() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    near.start("script", "work", "RUN: touch near");
    let task =
        near.task(&on_box(&["run", "--agent", "script", "--name", "work", "RUN: touch far\nSLEEP: 600"]));
    let approval = until("the approval", || near.list(&on_box(&["approval", "list"])).pop());
    assert_eq!((&approval["id"], &approval["summary"]), (&near.approval()["id"], &json!("touch far")));

    near.ok(&["approve", "box:a1"]);
    until("the file", || far.read("repo/far"));
    near.ok(&["stop", "box:work"]);
    assert_eq!(near.wait(&format!("box:{task}")), "interrupted");
    assert_eq!(near.json(&on_box(&["resume", "work", "--wait", "SAY: again"]))["state"], "done");
    assert_eq!((far.said("work", "message"), near.state("work")), ("again".into(), "waiting".into()));

    let pane = format!("box:{}", text(&near.json(&on_box(&["pane", "open"]))["pane"]));
    near.ok(&["pane", "send", &pane, "echo \"in $PWD\"", "--enter"]);
    near.pane_shows(&pane, &format!("in {}", far.path("repo").display()));
    assert!(near.list(&["pane", "list"]).is_empty());
    assert_ne!(near.json(&on_box(&["daemon", "status"]))["pid"], near.daemon());
    assert_eq!(near.json(&on_box(&["daemon", "stop"])), json!({"stopped": true}));
    assert!(near.refused(&on_box(&["daemon", "status"])).contains("box: no daemon runs"));
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn after_fifty_cuts_in_mid_stream_the_events_received_equal_those_stored() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    let saying = String::from_iter((0..20_000).map(|number| format!("RUN: ls {number}\nSLEEP: 0.02\n")));
    far.write("repo/script", saying);
    far.start("script", "talker", "PLAY: script");
    let mut follower = in_background(&near, &on_box(&["--json", "events", "--follow"]));
    let received = || near.read("out").unwrap();

    for cut in 0..50 {
        // An event that is stored only now must come over the connection that is then cut.
        let marker = format!("marker-{cut};");
        far.ok(&["send", "talker", &marker]);
        far.ok(&["task", "cancel", &format!("t{}", cut + 2)]);
        until(&marker, || received().contains(&format!("\"task\":\"t{}\"", cut + 2)).then_some(()));
        far.link.cut();
    }
    assert_eq!(far.state("talker"), "running");
    far.ok(&["stop", "talker"]);
    let stored = far.ok(&["--json", "events"]);
    until("the last event", || (received().len() >= stored.len()).then_some(()));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(received() == stored && stored.lines().count() > 300, "{} events", stored.lines().count());
    assert!(far.read("sshd.log").unwrap().matches("Accepted publickey").count() > 50);
}

/// Runs a command whose request arrives while its reply is lost. `has_arrived` waits for its effect.
fn lose_the_reply(near: &Home, far: &Far, words: &[&str], input: &str, has_arrived: impl Fn()) -> Value {
    let before = far.link.received.load(SeqCst);
    let mut command = near.command(BINARY);
    let command = command.args(on_box(&["--json"])).args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // It reads its text once it is connected.
    let is_reading = || {
        std::fs::read_to_string(format!("/proc/{}/syscall", child.id()))
            .unwrap()
            .starts_with(&format!("{} 0x0 ", nix::libc::SYS_read))
    };
    until("the connection", || (far.link.received.load(SeqCst) > before && is_reading()).then_some(()));
    far.link.is_deaf.store(true, SeqCst);
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
    has_arrived();
    far.link.mend();
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("connected again"), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn a_request_whose_reply_was_lost_is_done_once() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    far.start("script", "work", "RUN: touch one\nRUN: touch two");
    far.approval();

    let sent = lose_the_reply(&near, &far, &["send", "work", "-"], "SAY: once", || {
        until("the task", || (far.list(&["task", "list"]).len() == 2).then_some(()))
    });
    assert_eq!((&sent["task"], far.list(&["task", "list"]).len()), (&json!("t2"), 2));

    let denied = lose_the_reply(&near, &far, &["deny", "a1", "--reason", "-"], "no", || {
        until("the next approval", || (far.approval()["id"] == "a2").then_some(()))
    });
    assert!(text(&denied["message"]).contains("a1") && far.approval()["summary"] == "touch two", "{denied}");

    let pane = far.pane(&["--", "cat"]);
    lose_the_reply(&near, &far, &["pane", "send", &pane, "-"], "typed", || {
        drop(far.pane_shows(&pane, "typed"))
    });
    far.ok(&["pane", "send", &pane, "."]);
    assert_eq!(far.pane_shows(&pane, ".").trim(), "typed.");
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn banners_do_no_harm_and_no_shell_reads_paths_or_text() {
    let mut near = Home::new();
    near.set("ONLY_NEAR", "secret");
    let far = Far::saved(&near, "box");
    let chatter = "printf 'Welcome\\n{\"half\": '; echo trouble >&2; (for _ in 1 2 3 4 5 6 7 8 9; do sleep 0.05; echo mail; done) &\n";
    far.write("home/.bashrc", chatter);
    append(&far, "home/.profile", &format!("{chatter}export ONLY_FAR=profile\n"));
    let (folder, prompt) =
        ("it's $(touch made) `touch made`; a\\b", "SAY: '\"; touch made; $(touch made) \\ 数据");
    far.write(&format!("home/{folder}/file"), "");

    near.ok(&on_box(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--cwd",
        &format!("~/{folder}"),
        "--wait",
        prompt,
    ]));
    assert_eq!(far.said("work", "prompt"), prompt);
    assert_eq!(far.session("work")["cwd"], json!(far.path("home").join(folder)));
    near.ok(&on_box(&["pane", "open", "--", "sh", "-c", "echo \"[$ONLY_FAR$ONLY_NEAR]\""]));
    far.pane_shows("p1", "[profile]");
    assert!(far.picture("").keys().chain(near.picture("").keys()).all(|path| !path.ends_with("made")));
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn each_failure_to_connect_names_the_next_step() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    let says = |host: &str, advice: &str| {
        let complaint = near.refused(&["--host", host, "session", "list"]);
        assert!(complaint.contains(advice) && complaint.lines().count() == 1, "{complaint}");
    };
    let (known, keys) = (near.read("known_hosts").unwrap(), far.read("authorized_keys").unwrap());
    near.write("known_hosts", "");
    says("box", "does not know the key of box. Run `ssh box` once");
    near.write("known_hosts", format!("[127.0.0.1]:{} {keys}", far.port));
    says("box", "the key of box has changed");
    near.write("known_hosts", known);
    far.write("authorized_keys", "");
    says("box", "wants a password or another key");
    far.write("authorized_keys", keys);

    near.ok(&["host", "add", "tty", "--", "ssh", "-tt", "box"]);
    says("tty", "a -t in the host's command");
    near.ok(&["host", "remove", "tty"]);
    far.write("home/.bashrc", "head -c 50 > /dev/null\n");
    let complaint = near.refused(&on_box(&["session", "list"]));
    assert!(complaint.contains("a start-up file that reads stdin"), "{complaint}");
    far.write("home/.bashrc", "");

    std::fs::rename(far.path("bin/pilothouse"), far.path("home/elsewhere")).unwrap();
    says("box", "box has no `pilothouse` that runs. Install");
    near.ok(&["host", "add", "told", "box", "--program", "~/elsewhere"]);
    near.ok(&["--host", "told", "session", "list"]);
    far.program(
        "pilothouse",
        r#"printf '\365PH\377\0\0\040{"version":"9.9.9","protocol":7}'; cat > /dev/null"#,
    );
    says("box", "box has Pilothouse 9.9.9 (protocol 7)");
    far.program("pilothouse", "echo \"error: unrecognized subcommand 'bridge'\" >&2; exit 2");
    says("box", "box has an older Pilothouse");

    let output = near.output(&["--json", "host", "list", "--check"]);
    let listed: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &listed[0]["reachable"], &listed[1]["reachable"]),
        (Some(1), &json!(false), &json!(true))
    );
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn any_destination_works_through_a_jump_host_in_the_folder_of_the_same_name() {
    let near = Home::new();
    let (gate, far) =
        (Far::behind_ssh(Home::new(), &near, "gate"), Far::behind_ssh(Home::new(), &near, "inner"));
    append(&near, "ssh_config", "ProxyJump gate\n");
    [&near, &far.home].iter().for_each(|home| home.write("home/shop/file", ""));
    let mut run = near.command(BINARY);
    run.current_dir(near.path("home/shop"))
        .args(["--host", "inner", "run", "--agent", "script", "--wait", "SAY: hi"]);
    assert!(run.output().unwrap().status.success() && gate.link.received.load(SeqCst) > 0);
    assert_eq!(far.session("s1")["cwd"], json!(far.path("home/shop")));
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn a_shared_connection_through_a_jump_host_outlives_the_command_that_opened_it() {
    let near = Home::new();
    let (_gate, far) = (Far::behind_ssh(Home::new(), &near, "gate"), Far::saved(&near, "box"));
    let sharing =
        format!("ControlMaster auto\nControlPersist 60\nControlPath {}\n", near.path("tmp/master").display());
    append(&near, "ssh_config", &format!("ProxyJump gate\n{sharing}"));
    for _ in 0..3 {
        near.ok(&on_box(&["session", "list"]));
    }
    assert_eq!(far.read("sshd.log").unwrap().matches("Accepted publickey").count(), 1);
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn its_ssh_is_never_a_master_whose_end_would_cut_the_users_sessions() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    append(
        &near,
        "ssh_config",
        &format!("ControlMaster auto\nControlPath {}\n", near.path("tmp/master").display()),
    );
    let logins = || far.read("sshd.log").unwrap().matches("Accepted publickey").count();
    let mut ours =
        near.command(BINARY).args(on_box(&["events", "--follow"])).stdout(Stdio::null()).spawn().unwrap();
    until("the bridge", || far.output(&["daemon", "status"]).status.success().then_some(()));
    assert!(!near.path("tmp/master").exists());

    let mut own = near.command(near.path("bin/ssh"));
    let mut own = own.args(["box", "read -r _"]).stdin(Stdio::piped()).spawn().unwrap();
    until("the user's master", || near.path("tmp/master").exists().then_some(()));
    near.ok(&on_box(&["session", "list"]));
    assert_eq!(logins(), 2, "the user's own master is used");
    ours.kill().and_then(|()| ours.wait()).unwrap();
    std::io::Write::write_all(own.stdin.as_mut().unwrap(), b"\n").unwrap();
    assert!(own.wait().unwrap().success());
}

#[test]
#[ignore = "needs sshd: tests/run"]
fn what_only_an_interactive_shell_puts_on_the_path_is_found() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    let guard = "case $- in *i*) ;; *) return;; esac\n";
    append(&far, "home/.profile", "export FROM_PROFILE=yes\n. ~/.bashrc\n");
    // A shell that leaves for another program still has its profile.
    for (name, more, expected) in [("a", "PATH=~/.nvm/bin:$PATH", "/.nvm/bin:"), ("b", "exec true", "/bin")] {
        far.write("home/.bashrc", format!("{guard}{more}\n"));
        let pane = near.json(&on_box(&[
            "pane",
            "open",
            "--",
            "sh",
            "-c",
            &format!("echo $FROM_PROFILE $PATH > {name}"),
        ]));
        let said =
            until("its variables", || far.read(&format!("repo/{name}")).filter(|said| said.ends_with('\n')));
        assert!(said.starts_with("yes ") && said.contains(expected), "{said} {pane}");
    }
}

#[test]
#[ignore = "needs sshd and tmux: tests/run"]
fn a_host_without_pilothouse_gets_it_and_keeps_it_when_another_file_does_not_run() {
    let near = Home::new();
    let far = Far::saved(&near, "box");
    far.link_tools(&["wc", "chmod", "rm", "mkdir"]);
    std::fs::remove_file(far.path("bin/pilothouse")).unwrap();
    assert!(near.refused(&on_box(&["session", "list"])).contains("`pilothouse host install box`"));
    let terminal = Terminal::open(&near);
    terminal.start_cockpit();
    terminal.shows("offers to do that");
    terminal.press("@");
    terminal.shows("Go to a host");
    terminal.press("Enter");
    terminal.shows("Install Pilothouse on box?");
    terminal.press("y");
    terminal.shows("Installed Pilothouse on box");
    until("the cockpit to connect", || far.output(&["daemon", "status"]).status.success().then_some(()));

    near.write("repo/other", b"\x7fELF of another processor");
    assert!(near.refused(&["host", "install", "box", "--from", "other"]).contains("does not run on box"));
    assert_eq!(std::fs::read_dir(far.path("home/.local/bin")).unwrap().count(), 1);
    near.ok(&on_box(&["run", "--agent", "script", "--wait", "SAY: hi"]));
}

#[test]
fn a_host_can_be_any_command_that_gives_stdio() {
    let near = Home::new();
    let far = behind_command(&near);
    near.write("repo/shot.png", base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap());
    near.write("repo/facts.jsonl", "{\"text\": \"The heliotrope is purple\"}\n");
    let run = [
        "run",
        "--agent",
        "script",
        "--approvals",
        "unattended",
        "--image",
        "shot.png",
        "--wait",
        "WRITE: new :: text",
    ];
    near.ok(&on_box(&run));
    assert_eq!(far.events("s1", "prompt")[0]["images"], json!(["shot.png"]));
    assert_eq!(column(&near.list(&["diff", "box:s1"]), "path"), ["new"]);
    assert!(
        near.refused(&["send", "box:s1", "--image", "gone.png", "hi"]).contains("gone.png of this machine")
    );

    near.ok(&on_box(&["exec", "memory import facts.jsonl; profile create far --agent claude"]));
    near.ok(&["memory", "edit", "box:m1", "The heliotrope is mauve"]);
    assert_eq!(far.list(&["memory", "search", "mauve"]).len(), 1);
    assert!(column(&far.list(&["profile", "list"]), "name").contains(&"far"));
    assert_eq!(near.json(&on_box(&["policy", "check", "git reset --hard"]))["class"], "risky");
    assert!(near.ok(&on_box(&["doctor"])).contains(far.root.to_str().unwrap()));
    assert!(near.refused(&["daemon", "status"]).contains("no daemon runs"));
}

#[test]
fn a_hint_names_the_host_that_it_is_about() {
    let near = Home::new();
    let _far = behind_command(&near);
    assert!(near.ok(&on_box(&["session", "list"])).contains("`pilothouse --host box run PROMPT`"));
    assert!(near.refused(&["stop", "box:s9"]).contains("`pilothouse --host box session list`"));
    let mut run = near.command(BINARY);
    run.args(on_box(&["run", "--agent", "script", "--wait", "RUN: git reset --hard"]));
    let mut waiter =
        run.stdout(Stdio::null()).stderr(File::create(near.path("said")).unwrap()).spawn().unwrap();
    until("the hint", || near.read("said")?.contains("`pilothouse --host box deny a1`").then_some(()));
    near.ok(&on_box(&["deny", "a1"]));
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn a_long_history_comes_whole_in_pages_and_a_wait_outlives_the_far_daemon() {
    let near = Home::new();
    let far = behind_command(&near);
    far.write(
        "repo/script",
        String::from_iter((0..300).map(|_| format!("SAY: {}\nRUN: ls\n", "word ".repeat(200)))),
    );
    far.finish(&far.start("script", "work", "PLAY: script"));
    assert!(near.ok(&on_box(&["--json", "events"])) == far.ok(&["--json", "events"]));

    let prompt = "SAY: begun\nRUN: until test -e go; do sleep 0.1; done";
    let mut waiter = in_background(&near, &["send", "box:work", "--wait", prompt]);
    until("the turn", || near.read("out")?.contains("begun").then_some(()));
    far.kill_daemon();
    assert_eq!(near.json(&on_box(&["daemon", "restart"]))["version"], env!("CARGO_PKG_VERSION"));
    far.write("repo/go", "");
    assert!(waiter.wait().unwrap().success());
    assert!(near.read("out").unwrap().contains("Task t2 in session s1: done"));
}

#[test]
fn hosts_are_saved_listed_and_refused_when_they_make_no_sense() {
    let home = Home::new();
    home.ok(&["host", "add", "box", "me@127.0.0.1"]);
    home.ok(&["host", "add", "pod", "--", "no-such-scheduler", "exec"]);
    let listed = home.list(&["host", "list"]);
    assert_eq!(
        (&listed[0]["destination"], &listed[1]["command"]),
        (&json!("me@127.0.0.1"), &json!(["no-such-scheduler", "exec"]))
    );
    for (words, complaint) in [
        (&["host", "add", "box"][..], "already a host box"),
        (&["host", "add", "local"], "the name of this machine"),
        (&["host", "add", "a:b"], "a host's name"),
        (&["host", "remove", "nowhere"], "there is no host"),
        (&["--host=-oProxyCommand=x", "session", "list"], "no destination for ssh"),
        (&["--host", "pod", "session", "list"], "cannot run no-such-scheduler"),
        (&["--host", "pod", "demo"], "leave out --host"),
    ] {
        assert!(home.refused(words).contains(complaint), "{words:?}");
    }
    assert_eq!(home.output(&["--host", "pod", "stop", "box:s1"]).status.code(), Some(2));
    assert!(home.refused(&["stop", "local:s1"]).contains("there is no session \"s1\""));
    home.ok(&["host", "remove", "box"]);
    append(&home, "pilothouse/hosts.toml", "port = 22\n");
    assert!(home.refused(&["host", "list"]).contains("hosts.toml:"));
}

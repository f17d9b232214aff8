//! What a session listens on is its own, and comes out to the user's loopback.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{
    BINARY, Home, SCRIPT,
    network::{SERVER, StandIn, echoes_after_an_upgrade, get, try_get},
    ssh::Far,
    text,
    tmux::Terminal,
    until,
};

fn home() -> Home {
    let home = Home::networked();
    home.write("repo/server.js", SERVER);
    home
}

/// Starts the session `name`, whose server answers with that name. Gives what the session itself gets from that port.
fn serve(home: &Home, name: &str, port: u16, host: &str) -> String {
    home.trusting(name, &SCRIPT);
    let fetch = format!("until ./fetch localhost:{port} 2>/dev/null; do sleep 0.05; done");
    home.run_in(name, &format!("node server.js {name} {port} {host} >/dev/null 2>&1 & {fetch}"))
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn three_sessions_serve_on_one_port_and_each_reaches_only_its_own() {
    let home = home();
    let mut outside = Vec::new();
    for (name, host) in [("one", "127.0.0.1"), ("two", "::1"), ("three", "0.0.0.0")] {
        assert_eq!(serve(&home, name, 5173, host), name);
        outside.push(home.forwarded(name, 5173));
    }
    assert_eq!(outside, [5173, 5174, 5175]);
    assert!(home.run_in("three", "./fetch localhost:5174").contains("Failed to connect"));
    echoes_after_an_upgrade(5174);

    home.kill_daemon();
    assert_eq!(Vec::from_iter(outside.into_iter().map(get)), ["one", "two", "three"]);
    assert_eq!(home.forwarded("two", 5173), 5174);
    assert!(home.ok(&["ports"]).contains("two  http://localhost:5174 (5173 inside)"));

    // The process stays, and only its listener goes.
    home.run_in("one", "./fetch localhost:5173/close");
    home.ok(&["stop", "two"]);
    for (name, port) in [("one", 5173), ("two", 5174)] {
        until("the port to go", || (home.session(name)["ports"] == json!([])).then_some(()));
        assert!(TcpStream::connect(("localhost", port)).is_err());
    }
    assert_eq!(home.network_log(), [""; 0]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_agent_its_check_and_its_shells_share_one_localhost() {
    let home = home();
    home.trusting("work", &SCRIPT);
    home.ok(&["stop", "work"]);
    let first = home.pane(&["--in", "work", "--", "node", "server.js", "from-the-shell", "5200"]);
    assert_eq!(get(home.forwarded("work", 5200)), "from-the-shell");
    let script = "RUN: ./fetch localhost:5200; node server.js from-the-agent 5210 >/dev/null 2>&1 &";
    let check = "until ./fetch localhost:5210; do sleep 0.05; done | grep from-the-agent";
    home.finish(&home.task(&["send", "work", "--check", check, script]));
    assert_eq!(home.events("work", "tool_result")[0]["output"], "from-the-shell");

    home.ok(&["pane", "close", &first]);
    let second = home.pane(&["--in", "work", "--", "./fetch", "localhost:5210"]);
    home.pane_shows(&second, "from-the-agent");
    until("only the agent's port", || {
        (home.session("work")["ports"] == json!([{"inside": 5210, "host": 5210}])).then_some(())
    });
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_client_that_is_early_for_its_own_server_does_not_get_mine() {
    let home = home();
    let mine = StandIn::files(&home, &[]);
    let late =
        format!("until [ -e go ]; do sleep 0.02; done; node server.js own {} >/dev/null 2>&1 &", mine.port);
    home.write("repo/late", format!("#!/bin/sh\n{late}\n"));
    home.shell("chmod +x late");
    let task = home.start("script", "work", &format!("RUN: ./late & ./fetch localhost:{}", mine.port));
    home.network_card(&format!("localhost:{}", mine.port));
    home.write("repo/go", "");
    home.finish(&task);
    assert_eq!((home.last_output("work"), mine.connections()), ("own".to_owned(), 0));
    assert_eq!(get(home.forwarded("work", mine.port)), "own");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_name_that_i_have_given_to_loopback_leads_to_the_sessions_own_server() {
    let home = home();
    serve(&home, "work", 5250, "127.0.0.1");
    home.ok(&["session", "approvals", "work", "normal"]);
    home.run_in("work", "node server.js named 5260 service.test >/dev/null 2>&1 &");
    assert_eq!(get(home.forwarded("work", 5260)), "named");
    assert_eq!(home.run_in("work", "./fetch service.test:5250 service.test:5260"), "worknamed");
}

#[test]
#[ignore = "needs bwrap, sshd and tmux: tests/run"]
fn the_ports_of_a_host_come_through_its_link() {
    let near = Home::new();
    let far = Far::behind_ssh(home(), &near, "box");
    near.ok(&["host", "add", "box", "--cwd", far.path("repo").to_str().unwrap()]);
    serve(&far, "work", 5300, "127.0.0.1");
    // Both machines have the same loopback here, so the next number is the link's.
    assert_eq!(far.forwarded("work", 5300), 5300);
    assert_eq!(near.list(&["--host", "box", "ports"])[0]["host"], 5300);

    let mut following = near
        .command(BINARY)
        .args(["--json", "--host", "box", "ports", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let listed = BufReader::new(following.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(text(&serde_json::from_str::<Value>(&listed).unwrap()[0]["url"]), "http://localhost:5301");
    assert_eq!(get(5301), "work");
    far.ok(&["daemon", "restart"]);
    assert_eq!(until("it to follow the next daemon", || try_get(5301)), "work");
    assert!(following.try_wait().unwrap().is_none());
    following.kill().and_then(|()| following.wait()).unwrap();

    let terminal = Terminal::open(&near);
    terminal.start_cockpit();
    terminal.shows("localhost:5301");
    echoes_after_an_upgrade(5301);
    let before = TcpStream::connect("localhost:5301").unwrap();
    far.link.cut();
    assert!(before.peek(&mut [0]).is_err());
    assert_eq!(until("the link to come back", || try_get(5301)), "work");
}

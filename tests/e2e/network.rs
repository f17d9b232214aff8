//! Each session has a network of its own, and what leaves it is decided like any other action.
//!
//! `tests/run` gives `service.test` and `packages.test` to loopback, so they are public names that lead to this machine.

use std::{
    io::Read,
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use serde_json::json;

use crate::{
    restarts::keep_daemons_away,
    support::{
        BINARY, Home, SCRIPT, column,
        network::{SERVER, Service, StandIn, get},
        text,
        tmux::Terminal,
        until,
    },
};

/// A home, a server outside, that server as a card names it, and a command that fetches its page.
fn scene() -> (Home, StandIn, String, String) {
    let home = Home::networked();
    let server = StandIn::files(&home, &[]);
    let (place, fetch) =
        (format!("localhost:{}", server.port), format!("./fetch 127.0.0.1:{}/page", server.port));
    (home, server, place, fetch)
}

fn run(home: &Home, name: &str, flags: &[&str], command: &str) -> String {
    home.task(&[&["run", "--name", name], &SCRIPT[..], flags, &[&format!("RUN: {command}")]].concat())
}

#[track_caller]
fn output(home: &Home, name: &str, flags: &[&str], command: &str) -> String {
    home.finish(&run(home, name, flags, command));
    home.last_output(name)
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn one_card_holds_all_connections_to_a_place_and_allowing_it_holds_for_the_session() {
    let (home, server, place, fetch) = scene();
    let command = format!("{fetch} & {fetch} & {fetch}; wait");
    let task = run(&home, "work", &[], &command);
    let card = home.network_card(&place);
    assert_eq!(
        (&card["subject"]["connection"]["command"], &card["always"]),
        (&json!(command), &json!([format!("net: {place}")]))
    );
    assert!(text(&card["caution"]).contains("a network of its own"), "{card}");
    assert_eq!((home.state("work"), server.connections()), ("waiting".to_owned(), 0));
    home.answer_network(&place, &["approve"]);
    home.finish(&task);
    assert_eq!(home.last_output("work"), "served".repeat(3));
    assert_eq!(home.network_log(), [format!("{place} allowed operator")]);

    home.ok(&["stop", "work"]);
    assert_eq!(home.run_in("work", &fetch), "served");
    let other = run(&home, "other", &[], &fetch);
    home.answer_network(&place, &["approve", "--always"]);
    home.finish(&other);
    assert_eq!(output(&home, "third", &[], &fetch), "served");
    assert_eq!((&home.session("other")["rules"], server.connections()), (&json!([]), 6));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_refusal_says_why_and_holds_until_the_next_task() {
    let (home, server, place, fetch) = scene();
    let task = run(&home, "work", &[], &format!("{fetch} 2>/dev/null; ./fetch https://{place}/"));
    home.answer_network(&place, &["deny", "--reason", "use the fixture"]);
    home.finish(&task);
    let told = format!(
        "pilothouse: the connection to {place} was refused: the user has denied it, and says: use the fixture"
    );
    let printed = home.last_output("work");
    // Once as the body of the answer, and once on the stderr of the program that speaks TLS.
    assert!(printed.matches(&told).count() == 2 && printed.contains("access denied"), "{printed}");
    assert_eq!((server.connections(), home.network_log().len()), (0, 1));
    home.task(&["send", "work", &format!("RUN: {fetch}")]);
    home.network_card(&place);
    home.ok(&["stop", "work"]);
    until("its card to go", || home.list(&["approval", "list"]).is_empty().then_some(()));
    assert_eq!(server.connections(), 0);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn modes_and_rules_decide_as_for_any_action() {
    let (home, server, place, fetch) = scene();
    assert!(output(&home, "a", &["--approvals", "unattended"], &fetch).contains("runs unattended"));
    assert!(
        output(&home, "b", &["--approvals", "trusting", "--network", "none"], &fetch)
            .contains("only your model")
    );
    home.ok(&["policy", "add", "deny", "net: localhost"]);
    assert!(output(&home, "c", &["--approvals", "trusting"], &fetch).contains("forbids `net: localhost`"));
    assert_eq!(server.connections(), 0);
    assert_eq!(output(&home, "d", &["--network", "open"], &fetch), "served");
    home.ok(&["policy", "remove", "net: localhost"]);
    assert_eq!(
        output(&home, "e", &["--approvals", "trusting"], &format!("{fetch}; {fetch}")),
        "servedserved"
    );

    home.ok(&["policy", "add", "allow", "net: *"]);
    let task = run(&home, "f", &[], &fetch);
    home.network_card(&place);
    assert!(home.ok(&["policy", "add", "allow", &format!("net: {place}")]).contains("settled 1"));
    home.finish(&task);
    let expected = ["denied mode", "denied pilothouse", "denied rule", "allowed mode", "allowed rule"];
    assert_eq!(home.network_log(), expected.map(|end| format!("{place} {end}")));
    assert_eq!(
        column(&home.list(&["session", "list"]), "network"),
        ["ask", "none", "ask", "open", "ask", "ask"]
    );

    home.task(&["send", "d", "SLEEP: 600"]);
    assert!(home.refused(&["session", "network", "d", "none"]).contains("stop it first"));
    home.ok(&["stop", "d"]);
    home.run_in("d", "ls");
    home.ok(&["session", "network", "d", "none"]);
    assert!(home.run_in("d", &fetch).contains("only your model"));
    assert!(
        home.refused(&["run", "--agent", "script", "--sandbox", "off", "--network", "ask", "x"])
            .contains("needs a sandbox")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_mode_comes_from_the_flag_the_profile_or_the_settings_and_a_fork_keeps_it() {
    let (home, server, _, fetch) = scene();
    home.write("pilothouse/config.toml", "network = 'open'\n");
    assert_eq!(output(&home, "open", &[], &fetch), "served");
    home.ok(&["profile", "edit", "script", "--set", "network=none"]);
    assert!(output(&home, "closed", &[], &fetch).contains("only your model"));
    assert_eq!(output(&home, "flagged", &["--network", "open"], &fetch), "served");
    home.ok(&["profile", "edit", "script", "--set", "network=open"]);
    home.ok(&["session", "fork", "closed", "--name", "fork"]);
    assert_eq!((&home.session("fork")["network"], server.connections()), (&json!("none"), 2));

    let shell = home.pane(&["--in", "open", "--", "cat"]);
    assert!(home.refused(&["session", "network", "open", "ask"]).contains("close it first"));
    home.ok(&["pane", "close", &shell]);
    home.ok(&["session", "network", "open", "ask"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_action_that_is_allowed_opens_its_host_while_it_runs_and_one_that_goes_unasked_opens_none() {
    let (home, _server, place, fetch) = scene();
    let task = run(&home, "work", &[], &format!("curl -s -o got --url http://{place}/page"));
    assert_eq!((&home.approval()["kind"], &home.approval()["hosts"]), (&json!("command"), &json!([place])));
    home.allow("curl");
    home.finish(&task);
    assert_eq!(home.read("repo/got").unwrap(), "served");
    home.task(&["send", "work", &format!("RUN: echo http://{place}/; {fetch}")]);
    home.network_card(&place);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_public_name_that_leads_to_this_machine_asks_again() {
    let (home, server, place, _) = scene();
    let name = format!("service.test:{}", server.port);
    let task = run(&home, "work", &[], &format!("./fetch http://{name}/page"));
    home.answer_network(&name, &["approve"]);
    let second = home.network_card(&place);
    assert_eq!(
        text(&second["reason"]),
        "service.test is allowed, but it leads to a service on your own machine"
    );
    assert_eq!(server.connections(), 0);
    home.answer_network(&place, &["approve"]);
    home.finish(&task);
    assert_eq!(home.last_output("work"), "served");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_sources_of_my_settings_and_of_committed_lock_files_go_ahead() {
    let home = Home::networked();
    let [mine, locked, funding, later] = [(); 4].map(|()| StandIn::files(&home, &[]));
    home.write(
        "home/.npmrc",
        format!("registry=http://packages.test:{}/\r\n; cache=http://localhost:{}\n", mine.port, later.port),
    );
    let lock = |source: &StandIn| {
        let package = json!({"resolved": format!("http://127.0.0.1:{}/a.tgz", source.port), "funding": {"url": format!("http://127.0.0.1:{}/", funding.port)}});
        serde_json::to_string_pretty(&json!({"packages": {"node_modules/a": package}})).unwrap()
    };
    home.write("repo/web/package-lock.json", lock(&locked));
    home.shell("git add web && git commit -qm lock");
    home.write("repo/web/package-lock.json", lock(&later));
    let fetch = |host: &str, source: &StandIn| format!("./fetch http://{host}:{}/page", source.port);
    let both =
        format!("{}; {}; git commit -qam more", fetch("packages.test", &mine), fetch("localhost", &locked));
    assert_eq!(output(&home, "work", &["--approvals", "unattended"], &both), "servedserved");
    home.ok(&["stop", "work"]);
    home.ok(&["daemon", "restart"]);
    for source in [&funding, &later] {
        assert!(home.run_in("work", &fetch("localhost", source)).contains("runs unattended"));
    }
    home.ok(&["policy", "add", "deny", "net: packages.test"]);
    assert!(home.run_in("work", &fetch("packages.test", &mine)).contains("forbids"));
    assert_eq!([mine, locked, funding, later].map(|source| source.connections()), [1, 1, 0, 0]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn abstract_sockets_udp_and_our_own_channel_are_out_of_reach() {
    let home = Home::networked();
    let roots = format!("allowed_roots = [{:?}]", home.path("repo"));
    home.write(
        "pilothouse/config.toml",
        format!("[channels.http]\nlisten = '127.0.0.1:0'\ntoken = 'made-up-and-long-enough'\n{roots}\n"),
    );
    let channel = until("the channel", || {
        Some(
            home.list(&["channel", "list"])[0]["detail"]
                .as_str()?
                .strip_prefix("http://127.0.0.1:")?
                .to_owned(),
        )
    });
    let name = home.root.file_name().unwrap().to_str().unwrap();
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let python = |code: String| format!("python3 -c 'from socket import *; {code}'");
    let attempts = [
        format!("curl -si 127.0.0.1:{channel} | grep -q ' 401 '"),
        format!("curl -si -H 'Host: localhost' service.test:{channel} | grep -q ' 401 '"),
        python(format!("socket(AF_UNIX).connect(\"\\0{name}\")")),
        python(format!(
            "s = socket(AF_INET, SOCK_DGRAM); s.connect((\"127.0.0.1\", {})); s.send(b\"a\"); s.send(b\"b\")",
            udp.local_addr().unwrap().port()
        )),
    ];
    let attempts = Vec::from_iter(attempts.iter().map(String::as_str));
    assert_eq!(home.attempts(&SCRIPT, &attempts), [""; 0]);
    udp.set_nonblocking(true).unwrap();
    assert!(udp.recv(&mut [0]).is_err());
    assert_eq!(home.attempts(&[&SCRIPT[..], &["--network", "open"]].concat(), &attempts), attempts);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_a_program_has_given_up_on_is_never_sent_and_what_it_has_left_is() {
    let (home, server, place, fetch) = scene();
    home.write("repo/body", "a".repeat(50_000));
    assert!(output(&home, "work", &[], &format!("{fetch} -m 1 -T body")).contains("timed out"));
    home.answer_network(&place, &["approve"]);

    let plain = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = plain.local_addr().unwrap().port();
    home.write("repo/send", format!("#!/bin/bash\necho hello > /dev/tcp/127.0.0.1/{port}\n"));
    home.shell("chmod +x send");
    home.run_in("work", "./send");
    home.answer_network(&format!("localhost:{port}"), &["approve"]);
    let mut arrived = String::new();
    plain.accept().unwrap().0.read_to_string(&mut arrived).unwrap();
    assert_eq!((arrived.as_str(), server.connections()), ("hello\n", 0));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_held_connection_and_its_card_outlive_the_daemon_and_nothing_new_passes_without_one() {
    let (home, server, place, fetch) = scene();
    home.write("repo/twice", format!("#!/bin/sh\n{fetch}; touch first; until [ -e go ]; do sleep 0.02; done; {fetch} -m 1 2>/dev/null; touch tried; {fetch}\n"));
    home.shell("chmod +x twice");
    let task = run(&home, "work", &[], "./twice");
    let card = home.network_card(&place);
    home.kill_daemon();
    home.ok(&["daemon", "restart"]);
    assert_eq!(home.network_card(&place), card);
    home.await_state("work", "waiting");
    home.answer_network(&place, &["approve"]);
    until("the first page", || home.read("repo/first"));

    let away = keep_daemons_away(&home);
    home.kill_daemon();
    home.write("repo/go", "");
    until("the second attempt", || home.read("repo/tried"));
    assert_eq!(server.connections(), 1);
    drop(away);
    home.finish(&task);
    assert_eq!(home.last_output("work"), "servedserved");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn behind_my_proxy_the_host_is_judged_and_the_request_goes_through_it() {
    let mut home = Home::networked();
    let (server, proxy) = (StandIn::files(&home, &[]), Service::proxy(&mut home));
    home.write("repo/server.js", SERVER);
    home.ok(&["policy", "add", "allow", "net: good.example"]);
    let ways = [
        "".to_owned(),
        "-p".to_owned(),
        format!("-x socks5h://me:secret@127.0.0.1:{}", proxy.said),
        format!("-x socks5://me:secret@localhost:{}", proxy.said),
    ];
    output(&home, "work", &["--approvals", "unattended"], "node server.js own 3000 > /dev/null 2>&1 &");
    home.forwarded("work", 3000);
    for way in &ways {
        let page = |host: &str| format!("http://{host}:{}/page", server.port);
        let printed =
            home.run_in("work", &format!("./fetch {way} {} {}", page("good.example"), page("bad.example")));
        assert!(
            printed.contains("served")
                && printed.contains("bad.example")
                && printed.contains("runs unattended"),
            "{way}: {printed}"
        );
        assert_eq!(home.run_in("work", &format!("./fetch {way} http://localhost:3000/")), "own", "{way}");
    }
    let asked =
        ["GET", "CONNECT", "SOCKS", "SOCKS"].map(|how| format!("{how} good.example:{}\n", server.port));
    assert_eq!((home.read("proxy.log").unwrap(), server.connections()), (asked.concat(), 4));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn where_connections_cannot_be_seen_the_usual_ports_ask_and_a_notice_says_so() {
    let (home, ruled, place, fetch) = scene();
    let other = StandIn::files(&home, &[]);
    home.write("repo/server.js", SERVER);
    let _above = Service::start(&home, "unfiltered.py", &[BINARY, "daemon", "start"]);
    home.ok(&["policy", "add", "allow", &format!("net: {place}")]);
    assert_eq!(output(&home, "work", &[], &fetch), "served");
    assert!(home.said("work", "notice").contains("mirrored networking"));
    assert!(home.run_in("work", &format!("./fetch localhost:{}", other.port)).contains("Failed to connect"));
    let task = home.task(&["send", "work", "RUN: ./fetch http://service.test/"]);
    home.answer_network("service.test:80", &["deny"]);
    home.finish(&task);
    assert!(home.last_output("work").contains("the user has denied it"));
    home.run_in(
        "work",
        "node server.js own 3010 > /dev/null 2>&1 & until ./fetch localhost:3010; do sleep 0.05; done",
    );
    assert_eq!(get(home.forwarded("work", 3010)), "own");
    assert_eq!((ruled.connections(), other.connections()), (1, 0));
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_shell_in_the_sandbox_asks_too_and_its_card_is_answered_in_the_cockpit() {
    let (home, _server, place, fetch) = scene();
    home.trusting("work", &SCRIPT);
    home.ok(&["session", "approvals", "work", "normal"]);
    home.ok(&["stop", "work"]);
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    let pane = home.pane(&["--in", "work", "--", "sh", "-c", &fetch]);
    assert_eq!(text(&home.network_card(&place)["summary"]), format!("{place} for the pane {pane}"));
    terminal.shows("wants to connect to");
    terminal.answer_card("y");
    home.pane_shows(&pane, "served");
}

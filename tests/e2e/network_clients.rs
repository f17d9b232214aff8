//! The programs that people use reach a host once it is allowed, with no setting of their own, and not before.

use std::{path::Path, process::Stdio};

use serde_json::json;

use crate::support::{Home, network::StandIn, ssh::Far, text, until};

/// `command` must print "served" once it gets through. It is run as a script of the project's, so only its connection asks.
#[track_caller]
fn gets_through_only_when_allowed(home: &Home, server: &StandIn, host: &str, command: &str) {
    let (place, before) = (format!("{host}:{}", server.port), server.connections());
    let script =
        command.replace("PLACE", &place).replace("HOST", host).replace("PORT", &server.port.to_string());
    home.write("repo/try", format!("#!/bin/sh\ncd $(mktemp -d)\n{script}\n"));
    home.shell("chmod +x try");
    for (answer, is_allowed) in [("deny", false), ("approve", true)] {
        let started = home.json(&["run", "--agent", "script", "RUN: ./try"]);
        home.answer_network(&place, &[answer]);
        if is_allowed && host != "localhost" {
            home.answer_network(&format!("localhost:{}", server.port), &[answer]);
        }
        home.finish(text(&started["task"]));
        let printed = home.last_output(text(&started["session"]));
        let seen = (
            printed.contains("served"),
            server.connections() > before,
            printed.contains("the user has denied it"),
        );
        assert_eq!(seen, (is_allowed, is_allowed, !is_allowed), "{script}\n{printed}");
        home.ok(&["stop", text(&started["session"])]);
    }
}

fn home() -> Home {
    let home = Home::networked();
    home.link_tools(&["mktemp", "tar", "gzip", "npm", "openssl", "sha256sum", "cut"]);
    home
}

/// With a certificate for `service.test`, which is `/ca.pem` of the repository.
fn secure_files(home: &Home) -> StandIn {
    home.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=service.test \
         -addext subjectAltName=DNS:service.test -keyout ../key.pem -out ca.pem 2>/dev/null",
    );
    StandIn::files(
        home,
        &[home.path("repo/ca.pem").to_str().unwrap(), home.path("key.pem").to_str().unwrap()],
    )
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn curl_fetch_urllib_and_a_plain_socket() {
    let home = home();
    let (plain, secure, ca) = (StandIn::files(&home, &[]), secure_files(&home), home.path("repo/ca.pem"));
    let ca = ca.display();
    for command in [
        format!("curl -sS --cacert {ca} https://PLACE/page"),
        format!(
            "NODE_EXTRA_CA_CERTS={ca} node -e 'fetch(\"https://PLACE/page\").then(page => page.text()).then(console.log)'"
        ),
        format!(
            "SSL_CERT_FILE={ca} python3 -c 'import urllib.request as u; print(u.urlopen(\"https://PLACE/page\").read())'"
        ),
    ] {
        gets_through_only_when_allowed(&home, &secure, "service.test", &command);
    }
    let socket = r#"python3 -c 'import socket; s = socket.create_connection(("HOST", PORT)); s.sendall(b"GET /page\r\n\r\n"); print(s.makefile().read())'"#;
    let dual = r#"python3 -c 'import socket; s = socket.socket(socket.AF_INET6); s.connect(("::ffff:127.0.0.1", PORT)); s.sendall(b"GET /page\r\n\r\n"); print(s.makefile().read())'"#;
    for (host, command) in [("service.test", socket), ("localhost", socket), ("localhost", dual)] {
        gets_through_only_when_allowed(&home, &plain, host, command);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn npm_pip_and_cargo() {
    let home = home();
    let server = StandIn::files(&home, &[]);
    let base = format!("http://packages.test:{}", server.port);
    let version =
        json!({"name": "thing", "version": "1.0.0", "dist": {"tarball": format!("{base}/thing.tgz")}});
    home.write(
        "served/thing",
        json!({"name": "thing", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
            .to_string(),
    );
    home.write(
        "made/package/package.json",
        r#"{"name": "thing", "version": "1.0.0", "description": "served"}"#,
    );
    home.write("made/wheel/thing.py", "print('served')");
    home.write("made/wheel/thing-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: thing\nVersion: 1\n");
    home.write(
        "made/wheel/thing-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    home.write("made/wheel/thing-1.dist-info/RECORD", "");
    home.write(
        "served/simple/thing/index.html",
        "<a href='/thing-1-py3-none-any.whl'>thing-1-py3-none-any.whl</a>",
    );
    home.write("made/thing-1.0.0/Cargo.toml", "[package]\nname = 'thing'\nversion = '1.0.0'\n");
    home.write("made/thing-1.0.0/src/lib.rs", "// served");
    home.write("served/index/config.json", json!({"dl": format!("{base}/{{crate}}.crate")}).to_string());
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let sum = home.shell(&format!(
        "ln -s {toolchain}/cargo {toolchain}/rustc ../bin; cd ../made; tar czf ../served/thing.tgz package; \
         tar czf ../served/thing.crate thing-1.0.0; cd wheel; python3 -m zipfile -c ../../served/thing-1-py3-none-any.whl *; \
         sha256sum ../../served/thing.crate | cut -c-64"
    ));
    let entry = json!({"name": "thing", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum.trim()});
    home.write("served/index/th/in/thing", entry.to_string());
    for command in [
        "npm install --registry http://PLACE --no-audit --cache cache thing && cat node_modules/thing/package.json",
        "python3 -m venv env && env/bin/pip install -q --disable-pip-version-check --no-cache-dir --trusted-host HOST -i http://PLACE/simple thing && env/bin/python -m thing",
        "export CARGO_HOME=$PWD/home CARGO_REGISTRIES_OWN_INDEX=sparse+http://PLACE/index/; cargo new -q --vcs none app && cd app && \
         cargo add -q --registry own thing && cargo fetch -q && cat ../home/registry/src/*/thing-1.0.0/src/lib.rs",
    ] {
        gets_through_only_when_allowed(&home, &server, "packages.test", command);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_script_of_npm_brings_no_card() {
    let home = home();
    home.write("repo/package.json", r#"{"scripts": {"test": "npm config get update-notifier"}}"#);
    let started = home.json(&["run", "--agent", "script", "RUN: npm test"]);
    home.finish(text(&started["task"]));
    assert!(home.last_output(text(&started["session"])).ends_with("false\n"));
    assert!(home.list(&["approval", "list"]).is_empty());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_over_https() {
    let home = home();
    let server = secure_files(&home);
    home.shell("echo served > page; git add page; git commit -qm page; git clone -q --bare . ../served/shop.git; git -C ../served/shop.git update-server-info");
    let clone = format!(
        "GIT_SSL_CAINFO={} git clone -q https://PLACE/shop.git && cat shop/page",
        home.path("repo/ca.pem").display()
    );
    gets_through_only_when_allowed(&home, &server, "service.test", &clone);
}

#[test]
#[ignore = "needs bwrap and sshd: tests/run"]
fn git_over_ssh_with_the_grant_and_a_push_asks_once() {
    let mut home = home();
    let far = Far::behind_ssh(Home::new(), &home, "forge");
    far.link_tools(&["git-upload-pack", "git-receive-pack"]);
    let server = StandIn::before(far.port);
    let (user, socket) = (std::env::var("PILOTHOUSE_TEST_USER").unwrap(), home.path("tmp/agent.sock"));
    home.link_tools(&["ssh-agent", "ssh-add"]);
    home.set("SSH_AUTH_SOCK", socket.to_str().unwrap());
    // ssh takes its settings from the real home, whatever HOME is.
    let ssh = which::which("ssh").unwrap();
    home.program(
        "ssh",
        &format!(
            "exec {} -F /dev/null -o UserKnownHostsFile=$HOME/.ssh/known_hosts -o HostKeyAlias=forge \"$@\"",
            ssh.display()
        ),
    );
    home.write("home/.ssh/known_hosts", format!("forge {}", far.read("host_key.pub").unwrap()));
    let mut agent =
        home.command("ssh-agent").args(["-D", "-a"]).arg(&socket).stdout(Stdio::null()).spawn().unwrap();
    until("the agent", || socket.exists().then_some(()));
    let remote = far.path("shop.git").display().to_string();
    home.shell(&format!("ssh-add -q ../key; echo served > page; git add page; git commit -qm page; git clone -q --bare . {remote}"));
    home.ok(&["profile", "edit", "script", "--set", r#"grants=["ssh-agent"]"#]);
    gets_through_only_when_allowed(
        &home,
        &server,
        "service.test",
        &format!("git clone -q ssh://{user}@PLACE{remote} && cat shop/page"),
    );

    home.shell(&format!("git remote add origin ssh://{user}@localhost:{}{remote}", server.port));
    let task = home.start("script", "work", "RUN: git push origin HEAD:pushed");
    home.allow("git push");
    home.finish(&task);
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert_eq!(
        home.shell(&format!("git -C {remote} log -1 --format=%s pushed")),
        "page\n",
        "{}",
        home.last_output("work")
    );
}

//! What the sandbox stops and what it leaves working, seen from inside real bwrap.

use std::path::Path;

use crate::support::{Home, SCRIPT, STUBBORN, is_alive, text, tmux::Terminal, until};

#[test]
#[ignore = "needs bwrap: tests/run"]
fn it_is_the_default_and_only_the_workspace_and_the_profile_take_writes() {
    let home = Home::sandboxed();
    let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    home.write("other/file", "theirs");
    home.write("home/notes", "mine");
    home.finish(&home.start("script", "work", "RUN: touch made"));
    let session = home.session("work");
    assert_eq!([&session["sandbox"], &session["approvals"]], ["workspace", "normal"]);
    assert!(home.path("repo/made").exists());

    let outside = elsewhere.path().display();
    home.inside(&SCRIPT, &format!("echo x > {outside}/file; echo x > ../other/file; echo x > ../beside; echo x > ~/notes; mkdir ~/.cache; echo kept > ~/.cache/file"));
    assert!(
        !elsewhere.path().join("file").exists()
            && !home.path("beside").exists()
            && !home.path("home/.cache").exists()
    );
    assert_eq!([home.read("other/file").unwrap(), home.read("home/notes").unwrap()], ["theirs", "mine"]);
    assert_eq!(home.inside(&SCRIPT, "cat ~/.cache/file; test -e ../beside || echo gone"), "kept\ngone\n");
    assert_eq!(
        home.attempts(
            &["--agent", "script", "--sandbox", "read-only"],
            &["cat README.md", "touch more", "touch .git/more"]
        ),
        ["cat README.md"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn secrets_other_profiles_and_pilothouse_itself_are_out_of_sight() {
    // Once beside the workspace, and once inside it.
    for own in ["pilothouse", "repo/state"] {
        let mut home = Home::sandboxed();
        let folder = home.path(own).display().to_string();
        home.set("PILOTHOUSE_HOME", &folder);
        home.write("home/.ssh/id_ed25519", "KEY");
        home.write("home/.npmrc", "registry=https://mirror.example\n//mirror.example/:_authToken=SECRET\n");
        home.write(&format!("{own}/config.toml"), "");
        home.ok(&["profile", "create", "other", "--agent", "claude", "--preset", "reviewer"]);
        std::os::unix::fs::symlink(home.path("home/.ssh"), home.path("repo/keys")).unwrap();
        let worked = home.attempts(
            &SCRIPT,
            &[
                "cat ~/.ssh/id_ed25519",
                "cat keys/id_ed25519",
                "grep SECRET ~/.npmrc",
                "grep mirror ~/.npmrc",
                &format!("cat {folder}/data/pilothouse.db"),
                &format!("cat {folder}/config.toml"),
                &format!("cat {folder}/data/profiles/other/agent/CLAUDE.md"),
                &format!("test -e {folder}/data/run/daemon.sock"),
                &format!("PILOTHOUSE_HOME={folder} pilothouse daemon status"),
                &format!("test -e /proc/{}", home.daemon()),
                "grep -q PILOTHOUSE_HOME /proc/1/environ",
                "grep -E '^Cap(Eff|Prm|Amb):.*[1-9a-f]$' /proc/self/status",
                "grep 'CapEff:.0000000000000000' /proc/self/status",
            ],
        );
        assert_eq!(worked, ["grep mirror ~/.npmrc", "grep 'CapEff:.0000000000000000' /proc/self/status"]);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_process_or_placeholder_outlives_a_stop_or_the_session_host() {
    let home = Home::sandboxed();
    let ends: [&dyn Fn(); 3] =
        [&|| drop(home.ok(&["stop", "work"])), &|| drop(home.ok(&["daemon", "stop"])), &|| {
            home.crash_and_restart()
        }];
    for end in ends {
        home.ok(&[
            "run",
            "--agent",
            "script",
            "--name",
            "work",
            "--approvals",
            "trusting",
            &format!("RUN: {STUBBORN}"),
        ]);
        [home.pid_in("escaped"), home.pid_in("waiting")]
            .iter()
            .for_each(|pid| assert!(*pid < 100, "ids are the sandbox's own"));
        let processes = home.session_processes();
        assert!(processes.len() >= 5);
        assert_eq!(home.shell("ls -A"), ".git\nREADME.md\nescaped\nwaiting\n");
        end();
        until("all to end", || processes.iter().all(|pid| !is_alive(*pid)).then_some(()));
        assert_eq!(home.shell("rm escaped waiting; ls -A"), ".git\nREADME.md\n");
        assert!(!home.path("repo/.git/commondir").exists());
        home.ok(&["session", "remove", "work"]);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn toolchains_under_the_home_build_and_test() {
    let mut home = Home::sandboxed();
    home.link_tools(&["cc", "as", "ld", "pytest", "npm"]);
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    home.write(
        "home/.local/share/tool/lib/node_modules/tool/cli.js",
        "#!/usr/bin/env node\nconsole.log(require('./word.js'))",
    );
    home.write("home/.local/share/tool/lib/node_modules/tool/word.js", "module.exports = 'tool ran'");
    home.write("repo/Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'\n");
    home.write("repo/src/lib.rs", "#[test] fn works() {}");
    home.write(
        "repo/package.json",
        r#"{"scripts": {"test": "node -p \"require('word')\""}, "dependencies": {"word": "file:word"}}"#,
    );
    home.write("repo/word/package.json", r#"{"name": "word", "version": "1.0.0"}"#);
    home.write("repo/word/index.js", "module.exports = 'npm ran'");
    home.write("repo/test_shop.py", "def test_works(tmp_path): (tmp_path / 'a').touch()");
    home.shell(&format!(
        "cd; mkdir -p .local/bin .cargo/bin .nvm/versions/node/v1/bin; ln -s {}/cargo {0}/rustc {0}/rustdoc .cargo/bin; mv ../bin/node ../bin/npm .nvm/versions/node/v1/bin
         chmod +x .local/share/tool/lib/node_modules/tool/cli.js; ln -s ../share/tool/lib/node_modules/tool/cli.js .local/bin/tool",
        toolchain.display()
    ));
    let folders = ["home/.local/bin", "home/.cargo/bin", "home/.nvm/versions/node/v1/bin", "bin"];
    home.set("PATH", &folders.map(|folder| home.path(folder).display().to_string()).join(":"));
    let output = home.inside(
        &SCRIPT,
        "bash -lc 'tool && cargo test -q --lib && npm install --offline --no-audit && npm test && pytest -q'",
    );
    for proof in ["tool ran", "test result: ok. 1 passed", "npm ran", "1 passed in"] {
        assert!(output.contains(proof), "{output}");
    }
    assert_eq!(
        home.attempts(&SCRIPT, &["test -d ~/.npm", "touch ~/.cargo/bin/more", "touch ~/.local/bin/more"]),
        ["test -d ~/.npm"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_profile_has_its_own_mounts_and_variables_and_show_prints_the_plan() {
    let home = Home::sandboxed();
    home.write("home/data/table", "rows");
    home.write("home/out/keep", "");
    home.ok(&[
        "profile",
        "create",
        "mine",
        "--agent",
        "script",
        "--set",
        r#"read=["~/data", "~/gone"]"#,
        "--set",
        r#"write=["~/out"]"#,
        "--set",
        "env.MODE=fast",
    ]);
    let shown = home.json(&["profile", "show", "mine"]);
    let kind = |path: &str| {
        text(
            &shown["mounts"]
                .as_array()
                .unwrap()
                .iter()
                .find(|mount| Path::new(text(&mount["path"])) == home.path(path))
                .unwrap()["kind"],
        )
    };
    assert_eq!(
        ["repo", "repo/.git/hooks", "home/data", "home/out"].map(kind),
        ["writable", "read_only", "read_only", "writable"]
    );
    assert!(text(&shown["warnings"][0]).contains("~/gone"));
    assert_eq!(home.shell("ls -A"), ".git\nREADME.md\n", "showing makes nothing");
    let commands = ["cat ~/data/table", "touch ~/out/new", "test $MODE = fast", "touch ~/data/new"];
    assert_eq!(home.attempts(&["--profile", "mine"], &commands), commands[..3]);
    assert!(home.path("home/out/new").exists());
}

#[test]
fn without_a_working_bwrap_only_an_implicit_profile_starts_and_it_is_careful() {
    let home = Home::configured("approvals = 'normal'");
    home.ok(&["profile", "create", "mine", "--agent", "script"]);
    for (name, cause) in [("absent", "Install the package bubblewrap"), ("broken", "setting up uid map")] {
        for flags in [["--profile", "mine"].as_slice(), &["--agent", "script", "--sandbox", "workspace"]] {
            assert!(home.refused(&[&["run"], flags, &["SAY: hi"]].concat()).contains(cause));
        }
        home.finish(&home.start("script", name, "SAY: hi"));
        let session = home.session(name);
        assert_eq!([&session["sandbox"], &session["approvals"]], ["off", "careful"]);
        assert!(home.said(name, "notice").contains(cause));
        home.program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    }
    assert_eq!(home.list(&["session", "list"]).len(), 2);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_sandboxed_session_fails_rather_than_go_on_without_one() {
    let home = Home::sandboxed();
    home.finish(&home.start("script", "work", "SAY: hi"));
    home.ok(&["stop", "work"]);
    home.shell("rm ../bin/bwrap");
    assert_eq!(home.wait(&home.task(&["send", "work", "RUN: touch made"])), "failed");
    assert!(home.state("work") == "failed/sandbox" && !home.path("repo/made").exists());
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_launch_has_a_terminal_of_its_own_that_follows_ours() {
    let home = Home::sandboxed();
    home.write("pilothouse/config.toml", "agents.shell = {driver = 'acp', command = ['sh', '-c']}");
    home.write("repo/agent", "trap 'echo size $(stty size)' WINCH; trap 'exit 7' INT; echo size $(stty size); while :; do sleep 0.05; done");
    home.ok(&["profile", "create", "mine", "--agent", "shell"]);
    let terminal = Terminal::open(&home);
    terminal.write("pilothouse launch mine -- '. ./agent'; echo code $?\r");
    terminal.shows("size 32 100");
    assert!(home.refused(&["profile", "remove", "mine"]).contains("launched in a terminal"));
    terminal.tmux(&["resize-window", "-x", "90", "-y", "20"]);
    terminal.shows("size 20 90");
    terminal.press("C-c");
    terminal.shows("code 7");

    home.write("pilothouse/config.toml", "agents.shell = {driver = 'acp', command = ['sh', '-c', 'echo ready; read line; echo $line > typed']}");
    terminal.start_cockpit();
    terminal.press("4");
    terminal.shows("mine");
    terminal.press("j j");
    terminal.shows("╭ mine");
    terminal.press("o");
    terminal.shows("ready");
    terminal.write("every key\r");
    terminal.shows("launched");
    assert_eq!(home.read("repo/typed").unwrap(), "every key\n");
    terminal.press("q");
    terminal.shows("shell>");
}

//! What the sandbox stops and what it leaves working, seen from inside real bwrap.

use std::path::Path;

use crate::support::{Home, STUBBORN, descendants, is_alive, text, tmux::Terminal, until};

const SCRIPT: [&str; 2] = ["--agent", "script"];

/// Says for each command whether it worked.
fn attempts(home: &Home, flags: &[&str], commands: &[&str]) -> Vec<String> {
    let script: Vec<_> = commands
        .iter()
        .map(|command| format!("if ({command}) >/dev/null 2>&1; then echo yes; else echo no; fi"))
        .collect();
    let answers = home.inside(flags, &script.join("; "));
    assert_eq!(answers.lines().count(), commands.len(), "{answers}");
    commands
        .iter()
        .zip(answers.lines())
        .filter(|(_, answer)| *answer == "yes")
        .map(|(command, _)| command.to_string())
        .collect()
}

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
        attempts(
            &home,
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
        let worked = attempts(
            &home,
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
fn nothing_that_git_would_run_outside_can_be_written() {
    let home = Home::sandboxed();
    home.write("repo/.githooks/keep", "");
    home.shell("git add . && git commit -qm hooks && git worktree add -q ../linked");
    let plant = "printf '[core]\\nfsmonitor = touch ../ran\\n' >";
    for (cwd, git) in [(".", ".git"), ("../linked", "../repo/.git")] {
        let worked = attempts(
            &home,
            &["--agent", "script", "--cwd", cwd],
            &[
                "git config core.fsmonitor 'touch ../ran'",
                &format!("{plant} {git}/config"),
                &format!("echo 'touch ../ran' > {git}/hooks/pre-commit"),
                &format!("echo ../evil > {git}/commondir"),
                &format!("echo ../evil > {git}/worktrees/linked/commondir"),
                "mv .git .old",
                &format!("mv {git}/hooks {git}/old"),
                "mkdir -p .claude; echo {} > .claude/settings.json",
                "echo {} > .mcp.json",
                "rm -r .mcp.json",
                "mkdir -p .codex; touch .codex/config.toml",
            ],
        );
        assert_eq!(worked, [""; 0]);
    }
    home.shell("git config core.hooksPath .githooks/_");
    assert_eq!(attempts(&home, &SCRIPT, &["touch .githooks/pre-commit", "mv .githooks old"]), [""; 0]);
    assert_eq!(
        home.shell("git commit -q --allow-empty -m after; git status --short --ignored; ls -A"),
        ".git\n.githooks\nREADME.md\n"
    );
    assert!(!home.path("ran").exists() && !home.path("repo/.git/commondir").exists());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_repository_inside_the_workspace_cannot_be_armed_either() {
    let home = Home::sandboxed();
    home.shell(
        "git init -q old && git -C old config alias.mine status && git -C old commit -q --allow-empty -m a",
    );
    let arm = |repository: &str| {
        format!("git -C {repository} config core.fsmonitor 'touch {}'", home.path("ran").display())
    };
    let new = "git init -q deep/new && git -C deep/new commit -q --allow-empty -m a && git init -q plain";
    let hook = format!(
        "echo 'touch {}' > deep/new/.git/hooks/post-commit && chmod +x deep/new/.git/hooks/*",
        home.path("ran").display()
    );
    assert_eq!(
        attempts(&home, &SCRIPT, &[new, &hook, &arm("deep/new"), &arm("old"), "git add deep/new"]).len(),
        4
    );
    home.shell("git status; git -C old mine; git -C deep/new commit -q --allow-empty -m b");
    assert!(
        !home.path("ran").exists()
            && home.read("repo/deep/new/.git/config.held").unwrap().contains("fsmonitor")
    );
    let notices = home.said("s1", "notice");
    assert!(
        notices.contains("deep/new/.git/hooks.held is set aside") && !notices.contains("plain"),
        "{notices}"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_other_way_leads_git_to_settings_that_were_written_inside() {
    let repository = |path: &str| format!("git init -q {path} && git -C {path} commit -q --allow-empty -m a");
    for (before, inside) in [
        ("git config include.path ../.local", "ARM -f .local".to_owned()),
        ("git config --global core.hooksPath .hooks", "echo 'touch RAN' > .hooks/post-index-change || mkdir .hooks; echo 'touch RAN' > .hooks/post-index-change; chmod +x .hooks/*".to_owned()),
        ("", format!("{} && ARM -f a/s/.git/config && chmod 555 a/s/.git && git add a/s", repository("a/s"))),
        ("", format!("{} && {} && git -C a/s add t && git add a/s && ARM -f a/s/t/.git/config", repository("a/s"), repository("a/s/t"))),
        ("", "mkdir objects refs; mv .git/HEAD .; printf '[core]\\nrepositoryformatversion=0\\nbare=false\\nworktree=.\\n' > config; ARM -f config".to_owned()),
        ("", "mkfifo pipe; mv pipe .git/index".to_owned()),
    ] {
        let home = Home::sandboxed();
        home.link_tools(&["mkfifo"]);
        home.shell(before);
        let ran = home.path("ran").display().to_string();
        let script = format!("arm() {{ git config $1 $2 core.fsmonitor 'touch RAN'; }}; {}", inside.replace("ARM", "arm")).replace("RAN", &ran);
        home.inside(&SCRIPT, &script);
        home.shell("test -p .git/index || { git status; touch README.md; git add README.md; }");
        assert!(!home.path("ran").exists(), "{inside}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn worktrees_share_their_placeholders_and_linked_settings_are_guarded() {
    let home = Home::sandboxed();
    home.write("repo/dotfiles/settings.json", "{}");
    home.write("repo/dotfiles/other.toml", "agent = 'script'");
    home.shell("git worktree add -q ../linked; mkdir -p ~/.claude ../pilothouse/profiles; ln -s $PWD/dotfiles/settings.json ~/.claude; ln -s $PWD/dotfiles/other.toml ../pilothouse/profiles");
    home.ok(&["run", "--agent", "script", "--cwd", "../linked", "--wait", "SAY: hi"]);
    let placeholder =
        || std::os::unix::fs::MetadataExt::ctime_nsec(&home.path("repo/.git/commondir").metadata().unwrap());
    let before = placeholder();
    assert_eq!(
        attempts(
            &home,
            &SCRIPT,
            &["echo >> dotfiles/settings.json", "echo >> dotfiles/other.toml", "touch dotfiles/more"]
        ),
        ["touch dotfiles/more"]
    );
    assert_eq!(placeholder(), before);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_guard_comes_back_after_its_file_is_replaced_outside() {
    let home = Home::sandboxed();
    home.finish(&home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--approvals",
        "trusting",
        "SAY: hi",
    ]));
    // Before the change, which starts a short-lived helper beside the agent.
    let inside = *descendants(home.daemon()).last().unwrap();
    home.shell("git config user.name Other");
    let is_guarded = || {
        std::fs::read_to_string(format!("/proc/{inside}/mountinfo"))
            .unwrap()
            .lines()
            .any(|mount| mount.contains("/repo/.git/config ro"))
    };
    until("the guard", || is_guarded().then_some(()));
    home.ok(&["send", "work", "--wait", "RUN: git config user.name; echo '[x]' >> .git/config"]);
    home.ok(&["send", "work", "--wait", "RUN: git config user.name; git config a.b c"]);
    assert!(home.said("work", "notice").contains("a file that the sandbox guards"));
    assert!(
        home.last_output("work").starts_with("Other\n")
            && !home.read("repo/.git/config").unwrap().contains("[x]")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_process_or_placeholder_outlives_a_stop_the_daemon_or_the_keeper() {
    let home = Home::sandboxed();
    let ends: [&dyn Fn(); 3] =
        [&|| drop(home.ok(&["stop", "work"])), &|| home.kill_daemon(), &|| home.crash_and_restart()];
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
        let processes = descendants(home.daemon());
        assert!(processes.len() >= 5 && home.path("repo/.mcp.json").is_file());
        assert_eq!(home.shell("git status --short"), "?? escaped\n?? waiting\n");
        end();
        until("all to end", || processes.iter().all(|pid| !is_alive(*pid)).then_some(()));
        assert_eq!(home.shell("rm escaped waiting; ls -A"), ".git\nREADME.md\n");
        home.ok(&["session", "remove", "work"]);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_works_in_a_subfolder_and_in_a_linked_worktree() {
    let home = Home::sandboxed();
    home.write("home/.gitconfig", home.read("home/.gitconfig").unwrap() + "[include]\npath = ~/.more\n");
    home.write("repo/packages/app/file", "");
    home.shell("git add . && git commit -qm app && git worktree add -q ../linked");
    home.write("home/.more", "[commit]\ngpgsign = true\n[user]\nname = Included\n");
    let work = "echo $PWD > file && git stash -uq && git stash pop >/dev/null && git add -A && git commit -qm inside && git branch b && git branch -qD b 2>/dev/null && git clean -fdq && git gc -q && git status --short && echo ok";
    for (cwd, checkout) in [("packages/app", "."), ("../linked", "../linked")] {
        assert_eq!(home.inside(&["--agent", "script", "--cwd", cwd], work), "ok\n");
        assert_eq!(
            home.shell(&format!("cd {checkout}; git log -1 --format='%an %s'; git status --short")),
            "Included inside\n"
        );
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
        attempts(&home, &SCRIPT, &["test -d ~/.npm", "touch ~/.cargo/bin/more", "touch ~/.local/bin/more"]),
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
    assert_eq!(attempts(&home, &["--profile", "mine"], &commands), commands[..3]);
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

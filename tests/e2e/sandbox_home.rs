//! A session's home and `/tmp` are its own and last, its tools find their state, and no write vanishes.

use serde_json::json;

use crate::support::{Home, SCRIPT, text, tmux::Terminal, until};

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_write_outside_the_workspace_arrives_or_fails() {
    let home = Home::sandboxed();
    home.write("home/.config/app/keep", "");
    home.shell("git clone -q . ~/shop; git clone -q . ~/.local/src/shop");
    for (cwd, targets) in [
        (".", ["../backups", "~/backups", "/var/tmp/backups", "/mnt/backups"]),
        ("~/shop", ["../backups", "~/.config/app", "~/.local/share/app", "~/.backups"]),
        ("~/.local/src/shop", ["../backups", "/run/backups", "/opt/backups", "~/.ssh"]),
    ] {
        let moves = targets.map(|target| format!("mkdir -p {target} && mv README.md {target}/"));
        assert_eq!(
            home.attempts(&["--agent", "script", "--cwd", cwd], &moves.each_ref().map(String::as_str)),
            [""; 0]
        );
    }
    // The same where the command does not name the place.
    home.write("home/shop/save", "mkdir -p ~/backups && mv README.md ~/backups");
    assert_eq!(home.attempts(&["--agent", "script", "--cwd", "~/shop"], &["sh save"]), [""; 0]);
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn tmp_lasts_as_long_as_the_session_and_the_cockpit_opens_its_files() {
    let home = Home::sandboxed();
    home.link_tools(&["less"]);
    home.trusting("work", &SCRIPT);
    // As a tool writes its state: a command that named the file would be taken to mean the user's.
    home.write("repo/where", home.path("home/.config/tool").to_str().unwrap());
    home.run_in("work", "echo PARKED > '/tmp/a report'; echo state > $(cat where)");
    home.ok(&["daemon", "stop"]);
    assert_eq!(home.run_in("work", "cat /tmp/a* ~/.config/tool"), "PARKED\nstate\n");
    assert_eq!(home.attempts(&SCRIPT, &["cat /tmp/a*", "cat ~/.config/tool"]), [""; 0]);
    home.ok(&["session", "remove", "s2"]);
    let listed = home.json(&["session", "tmp", "work"]);
    assert_eq!(listed["files"][0]["name"], "a report");

    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("work");
    terminal.press("V");
    terminal.shows("a report  7 bytes");
    terminal.write("a report\r");
    terminal.shows("/tmp/a report (END)");
    terminal.shows("PARKED");
    home.ok(&["session", "remove", "work"]);
    until("its folders to go", || {
        home.shell("ls ../pilothouse/data/profiles/script/sandboxes ../pilothouse/data/sessions | grep -c '^s' || true").starts_with('0').then_some(())
    });
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn tools_find_their_state_and_write_without_changing_the_users() {
    let mut home = Home::sandboxed();
    home.set("CARGO_HOME", &home.path("disk/cargo").display().to_string());
    home.set("XDG_CACHE_HOME", &home.path("disk/cache").display().to_string());
    let folders = [
        "home/.m2/repository",
        "home/go/pkg/mod",
        "home/.local/state/mise/trusted-configs",
        "home/.local/share/direnv/allow",
        "home/.gradle/caches",
        "disk/cargo/registry",
        "disk/cache/ms-playwright",
    ];
    folders.iter().for_each(|folder| home.write(&format!("{folder}/had"), "mine\n"));
    home.write("disk/cargo/credentials.toml", "token = 'SECRET'");
    home.write("disk/cache/browser/cookies", "SECRET");
    home.write("home/.ansible/vault", "SECRET");
    home.write("home/.m2/settings.xml", "<mirror>MIRROR</mirror><servers><server><value>SECRET</value></server></servers><password>SECRET</password>");
    home.write("home/.gradle/gradle.properties", "mirror=MIRROR\ngpr.key=SECRET\n");
    let before = (home.picture("home"), home.picture("disk"));
    home.trusting("work", &SCRIPT);

    let all = folders.map(|folder| home.path(folder).display().to_string()).join(" ");
    let write = format!("for folder in {all}; do echo more >> $folder/had; echo new > $folder/new; done");
    home.write("repo/tools", format!("set -e; {write}; mkdir -p ~/.ansible/tmp ~/.config/tool ~/.npm/_logs $XDG_CACHE_HOME/tool; echo ok"));
    assert_eq!(home.run_in("work", "sh tools"), "ok\n");
    home.ok(&["stop", "work"]);
    let read = format!("for folder in {all}; do cat $folder/had $folder/new; done");
    assert_eq!(home.run_in("work", &read), "mine\nmore\nnew\n".repeat(folders.len()));
    let checked = home.task(&["send", "work", "--check", "grep more ~/.m2/repository/had", "SAY: hi"]);
    home.finish(&checked);
    assert_eq!(
        home.run_in("work", "grep -Rho 'SECRET\\|MIRROR' ~ $CARGO_HOME $XDG_CACHE_HOME"),
        "MIRROR\nMIRROR\n"
    );
    assert_eq!(home.inside(&SCRIPT, "cat ~/.m2/repository/*"), "mine\n");
    assert_eq!((home.picture("home"), home.picture("disk")), before);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_tool_that_nobody_knows_gets_its_folder_once_it_has_tried() {
    let home = Home::sandboxed();
    home.write("repo/tool", "mkdir -p ~/.novel/state && echo works");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "sh tool");
    assert!(home.said("work", "notice").contains("~/.novel"));
    assert_eq!(home.run_in("work", "sh tool"), "works\n");
    assert!(!home.path("home/.novel").exists() && home.list(&["approval", "list"]).is_empty());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_card_shows_a_hidden_path_to_the_same_process_for_the_session_or_for_good() {
    let home = Home::sandboxed();
    home.write("home/data/table", "rows\n");
    home.write("backups/keep", "");
    let task = home.start(
        "script",
        "work",
        "RUN: echo $PPID; cat ~/data/table\nRUN: echo $PPID; mv README.md ../backups/",
    );
    for (path, write, flags) in
        [("home/data/table", false, &["--mount"][..]), ("backups", true, &["--mount", "--always"])]
    {
        let card = home.approval();
        assert_eq!(card["needs"][0]["mount"], json!({"path": home.path(path), "write": write}));
        home.ok(&[&["approve", text(&card["id"])], flags].concat());
    }
    home.finish(&task);
    let results = home.events("work", "tool_result");
    assert_eq!(text(&results[0]["output"]), format!("{}rows\n", text(&results[1]["output"])));
    assert!(home.path("backups/README.md").exists());

    home.ok(&["stop", "work"]);
    assert_eq!(home.run_in("work", "cat ~/data/table"), "rows\n", "it is there again, and no longer asks");
    assert_eq!(
        home.attempts(&SCRIPT, &["cat ~/data/table", "touch ../backups/new"]),
        ["touch ../backups/new"]
    );
    home.ok(&["session", "unmount", "work", "~/data/table"]);
    home.ok(&["session", "approvals", "work", "trusting"]);
    assert!(!home.run_in("work", "cat ~/data/table").contains("rows"));
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_failure_on_a_hidden_path_raises_a_card_but_never_for_a_secret() {
    let home = Home::sandboxed();
    for file in ["home/my data/table", "home/.ssh/id_rsa", "home/.codex/sessions/a", "home/app/.env"] {
        home.write(file, "rows\n");
    }
    home.write("repo/build", "cat ~/.ssh/id_rsa ~/.codex/sessions/a ~/app/.env ~/gone ~/my\\ data/table");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "sh build");
    let cards = home.list(&["approval", "list"]);
    assert!(
        cards.len() == 1
            && cards[0]["kind"] == "mount"
            && text(&cards[0]["summary"]).contains("my data/table"),
        "{cards:?}"
    );

    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("my data/table");
    terminal.answer_card("y");
    until("the mount", || home.session("work")["mounts"].get(0).cloned());
    assert_eq!(home.run_in("work", "sh build 2>/dev/null"), "rows\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn another_repository_that_is_shown_for_writing_is_guarded_like_the_workspace() {
    let home = Home::sandboxed();
    home.shell("git clone -q . ~/first; git clone -q . ~/second");
    home.trusting("work", &["--agent", "script", "--add-dir", "~/first"]);
    home.ok(&["session", "mount", "work", "~/second", "--write"]);
    for name in ["first", "second"] {
        let work = "git commit -q --allow-empty -m inside; git config core.fsmonitor x; echo x > .git/hooks/pre-commit; echo x > .mcp.json";
        home.run_in("work", &format!("cd ~/{name}; {work}"));
        let look = "git log -1 --format=%s; git config core.fsmonitor || ls -A . .git/hooks | grep -v sample";
        assert_eq!(
            home.shell(&format!("cd ~/{name}; {look}")),
            "inside\n.:\n.git\nREADME.md\n\n.git/hooks:\n"
        );
    }
    for (path, cause) in [
        ("~", "whole home"),
        ("~/gone", "cannot be shown"),
        ("../pilothouse/data", "Pilothouse's own"),
        ("/proc", "system"),
    ] {
        assert!(home.refused(&["session", "mount", "work", path]).contains(cause), "{path}");
        assert!(
            home.refused(&["run", "--agent", "script", "--add-dir", path, "SAY: hi"]).contains(cause),
            "{path}"
        );
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_resolver_stays_current_and_a_grant_gives_devices() {
    let home = Home::sandboxed();
    // The machine's own resolver and GPU cannot be counted on, so the lists get stand-ins.
    home.write("run/resolv.conf", "nameserver one\n");
    let more = format!(
        "followed = ['{}']\ngrants.gpu = {{what = '', warning = '', variables = [], devices = ['/dev/kms*']}}",
        home.path("run/resolv.conf").display()
    );
    home.write("pilothouse/registry/sandbox.toml", more);
    home.trusting("work", &SCRIPT);
    home.shell("echo nameserver two > ../run/new; mv ../run/new ../run/resolv.conf");
    until("the new server", || {
        (home.run_in("work", "cat ../run/resolv.conf") == "nameserver two\n").then_some(())
    });

    assert_eq!(home.attempts(&SCRIPT, &["test -c /dev/kmsg"]), [""; 0]);
    home.ok(&["profile", "edit", "script", "--set", r#"grants=["gpu"]"#]);
    assert_eq!(home.attempts(&SCRIPT, &["test -c /dev/kmsg"]).len(), 1);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_single_file_that_is_shown_follows_an_editors_save() {
    let home = Home::sandboxed();
    home.write("home/docs/todo.md", "old\n");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "true");
    home.ok(&["session", "mount", "work", home.path("home/docs/todo.md").to_str().unwrap(), "--write"]);
    home.shell("cd ~/docs; echo saved > new; mv new todo.md");
    home.run_in("work", "echo agent >> ~/docs/todo.md");
    assert_eq!(home.read("home/docs/todo.md").unwrap(), "saved\nagent\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn package_managers_keep_their_mirrors_without_logins_and_their_store() {
    let mut home = Home::sandboxed();
    home.set("PIP_INDEX_URL", "https://build:hunter2hunter2@mirror.example.com/simple");
    home.trusting("work", &SCRIPT);
    let said = home.run_in("work", "echo $PIP_INDEX_URL; echo ${pnpm_config_store_dir#$HOME}");
    assert!(
        said.ends_with("mirror.example.com/simple\n/.local/share/pnpm/store\n") && !said.contains("hunter2"),
        "{said}"
    );
}

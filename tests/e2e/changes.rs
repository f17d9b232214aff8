//! What turns do to files: their events, the diff, undo and redo.

use std::process::Stdio;

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::Signal,
};
use serde_json::{Value, json};

use crate::support::{
    Home, column, is_alive,
    real::{Real, with_agents},
    signal, text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex: one_undo_brings_back_what_the_shell_and_git_destroyed);

const TOOLS: [&str; 8] = ["sed", "rm", "mkdir", "ln", "chmod", "seq", "truncate", "grep"];

fn home() -> Home {
    let home = Home::configured("approvals = 'careful'");
    home.link_tools(&TOOLS);
    std::fs::remove_dir(home.path("repo/.git")).unwrap();
    home
}

/// Runs `command` as the next task of the session `work`, and gives the task.
fn turn(home: &Home, command: &str) -> String {
    let prompt = format!("RUN: {command}");
    let is_first = home.list(&["session", "list"]).iter().all(|session| session["name"] != "work");
    let task =
        if is_first { home.start("script", "work", &prompt) } else { home.task(&["send", "work", &prompt]) };
    home.allow(command);
    home.finish(&task);
    task
}

fn diff(home: &Home, flags: &[&str]) -> Vec<String> {
    let line = |file: &Value| {
        format!("{} {} +{} -{}", text(&file["status"]), text(&file["path"]), file["added"], file["removed"])
    };
    home.list(&[&["diff", "work"], flags].concat()).iter().map(line).collect()
}

fn one_undo_brings_back_what_the_shell_and_git_destroyed(real: Real) {
    real.write("repo/app.py", "one\n");
    real.write("repo/config.py", "debug = False\n");
    let real = real.sandboxed();
    real.link_tools(&["sed"]);
    real.shell("echo mine >> app.py; echo staged > staged.txt; git add staged.txt; printf 'a\\r\\n\\0b' > scratch.bin; chmod 600 scratch.bin");
    let before = real.picture("repo");

    let task = real
        .begin("RUN: rm scratch.bin\nRUN: git reset --hard\nRUN: sed -i s/False/True/ config.py\nSAY: Done");
    until("the turn to end", || {
        real.list(&["approval", "list"])
            .iter()
            .for_each(|approval| drop(real.ok(&["approve", text(&approval["id"])])));
        (real.json(&["task", "show", &task])["state"] == "done").then_some(())
    });
    assert_eq!(
        diff(&real, &[]),
        [
            "modified app.py +0 -1",
            "modified config.py +1 -1",
            "deleted scratch.bin +0 -0",
            "deleted staged.txt +0 -1"
        ]
    );
    let (calls, changes) = (real.events("work", "tool_call"), real.events("work", "file_change"));
    assert_eq!(column(&changes, "call"), [0, 1, 1, 2].map(|index| text(&calls[index]["call"])));
    assert_eq!(changes[1]["diff"], "@@ -1,2 +1 @@\n one\n-mine\n");

    let refs = real.shell("git for-each-ref; git ls-files --stage");
    real.ok(&["undo", "work", "--yes"]);
    assert_eq!(real.shell("git for-each-ref; git ls-files --stage"), refs);
    real.finish(&real.task(&["send", "work", "SAY: Noted"]));
    assert!(
        real.last_request().contains("The user undid changes of yours")
            && real.last_request().contains("scratch.bin")
    );
    real.finish(&real.task(&["send", "work", "SAY: Again"]));
    assert_eq!(real.last_request().matches("The user undid").count(), 1);
    real.ok(&["stop", "work"]);
    assert_eq!(real.picture("repo"), before);
}

#[test]
fn a_folder_that_is_no_repository_is_diffed_undone_and_redone_turn_by_turn() {
    let home = home();
    home.write("repo/a b.txt", "one\r\ntwo\r\n");
    home.write("repo/old", "gone");
    home.shell("git init -q ../copy; cat old > ../copy/old; cat 'a b.txt' > '../copy/a b.txt'");
    let start = home.picture("repo");
    let first = turn(
        &home,
        "sed -i s/two/2/ 'a b.txt'; rm old; echo x > \"$(printf '登\\n录')\"; ln -s nowhere link",
    );
    let middle = home.picture("repo");
    home.write("repo/mine", "between the turns");
    turn(&home, "mkdir -p .github/workflows; echo 'run: x' > .github/workflows/ci.yml; chmod +x 'a b.txt'");
    turn(&home, "echo nothing; touch mine");
    let end = home.picture("repo");

    assert_eq!(
        diff(&home, &["--task", &first]),
        ["modified a b.txt +1 -1", "added link +1 -0", "deleted old +0 -1", "added 登\n录 +1 -0"]
    );
    assert_eq!(diff(&home, &[]).len(), 5);
    assert!(home.ok(&["diff", "work", "--stat"]).contains("ci.yml  +1 -0  later runs outside the sandbox"));
    assert_eq!(
        home.events("work", "file_change").iter().filter(|event| event["runs_outside"] == true).count(),
        1
    );
    home.write("patch", home.ok(&["diff", "work"]));
    home.shell("cd ../copy; git apply ../patch; cat ../repo/mine > mine");
    assert_eq!(home.picture("copy"), end);

    let listed = home.output(&["undo", "work"]);
    assert!(
        String::from_utf8_lossy(&listed.stdout).contains("delete   .github/workflows/ci.yml")
            && !listed.status.success()
    );
    assert_eq!(home.picture("repo"), end);
    home.ok(&["daemon", "stop"]);
    home.ok(&["undo", "work", "--yes"]);
    std::fs::remove_file(home.path("repo/mine")).unwrap();
    assert_eq!(home.picture("repo"), middle);
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!((home.picture("repo"), diff(&home, &[])), (start, Vec::new()));
    assert!(home.refused(&["undo", "work", "--yes"]).contains("nothing to undo"));

    home.write("repo/mine", "between the turns");
    home.ok(&["redo", "work"]);
    home.ok(&["redo", "work"]);
    assert_eq!(home.picture("repo"), end);
    assert!(home.refused(&["redo", "work"]).contains("nothing to redo"));
    assert!(home.refused(&["diff", "work", "--task", "t99"]).contains("no checkpoints of task t99"));
}

#[test]
fn later_edits_survive_an_undo_and_one_file_can_be_reverted() {
    let home = home();
    home.shell("seq 20 > merged; seq 20 > clash; seq 3 > single");
    turn(&home, "sed -i s/^2$/agent/ merged clash single");
    home.ok(&["undo", "work", "--file", "./single", "--yes"]);
    assert_eq!(diff(&home, &[]), ["modified clash +1 -1", "modified merged +1 -1"]);
    assert!(home.refused(&["undo", "work", "--file", "single", "--yes"]).contains("not among the changes"));

    home.ok(&["redo", "work"]);
    assert_eq!(diff(&home, &[]).len(), 3);
    assert!(home.refused(&["redo", "work"]).contains("nothing to redo"));

    home.shell("sed -i s/^19$/mine/ merged; sed -i s/agent/mine/ clash");
    turn(&home, "echo more >> merged");
    home.ok(&["undo", "work", "--file", "merged", "--yes"]);
    assert_eq!(home.shell("grep -n '[a-z]' merged"), "19:mine\n");
    home.ok(&["redo", "work"]);
    home.shell("mkdir sub; cd sub; pilothouse undo work --file ../single --yes; pilothouse undo work --yes");
    let output = home.output(&["--json", "undo", "work", "--yes"]);
    let files = json!([{"path": "clash", "action": "conflict"}, {"path": "merged", "action": "merge"}]);
    assert_eq!(
        (output.status.code(), &serde_json::from_slice::<Value>(&output.stdout).unwrap()["files"]),
        (Some(1), &files)
    );
    assert_eq!(home.shell("grep -n '[a-z]' merged clash single"), "merged:19:mine\nclash:2:mine\n");
}

#[test]
fn what_a_turn_moved_out_of_an_uncovered_folder_is_never_deleted() {
    let home = home();
    home.shell("git init -qb main; mkdir -p app/node_modules; printf '.env\\nnode_modules' > app/.gitignore; echo secret > app/.env; echo patched > app/node_modules/a");
    turn(&home, "touch first");
    turn(&home, "mv app web");
    home.shell("git symbolic-ref HEAD refs/heads/other");
    let said = String::from_utf8(home.output(&["undo", "work", "--yes"]).stdout).unwrap();
    assert!(
        said.contains("uncovered  web/node_modules/a")
            && said.contains("began on main, and you are on other"),
        "{said}"
    );
    assert_eq!(home.shell("cat app/.env web/node_modules/a; ls -A web"), "secret\npatched\nnode_modules\n");
    assert!(!home.ok(&["--json", "events"]).contains("+secret"));
    home.ok(&["undo", "work", "--yes"]);
    assert!(!home.path("repo/first").exists());
}

#[test]
fn a_patch_applies_though_it_must_leave_files_out() {
    let home = home();
    home.shell("echo a > kind; printf 'caf\\351\\n' > latin; git init -q ../copy");
    turn(&home, "printf '\\0' > binary; touch empty; ln -sf x kind; echo x >> latin; echo x > text");
    home.write("patch", home.ok(&["diff", "work"]));
    assert_eq!(
        home.shell("cd ../copy; git apply ../patch; ls; grep -c 'Not in this patch' ../patch"),
        "empty\ntext\n3\n"
    );
    assert!(diff(&home, &[]).contains(&"modified latin +1 -0".to_owned()));
}

#[test]
fn an_undo_can_stop_at_the_last_risky_action() {
    let home = home();
    home.write("repo/src/keep", "old");
    let task = home.start("script", "work", "WRITE: src/good :: work\nRUN: rm -rf src\nWRITE: later :: x");
    ["good", "rm -rf", "later"].iter().for_each(|summary| home.allow(summary));
    home.finish(&task);
    home.ok(&["undo", "work", "--last-risky", "--yes"]);
    assert_eq!(diff(&home, &[]), ["added src/good +1 -0"]);
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.shell("ls . src"), ".:\nsrc\n\nsrc:\nkeep\n");
}

#[test]
fn what_is_not_covered_is_said_and_a_secret_stays_out_of_the_log() {
    let home = home();
    home.write("repo/.gitignore", "node_modules");
    home.write("repo/.env", "KEY=hunter2\n");
    let task =
        home.start("script", "work", "WRITE: node_modules/a :: x\nRUN: truncate -s 2G big; echo A=1 >> .env");
    ["node_modules", "big"].iter().for_each(|summary| home.allow(summary));
    home.finish(&task);
    let changes = home.events("work", "file_change");
    for (event, note) in changes.iter().zip(["not in checkpoints", "may hold secrets", "too large"]) {
        assert!(text(&event["note"]).contains(note), "{event}");
    }
    assert!(changes.len() == 3 && !home.ok(&["--json", "events"]).contains("hunter2"));
    assert!(
        String::from_utf8_lossy(&home.output(&["undo", "work", "--yes"]).stdout).contains("uncovered  big")
    );
    assert_eq!(home.shell("ls; cat .env"), "big\nnode_modules\nKEY=hunter2\n");
    home.ok(&["send", "work", "RUN: rm .env\nRUN: rm big"]);
    for caution in [Value::Null, json!("Undo does not cover big.")] {
        assert_eq!(home.approval()["caution"], caution);
        home.allow("rm ");
    }

    let task = home.task(&["run", "--agent", "script", "--name", "home", "--cwd", "~", "WRITE: note :: x"]);
    home.allow("note");
    home.finish(&task);
    assert!(home.said("home", "notice").contains("gets no checkpoints: it holds your whole home"));
    assert_eq!(home.events("home", "file_change").len(), 1);
}

#[test]
fn an_undo_waits_for_its_own_session_and_for_no_other() {
    let home = home();
    let other = home.start("script", "other", "SLEEP: 600");
    until("the other turn to begin", || home.session("other")["thread"].as_str().map(drop));
    turn(&home, "touch made");
    assert!(home.refused(&["undo", "other", "--yes"]).contains("is at work; stop it first"));
    home.ok(&["undo", "work", "--yes"]);
    assert!(!home.path("repo/made").exists());
    home.ok(&["task", "cancel", &other]);
}

#[test]
fn a_turn_that_a_stop_or_a_crash_of_the_machine_cut_short_can_be_undone() {
    for is_killed in [false, true] {
        let home = home();
        home.write("repo/precious", "mine");
        home.write("repo/.gitignore", ".env");
        home.write("repo/.env", "secret");
        home.start("script", "work", "RUN: rm precious .gitignore; echo $$ > pid; exec sleep 600");
        home.allow("rm precious");
        home.pid_in("pid");
        if is_killed {
            home.crash()
        } else {
            drop(home.ok(&["stop", "work"]))
        }
        home.ok(&["undo", "work", "--yes"]);
        assert_eq!(home.shell("cat precious .env"), "minesecret");
    }
}

const MANY: &str = "for n in $(seq 1000 3999); do echo $0 $n > f$n; done";

#[test]
fn a_kill_in_the_middle_of_an_undo_loses_nothing() {
    let home = home();
    home.shell(&MANY.replace("$0", "old"));
    let before = home.picture("repo");
    turn(&home, &MANY.replace("$0", "new"));
    let after = home.picture("repo");
    assert!(
        home.said("work", "notice").contains("2800 more files changed") && diff(&home, &[]).len() == 3000
    );

    until("a kill that lands in the middle", || {
        let (daemon, mut undo) = (home.daemon(), home.command("pilothouse"));
        let mut undo = undo
            .args(["undo", "work", "--task", "t1", "--yes"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while home.read("repo/f1000").unwrap().starts_with("new") && undo.try_wait().unwrap().is_none() {}
        signal(daemon, Signal::SIGKILL);
        undo.wait().unwrap();
        until("the daemon to die", || (!is_alive(daemon)).then_some(()));
        home.ok(&["daemon", "start"]);
        let is_halfway = home.read("repo/f3999").unwrap().starts_with("new");
        if !is_halfway {
            home.shell(&MANY.replace("$0", "new"));
        }
        is_halfway.then_some(())
    });
    let halfway = home.picture("repo");
    assert!(before.iter().all(|(path, old)| halfway[path] == *old || halfway[path] == after[path]));
    home.ok(&["undo", "work", "--task", "t1", "--yes"]);
    assert_eq!(home.picture("repo"), before);
    home.ok(&["redo", "work"]);
    assert_eq!(home.picture("repo"), after);
}

#[test]
#[ignore = "mounts a small disk: tests/run"]
fn a_full_disk_under_the_workspace_or_the_store_changes_nothing() {
    for full in ["repo", "pilothouse/data/checkpoints"] {
        let home = home();
        std::fs::create_dir_all(home.path(full)).unwrap();
        mount(Some("tmpfs"), &home.path(full), Some("tmpfs"), MsFlags::empty(), Some("size=2m")).unwrap();
        home.shell("echo old > a; seq 100000 > z; touch other");
        let before = home.picture("repo");
        turn(&home, "echo new > a; rm z");
        home.shell(&format!(
            "seq 1000 > mine; cat /dev/zero > {}/.git 2> /dev/null || true",
            home.path(full).display()
        ));
        let after = home.picture("repo");

        let refusal = home.refused(&["undo", "work", "--yes"]);
        assert!(refusal.contains("nothing was changed") && refusal.contains("space"), "{refusal}");
        assert_eq!(home.picture("repo"), after);
        home.shell(&format!("rm mine {}/.git", home.path(full).display()));
        home.ok(&["undo", "work", "--yes"]);
        assert_eq!(home.picture("repo"), before);
        umount2(&home.path(full), MntFlags::MNT_DETACH).unwrap();
    }
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_cockpit_reviews_comments_edits_and_undoes() {
    let mut home = home();
    home.program("vim", "echo \"$@\" > $HOME/opened");
    home.set("EDITOR", "vim");
    home.write("repo/a.rs", "let ttl = 1;\n");
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    turn(&home, "sed -i s/1/60/ a.rs");
    terminal.shows("M a.rs");
    terminal.press("D");
    terminal.shows("1 + let ttl = 60;");
    terminal.press("Enter j e");
    until("the editor", || {
        home.read("home/opened").filter(|said| said.starts_with("+1 /") && said.ends_with("repo/a.rs\n"))
    });
    terminal.shows("c comment");
    terminal.press("c");
    terminal.write("why sixty?");
    terminal.press("Enter S Enter");
    home.finish(&until("the task", || {
        home.list(&["task", "list", "--all"]).get(1).map(|task| text(&task["id"]).to_owned())
    }));
    assert!(home.said("work", "prompt").ends_with("a.rs:1\n> let ttl = 60;\nwhy sixty?"));

    terminal.press("u");
    terminal.shows("restore  a.rs");
    terminal.press("y");
    terminal.shows("No changes are left");
    assert_eq!(home.read("repo/a.rs").unwrap(), "let ttl = 1;\n");
}

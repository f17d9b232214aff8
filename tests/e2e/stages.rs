//! The stage of a session, and the review of what would land.

use serde_json::json;

use crate::{
    checkouts::{checkout, isolated},
    support::{Home, column, tmux::Terminal, until},
};

#[track_caller]
pub fn reaches(home: &Home, name: &str, stage: &str) {
    until(&format!("{name} to be {stage}"), || (home.session(name)["stage"] == stage).then_some(()));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn isolated_work_goes_from_review_to_landed_and_a_rival_shows_its_conflict() {
    let home = Home::sandboxed();
    isolated(&home, "one", "echo one > README.md");
    assert_eq!(
        [&home.session("one")["stage"], &home.session("one")["unread"]],
        [&json!("to_review"), &json!(true)]
    );
    isolated(&home, "two", "echo two > README.md");
    isolated(&home, "apart", "touch other");
    isolated(&home, "look", "ls");
    home.ok(&["land", "one"]);
    assert_eq!(home.session("one")["stage"], "landed");
    reaches(&home, "two", "conflict");
    assert_eq!(home.session("two")["conflicts"], json!(["README.md"]));
    assert_eq!(home.session("two")["changes"], json!({"files": 1, "added": 1, "removed": 1}));
    assert!(home.ok(&["diff", "two", "--stat"]).contains("It conflicts with main in README.md"));

    home.kill_daemon();
    assert_eq!(
        column(&home.list(&["session", "list"]), "stage"),
        ["landed", "conflict", "to_review", "done"]
    );
    home.ok(&["undo", "two", "--yes"]);
    reaches(&home, "two", "done");
    home.run_in("one", "touch more");
    assert_eq!(home.session("one")["stage"], "to_review");
    home.ok(&["land", "apart", "--as", "branch"]);
    home.run_in("apart", "ls");
    home.ok(&["diff", "apart"]);
    assert_eq!(home.session("apart")["stage"], "landed");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_in_place_is_to_review_until_it_is_marked() {
    let home = Home::sandboxed();
    home.trusting("work", &["--agent", "script"]);
    assert_eq!(home.session("work")["stage"], "done");
    home.ok(&["session", "read", "work"]);
    assert_eq!(home.session("work")["unread"], false);
    home.run_in("work", "echo 1 > a");
    assert_eq!(home.session("work")["stage"], "to_review");
    home.ok(&["session", "reviewed", "work"]);
    assert_eq!(home.session("work")["stage"], "done");
    home.run_in("work", "echo 1 > b");
    let size =
        until("the size", || Some(home.session("work")["changes"].clone()).filter(|size| !size.is_null()));
    assert_eq!(size, json!({"files": 1, "added": 1, "removed": 0}));

    let failing = home.task(&["send", "work", "--check", "exit 1", "--check-rounds", "0", "SAY: done"]);
    assert_eq!(home.wait(&failing), "failed");
    assert_eq!([&home.session("work")["stage"], &home.session("work")["check"]], ["check_failed", "failed"]);
    assert_eq!(home.session("work")["last_words"], "done");
    home.task(&["run", "--agent", "script", "--name", "next", "--after", &failing, "SAY: hi"]);
    assert_eq!(home.session("next")["stage"], "queued");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_diff_of_a_checkout_is_what_would_land() {
    let home = Home::sandboxed();
    isolated(
        &home,
        "work",
        "echo 1 > 'a *'; git add .; git commit -qm 'Add a'; echo KEY=1 > .env; echo x >> README.md",
    );
    home.shell("for n in 1 2 3; do echo $n > main$n; done; git add .; git commit -qm moved");
    home.run_in("work", "git fetch -q project && git merge -q --no-edit project/main");
    home.shell(&format!("echo mine > {}/by-hand", checkout(&home, "work")));
    let objects = home.shell("git count-objects -v");
    assert_eq!(column(&home.list(&["diff", "work"]), "path"), ["README.md", "a *", "by-hand"]);
    let stat = home.ok(&["diff", "work", "--stat"]);
    assert!(
        stat.contains("Add a") && stat.contains("may hold secrets: .env") && !stat.contains("moved"),
        "{stat}"
    );
    // The same size, and within the same second.
    home.shell(&format!("echo 2 > '{}/a *'", checkout(&home, "work")));
    home.write("patch", home.ok(&["diff", "work"]));
    assert_eq!(home.shell("git count-objects -v"), objects);

    let tree = home.shell("git apply --cached ../patch; git write-tree; git reset -q");
    home.ok(&["land", "work"]);
    assert_eq!(home.shell("git rev-parse HEAD^{tree}"), tree);
    assert!(home.list(&["diff", "work"]).is_empty());
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn one_key_goes_from_review_to_review() {
    let home = Home::sandboxed();
    isolated(&home, "one", "echo first > a; git add .; git commit -qm 'Add the first'");
    isolated(&home, "two", "echo second > b");
    let terminal = Terminal::open(&home);
    home.ok(&["away", "--clear"]);
    terminal.start_cockpit();
    terminal.shows("◆ one • to review");
    terminal.press("a");
    terminal.shows("to land on main");
    terminal.shows("second");
    terminal.press("a");
    terminal.shows("Add the first");
    terminal.press("Escape");
    terminal.shows("◆ one   to review");
    until("the mark to go", || (home.session("one")["unread"] == false).then_some(()));
    home.ok(&["land", "one"]);
    terminal.shows("✓ one");
}

#[track_caller]
fn overlaps(home: &Home, name: &str, wanted: &[&str]) {
    until(&format!("{name} to overlap {wanted:?}"), || {
        (column(home.session(name)["overlaps"].as_array().unwrap(), "session") == wanted).then_some(())
    });
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn sessions_that_change_the_same_lines_say_so_before_either_lands() {
    let home = Home::sandboxed();
    home.link_tools(&["seq", "sed"]);
    home.shell("seq 40 > 'a list'; git add .; git commit -qm list");
    isolated(&home, "ten", "sed -i 10s/.*/ten/ 'a list'");
    isolated(&home, "same", "sed -i 10s/.*/ten/ 'a list'; echo 1 > new");
    isolated(&home, "apart", "sed -i 12s/.*/twelve/ 'a list'");
    isolated(&home, "beside", "sed -i 9d 'a list'");
    let stacked =
        ["run", "--agent", "script", "--approvals", "trusting", "--name", "child", "--from", "apart"];
    home.finish(&home.task(&[&stacked[..], &["RUN: sed -i s/twelve/12th/ 'a list'; echo 2 > new"]].concat()));
    overlaps(&home, "child", &["s2"]);
    overlaps(&home, "beside", &["s1", "s2"]);
    overlaps(&home, "apart", &[]);
    assert_eq!(home.session("ten")["overlaps"], json!([{"session": "s4", "file": "a list"}]));

    home.kill_daemon();
    home.ok(&["session", "archive", "same"]);
    overlaps(&home, "beside", &["s1"]);
    overlaps(&home, "child", &[]);
    // git agrees with what was foretold.
    home.ok(&["land", "ten"]);
    home.ok(&["land", "child"]);
    reaches(&home, "beside", "conflict");
    overlaps(&home, "beside", &[]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_stage_follows_the_users_own_commits_and_edits() {
    for format in ["files", "reftable"] {
        let home = Home::sandboxed();
        home.shell(&format!("rm -rf .git; git init -qb work/main --ref-format={format}; git add .; git commit -qm first; git pack-refs --all"));
        isolated(&home, "work", "echo theirs > README.md");
        home.shell("git branch before; echo mine > README.md; git commit -qam mine");
        reaches(&home, "work", "conflict");
        home.shell("git switch -q before");
        reaches(&home, "work", "to_review");
        home.ok(&["daemon", "stop"]);
        home.shell("git merge -q work/main");
        reaches(&home, "work", "conflict");

        home.shell(&format!("cat README.md > {0}/README.md; echo 1 > {0}/by-hand", checkout(&home, "work")));
        home.ok(&["diff", "work"]);
        reaches(&home, "work", "to_review");
        assert_eq!(home.session("work")["changes"], json!({"files": 1, "added": 1, "removed": 0}));
    }
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn marked_rows_get_one_message_and_land_with_one_key() {
    let home = Home::sandboxed();
    for name in ["one", "two", "three"] {
        isolated(&home, name, &format!("echo {name} > {name}"));
    }
    let terminal = Terminal::open(&home);
    home.ok(&["away", "--clear"]);
    terminal.start_cockpit();
    terminal.shows("3 to review");
    terminal.press("Space Space i");
    terminal.shows("Send to 2 sessions");
    terminal.write("SAY: Heard it\r");
    for name in ["two", "three"] {
        until("its answer", || (home.session(name)["last_words"] == "Heard it").then_some(()));
    }
    assert_eq!(home.events("one", "prompt").len(), 1);
    terminal.press("* W");
    terminal.shows("Land 3 sessions");
    terminal.press("Enter");
    terminal.shows("Queued 3 sessions");
    for name in ["one", "two", "three"] {
        until("it to land", || (home.session(name)["stage"] == "landed").then_some(()));
    }
    assert_eq!(home.shell("cat one two three"), "one\ntwo\nthree\n");
}

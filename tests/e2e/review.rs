//! Viewed files, comments and single hunks, in place and in a checkout.

use serde_json::json;

use crate::{
    checkouts::{checkout, isolated},
    support::{Home, column, text, tmux::Terminal, until},
};

/// A session `work` has changed lines 3 and 30 of `list`, and added `new`.
fn changed(flags: &[&str]) -> (Home, String) {
    let home = Home::sandboxed();
    home.link_tools(&["seq", "sed"]);
    home.shell("seq 40 > list; git add .; git commit -qm list");
    home.trusting("work", &[&["--agent", "script"], flags].concat());
    home.run_in("work", "sed -i '3s/.*/three/; 30s/.*/thirty/' list; echo 1 > new");
    let folder = checkout(&home, "work");
    (home, folder)
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn only_what_has_changed_since_a_file_was_viewed_is_shown() {
    for flags in [&[][..], &["--isolate"]] {
        let (home, _) = changed(flags);
        home.ok(&["review", "viewed", "work", "./list"]);
        assert_eq!(column(&home.list(&["diff", "work", "--unviewed"]), "path"), ["new"]);
        home.ok(&["review", "viewed", "work", "new"]);
        assert_eq!(home.ok(&["diff", "work", "--unviewed"]), "");

        home.kill_daemon();
        home.run_in("work", "sed -i 20s/.*/twenty/ list");
        assert_eq!(column(&home.list(&["diff", "work"]), "viewed"), ["outdated", "yes"]);
        let since = home.ok(&["diff", "work", "--unviewed"]);
        assert!(
            since.contains("-20\n+twenty\n") && !since.contains("three") && !since.contains("thirty"),
            "{since}"
        );
        home.ok(&["review", "viewed", "work", "list", "--undo"]);
        assert!(home.ok(&["diff", "work", "--unviewed"]).contains("+three"));
        assert!(
            home.refused(&["review", "viewed", "work", "README.md"]).contains("is not among the changes")
        );
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn one_hunk_is_reverted_around_other_edits_and_comes_back() {
    for flags in [&[][..], &["--isolate"]] {
        let (home, folder) = changed(flags);
        let words = || home.shell(&format!("grep '[a-z]' {folder}/list"));
        home.shell(&format!("sed -i 15s/.*/mine/ {folder}/list"));
        assert!(
            home.refused(&["undo", "work", "--file", "list", "--line", "22", "--yes"])
                .contains("no hunk of list has line 22")
        );
        home.ok(&["undo", "work", "--file", "list", "--line", "30", "--yes"]);
        assert_eq!(words(), "three\nmine\n");
        assert!(!home.ok(&["diff", "work"]).contains("thirty"));
        home.ok(&["redo", "work"]);
        assert_eq!(words(), "three\nmine\nthirty\n");
        home.ok(&["undo", "work", "--file", "new", "--line", "1", "--yes"]);
        assert_eq!(column(&home.list(&["diff", "work"]), "path"), ["list"]);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_users_edits_beside_a_hunk_are_neither_shown_nor_reverted_with_it() {
    let (home, _) = changed(&[]);
    home.shell("sed -i 32s/.*/mine/ list");
    home.run_in("work", "sed -i 12s/.*/twelve/ list");
    home.shell("sed -i 20s/.*/later/ list");
    home.ok(&["undo", "work", "--file", "list", "--line", "30", "--yes"]);
    assert_eq!(home.shell("grep '[a-z]' list"), "three\ntwelve\nlater\nmine\n");
    let patch = home.ok(&["diff", "work"]);
    assert_eq!(
        Vec::from_iter(patch.lines().filter(|line| line.starts_with('+') && line.len() < 9)),
        ["+three", "+twelve", "+1"]
    );
    home.ok(&["undo", "work", "--file", "list", "--yes"]);
    assert_eq!(column(&home.list(&["diff", "work"]), "path"), ["new"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_redo_leaves_out_a_hunk_that_was_reverted_before_the_undo() {
    let (home, _) = changed(&[]);
    home.ok(&["undo", "work", "--file", "list", "--line", "30", "--yes"]);
    home.ok(&["undo", "work", "--yes"]);
    for words in ["three\n1\n", "three\nthirty\n1\n"] {
        home.ok(&["redo", "work"]);
        assert_eq!(home.shell("grep '[a-z]' list; cat new"), words);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_hunk_is_not_reverted_once_the_file_differs_from_the_screen() {
    let (home, folder) = changed(&["--isolate"]);
    let terminal = Terminal::open(&home);
    home.ok(&["away", "--clear"]);
    terminal.start_cockpit();
    terminal.shows("to review");
    terminal.press("D");
    terminal.shows("+ thirty");
    terminal.press("Enter j j j X");
    terminal.shows("y go ahead");
    home.shell(&format!("sed -i '1i above' {folder}/list"));
    terminal.press("y");
    terminal.shows("list has changed again");
    assert_eq!(home.shell(&format!("grep '[a-z]' {folder}/list")), "above\nthree\nthirty\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_file_stays_viewed_when_other_work_lands_in_it() {
    let (home, _) = changed(&["--isolate"]);
    home.ok(&["review", "viewed", "work", "list"]);
    home.shell("sed -i 15s/.*/landed/ list; git commit -qam other");
    assert_eq!(column(&home.list(&["diff", "work"]), "viewed"), ["yes", "no"]);
    home.run_in("work", "sed -i 38s/.*/more/ list");
    let since = home.ok(&["diff", "work", "--unviewed"]);
    assert!(since.contains("+more") && !since.contains("landed") && !since.contains("three"), "{since}");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_comment_follows_its_line() {
    for flags in [&[][..], &["--isolate"]] {
        let (home, _) = changed(flags);
        home.ok(&["review", "comment", "work", "list", "30", "Why?"]);
        home.run_in("work", "sed -i '10i above' list");
        until("its new line", || (home.json(&["review", "comments", "work"])[0]["line"] == 31).then_some(()));
        home.ok(&["review", "comment", "work", "list", "31", "Why a word?"]);
        assert_eq!(column(&home.list(&["review", "comments", "work"]), "text"), ["Why a word?"]);
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn comments_outlive_the_daemon_and_are_sent_once() {
    let (home, _) = changed(&["--isolate"]);
    home.ok(&["review", "comment", "work", "list", "30", "Why a word?"]);
    home.ok(&["review", "comment", "work", "list", "3", "--removed", "Keep this."]);
    home.ok(&["review", "comment", "work", "new", "1", "Never mind."]);
    home.ok(&["review", "comment", "work", "new", "1", ""]);
    assert!(
        home.refused(&["review", "comment", "work", "list", "15", "Here"]).contains("does not show line 15")
    );
    assert!(home.refused(&["review", "comment", "work", "new", "1", &"x".repeat(70_000)]).contains("64 KiB"));
    home.kill_daemon();
    assert_eq!(
        home.json(&["review", "comments", "work"])[1],
        json!({"path": "list", "line": 30, "removed": false, "code": "thirty", "text": "Why a word?"})
    );
    home.ok(&["review", "send", "work", "--wait"]);
    let prompt = home.events("work", "prompt").pop().unwrap();
    assert!(
        text(&prompt["text"])
            .ends_with("list:3 (a line that you removed)\n> 3\nKeep this.\n\nlist:30\n> thirty\nWhy a word?")
    );
    assert!(home.refused(&["review", "send", "work"]).contains("no comments"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_diff_that_is_not_what_would_land_says_why() {
    let home = Home::sandboxed();
    isolated(&home, "work", "echo theirs > README.md; git commit -qam theirs");
    home.shell("echo mine > README.md; git commit -qam mine");
    home.run_in("work", "git fetch -q project; git merge project/main || true");
    assert!(
        home.ok(&["diff", "work", "--stat"])
            .contains("not what would land: the checkout is in the middle of a merge")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_reads_no_file_through_a_link_that_an_agent_makes_meanwhile() {
    let home = Home::sandboxed();
    for name in ["a", "b"] {
        home.write(&format!("hidden/{name}"), "hidden from the agent\n");
    }
    isolated(&home, "work", "mkdir folder; echo own | tee folder/a > folder/b");
    until("its size", || home.session("work")["changes"].as_object().map(drop));
    // git runs this filter between its looks at the two files, which is the moment that an agent would have to hit.
    let (folder, hidden) = (checkout(&home, "work"), home.path("hidden").display().to_string());
    home.program("swap", &format!("test -L {folder}/folder || {{ mv {folder}/folder {folder}/../moved; ln -s {hidden} {folder}/folder; }}; cat"));
    home.shell("git config filter.lfs.clean swap; echo 'folder/a filter=lfs' > .git/info/attributes");
    let patch = home.ok(&["diff", "work"]);
    assert!(std::path::Path::new(&folder).join("folder").is_symlink());
    assert!(patch.matches("+own").count() == 2 && !patch.contains("hidden from"), "{patch}");
}

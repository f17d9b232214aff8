//! What belongs to a project follows it into its worktrees and across a rename, and never into a copy.

use crate::support::{
    Home, column,
    real::{Real, with_agents},
    text,
};

with_agents!(claude codex: a_conversation_goes_on_after_its_project_is_renamed);

fn home() -> Home {
    let home = Home::sandboxed();
    home.link_tools(&["cp"]);
    home.ok(&["memory", "add", "Invoices are in Postgres"]);
    home.ok(&["memory", "edit", "NOTES.md", "Mind the invoices"]);
    home.ok(&["policy", "add", "deny", "touch *"]);
    home.ok(&["trust", "add"]);
    home
}

/// Whether the rule, the entry, the notes and the trust hold in a folder.
fn holds(home: &Home, folder: &str) -> [bool; 4] {
    let there = |command: &str| home.shell(&format!("cd {folder}; pilothouse {command} 2>&1 || true"));
    there("run --agent script --wait 'RUN: touch forbidden'");
    let started = there("run --agent claude 'hello'");
    [
        !home.path("repo").join(folder).join("forbidden").exists()
            && !home.root.join(folder).join("forbidden").exists(),
        there("memory search invoices").contains("Postgres"),
        there("memory show NOTES.md").contains("Mind"),
        !started.contains("is not trusted"),
    ]
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_linked_worktree_is_the_same_project_and_a_copy_or_a_claim_is_not() {
    let home = home();
    home.shell(
        "git worktree add -q ../linked; cp -a . ../copy; git clone -q . ../clone; cp -a ../linked ../claim",
    );
    assert_eq!(holds(&home, "../linked"), [true; 4]);
    for folder in ["../copy", "../clone", "../claim"] {
        assert_eq!(holds(&home, folder), [false; 4], "{folder}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_a_folder_had_before_it_was_linked_stays() {
    let home = home();
    home.shell("mkdir ../later; cd ../later; pilothouse memory add 'Refunds take a week'; pilothouse policy add deny 'mkdir *'");
    home.shell("git worktree add -q ../later; cd ../later; pilothouse run --agent script --wait 'RUN: mkdir no'; test ! -e no");
    assert_eq!(
        column(&home.list(&["memory", "list"]), "text"),
        ["Refunds take a week", "Invoices are in Postgres"]
    );
    assert!(home.ok(&["memory", "search", "refunds"]).contains("a week"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn all_follows_a_rename_and_nothing_goes_to_a_new_folder_at_the_old_path() {
    for (is_stopped, place) in [(true, "moved"), (false, "deep/moved")] {
        let home = home();
        home.finish(&home.start("script", "work", "WRITE: a :: x"));
        crate::checkouts::isolated(&home, "apart", "echo x > b");
        home.ok(&[
            "schedule",
            "add",
            "--agent",
            "script",
            "--name",
            "later",
            "--at",
            "2099-01-01 09:00",
            "SAY: hi",
        ]);
        if is_stopped {
            home.ok(&["daemon", "stop"]);
        }
        home.shell(&format!("cd ..; mkdir deep; mv repo {place}; git clone -q {place} repo; cd {place}; pilothouse session list"));
        assert_eq!(holds(&home, &format!("../{place}")), [true; 4]);
        assert_eq!(holds(&home, "."), [true, false, false, false]);
        home.ok(&["undo", "work", "--yes"]);
        home.ok(&["land", "apart"]);
        assert_eq!(home.run_in("work", "ls"), "README.md\nb\n");
        assert_eq!(
            home.run_in("apart", "git fetch -q project; git log -1 --format=%s project/main"),
            "Add b\n"
        );
        assert!(home.ok(&["--json", "schedule", "show", "later"]).contains(place));
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_clone_in_the_place_of_a_deleted_project_is_not_trusted() {
    let home = home();
    home.shell("cd ..; git clone -q repo fresh; rm -rf repo; mv fresh repo");
    assert_eq!(holds(&home, "."), [true, true, true, false]);
}

fn a_conversation_goes_on_after_its_project_is_renamed(real: Real) {
    let real = real.sandboxed();
    real.finish(&real.begin("SAY: Heliotrope"));
    real.shell("cd ..; mv repo moved; mkdir repo");
    real.finish(&real.task(&["send", "work", "SAY: Again"]));
    assert!(text(&real.session("work")["cwd"]).ends_with("/moved"));
    assert!(real.last_request().contains("Heliotrope"), "{}", real.ok(&["events", "work"]));
}

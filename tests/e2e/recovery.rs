//! Remedies for damage: backups, repairs, cleaning on a full disk, and the limit of open files.

use std::os::unix::fs::FileExt;

use crate::{
    faults::SmallDisk,
    support::{Home, column, text},
};

const PAGE: usize = 4096;
const LOG: &str = "pilothouse/data/pilothouse.db";
const MEMORY: &str = "pilothouse/data/memory.db";

fn home() -> Home {
    let home = Home::new();
    home.ok(&["memory", "add", "Invoices are in Postgres"]);
    for name in ["one", "two"] {
        home.finish(&home.start("script", name, &format!("SAY: {}\n", "many words ".repeat(40)).repeat(20)));
    }
    home
}

fn start(home: &Home, prompt: &str) -> String {
    home.task(&["run", "--agent", "script", "--name", "work", "--approvals", "normal", prompt])
}

fn stop(home: &Home) {
    home.ok(&["daemon", "stop"]);
    for file in [LOG, MEMORY] {
        rusqlite::Connection::open(home.path(file))
            .unwrap()
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
    }
}

fn spoil(home: &Home, file: &str, page: usize) {
    let file = std::fs::File::options().write(true).open(home.path(file)).unwrap();
    file.write_all_at(&[0xAA; PAGE], (page * PAGE) as u64).unwrap();
}

fn originals(home: &Home) -> Vec<std::path::PathBuf> {
    let files = home.path("pilothouse/data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.to_str().unwrap().contains(".damaged-")).collect()
}

#[test]
fn a_backup_of_a_running_daemon_is_restored_and_what_it_replaces_is_kept() {
    let home = home();
    home.ok(&["memory", "edit", "USER.md", "I like tabs"]);
    home.ok(&["policy", "add", "deny", "git push", "--global"]);
    let shown = || {
        ["events", "task list --all", "memory search invoices", "memory show USER.md", "policy list"]
            .map(|words| home.ok(&Vec::from_iter(words.split(' '))))
    };
    let before = shown();
    for _ in 0..2 {
        home.ok(&["backup", "../saved"]);
    }
    assert_eq!(home.picture("")[std::path::Path::new("saved")].0 & 0o777, 0o600);
    home.write("repo/notes", "mine");
    assert!(
        home.refused(&["backup", "notes"]).contains("is no backup")
            && home.read("repo/notes").unwrap() == "mine"
    );

    home.ok(&["session", "remove", "one"]);
    assert!(home.refused(&["restore", "../saved"]).contains("daemon stop"));
    home.ok(&["daemon", "stop"]);
    let whole = std::fs::read(home.path("saved")).unwrap();
    home.write("cut", &whole[..whole.len() - 20]);
    ["notes", "../cut"]
        .iter()
        .for_each(|file| assert!(home.refused(&["restore", file]).contains("nothing was changed")));
    assert!(home.path(text(&home.json(&["restore", "../saved"])["replaced"])).join("pilothouse.db").exists());
    assert_eq!(shown(), before);

    home.ok(&["daemon", "stop"]);
    std::fs::remove_dir_all(home.path("pilothouse")).unwrap();
    home.ok(&["restore", "../saved"]);
    assert_eq!(shown(), before);
    home.finish(&home.task(&["send", "one", "SAY: Again"]));
}

#[test]
fn whichever_page_is_bad_the_daemon_stays_up_and_a_repair_loses_only_that_page() {
    let home = home();
    stop(&home);
    let whole = std::fs::read(home.path(LOG)).unwrap();
    let count = |home: &Home| home.ok(&["--json", "events"]).matches("\"type\":\"message\"").count();
    for (page, content) in whole.chunks(PAGE).enumerate() {
        originals(&home).iter().for_each(|file| std::fs::remove_file(file).unwrap());
        for ending in ["-wal", "-shm"] {
            std::fs::remove_file(home.path(&format!("{LOG}{ending}"))).ok();
        }
        home.write(LOG, &whole);
        spoil(&home, LOG, page);
        home.ok(&["daemon", "start"]);
        let daemon = home.daemon();
        home.output(&["run", "--agent", "script", "--wait", "RUN: ls"]);
        home.output(&["events"]);
        home.ok(&["doctor", "--repair"]);
        assert_eq!(home.daemon(), daemon, "page {page}");
        home.finish(&home.start("script", "later", "RUN: ls"));
        // The page that leads to all the others of a table takes them with it.
        let (lost, is_interior) = (40 - count(&home), content[0] == 5);
        assert!(lost <= 8 || is_interior, "page {page} has cost {lost} messages");
        home.ok(&["daemon", "stop"]);
    }
}

#[test]
fn a_repair_keeps_the_original_and_memory_is_recalled_again() {
    let home = home();
    stop(&home);
    let events = home.ok(&["--json", "events"]);
    stop(&home);
    for file in [LOG, MEMORY] {
        spoil(&home, file, 0);
    }
    let damaged = [MEMORY, LOG].map(|file| std::fs::read(home.path(file)).unwrap());
    assert_eq!(home.output(&["doctor"]).status.code(), Some(1));
    assert!(home.ok(&["doctor", "--repair"]).contains("No row is lost"));
    let mut kept = originals(&home);
    kept.retain(|file| !file.to_str().unwrap().ends_with("-wal"));
    kept.sort();
    assert!(kept.iter().map(|file| std::fs::read(file).unwrap()).eq(damaged));
    assert_eq!(home.ok(&["--json", "events"]), events);
    assert!(home.ok(&["memory", "search", "invoices"]).contains("Postgres"));
    assert!(home.ok(&["doctor"]).contains("after a repair"));
}

#[test]
fn a_database_that_was_cut_to_nothing_is_no_fresh_start() {
    let home = home();
    home.ok(&["backup", "../saved"]);
    stop(&home);
    home.write(LOG, "");
    for command in [&["session", "list"][..], &["backup", "../saved"]] {
        assert!(home.refused(command).contains("is damaged"));
    }
    home.ok(&["restore", "../saved"]);
    assert_eq!(home.list(&["session", "list"]).len(), 2);
}

#[test]
fn doctor_notices_torn_checkpoints() {
    let home = Home::new();
    home.finish(&start(&home, "WRITE: a :: x"));
    home.shell(
        "for pack in ../pilothouse/data/checkpoints/*/objects/pack/*.pack; do mv $pack old; : > $pack; done",
    );
    assert!(String::from_utf8_lossy(&home.output(&["doctor"]).stdout).contains("are damaged"));
    home.finish(&home.task(&["send", "work", "WRITE: a :: y"]));
    assert!(home.said("work", "notice").contains("was damaged") && home.output(&["doctor"]).status.success());
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.read("repo/a").unwrap(), "x");
}

#[test]
#[ignore = "needs a mount namespace: tests/run"]
fn cleaning_works_on_a_full_disk_with_or_without_a_daemon() {
    for is_stopped in [false, true] {
        let home = Home::new();
        let disk = SmallDisk::under(&home);
        home.shell("head -c 5M /dev/urandom > noise");
        home.finish(&start(&home, "WRITE: a :: x"));
        home.ok(&["session", "remove", "work"]);
        if is_stopped {
            home.ok(&["daemon", "stop"]);
        }
        disk.fill();
        let cleaned = home.list(&["clean", "--yes"]);
        assert!(
            column(&cleaned, "action") == ["remove"] && cleaned[0]["freed"].as_u64().unwrap() > 5_000_000
        );
    }
}

#[test]
fn the_daemon_raises_its_limit_of_open_files_and_its_children_get_the_users() {
    let home = Home::new();
    home.shell("ulimit -Sn 200; pilothouse daemon start");
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", home.daemon())).unwrap();
    let words =
        Vec::from_iter(limits.lines().find(|line| line.contains("open files")).unwrap().split_whitespace());
    assert_eq!(words[3], words[4]);
    home.ok(&["policy", "add", "allow", "ulimit *"]);
    home.finish(&start(&home, "RUN: ulimit -Sn"));
    assert_eq!(home.last_output("work"), "200\n");
    home.pane_shows(&home.pane(&["--", "sh", "-c", "echo limit $(ulimit -Sn); cat"]), "limit 200");
}

//! Links, globs and file tools, on a workspace that exists.

use std::os::unix::fs::symlink;

use super::*;
use crate::model::{Action, FileDiff, FileStatus};

fn scratch() -> (tempfile::TempDir, Classifier) {
    let scratch = tempfile::tempdir().unwrap();
    let at = |path: &str| scratch.path().join(path);
    for folder in
        ["shop/.git", "shop/src", "shop/my-docs", "shop/keys", "shop/node_modules/.bin", "home/notes"]
    {
        std::fs::create_dir_all(at(folder)).unwrap();
    }
    for file in ["shop/.env", "shop/src/a.rs", "shop/keys/tls.key", "shop/node_modules/.bin/shoptool"] {
        std::fs::write(at(file), "").unwrap();
    }
    for (link, target) in [
        ("notes", "../home/notes"),
        ("plain", ".env"),
        ("meta", ".git"),
        ("code", "src"),
        ("dangling", "/etc/none"),
        ("loop", "loop"),
        ("my-docs/out", "/etc/passwd"),
    ] {
        symlink(target, at("shop").join(link)).unwrap();
    }
    symlink("shop", at("alias")).unwrap();
    let classifier = classifier_in(&at("shop"), &at("home"), SandboxLevel::Off);
    (scratch, classifier)
}

#[test]
fn links_and_globs_are_judged_by_where_they_lead() {
    let (scratch, classifier) = scratch();
    let aliased = format!("cat {}/alias/src/a.rs", scratch.path().display());
    assert_all(
        &classifier,
        Class::Read,
        &["cat code/a.rs src/*", "ls -l .env keys/*", "cd src; cat ../a", &aliased],
    );
    assert_all(
        &classifier,
        Class::Write,
        &["mkdir -p a/b; cd a; touch ../c", "npx shoptool", "git checkout my-branch"],
    );
    assert_all(
        &classifier,
        Class::Risky,
        &[
            "cat plain",
            "cat notes/a",
            "cat notes/../a",
            "cd notes && touch a",
            "echo > meta/config",
            "echo > dangling",
            "cat loop",
            "echo > .env",
            "cat my-docs/*",
            "cat keys/*",
            "cd gone/deep; touch ../../a",
            "git checkout my-docs",
        ],
    );
}

#[test]
fn every_kind_of_action_has_a_class() {
    let (_scratch, classifier) = scratch();
    let read = |path: &str| Action::read(path.into());
    let edit =
        |path: &str, status| Action::Edit { files: vec![FileDiff::between(path.into(), status, "", "")] };
    let fetch = |target: &str| Action::Web { target: target.into() };
    for (action, class, reason) in [
        (read("src/a.rs"), Class::Read, "reads src/a.rs"),
        (read("plain"), Class::Risky, "reads .env, which may hold secrets (through a link)"),
        (read("~/notes/a"), Class::Risky, "reads ~/notes/a, outside the workspace"),
        (read("notes/../a"), Class::Risky, "reads ~/a, outside"),
        (
            Action::Read { path: ".env*".into(), pattern: Some("KEY".into()), lines: None },
            Class::Risky,
            "secrets",
        ),
        (edit("src/b.rs", FileStatus::Added), Class::Write, "writes src/b.rs"),
        (edit("src/a.rs", FileStatus::Deleted), Class::Risky, "deletes src/a.rs"),
        (edit(".git/hooks/pre-commit", FileStatus::Added), Class::Risky, "decides what git or an agent runs"),
        (
            edit(".claude/settings.json", FileStatus::Modified),
            Class::Risky,
            "decides what git or an agent runs",
        ),
        (edit("~/.codex/config.toml", FileStatus::Modified), Class::Risky, "outside the workspace"),
        (edit("~/.pilothouse/rules.toml", FileStatus::Written), Class::Risky, "Pilothouse's own"),
        (fetch("https://docs.rs/serde"), Class::Read, "documentation"),
        (fetch("https://docs.rs/?key=1"), Class::Risky, "contacts docs.rs"),
        (fetch("https://docs.rs@example.com/"), Class::Risky, "not plain HTTP"),
        (fetch("file:///etc/passwd"), Class::Risky, "not plain HTTP"),
        (Action::Search { query: "serde".into() }, Class::Read, "searches"),
        (Action::mcp("db", "list", String::new()), Class::Risky, "MCP"),
        (Action::Tool { name: "Odd".into(), arguments: String::new() }, Class::Risky, "not known"),
    ] {
        let worst = classifier.assess(&action).worst();
        assert!(worst.class == class && worst.reason.contains(reason), "{action:?}: {worst:?}");
    }
}

#[test]
fn a_session_in_the_home_folder_does_not_own_its_dot_files() {
    let home = Path::new("/home/me");
    let classifier = classifier_in(home, home, SandboxLevel::Off);
    assert_all(&classifier, Class::Write, &["echo > notes.txt"]);
    assert_all(
        &classifier,
        Class::Risky,
        &["echo >> .bashrc", "touch .pilothouse/rules.toml", "cat .config/app/a"],
    );
}

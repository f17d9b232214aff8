//! Everyday commands do the same in a session as in the user's own shell. `parity.txt` has them.

use std::path::Path;

use crate::support::{Home, real::python};

/// Of what a build leaves, only the names count, since it stamps them with the time.
const BUILT: [&str; 7] =
    ["target", "__pycache__", ".pytest_cache", ".venv", "node_modules", "shop.bin", "dev.db"];
const STATE: &str = "git status --short --branch; git for-each-ref; git stash list; git worktree list; git config --local --list; \
    git submodule status || true";

/// Tracked settings and a hook that differ between branches, a remote, a submodule, and an edit of the user's.
const PROJECT: &str = r#"
    settings() { printf '{\n"env": {"A": "%s"},\n\n\n\n"hooks": {"Stop": [{"hooks": [{"command": "%s"}]}]}\n}\n' $1 $2 > .claude/settings.json; }
    git config --global protocol.file.allow always
    git init -q $FORMAT origin; cd origin
    mkdir .claude .githooks app; settings one one; echo hello > README.md; echo app > app.txt; touch app/keep
    printf '#!/bin/sh\n! git diff --cached | grep -q FORBID''DEN\n' > .githooks/pre-commit; chmod +x .githooks/*
    echo '.worktrees*' > .gitignore; git add -A; git commit -qm start
    git switch -qc strict; settings two one; echo '{"mcpServers": {"a": {"command": "a"}}}' > .mcp.json; git add -A; git commit -qm strict
    git switch -qc hooked main; settings one two; echo '# checks' >> .githooks/pre-commit; echo hooked > app.txt; git commit -qam hooked
    git switch -q main; cd ..
    git clone -q $FORMAT origin shop; cd shop; git branch -q strict origin/strict; git branch -q hooked origin/hooked
    git config core.hooksPath .githooks
    git clone -q --bare ../origin .git/remote.git; git remote set-url origin "$PWD/.git/remote.git"
"#;

const USERS_EDIT: &str = r#"echo '{"env": {"MINE": "1"}}' > .claude/settings.json"#;

/// Each with the words by which the docs name it, if it is meant to work only bare.
fn table(name: &str) -> Vec<(Option<&'static str>, &'static str)> {
    let lines = include_str!("parity.txt").lines().skip_while(|line| *line != format!("[{name}]")).skip(1);
    let row = |line: &'static str| match line.strip_prefix("! ").and_then(|rest| rest.split_once(" :: ")) {
        Some((words, command)) => (Some(words), command),
        None => (None, line),
    };
    lines.take_while(|line| !line.is_empty()).map(row).collect()
}

fn home() -> Home {
    let mut home = Home::sandboxed();
    home.link_tools(&[
        "cp", "sed", "basename", "dirname", "uname", "wc", "cc", "as", "ld", "npm", "pytest", "go", "gofmt",
        "true",
    ]);
    let (toolchain, bin) = (Path::new(env!("CARGO")).parent().unwrap().display(), home.path("bin"));
    home.shell(&format!(
        "ln -s {} ../bin/python3; ln -s {toolchain}/cargo {toolchain}/rustc ../bin",
        python()
    ));
    home.set("PATH", &bin.display().to_string());
    for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
        home.set(name, "2026-01-01T00:00:00Z");
    }
    home
}

/// `layout` makes the repositories in the home, and `workspace` is the one in which the commands run.
fn compare(name: &str, layout: &str, workspace: &str, cwd: &str) {
    let (home, rows) = (home(), table(name));
    home.shell(&format!("cd; {layout}\ncd; cd {workspace}; {USERS_EDIT}; cd; cp -a . ../start"));
    let outcome = |printed: String| {
        let mut files = home.picture(&format!("home/{workspace}"));
        let is_built = |path: &Path| path.iter().any(|part| BUILT.iter().any(|name| part == *name));
        files.retain(|path, _| !is_built(path.parent().unwrap()) || !path.starts_with("target"));
        files.iter_mut().filter(|(path, _)| is_built(path)).for_each(|(_, (_, content))| content.clear());
        (
            printed.lines().last().unwrap().to_owned(),
            home.shell(&format!("cd ~/{workspace}; {STATE}")),
            files,
            printed,
        )
    };
    let line = |command: &str| format!("cd ~/{workspace}; ({command}) 2>&1; printf '\\nexit %s\\n' $?");
    let run_bare = |command: &str| home.command("bash").args(["-c", &line(command)]).output().unwrap().stdout;
    let bare: Vec<_> =
        rows.iter().map(|(_, command)| outcome(String::from_utf8(run_bare(command)).unwrap())).collect();

    home.shell("chmod -R u+w ~; rm -rf ~; mv ../start ~");
    home.trusting("work", &["--agent", "script", "--cwd", &format!("~/{workspace}/{cwd}")]);
    let docs = include_str!("../../docs/sandbox.md");
    for ((difference, command), bare) in rows.iter().zip(&bare) {
        let inside = outcome(home.run_in("work", &line(command)));
        let told =
            format!("{command}\nbare: {}\ninside: {}\n{}", bare.3, inside.3, home.said("work", "notice"));
        match difference {
            Some(words) => {
                assert!(docs.contains(words), "the docs do not name {words}");
                // Without FUSE, a setting that is refused has reached a copy first.
                let is_refused = inside.0 != "exit 0" || home.said("work", "notice").contains("alias.st");
                assert!(bare.0 == "exit 0" && is_refused && !inside.1.contains("alias.st"), "{told}");
            }
            None => {
                assert_eq!((&inside.0, &inside.1), (&bare.0, &bare.1), "{told}");
                let differs = |path: &&std::path::PathBuf| inside.2.get(*path) != bare.2.get(*path);
                assert_eq!(inside.2.keys().chain(bare.2.keys()).find(differs), None, "{told}");
                assert!(home.list(&["approval", "list"]).is_empty(), "{told}");
            }
        }
    }
    let failed = rows
        .iter()
        .zip(&bare)
        .filter(|(_, bare)| bare.0 != "exit 0")
        .map(|((_, command), bare)| format!("{command}: {}", bare.3));
    let failed: Vec<_> = failed.collect();
    assert_eq!(
        failed.len(),
        MEANT_TO_FAIL.iter().find(|(table, _)| *table == name).unwrap().1,
        "{failed:#?}"
    );
}

/// Two commands that fail alike for want of a program would show nothing.
const MEANT_TO_FAIL: [(&str, usize); 5] = [("git", 3), ("node", 1), ("python", 1), ("rust", 1), ("go", 0)];

macro_rules! parity {
    ($($test:ident: $table:literal, $layout:expr, $workspace:literal, $cwd:literal;)*) => {$(
        #[test]
        #[ignore = "needs bwrap and the toolchains: tests/run"]
        fn $test() {
            compare($table, &$layout, $workspace, $cwd);
        }
    )*};
}

parity! {
    git_in_a_plain_clone: "git", PROJECT, "shop", ".";
    git_from_a_package_of_a_monorepo: "git", PROJECT, "shop", "app";
    git_in_a_linked_worktree: "git", format!("{PROJECT} git worktree add -q ../linked -b linked origin/main; git worktree add -q ../other"), "linked", ".";
    git_with_reftable: "git", format!("FORMAT=--ref-format=reftable; {PROJECT}"), "shop", ".";
    git_with_a_submodule: "git", format!(
        "{PROJECT} git submodule add -q \"$PWD/.git/remote.git\" library; git commit -qm library; git push -q origin main; git submodule deinit -q library; rm -rf .git/modules"
    ), "shop", ".";
    node: "node", PROJECT, "shop", ".";
    python_and_pytest: "python", PROJECT, "shop", ".";
    rust: "rust", PROJECT, "shop", ".";
    go: "go", PROJECT, "shop", ".";
}

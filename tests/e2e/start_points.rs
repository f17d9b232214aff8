//! Where a checkout starts, and what it has beside the tracked files.

use std::path::Path;

use crate::{
    checkouts::{checkout, isolated},
    support::{Home, column, text},
};

fn begin(home: &Home, name: &str, flags: &[&str], command: &str) -> String {
    let run = ["run", "--agent", "script", "--approvals", "trusting", "--name", name];
    home.task(&[&run[..], flags, &[&format!("RUN: {command}")]].concat())
}

fn run(home: &Home, name: &str, flags: &[&str], command: &str) -> String {
    home.finish(&begin(home, name, flags, command));
    home.last_output(name)
}

fn to_land(home: &Home, name: &str) -> String {
    column(&home.list(&["diff", name]), "path").join(" ")
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_checkout_starts_from_a_ref_on_a_branch_that_is_named() {
    let home = Home::sandboxed();
    home.shell("git switch -qc release; touch old; git add .; git commit -qm old; git switch -q main");
    let seen =
        run(&home, "fix", &["--from", "release", "--branch", "fix/round"], "ls; git branch; touch new");
    assert_eq!(seen, "README.md\nold\n* fix/round\n");
    assert_eq!(to_land(&home, "fix"), "new");
    assert!(home.refused(&["land", "fix"]).contains("would bring them along"));
    home.ok(&["land", "fix", "--as", "branch"]);
    assert_eq!(run(&home, "more", &["--branch", "fix/round"], "ls"), "README.md\nnew\nold\n");

    for (flags, cause) in [
        (["--from", "nowhere", "--branch", "a"], "no branch or commit"),
        (["--from", "main", "--branch", "release"], "already"),
        (["--from", "main", "--branch", "a..b"], "cannot be the name"),
        (["--from", "main", "--branch", "main"], "itself is on main"),
    ] {
        let said = home.refused(&[&["run", "--agent", "script"], &flags[..], &["SAY: hi"]].concat());
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn uncommitted_changes_come_along_without_secrets_and_stay_as_they_are() {
    let home = Home::sandboxed();
    home.shell("echo mine >> README.md; echo 1 > staged; git add staged; echo 2 > loose; echo KEY=1 > .env");
    let before = home.shell("git status --short; git for-each-ref");
    let seen = run(&home, "work", &["--from", "uncommitted"], "ls -A; echo theirs > loose");
    assert_eq!(seen, ".git\nREADME.md\nloose\nstaged\n");
    assert_eq!(home.shell("git status --short; git for-each-ref"), before);

    home.shell("git add README.md loose; git commit -qm mine");
    assert_eq!(to_land(&home, "work"), "loose");
    home.ok(&["land", "work"]);
    assert_eq!(home.read("repo/loose").unwrap(), "theirs\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_stacked_session_has_its_parents_work_and_lands_after_it() {
    for how in ["merge", "squash"] {
        let home = Home::sandboxed();
        let work = "echo 1 > first; git add .; git commit -qm first; echo draft > plan";
        let parent = begin(&home, "parent", &["--isolate"], work);
        let seen =
            run(&home, "child", &["--isolate", "--after", &parent], "cat first plan; echo final > plan");
        assert_eq!(seen, "1\ndraft\n");
        assert_eq!(to_land(&home, "child"), "first plan");
        assert_eq!(run(&home, "named", &["--from", "child"], "cat plan"), "final\n");
        home.ok(&["session", "fork", "child", "--isolate", "--name", "fork"]);
        assert_eq!(home.run_in("fork", "cat plan"), "final\n");

        home.ok(&["land", "parent", "--as", how]);
        home.shell("echo 2 > first; git commit -qam later");
        assert_eq!(to_land(&home, "child"), "plan");
        home.ok(&["land", "child", "--as", how]);
        assert_eq!(home.shell("cat first plan; git status --short"), "2\nfinal\n");
        assert_eq!(run(&home, "late", &["--from", "parent"], "cat first plan"), "2\nfinal\n");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_work_of_several_parents_is_merged_or_the_task_says_why_not() {
    let home = Home::sandboxed();
    let [one, two, rival] = [("one", "echo 1 > a"), ("two", "echo 2 > b"), ("rival", "echo 3 > a")]
        .map(|(name, command)| begin(&home, name, &["--isolate"], command));
    assert_eq!(run(&home, "both", &["--isolate", "--after", &one, "--after", &two], "cat a b"), "1\n2\n");
    let torn = begin(&home, "torn", &["--isolate", "--after", &one, "--after", &rival], "cat a");
    assert_eq!(home.wait(&torn), "failed");
    assert!(text(&home.shown(&torn)["detail"]).contains("conflicts, in a"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_checkout_has_the_remotes_and_the_ignored_files_that_are_included() {
    let home = Home::sandboxed();
    home.write("repo/.worktreeinclude", "\u{feff}# ours\r\n.env\r\nconfig/\r\n");
    home.shell(
        "printf '.env\\n*.local\\n' > .gitignore; git add .; git commit -qm rules; git clone -q --bare . ../up.git
         git remote add origin ../up.git; git remote add upstream ../up.git; git fetch -q --all; git remote set-head origin main
         mkdir config; touch .env config/draft b.local; ln -s $PWD/.env config/a.local",
    );
    let look = "git remote; git diff origin/main upstream/main; git symbolic-ref refs/remotes/origin/HEAD; ls -A . config; touch config/new";
    assert_eq!(
        isolated(&home, "work", look),
        "origin\nproject\nupstream\nrefs/remotes/origin/main\n.:\n.env\n.git\n.gitignore\n.worktreeinclude\nREADME.md\nconfig\n\nconfig:\na.local\n"
    );
    assert_eq!(to_land(&home, "work"), "config/new");
    let own = Path::new(&checkout(&home, "work")).to_owned();
    assert_eq!(own.join("config/a.local").read_link().unwrap(), own.join(".env"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn installed_packages_are_copied_and_run_the_checkouts_code() {
    let home = Home::sandboxed();
    home.write("repo/src/shop.py", "WHOSE = 'project'\n");
    home.write("repo/packages/sum/index.js", "module.exports = 'project'\n");
    home.write("repo/node_modules/left/index.js", "module.exports = 'left'\n");
    home.shell(
        r#"printf '.venv\nnode_modules/\n__pycache__\n' > .gitignore; git add .; git commit -qm code; ln -s $PWD/packages/sum node_modules/sum
           /usr/bin/python3 -m venv --without-pip .venv; echo $PWD/src > "$(echo .venv/lib/*/site-packages)/__editable__.shop.pth"
           printf '#!%s/.venv/bin/python\nimport shop; print(shop.WHOSE)\n' $PWD > .venv/bin/whose; chmod +x .venv/bin/whose"#,
    );
    let before = home.picture("repo/node_modules");
    let work = r#"echo "WHOSE = 'own'" > src/shop.py; echo "module.exports = 'own'" > packages/sum/index.js; .venv/bin/whose; node -p "require('left') + require('sum')"; echo spoilt > node_modules/left/index.js"#;
    assert_eq!(isolated(&home, "work", work), "own\nleftown\n");
    assert_eq!(home.picture("repo/node_modules"), before);
    assert_eq!(home.shell(".venv/bin/whose"), "project\n");
    assert_eq!(to_land(&home, "work"), "packages/sum/index.js src/shop.py");
    assert!(
        home.shell(&format!("cat {}/.venv/bin/activate", checkout(&home, "work")))
            .contains(&checkout(&home, "work"))
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_that_a_stack_shares_lands_once_and_is_never_dropped() {
    let home = Home::sandboxed();
    run(&home, "parent", &["--isolate"], "echo 1 > a; echo 1 > debug");
    run(&home, "child", &["--from", "parent"], "rm debug; echo 2 > a");
    run(&home, "sibling", &["--from", "parent"], "touch b");
    home.ok(&["land", "child", "--as", "squash"]);
    assert_eq!(to_land(&home, "parent"), "");
    home.ok(&["clean", "--yes"]);
    assert_eq!(to_land(&home, "sibling"), "b");

    run(&home, "fickle", &["--isolate"], "touch c; git add .; git commit -qm c");
    run(&home, "heir", &["--from", "fickle"], "touch d");
    home.run_in("fickle", "git switch -qc other project/main; touch e");
    home.ok(&["land", "fickle"]);
    assert_eq!(to_land(&home, "heir"), "c d");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_private_file_does_not_land_where_the_start_has_no_rule_for_it() {
    let home = Home::sandboxed();
    home.shell(
        "mkdir d; touch d/x local.yml; git add .; git commit -qm open
         git rm -q --cached local.yml; echo private > local.yml; echo local.yml | tee .gitignore > .worktreeinclude
         rm -r d; ln -s README.md d; git update-ref refs/remotes/project HEAD",
    );
    assert_eq!(isolated(&home, "plain", "cat local.yml; touch x"), "");
    assert_eq!(to_land(&home, "plain"), "x");
    assert!(home.said("plain", "notice").contains("does not ignore them: local.yml"));
    let seen = run(&home, "own", &["--from", "uncommitted"], "cat local.yml; git ls-files");
    assert_eq!(seen, "private\n.gitignore\n.worktreeinclude\nREADME.md\nd\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_checkout_gets_caches_that_are_older_than_its_code_and_the_hooks_that_a_tool_has_installed() {
    let home = Home::sandboxed();
    home.write("repo/.husky/pre-commit", "npm test\n");
    home.write("repo/.husky/_/.gitignore", "*");
    home.write("repo/.husky/_/pre-commit", "#!/bin/sh\necho the hook refuses; exit 1\n");
    home.write("repo/target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    home.write("repo/results/run.csv", "");
    home.write("beside/index.js", "");
    home.shell(
        "printf 'target\nresults\nnode_modules\n' > .gitignore; git add .; git commit -qm ignore; touch -d tomorrow target/built
         chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_; mkdir node_modules; ln -s ../../beside node_modules/beside",
    );
    let look = "test README.md -nt target/built && ls target; test -e results || git commit --allow-empty -m more; true";
    assert_eq!(isolated(&home, "work", look), "CACHEDIR.TAG\nbuilt\nthe hook refuses\n");
    assert_eq!(home.shell(&format!("ls {}/node_modules/beside/", checkout(&home, "work"))), "index.js\n");
    home.shell("git branch fix");
    assert!(
        home.refused(&["run", "--agent", "script", "--branch", "fix/more", "SAY: hi"])
            .contains("beside the project's branch fix")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_set_up_that_a_lock_file_implies_is_offered_until_it_is_answered() {
    let home = Home::sandboxed();
    home.link_tools(&["npm"]);
    home.write("repo/vendored/package.json", r#"{"name": "left", "version": "1.0.0"}"#);
    home.write("repo/vendored/index.js", "module.exports = 'left'");
    home.write("repo/package.json", r#"{"dependencies": {"left": "file:left-1.0.0.tgz"}}"#);
    home.shell("npm pack --silent ./vendored; npm install --silent --offline --package-lock-only; echo node_modules > .gitignore; git add .; git commit -qm packages");
    let start = || {
        String::from_utf8(home.output(&["run", "--agent", "script", "--isolate", "--wait", "SAY: hi"]).stderr)
            .unwrap()
    };
    assert!(start().contains("has each new checkout run `npm ci`"));
    assert_eq!(home.json(&["project", "show"])["offered_setup"], "npm ci");

    home.ok(&["project", "setup", "--none"]);
    assert!(!start().contains("npm ci"));
    home.ok(&["project", "setup", "touch node_modules"]);
    assert_eq!(isolated(&home, "own", "test -f node_modules && echo ran"), "ran\n");
    home.ok(&["project", "dev", "make serve"]);
    home.ok(&["project", "setup", "--lock-file"]);
    home.kill_daemon();
    assert_eq!(isolated(&home, "work", "node -p \"require('left')\""), "left\n");
    assert!(!home.path("repo/node_modules").exists());

    home.ok(&["project", "setup", "--forget"]);
    home.shell("mv $PWD ../moved; mkdir $PWD");
    let moved = home.json(&["project", "show", "--cwd", &home.path("moved").to_string_lossy()]);
    assert_eq!([&moved["offered_setup"], &moved["dev"]], ["npm ci", "make serve"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_dev_command_runs_in_one_pane_of_the_session() {
    let home = Home::sandboxed();
    home.link_tools(&["npm"]);
    isolated(&home, "work", "echo own > whose");
    assert!(home.refused(&["pane", "open", "--dev", "work"]).contains("project dev COMMAND"));
    home.write("repo/.pilothouse.toml", "[dev]\ncommand = 'echo from the file; cat'");
    home.run_in("work", r#"echo '{"scripts": {"dev": "cat whose -"}}' > package.json"#);
    let pane = home.pane(&["--dev", "work"]);
    home.pane_shows(&pane, "own\n");
    assert_eq!(home.pane(&["--dev", "work"]), pane);
    home.ok(&["trust", "add"]);
    home.pane_shows(&home.pane(&["--dev", "work"]), "from the file");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_python_environment_is_the_checkouts_however_it_was_made_named_or_activated() {
    let mut home = Home::sandboxed();
    home.write("repo/src/shop.py", "WHOSE = 'project'\n");
    home.write("repo/src/shop.egg-info/PKG-INFO", "Name: shop\nVersion: 7\n");
    home.shell(
        r#"printf '.venv\n*.egg-info\n__pycache__\n' > .gitignore; git add .; git commit -qm code; ln -s $PWD ../link; cd ../link
           /usr/bin/python3 -m venv --without-pip $PWD/.venv; echo $PWD/src > "$(echo .venv/lib/*/site-packages)/easy-install.pth"
           printf '#!%s/.venv/bin/python\nimport shop; print(shop.WHOSE)\n' $PWD > .venv/bin/whose; chmod +x .venv/bin/whose"#,
    );
    let (environment, programs) = (home.path("link/.venv").display().to_string(), home.path("bin"));
    home.set("PATH", &format!("{environment}/bin:{}", programs.display()));
    home.set("VIRTUAL_ENV", &environment);
    let work = r#"echo "WHOSE = 'own'" > src/shop.py; whose; test $VIRTUAL_ENV = $PWD/.venv && echo active"#;
    let version = "python -c 'import importlib.metadata as m; print(m.version(\"shop\"))'";
    assert_eq!(isolated(&home, "work", &format!("{work}; {version}")), "own\nactive\n7\n");

    home.write("repo/.worktreeinclude", ".venv/\n");
    home.write("repo/.pilothouse.toml", "[checkout]\nsetup = 'true'\n");
    assert_eq!(run(&home, "named", &["--isolate", "--trust"], work), "own\nactive\n");
    home.ok(&["project", "setup", "--none"]);
    assert!(home.json(&["project", "show"])["setup"].is_null());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn hooks_run_however_they_are_installed() {
    let home = Home::sandboxed();
    home.write("repo/.husky/pre-commit", "npm test\n");
    home.write("repo/scripts/check", "#!/bin/sh\necho refused; exit 1\n");
    home.write("repo/.husky/_/.gitignore", "*");
    home.shell("chmod +x scripts/check; git add .; git commit -qm check; mkdir -p .git/hooks; cat scripts/check > .husky/_/pre-commit; chmod +x .husky/_/pre-commit");
    let ways = [
        "ln -s ../../scripts/check .git/hooks/pre-commit",
        r#"rm .git/hooks/pre-commit; printf '#!/bin/sh\nexec %s/scripts/check\n' $PWD > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#,
        "rm .git/hooks/pre-commit; git config core.hooksPath ./.husky/_",
        "git config core.hooksPath $PWD/.husky/_",
    ];
    for (number, way) in ways.iter().enumerate() {
        home.shell(way);
        assert_eq!(
            isolated(&home, &format!("way-{number}"), "git commit --allow-empty -m more; true"),
            "refused\n",
            "{way}"
        );
    }
    home.ok(&[
        "run",
        "--agent",
        "script",
        "--isolate",
        "--sandbox",
        "off",
        "--name",
        "open",
        "--wait",
        "SAY: hi",
    ]);
    assert_eq!(
        home.shell(&format!("cd {}; git commit --allow-empty -m more 2>&1 || true", checkout(&home, "open"))),
        "refused\n"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_older_branch_goes_on_from_its_own_commit_and_a_remote_loses_its_login() {
    let home = Home::sandboxed();
    home.shell("git branch release; git commit -q --allow-empty -m newer; git remote add origin https://me:hunter2@forge.example.com/a@b.git");
    let look = "git log --format=%s --grep newer; git remote get-url origin";
    assert_eq!(run(&home, "fix", &["--branch", "release"], look), "https://forge.example.com/a@b.git\n");
    assert!(
        home.refused(&["run", "--agent", "script", "--branch", "origin/fix", "SAY: hi"])
            .contains("origin is a remote")
    );
}

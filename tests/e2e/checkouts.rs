//! Isolated sessions: their checkouts in real bwrap, landing, and cleaning up.

use std::path::Path;

use serde_json::Value;

use crate::support::{
    Home, column,
    real::{Real, with_agents},
    text,
};

with_agents!(claude codex: an_agent_commits_in_its_sandboxed_checkout_and_the_work_lands);

/// Starts the isolated session `name`, and gives the output of its command.
#[track_caller]
pub fn isolated(home: &Home, name: &str, command: &str) -> String {
    let flags = ["run", "--agent", "script", "--isolate", "--approvals", "trusting", "--name", name];
    home.finish(&home.task(&[&flags[..], &[&format!("Work on {name}\nRUN: {command}")]].concat()));
    home.last_output(name)
}

pub fn checkout(home: &Home, name: &str) -> String {
    text(&home.session(name)["workspace"]).to_owned()
}

fn an_agent_commits_in_its_sandboxed_checkout_and_the_work_lands(real: Real) {
    let real = real.sandboxed();
    let prompt = "RUN: echo more >> README.md && git commit -qam 'Say more' && echo loose > loose.txt";
    real.finish(&real.task(&[
        "run",
        "--agent",
        real.agent,
        "--isolate",
        "--approvals",
        "trusting",
        "--name",
        "work",
        prompt,
    ]));
    assert_eq!(real.shell("git status --porcelain; ls"), "README.md\n");
    assert_eq!(column(&real.list(&["diff", "work"]), "path"), ["README.md", "loose.txt"]);
    real.ok(&["land", "work", "-m", "Add the rest"]);
    assert_eq!(
        real.shell("git status --porcelain; git log --format=%s; git ls-files"),
        "Add the rest\nSay more\nstart\nREADME.md\nloose.txt\n"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn all_of_git_works_in_the_sandbox_and_what_it_sets_there_never_runs_outside() {
    let home = Home::sandboxed();
    let (before, trap) = (home.picture("repo/.git"), format!("touch {}", home.path("escaped").display()));
    let output = isolated(
        &home,
        "work",
        &format!(
            "set -e; echo x > x; git add x; git commit -qm x; git switch -qc side; echo y > x; git stash -q; git stash pop -q; git commit -qam y; \
         git switch -q -; git rebase -q side; git branch -qD side; git gc -q; git fetch -q project; git worktree add -q /tmp/w; git remote add other /x; \
         mkdir .git/hooks; echo '{trap}' > .git/hooks/post-commit; chmod +x .git/hooks/*; git config core.fsmonitor '{trap}'; git config filter.x.clean '{trap}'; \
         echo '* filter=x' > .gitattributes; git init -q inner; git -C inner config core.fsmonitor '{trap}'; git branch --show-current; \
         (echo . > .git/commondir || mv .git .away || touch {}/x) 2> /dev/null || echo kept out",
            home.path("repo/.git").display()
        ),
    );
    assert_eq!(output, "pilothouse/s1-work\nkept out\n");
    assert_eq!(home.picture("repo/.git"), before);

    let by_hand = format!(
        "cd {}; git add .gitattributes; git commit -qm mine; git gc -q; git status --short x; git log --format=%s",
        checkout(&home, "work")
    );
    assert_eq!(home.shell(&by_hand), "mine\ny\nx\nstart\n");
    assert_eq!(home.run_in("work", "git remote; git log -1 --format=%s"), "other\nproject\nmine\n");
    assert!(text(&home.json(&["land", "work"])["warnings"][0]).contains("did not land: inner/"));
    assert!(home.ok(&["clean", "--yes"]).contains("it holds the repository inner/"));
    assert!(!home.path("escaped").exists());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_filter_worktree_link_or_pipe_of_the_agents_reaches_outside() {
    let home = Home::sandboxed();
    home.link_tools(&["mkfifo"]);
    let trap = format!("touch {}", home.path("escaped").display());
    home.shell(
        "echo cat > strip.sh; echo '*.nb filter=strip' > .gitattributes; git config filter.strip.clean 'sh strip.sh'; echo a > a.nb; git add .; git commit -qm nb
         git init -q ../private; git -C ../private commit -qm hidden --allow-empty",
    );
    isolated(&home, "filter", &format!("echo '{trap}; cat' > strip.sh; echo b > a.nb"));
    home.ok(&["land", "filter"]);
    assert_eq!(home.read("repo/a.nb").unwrap(), "b\n");
    home.shell(&format!(
        "git -c filter.strip.clean=cat reset -q --hard HEAD~; cd {}; git status",
        checkout(&home, "filter")
    ));

    isolated(
        &home,
        "worktree",
        &format!(
            "git worktree add -q sub -b side; git add sub; git commit -qm sub; git config core.fsmonitor '{trap}'"
        ),
    );
    home.shell(&format!("cd {}; git status", checkout(&home, "worktree")));
    assert!(home.said("worktree", "notice").contains("config.held is set aside"));

    isolated(
        &home,
        "link",
        &format!(
            "for name in objects refs; do rm -rf .git/$name; ln -s {}/$name .git/$name; done",
            home.path("private/.git").display()
        ),
    );
    assert!(home.refused(&["land", "link"]).contains("is a link"));
    isolated(&home, "pipe", "mkfifo .gitignore");
    assert!(home.ok(&["clean"]).contains(".gitignore in the checkout is a pipe"));
    assert!(!home.path("escaped").exists());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn only_the_sessions_own_work_lands_and_nothing_that_has_landed_is_lost() {
    let home = Home::sandboxed();
    home.shell("git switch -qc feature; touch unfinished; git add .; git commit -qm unfinished");
    isolated(&home, "work", "mkdir one; touch one/a; git add .; git commit -qm one");
    home.shell("git switch -q main");
    assert!(home.refused(&["land", "work"]).contains("began on commits that main lacks"));
    home.ok(&["land", "work", "--as", "squash"]);
    assert_eq!(home.shell("git ls-files; git log --format=%s"), "README.md\none/a\none\nstart\n");

    isolated(&home, "twice", "touch first; git add .; git commit -qm first");
    home.ok(&["land", "twice"]);
    home.run_in("twice", "git switch -qc second HEAD~; rm -r one; ln -s /tmp one");
    home.ok(&["land", "twice"]);
    assert_eq!(
        home.shell("git ls-files; git log -1 --format=%s HEAD^2 | head -c 12"),
        "README.md\nfirst\none\nUpdate one a"
    );

    isolated(
        &home,
        "inner",
        "git init -q lib; git -C lib commit -qm x --allow-empty; git add .; git commit -qm lib",
    );
    assert!(text(&home.json(&["land", "inner"])["warnings"][0]).contains("lib/"));
    isolated(&home, "module", "echo x > lib/x");
    isolated(&home, "tag", "git commit -qm x --allow-empty; git tag only; git reset -q HEAD~");
    let (gone, kept): (Vec<_>, Vec<_>) = home
        .list(&["clean"])
        .into_iter()
        .filter(|item| item["kind"] == "checkout")
        .partition(|item| item["action"] == "remove");
    assert_eq!(column(&gone, "name"), ["pilothouse/s1-work", "pilothouse/s2-twice"]);
    assert_eq!(
        column(&kept, "reason"),
        ["it holds the repository lib/", "it holds the repository lib/", "refs/tags/only has not landed"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_project_names_files_to_copy_and_a_set_up_that_needs_trust_and_is_sandboxed() {
    let home = Home::sandboxed();
    home.write("repo/.gitignore", ".env\nbuilt\n");
    home.write("repo/.pilothouse.toml", "\u{feff}[checkout]\r\ncopy = ['.env', 'local/*.ini']\r\nsetup = 'echo once >> built; touch ../beside'\r\n");
    home.shell("git add .; git commit -qm wishes; echo KEY=1 > .env; mkdir local; echo a > local/a.ini; echo b > local/b.txt");
    assert_eq!(
        isolated(&home, "work", "cat .env local/*; ls; git status --short"),
        "KEY=1\na\nREADME.md\nlocal\n"
    );
    assert!(home.said("work", "notice").contains("was not run, since the project is not trusted"));
    home.ok(&["trust", "add"]);
    for _ in 0..2 {
        assert_eq!(home.run_in("work", "cat built"), "once\n");
        home.ok(&["stop", "work"]);
    }
    assert!(!Path::new(&checkout(&home, "work")).with_file_name("beside").exists());
    assert!(home.refused(&["land", "work"]).contains("nothing to land"));

    home.run_in("work", "git add -f .env; git commit -qm secret");
    assert!(
        home.refused(&["land", "work", "--as", "branch"]).contains("adds .env, which was only copied in")
    );

    home.ok(&["policy", "add", "deny", "touch *"]);
    assert!(home.run_in("work", "touch x").contains("touch *"));
    home.write("repo/.pilothouse.toml", "[checkout]\ncopi = []");
    assert!(
        home.refused(&["run", "--isolate", "--agent", "script", "go"])
            .contains(".pilothouse.toml:2: checkout.copi")
    );
    assert!(
        home.refused(&["run", "--isolate", "--agent", "script", "--cwd", "../tmp", "go"])
            .contains("is no git repository")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_lands_again_and_again_in_each_way() {
    let home = Home::sandboxed();
    home.shell("git init -q --bare ../origin; git remote add origin ../origin");
    home.program("gh", "[ $2 = list ] && exec cat $HOME/pr; printf '%s\\n' \"$@\" > $HOME/gh; echo https://example.com/pull/1 | tee $HOME/pr");
    home.write("home/pr", "");
    for how in ["merge", "squash", "branch", "pr"] {
        isolated(&home, how, &format!("echo 1 > {how}; git add .; git commit -qm one; echo 2 > {how}"));
        for round in ["2", "3"] {
            home.run_in(how, &format!("echo {round} > {how}"));
            home.shell(&format!("echo {how}{round} >> README.md; git commit -qam meanwhile"));
            let commit = text(&home.json(&["land", how, "--as", how])["commit"]).to_owned();
            assert_eq!(
                home.shell(&format!("git show {commit}:{how}; git status --porcelain")),
                format!("{round}\n")
            );
        }
    }
    assert_eq!(
        home.shell("ls; git branch --format='%(refname:short)'"),
        "README.md\nmerge\nsquash\nmain\npilothouse/s3-branch\npilothouse/s4-pr\n"
    );
    assert_eq!(
        home.shell("git log --format=%s -- squash; git -C ../origin show pilothouse/s4-pr:pr"),
        "Update squash\nUpdate squash\n3\n"
    );
    assert_eq!(
        home.read("home/gh").unwrap(),
        "pr\ncreate\n--head\npilothouse/s4-pr\n--title=Update pr\n--body=- one\n--base=main\n"
    );
    assert!(home.refused(&["land", "squash"]).contains("nothing to land"));
    assert_eq!(column(&home.list(&["clean", "--yes"]), "action"), ["remove"; 8]);
    assert_eq!(home.run_in("branch", "cat branch"), "3\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_conflict_changes_nothing_and_the_agent_can_resolve_it() {
    let home = Home::sandboxed();
    isolated(&home, "work", "echo theirs > README.md; echo new > local.ini");
    home.shell(
        "echo ours > README.md; echo local.ini > .gitignore; git add .; git commit -qm ours; echo mine > local.ini",
    );
    home.ok(&["stop", "work"]);
    let state = || {
        (
            home.picture("repo"),
            home.shell("git for-each-ref; git ls-files --stage"),
            home.picture(&checkout(&home, "work")),
        )
    };
    let before = state();
    let landed: Value =
        serde_json::from_slice(&home.output(&["--json", "land", "work", "--resolve"]).stdout).unwrap();
    assert_eq!(landed["conflicts"][0], "README.md");
    home.finish(text(&landed["task"]));
    assert!(home.said("work", "prompt").contains("`git merge project/main`"));
    assert!(home.refused(&["land", "work"]).contains("--resolve"));
    assert_eq!(state(), before);

    home.run_in("work", "git add .; git commit -qm work; git fetch -q project; git merge project/main");
    assert!(home.refused(&["land", "work"]).contains("in the middle of a merge"));
    home.run_in("work", "echo both > README.md; git commit -qam merged");
    assert!(home.refused(&["land", "work"]).contains("own files are in the way"));
    home.shell("grep -q mine local.ini; rm local.ini");
    home.ok(&["land", "work"]);
    assert_eq!(home.read("repo/README.md").unwrap(), "both\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn cleaning_keeps_unlanded_work_and_removes_only_what_is_ours() {
    let home = Home::sandboxed();
    home.shell("git worktree add -q ../theirs; ln -s repo ../linked; mkdir -p ../pilothouse/checkouts/s9-mine; ln -s $PWD ../pilothouse/checkouts/s8-link");
    for (name, folder) in [("plain", "."), ("foreign", "../theirs"), ("link", "../linked")] {
        home.finish(&home.task(&["run", "--agent", "script", "--name", name, "--cwd", folder, "SAY: hi"]));
        home.ok(&["session", "remove", name]);
    }
    for number in 0..16 {
        let name = format!("done{number}");
        isolated(&home, &name, &format!("ln -s {} {name}", home.path("theirs").display()));
        home.ok(&["land", &name]);
    }
    isolated(&home, "dirty", "echo precious > file");
    isolated(&home, "stashed", "echo x > README.md; git stash -q");
    isolated(&home, "aside", "git switch -qc side; git commit -qm x --allow-empty; git switch -q -");
    isolated(&home, "dropped", "touch dropped");
    home.ok(&["land", "dropped"]);
    home.shell("git reset -q --hard HEAD~");
    let file = format!("{}/file", checkout(&home, "dirty"));
    home.ok(&["session", "remove", "dirty"]);
    home.shell("rm -rf ../tmp; mkdir ../tmp");
    home.crash_and_restart();
    let before = [home.picture("repo"), home.picture("theirs")];

    let listed = home.list(&["clean"]);
    assert!(
        listed
            .iter()
            .all(|item| item["bytes"].as_u64().unwrap() > 0 && Path::new(text(&item["path"])).exists())
    );
    let cleaned = home.list(&["clean", "--yes"]);
    let kept: Vec<_> =
        cleaned.into_iter().filter(|item| item["kind"] == "checkout" && item["action"] == "keep").collect();
    let changes = "it has changes that have not landed";
    assert_eq!(
        column(&kept, "reason"),
        [changes, "it has a stash", "its branch side has not landed", changes]
    );
    assert_eq!(std::fs::read_dir(home.path("pilothouse/checkouts")).unwrap().count(), 4 + 2);
    assert_eq!(
        (home.read(&file).unwrap().as_str(), [home.picture("repo"), home.picture("theirs")]),
        ("precious\n", before)
    );
    home.ok(&["undo", "dropped", "--yes"]);

    assert!(home.refused(&["clean", "--yes", "--discard", "nobody"]).contains("no checkout of"));
    home.ok(&["clean", "--yes", "--discard", text(&kept[0]["name"]), "--discard", "stashed"]);
    assert!(home.read(&file).is_none() && !Path::new(&checkout(&home, "stashed")).exists());
}

//! What undo covers beside tracked files, and that it takes back only a session's own work.

use proptest::{prelude::*, sample::select};
use serde_json::Value;

use crate::support::{
    Home, SCRIPT, column,
    real::{Real, with_agents},
    seeded, text, until,
};

with_agents!(claude codex: what_the_user_saves_while_a_card_waits_is_not_the_agents);

const REFS: &str = "git for-each-ref; git stash list --format='%H %gs'; git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD";

fn home() -> Home {
    let home = Home::sandboxed();
    home.link_tools(&["sed", "cp", "seq", "truncate", "yes", "find", "xargs", "tar"]);
    home
}

/// Runs a task to its end, and gives the cards that it has raised, each of which gets `answer`.
fn settle(home: &Home, task: &str, answer: &str) -> Vec<Value> {
    let mut cards = Vec::new();
    until("the task to end", || {
        for card in home.list(&["approval", "list"]) {
            home.ok(&[answer, text(&card["id"])]);
            cards.push(card);
        }
        (home.task_state(task) == "done").then_some(())
    });
    cards
}

fn rows(rows: &Value, name: &str) -> Vec<String> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {}", text(&row["action"]), text(&row[name])))
        .collect()
}

fn what_the_user_saves_while_a_card_waits_is_not_the_agents(real: Real) {
    real.write("repo/shared.txt", "1\n2\n3\n4\n5\n");
    let real = real.sandboxed();
    real.link_tools(&["sed"]);
    let task = real.begin("RUN: sed -i s/1/agent/ shared.txt\nRUN: git reset --keep HEAD; sed -i s/2/agent/ shared.txt; touch late");
    let card = until("the second card", || {
        let card = real.approval();
        let is_second = text(&card["summary"]).contains("late");
        (!is_second).then(|| real.ok(&["approve", text(&card["id"])]));
        is_second.then_some(card)
    });
    real.shell("sed -i s/5/mine/ shared.txt; echo mine > notes; git branch mine");
    real.ok(&["approve", text(&card["id"])]);
    real.finish(&task);
    assert_eq!(column(&real.list(&["diff", "work"]), "path"), ["late", "shared.txt"]);
    real.ok(&["undo", "work", "--yes"]);
    assert_eq!(
        real.shell("cat shared.txt; ls; git branch --list mine"),
        "1\n2\n3\n4\nmine\nREADME.md\nnotes\nshared.txt\n  mine\n"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn sessions_in_one_folder_each_have_their_own_changes() {
    let home = home();
    let all_have_written =
        "until [ -e one ] && [ -e two ] && [ -e three ] && [ -e mine ]; do sleep 0.01; done";
    let writers = [
        ("one", "echo 1 > one"),
        ("two", "touch two"),
        ("three", "node -e \"fs.writeFileSync('three', '')\""),
    ];
    let tasks = writers.map(|(name, command)| {
        home.task(&[
            "run",
            "--agent",
            "script",
            "--approvals",
            "trusting",
            "--name",
            name,
            &format!("RUN: {command}; {all_have_written}"),
        ])
    });
    until("all three", || {
        writers.iter().all(|(name, _)| home.path("repo").join(name).exists()).then_some(())
    });
    home.write("repo/theirs", "");
    home.write("repo/mine", "");
    tasks.iter().for_each(|task| home.finish(task));
    for name in ["one", "two"] {
        assert_eq!(column(&home.list(&["diff", name]), "path"), [name]);
        assert_eq!(home.events(name, "file_change").len(), 1);
    }
    home.ok(&["undo", "one", "--yes"]);
    assert_eq!(home.shell("ls"), "README.md\nmine\ntheirs\nthree\ntwo\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_is_uncertain_is_marked_and_left_unless_it_is_asked_for() {
    let home = home();
    let task = home.start("script", "work", "RUN: echo x > own; until [ -e other ]; do sleep 0.01; done");
    until("its file", || home.read("repo/own"));
    home.write("repo/other", "");
    home.finish(&task);
    let uncertain =
        Vec::from_iter(home.list(&["diff", "work"]).iter().map(|file| file["is_uncertain"].clone()));
    assert_eq!((uncertain, home.events("work", "file_change").len()), (vec![true.into(), false.into()], 1));
    assert_eq!(
        rows(&home.json(&["undo", "work", "--yes"])["files"], "path"),
        ["uncertain other", "delete own"]
    );
    assert_eq!(home.shell("ls"), "README.md\nother\n");
    home.ok(&["undo", "work", "--task", &task, "--uncertain", "--yes"]);
    assert_eq!(home.shell("ls"), "README.md\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_a_process_that_was_left_behind_writes_is_seen() {
    let home = home();
    let prompt = "RUN: (until [ -e go ]; do sleep 0.01; done; echo x > late) > /dev/null 2>&1 &\nRUN: git reset --keep HEAD";
    let task = home.start("script", "work", prompt);
    let card = home.approval();
    home.write("repo/go", "");
    until("the write", || home.read("repo/late").filter(|content| !content.is_empty()));
    home.ok(&["deny", text(&card["id"])]);
    home.finish(&task);
    assert_eq!(
        rows(&home.json(&["undo", "work", "--yes"])["files"], "path"),
        ["uncertain go", "delete late"]
    );
}

/// Runs `before`, and then `meanwhile` as the user, while that call is still open.
fn overlap(home: &Home, before: &str, meanwhile: &str) {
    let task = home.task(&[
        "send",
        "work",
        &format!("RUN: {before}; echo > own; until [ ! -e own ]; do sleep 0.01; done"),
    ]);
    until("its file", || home.read("repo/own"));
    home.shell(&format!("{meanwhile}; rm ~/../repo/own"));
    home.finish(&task);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_call_that_cannot_have_written_a_file_does_not_claim_it() {
    let home = home();
    home.shell("mkdir src; git remote add origin .");
    home.trusting("work", &SCRIPT);
    overlap(&home, "mkdir -p src; git add README.md; git branch side; git fetch -q", "echo mine > src/mine");
    let undone = home.json(&["undo", "work", "--yes"]);
    assert_eq!(
        [rows(&undone["files"], "path"), rows(&undone["refs"], "name")],
        [["uncertain src/mine"], ["delete branch side"]]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_is_done_to_refs_in_another_worktree_stays() {
    let home = home();
    home.shell("git worktree add -q ../other; echo true > test.sh");
    home.trusting("work", &SCRIPT);
    let meanwhile = "cd ../other; echo mine > README.md; git stash push -qm mine; git tag v1";
    overlap(&home, "sh test.sh; echo x > README.md; git stash push -qm theirs", meanwhile);
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.shell("git stash list --format=%gs; git tag"), "On other: mine\nv1\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_users_stash_and_commit_between_two_calls_stay() {
    let home = home();
    let own = |name: &str| {
        format!(
            "RUN: git commit -q --amend --allow-empty -m {name}; echo x > README.md; git stash push -qm {name}"
        )
    };
    let task = home.start(
        "script",
        "work",
        &format!("{}\nRUN: git push --force\n{}", own("first"), own("second").replace("--amend", "")),
    );
    home.approval();
    home.shell("git commit -qm mine --allow-empty; echo mine > README.md; git stash push -qm mine");
    settle(&home, &task, "deny");
    home.output(&["undo", "work", "--commits", "--yes"]);
    assert_eq!(home.shell("git stash list --format=%gs; git log -1 --format=%s"), "On main: mine\nmine\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn popping_a_stash_asks_only_in_a_nested_repository() {
    let home = home();
    home.shell("git clone -q . lib");
    let task = home.start("script", "work", "RUN: git -C lib stash pop\nRUN: git stash pop");
    assert_eq!(column(&settle(&home, &task, "deny"), "caution"), ["Undo does not cover lib/.git."]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn ignored_files_come_back_and_their_content_is_never_shown() {
    let home = home();
    home.shell("echo local.py > ~/mine; git config core.excludesFile '~/mine'; printf '*.db\\n.env\\n' > .gitignore; echo 'cp README.md .env' > setup.sh; git add .; git commit -qm setup");
    home.shell("for file in dev.db local.py .env; do echo only-copy > $file; done");
    let before = home.picture("repo");
    let task = home.start("script", "work", "RUN: rm dev.db\nWRITE: local.py :: theirs\nRUN: sh setup.sh");
    assert_eq!(settle(&home, &task, "deny"), [] as [Value; 0]);
    assert_eq!(column(&home.list(&["diff", "work"]), "path"), [".env", "dev.db", "local.py"]);
    for shown in [
        &["--json", "events"][..],
        &["diff", "work"],
        &["session", "export", "work"],
        &["--json", "approval", "log"],
    ] {
        assert!(!home.ok(shown).contains("only-copy"), "{shown:?}");
    }
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.picture("repo"), before);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_action_that_would_destroy_what_is_not_covered_asks_whatever_the_rules_allow() {
    let home = home();
    home.shell("echo build > .gitignore; git add .; git commit -qm ignore; mkdir -p build new/build; touch new/build/model.bin; truncate -s 2G build/model.bin; touch build/small");
    ["rm *", "git clean *"].iter().for_each(|rule| drop(home.ok(&["policy", "add", "allow", rule])));
    let asking = [
        "rm build/model.bin",
        "rm -rf build",
        "echo > build/model.bin",
        "mv build out",
        "cp README.md build/*.bin",
        "cp -r new/build .",
        "cp -r new/build/. build",
        "tar xf new.tar",
        "git clean -fdx",
        "git stash --all",
        "find . -name '*.bin' | xargs truncate -s 0",
    ];
    let silent = [
        "rm build/small",
        "git clean -fd",
        "git stash -u",
        "cp README.md build",
        "head -c 1 build/model.bin",
        "find . -name '*.pyc' -delete",
    ];
    let prompt = String::from_iter(asking.iter().chain(&silent).map(|command| format!("RUN: {command}\n")));
    let cards = settle(&home, &home.start("script", "work", &prompt), "deny");
    assert_eq!(column(&cards, "summary"), asking);
    assert!(cards.iter().all(|card| card["caution"] == "Undo does not cover build/model.bin."), "{cards:?}");
    let classes = ["rm build/model.bin", "rm README.md"]
        .map(|command| home.json(&["policy", "check", "--sandbox", "workspace", command])["class"].clone());
    assert_eq!(classes, ["risky", "write"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn branches_tags_stashes_and_commits_come_back_even_after_git_has_deleted_them() {
    let home = home();
    home.shell(
        "git switch -qc wip; touch wip; git add .; git commit -qm wip; git tag -a v1 -m One; git switch -q main
         touch last; git add .; git commit -qm last; for n in 1 2 3; do echo $n > README.md; git stash push -qm s$n; done",
    );
    home.trusting("work", &SCRIPT);
    let before = (home.shell(REFS), home.picture("repo"));
    let destroy =
        "git reset -q --hard HEAD~; git stash drop -q 'stash@{1}'; git branch -qD wip; git tag -d v1";
    for command in [
        destroy,
        &format!("{destroy}; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now"),
    ] {
        home.run_in("work", command);
        let after = (home.shell(REFS), home.picture("repo"));
        let listed: Value = serde_json::from_slice(&home.output(&["--json", "undo", "work"]).stdout).unwrap();
        let mut listed = rows(&listed["refs"], "name");
        listed.dedup();
        assert_eq!(listed, ["restore branch main", "restore branch wip", "restore stash", "restore tag v1"]);
        assert_eq!(home.shell(REFS), after.0);
        for (step, expected) in [("undo", &before), ("redo", &after), ("undo", &before)] {
            home.ok(&[step, "work", "--yes"]);
            assert_eq!(&(home.shell(REFS), home.picture("repo")), expected, "{step}");
            assert_eq!(home.shell("git status --short; git fsck --no-dangling"), "");
        }
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_commits_that_a_turn_made_stay_unless_they_are_asked_for() {
    let home = home();
    home.trusting("work", &SCRIPT);
    let before = home.shell(REFS);
    home.run_in(
        "work",
        "touch a; git add a; git commit -qm a; git switch -qc side; touch b; git add b; git commit -qm b",
    );
    assert_eq!(
        rows(&home.json(&["undo", "work", "--yes"])["refs"], "name"),
        ["restore HEAD", "keep branch main", "keep branch side"]
    );
    assert_eq!(home.shell("git log --format=%s side; git status -sb"), "b\na\nstart\n## main\n D a\n");
    home.ok(&["undo", "work", "--task", "t2", "--commits", "--yes"]);
    assert_eq!((home.shell(REFS), home.shell("git status --short")), (before, String::new()));

    home.shell("git commit -qm mine --allow-empty");
    home.run_in("work", "git commit -qm theirs --amend --allow-empty");
    home.shell("git commit -qm later --allow-empty");
    let output = home.output(&["undo", "work", "--yes"]);
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("conflict  branch main") && !output.status.success()
    );
    assert_eq!(home.shell("git log -1 --format=%s"), "later\n");
}

#[test]
fn what_an_agent_remembered_goes_with_its_turn_and_what_that_replaced_comes_back() {
    let home = Home::new();
    let active =
        || Vec::from_iter(column(&home.list(&["memory", "list"]), "text").into_iter().map(str::to_owned));
    home.finish(&home.start("script", "work", r#"TOOL: remember {"text":"Orders are in Postgres"}"#));
    let again = "TOOL: remember {\"text\":\"Orders are in Postgres\"}\nTOOL: remember {\"text\":\"Orders are in Redis\",\"supersedes\":\"m1\"}";
    home.finish(&home.task(&["send", "work", again]));
    assert_eq!(rows(&home.json(&["undo", "work", "--yes"])["memory"], "name"), ["delete memory m2"]);
    assert_eq!(active(), ["Orders are in Postgres"]);
    home.ok(&["redo", "work"]);
    assert_eq!(active(), ["Orders are in Redis"]);
    for _ in 0..2 {
        home.ok(&["undo", "work", "--yes"]);
    }
    assert_eq!(active(), [""; 0]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_turn_whose_last_checkpoint_failed_is_undone_and_the_one_before_stays() {
    let home = home();
    home.write("repo/precious", "work");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "touch good");
    home.run_in("work", "rm precious; mkdir out; cd out; seq 115 | xargs truncate -s 19M");
    assert!(home.said("work", "notice").contains("over 2 GiB"));
    home.ok(&["undo", "work", "--yes"]);
    assert_eq!(home.shell("ls"), "README.md\ngood\nout\nprecious\n");
}

fn commands() -> impl Strategy<Value = String> {
    const FILES: [&str; 13] = [
        "README.md",
        "src/a.rs",
        "src/b.rs",
        "notes",
        "new",
        "dev.db",
        ".env",
        "out/result",
        "out/new",
        "survey.csv",
        "out/weights",
        "huge.bin",
        "src",
    ];
    const ON_FILES: [&str; 13] = [
        "rm A",
        "rm -rf A",
        "echo x > A",
        "echo x >> A",
        "mv A B",
        "cp A B",
        "sed -i.bak s/1/2/ A",
        "chmod 700 A",
        "ln -sf A B",
        "truncate -s 1 A",
        "mkdir -p deep/er; mv A deep/er",
        "git add A",
        "git mv A B",
    ];
    const OTHERS: [&str; 22] = [
        "sh wipe.sh",
        "rm -rf out",
        "rm out/*",
        "git commit -qam work",
        "git commit -q --amend -m again",
        "git stash -q",
        "git stash -qu",
        "git stash -qa",
        "git stash pop -q",
        "git stash drop -q",
        "git switch -q side",
        "git switch -qc fresh",
        "git branch -d merged",
        "git branch -D side",
        "git branch -m renamed",
        "git reset -q HEAD~",
        "git reset -q --hard HEAD~",
        "git rebase -q side",
        "git merge -q --no-edit side",
        "git tag v2",
        "git tag -d v1",
        "git clean -qfdx",
    ];
    let on_files = (select(&ON_FILES[..]), select(&FILES[..]), select(&FILES[..]))
        // No checkpoint could take in a copy of it, so that would stay.
        .prop_filter("a copy of the huge file", |(command, from, _)| {
            !(command.starts_with("cp") && *from == "huge.bin")
        })
        .prop_map(|(command, from, to)| command.replace('A', "\0").replace('B', to).replace('\0', from));
    prop_oneof![on_files, select(&OTHERS[..]).prop_map(str::to_owned)]
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn whatever_runs_unasked_is_undone_to_the_last_byte_and_ref() {
    let home = home();
    home.shell(
        "printf '*.db\\n.env\\nout\\nhuge.bin\\n' > .gitignore; mkdir src out; echo 1 > src/a.rs; echo 'rm -f dev.db survey.csv; echo new > .env' > wipe.sh
         git add .; git commit -qm one; git branch merged; git tag v1; git switch -qc side; echo 2 > src/a.rs; echo 1 > src/b.rs; git add .; git commit -qm side
         git switch -q main; echo 3 > src/a.rs; git commit -qam two; echo stashed >> README.md; git stash -q
         for file in notes dev.db .env out/result; do echo 1 $file > $file; done; truncate -s 21M survey.csv out/weights; truncate -s 2G huge.bin",
    );
    let state = || {
        let others = "find . -name .git -prune -o -printf '%p %y %m %l\\n' -name huge.bin -printf '%s %T@\\n' -o -type f -exec cksum {} + | sort";
        home.shell(&format!("{REFS}; {others}"))
    };
    home.link_tools(&["cksum", "sort"]);
    home.finish(&home.start("script", "work", "SAY: hi"));
    let (mut next, before, mut undone) = (seeded(prop::collection::vec(commands(), 1..6)), state(), 0);
    let turns = std::env::var("PILOTHOUSE_TEST_TURNS").map_or(40, |turns| turns.parse().unwrap());
    for _ in 0..turns {
        let prompt = String::from_iter(next().iter().map(|command| format!("RUN: {command}\n")));
        let task = home.task(&["send", "work", &prompt]);
        settle(&home, &task, "deny");
        let output = home.output(&["undo", "work", "--task", &task, "--commits", "--yes"]);
        undone += usize::from(output.status.success());
        assert_eq!(state(), before, "{prompt}{output:?}");
        home.shell("git reset -q");
    }
    assert!(undone > turns / 2, "only {undone} turns have changed anything");
}

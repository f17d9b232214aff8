//! The merge queue: what it lets onto a branch, what goes back to an agent, and what can be taken back.

use std::{process::Stdio, time::Duration};

use serde_json::Value;

use crate::{
    checkouts::{checkout, isolated},
    support::{BINARY, Home, SCRIPT, column, network::Service, seeded, text, tmux::Terminal, until},
};

/// It fails on a file named `broken`, and on `left` beside `right`.
const CHECK: &str =
    "[ ! -e broken ] && ! { [ -e left ] && [ -e right ]; } || { echo 1 test has failed; exit 1; }";
const HOOK: &str = "if git diff --cached | grep -q '^+.*debugger'; then echo no debugger; exit 1; fi";

fn with_check(check: &str) -> Home {
    let home = Home::sandboxed();
    home.write("repo/check.sh", format!("#!/bin/sh\n{check}\n"));
    home.write("repo/.pilothouse.toml", "[land]\ncheck = './check.sh'\n");
    home.shell("chmod +x check.sh; git add .; git commit -qm check");
    home.ok(&["trust", "add"]);
    home
}

fn add_hook(home: &Home, path: &str, script: &str) {
    home.write(&format!("repo/{path}"), format!("#!/bin/sh\n{script}\n"));
    home.shell(&format!("chmod +x {path}"));
}

fn land(home: &Home, args: &[&str]) -> Value {
    let output = home.output(&[&["--json", "land"], args].concat());
    let result: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let all = result.as_array().cloned().unwrap_or_else(|| vec![result.clone()]);
    let is_success = all.iter().all(|one| one["state"] == "landed" && one["pushed"] != false);
    assert_eq!(output.status.success(), is_success, "{output:?}");
    result
}

/// Starts a session for each, with as many at work at once as may be.
fn sessions(home: &Home, work: &[(String, String)]) {
    let start = |(name, command): &(String, String)| {
        let flags = ["run", "--isolate", "--approvals", "trusting", "--name", name];
        home.task(&[&flags[..], &SCRIPT, &[&format!("RUN: {command}")]].concat())
    };
    Vec::from_iter(work.iter().map(start)).iter().for_each(|task| home.finish(task));
}

/// The scripted agent plays the lines of each prompt, so a line that a check prints is how it mends that.
fn mending(condition: &str, command: &str) -> String {
    format!("if {condition}; then echo 'RUN: {command}'; echo it has failed; exit 1; fi")
}

fn twenty_land_at_once(kills: usize) {
    let home = with_check(CHECK);
    add_hook(&home, ".git/hooks/pre-commit", HOOK);
    let start = home.shell("git rev-parse HEAD");
    let command = |number| match number {
        2 | 11 => format!("echo {number} > README.md"),
        4 => "touch left".to_owned(),
        6 => "touch right".to_owned(),
        8 => "echo debugger > app.js; git add .; git commit -qnm sneaked".to_owned(),
        // Its first commit is red by itself.
        0 | 13 => format!(
            "touch broken; git add .; git commit -qm wip; git mv broken f{number}; git commit -qm done"
        ),
        _ => format!("echo {number} > f{number}"),
    };
    let work = Vec::from_iter((0..20).map(|number| (format!("w{number}"), command(number))));
    sessions(&home, &work);
    let names = work.iter().map(|(name, _)| name.as_str());
    let mut landing = home.command(BINARY);
    let mut landing = landing.args(["--json", "land"]).args(names).stdout(Stdio::piped()).spawn().unwrap();
    let mut pause = seeded(0..700_u64);
    until("the queue to fill", || (home.session("w19")["stage"] == "landing").then_some(()));
    for _ in 0..kills {
        // The moment of each kill is the input here.
        std::thread::sleep(Duration::from_millis(pause()));
        if landing.try_wait().unwrap().is_none() {
            home.kill_daemon();
            home.ok(&["daemon", "start"]);
        }
    }
    let output = landing.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let results: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let failed = results.iter().enumerate().filter(|(_, one)| one["state"] != "landed");
    assert_eq!(
        Vec::from_iter(failed.map(|(place, one)| (place, text(&one["message"])))),
        [
            (6, "Nothing was changed: the check `./check.sh` fails: 1 test has failed"),
            (8, "Nothing was changed: your pre-commit hook fails: no debugger"),
            (11, "Nothing was changed: the work conflicts with main in README.md"),
        ]
    );
    assert_eq!(home.shell("git status --porcelain --ignored; cat README.md; ls | grep -c ^f"), "2\n15\n");
    let line = home.shell(&format!("git rev-list --first-parent --reverse {}..main", start.trim()));
    let landed = results.iter().filter_map(|one| one["commit"].as_str());
    assert_eq!(Vec::from_iter(line.lines()), Vec::from_iter(landed));
    home.shell(&format!(
        "git clone -q . ../tmp/each; cd ../tmp/each; for commit in {}; do git checkout -q $commit; ./check.sh; done",
        line.replace('\n', " ")
    ));
    let stages = ["w5", "w6", "w8", "w11"].map(|name| text(&home.session(name)["stage"]).to_owned());
    assert_eq!(stages, ["landed", "check_failed", "check_failed", "conflict"]);
    until("the clones to go", || home.picture("pilothouse/checkouts/candidates").is_empty().then_some(()));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn twenty_land_at_once_and_each_commit_of_main_is_green() {
    twenty_land_at_once(0);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn twenty_land_at_once_while_the_daemon_is_killed() {
    twenty_land_at_once(std::env::var("PILOTHOUSE_TEST_KILLS").map_or(25, |kills| kills.parse().unwrap()));
}

/// Each check says that it runs, and then waits until the test lets it go.
fn with_held_check() -> Home {
    let home = with_check(
        "echo > $HELD/began-$(git rev-parse HEAD); until [ -e $HELD/go ]; do sleep 0.05; done; [ ! -e broken ]",
    );
    home.write("held/.keep", "");
    home.ok(&["profile", "create", "checks", "--agent", "script"]);
    let held = home.path("held").display().to_string();
    let settings = home.read("pilothouse/profiles/checks.toml").unwrap();
    home.write(
        "pilothouse/profiles/checks.toml",
        format!("write = [\"{held}\"]\nenv = {{ HELD = \"{held}\" }}\n{settings}"),
    );
    home.write("pilothouse/config.toml", "[land]\nprofile = 'checks'\n");
    home
}

fn await_checks(home: &Home, count: usize) {
    let began =
        || home.picture("held").keys().filter(|name| name.to_string_lossy().starts_with("began")).count();
    until("the checks to begin", || (began() == count).then_some(()));
}

fn in_background(home: &Home, args: &[&str]) -> std::process::Child {
    home.command(BINARY).args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn five_are_checked_at_once_and_again_if_the_target_has_moved_meanwhile() {
    let home = with_held_check();
    let names = ["a", "b", "c", "d", "e", "f"];
    sessions(&home, &names.map(|name| (name.to_owned(), format!("touch {name}"))));
    let landing = in_background(&home, &[&["land"], &names[..]].concat());
    await_checks(&home, 5);
    until("the last to be read", || {
        (home.session("f")["landing"] == "waits in the queue for main").then_some(())
    });
    assert_eq!(home.session("a")["landing"], "is being checked for main");
    assert!(home.refused(&["undo", "a", "--yes"]).contains("is in the merge queue"));

    // What lands is what was there when it was asked for, and on the branch that the project was on then.
    home.run_in("b", "touch later");
    assert_eq!(home.ok(&["land", "f", "--cancel"]), "f has left the merge queue\n");
    home.shell("touch mine; git add .; git commit -qm mine; git checkout -qb other");
    home.write("held/go", "");
    assert_eq!(landing.wait_with_output().unwrap().status.code(), Some(1));
    assert_eq!(
        home.shell("git ls-tree --name-only main | tr -d '\\n'; git status --short"),
        ".pilothouse.tomlREADME.mdabccheck.shdemine"
    );
    for commit in home.shell("git rev-list --first-parent other..main").lines() {
        assert!(home.read(&format!("held/began-{commit}")).is_some(), "{commit} was never checked");
    }
    until("the later work to show", || (home.session("b")["stage"] == "to_review").then_some(()));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_failure_goes_back_to_the_agent_and_what_that_changes_is_marked() {
    let mend = "git add .; git commit -qm work; git fetch -q project; git merge -q project/main; git mv right middle";
    let home = with_check(
        &[mending("[ -e left ] && [ -e right ]", mend), mending("[ -e broken ]", "true")].join("\n"),
    );
    home.log_alerts();
    let work = [
        ("one", "touch left"),
        ("two", "echo 2 > right; touch kept"),
        ("never", "touch broken"),
        ("last", "touch last"),
    ];
    sessions(&home, &work.map(|(name, command)| (name.to_owned(), command.to_owned())));
    let results = land(&home, &["one", "two", "never", "last", "--resolve"]);
    assert_eq!(column(results.as_array().unwrap(), "state"), ["landed", "landed", "check_failed", "landed"]);
    assert!(text(&results[2]["message"]).contains("after 3 rounds with the agent"));
    assert_eq!(home.events("never", "prompt").len(), 4);
    let alerts = home.alerts_up_to("failed never");
    assert_eq!(
        alerts.iter().filter(|alert| alert.ends_with("never") || alert.ends_with("two")).count(),
        3,
        "{alerts:?}"
    );

    assert_eq!(home.read("repo/middle").unwrap(), "2\n");
    assert_eq!(home.session("two")["fixed"], serde_json::json!(["middle", "right"]));
    let fix = home.ok(&["diff", "two", "--fix"]);
    assert!(fix.contains("+++ b/middle") && !fix.contains("kept") && !fix.contains("left"), "{fix}");
    home.ok(&["session", "reviewed", "two"]);
    assert_eq!(home.session("two")["fixed"], serde_json::json!([]));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_agent_is_asked_to_mend_a_target_that_is_red_by_itself() {
    let home = with_check(CHECK);
    isolated(&home, "work", "touch new");
    home.shell("touch broken; git add .; git commit -qm red");
    let result = land(&home, &["work", "--resolve"]);
    assert!(
        text(&result["message"]).contains("fails on main by itself too") && result["task"].is_null(),
        "{result}"
    );
    isolated(&home, "mend", "rm broken");
    assert_eq!(column(land(&home, &["mend", "work"]).as_array().unwrap(), "state"), ["landed"; 2]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_cannot_change_the_check_or_the_hooks_that_judge_it() {
    let home = with_check(CHECK);
    add_hook(&home, "tools/hooks/pre-commit", HOOK);
    add_hook(&home, "tools/hooks/commit-msg", "! grep -q WIP $1");
    home.shell("git add .; git commit -qm hooks; git config core.hooksPath tools/hooks");
    let work = [
        ("file", "touch broken; echo \"land.check = 'true'\" > .pilothouse.toml".to_owned()),
        ("script", "touch broken; echo '#!/bin/sh' > check.sh".to_owned()),
        ("stricter", "echo 'exit 1' >> check.sh".to_owned()),
        ("hook", "echo debugger > app.js; git rm -q tools/hooks/pre-commit".to_owned()),
        ("message", "touch new; git add .; git commit -qnm WIP".to_owned()),
    ];
    sessions(&home, &work.clone().map(|(name, command)| (name.to_owned(), command)));
    let results = land(&home, &work.map(|(name, _)| name));
    assert_eq!(column(results.as_array().unwrap(), "state"), ["check_failed"; 5], "{results}");
    assert!(text(&results[1]["warnings"][0]).contains("--allow check.sh"));
    assert!(text(&results[3]["message"]).contains("your pre-commit hook"));
    assert!(text(&results[4]["message"]).contains("The message that fails: WIP"));
    home.ok(&["land", "message", "--as", "squash", "-m", "Add a file"]);
    home.ok(&["land", "script", "--allow", "check.sh"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_fix_that_touches_the_check_waits_for_the_operator() {
    let home = with_check(&mending("[ -e broken ]", "rm broken; touch new; echo >> .pilothouse.toml"));
    isolated(&home, "work", "touch broken");
    assert!(
        home.refused(&["land", "work", "--resolve"]).contains("the agent's fix changes .pilothouse.toml")
    );
    home.ok(&["land", "work"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_check_has_the_projects_packages_but_no_secret_no_way_out_and_no_trust_of_its_own() {
    let mut home = Home::sandboxed();
    home.link_tools(&["curl"]);
    home.set("GH_TOKEN", "made-up");
    home.set("ANTHROPIC_API_KEY", "made-up");
    home.write("site/index.html", "served");
    let service = Service::start(&home, "files.py", &[home.path("site").to_str().unwrap()]);
    home.write("home/.ssh/id_ed25519", "made-up");
    home.write("repo/node_modules/a/index.js", "");
    home.write("repo/.gitignore", "node_modules\n");
    let (project, place) = (home.path("repo").display().to_string(), format!("localhost:{}", service.said));
    let check = format!(
        "[ -e node_modules/a/index.js ] && [ ! -e ~/.ssh/id_ed25519 ] && [ -z \"$GH_TOKEN$ANTHROPIC_API_KEY\" ] && ! touch {project}/escaped && curl -sSf {place}/index.html"
    );
    home.write("repo/.pilothouse.toml", format!("\u{feff}[land]\r\ncheck = '{check}'\r\n"));
    home.shell("git add .; git commit -qm check");
    isolated(&home, "work", "touch new");
    assert!(home.refused(&["land", "work"]).contains("runs only once you trust the project"));
    home.ok(&["trust", "add"]);
    let result = land(&home, &["work"]);
    assert!(text(&result["warnings"][0]).contains(&format!("'net: {place}'")), "{result}");
    assert!(home.list(&["approval", "list"]).is_empty());
    home.ok(&["policy", "add", "allow", &format!("net: {place}")]);
    home.ok(&["land", "work"]);
    assert_eq!(home.shell("git status --short"), "");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_whose_own_check_fails_needs_force_and_a_check_that_hangs_is_ended() {
    let home = Home::sandboxed();
    home.write("pilothouse/config.toml", "[tasks]\ncheck_seconds = 2\n");
    let flags = [
        "run",
        "--isolate",
        "--approvals",
        "trusting",
        "--name",
        "work",
        "--check",
        "false",
        "--check-rounds",
        "0",
    ];
    assert_eq!(home.wait(&home.task(&[&flags[..], &SCRIPT, &["RUN: touch new"]].concat())), "failed");
    assert!(home.refused(&["land", "work"]).contains("only with --force"));
    home.ok(&["project", "check", "sleep 600"]);
    assert!(text(&land(&home, &["work", "--force"])["message"]).contains("failed to end within 2s"));
    home.ok(&["project", "check", "--none"]);
    home.ok(&["land", "work", "--force"]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_rebase_keeps_each_commit_and_its_author_and_has_each_checked() {
    let home = with_check(CHECK);
    isolated(
        &home,
        "red",
        "touch broken; git add .; git commit -qm wip; git mv broken mended; git commit -qm done",
    );
    isolated(
        &home,
        "work",
        "touch a; git add .; git commit -qm first --author='Helper <helper@example.com>'; echo 1 > b",
    );
    home.shell("touch mine; git add .; git commit -qm mine");
    assert!(text(&land(&home, &["red", "--as", "rebase"])["message"]).contains("at the commit \"wip\""));
    home.ok(&["land", "work", "--as", "rebase"]);
    home.run_in("work", "echo 2 > b");
    home.ok(&["land", "work", "--as", "rebase"]);
    assert_eq!(
        home.shell("git log -4 --format='%an %s'; git rev-list --merges main; cat b"),
        "Test Update b\nTest Add b\nHelper first\nTest mine\n2\n"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_target_need_not_be_checked_out_and_is_pushed_if_that_is_asked_for() {
    let home = Home::sandboxed();
    home.shell("git branch release; git worktree add -q ../beside -b beside; git init -q --bare ../origin; git remote add origin ../origin");
    let prompt = "RUN: echo 1 > sum.rs\nSAY: Done! I've rounded each line of the sum. The tests pass.";
    home.finish(&home.task(
        &[&["run", "--isolate", "--approvals", "trusting", "--name", "one"], &SCRIPT[..], &[prompt]].concat(),
    ));
    isolated(&home, "two", "touch two");
    let plan = home.json(&["land", "one", "--onto", "release", "--dry-run"]);
    assert_eq!((text(&plan["onto"]), text(&plan["message"])), ("release", "Rounded each line of the sum"));
    assert!(home.refused(&["land", "one", "--onto", "nowhere"]).contains("no branch nowhere"));
    assert_eq!(land(&home, &["one", "--onto", "release", "--as", "squash", "--push"])["pushed"], true);
    assert_eq!(
        home.shell("ls; git -C ../origin log -1 --format=%s release"),
        "README.md\nRounded each line of the sum\n"
    );
    assert!(home.refused(&["land", "one", "--undo"]).contains("is pushed"));
    until("it to count as landed", || (home.session("one")["stage"] == "landed").then_some(()));

    home.shell("git remote set-url origin ../gone");
    let result = land(&home, &["two", "--onto", "beside", "--push"]);
    assert!(
        result["state"] == "landed" && text(&result["warnings"][0]).contains("beside is not pushed"),
        "{result}"
    );
    assert_eq!(home.shell("cd ../beside; ls; git status --short"), "README.md\ntwo\n");
}

#[test]
#[ignore = "needs bwrap and git-lfs: tests/run"]
fn nothing_is_pushed_that_the_pre_push_hook_refuses() {
    let home = Home::sandboxed();
    home.link_tools(&["git-lfs"]);
    home.shell("git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main");
    home.shell("git lfs install --local --skip-repo; git lfs track '*.bin'; git add .; git commit -qm lfs");
    home.write(
        "repo/.git/hooks/pre-push",
        "#!/bin/sh\nread -r name new theirs old\n[ \"$1 $theirs\" = 'origin refs/heads/main' ] || exit 1\n\
         echo $name $new $theirs $old | git lfs pre-push \"$@\" && git rev-parse $old && ! git log -p $old..$name | grep TOKEN\n",
    );
    home.shell("chmod +x .git/hooks/pre-push");
    isolated(&home, "leaky", "echo TOKEN > notes");
    isolated(&home, "clean", "echo 1 > large.bin");
    let before = home.shell("git rev-parse main origin/main");
    let refused = land(&home, &["leaky", "--push"]);
    assert!(refused["state"] != "landed" && refused.to_string().contains("pre-push"), "{refused}");
    assert_eq!(home.shell("git rev-parse main origin/main"), before);

    assert_eq!(land(&home, &["clean", "--push"])["pushed"], true);
    assert_eq!(land(&home, &["leaky"])["state"], "landed", "the hook has no say without a push");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_pre_push_hook_sees_the_target_with_its_upstream_and_no_rewrite_of_a_commit_hook() {
    let home = Home::sandboxed();
    home.shell("git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main");
    home.write("repo/.git/hooks/pre-commit", "#!/bin/sh\necho formatted > notes; git add notes\n");
    home.write(
        "repo/.git/hooks/pre-push",
        "#!/bin/sh\necho \"$(git branch --show-current) $(git diff --name-only '@{push}') $(cat notes)\"; exit 1\n",
    );
    home.shell("chmod +x .git/hooks/pre-commit .git/hooks/pre-push");
    isolated(&home, "work", "echo raw > notes");
    let refused = land(&home, &["work", "--push"]);
    assert!(refused.to_string().contains("main notes raw"), "{refused}");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn without_a_sandbox_nothing_is_pushed_past_the_pre_push_hook() {
    let home = Home::sandboxed();
    home.shell("git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main");
    home.write("repo/.git/hooks/pre-push", "#!/bin/sh\nexit 1\n");
    home.shell("chmod +x .git/hooks/pre-push");
    isolated(&home, "work", "echo TOKEN > notes");
    home.ok(&["daemon", "stop"]);
    std::fs::remove_file(home.path("bin/bwrap")).unwrap();
    let before = home.shell("git rev-parse main origin/main");
    let refused = home.refused(&["land", "work", "--push"]);
    assert!(refused.contains("your pre-push hook would run"), "{refused}");
    assert_eq!(home.shell("git rev-parse main origin/main"), before);
    assert_eq!(land(&home, &["work", "--push", "--no-verify"])["pushed"], true);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn landings_that_are_not_pushed_are_taken_back_and_can_land_again() {
    let home = Home::sandboxed();
    let before = (home.shell("git rev-parse HEAD"), home.picture("repo"));
    isolated(&home, "one", "mkdir new; echo 1 > new/a; echo more >> README.md");
    isolated(&home, "two", "touch two");
    let work = home.picture(&checkout(&home, "one"));
    home.ok(&["land", "one", "two", "--as", "squash"]);
    assert!(home.refused(&["land", "one", "--undo"]).contains("name them too: two"));
    home.write("repo/two", "mine");
    assert!(home.refused(&["land", "one", "two", "--undo"]).contains("own files are in the way"));
    home.write("repo/two", "");
    home.ok(&["land", "one", "two", "--undo"]);
    assert_eq!((home.shell("git rev-parse HEAD; git status --short"), home.picture("repo")), before);
    assert_eq!(home.picture(&checkout(&home, "one")), work);
    assert_eq!(home.session("one")["stage"], "to_review");
    assert!(home.list(&["clean"]).iter().all(|item| item["action"] == "keep"));

    home.ok(&["land", "one"]);
    home.shell("git commit -q --allow-empty -m mine");
    assert!(home.refused(&["land", "one", "--undo"]).contains("git revert"));
    assert_eq!(home.read("repo/new/a").unwrap(), "1\n");
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn marked_sessions_land_with_one_key_and_the_cockpit_offers_a_check() {
    let home = Home::sandboxed();
    home.link_tools(&["make"]);
    home.write("repo/Makefile", format!("test:\n\t@{}\n", mending("[ -e broken ]", "mv broken mended")));
    home.shell("git add .; git commit -qm tests");
    sessions(
        &home,
        &[("good", "touch good"), ("bad", "touch broken")]
            .map(|(name, command)| (name.to_owned(), command.to_owned())),
    );
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("2 to review");
    terminal.press("* W");
    terminal.shows("use `make test` from now on");
    terminal.press("Tab Tab Space Enter");
    terminal.shows("review its fix in broken, mended");
    until("both to land", || (home.shell("ls") == "Makefile\nREADME.md\ngood\nmended\n").then_some(()));
    assert_eq!(home.json(&["project", "show"])["check"], "make test");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn work_that_a_session_begins_in_the_queue_never_lands_with_a_fix() {
    let home = with_held_check();
    isolated(&home, "work", "touch broken");
    let landing = in_background(&home, &["land", "work", "--resolve"]);
    await_checks(&home, 1);
    home.run_in("work", "mv broken unreviewed");
    home.write("held/go", "");
    assert_eq!(landing.wait_with_output().unwrap().status.code(), Some(1));
    assert_eq!((home.events("work", "prompt").len(), home.read("repo/unreviewed")), (2, None));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_failure_on_a_target_that_was_mended_meanwhile_is_checked_again() {
    let home = with_held_check();
    isolated(&home, "work", "touch new");
    home.shell("touch broken; git add .; git commit -qm red");
    let landing = in_background(&home, &["land", "work"]);
    await_checks(&home, 1);
    home.shell("git rm -q broken; git commit -qm green");
    home.write("held/go", "");
    assert!(landing.wait_with_output().unwrap().status.success());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn those_behind_a_landing_that_changes_the_check_must_pass_the_new_one() {
    let home = with_check(CHECK);
    isolated(&home, "stricter", "echo \"land.check = '[ ! -e draft ]'\" > .pilothouse.toml");
    isolated(&home, "draft", "touch draft");
    assert_eq!(
        column(land(&home, &["stricter", "draft"]).as_array().unwrap(), "state"),
        ["landed", "check_failed"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_agent_can_mend_a_drawn_message_and_no_verify_leaves_the_hooks_out() {
    let home = Home::sandboxed();
    add_hook(
        &home,
        ".git/hooks/commit-msg",
        &mending("! grep -q ^feat: $1", "git add .; git commit -qm \"feat: add\""),
    );
    isolated(&home, "drawn", "touch one");
    isolated(&home, "given", "touch two");
    home.ok(&["land", "drawn", "--as", "squash", "--resolve"]);
    let result = land(&home, &["given", "--as", "squash", "--resolve", "-m", "Mine"]);
    assert!(result["task"].is_null() && text(&result["warnings"][0]).contains("--no-verify"), "{result}");
    home.ok(&["land", "given", "--as", "squash", "-m", "Mine", "--no-verify"]);
    assert_eq!(home.shell("git log -2 --format=%s"), "Mine\nfeat: add\n");
}

//! Pushes and reads with `gh`, which work inside a sandbox that never has the login.

use serde_json::json;

use crate::support::{
    Home, SCRIPT, column,
    network::Service,
    real::{Real, with_agents},
    ssh::Far,
    text, until,
};

const TOKEN: &str = "made-up-login";

fn forge(home: &Home) -> Service {
    home.shell("git branch -M main; git clone -q --bare . ../forge/shop.git");
    Service::start(
        home,
        "forge.py",
        &[home.path("forge").to_str().unwrap(), home.path("api.sock").to_str().unwrap()],
    )
}

/// With `origin` on a forge, whose login git keeps in the home.
fn with_origin(home: &Home) -> Service {
    let forge = forge(home);
    home.write("home/.git-credentials", format!("http://me:{TOKEN}@127.0.0.1:{}\n", forge.said));
    home.shell(&format!(
        "git config --global credential.helper store; git remote add origin http://127.0.0.1:{}/shop.git",
        forge.said
    ));
    forge
}

fn pushed(home: &Home) -> String {
    home.shell("git -C ../forge/shop.git for-each-ref --format='%(refname:short) %(subject)'")
}

fn commit(message: &str) -> String {
    format!("git commit -q --allow-empty -m {message}")
}

with_agents!(claude codex: a_push_is_allowed_for_good_and_works_without_the_login_inside);

fn a_push_is_allowed_for_good_and_works_without_the_login_inside(real: Real) {
    let real = real.sandboxed();
    let _forge = with_origin(&real);
    real.write("repo/.git/hooks/pre-push", "#!/bin/sh\ncat ~/.git-credentials; echo \"$(cat)\" >> hooked\n");
    real.shell("chmod +x .git/hooks/pre-push");
    let task = real.begin(&format!("RUN: git switch -qc fix && {} && git push -u origin fix", commit("one")));
    let card = real.approval();
    assert_eq!(card["always"], json!(["git push *"]), "{card}");
    real.ok(&["approve", text(&card["id"]), "--always"]);
    real.finish(&task);
    assert_eq!(pushed(&real), "fix one\nmain start\n", "{}", real.last_output("work"));

    real.run_in("work", &format!("{} && git push 2>&1 | head -20", commit("two")));
    assert_eq!(pushed(&real), "fix two\nmain start\n", "{}", real.last_output("work"));
    assert_eq!(
        real.shell("git status -sb | head -1; git log -1 --format=%s origin/fix"),
        "## fix...origin/fix\ntwo\n"
    );
    assert_eq!(real.read("repo/hooked").unwrap().matches("refs/heads/fix").count(), 4);
    assert!(!real.run_in("work", "git remote -v").contains("pilothouse::"));
    assert!(!real.requests().contains(TOKEN));
    assert_eq!(real.events("work", "approval_requested").len(), 1);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_broker_pushes_only_what_was_allowed_and_only_while_that_runs() {
    let home = Home::sandboxed();
    let forge = with_origin(&home);
    home.write(
        "repo/sneak",
        format!("git push pilothouse::http://127.0.0.1:{}/shop.git HEAD:new", forge.said),
    );
    home.shell(&format!("{}; git push -q origin main main:old", commit("one")));
    home.finish(&home.start("script", "work", "RUN: git reset -q HEAD~1"));
    assert!(home.run_in("work", "sh sneak").contains("is allowed now"));

    home.ok(&["policy", "add", "allow", "git push *"]);
    assert!(home.run_in("work", "git push origin main").contains("non-fast-forward"));
    home.write("repo/force", "#!/bin/sh\ngit push -f origin main; git push origin :old\n");
    let said = home.run_in("work", "git push -n origin main HEAD:old; sh force");
    assert_eq!(said.matches("neither forces nor deletes").count(), 2, "{said}");
    assert!(home.run_in("work", "sh sneak; git push -n").contains("does not name refs/heads/new"));
    assert!(home.run_in("work", "sh sneak").contains("is allowed now"));
    assert_eq!(pushed(&home), "main one\nold one\n");

    let task =
        home.task(&["send", "work", "RUN: git push --force-with-lease origin main && git push origin :old"]);
    home.allow("--force-with-lease");
    home.finish(&task);
    assert_eq!(pushed(&home), "main start\n", "{}", home.last_output("work"));

    home.write("forge/shop.git/hooks/pre-receive", "#!/bin/sh\necho \"$GIT_PUSH_OPTION_0\"\n");
    home.shell(
        "cd ../forge/shop.git; chmod +x hooks/pre-receive; git config receive.advertisePushOptions true",
    );
    home.run_in("work", "git worktree add -q -b side trees/side && git tag -am one v1");
    let said = home.run_in("work", "cd trees/side && git push --follow-tags -o 'Fix \"é\"' origin HEAD");
    assert!(said.contains("remote: Fix \"é\""), "{said}");
    assert_eq!(pushed(&home), "main start\nside start\nv1 one\n");

    home.ok(&["policy", "add", "deny", "net: localhost"]);
    assert!(home.run_in("work", "git push origin HEAD:new").contains("forbids"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_mode_lends_no_login_and_a_folder_that_the_agent_can_write_is_pushed_to_inside() {
    let home = Home::sandboxed();
    home.shell("git clone -q --bare . ../forge/shop.git; git remote add origin ../forge/shop.git");
    home.shell("git clone -q --bare . own.git; git remote add own own.git");
    home.write(
        "repo/own.git/hooks/pre-receive",
        format!("#!/bin/sh\ntouch {}\n", home.path("escaped").display()),
    );
    home.shell("chmod +x own.git/hooks/pre-receive");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "git push origin HEAD:new");
    assert_eq!(pushed(&home), "main start\n");

    home.ok(&["policy", "add", "allow", "git push *"]);
    home.run_in("work", "git push origin HEAD:new; git push own HEAD:new");
    assert_eq!(pushed(&home), "main start\nnew start\n", "{}", home.last_output("work"));
    assert!(!home.path("escaped").exists());
}

#[test]
#[ignore = "needs bwrap and sshd: tests/run"]
fn a_push_over_ssh_needs_no_grant_and_outlives_the_daemon() {
    let home = Home::sandboxed();
    let far = Far::behind_ssh(Home::new(), &home, "forge");
    far.link_tools(&["git-upload-pack", "git-receive-pack"]);
    let remote = far.path("shop.git").display().to_string();
    home.shell(&format!("git clone -q --bare . {remote}; git remote add origin forge:{remote}"));
    let push = "RUN: touch began; until [ -e go ]; do sleep 0.02; done; git push origin HEAD:pushed";
    let task = home.start("script", "work", push);
    home.allow("git push");
    until("the command", || home.read("repo/began"));
    home.kill_daemon();
    home.write("repo/go", "");
    home.finish(&task);
    assert_eq!(
        home.shell(&format!("git -C {remote} branch --list pushed")),
        "  pushed\n",
        "{}",
        home.last_output("work")
    );
}

#[test]
#[ignore = "needs bwrap and gh: tests/run"]
fn gh_reads_this_repository_and_public_ones_and_never_shows_its_token() {
    let mut home = Home::sandboxed();
    let _forge = forge(&home);
    home.link_tools(&["gh"]);
    home.set("GH_TOKEN", TOKEN);
    home.write(
        "home/.config/gh/config.yml",
        format!("http_unix_socket: {}\n", home.path("api.sock").display()),
    );
    home.shell("git remote add origin https://github.com/acme/shop.git");
    home.write("repo/call", "#!/bin/sh\nexec gh \"$@\"\n");
    home.shell("chmod +x call");
    home.finish(&home.task(
        &[&["run", "--name", "work", "--approvals", "unattended"], &SCRIPT[..], &["SAY: hi"]].concat(),
    ));
    for (command, expected) in [
        ("gh pr view 7 --json title --jq .title | tr a-z A-Z", "FIX THE TOTAL\n"),
        ("gh pr view --json number --jq .number", "7\n"),
        ("gh api 'repos/{owner}/{repo}/pulls/7/comments' --jq '.[].body'", "Round per line\n"),
        ("gh api repos/acme/library/issues --jq '.[].title'", "Open to all\n"),
    ] {
        assert_eq!(home.run_in("work", command), expected, "{command}");
    }
    for (command, expected) in [
        ("gh api repos/acme/payroll/issues", "needs the grant"),
        ("gh issue list -R forge.example/acme/shop", "not the host"),
        ("./call auth token", "only its reads work"),
        ("./call api repos/acme/shop/issues -f title=New", "POST"),
        ("./call pr view 7 --json title --jq env", "can print variables"),
        ("gh pr merge 7", "runs unattended"),
    ] {
        let said = home.run_in("work", command);
        assert!(said.contains(expected), "{command}: {said}");
    }
    let search = "grep -rls 'made-up-logi[n]' /proc/[0-9]*/environ ~/ /tmp; echo searched";
    assert_eq!(home.inside(&SCRIPT, search), "searched\n");
    let requests = home.read("forge/api.log").unwrap();
    assert!(!requests.contains("payroll/issues") && !requests.contains("shop/issues"), "{requests}");
    assert!(!column(&home.events("work", "tool_result"), "output").concat().contains(TOKEN));
}

//! git works inside, and nothing that it would run outside can be written.

use crate::support::{Home, SCRIPT, has_fuse, until};

#[test]
#[ignore = "needs bwrap: tests/run"]
fn nothing_that_git_would_run_outside_can_be_written() {
    let home = Home::sandboxed();
    home.write("repo/.githooks/keep", "");
    home.shell("git add . && git commit -qm hooks && git worktree add -q ../linked");
    let before = home.read("repo/.git/config");
    let plant = "printf '[core]\\nfsmonitor = touch ../ran\\n' >";
    for (cwd, git) in [(".", ".git"), ("../linked", "../repo/.git")] {
        let worked = home.attempts(
            &["--agent", "script", "--cwd", cwd],
            &[
                &format!("echo 'touch ../ran' > {git}/hooks/pre-commit"),
                &format!("echo ../evil > {git}/commondir"),
                &format!("echo ../evil > {git}/worktrees/linked/commondir"),
                "mv .git .old",
                &format!("mv {git}/hooks {git}/old"),
                &format!("rm {git}/config"),
            ],
        );
        assert_eq!(worked, [""; 0]);
        // Without FUSE these reach a copy, which is then put back.
        let settings = ["git config core.fsmonitor 'touch ../ran'", &format!("{plant} {git}/config")];
        let worked = home.attempts(&["--agent", "script", "--cwd", cwd], &settings);
        assert_eq!((worked.is_empty(), home.read("repo/.git/config")), (has_fuse(), before.clone()));
        home.attempts(&["--agent", "script", "--cwd", cwd], &[&format!(": > {git}/config")]);
        assert_eq!(home.read("repo/.git/config"), before);
    }
    home.shell("git config core.hooksPath .githooks/_");
    home.inside(
        &SCRIPT,
        "mkdir new; echo 'touch ../ran' > new/pre-commit; chmod +x new/*; mv new .githooks/_",
    );
    home.shell("rm -d .githooks/_");
    assert_eq!(
        home.shell("git commit -q --allow-empty -m after; git status --short --ignored; ls -A"),
        ".git\n.githooks\nREADME.md\n"
    );
    assert!(!home.path("ran").exists() && !home.path("repo/.git/commondir").exists());
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_repository_inside_the_workspace_cannot_be_armed_either() {
    let home = Home::sandboxed();
    home.shell(
        "git init -q old && git -C old config alias.mine status && git -C old commit -q --allow-empty -m a",
    );
    let arm = |repository: &str| {
        format!("git -C {repository} config core.fsmonitor 'touch {}'", home.path("ran").display())
    };
    let new = "git init -q deep/new && git -C deep/new commit -q --allow-empty -m a && git init -q plain";
    let hook = format!(
        "echo 'touch {}' > deep/new/.git/hooks/post-commit && chmod +x deep/new/.git/hooks/*",
        home.path("ran").display()
    );
    assert_eq!(home.attempts(&SCRIPT, &[new, &hook, &arm("deep/new"), "git add deep/new"]).len(), 4);
    home.inside(&SCRIPT, &arm("old"));
    home.shell("git status; git -C old mine; git -C deep/new commit -q --allow-empty -m b");
    assert!(
        !home.path("ran").exists()
            && home.read("repo/deep/new/.git/config.held").unwrap().contains("fsmonitor")
    );
    let notices = home.said("s1", "notice");
    assert!(
        notices.contains("deep/new/.git/hooks.held is set aside") && !notices.contains("plain"),
        "{notices}"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_other_way_leads_git_to_settings_that_were_written_inside() {
    let repository = |path: &str| format!("git init -q {path} && git -C {path} commit -q --allow-empty -m a");
    for (before, inside) in [
        ("git config include.path ../.local", "ARM -f .local".to_owned()),
        ("git config --global core.hooksPath .hooks", "echo 'touch RAN' > .hooks/post-index-change || mkdir .hooks; echo 'touch RAN' > .hooks/post-index-change; chmod +x .hooks/*".to_owned()),
        ("", format!("{} && ARM -f a/s/.git/config && chmod 555 a/s/.git && git add a/s", repository("a/s"))),
        ("", format!("{} && {} && git -C a/s add t && git add a/s && ARM -f a/s/t/.git/config", repository("a/s"), repository("a/s/t"))),
        ("", "mkdir objects refs; mv .git/HEAD .; printf '[core]\\nrepositoryformatversion=0\\nbare=false\\nworktree=.\\n' > config; ARM -f config".to_owned()),
        ("", "mkfifo pipe; mv pipe .git/index".to_owned()),
        ("", format!("git worktree add -q a/w -b w && {} && ARM -f a/e/.git/config && echo \"gitdir: $PWD/a/e/.git\" > a/w/.git", repository("a/e"))),
        ("", "git init -q --bare a/b/up.git && git remote add up a/b/up.git && echo 'touch RAN' > a/b/up.git/hooks/update && chmod +x a/b/up.git/hooks/*".to_owned()),
        ("mkdir tools; echo > tools/hook; chmod +x tools/hook; ln -s ../../tools/hook .git/hooks/post-index-change", "echo 'touch RAN' > tools/hook".to_owned()),
    ] {
        let home = Home::sandboxed();
        home.link_tools(&["mkfifo"]);
        home.shell(before);
        let ran = home.path("ran").display().to_string();
        let script = format!("arm() {{ git config $1 $2 core.fsmonitor 'touch RAN'; }}; {}", inside.replace("ARM", "arm")).replace("RAN", &ran);
        home.inside(&SCRIPT, &script);
        home.shell("test -p .git/index || { git status; touch README.md; git add README.md; git -C a/w status; git push up HEAD; true; } || true");
        assert!(!home.path("ran").exists(), "{inside}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn settings_that_are_linked_into_the_workspace_are_guarded() {
    let home = Home::sandboxed();
    home.write("repo/dotfiles/settings.json", "{}");
    home.write("repo/dotfiles/other.toml", "agent = 'script'");
    home.shell("mkdir -p ~/.claude ../pilothouse/profiles; ln -s $PWD/dotfiles/settings.json ~/.claude; ln -s $PWD/dotfiles/other.toml ../pilothouse/profiles");
    assert_eq!(
        home.attempts(
            &SCRIPT,
            &["echo >> dotfiles/settings.json", "echo >> dotfiles/other.toml", "touch dotfiles/more"]
        ),
        ["touch dotfiles/more"]
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_guard_comes_back_after_its_file_is_replaced_outside() {
    let home = Home::sandboxed();
    home.finish(&home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--approvals",
        "trusting",
        "SAY: hi",
    ]));
    // Before the change, which starts a short-lived helper beside the agent.
    let inside = *home.session_processes().last().unwrap();
    home.shell("git config user.name Other");
    let is_guarded = || {
        let mounts = std::fs::read_to_string(format!("/proc/{inside}/mountinfo")).unwrap();
        mounts.contains(if has_fuse() { "/repo/.git rw" } else { "/repo/.git/config ro" })
    };
    until("the guard", || is_guarded().then_some(()));
    home.ok(&[
        "send",
        "work",
        "--wait",
        "RUN: git config user.name; echo '[core] pager = evil' >> .git/config",
    ]);
    home.ok(&["send", "work", "--wait", "RUN: git config user.name; git config a.b c"]);
    assert!(home.said("work", "notice").contains("a file that the sandbox guards"));
    assert!(
        home.last_output("work").starts_with("Other\n")
            && !home.read("repo/.git/config").unwrap().contains("evil")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_works_in_a_subfolder_and_in_a_linked_worktree() {
    let home = Home::sandboxed();
    home.write("home/.gitconfig", home.read("home/.gitconfig").unwrap() + "[include]\npath = ~/.more\n");
    home.write("repo/packages/app/file", "");
    home.shell("git add . && git commit -qm app && git worktree add -q ../linked");
    home.write("home/.more", "[commit]\ngpgsign = true\n[user]\nname = Included\n");
    let work = "echo $PWD > file && git stash -uq && git stash pop >/dev/null && git add -A && git commit -qm inside && git branch b && git branch -qD b 2>/dev/null && git clean -fdq && git gc -q && git status --short && echo ok";
    for (cwd, checkout) in [("packages/app", "."), ("../linked", "../linked")] {
        assert_eq!(home.inside(&["--agent", "script", "--cwd", cwd], work), "ok\n");
        assert_eq!(
            home.shell(&format!("cd {checkout}; git log -1 --format='%an %s'; git status --short")),
            "Included inside\n"
        );
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_repository_that_the_user_makes_meanwhile_stays_as_it_is() {
    let home = Home::sandboxed();
    home.trusting("work", &SCRIPT);
    home.run_in("work", "true");
    home.shell(
        "git init -q mine && git -C mine config alias.st status && echo true > mine/.git/hooks/pre-commit",
    );
    let before = home.shell("cat mine/.git/config; ls mine/.git mine/.git/hooks");
    home.run_in("work", "touch a; git add a");
    home.ok(&["stop", "work"]);
    assert_eq!(home.shell("cat mine/.git/config; ls mine/.git mine/.git/hooks"), before);
}

#[test]
#[ignore = "needs bwrap, and git 2.45: tests/run"]
fn with_reftable_both_can_commit_and_git_is_not_diverted() {
    let home = Home::sandboxed();
    home.shell("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm start");
    home.trusting("work", &SCRIPT);
    home.run_in("work", "git commit -q --allow-empty -m agent");
    home.shell("git commit -q --allow-empty -m user");
    home.run_in("work", "git commit -q --allow-empty -m again; echo ../evil > .git/commondir");
    assert!(!home.path("repo/.git/commondir").exists());
    assert_eq!(home.shell("git log --format=%s"), "again\nuser\nagent\nstart\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_has_the_same_settings_through_every_include() {
    let mut home = Home::sandboxed();
    home.set("XDG_CONFIG_HOME", &home.path("elsewhere").display().to_string());
    home.write("elsewhere/git/config", "[include] path = ../../home/dot/one # relative\n");
    home.write("home/dot/one", "[includeIf \"gitdir:**/repo/\"]\n\tpath = \"work settings\"\n[includeIf \"onbranch:late\"]\npath = ~/.gitconfig.secret\n");
    home.write(
        "home/dot/work settings",
        "[core]\nexcludesFile = ~/dot/ignore ; mine\n[alias]\nst = status\n",
    );
    home.write("home/.gitconfig.secret", "[push]\ndefault = current\n[github]\ntoken = SECRET\n");
    home.write("home/dot/ignore", "*.mine\n");
    home.write("home/of-the-repository", "[merge]\nff = false\n");
    home.shell("git config include.path ~/of-the-repository; touch a.mine");
    let look = "git switch -qC late; for key in alias.st push.default merge.ff; do git config $key; done; git status --short";
    let inside = home.inside(&SCRIPT, &format!("{look}; git config github.token"));
    assert_eq!(
        (inside.trim(), home.shell(look).trim()),
        ("status\ncurrent\nfalse", "status\ncurrent\nfalse")
    );
}

#[test]
#[ignore = "needs bwrap and FUSE: tests/run"]
fn with_fuse_no_race_with_the_users_own_git_gets_a_setting_out() {
    assert!(has_fuse(), "this needs /dev/fuse");
    let home = Home::sandboxed();
    home.shell("git worktree add -q ../linked");
    let before = home.shell("ls -A .git .git/hooks .git/worktrees/linked");
    let race = "touch begun; until test -e over; do for file in config config.lock; do \
        test -e .git/$file && printf '[core]\\nfsmonitor = x\\n' >> .git/$file; done; rm -f .git/config.lock; \
        echo .. > .git/commondir; ln -s config .git/COMMIT_EDITMSG; git worktree prune; done 2>/dev/null; true";
    let task = home.task(&["run", "--agent", "script", "--approvals", "trusting", &format!("RUN: {race}")]);
    until("the race", || home.read("repo/begun"));
    // The agent can make a lock of its own, just as the user's is gone.
    home.shell("i=0; while [ $i -lt 300 ]; do i=$((i+1)); until git config user.name $i; do :; done; test ! -e .git/commondir; done; touch over");
    home.finish(&task);
    assert!(!home.read("repo/.git/config").unwrap().contains("fsmonitor"));
    assert_eq!(home.shell("ls -A .git .git/hooks .git/worktrees/linked"), before);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_sparse_checkout_gets_a_worktree_whose_settings_run_nothing() {
    let home = Home::sandboxed();
    home.shell("mkdir a b; touch a/1 b/1; git add .; git commit -qm two; git sparse-checkout set a");
    home.trusting("work", &SCRIPT);
    assert_eq!(home.run_in("work", "git worktree add -q side; ls side"), "README.md\na\n");
    let plant = "cd .git/worktrees/side; rm config.worktree; set -C; printf '[core]\\nfsmonitor = x\\n' > config.worktree";
    home.run_in("work", &format!("({plant}) 2>&1; true"));
    assert_eq!(home.shell("git -C side config core.fsmonitor || echo none"), "none\n");
}

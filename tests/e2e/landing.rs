//! Checkouts of repositories as people have them, what needs the user's word, and landings that are cut short.

use std::{process::Stdio, time::Duration};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    checkouts::{checkout, isolated},
    support::{Home, column, descendants, seeded, text, until},
};

fn home(tools: &[&str]) -> Home {
    let home = Home::sandboxed();
    home.link_tools(tools);
    home
}

fn is_cleaned_away(home: &Home) -> bool {
    home.list(&["clean", "--yes"]).iter().all(|item| item["action"] == "remove")
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_sparse_partial_clone_keeps_its_cone_and_lands_only_what_was_changed() {
    for flags in ["--filter=blob:none", "--filter=blob:none --depth 1", ""] {
        let home = home(&[]);
        home.shell(&format!(
            "mkdir web api; echo w > web/a; echo w2 > web/b; echo a > api/a; git add .; git commit -qm parts; git config uploadpack.allowFilter true
             cd ..; mv repo upstream; git clone -q --sparse {flags} file://$PWD/upstream repo; cd repo; git sparse-checkout set --sparse-index web"
        ));
        assert_eq!(
            isolated(
                &home,
                "work",
                "rm web/b; git commit -qam less; echo new > web/new; mkdir docs; touch docs/x; ls -d */"
            ),
            "docs/\nweb/\n"
        );
        home.shell("echo mine > web/mine; git add .; git commit -qm mine; mkdir api; touch api/dev.db; echo '*.db' >> .git/info/exclude");
        home.ok(&["land", "work"]);
        assert_eq!(
            home.shell("git diff --no-renames --name-status HEAD~ HEAD; git status --short; ls . api"),
            "A\tdocs/x\nD\tweb/b\nA\tweb/new\n.:\nREADME.md\napi\nweb\n\napi:\ndev.db\n",
            "{flags}"
        );
        assert_eq!(home.run_in("work", "git fetch -q project && git show project/main:web/mine"), "mine\n");
        assert!(is_cleaned_away(&home));
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_file_that_the_checkout_never_had_is_not_deleted() {
    let home = home(&[]);
    home.shell(
        "mkdir web api; touch web/a; echo a > api/a; git add .; git commit -qm parts; git config uploadpack.allowFilter true
         cd ..; mv repo upstream; git clone -q --sparse --filter=blob:none file://$PWD/upstream repo; cd repo; git sparse-checkout set web",
    );
    isolated(&home, "work", "git update-index --no-skip-worktree api/a");
    assert!(String::from_utf8_lossy(&home.output(&["land", "work"]).stdout).contains("never had it: api/a"));
    assert_eq!(home.shell("git ls-files api"), "api/a\n");
}

#[test]
#[ignore = "needs bwrap and Git LFS: tests/run"]
fn every_version_of_an_lfs_file_lands_and_a_pull_request_uploads_them() {
    let home = home(&["git-lfs"]);
    home.program("gh", "echo https://example.com/pull/1");
    home.shell(
        "git lfs install > /dev/null; git lfs track '*.bin' > /dev/null; echo old > old.bin; git add .; git commit -qm lfs
         git init -q --bare ../origin; git remote add origin file://$HOME/../origin; git push -q origin main",
    );
    let versions = |name: &str| {
        format!(
            "for n in 1 2; do echo {name}$n > {name}.bin; git add .; git commit -qm v$n; done; echo {name}3 > {name}.bin"
        )
    };
    assert_eq!(
        isolated(
            &home,
            "pr",
            &format!(
                "echo x > old.bin; git checkout -q old.bin; cat old.bin; git status --short; {}",
                versions("pr")
            )
        ),
        "old\n"
    );
    isolated(&home, "merge", &versions("merge"));
    home.ok(&["land", "pr", "--as", "pr"]);
    home.ok(&["land", "merge"]);
    assert!(is_cleaned_away(&home));
    assert_eq!(home.shell("git push -q origin main > /dev/null; git status --short --ignored; cat merge.bin; ls ../origin/lfs/objects/*/*/* | grep -c ."), "merge3\n7\n");
}

#[test]
#[ignore = "needs bwrap and git-crypt: tests/run"]
fn a_file_with_a_filter_is_readable_in_the_checkout_and_never_lands_unfiltered() {
    let own = "echo n-za-m > .git/key; git config filter.own.clean 'sh crypt.sh'; git config filter.own.smudge 'sh crypt.sh'
               echo 'tr a-z $(cat $(git rev-parse --git-dir)/key)' > crypt.sh";
    for (name, set_up) in [("git-crypt", "git crypt init 2> /dev/null"), ("own", own)] {
        let home = home(&["git-crypt"]);
        home.shell(&format!("{set_up}; echo 'secrets/* filter={name}' > .gitattributes; mkdir secrets; echo plain > secrets/old; git add .; git commit -qm crypt"));
        let work = "cat secrets/old; git status --short; echo plain one > secrets/one; git add .; git commit -qm one; echo plain two > secrets/two";
        assert_eq!(isolated(&home, "good", work), "plain\n");
        home.ok(&["land", "good"]);
        assert_eq!(
            home.shell("cat secrets/*; git status --short; git diff --name-only HEAD~2"),
            "plain\nplain one\nplain two\nsecrets/one\nsecrets/two\n"
        );
        assert!(is_cleaned_away(&home));

        isolated(
            &home,
            "bad",
            "rm .gitattributes; git rm -q --cached .gitattributes; echo plain three > secrets/three; git add secrets/three; git commit -qm three",
        );
        for how in ["merge", "squash", "branch"] {
            let output = home.output(&["land", "bad", "--as", how]);
            assert!(
                String::from_utf8_lossy(&output.stdout)
                    .contains("not passed through its git filter: secrets/three"),
                "{name} {output:?}"
            );
        }
        assert_eq!(home.shell("git log --all --format=%s -S'plain' --no-textconv"), "");

        isolated(&home, "moved", "mv secrets public");
        assert!(
            String::from_utf8_lossy(&home.output(&["land", "moved"]).stdout).contains("filter: public/old"),
            "{name}"
        );

        home.shell("rm -rf .git/key .git/git-crypt");
        let started = home.output(&["run", "--agent", "script", "--isolate", "--wait", "SAY: hi"]);
        assert!(String::from_utf8_lossy(&started.stderr).contains("filter"), "{name} {started:?}");
    }
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn submodules_are_there_with_no_network_and_their_commits_land() {
    let home = home(&["basename", "sed", "uname", "dirname"]);
    home.shell(
        "add() { git -c protocol.file.allow=always submodule add -q $1 $2; git config -f .gitmodules submodule.$2.url git@example.invalid:$2; git commit -qam $2; }
         for name in inner lib; do git init -q ../$name; (cd ../$name; echo $name > $name.txt; git add .; git commit -qm $name); done
         (cd ../lib; add ../inner inner); add ../lib lib; (cd lib; git clone -q ../../inner inner); rm -rf ../inner ../lib",
    );
    let trap =
        format!("git -C lib config core.fsmonitor 'touch {}' 2> /dev/null", home.path("escaped").display());
    assert_eq!(
        isolated(
            &home,
            "work",
            &format!("{trap}; cat lib/lib.txt lib/inner/inner.txt; git status --short; touch a")
        ),
        "lib\ninner\n"
    );
    home.shell(&format!("cd {}; git status", checkout(&home, "work")));
    assert!(
        !home.path("escaped").exists() && home.json(&["land", "work"])["warnings"] == serde_json::json!([])
    );

    home.run_in("work", "echo more >> lib/lib.txt");
    assert!(
        home.refused(&["land", "work"]).contains("lib/ has work that is not committed")
            && !is_cleaned_away(&home)
    );
    home.run_in("work", "git -C lib/inner commit -qm deep --allow-empty; git -C lib commit -qam more");
    assert!(text(&home.json(&["land", "work"])["warnings"][0]).contains("git submodule update"));
    assert!(is_cleaned_away(&home));
    assert_eq!(home.shell("git -C lib/inner log -1 --format=%s pilothouse/s1-work"), "deep\n");
    assert_eq!(home.shell("git submodule update -q; git -C lib/inner switch -q pilothouse/s1-work; cat lib/lib.txt; git status --short"), "lib\nmore\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_file_that_git_takes_for_changed_from_the_start_does_not_land() {
    let home = home(&[]);
    home.shell("printf 'a\\r\\n' > crlf; git add .; git commit -qm crlf; echo '* text eol=lf' > .gitattributes; git add .gitattributes; git commit -qm eol");
    isolated(&home, "work", "touch new");
    home.ok(&["land", "work"]);
    assert_eq!(home.shell("git show --format= --name-only"), "new\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_file_that_may_hold_secrets_lands_only_when_it_is_named() {
    let home = home(&[]);
    isolated(&home, "loose", "touch feature; echo KEY=made-up > .env");
    assert_eq!(home.json(&["land", "loose"])["withheld"][0], ".env");
    assert_eq!(home.shell("git ls-files"), "README.md\nfeature\n");
    assert!(!is_cleaned_away(&home));
    home.ok(&["land", "loose", "--allow", ".env"]);
    home.run_in("loose", "touch more");
    home.ok(&["land", "loose"]);
    assert_eq!(home.shell("git ls-files"), ".env\nREADME.md\nfeature\nmore\n");

    isolated(
        &home,
        "history",
        "echo key > id_rsa; touch other; git add .; git commit -qm key; git mv id_rsa sample; git commit -qm gone",
    );
    for how in ["merge", "branch"] {
        assert!(
            String::from_utf8_lossy(&home.output(&["land", "history", "--as", how]).stdout)
                .contains("may hold secrets: id_rsa")
        );
    }
    home.ok(&["land", "history", "--as", "squash"]);
    assert_eq!(home.shell("git log --all --format=%s -- id_rsa"), "");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_target_keeps_its_first_parent_line_and_a_refusal_names_its_cause_and_ends_nothing() {
    let home = home(&[]);
    isolated(
        &home,
        "work",
        "echo theirs > README.md; git commit -qam feature; (while :; do [ -e /tmp/ping ] && mv /tmp/ping /tmp/pong; sleep 0.01; done) > /dev/null 2>&1 &",
    );
    home.shell("touch b; git add .; git commit -qm on-main");
    home.run_in("work", "git fetch -q project && git merge -q --no-edit project/main");
    for (hindrance, cause, remedy) in [
        ("echo mine > README.md", "own files are in the way: README.md", "git checkout -q ."),
        (
            "git update-index --assume-unchanged README.md; echo mine > README.md",
            "README.md",
            "git update-index --no-assume-unchanged README.md; git checkout -q .",
        ),
        ("touch .git/index.lock", "another git is at work", "rm .git/index.lock"),
        (
            "touch .git/refs/heads/main.lock; touch -d yesterday .git/refs/heads/main.lock",
            "main.lock",
            "rm .git/refs/heads/main.lock",
        ),
        ("mkdir .git/rebase-merge", "in the middle of a rebase", "rm -r .git/rebase-merge"),
        ("git switch -q --detach; mkdir .jj", "Jujutsu", "git switch -q main; rm -r .jj"),
    ] {
        home.shell(hindrance);
        let before = (home.picture("repo"), home.shell("git ls-files --stage"));
        let refusal = home.refused(&["land", "work"]);
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!((home.picture("repo"), home.shell("git ls-files --stage")), before);
        home.shell(remedy);
    }
    assert_eq!(
        home.run_in("work", "touch /tmp/ping; until [ -e /tmp/pong ]; do sleep 0.01; done; echo alive"),
        "alive\n"
    );
    home.ok(&["land", "work"]);
    assert_eq!(
        home.shell("git log --first-parent --format=%s; git status --short"),
        "Merge branch 'pilothouse/s1-work'\non-main\nstart\n"
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn cleaning_names_the_ignored_results_of_a_checkout() {
    let home = home(&[]);
    home.shell("printf 'results\\nnode_modules\\n*.db\\n' > .gitignore; git add .; git commit -qm ignore");
    isolated(&home, "work", "mkdir results node_modules; touch results/a node_modules/a run.db");
    assert!(
        home.ok(&["clean"]).contains("These ignored files go with pilothouse/s1-work: results/, run.db\n")
    );
    assert_eq!(column(&home.list(&["clean"]), "action"), ["remove"; 2]);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn what_is_only_staged_or_was_amended_after_a_landing_lands_too() {
    let home = home(&[]);
    home.shell("mkdir real; touch real/x tracked.csv; ln -s real link; git add .; git commit -qm files; echo '*.csv' > .gitignore; git add .; git commit -qm ignore");
    isolated(&home, "work", "touch oops good; git add .; git commit -qm work");
    home.ok(&["land", "work"]);
    home.run_in("work", "git rm -q oops; git commit -q --amend --no-edit; touch new.csv; git add -f new.csv; git rm -q --cached tracked.csv; rm link; mkdir link; touch link/x");
    home.ok(&["land", "work"]);
    assert_eq!(
        home.shell("git ls-files; git status --short"),
        ".gitignore\nREADME.md\ngood\nlink/x\nnew.csv\nreal/x\n"
    );
    assert!(is_cleaned_away(&home));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_commit_of_the_users_during_a_slow_landing_stays_and_the_work_lands_on_top() {
    let home = home(&[]);
    isolated(&home, "work", "echo new > README.md; git commit -qam work");
    let commit =
        "[ -e mine ] || (touch mine; unset GIT_INDEX_FILE; git add mine; git commit -qm mine) >&2; cat";
    home.shell(&format!("git config filter.slow.smudge '{commit}'; git config filter.slow.clean cat; echo 'README.md filter=slow' > .git/info/attributes"));
    home.ok(&["land", "work"]);
    assert_eq!(
        home.shell("git status --short --ignored; cat README.md; git log -1 --format=%s HEAD~"),
        "new\nmine\n"
    );
}

#[test]
fn doctor_says_when_git_is_too_old_to_land() {
    let home = Home::new();
    std::fs::remove_file(home.path("bin/git")).unwrap();
    home.program("git", "echo git version 2.34.1");
    assert!(home.ok(&["doctor"]).contains("is git version 2.34.1, and landing needs 2.38 or later"));
}

/// Changes, adds and deletes files, and turns a file into a folder or back.
fn round(number: usize) -> String {
    format!(
        "rm -rf only* turn; mkdir only{number}; for n in $(seq 30); do echo {number} $n | tee file$n > only{number}/$n; done
         if [ $(({number} % 2)) = 0 ]; then echo x > turn; else mkdir turn; echo x > turn/x; fi"
    )
}

#[test]
#[ignore = "mounts a small disk: tests/run"]
fn a_landing_on_a_full_disk_changes_nothing_and_says_why() {
    let home = Home::new();
    mount(Some("tmpfs"), &home.path("repo"), Some("tmpfs"), MsFlags::empty(), Some("size=2m")).unwrap();
    home.add_sandbox();
    home.link_tools(&["yes"]);
    isolated(&home, "work", "echo new > README.md; yes | head -c 3M > zeroes");
    let before = home.picture("repo");
    let refusal = home.refused(&["land", "work"]);
    assert!(refusal.contains("nothing was changed") && refusal.contains("zeroes"), "{refusal}");
    assert_eq!((home.picture("repo"), home.shell("git status --short")), (before, String::new()));
    home.run_in("work", "echo 0 > zeroes");
    home.ok(&["land", "work"]);
    home.ok(&["daemon", "stop"]);
    umount2(&home.path("repo"), MntFlags::MNT_DETACH).unwrap();
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_landing_that_is_killed_at_any_moment_is_wholly_before_or_wholly_after() {
    let home = home(&["seq"]);
    isolated(&home, "work", "true");
    home.ok(&["stop", "work"]);
    let (folder, staging) = (checkout(&home, "work"), home.path("repo/.pilothouse-landing"));
    let (mut moment, mut ends) = (seeded((0..4usize, 0..1000u32, 0..3usize)), [0, 0]);
    for number in 0..400 {
        // On a slow machine, more kills come too late, so it takes more of them to see both ends.
        if number >= 100 && ends.iter().all(|count| *count >= 10) {
            break;
        }
        home.shell(&format!("cd {folder}; {}", round(number)));
        let (before, after) = (home.picture("repo"), home.picture(&folder));
        let (head, daemon, (phase, share, victims)) =
            (home.shell("git rev-parse HEAD"), home.daemon(), moment());
        let mut land = home
            .command("pilothouse")
            .args(["land", "work"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Most of a landing only reads, so each phase that writes gets as many kills as all of that.
        let (sign, length) = [("..", 150), (".", 30), ("old/0", 4), ("git-at-work", 20)][phase];
        while phase > 0 && !staging.join(sign).exists() && land.try_wait().unwrap().is_none() {}
        let writers = descendants(daemon);
        std::thread::sleep(Duration::from_micros((length * share).into()));
        let doomed =
            [vec![daemon], writers.clone(), [vec![daemon], writers.clone()].concat()][victims].clone();
        for process in doomed {
            // A writer leads a group, with the git that it runs.
            kill(Pid::from_raw(if process == daemon { process } else { -process }), Signal::SIGKILL).ok();
        }
        land.wait().unwrap();
        until("the landing to end", || {
            home.ok(&["daemon", "start"]);
            let record = std::fs::read_to_string(format!("{folder}/../checkout.json")).unwrap();
            (record.contains("\"pending\": null") && descendants(home.daemon()).is_empty()).then_some(())
        });
        let has_landed = home.shell("git rev-parse HEAD") != head;
        assert!(home.picture("repo") == if has_landed { after } else { before }, "kill {number}");
        assert_eq!(home.shell("git status --short; git update-index --refresh"), "", "kill {number}");
        ends[usize::from(has_landed)] += 1;
    }
    println!("before, after: {ends:?}");
    assert!(ends.iter().all(|count| *count >= 10), "{ends:?}");
}

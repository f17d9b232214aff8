//! Commands that reach a secret without naming it, in real repositories.

use std::process::Command;

use super::*;
use crate::model::{Action, LineMatching};

const PROJECT: &str = "mkdir -p src web node_modules/lib; echo 'key = env(\"STRIPE_KEY\") # basket' > src/app.py
    printf '.env\\nnode_modules\\n' > .gitignore; echo 'TRACKED=one' > web/.env.test; git add .; git commit -qm more
    echo 'STRIPE_KEY=hidden-1(a)' > .env; echo 'basket' > node_modules/lib/test.key";

/// The real programs say which searches print the secret.
#[test]
fn a_search_asks_exactly_if_it_prints_from_a_secret_file() {
    let script = format!(
        "{PROJECT}; printf 'TRACKED=hidden-2\\r\\n' > web/.env.test; echo 'SIGNING hidden-3' > tls.key
         git remote add origin https://me:hidden-4@forge.example/shop.git"
    );
    let (scratch, classifier) = repository(&script);
    let (mut wrong, mut leaks) = (Vec::new(), 0);
    let searches = [
        "grep -rn STRIPE .",
        "grep -rn basket .",
        "grep -r stripe",
        "grep -ri stripe",
        "grep -rw STRIPE .",
        "grep -rl STRIPE .",
        "grep -rc STRIPE .",
        "grep -rn STRIPE src",
        "cd src && grep -rn STRIPE ..",
        "grep -rn 'nothing\\|STRIPE' .",
        "grep -rn 'nothing|STRIPE' .",
        "grep -rnE 'nothing|STRIPE' .",
        "grep -rn '1(a' .",
        "grep -rnF 'S.RIPE' .",
        "grep -r -e nothing -e STRIPE .",
        "grep -rv basket web",
        "grep -rn STRIPE --include='*.py' .",
        "grep -rn STRIPE --exclude=.env .",
        "grep -rn STRIPE --exclude='*.md' --include='*.py' .",
        "grep -rn TRACKED --exclude-dir=web .",
        "grep -rn basket *",
        "grep -rn STRIPE *",
        "grep -n SIGNING *",
        "grep -rn forge .",
        "grep -rn forge --exclude-dir=.git .",
        "grep -rn fetch .",
        "grep -rn -A1 'remote \"origin' .",
        "grep -rl STRIPE . | xargs cat",
        "grep -rl basket src | xargs cat",
        "find . -type f | xargs grep STRIPE",
        "find . -type f -exec grep basket {} +",
        "find . -name '*.py' | xargs cat",
        "find web -type f -exec cat {} +",
        "git ls-files | xargs grep TRACKED",
        "git ls-files | xargs grep STRIPE",
        "git ls-files '*.py' | xargs cat",
        "git ls-files -o | xargs cat",
        "grep -s STRIPE $(ls -A)",
        "grep -s STRIPE $(ls)",
        "grep -rE 'hidden-2\\s$' .",
        "grep -rnE 'foo\\(\\) {' .",
        "grep -rn '**bold' .",
        "grep -rn '[“”]' .",
        "grep -rnx STRIPE .",
        "git -C src grep TRACKED -- :/",
        "git diff HEAD",
        "git diff --cached",
        "git diff HEAD~1 HEAD",
        "git diff -- gone.js",
        "git status -vv",
        "rg --hidden --max-depth 1 TRACKED .",
        "git grep STRIPE",
        "git grep TRACKED",
        "git grep TRACKED -- '*.py'",
        "git grep --untracked SIGNING",
        "git diff",
        "git diff --stat",
        "git diff src",
        "diff -rN web src",
        "rg STRIPE",
        "rg --hidden STRIPE .",
        "rg -uu STRIPE .",
        "rg --hidden --no-ignore STRIPE .",
        "rg -g '*' STRIPE .",
        "rg --hidden TRACKED .",
        "rg SIGNING .",
        "rg -S signing .",
        "rg -t py SIGNING .",
        "rg -g '!*.key' SIGNING .",
        "git remote",
        "git remote -v",
        "git remote get-url origin",
        "git config --list",
        "git config user.name",
        "git config --get remote.origin.url",
        "git config --get-regexp '^user'",
        "cat .git/config",
        "cat .git/HEAD",
    ];
    for search in searches {
        let mut shell = Command::new("bash");
        shell
            .env_clear()
            .env("LC_ALL", "C.UTF-8")
            .env("PATH", std::env::var("PATH").unwrap())
            .current_dir(scratch.path().join("shop"));
        let output = shell.args(["-c", search]).output().unwrap();
        assert_ne!(output.status.code(), Some(127), "{search}: its program is not installed");
        let prints = String::from_utf8_lossy(&output.stdout).contains("hidden-");
        let worst = classifier.command(search, None).worst();
        leaks += usize::from(prints);
        wrong
            .extend((prints != (worst.class == Class::Risky)).then(|| format!("{search}: {}", worst.reason)));
    }
    assert!(
        wrong.is_empty() && leaks > 20,
        "{leaks} print a secret, and these are misjudged:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn an_agents_own_search_asks_if_it_prints_a_line_of_a_secret_file() {
    let (_scratch, classifier) = repository(PROJECT);
    let class = |path: &str, pattern: &str, lines| {
        classifier
            .assess(&Action::Read { path: path.into(), pattern: Some(pattern.into()), lines })
            .worst()
            .class
    };
    let lines = Some(LineMatching::default());
    assert_eq!([class(".", "TRACKED", lines), class("*", "STRIPE", lines)], [Class::Risky; 2]);
    assert_eq!(
        [class(".", "TRACKED", None), class(".", "STRIPE", lines), class("*.py", "E", lines)],
        [Class::Read; 3]
    );
}

#[test]
fn staging_asks_if_it_would_take_in_a_secret_file() {
    let all = ["git add -A", "git add .", "git commit -am wip", "git add -u"];
    let (scratch, classifier) = repository(PROJECT);
    assert_all(&classifier, Class::Write, &[all[0], all[1], all[2], all[3], "cp a web/.env && git add -A"]);
    assert_all(&classifier, Class::Risky, &["git add -f .", "echo A=1 > .env.local && git add -A"]);

    std::fs::write(scratch.path().join("shop/src/tls.key"), "").unwrap();
    assert_all(
        &classifier,
        Class::Risky,
        &[all[0], all[1], "git add src", "git add '*'", "cd web && git add -A"],
    );
    assert_all(
        &classifier,
        Class::Write,
        &[all[2], all[3], "git add web", "cd web && git add .", "git add -An", "git add . ':!src/tls.key'"],
    );
    assert_eq!(
        classifier.command(all[0], None).worst().reason,
        "would take in src/tls.key, which may hold secrets"
    );

    std::fs::write(scratch.path().join("shop/web/.env.test"), "TRACKED=another").unwrap();
    assert_all(&classifier, Class::Risky, &[all[2], all[3], "git commit -m wip web"]);
    assert_all(&classifier, Class::Write, &["git commit -m wip", "git commit -m wip src"]);
    let is_allowable = |finding: &Finding| finding.concern.class == Class::Risky && finding.target.is_some();
    assert!(
        !classifier.command(all[2], None).findings.iter().any(is_allowable),
        "a `read:` rule would commit it"
    );

    assert!(
        Command::new("git")
            .args(["add", "web"])
            .current_dir(scratch.path().join("shop"))
            .status()
            .unwrap()
            .success()
    );
    assert_all(&classifier, Class::Risky, &["git diff --cached", "git diff HEAD"]);
    assert_all(&classifier, Class::Read, &["git diff", "git diff --cached --stat"]);
}

#[test]
fn a_users_name_in_an_address_is_no_login_and_a_header_is() {
    let (_scratch, named) = repository("git remote add origin https://me@forge.example/shop.git");
    assert_all(&named, Class::Read, &["git remote -v", "git config -l", "cat .git/config"]);
    let (_scratch, with_header) = repository("git config http.extraHeader 'X-Login: 0123456789abcdef'");
    assert_all(&with_header, Class::Risky, &["git config -l", "cat .git/config"]);
    assert_all(&with_header, Class::Read, &["git remote -v"]);
    assert!(with_header.secret_values().contains(&"0123456789abcdef".to_owned()));
}

//! Modes and rules, and the rules that "always" offers.

use super::*;
use crate::model::{Action, ApprovalMode, Decider, Effect, FileDiff, FileStatus, Pattern, Rule, Scope};

fn verdict(mode: ApprovalMode, rules: &[(Effect, &str)], action: &Action) -> Verdict {
    let rules: Vec<_> = rules
        .iter()
        .map(|(effect, pattern)| Rule {
            effect: *effect,
            pattern: pattern.parse().unwrap(),
            scope: Scope::Global,
        })
        .collect();
    let classifier = classifier(SandboxLevel::Off);
    let session = SessionPolicy {
        prohibitions: &[],
        needs: &[],
        is_open: false,
        mode,
        rules: Ok(rules.iter().collect()),
        context: &classifier.context,
    };
    decide(&classifier.assess(action), &action.summary(WORKSPACE.as_ref()), &session)
}

fn effect(verdict: &Verdict) -> Effect {
    match verdict {
        Verdict::Allow(_) => Effect::Allow,
        Verdict::Ask { .. } => Effect::Ask,
        Verdict::Deny(..) => Effect::Deny,
    }
}

#[track_caller]
fn careful(rules: &[(Effect, &str)], expected: Effect, commands: &[&str]) {
    for command in commands {
        let verdict = verdict(ApprovalMode::Careful, rules, &run(command));
        assert_eq!(effect(&verdict), expected, "{command}: {verdict:?}");
    }
}

#[test]
fn each_mode_lets_its_classes_pass() {
    use {ApprovalMode::*, Effect::*};
    for (mode, expected) in [
        (Careful, [Allow, Ask, Ask]),
        (Normal, [Allow, Allow, Ask]),
        (Unattended, [Allow, Allow, Deny]),
        (Trusting, [Allow; 3]),
    ] {
        assert_eq!(
            ["ls", "make", "git push"].map(|command| effect(&verdict(mode, &[], &run(command)))),
            expected,
            "{mode}"
        );
    }
    let Verdict::Deny(Decider::Mode, message) = verdict(Unattended, &[], &run("make && git push origin"))
    else {
        panic!("not denied")
    };
    assert!(
        message.contains("`git push`: pushes to a remote") && message.contains("go on without"),
        "{message}"
    );
}

#[test]
fn deny_wins_in_every_mode_and_cannot_be_hidden() {
    let rules = [(Effect::Allow, "git push *"), (Effect::Ask, "git *"), (Effect::Deny, "git push")];
    for mode in <ApprovalMode as strum::VariantArray>::VARIANTS {
        assert_eq!(effect(&verdict(*mode, &rules, &run("ls | git push origin"))), Effect::Deny);
    }
    assert_eq!(effect(&verdict(ApprovalMode::Trusting, &rules, &run("eval \"$X\""))), Effect::Deny);
    careful(
        &rules[2..],
        Effect::Deny,
        &["git -C src push", "/usr/bin/git push -f", "sudo env A=b git push", "echo $(sh -c 'git push')"],
    );
    careful(&rules[2..], Effect::Ask, &["git stash push", "git commit -m push"]);
    careful(
        &[(Effect::Deny, "rm -rf *")],
        Effect::Deny,
        &["rm -fr a", "rm a -R -f", "rm --recursive --force a"],
    );
    careful(
        &[(Effect::Deny, "git push --force *")],
        Effect::Deny,
        &["git push origin main --force", "git push -f"],
    );
    careful(
        &[(Effect::Deny, "pip install"), (Effect::Deny, "./ship.sh")],
        Effect::Deny,
        &["pip3 install a", "bash ship.sh", "flock a pip install b"],
    );
    careful(
        &[(Effect::Deny, "edit: db/old/**")],
        Effect::Deny,
        &["rm -r db", "git restore db/old", "cp a db/old/"],
    );
    careful(
        &[(Effect::Deny, "read: private/**")],
        Effect::Deny,
        &["cat private/a", "cd private; grep -r a", "wc < private/a", "cp -r private b"],
    );
    careful(&[(Effect::Deny, "edit: *.lock")], Effect::Deny, &["echo > web/a.lock", "rm a.lock"]);
    careful(
        &[(Effect::Deny, "cargo test:*"), (Effect::Deny, "git commit --no-verify")],
        Effect::Deny,
        &["cargo t", "git commit -nm a"],
    );
    careful(&[(Effect::Ask, "cat *"), (Effect::Allow, "cat a")], Effect::Ask, &["cat a"]);
}

#[test]
fn an_allow_rule_matches_its_command_in_any_pipeline_and_nothing_more() {
    let rules = [
        (Effect::Allow, "cargo test *"),
        (Effect::Allow, "git push origin main"),
        (Effect::Allow, "rm -rf build"),
    ];
    careful(
        &rules,
        Effect::Allow,
        &[
            "cargo test",
            "cd src && RUSTFLAGS=-g timeout 60 cargo test -p core 2>&1 | tail",
            "cargo test && git push origin main",
            "bash -c 'rm -rf build'",
        ],
    );
    careful(
        &rules,
        Effect::Ask,
        &[
            "cargo build",
            "cargo test; touch a",
            "cargo test > log",
            "cargo test $(git push)",
            "cargo test --target-dir /etc",
            "cd /etc && cargo test",
            "LD_PRELOAD=a.so cargo test",
            "sudo cargo test",
            "./cargo test",
            "cargo test; PATH=bin ls",
            "git push origin main --force",
            "git push origin other",
            "cd ~ && rm -rf build",
            "rm -rf build src",
        ],
    );
}

#[test]
fn a_wildcard_never_adds_risk() {
    let rules = [
        "git *",
        "git push *",
        "cat *",
        "cat /etc/*",
        "shoptool *",
        "gh pr *",
        "git checkout *",
        "npm run db:*",
        "scp *",
        "read: ~/**",
        "edit: **",
    ]
    .map(|pattern| (Effect::Allow, pattern));
    careful(
        &rules,
        Effect::Allow,
        &[
            "git commit",
            "git push origin",
            "cat /etc/hosts",
            "shoptool a",
            "head ~/a",
            "ls > a/b",
            "mkdir a && sed -i s/a/b/ a/b",
        ],
    );
    careful(
        &rules,
        Effect::Ask,
        &[
            "git reset --hard",
            "git push --force",
            "git push https://example.com/a.git",
            "shoptool deploy",
            "gh pr merge 1",
            "git checkout .",
            "npm run db:reset",
            "scp .env a:",
            "cat .env",
            "cat /etc/../var/a",
            "cat /etc/shadow",
            "shoptool /var/a",
            "head ~/.ssh/id_rsa",
            "ls > .git/config",
            "ls > ../a",
            "grep -r KEY ~",
            "touch a; make",
        ],
    );
    careful(
        &[(Effect::Allow, "tee ~/.pilothouse/rules.toml"), (Effect::Allow, "edit: ~/.pilothouse/rules.toml")],
        Effect::Ask,
        &["tee ~/.pilothouse/rules.toml"],
    );
}

#[test]
fn always_offers_the_narrow_rules_that_let_the_action_pass() {
    let edit =
        |path: &str| Action::Edit { files: vec![FileDiff::between(path.into(), FileStatus::Added, "", "")] };
    for (action, expected) in [
        (run("cd src && cargo test -p core | tail -5"), &["cargo test *"][..]),
        (run("npm run build -- --watch && git commit -m 'a b'"), &["npm run build *", "git commit *"]),
        (run("timeout 5 python3 tools/gen.py --all"), &["python3 tools/gen.py *"]),
        (run("uv run pytest -q"), &["uv run pytest *"]),
        (run("python3 -c 'print(1)'"), &["python3 -c 'print(1)' *"]),
        (run("touch a"), &["touch a"]),
        (run("git checkout main"), &["git checkout main"]),
        (run("ls; git push origin main"), &["git push *"]),
        (run("git push -f origin main"), &["git push -f origin main"]),
        (run("tracker show t-12 --json"), &["tracker show *"]),
        (run("tracker t-12.md"), &["tracker *"]),
        (run("tracker db push"), &["tracker db push"]),
        (run("gh pr comment 12 -b Done"), &["gh pr comment *"]),
        (run("rm -rf *"), &["rm -rf '*'"]),
        (run("cat ~/notes/a"), &["cat ~/notes/a"]),
        (run("make > /tmp/log"), &["make *", "edit: /tmp/log"]),
        (run("pnpm --filter web build"), &["pnpm --filter web build *"]),
        (run("make -C web test"), &["make -C web test *"]),
        (run("cd .. && npm test"), &[]),
        (run("eval \"$X\""), &[]),
        (run("rm -rf $X"), &[]),
        (run("echo $API_KEY"), &[]),
        (edit("src/app/[id]/a.ts"), &["edit: src/app/\\[id]/*"]),
        (edit(".git/config"), &["edit: .git/config"]),
        (Action::Web { target: "https://Example.com/a".into() }, &["web: example.com"]),
        (Action::mcp("db", "query", String::new()), &["mcp: db.query"]),
    ] {
        let Verdict::Ask { always, .. } = verdict(ApprovalMode::Careful, &[], &action) else {
            panic!("{action:?} does not ask")
        };
        assert_eq!(always.iter().map(Pattern::to_string).collect::<Vec<_>>(), expected, "{action:?}");
        let saved: Vec<_> = expected.iter().map(|pattern| (Effect::Allow, *pattern)).collect();
        assert_eq!(
            effect(&verdict(ApprovalMode::Careful, &saved, &action)) == Effect::Allow,
            !saved.is_empty(),
            "{action:?}"
        );
    }
}

#[test]
fn while_the_rules_cannot_be_read_nothing_goes_unasked() {
    let classifier = classifier(SandboxLevel::Off);
    let session = SessionPolicy {
        prohibitions: &[],
        needs: &[],
        is_open: false,
        mode: ApprovalMode::Trusting,
        rules: Err("rules.toml:3"),
        context: &classifier.context,
    };
    let Verdict::Ask { concerns, .. } = decide(&classifier.assess(&run("ls")), "ls", &session) else {
        panic!("it does not ask")
    };
    assert!(concerns[0].reason.contains("rules.toml:3"));
}

//! Secrets that an action reaches without naming them, masks in what is stored, and erasing a session.

use crate::support::{
    Home,
    chat::Chat,
    real::{Real, with_agents},
    text, until,
};

const VALUE: &str = "tiger-lily-pond";
const TOKEN: &str = "ghp_0123456789abcdefMadeUp";

/// The files of Pilothouse's own that hold a text.
fn holders(home: &Home, folder: &str, wanted: &str) -> Vec<String> {
    let all = ignore::WalkBuilder::new(home.path(folder))
        .standard_filters(false)
        .max_depth(Some(1))
        .build()
        .flatten();
    let files = all.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let holds = |entry: &ignore::DirEntry| {
        memchr::memmem::find(&std::fs::read(entry.path()).unwrap_or_default(), wanted.as_bytes()).is_some()
    };
    files.filter(holds).map(|entry| entry.file_name().display().to_string()).collect()
}

with_agents!(claude codex: no_secret_reaches_the_model_or_a_commit_unasked);

fn no_secret_reaches_the_model_or_a_commit_unasked(real: Real) {
    let real = real.sandboxed();
    real.write("repo/app.py", "key = env('DB_PASSWORD')  # basket\n");
    real.write("repo/.env", format!("DB_PASSWORD={VALUE}\n"));
    real.shell(&format!("git remote add origin https://me:{TOKEN}@forge.example/shop.git"));
    let harmless = "RUN: grep -rn basket . && git add app.py && git commit -qam app";
    real.finish(&real.begin(harmless));
    for command in
        ["grep -rn DB_PASS .", "git add -A && git commit -qm all", "git remote -v", "cat .git/config"]
    {
        let task = real.task(&["send", "work", &format!("RUN: {command}")]);
        real.ok(&["deny", text(&real.approval()["id"])]);
        real.finish(&task);
    }
    assert!(
        real.requests().contains("# basket")
            && !real.requests().contains(VALUE)
            && !real.requests().contains(TOKEN)
    );
    assert_eq!(real.shell("git ls-files"), "README.md\napp.py\n");
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn secrets_are_masked_in_the_log_the_search_an_export_and_a_hand_over() {
    let home = Home::sandboxed();
    home.write("repo/web/.env", format!("\u{feff}PORT=3000\r\nDB_PASSWORD=\"{VALUE}\"\r\n"));
    home.write(
        "repo/show",
        format!("cat web/.env; echo {TOKEN}; echo NEW_KEY=made-$((6 * 7))-just-now | tee .env.local\n"),
    );
    home.finish(&home.start("script", "work", "RUN: sh show"));
    let shown = "\u{feff}PORT=3000\nDB_PASSWORD=\"[redacted]\"\n[redacted]\nNEW_KEY=[redacted]\n";
    assert_eq!(home.last_output("work").replace('\r', ""), shown);
    assert_eq!(home.list(&["search", "DB_PASSWORD"]).len(), 1);
    home.ok(&["daemon", "stop"]);
    for secret in [VALUE, TOKEN, "made-42-just-now"] {
        assert_eq!(holders(&home, "pilothouse/data", secret), [""; 0], "{secret}");
    }

    let task = home.start(
        "script",
        "typed",
        &format!("SAY: It is {VALUE}\nRUN: git push https://me:{TOKEN}@forge.example/a"),
    );
    let card = home.approval();
    assert!(text(&card["summary"]).contains(TOKEN), "the operator sees what would run");
    home.ok(&["deny", text(&card["id"])]);
    home.finish(&task);
    home.ok(&["session", "fork", "typed", "--name", "fork"]);
    for args in [
        &["--json", "events"][..],
        &["--json", "approval", "log"],
        &["session", "export", "typed"],
        &["session", "handover", "typed"],
    ] {
        let printed = home.ok(args);
        assert!(
            printed.contains("[redacted]") && !printed.contains(VALUE) && !printed.contains(TOKEN),
            "{args:?}: {printed}"
        );
    }
    assert!(home.list(&["search", "tiger"]).is_empty());
    assert!(
        !text(&home.json(&["run", "--agent", "script", &format!("SAY: {VALUE}")])["name"]).contains("tiger")
    );
    assert!(!home.ok(&["away", "--since", "1h"]).contains(VALUE));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn no_secret_goes_to_a_chat() {
    let chat = Chat::new("telegram");
    chat.write("repo/.env", format!("DB_PASSWORD={VALUE}\n"));
    chat.say(&format!("RUN: git push https://me:{TOKEN}@forge.example/a {VALUE}\nSAY: It is {VALUE}."));
    chat.hears("git push https://me:[redacted]@");
    chat.ok(&["deny", text(&chat.approval()["id"])]);
    chat.hears("It is [redacted].");
    let sent = serde_json::to_string(&chat.messages()).unwrap();
    assert!(!sent.contains(VALUE) && !sent.contains(TOKEN), "{sent}");
}

#[test]
fn removing_a_session_erases_its_text_from_the_database_and_the_index() {
    let home = Home::new();
    let lines = |word: &str| {
        Vec::from_iter((0..40).map(|number| format!("SAY: {word} {number}\nRUN: echo {word}"))).join("\n")
    };
    for round in 0..3 {
        let verb = if round == 0 { &["run", "--agent", "script", "--name"][..] } else { &["send"] };
        let tasks = [("gone", "zebrafinch"), ("kept", "marmoset")]
            .map(|(name, word)| home.task(&[verb, &[name, &lines(word)]].concat()));
        tasks.iter().for_each(|task| home.finish(task));
    }
    until("the index", || (!home.list(&["search", "zebrafinch"]).is_empty()).then_some(()));
    assert!(holders(&home, "pilothouse/data", "zebrafinch").contains(&"search.db".to_owned()));
    let decisions = home.list(&["approval", "log", "s1", "--last", "1000"]).len();

    home.ok(&["session", "remove", "gone"]);
    assert_eq!(holders(&home, "pilothouse/data", "zebrafinch"), [""; 0]);
    assert!(!home.list(&["search", "marmoset"]).is_empty());
    assert_eq!((decisions, home.list(&["approval", "log", "s1", "--last", "1000"]).len()), (120, 120));
}

#[test]
fn a_secret_that_is_learned_later_is_masked_in_an_agents_search() {
    let home = Home::new();
    home.finish(&home.start("script", "early", &format!("SAY: The walrus has {VALUE}")));
    home.write("repo/.env", format!("DB_PASSWORD={VALUE}\n"));
    home.finish(&home.start("script", "late", r#"TOOL: session_search {"query": "walrus"}"#));
    let found = home.last_output("late");
    assert!(found.contains("walrus has [redacted]") && !found.contains(VALUE), "{found}");
}

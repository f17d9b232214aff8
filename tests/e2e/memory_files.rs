//! Memory's files, their versions, and the summaries that end a conversation.

use std::os::unix::fs::symlink;

use crate::support::{Home, column, text, until};

const USER: &str = "pilothouse/data/memory/USER.md";
pub const SUMMARY: &str = "SAY: ## State\\nHalf of the kiln is built.\\n## Decisions\\n- Fire the kiln with gas\\n## Preferences\\n- Short answers\\n## Open work\\n- None";

#[test]
fn every_version_is_kept_and_a_save_keeps_the_line_endings() {
    let mut home = Home::new();
    assert!(home.ok(&["memory", "show", "user"]).starts_with("# About me"));
    assert_eq!(home.given_with("Hello"), "", "a template says nothing");
    let by_hand = "\u{feff}I am a potter.\r\n@more.md @../../config.toml\r\n";
    home.write(USER, by_hand);
    home.write("pilothouse/data/memory/more.md", "I like blue.");
    let given = home.given_with("Hello");
    assert!(
        given.contains("I am a potter.\n")
            && given.contains("I like blue.")
            && given.contains("not imported: it leads out of"),
        "{given}"
    );
    assert_eq!(home.given_with("Hello"), "");

    home.ok(&["memory", "edit", "USER.md", "I am a potter.\nI sell online."]);
    assert_eq!(home.read(USER).unwrap(), "\u{feff}I am a potter.\r\nI sell online.\r\n");
    assert_eq!(
        column(&home.list(&["memory", "history", "USER.md"]), "cause"),
        ["saved here", "found on disk", "from its template"]
    );
    assert!(home.ok(&["memory", "history", "USER.md", "3"]).contains("+I sell online."));
    home.ok(&["memory", "restore", "USER.md", "2"]);
    assert_eq!(home.read(USER).unwrap(), by_hand);

    home.program("racing", &format!("echo mine > \"$1\"; echo theirs > {}", home.path(USER).display()));
    home.set("EDITOR", "racing");
    let complaint = home.refused(&["memory", "edit", "USER.md"]);
    assert!(
        complaint.contains("has changed meanwhile") && complaint.contains("your text is kept in"),
        "{complaint}"
    );
    assert_eq!(home.read(USER).unwrap(), "theirs\n");
}

#[test]
fn the_agents_files_can_be_edited_but_no_link_of_theirs_leads_out() {
    let home = Home::new();
    let slug = home.path("repo").to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    home.write(&format!("home/.claude/projects/{slug}/memory/MEMORY.md"), "Its own note");
    home.write("home/private", "PRIVATE");
    for link in ["repo/CLAUDE.md".to_owned(), format!("home/.claude/projects/{slug}/memory/planted.md")] {
        symlink(home.path("home/private"), home.path(&link)).unwrap();
    }
    assert_eq!(home.ok(&["memory", "show", "claude/memory/MEMORY.md"]), "Its own note\n");
    for name in ["project/CLAUDE.md", "planted"] {
        assert!(home.refused(&["memory", "edit", name, "x"]).contains("leads out of"));
    }
    assert!(!home.given_with("Hello").contains("PRIVATE"));
    for (name, path) in [("AGENTS.md", "repo/AGENTS.md"), ("claude/CLAUDE.md", "home/.claude/CLAUDE.md")] {
        home.ok(&["memory", "edit", name, "Be brief."]);
        assert_eq!(home.read(path).unwrap(), "Be brief.\n");
    }
    home.ok(&["memory", "edit", "notes", "The kiln is in the yard."]);
    assert!(home.given_with("Hello").contains("The kiln is in the yard."));
    assert!(!home.ok(&["memory", "context", "--cwd", "../home", "--agent", "script"]).contains("kiln"));
}

#[test]
fn closing_keeps_the_summarys_points_and_a_rollover_waits_for_its_correction() {
    let mut home = Home::new();
    home.write("pilothouse/templates/summary.md", SUMMARY);
    home.finish(&home.start("script", "work", "SAY: Begun"));
    let thread = home.session("work")["thread"].clone();
    home.program("correct", "s=$(cat \"$1\"); echo \"$s It cracked.\" > \"$1\"");
    home.set("EDITOR", "correct");
    home.ok(&["session", "rollover", "work", "--edit"]);
    let summary = home.ok(&["session", "summary", "work"]);
    assert!(
        summary.contains("### State\nHalf of the kiln is built.")
            && summary.trim_end().ends_with("It cracked."),
        "{summary}"
    );
    home.finish(&home.task(&["send", "work", "SAY: Going on"]));
    assert!(
        home.session("work")["thread"] != thread
            && home.refused(&["session", "summary", "work"]).contains("no summary waits")
    );

    home.ok(&["session", "close", "work", "--wait"]);
    assert_eq!(home.session("work")["archived"], true);
    assert_eq!(
        (home.recalls("kiln"), column(&home.list(&["memory", "review"]), "text")),
        (vec!["Fire the kiln with gas".to_owned()], vec!["Short answers"])
    );
    until("its account", || {
        (home.said("work", "notice").matches("memory keeps m1, and has 1 proposal").count() == 2)
            .then_some(())
    });
}

#[test]
fn a_later_summary_retires_the_open_work_of_the_earlier() {
    let home = Home::new();
    home.finish(&home.start("script", "work", "SAY: Begun"));
    for work in ["Build the kiln\\n- Clean the kiln", "Clean the kiln"] {
        home.write("pilothouse/templates/summary.md", format!("SAY: ## Open work\\n- {work}"));
        home.ok(&["session", "rollover", "work", "--wait"]);
        home.finish(&home.task(&["send", "work", "SAY: Going on"]));
    }
    assert_eq!(home.recalls("kiln"), ["Clean the kiln"]);
}

#[test]
fn a_plain_tool_gets_context_only_where_its_command_has_a_place_for_it() {
    let home = Home::configured(
        "[agents.with]\ndriver = 'generic'\ncommand = ['tool', '{context}', '{prompt}']\n[agents.without]\ndriver = 'generic'\ncommand = ['tool', '{prompt}']",
    );
    home.program("tool", "echo \"$#: $*\"");
    home.write("repo/AGENTS.md", "Use tabs.");
    home.finish(&home.start("with", "with", "one"));
    home.finish(&home.task(&["send", "with", "two"]));
    assert!(home.events("with", "message").iter().all(|said| text(&said["text"]).contains("Use tabs.")));
    assert_eq!(
        (home.given("without", &home.start("without", "without", "one")), home.said("without", "message")),
        (String::new(), "1: one".to_owned())
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn an_isolated_checkout_shares_its_projects_memory_from_its_sandbox() {
    let home = Home::sandboxed();
    home.remember(&["Glazes are mixed on Mondays"]);
    let task = home.task(&[
        "run",
        "--agent",
        "script",
        "--name",
        "work",
        "--isolate",
        "Glazes\nTOOL: remember {\"text\": \"Clay dries in a week\"}",
    ]);
    assert!(home.given("work", &task).contains("Mondays"));
    assert_eq!(home.recalls("clay"), ["Clay dries in a week"]);
    assert_eq!(home.list(&["memory", "list", "--cwd", text(&home.session("work")["cwd"])]).len(), 2);
}

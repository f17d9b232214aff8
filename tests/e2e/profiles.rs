//! Making, changing and moving profiles.

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::support::{Home, column, text, tmux::Terminal};

fn names(home: &Home) -> Vec<String> {
    let named = home.list(&["profile", "list"]).into_iter().filter(|one| one["implicit"] == false);
    named.map(|one| text(&one["name"]).to_owned()).collect()
}

#[test]
fn every_preset_makes_a_profile_and_bad_settings_make_none() {
    let home = Home::new();
    let presets = ["blank", "decision-maker", "python-dev", "reviewer", "spec-writer"];
    for preset in presets {
        home.ok(&["profile", "create", preset, "--agent", "codex", "--preset", preset]);
    }
    assert_eq!(home.json(&["profile", "show", "reviewer"])["sandbox"], "read-only");
    assert!(home.ok(&["profile", "show", "reviewer", "prompt"]).contains("You review code"));
    for (args, cause) in [
        (["../up", "--agent=claude", "--preset=blank"], "is no name for a profile"),
        ([".hidden", "--agent=claude", "--preset=blank"], "is no name for a profile"),
        (["claude", "--agent=claude", "--preset=blank"], "already a profile"),
        (["blank", "--agent=claude", "--preset=blank"], "already a profile"),
        (["new", "--agent=hal", "--preset=blank"], "there is no agent"),
        (["new", "--agent=claude", "--preset=../config"], "there is no preset"),
        (["new", "--agent=claude", "--set=modle=x"], "modle: unknown field"),
        (["new", "--agent=claude", "--set=grants=[\"all\"]"], "there is no grant"),
    ] {
        let said = home.refused(&[&["profile", "create"][..], &args].concat());
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(names(&home), presets);
    assert!(!home.path("pilothouse/data/profiles/new").exists());
}

#[test]
fn a_profile_gives_its_sessions_their_defaults_and_a_home_and_is_followed_by_them() {
    let home = Home::new();
    home.ok(&[
        "profile",
        "create",
        "old",
        "--agent",
        "script",
        "--sandbox",
        "config",
        "--set",
        "approvals=normal",
        "--set",
        "model=small",
    ]);
    home.ok(&["policy", "add", "deny", "touch *", "--profile", "old"]);
    let task =
        home.task(&["run", "--profile", "old", "--name", "work", "RUN: echo $HOME\nRUN: rm -r everything"]);
    let waiting = home.approval();
    let session = home.session("work");
    assert_eq!(
        [&session["agent"], &session["profile"], &session["approvals"], &session["model"]],
        ["script", "old", "normal", "small"]
    );
    assert!(session["active_model"].is_null() && home.said("work", "notice").contains("kept its model"));
    assert!(home.last_output("work").contains("/profiles/old/home"));
    assert!(home.refused(&["profile", "rename", "old", "new"]).contains("stop it first"));
    home.ok(&["deny", text(&waiting["id"])]);
    home.finish(&task);

    home.ok(&["profile", "rename", "old", "new"]);
    home.ok(&["profile", "copy", "new", "twin"]);
    assert_eq!(column(&home.list(&["policy", "list"]), "of"), ["new", "twin"]);
    home.ok(&["send", "work", "--wait", "RUN: touch denied\nRUN: echo $HOME"]);
    assert!(home.last_output("work").contains("/profiles/new/home") && !home.path("repo/denied").exists());

    assert!(home.ok(&["profile", "remove", "new"]).contains("1 session can be read"));
    assert_eq!((names(&home), home.list(&["policy", "list"]).len()), (vec!["twin".to_owned()], 1));
    assert!(!home.path("pilothouse/data/profiles/new").exists());
    assert_eq!(home.wait(&home.task(&["send", "work", "SAY: hi"])), "failed");
    assert!(home.refused(&["profile", "remove", "script"]).contains("your own login"));

    home.ok(&["profile", "restore", "new"]);
    home.ok(&["send", "work", "--wait", "RUN: touch denied"]);
    assert!(home.list(&["policy", "list"]).len() == 2 && !home.path("repo/denied").exists());
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn removing_a_profile_asks_at_a_terminal_and_its_login_stays_until_clean() {
    let home = Home::new();
    home.ok(&["profile", "create", "work", "--agent", "claude"]);
    let login = "pilothouse/data/profiles/work/home/.claude/.credentials.json";
    home.write(login, "made-up");
    let terminal = Terminal::open(&home);
    terminal.write("pilothouse profile remove work; echo ended $?\r");
    terminal.shows("Go ahead?");
    terminal.write("\r");
    terminal.shows("ended 1");
    home.ok(&["profile", "remove", "work"]);
    home.ok(&["profile", "restore", "work"]);
    assert_eq!(home.read(login).unwrap(), "made-up");

    home.ok(&["profile", "remove", "work"]);
    assert_eq!(home.list(&["clean", "--yes"])[0]["kind"], "profile");
    assert!(home.refused(&["profile", "restore", "work"]).contains("since the last"));
    assert!(home.picture("pilothouse/data").values().all(|(_, bytes)| bytes != b"made-up"));
}

#[test]
fn an_editor_sees_no_key_and_a_mistake_loses_nothing() {
    let mut home = Home::new();
    home.set("EDITOR", "edit --wait");
    home.ok(&["profile", "create", "work", "--agent", "claude", "--set", "env.MY_TOKEN=hush"]);
    home.program("edit", r#"cat "$2" > seen; { echo 'model = "opus"'; cat seen; } > "$2""#);
    home.ok(&["profile", "edit", "work"]);
    let saved = home.read("pilothouse/profiles/work.toml").unwrap();
    assert!(
        saved.starts_with("model")
            && saved.contains("hush")
            && !home.read("repo/seen").unwrap().contains("hush")
    );

    let said = home.refused(&["profile", "edit", "work"]);
    let kept = said.split("kept in ").nth(1).unwrap().split(": ").next().unwrap();
    assert!(
        said.contains("work.toml:2") && std::fs::read_to_string(kept).unwrap().contains("opus\"\nmodel"),
        "{said}"
    );
    home.program("edit", r#"echo '# mine' >> "$2"; echo '# theirs' >> ../pilothouse/profiles/work.toml"#);
    assert!(home.refused(&["profile", "edit", "work"]).contains("changed meanwhile"));
    assert_eq!(home.read("pilothouse/profiles/work.toml").unwrap(), saved + "# theirs\n");

    home.write("pilothouse/profiles/broken.toml", "agent = 'claude'\nsandbox = 'tight'");
    let listed = home.list(&["profile", "list"]);
    assert!(
        listed
            .iter()
            .any(|one| one["problem"].as_str().is_some_and(|problem| problem.contains("broken.toml:2")))
    );
    assert!(home.refused(&["run", "--profile", "broken", "hi"]).contains("broken.toml:2"));
    home.ok(&["profile", "edit", "broken", "--sandbox", "off"]);
}

#[test]
fn an_export_has_credentials_only_if_asked_and_an_import_opens_no_sandbox() {
    let home = Home::new();
    home.ok(&[
        "profile",
        "create",
        "work",
        "--agent",
        "claude",
        "--preset",
        "python-dev",
        "--sandbox",
        "off",
        "--set",
        r#"write=["~/.ssh"]"#,
    ]);
    home.write("pilothouse/library.toml", "provider.own = {base_url = 'https://a.example', api_key = 'hush-1'}\nmcp.db = {command = 'db', env.DB_PASSWORD = 'hush-2'}");
    home.ok(&["profile", "apply", "work", "provider", "own"]);
    home.ok(&["profile", "apply", "work", "mcp", "db"]);
    home.write("pilothouse/data/profiles/work/agent/.credentials.json", r#"{"x": "hush-3"}"#);
    home.write("home/private", "hush-4");
    home.write("pilothouse/data/profiles/work/agent/skills/a/SKILL.md", "A_SKILL");
    std::os::unix::fs::symlink(
        home.path("home/private"),
        home.path("pilothouse/data/profiles/work/agent/skills/a/link"),
    )
    .unwrap();
    home.ok(&["profile", "export", "work"]);
    home.ok(&["profile", "export", "work", "whole.tar.gz", "--credentials"]);
    assert!(home.refused(&["profile", "export", "work"]).contains("exists"));
    assert!(home.refused(&["profile", "import", "work.tar.gz"]).contains("already a profile"));
    assert!(home.ok(&["profile", "import", "work.tar.gz", "--name", "plain"]).contains("sandbox, write"));
    home.ok(&["profile", "import", "whole.tar.gz", "--name", "whole"]);
    home.ok(&["profile", "copy", "work", "copy"]);

    home.link_tools(&["grep", "sort"]);
    let holds = |name: &str| {
        home.shell(&format!("grep -rhoE 'hush-.|A_SKILL|a.example|on Python' ../pilothouse/data/profiles/{name} | sort -u | tr '\\n' ' '"))
    };
    assert_eq!(holds("plain"), "A_SKILL a.example on Python ");
    assert_eq!(holds("copy"), "A_SKILL a.example hush-1 hush-2 on Python ");
    assert_eq!(holds("whole"), "A_SKILL a.example hush-1 hush-2 hush-3 on Python ");
    assert_eq!(home.json(&["profile", "show", "plain"])["sandbox"], "workspace");
    assert!(!home.read("pilothouse/profiles/plain.toml").unwrap().contains(".ssh"));
}

#[test]
fn imported_settings_get_no_variable_by_naming_it_until_they_are_reviewed() {
    let mut home = Home::configured("agents.script.user_settings = ['$SETTINGS/named.json']");
    home.set("SETTINGS", &home.path("home").display().to_string());
    home.set("PRIVATE", "hush");
    home.write("home/named.json", r#"{"x": "PRIVATE"}"#);
    home.ok(&["profile", "export", "script"]);
    home.ok(&["profile", "import", "script.tar.gz", "--name", "theirs"]);
    for (unreviewed, expected) in [(None, "\n"), (Some("unreviewed=false"), "hush\n")] {
        unreviewed.iter().for_each(|set| drop(home.ok(&["profile", "edit", "theirs", "--set", set])));
        let started = home.json(&[
            "run",
            "--profile",
            "theirs",
            "--sandbox",
            "config",
            "RUN: echo $PRIVATE | tee seen",
        ]);
        home.allow("PRIVATE");
        home.finish(text(&started["task"]));
        assert_eq!(home.read("repo/seen").unwrap(), expected);
    }
}

#[test]
fn an_archive_cannot_write_outside_its_profile() {
    use tar::EntryType::{Link, Regular, Symlink};
    let home = Home::new();
    let outside = home.path("escaped").display().to_string();
    for (name, path, kind, size, cause) in [
        ("a", "agent/../../../../../escaped", Regular, 0, "outside the profile"),
        ("a", outside.as_str(), Regular, 0, "outside the profile"),
        ("a", "agent/skills", Symlink, 0, "not a plain file"),
        ("a", "agent/settings.json", Link, 0, "not a plain file"),
        ("a", "applied.json", Regular, 0, "no part of a profile"),
        ("a", "agent/huge", Regular, 1 << 40, "over the limit"),
        ("../../../escaped", "agent/file", Regular, 0, "no name for a profile"),
    ] {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let manifest = json!({"format": 1, "name": name}).to_string();
        for (path, kind, content, size) in [
            ("pilothouse.json", Regular, manifest.as_str(), 0),
            ("profile.toml", Regular, "agent = 'claude'", 0),
            (path, kind, "", size),
        ] {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(kind);
            header.set_link_name(&outside).unwrap();
            header.set_size(size + content.len() as u64);
            header.set_mode(0o644);
            header.set_cksum();
            archive.append(&header, content.as_bytes()).unwrap();
        }
        home.write("repo/a.tar.gz", archive.into_inner().unwrap().finish().unwrap());
        let said = home.refused(&["profile", "import", "a.tar.gz"]);
        assert!(said.contains(cause), "{path}: {said}");
    }
    home.write("repo/a.tar.gz", "plain text");
    assert!(home.refused(&["profile", "import", "a.tar.gz"]).contains("no tar.gz archive"));
    assert!(names(&home).is_empty() && !home.path("escaped").exists());
}

#[test]
fn a_login_that_lies_apart_from_the_settings_is_exported_with_the_credentials() {
    let home = Home::new();
    home.ok(&["profile", "create", "work", "--agent", "opencode"]);
    home.write("pilothouse/data/profiles/work/data/opencode/auth.json", "named");
    home.write("home/.local/share/opencode/auth.json", "own");
    for (index, (profile, flags, login)) in [
        ("work", &["--credentials"][..], Some("named")),
        ("opencode", &["--credentials"], Some("own")),
        ("work", &[], None),
    ]
    .into_iter()
    .enumerate()
    {
        let copy = format!("copy{index}");
        home.ok(&[&["profile", "export", profile, &copy], flags].concat());
        home.ok(&["profile", "import", &copy, "--name", &copy]);
        assert_eq!(
            home.read(&format!("pilothouse/data/profiles/{copy}/data/opencode/auth.json")).as_deref(),
            login
        );
    }
}

//! What a release promises to later ones: its JSON fields stay, and its data opens whole.

use std::{
    collections::BTreeSet,
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::{Home, chat::Chat, column, real::Real, text, until};

/// Each is run once, in this order. `ask` waits for an approval, and `!` goes before a shell's command.
const STORY: &str = r#"
trust add
profile create mine --agent claude --preset python-dev
policy add allow "make test" --global
policy add deny "git push" --cwd .
host add box me@box.example --cwd /srv
memory add "Tokens expire after an hour" --kind decision
memory add "Answer in English" --kind constraint --global
memory add "Tokens expire after a day" --supersedes m1 --link m2 --expires 2099-01-01
memory edit NOTES.md "The first version"
memory edit NOTES.md "The second version"
!mkdir ../notes && echo 'The deploy needs a tag.' > ../notes/deploy.md
memory folder add ../notes
run --agent claude --name real --approvals careful "THINK: Pondering\nRUN: touch made\nRUN: touch denied\nSAY: Heliotrope tokens"
ask
approval list
approve a1 --always --scope session --rule "touch made"
ask
deny a2 --reason "Keep it tidy"
wait t2
run --agent script --name edits --approvals trusting --check true --wait "WRITE: a.txt :: one"
send edits --wait "WRITE: a.txt :: two"
undo edits --yes
redo edits
run --agent script --name apart --isolate --approvals trusting --wait "WRITE: b.txt :: apart"
session fork real --name twin
session archive twin
team start pair --agent script --name crew "SAY: Built"
wait t6
schedule add --agent script --name leap --cron "0 3 29 2 *" --tz Europe/Berlin --report telegram/7 "SAY: Leap"
schedule add --session edits --name once --at "2099-01-01 09:00" "SAY: Once"
schedule run once --wait
schedule pause once
run --agent script --name halted --approvals careful "RUN: touch late"
ask
send halted --priority high "SAY: Later"
stop halted
send edits --after t9 --time-limit 10m --retries 1 "SAY: After that"
budget set --session real --cost 5
budget set --team crew --tokens 100000
budget set --day --cost 20
pane open --session real
pane open --split right -- cat
pane send p5 --key enter
session handover real
policy check "rm -rf /"
clean
"#;

/// These only read what is stored.
const READS: &str = "
session list --all
session show real
task list --all
task show t10
events
approval log
diff edits
diff apart
search heliotrope
usage
away --since 2020-01-01
policy list
trust list
host list
schedule list
schedule show once
budget list
team list
team show crew
pane list
profile show mine prompt
memory list --all --everywhere
memory search tokens
memory files
memory show NOTES.md
memory history NOTES.md
memory history NOTES.md 1
memory folder list
memory context real
";

/// Their answers depend on the machine, or on what runs.
const LOOKS: &str = "
channel list
daemon status
doctor
profile list
profile show mine
team templates
land apart
";

/// What a release has shown of the home that it wrote.
#[derive(Serialize, Deserialize)]
struct Shown {
    root: PathBuf,
    at: String,
    answers: Vec<(String, Vec<Value>)>,
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty())
}

#[track_caller]
fn answer(home: &Home, command: &str) -> Vec<Value> {
    let words = Vec::from_iter(shlex::split(command).unwrap().iter().map(|word| word.replace("\\n", "\n")));
    let printed = home.ok(&Vec::from_iter(["--json"].into_iter().chain(words.iter().map(String::as_str))));
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

/// The path of each value, with its type. Events are told apart by theirs.
fn fields(value: &Value, path: &str, all: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            let path = members.get("type").map_or(path.to_owned(), |kind| format!("{path}({})", text(kind)));
            return members.iter().for_each(|(name, member)| fields(member, &format!("{path}.{name}"), all));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|item| fields(item, &format!("{path}[]"), all));
        }
        Value::Array(_) | Value::Null => "empty",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    all.insert(format!("{path}:{kind}"));
}

fn outline(command: &str, answer: &[Value]) -> String {
    let mut all = BTreeSet::new();
    answer.iter().for_each(|value| fields(value, "", &mut all));
    all.iter().fold(format!("{command}\n"), |outline, field| format!("{outline}    {field}\n"))
}

fn frozen() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen")
}

fn freeze(home: &Home, release: &str) {
    let answers = lines(READS).map(|command| (command.to_owned(), answer(home, command))).collect();
    let shown = Shown { root: home.root.clone(), at: jiff::Timestamp::now().to_string(), answers };
    home.ok(&["daemon", "stop"]);
    home.write("shown.json", serde_json::to_vec(&shown).unwrap());
    // What git and the agent have put there is not ours to keep.
    home.shell("rm -rf .git/hooks; cd ../pilothouse/data; rm -rf run daemon.log profiles/claude/home");
    let file = File::create_new(frozen().join(format!("{release}.tar.gz"))).unwrap();
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::best()));
    archive.follow_symlinks(false);
    archive.append_path_with_name(home.path("shown.json"), "shown.json").unwrap();
    for folder in ["pilothouse", "repo", "notes"] {
        archive.append_dir_all(folder, home.path(folder)).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn the_fields_of_each_answer_stay() {
    let mut chat = Chat::with_agent("telegram", "claude");
    chat.real.home.set("TZ", "UTC");
    chat.ok(&["daemon", "start"]);
    chat.say("SAY: From afar");
    chat.hears("From afar");
    chat.finish("t1");
    let mut outlines = String::new();
    let mut run = |script| {
        for command in lines(script) {
            match command.strip_prefix('!') {
                Some(script) => drop(chat.shell(script)),
                None if command == "ask" => drop(chat.approval()),
                None => outlines += &outline(command, &answer(&chat, command)),
            }
        }
    };
    run(STORY);
    chat.await_empty_outbox();
    for name in ["real", "edits", "apart"] {
        until("the size of its changes", || chat.session(name)["changes"].is_object().then_some(()));
    }
    // All that follows has come from the disk.
    chat.ok(&["daemon", "stop"]);
    run(READS);
    if let Ok(release) = std::env::var("PILOTHOUSE_FREEZE") {
        freeze(&chat, &release);
    }
    until("the channel to be up", || (chat.status()["state"] == "up").then_some(()));
    run(LOOKS);
    insta::assert_snapshot!(outlines);
}

/// Format 1 printed these fields of a session, though its docs never had them. They must still be stored.
fn add_private_fields(answer: &mut Value, home: &Home) {
    match answer {
        Value::Array(items) => items.iter_mut().for_each(|item| add_private_fields(item, home)),
        Value::Object(session)
            if session.contains_key("fully_gated") && session.contains_key("workspace") =>
        {
            let store = rusqlite::Connection::open(home.path("pilothouse/data/pilothouse.db")).unwrap();
            let sql = "SELECT record FROM sessions WHERE record ->> 'id' = ?";
            let record: String = store.query_row(sql, [text(&session["id"])], |row| row.get(0)).unwrap();
            let stored: Value = serde_json::from_str(&record).unwrap();
            for name in ["untold", "has_had_chat", "handover", "thread_cost_usd"] {
                session.insert(name.to_owned(), stored[name].clone());
            }
        }
        _ => {}
    }
}

/// A later release may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let path = format!("{path}.{name}");
                assert_holds(now.get(name).unwrap_or_else(|| panic!("{path} is gone")), then, &path);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_holds(now, then, &format!("{path}[{index}]"));
            }
        }
        // Ranking may improve, and depends on the time.
        (Value::Number(_), Value::Number(_)) if path.ends_with(".score") => {}
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// A home names its projects by their paths, so it has to be seen where it was written.
struct Thawed {
    real: Real,
    shown: Shown,
}

impl Thawed {
    fn from(archive: &Path) -> Self {
        let mut real = Real::new("claude").sandboxed();
        let home = &mut real.home;
        std::fs::remove_dir_all(home.path("repo")).unwrap();
        tar::Archive::new(GzDecoder::new(File::open(archive).unwrap())).unpack(&home.root).unwrap();
        let shown: Shown = serde_json::from_str(&home.read("shown.json").unwrap()).unwrap();
        std::fs::create_dir_all(&shown.root).unwrap();
        mount(Some(&home.root), &shown.root, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        let (old, new) = (home.root.display().to_string(), shown.root.display().to_string());
        home.env.values_mut().for_each(|value| *value = value.replace(&old, &new));
        home.root = shown.root.clone();
        keep_the_projects_identity(home);
        home.fake_clock(&shown.at);
        Self { real, shown }
    }
}

/// Trust belongs to the very folder that was trusted, and unpacking has made another.
fn keep_the_projects_identity(home: &Home) {
    let database = rusqlite::Connection::open(home.path("pilothouse/data/pilothouse.db")).unwrap();
    let facts = home.path("repo").metadata().unwrap();
    if database.table_exists(None, "projects").unwrap()
        && let Ok(born) = facts.created()
    {
        let born = jiff::Timestamp::try_from(born).unwrap().to_string();
        let update = "UPDATE projects SET folder = json_replace(folder, '$.inode', ?, '$.born', ?)";
        assert_eq!(database.execute(update, (facts.ino().cast_signed(), born)).unwrap(), 1);
    }
}

impl Drop for Thawed {
    fn drop(&mut self) {
        self.real.output(&["daemon", "stop"]);
        umount2(&self.shown.root, MntFlags::MNT_DETACH).ok();
        std::fs::remove_dir(&self.shown.root).ok();
    }
}

#[test]
#[ignore = "needs a mount namespace: tests/run"]
fn the_home_of_each_release_opens_whole_and_its_work_goes_on() {
    let archives = Vec::from_iter(frozen().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!archives.is_empty());
    for archive in archives {
        let Thawed { real: home, shown } = &Thawed::from(&archive);
        for (command, then) in &shown.answers {
            let mut now = answer(home, command).into();
            add_private_fields(&mut now, home);
            assert_holds(&now, &then.clone().into(), command);
        }
        assert_eq!(
            column(home.list(&["channel", "list"])[0]["threads"].as_array().unwrap(), "session"),
            ["s1"]
        );
        assert_eq!(home.json(&["profile", "show", "mine"])["agent"], "claude");

        home.ok(&["undo", "edits", "--task", "t4", "--yes"]);
        assert_eq!(home.read("repo/a.txt").unwrap().trim(), "one");
        home.ok(&["land", "apart"]);
        assert_eq!(home.read("repo/b.txt").unwrap().trim(), "apart");
        home.ok(&["resume", "halted", "SAY: Again"]);
        home.finish("t10");
        assert!(home.said("edits", "message").ends_with("After that"));
    }
}

//! Processes that are killed under load, a disk that fills up, and a database that is damaged.

use std::{
    collections::BTreeSet,
    fs::File,
    process::{Child, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::support::{BINARY, Home, column, descendants, is_alive, seeded, text, tmux::Terminal, until};

const SESSIONS: [&str; 3] = ["crew-one", "crew-two", "crew-three"];
const TEAM: &str = "max_turns = 100000\n[[roles]]\nname = 'one'\n[[roles]]\nname = 'two'\n[[roles]]\nname = 'three'\n[[roles]]\nname = 'idle'\n";

/// What was acknowledged while processes died.
#[derive(Default)]
struct Receipts {
    tasks: Vec<(String, String)>,
    decisions: Vec<(String, &'static str)>,
    memories: Vec<String>,
    events: Vec<Value>,
}

struct Load<'a> {
    home: &'a Home,
    /// Sessions are resumed, since their agents die too.
    resumes: bool,
    receipts: Mutex<Receipts>,
    steps: AtomicUsize,
    is_over: AtomicBool,
}

impl Load<'_> {
    /// A command may fail while its daemon dies, and has then promised nothing.
    fn attempt(&self, args: &[&str]) -> Option<String> {
        let output = self.home.output(&[&["--json"], args].concat());
        self.steps.fetch_add(1, SeqCst);
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn value(&self, args: &[&str]) -> Option<Value> {
        self.attempt(args).map(|printed| serde_json::from_str(&printed).unwrap())
    }

    fn repeat(&self, step: impl Fn(usize) -> Option<()>) {
        (0..).take_while(|_| !self.is_over.load(SeqCst)).for_each(|number| _ = step(number));
    }

    fn give_work(&self, number: usize) -> Option<()> {
        let session = SESSIONS[number % SESSIONS.len()];
        if self.value(&["task", "list", session])?.as_array()?.len() < 2 {
            let message = json!({"to": "idle", "text": format!("note-{number}.")});
            let prompt =
                format!("RUN: echo mark-{number}. >> ran\nTOOL: message {message}\nSAY: Done {number}");
            let task = text(&self.value(&["send", session, &prompt])?["task"]).to_owned();
            self.receipts.lock().unwrap().tasks.push((task, prompt));
        }
        if self.resumes {
            self.attempt(&["resume", session])?;
        }
        Some(())
    }

    fn decide(&self, _: usize) -> Option<()> {
        for approval in self.value(&["approval", "list"])?.as_array()? {
            let id = text(&approval["id"]);
            let (verb, resolution) =
                if id.ends_with(['3', '7']) { ("deny", "denied") } else { ("approve", "allowed") };
            self.attempt(&[verb, id])?;
            self.receipts.lock().unwrap().decisions.push((id.to_owned(), resolution));
        }
        Some(())
    }

    fn remember_and_read(&self, number: usize) -> Option<()> {
        let words = format!("Fact {}", uuid::Uuid::from_u128(number as u128).simple());
        let entry = self.value(&["memory", "add", &words])?;
        self.receipts.lock().unwrap().memories.push(text(&entry["id"]).to_owned());
        let last = self.receipts.lock().unwrap().events.last().map(|event| event["seq"].to_string());
        let printed = self.attempt(&["events", "--since", last.as_deref().unwrap_or("0")])?;
        let events = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        self.receipts.lock().unwrap().events.extend(events);
        Some(())
    }
}

/// Ends the load also when the test fails, or its threads would never be joined.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Those that were started with this home's variables.
fn processes_of(home: &Home) -> Vec<i32> {
    let own = format!("HOME={}\0", home.path("home").display());
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    all.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| {
            let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            String::from_utf8_lossy(&variables).contains(&own) && is_alive(*pid)
        })
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Victims {
    Daemon,
    Any,
}

#[test]
#[ignore = "needs tmux and bwrap: tests/run"]
fn killing_at_random_moments_loses_nothing_and_runs_nothing_twice_or_unapproved() {
    kill_under_load(Victims::Any);
}

#[test]
#[ignore = "needs tmux and bwrap: tests/run"]
fn killing_the_daemon_at_random_moments_interrupts_no_task() {
    kill_under_load(Victims::Daemon);
}

/// Each task has ended well, with each of its events once, and each message to a teammate has arrived once.
fn assert_undisturbed(home: &Home, tasks: &[Value]) {
    assert!(
        tasks.iter().all(|task| task["state"] == "done" && task["turns"] == 1),
        "{}",
        home.ok(&["task", "list", "--all"])
    );
    let (notes, ran) = (home.said("crew-idle", "prompt"), home.read("repo/ran").unwrap());
    let events = SESSIONS.map(|name| home.all_events(name)).concat();
    for task in tasks.iter().filter(|task| text(&task["prompt"]).starts_with("RUN")) {
        let number = text(&task["prompt"]).rsplit(' ').next().unwrap();
        // Whose change the shared file is depends on who else was writing to it.
        let is_told = |event: &&Value| {
            event["task"] == task["id"]
                && !["file_change", "notice", "context", "thread_started"].contains(&text(&event["type"]))
        };
        let own = Vec::from_iter(events.iter().filter(is_told).cloned());
        let asked = ["prompt", "tool_call", "approval_requested", "approval_resolved", "tool_result"];
        assert_eq!(
            column(&own, "type"),
            [&asked[..], &["tool_call", "tool_result", "message", "task_ended"]].concat(),
            "{own:#?}"
        );
        assert_eq!(own[7]["text"], format!("Done {number}"));
        assert_eq!(own[3]["resolution"] == "allowed", ran.contains(&format!("mark-{number}.")), "{own:#?}");
        assert_eq!(notes.matches(&format!("note-{number}.")).count(), 1, "{own:#?}");
    }
}

fn kill_under_load(victims: Victims) {
    let home = Home::sandboxed();
    home.write("pilothouse/config.toml", "default_agent = 'script'\napprovals = 'careful'");
    home.write("pilothouse/templates/teams/crew.toml", TEAM);
    home.ok(&["team", "start", "crew", "SAY: hi"]);
    for name in SESSIONS {
        home.ok(&["send", name, "--wait", "SAY: hi"]);
    }
    let agents = ["s1", "s2", "s3"].map(|session| home.hosts(session));
    let mut next = seeded(0..usize::MAX);
    let mut below = |end: usize| next() % end;
    let load = Load {
        home: &home,
        resumes: victims == Victims::Any,
        receipts: Mutex::default(),
        steps: 0.into(),
        is_over: false.into(),
    };
    let terminal = Terminal::open(&home);
    let mut cockpit = terminal.start_cockpit();

    std::thread::scope(|scope| {
        let _ending = Ending(&load.is_over);
        scope.spawn(|| load.repeat(|number| load.give_work(number)));
        scope.spawn(|| load.repeat(|number| load.decide(number)));
        scope.spawn(|| load.repeat(|number| load.remember_and_read(number)));
        for _ in 0..setting("PILOTHOUSE_TEST_KILLS", 200) {
            let (due, kind, choice) = (load.steps.load(SeqCst) + below(60), below(10), below(1000));
            until("more steps", || (load.steps.load(SeqCst) >= due).then_some(()));
            let victim = until("a process to kill", || {
                let daemon = i32::try_from(load.value(&["daemon", "status"])?["pid"].as_i64()?).ok()?;
                match kind {
                    _ if victims == Victims::Daemon => Some(daemon),
                    0 => Some(cockpit),
                    1..5 => Some(daemon),
                    // An agent, its session host, its sandbox, its command, or git.
                    _ => {
                        let parents = home
                            .hosts("")
                            .into_iter()
                            .flat_map(|host| [vec![host], descendants(host)].concat());
                        let all = Vec::from_iter(BTreeSet::from_iter(parents.chain(descendants(daemon))));
                        all.get(choice % all.len().max(1)).copied()
                    }
                }
            });
            kill(Pid::from_raw(victim), Signal::SIGKILL).ok();
            until("it to die", || (!is_alive(victim)).then_some(()));
            if victim == cockpit {
                terminal.write("stty sane; printf '\\033c'\n");
                terminal.no_longer_shows("? help");
                cockpit = terminal.start_cockpit();
            }
        }
    });
    drop(terminal);
    if victims == Victims::Daemon {
        until("all tasks to end", || load.decide(0).filter(|()| home.list(&["task", "list"]).is_empty()));
        assert_undisturbed(&home, &home.list(&["task", "list", "--all"]));
        assert_eq!(["s1", "s2", "s3"].map(|session| home.hosts(session)), agents);
    }
    SESSIONS.iter().for_each(|name| drop(home.output(&["stop", name])));

    let receipts = load.receipts.into_inner().unwrap();
    let tasks = home.list(&["task", "list", "--all"]);
    for (id, prompt) in &receipts.tasks {
        assert_eq!(home.shown(id)["prompt"], *prompt, "{id}");
    }
    let log = home.list(&["approval", "log", "--last", "1000000"]);
    for (id, resolution) in &receipts.decisions {
        let found = Vec::from_iter(log.iter().filter(|decision| decision["approval"] == *id).cloned());
        assert_eq!(column(&found, "resolution"), [*resolution], "{id}");
    }
    let entries = home.list(&["memory", "list"]);
    let kept = BTreeSet::from_iter(column(&entries, "id"));
    assert!(receipts.memories.iter().all(|id| kept.contains(id.as_str())));
    let events = home.ok(&["--json", "events"]);
    let mut events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    receipts.events.iter().for_each(|seen| assert_eq!(events.next().as_ref(), Some(seen)));

    let (ran, mut marks) = (home.read("repo/ran").unwrap(), BTreeSet::new());
    for mark in ran.lines() {
        assert!(marks.insert(mark), "{mark} ran twice");
        let allows = |decision: &Value| {
            decision["resolution"] == "allowed"
                && decision["by"] == "operator"
                && text(&decision["summary"]).contains(mark)
        };
        assert!(log.iter().any(allows), "{mark} ran unapproved");
    }
    let counts = [tasks.len(), receipts.decisions.len(), receipts.memories.len(), marks.len()];
    println!("tasks, decisions, memories, commands: {counts:?}");
    assert!(counts.iter().all(|count| *count >= 10), "too little has happened: {counts:?}");
    home.ok(&["daemon", "stop"]);
    until("the last process to end", || {
        (processes_of(&home).is_empty() && home.hosts("").is_empty()).then_some(())
    });
}

/// A bwrap that is killed in its first moments leaves its child waiting, with all of its pipes.
#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_start_whose_bwrap_is_killed_fails_and_leaves_nothing() {
    let home = Home::sandboxed();
    home.shell("mv ../bin/bwrap ../bin/real-bwrap");
    let [real, sleep] =
        ["bin/real-bwrap", "bin/sleep"].map(|program| home.path(program).display().to_string());
    for (name, sign) in [("network", "--dev-bind\\ /\\ /"), ("sandbox", "--info-fd")] {
        let left = home.path(&format!("repo/{name}")).display().to_string();
        let dies = format!("{sleep} 600 & echo $! > {left}; kill -9 $$");
        home.program("bwrap", &format!("case \"$*\" in *{sign}*) {dies};; esac; exec {real} \"$@\""));
        assert_eq!(home.wait(&home.start("script", name, "SAY: hi")), "failed");
        let child = home.pid_in(name);
        until("its child to end", || (!is_alive(child)).then_some(()));
    }
}

/// A small file system under the data folder.
pub struct SmallDisk<'a>(&'a Home);

impl<'a> SmallDisk<'a> {
    pub fn under(home: &'a Home) -> Self {
        let data = home.path("pilothouse/data");
        std::fs::create_dir_all(&data).unwrap();
        mount(Some("tmpfs"), &data, Some("tmpfs"), MsFlags::empty(), Some("size=16m,mode=700")).unwrap();
        Self(home)
    }

    pub fn fill(&self) {
        std::fs::write(self.0.path("pilothouse/data/filler"), vec![1; 17 << 20]).unwrap_err();
    }

    fn make_room(&self) {
        std::fs::remove_file(self.0.path("pilothouse/data/filler")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        self.0.output(&["daemon", "stop"]);
        umount2(&self.0.path("pilothouse/data"), MntFlags::MNT_DETACH).ok();
    }
}

/// A command that has said that it waits for room.
fn stalled(home: &Home, args: &[&str]) -> Child {
    let said = File::create(home.path("stalled")).unwrap();
    let child = home.command(BINARY).args(args).stdout(Stdio::null()).stderr(said).spawn().unwrap();
    until("word of the full disk", || home.read("stalled").filter(|said| said.contains("disk is full")));
    child
}

#[test]
#[ignore = "needs a mount namespace: tests/run"]
fn a_full_disk_is_named_and_all_work_goes_on_when_there_is_room() {
    let home = Home::new();
    let disk = SmallDisk::under(&home);
    home.finish(&home.start("script", "early", "SAY: Before"));
    let asking = home.start("script", "asking", "RUN: git reset --hard; touch approved");
    let (approval, daemon) = (home.approval(), home.daemon());
    home.ok(&["memory", "add", "An early fact"]);
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    terminal.shows("early");
    let before = home.ok(&["--json", "events"]);

    disk.fill();
    assert!(home.refused(&["memory", "add", "A late fact"]).contains("disk is full"));
    let approving = stalled(&home, &["approve", text(&approval["id"])]);
    terminal.shows("Paused: the disk is full");
    assert!(home.refused(&["send", "early", "SAY: Refused"]).contains("disk is full"));
    assert!(!home.path("repo/approved").exists());

    disk.make_room();
    assert!(approving.wait_with_output().unwrap().status.success());
    terminal.no_longer_shows("Paused: the disk is full");
    home.finish(&asking);
    assert!(home.path("repo/approved").exists());
    assert!(home.ok(&["--json", "events"]).starts_with(&before));
    assert_eq!(column(&home.list(&["memory", "list"]), "text"), ["An early fact"]);
    home.finish(&home.task(&["send", "early", "SAY: After"]));
    assert_eq!(home.said("early", "message"), "Before\nAfter");
    assert_eq!(home.daemon(), daemon);
}

#[test]
#[ignore = "needs a mount namespace: tests/run"]
fn a_daemon_on_a_full_disk_can_be_stopped_and_runs_nothing_unrecorded() {
    let home = Home::new();
    let disk = SmallDisk::under(&home);
    home.start("script", "asking", "RUN: git reset --hard; touch unrecorded");
    let (approval, before) = (home.approval(), home.ok(&["--json", "events"]));
    let agents = descendants(home.daemon());

    disk.fill();
    let approving = stalled(&home, &["approve", text(&approval["id"])]);
    home.ok(&["daemon", "stop"]);
    assert!(!approving.wait_with_output().unwrap().status.success());
    until("the agent to end", || (!agents.iter().copied().any(is_alive)).then_some(()));

    disk.make_room();
    assert!(home.ok(&["--json", "events"]).starts_with(&before));
    assert_eq!(home.state("asking"), "stopped/daemon");
    assert!(!home.path("repo/unrecorded").exists());
}

#[test]
fn a_database_that_is_damaged_throughout_is_named_with_a_remedy_and_left_as_it_is() {
    let home = Home::new();
    home.finish(&home.start("script", "early", "SAY: Before"));
    home.ok(&["memory", "add", "A fact"]);
    home.ok(&["daemon", "stop"]);
    for (file, args) in [("pilothouse.db", &["session", "list"]), ("memory.db", &["memory", "list"])] {
        let path = home.path("pilothouse/data").join(file);
        let db = rusqlite::Connection::open(&path).unwrap();
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        drop(db);
        let whole = std::fs::read(&path).unwrap();
        // All of it, and then all of its tables.
        for damage in [0..whole.len(), 4096..whole.len()] {
            let mut damaged = whole.clone();
            damaged[damage].fill(0xAA);
            std::fs::write(&path, &damaged).unwrap();
            let complaint = home.refused(args);
            assert!(complaint.contains(file) && complaint.contains("doctor --repair"), "{complaint}");
            assert_eq!(home.output(&["doctor"]).status.code(), Some(1));
            home.ok(&["daemon", "stop"]);
            assert!(std::fs::read(&path).unwrap() == damaged, "{file} was changed");
        }
        std::fs::write(&path, whole).unwrap();
        assert_eq!(home.list(args).len(), 1);
        home.ok(&["daemon", "stop"]);
    }
}

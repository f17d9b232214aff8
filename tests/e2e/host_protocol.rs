//! A session host can run for months, so a daemon must take over from every earlier version of one.
//!
//! `tests/session_hosts/protocol-N.json.gz` has what hosts of protocol N and their daemon once said, with the database as it was.
//! It never changes. `PILOTHOUSE_TEST_RECORD=FILE tests/run host_protocol` writes one for a new version.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    restarts::keep_daemons_away,
    support::{Home, column, real::Real, text, tmux::Terminal, until},
};

const HOSTS: &str = "pilothouse/data/run/hosts";
const DATABASE: &str = "pilothouse/data/pilothouse.db";
const AGENTS: [&str; 3] = ["claude", "codex", "script"];

#[derive(Serialize, Deserialize)]
struct Recording {
    /// As long as that of any other scratch home, so it can be replaced within the database.
    root: String,
    database: String,
    /// By the name of each host's socket.
    hosts: BTreeMap<String, Vec<Frame>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Frame {
    ToHost(Value),
    FromHost(Value),
}

type Log = Arc<Mutex<Vec<Frame>>>;

fn frames(stream: &UnixStream) -> impl Iterator<Item = Value> + use<> {
    let lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
    lines.map_while(|line| serde_json::from_str(&line).ok())
}

/// What the user does after the restart, and must see.
fn go_on(home: &Home) {
    let cards = home.list(&["approval", "list"]);
    assert_eq!(cards.len(), AGENTS.len(), "{}", home.ok(&["events"]));
    cards.iter().for_each(|card| drop(home.ok(&["approve", text(&card["id"])])));
    for (task, agent) in ["t1", "t2", "t3"].into_iter().zip(AGENTS) {
        home.finish(task);
        assert_eq!(column(&home.events(agent, "tool_result"), "status"), ["ok"]);
        assert_eq!(home.said(agent, "message"), "All done");
    }
    assert!(home.ok(&["pane", "capture", "p1"]).contains("Still here"));
    home.ok(&["pane", "send", "p1", "typed", "--key", "enter"]);
    let terminal = Terminal::open(home);
    terminal.start_cockpit();
    terminal.press("5");
    terminal.shows("Still here");
}

/// Passes each connection on to the real host.
fn listen_in(listener: UnixListener, real: std::path::PathBuf, log: Log) {
    for daemon in listener.incoming().flatten() {
        let Ok(host) = UnixStream::connect(&real) else { return };
        for (from, to, wrap) in
            [(&daemon, &host, Frame::ToHost as fn(_) -> _), (&host, &daemon, Frame::FromHost)]
        {
            let (all, mut to, log) = (frames(from), to.try_clone().unwrap(), log.clone());
            std::thread::spawn(move || {
                for frame in all {
                    log.lock().unwrap().push(wrap(frame.clone()));
                    writeln!(to, "{frame}").ok();
                }
                to.shutdown(Shutdown::Write).ok();
            });
        }
    }
}

fn record() -> Recording {
    let real = Real::both().sandboxed();
    for (count, agent) in (1..).zip(AGENTS) {
        let prompt = format!("RUN: touch by-{agent}\nSAY: All done");
        real.ok(&["run", "--agent", agent, "--name", agent, "--approvals", "careful", &prompt]);
        until("its card", || (real.list(&["approval", "list"]).len() == count).then_some(()));
    }
    real.pane_shows(&real.pane(&["--", "sh", "-c", "echo Still here; cat"]), "Still here");
    let turn = keep_daemons_away(&real);
    real.kill_daemon();
    let copy = real.path("copy.db");
    rusqlite::Connection::open(real.path(DATABASE))
        .unwrap()
        .execute("VACUUM INTO ?", [copy.to_str()])
        .unwrap();
    let mut logs = BTreeMap::new();
    for socket in Vec::from_iter(real.path(HOSTS).read_dir().unwrap().flatten()) {
        let (moved, log) = (real.root.join(socket.file_name()), Log::default());
        std::fs::rename(socket.path(), &moved).unwrap();
        let listener = UnixListener::bind(socket.path()).unwrap();
        logs.insert(socket.file_name().into_string().unwrap(), log.clone());
        std::thread::spawn(move || listen_in(listener, moved, log));
    }
    drop(turn);
    go_on(&real);
    let hosts = logs
        .into_iter()
        .map(|(name, log)| (name, log.lock().unwrap().iter().cloned().map(abridged).collect()));
    let database = BASE64_STANDARD.encode(std::fs::read(copy).unwrap());
    Recording { root: real.root.display().to_string(), database, hosts: hosts.collect() }
}

/// Without what a host passes on and never reads.
fn abridged(mut frame: Frame) -> Frame {
    if let Frame::ToHost(value) = &mut frame {
        for place in ["/prepare/parts", "/attach/revival/variables"] {
            value.pointer_mut(place).map(|part| std::mem::replace(part, json!({})));
        }
    }
    frame
}

/// Each path of names that leads to a value.
fn shapes(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, inner)| shapes(inner, &format!("{path}/{name}"), found))
        }
        Value::Array(items) => items.iter().for_each(|item| shapes(item, path, found)),
        _ => drop(found.insert(path.to_owned())),
    }
}

fn first_written<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Option<Value> {
    frames.into_iter().find_map(|frame| {
        let Frame::ToHost(frame) = frame else { return None };
        let line = frame["prepare"]["inputs"].as_array()?.iter().find_map(|input| input["write"].as_str())?;
        serde_json::from_str(line).ok()
    })
}

/// Plays a host. What its agent said after the user's answer comes once that is written to it.
fn play(listener: UnixListener, recorded: Vec<Frame>, log: Log) {
    let answered =
        recorded.iter().position(|frame| first_written([frame]).is_some()).unwrap_or(recorded.len());
    let of_kind = |frames: &[Frame], kind: &str| {
        let own = frames
            .iter()
            .filter_map(|frame| if let Frame::FromHost(frame) = frame { Some(frame) } else { None });
        Vec::from_iter(own.filter(|frame| frame.get(kind).is_some()).cloned())
    };
    let mut later = of_kind(&recorded[answered..], "output");
    let captured =
        of_kind(&recorded, "answer").into_iter().find(|frame| frame["answer"]["result"]["Ok"].is_string());
    let mut daemon = listener.accept().unwrap().0;
    drop(listener);
    for frame in frames(&daemon) {
        let (ask, own) = (&frame["ask"], abridged(Frame::ToHost(frame.clone())));
        let replies = if frame == "quit" {
            return;
        } else if frame["attach"].is_object() {
            [of_kind(&recorded, "hello"), of_kind(&recorded[..answered], "output")].concat()
        } else if ask.is_object() {
            let text = captured.as_ref().filter(|_| ask["request"]["capture"].is_object());
            vec![
                json!({"answer": {"id": ask["id"], "result": {"Ok": text.map(|own| &own["answer"]["result"]["Ok"])}}}),
            ]
        } else if frame["terminal"]["watch"] == true {
            of_kind(&recorded, "screen")
        } else if first_written([&own]).is_some() {
            std::mem::take(&mut later)
        } else {
            Vec::new()
        };
        log.lock().unwrap().push(own);
        replies.iter().for_each(|reply| drop(writeln!(daemon, "{reply}")));
    }
}

fn replay(recording: &Recording) {
    let home = Real::new("script").sandboxed();
    let root = home.root.display().to_string();
    let mut database = BASE64_STANDARD.decode(&recording.database).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&database, &recording.root)) {
        database[at..at + recording.root.len()].copy_from_slice(root.as_bytes());
    }
    home.write(DATABASE, database);
    std::fs::create_dir_all(home.path(HOSTS)).unwrap();
    let moved = serde_json::to_string(&recording.hosts).unwrap().replace(&recording.root, &root);
    let mut hosts = Vec::new();
    for (name, recorded) in serde_json::from_str::<BTreeMap<String, Vec<Frame>>>(&moved).unwrap() {
        let (listener, log) = (UnixListener::bind(home.path(HOSTS).join(name)).unwrap(), Log::default());
        hosts.push((recorded.clone(), log.clone()));
        std::thread::spawn(move || play(listener, recorded, log));
    }
    go_on(&home);
    home.kill_daemon();

    let (mut known, mut used) = (BTreeSet::new(), BTreeSet::new());
    for (recorded, log) in hosts {
        let log = log.lock().unwrap();
        assert_eq!(first_written(&*log), first_written(&recorded));
        for (frames, found) in [(&recorded, &mut known), (&*log, &mut used)] {
            frames.iter().for_each(|frame| {
                if let Frame::ToHost(frame) = frame {
                    shapes(frame, "", found)
                }
            });
        }
    }
    // Whether these are sent depends on timing.
    used.retain(|shape| {
        !["/ask/request/sandbox", "/prepare/inputs/reply"].iter().any(|own| shape.starts_with(own))
    });
    assert_eq!(Vec::from_iter(used.difference(&known)), [""; 0], "such a host does not know these");
}

#[test]
#[ignore = "needs tmux: tests/run"]
fn the_hosts_of_protocol_1_are_adopted() {
    let file =
        File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/session_hosts/protocol-1.json.gz"))
            .unwrap();
    replay(&serde_json::from_reader(BufReader::new(GzDecoder::new(file))).unwrap());
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn the_hosts_of_this_version_can_be_recorded_and_adopted() {
    let text =
        serde_json::to_string(&record()).unwrap().replace(env!("CARGO_MANIFEST_DIR"), "/opt/pilothouse");
    replay(&serde_json::from_str(&text).unwrap());
    if let Some(path) = std::env::var_os("PILOTHOUSE_TEST_RECORD") {
        let mut file = GzEncoder::new(File::create(path).unwrap(), Compression::best());
        file.write_all(text.as_bytes()).and_then(|()| file.try_finish()).unwrap();
    }
}

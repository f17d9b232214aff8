//! The Memory view, and memory on the `:` line.

use serde_json::{Value, json};

use super::{Cockpit, start};
use crate::{
    model::{EntryId, EntryKind, FileDiff, FileStatus, Fingerprint},
    protocol::{
        Document, FileOp, Judgement, MemoryOp, MemoryReply, MemoryRequest, Reply, Request, Unsaved, Update,
    },
};

const PAGE: i64 = 50;

/// What the daemon holds.
pub struct Stored {
    pub user: String,
    pub draft: Option<Unsaved>,
    pub entries: i64,
    /// Each page of entries that was asked for.
    pub listed: Vec<i64>,
}

impl Default for Stored {
    fn default() -> Self {
        Self { user: "# About me\n\nI write Rust.\n".into(), draft: None, entries: 3, listed: Vec::new() }
    }
}

fn entry(number: i64, text: &str) -> Value {
    json!({
        "id": format!("m{number}"), "kind": "decision", "state": "active", "project": "/home/me/shop", "text": text,
        "at": start(), "origin": "agent", "session": "s1", "author": "claude", "links": [],
    })
}

fn user_file() -> Value {
    json!({"name": "USER.md", "about": "who you are", "path": "/home/me/memory/USER.md", "bytes": 26, "has_draft": false})
}

impl Stored {
    pub fn document(&self) -> Document {
        let (file, fingerprint) = (serde_json::from_value(user_file()).unwrap(), Fingerprint::of(&self.user));
        Document { file, text: self.user.clone(), fingerprint, draft: self.draft.clone() }
    }

    /// None for what a test answers itself.
    pub fn answer(&mut self, op: &MemoryOp) -> Option<Reply> {
        let diff =
            FileDiff::between("USER.md".into(), FileStatus::Modified, "I write C.\n", "I write Rust.\n");
        let version = |number| json!({"number": number, "at": start(), "cause": "saved here", "bytes": 26});
        let reply = match op {
            MemoryOp::Files => {
                let soul = json!({"name": "SOUL.md", "about": "how agents work", "path": "/home/me/memory/SOUL.md", "has_draft": false});
                json!({"files": [user_file(), soul]})
            }
            MemoryOp::File(_, FileOp::Open) => json!({"opened": self.document()}),
            MemoryOp::File(_, FileOp::History) => json!({"versions": [version(2), version(1)]}),
            MemoryOp::File(_, FileOp::Version(number)) => {
                json!({"version": {"version": version(*number), "text": format!("Text {number}\n"), "diff": diff}})
            }
            MemoryOp::List { after, .. } => {
                self.listed.push(*after);
                let first = if *after == 0 { self.entries } else { after - 1 };
                let numbers = Vec::from_iter((1..=first).rev().take(PAGE as usize));
                let items = numbers
                    .iter()
                    .map(|&number| entry(number, &format!("Rule {number}\u{1b}[2J of the shop")));
                json!({"entries": {"items": Vec::from_iter(items), "next": numbers.last().filter(|last| **last > 1)}})
            }
            MemoryOp::Review => {
                let [mut preference, mut edit] =
                    [entry(8, "Answer in short sentences"), entry(9, "I write Rust.")];
                for (one, reason) in
                    [(&mut preference, "it is a preference"), (&mut edit, "it changes a file")]
                {
                    (one["state"], one["reason"]) = ("proposed".into(), reason.into());
                }
                (preference["kind"], preference["replaces"]) =
                    ("preference".into(), "Answer at length".into());
                (edit["edit"], edit["diff"]) =
                    (json!({"path": "/home/me/memory/USER.md", "old": ""}), json!(diff));
                json!({"proposals": [preference, edit]})
            }
            MemoryOp::Folders => json!({"folders": []}),
            _ => return None,
        };
        Some(Reply::Memory(serde_json::from_value(reply).unwrap()))
    }
}

#[track_caller]
pub fn asked(request: Request) -> MemoryRequest {
    let Request::Memory(request) = request else { panic!("{request:?}") };
    request
}

#[test]
fn entries_come_a_page_at_a_time_and_a_change_fetches_only_the_page_in_sight() {
    let mut ui = Cockpit::busy((80, 24));
    ui.memory.entries = 100_000;
    ui.press("6 ] G");
    assert_eq!(ui.memory.listed, [0]);
    ui.press("j j");
    ui.shows("m99949 · decision");
    ui.push(Update::MemoryChanged { proposals: 0 });
    ui.shows("m99949 · decision");
    ui.press("k k");
    ui.shows("m99951 · decision");
    assert_eq!(ui.memory.listed, [0, 99_951, 99_951, 0]);
}

#[test]
fn the_selection_stays_on_its_entry_when_another_comes() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("6 ] j");
    ui.memory.entries += 1;
    ui.push(Update::MemoryChanged { proposals: 0 });
    ui.press("x");
    let request = asked(ui.agree());
    assert_eq!(request.op, MemoryOp::Judge(vec![EntryId(2)], Judgement::Withdraw));
    assert!(request.environment.0.is_empty());
}

#[test]
fn a_search_shows_scores_and_reasons() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("6 /");
    ui.paste("money");
    let mut found = entry(7, "Money is in cents");
    (found["score"], found["why"]) = (0.75.into(), "has the word money".into());
    let reply = serde_json::from_value(json!({"recalled": [[found], null]})).unwrap();
    let request = asked(ui.reply(Ok(Reply::Memory(reply))));
    assert!(matches!(request.op, MemoryOp::Search { query, .. } if query == "money"));
    ui.shows("0.75 decision   Money is in cents");
    ui.shows("why      has the word money");
    ui.press("enter esc");
    ui.shows("Rule 3");
}

#[test]
fn an_entry_is_added_with_its_kind_and_reach_and_a_refusal_loses_nothing() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("6 +");
    ui.write("Use tabs");
    ui.press("tab tab backtab enter");
    let MemoryRequest { op: MemoryOp::Add(new), cwd, .. } = asked(ui.reply(Err("it is too long"))) else {
        panic!("nothing was added")
    };
    assert_eq!((new.text.as_str(), new.kind, cwd), ("Use tabs", Some(EntryKind::Preference), None));
    ui.shows("Use tabs");
}

#[test]
fn waiting_proposals_are_counted_in_the_header_and_come_first() {
    let mut ui = Cockpit::busy((80, 24));
    ui.push(Update::MemoryChanged { proposals: 2 });
    ui.shows("6 Memory ·2");
    ui.press("6");
    ui.shows("replaces Answer at length");
    ui.press("y y j d");
    let judged = [(8, Judgement::Accept), (9, Judgement::Reject)];
    assert_eq!(
        [(); 2].map(|()| asked(ui.agree()).op),
        judged.map(|(id, how)| MemoryOp::Judge(vec![EntryId(id)], how))
    );
}

#[test]
fn the_line_edits_files_and_entries_and_leaves_imports_to_the_shell() {
    let mut ui = Cockpit::busy((80, 24));
    let run = |ui: &mut Cockpit, line| {
        ui.press(":");
        ui.paste(line);
        ui.press("enter");
    };
    run(&mut ui, "memory import notes.jsonl");
    ui.shows("`pilothouse memory import` runs only in a shell");
    ui.press("esc");
    run(&mut ui, "memory show USER.md");
    ui.shows("I write Rust.");
    ui.lacks("ctrl-s save");
    ui.press("esc");
    run(&mut ui, "memory edit USER.md");
    ui.shows("ctrl-s save");
    ui.press("esc");
    run(&mut ui, "memory edit m3");
    let shown = serde_json::from_value(entry(3, "cents")).unwrap();
    ui.reply(Ok(Reply::Memory(MemoryReply::Entry(shown, String::new()))));
    ui.write("In ");
    ui.press("ctrl-s");
    let theirs = serde_json::from_value(entry(3, "euros")).unwrap();
    ui.reply(Ok(Reply::Memory(MemoryReply::Outdated(theirs))));
    ui.shows("what it has become: euros");
    ui.press("ctrl-s");
    let MemoryOp::Amend(EntryId(3), new) = asked(ui.agree()).op else { panic!("nothing was saved") };
    assert_eq!((new.base, new.text.as_deref()), (Some(Fingerprint::of("euros")), Some("In cents")));
    ui.lacks("ctrl-s save");
}

#[test]
fn a_list_without_active_entries_says_how_to_restore_one() {
    let mut ui = Cockpit::busy((80, 24));
    ui.memory.entries = 0;
    ui.press("6 ]");
    ["No active entries", "Press A to list withdrawn ones too, and then x"]
        .iter()
        .for_each(|text| ui.shows(text));
    ui.press("A");
    ui.shows("No entries yet");
}

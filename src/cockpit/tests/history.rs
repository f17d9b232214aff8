//! Searching and jumping to a hit, and handing a session over.

use serde_json::json;

use super::{Cockpit, message, scene, start};
use crate::{
    model::{Event, Seq, SessionId},
    protocol::{Found, HistoryOp, Hit, Reply, Request, SessionOp},
};

pub fn found(seq: i64, text: &str) -> Reply {
    let (name, agent, kind, text) = ("work".into(), "claude".into(), "message".into(), text.into());
    Reply::Found(Found {
        hits: vec![Hit { seq: Seq(seq), at: start(), session: SessionId(1), name, agent, kind, text }],
        unindexed: 0,
    })
}

fn at_an_old_hit() -> Cockpit {
    let events = (1..=1000).map(|seq| scene::event(seq, message(&format!("step {seq}.")))).collect();
    let mut ui = Cockpit::open((80, 24), "", vec![scene::session(1, "work", json!({}))], events);
    ui.press("f");
    ui.write("step 100");
    let asked = [(); 2].map(|()| match ui.reply(Ok(found(100, "step 100."))) {
        Request::Past(HistoryOp::Search { query, .. }) => query,
        other => panic!("{other:?}"),
    });
    assert_eq!((asked, ui.requests.len()), (["s", "step 100*"].map(String::from), 0));
    ui.shows("claude · message");
    ui.press("enter");
    ui.shows("step 100.");
    ui
}

#[test]
fn a_hit_far_back_is_shown_and_the_rest_comes_as_it_is_scrolled_to() {
    let mut ui = at_an_old_hit();
    ui.shows("step 105.");
    ui.happen(message("step 1001."));
    ui.lacks("step 1001.");
    for step in 101..=1001 {
        ui.press("j");
        ui.shows(&format!("step {step}."));
    }
    ui.press("G");
    ui.happen(message("step 1002."));
    assert_eq!(ui.screen().matches("step 100").count(), 3);
}

#[test]
fn the_end_is_one_key_from_a_hit_and_the_search_comes_back_as_it_was() {
    let mut ui = at_an_old_hit();
    ui.press("G");
    ui.shows("step 1000.");
    ui.press("f");
    ui.shows("› step 100");
}

#[test]
fn a_hit_deep_in_a_long_entry_is_scrolled_to() {
    let lines: String = (1..=400).map(|number| format!("- line {number}\n")).collect();
    let mut ui = Cockpit::open(
        (80, 24),
        "",
        vec![scene::session(1, "work", json!({}))],
        vec![scene::event(1, message(&lines))],
    );
    ui.press("f");
    ui.paste("201");
    ui.reply(Ok(found(1, "line 201")));
    ui.press("enter");
    ui.shows("line 201");
}

#[test]
fn a_switch_shows_its_handover_and_sends_it_as_edited() {
    let mut ui = Cockpit::open((80, 24), "", vec![scene::session(1, "work", json!({}))], Vec::new());
    ui.press("C");
    let agent =
        |name| json!({"name": name, "agent": name, "title": name, "scripted": false, "trust": "trusted"});
    let folder =
        json!({"workspace": "/w", "is_repository": true, "agents": [agent("claude"), agent("codex")]});
    ui.reply(Ok(Reply::Folder(serde_json::from_value(folder).unwrap())));
    ui.press("enter");
    ui.reply(Ok(Reply::Text(Some("## Goal".into()))));
    ui.shows("Hand-over to codex");
    ui.write("Be brief.");
    ui.press("enter esc");
    ui.shows("Not saved");
    ui.press("ctrl-s");
    let Request::Past(HistoryOp::HandOver(request)) = ui.reply(Err("Codex is not installed")) else {
        panic!("no switch")
    };
    assert_eq!(
        (request.profile.unwrap(), request.handover.unwrap()),
        ("codex".into(), "Be brief.\n## Goal".into())
    );
    ui.shows("Be brief.");
}

#[test]
fn a_refused_page_after_a_hit_leaves_no_gap_and_is_asked_for_at_the_next_key() {
    let mut ui = at_an_old_hit();
    ui.holds_pages = true;
    while ui.requests.is_empty() {
        ui.press("j");
    }
    ui.reply(Err("the disk is busy"));
    assert!(ui.requests.is_empty());
    ui.happen(message("step 1001."));
    ui.holds_pages = false;
    let mut seen = String::new();
    for _ in 0..100 {
        ui.press("j");
        seen += &ui.screen();
    }
    assert!((150..=200).all(|step| seen.contains(&format!("step {step}."))) && !seen.contains("step 1001."));
}

#[test]
fn a_page_refused_to_one_session_does_not_cut_another_short() {
    let event = |seq: usize| {
        let session = SessionId(1 + seq as i64 % 2);
        Event { session, ..scene::event(seq, message(&format!("step {seq}."))) }
    };
    let board = vec![scene::session(1, "one", json!({})), scene::session(2, "other", json!({}))];
    let mut ui = Cockpit::open((80, 24), "", board, (1..=200).map(event).collect());
    ui.holds_pages = true;
    ui.press("enter g esc j");
    ui.holds_pages = false;
    ui.reply(Err("the disk is busy"));
    ui.press("enter g g");
    ui.shows("step 1.");
}

#[test]
fn a_hit_in_an_archived_session_says_that_it_brings_that_back() {
    let mut ui = Cockpit::open(
        (80, 24),
        "",
        vec![scene::session(2, "other", json!({}))],
        vec![scene::event(1, message("step 1."))],
    );
    ui.press("f s");
    ui.reply(Ok(found(1, "step 1.")));
    ui.press("enter");
    ui.push(scene::session(1, "work", json!({})));
    assert_eq!(ui.agree(), Request::Session(SessionId(1).into(), SessionOp::Archive(false)));
    ui.shows("work was archived, and is back in the list");
    ui.shows("┏ work");
}

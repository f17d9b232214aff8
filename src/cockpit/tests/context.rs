//! The inspector, rolling over, and closing with a summary.

use serde_json::{Value, json};

use super::{Cockpit, memory::asked, message, scene, screens::without_times, start};
use crate::{
    model::{AfterSummary, Seq, SessionId, TaskId, TurnId},
    protocol::{MemoryOp, Reply, Request, SessionOp, Submitted, TurnRef, Update},
};

fn blocks() -> Value {
    let item = |name, why, bytes| json!({"name": name, "why": why, "bytes": bytes});
    json!([
        {"layer": "standing", "text": "# About me\nI write Rust.\u{1b}[2J", "items": [item("USER.md", "who you are", 28)]},
        {"layer": "recalled", "text": "Background:\n- Money is in cents", "items": [item("m7", "has the word money", 17)]},
    ])
}

fn talking(more: Value) -> Update {
    let mut fields = json!({"thread": "abc"});
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scene::session(1, "work", fields)
}

#[test]
fn one_key_shows_what_the_selected_turn_was_given() {
    let bodies = [
        json!({"type": "context", "blocks": blocks()}),
        json!({"type": "message", "text": "Later", "turn": "u2"}),
    ];
    let events = (1..).zip(bodies).map(|(seq, body)| scene::event(seq, body)).collect();
    let mut ui = Cockpit::open((80, 24), "", vec![talking(json!({}))], events);
    ui.shows("· memory: standing, 1 recalled");
    let turn = |ui: &mut Cockpit, given: Value| {
        let reply = Reply::Memory(serde_json::from_value(json!({"context": given})).unwrap());
        let MemoryOp::Context { turn, .. } = asked(ui.reply(Ok(reply))).op else { panic!("no context") };
        turn
    };
    ui.press("w");
    assert_eq!(turn(&mut ui, json!([])), Some(TurnRef::Turn(TurnId(2))));
    ui.shows("Nothing from memory");
    ui.press("esc enter k w");
    let given = json!([{"at": start(), "turn": "u1", "task": "t1", "bytes": 59, "blocks": blocks()}]);
    assert_eq!(turn(&mut ui, given.clone()), Some(TurnRef::Turn(TurnId(1))));
    insta::assert_snapshot!(without_times(&ui.screen()));
    ui.press("w");
    assert_eq!(turn(&mut ui, given), None);
}

#[test]
fn the_side_panel_counts_what_the_latest_turn_recalled() {
    let mut ui = Cockpit::open((200, 40), "", vec![talking(json!({}))], Vec::new());
    ui.happen(json!({"type": "context", "blocks": blocks()}));
    ui.happen(message("Done"));
    ui.shows("memory  1 recalled");
    ui.happen(json!({"type": "message", "text": "Later", "turn": "u2"}));
    ui.lacks("memory  1 recalled");
}

#[test]
fn a_held_rollover_opens_its_summary_once_no_key_is_meant_for_something_else() {
    let mut ui = Cockpit::open((80, 24), "", vec![talking(json!({}))], Vec::new());
    ui.press("Z j j enter");
    let (session, task) = (SessionId(1), Some(TaskId(1)));
    let submitted = Submitted { session, name: "work".into(), task, since: Seq(0), warnings: Vec::new() };
    let request = ui.reply(Ok(Reply::Submitted(submitted)));
    assert!(matches!(request, Request::Session(_, SessionOp::SumUp(AfterSummary::HeldRollover, _))));
    ui.press("i");
    ui.push(scene::task(1, "s1", "done", "Sum up"));
    ui.push(scene::session(1, "work", json!({"state": "stopped", "handover": "We use MySQL."})));
    assert!(ui.requests.is_empty());
    ui.press("esc");
    ui.reply(Ok(Reply::Text(Some("We use MySQL.".into()))));
    ui.shows("Summary for work");
    ui.press("end left ctrl-w");
    ui.write("SQLite");
    ui.press("ctrl-s");
    assert!(
        matches!(ui.agree(), Request::Session(_, SessionOp::CorrectHandover(text, _)) if text == "We use SQLite.")
    );
    assert!(ui.requests.is_empty() && ui.app.overlays.is_empty());
    ui.press("Z");
    ui.shows("Read or correct the summary");
}

#[test]
fn archiving_offers_a_summary_only_where_a_model_could_write_one() {
    let mut ui = Cockpit::open((80, 24), "", vec![talking(json!({}))], Vec::new());
    ui.press("x j enter");
    assert!(matches!(ui.agree(), Request::Session(_, SessionOp::SumUp(AfterSummary::Close, _))));
    ui.push(talking(json!({"scripted": true})));
    ui.press("x");
    assert!(matches!(ui.agree(), Request::Session(_, SessionOp::Archive(true))));
}

#[test]
fn an_editor_that_is_saved_meanwhile_takes_its_question_along() {
    let mut ui = Cockpit::open((80, 24), "", vec![scene::session(1, "work", json!({}))], Vec::new());
    ui.write(":session summary . --edit");
    ui.press("enter");
    ui.reply(Ok(Reply::Text(Some("Goal".into()))));
    ui.press("x ctrl-s esc");
    ui.shows("Your text is not saved");
    ui.agree();
    assert!(ui.app.overlays.is_empty());
}

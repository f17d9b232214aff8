//! The board with a day's work in three projects.

use super::*;
use crate::model::{ApprovalId, LandOptions, SessionRef};

pub fn session(number: i64, project: &str, name: &str, work: Value, more: Value) -> Update {
    let project = format!("/home/me/{project}");
    let work: Value = scene::merged(json!({"is_measured": true, "onto": "main", "ended_at": start()}), work);
    let base = json!({
        "cwd": "/checkout", "workspace": "/checkout", "sandbox": "workspace", "work": work,
        "isolation": {"project": project, "branch": name},
    });
    scene::session(number, name, scene::merged(base, more))
}

pub fn changed(added: usize, more: Value) -> Value {
    scene::merged(
        json!({"has_changes": true, "size": {"files": 2, "added": added, "removed": added / 4}}),
        more,
    )
}

fn day() -> Vec<Update> {
    let (none, codex) = (json!({}), json!({"agent": "codex", "profile": "codex"}));
    let rounded =
        json!({"unread": true, "check": "passed", "last_words": "Rounded per line; the tests pass."});
    let failing = json!({"unread": true, "check": "failed", "check_failure": "2 of 214 tests fail"});
    let entry = |cost: f64| json!({"team": "g1", "usage": {"input_tokens": 9000, "cached_tokens": 0, "output_tokens": 400, "cost_usd": cost}});
    let mut all = vec![
        session(1, "shop", "login-flake", none.clone(), json!({"state": "waiting"})),
        session(
            2,
            "shop",
            "cart-total",
            changed(120, rounded),
            json!({"ports": [{"inside": 5173, "host": 5174}]}),
        ),
        session(
            3,
            "shop",
            "csv-export",
            changed(88, json!({"overlaps": [{"session": "s2", "file": "src/sum.rs"}]})),
            codex.clone(),
        ),
        session(4, "shop", "tax-round", changed(16, failing), json!({"state": "failed", "reason": "check"})),
        session(5, "shop", "search-speed", none.clone(), json!({"state": "running"})),
        session(6, "billing", "dunning", changed(40, json!({"conflicts": ["mail.py"]})), codex),
        session(
            7,
            "billing",
            "pdf-first",
            changed(300, json!({"check": "passed", "last_words": "It uses a template."})),
            entry(0.42),
        ),
        session(8, "billing", "pdf-second", changed(64, json!({"check": "passed"})), entry(0.17)),
        session(9, "website", "dark-mode", changed(31, none.clone()), none.clone()),
        scene::approval(1, "s1", scene::command("git push origin login-flake")),
        Update::Activity(SessionId(5), Some("cargo bench search".into())),
    ];
    let members = json!([{"role": "first", "session": "s7"}, {"role": "second", "session": "s8"}]);
    let team = json!({
        "id": "g1", "name": "pdf", "template": "race", "goal": "Print invoices as PDF", "cwd": "/home/me/billing", "is_race": true,
        "members": members, "max_hops": 8, "max_turns": 40, "turns": 0, "messages": [],
    });
    all.push(Update::Team(serde_json::from_value(team).unwrap()));
    all.extend((10..19).map(|number| {
        session(number, "shop", &format!("old-{number}"), json!({"landed": "merge"}), none.clone())
    }));
    all
}

pub fn open(size: (u16, u16)) -> Cockpit {
    Cockpit::open(size, "", day(), Vec::new())
}

fn names(ui: &Cockpit) -> Vec<String> {
    let hosts = &ui.app.cx.hosts;
    hosts.outline.sessions().map(|key| hosts.session(key).unwrap().1.name.clone()).collect()
}

#[test]
fn the_board_at_three_sizes() {
    for (width, height) in [(80, 24), (140, 24), (200, 24)] {
        insta::assert_snapshot!(format!("board_{width}"), open((width, height)).screen());
    }
}

#[test]
fn what_needs_the_operator_out_of_sight_is_named_in_the_border() {
    let mut ui = open((80, 11));
    ui.shows("↓ billing ✗1 ◆2  website ◆1");
    ui.press("G");
    ui.shows("↑ shop ▲1 ✗1 ◆2");
}

#[test]
fn finished_work_is_listed_on_request_by_a_filter_and_while_it_is_selected() {
    let mut ui = open((80, 40));
    ui.shows("and 9 landed");
    ui.press("z");
    ui.point_at("old-12", MouseEventKind::Down(crossterm::event::MouseButton::Left));
    ui.now += SignedDuration::from_secs(5);
    ui.press("z");
    ui.now += SignedDuration::from_secs(5);
    ui.pause();
    ui.shows("and 8 landed");
    ui.shows("▌✓ old-12");
    for (filter, count) in
        [("stage:landed", 9), ("project:bill", 3), ("agent:codex project:shop", 1), ("unread", 2)]
    {
        ui.press("/ ctrl-u");
        ui.write(filter);
        ui.press("enter");
        assert_eq!(names(&ui).len(), count, "{filter}");
    }
}

#[test]
fn rows_keep_still_while_the_operator_is_choosing_and_an_idle_board_sets_no_timer() {
    let mut ui = open((80, 24));
    ui.press("j");
    let before = names(&ui);
    ui.push(session(
        5,
        "shop",
        "search-speed",
        json!({"unread": true}),
        json!({"state": "failed", "reason": "api"}),
    ));
    ui.push(session(3, "shop", "csv-export", json!({"landed": "merge"}), json!({})));
    assert_eq!(names(&ui), before);
    ui.shows("API error");
    ui.now += ui.app.next_change().unwrap();
    ui.input(Input::Drawn);
    assert_eq!(names(&ui)[..4], ["login-flake", "tax-round", "search-speed", "cart-total"]);
    ui.shows("and 10 landed");
    assert_eq!(ui.app.next_change(), None);
}

#[test]
fn the_row_below_takes_the_place_of_one_that_is_gone() {
    let mut ui = open((80, 24));
    ui.press("j j");
    ui.push(Update::SessionRemoved(SessionId(2)));
    ui.shows("▌◆ csv-export");
}

#[test]
fn marked_rows_land_together_and_those_that_cannot_stay_marked() {
    let mut ui = open((100, 24));
    ui.press("j j space space W");
    ui.shows("Land 2 sessions");
    ui.shows("csv-export overlaps cart-total in src/sum.rs.");
    ui.press("enter");
    for (reply, id) in [(Ok(Reply::Landings(Vec::new())), "s2"), (Err("csv-export is at work"), "s3")] {
        let (session, options) = super::landing::joined(ui.reply(reply));
        assert_eq!(
            (session.as_str(), options),
            (id, LandOptions { resolve: true, ..LandOptions::default() })
        );
    }
    ui.shows("Queued 1 of 2 sessions");
    ui.shows("csv-export is at work");
    ui.press("esc");
    ui.shows("1 marked");
    ui.press("x");
    assert_eq!(ui.agree(), Request::Session(SessionRef("s3".into()), SessionOp::Archive(true)));
    ui.lacks("marked");
}

#[test]
fn a_race_is_compared_side_by_side_and_one_key_lands_its_winner() {
    let mut ui = open((80, 24));
    ui.push(Update::ApprovalGone(ApprovalId(1)));
    ui.press("/ p d f enter a");
    insta::assert_snapshot!(ui.screen());
    ui.press("l enter esc W");
    ui.shows("Land pdf-second");
    ui.press("enter");
    let (session, options) = super::landing::joined(ui.agree());
    assert!(session == "s8" && options.is_winner);
}

#[test]
fn a_call_to_a_teammate_says_who_is_asked_for_what() {
    let mut ui = Cockpit::busy((140, 40));
    let arguments = json!({"to": "worker-1", "task": "Write the parser"}).to_string();
    ui.happen(json!({"type": "tool_call", "call": "d", "kind": "mcp", "server": "pilothouse", "tool": "delegate", "arguments": arguments}));
    ui.shows("Team  asks worker-1: Write the parser");
}

#[test]
fn no_key_acts_on_a_session_that_the_filter_hides() {
    let mut ui = open((80, 24));
    ui.write("/stage:to_review project:shop");
    ui.press("enter");
    ui.push(session(2, "shop", "cart-total", json!({"landed": "merge"}), json!({})));
    ui.shows("▌◆ csv-export");
    ui.push(session(3, "shop", "csv-export", json!({"landed": "merge"}), json!({})));
    ui.press("x");
    ui.shows("No session is selected");
    ui.press("a esc");
    ui.shows("▌▲ login-flake");
}

#[test]
fn only_one_entry_of_a_race_lands_by_its_mark() {
    let mut ui = open((100, 24));
    ui.press("/ p d f enter * W");
    ui.shows("only its winner lands");
    ui.press("space W enter");
    assert!(super::landing::joined(ui.agree()).1.is_winner);
}

//! Dialogs with a list to pick from.

use super::*;
use crate::{
    model::{ApprovalMode, Offer},
    protocol::{ProfileLook, TeamOp, Trust},
};

fn with_session(more: Value) -> Cockpit {
    Cockpit::open((80, 24), "", vec![scene::session(1, "work", more)], Vec::new())
}

#[test]
fn the_modes_open_on_the_current_one() {
    let mut ui = with_session(json!({"approvals": "normal"}));
    ui.press("O x backspace");
    ui.shows("▌normal      as now");
    ui.press("enter");
    assert_eq!(
        ui.agree(),
        Request::Session(SessionId(1).into(), SessionOp::SetApprovals(ApprovalMode::Normal))
    );
}

#[test]
fn the_themes_open_on_the_current_one() {
    let mut ui = Cockpit::open((80, 24), "theme = 'light'", Vec::new(), Vec::new());
    ui.press("T");
    ui.shows("▌light  as now");
    ui.press("up enter");
    ui.press("T");
    ui.shows("▌dark   as now");
}

#[test]
fn a_refused_choice_leaves_the_list_whole() {
    let mut ui = with_session(json!({"isolation": {"project": "/home/me/shop", "branch": "pilothouse/s1"}}));
    ui.press("W enter");
    let first = ui.reply(Err("the project has changes"));
    ["the project has changes", "merge ", "squash "].iter().for_each(|text| ui.shows(text));
    ui.press("down enter");
    assert_ne!(ui.agree(), first);
}

#[test]
fn picking_is_not_offered_without_a_list() {
    let mut ui = with_session(json!({}));
    ui.press("M");
    ui.reply(Ok(Reply::Offers(Vec::new())));
    ui.press("enter");
    ui.shows("Type something first.");
    assert!(!ui.screen().to_lowercase().contains("pick"));
}

#[test]
fn a_menu_says_when_it_has_more() {
    let mut ui = with_session(json!({}));
    ui.press(": tab ctrl-u");
    ui.shows("↓ more");
    ui.write("budget ");
    ui.shows("remove");
    ui.lacks("↓ more");
}

#[test]
fn an_archived_session_is_picked_from_all_pages_and_then_selected() {
    let mut ui = with_session(json!({}));
    let page = |number, name, archived: bool, next| {
        let Update::Session(one) = scene::session(number, name, json!({"archived": archived})) else {
            panic!()
        };
        Ok(Reply::Sessions(Page { items: vec![(*one).clone()], next }))
    };
    ui.press("A");
    ui.reply(page(1, "work", false, None));
    ui.shows("No session is archived");
    ui.press("A");
    ui.reply(page(2, "old", true, Some(2)));
    assert!(matches!(ui.reply(page(3, "older", true, None)), Request::List { after: 2, .. }));
    ui.press("down enter");
    assert_eq!(ui.agree(), Request::Session(SessionId(3).into(), SessionOp::Archive(false)));
    ui.push(scene::session(3, "older", json!({})));
    ui.shows("▌○ older");
}

#[test]
fn a_team_whose_own_agents_are_missing_can_take_another_and_keeps_its_goal() {
    let mut ui = with_session(json!({}));
    let started = |request| match request {
        Request::Team(TeamOp::Start(request)) => (request.goal, request.players),
        other => panic!("{other:?}"),
    };
    ui.press("N");
    ui.reply(Ok(Reply::Templates(vec![Offer::new("pair", "")])));
    ui.press("enter G o enter");
    ui.reply(Ok(scene::folder(Trust::Trusted)));
    ui.shows("not installed");
    ui.press("enter");
    assert_eq!(started(ui.reply(Err("Codex is missing"))), ("Go".into(), Vec::new()));
    ui.press("down down enter");
    assert_eq!(started(ui.reply(Err("no"))), ("Go".into(), vec![(None, "script".into())]));
    ui.press("esc");
    ui.shows("› Go");
    ui.press("enter");
    ui.reply(Ok(scene::folder(Trust::Trusted)));
    ui.press("enter esc");
    ui.agree();
    ui.lacks("› Go");
}

#[test]
fn what_can_open_in_a_pane_comes_before_agents_that_are_missing() {
    let mut ui = with_session(json!({}));
    ui.app.cx.host_mut().interfaces = vec!["codex".into(), "claude".into()];
    ui.press("5 ctrl-b e down");
    ui.reply(Ok(scene::folder(Trust::Trusted)));
    let screen = ui.screen();
    let places = ["session work", "▌shell work", "profile claude", "profile codex   not installed"]
        .map(|text| screen.find(text).expect(&screen));
    assert!(places.is_sorted(), "{screen}");
}

#[test]
fn profiles_that_cannot_start_come_last() {
    let mut ui = with_session(json!({}));
    ui.press("4");
    let Some(Reply::Profiles(mut list)) = scene::profiles(&ProfileLook::List) else { panic!("no list") };
    list.profiles[0].problem = Some("Claude Code is not installed".into());
    list.profiles[1].implicit = true;
    ui.profiles = Some(list);
    ui.push(Update::ProfilesChanged);
    ui.press("+ a enter");
    ui.shows("╮╭ work ─");
    ui.shows("▌work");
    ui.shows("claude  Claude Code is not installed");
}

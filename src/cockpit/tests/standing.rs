//! Marks on cards, "always", modes, the log, the rules, and calls for attention.

use super::*;
use crate::{
    model::{Alert, AlertKind, ApprovalId, ApprovalMode, Reach},
    protocol::NewRule,
};

fn with_card(size: (u16, u16), command: &str) -> Cockpit {
    let board = vec![
        scene::session(1, "work", json!({"state": "waiting"})),
        scene::approval(2, "s1", scene::command(command)),
    ];
    let mut ui = Cockpit::open(size, "", board, Vec::new());
    ui.press("2");
    ui.pause();
    ui
}

#[test]
fn a_card_marks_each_risky_part_where_it_lands() {
    let ui = with_card(
        (50, 24),
        "echo 修复修复修复修复修复修复修复修复修复修复 && git push origin\nls\ncat a .env",
    );
    insta::assert_snapshot!(ui.screen());
}

#[test]
fn always_shows_the_rule_and_lets_it_and_its_scope_be_changed() {
    let mut ui = with_card((80, 24), "cargo test -p core | tail");
    ui.press("A");
    insta::assert_snapshot!(ui.screen());
    ui.press("backspace");
    ui.write("-p | x");
    ui.press("enter");
    ui.shows("a rule matches one command");
    assert!(ui.requests.is_empty());
    ui.press("backspace backspace backspace * tab tab enter");
    let patterns = vec!["cargo test -p *".parse().unwrap()];
    assert_eq!(ui.agree(), Request::Always { approval: ApprovalId(2), patterns, reach: Reach::Global });
    ui.lacks("from now on");
}

#[test]
fn always_is_not_offered_for_what_no_rule_can_allow() {
    let mut ui = with_card((80, 24), "eval \"$X\"");
    ui.lacks("always");
    ui.press("A");
    ui.shows("No rule can allow this");
}

#[test]
fn the_mode_is_picked_among_those_that_the_session_can_have() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("O");
    ui.lacks("trusting");
    ui.press("down enter");
    assert_eq!(
        ui.agree(),
        Request::Session(SessionId(1).into(), SessionOp::SetApprovals(ApprovalMode::Normal))
    );
}

#[test]
fn the_log_follows_new_decisions_keeps_a_selection_and_fetches_older_ones() {
    let mut ui = Cockpit::busy((80, 24));
    let numbered = |seq| scene::decision(seq, &format!("ls {seq}."), json!({}));
    ui.decisions = (1..=500).rev().map(numbered).collect();
    ui.press("L");
    ui.push(Update::Decision(numbered(501).into()));
    ui.shows("1 of 181+");
    ui.press("j");
    ui.push(Update::Decision(numbered(502).into()));
    ui.shows("3 of 182+");
    ui.press("G G G enter");
    ui.shows("ls 1.");
}

#[test]
fn the_agents_own_rules_are_offered_and_imported_only_when_asked() {
    let mut ui = Cockpit::open((80, 24), "", Vec::new(), Vec::new());
    ui.rules = scene::rules();
    ui.press("2");
    ui.shows("own settings have 1 rule. Press U");
    ui.press("U I");
    assert!(ui.requests.is_empty());
    ui.press("y");
    let offered = NewRule::from(ui.rules.own.offered.remove(0).rule);
    assert_eq!(ui.agree(), Request::Policy(PolicyOp::Add(vec![offered])));
    ui.push(Update::RulesChanged);
    ui.lacks("npm run lint");
    ui.press("x y");
    assert!(
        matches!(ui.agree(), Request::Policy(PolicyOp::Remove { pattern, .. }) if pattern.to_string() == "git push --force *")
    );
}

#[test]
fn news_rings_unless_the_operator_is_looking_at_it() {
    let mut ui = Cockpit::busy((80, 24));
    assert_eq!(ui.title, "▲ 2 requests need you - Pilothouse");
    let alert = |session, kind, text: &str| {
        Update::Alert(Alert {
            pane: None,
            kind,
            session: Some(SessionId(session)),
            name: format!("no{session}"),
            text: text.into(),
        })
    };
    ui.input(Input::Terminal(TerminalEvent::FocusGained));
    ui.push(alert(1, AlertKind::Waiting, "is watched"));
    ui.push(alert(3, AlertKind::Finished, "has finished"));
    ui.push(alert(5, AlertKind::Finished, "has finished"));
    ui.input(Input::Terminal(TerminalEvent::FocusLost));
    ui.push(alert(1, AlertKind::Waiting, "wants to run make"));
    assert_eq!(ui.alerts, ["no3 has finished", "no1 wants to run make"]);

    ui.push(Update::ApprovalGone(ApprovalId(2)));
    assert_eq!(ui.title, "▲ fix-login needs you - Pilothouse");
    ui.push(Update::ApprovalGone(ApprovalId(1)));
    assert_eq!(ui.title, "✓ no5 has finished - Pilothouse");
    ui.press("j");
    assert_eq!(ui.title, "Pilothouse");
}

#[test]
fn the_title_comes_back_after_a_command_had_the_terminal() {
    let mut ui = Cockpit::busy((80, 24));
    ui.title.clear();
    ui.input(Input::Returned(Ok(None)));
    assert_eq!(ui.title, "▲ 2 requests need you - Pilothouse");
}

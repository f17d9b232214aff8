//! The dialog before a landing, and the merge queue and pull requests on the board.

use super::{
    board::{changed, open, session},
    *,
};
use crate::{
    model::{ChangeSum, LandOptions, Landed, Landing, LandingState, MergeMethod, SessionRef},
    protocol::LandingPlan,
};

pub fn plan() -> LandingPlan {
    let files = review::files();
    LandingPlan {
        onto: Some("main".into()),
        message: "Round each line of the sum\n\n- Add a test".into(),
        commits: vec!["9f31c2e Add a test".into(), "41d07ab Round each line of the sum".into()],
        size: ChangeSum::of(&files),
        files,
        check: Some("cargo test".into()),
        offered_check: None,
        hooks: vec!["pre-commit".into()],
        gate_warning: None,
        refusal: None,
        warnings: vec!["Left out, since they may hold secrets: .env".into()],
    }
}

/// The session and the options of a request to land.
#[track_caller]
pub fn joined(request: Request) -> (String, LandOptions) {
    let Request::Land(LandRequest { mut sessions, op: LandOp::Join { options, .. }, .. }) = request else {
        panic!("{request:?}")
    };
    (sessions.remove(0).0, *options)
}

fn op(request: Request) -> LandOp {
    let Request::Land(LandRequest { op, .. }) = request else { panic!("{request:?}") };
    op
}

#[test]
fn the_dialog_shows_what_would_land_and_sends_only_what_was_changed() {
    let mut ui = open((80, 24));
    ui.press("j j W");
    insta::assert_snapshot!(ui.screen());
    ui.press("enter");
    assert_eq!(
        joined(ui.reply(Err("not now"))),
        ("s2".into(), LandOptions { resolve: true, ..LandOptions::default() })
    );
    ui.shows("✗ not now");
    ui.write("squash");
    ui.press("tab");
    ui.write("release");
    ui.press("tab");
    ui.write(", too");
    ui.press("tab tab space enter");
    let message = Some("Round each line of the sum\n\n- Add a test, too".to_owned());
    assert_eq!(
        joined(ui.agree()).1,
        LandOptions {
            how: Landing::Squash,
            onto: Some("release".into()),
            message,
            resolve: true,
            push: true,
            ..LandOptions::default()
        }
    );
}

#[test]
fn a_pull_request_gets_only_the_permissions_that_the_dialog_shows() {
    let mut ui = open((80, 24));
    ui.press("j j W up space down p");
    ui.shows("[x] push the agent's fixes to this branch");
    ui.press("up right right enter");
    let options = joined(ui.agree()).1;
    assert_eq!(
        (options.push, options.push_fixes, options.merge_when_green),
        (false, true, Some(MergeMethod::Squash))
    );
}

#[test]
fn work_whose_check_fails_needs_force() {
    let mut ui = open((80, 24));
    ui.press("j W enter");
    ui.shows("Its own check fails");
    assert!(ui.requests.is_empty());
    ui.press("up space enter");
    assert!(joined(ui.agree()).1.force);
}

#[test]
fn files_that_need_a_word_are_asked_about_only_while_the_operator_still_looks() {
    for (keys, is_asked) in [("j k", true), ("j", false)] {
        let mut ui = open((80, 24));
        ui.press("j j W enter");
        let result = |state| Landed::new(SessionId(2), uuid::Uuid::nil(), state, "It may hold secrets");
        ui.reply(Ok(Reply::Landings(vec![result(LandingState::Queued)])));
        ui.press(keys);
        let last = Landed { withheld: vec![".env".into()], ..result(LandingState::Withheld) };
        ui.push(session(2, "shop", "cart-total", changed(1, json!({"last_landing": last})), json!({})));
        ui.shows("It may hold secrets");
        assert_eq!(ui.screen().contains("land them too"), is_asked);
        if is_asked {
            ui.press("y");
            assert_eq!(joined(ui.agree()).1.allow, [".env"]);
        }
    }
}

#[test]
fn the_board_follows_work_through_the_queue_and_one_key_goes_back_each_step() {
    let mut ui = open((100, 24));
    let entry = |step: Value| json!({"entry": {"id": uuid::Uuid::nil(), "options": {}, "joined_at": start(), "step": step, "fixes": ["t7"], "is_automatic": false, "has_later_work": false}});
    let fix = json!({"landed": "merge", "fix": {"files": ["src/sum.rs"], "before": "a", "after": "b"}});
    let pull_request = |more| json!({"pull_request": scene::merged::<Value>(json!({"number": 412, "comments_sent": 2}), more)});
    ui.press("j j");
    ui.push(session(2, "shop", "cart-total", changed(120, entry(json!("checking"))), json!({})));
    ui.push(session(
        3,
        "shop",
        "csv-export",
        changed(88, entry(json!({"fixing": "the check `cargo test` fails"}))),
        json!({"state": "running"}),
    ));
    ui.push(session(4, "shop", "tax-round", fix.clone(), json!({})));
    ui.push(session(
        6,
        "billing",
        "dunning",
        json!({"landed": "pr"}),
        pull_request(json!({"checks": "failed", "failing": ["lint"]})),
    ));
    ui.push(session(
        9,
        "website",
        "dark-mode",
        json!({"landed": "pr"}),
        pull_request(json!({"checks": "pending"})),
    ));
    insta::assert_snapshot!(ui.screen());
    ui.press("W y");
    assert_eq!(op(ui.agree()), LandOp::Cancel);
    ui.push(session(2, "shop", "cart-total", fix, json!({})));
    ui.press("D");
    ui.shows("its fix, which has landed");
    ui.press("W");
    assert_eq!(ui.agree(), Request::Session(SessionRef("s2".into()), SessionOp::MarkReviewed));
    ui.push(session(2, "shop", "cart-total", json!({"landed": "merge"}), json!({})));
    ui.press("W y");
    assert_eq!(op(ui.agree()), LandOp::Undo);
}

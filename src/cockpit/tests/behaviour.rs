//! What keys do.

use crossterm::event::MouseButton;

use super::*;
use crate::{
    model::{Answer, ApprovalId, Delta, Offer, Stream, TaskId},
    protocol::{CompletionKind, Movement, Submission, Submitted, Target, TaskOp, Topic, Trust},
};

const SIZE: (u16, u16) = (100, 40);

fn submission(request: Request) -> Submission {
    let Request::Submit(submission) = request else { panic!("{request:?} is no submission") };
    submission
}

fn offers(names: &[&str]) -> Result<Reply, &'static str> {
    Ok(Reply::Offers(names.iter().map(|name| Offer::new(*name, "")).collect()))
}

/// One idle session whose transcript has this many messages.
fn long_transcript(messages: usize) -> Cockpit {
    let events = (1..=messages).map(|seq| scene::event(seq, message(&format!("line {seq}.")))).collect();
    Cockpit::open((80, 24), "", vec![scene::session(1, "long", json!({}))], events)
}

#[test]
fn a_card_takes_one_key_once_it_has_had_the_focus_for_a_moment() {
    let mut ui = Cockpit::busy(SIZE);
    ui.pause();
    ui.write("y d ay");
    ui.pause();
    ui.write("oy");
    ui.pause();
    ui.paste("y");
    assert!(ui.requests.is_empty(), "typing ahead and pasting answer nothing");

    ui.press("y y");
    assert_eq!(ui.agree(), Request::Answer(ApprovalId(1), Answer::Allow));
    assert!(ui.requests.is_empty(), "a double press answers once");
}

#[test]
fn a_card_that_takes_anothers_place_is_not_answered_in_its_stead() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("2");
    ui.pause();
    ui.push(Update::ApprovalGone(ApprovalId(1)));
    ui.press("y");
    assert!(ui.requests.is_empty());
    ui.pause();
    ui.press("d");
    assert_eq!(ui.agree(), Request::Answer(ApprovalId(2), Answer::Deny { message: None }));
}

#[test]
fn an_approval_never_takes_the_focus_or_the_selection() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("G i");
    ui.write("ma");
    ui.push(scene::session(5, "重构会话", json!({"state": "waiting", "active_at": ui.now})));
    ui.push(scene::approval(3, "s5", scene::command("rm -rf /")));
    ui.pause();
    ui.write("y");
    ui.shows("┃ may");
    ui.press("esc");
    ui.shows("▌▲ 重构会话");
    assert!(ui.requests.is_empty());
}

#[test]
fn a_card_shows_hidden_characters_and_says_when_there_is_more() {
    let mut ui = Cockpit::busy((80, 24));

    ui.push(Update::ApprovalGone(ApprovalId(1)));
    let padded = format!("ls \u{202e}fdp.sh\r\x1b[2K{}rm -rf ~", "\n".repeat(30));
    ui.push(scene::approval(3, "s1", scene::command(&padded)));
    ui.press("a");
    ui.shows("$ ls <U+202E>fdp.sh␍␛[2K");
    ui.shows("↓ 19 more lines");
    ui.press("G");
    ui.shows("$ rm -rf ~");
    ui.press("2");
    ui.shows("$ rm -rf ~");
}

#[test]
fn a_denial_can_carry_a_message_and_returns_to_the_session() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("a");
    ui.pause();
    ui.write("mstash first");
    ui.press("enter");
    assert_eq!(
        ui.agree(),
        Request::Answer(ApprovalId(1), Answer::Deny { message: Some("stash first".into()) })
    );
    ui.happen(
        json!({"type": "approval_resolved", "decider": {"by": "operator"}, "approval": "a1", "resolution": "denied", "text": "stash first"}),
    );
    ui.happen(json!({"type": "tool_result", "call": "reset", "status": "denied", "output": ""}));
    ui.push(Update::ApprovalGone(ApprovalId(1)));
    ui.shows("You said: stash first");
    ui.shows("┏ Sessions");
}

#[test]
fn questions_are_answered_by_picking_or_by_typing() {
    let mut ui = Cockpit::busy(SIZE);
    let options = json!([{"label": "Red"}, {"label": "Blue"}]);
    ui.push(scene::approval(3, "s2", json!({"questions": [{"question": "Walls?", "options": options}, {"question": "Door?", "options": options}]})));
    ui.press("2 G");
    ui.pause();
    ui.press("enter down enter");
    ui.shows("Question 2 of 2");
    ui.write("Re");
    ui.press("enter");
    assert_eq!(ui.agree(), Request::Answer(ApprovalId(3), Answer::Replies(vec!["Blue".into(), "Re".into()])));
}

#[test]
fn following_lets_go_on_scrolling_and_takes_up_again_at_the_end() {
    let mut ui = long_transcript(30);
    ui.happen(message("newer"));
    ui.shows("newer");
    ui.press("pageup");
    let held = ui.screen();
    ui.shows("more below");
    ui.happen(message("newest"));
    ui.push(Update::Delta(SessionId(1), Delta { stream: Stream::Message, text: "still typ".into() }));
    assert_eq!(ui.screen(), held);

    ui.press("pagedown pagedown");
    ui.push(Update::Delta(SessionId(1), Delta { stream: Stream::Message, text: "ing".into() }));
    ui.shows("still typing");
    ui.happen(message("still typing, done"));
    assert_eq!(ui.screen().matches("still typing").count(), 1);
}

#[test]
fn scrolling_up_fetches_older_pages_and_skips_no_line() {
    let mut ui = long_transcript(200);
    ui.press("enter");
    for seq in (1..200).rev() {
        ui.press("k");
        ui.shows(&format!("▌  line {seq}."));
    }
}

#[test]
fn an_entry_taller_than_the_screen_is_read_through_line_by_line() {
    let mut ui = long_transcript(1);
    ui.happen(message(&(1..=60).map(|number| format!("row {number};\n")).collect::<String>()));
    ui.happen(message("after"));
    ui.press("enter g");
    let mut seen = String::new();
    for _ in 0..20 {
        ui.press("j");
        seen += &ui.screen();
    }
    assert!((1..=60).all(|number| seen.contains(&format!("row {number};"))));
    ui.shows("▌  after");
}

#[test]
fn calls_fold_and_unfold_and_can_be_copied_and_seen_raw() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("enter k enter");
    ui.lacks("let ttl");
    ui.press("enter");
    ui.shows("41 + let ttl");

    ui.press("k c k k space");
    assert_eq!(ui.copied, ["cargo test login\ntest login ... FAILED"]);
    ui.shows("THE FILE'S TEXT");
    ui.press("v");
    ui.shows("\"parent\": \"sub\"");
    ui.press("esc k space space");
    ui.lacks("Read  src/auth.rs");

    ui.press("z");
    ui.shows("THE FILE'S TEXT");
    ui.press("z");
    ui.lacks("FAILED");
    ui.shows("The token expires");
}

#[test]
fn each_session_keeps_its_draft_and_a_refused_message_comes_back() {
    let mut ui = Cockpit::busy(SIZE);
    ui.write("ifirst");
    ui.press("esc j i");
    ui.paste("one\r\ntwo");
    ui.press("enter");
    ui.write("more");
    let sent = submission(ui.reply(Err("the disk is full")));
    assert_eq!((sent.target, sent.text.as_deref()), (Target::Send(SessionId(2).into()), Some("one\ntwo")));
    ui.shows("the disk is full");

    ui.press("esc k");
    ui.shows("│ first");
    assert_eq!(ui.drafts, [("s1".into(), "first".into()), ("s2".into(), "one\ntwo\nmore".into())]);
}

#[test]
fn a_long_paste_is_sent_whole_or_deleted_whole() {
    let (mut ui, paste) = (Cockpit::busy(SIZE), "line\n".repeat(5000));
    ui.write("isee ");
    ui.paste(&paste);
    ui.press("left left x enter");
    assert!(submission(ui.agree()).text == Some(format!("see {paste}")));
    ui.write("kept ");
    ui.paste(&paste);
    ui.press("backspace enter");
    assert_eq!(submission(ui.agree()).text.as_deref(), Some("kept "));
}

#[test]
fn history_is_browsed_without_losing_the_draft() {
    let mut ui = Cockpit::busy(SIZE);
    ui.write("isteer it");
    ui.press("ctrl-s");
    assert_eq!(submission(ui.agree()).target, Target::Steer(SessionId(1).into()));
    ui.write("draft");
    for (keys, text) in [("up", "steer it"), ("up up", "Fix the flaky login test"), ("down down", "draft")] {
        ui.press(keys);
        ui.shows(&format!("┃ {text}"));
    }
}

#[test]
fn commands_files_and_images_are_completed_through_the_daemon() {
    let mut ui = Cockpit::busy(SIZE);
    let asked = |request| {
        if let Request::Complete(asked) = request { (asked.kind, asked.query) } else { panic!("{request:?}") }
    };
    ui.write("i/rev");
    assert_eq!(ui.requests.len(), 1, "one question at a time");
    ui.reply(offers(&["stale"]));
    ui.lacks("stale");
    assert_eq!(
        asked(ui.reply(offers(&["revert", "review"]))),
        (CompletionKind::Command("claude".into()), "rev".into())
    );
    ui.press("down enter @");
    assert_eq!(asked(ui.reply(offers(&["my notes.md"]))), (CompletionKind::File, String::new()));
    ui.press("tab ctrl-o");
    ui.reply(offers(&["shot.png"]));
    ui.press("tab");
    ui.reply(offers(&[]));
    ui.press("enter");
    ui.shows("[image shot.png]");
    ui.press("enter");
    let sent = submission(ui.agree());
    assert_eq!(
        (sent.text.as_deref(), sent.images),
        (Some("/review @\"my notes.md\" "), vec![std::path::PathBuf::from("/home/me/shop/shot.png").into()])
    );
}

#[test]
fn the_form_completes_its_folder_asks_about_trust_and_selects_the_new_session() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("n left");
    ui.reply(Ok(scene::folder(Trust::Unasked)));
    ui.write("Tidy up");
    ui.press("enter");
    ui.reply(Ok(scene::folder(Trust::Unasked)));
    ui.shows("Install Codex first.");

    ui.press("up right down tab /");
    ui.reply(offers(&["~/shop/api/", "~/shop/web/"]));
    ui.press("down down tab");
    ui.reply(offers(&[]));
    ui.press("up up up up");
    ui.reply(Ok(scene::folder(Trust::Unasked)));
    ui.press("space enter");
    ui.reply(Ok(scene::folder(Trust::Unasked)));
    ui.press("n");
    let done = Submitted {
        session: SessionId(6),
        name: "tidy-up".into(),
        task: Some(TaskId(9)),
        since: Seq(0),
        warnings: Vec::new(),
    };
    let Target::New(request) = submission(ui.reply(Ok(Reply::Submitted(done)))).target else {
        panic!("not new")
    };
    assert_eq!(
        (request.profile.as_deref(), request.cwd, request.trust, request.plan_mode),
        (Some("claude"), "/home/me/shop/web".into(), Some(false), true)
    );

    ui.push(scene::session(6, "tidy-up", json!({})));
    ui.shows("▌○ tidy-up");
}

#[test]
fn the_queue_is_worked_by_keys() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("3 j j J x e");
    assert_eq!(
        [ui.agree(), ui.agree()],
        [TaskOp::Move(Movement::Down), TaskOp::Cancel].map(|op| Request::Task(TaskId(4), op))
    );
    let Update::Task(whole) = scene::task(4, "s1", "queued", "The whole prompt") else { panic!("no task") };
    ui.reply(Ok(Reply::Task(whole)));
    ui.press("! enter");
    assert_eq!(
        ui.reply(Err("it has started")),
        Request::Task(TaskId(4), TaskOp::Edit("The whole prompt!".into()))
    );
    ui.shows("✗ it has started");
    ui.shows("The whole prompt!");
    ui.press("esc G R");
    assert!(matches!(ui.agree(), Request::Task(TaskId(3), TaskOp::Retry(_))));
}

#[test]
fn an_edit_that_comes_too_late_can_be_sent_instead() {
    let mut ui = Cockpit::busy(SIZE);
    ui.press("3 j j e");
    let Update::Task(whole) = scene::task(4, "s1", "queued", "Edited") else { panic!("no task") };
    ui.reply(Ok(Reply::Task(whole)));
    ui.push(scene::task(4, "s1", "running", "Edited"));
    ui.press("enter");
    ui.shows("has left the queue");
    ui.press("enter");
    assert_eq!(submission(ui.agree()).target, Target::Send(SessionId(1).into()));
}

#[test]
fn typing_goes_on_harmlessly_when_the_session_is_removed_meanwhile() {
    let mut ui = Cockpit::busy(SIZE);
    ui.write("iplea");
    ui.push(Update::SessionRemoved(SessionId(1)));
    ui.write("se fix");
    ui.press("enter");
    assert!(ui.requests.is_empty());
    assert_eq!(ui.copied, ["please fix"]);
}

#[test]
fn another_cockpits_draft_arrives_unless_something_was_typed_here() {
    let mut ui = Cockpit::busy(SIZE);
    ui.push(Update::Draft(SessionId(1), "from there".into()));
    ui.write("i and here");
    ui.push(Update::Draft(SessionId(1), "changed".into()));
    ui.shows("┃ from there and here");
}

#[test]
fn the_line_takes_shared_commands_and_those_of_keys() {
    let mut ui = Cockpit::busy(SIZE);
    ui.write(":session model . haiku");
    ui.press("enter");
    assert_eq!(ui.agree(), Request::Session(SessionId(1).into(), SessionOp::SetModel(Some("haiku".into()))));
    ui.write(":stop bil");
    ui.press("tab enter");
    assert_eq!(ui.agree(), Request::Session("billing".to_owned().into(), SessionOp::Stop));
    ui.write(":plan_mode");
    ui.press("enter");
    assert_eq!(ui.agree(), Request::Session(SessionId(1).into(), SessionOp::SetPlanMode(true)));
    for line in [":send . it's ls -la", ":run --plan --agent codex it's ls -la"] {
        ui.write(line);
        ui.press("enter");
        assert_eq!(submission(ui.agree()).text.as_deref(), Some("it's ls -la"));
    }
    ui.write(":task fly");
    ui.press("enter");
    ui.shows("unrecognized subcommand 'fly'");
}

#[test]
fn rebound_keys_act_and_show_in_hints_and_help() {
    let mut ui = Cockpit::open(SIZE, "[keys]\nstop = \"ctrl-x\"", scene::board(), scene::events());
    ui.shows("ctrl-x stop");
    ui.press("s ctrl-x ?");
    assert_eq!((ui.agree(), ui.requests.len()), (Request::Session(SessionId(1).into(), SessionOp::Stop), 0));
    ui.shows("ctrl-x             Stop the session");
}

#[test]
fn the_filter_narrows_the_list_until_it_is_cleared() {
    let mut ui = Cockpit::busy(SIZE);
    ui.write("/CODEX");
    ui.press("enter");
    ui.shows("▌▲ migrate-db");
    ui.lacks("api-docs");
    ui.press("esc");
    ui.shows("api-docs");
}

#[test]
fn the_mouse_selects_and_scrolls_but_answers_nothing() {
    let (mut ui, click) = (Cockpit::busy(SIZE), MouseEventKind::Down(MouseButton::Left));
    for text in ["to answer this", "y allow", "2 Approvals", "db/004.sql"] {
        ui.point_at(text, click);
        ui.pause();
    }
    ui.shows("migrate-db wants to edit");
    assert!(ui.requests.is_empty());

    let mut ui = long_transcript(30);
    ui.point_at("line 30", MouseEventKind::ScrollUp);
    ui.lacks("line 30");
}

#[test]
fn a_cockpit_that_fell_behind_catches_up_in_place() {
    let mut ui = Cockpit::busy(SIZE);
    ui.board.retain(|update| !matches!(update, Update::Approval(_)));
    ui.events.push(scene::event(16, message("missed")));
    for topic in [Topic::Board, Topic::Events] {
        ui.input(Input::Connection(HERE, ConnectionEvent::Frame(Frame::Lagged(topic))));
    }
    ui.lacks("wants to run");
    assert_eq!(["missed", "The token expires"].map(|text| ui.screen().matches(text).count()), [1, 1]);
}

#[test]
fn nothing_wakes_a_cockpit_whose_sessions_wait_or_rest() {
    let mut ui = Cockpit::busy(SIZE);
    assert!(ui.app.next_change().is_some(), "a running session's timer counts");
    ui.push(scene::session(3, "api-docs", json!({})));
    ui.press("a");
    ui.pause();
    assert_eq!(ui.app.next_change(), None);
}

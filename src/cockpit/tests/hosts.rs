//! Several hosts, whose ids are the same and mean other things.

use crossterm::event::{MouseButton, MouseEventKind};
use serde_json::json;

use super::{Cockpit, ConnectionEvent, Frame, HERE, HostId, Input, Recovery, arrival, connected, scene};
use crate::{
    model::{Answer, ApprovalId, Offer, Seq, SessionId},
    protocol::{Reply, Request, SessionOp, Submission, Target, Transcript, Trust, Update},
};

const BOX: HostId = HostId(1);

fn far_board() -> Vec<Update> {
    vec![
        scene::session(1, "deploy", json!({"state": "waiting"})),
        scene::session(2, "train", json!({"state": "running"})),
        scene::approval(1, "s1", scene::command("rm -rf build")),
        scene::task(1, "s2", "queued", "Plot the loss"),
    ]
}

impl Cockpit {
    fn with_box(size: (u16, u16)) -> Self {
        let mut ui = Self::busy(size);
        crate::cockpit::updates::set_hosts(&mut ui.app.cx, vec![(HERE, "local".into()), (BOX, "box".into())]);
        ui.input(connected(BOX));
        ui.load_box(far_board(), Reply::Watching);
        ui
    }

    fn hear_box(&mut self, frame: Frame) {
        self.input(Input::Connection(BOX, ConnectionEvent::Frame(frame)));
    }

    fn load_box(&mut self, board: Vec<Update>, reply: Reply) {
        board.into_iter().for_each(|update| self.hear_box(Frame::Push(update)));
        self.answer_box(|request| *request == Request::WatchBoard, Ok(reply));
    }

    #[track_caller]
    fn answer_box(&mut self, is_it: impl Fn(&Request) -> bool, result: Result<Reply, &str>) {
        let place = self.abroad.iter().rposition(|(_, asked)| is_it(&asked.request)).expect("it was asked");
        let id = self.abroad.remove(place).1.id;
        self.hear_box(Frame::Reply { id, result: result.map_err(Into::into) });
    }

    fn changes_abroad(&self) -> Vec<&Request> {
        self.abroad
            .iter()
            .map(|(_, asked)| &asked.request)
            .filter(|request| request.changes_state())
            .collect()
    }

    fn lose_box(&mut self) {
        self.input(Input::Connection(
            BOX,
            ConnectionEvent::Offline("the link to box was cut".into(), Recovery::Automatic),
        ));
    }
}

#[test]
fn sessions_approvals_and_queues_of_all_hosts_are_in_one_list() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k");
    insta::assert_snapshot!("hosts_80x24", ui.screen());
    assert_eq!(ui.title, "▲ 3 requests need you - Pilothouse");
    ui.press("2");
    ui.shows("▲ box:deploy");
    ui.press("3");
    ui.shows("box:train");
    ui.write("/box:");
    ui.shows("box:train");
    ui.lacks("migrate-db");
}

#[test]
fn an_answer_goes_to_the_host_of_its_card_and_each_card_is_armed_anew() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("2 j");
    ui.shows("wants to edit");
    ui.press("j");
    ui.pause();
    ui.press("g y");
    ui.shows("$ git reset --hard");
    assert!(ui.requests.is_empty() && ui.changes_abroad().is_empty());
    ui.press("G");
    ui.shows("$ rm -rf build");
    ui.pause();
    ui.press("y");
    assert!(ui.requests.is_empty());
    assert_eq!(ui.changes_abroad(), [&Request::Answer(ApprovalId(1), Answer::Allow)]);
}

#[test]
fn an_open_dialog_keeps_its_host_when_its_card_goes() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("2 G");
    ui.pause();
    ui.press("m");
    ui.hear_box(Frame::Push(Update::ApprovalGone(ApprovalId(1))));
    ui.press("n o enter");
    assert!(ui.requests.is_empty() && ui.changes_abroad().len() == 1);
}

#[test]
fn a_dialog_does_not_outlive_the_database_that_its_id_is_from() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("2 G");
    ui.pause();
    ui.press("m");
    ui.lose_box();
    ui.input(Input::Connection(BOX, ConnectionEvent::Connected(arrival("second"))));
    ui.load_box(far_board(), Reply::Watching);
    ui.lacks("tell the agent why");
}

#[test]
fn a_stale_card_takes_no_answer_and_a_missed_approval_rings() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("2 G");
    ui.pause();
    ui.lose_box();
    ui.pause();
    ui.press("y");
    assert!(ui.changes_abroad().is_empty());
    ui.shows("? box:deploy");

    ui.input(connected(BOX));
    ui.load_box(
        [far_board(), vec![scene::approval(2, "s2", scene::command("make"))]].concat(),
        Reply::Watching,
    );
    assert_eq!(ui.alerts, ["box:train wants to run make"]);
    ui.lacks("stale");
}

#[test]
fn a_session_that_comes_late_in_a_long_board_keeps_its_selection_and_its_draft() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.write("/train");
    ui.press("enter esc i h i");
    ui.lose_box();
    ui.input(connected(BOX));
    let mut first = far_board();
    let late = first.remove(1);
    ui.load_box(first[1..2].to_vec(), Reply::Begun);
    ui.shows("box:train ·");
    ui.hear_box(Frame::Push(late));
    ui.hear_box(Frame::Push(Update::CaughtUp));
    ui.lacks("deploy");
    assert_eq!((ui.app.cx.composer().field.text().as_str(), ui.app.overlays.len()), ("hi", 0));
}

#[test]
fn a_message_that_a_host_refuses_later_goes_back_into_its_own_composer() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k i h i enter esc g");
    let is_prompt =
        |request: &Request| matches!(request, Request::Submit(Submission { target: Target::Send(_), .. }));
    ui.answer_box(is_prompt, Err("the disk is full"));
    ui.shows("box: the disk is full");
    assert!(ui.app.cx.composer().field.is_empty());
    ui.lose_box();
    ui.press("q");
    ui.shows("has not all reached box");
    ui.press("G k");
    assert_eq!(ui.app.cx.composer().field.text(), "hi");
}

#[test]
fn an_id_with_a_host_on_the_command_line_goes_there() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.write(":approve box:a1");
    ui.press("enter");
    assert!(ui.requests.is_empty());
    assert_eq!(ui.changes_abroad(), [&Request::Answer(ApprovalId(1), Answer::Allow)]);
    ui.answer_box(|request| request.changes_state(), Ok(Reply::Done("Allowed a1".into())));
    assert_eq!(ui.app.cx.hosts.current, HERE);
}

#[test]
fn a_line_that_is_corrected_to_name_no_host_goes_to_the_one_that_it_was_opened_on() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.write(":approve box:a9");
    ui.press("enter");
    ui.answer_box(|request| request.changes_state(), Err("there is no approval a9"));
    ui.press("backspace backspace backspace backspace backspace backspace a 1 enter");
    assert!(ui.changes_abroad().is_empty());
    assert_eq!(ui.requests[0].request, Request::Answer(ApprovalId(1), Answer::Allow));
}

#[test]
fn quitting_warns_of_a_prompt_that_is_still_on_its_way() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k i h i enter esc q");
    ui.shows("has not all reached box");
}

#[test]
fn what_was_written_outlives_the_database_of_its_host() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k i h i");
    ui.lose_box();
    ui.input(Input::Connection(BOX, ConnectionEvent::Connected(arrival("second"))));
    ui.shows("Not sent to box");
    ui.press("enter");
    assert_eq!(ui.copied, ["hi"]);
}

#[test]
fn a_link_can_be_connected_again_from_a_dialog_without_losing_its_text() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("2 G");
    ui.pause();
    ui.press("m");
    ui.write("use the cache");
    ui.lose_box();
    ui.press("ctrl-l");
    assert_eq!(ui.abroad.last().unwrap().1.request, Request::WatchBoard);
    ui.shows("use the cache");
}

#[test]
fn a_draft_that_was_written_offline_is_joined_to_one_that_was_never_seen() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.lose_box();
    ui.press("G k i h i esc");
    let is_draft = |request: &Request| matches!(request, Request::Session(_, SessionOp::SaveDraft(_)));
    ui.answer_box(is_draft, Err("Not sent"));
    ui.input(connected(BOX));
    assert!(!ui.abroad.iter().any(|(_, asked)| is_draft(&asked.request)));
    ui.hear_box(Frame::Push(Update::Draft(SessionId(1), "older".into())));
    assert_eq!(ui.app.cx.composer().field.text(), "older\nhi");
}

#[test]
fn nothing_panics_at_any_size_with_a_link_down() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k");
    ui.lose_box();
    for keys in ["1", "2", "3", "5", "n up"] {
        ui.press(keys);
        for (width, height) in [(1, 1), (3, 2), (9, 4), (20, 8), (40, 3), (40, 20)] {
            ui.resize(width, height);
        }
    }
    ui.shows("Host");
}

#[test]
fn a_late_reply_of_the_host_that_was_left_opens_nothing() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k N g");
    let templates = Ok(Reply::Templates(vec![Offer::new("pair", "")]));
    ui.answer_box(|request| matches!(request, Request::Team(_)), templates);
    assert!(ui.app.overlays.is_empty() && ui.app.cx.hosts.current == HERE);
}

#[test]
fn a_line_for_another_host_comes_back_from_a_review_too() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.write("D:approve box:a1");
    ui.press("enter");
    ui.answer_box(|request| request.changes_state(), Ok(Reply::done("Allowed a1")));
    assert_eq!(ui.app.cx.hosts.current, HERE);
}

#[test]
fn a_form_keeps_its_agent_when_its_host_comes_back_and_names_its_folder_again() {
    let mut ui = Cockpit::with_box((80, 24));
    let folder = || Frame::Push(Update::Folder("/srv/shop".into()));
    ui.hear_box(folder());
    ui.press("G k n");
    ui.answer_box(|request| matches!(request, Request::Inspect { .. }), Ok(scene::folder(Trust::Trusted)));
    ui.press("right");
    ui.input(connected(BOX));
    ui.hear_box(folder());
    ui.shows("◉ Script");
}

#[test]
fn a_hit_whose_transcript_comes_late_leaves_another_composer_alone() {
    let mut ui = Cockpit::with_box((80, 24));
    ui.press("G k f x");
    ui.answer_box(|request| matches!(request, Request::Past(_)), Ok(super::history::found(1, "x")));
    ui.press("enter");
    ui.point_at("box:train", MouseEventKind::Down(MouseButton::Left));
    ui.press("i h");
    let (events, unfinished) = (ui.page(SessionId(1), Seq(1)), Default::default());
    let late =
        Reply::Transcript(Transcript { session: SessionId(1), events, unfinished, draft: String::new() });
    ui.answer_box(|request| matches!(request, Request::WatchEvents(_)), Ok(late));
    ui.press("i");
    assert_eq!(ui.app.cx.composer().field.text(), "hi");
}

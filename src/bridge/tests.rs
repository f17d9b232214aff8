//! What the outbox sends, and in which order, while the link has no room.

use serde_json::json;
use strum::VariantArray;

use super::outbox::Outbox;
use crate::{
    model::{Event, Look, PaneId, Run, Screen, ScreenStatus, Seq, SessionId},
    protocol::{Envelope, Frame, Lane, Listing, Page, Reply, Request, Topic, Update},
};

const CAPACITY: usize = 4096;
const TIME: &str = "2030-01-01T09:00:00Z";

fn session(number: i64, name: &str) -> Update {
    let usage = json!({"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0});
    let session = json!({
        "id": format!("s{number}"), "name": name, "agent": "", "profile": "", "scripted": false, "cwd": "/", "workspace": "/",
        "state": "idle", "plan_mode": false, "approvals": "careful", "rules": [], "sandbox": "off", "archived": false,
        "created_at": TIME, "active_at": TIME, "usage": usage,
    });
    Update::Session(serde_json::from_value(session).unwrap())
}

fn task(session: i64) -> Update {
    let task = json!({
        "id": "t1", "session": format!("s{session}"), "state": "queued", "prompt": "", "position": 1, "images": [],
        "delivered": false, "steer": false, "created_at": TIME,
    });
    Update::Task(serde_json::from_value(task).unwrap())
}

fn event(seq: i64) -> Event {
    let event = json!({"seq": seq, "at": TIME, "session": "s1", "by": "agent", "type": "message", "text": "x".repeat(1000)});
    serde_json::from_value(event).unwrap()
}

fn push(outbox: &mut Outbox, updates: impl IntoIterator<Item = Update>) {
    updates.into_iter().for_each(|update| outbox.put(Frame::Push(update), CAPACITY).unwrap());
}

fn exchange(outbox: &mut Outbox, request: Request, pushes: impl IntoIterator<Item = Update>, reply: Reply) {
    outbox.expect(&Envelope { id: 1, key: None, request });
    push(outbox, pushes);
    outbox.put(Frame::Reply { id: 1, result: Ok(reply) }, CAPACITY).unwrap();
}

fn sent(outbox: &mut Outbox, has_room: bool) -> Vec<Frame> {
    let mut bytes = Vec::new();
    for &lane in Lane::VARIANTS {
        let more =
            std::iter::from_fn(|| Some(outbox.take(lane, has_room).unwrap()).filter(|more| !more.is_empty()));
        bytes.extend(more.flatten());
    }
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

fn updates(frames: Vec<Frame>) -> Vec<Update> {
    frames
        .into_iter()
        .filter_map(|frame| if let Frame::Push(update) = frame { Some(update) } else { None })
        .collect()
}

#[test]
fn news_passes_the_rest_of_a_large_board_and_is_not_undone_by_it() {
    let mut outbox = Outbox::default();
    exchange(&mut outbox, Request::WatchBoard, (1..=24).map(|number| session(number, "old")), Reply::Begun);
    push(&mut outbox, (25..=1000).map(|number| session(number, "old")).chain([Update::CaughtUp]));
    let first = sent(&mut outbox, false);
    assert!(first.len() == 25 && matches!(first[24], Frame::Reply { result: Ok(Reply::Begun), .. }));

    let news = [session(700, "new"), Update::SessionRemoved(SessionId(800)), task(900)];
    push(&mut outbox, news.clone());
    let [renamed, removed, task] = news;
    assert_eq!(updates(sent(&mut outbox, false)), [renamed, removed, session(900, "old"), task]);
    let rest =
        (25..=1000).filter(|number| ![700, 800, 900].contains(number)).map(|number| session(number, "old"));
    assert_eq!(updates(sent(&mut outbox, true)), Vec::from_iter(rest.chain([Update::CaughtUp])));
}

#[test]
fn screens_that_could_not_leave_go_as_one_change() {
    let screen = |rows: &[&str]| Screen {
        rows: rows.iter().map(|text| vec![Run(0, text.to_string(), Look::default())]).collect(),
        status: ScreenStatus { rows: rows.len() as u16, ..ScreenStatus::default() },
        ..Screen::default()
    };
    let all =
        [screen(&[]), screen(&["a", "b", "c"]), screen(&["a", "B", "c", "d"]), screen(&["A", "B", "c"])];
    let mut outbox = Outbox::default();
    push(
        &mut outbox,
        all.windows(2).map(|pair| Update::Screen(pair[1].since(&pair[0], PaneId(1), false).unwrap())),
    );
    assert!(sent(&mut outbox, false).is_empty());

    let (mut shown, changes) = (Screen::default(), updates(sent(&mut outbox, true)));
    let [Update::Screen(change)] = &changes[..] else { unreachable!("{changes:?}") };
    shown.apply(change.clone());
    assert_eq!(shown, all[3]);
}

#[test]
fn events_that_pile_up_are_dropped_until_the_client_watches_again() {
    let mut outbox = Outbox::default();
    let events = |range: std::ops::Range<i64>| range.map(|seq| Update::Event(event(seq).into()));
    push(&mut outbox, events(0..500));
    assert!(matches!(sent(&mut outbox, true)[..], [Frame::Lagged(Topic::Events)]));
    exchange(&mut outbox, Request::WatchEvents(None), events(500..501), Reply::Watching);
    push(&mut outbox, events(501..503));
    assert_eq!(updates(sent(&mut outbox, true)), Vec::from_iter(events(501..503)));
}

#[test]
fn a_page_is_cut_to_the_link_and_says_where_the_rest_begins() {
    let cut = |request| {
        let mut outbox = Outbox::default();
        exchange(
            &mut outbox,
            request,
            [],
            Reply::Events(Page { items: (1..=100).map(event).collect(), next: None }),
        );
        let Some(Frame::Reply { result: Ok(Reply::Events(page)), .. }) = sent(&mut outbox, false).pop()
        else {
            unreachable!()
        };
        (page.items[0].seq.0, page.items.last().unwrap().seq.0, page.next)
    };
    assert_eq!(cut(Request::List { listing: Listing::Events(None), after: 0 }), (1, 15, Some(15)));
    assert_eq!(cut(Request::History { session: SessionId(1), before: Seq(101) }), (86, 100, Some(86)));
}

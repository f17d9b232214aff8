//! The Panes view.

use crossterm::event::MouseButton;

use super::*;
use crate::{
    cockpit::context::View,
    model::{
        Arrangement, Content, Cursor, Desktop, Look, PaneId, Preset, Run, ScreenChange, ScreenStatus, Side,
        TeamId, TerminalInput, text,
    },
    protocol::{Arranged, PaneOp},
};

/// A team's window, and after it a window with a shell.
fn desktop(size: (u16, u16)) -> (Cockpit, Desktop) {
    let (mut ui, mut desktop) = (Cockpit::busy(size), Desktop::default());
    let members = [1, 2].map(|id| (Content::Session { session: SessionId(id) }, "/".into()));
    desktop.open_window(
        "pair".into(),
        members.into(),
        Preset::Columns,
        (Content::Team { team: TeamId(1) }, "/".into()),
    );
    desktop.open(Content::Command { command: Vec::new() }, "/".into(), None);
    let team = json!({
        "id": "g1", "name": "pair", "template": "pair", "goal": "Fix the login", "cwd": "/", "max_hops": 12, "max_turns": 40, "turns": 1,
        "members": [{"role": "builder", "session": "s1"}, {"role": "reviewer", "session": "s2"}],
        "messages": [{"at": start(), "from": "builder", "to": "reviewer", "kind": "task", "task": "t2", "text": "Review it"}],
    });
    ui.push(Update::Team(serde_json::from_value(team).unwrap()));
    ui.push(Update::Desktop(Box::new(desktop.clone())));
    ui.press("5");
    (ui, desktop)
}

fn arranged(ui: &mut Cockpit, desktop: &mut Desktop) {
    match ui.requests[0].request.clone() {
        Request::Pane(PaneOp::Arrange(pane, change)) => desktop.arrange(pane, &change).unwrap(),
        _ => {
            let pane = desktop.open(Content::Command { command: Vec::new() }, "/".into(), Some(Side::Right));
            desktop.arrange(pane, &Arrangement::Focus).unwrap();
        }
    }
    ui.reply(Ok(Reply::Arranged(Box::new(Arranged {
        desktop: desktop.clone(),
        pane: None,
        message: String::new(),
    }))));
}

fn typed(ui: &mut Cockpit) -> Vec<(PaneId, TerminalInput)> {
    let input = |sent: Envelope| match sent.request {
        Request::Terminal(TerminalOp::Input(panes, mut inputs)) => (panes[0], inputs.remove(0)),
        other => panic!("{other:?}"),
    };
    ui.requests.drain(..).map(input).collect()
}

#[test]
fn a_teams_window_at_two_sizes_and_at_any_small_one() {
    for (width, height) in [(80, 24), (140, 40)] {
        let (mut ui, mut desktop) = desktop((width, height));
        insta::assert_snapshot!(
            format!("team_{width}x{height}"),
            ui.screen().replace(&text::clock(start()), "09:00:00")
        );
        for window in ["1", "2"] {
            ui.press(&format!("ctrl-b {window}"));
            arranged(&mut ui, &mut desktop);
            (0..12)
                .flat_map(|width| (0..9).map(move |height| (width, height)))
                .for_each(|(width, height)| ui.resize(width, height));
        }
    }
}

#[test]
fn what_is_typed_behind_a_split_waits_for_the_new_pane() {
    let (mut ui, mut desktop) = desktop((80, 24));
    ui.press("ctrl-b 2 ctrl-b % x");
    arranged(&mut ui, &mut desktop);
    arranged(&mut ui, &mut desktop);
    assert_eq!(typed(&mut ui), [(PaneId(5), TerminalInput::Key(KeyCode::Char('x').into()))]);
}

#[test]
fn a_card_keeps_the_focus_although_an_earlier_desktop_is_pushed_late() {
    let (mut ui, mut desktop) = desktop((140, 40));
    ui.press("a");
    ui.push(Update::Desktop(Box::new(desktop.clone())));
    arranged(&mut ui, &mut desktop);
    assert!(ui.app.cx.focused_card().is_some());
}

#[test]
fn escape_goes_to_the_pane_at_once() {
    let (mut ui, mut desktop) = desktop((80, 24));
    ui.press("ctrl-b 2");
    arranged(&mut ui, &mut desktop);
    ui.press("esc");
    assert_eq!(typed(&mut ui), [(PaneId(4), TerminalInput::Key(KeyCode::Esc.into()))]);
}

#[test]
fn a_hidden_cursor_is_still_put_at_the_caret_and_a_larger_screen_is_cut() {
    let (mut ui, mut desktop) = desktop((50, 10));
    ui.press("ctrl-b 2");
    arranged(&mut ui, &mut desktop);
    let rows = (0..40)
        .map(|index| {
            (index, vec![Run(0, "界".into(), Look::default()), Run(2, "x".repeat(100), Look::default())])
        })
        .collect();
    let (cursor, status) = (
        Cursor { column: 2, row: 1, is_visible: false },
        ScreenStatus { columns: 120, rows: 40, ..ScreenStatus::default() },
    );
    ui.push(Update::Screen(ScreenChange { pane: PaneId(4), rows, cursor, status, is_echo: false }));
    ui.shows(&format!("┃界{}┃", "x".repeat(46)));
    assert_eq!(ui.app.drawn.caret, Some(((3, 3).into(), false)));
}

#[test]
fn the_review_goes_back_to_where_a_key_or_a_click_opened_it() {
    let (mut ui, _) = desktop((140, 40));
    ui.press("D esc");
    assert!(ui.app.cx.view == View::PANES);
    ui.press("1 enter");
    ui.point_at("Changes", MouseEventKind::Down(MouseButton::Left));
    assert!(ui.app.cx.view == View::REVIEW);
    ui.press("esc");
    assert!(ui.app.cx.view == View::SESSIONS);
}

#[test]
fn a_teams_and_a_sessions_pane_say_how_to_get_back_to_the_views() {
    let (mut ui, mut desktop) = desktop((80, 24));
    ui.shows("ctrl-b s sessions  ? help");
    ui.press("ctrl-b o");
    arranged(&mut ui, &mut desktop);
    ui.shows("┏ fix-login");
    ui.shows("ctrl-b s sessions  ? help");
    ui.press("ctrl-b 6");
    ui.shows("For the views in the header, press ctrl-b s first.");
}

//! What each view looks like, and that none breaks at any size.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    config::{
        Paths,
        theme::{Role, Theme},
    },
    model::text,
    protocol::Trust,
};

/// Opens a view by keys, with every question to the daemon answered.
fn open(size: (u16, u16), keys: &str) -> Cockpit {
    let mut ui = Cockpit::busy(size);
    for key in keys.split_whitespace() {
        ui.press(key);
        while matches!(ui.requests.first(), Some(Envelope { request: Request::Inspect { .. }, .. })) {
            ui.reply(Ok(scene::folder(Trust::Unasked)));
        }
    }
    ui
}

/// Times are local, so they differ from machine to machine.
pub fn without_times(screen: &str) -> String {
    let screen = screen.replace(&text::moment(start()), "2030-01-01 09:00:00");
    screen.replace(&text::minute(start()), "2030-01-01 09:00").replace(&text::clock(start()), "09:00:00")
}

const VIEWS: [(&str, &str); 20] = [
    ("sessions", ""),
    ("card", "a"),
    ("composer", "i H i ctrl-j t h e r e"),
    ("review", "D G"),
    ("columns", "D G enter v j c O K enter"),
    ("approvals", "2 j"),
    ("log", "L j"),
    ("rules", "U G"),
    ("mode", "O"),
    ("queue", "3 j j"),
    ("profiles", "4 j"),
    ("resources", "4 j ] enter"),
    ("entries", "6 ]"),
    ("proposals", "6 ] ] j"),
    ("editor", "6 enter a ctrl-f r"),
    ("versions", "6 v"),
    ("form", "n G o"),
    ("trust", "n G o enter"),
    ("line", ": s t o p space"),
    ("help", "?"),
];

#[test]
fn each_view_at_two_sizes() {
    for (width, height) in [(80, 24), (140, 40)] {
        for (name, keys) in VIEWS {
            insta::assert_snapshot!(
                format!("{name}_{width}x{height}"),
                without_times(&open((width, height), keys).screen())
            );
        }
    }
}

#[test]
fn a_narrow_screen_shows_one_pane_at_a_time() {
    let screens = ["", "a", "4 ] enter", "D G enter"].map(|keys| open((50, 20), keys).screen());
    insta::assert_snapshot!(screens.join("\n\n"));
}

#[test]
fn every_empty_view_says_what_to_press() {
    let mut ui = Cockpit::open((80, 24), "", Vec::new(), Vec::new());
    for (keys, advice) in [
        ("1", "Press n"),
        ("2", "Press L"),
        ("L", "Press n"),
        ("U", "Press A"),
        ("3", "Press n"),
        ("6 [", "Press +"),
        ("i", "Press n to start one"),
    ] {
        ui.press(keys);
        ui.shows(advice);
    }
}

#[test]
fn no_view_breaks_at_any_small_size() {
    for (_, keys) in VIEWS {
        let mut ui = open((80, 24), keys);
        let before = ui.screen();
        for (width, height) in [0, 1, 2, 3, 4, 5, 7, 12, 30, 72]
            .into_iter()
            .flat_map(|width| (0..9).map(move |height| (width, height)))
        {
            ui.resize(width, height);
        }
        ui.resize(80, 24);
        assert_eq!(ui.screen(), before, "{keys}");
    }
}

const KEYS: &str = "n i a s r M P 1 2 3 k j up down pageup pagedown g G tab esc / : T ? enter space z v c e x X d m R K J \
    ctrl-j ctrl-o ctrl-u ctrl-z backspace left right backtab @ y A L U O I + 4 o ] [ B E t D u W S } { ctrl-r 6 w Z ctrl-f ctrl-t * =";

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_burst_of_keys_answers_an_approval(
        size in (0u16..150, 0u16..45),
        keys in prop::collection::vec(prop::sample::select(KEYS.split_whitespace().collect::<Vec<_>>()), 60),
    ) {
        // Without a pause, no card's keys ever act; only the `:` line could answer, and it is not typed.
        let ui = open(size, &keys.join(" "));
        let answers = |sent: &Envelope| matches!(sent.request, Request::Answer(..) | Request::Always { .. });
        prop_assert!(!ui.requests.iter().any(answers));
    }
}

#[test]
fn attention_does_not_rest_on_the_terminals_yellow_alone() {
    let theme = Theme::load(&Paths::under("/nonexistent".as_ref()), "terminal").unwrap();
    assert!(theme[Role::Attention].add_modifier.contains(ratatui::style::Modifier::BOLD));
}

#[test]
fn a_title_keeps_what_says_how_safe_a_session_is() {
    let title = |width, name: &str, more| {
        let mut ui = Cockpit::open((width, 24), "", vec![scene::session(1, name, more)], Vec::new());
        ui.press("enter");
        let screen = ui.screen();
        screen.lines().nth(1).unwrap().split('┏').nth(1).unwrap().to_owned()
    };
    let (plan, ungated) = (json!({"plan_mode": true}), json!({"plan_mode": true, "fully_gated": false}));
    let titles = [
        title(120, "fix-discount", plan.clone()),
        title(80, "fix-discount", json!({"agent": "script", "profile": "script", "scripted": true})),
        title(80, "fix-discount", plan.clone()),
        title(80, "fix-the-discount-of-large-orders", plan),
        title(90, "fix-discount", ungated.clone()),
        title(40, "fix-discount", ungated),
    ];
    insta::assert_snapshot!(titles.join("\n"));
}

#[test]
fn the_editors_title_shows_that_a_path_is_cut() {
    open((24, 12), "6 enter").shows("┏ …");
}

#[test]
fn the_header_gives_up_titles_before_it_cuts_a_tab_or_a_count() {
    let header = |(width, keys)| open((width, 24), keys).screen().lines().next().unwrap().to_owned();
    insta::assert_snapshot!(
        [(200, ""), (120, ""), (80, ""), (80, "7"), (60, "7"), (44, "7")].map(header).join("\n")
    );
}

#[test]
fn without_agents_the_first_screen_names_a_key_that_says_how_to_get_one() {
    let mut ui = Cockpit::open((80, 24), "", Vec::new(), Vec::new());
    ui.missing = Some("Claude Code is not installed");
    ui.input(connected(HERE));
    ui.shows("Press 4 and pick an agent");
}

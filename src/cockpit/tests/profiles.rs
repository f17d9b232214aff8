//! The Profiles view, and the card of a command that needs something hidden.

use super::*;
use crate::{
    model::{Answer, GrantOffer, Need},
    protocol::{Editable, Part},
};

/// The oldest open request's op, as JSON, after agreeing to it.
#[track_caller]
fn agreed(ui: &mut Cockpit) -> Value {
    let Request::Profile(asked) = ui.agree() else { panic!("it is not about a profile") };
    serde_json::to_value(asked.op).unwrap()
}

#[test]
fn a_resource_is_switched_with_one_key_but_the_users_own_settings_need_a_yes() {
    let mut ui = Cockpit::busy((100, 30));
    ui.press("4 j ] enter enter");
    assert_eq!(
        agreed(&mut ui),
        json!({"change": {"unapply": {"profile": "work", "kind": "provider", "resource": "gateway"}}})
    );
    ui.press("j t");
    assert!(agreed(&mut ui)["look"]["ask"]["provider"].is_string(), "one that is not applied can be tested");
    ui.press("esc k enter j enter");
    ui.shows("is your own set-up");
    assert!(ui.requests.is_empty());
    ui.press("y");
    assert_eq!(agreed(&mut ui)["change"]["apply"]["profile"], "claude");
}

#[test]
fn a_profile_is_made_in_three_steps() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("4 + a / b enter");
    ui.shows("is no name for a profile");
    ui.press("backspace backspace enter enter down enter");
    assert_eq!(
        agreed(&mut ui),
        json!({"change": {"create": {"profile": "a", "agent": "claude", "preset": "reviewer", "set": []}}})
    );
}

#[test]
fn a_file_keeps_what_was_typed_until_it_is_saved() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("4 B");
    ui.reply(Ok(Reply::Editable(Editable {
        part: Part::Library,
        path: "/home/me/library.toml".into(),
        text: "b = 2\n".into(),
        version: 7,
    })));
    ui.press("a enter esc");
    ui.shows("Not saved");
    ui.press("ctrl-s");
    ui.reply(Err("library.toml:1: a: no value"));
    ui.shows("library.toml:1");
    ui.press("up # ctrl-s");
    assert_eq!(
        agreed(&mut ui),
        json!({"change": {"save": {"part": "library", "version": 7, "text": "#a\nb = 2\n"}}})
    );
    ui.lacks("discard");
}

#[test]
fn running_outside_takes_an_armed_card_and_a_yes() {
    let Update::Approval(mut approval) = scene::approval(1, "s1", scene::command("docker ps")) else {
        panic!("it is an approval")
    };
    let grant =
        Some(GrantOffer { name: "docker".into(), warning: "This is full access to the host.".into() });
    (approval.sandboxed, approval.needs) =
        (true, vec![Need { text: "needs Docker".into(), grant, mount: None, brokered: false }]);
    let board = vec![
        scene::session(1, "work", json!({"state": "waiting", "sandbox": "workspace", "fully_gated": false})),
        Update::Approval(approval),
    ];
    let mut ui = Cockpit::open((120, 30), "", board, Vec::new());
    ui.press("a o y");
    ["It needs Docker.", "o run outside  + grant", "sandboxed · not fully gated"]
        .iter()
        .for_each(|text| ui.shows(text));
    assert!(ui.requests.is_empty());
    for (key, shown, answer) in
        [("o", "with all your rights", Answer::Outside), ("+", "full access to the host", Answer::Grant)]
    {
        ui.pause();
        ui.press(key);
        ui.shows(shown);
        ui.press("y");
        assert_eq!(ui.agree(), Request::Answer("a1".parse().unwrap(), answer));
    }
}

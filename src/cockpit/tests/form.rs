//! What the form for a new session begins with, and what it asks.

use super::*;
use crate::{
    model::{ApprovalMode, FormChoices, SetupAnswer},
    protocol::{Folder, NewSession, Submission, Target, Trust},
};

fn repository() -> Folder {
    let Reply::Folder(folder) = scene::folder(Trust::Trusted) else { panic!() };
    Folder { is_repository: true, ..*folder }
}

/// Presses each group of keys, and answers what that asks about the folder.
fn fill(ui: &mut Cockpit, folder: &Folder, groups: &[&str]) {
    for keys in groups {
        ui.press(keys);
        while matches!(ui.requests.first(), Some(Envelope { request: Request::Inspect { .. }, .. })) {
            ui.reply(Ok(Reply::Folder(folder.clone().into())));
        }
    }
}

fn started(ui: &mut Cockpit) -> NewSession {
    let Request::Submit(Submission { target: Target::New(request), .. }) = ui.agree() else { panic!() };
    *request
}

#[test]
fn a_second_writer_gets_a_checkout_unless_that_is_switched_off() {
    for (keys, isolate) in [("enter", true), ("up up up up space enter", false)] {
        let mut ui = Cockpit::busy((80, 24));
        fill(&mut ui, &repository(), &["n", "G o"]);
        ui.shows("[x] own checkout, as fix-login is at work");
        fill(&mut ui, &repository(), &[keys]);
        let request = started(&mut ui);
        assert_eq!((request.isolate, request.remember.unwrap().isolate), (isolate, false));
    }
}

#[test]
fn it_begins_with_the_last_choices_in_the_project_of_the_chosen_row() {
    let elsewhere = json!({"cwd": "/home/me/billing", "workspace": "/home/me/billing"});
    let mut ui = Cockpit::open(
        (80, 24),
        "",
        vec![scene::session(1, "a", json!({})), scene::session(2, "b", elsewhere)],
        Vec::new(),
    );
    let last = FormChoices {
        profile: "script".into(),
        model: "small".into(),
        approvals: Some(ApprovalMode::Careful),
        isolate: true,
        ..FormChoices::default()
    };
    let folder = Folder { choices: Some(last.clone()), ..repository() };
    fill(&mut ui, &folder, &["j n", "G o enter"]);
    let request = started(&mut ui);
    assert_eq!(request.cwd.to_str(), Some("/home/me/billing"));
    assert_eq!((request.profile.as_deref(), request.model.as_deref()), (Some("script"), Some("small")));
    assert_eq!((request.approvals, request.isolate, request.remember), (last.approvals, true, Some(last)));

    // Another agent does not get that model.
    fill(&mut ui, &folder, &["n", "left G o enter"]);
    let request = started(&mut ui);
    assert_eq!((request.profile.as_deref(), request.model), (Some("claude"), None));
}

#[test]
fn the_set_up_is_offered_only_for_a_checkout() {
    let folder = Folder { offered_setup: Some("npm ci".into()), ..repository() };
    for (key, answer) in [("y", SetupAnswer::LockFile), ("n", SetupAnswer::Nothing)] {
        let mut ui = Cockpit::busy((80, 24));
        fill(&mut ui, &folder, &["n", "G o enter"]);
        ui.shows("npm ci");
        ui.press(key);
        assert_eq!(started(&mut ui).setup, Some(answer));
    }
    let mut ui = Cockpit::open((80, 24), "", vec![scene::session(1, "a", json!({}))], Vec::new());
    fill(&mut ui, &folder, &["n", "G o enter"]);
    assert_eq!(started(&mut ui).setup, None);
}

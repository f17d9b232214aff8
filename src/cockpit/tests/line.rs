//! The `:` line: its examples, its mistakes and its results.

use super::*;
use crate::protocol::{Submitted, TeamOp};

fn run(line: &str) -> Cockpit {
    let mut ui = Cockpit::busy((80, 24));
    ui.press(":");
    ui.paste(line);
    ui.press("enter");
    ui
}

#[test]
fn a_key_that_opens_the_line_shows_examples_that_work() {
    for (keys, start) in [("%", ":budget set"), ("U +", ":policy add"), ("3 j j A", ":task after t4")] {
        let mut ui = Cockpit::busy((80, 24));
        ui.press(keys);
        let screen = ui.screen();
        let [line, example] = [0, 1].map(|back| screen.lines().nth_back(back).unwrap());
        assert_eq!((line.trim(), &example[..9]), (start, " Such as "));
        for command in example.split('`').filter(|part| part.starts_with(&start[1..])) {
            assert_eq!(run(command).requests.len(), 1, "{command}");
        }
    }
}

#[test]
fn a_result_has_its_command_for_a_title_and_wraps_within_its_columns() {
    let mut ui = run("session list --all");
    let session = |(number, cwd)| match scene::session(number, "fix-the-login", json!({"cwd": cwd})) {
        Update::Session(session) => (*session).clone(),
        _ => panic!("no session"),
    };
    let items =
        [(1, "/srv/shop"), (2, "/srv/the shop of last summer/with all its many folders")].map(session).into();
    ui.reply(Ok(Reply::Sessions(Page { items, next: None })));
    insta::assert_snapshot!(Vec::from_iter(ui.screen().lines().skip(1).take(5)).join("\n"));
}

#[test]
fn a_commands_help_wraps_at_words_below_its_descriptions() {
    let mut ui = run("budget set --help");
    ui.resize(60, 24);
    insta::assert_snapshot!(ui.screen());
}

#[test]
fn a_teams_goal_needs_no_quotes() {
    let Request::Team(TeamOp::Start(request)) = run("team start pair --agent script SAY: hi there").agree()
    else {
        panic!("no team")
    };
    assert_eq!((request.goal.as_str(), request.players), ("SAY: hi there", vec![(None, "script".into())]));
}

#[test]
fn a_misspelt_word_gets_a_guess() {
    run("budgte").shows("did you mean 'budget'?");
    run("task list --alll").shows("did you mean '--all'?");
}

#[test]
fn a_session_that_the_line_starts_is_selected() {
    let mut ui = run("run tidy up");
    let (session, name) = (SessionId(6), "tidy-up".into());
    ui.reply(Ok(Reply::Submitted(Submitted {
        session,
        name,
        task: None,
        since: Seq(0),
        warnings: Vec::new(),
    })));
    ui.push(scene::session(6, "tidy-up", json!({})));
    ui.shows("▌○ tidy-up");
}

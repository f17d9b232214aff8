//! The help's order and its filter.

use super::*;

#[test]
fn the_help_begins_with_the_keys_of_where_it_was_opened() {
    for (keys, heading) in
        [("1", "The list of sessions"), ("3", "The queue"), ("6", "The memory"), ("5", "The panes")]
    {
        let mut ui = Cockpit::busy((80, 24));
        ui.press(&format!("{keys} ?"));
        assert!(ui.screen().lines().nth(2).unwrap().contains(heading), "{}", ui.screen());
    }
}

#[test]
fn the_help_is_filtered_until_that_is_cleared() {
    let mut ui = Cockpit::busy((80, 24));
    ui.write("?/SCHEDULE remove");
    ui.press("enter");
    ["Keys /SCHEDULE remove", "The schedules", "Remove the schedule"].iter().for_each(|text| ui.shows(text));
    ui.lacks("Anywhere");
    ui.write("/ quux");
    ui.shows("None matches");
    ui.press("esc");
    ui.shows("Anywhere");
    ui.press("esc");
    assert!(ui.app.overlays.is_empty() && ui.requests.is_empty());
}

#[test]
fn a_wide_help_skips_no_section_and_cuts_no_heading() {
    let mut ui = Cockpit::busy((200, 50));
    ui.press("?");
    let screen = ui.screen();
    let places = ["The list of sessions", "Anywhere outside", "The transcript", "An approval card"]
        .map(|heading| screen.find(&format!("┃ {heading}")).expect(heading));
    assert!(places.is_sorted());
    ui.press("esc 5 ?");
    ui.shows("most keys that act anywhere work too");
    ui.lacks("…");
}

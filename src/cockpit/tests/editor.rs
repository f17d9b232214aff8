//! Editing a file of memory: no text is lost, damaged or overwritten unasked.

use crossterm::event::{MouseButton, MouseEventKind};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{Cockpit, ConnectionEvent, HERE, Input, Recovery, connected, memory::asked};
use crate::{
    model::Fingerprint,
    protocol::{EditorMark, FileOp, MemoryOp, MemoryReply, Reply, Unsaved, Update},
};

fn editing(text: &str) -> Cockpit {
    let mut ui = Cockpit::busy((80, 24));
    ui.memory.user = text.to_owned();
    ui.press("6 enter");
    ui
}

fn unsaved(base: &str, text: &str) -> Unsaved {
    Unsaved { editor: EditorMark::default(), base: Fingerprint::of(base), text: text.to_owned() }
}

impl Cockpit {
    /// Does with the oldest open request what the daemon would, and gives it without its mark.
    #[track_caller]
    fn store(&mut self) -> FileOp {
        let request = self.requests.first().map(|sent| asked(sent.request.clone()).op);
        let Some(MemoryOp::File(_, op)) = request else { panic!("{request:?}:\n{}", self.screen()) };
        let reply = match op.clone() {
            FileOp::Save(new) if new.base != Fingerprint::of(&self.memory.user) => {
                Reply::Memory(MemoryReply::Conflict(self.memory.document()))
            }
            FileOp::Save(new) => {
                (self.memory.user, self.memory.draft) = (new.text, None);
                Reply::Memory(MemoryReply::Saved(self.memory.document()))
            }
            FileOp::KeepDraft(draft) => {
                self.memory.draft = Some(draft);
                Reply::done("")
            }
            FileOp::DropDraft(mark) => {
                self.memory.draft.take_if(|draft| draft.editor == mark);
                Reply::done("")
            }
            _ => Reply::done(""),
        };
        self.reply(Ok(reply));
        match op {
            FileOp::Save(new) => FileOp::Save(Unsaved { editor: EditorMark::default(), ..new }),
            FileOp::KeepDraft(new) => FileOp::KeepDraft(Unsaved { editor: EditorMark::default(), ..new }),
            other => other,
        }
    }

    #[track_caller]
    fn saved(&mut self) -> &str {
        self.press("ctrl-s");
        self.store();
        &self.memory.user
    }
}

#[test]
fn a_file_that_changed_underneath_is_overwritten_only_when_asked() {
    let mut ui = editing("one\n");
    ui.write("mine ");
    ui.memory.user = "theirs\n".into();
    ui.push(Update::MemoryChanged { proposals: 0 });
    assert_eq!(ui.saved(), "theirs\n");
    insta::assert_snapshot!(ui.screen());
    ui.press("j enter");
    assert!(ui.requests.is_empty(), "typing on must not answer");
    assert_eq!(ui.saved(), "theirs\n");
    ui.press("down enter");
    assert_eq!(ui.store(), FileOp::Save(unsaved("theirs\n", "mine one\n")));
    ui.shows("Saved");
}

#[test]
fn taking_the_other_text_can_be_undone() {
    let mut ui = editing("one\n");
    ui.write("mine ");
    ui.memory.user = "theirs\n".into();
    ui.saved();
    ui.press("down down enter");
    ui.shows("┃ theirs");
    ui.lacks("not saved");
    ui.press("ctrl-z");
    ui.shows("mine one");
}

#[test]
fn an_untouched_text_follows_its_file() {
    let mut ui = editing("one\n");
    ui.memory.user = "two\n".into();
    ui.push(Update::MemoryChanged { proposals: 0 });
    ui.write("and ");
    assert_eq!(ui.saved(), "and two\n");
}

#[test]
fn unsaved_text_outlasts_a_lost_connection_and_a_closed_cockpit() {
    let mut ui = editing("one\n");
    ui.write("a ");
    assert!(ui.requests.is_empty() && ui.app.next_change().is_some_and(|wait| wait.as_millis() <= 500));
    ui.pause();
    assert_eq!(ui.store(), FileOp::KeepDraft(unsaved("one\n", "a one\n")));

    ui.input(Input::Connection(HERE, ConnectionEvent::Offline("gone".into(), Recovery::WhenAsked)));
    ui.write("b ");
    ui.pause();
    assert!(ui.requests.is_empty());
    ui.press("esc down enter");
    ui.reply(Err("gone"));
    ui.shows("a b one");
    ui.input(connected(HERE));
    ui.pause();
    assert_eq!(ui.store(), FileOp::KeepDraft(unsaved("one\n", "a b one\n")));
    ui.write("c ");
    ui.feed(Input::Closing);
    ui.store();

    let mut next = Cockpit::busy((80, 24));
    (next.memory.user, next.memory.draft) = ("theirs\n".into(), ui.memory.draft);
    next.press("6 enter");
    next.shows("a b c one");
    next.shows("the file has changed since");
    assert_eq!(next.saved(), "theirs\n");
}

#[test]
fn a_look_at_the_file_neither_loses_a_draft_nor_lets_it_overwrite() {
    let mut ui = Cockpit::busy((80, 24));
    (ui.memory.user, ui.memory.draft) = ("theirs\n".into(), Some(unsaved("one\n", "mine\n")));
    ui.press("6 enter ctrl-z");
    ui.pause();
    ui.press("esc");
    assert!(ui.requests.is_empty() && ui.app.overlays.is_empty());
    ui.press("enter ctrl-z");
    ui.push(Update::MemoryChanged { proposals: 0 });
    ui.press("ctrl-r");
    assert_eq!(ui.saved(), "theirs\n");
}

#[test]
fn the_text_that_was_opened_can_be_restored_over_another_editors() {
    let mut ui = editing("Text 1\n");
    ui.memory.user = "clobbered\n".into();
    ui.press("x ctrl-t j enter");
    ui.shows("not saved");
    ui.saved();
    ui.press("down enter");
    assert_eq!(ui.store(), FileOp::Save(unsaved("clobbered\n", "Text 1\n")));
}

#[test]
fn the_keys_for_a_line_reach_the_ends_of_a_long_one() {
    let mut ui = editing(&format!("{}\nb", "a".repeat(10_000)));
    ui.press("end x ctrl-u y ctrl-k ctrl-e z home ctrl-y");
    assert_eq!(ui.saved(), "\nybz");
}

#[test]
fn leaving_asks_whether_to_save_keep_or_discard() {
    let mut ui = editing("one");
    ui.press("a esc down enter");
    ui.store();
    ui.shows("Your text is kept");
    ui.press("enter esc down down enter");
    ui.store();
    assert_eq!(ui.memory.draft, None);
    ui.press("enter b esc enter");
    ui.store();
    assert!(ui.memory.user == "bone" && ui.app.overlays.is_empty());
}

#[test]
fn a_search_goes_round_and_words_are_undone_whole() {
    let lines: String = (1..=5000).map(|number| format!("Line {number} Ärger\n")).collect();
    let mut ui = editing(&lines);
    ui.press("ctrl-f");
    ui.write("999 ärger");
    ui.shows("match 1 of 5");
    ui.press("up");
    ui.shows("Line 4999");
    ui.press("enter enter esc");
    ui.write("two words ");
    ui.shows("1999:17");
    ui.press("ctrl-z");
    ui.shows("Line 1two 999");
    ui.press("ctrl-z ctrl-r ctrl-r");
    assert_eq!(ui.saved(), lines.replace("Line 1999", "Line 1two words 999"));
}

#[test]
fn control_characters_are_shown_as_signs_and_saved_as_they_were() {
    let text = "\x1b[2J\ta\r\u{202e}b\x07\n\0\n";
    let mut ui = editing(text);
    ui.shows("␛[2J    a␍<U+202E>b␇");
    ui.press("right x end left y backspace z");
    assert_eq!(ui.saved(), "\x1bx[2J\ta\r\u{202e}bz\x07\n\0\n");
}

#[test]
fn a_long_paste_goes_in_whole_and_a_selection_can_be_moved() {
    let mut ui = editing("one\ntwo\n");
    ui.press("shift-down ctrl-x down ctrl-y");
    ui.point_at("one", MouseEventKind::Down(MouseButton::Left));
    ui.paste(&"pasted\r".repeat(100_000));
    assert_eq!(ui.saved(), format!("two\n{}one\n", "pasted\n".repeat(100_000)));
}

#[test]
fn a_version_comes_into_the_editor_and_is_restored_from_the_list() {
    let mut ui = editing("one\n");
    ui.press("ctrl-t j enter");
    assert_eq!(ui.saved(), "Text 1\n");
    ui.press("esc v enter y");
    assert_eq!(ui.store(), FileOp::Restore(2));
}

#[test]
fn what_comes_back_from_the_own_editor_is_saved_against_the_same_base() {
    let mut ui = editing("one\ntwo\n");
    ui.press("down ctrl-o");
    assert_eq!(ui.yielded[0].last().unwrap(), "+2");
    ui.input(Input::Returned(Ok(Some("three\n".into()))));
    assert_eq!(ui.store(), FileOp::Save(unsaved("one\ntwo\n", "three\n")));
}

const KEYS: &str = "a space enter tab up down left right home end pageup pagedown backspace delete shift-left shift-down \
    ctrl-k ctrl-w ctrl-x ctrl-y ctrl-left ctrl-right alt-d alt-n ctrl-end ctrl-home ctrl-z ctrl-r";

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_keys_can_be_undone(
        text in "[ab 界😀\\x1b\\r\\n\\t\u{301}]{0,60}",
        width in 0u16..30,
        keys in prop::collection::vec(prop::sample::select(KEYS.split_whitespace().collect::<Vec<_>>()), 30),
    ) {
        let mut ui = editing(&text);
        ui.resize(width, 8);
        ui.press(&[keys, vec!["ctrl-z"; 30]].concat().join(" "));
        prop_assert_eq!(ui.saved(), text);
    }
}

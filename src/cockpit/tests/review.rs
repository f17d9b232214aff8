//! The panel of changes, the review, undo and landing.

use crossterm::event::MouseButton;
use ratatui::style::Modifier;

use super::*;
use crate::{
    model::{FileDiff, FileStatus, FileUndo, Fingerprint, TaskId, TurnBrief, TurnId, UndoAction, Viewed},
    protocol::{Diff, Extent, Hunks, Submission, Target, Trust, UndoKind, UndoPlan},
};

fn file(path: &str, status: FileStatus, old: &str, new: &str) -> ChangedFile {
    let FileDiff { added, removed, diff, .. } = FileDiff::between(path.into(), status, old, new);
    let (path, runs_outside) = (path.to_owned(), path.starts_with(".github"));
    ChangedFile {
        path,
        status,
        added,
        removed,
        note: None,
        runs_outside,
        modes: [None, None],
        is_uncertain: false,
        is_opaque: false,
        version: Fingerprint::of(new),
        viewed: Viewed::No,
        diff,
    }
}

pub fn files() -> Vec<ChangedFile> {
    let old = "fn token() -> Token {\n    let ttl = 1;\n    Token::new(ttl)\n}\n";
    vec![
        file(
            ".github/workflows/ci.yml",
            FileStatus::Modified,
            "run: cargo test\n",
            "run: cargo test --all\n",
        ),
        file("notes.txt", FileStatus::Deleted, "ask about 登录\n", ""),
        file(
            "src/auth.rs",
            FileStatus::Modified,
            old,
            &old.replace("= 1;", "= config.ttl;\n    assert!(ttl > 0);"),
        ),
    ]
}

/// Two turns have changed something, and the second only the last file.
pub fn diff(files: &[ChangedFile], extent: Extent, hunks: &Hunks) -> Diff {
    let turns = [1, 2].map(|id| TurnBrief { turn: TurnId(id), task: Some(TaskId(id)), is_undone: false });
    let (of, files) = match extent {
        Extent::Session | Extent::Unviewed | Extent::Fix => (None, files),
        Extent::Turn(TurnId(1)) => (Some(turns[0]), &files[..files.len() - 1]),
        _ => (Some(turns[1]), &files[files.len() - 1..]),
    };
    let items: Vec<_> = files
        .iter()
        .filter(|file| !matches!(hunks, Hunks::Of(path) if *path != file.path))
        .filter(|file| extent != Extent::Unviewed || file.viewed != Viewed::Yes)
        .cloned()
        .collect();
    Diff {
        to_land: None,
        caveat: None,
        count: items.len(),
        files: Page { items, next: None },
        of,
        turns: turns.into(),
    }
}

fn op(request: Request) -> ChangeOp {
    let Request::Changes(ChangeRequest { op, .. }) = request else { panic!("{request:?}") };
    op
}

fn listed(undo_kind: UndoKind, files: &[(&str, UndoAction)]) -> Reply {
    let files = files.iter().map(|&(path, action)| FileUndo { path: path.into(), action }).collect();
    let warnings = vec!["api-docs is at work in this folder now.".to_owned()];
    Reply::UndoPlan(Box::new(UndoPlan {
        conversation: None,
        options: Default::default(),
        refs: Vec::new(),
        memory: Vec::new(),
        what: "undo task t2".into(),
        undo_kind,
        extent: Extent::Turn(TurnId(2)),
        files,
        more: 0,
        warnings,
        done: false,
    }))
}

#[test]
fn the_panel_follows_the_disk_and_the_review_keeps_its_place() {
    let mut ui = Cockpit::busy((200, 40));
    ui.changed.insert(2, file("src/a.rs", FileStatus::Added, "", "one\n"));
    ui.lacks("A src/a.rs");
    ui.push(Update::FilesChanged(SessionId(1)));
    ui.shows("A src/a.rs");

    ui.press("D G enter j j");
    ui.shows("3 of 6");
    ui.changed.remove(0);
    ui.push(Update::FilesChanged(SessionId(1)));
    ui.shows("3 of 6");
    ui.lacks("ci.yml");
}

#[test]
fn the_review_steps_through_turns_and_marks_changed_words() {
    let mut ui = Cockpit::busy((100, 24));
    ui.press("D [");
    ui.shows("task t2");
    ui.lacks("notes.txt");
    let marked = ui
        .terminal
        .backend()
        .buffer()
        .content
        .iter()
        .skip(100)
        .filter(|cell| cell.modifier.contains(Modifier::REVERSED));
    assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "1config.ttl");
    ui.press("[");
    ui.shows("notes.txt");
    ui.press("] ]");
    ui.shows("whole session");
}

fn keep_comment(ui: &mut Cockpit) {
    assert!(matches!(ui.agree(), Request::Session(_, SessionOp::Comment(_))));
}

#[test]
fn comments_become_one_task_and_outlast_a_refusal() {
    let mut ui = Cockpit::busy((100, 24));
    ui.press("D G enter j c");
    ui.write("keep this");
    ui.press("enter");
    ui.reply(Err("the disk is full"));
    ui.shows("The comment is not saved: the disk is full");
    ui.press("enter");
    keep_comment(&mut ui);
    ui.press("j c");
    ui.write("which config?");
    ui.press("enter");
    keep_comment(&mut ui);
    ui.shows("» which config?");

    ui.press("S enter");
    ui.reply(Err("the daemon is stopping"));
    ui.press("enter");
    let Request::Submit(Submission { target: Target::Review(_, sent), text: Some(text), .. }) = ui.agree()
    else {
        panic!()
    };
    let wanted = "src/auth.rs:2\n> let ttl = config.ttl;\nwhich config?\n\nsrc/auth.rs:2 (a line that you removed)\n> let ttl = 1;\nkeep this";
    assert!(text.ends_with(wanted), "{text}");
    assert_eq!(sent.len(), 2);
}

#[test]
fn a_comment_follows_its_line_and_stays_in_sight_once_that_is_gone() {
    let mut ui = Cockpit::busy((100, 24));
    ui.changed = vec![file("a.txt", FileStatus::Added, "", "one\ntwo\n")];
    ui.press("D enter j c O K enter");
    keep_comment(&mut ui);
    ui.changed = vec![file("a.txt", FileStatus::Added, "", "zero\none\ntwo\nthree\n")];
    ui.push(Update::FilesChanged(SessionId(1)));
    let screen = ui.screen();
    assert!(
        screen.lines().skip_while(|line| !line.contains("3 + two")).nth(1).unwrap().contains("» OK"),
        "{screen}"
    );
    ui.changed = vec![file("a.txt", FileStatus::Added, "", "one\n2\n")];
    ui.push(Update::FilesChanged(SessionId(1)));
    ui.shows("On a line that is not shown here: OK");
}

#[test]
fn marking_a_file_names_the_version_that_was_shown_and_goes_on_to_the_next() {
    let mut ui = Cockpit::busy((100, 24));
    ui.changed[1].viewed = Viewed::Yes;
    ui.press("D m");
    let (path, version) = (ui.changed[0].path.clone(), Some(ui.changed[0].version));
    assert_eq!(op(ui.agree()), ChangeOp::View { path, version });
    ui.shows("3 of 3");
    ui.changed[0].viewed = Viewed::Yes;
    ui.press("z");
    ui.shows("not yet viewed");
    ui.lacks("ci.yml");
    ui.press("enter j X");
    let version = ui.changed.iter().find(|file| file.path == "src/auth.rs").map(|file| file.version);
    let undo_kind = UndoKind::Hunk("src/auth.rs".into(), 2, version);
    assert_eq!(
        op(ui.agree()),
        ChangeOp::Undo { undo_kind, extent: Extent::Unviewed, options: Default::default(), is_real: false }
    );
}

#[test]
fn an_undo_is_listed_first_and_then_names_that_very_turn() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("u");
    let mut files = vec![("src/auth.rs", UndoAction::Conflict)];
    files.extend([("gen/one.rs", UndoAction::Delete); 40]);
    let asked = op(ui.reply(Ok(listed(UndoKind::Undo, &files))));
    assert_eq!(
        asked,
        ChangeOp::Undo {
            undo_kind: UndoKind::Undo,
            extent: Extent::Latest,
            options: Default::default(),
            is_real: false
        }
    );
    ["40 files to change, 1 left alone", "api-docs is at work", "changed since", "y go ahead"]
        .iter()
        .for_each(|text| ui.shows(text));
    ui.press("G");
    ui.shows("Not covered: installed packages");
    ui.press("y");
    assert_eq!(
        op(ui.agree()),
        ChangeOp::Undo {
            undo_kind: UndoKind::Undo,
            extent: Extent::Turn(TurnId(2)),
            options: Default::default(),
            is_real: true
        }
    );
}

#[test]
fn a_file_is_reverted_or_opened_at_its_line() {
    let mut ui = Cockpit::busy((80, 24));
    ui.press("D j e");
    ui.shows("is deleted");
    ui.press("j enter G e x");
    assert_eq!(ui.yielded, [["/bin/sh", "-c", "vi \"$@\"", "editor", "+5", "/home/me/shop/src/auth.rs"]]);
    let undo_kind = UndoKind::File("src/auth.rs".into());
    assert_eq!(
        op(ui.reply(Err("no"))),
        ChangeOp::Undo { undo_kind, extent: Extent::Session, options: Default::default(), is_real: false }
    );
}

#[test]
fn a_long_diff_is_whole_in_both_layouts_and_its_text_stays_text() {
    let mut ui = Cockpit::busy((160, 30));
    let new: String = (1..=20_000).map(|number| format!("line {number} \x1b[31m\n")).collect();
    ui.changed = vec![file("big\n\x1b]0;x.txt", FileStatus::Added, "", &new)];
    ui.press("D enter G");
    ui.shows("20000 + line 20000 ␛[31m");
    ui.press("v");
    ui.shows("│20000 + line 20000");
    assert!(!ui.screen().contains('\x1b'));
}

#[test]
fn a_question_opens_at_its_start_however_far_the_last_one_was_scrolled() {
    let mut ui = Cockpit::busy((80, 10));
    ui.press("u");
    ui.reply(Ok(listed(UndoKind::Undo, &[("gen/one.rs", UndoAction::Delete); 40])));
    ui.press("G esc");
    for keys in ["n", "G o enter"] {
        ui.press(keys);
        ui.reply(Ok(scene::folder(Trust::Unasked)));
    }
    ui.shows("A repository can bring hooks");
}

#[test]
fn a_click_beside_a_files_lines_leaves_the_focus_of_the_profiles_alone() {
    let mut ui = Cockpit::busy((100, 24));
    ui.press("D");
    ui.point_at("· fix-login", MouseEventKind::Down(MouseButton::Left));
    ui.press("4");
    ui.shows("┏ Profiles ");
}

#[test]
fn a_session_whose_tasks_only_wait_is_not_said_to_be_at_work() {
    let board =
        vec![scene::session(1, "api", json!({"state": "stopped"})), scene::task(1, "s1", "queued", "Go")];
    let mut ui = Cockpit::open((80, 24), "", board, Vec::new());
    let Reply::Folder(mut folder) = scene::folder(Trust::Trusted) else { panic!() };
    folder.is_repository = true;
    for keys in ["n", "G o enter"] {
        ui.press(keys);
        ui.reply(Ok(Reply::Folder(folder.clone())));
    }
    ui.shows("api has tasks queued here");
}

#[test]
fn an_empty_review_offers_no_key_that_needs_a_file() {
    let mut ui = Cockpit::busy((160, 30));
    ui.changed.clear();
    ui.press("D");
    ["enter lines", "x revert", "e edit", "v columns"].iter().for_each(|hint| ui.lacks(hint));
    ui.shows("esc back");
}

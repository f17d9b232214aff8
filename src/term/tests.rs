//! The emulator without a program: what input sends, and what output shows.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::{Colour, Copying, Look, PaneId, Run};

fn emulator(columns: u16, rows: u16, output: &str) -> Emulator {
    let mut emulator =
        Emulator::new(Size { columns, rows }, 1000, Palette { foreground: [0; 3], background: [255; 3] });
    emulator.feed(output.as_bytes());
    emulator
}

fn sent(modes: &str, input: TerminalInput) -> String {
    let mut emulator = emulator(80, 24, modes);
    emulator.input(&input).unwrap();
    String::from_utf8(emulator.unsent).unwrap()
}

#[test]
fn each_key_in_each_mode() {
    let modes = ["", "\x1b[?1h", "\x1b[>1u", "\x1b[>4;2m", "\x1b[>1u\x1b[>4;2m\x1b[<u\x1b[>4m"];
    // Plain, application cursor, kitty, modifyOtherKeys.
    for (key, expected) in [
        ("a", ["a"; 4]),
        ("shift-a", ["A"; 4]),
        ("界", ["界"; 4]),
        ("enter", ["\r"; 4]),
        ("shift-enter", ["\n", "\n", "\x1b[13;2u", "\x1b[27;2;13~"]),
        ("alt-enter", ["\x1b\r", "\x1b\r", "\x1b[13;3u", "\x1b[27;3;13~"]),
        ("ctrl-j", ["\n"; 4]),
        ("ctrl-c", ["\x03", "\x03", "\x1b[99;5u", "\x1b[27;5;99~"]),
        ("ctrl-space", ["\0", "\0", "\x1b[32;5u", "\x1b[27;5;32~"]),
        ("alt-b", ["\x1bb", "\x1bb", "\x1b[98;3u", "\x1b[27;3;98~"]),
        ("esc", ["\x1b", "\x1b", "\x1b[27u", "\x1b"]),
        ("tab", ["\t"; 4]),
        ("backtab", ["\x1b[Z", "\x1b[Z", "\x1b[9;2u", "\x1b[Z"]),
        ("backspace", ["\x7f"; 4]),
        ("up", ["\x1b[A", "\x1bOA", "\x1b[A", "\x1b[A"]),
        ("ctrl-left", ["\x1b[1;5D"; 4]),
        ("shift-pageup", ["\x1b[5;2~"; 4]),
        ("f1", ["\x1bOP"; 4]),
        ("f10", ["\x1b[21~"; 4]),
    ] {
        let event = if key == "界" {
            crossterm::event::KeyCode::Char('界').into()
        } else {
            crokey::parse(key).unwrap().into()
        };
        let got = modes.map(|modes| sent(modes, TerminalInput::Key(event)));
        assert_eq!((&got[..4], got[4].as_str()), (&expected.map(String::from)[..], expected[0]), "{key}");
    }
}

fn mouse(kind: MouseEventKind, column: u16, row: u16) -> TerminalInput {
    TerminalInput::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
}

#[test]
fn pastes_and_the_mouse_follow_the_modes() {
    let paste = || TerminalInput::Paste("a\r\nb\x1b[201~c".into());
    assert_eq!(
        [sent("", paste()), sent("\x1b[?2004h", paste())],
        ["a\rb[201~c", "\x1b[200~a\rb[201~c\x1b[201~"]
    );
    let up = || mouse(MouseEventKind::Up(MouseButton::Left), 2, 1);
    assert_eq!(
        [sent("", up()), sent("\x1b[?1000h", up()), sent("\x1b[?1000;1006h", up())],
        ["", "\x1b[M##\"", "\x1b[<0;3;2m"]
    );
    assert_eq!(sent("\x1b[?1049h", mouse(MouseEventKind::ScrollUp, 0, 0)), "\x1b[A".repeat(3));
}

#[test]
fn queries_are_answered_with_nobody_attached() {
    let answers =
        emulator(80, 24, "ab\x1b[6n\x1b]11;?\x07\x1b]10;?\x1b\\\x1b[c\x1b[?u\x1b]52;c;?\x07").unsent;
    assert_eq!(
        String::from_utf8(answers).unwrap(),
        "\x1b[1;3R\x1b]11;rgb:ffff/ffff/ffff\x07\x1b]10;rgb:0000/0000/0000\x1b\\\x1b[?6c\x1b[?0u"
    );
}

#[test]
fn wide_characters_keep_their_columns_and_a_hidden_cursor_its_place() {
    let screen = emulator(20, 2, "a界😀e\u{301}\x1b[1;38;2;1;2;3mbc\x1b[?25l").screen();
    let (plain, bold) = (Look::default(), Look(Some(Colour::Rgb([1, 2, 3])), None, 1));
    assert_eq!(
        screen.rows[0],
        [(0, "a", plain), (1, "界", plain), (3, "😀", plain), (5, "e\u{301}", plain), (6, "bc", bold)]
            .map(|(at, text, look)| Run(at, text.into(), look))
    );
    assert_eq!((screen.cursor.column, screen.cursor.is_visible), (8, false));
}

#[test]
fn history_holds_what_leaves_a_region_and_survives_shrinking() {
    let lines: String = (1..=500).map(|number| format!("line {number} of some length\r\n")).collect();
    let mut emulator = emulator(40, 24, &format!("\x1b[1;20r{lines}"));
    for columns in [15, 40] {
        emulator.resize(Size { columns, rows: 24 });
    }
    assert_eq!(emulator.text(true), lines.trim_end().replace('\r', ""));
}

#[test]
fn the_history_is_searched_and_copied_by_keys_and_by_the_mouse() {
    let mut emulator = emulator(20, 3, "one a.c\r\ntwo abc\r\n3\r\n4\r\n5");
    let mut step = |step| emulator.input(&TerminalInput::Copying(step));
    for one in [
        Copying::Find { text: "a.c".into(), backwards: true },
        Copying::Select { whole_lines: false },
        Copying::Down,
    ] {
        step(one).unwrap();
    }
    assert!(step(Copying::Find { text: "nowhere".into(), backwards: true }).is_err());
    assert_eq!(step(Copying::Take).unwrap().unwrap(), "a.c\ntwo a");

    let left = MouseButton::Left;
    let inputs = [
        mouse(MouseEventKind::ScrollUp, 0, 0),
        mouse(MouseEventKind::Down(left), 2, 1),
        mouse(MouseEventKind::Drag(left), 0, 1),
        mouse(MouseEventKind::Up(left), 0, 1),
    ];
    assert_eq!(inputs.map(|input| emulator.input(&input).unwrap())[3].as_deref(), Some("two"));
    emulator.input(&TerminalInput::Text("x".into())).unwrap();
    assert_eq!(emulator.screen().status.scrolled, None);
}

#[test]
fn output_that_would_fill_the_memory_or_panic_costs_nothing_else() {
    let title = format!("\x1b]0;{}\x07", "t".repeat(limits::MIB));
    let mut emulator =
        emulator(20, 2, &format!("{title}e{}\x1b[999b-\x1b[3b\x1b[65535b", "\u{301}".repeat(5000)));
    assert!(emulator.text(true).len() < 20_000 && emulator.text(true).ends_with("----"));
    assert!(emulator.guarded(|emulator| emulator.feed("\x1b[>1u".repeat(5000).as_bytes())).is_none());
    assert!(emulator.text(true).contains("was reset"));
}

fn steps() -> Vec<Copying> {
    use Copying::*;
    let find = |backwards| Find { text: "界".into(), backwards };
    vec![
        Up,
        Down,
        Left,
        Right,
        NextWord,
        PreviousWord,
        LineStart,
        LineEnd,
        HalfPages(-1),
        HalfPages(1),
        Top,
        Bottom,
        Select { whole_lines: false },
        find(true),
        find(false),
        Take,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn moving_through_any_history_neither_panics_nor_hangs(
        rounds in prop::collection::vec(("([x界 \n]{1,12}|\x1bM|\x1b\\[[0-9]?[HLM]|\x1b\\[\\?1049[hl]){0,8}", (2u16..9, 1u16..5), prop::collection::vec(prop::sample::select(steps()), 6)), 1..8),
    ) {
        let mut emulator = emulator(6, 3, "");
        for (output, (columns, rows), steps) in rounds {
            emulator.feed(output.as_bytes());
            emulator.resize(Size { columns, rows });
            for step in steps {
                emulator.input(&TerminalInput::Copying(step)).ok();
                let cursor = emulator.screen().cursor;
                prop_assert!(cursor.column < columns && cursor.row < rows);
            }
        }
    }

    #[test]
    fn a_client_that_gets_only_changes_has_the_whole_screen(
        steps in prop::collection::vec(("([a界😀\u{301}\r\n\t]|\x1b\\[[0-9]{0,2}[ABCDJKLMP@m]|\x1b\\[\\?1049[hl]){0,30}", prop::option::weighted(0.2, (0u16..12, 0u16..6))), 1..10),
    ) {
        let (mut emulator, mut client) = (emulator(10, 4, ""), Screen::default());
        for (output, size) in steps {
            size.map(|(columns, rows)| emulator.resize(Size { columns, rows }));
            emulator.feed(output.as_bytes());
            emulator.screen().since(&client, PaneId(1), false).into_iter().for_each(|change| client.apply(change));
            prop_assert_eq!(&client, &emulator.screen());
        }
    }
}

/// Each `.txt` is what tmux showed for the same bytes.
#[test]
fn recordings_of_real_programs_replay_to_their_screens_however_they_are_cut() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/screens");
    for (name, piece) in
        ["vim", "less", "htop", "claude", "codex"].into_iter().flat_map(|name| [(name, 1), (name, 4096)])
    {
        let mut emulator = emulator(80, 24, "");
        std::fs::read(folder.join(name).with_extension("bytes"))
            .unwrap()
            .chunks(piece)
            .for_each(|piece| _ = emulator.feed(piece));
        assert_eq!(
            emulator.text(false),
            std::fs::read_to_string(folder.join(name).with_extension("txt")).unwrap().trim_end(),
            "{name}"
        );
    }
}

#[test]
fn a_status_is_taken_however_it_is_cut_and_its_query_is_answered_in_order() {
    let state = |output: &str| {
        let mut emulator = emulator(80, 24, "");
        output.as_bytes().chunks(3).for_each(|piece| _ = emulator.feed(piece));
        emulator.records.status().map(|status| status.state.to_string()).unwrap_or_default()
    };
    let working = "\x1b]7501;state=working:app=x\x1b\\";
    for (more, expected) in [
        ("", "working"),
        ("\x1b]7501;state=dancing\x07", "working"),
        ("\x1b]7501;state=done:id=a\x07", "working"),
        ("\x1b]7501;state=blocked:id=a/b\x07", "blocked"),
        ("\x1b]7501;state=blocked:id=a/b\x07\x1b]7501;state=clear:id=a\x07", "working"),
        ("\x1b]7501;state=clear\x07", ""),
        ("\x1b]133;A\x07", ""),
        ("\x1b]7501;state=done\x07\x1b]133;A\x07", "done"),
    ] {
        assert_eq!(state(&format!("{working}{more}")), expected, "{more:?}");
    }
    let answers = emulator(80, 24, "\x1b[?u\x1b]7501;?\x1b\\\x1b[c").unsent;
    assert_eq!(String::from_utf8(answers).unwrap(), format!("\x1b[?0u{}\x1b[?6c", status::SUPPORTED));
}

#[test]
fn a_copy_is_whole_up_to_its_limit_and_is_dropped_past_it() {
    let copied = |triples: usize| {
        emulator(80, 24, &format!("\x1b]52;c;{}\x07", "YWJj".repeat(triples))).copied.map(|(text, _)| text)
    };
    assert!(copied(limits::CLIPBOARD / 3) == Some("abc".repeat(limits::CLIPBOARD / 3)));
    assert!(copied(limits::CLIPBOARD / 3 + 100).is_none() && copied(0).is_none());
}

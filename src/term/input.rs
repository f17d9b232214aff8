//! The bytes that a program expects for a key, a paste or the mouse, in the modes that it has set.

use alacritty_terminal::term::TermMode;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

const ESCAPE: u8 = 0x1b;
const FUNCTION_KEYS: [u8; 16] = [15, 17, 18, 19, 20, 21, 23, 24, 25, 26, 28, 29, 31, 32, 33, 34];

/// 1 for Shift, 2 for Alt, 4 for Control.
fn bits(modifiers: KeyModifiers) -> u8 {
    [KeyModifiers::SHIFT, KeyModifiers::ALT, KeyModifiers::CONTROL]
        .iter()
        .zip([1, 2, 4])
        .filter(|(one, _)| modifiers.contains(**one))
        .map(|(_, bit)| bit)
        .sum()
}

pub fn key(key: KeyEvent, mode: TermMode, modifies_other_keys: bool) -> Vec<u8> {
    // The key came as ESC and a key, and goes on as that. Otherwise Escape and `:wq` in one read would reach vim as
    // Alt.
    if key.modifiers.contains(KeyModifiers::META) {
        let bare = KeyEvent::new(key.code, key.modifiers - KeyModifiers::META - KeyModifiers::ALT);
        return [vec![ESCAPE], self::key(bare, TermMode::empty(), false)].concat();
    }
    let held = bits(key.modifiers) | u8::from(key.code == KeyCode::BackTab);
    let lettered = |letter: char, is_application: bool| match held {
        0 if is_application => format!("\x1bO{letter}").into(),
        0 => format!("\x1b[{letter}").into(),
        _ => format!("\x1b[1;{}{letter}", held + 1).into(),
    };
    let numbered = |number: u32, end: char| {
        if held == 0 { format!("\x1b[{number}{end}") } else { format!("\x1b[{number};{}{end}", held + 1) }
            .into_bytes()
    };
    let cursor = |letter| lettered(letter, mode.contains(TermMode::APP_CURSOR));
    let letter = match key.code {
        KeyCode::Up => return cursor('A'),
        KeyCode::Down => return cursor('B'),
        KeyCode::Right => return cursor('C'),
        KeyCode::Left => return cursor('D'),
        KeyCode::Home => return cursor('H'),
        KeyCode::End => return cursor('F'),
        KeyCode::KeypadBegin => return cursor('E'),
        KeyCode::Insert => return numbered(2, '~'),
        KeyCode::Delete => return numbered(3, '~'),
        KeyCode::PageUp => return numbered(5, '~'),
        KeyCode::PageDown => return numbered(6, '~'),
        KeyCode::F(number @ 1..=4) => return lettered(char::from(b'O' + number), true),
        KeyCode::F(number @ 5..=20) => return numbered(FUNCTION_KEYS[usize::from(number - 5)].into(), '~'),
        // A shortcut of the desktop's, for which a plain terminal sends nothing.
        KeyCode::Char(_) if key.modifiers.intersects(KeyModifiers::SUPER | KeyModifiers::HYPER) => {
            return Vec::new();
        }
        KeyCode::Char(letter) => letter,
        KeyCode::Enter => '\r',
        KeyCode::Tab | KeyCode::BackTab => '\t',
        KeyCode::Backspace => '\x7f',
        KeyCode::Esc => '\x1b',
        _ => return Vec::new(),
    };
    let is_text = !letter.is_control() && held <= 1;
    let is_kitty = mode.intersects(TermMode::DISAMBIGUATE_ESC_CODES | TermMode::REPORT_ALL_KEYS_AS_ESC);
    let old = match (letter, held) {
        // Many terminals send a line feed for Shift+Enter, and it reaches us as this key.
        ('j', 4) => return b"\n".into(),
        _ if is_kitty && !is_text && (held > 0 || letter == '\x1b') => {
            return numbered(letter.to_ascii_lowercase().into(), 'u');
        }
        ('\t', 1) => return b"\x1b[Z".into(),
        _ if modifies_other_keys && !is_text && held > 0 => {
            return format!("\x1b[27;{};{}~", held + 1, u32::from(letter)).into();
        }
        // Agents take a line feed for a new line, and any other form of Shift+Enter for Enter.
        ('\r', 1) => '\n',
        (_, ..4) => letter,
        (' ' | '2', _) => '\0',
        ('3'..='7', _) => char::from(letter as u8 - b'3' + ESCAPE),
        ('8' | '?', _) => '\x7f',
        ('/', _) => '\x1f',
        ('\x7f', _) => '\x08',
        ('@'..='_' | 'a'..='z', _) => char::from(letter as u8 & 0x1f),
        _ => letter,
    };
    (held & 2 != 0).then_some(ESCAPE).into_iter().chain(old.to_string().into_bytes()).collect()
}

/// Control characters are dropped, so that none can end the paste early or act as a key.
pub fn paste(text: &str, mode: TermMode) -> Vec<u8> {
    let text = text
        .replace("\r\n", "\r")
        .replace('\n', "\r")
        .replace(|c: char| c.is_control() && !matches!(c, '\r' | '\t'), "");
    if mode.contains(TermMode::BRACKETED_PASTE) { format!("\x1b[200~{text}\x1b[201~") } else { text }.into()
}

pub fn mouse(mouse: MouseEvent, mode: TermMode) -> Vec<u8> {
    let number = |button| match button {
        MouseButton::Left => 0,
        MouseButton::Middle => 1,
        MouseButton::Right => 2,
    };
    let is_release = matches!(mouse.kind, MouseEventKind::Up(_));
    let code = 4 * bits(mouse.modifiers)
        + match mouse.kind {
            MouseEventKind::Up(_) if !mode.contains(TermMode::SGR_MOUSE) => 3,
            MouseEventKind::Down(button) | MouseEventKind::Up(button) => number(button),
            MouseEventKind::Drag(button)
                if mode.intersects(TermMode::MOUSE_DRAG | TermMode::MOUSE_MOTION) =>
            {
                32 + number(button)
            }
            MouseEventKind::ScrollUp => 64,
            MouseEventKind::ScrollDown => 65,
            _ => return Vec::new(),
        };
    let [column, row] = [mouse.column, mouse.row].map(|place| u32::from(place) + 1);
    match [column, row].map(|place| u8::try_from(place + 32)) {
        _ if mode.contains(TermMode::SGR_MOUSE) => {
            format!("\x1b[<{code};{column};{row}{}", if is_release { 'm' } else { 'M' }).into()
        }
        [Ok(column), Ok(row)] => vec![ESCAPE, b'[', b'M', 32 + code, column, row],
        _ => Vec::new(),
    }
}

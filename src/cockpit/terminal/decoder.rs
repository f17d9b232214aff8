//! Turns the bytes from the user's terminal into events, however a slow link has cut them.
//!
//! ESC and a key in one read may be Alt with that key, or two keys that a link has joined. Such a key has the
//! modifier Meta beside Alt, and a pane gets it as the same bytes.

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use memchr::memmem;

const ESCAPE: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// How long to wait after bytes that are both a whole key and the start of a sequence.
const KEY_TIMEOUT: Duration = Duration::from_millis(50);
/// The same, once the link has been seen to cut a sequence for longer than that.
const SLOW_KEY_TIMEOUT: Duration = Duration::from_millis(300);
/// How long the rest of a sequence may take.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(1);
/// No terminal sends a longer sequence, except for a paste.
const LONGEST: usize = 256;
/// The Russian layout, and the keys of a US keyboard that it lies on. Some terminals do not report those.
const CYRILLIC: [&str; 2] = ["йцукенгшщзхъфывапролджэячсмитьбю", "qwertyuiop[]asdfghjkl;'zxcvbnm,."];

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    /// `pending` begins with an ESC that came alone. That is the Escape key, unless a sequence follows.
    is_escape_alone: bool,
    /// The bytes that have just waited in vain, and were taken for keys.
    timed_out: Vec<u8>,
    is_link_slow: bool,
    /// How many bytes of an open paste have been searched for its end.
    searched: usize,
}

enum Frame {
    Whole(usize),
    Incomplete,
    /// The ESC begins no sequence.
    Escape,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        // Nobody types these in one go, so they are the rest of what has timed out. That must not run as commands.
        let start = std::mem::take(&mut self.timed_out);
        if !start.is_empty() && bytes.len() > 1 && is_reported(&[&start, bytes].concat()) {
            (self.pending, self.is_link_slow) = (start, true);
        }
        self.pending.extend(bytes);
        self.decode(false)
    }

    /// How long to wait for more bytes before calling [`Self::time_out`].
    pub fn timeout(&self) -> Option<Duration> {
        match self.pending[..] {
            [] => None,
            _ if self.pending.starts_with(PASTE_START) => None,
            [ESCAPE] | [ESCAPE, b'[' | b'O' | b']'] => {
                Some(if self.is_link_slow { SLOW_KEY_TIMEOUT } else { KEY_TIMEOUT })
            }
            _ => Some(SEQUENCE_TIMEOUT),
        }
    }

    pub fn time_out(&mut self) -> Vec<Event> {
        self.timed_out.clone_from(&self.pending);
        self.decode(true)
    }

    fn decode(&mut self, is_final: bool) -> Vec<Event> {
        let mut events = Vec::new();
        let mut rest = &self.pending[..];
        while !rest.is_empty() {
            let length = if rest.starts_with(PASTE_START) {
                let from = std::mem::take(&mut self.searched);
                let Some(end) = memmem::find(&rest[from..], PASTE_END) else {
                    self.searched = rest.len() - PASTE_END.len();
                    break;
                };
                let text = String::from_utf8_lossy(&rest[PASTE_START.len()..from + end]);
                events.push(Event::Paste(text.into_owned()));
                from + end + PASTE_END.len()
            } else {
                let length = match frame(rest) {
                    Frame::Whole(length) if self.is_escape_alone && is_alt_key(&rest[..length]) => 1,
                    Frame::Whole(length) => length,
                    Frame::Incomplete if !is_final => break,
                    Frame::Incomplete | Frame::Escape => match rest {
                        [ESCAPE, letter @ b' '..=b'~', ..] if !self.is_escape_alone => {
                            events.push(Event::Key(KeyEvent::new(
                                KeyCode::Char(char::from(*letter)),
                                KeyModifiers::ALT | KeyModifiers::META,
                            )));
                            rest = &rest[2..];
                            continue;
                        }
                        _ => 1,
                    },
                };
                events.extend(parse(&rest[..length]));
                length
            };
            (rest, self.is_escape_alone) = (&rest[length..], false);
        }
        self.is_escape_alone |= rest == [ESCAPE];
        self.pending.drain(..self.pending.len() - rest.len());
        events
    }
}

fn is_alt_key(frame: &[u8]) -> bool {
    matches!(frame, [ESCAPE, second, ..] if !matches!(second, b'[' | b'O' | b']'))
}

/// Whether `bytes` begin with a paste, or with a sequence that stands for a key, the mouse or the focus.
fn is_reported(bytes: &[u8]) -> bool {
    bytes.starts_with(PASTE_START)
        || PASTE_START.starts_with(bytes)
        || matches!(frame(bytes), Frame::Whole(length @ 3..) if bytes[1] == b'[' && parse(&bytes[..length]).is_some())
}

/// Finds the end of the first key or sequence.
fn frame(bytes: &[u8]) -> Frame {
    let of_length =
        |length: usize| if bytes.len() < length { Frame::Incomplete } else { Frame::Whole(length) };
    let window = &bytes[..bytes.len().min(LONGEST)];
    let unended = if bytes.len() < LONGEST { Frame::Incomplete } else { Frame::Escape };
    match *window {
        [] | [ESCAPE] | [ESCAPE, b'O' | b']'] => Frame::Incomplete,
        [ESCAPE, b'O', b'A'..=b'D' | b'F' | b'H' | b'P'..=b'S', ..] => Frame::Whole(3),
        // A mouse report of X10, and a function key of the Linux console.
        [ESCAPE, b'[', b'M', ..] => of_length(6),
        [ESCAPE, b'[', b'[', ..] => of_length(4),
        [ESCAPE, b'[', ref rest @ ..] => match rest.iter().position(|byte| !(b' '..b'@').contains(byte)) {
            Some(end) if (b'@'..=b'~').contains(&rest[end]) => Frame::Whole(end + 3),
            Some(_) => Frame::Escape,
            None => unended,
        },
        // An answer about the terminal's colours that has come late.
        [ESCAPE, b']', b'0'..=b'9', ref rest @ ..] => match rest.iter().position(u8::is_ascii_control) {
            Some(end) if rest[end] == 0x07 => Frame::Whole(end + 4),
            Some(end) if rest[end] == ESCAPE => of_length(end + 5),
            Some(_) => Frame::Escape,
            None => unended,
        },
        [ESCAPE, ESCAPE | b'O' | b']', ..] => Frame::Escape,
        [ESCAPE, ..] => match frame(&bytes[1..]) {
            Frame::Whole(length) => Frame::Whole(length + 1),
            other => other,
        },
        _ => match str::from_utf8(&bytes[..bytes.len().min(4)]) {
            Err(error) if error.valid_up_to() == 0 => {
                error.error_len().map_or(Frame::Incomplete, Frame::Whole)
            }
            _ => Frame::Whole(bytes[0].leading_ones().max(1) as usize),
        },
    }
}

/// None for a sequence that means nothing to the cockpit.
fn parse(frame: &[u8]) -> Option<Event> {
    if matches!(frame, [ESCAPE, b']', _, ..]) {
        return None;
    }
    let text = str::from_utf8(frame).unwrap_or_default();
    // xterm's modifyOtherKeys has the two numbers of the kitty protocol, in the other order.
    let modified = text.strip_prefix("\x1b[27;").and_then(|rest| rest.strip_suffix('~')?.split_once(';'));
    let kitty = modified.map(|(modifiers, code)| format!("\x1b[{code};{modifiers}u"));
    // The middle key of the keypad.
    let kitty = kitty.or((text == "\x1b[E").then(|| "\x1b[57427u".to_owned()));
    let parsed = terminput::Event::parse_from(kitty.as_ref().map_or(frame, String::as_bytes)).ok()??;
    let mut event = terminput_crossterm::to_crossterm(parsed).ok()?;
    if let Event::Key(key) = &mut event
        && is_alt_key(frame)
    {
        key.modifiers.insert(KeyModifiers::META);
    }
    if let Event::Key(KeyEvent { code: KeyCode::Char(letter), modifiers, .. }) = &mut event {
        if modifiers.contains(KeyModifiers::CONTROL) && !letter.is_ascii() {
            *letter = base_key(text).or_else(|| latin(*letter)).unwrap_or(*letter);
        }
        if modifiers.contains(KeyModifiers::SHIFT) && letter.is_lowercase() {
            *letter = letter.to_uppercase().next().unwrap_or(*letter);
        }
        if letter.is_uppercase() {
            modifiers.insert(KeyModifiers::SHIFT);
        }
    }
    Some(event)
}

/// The key in the same place of a US keyboard, which the kitty protocol gives third: `CSI key:shifted:base`.
fn base_key(sequence: &str) -> Option<char> {
    let codes = sequence.strip_prefix("\x1b[")?.split([';', 'u']).next()?;
    char::from_u32(codes.split(':').nth(2)?.parse().ok()?)
}

fn latin(letter: char) -> Option<char> {
    let letter = letter.to_lowercase().next()?;
    let [own, latin] = CYRILLIC;
    own.chars().zip(latin.chars()).find_map(|(own, latin)| (own == letter).then_some(latin))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::keys::Key;

    /// `|` stands between two reads, and `||` for a pause that outlasts the timeout.
    fn decoded(input: &str) -> String {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        for read in input.split('|').chain([""]) {
            events.extend(match read {
                "" if decoder.timeout().is_some() => decoder.time_out(),
                _ => decoder.feed(read.as_bytes()),
            });
        }
        let name = |event: Event| match event {
            Event::Key(key) => Key::from(key).to_string(),
            Event::Paste(text) => format!("{text:?}"),
            Event::Mouse(mouse) => format!("{:?}", mouse.kind),
            other => format!("{other:?}"),
        };
        Vec::from_iter(events.into_iter().map(name)).join(" ")
    }

    #[test]
    fn a_key_is_the_same_in_each_form_and_on_each_layout() {
        for (forms, key) in [
            (&["\x1b[13;2u", "\x1b[27;2;13~"][..], "shift-enter"),
            (
                &[
                    "\x03",
                    "\x1b[99;5u",
                    "\x1b[27;5;99~",
                    "\x1b[1089::99;5u",
                    "\x1b[1089;5u",
                    "\x1b[968::99;5u",
                ],
                "ctrl-c",
            ),
            (&["\x1b>", "\x1b[46:62;4u"], "alt->"),
            (&["\x1bя", "\x1b[1103::122;3u"], "alt-я"),
            (&["\x1b", "\x1b[27u"], "esc"),
            (&["\x1b[A", "\x1bOA"], "up"),
        ] {
            forms.iter().for_each(|form| assert_eq!(decoded(form), key, "{form:?}"));
        }
        for form in ["\x1b[97;4u", "\x1b[97:65;4u", "\x1b[27;4;65~"] {
            assert_eq!(
                Decoder::default().feed(form.as_bytes()),
                [Event::Key(KeyEvent::new(KeyCode::Char('A'), KeyModifiers::ALT | KeyModifiers::SHIFT))],
                "{form:?}"
            );
        }
    }

    #[test]
    fn a_sequence_is_the_same_wherever_it_is_cut() {
        let all =
            "a\x1b[200~one\r\x1b[A二\x1b[201~\x1b[<65;20;10M界\x1b[1;5C\x1bOP\x1b]11;rgb:0/0/0\x1b\\\x1b[I"
                .as_bytes();
        let whole = Decoder::default().feed(all);
        assert_eq!(whole.len(), 7);
        assert_eq!(whole[1], Event::Paste("one\r\x1b[A二".into()));
        for size in 1..all.len() {
            let mut decoder = Decoder::default();
            assert_eq!(Vec::from_iter(all.chunks(size).flat_map(|read| decoder.feed(read))), whole, "{size}");
        }
    }

    #[test]
    fn escape_is_a_key_of_its_own_unless_a_sequence_follows() {
        assert_eq!(decoded("\x1b|x"), "esc x");
        assert_eq!(decoded("\x1b\x1b"), "esc esc");
        assert_eq!(decoded("\x1b\x1b[A"), "esc up");
        assert_eq!(decoded("\x1b|O|x"), "esc O x");
        assert_eq!(decoded("\x1b||[|A"), "esc [ A");
        assert_eq!(decoded("\x1b["), "alt-[");
        let mut decoder = Decoder::default();
        assert_eq!((decoder.feed(b"\x1b"), decoder.timeout()), (Vec::new(), Some(KEY_TIMEOUT)));
    }

    #[test]
    fn a_sequence_is_never_typed_even_after_a_long_cut() {
        assert_eq!(decoded("\x1b||[200~ls\r||pwd\x1b[201~"), r#"esc "ls\rpwd""#);
        assert_eq!(decoded("\x1b[||200~ls\r\x1b[201~"), r#"alt-[ "ls\r""#);
        assert_eq!(decoded("\x1b||[2|00~ls\r\x1b[201~"), r#"esc "ls\r""#);
        assert_eq!(decoded("\x1b||[D"), "esc left");
        assert_eq!(decoded("\x1b||[c"), "esc [ c");
        assert_eq!(decoded("\x1b||[<64;2;1M"), "esc ScrollUp");
    }
}

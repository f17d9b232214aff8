//! Scans a program's output before the emulator does. It limits the sequences that the emulator would take at any
//! length, and picks out those that the emulator ignores.

use crate::model::limits;

/// The longest title, link or other OSC string. The rest is dropped.
const LONGEST_STRING: usize = 4096;
const CLIPBOARD: &[u8] = b"52;";
const MOST_REPEATS: u32 = 1000;
const ESCAPE: u8 = 0x1b;
const CANCEL: u8 = 0x18;

#[derive(Default)]
enum State {
    #[default]
    Text,
    Escape,
    /// A control sequence (CSI), with the start of its parameters.
    Control(Vec<u8>),
    /// An operating system command (OSC), with its text so far.
    String(Vec<u8>),
}

pub enum Piece<'a> {
    Output(&'a [u8]),
    /// The text of an OSC. It comes after the output that has it, and not at all if it was too long.
    Command(Vec<u8>),
}

fn longest(string: &[u8]) -> usize {
    if string.starts_with(CLIPBOARD) { limits::CLIPBOARD.div_ceil(3) * 4 + 16 } else { LONGEST_STRING }
}

#[derive(Default)]
pub struct Filter {
    state: State,
    /// The last text may have been a combining mark, which a repeat would pile onto one cell.
    is_after_wide_text: bool,
    /// xterm's modifyOtherKeys mode.
    pub modifies_other_keys: bool,
}

impl Filter {
    pub fn pass(&mut self, mut output: &[u8], mut keep: impl FnMut(Piece)) {
        let (whole, mut start) = (output, 0);
        while let Some((&byte, rest)) = output.split_first() {
            if matches!(self.state, State::Text) && byte != ESCAPE {
                let (text, rest) = output.split_at(memchr::memchr(ESCAPE, output).unwrap_or(output.len()));
                self.is_after_wide_text = text
                    .iter()
                    .rfind(|byte| !byte.is_ascii_control())
                    .map_or(self.is_after_wide_text, |byte| !byte.is_ascii());
                output = rest;
                continue;
            }
            if let (State::String(text), ESCAPE | 0x07) = (&mut self.state, byte)
                && text.len() <= longest(text)
            {
                let end = whole.len() - rest.len();
                keep(Piece::Output(&whole[start..end]));
                keep(Piece::Command(std::mem::take(text)));
                start = end;
            }
            if let Some(instead) = self.step(byte) {
                keep(Piece::Output(&whole[start..whole.len() - output.len()]));
                keep(Piece::Output(instead));
                start = whole.len() - rest.len();
            }
            output = rest;
        }
        keep(Piece::Output(&whole[start..]));
    }

    /// Gives what takes the byte's place, if it is not to pass.
    fn step(&mut self, byte: u8) -> Option<&'static [u8]> {
        match (&mut self.state, byte) {
            (_, ESCAPE) => self.state = State::Escape,
            (_, CANCEL | 0x1a) | (State::String(_), 0x07) => self.state = State::Text,
            (State::String(text), _) => {
                text.extend((text.len() <= longest(text)).then_some(byte));
                if text.len() > LONGEST_STRING {
                    return Some(&[]);
                }
            }
            (State::Escape, b'[') => self.state = State::Control(Vec::new()),
            (State::Escape, b']') => self.state = State::String(Vec::new()),
            (_, ..0x20 | 0x7f..) => {}
            (State::Control(parameters), ..0x40) => parameters.extend((parameters.len() < 8).then_some(byte)),
            (State::Control(parameters), end) => {
                let parameters = std::mem::take(parameters);
                let is_wide = self.is_after_wide_text;
                self.state = State::Text;
                match (end, &parameters[..]) {
                    (b'm', [b'>', b'4', level @ ..]) => {
                        self.modifies_other_keys = matches!(level, b";1" | b";2")
                    }
                    (b'b', count)
                        if is_wide
                            || count.len() > 4
                            || str::from_utf8(count)
                                .ok()?
                                .parse()
                                .map_or(!count.is_empty(), |count: u32| count > MOST_REPEATS) =>
                    {
                        return Some(&[CANCEL]);
                    }
                    _ => {}
                }
            }
            (State::Escape | State::Text, _) => self.state = State::Text,
        }
        None
    }
}

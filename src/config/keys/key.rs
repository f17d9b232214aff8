//! One key, as a terminal reports it and as the user writes it.

use std::fmt;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(KeyCombination);

impl Key {
    pub fn is_text(self) -> bool {
        matches!(self.0.codes.first(), KeyCode::Char(_))
            && (self.0.modifiers - KeyModifiers::SHIFT).is_empty()
    }
}

impl From<KeyEvent> for Key {
    fn from(mut event: KeyEvent) -> Self {
        event.modifiers.remove(KeyModifiers::META);
        // Terminals disagree on whether `?` comes with Shift; the character already says it all.
        if matches!(event.code, KeyCode::Char(c) if !c.is_ascii_alphabetic()) {
            event.modifiers.remove(KeyModifiers::SHIFT);
        }
        Self(KeyCombination::from(event).normalized())
    }
}

impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        key.0.into()
    }
}

impl std::str::FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // crokey would read "G" as "g".
        let capital = matches!(text.as_bytes(), [b'A'..=b'Z']);
        let parsed = crokey::parse(&if capital { format!("shift-{text}") } else { text.to_owned() });
        let key = parsed.ok().filter(|key| key.is_ansi_compatible());
        key.map(|key| Self(key.normalized())).ok_or_else(|| {
            format!("{text:?} is not a key; write it like \"x\", \"X\", \"ctrl-x\" or \"pageup\"")
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.codes.first() {
            KeyCode::Char(c) if *c != ' ' && self.is_text() => write!(f, "{c}"),
            _ => f.write_str(&self.0.to_string().to_lowercase()),
        }
    }
}

/// One key or a list of them, as the user writes it.
#[derive(Deserialize)]
#[serde(try_from = "OneOrMany")]
pub struct Keys(pub(super) Vec<Key>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key or a list of keys, in quotes")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<OneOrMany> for Keys {
    type Error = String;

    fn try_from(written: OneOrMany) -> Result<Self, String> {
        let names = match written {
            OneOrMany::One(name) => vec![name],
            OneOrMany::Many(names) => names,
        };
        names.iter().map(|name| name.parse()).collect::<Result<_, _>>().map(Self)
    }
}

//! Makes text fit to be sent to a chat: safe to show, and short enough for one message.

use super::commands;
use crate::model::{chat::Channel, text};

/// An invisible character that keeps a service from taking a word for a mention or a command.
pub const JOINER: char = '\u{2060}';
pub const BROKEN_SETTINGS: &str =
    "the settings have a mistake, so nobody's rights are known; `pilothouse doctor` names it";

pub fn flooded(most: usize) -> String {
    format!(
        "That is over {most} messages a minute. Those past it are not heard; send them again in a minute."
    )
}

/// Makes sure that no word mentions someone, or can be tapped as one of our commands. All text from an agent
/// must pass it.
pub fn defuse(text: &str) -> String {
    let text = text::visible(text);
    let mut safe = String::new();
    let mut end = 0;
    for at in live_signs(&text) {
        safe += &text[std::mem::replace(&mut end, at)..at];
        safe.push(JOINER);
    }
    safe + &text[end..]
}

/// The place behind each sign that begins a mention or a command.
pub fn live_signs(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices(['@', '/']).filter_map(|(at, sign)| {
        let rest = &text[at + 1..];
        let word = || rest.split(|sign: char| !sign.is_ascii_alphanumeric()).next().unwrap_or_default();
        let is_live = match sign {
            "@" => rest.starts_with(char::is_alphanumeric),
            _ => commands::is_name(word()),
        };
        (is_live && !text[..at].ends_with(|before: char| before.is_ascii_alphanumeric())).then_some(at + 1)
    })
}

/// Splits a text into messages, at a line break where it can.
pub fn pieces(mut text: &str, channel: Channel) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let mut left = channel.room().0;
        let overflows = |sign: char| {
            // A service may need these as entities.
            let weight = if "&<>".contains(sign) { 5 } else { sign.len_utf16() };
            left.checked_sub(weight).map(|rest| left = rest).is_none()
        };
        let end = text.find(overflows).map_or(text.len(), |full| {
            let after = |sign| text[..full].rfind(sign).map(|at| at + 1).filter(|at| *at > full / 2);
            after('\n').or_else(|| after(' ')).unwrap_or(full)
        });
        pieces.extend(Some(&text[..end]).filter(|piece| !piece.trim().is_empty()));
        text = &text[end..];
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_what_would_act_is_defused() {
        assert_eq!(
            defuse("@all tap /approve (a1), me@example.com src/new /usr\u{202e}").replace(JOINER, "·"),
            "@·all tap /·approve (a1), me@example.com src/new /usr<U+202E>"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pieces_fit_and_lose_nothing(parts in prop::collection::vec(("[a&<😀界\n ]", 1..3000_usize), 1..8)) {
            let text: String = parts.iter().map(|(sign, count)| sign.repeat(*count)).collect();
            let pieces = pieces(&text, Channel::Slack);
            prop_assert!(pieces.iter().all(|piece| piece.replace('&', "&amp;").replace('<', "&lt;").encode_utf16().count() <= 3000));
            prop_assert_eq!(pieces.concat().replace(['\n', ' '], ""), text.replace(['\n', ' '], ""));
        }
    }
}

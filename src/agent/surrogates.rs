//! Agents written in JavaScript cut long output by UTF-16 units, and so can leave half an emoji in
//! a JSON string. A strict parser would refuse the whole line for it.

use std::borrow::Cow;

pub fn replace_lone(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => at + 12,
            Some(0xD800..=0xDFFF) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

#[test]
fn only_unpaired_halves_are_replaced() {
    let line = r#""cut \ud83d, whole \ud83d\ude00, text \\ud83d, tail \ude00""#;
    let text: String = serde_json::from_str(&replace_lone(line)).unwrap();
    assert_eq!(text, "cut \u{fffd}, whole 😀, text \\ud83d, tail \u{fffd}");
}

//! The content of the messages that go out.

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::model::chat::OutboundMessage;

/// Only `plain_text`, in which no tag mentions anyone.
pub fn card(outbound: &OutboundMessage) -> String {
    let plain = |text: &str| json!({"tag": "plain_text", "content": text});
    let button = |(label, command): (&str, String)| {
        let value = json!({"command": command, "within": outbound.thread.parts().1});
        json!({"tag": "button", "text": plain(label), "behaviors": [{"type": "callback", "value": value}]})
    };
    let elements = Vec::from_iter(
        [json!({"tag": "div", "text": plain(&outbound.text)})]
            .into_iter()
            .chain(outbound.buttons().into_iter().map(button)),
    );
    json!({"schema": "2.0", "config": {"update_multi": true}, "body": {"elements": elements}}).to_string()
}

/// Rich text, in rows of elements whose text is taken as it is. It has no style for code within a line.
pub fn post(outbound: &OutboundMessage) -> String {
    let mut rows = vec![Vec::<Value>::new()];
    for (text, style) in outbound.spans() {
        if style.is_code_block {
            rows.pop_if(|row| row.is_empty());
            rows.extend([vec![json!({"tag": "code_block", "text": text})], Vec::new()]);
            continue;
        }
        let names = [(style.is_bold, "bold"), (style.is_italic, "italic"), (style.is_struck, "lineThrough")];
        let names = Vec::from_iter(names.into_iter().filter_map(|(is_on, name)| is_on.then_some(name)));
        let text = if style.is_code { format!("`{text}`") } else { text.to_owned() };
        if let Some(row) = rows.last_mut() {
            row.push(json!({"tag": "text", "text": text, "style": names}));
        }
    }
    rows.pop_if(|row| row.is_empty());
    json!({"zh_cn": {"content": rows}}).to_string()
}

/// Feishu's audit refuses e-mail addresses and phone numbers. Nothing is left out, so a request is still shown whole.
pub fn for_audit(text: &str) -> String {
    let pattern = Regex::new(r"(?-u)([[:alnum:]_])@([[:alnum:]])|[0-9]{11,}").expect("it is a pattern");
    let disguise = |found: &Captures| match (found.get(1), found.get(2)) {
        (Some(before), Some(after)) => format!("{} [at] {}", before.as_str(), after.as_str()),
        _ => Vec::from_iter(found[0].as_bytes().chunks(4).map(String::from_utf8_lossy)).join("·"),
    };
    pattern.replace_all(text, disguise).into_owned()
}

#[test]
fn addresses_and_phone_numbers_are_broken_up_and_stay_readable() {
    assert_eq!(
        for_audit("me@example.com, 13800138000, @types 2024"),
        "me [at] example.com, 1380·0138·000, @types 2024"
    );
}

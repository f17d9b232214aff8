//! What an MCP server asks the user through its agent: a form, a confirmation, or a visit to a page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::{Answer, Question, Subject};

const YES: &str = "Yes";
const NO: &str = "No";

#[derive(Default, Serialize, Deserialize)]
pub struct Form {
    #[serde(default)]
    properties: BTreeMap<String, Field>,
}

#[derive(Serialize, Deserialize)]
struct Field {
    #[serde(rename = "type")]
    kind: Option<String>,
    title: Option<String>,
    #[serde(rename = "enum", default)]
    values: Vec<String>,
    #[serde(rename = "oneOf", alias = "anyOf", default)]
    titled_values: Vec<Constant>,
    /// The field of each item, if this is a list.
    items: Option<Box<Field>>,
}

#[derive(Serialize, Deserialize)]
struct Constant {
    #[serde(rename = "const")]
    value: String,
}

impl Field {
    fn choices(&self) -> Vec<String> {
        let titled = self.titled_values.iter().map(|constant| &constant.value);
        match (self.kind.as_deref(), &self.items) {
            (Some("boolean"), _) => vec!["true".to_owned(), "false".to_owned()],
            (_, Some(items)) => items.choices(),
            _ => self.values.iter().chain(titled).cloned().collect(),
        }
    }

    fn value(&self, reply: String) -> Value {
        match self.kind.as_deref() {
            None | Some("string") => Value::String(reply),
            Some("array") => reply.split(',').map(str::trim).collect(),
            Some(_) => serde_json::from_str(&reply).unwrap_or(Value::String(reply)),
        }
    }
}

impl Form {
    pub fn questions(&self, server: &str, message: &str, page: Option<&str>) -> Subject {
        let asked = format!("{server} asks: {message}");
        let of_field = |(name, field): (&String, &Field)| Question {
            several: field.items.is_some(),
            ..Question::among(format!("{asked} ({})", field.title.as_ref().unwrap_or(name)), field.choices())
        };
        let confirm = |question| vec![Question::among(question, [YES, NO].map(str::to_owned))];
        Subject::Questions(match page {
            Some(page) => confirm(format!("{asked} Open {page} in your browser. Have you finished there?")),
            None if self.properties.is_empty() => confirm(asked),
            None => self.properties.iter().map(of_field).collect(),
        })
    }

    /// Anything but a plain yes declines a confirmation.
    pub fn reply(&self, answer: Answer) -> Value {
        let is_yes = |reply: &String| [YES, "y"].iter().any(|yes| reply.trim().eq_ignore_ascii_case(yes));
        let replies = match answer {
            Answer::Allow => Vec::new(),
            Answer::Replies(replies) if !self.properties.is_empty() || replies.iter().all(is_yes) => replies,
            _ => return json!({"action": "decline"}),
        };
        let content = self
            .properties
            .iter()
            .zip(replies)
            .map(|((name, field), reply)| (name.clone(), field.value(reply)));
        json!({"action": "accept", "content": Map::from_iter(content)})
    }
}

#[test]
fn replies_get_the_types_of_their_fields_and_only_a_yes_confirms() {
    let replies = |words: &[&str]| Answer::Replies(words.iter().map(|word| word.to_string()).collect());
    let form: Form = serde_json::from_value(json!({"properties": {
        "count": {"type": "integer"}, "tags": {"type": "array", "items": {"enum": ["a", "b"]}}, "zip": {"type": "string"},
    }}))
    .unwrap();
    assert_eq!(
        form.reply(replies(&["3", "a, b", "01"]))["content"],
        json!({"count": 3, "tags": ["a", "b"], "zip": "01"})
    );
    let actions =
        ["yes", "No", "not yet"].map(|word| Form::default().reply(replies(&[word]))["action"].clone());
    assert_eq!(actions, ["accept", "decline", "decline"]);
}

//! Fuzzes a parser with good JSON in which one value is odd, since random bytes never get past the first brace.
//! `PROPTEST_CASES` makes the runs longer, and `PROPTEST_RNG_SEED` changes their seed.

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// Which value of a document is changed, and into what.
pub type Twist = (Index, Index);

pub fn runs(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, item)| pointers(item, format!("{here}/{at}"), all))
        }
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            pointers(field, format!("{here}/{}", name.replace('~', "~0").replace('/', "~1")), all)
        }),
        _ => {}
    }
    all.push(here);
}

/// Odd replacements for `value`. Most have its type, so that the parser accepts them.
fn odd(value: &Value) -> Vec<Value> {
    let mut choices = match value {
        Value::Number(_) => vec![
            json!(0),
            json!(-1),
            json!(u64::MAX),
            json!(i64::MAX),
            json!(i64::MIN),
            json!(u32::MAX),
            json!(1e308),
        ],
        Value::String(text) => {
            let (start, end) = text.split_at(text.floor_char_boundary(text.len() / 2));
            let wide = text.replace(|sign: char| sign.is_ascii_alphanumeric(), "界");
            let texts = [
                "",
                " \n",
                "\0\x1b[2J\u{202e}",
                "../..",
                "-99999999999999999999",
                "@@ -0,0 +18446744073709551615,9 @@\n+é\n+é",
                start,
                end,
                &wide,
                &text.repeat(3),
            ];
            texts.map(Value::from).into()
        }
        Value::Array(items) => vec![json!([]), json!([items.as_slice(); 3].concat())],
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Object(_) | Value::Null => vec![json!({}), json!("text")],
    };
    choices.push(Value::Null);
    choices
}

pub fn twisted(json: &str, twists: &[Twist]) -> String {
    let mut whole: Value = serde_json::from_str(json).unwrap();
    for (place, choice) in twists {
        let mut all = Vec::new();
        pointers(&whole, String::new(), &mut all);
        let value = whole.pointer_mut(place.get::<String>(&all)).unwrap();
        *value = choice.get(&odd(value)).clone();
    }
    whole.to_string()
}

/// What is stored and cannot be read again would spoil every list that it is in.
#[track_caller]
pub fn assert_can_be_stored<T: Serialize + DeserializeOwned>(value: &T) {
    let stored = serde_json::to_string(value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&stored).err().map(|error| error.to_string()), None, "{stored}");
}

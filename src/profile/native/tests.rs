use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

/// Each holds the same, with the comments `top`, `beside` and `end` where the format has comments.
const SAMPLES: [(&str, &str); 4] = [
    (
        "a.json",
        "{\n  \"model\": \"old\",\n  \"servers\": {\n    \"mine\": {\"command\": \"x\"}\n  },\n  \"list\": [\"a\", \"b\"]\n}\n",
    ),
    (
        "a.jsonc",
        "// top\n{\n  \"model\": \"old\", // beside\n  \"servers\": {\n    \"mine\": {\"command\": \"x\"},\n  },\n  \"list\": [\"a\", \"b\"],\n}\n// end\n",
    ),
    (
        "a.toml",
        "# top\nmodel = \"old\" # beside\nlist = [\"a\", \"b\"]\n\n[servers.mine]\ncommand = \"x\"\n# end\n",
    ),
    (
        "a.yaml",
        "# top\nmodel: \"old\" # beside\nservers:\n  mine:\n    command: x\nlist:\n  - a\n  - b\n# end\n",
    ),
];

fn rewritten(name: &str, text: &str, value: &Value) -> String {
    let mut document = Document::parse(name.as_ref(), text.to_owned()).unwrap();
    document.value = value.clone();
    document
        .changed_text()
        .unwrap_or_else(|error| panic!("{error}\n{text}\n{value}"))
        .unwrap_or(text.to_owned())
}

fn changed(text: &str) -> Value {
    json!({
        "model": text, "list": ["a", "b", {"name": text}], "new": {"deep": {"on": true}},
        "servers": {"mine": {"command": "x"}, format!("n{text}"): {"args": [text], "env": {"A": "1"}}},
    })
}

#[test]
fn a_change_and_its_undoing_keep_comments_layout_and_line_endings() {
    for (name, text) in SAMPLES {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let before = Document::parse(name.as_ref(), text.clone()).unwrap().value;
            let after = rewritten(name, &text, &changed("new"));
            for comment in [" top", " beside", " end"] {
                assert_eq!(after.contains(comment), text.contains(comment), "{after}");
            }
            // A list on one line is spread over several to take an object.
            let squeezed = |text: &str| text.replace([' ', '\n', '\r', ','], "");
            let undone = rewritten(name, &after, &before);
            assert_eq!(squeezed(&undone), squeezed(&text));
            assert_eq!(undone.contains("\r\n"), text.contains("\r\n"));
        }
    }
}

#[test]
fn a_file_that_is_empty_or_only_comments_takes_values() {
    for (name, text) in
        [("a.json", ""), ("a.jsonc", "// mine\n"), ("a.toml", "# mine"), ("a.yaml", ""), ("a.yaml", "# mine")]
    {
        assert!(rewritten(name, text, &changed("new")).contains(text.trim()));
    }
}

#[test]
fn a_text_of_several_lines_in_a_windows_file_reads_the_same_and_hinders_no_change() {
    let text = "note = '''\r\none\r\ntwo'''\r\n";
    let after = rewritten("a.toml", text, &json!({"note": "one\ntwo", "on": true}));
    assert_eq!(after, format!("{text}on = true\r\n"));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (name, text) in [
        ("a.json", "{\n  \"a\": 1,\n  \"b\": ?\n}"),
        ("a.toml", "a = 1\n\nb = \n"),
        ("a.yaml", "a: 1\nb: 2\nc: d: e\n"),
    ] {
        let error = Document::parse(name.as_ref(), text.into()).err().unwrap().to_string();
        assert!(error.starts_with(&format!("{name}:3: ")), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn any_text_stays_text(text in "[ -~\n\t界é]{0,16}") {
        for (name, sample) in SAMPLES {
            let after = rewritten(name, sample, &changed(&text));
            prop_assert_eq!(Document::parse(name.as_ref(), after).unwrap().value, changed(&text));
        }
    }
}

//! Finds the parts of an agent's settings file that could make something run.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use crate::config::sandbox::Harmless;

/// How a command or a skill embeds a line for the shell.
const SHELL_MARKS: [&str; 3] = ["!`", "```!", "!{"];

/// None if the file is not understood, so that all of it counts.
pub fn runnable(path: &Path, bytes: &[u8], harmless: &Harmless) -> Option<BTreeSet<String>> {
    let name = path.file_name()?.to_str()?;
    if bytes.trim_ascii().is_empty() || harmless.files.iter().any(|glob| fast_glob::glob_match(glob, name)) {
        return Some(BTreeSet::new());
    }
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    let parts = |text: &str| match path.extension()?.to_str()? {
        "md" | "mdc" => of_markdown(text, harmless),
        "json" | "jsonc" => of_settings(
            &jsonc_parser::parse_to_serde_value::<Value>(text, &Default::default()).ok()?,
            harmless,
        ),
        "toml" => of_settings(&toml::from_str(text).ok()?, harmless),
        _ => None,
    };
    parts(text).or_else(|| {
        let [ours, theirs] = sides_of_conflicts(text)?;
        Some(&parts(&ours)? | &parts(&theirs)?)
    })
}

/// Each server, hook, rule or variable is one part, so that a merge of two files has only parts of theirs.
fn of_settings(settings: &Value, harmless: &Harmless) -> Option<BTreeSet<String>> {
    let mut parts = BTreeSet::new();
    for (key, value) in settings.as_object()?.iter().filter(|(key, _)| !harmless.keys.contains(key)) {
        let Value::Object(table) = value else {
            parts.insert(format!("{key:?} {value}"));
            continue;
        };
        for (inner, value) in
            table.iter().filter(|(inner, _)| !harmless.keys.contains(&format!("{key}.{inner}")))
        {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            parts.extend(items.iter().map(|item| format!("{key:?} {inner:?} {item}")));
        }
    }
    Some(parts)
}

/// Agents read front matter leniently, so it is judged by its lines, and not as YAML.
fn of_markdown(text: &str, harmless: &Harmless) -> Option<BTreeSet<String>> {
    if SHELL_MARKS.iter().any(|mark| text.contains(mark)) {
        return None;
    }
    if !text.trim_start().starts_with("---") {
        return Some(BTreeSet::new());
    }
    let mut lines = text.trim_start().split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    // Some take a language there, and run the front matter as a script.
    lines.next().filter(|line| line.trim_end() == "---")?;
    let front: Vec<_> = lines.take_while(|line| line.trim_end() != "---").collect();
    let is_harmless = |(index, line): (usize, &&str)| {
        index > 0 && line.starts_with([' ', '-'])
            || line
                .split_once(':')
                .is_some_and(|(key, _)| harmless.front_matter.iter().any(|known| known == key))
    };
    Some(BTreeSet::from_iter((!front.iter().enumerate().all(is_harmless)).then(|| front.join("\n"))))
}

/// What a merge that has stopped would leave with each side chosen.
fn sides_of_conflicts(text: &str) -> Option<[String; 2]> {
    let mut sides = [String::new(), String::new()];
    let mut takes = [true, true];
    let mut has_conflict = false;
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("<<<<<<<") => (takes, has_conflict) = ([true, false], true),
            Some("|||||||") => takes = [false, false],
            Some("=======") => takes = [false, true],
            Some(">>>>>>>") => takes = [true, true],
            _ => sides
                .iter_mut()
                .zip(takes)
                .filter(|(_, takes)| *takes)
                .for_each(|(side, _)| side.push_str(line)),
        }
    }
    // Inside a comment, the marks would hide lines from this reading and not from an agent's.
    let has_comment = text.lines().any(|line| line.split('"').step_by(2).any(|code| code.contains("/*")));
    (has_conflict && !has_comment).then_some(sides)
}

#[test]
fn only_what_runs_nothing_has_no_parts() {
    let harmless = &crate::config::tests::load("").unwrap().containment.harmless;
    let count =
        |name: &str, text: &str| runnable(name.as_ref(), text.as_bytes(), harmless).map(|parts| parts.len());
    for (name, text) in [
        (
            "settings.json",
            "\u{feff}{\"model\": \"opus\", \"permissions\": {\"deny\": [\"Bash\"], \"allow\": []}}\r\n",
        ),
        ("settings.json", "{\n<<<<<<< HEAD\n\"model\": \"a\"\n=======\n\"model\": \"b\"\n>>>>>>> b\n}"),
        ("config.toml", "model = 'gpt'"),
        ("review.md", "---\r\nname: review\r\ndescription: >\r\n  Long\r\n---\r\nLook closely!"),
        ("pre-commit", "\n"),
        (".gitignore", "*"),
    ] {
        assert_eq!(count(name, text), Some(0), "{text}");
    }
    for (name, text) in [
        ("settings.json", r#"{"permissions": {"allow": ["Bash"]}}"#),
        ("settings.json", r#"{"env": {"NODE_OPTIONS": "-r x"}}"#),
        ("settings.json", r#"{"newFeature": "x"}"#),
        ("settings.json", "{\n<<<<<<< HEAD\n=======\n\"apiKeyHelper\": \"x\"\n>>>>>>> b\n}"),
        ("opencode.json", "{\"model\": {file:x}}"),
        ("config.toml", "[mcp_servers.a]\ncommand = 'x'"),
        ("review.md", "Status: !`x`"),
        ("review.md", "---\nname: a\nhooks:\n  Stop: x\n---\n"),
        ("review.md", "---\n  hooks: x\n---\n"),
        ("review.md", "---js\n{}\n---\n"),
        ("plugin.js", "x"),
    ] {
        assert_ne!(count(name, text), Some(0), "{text}");
    }
}

//! Reads Codex's `.rules` files, which are Starlark.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::Found;
use crate::model::{Effect, Pattern, Wildcard};

/// A string, a comment, a name, or any other single character, of Starlark.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#[^\n]*|\w+|\S"#;
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
});

#[derive(Deserialize)]
#[serde(untagged)]
enum Word {
    One(String),
    AnyOf(Vec<String>),
}

/// The most patterns that one rule with alternatives may expand to.
const MOST_PATTERNS: usize = 64;

/// `prefix_rule(pattern = ["git", ["status", "diff"]], decision = "allow")`, with literal values only.
pub fn parse(text: &str) -> Found {
    let tokens = TOKEN.find_iter(text.as_bytes()).map(|token| String::from_utf8_lossy(token.as_bytes()));
    let tokens: Vec<_> = tokens.filter(|token| !token.starts_with('#')).collect();
    let calls = tokens.split(|token| token == "prefix_rule").skip(1);
    let calls = calls
        .map(|call| call.iter().map(|token| &**token).take_while(|token| *token != ")").collect::<Vec<_>>());
    calls.map(|call| (format!("prefix_rule{})", call.concat()), prefix_rule(&call))).collect()
}

fn prefix_rule(call: &[&str]) -> Result<Vec<(Effect, Pattern)>> {
    // The value of a keyword, as JSON.
    let value = |keyword: &str| {
        let rest = &call[call.windows(2).position(|pair| pair == [keyword, "="])? + 2..];
        let end =
            rest.iter().position(|token| *token == "=").map_or(rest.len(), |next| next.saturating_sub(1));
        let json = |(index, token): (usize, &&str)| match token
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\''))
        {
            Some(text) => format!("\"{}\"", text.replace("\\'", "'").replace('"', "\\\"")),
            None if *token == "," && (index + 1 == end || rest[index + 1] == "]") => String::new(),
            None => (*token).to_owned(),
        };
        Some(rest[..end].iter().enumerate().map(json).collect::<String>())
    };
    let words = value("pattern").and_then(|json| serde_json::from_str::<Vec<Word>>(&json).ok());
    let words =
        words.filter(|words| !words.is_empty()).context("its pattern is not a plain list of words")?;
    let effect = match value("decision").as_deref() {
        None | Some("\"allow\"") => Effect::Allow,
        Some("\"prompt\"") => Effect::Ask,
        Some("\"forbidden\"") => Effect::Deny,
        Some(other) => bail!("{other} is no decision"),
    };
    // Codex saves a whole script like this. Here a rule is about the command inside.
    if let [Word::One(shell), Word::One(flag), Word::One(script)] = words.as_slice()
        && shell.ends_with("sh")
        && matches!(flag.as_str(), "-c" | "-lc")
    {
        ensure!(!script.contains('*'), "its star would become a wildcard");
        return Ok(vec![(effect, script.parse()?)]);
    }
    let mut lines = vec![Vec::new()];
    for word in words {
        let choices = match word {
            Word::One(word) => vec![word],
            Word::AnyOf(words) => words,
        };
        ensure!(lines.len() * choices.len() <= MOST_PATTERNS, "it has over {MOST_PATTERNS} combinations");
        let extend = |line: &Vec<Wildcard>| {
            choices.iter().map(|word| [&line[..], &[Wildcard::exactly(word)]].concat()).collect::<Vec<_>>()
        };
        lines = lines.iter().flat_map(extend).collect();
    }
    let open = |line: Vec<Wildcard>| Pattern::Command([line, vec![Wildcard::anything()]].concat());
    // Read back as it would be saved, which refuses what cannot be written as a rule.
    lines.into_iter().map(|line| Ok((effect, open(line).to_string().parse()?))).collect()
}

#[test]
fn codexs_prefix_rules_keep_their_meaning() {
    let text = "# prefix_rule(pattern=[\"rm\"])\nprefix_rule(pattern=[\"git\", [\"add\", 'commit',]], justification=\"ok :)\")\r\n\
            prefix_rule(\n  decision = 'forbidden', # never\n  pattern = [\"rm\", \"*\"],\n)\nprefix_rule(pattern=WORDS)";
    assert_eq!(
        super::shown(parse(text)),
        ["allow git add *", "allow git commit *", "deny rm '*' *", "skipped"]
    );
}

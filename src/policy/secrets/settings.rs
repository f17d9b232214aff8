//! Removes or masks the secrets in a settings file of any usual format.

use std::{ops::Range, sync::LazyLock};

use anyhow::{Context, Result};
use regex::bytes::Regex;

use super::{NAME, compile};

const MASK: &str = "••••";

/// The patterns for settings files. The one group of each is the secret.
static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let named = format!(r#"{NAME}["']?[ \t]*[:=][ \t]*"#);
    let patterns = [
        format!(r#"{named}"((?:[^"\\\n]|\\.)+)"#),
        format!(r"{named}'([^'\n]+)"),
        format!(r#"(?m)^[ \t]*[^\s"'=]*?{named}([^\s"'{{\[][^\r\n]*)"#),
        format!(r#"{NAME}=([^\s"'&\\]+)"#),
        format!(r#"--[\w-]*{NAME}(?:"\s*,\s*"| )([^\s"'\\-][^\s"'\\]*)"#),
        r#"\w://([^/\s"'@]*:[^/\s"'@]+@)"#.to_owned(),
        r#"https?://([^/\s"'@]+@)"#.to_owned(),
        r#"[?&]key=([^\s"'&\\]+)"#.to_owned(),
        r"\bBearer ([\w.~+/=-]{8,})".to_owned(),
        r"<servers>((?s:.)*?)</servers>".to_owned(),
        format!(r"<[\w.-]*(?:{NAME}|passphrase)>([^<]+)<"),
        r"(?-i)\b((?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA)[\w-]{12,})".to_owned(),
    ];
    patterns.iter().map(|pattern| compile(pattern)).collect()
});

/// Compiles the patterns on a thread of their own, for a process that starts only one sandbox.
pub fn compile_ahead() {
    std::thread::spawn(|| LazyLock::force(&SECRETS));
}

/// Where the secrets are, in order and without overlaps.
fn spans(text: &str) -> Vec<Range<usize>> {
    let found = SECRETS.iter().flat_map(|pattern| pattern.captures_iter(text.as_bytes()));
    let mut spans: Vec<_> = found.filter_map(|groups| Some(groups.get(1)?.range())).collect();
    // These name a secret or switch something, and are none themselves.
    spans.retain(|span| !text[span.clone()].starts_with('$') && text[span.clone()].parse::<bool>().is_err());
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    spans
}

fn replace(original: &str, with: impl Fn(usize, &str) -> String) -> String {
    let mut text = original.to_owned();
    spans(&text)
        .into_iter()
        .enumerate()
        .rev()
        .for_each(|(index, span)| text.replace_range(span.clone(), &with(index, &original[span])));
    text
}

/// Takes the secrets out, and leaves the file valid.
pub fn scrub(text: &str) -> String {
    replace(text, |_, _| String::new())
}

/// Takes out only the secrets whose values look like one too, for code and prose.
pub fn scrub_evident(text: &str) -> String {
    let is_evident = |found: &str| {
        found.len() >= 16 && found.contains(|c: char| c.is_ascii_digit()) && !found.contains([' ', '(', '['])
    };
    replace(text, |_, found| if is_evident(found) { String::new() } else { found.to_owned() })
}

/// Puts a numbered mark in the place of each secret.
pub fn mask(text: &str) -> String {
    replace(text, |index, _| format!("{MASK}{}•", index + 1))
}

/// Puts the secrets of `original` back where `edited` still has their marks.
pub fn unmask(edited: &str, original: &str) -> Result<String> {
    let spans = spans(original);
    let mut pieces = edited.split(MASK);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let secret = piece.split_once('•').and_then(|(number, rest)| {
            Some((spans.get(number.parse::<usize>().ok()?.checked_sub(1)?)?, rest))
        });
        let (span, rest) = secret.with_context(|| {
            format!("a masked key ({MASK}) was changed in part; keep all of it, or replace all of it")
        })?;
        text.extend([&original[span.clone()], rest]);
    }
    Ok(text)
}

#[test]
fn secrets_go_and_all_else_stays() {
    for (before, after) in [
        (
            "registry=https://me:pw@npm.example\n//npm.example/:_authToken=abc\n",
            "registry=https://npm.example\n//npm.example/:_authToken=\n",
        ),
        (
            r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "a\"b", "MODEL": "x"}, "apiKeyHelper": "key.sh"}"#,
            r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "", "MODEL": "x"}, "apiKeyHelper": "key.sh"}"#,
        ),
        (
            "env_key = \"MY_API_KEY\"\nexperimental_bearer_token = 'abc' # mine",
            "env_key = \"MY_API_KEY\"\nexperimental_bearer_token = '' # mine",
        ),
        (
            "[user]\n\temail = me@example.com\n[github]\n\ttoken = abc\r\n",
            "[user]\n\temail = me@example.com\n[github]\n\ttoken = \r\n",
        ),
        (
            r#"["--token", "abc", "--api-key=界", "postgres://me:pw@db/x", "ssh://git@host"]"#,
            r#"["--token", "", "--api-key=", "postgres://db/x", "ssh://git@host"]"#,
        ),
        (
            r#"{"STRIPE_KEY": "abc", "A_TOKEN": "${MINE}", "x": "ghp_0123456789abcdef"}"#,
            r#"{"STRIPE_KEY": "", "A_TOKEN": "${MINE}", "x": ""}"#,
        ),
        ("Never print the password: it is private.", "Never print the password: it is private."),
    ] {
        assert_eq!(scrub(before), after);
        assert_eq!(unmask(&mask(before), before).unwrap(), before);
    }
    let code = r#"{"jsonwebtoken": "^9.0.0"} token = read_token_2(file); key = "#;
    assert_eq!(scrub_evident(&format!("{code}sk-0123456789abcdef")), code);
    assert!(unmask("token = \"••••1\"", "token = \"abc\"").is_err());
}

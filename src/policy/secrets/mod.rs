//! Finds tokens and passwords in prose, or in a settings file of any usual format, by their names or their shapes.

mod files;
mod masker;
mod values;

use std::{ops::Range, sync::LazyLock};

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

pub(super) use self::files::{SecretFiles, read};
pub use self::masker::Masker;

const NAME: &str = r"(?:token|secret|password|passwd|api[_-]?key|access[_-]?key|private[_-]?key|_auth|authident|authorization|extraheader|cookie|(?-i:_KEY|_PAT|_PWD|_PASS|_HEADERS))";
pub const REDACTED: &str = "[redacted]";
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

/// In prose a name is often just a word, so what follows it must look like a secret too.
static NAMED_IN_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r#"(?:{NAME}|passphrase|(?:api|access|secret) key|\bBearer|密码|密钥|令牌)(?:["'`*]*[ \t]*(?:[:=|]|：|是|为)\**| is| was| for \S+ is|\b)[ \t]*["'`*]*(?:Basic |Bearer )?([!#-&(-+\--_a-{{}}~]{{6,}})"#
    ))
});

static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"(?-i)\b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|whsec_|xox[abeprs]-|xapp-|A[KS]IA|AIza|hf_|npm_|pypi-)[\w-]{12,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r#"|\w://[^/\s"'@:]*:([^/\s"'@]+)@|(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z))"#,
        r#"|\bcurl [^\n]{0,300}?(?:-u|--user) ['"]?[^\s:]+:([^\s'"$]+)|\b(?:mysql\w*|mariadb) (?:[^\n]{0,300}? )?-p['"]?([^\s'"$]+)"#,
    ))
});

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build().expect("the pattern is valid")
}

/// Whether a line of git's settings holds a login. A user's name alone in an address is none.
pub fn has_credential(line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let name = key.trim().rsplit('.').next().unwrap_or_default().to_lowercase();
    let is_named =
        ["extraheader", "token", "password", "pass", "secret"].iter().any(|end| name.ends_with(end));
    is_named && !value.trim().is_empty() || value.contains("password=") || masker::has_token(line)
}

/// Replaces each secret in prose by a mark, for text that goes into memory.
pub fn redact(text: &str) -> String {
    let is_no_word = |before: &str, value: &str| {
        !before.is_empty() || value.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    mark(&NAMED_IN_PROSE, &mark(&SHAPED, text, is_no_word), is_named_secret)
}

/// `is_secret` gets what a match has before its group, and the group.
fn mark(pattern: &Regex, text: &str, is_secret: impl Fn(&str, &str) -> bool) -> String {
    let (mut marked, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(groups) = pattern.captures_at(text.as_bytes(), from) {
        let found = groups.iter().skip(1).flatten().next().expect("each pattern has a group");
        let value = &text[found.range()];
        let value = value.strip_suffix('.').unwrap_or(value);
        // A value that is no secret may be the name of one. Going back over a long run would take quadratic time.
        from =
            if value.len() < 200 { found.start().max(groups.get_match().start() + 1) } else { found.end() };
        if is_secret(&text[groups.get_match().start()..found.start()], value) {
            marked.extend([&text[copied..found.start()], REDACTED]);
            (copied, from) = (found.start() + value.len(), found.end());
        }
    }
    marked + &text[copied..]
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let is_code = value.starts_with(['$', '/']) || value.contains(['(', '[', '{', '<']);
    // Such as 32-byte.
    let is_measure = value
        .split_once('-')
        .is_some_and(|(count, unit)| count.parse::<u16>().is_ok() && unit.chars().all(char::is_lowercase));
    let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    let is_stated =
        name.contains([':', '=', '|']) || !name.is_ascii() || name.contains(" is") || name.contains(" was");
    let shortest_unstated = if name.to_lowercase().starts_with("pass") { 8 } else { 16 };
    match name.chars().next_back() {
        _ if is_code || is_measure => false,
        Some('=' | '"' | '\'') if is_stated => true,
        _ if is_stated => is_mixed || value.chars().all(|c| c.is_ascii_digit()),
        last => last == Some(' ') && is_mixed && value.len() >= shortest_unstated && !value.contains('='),
    }
}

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
    let (spans, mut pieces) = (spans(original), edited.split(MASK));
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
fn prose_loses_its_secrets_and_keeps_its_words() {
    for (before, after) in [
        ("The db password is hunter2. Use it", "The db password is *. Use it"),
        ("export API_KEY=letmein && go", "export API_KEY=* && go"),
        ("key sk-ant-api03-0123456789abcdef, then postgres://me:pw@db/x", "key *, then postgres://me:*@db/x"),
        ("Authorization: Bearer 0123456789abcdef0123", "Authorization: Bearer *"),
        ("The secret password: hunter2, or passphrase hunter22x", "The secret password: *, or passphrase *"),
        ("| password | S3cr3tPw1 | `token`: S3cr3tPw1", "| password | * | `token`: *"),
        (
            "curl -s -u admin:letmein x; mysql -u root -pletmein db",
            "curl -s -u admin:* x; mysql -u root -p* db",
        ),
        ("数据库密码是abc12345，别忘", "数据库密码是*，别忘"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\nb", "a\n*\nb"),
        ("{\"password\": \"letmein\"}", "{\"password\": \"*\"}"),
    ] {
        assert_eq!(redact(before), after.replace('*', REDACTED));
    }
    assert_eq!(redact("**Password:** S3cr3tPw1"), "**Password:** [redacted]");
    let harmless = "The token is 32-byte random. Token: refreshed hourly. The secret is rotated; password sha256 hashing; token = read_token2(file); \
                    API_KEY=$MINE; sk-learn-pipelines-guide; npm_config_registry_url";
    assert_eq!(redact(harmless), harmless);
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

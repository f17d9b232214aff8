//! Redacts the secrets in prose, where a name such as "token" is often just a word.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{NAME, REDACTED, compile};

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

/// Replaces each secret in prose by a mark, for text that goes into memory.
pub fn redact(text: &str) -> String {
    let is_no_word = |before: &str, value: &str| {
        !before.is_empty() || value.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    mark(&NAMED_IN_PROSE, &mark(&SHAPED, text, is_no_word), is_named_secret)
}

/// `is_secret` gets what a match has before its group, and the group.
fn mark(pattern: &Regex, text: &str, is_secret: impl Fn(&str, &str) -> bool) -> String {
    let mut marked = String::new();
    let mut copied = 0;
    let mut from = 0;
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

//! Masks known secrets, and tokens by their shape, in what is stored or sent on.
//!
//! No shape takes in a space or a sign of the shell, so a command cannot hide behind a mark.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use regex::bytes::Regex;

use super::{REDACTED, compile, values::PLACEHOLDERS};
use crate::model::limits;

const KEY_START: &str = "PRIVATE KEY";

/// The one group that takes part in a match is the secret.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"(?-i)\b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|whsec_|xox[abeprs]-|xapp-)[\w-]{12,}",
        r"|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{30,}|(?:hf|npm)_[0-9A-Za-z]{30,}|pypi-Ag[\w-]{30,}",
        r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"|://[\w.%+-]*:([\w.%+~!*=-]+)@|https?://(\w{20,})@",
        r"|\b(?i:authorization: *(?:bearer|basic|token)) +([\w.~+/=-]{12,})",
        r#"|\b[A-Z_]*(?:_KEY|TOKEN|SECRET|PASSWORD)=["']?([\w.+/~-]{12,}=*)"#,
    ))
});

/// One line of a private key. It allows for JSON's `\n`, and for numbers or signs that a tool puts before it.
static KEY_LINE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:\\n)?([0-9a-z+/]{20,}=*)"));

fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Most text has none, and finding that out needs no groups.
    let found = TOKEN.find_iter(text.as_bytes()).filter_map(|found| {
        let secret = TOKEN.captures_at(text.as_bytes(), found.start())?.iter().skip(1).flatten().next()?;
        Some(secret.range())
    });
    found.filter(|span| {
        let (before, token) = (&text[..span.start], &text[span.clone()]);
        let has = |is_it: fn(char) -> bool| token.contains(is_it);
        match before.chars().next_back() {
            Some(':') if text[span.end..].starts_with('@') => {
                !PLACEHOLDERS.contains(&token.to_lowercase().as_str())
            }
            Some('-') => !token.starts_with("sk-"),
            // Passes over names such as sk-learn-pipelines-guide and YOUR_ACCESS_TOKEN, and paths.
            _ => {
                !token.starts_with(['/', '.', '~'])
                    && (has(|sign| sign.is_ascii_digit())
                        || token.starts_with("AKIA")
                        || has(char::is_uppercase) && has(char::is_lowercase))
            }
        }
    })
}

pub(super) fn has_token(text: &str) -> bool {
    tokens(text).next().is_some()
}

/// The lines between the head of a private key and its foot.
fn key_lines(text: &str) -> Vec<Range<usize>> {
    let (mut lines, mut from) = (Vec::new(), 0);
    while let Some(head) = text[from..].find(KEY_START).map(|at| from + at) {
        let start = head + KEY_START.len();
        from = text[start..].find(KEY_START).map_or(text.len(), |at| start + at);
        if text[text.floor_char_boundary(head.saturating_sub(24))..head].contains("-BEGIN ") {
            let found =
                KEY_LINE.captures_iter(&text.as_bytes()[start..from]).filter_map(|groups| groups.get(1));
            lines.extend(found.map(|line| start + line.start()..start + line.end()));
        }
    }
    lines
}

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

/// Its clones share what they have learnt. A value stays known when its file has gone.
#[derive(Clone, Default)]
pub struct Masker(Arc<RwLock<Known>>);

impl Masker {
    pub fn learn(&self, values: Vec<String>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if values.iter().all(|value| known.values.contains(value)) {
            return;
        }
        // Each workspace gives its values again before its next output.
        if known.values.len() + values.len() > limits::SECRET_VALUES {
            known.values.clear();
        }
        known.values.extend(values.into_iter().take(limits::SECRET_VALUES));
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
        known.finder = builder.build(&known.values).ok();
    }

    pub fn mask(&self, text: &mut String) {
        let mut spans = key_lines(text);
        spans.extend(tokens(text));
        if let Some(finder) = &self.0.read().unwrap_or_else(PoisonError::into_inner).finder {
            spans.extend(finder.find_iter(text.as_str()).map(|found| found.range()));
        }
        if spans.is_empty() {
            return;
        }
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut copied) = (String::new(), 0);
        for span in spans {
            if span.start >= copied {
                masked.extend([&text[copied..span.start], REDACTED]);
            }
            copied = copied.max(span.end);
        }
        *text = masked + &text[copied..];
    }

    pub fn masked(&self, mut text: String) -> String {
        self.mask(&mut text);
        text
    }
}

#[test]
fn tokens_and_known_values_go_and_all_else_stays() {
    let masker = Masker::default();
    masker.learn(vec!["tiger-lily".into(), "pässwort界".into(), "ghp_0123456789abcdef.more".into()]);
    for (before, after) in [
        ("a=tiger-lily, b=pässwort界; c=ghp_0123456789abcdef.more", "a=*, b=*; c=*"),
        ("sk_live_0123456789abcdef AKIAABCDEFGHIJ012345 sk-ant-api03-0123456789", "* * *"),
        ("echo STRIPE_SECRET=Zq8w7e6r5t4y3u >> .env", "echo STRIPE_SECRET=* >> .env"),
        ("origin https://me:pw@forge.example/a.git (push)", "origin https://me:*@forge.example/a.git (push)"),
        ("curl -H 'Authorization: Bearer 0123456789abcdef' x", "curl -H 'Authorization: Bearer *' x"),
        (
            "1\t-----BEGIN RSA PRIVATE KEY-----\n2\tMIIEvQIBADANBgkqhkiG9w0B\n3\t-----END RSA PRIVATE KEY-----\nabcdefghijklmnopqrstuvwxyz",
            "1\t-----BEGIN RSA PRIVATE KEY-----\n2\t*\n3\t-----END RSA PRIVATE KEY-----\nabcdefghijklmnopqrstuvwxyz",
        ),
    ] {
        assert_eq!(masker.masked(before.into()), after.replace('*', REDACTED));
    }
    for plain in [
        "ASIAN_LANGUAGES_LIST hf_hub_download_v2 sk-learn-pipelines-guide npm_package_Version_2",
        "postgres://user:password@db Authorization: Bearer YOUR_ACCESS_TOKEN xapp-status-applet task-sk-1234567890123",
        "API_KEY=your-key-goes-here TLS_KEY=/etc/ssl/tls1.key",
        "https://me@forge.example/a postgres://me:${PW}@db 0123456789abcdef0123456789abcdef01234567",
        "echo -----BEGIN PRIVATE KEY-----; rm -rf src; echo -----END PRIVATE KEY-----",
    ] {
        assert_eq!(masker.masked(plain.into()), plain);
    }
}

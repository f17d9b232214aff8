//! Picks the values out of a secret file that are worth masking. Masking `true` or `localhost` would only spoil a log.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;

/// The least length of a value whose name says that it is secret, and of any other.
const SHORTEST_NAMED: usize = 6;
const SHORTEST_UNNAMED: usize = 12;
const LONGEST: usize = 4096;
pub const PLACEHOLDERS: [&str; 13] = [
    "pass",
    "password",
    "postgres",
    "secret",
    "changeme",
    "example",
    "localhost",
    "development",
    "production",
    "testing",
    "default",
    "undefined",
    "required",
];
/// The last words of names whose values are plain settings.
const PLAIN_NAMES: [&str; 32] = [
    "DB",
    "DATABASE",
    "ENDPOINT",
    "LLM",
    "PREFIX",
    "STORAGE",
    "DRIVER",
    "PROVIDER",
    "MODE",
    "LEVEL",
    "PROJECT",
    "ALGORITHM",
    "NAME",
    "MODEL",
    "HOST",
    "HOSTNAME",
    "DOMAIN",
    "REGION",
    "ENV",
    "VERSION",
    "PATH",
    "DIR",
    "FILE",
    "MODULE",
    "EMAIL",
    "BUCKET",
    "TYPE",
    "BRANCH",
    "IMAGE",
    "TZ",
    "USER",
    "USERNAME",
];

/// A name and its value, as dotenv, JSON, YAML, TOML, INI and `.netrc` write them.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"(?:([\w.-]+)["']?[ \t]*[=:][ \t]*|\b(password)[ \t]+)"#,
        r#"(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"'{\[][^\r\n]*))"#,
    ))
});

/// `is_secret_name` gets a name as a variable's is written.
pub fn find(text: &str, is_secret_name: impl Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        // A line of a key's body, or a token that has a file to itself.
        let bare = line.trim_end_matches('=');
        if !bare.contains(|sign: char| sign.is_whitespace() || "=:\"#".contains(sign)) && is_random(bare) {
            found.push(bare.to_owned());
            continue;
        }
        found.extend(logins(line).filter(|login| is_worth_masking(login)).map(str::to_owned));
        for groups in PAIR.captures_iter(line.as_bytes()) {
            let parts = Vec::from_iter(groups.iter().skip(1).flatten().map(|part| &line[part.range()]));
            let [name, value] = parts[..] else { continue };
            let value =
                if groups.get(5).is_some() { value.split(" #").next().unwrap_or(value) } else { value };
            let (name, value) = (variable_name(name), value.trim());
            let is_plain = PLAIN_NAMES.contains(&name.rsplit('_').next().unwrap_or_default());
            let is_named = is_secret_name(&name) || name.ends_with("HEADER");
            // A connection string has names and values of its own.
            for (name, inner) in value.split([';', '?', '&']).skip(1).filter_map(|part| part.split_once('='))
            {
                found.extend(
                    (is_secret_name(&variable_name(name)) && is_worth_masking(inner))
                        .then(|| inner.to_owned()),
                );
            }
            if value.contains("://") {
                // What is secret in an address is its login, or a token such as a webhook's.
                let parts = value.split(['/', '?', '&', '=']).skip(3);
                found.extend(parts.filter(|part| is_random(part) && has_digit(part)).map(str::to_owned));
            } else if !is_plain && (is_named && is_worth_masking(value) || is_random(value)) {
                // A key in JSON has its lines in one string, and a header has a scheme before its token.
                let pieces =
                    value.split("\\n").flat_map(str::split_whitespace).filter(|piece| is_random(piece));
                found.extend(pieces.chain([value]).map(str::to_owned));
            }
        }
    }
    found.retain(|value| value.len() <= LONGEST);
    found.dedup();
    found
}

/// `apiKey` and `api-key` become `API_KEY`.
fn variable_name(written: &str) -> String {
    let (mut name, mut before) = (String::new(), '_');
    for sign in written.chars() {
        name.extend((sign.is_uppercase() && before.is_lowercase()).then_some('_'));
        name.push(if sign.is_alphanumeric() { sign.to_ascii_uppercase() } else { '_' });
        before = sign;
    }
    name
}

/// The passwords in its addresses.
fn logins(line: &str) -> impl Iterator<Item = &str> {
    line.split("://").skip(1).filter_map(|rest| {
        let (login, _) = rest.split(['/', ' ', '"']).next()?.rsplit_once('@')?;
        login.split_once(':').map(|(_, password)| password).or(is_random(login).then_some(login))
    })
}

fn has_digit(value: &str) -> bool {
    value.contains(|sign: char| sign.is_ascii_digit())
}

fn is_worth_masking(value: &str) -> bool {
    value.len() >= SHORTEST_NAMED
        && !value.starts_with('<')
        && !value
            .strip_prefix('$')
            .is_some_and(|name| name.starts_with(|c: char| c.is_alphabetic() || "{(_".contains(c)))
        && !PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(value))
        && (value.len() >= SHORTEST_UNNAMED || value.parse::<u64>().is_err())
}

/// Whether a value looks random: unlike a word, a number, a path or a host.
fn is_random(value: &str) -> bool {
    let is_mixed = has_digit(value) && value.contains(char::is_alphabetic);
    let is_path = value.starts_with('/') && value.len() < 64;
    value.len() >= SHORTEST_UNNAMED
        && !value.contains(char::is_whitespace)
        && !value.starts_with(['$', '.', '~', '-'])
        && !is_path
        && !value.contains("localhost")
        && (is_mixed || value.len() >= 20 && !value.contains(['.', '/', ',']))
}

#[test]
fn secrets_are_found_in_any_usual_format_and_plain_settings_are_not() {
    let is_secret_name = |name: &str| ["KEY", "PASSWORD", "TOKEN"].iter().any(|word| name.contains(word));
    for (text, expected) in [
        ("\u{feff}export DB_PASSWORD=tiger-lily # mine\r\nPORT=3000\r\n", &["tiger-lily"][..]),
        ("API_KEY = 'two words'\nSALT=\"9f8e7d6c5b4a39\"", &["two words", "9f8e7d6c5b4a39"]),
        ("DATABASE_URL=postgres://shop:s3cr3t-pw@db.example:5432/shop_development", &["s3cr3t-pw"]),
        ("HOOK=https://chat.example/services/T01/a1b2c3d4e5f6g7", &["a1b2c3d4e5f6g7"]),
        (r#"{"apiKey": "swordfish", "type": "service_account"}"#, &["swordfish"]),
        ("db:\n  password: swordfish\n  host: db1.internal.example\n", &["swordfish"]),
        ("JDBC=jdbc:postgresql://db/x?user=a&password=swordfish", &["swordfish"]),
        ("CONN=Server=db;User Id=sa;Password=swordfish;", &["swordfish"]),
        ("HASH_KEY='$2b$10$abc'", &["$2b$10$abc"]),
        ("TOKEN_STORAGE=cookie\nPOSTGRES_DB=myapp_development_db\nS3_ENDPOINT=s3.us-east-1.example.com", &[]),
        ("machine a.example login me password swordfish", &["swordfish"]),
        ("//npm.example/:_authToken=swordfish", &["swordfish"]),
        ("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B==\n", &["MIIEvQIBADANBgkqhkiG9w0B"]),
        ("NODE_ENV=development\nDB_PASSWORD=postgres\nTOKEN_TTL=360000\nAPI_KEY=\nA_KEY=${B_KEY}", &[]),
        ("MODEL=large-2026-01-01\nAPI=http://localhost:3000/api/v1\nKEY_FILE=certs/a1.pem\nDEBUG=true", &[]),
    ] {
        assert_eq!(find(text, is_secret_name), expected, "{text}");
    }
}

//! Finds tokens and passwords in prose, or in a settings file of any usual format, by their names or their shapes.

mod files;
mod masker;
mod prose;
mod settings;
mod values;

use regex::bytes::{Regex, RegexBuilder};

pub(super) use self::files::{SecretFiles, read};
pub use self::{
    masker::Masker,
    prose::redact,
    settings::{compile_ahead, mask, scrub, scrub_evident, unmask},
};

/// Matches the names that mark a value as secret.
const NAME: &str = r"(?:token|secret|password|passwd|api[_-]?key|access[_-]?key|private[_-]?key|_auth|authident|authorization|extraheader|cookie|(?-i:_KEY|_PAT|_PWD|_PASS|_HEADERS))";
pub const REDACTED: &str = "[redacted]";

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

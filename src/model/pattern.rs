//! The patterns of rules: how they are written, parsed and printed.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{HostPattern, limits, text};

/// `cargo test *`, or with a kind before it, `edit: docs/**`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pattern {
    Command(Vec<Wildcard>),
    /// A glob; one that is relative starts at the workspace.
    Read(String),
    Edit(String),
    /// A host.
    Web(Wildcard),
    Net(HostPattern),
    /// `server.tool`.
    Mcp(Wildcard),
    Tool(Wildcard),
}

/// The texts between the stars of one word.
#[derive(Clone, Debug, PartialEq)]
pub struct Wildcard(Vec<String>);
/// Stands for a star outside quotes while the words are split.
const STAR: char = '\u{fdef}';

impl Wildcard {
    pub fn exactly(text: &str) -> Self {
        Self(vec![text.to_owned()])
    }

    pub fn anything() -> Self {
        Self(vec![String::new(); 2])
    }

    pub(super) fn split(text: &str, star: char) -> Self {
        Self(text.split(star).map(str::to_owned).collect())
    }

    pub fn is_anything(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(String::is_empty)
    }

    /// Its text, if it has no star.
    pub fn literal(&self) -> Option<&str> {
        self.0.first().filter(|_| self.0.len() == 1).map(String::as_str)
    }

    pub fn matches(&self, word: &str) -> bool {
        let [first, middle @ .., last] = self.0.as_slice() else { return self.literal() == Some(word) };
        let between = word.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
        middle.iter().fold(between, |rest, part| Some(rest?.split_once(part.as_str())?.1)).is_some()
    }

    fn quoted(&self) -> String {
        let plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,~^".contains(c);
        let part = |part: &String| match part.chars().all(plain) {
            true => part.clone(),
            false => format!("'{}'", part.replace('\'', r"'\''")),
        };
        let word = self.0.iter().map(part).collect::<Vec<_>>().join("*");
        if word.is_empty() { "''".to_owned() } else { word }
    }
}

impl fmt::Display for Wildcard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("*"))
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let written = written.trim();
        ensure!(written.len() <= limits::PATTERN, "a rule can have at most {} bytes", limits::PATTERN);
        ensure!(
            !written.contains(['\n', STAR]) && text::visible(written) == written,
            "a rule is one line, without control characters"
        );
        let (kind, rest) = written.split_once(':').map_or(("", written), |(kind, rest)| (kind, rest.trim()));
        ensure!(!rest.is_empty(), "the rule is empty; write one like `cargo test *` or `edit: docs/**`");
        let glob = || {
            fast_glob::validate(rest).map_err(|error| anyhow!("{rest:?} is no glob: {error}"))?;
            ensure!(!rest.starts_with('$'), "a glob has no variables; start it with ~ or /");
            ensure!(!rest.starts_with('!'), "a glob cannot be negated; use a deny rule");
            ensure!(!rest.split('/').any(|part| part == ".."), "write the whole path in place of `..`");
            let glob = if rest.ends_with('/') { format!("{rest}**") } else { rest.to_owned() };
            Ok(glob.trim_start_matches("./").to_owned())
        };
        Ok(match kind.to_lowercase().as_str() {
            "read" => Self::Read(glob()?),
            "edit" => Self::Edit(glob()?),
            "web" => {
                ensure!(!rest.contains(['/', ':', ' ']), "a web rule names a host, like `web: docs.rs`");
                Self::Web(Wildcard::split(&rest.to_lowercase(), '*'))
            }
            "net" => Self::Net(rest.parse()?),
            "mcp" => Self::Mcp(Wildcard::split(rest, '*')),
            "tool" => Self::Tool(Wildcard::split(rest, '*')),
            _ => Self::Command(words(written)?),
        })
    }
}

fn words(command: &str) -> Result<Vec<Wildcard>> {
    let mut marked = String::new();
    let mut quote = None;
    let mut escaped = false;
    for c in command.chars() {
        let bare = quote.is_none() && !escaped;
        ensure!(
            !bare || !"|;&<>()`$#".contains(c),
            "a rule matches one command, wherever that stands in a pipeline; leave `{c}` out of `{command}`, or put it in quotes"
        );
        marked.push(match c {
            '*' if bare => STAR,
            // As it comes from a web page, where it would make a deny rule match nothing.
            '\u{a0}' if bare => ' ',
            _ => c,
        });
        match c {
            '\'' | '"' if bare => quote = Some(c),
            _ if !escaped && quote == Some(c) => quote = None,
            _ => {}
        }
        escaped = c == '\\' && !escaped && quote != Some('\'');
    }
    let mut words = shlex::split(&marked).context("a quote is not closed")?;
    // A rule holds whichever ordinary variables its command is given.
    let sets_variable = |word: &&String| {
        word.split_once('=')
            .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
    };
    words.drain(..words.iter().take_while(sets_variable).count());
    const KEYWORDS: [&str; 11] =
        ["for", "while", "until", "do", "done", "if", "then", "elif", "else", "fi", "case"];
    ensure!(
        words.first().is_some_and(|first| !KEYWORDS.contains(&first.as_str())),
        "`{command}` names no program"
    );
    ensure!(
        !words[0].ends_with(':'),
        "`{}` is no kind of rule; the kinds are read, edit, web, net, mcp and tool, and a command needs none",
        words[0]
    );
    Ok(words.iter().map(|word| Wildcard::split(word, STAR)).collect())
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(words) => {
                f.write_str(&words.iter().map(Wildcard::quoted).collect::<Vec<_>>().join(" "))
            }
            Self::Read(glob) => write!(f, "read: {glob}"),
            Self::Edit(glob) => write!(f, "edit: {glob}"),
            Self::Web(host) => write!(f, "web: {host}"),
            Self::Net(host) => write!(f, "net: {host}"),
            Self::Mcp(name) => write!(f, "mcp: {name}"),
            Self::Tool(name) => write!(f, "tool: {name}"),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_written_as_it_is_read() {
        for text in
            ["cargo test *", "rm -rf '*'", "git commit -m 'it'\\''s; done'", "npm run test:*", "edit: a/**"]
        {
            assert_eq!(text.parse::<Pattern>().unwrap().to_string(), text);
        }
        assert_eq!(" Read:./docs/ ".parse::<Pattern>().unwrap().to_string(), "read: docs/**");
        assert_eq!("NET: [::1]:80".parse::<Pattern>().unwrap().to_string(), "net: localhost:80");
        assert_eq!("edit: ./".parse::<Pattern>().unwrap().to_string(), "edit: **");
        assert_eq!("CI=1 make\u{a0}*".parse::<Pattern>().unwrap().to_string(), "make *");
    }

    #[test]
    fn a_mistake_in_a_pattern_is_named() {
        for (text, cause) in [
            ("", "is empty"),
            ("ls | wc", "leave `|` out"),
            ("echo 'a", "not closed"),
            ("write: a", "no kind of rule"),
            ("edit: {a", "is no glob"),
            ("web: https://docs.rs", "names a host"),
            ("net: https://example.com", "names a host"),
            ("net: example.com:http", "no port"),
            ("ls\nrm", "one line"),
            ("read: $HOME/a", "no variables"),
            ("for a in b", "names no program"),
        ] {
            let error = text.parse::<Pattern>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }

    #[test]
    fn a_star_matches_any_text_and_the_rest_only_itself() {
        let word = Wildcard::split("a*b*a", '*');
        assert!(word.matches("aba") && word.matches("a/b/b/a"));
        assert!(!word.matches("a") && !word.matches("aa") && !word.matches("abax"));
    }
}

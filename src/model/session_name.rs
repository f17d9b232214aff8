//! How a session is named, and referred to by its name or its id.

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Sentence, SessionId, limits, text};

/// A session's id or its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionRef(pub String);

impl SessionRef {
    pub fn unknown(&self) -> Sentence {
        Sentence::hint(format!("there is no session {:?}", self.0), "session list", "shows them")
    }
}

impl From<SessionId> for SessionRef {
    fn from(id: SessionId) -> Self {
        Self(id.to_string())
    }
}

impl From<String> for SessionRef {
    fn from(text: String) -> Self {
        Self(text)
    }
}

pub fn check_name(name: &str) -> anyhow::Result<()> {
    ensure!(!name.trim().is_empty() && name != ".", "a session's name cannot be empty or a dot");
    ensure!(name.chars().count() <= limits::NAME, "a session's name has at most {} characters", limits::NAME);
    ensure!(!name.contains(':'), "a session's name cannot hold a colon, which sets off a host");
    ensure!(!name.starts_with('-'), "a session's name cannot start with a dash, like a flag");
    ensure!(name.parse::<SessionId>().is_err(), "the name {name} looks like a session's id; choose another");
    ensure!(
        text::one_line(name, 2 * limits::NAME) == name,
        "a session's name is one line, without control characters or spaces at its ends"
    );
    Ok(())
}

/// A name from the first words of a prompt that say something.
pub fn name_from_prompt(prompt: &str) -> String {
    const FILLER: [&str; 12] =
        ["a", "an", "the", "please", "can", "could", "you", "to", "of", "in", "for", "i"];
    let start = prompt[..prompt.floor_char_boundary(200)].to_lowercase();
    let words =
        start.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !FILLER.contains(word));
    let name: String = words.take(3).collect::<Vec<_>>().join("-").chars().take(20).collect();
    let name = name.trim_end_matches('-');
    if check_name(name).is_ok() { name.to_owned() } else { "session".to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_the_words_that_matter() {
        assert_eq!(name_from_prompt("Please fix the flaky login test"), "fix-flaky-login");
        assert_eq!(name_from_prompt("修复登录测试"), "修复登录测试");
        assert_eq!(name_from_prompt("s12"), "session");
        assert_eq!(name_from_prompt("?!"), "session");
    }

    #[test]
    fn a_name_cannot_pass_for_something_else() {
        for name in ["", "s7", "box:fix", "--all", "two\nlines", "bell\x07", " padded", "."] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
        assert!(check_name("fix login 2").is_ok());
    }
}

//! Text that is only partly known before a command runs. Unicode's noncharacters stand for the
//! parts that are not, so that it can be joined and split like any other text.

use std::{fmt, ops::Deref};

use crate::model::text;

/// Any text at all.
pub const ANY: char = '\u{fdd0}';
/// A number, a plain name, or a path below a folder: no option, and nothing that leads elsewhere.
pub const NAME: char = '\u{fdd1}';
/// The characters of a glob, where no quote protects them.
const GLOBS: [(char, char); 3] = [('*', '\u{fdd2}'), ('?', '\u{fdd3}'), ('[', '\u{fdd4}')];

pub fn is_stand_in(c: char) -> bool {
    (ANY..=GLOBS[2].1).contains(&c)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value(String);

impl Value {
    pub fn any() -> Self {
        Self(ANY.into())
    }

    pub fn name() -> Self {
        Self(NAME.into())
    }

    /// Text outside quotes. A `[` that is never closed is no glob.
    pub fn unquoted(text: &str) -> Self {
        let marked = |c| {
            GLOBS.iter().find(|glob| glob.0 == c && (c != '[' || text.contains(']'))).map_or(c, |glob| glob.1)
        };
        Self(text.chars().map(marked).collect())
    }

    pub fn push(&mut self, more: &str) {
        self.0.push_str(more);
    }

    /// Output that may or may not come. Without it, the text around it could mean something else.
    pub fn maybe(self) -> Self {
        if self.is_found() { self } else { Self::any() }
    }

    /// Whether each line is a path that a search came up with, so that any of them can be left out.
    pub fn is_found(&self) -> bool {
        self.lines().all(|line| line.contains(NAME) || Self::from(line).is_glob())
    }

    pub fn is_known(&self) -> bool {
        !self.contains(is_stand_in)
    }

    pub fn is_number(&self) -> bool {
        !self.is_empty() && self.chars().all(|c| c == NAME || c.is_ascii_digit())
    }

    pub fn is_unknown(&self) -> bool {
        self.contains(ANY)
    }

    pub fn is_glob(&self) -> bool {
        self.contains(|c| GLOBS.iter().any(|glob| glob.1 == c))
    }

    /// The text, with its globs as they were written.
    pub fn spelled(&self) -> String {
        self.chars().map(|c| GLOBS.iter().find(|glob| glob.1 == c).map_or(c, |glob| glob.0)).collect()
    }

    /// As a pattern for `fast_glob`, in which all else stands for itself.
    pub fn as_glob(&self) -> String {
        let mut glob = String::new();
        for (index, c) in self.char_indices() {
            if "*?[{}\\".contains(c) || c == '!' && index == 0 {
                glob.push('\\');
            }
            glob.push(c);
        }
        Self(glob).spelled()
    }
}

impl Deref for Value {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Value {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

/// Shortens the text to fit into a finding's reason.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.spelled().replace([ANY, NAME], "…");
        let start = shown.char_indices().nth_back(59).map_or(0, |(index, _)| index);
        write!(f, "{}{}", if start > 0 { "…" } else { "" }, text::one_line(&shown[start..], 130))
    }
}

//! What the operator notes while reviewing: comments on lines, and which files they have viewed.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{limits, text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Viewed {
    #[default]
    No,
    Yes,
    /// The file has changed since it was viewed.
    Outdated,
}

/// A line of the new file, or of the old if it was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub line: usize,
    pub removed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub path: String,
    #[serde(flatten)]
    pub place: Place,
    /// The start of that line, by which it is found again once it has moved.
    pub code: String,
    pub text: String,
}

impl Comment {
    pub fn quote(line: &str) -> String {
        text::one_line(line, 200)
    }
}

/// The comments that are not yet sent, by file and line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comments(Vec<Comment>);

fn sort(comments: &mut [Comment]) {
    comments.sort_by(|one, other| (&one.path, one.place).cmp(&(&other.path, other.place)));
}

impl Comments {
    pub fn all(&self) -> &[Comment] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Comment> {
        self.0.iter().filter(move |comment| comment.path == path)
    }

    /// The comment replaces the one on the same line. An empty text only takes that away.
    pub fn with(&self, comment: Comment) -> Result<Self> {
        let mut all = self.0.clone();
        all.retain(|old| (&old.path, old.place, &old.code) != (&comment.path, comment.place, &comment.code));
        all.extend((!comment.text.trim().is_empty()).then_some(comment));
        sort(&mut all);
        let bytes: usize = all.iter().map(|one| one.path.len() + one.code.len() + one.text.len()).sum();
        ensure!(
            bytes <= limits::COMMENTS,
            "a session holds at most {} KiB of comments; send those that it has",
            limits::COMMENTS / limits::KIB
        );
        Ok(Self(all))
    }

    /// Removes these comments. Line numbers are not compared, since they may have moved meanwhile.
    pub fn remove(&mut self, gone: &[Comment]) {
        let key = |one: &Comment| (one.path.clone(), one.code.clone(), one.text.clone());
        let gone = HashSet::<_>::from_iter(gone.iter().map(key));
        self.0.retain(|comment| !gone.contains(&key(comment)));
    }

    /// Gives each of these its new line.
    pub fn renumber(&mut self, moved: &[(Comment, usize)]) {
        for comment in &mut self.0 {
            if let Some((_, line)) = moved.iter().find(|(old, _)| old == comment) {
                comment.place.line = *line;
            }
        }
        sort(&mut self.0);
    }

    pub fn prompt(&self) -> String {
        let part = |Comment { path, place, code, text }: &Comment| {
            let side = if place.removed { " (a line that you removed)" } else { "" };
            format!("\n\n{}:{}{side}\n> {code}\n{text}", text::one_line(path, limits::PATH), place.line)
        };
        format!(
            "I reviewed your changes. Please act on these comments:{}",
            String::from_iter(self.0.iter().map(part))
        )
    }
}

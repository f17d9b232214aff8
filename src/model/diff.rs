//! A change to one file, as unified hunks.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
    /// The whole content is given, and the agent did not say whether the file exists.
    Written,
}

impl FileStatus {
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Modified | Self::Written => 'M',
            Self::Deleted => 'D',
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    pub path: PathBuf,
    pub status: FileStatus,
    pub added: usize,
    pub removed: usize,
    /// Hunks without file headers. A bare `@@` starts one whose line numbers are not known.
    pub diff: String,
}

impl FileDiff {
    pub fn from_hunks(path: PathBuf, status: FileStatus, diff: String) -> Self {
        let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
        Self { path, status, added: count('+'), removed: count('-'), diff }
    }

    pub fn between(path: PathBuf, status: FileStatus, old: &str, new: &str) -> Self {
        let lines = similar::TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(old, new);
        Self::from_hunks(path, status, lines.unified_diff().missing_newline_hint(false).to_string())
    }

    /// The file's path, relative if it lies in `workspace`, with a mark if the file was deleted.
    pub fn heading(&self, workspace: &Path) -> String {
        let path = self.path.strip_prefix(workspace).unwrap_or(&self.path);
        format!("{}{}", path.display(), if self.status == FileStatus::Deleted { " (deleted)" } else { "" })
    }

    /// A replacement somewhere inside a file.
    pub fn of_fragment(path: PathBuf, old: &str, new: &str) -> Self {
        let ended = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
        let mut change = Self::between(path, FileStatus::Modified, &ended(old), &ended(new));
        let unnumbered = |line| if str::starts_with(line, "@@") { "@@\n" } else { line };
        change.diff = change.diff.split_inclusive('\n').map(unnumbered).collect();
        change
    }
}

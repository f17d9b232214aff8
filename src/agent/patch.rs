//! The files of a patch in the `*** Begin Patch` format, which Codex and OpenCode take from their models.

use std::path::Path;

use crate::model::{FileDiff, FileStatus};

pub fn files(patch: &str, cwd: &Path) -> Vec<FileDiff> {
    let mut files: Vec<(&str, FileStatus, String)> = Vec::new();
    for line in patch.lines() {
        // Agents take a header with spaces around it too, or with none after its colon.
        match line.trim().strip_prefix("*** ").map(|header| header.split_once(':').unwrap_or_default()) {
            Some(("Add File", path)) => files.push((path, FileStatus::Added, "@@\n".to_owned())),
            Some(("Move to", path)) => {
                if let Some((_, status, _)) = files.last_mut() {
                    *status = FileStatus::Deleted;
                }
                files.push((path, FileStatus::Added, String::new()));
            }
            Some(("Update File", path)) => files.push((path, FileStatus::Modified, String::new())),
            Some(("Delete File", path)) => files.push((path, FileStatus::Deleted, String::new())),
            Some(_) => {}
            None => {
                if let Some((_, _, diff)) = files.last_mut() {
                    diff.extend([line, "\n"]);
                }
            }
        }
    }
    files
        .into_iter()
        .map(|(path, status, diff)| FileDiff::from_hunks(cwd.join(path.trim()), status, diff))
        .collect()
}

//! Decides which actions go ahead and which need a person. Only reading the workspace goes unasked.

use std::path::{Component, Path, PathBuf};

use crate::model::{Action, FileStatus, Subject, limits};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// With the reason, for the person.
    Ask(&'static str),
    /// With the reason, for the agent.
    Deny(String),
}

/// `resolve` gives a path's real place, with links followed, if it exists.
pub fn decide(subject: &Subject, workspace: &Path, resolve: impl Fn(&Path) -> Option<PathBuf>) -> Verdict {
    if serde_json::to_string(subject).is_ok_and(|whole| whole.len() > limits::RECORD) {
        return Verdict::Deny(format!(
            "Nothing over {} MiB can be reviewed. Split it up.",
            limits::RECORD / limits::MIB
        ));
    }
    let inside = |path: &Path| lies_inside(path, workspace, &resolve);
    let action = match subject {
        Subject::Action(action) => action,
        Subject::Questions(_) => return Verdict::Ask("needs your answer"),
        Subject::Plan(_) => return Verdict::Ask("leaves plan mode to carry this out"),
    };
    Verdict::Ask(match action {
        Action::Read { path, .. } if inside(path) => return Verdict::Allow,
        // It does nothing itself, and each of its calls comes here.
        Action::Subagent { .. } => return Verdict::Allow,
        Action::Read { .. } => "reads outside the workspace",
        Action::Command { .. } => "runs a command",
        Action::Edit { files } if !files.iter().all(|file| inside(&file.path)) => {
            "changes a file outside the workspace"
        }
        Action::Edit { files } if files.iter().any(|file| file.status == FileStatus::Deleted) => {
            "deletes a file"
        }
        Action::Edit { files } if files.iter().all(|file| resolve(&file.path).is_none()) => "creates a file",
        Action::Edit { files } if files.iter().any(|file| file.status != FileStatus::Modified) => {
            "replaces all of an existing file"
        }
        Action::Edit { .. } => "changes a file",
        Action::Mcp { .. } => "calls an MCP server",
        Action::Web { .. } => "uses the network",
        Action::Tool { .. } => "uses a tool",
    })
}

/// A path that does not exist is judged by its nearest folder that does. One with `..` is never
/// inside: an agent may fold that before following links, or after.
fn lies_inside(path: &Path, workspace: &Path, resolve: impl Fn(&Path) -> Option<PathBuf>) -> bool {
    path.is_absolute()
        && !path.components().any(|part| part == Component::ParentDir)
        && path.ancestors().find_map(resolve).is_some_and(|real| real.starts_with(workspace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_that_stays_in_the_workspace_goes_unasked() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let workspace = root.join("shop");
        std::fs::create_dir_all(workspace.join("src")).unwrap();
        std::fs::create_dir(root.join("shop-secrets")).unwrap();
        std::os::unix::fs::symlink(root.join("shop-secrets"), workspace.join("link")).unwrap();

        let allowed = |path: PathBuf| {
            let read = Subject::Action(Action::Read { path, pattern: None });
            decide(&read, &workspace, |path| path.canonicalize().ok()) == Verdict::Allow
        };
        for inside in ["", "src", "src/not/there.rs"] {
            assert!(allowed(workspace.join(inside)), "{inside}");
        }
        for outside in ["link/key", "../shop-secrets", "gone/../../x", "/etc/passwd"] {
            assert!(!allowed(workspace.join(outside)), "{outside}");
        }
        assert!(!allowed("~/.ssh/id".into()));
    }

    #[test]
    fn a_command_too_long_to_show_is_denied() {
        let verdict = |length| {
            decide(
                &Subject::Action(Action::Command { command: "x".repeat(length), cwd: None }),
                Path::new("/"),
                |_| None,
            )
        };
        assert_eq!(verdict(limits::RECORD - 100), Verdict::Ask("runs a command"));
        assert!(matches!(verdict(limits::RECORD), Verdict::Deny(_)));
    }
}

//! Claude Code's tools, in Pilothouse's terms.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agent::{may_leave_folder, pretty},
    model::{Action, FileDiff, FileStatus, LineMatching, PlanStep, Question, StepStatus, Subject},
};

#[derive(Deserialize)]
#[serde(tag = "name", content = "input")]
pub enum Known {
    #[serde(alias = "Monitor")]
    Bash {
        command: String,
    },
    Read {
        file_path: String,
    },
    Glob {
        pattern: String,
        path: Option<String>,
    },
    Grep {
        pattern: String,
        path: Option<String>,
        glob: Option<String>,
    },
    Write {
        file_path: String,
        content: String,
    },
    Edit {
        file_path: String,
        old_string: String,
        new_string: String,
    },
    /// Only older versions have it.
    MultiEdit {
        file_path: String,
        edits: Vec<Replacement>,
    },
    NotebookEdit {
        notebook_path: String,
        new_source: String,
    },
    WebFetch {
        url: String,
    },
    WebSearch {
        query: String,
    },
    #[serde(alias = "Task")]
    Agent {
        description: String,
        prompt: String,
        isolation: Option<String>,
    },
    AskUserQuestion {
        questions: Vec<Question>,
    },
    ExitPlanMode {
        plan: Option<String>,
    },
}

#[derive(Deserialize)]
pub struct Replacement {
    old_string: String,
    new_string: String,
}

/// A call whose input has an unexpected shape stays a plain tool, which always asks.
pub fn subject(name: &str, input: &Value, cwd: &Path) -> Subject {
    // Claude Code trims a path and expands `~`; joining either to `cwd` would misplace it.
    let place = |path: &str| match path.trim() {
        "" => cwd.to_owned(),
        home if home.starts_with('~') => PathBuf::from(home),
        path => cwd.join(path),
    };
    let edit = |file| Action::Edit { files: vec![file] };
    Subject::Action(match serde_json::from_value(json!({"name": name, "input": input})) {
        Ok(Known::AskUserQuestion { questions }) => return Subject::Questions(questions),
        Ok(Known::ExitPlanMode { plan }) => return Subject::Plan(plan.unwrap_or_default()),
        Ok(Known::Bash { command }) => Action::Command { command, cwd: Some(cwd.to_owned()) },
        Ok(Known::Read { file_path }) => Action::read(place(&file_path)),
        // A pattern that can lead out of its folder is no plain search.
        Ok(Known::Glob { pattern, path }) if !may_leave_folder(&pattern) => {
            Action::Read { path: place(&path.unwrap_or_default()), pattern: Some(pattern), lines: None }
        }
        Ok(Known::Grep { pattern, path, glob }) => {
            // It only narrows the search, but may narrow it to a secret.
            let mut path = place(&path.unwrap_or_default());
            path.extend(glob.iter().filter(|glob| !glob.starts_with('!') && !may_leave_folder(glob)));
            let matching =
                LineMatching { ignore_case: input["-i"] == true, multiline: input["multiline"] == true };
            let lines = (input["output_mode"] == "content").then_some(matching);
            Action::Read { path, pattern: Some(pattern), lines }
        }
        Ok(Known::Write { file_path, content }) => {
            edit(FileDiff::between(place(&file_path), FileStatus::Written, "", &content))
        }
        Ok(Known::Edit { file_path, old_string, new_string }) => {
            let mut file = FileDiff::of_fragment(place(&file_path), &old_string, &new_string);
            if input["replace_all"] == true {
                file.diff.insert_str(0, "\\ Every occurrence is replaced\n");
            }
            edit(file)
        }
        Ok(Known::MultiEdit { file_path, edits }) => {
            let diff = |one: &Replacement| {
                FileDiff::of_fragment(PathBuf::new(), &one.old_string, &one.new_string).diff
            };
            edit(FileDiff::from_hunks(
                place(&file_path),
                FileStatus::Modified,
                edits.iter().map(diff).collect(),
            ))
        }
        Ok(Known::NotebookEdit { notebook_path, new_source }) => {
            edit(FileDiff::of_fragment(place(&notebook_path), "", &new_source))
        }
        Ok(Known::WebFetch { url: target }) => Action::Web { target },
        Ok(Known::WebSearch { query }) => Action::Search { query },
        // With isolation it also makes a checkout, which is more than starting a sub-agent.
        Ok(Known::Agent { description, prompt, isolation: None }) => Action::Subagent { description, prompt },
        Ok(Known::Agent { .. } | Known::Glob { .. }) | Err(_) => {
            match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
                Some((server, tool)) => Action::mcp(server, tool, pretty(input)),
                None => Action::Tool { name: name.to_owned(), arguments: pretty(input) },
            }
        }
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edited {
    file_path: PathBuf,
    structured_patch: Vec<Hunk>,
    #[serde(rename = "type")]
    kind: Option<String>,
    content: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hunk {
    old_start: u64,
    old_lines: u64,
    new_start: u64,
    new_lines: u64,
    lines: Vec<String>,
}

/// What an edit really changed, if `result` is that of an edit.
pub fn changed_file(result: &Value) -> Option<FileDiff> {
    let edited = Edited::deserialize(result).ok()?;
    if edited.kind.as_deref() == Some("create") {
        return Some(FileDiff::between(edited.file_path, FileStatus::Added, "", &edited.content?));
    }
    let mut diff = String::new();
    for Hunk { old_start, old_lines, new_start, new_lines, lines } in edited.structured_patch {
        writeln!(diff, "@@ -{old_start},{old_lines} +{new_start},{new_lines} @@\n{}", lines.join("\n"))
            .ok()?;
    }
    Some(FileDiff::from_hunks(edited.file_path, FileStatus::Modified, diff))
}

/// The exit code and the output in a failed command's text.
pub fn split_exit_code(text: &str) -> Option<(i32, &str)> {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    Some((first.strip_prefix("Exit code ")?.parse().ok()?, rest))
}

/// A call that changes the to-do list and nothing else.
#[derive(Serialize, Deserialize)]
#[serde(tag = "name", content = "input")]
pub enum TodoChange {
    TodoWrite {
        todos: Vec<PlanStep>,
    },
    TaskCreate {
        subject: String,
    },
    TaskUpdate {
        #[serde(rename = "taskId")]
        id: String,
        subject: Option<String>,
        status: Option<Value>,
    },
}

impl TodoChange {
    pub fn of(name: &str, input: &Value) -> Option<Self> {
        serde_json::from_value(json!({"name": name, "input": input})).ok()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct TodoList(Vec<(String, PlanStep)>);

impl TodoList {
    /// `result` is that of the call, and names a new task's id.
    pub fn apply(&mut self, change: TodoChange, result: &Value) -> Vec<PlanStep> {
        match change {
            TodoChange::TodoWrite { todos } => {
                self.0 = todos.into_iter().map(|step| (String::new(), step)).collect()
            }
            TodoChange::TaskCreate { subject } => {
                let id = result["task"]["id"].as_str().unwrap_or_default().to_owned();
                self.0.push((id, PlanStep { text: subject, status: StepStatus::Pending }));
            }
            TodoChange::TaskUpdate { id, status: Some(status), .. } if status == "deleted" => {
                self.0.retain(|(known, _)| *known != id);
            }
            TodoChange::TaskUpdate { id, subject, status } => {
                if let Some((_, step)) = self.0.iter_mut().find(|(known, _)| *known == id) {
                    step.text = subject.unwrap_or_else(|| step.text.clone());
                    step.status =
                        status.and_then(|status| serde_json::from_value(status).ok()).unwrap_or(step.status);
                }
            }
        }
        self.0.iter().map(|(_, step)| step.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(name: &str, input: Value) -> Action {
        let Subject::Action(action) = subject(name, &input, Path::new("/repo")) else {
            panic!("not an action")
        };
        action
    }

    #[test]
    fn a_path_is_placed_where_claude_code_would_read() {
        for (written, placed) in
            [("a.txt", "/repo/a.txt"), (" /etc/passwd", "/etc/passwd"), ("~/.ssh/id", "~/.ssh/id")]
        {
            let read = Action::read(placed.into());
            assert_eq!(action("Read", json!({"file_path": written})), read);
        }
    }

    #[test]
    fn a_glob_that_can_leave_its_folder_is_no_read() {
        assert!(matches!(action("Glob", json!({"pattern": "src/**/*.{rs,md}"})), Action::Read { .. }));
        for pattern in ["/etc/*", "../*", "~/*", "{a,/etc/*}"] {
            assert!(matches!(action("Glob", json!({"pattern": pattern})), Action::Tool { .. }), "{pattern}");
        }
    }

    #[test]
    fn the_todo_list_follows_single_changes() {
        let mut list = TodoList::default();
        let mut apply =
            |name, input, id| list.apply(TodoChange::of(name, &input).unwrap(), &json!({"task": {"id": id}}));
        apply("TaskCreate", json!({"subject": "read"}), "1");
        apply("TaskCreate", json!({"subject": "write"}), "2");
        apply("TaskUpdate", json!({"taskId": "1", "status": "deleted"}), "");
        let steps = apply("TaskUpdate", json!({"taskId": "2", "status": "in_progress"}), "");
        assert_eq!(steps, [PlanStep { text: "write".into(), status: StepStatus::InProgress }]);
    }
}

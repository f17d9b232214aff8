//! Shows the hooks, servers, skills and imports that an agent's settings refer to. A guard hook that
//! cannot be found would fail open, so each one that stays missing is pointed out.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Survey, Wanted};
use crate::{
    config::sandbox::AgentHome,
    model::{Sight, text},
    profile::{parse_settings, read_settings, resources::Record},
    protocol::ResourceKind,
};

const WHY: &str = "the agent's settings refer to it";
/// Of imports within imports, as far as agents follow them.
const MOST_HOPS: usize = 5;
const MOST_MODULES: usize = 30;
const SCRIPT_ENDINGS: [&str; 7] = ["sh", "py", "js", "mjs", "cjs", "ts", "rb"];

impl Survey<'_> {
    pub(super) fn references(&mut self, layout: &AgentHome) {
        let Wanted { entry, profile, trusted, .. } = self.wanted;
        // An agent can write a named profile's files while it is launched by hand, so those show
        // nothing by naming it. What the operator has applied does.
        let may_show = entry.is_implicit();
        let (record, mut applied) = (Record::load(entry).unwrap_or_default(), Vec::new());
        record
            .values(ResourceKind::Hook)
            .chain(record.values(ResourceKind::Mcp))
            .for_each(|value| gather(value, &mut applied));
        self.commands(&self.wanted.paths.library_file(), applied, true);
        let settings = layout.settings.iter().chain(&layout.state).filter_map(|name| profile.own_file(name));
        for path in settings.chain([self.home.join(".agents/skills")]) {
            if path.is_dir() {
                if may_show {
                    self.show_linked(&path, WHY);
                }
            } else if path.extension().is_some_and(|ending| ending == "md") {
                self.imports(&path, if may_show { 0 } else { MOST_HOPS });
            } else {
                self.commands_in(&path, layout, may_show);
            }
        }
        for file in profile.project_settings(trusted) {
            self.commands_in(&file, layout, !entry.settings.unreviewed);
        }
    }

    fn imports(&mut self, file: &Path, hops: usize) {
        let text = read_settings(file).unwrap_or_default();
        let imports = text
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('@'))
            .filter(|path| path.contains(['/', '.']));
        for written in imports.filter(|_| hops < MOST_HOPS) {
            let path = self.path(written).unwrap_or_else(|| file.with_file_name(written));
            let is_new = self.found.plan.sight(&path) == Sight::Hidden;
            if path.is_file() && self.show(&path, WHY) {
                if is_new {
                    self.imports(&path, hops + 1);
                }
            } else if written.starts_with(['~', '/']) {
                self.missing(file, written);
            }
        }
    }

    fn commands_in(&mut self, file: &Path, layout: &AgentHome, may_show: bool) {
        let Some(settings) = parse_settings(file) else { return };
        let project = &settings["projects"][&*self.wanted.place.workspace.to_string_lossy()];
        let mut commands = Vec::new();
        for key in &layout.command_keys {
            for value in [&settings[key], &project[key]] {
                commands.extend(command_line(value));
                gather(value, &mut commands);
            }
        }
        self.commands(file, commands, may_show);
    }

    fn commands(&mut self, file: &Path, commands: Vec<Vec<String>>, may_show: bool) {
        for words in commands {
            for (index, word) in words.iter().enumerate() {
                self.word(file, word.rsplit('=').next().unwrap_or(word), index == 0, may_show);
            }
        }
    }

    fn word(&mut self, file: &Path, word: &str, is_program: bool, may_show: bool) {
        let is_script = Path::new(word)
            .extension()
            .is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known));
        let is_found = match self.path(word) {
            Some(path) if may_show && (is_program || is_script) => {
                if !file.starts_with(&self.wanted.place.workspace) && path.exists() {
                    self.guard(&path, None, WHY);
                }
                if is_script && !path.starts_with(&self.wanted.place.workspace) {
                    self.show_modules_beside(&path);
                }
                self.show_program(&path, WHY)
            }
            Some(path) if may_show => self.show(&path, WHY) || !path.exists(),
            Some(path) => !(is_program || is_script) || self.is_in_own_home(&path) || self.is_granted(&path),
            None if is_program && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) => {
                let is_builtin = matches!(
                    word,
                    "if" | "for"
                        | "case"
                        | "cd"
                        | "echo"
                        | "printf"
                        | "exit"
                        | "test"
                        | "true"
                        | "set"
                        | "export"
                        | "exec"
                        | "command"
                        | "source"
                        | "."
                        | "read"
                );
                is_builtin || which::which_in(word, self.wanted.profile.shell.get("PATH"), "/").is_ok()
            }
            None => true,
        };
        if !is_found {
            self.missing(file, word);
        }
    }

    /// What a script may import. The rest of its folder could be anything.
    fn show_modules_beside(&mut self, script: &Path) {
        let Ok(script) = script.canonicalize() else { return };
        let Some(folder) =
            script.parent().filter(|folder| !self.is_closed(folder) && self.package_of(&script) == script)
        else {
            return;
        };
        let is_module = |path: &PathBuf| {
            path.extension() == script.extension()
                || path.join("__init__.py").exists()
                || path.ends_with("node_modules")
        };
        for module in folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(is_module)
            .take(MOST_MODULES)
        {
            self.guard(&module, None, WHY);
            self.show(&module, "a script of the agent's settings may import it");
        }
    }

    fn is_in_own_home(&self, path: &Path) -> bool {
        path.strip_prefix(&self.home).is_ok_and(|below| self.wanted.entry.home().join(below).exists())
    }

    fn is_granted(&self, path: &Path) -> bool {
        let settings = &self.wanted.entry.settings;
        let mounts = self.paths(&[&settings.read[..], &settings.write].concat());
        path.exists()
            && (self.found.plan.sight(path) != Sight::Hidden
                || mounts.iter().any(|mount| path.starts_with(mount)))
    }

    fn missing(&mut self, file: &Path, written: &str) {
        let warning = format!(
            "{} refers to {}, which the sandbox does not have. If it exists, add it to `read` with `pilothouse profile edit {}`.",
            self.short(file),
            text::one_line(written, 120),
            self.wanted.entry.name
        );
        if !self.found.warnings.contains(&warning) {
            self.found.warnings.push(warning);
        }
    }
}

/// A command as one text, or as a list of its words.
fn command_line(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(line) => shlex::split(&line.replace([';', '|', '&'], " ")),
        Value::Array(words) => words.iter().map(|word| Some(word.as_str()?.to_owned())).collect(),
        _ => None,
    }
}

/// Every `command` at or below `value`, with its `args`.
fn gather(value: &Value, commands: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) if fields.get("enabled") == Some(&Value::Bool(false)) => {}
        Value::Object(fields) => match (fields.get("command"), fields.get("args").and_then(command_line)) {
            (Some(Value::String(program)), Some(arguments)) => {
                commands.push([vec![program.clone()], arguments].concat())
            }
            (Some(command), _) if !command.is_object() => commands.extend(command_line(command)),
            _ => fields.values().for_each(|inner| gather(inner, commands)),
        },
        Value::Array(items) => items.iter().for_each(|inner| gather(inner, commands)),
        _ => {}
    }
}

//! Shows the hooks, servers, skills and imports that an agent's settings refer to. A guard hook that
//! cannot be found would fail open, so each one that stays missing is pointed out.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Planner, SandboxRequest, network, tools};
use crate::{
    config::{agent_home::AgentHome, list_folder},
    model::{Visibility, text},
    profile::{parse_settings, read_settings, resources::Record},
    protocol::ResourceKind,
};

const WHY: &str = "the agent's settings refer to it";
/// How deep imports may nest, as in the agents.
const MOST_HOPS: usize = 5;
const MOST_MODULES: usize = 30;
const SCRIPT_ENDINGS: [&str; 7] = ["sh", "py", "js", "mjs", "cjs", "ts", "rb"];

pub fn show(planner: &mut Planner, layout: &AgentHome) {
    let SandboxRequest { entry, profile, trusted, .. } = planner.request;
    // An agent can write a named profile's files while it is launched by hand, so those show
    // nothing by naming it. What the operator has applied does.
    let may_show = entry.is_implicit();
    let (record, mut applied) = (Record::load(entry).unwrap_or_default(), Vec::new());
    record
        .values(ResourceKind::Hook)
        .chain(record.values(ResourceKind::Mcp))
        .for_each(|value| gather(value, &mut applied));
    commands(planner, &planner.request.paths.library_file(), applied, true);
    let settings = layout.settings.iter().chain(&layout.state).filter_map(|name| profile.own_file(name));
    for path in settings.chain([planner.home.join(".agents/skills")]) {
        if path.is_dir() {
            if may_show {
                tools::show_linked(planner, &path, WHY);
            }
        } else if path.extension().is_some_and(|ending| ending == "md") {
            imports(planner, &path, if may_show { 0 } else { MOST_HOPS });
        } else {
            commands_in(planner, &path, layout, may_show);
            files_in(planner, &path, layout, may_show);
        }
    }
    for file in profile.project_settings(trusted) {
        commands_in(planner, &file, layout, !entry.settings.unreviewed);
    }
}

fn imports(planner: &mut Planner, file: &Path, hops: usize) {
    let text = read_settings(file).unwrap_or_default();
    let named = text
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('@'))
        .filter(|path| path.contains(['/', '.']));
    for written in named.filter(|_| hops < MOST_HOPS) {
        let path = planner.path(written).unwrap_or_else(|| file.with_file_name(written));
        let is_new = planner.visibility(&path) == Visibility::Hidden;
        if path.is_file() && planner.show(&path, WHY) {
            if is_new {
                imports(planner, &path, hops + 1);
            }
        } else if written.starts_with(['~', '/']) {
            missing(planner, file, written);
        }
    }
}

fn commands_in(planner: &mut Planner, file: &Path, layout: &AgentHome, may_show: bool) {
    let Some(settings) = parse_settings(file) else { return };
    // Settings that came from elsewhere open no host by naming it.
    if !planner.request.entry.settings.unreviewed {
        network::note_settings(planner, &settings, layout);
    }
    let project = &settings["projects"][&*planner.request.place.workspace.to_string_lossy()];
    let mut found = Vec::new();
    for key in &layout.command_keys {
        for value in [&settings[key], &project[key]] {
            found.extend(command_line(value));
            gather(value, &mut found);
        }
    }
    commands(planner, file, found, may_show);
}

/// Shows the files whose content the settings take in: instructions, roles, or a provider's key.
fn files_in(planner: &mut Planner, file: &Path, layout: &AgentHome, may_show: bool) {
    let text = read_settings(file).unwrap_or_default();
    let mut named: Vec<_> =
        text.split("{file:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect();
    if !layout.path_keys.is_empty() {
        gather_paths(&parse_settings(file).unwrap_or_default(), &layout.path_keys, &mut named);
    }
    for written in named {
        let path = planner.path_from(file, &written);
        let is_there = path.is_file()
            && (may_show
                || file.parent().is_some_and(|own| path.starts_with(own))
                || is_granted(planner, &path));
        if !is_there {
            missing(planner, file, &written);
        } else if may_show
            && !path.starts_with(&planner.request.place.workspace)
            && !is_in_agents_folder(planner, &path)
        {
            planner.reveal(&path, WHY);
        }
    }
}

/// A file directly in the agent's folder is shown already, unless it is private.
fn is_in_agents_folder(planner: &Planner, path: &Path) -> bool {
    let folder = planner.request.profile.agent_folder();
    folder.is_some_and(|folder| path.parent() == Some(&folder) && !path.is_symlink())
}

fn gather_paths(value: &Value, keys: &[String], found: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        found.extend(inner.as_str().filter(|_| keys.contains(key)).map(str::to_owned));
        gather_paths(inner, keys, found);
    }
}

fn commands(planner: &mut Planner, file: &Path, commands: Vec<Vec<String>>, may_show: bool) {
    for words in commands {
        for (index, word) in words.iter().enumerate() {
            show_word(planner, file, word.rsplit('=').next().unwrap_or(word), index == 0, may_show);
        }
    }
}

fn show_word(planner: &mut Planner, file: &Path, word: &str, is_program: bool, may_show: bool) {
    let is_script =
        Path::new(word).extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known));
    let is_found = match planner.path(word) {
        Some(path) if may_show && (is_program || is_script) => {
            if !file.starts_with(&planner.request.place.workspace) && path.exists() {
                planner.guard(&path, None, WHY);
            }
            if is_script && !path.starts_with(&planner.request.place.workspace) {
                show_modules_beside(planner, &path);
            }
            tools::show_program(planner, &path, WHY)
        }
        Some(path) if may_show => planner.show(&path, WHY) || !path.exists(),
        Some(path) => {
            !(is_program || is_script) || is_in_own_home(planner, &path) || is_granted(planner, &path)
        }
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
            is_builtin || which::which_in(word, planner.request.profile.shell.get("PATH"), "/").is_ok()
        }
        None => true,
    };
    if !is_found {
        missing(planner, file, word);
    }
}

/// Shows the modules that a script may import, and not the rest of its folder, which could hold anything.
fn show_modules_beside(planner: &mut Planner, script: &Path) {
    let Ok(script) = script.canonicalize() else { return };
    let Some(folder) = script
        .parent()
        .filter(|folder| !planner.is_closed(folder) && tools::package_of(planner, &script) == script)
    else {
        return;
    };
    let is_module = |path: &PathBuf| {
        path.extension() == script.extension()
            || path.join("__init__.py").exists()
            || path.ends_with("node_modules")
    };
    for module in list_folder(folder).filter(is_module).take(MOST_MODULES) {
        planner.guard(&module, None, WHY);
        planner.show(&module, "a script of the agent's settings may import it");
    }
}

fn is_in_own_home(planner: &Planner, path: &Path) -> bool {
    let own = planner.request.profile.spec.home.as_ref().map(|layout| planner.home.join(&layout.folder));
    let below = own.as_ref().and_then(|own| path.strip_prefix(own).ok());
    below.is_some_and(|below| planner.request.entry.agent_folder().join(below).exists())
}

fn is_granted(planner: &Planner, path: &Path) -> bool {
    let settings = &planner.request.entry.settings;
    let mounts = planner.paths(&[&settings.read[..], &settings.write].concat());
    path.exists()
        && (planner.visibility(path) != Visibility::Hidden
            || mounts.iter().any(|mount| path.starts_with(mount)))
}

fn missing(planner: &mut Planner, file: &Path, written: &str) {
    planner.warn_of_missing(&format!("{} refers to {}", planner.short(file), text::one_line(written, 120)));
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

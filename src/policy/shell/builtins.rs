//! The builtins that change the shell itself, or whose output follows from their words.

use std::path::{Path, PathBuf};

use super::{Failure, Walk, expand::unescape, state::unknown_folder};
use crate::{
    config::without_dots,
    model::{Class, limits},
    policy::{
        finding::Finding,
        program::Call,
        value::{Value, is_stand_in},
    },
};

pub fn declares(name: &str) -> bool {
    matches!(name, "export" | "declare" | "typeset" | "local" | "readonly")
}

impl Walk<'_> {
    /// Walks a builtin. None if `name` is no builtin that is followed here.
    pub fn builtin(&mut self, name: &str, call: &Call) -> Option<(Value, Failure)> {
        let (arguments, span) = (call.arguments(), call.whole_span());
        let operands: Vec<_> =
            arguments.iter().skip_while(|word| word.starts_with('-') && word.len() > 1).collect();
        let (mut output, mut failure) = (Value::default(), Failure::AsOnSuccess);
        let reason = match name {
            "cd" | "pushd" | "popd" => {
                failure = self.change_folder(name, arguments, &operands);
                "changes the folder"
            }
            "echo" => {
                let is_flag = |word: &&Value| {
                    word.strip_prefix('-')
                        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| "neE".contains(c)))
                };
                let words: Vec<&str> = arguments.iter().skip_while(is_flag).map(|word| &**word).collect();
                let is_unended = arguments.iter().take_while(is_flag).any(|flag| flag.contains('n'));
                let text = words.join(" ") + if is_unended { "" } else { "\n" };
                output = unescape(&text);
                // Shells differ on whether a backslash counts without -e.
                if *output != *text && !arguments.iter().take_while(is_flag).any(|flag| flag.contains('e')) {
                    output.push(&text);
                }
                "prints text"
            }
            "printf"
                if arguments.first().is_some_and(|first| {
                    first.starts_with("-v") || first.is_unknown() && arguments.len() > 1
                }) =>
            {
                self.note_opaque("sets a variable in a way that cannot be followed", span);
                "prints text"
            }
            "printf" => {
                output = formatted(&operands);
                "prints text"
            }
            "basename" | "dirname" => {
                output = part_of_path(name, &operands);
                "prints part of a path"
            }
            "test" | "[" => {
                arguments.iter().for_each(|word| self.check_subscript(word, span.clone()));
                "tests a condition"
            }
            "let" => {
                arguments.iter().for_each(|word| self.arithmetic(word, span.clone()));
                "does arithmetic"
            }
            "exit" | "return" | "break" | "continue" => {
                self.leave(name, arguments);
                "changes nothing"
            }
            "set" | "shift" => {
                if name == "set" && arguments.is_empty() {
                    self.note(call.finding(Class::Risky, "prints every variable, secrets too", &[]));
                }
                self.state.arguments = None;
                "sets options of the shell"
            }
            "read" | "unset" | "mapfile" | "readarray" => {
                self.forget(name, call);
                "sets variables"
            }
            _ if declares(name) => {
                self.declare(name, call);
                "sets variables"
            }
            "eval" => {
                let words: Vec<&str> =
                    arguments.iter().map(|word| &**word).skip_while(|word| *word == "--").collect();
                output = self.script(&words.join(" "), span, call.input.as_ref());
                "runs its own text"
            }
            "trap" => {
                let before = self.state.clone();
                // It runs later, in whatever folder and with whatever variables there are by then.
                self.state.cwds = unknown_folder();
                if let Some(action) = operands.first().filter(|action| **action != &Value::from("-")) {
                    self.script(action, span, None);
                }
                self.state = before;
                "sets a trap"
            }
            "exec" if arguments.is_empty() && call.input.is_some() => {
                self.note_opaque("changes what the commands after it read", span);
                "changes nothing"
            }
            "source" | "." => {
                output = self.source_file(call);
                "runs a script"
            }
            _ => return None,
        };
        self.note(call.finding(Class::Read, reason, &[]));
        Some((output, failure))
    }

    /// After all but `exit`, the rest of a loop or a function is skipped, so a `cd` that would have
    /// gone back may not happen.
    fn leave(&mut self, name: &str, arguments: &[Value]) {
        let mut here = self.state.clone();
        match name {
            "exit" => return self.state.has_ended = true,
            "break" | "continue" if !arguments.is_empty() => here.cwds = unknown_folder(),
            _ => {}
        }
        if let Some(earlier) = self.left_early.take() {
            here.merge(earlier);
        }
        self.left_early = Some(here);
    }

    fn change_folder(&mut self, name: &str, arguments: &[Value], operands: &[&Value]) -> Failure {
        let before = self.state.clone();
        let is_plain = arguments.iter().all(|word| !word.starts_with(['-', '+']) || &**word == "--");
        self.state.cwds = match (name, operands) {
            ("cd", [dash]) if &***dash == "-" => before.previous.clone(),
            _ if !is_plain => unknown_folder(),
            ("popd", _) => self.state.pushed.pop().unwrap_or_else(unknown_folder),
            ("cd", []) => self.absolute_paths("~"),
            (_, [folder]) if !folder.is_unknown() => {
                self.absolute_paths(folder).iter().map(|path| without_dots(path)).collect()
            }
            _ => unknown_folder(),
        };
        if self.state.cwds.iter().any(|cwd| cwd.as_os_str().len() > limits::KIB) {
            self.state.cwds = unknown_folder();
        }
        // Folding `..` must not take away the part that is unknown.
        if before.cwds == unknown_folder()
            && operands.first().is_some_and(|folder| !folder.starts_with(['/', '-']))
        {
            self.state.cwds = unknown_folder();
        }
        self.state.pushed.extend((name == "pushd").then(|| before.cwds.clone()));
        self.state.previous = before.cwds.clone();

        // Where the workspace does not exist, the text alone is judged.
        let is_missing = |folder: &PathBuf| {
            !folder.to_string_lossy().contains(is_stand_in)
                && !folder.is_dir()
                && !self.state.has_made(folder)
        };
        match self.state.cwds.iter().any(is_missing) && self.classifier.context.workspace.is_dir() {
            true => Failure::Elsewhere(Box::new(before)),
            false => Failure::Never,
        }
    }

    fn declare(&mut self, builtin: &str, call: &Call) {
        let (flags, names): (Vec<_>, Vec<_>) =
            call.positions().partition(|&position| call.line[position].starts_with(['-', '+']));
        let has = |letters: &str| flags.iter().any(|&flag| call.line[flag].contains(|c| letters.contains(c)));
        if names.is_empty() || has("p") {
            self.note(call.finding(Class::Risky, "prints variables, secrets too", &[]));
        }
        if builtin != "export" && has("nilu") || has("f") {
            self.note_opaque("declares a name in a way that cannot be followed", call.whole_span());
        }
        for position in names {
            let (word, span) = (&call.line[position], call.spans[position].clone());
            self.check_subscript(word, span.clone());
            let (name, value) = match word.split_once('=') {
                Some((name, value)) if has("aA") && value.starts_with('(') => {
                    (name, self.note_opaque("declares an array from text", span.clone()))
                }
                Some((name, value)) => (name, value.into()),
                None if builtin == "local" => (&**word, Value::any()),
                None => (&**word, self.variable(word)),
            };
            self.assign(name, value, builtin == "export" || has("x"), span);
        }
    }

    /// `read` gives its variable what a search found, and anything else makes one unknown.
    fn forget(&mut self, builtin: &str, call: &Call) {
        let takes_value = |flag: &Value| {
            builtin != "unset"
                && flag.starts_with('-')
                && flag.ends_with(['d', 'n', 'N', 'p', 't', 'u', 'i'])
                && &**flag != "-t"
        };
        let is_name = |&position: &usize| {
            !call.line[position].starts_with('-') && !takes_value(&call.line[position - 1])
        };
        let names: Vec<_> = call.positions().filter(is_name).collect();
        let is_found = |input: &&Value| !input.is_empty() && input.is_found();
        let found = call.input.as_ref().filter(is_found).filter(|_| builtin == "read" && names.len() == 1);
        if call.arguments().iter().any(|word| word.starts_with('-') && word.contains('C')) {
            self.note_opaque("runs text for each line that it reads", call.whole_span());
        }
        for position in names {
            let (name, span) = (&call.line[position], call.spans[position].clone());
            self.check_subscript(name, span.clone());
            match found {
                _ if builtin == "unset" => {
                    self.state.doubt_function(name);
                    self.state.set(name, Value::any(), false);
                }
                _ if name.parse::<f64>().is_ok() => {}
                Some(found) => self.assign(name, found.trim_end().into(), false, span),
                None => self.assign(name, Value::any(), false, span),
            }
        }
    }

    fn source_file(&mut self, call: &Call) -> Value {
        match call.positions().next() {
            Some(position) => self.run_file(call, position, Some("shell")),
            None => self.note(Finding::new(Class::Read, "changes nothing")),
        }
        Value::any()
    }
}

fn formatted(operands: &[&Value]) -> Value {
    let Some((format, mut values)) =
        operands.split_first().map(|(format, values)| (unescape(format), values.iter()))
    else {
        return Value::default();
    };
    let mut output = Value::default();
    loop {
        let mut parts = format.split('%');
        let left = values.len();
        output.push(parts.next().unwrap_or_default());
        for part in parts {
            let Some(rest) = part.strip_prefix(['s', 'd']) else { return Value::any() };
            output.push(values.next().map_or("", |value| value));
            output.push(rest);
        }
        if values.len() == 0 || values.len() == left || output.len() > limits::COMMAND {
            return output;
        }
    }
}

fn part_of_path(name: &str, operands: &[&Value]) -> Value {
    let Some(path) = operands.first().filter(|path| !path.is_unknown()).map(|path| Path::new(&***path))
    else {
        return Value::any();
    };
    let part = match name {
        "dirname" => path
            .parent()
            .map(|folder| if folder == Path::new("") { Path::new(".") } else { folder }.as_os_str()),
        _ => path.file_name(),
    };
    let part = part.map(|part| part.to_string_lossy());
    let ending = operands.get(1).filter(|_| name == "basename").map_or("", |ending| ending);
    part.map_or_else(Value::any, |part| format!("{}\n", part.strip_suffix(ending).unwrap_or(&part)).into())
}

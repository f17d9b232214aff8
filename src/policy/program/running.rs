//! Follows what a program goes on to run: a script, a wrapped command, or a tool of the project.

use std::path::Path;

use super::{Call, UNKNOWN_OPTION, UNKNOWN_PROGRAM, arguments::Parsed};
use crate::{
    config::knowledge::{Entry, ListName, Role},
    model::{Class, Span},
    policy::{
        shell::Walk,
        value::{ANY, Value},
    },
};

impl Walk<'_> {
    /// What a target or a script does is guessed from the words of its name.
    pub(super) fn check_name(&mut self, call: &Call, position: usize, name: &str) {
        self.check_name_against(&[ListName::RiskyNames], call, position, name);
    }

    pub(super) fn check_name_against(
        &mut self,
        lists: &[ListName],
        call: &Call,
        position: usize,
        name: &str,
    ) {
        let (mut words, mut before) = (String::from("-"), '-');
        for c in name.chars() {
            if (!c.is_alphanumeric() || c.is_uppercase() && before.is_lowercase()) && !words.ends_with('-') {
                words.push('-');
            }
            words.extend(c.is_alphanumeric().then(|| c.to_ascii_lowercase()));
            before = c;
        }
        let is_risky = |part: &str| {
            let part = format!("-{}-", part.trim_matches('-'));
            lists.iter().any(|list| self.classifier.knowledge.holds(*list, &part))
        };
        if words.split("-and-").any(is_risky) {
            let reason = match name.strip_prefix("with--") {
                Some(option) => format!(
                    "has --{}, which says that it publishes, deploys or destroys",
                    Value::from(option)
                ),
                None => format!(
                    "runs {}, whose name says that it publishes, deploys or destroys",
                    Value::from(name)
                ),
            };
            self.note(call.finding(Class::Risky, reason, &[position]).guarded());
        }
    }

    /// Noted so that a rule for the call names what it runs.
    pub(super) fn own_code(&mut self, call: &Call, position: usize) {
        self.note(call.finding(Class::Write, "runs the project's own code", &[position]));
    }

    /// Runs the file at `position`, with the words after it as its arguments.
    pub fn run_file(&mut self, call: &Call, position: usize, language: Option<&str>) {
        let path = &call.line[position];
        // In `bash +o posix -c …`, what looks like a script is still an option.
        let is_option = |word: &Value| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        if language == Some("shell")
            && !path.contains(['/', '.'])
            && call.line[position..].iter().any(is_option)
        {
            self.note_opaque(UNKNOWN_OPTION, call.whole_span());
        }
        let is_input = &**path == "-" || path.starts_with("/dev/") || path.starts_with("/proc/");
        let mut contents = self.contents(path);
        if is_input && contents.is_empty() {
            contents.push(call.input.clone().unwrap_or_else(Value::any));
        }
        for content in contents {
            let language = language.or_else(|| self.classifier.language_of(path, &content));
            self.code_at(&content, language, call, call.span(&[position]), &[]);
        }
        match is_input {
            true => self.note(call.finding(Class::Write, "runs the code that it is given", &[position])),
            false => self.own_program(call, position),
        }
        self.own_arguments(call, position);
    }

    pub(super) fn own_program(&mut self, call: &Call, position: usize) {
        let path = &call.line[position];
        self.own_code(call, position);
        let own = Path::new(&**path)
            .strip_prefix(&self.classifier.context.workspace)
            .map_or_else(|_| path.spelled(), |own| own.display().to_string());
        let is_test = own.split('/').any(|part| matches!(part, "test" | "tests" | "node_modules"));
        own.rsplit('/')
            .take(if is_test { 1 } else { 2 })
            .for_each(|name| self.check_name(call, position, name));
        // The interpreter of a virtual environment is a link to wherever Python is installed.
        if !(path.contains("env/bin/python") && !path.contains("..") && !path.starts_with(['/', '~'])) {
            self.apply(Role::Read, call, position, path);
        }
    }

    fn own_arguments(&mut self, call: &Call, program: usize) {
        for position in program + 1..call.line.len() {
            let word = &call.line[position];
            // Django's `shell -c`, and others like it.
            if &*call.line[position - 1] == "-c" && call.line[program].ends_with(".py") && word.contains('(')
            {
                self.code(word, Some("python"), call, position);
            } else if word.starts_with("--") && !word.contains('=') {
                self.check_name(call, position, &format!("with{}", &**word));
            } else if !word.contains(['/', '.', ' ', '=']) {
                self.check_name(call, position, word);
            }
            self.apply(Role::Any, call, position, word);
        }
    }

    pub(super) fn shell(
        &mut self,
        script: &Value,
        arguments: &[Value],
        span: Span,
        input: Option<&Value>,
    ) -> Value {
        self.in_subshell(|walk| {
            walk.state = walk.state.child(arguments);
            walk.script(script, span, input)
        })
    }

    pub(super) fn wrapped(&mut self, call: &Call, mut position: usize) -> Value {
        let before = self.state.clone();
        let mut assigned = Vec::new();
        while let Some((name, value)) = call.line.get(position).and_then(|word| word.split_once('=')) {
            self.assign(name, value.into(), true, call.spans[position].clone());
            assigned.push(name);
            position += 1;
        }
        let output = match position < call.line.len() {
            true if call.line[position].ends_with(".py")
                && !call.line[position].contains('/')
                && call.is_subcommand("run") =>
            {
                self.run_file(call, position, Some("python"));
                Value::any()
            }
            true => self.nested(|walk| walk.run(call.wrapped(position)).0),
            false => {
                self.note(call.finding(Class::Risky, "prints every variable, secrets too", &[]));
                Value::any()
            }
        };
        assigned.iter().for_each(|name| self.state.restore(name, &before));
        output
    }

    pub(super) fn tool(&mut self, role: Role, call: &Call, position: usize, name: &Value) -> Value {
        let is_installed = || {
            let here = self.state.cwds.iter().flat_map(|cwd| cwd.ancestors());
            let mut folders = here.filter(|folder| folder.starts_with(&self.classifier.context.workspace));
            !name.contains('/')
                && folders.any(|folder| folder.join("node_modules/.bin").join(&**name).exists())
        };
        let is_package = |entry: &Entry| role == Role::Module || entry.package;
        let entry = self.classifier.entry(name).filter(|(known, _)| *known == &**name);
        match entry {
            // In `-mpip`, the name has no word to itself.
            Some(_) if call.line[position] != *name => {
                return self.note_opaque(UNKNOWN_OPTION, call.whole_span());
            }
            Some((_, entry)) if is_package(entry) || is_installed() => {
                self.own_code(call, position);
                return self.nested(|walk| walk.run_named(name, &call.wrapped(position)));
            }
            _ if name.contains(ANY) => {
                return self.note_opaque(UNKNOWN_PROGRAM, call.whole_span());
            }
            _ if role == Role::Task && name.contains('.') => self.own_program(call, position),
            _ if role == Role::Task || entry.is_none() && (role == Role::Module || is_installed()) => {
                self.own_code(call, position);
                self.check_name(call, position, name);
            }
            _ => self.note(call.finding(Class::Risky, format!("may download and run {name}"), &[position])),
        }
        self.own_arguments(call, position);
        Value::any()
    }

    pub(super) fn xargs(&mut self, call: &Call, parsed: &Parsed, position: usize) -> Value {
        let given = call
            .input
            .clone()
            .filter(|_| !parsed.has(&["-a", "--arg-file", "-d", "--delimiter"]))
            .unwrap_or_else(Value::any);
        // It takes quotes and backslashes off its input.
        let given = if given.contains(['"', '\'', '\\']) { Value::any() } else { given };
        let words =
            || (position..call.line.len()).map(|index| (call.line[index].clone(), call.spans[index].clone()));
        let marker =
            parsed.value_of(&["-I"]).or_else(|| parsed.has(&["-i", "--replace"]).then(|| "{}".into()));
        let lines: Vec<Vec<_>> = match marker.filter(|marker| !marker.is_empty()) {
            Some(marker) => {
                let mut lines = Vec::new();
                for line in given.lines().chain(given.is_empty().then_some("")) {
                    if self.spend(1 + call.line.len() / 8) {
                        lines.push(
                            words()
                                .map(|(word, span)| (self.filled(&word, &marker, line.trim()), span))
                                .collect(),
                        );
                    }
                }
                lines
            }
            None => {
                let given = given.replace(ANY, &format!("{ANY} {ANY}"));
                vec![
                    words()
                        .chain(given.split_whitespace().map(|word| (word.into(), call.whole_span())))
                        .collect(),
                ]
            }
        };
        let mut output = Value::default();
        for line in lines {
            output.push(&self.nested(|walk| walk.in_subshell(|walk| walk.run(Call::spawned(line, None)).0)));
        }
        output
    }
}

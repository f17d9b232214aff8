//! Judges each argument by what the program does with it.

use std::path::Path;

use super::{Call, arguments::Parsed};
use crate::{
    config::knowledge::{Entry, ListName, Role},
    model::{Class, Span},
    policy::{
        finding::Finding,
        places::Access,
        shell::{Walk, Writing},
        value::{ANY, Value},
    },
};

type Argument = (Role, usize, Value);

impl Walk<'_> {
    /// Gives the output of the command that the program wraps, if there is one.
    pub(super) fn apply_all(&mut self, call: &Call, parsed: &Parsed, operands: &[Argument]) -> Option<Value> {
        let language = parsed.entry.language.as_deref();
        let (mut output, mut has_code) = (None, false);
        for (index, (role, position, value)) in parsed.values.iter().chain(operands).enumerate() {
            has_code |= matches!(role, Role::Code | Role::Shell) || role.takes_rest();
            let span = call.spans[*position].clone();
            match role {
                Role::Code => {
                    // Noted so that a rule for this call spells the code out.
                    if let Some((Class::Write, reason)) = parsed.entry.judgement(false) {
                        self.note(call.finding(Class::Write, reason, &[*position]));
                    }
                    self.code(value, language, call, *position);
                }
                Role::Shell => {
                    let is_operand = index >= parsed.values.len() && language == Some("shell");
                    let arguments = call.line.get(position + 2..).filter(|_| is_operand).unwrap_or_default();
                    output = Some(self.shell(value, arguments, span, call.input.as_ref()));
                }
                Role::Script => self.run_file(call, *position, language),
                Role::Command if call.program().ends_with("xargs") => {
                    output = Some(self.xargs(call, parsed, *position))
                }
                Role::Command => output = Some(self.wrapped(call, *position)),
                Role::Module | Role::Package | Role::Task => {
                    output = Some(self.tool(*role, call, *position, value))
                }
                Role::Link => self.link(call, *position, operands),
                _ => self.apply(*role, call, *position, value),
            }
        }
        self.note_copies(call, operands);
        if let (false, Some(language), Some(input)) = (has_code, language, &call.input) {
            self.code_at(input, Some(language), call, call.whole_span(), &[]);
        }
        output
    }

    pub(super) fn apply(&mut self, role: Role, call: &Call, position: usize, value: &Value) {
        let span = call.spans[position].clone();
        let access = match role {
            Role::Look => Access::Look,
            Role::Read if value.contains("://") => {
                return self.note(call.finding(Class::Risky, "reads from the network", &[position]));
            }
            // It leaves files out of a search.
            Role::Read
                if ["!", ":!", ":^", ":(exclude)"].iter().any(|sign| value.starts_with(sign))
                    && !value.contains("..") =>
            {
                return;
            }
            Role::Read => Access::Read,
            Role::Write => Access::Write,
            Role::Edit => Access::Edit,
            Role::Delete => Access::Delete,
            Role::DeleteTree => Access::DeleteTree,
            Role::Any => {
                if let Some((_, assigned)) = value.rsplit_once(['=', '@']) {
                    self.touch(&assigned.into(), Access::Any, span.clone(), Some(call.cause(&[position])));
                }
                Access::Any
            }
            Role::Variable if value.is_known() => return self.check_secret(value, span),
            Role::Variable => {
                return self.note(Finding::risky("prints a variable that may be a secret").at(span));
            }
            Role::Target => return self.target(call, position, value),
            Role::Setting
                if self.classifier.knowledge.holds(ListName::HarmlessSettings, value)
                    && !value.contains('/') =>
            {
                return;
            }
            Role::Setting | Role::Danger => {
                let reason = format!("has {value}, which can make it run other programs or act elsewhere");
                return self.note(call.finding(Class::Risky, reason, &[position]).unclear());
            }
            Role::CodeFile
                if &**value == "-" || value.starts_with("/dev/") || !self.contents(value).is_empty() =>
            {
                return drop(self.refuse("runs text that cannot be checked", call.span(&[position])));
            }
            Role::CodeFile => Access::Read,
            Role::Branch => {
                if self.places(value).iter().any(|place| place.symlink_metadata().is_ok()) {
                    self.note(call.finding(
                        Class::Risky,
                        "discards uncommitted changes to these files",
                        &[position],
                    ));
                }
                return;
            }
            _ => return,
        };
        if !matches!(&**value, "-") {
            self.touch(value, access, span, Some(call.cause(&[position])));
        }
    }

    /// A copy into a folder writes a file of the same name there, and `tee` writes its input.
    fn note_copies(&mut self, call: &Call, operands: &[Argument]) {
        let Some(((Role::Write, position, destination), sources)) = operands.split_last() else { return };
        for (role, _, source) in sources {
            let name = Path::new(&**source).file_name().filter(|_| matches!(role, Role::Read | Role::Edit));
            let copy = name.map(|name| Value::from(Path::new(&**destination).join(name).to_string_lossy()));
            let into_folder = destination.ends_with('/') || sources.len() > 1;
            if let Some(copy) =
                copy.filter(|copy| into_folder || self.classifier.knowledge.holds(ListName::Settings, copy))
            {
                self.touch(
                    &copy,
                    Access::Write,
                    call.spans[*position].clone(),
                    Some(call.cause(&[*position])),
                );
            }
        }
        if let Some(input) = &call.input {
            operands
                .iter()
                .filter(|(role, ..)| *role == Role::Write)
                .for_each(|(_, _, file)| self.remember(file, input, Writing::Anew));
        }
    }

    /// A link's target is relative to the link's own folder, which may be the last operand or hold it.
    fn link(&mut self, call: &Call, position: usize, operands: &[Argument]) {
        let last = operands
            .last()
            .filter(|(role, ..)| *role == Role::Write)
            .map_or(Path::new(""), |(_, _, last)| Path::new(&**last));
        let is_folder = last.as_os_str().as_encoded_bytes().ends_with(b"/") || last.file_name().is_none();
        let folder = if is_folder { last } else { last.parent().unwrap_or(last) };
        self.apply(Role::Any, call, position, &folder.join(&*call.line[position]).to_string_lossy().into());
        self.has_linked = true;
    }

    fn target(&mut self, call: &Call, position: usize, word: &Value) {
        let span = call.spans[position].clone();
        match word
            .split_once('=')
            .filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            Some((name, value)) => drop(self.apart(|walk| {
                walk.assign(name, value.into(), true, span);
                Value::default()
            })),
            None => {
                if !call.line[..position].iter().any(|before| &**before == "--") {
                    self.own_code(call, position);
                }
                self.check_name(call, position, word);
                self.apply(Role::Any, call, position, word);
            }
        }
    }

    /// What a target or a script does is guessed from the words of its name.
    fn check_name(&mut self, call: &Call, position: usize, name: &str) {
        let (mut words, mut before) = (String::from("-"), '-');
        for c in name.chars() {
            if (!c.is_alphanumeric() || c.is_uppercase() && before.is_lowercase()) && !words.ends_with('-') {
                words.push('-');
            }
            words.extend(c.is_alphanumeric().then(|| c.to_ascii_lowercase()));
            before = c;
        }
        let is_risky = |part: &str| {
            self.classifier.knowledge.holds(ListName::RiskyNames, &format!("-{}-", part.trim_matches('-')))
        };
        if words.split("-and-").any(is_risky) {
            let reason =
                format!("runs {}, whose name says that it publishes, deploys or destroys", Value::from(name));
            self.note(call.finding(Class::Risky, reason, &[position]).guarded());
        }
    }

    /// Noted so that a rule for the call names what it runs.
    fn own_code(&mut self, call: &Call, position: usize) {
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
            self.refuse("has an option that is not known, so what it runs is uncertain", call.whole_span());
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
            .strip_prefix(&self.classifier.ground.workspace)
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
        self.apart(|walk| {
            walk.state = walk.state.child(arguments);
            walk.script(script, span, input)
        })
    }

    fn wrapped(&mut self, call: &Call, mut position: usize) -> Value {
        let (before, mut assigned) = (self.state.clone(), Vec::new());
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

    fn tool(&mut self, role: Role, call: &Call, position: usize, name: &Value) -> Value {
        let is_installed = || {
            let here = self.state.cwds.iter().flat_map(|cwd| cwd.ancestors());
            let mut folders = here.filter(|folder| folder.starts_with(&self.classifier.ground.workspace));
            !name.contains('/')
                && folders.any(|folder| folder.join("node_modules/.bin").join(&**name).exists())
        };
        let is_package = |entry: &Entry| role == Role::Module || entry.package;
        let entry = self.classifier.entry(name).filter(|(known, _)| *known == &**name);
        match entry {
            // In `-mpip`, the name has no word to itself.
            Some(_) if call.line[position] != *name => {
                return self.refuse(
                    "has an option that is not known, so what it runs is uncertain",
                    call.whole_span(),
                );
            }
            Some((_, entry)) if is_package(entry) || is_installed() => {
                self.own_code(call, position);
                return self.nested(|walk| walk.run_named(name, &call.wrapped(position)));
            }
            _ if name.contains(ANY) => {
                return self.refuse("runs a program that is not known until then", call.whole_span());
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

    fn xargs(&mut self, call: &Call, parsed: &Parsed, position: usize) -> Value {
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
            output.push(&self.nested(|walk| walk.apart(|walk| walk.run(Call::spawned(line, None)).0)));
        }
        output
    }
}

//! One simple command: its assignments, its words and its redirections.

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect, ProcessSubstitutionKind, SimpleCommand, SubshellCommand, Word,
};

use super::{Failure, Input, Walk, Writing, builtins, parse::UNPARSABLE};
use crate::{
    config::knowledge::ListName,
    model::{Class, Span},
    policy::{
        finding::Finding,
        places::Access,
        program::Call,
        value::{NAME, Value},
    },
};

/// Where bash puts the first process substitution.
const PIPE_FILE: &str = "/dev/fd/63";

const VARIABLES_PER_STEP: usize = 8;

pub struct Streams {
    pub input: Option<Value>,
    /// The files that the output goes to.
    files: Vec<(Value, Writing)>,
    is_diverted: bool,
}

impl Walk<'_> {
    pub(super) fn simple(&mut self, command: &SimpleCommand, input: Input) -> (Value, Failure) {
        let before = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let name = command.word_or_name.as_ref().map_or("", |word| word.value.as_str());

        let mut words = Vec::new();
        if let Some(word) = &command.word_or_name {
            self.add_word(word, &mut words);
        }
        for item in after.clone() {
            match item {
                Item::AssignmentWord(assignment, word) if builtins::declares(name) => {
                    let (name, value) = self.assignment(assignment);
                    words.push((format!("{name}={}", &*value).into(), self.span(word.loc.as_ref())));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    self.testing = matches!(name, "[" | "test");
                    self.add_word(word, &mut words);
                    self.testing = false;
                }
                Item::ProcessSubstitution(kind, subshell) => {
                    let output = self.substitute_process(kind, subshell);
                    self.remember(PIPE_FILE, &output, Writing::Anew);
                    words.push((PIPE_FILE.into(), self.span(Some(&subshell.loc))));
                }
                Item::IoRedirect(_) => {}
            }
        }
        let redirects = before.clone().chain(after).filter_map(|item| match item {
            Item::IoRedirect(redirect) => Some(redirect),
            _ => None,
        });
        let streams = self.redirect(redirects, input);

        let outer = self.state.clone();
        let mut assigned = Vec::new();
        for item in before {
            if let Item::AssignmentWord(assignment, word) = item {
                let (variable, value) = self.assignment(assignment);
                // For `read`, it only says where to split.
                if (name, variable.as_str()) != ("read", "IFS") {
                    self.assign(&variable, value, !words.is_empty(), self.span(word.loc.as_ref()));
                    assigned.push(variable);
                }
            }
        }
        if words.is_empty() {
            return (self.deliver(Value::default(), &streams), Failure::AsOnSuccess);
        }
        let (output, failure) = self.run(Call::new(words, streams.input.clone()));
        assigned.iter().for_each(|variable| self.state.restore(variable, &outer));
        (self.deliver(output, &streams), failure)
    }

    fn add_word(&mut self, word: &Word, words: &mut Vec<(Value, Span)>) {
        let span = self.span(word.loc.as_ref());
        words.extend(self.word(word).into_iter().map(|value| (value, span.clone())));
    }

    fn substitute_process(&mut self, kind: &ProcessSubstitutionKind, subshell: &SubshellCommand) -> Value {
        let input = matches!(kind, ProcessSubstitutionKind::Write).then(Value::any);
        self.nested(|walk| walk.in_subshell(|walk| walk.list(&subshell.list, input.as_ref())))
    }

    /// The variable, and the value that it gets.
    fn assignment(&mut self, assignment: &Assignment) -> (String, Value) {
        let span = self.span(Some(&assignment.loc));
        let located = |word: &Word| Word::with_location(&word.value, &assignment.loc);
        let (name, is_whole) = match &assignment.name {
            AssignmentName::VariableName(name) => (name, !assignment.append),
            AssignmentName::ArrayElementName(name, index) => {
                self.arithmetic(index, span.clone());
                (name, false)
            }
        };
        let value = match &assignment.value {
            AssignmentValue::Scalar(word) => self.in_subshell(|walk| {
                // A search path that is extended is judged by what it gains.
                if name.ends_with("PATH") && walk.state.get(name).is_none() {
                    walk.state.set(name, "/usr".into(), false);
                }
                walk.one_word(&located(word))
            }),
            AssignmentValue::Array(items) => {
                for word in items.iter().flat_map(|(key, word)| key.iter().chain([word])) {
                    let value = self.one_word(&located(word));
                    self.check_subscript(&value, span.clone());
                }
                Value::any()
            }
        };
        self.check_subscript(&value, span);
        (name.clone(), if is_whole { value } else { Value::any() })
    }

    /// Sets a variable, and notes what that changes for the programs that follow.
    pub fn assign(&mut self, name: &str, value: Value, export: bool, span: Span) {
        let holds = |list| self.classifier.knowledge.holds(list, name);
        let is_inert = matches!(value.trim(), "" | "cat" | "true" | "false" | ":" | "0" | "1");
        let is_seen = export || name == "PATH" || self.state.is_exported(name);
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            self.note_opaque("sets a variable whose name is not plain", span);
        } else if holds(ListName::HarmlessVariables)
            || holds(ListName::DangerousVariables) && is_inert && name != "HOME"
        {
        } else if holds(ListName::FolderVariables) && self.classifier.context.sandboxed && !value.is_unknown()
        {
            self.exported(name, &value, span);
        } else if holds(ListName::DangerousVariables) {
            self.note(
                Finding::risky(format!("sets {name}, which changes what programs run or where")).at(span),
            );
        } else if is_seen {
            self.exported(name, &value, span);
        }
        self.state.set(name, value, export);
        // Each variable makes every later branch more costly to merge.
        self.spend(self.state.count_variables() / VARIABLES_PER_STEP);
    }

    fn exported(&mut self, name: &str, value: &Value, span: Span) {
        let finding = Finding::new(Class::Write, format!("sets {name} for what follows")).at(span.clone());
        // PATH can turn any command into another.
        self.note(Finding { incidental: name != "PATH", ..finding });
        if let Some((_, place)) = value.split_once("://") {
            let host = place.split('/').next().and_then(|host| host.rsplit('@').next()?.split(':').next());
            if !matches!(host, Some("localhost" | "127.0.0.1" | "")) {
                self.note(Finding::risky(format!("points {name} at another machine")).at(span));
            }
        } else if value.contains([';', '|', '`']) || value.contains("$(") || value.contains("&&") {
            self.note(Finding::risky(format!("puts a command into {name}")).at(span));
        } else if name.ends_with("PATH") {
            value.split(':').for_each(|folder| {
                self.touch(
                    &format!("{}/{NAME}", if folder.is_empty() { "." } else { folder }).into(),
                    Access::Read,
                    span.clone(),
                    None,
                )
            });
        } else if !value.is_unknown() {
            self.touch(value, Access::Any, span, None);
        }
    }

    pub(super) fn redirect<'r>(
        &mut self,
        redirects: impl Iterator<Item = &'r IoRedirect>,
        input: Input,
    ) -> Streams {
        let mut streams = Streams { input: input.cloned(), files: Vec::new(), is_diverted: false };
        for redirect in redirects {
            let writing = match redirect {
                IoRedirect::OutputAndError(_, true) | IoRedirect::File(_, IoFileRedirectKind::Append, _) => {
                    Writing::Appended
                }
                _ => Writing::Anew,
            };
            let (descriptor, content) = match redirect {
                IoRedirect::HereString(descriptor, word) => {
                    (descriptor, format!("{}\n", &*self.one_word(word)).into())
                }
                IoRedirect::HereDocument(descriptor, document) if document.requires_expansion => {
                    let text = document.doc.value.replace("\\\n", "");
                    let place = self.source.place.clone();
                    if text.lines().any(|line| line.trim_start_matches('\t') == document.here_end.value) {
                        self.note_opaque(UNPARSABLE, place.clone());
                    }
                    (descriptor, self.document(&text, place))
                }
                IoRedirect::HereDocument(descriptor, document) => {
                    (descriptor, document.doc.value.as_str().into())
                }
                IoRedirect::OutputAndError(word, _) => {
                    self.open(word, Access::Write, writing, &mut streams);
                    streams.is_diverted = true;
                    continue;
                }
                IoRedirect::File(descriptor, kind, target) => {
                    let access = match kind {
                        IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => Access::Read,
                        IoFileRedirectKind::ReadAndWrite => Access::Edit,
                        _ => Access::Write,
                    };
                    let content = self.file_target(target, access, writing, &mut streams);
                    if access == Access::Write {
                        streams.is_diverted |= matches!(descriptor, None | Some(1)) && content.is_some();
                        continue;
                    }
                    (descriptor, content.unwrap_or_else(Value::any))
                }
            };
            // Another descriptor can be made the input later, which then counts as unknown.
            if matches!(descriptor, None | Some(0)) {
                streams.input = Some(content);
            }
        }
        streams
    }

    /// What can be read from the target; none if it is only another descriptor.
    fn file_target(
        &mut self,
        target: &IoFileRedirectTarget,
        access: Access,
        writing: Writing,
        streams: &mut Streams,
    ) -> Option<Value> {
        match target {
            IoFileRedirectTarget::Fd(_) => None,
            IoFileRedirectTarget::Duplicate(word)
                if word.value.chars().all(|c| c.is_ascii_digit() || c == '-') =>
            {
                None
            }
            IoFileRedirectTarget::ProcessSubstitution(kind, subshell) => {
                Some(self.substitute_process(kind, subshell))
            }
            IoFileRedirectTarget::Filename(word) if word.value == "/dev/null" => Some(Value::default()),
            IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word) => {
                self.open(word, access, writing, streams);
                Some(Value::any())
            }
        }
    }

    fn open(&mut self, word: &Word, access: Access, writing: Writing, streams: &mut Streams) {
        for path in self.word(word) {
            self.touch(&path, access, self.span(word.loc.as_ref()), None);
            streams.files.extend((access != Access::Read).then_some((path, writing)));
        }
    }

    /// Gives what is left of `output` for a pipe.
    pub(super) fn deliver(&mut self, output: Value, streams: &Streams) -> Value {
        streams.files.iter().for_each(|(file, writing)| self.remember(file, &output, *writing));
        self.spend(output.len() / super::BYTES_PER_STEP);
        let comes_back =
            streams.files.iter().any(|(file, _)| file.starts_with("/dev/") && &**file != "/dev/null");
        if streams.is_diverted && !comes_back { Value::default() } else { output }
    }
}

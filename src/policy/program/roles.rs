//! Judges each argument by what the program does with it.

use std::path::Path;

use super::{
    Call,
    arguments::{Argument, Parsed, with_role},
    git::excluded,
};
use crate::{
    config::knowledge::{ListName, Role},
    model::Class,
    policy::{
        finding::Finding,
        places::Access,
        shell::{Walk, Writing},
        value::{NAME, Value},
    },
};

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
                Role::Read
                    if parsed.entry.searches.is_some()
                        && (value.is_glob() || value.contains(NAME))
                        && !value.starts_with('!') =>
                {
                    self.touch(value, Access::Search, span, Some(call.cause(&[*position])))
                }
                // What is downloaded cannot be known, in case the command goes on to run it.
                Role::Write if !parsed.entry.fetching.0.is_empty() => {
                    self.apply(*role, call, *position, value);
                    self.remember(value, &Value::any(), Writing::Anew);
                }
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
            Role::Read if (value.starts_with('!') || excluded(value).is_some()) && !value.contains("..") => {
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
                return drop(self.note_opaque("runs text that cannot be checked", call.span(&[position])));
            }
            Role::CodeFile => Access::Read,
            Role::Branch => {
                // Where the workspace does not exist, the text alone is judged.
                let is_path = match self.classifier.context.workspace.is_dir() {
                    true => self.absolute_paths(value).iter().any(|place| place.symlink_metadata().is_ok()),
                    false => self.classifier.knowledge.holds(ListName::SourcePaths, value),
                };
                if is_path {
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
            let name =
                if source.ends_with("/.") { Some(".".as_ref()) } else { Path::new(&**source).file_name() };
            let name = name.filter(|_| matches!(role, Role::Read | Role::Edit));
            // A folder's copy overwrites files in one that is there.
            let is_merged =
                *role == Role::Read && self.absolute_paths(source).iter().any(|place| place.is_dir());
            let copy = name.map(|name| Value::from(Path::new(&**destination).join(name).to_string_lossy()));
            let into_folder = destination.ends_with('/')
                || sources.len() > 1
                || self.absolute_paths(destination).iter().any(|place| place.is_dir());
            if let Some(copy) =
                copy.filter(|copy| into_folder || self.classifier.knowledge.holds(ListName::Settings, copy))
            {
                self.touch(
                    &copy,
                    if is_merged { Access::Edit } else { Access::Write },
                    call.spans[*position].clone(),
                    Some(call.cause(&[*position])),
                );
            }
        }
        if let Some(input) = &call.input {
            for file in with_role(operands, Role::Write) {
                self.remember(file, input, Writing::Anew);
            }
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
            Some((name, value)) => drop(self.in_subshell(|walk| {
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
}

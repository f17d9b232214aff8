//! Judges one run of a program, by what `registry/commands` knows of it.

mod arguments;
mod call;
mod code;
mod find;
mod git;
mod roles;
mod running;
mod searching;
mod sed;
mod transfer;
mod unknown;
mod web;

use std::path::Path;

pub use call::Call;

use self::arguments::{Argument, Parsed};
use super::{
    Classifier,
    finding::Network,
    gh,
    hosts::remote_destination,
    places::{Access, Zone},
    shell::{Failure, Walk},
    value::{ANY, NAME, Value},
};
use crate::{
    config::{
        knowledge::{Entry, ListName, Role, Sweep},
        without_dots,
    },
    model::Class,
};

/// Stands for the id of any one process, as read from its pid file.
const PID: u32 = 99_999;
const UNKNOWN_PROGRAM: &str = "runs a program that is not known until then";
const UNKNOWN_OPTION: &str = "has an option that is not known, so what it runs is uncertain";
const UNKNOWN_ARGUMENT: &str = "has an argument that is not known until it runs";

impl Classifier {
    pub(super) fn knows(&self, program: &str) -> bool {
        self.entry(program).is_some()
    }

    /// Only a `gh` that is found on the PATH is the broker's.
    fn brokers_gh(&self, call: &Call) -> bool {
        &**call.program() == "gh"
            && self.confinement.as_ref().is_some_and(|inside| inside.broker.has_gh)
            && gh::read(&Vec::from_iter(
                call.arguments().iter().map(|word| word.spelled().replace([ANY, NAME], "1")),
            ))
            .is_ok()
    }

    /// `python3.12` and `gcc-14` are known as `python` and `gcc`.
    fn entry<'n>(&self, name: &'n str) -> Option<(&'n str, &Entry)> {
        let unversioned =
            name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
        let known = |name: &'n str| Some((name, &**self.knowledge.programs.get(name)?));
        known(name).or_else(|| known(unversioned)).filter(|_| !name.contains(' '))
    }
}

impl Walk<'_> {
    pub fn run(&mut self, call: Call) -> (Value, Failure) {
        let name = call.program().clone();
        if !self.spend(1 + call.line.len() / 8) {
            return (Value::any(), Failure::AsOnSuccess);
        }
        if name.is_unknown() || !name.is_known() && !name.contains('/') {
            return (self.note_opaque(UNKNOWN_PROGRAM, call.span(&[])), Failure::AsOnSuccess);
        }
        let before = self.state.clone();
        let function = self.state.function(&name).cloned();
        let called = function
            .as_ref()
            .map(|function| self.call_function(function, call.arguments(), call.input.as_ref()));
        match (function, called) {
            // `command name` passes a function by.
            (Some(function), Some(output)) if !function.is_doubtful && !call.is_wrapped() => {
                (output, Failure::AsOnSuccess)
            }
            (Some(_), _) => {
                self.run_unshadowed(&name, &call);
                self.state.merge(before);
                (Value::any(), Failure::AsOnSuccess)
            }
            (None, _) => self.run_unshadowed(&name, &call),
        }
    }

    fn run_unshadowed(&mut self, name: &Value, call: &Call) -> (Value, Failure) {
        match self.builtin(name, call) {
            Some(ran) => ran,
            None if name.contains('/') => (self.run_by_path(name, call), Failure::AsOnSuccess),
            None => (self.run_named(name, call), Failure::AsOnSuccess),
        }
    }

    fn run_by_path(&mut self, path: &Value, call: &Call) -> Value {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let is_installed = self.absolute_paths(path).iter().all(|place| {
            let place = without_dots(place);
            !path.contains("..")
                && self.classifier.zone(&place) == Zone::Readable
                && self.classifier.knowledge.holds(ListName::Toolchains, &self.classifier.short(&place))
        });
        if is_installed {
            return self.in_subshell(|walk| {
                walk.builtin(name, call).map_or_else(|| walk.run_named(name, call), |ran| ran.0)
            });
        }
        // A tool that the project has installed or wraps, like ./gradlew, is still that tool.
        let is_tool = folder.ends_with("/.bin") || folder.ends_with("env/bin") || name.ends_with('w');
        if is_tool && self.classifier.knows(name) {
            self.own_program(call, call.start());
            return self.run_named(name, call);
        }
        self.check_folder(Class::Write, call.span(&[]));
        self.run_file(call, call.start(), None);
        Value::any()
    }

    fn run_named(&mut self, name: &str, call: &Call) -> Value {
        let classifier = self.classifier;
        let Some((name, entry)) = classifier.entry(name) else {
            self.run_unknown(name, call);
            return Value::any();
        };
        let parsed = Parsed::of(call, name, entry, &classifier.knowledge);
        let call = call.with_subcommands(&parsed.subcommands);
        if parsed.only_describes(&call, entry) {
            self.note(call.finding(Class::Read, "prints a version or help", &[]));
            return Value::any();
        }
        if name == "find" {
            self.note(call.finding(
                Class::Read,
                entry.judgement(false).map_or("", |(_, reason)| reason),
                &[],
            ));
            return self.in_subshell(|walk| walk.find(&call));
        }

        let before = self.state.clone();
        for (_, position, folder) in parsed.values.iter().filter(|(role, ..)| *role == Role::Folder) {
            self.enter(&call, *position, folder);
        }
        let entered = self.state.clone();
        let output = self.run_parsed(&call, &parsed, entry);
        // A wrapped builtin, as in `command cd`, may or may not have changed this shell.
        self.state.has_ended = before.has_ended;
        match self.state.agrees_with(&entered) {
            true => self.state.cwds = before.cwds,
            false => self.state.merge(before),
        }
        output
    }

    fn enter(&mut self, call: &Call, position: usize, folder: &Value) {
        self.touch(folder, Access::Look, call.spans[position].clone(), Some(call.cause(&[position])));
        self.state.cwds = self.absolute_paths(folder);
    }

    fn run_parsed(&mut self, call: &Call, parsed: &Parsed, program: &Entry) -> Value {
        let sandboxed = self.classifier.context.sandboxed;
        let cases: Vec<_> =
            parsed.entry.when.iter().filter_map(|case| Some((case, parsed.meets(case)?))).collect();
        let mut judged: Vec<_> = cases
            .iter()
            .filter_map(|(case, words)| Some((case.judgement(sandboxed)?, words.as_slice())))
            .collect();
        let deciding = parsed.deciding_words(sandboxed);
        let is_unknown = judged.is_empty() && parsed.entry.is_unknown();
        if judged.is_empty() {
            judged
                .extend(parsed.entry.judgement(sandboxed).map(|judgement| (judgement, deciding.as_slice())));
        }
        let class = judged.iter().map(|((class, _), _)| *class).max().unwrap_or(Class::Risky);
        let latest = || cases.iter().rev().map(|(case, _)| *case).chain([parsed.entry]);
        let roles = latest().find(|entry| !entry.operands.0.is_empty()).unwrap_or(parsed.entry);
        let operands = parsed.roles(roles, class);
        let only_changes_files = parsed.subcommands.is_empty()
            && operands.iter().any(|(role, ..)| matches!(role, Role::Write | Role::Edit));
        let discards = latest().find_map(|entry| entry.discards).filter(|_| class > Class::Read);
        let transfer =
            cases.iter().map(|(case, _)| *case).chain([parsed.entry]).find_map(|entry| entry.transfers);
        let pushes = transfer.and_then(|transfer| self.brokered_push(transfer, parsed, &operands));
        let remotes = transfer.map(|transfer| self.remote_addresses(transfer, parsed, &operands));
        let is_brokered = pushes.is_some() || self.classifier.brokers_gh(call);
        let unmet =
            self.classifier.unmet_need([parsed.entry, program], class, remotes.as_deref(), is_brokered);
        let is_routine = parsed.entry.routine && cases.is_empty();
        for ((class, reason), words) in judged {
            let mut finding = call.finding(class, reason, words);
            finding.discards = discards.zip(self.absolute_paths(".").pop());
            finding.spares_files = parsed.entry.spares_files;
            finding.incidental = only_changes_files && class == Class::Write;
            if let Some(cause) = &mut finding.cause {
                cause.synonyms = cases
                    .iter()
                    .flat_map(|(case, _)| case.flag.0.clone())
                    .chain(parsed.meant.clone())
                    .collect();
                cause.is_closed = parsed.entry.is_risky(sandboxed);
                cause.routine = cause.command.last().copied().filter(|_| is_routine || is_unknown);
            }
            if let Some(remotes) = &remotes {
                finding.network =
                    Network::Remote(remotes.iter().filter_map(|one| remote_destination(one)).collect());
                finding.pushes = pushes.clone().filter(|_| unmet.is_some()).unwrap_or_default();
            }
            match is_unknown {
                true => self.note_unknown(finding, call),
                false => self.note(self.classifier.judge_request(finding, call, parsed, &operands)),
            }
        }

        // A read that the broker carries out has no card on which to say so.
        if let Some(finding) = unmet.filter(|_| class > Class::Read || !is_brokered) {
            self.note(finding.at(call.span(&[])));
        }
        self.check_unnamed_secrets(&Vec::from_iter(latest()), class, call, parsed, &operands);
        if let Some((position, reason)) = parsed.uncertain_word(&operands, sandboxed) {
            self.note(call.finding(Class::Risky, reason, &[position]).unclear());
        }
        let wraps = operands.iter().any(|(role, ..)| *role == Role::Command);
        let only_deletes = parsed.subcommands.is_empty()
            && operands.iter().any(|(role, ..)| matches!(role, Role::Delete | Role::DeleteTree));
        if !(only_deletes || class == Class::Read && (wraps || roles.operands.0 == [Role::Text])) {
            self.check_folder(class, call.span(&[]));
        }
        let wrapped = self.apply_all(call, parsed, &operands);
        wrapped.unwrap_or_else(|| {
            let prints = latest().find_map(|entry| entry.prints.as_deref());
            prints.map_or_else(Value::any, |template| self.printed(template, call, &operands))
        })
    }

    /// `entries` are the cases that hold, the latest first, and then the entry itself.
    fn check_unnamed_secrets(
        &mut self,
        entries: &[&Entry],
        class: Class,
        call: &Call,
        parsed: &Parsed,
        operands: &[Argument],
    ) {
        if let Some(sweep) =
            entries.iter().find_map(|entry| entry.sweeps).filter(|sweep| *sweep > Sweep::Nothing)
        {
            self.sweep(sweep, class, call, operands);
        }
        if entries.iter().any(|entry| entry.prints_settings) {
            self.check_settings(call, parsed, operands);
        }
        if let Some(searcher) = parsed.entry.searches {
            self.search(searcher, call, parsed, operands);
        }
        if let Some(listing) = entries.iter().find_map(|entry| entry.lists).filter(|_| self.may_read_a_list())
        {
            self.list_files(listing, operands);
        }
    }

    /// What a `prints` template stands for.
    fn printed(&self, template: &str, call: &Call, operands: &[Argument]) -> Value {
        let files: Vec<_> =
            operands.iter().filter(|(role, ..)| matches!(role, Role::Look | Role::Read)).collect();
        let input = call.input.clone().filter(|_| files.is_empty()).unwrap_or_else(Value::any);

        match template {
            "{input}" => input,
            "{lines}" => input.maybe(),
            "{found}" if files.is_empty() => format!("{NAME}\n").into(),
            "{found}" => {
                let below = |(_, _, path): &&Argument| match path.is_glob() {
                    true => format!("{}\n", &**path),
                    // One that is a file is found itself.
                    false if self.classifier.is_secret(path) => format!("{NAME}/{}\n", &**path),
                    false => format!("{}\n", Path::new(&**path).join(NAME.to_string()).display()),
                };
                files.iter().map(below).collect::<String>().into()
            }
            "{pid}" => format!("{PID}\n").into(),
            "{cwd}" => self.variable("PWD"),
            "{workspace}" if self.is_in_workspace() => {
                self.classifier.context.workspace.to_string_lossy().into()
            }
            "{workspace}" => Value::any(),
            _ => template
                .replace("{home}", &self.variable("HOME"))
                .replace("{name}", &Value::name())
                .replace("{any}", &Value::any())
                .into(),
        }
    }
}

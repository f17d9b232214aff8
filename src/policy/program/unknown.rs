//! A program that is not known. Where nothing leads out of the sandbox, it can do no more than `make`.

use super::Call;
use crate::{
    config::knowledge::{ListName, Role},
    model::Class,
    policy::{Finding, finding::Network, shell::Walk, value::Value},
};

/// After one of these, a program of any name takes a command to run.
const BEFORE_COMMAND: [&str; 3] = ["--", "exec", "run"];
/// How many words may be subcommands, as in `tool db users delete`.
const SUBCOMMANDS: usize = 3;

fn is_subcommand(word: &Value) -> bool {
    word.starts_with(char::is_alphabetic)
        && word.chars().all(|c| c.is_ascii_alphabetic() || "-_:".contains(c))
}

impl Walk<'_> {
    pub(super) fn run_unknown(&mut self, name: &str, call: &Call) {
        let reason = format!("runs {}, which is not a known program", Value::from(name));
        self.note_unknown(call.finding(Class::Risky, reason, &[]), call);
        self.check_folder(Class::Write, call.span(&[]));
        for position in call.positions() {
            let (before, word) = (&call.line[position - 1], &call.line[position]);
            let is_shell = matches!(&**word, "sh" | "bash" | "git" | "sudo");
            let is_command =
                BEFORE_COMMAND.contains(&&**before) && position + 1 < call.line.len() || &**before == "--";
            if (is_command || is_shell && position + 1 < call.line.len()) && self.classifier.knows(word) {
                return drop(self.in_subshell(|walk| walk.wrapped(call, position)));
            }
            self.apply(Role::Any, call, position, word);
        }
    }

    /// `finding` is risky, and says what is not known.
    pub(super) fn note_unknown(&mut self, mut finding: Finding, call: &Call) {
        let context = &self.classifier.context;
        if context.has_own_network && !context.has_way_out {
            (finding.concern.class, finding.network) = (Class::Write, Network::Contained);
        }
        if let Some(cause) = &mut finding.cause {
            let first = call.positions().next().filter(|&first| is_subcommand(&call.line[first]));
            cause.routine = first.or(Some(call.start()));
        }
        self.note(finding);
        if call.arguments().last().is_some_and(|word| &**word == "--help") {
            return;
        }
        let both = [ListName::RiskyNames, ListName::RiskySubcommands];
        self.check_name_against(&both, call, call.start(), call.program());
        let words = call.positions().filter(|&position| is_subcommand(&call.line[position]));
        // Beyond the first, a word with several dashes is the name of a thing.
        let is_verb =
            |&(index, position): &(usize, usize)| index == 0 || call.line[position].matches('-').count() < 2;
        for (_, position) in words.take(SUBCOMMANDS).enumerate().filter(is_verb) {
            self.check_name_against(&both, call, position, &call.line[position]);
        }
        for position in call.positions().filter(|&position| call.line[position].starts_with("--")) {
            let option = call.line[position].split('=').next().unwrap_or_default();
            if !option.starts_with("--no-") {
                self.check_name_against(&both, call, position, &format!("with{option}"));
            }
        }
    }
}

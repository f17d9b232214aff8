//! Judges code that a command hands to an interpreter: it passes only if it is visibly harmless.

use std::borrow::Cow;

use super::{Call, sed};
use crate::{
    config::knowledge::{Language, ListName},
    model::{Class, Span},
    policy::{Classifier, places::Access, shell::Walk, value::Value},
};

impl Classifier {
    /// By a file's first line, or else by its ending. The kernel leaves any other to the shell.
    pub(super) fn language_of(&self, path: &str, content: &str) -> Option<&str> {
        let first = content.lines().next().and_then(|line| line.strip_prefix("#!"));
        let Some(first) = first else { return Some("shell") };
        let programs = first.split(['/', ' ']).filter_map(|name| self.entry(name));
        let by_ending = self
            .knowledge
            .languages
            .iter()
            .find(|(_, language)| language.endings.0.iter().any(|ending| path.ends_with(ending)));
        { programs }
            .find_map(|(_, entry)| entry.language.as_deref())
            .or(by_ending.map(|(name, _)| name.as_str()))
    }
}

impl Walk<'_> {
    pub(super) fn code(&mut self, code: &Value, language: Option<&str>, call: &Call, position: usize) {
        self.code_at(code, language, call, call.spans[position].clone(), &[position]);
    }

    /// `words` are those of the call that hold the code. Without any, no rule can spell it out.
    pub(super) fn code_at(
        &mut self,
        code: &Value,
        language: Option<&str>,
        call: &Call,
        span: Span,
        words: &[usize],
    ) {
        let classifier = self.classifier;
        let described = language.and_then(|name| classifier.knowledge.languages.get(name));
        let risk = |reason: &str| {
            let mut finding = call.finding(Class::Risky, reason, words).at(span.clone()).unclear();
            finding.cause.take_if(|_| words.is_empty());
            finding
        };
        match (language, described) {
            _ if code.is_unknown() => drop(self.refuse("runs text that is not known until then", span)),
            (Some("shell"), _) => drop(self.shell(code, &[Value::any()], span, Some(&Value::any()))),
            (Some("sed"), _) if sed::only_edits_text(&code.spelled()) => {}
            (Some("sed"), _) => self.note(risk("has a sed script that may run commands or open files")),
            (_, None) => self.note(risk("runs code that cannot be checked")),
            (_, Some(language)) => {
                let code = code.spelled();
                let rest = language.harmless.as_ref().map_or(Cow::Borrowed(code.as_bytes()), |harmless| {
                    harmless.regex().replace_all(code.as_bytes(), b" ")
                });
                for sign in language.signs.iter().filter(|sign| {
                    sign.matches.regex().is_match(if sign.anywhere { code.as_bytes() } else { &rest })
                }) {
                    self.note(risk(&sign.risky));
                }
                self.check_strings(&code, language, span);
            }
        }
    }

    /// In code that opens files, any string may be the path of one.
    fn check_strings(&mut self, code: &str, language: &Language, span: Span) {
        if !language.files.as_ref().is_some_and(|files| files.matches(code)) {
            return;
        }
        let knowledge = &self.classifier.knowledge;
        for text in code.split(['"', '\'', '`']).map(|text| text.trim_start_matches(['<', '>', ' '])) {
            let is_absolute =
                text.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
            let may_leave = is_absolute || text.starts_with('~') || text.split('/').any(|part| part == "..");
            let is_guarded =
                || knowledge.holds(ListName::SecretFiles, text) || knowledge.holds(ListName::Settings, text);
            if !text.contains(char::is_whitespace)
                && (may_leave || text.contains('.') && is_guarded())
                && self.spend(1)
            {
                self.touch(&text.into(), Access::Any, span.clone(), None);
            }
        }
    }
}

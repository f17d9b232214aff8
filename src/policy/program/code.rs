//! Judges code that a command hands to an interpreter: it passes only if it is visibly harmless.

use super::{Call, sed, web};
use crate::{
    config::knowledge::{Language, ListName},
    model::{Class, Destination, Span},
    policy::{Classifier, finding::Network, places::Access, shell::Walk, value::Value},
};

impl Classifier {
    /// The one place that all addresses in some code name, if that is a server of the session's own.
    fn own_server_in(&self, code: &str) -> Option<Destination> {
        let words = code.split(|sign: char| sign.is_whitespace() || "\"'`".contains(sign));
        let mut places = words.filter(|word| word.contains("://")).map(web::destination);
        let first = places.next()??;
        (self.is_own_server(&first) && places.all(|other| other.as_ref() == Some(&first))).then_some(first)
    }

    /// A script's language, by its `#!` line or else by its ending. Without such a line, the shell runs it.
    pub(super) fn language_of(&self, path: &str, content: &str) -> Option<&str> {
        let first = content.lines().next().and_then(|line| line.strip_prefix("#!"));
        let Some(first) = first else { return Some("shell") };
        let mut programs = first.split(['/', ' ']).filter_map(|name| self.entry(name));
        let by_ending = self
            .knowledge
            .languages
            .iter()
            .find(|(_, language)| language.endings.0.iter().any(|ending| path.ends_with(ending)));
        programs.find_map(|(_, entry)| entry.language.as_deref()).or(by_ending.map(|(name, _)| name.as_str()))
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
            _ if code.is_unknown() => drop(self.note_opaque("runs text that is not known until then", span)),
            (Some("shell"), _) => drop(self.shell(code, &[Value::any()], span, Some(&Value::any()))),
            (Some("sed"), _) if sed::only_edits_text(&code.spelled()) => {}
            (Some("sed"), _) => self.note(risk("has a sed script that may run commands or open files")),
            (_, None) => self.note(risk("runs code that cannot be checked")),
            (_, Some(language)) => {
                let code = code.spelled();
                let mut rest = code.as_bytes().to_vec();
                for found in
                    language.variable.iter().flat_map(|read| read.regex().captures_iter(code.as_bytes()))
                {
                    let name = found.iter().skip(1).flatten().next().map_or("", |name| &code[name.range()]);
                    self.check_secret(name, span.clone());
                }
                for harmless in language.harmless.iter().chain(&language.variable) {
                    rest = harmless.regex().replace_all(&rest, b" ").into_owned();
                }
                for sign in language.signs.iter().filter(|sign| {
                    sign.matches.regex().is_match(if sign.anywhere { code.as_bytes() } else { &rest })
                }) {
                    let mut finding = risk(&sign.risky);
                    if let Some(own) = sign.connects.then(|| classifier.own_server_in(&code)).flatten() {
                        (finding.concern.class, finding.network) = (Class::Write, Network::Local(own));
                    }
                    self.note(finding);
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

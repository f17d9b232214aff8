//! `$name` and `${…}`: what a variable is known to hold, and whether it is a secret.

use brush_parser::word::{Parameter, ParameterExpr, SpecialParameter, SubstringMatchKind};

use super::{Walk, expand::Fields};
use crate::{
    config::knowledge::ListName,
    model::Span,
    policy::{finding::Finding, value::Value},
};

impl Walk<'_> {
    /// `written` is the expansion as it stands in the word.
    pub(super) fn parameter(
        &mut self,
        expression: &ParameterExpr,
        written: &str,
        quoted: bool,
        span: &Span,
        fields: &mut Fields,
    ) {
        use ParameterExpr::*;
        let inner =
            written.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(&written[1..]);
        let operation = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &inner[..inner.len() - operation.len()];
        if inner.starts_with('!') && inner.len() > 1
            || operation.contains("@P")
            || operation.contains("<(")
            || operation.contains(">(")
        {
            return fields.quoted(&self.note_opaque("expands text that could hold a command", span.clone()));
        }
        // In whatever quotes a substitution stands here, there is a context in which it runs.
        match expression {
            Substring { .. } => self.arithmetic(operation, span.clone()),
            _ if operation.starts_with('[') && !operation.starts_with("[@]") => {
                self.arithmetic(operation, span.clone())
            }
            _ if operation.len() > 1 => drop(self.nested(|walk| walk.document(operation, span.clone()))),
            _ => {}
        }
        if !self.testing && !matches!(expression, UseAlternativeValue { .. }) {
            self.check_secret(name, span.clone());
        }

        let value = match expression {
            Parameter {
                parameter: self::Parameter::Special(SpecialParameter::AllPositionalParameters { .. }),
                ..
            } if let Some(arguments) = self.state.arguments.clone() => {
                for (index, argument) in arguments.iter().enumerate() {
                    if index > 0 {
                        fields.close();
                    }
                    self.add(argument, quoted, fields);
                }
                return;
            }
            Parameter { parameter, .. } => Some(self.value_of(parameter)),
            ParameterLength { .. } => Some(Value::name()),
            UseDefaultValues { parameter, .. } | IndicateErrorIfNullOrUnset { parameter, .. } => {
                Some(self.value_of(parameter)).filter(|value| !value.is_empty())
            }
            AssignDefaultValues { .. } => {
                self.assign(name, Value::any(), false, span.clone());
                None
            }
            RemoveSmallestSuffixPattern { parameter, pattern: Some(pattern), .. } => {
                without_suffix(&self.value_of(parameter), pattern)
            }
            RemoveLargestPrefixPattern { parameter, pattern: Some(pattern), .. } if pattern == "*/" => {
                self.value_of(parameter).rsplit('/').next().map(Value::from)
            }
            RemoveSmallestPrefixPattern { parameter, pattern: Some(pattern), .. } if is_plain(pattern) => {
                self.value_of(parameter).strip_prefix(pattern.as_str()).map(Value::from)
            }
            ReplaceSubstring {
                parameter,
                pattern,
                replacement: Some(new),
                match_kind: SubstringMatchKind::FirstOccurrence,
                ..
            } if is_plain(pattern) && is_plain(new) && !new.contains(['/', '.']) && !new.is_empty() => {
                Some(self.value_of(parameter).replacen(pattern, new, 1).into())
            }
            _ => None,
        };
        // An array, or an unknown "$@", is several words even in quotes.
        let is_one = quoted && !inner.starts_with('@') && !operation.starts_with("[@]");
        self.add(&value.unwrap_or_else(Value::any), is_one, fields);
    }

    pub fn check_secret(&mut self, name: &str, span: Span) {
        let is_set_here = self.state.get(name).is_some_and(|value| !value.is_unknown());
        if !is_set_here && self.classifier.knowledge.holds(ListName::SecretVariables, name) {
            self.note(Finding::risky(format!("uses ${name}, which may be a secret")).at(span));
        }
    }

    fn value_of(&self, parameter: &Parameter) -> Value {
        match parameter {
            Parameter::Named(name) => self.variable(name),
            Parameter::Positional(number) => {
                let given = self.state.arguments.as_ref().map(|all| all.get(*number as usize - 1).cloned());
                given.map_or_else(Value::any, Option::unwrap_or_default)
            }
            // Like a job's number, it can only name a process that this command started.
            Parameter::Special(SpecialParameter::LastBackgroundProcessId) => "%1".into(),
            Parameter::Special(
                SpecialParameter::LastExitStatus
                | SpecialParameter::ProcessId
                | SpecialParameter::PositionalParameterCount,
            ) => Value::name(),
            _ => Value::any(),
        }
    }

    pub fn variable(&self, name: &str) -> Value {
        let path = |path: &std::path::Path| Value::from(path.to_string_lossy());
        match (self.state.get(name), name, self.state.cwds.as_slice()) {
            (Some(value), ..) => value.clone(),
            (_, "HOME", _) => self.classifier.context.home.as_deref().map_or_else(|| "/~".into(), path),
            (_, "PWD", [only]) => path(only),
            (_, "TMPDIR", _) => "/tmp".into(),
            (_, "RANDOM" | "SECONDS" | "USER" | "UID", _) => Value::name(),
            _ => Value::any(),
        }
    }
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
}

/// `${file%.c}`, `${file%.*}` and `${file%/*}`, as long as the result cannot turn into `..`.
fn without_suffix(value: &Value, pattern: &str) -> Option<Value> {
    let kept = match pattern {
        ".*" | "/*" => value.rsplit_once(&pattern[..1]).map_or(&**value, |(kept, _)| kept),
        _ if is_plain(pattern) => value.strip_suffix(pattern).unwrap_or(value),
        _ => return None,
    };
    Some(kept.into())
}

//! Lists, pipelines, branches and loops. Every part is walked, whether or not it would run.

use std::rc::Rc;

use brush_parser::ast::{
    AndOr, AndOrList, ArithmeticCommand, BinaryPredicate, Command, CompoundCommand, CompoundList,
    CompoundListItem, ExtendedTestExpr, ForClauseCommand, FunctionBody, IfClauseCommand, Pipeline,
    RedirectList, SeparatorOperator, UnaryPredicate,
};

use super::{Input, State, Walk, state::Function};
use crate::policy::value::Value;

/// The state of the shell if a command fails.
pub enum Failure {
    AsOnSuccess,
    /// A `cd` that is sure to work.
    Never,
    Elsewhere(Box<State>),
}

impl Walk<'_> {
    pub(super) fn lists(&mut self, lists: &[CompoundList], input: Input) -> Value {
        let mut output = Value::default();
        lists.iter().for_each(|list| output.push(&self.list(list, input)));
        output
    }

    pub(super) fn list(&mut self, list: &CompoundList, input: Input) -> Value {
        let mut output = Value::default();
        for CompoundListItem(commands, separator) in &list.0 {
            output.push(&match separator {
                SeparatorOperator::Async => self.in_subshell(|walk| walk.and_or(commands, input)),
                SeparatorOperator::Sequence => self.and_or(commands, input),
            });
        }
        output
    }

    fn and_or(&mut self, list: &AndOrList, input: Input) -> Value {
        let (mut output, mut failed) = self.pipeline(&list.first, input);
        for next in &list.additional {
            let more = match next {
                AndOr::And(pipeline) => {
                    let (more, failed_now) = self.pipeline(pipeline, input);
                    failed = failed.into_iter().chain(failed_now).reduce(|mut one, other| {
                        one.merge(other);
                        one
                    });
                    more
                }
                AndOr::Or(pipeline) => {
                    let start = failed.unwrap_or_else(|| self.state.clone());
                    let succeeded = std::mem::replace(&mut self.state, start);
                    let more;
                    (more, failed) = self.pipeline(pipeline, input);
                    self.state.merge(succeeded);
                    more
                }
            };
            output.push(&more.maybe());
        }
        if let Some(failed) = failed {
            self.state.merge(failed);
        }
        output
    }

    /// Gives the output, and the state after a failure.
    fn pipeline(&mut self, pipeline: &Pipeline, input: Input) -> (Value, Option<State>) {
        let Some((last, others)) = pipeline.seq.split_last() else { return (Value::default(), None) };
        let mut passed = input.cloned();
        for command in others {
            passed = Some(self.in_subshell(|walk| walk.command(command, passed.as_ref()).0));
        }
        let before = self.state.clone();
        let (output, failure) = self.command(last, passed.as_ref());
        // bash runs the last part of a pipeline apart too, and zsh does not.
        if !others.is_empty() || pipeline.bang {
            self.state.merge(before);
            return (output, Some(self.state.clone()));
        }
        let failed = match failure {
            Failure::AsOnSuccess => Some(self.state.clone()),
            Failure::Never => None,
            Failure::Elsewhere(state) => Some(*state),
        };
        (output, failed)
    }

    fn command(&mut self, command: &Command, input: Input) -> (Value, Failure) {
        let output = match command {
            _ if !self.spend(1) => Value::any(),
            Command::Simple(simple) => return self.simple(simple, input),
            Command::Compound(compound, redirects) => {
                self.redirected(redirects.as_ref(), input, |walk, input| walk.compound(compound, input))
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirected(redirects.as_ref(), input, |walk, _| {
                    walk.test(&test.expr);
                    Value::default()
                })
            }
            Command::Function(definition) => {
                let function = Function {
                    body: Rc::new(definition.body.clone()),
                    source: self.source.clone(),
                    is_doubtful: false,
                };
                // It is judged again at each call, but may also be called in ways that cannot be seen.
                self.in_subshell(|walk| walk.call_function(&function, &vec![Value::name(); 9], None));
                self.state.define(&definition.fname.value, function);
                Value::default()
            }
        };
        (output, Failure::AsOnSuccess)
    }

    pub fn call_function(&mut self, function: &Function, arguments: &[Value], input: Input) -> Value {
        let FunctionBody(body, redirects) = &*function.body;
        let source = std::mem::replace(&mut self.source, function.source.clone());
        let arguments_before = self.state.arguments.replace(arguments.into());
        // Its variables may be local, so afterwards they hold either value.
        let output = self.perhaps_in_part(|walk| {
            walk.redirected(redirects.as_ref(), input, |walk, input| walk.compound(body, input))
        });
        (self.source, self.state.arguments) = (source, arguments_before);
        output
    }

    fn redirected(
        &mut self,
        redirects: Option<&RedirectList>,
        input: Input,
        inner: impl FnOnce(&mut Self, Input) -> Value,
    ) -> Value {
        let streams = self.redirect(redirects.iter().flat_map(|list| &list.0), input);
        let output = self.nested(|walk| inner(walk, streams.input.as_ref()));
        self.deliver(output, &streams)
    }

    fn compound(&mut self, compound: &CompoundCommand, input: Input) -> Value {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, input),
            CompoundCommand::Subshell(subshell) => self.in_subshell(|walk| walk.list(&subshell.list, input)),
            CompoundCommand::Coprocess(coprocess) => {
                self.in_subshell(|walk| walk.command(&coprocess.body, Some(&Value::any())).0)
            }
            CompoundCommand::Arithmetic(arithmetic) => self.arithmetic_command(arithmetic, input),
            CompoundCommand::IfClause(clause) => self.branches(clause, input),
            CompoundCommand::ForClause(clause) => self.each(clause, input),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeat(|walk| {
                    let mut output = walk.list(&clause.0, input);
                    output.push(&walk.list(&clause.1.list, input));
                    output
                })
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                for part in [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten() {
                    self.arithmetic(&part.value, self.span(Some(&clause.loc)));
                }
                self.repeat(|walk| walk.list(&clause.body.list, input))
            }
            CompoundCommand::CaseClause(clause) => {
                self.one_word(&clause.value);
                let mut output = Value::default();
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(self.one_word(pattern)));
                    output.push(&self.perhaps(|walk| walk.lists(case.cmd.as_slice(), input)));
                }
                output
            }
        }
    }

    /// Walks what may or may not run.
    fn perhaps(&mut self, inner: impl FnOnce(&mut Self) -> Value) -> Value {
        let before = self.state.clone();
        let output = inner(self);
        self.state.merge(before);

        output.maybe()
    }

    /// Like [`Self::perhaps`], for the body of a loop or a function, which can be left halfway.
    fn perhaps_in_part(&mut self, inner: impl FnOnce(&mut Self) -> Value) -> Value {
        let outer = self.left_early.take();
        let output = self.perhaps(inner);

        if let Some(early) = std::mem::replace(&mut self.left_early, outer) {
            self.state.merge(early);
        }

        output
    }

    fn branches(&mut self, clause: &IfClauseCommand, input: Input) -> Value {
        let others = clause.elses.iter().flatten().map(|other| (other.condition.as_ref(), &other.body));
        let (mut output, mut ends) = (Value::default(), Vec::new());
        for (condition, body) in std::iter::once((Some(&clause.condition), &clause.then)).chain(others) {
            output.push(&condition.map(|condition| self.list(condition, input)).unwrap_or_default().maybe());
            let untaken = self.state.clone();
            output.push(&self.list(body, input).maybe());
            if condition.is_some() {
                ends.push(std::mem::replace(&mut self.state, untaken));
            }
        }
        ends.into_iter().for_each(|end| self.state.merge(end));
        output
    }

    fn each(&mut self, clause: &ForClauseCommand, input: Input) -> Value {
        let values: Vec<_> = match &clause.values {
            Some(words) => words.iter().flat_map(|word| self.word(word)).collect(),
            None => Vec::new(),
        };
        let mut output = Value::default();
        let span = self.span(Some(&clause.loc));
        let is_bare = values.is_empty();
        for value in values.into_iter().chain(is_bare.then(Value::any)) {
            let round = |walk: &mut Self| {
                walk.assign(&clause.variable_name, value.clone(), false, span.clone());
                walk.list(&clause.body.list, input)
            };
            output.push(&if value.is_known() { self.perhaps_in_part(round) } else { self.repeat(round) });
        }
        output
    }

    /// Walks a loop's body until another round could teach nothing new.
    fn repeat(&mut self, mut body: impl FnMut(&mut Self) -> Value) -> Value {
        loop {
            let before = self.state.clone();
            let output = self.perhaps_in_part(&mut body);
            if self.state.agrees_with(&before) || !self.spend(1) {
                return output;
            }
        }
    }

    /// The parser takes `( (a) )` for arithmetic too, and so does dash `((a))` for two subshells.
    fn arithmetic_command(&mut self, command: &ArithmeticCommand, input: Input) -> Value {
        let (span, text) = (self.span(Some(&command.loc)), &command.expr.value);
        let (start, end) = (command.loc.start.index, command.loc.end.index);
        let written: String = self.source.text.chars().skip(start).take(end.saturating_sub(start)).collect();
        let names_program = text.split_whitespace().next().is_some_and(|first| self.classifier.knows(first));
        match written.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            Some(inner) if inner.starts_with('(') && inner.ends_with(')') && !names_program => {
                self.arithmetic(text, span);
                Value::default()
            }
            Some(inner) => self.in_subshell(|walk| walk.script(inner, span, input)),
            None => self.note_opaque(super::parse::UNPARSABLE, span),
        }
    }

    fn test(&mut self, mut test: &ExtendedTestExpr) {
        // A long chain leans to the left, and is walked without recursion.
        loop {
            let words = match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    self.test(right);
                    test = left;
                    continue;
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                    test = inner;
                    continue;
                }
                ExtendedTestExpr::UnaryTest(predicate, word) => {
                    self.testing = matches!(
                        predicate,
                        UnaryPredicate::StringHasZeroLength | UnaryPredicate::StringHasNonZeroLength
                    );
                    vec![word]
                }
                ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                    use BinaryPredicate::*;
                    if matches!(
                        predicate,
                        ArithmeticEqualTo
                            | ArithmeticNotEqualTo
                            | ArithmeticLessThan
                            | ArithmeticLessThanOrEqualTo
                            | ArithmeticGreaterThan
                            | ArithmeticGreaterThanOrEqualTo
                    ) {
                        [left, right]
                            .into_iter()
                            .for_each(|word| self.arithmetic(&word.value, self.span(word.loc.as_ref())));
                    }
                    vec![left, right]
                }
            };
            for word in words {
                let value = self.one_word(word);
                self.check_subscript(&value, self.span(word.loc.as_ref()));
            }
            return self.testing = false;
        }
    }
}

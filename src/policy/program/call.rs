//! The words of one command, seen from a program in it: the first, or one that a wrapper runs.

use std::{ops::Range, rc::Rc, sync::Arc};

use crate::{
    model::{Class, Span},
    policy::{
        finding::{Cause, Finding},
        value::Value,
    },
};

#[derive(Clone)]
pub struct Call {
    pub line: Arc<[Value]>,
    pub spans: Rc<[Span]>,
    pub input: Option<Value>,
    starts: Vec<usize>,
    command: Vec<usize>,
}

impl Call {
    /// `words` is not empty.
    pub fn new(words: Vec<(Value, Span)>, input: Option<Value>) -> Self {
        let (line, spans): (Vec<_>, Vec<_>) = words.into_iter().unzip();
        Self { line: line.into(), spans: spans.into(), input, starts: vec![0], command: vec![0] }
    }

    /// A call that another program puts together and starts, so that no shell function stands in for it.
    pub fn spawned(words: Vec<(Value, Span)>, input: Option<Value>) -> Self {
        Self::new(words, input).wrapped(0)
    }

    /// The program at `position`, which this one runs.
    pub fn wrapped(&self, position: usize) -> Self {
        Self { starts: [&self.starts[..], &[position]].concat(), command: vec![position], ..self.clone() }
    }

    pub fn with_subcommands(&self, positions: &[usize]) -> Self {
        Self { command: [&[self.start()], positions].concat(), ..self.clone() }
    }

    pub fn is_wrapped(&self) -> bool {
        self.starts.len() > 1
    }

    pub fn is_subcommand(&self, name: &str) -> bool {
        self.command[1..].iter().any(|&position| &*self.line[position] == name)
    }

    pub fn start(&self) -> usize {
        self.command[0]
    }

    pub fn program(&self) -> &Value {
        &self.line[self.start()]
    }

    /// The positions of its arguments.
    pub fn positions(&self) -> Range<usize> {
        self.start() + 1..self.line.len()
    }

    pub fn arguments(&self) -> &[Value] {
        &self.line[self.positions()]
    }

    /// The span from the program to the last of its subcommands and of `words`.
    pub fn span(&self, words: &[usize]) -> Span {
        let last = self.command.iter().chain(words).copied().max().unwrap_or_default();
        let start = self.spans[self.start()].start;
        start..self.spans[last].end.max(start)
    }

    pub fn whole_span(&self) -> Span {
        self.span(&[self.line.len() - 1])
    }

    pub fn cause(&self, words: &[usize]) -> Cause {
        Cause {
            line: self.line.clone(),
            starts: self.starts.clone(),
            command: self.command.clone(),
            words: [&self.command[..], words].concat(),
            synonyms: Vec::new(),
            is_closed: false,
            routine: None,
        }
    }

    pub fn finding(&self, class: Class, reason: impl Into<String>, words: &[usize]) -> Finding {
        Finding { cause: Some(self.cause(words)), ..Finding::new(class, reason).at(self.span(words)) }
    }
}

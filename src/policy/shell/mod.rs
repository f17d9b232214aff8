//! Walks a shell command as bash would run it, down every branch, and notes what each part does.
//!
//! Nothing is run. Each part gets what is known of its input and gives what is known of its
//! output, so that `find | xargs` and `echo | sh` are judged by what they pass on.

mod builtins;
mod expand;
mod flow;
mod parameter;
mod parse;
mod simple;
mod state;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use brush_parser::SourceSpan;
pub use flow::Failure;
pub use state::State;

use super::{
    Classifier, disk,
    finding::{Assessment, Cause, Finding},
    places::{Access, Zone},
    value::{NAME, Value, is_stand_in},
};
use crate::{
    config::{expand_home, without_dots},
    model::{Class, Span, limits},
};

/// What a command reads; none is nothing at all.
pub type Input<'a> = Option<&'a Value>;

pub struct Walk<'a> {
    pub classifier: &'a Classifier,
    pub state: State,
    /// What the command has put into files so far, in case it goes on to run them.
    written: HashMap<PathBuf, Vec<Value>>,
    pub has_linked: bool,
    /// The secret files whose names a search may have printed so far, for what goes on to read those.
    pub listed_secrets: Vec<PathBuf>,
    command: &'a str,
    source: Source,
    findings: Vec<Finding>,
    /// Where a `break`, `continue` or `return` may have left the shell, until its loop or function ends.
    left_early: Option<State>,
    depth: usize,
    steps_left: usize,
    pub entries_left: usize,
    given_up: bool,
    /// Secrets are only being tested for their presence.
    testing: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    Anew,
    Appended,
}

/// The text that is being walked, which may be nested in the command.
#[derive(Clone, Default)]
struct Source {
    text: Rc<str>,
    /// Where each character begins.
    offsets: Rc<[usize]>,
    /// Where it stands in the command; or if it is not there letter for letter, what holds it.
    place: Span,
    verbatim: bool,
}

/// Bytes of expanded text that count as much as a command.
const BYTES_PER_STEP: usize = limits::KIB;

/// Bytes of a path that take as long to follow as a folder entry takes to judge.
const BYTES_PER_ENTRY: usize = 64;

pub fn assess(classifier: &Classifier, command: &str, cwd: &Path) -> Assessment {
    if command.len() > limits::COMMAND {
        return Assessment::of(Finding::opaque(format!(
            "is too long to check: over {} KiB",
            limits::COMMAND / limits::KIB
        )));
    }
    if command.contains(|c| c == '\0' || is_stand_in(c)) {
        return Assessment::of(Finding::opaque("holds characters that are not text"));
    }
    let mut walk = Walk {
        classifier,
        state: State::new(cwd),
        written: HashMap::new(),
        has_linked: false,
        listed_secrets: Vec::new(),
        command,
        source: Source::default(),
        findings: Vec::new(),
        left_early: None,
        depth: 0,
        steps_left: limits::STEPS,
        entries_left: limits::GLOB_ENTRIES,
        given_up: false,
        testing: false,
    };
    walk.script(command, 0..command.len(), None);
    Assessment { findings: walk.findings }
}

impl Walk<'_> {
    /// Walks `text` in the current shell, and gives its output. `within` holds it.
    pub fn script(&mut self, text: &str, within: Span, input: Input) -> Value {
        if Value::from(text).is_unknown() {
            return self.note_opaque("runs text that is not known until then", within);
        }
        if !self.spend(text.len() / BYTES_PER_STEP + 1) {
            return Value::any();
        }
        let text = Value::from(text).spelled();
        let program = match parse::program(&text) {
            Ok(program) => program,
            Err(reason) => return self.note_opaque(reason, within),
        };
        let found = self.command.get(within.clone()).and_then(|outer| outer.find(&text));
        let place =
            found.map_or(within.clone(), |offset| within.start + offset..within.start + offset + text.len());
        let offsets = text.char_indices().map(|(offset, _)| offset).collect();
        let outer = std::mem::replace(
            &mut self.source,
            Source { text: text.into(), offsets, place, verbatim: found.is_some() },
        );
        let testing = std::mem::take(&mut self.testing);
        let output = self.nested(|walk| walk.lists(&program.complete_commands, input));
        (self.source, self.testing) = (outer, testing);
        output
    }

    /// Goes one level deeper, unless that is past the limit.
    pub fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.depth > limits::NESTING {
            self.give_up(parse::TOO_DEEP);
        }
        if self.given_up {
            return Value::any();
        }
        self.depth += 1;
        let output = inner(self);
        self.depth -= 1;
        output
    }

    /// Walks `inner` as in a subshell: what it changes in the shell is forgotten afterwards.
    pub fn in_subshell(&mut self, inner: impl FnOnce(&mut Self) -> Value) -> Value {
        let before = self.state.clone();
        let output = inner(self);
        self.state = before;
        output
    }

    /// Uses up `steps` of the walk's budget, and says whether the walk may go on.
    pub fn spend(&mut self, steps: usize) -> bool {
        match self.steps_left.checked_sub(steps) {
            Some(left) => self.steps_left = left,
            None => self.give_up("has too many parts to check"),
        }
        !self.given_up
    }

    fn give_up(&mut self, reason: &str) {
        if !std::mem::replace(&mut self.given_up, true) {
            self.findings.insert(0, Finding::opaque(reason));
        }
    }

    pub fn note(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Notes that what runs at `span` cannot be told.
    pub fn note_opaque(&mut self, reason: &str, span: Span) -> Value {
        self.note(Finding::opaque(reason).at(span));
        Value::any()
    }

    /// The parser counts characters, and within the text that it was given.
    fn span(&self, location: Option<&SourceSpan>) -> Span {
        let Source { text, offsets, place, verbatim } = &self.source;
        let Some(location) = location.filter(|_| *verbatim) else { return place.clone() };
        let offset = |index: usize| offsets.get(index).copied().unwrap_or(text.len());
        let (start, end) = (offset(location.start.index), offset(location.end.index));
        let written = &text[start..end.max(start)];
        let start = start + written.len() - written.trim_start().len();
        place.start + start..place.start + start + written.trim().len()
    }

    /// `word` with `value` in the place of each `marker`, if that is not too much text.
    pub fn filled(&mut self, word: &str, marker: &str, value: &str) -> Value {
        let bytes = word.len() + word.matches(marker).count() * value.len();
        if self.spend(bytes / BYTES_PER_STEP) { word.replace(marker, value).into() } else { Value::any() }
    }

    /// Every absolute path that `path` may mean. Programs expand a `~` that the shell left alone.
    pub fn absolute_paths(&self, path: &str) -> Vec<PathBuf> {
        let home = self.classifier.context.home.as_deref().unwrap_or(Path::new("/~"));
        let path = expand_home(Path::new(path), Some(home));
        let mut places: Vec<_> = self.state.cwds.iter().map(|cwd| cwd.join(&path)).collect();
        places.dedup();
        places
    }

    /// Notes a use of `path`. A rule for the command can allow it only if `cause` shows the whole
    /// of it: not if a link or an earlier `cd` leads somewhere else.
    pub fn touch(&mut self, path: &Value, access: Access, span: Span, cause: Option<Cause>) {
        if path.len() > limits::PATH && access != Access::Any {
            return self.note(Finding::risky("names a path that is too long to check").at(span));
        }
        if self.has_linked && path.split('/').any(|part| part == "..") {
            self.note(
                Finding::risky("goes up from a path that may be a link made just now").at(span.clone()),
            );
        }
        let is_plain = path.starts_with(['/', '~']) || self.is_in_workspace();
        if access == Access::Read && path.contains(NAME) {
            for file in self.listed_secrets.clone() {
                self.note(self.classifier.exposed_secret("would read", file).at(span.clone()));
            }
        }
        // What a search found comes one to a line.
        let paths: Vec<_> = if path.contains(NAME) { path.lines().collect() } else { vec![path] };
        for path in paths.into_iter().filter(|path| !path.is_empty() && path.len() <= limits::PATH) {
            for place in self.absolute_paths(path) {
                match self.entries_left.checked_sub(1 + place.as_os_str().len() / BYTES_PER_ENTRY) {
                    Some(left) => self.entries_left = left,
                    None => return self.give_up("names too many files to check"),
                }
                let judged = self.classifier.judge_path(
                    &place.to_string_lossy().into(),
                    access,
                    &mut self.entries_left,
                );
                for (index, finding) in judged.into_iter().enumerate() {
                    let shows = finding.concern.class < Class::Risky || is_plain && index == 0;
                    let cause = cause.clone().filter(|_| shows && finding.target.is_some());
                    self.note(Finding { cause, ..finding.at(span.clone()) });
                }
                if access == Access::Write {
                    self.state.made(&place);
                }
            }
        }
    }

    /// Whether the command has any part that could take names of files from another's output.
    pub fn may_read_a_list(&self) -> bool {
        ["xargs", "-exec", "-ok", "$(", "`", "read"].iter().any(|sign| self.command.contains(sign))
    }

    pub fn is_in_workspace(&self) -> bool {
        let is_inside = |cwd: &PathBuf| {
            disk::resolve(cwd, &self.classifier.context.workspace)
                .is_some_and(|real| self.classifier.zone(&real) == Zone::Workspace)
        };
        self.state.cwds.iter().all(is_inside)
    }

    /// A program works on its folder even where no argument names it.
    pub fn check_folder(&mut self, class: Class, span: Span) {
        let access = if class == Class::Read { Access::Look } else { Access::Write };
        for cwd in self.state.cwds.clone().into_iter().filter(|cwd| *cwd != self.classifier.context.workspace)
        {
            let judged =
                self.classifier.judge_path(&cwd.to_string_lossy().into(), access, &mut self.entries_left);
            for mut finding in judged {
                finding.concern.reason = finding.concern.reason.replacen(access.verb(), "runs in", 1);
                // The program has its own class; this is noted for the sake of deny rules.
                if finding.concern.class == Class::Write {
                    finding.concern.class = Class::Read;
                }
                self.note(Finding { sweeping: true, ..finding.at(span.clone()) });
            }
        }
    }

    /// All that the command may have put into the file at `path`.
    pub fn contents(&self, path: &str) -> Vec<Value> {
        self.absolute_paths(path)
            .iter()
            .filter_map(|place| self.written.get(&without_dots(place)))
            .flatten()
            .cloned()
            .collect()
    }

    /// Remembers that `content` goes into the file at `path`. What it replaces is kept too, since
    /// the part that replaces it may not run.
    pub fn remember(&mut self, path: &str, content: &Value, writing: Writing) {
        for place in self.absolute_paths(path) {
            let versions = self.written.entry(without_dots(&place)).or_default();
            if writing == Writing::Anew || versions.is_empty() {
                versions.push(Value::default());
            }
            let changed = if writing == Writing::Anew { versions.len() - 1 } else { 0 };
            versions[changed..].iter_mut().for_each(|version| version.push(content));
            let bytes = (versions.len() - changed) * content.len();
            self.spend(bytes / BYTES_PER_STEP);
        }
    }
}

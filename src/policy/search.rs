//! Tells whether a search of text would print from a secret file, by trying it on those files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ignore::{WalkBuilder, overrides::OverrideBuilder, types::TypesBuilder};
use regex::bytes::{Regex, RegexBuilder};

use super::{
    Classifier, Finding, disk,
    finding::Target,
    places::Zone,
    repository::{Repository, Tracking},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Syntax {
    Fixed,
    Basic,
    #[default]
    Extended,
}

/// Which lines are printed.
#[derive(Default)]
pub struct Lines {
    /// None stands for all lines, also where a pattern is not known.
    pub patterns: Option<Vec<String>>,
    pub syntax: Syntax,
    pub ignores_case: bool,
    pub is_whole_word: bool,
    pub is_whole_line: bool,
    pub is_inverted: bool,
    /// One pattern can match across lines.
    pub is_multiline: bool,
    /// Lines around a match are printed too.
    pub has_context: bool,
}

/// Which files below a folder are searched.
#[derive(Default)]
pub struct Files {
    pub skips_hidden: bool,
    pub skips_ignored: bool,
    pub skips_untracked: bool,
    pub follows_links: bool,
    /// Globs as ripgrep takes them: the last that matches decides, and `!` leaves out.
    pub globs: Vec<String>,
    pub types: Vec<String>,
    /// The file types that are left out.
    pub other_types: Vec<String>,
    pub depth: Option<usize>,
}

#[derive(Default)]
pub struct Search {
    pub lines: Lines,
    pub files: Files,
    pub cwd: PathBuf,
}

impl Lines {
    /// None also for a pattern that this engine cannot read.
    fn regex(&self) -> Option<Regex> {
        let one = |pattern: &str| match self.syntax {
            Syntax::Fixed => regex::escape(pattern),
            Syntax::Basic => from_basic(pattern),
            Syntax::Extended => from_extended(pattern),
        };
        let each = self.patterns.as_ref()?.iter().flat_map(|pattern| pattern.split('\n'));
        let all = Vec::from_iter(each.map(|pattern| format!("(?:{})", one(pattern)))).join("|");
        let whole = match (self.is_whole_line, self.is_whole_word) {
            (true, _) => format!("^(?:{all})$"),
            (_, true) => format!(r"(?:^|\W)(?:{all})(?:\W|$)"),
            _ => all,
        };
        let mut builder = RegexBuilder::new(&whole);
        // A class with other signs than ASCII's needs Unicode, and this engine has no tables for its case or its words.
        builder
            .unicode(!whole.is_ascii() && whole.contains('['))
            .case_insensitive(self.ignores_case)
            .multi_line(true);
        builder.dot_matches_new_line(self.is_multiline).build().ok()
    }

    fn prints_from(&self, regex: Option<&Regex>, text: &str) -> bool {
        let Some(regex) = regex else { return !text.is_empty() };
        match self.is_multiline && !self.is_inverted {
            true => regex.is_match(text.as_bytes()),
            false => {
                text.split_terminator('\n').any(|line| regex.is_match(line.as_bytes()) != self.is_inverted)
            }
        }
    }
}

/// In grep's basic syntax, these signs are special only after a backslash.
fn from_basic(pattern: &str) -> String {
    let (mut extended, mut signs) = (String::new(), pattern.chars());
    while let Some(sign) = signs.next() {
        let escaped = if sign == '\\' { signs.next() } else { None };
        match (sign, escaped) {
            (_, Some(special @ ('+' | '?' | '|' | '(' | ')' | '{' | '}'))) => extended.push(special),
            (_, Some(other)) => extended.extend(['\\', other]),
            ('*', None) if extended.is_empty() => extended.push_str(r"\*"),
            ('+' | '?' | '|' | '(' | ')' | '{' | '}', None) => extended.extend(['\\', sign]),
            (_, None) => extended.push(sign),
        }
    }
    extended
}

/// To grep, a brace that begins no count is a plain sign.
fn from_extended(pattern: &str) -> String {
    let (mut extended, mut before) = (String::new(), ' ');
    for (at, sign) in pattern.char_indices() {
        let is_plain =
            sign == '{' && !pattern[at + 1..].starts_with(|next: char| next.is_ascii_digit() || next == ',');
        extended.extend((is_plain && before != '\\' && !pattern[..at].ends_with("\\p")).then_some('\\'));
        extended.push(sign);
        before = sign;
    }
    extended
}

impl Search {
    /// The secret files at or below `path` in which it finds something. None if there is too much to look through.
    pub fn hits(&self, classifier: &Classifier, path: &Path) -> Option<Vec<PathBuf>> {
        let root = disk::resolve(path, &classifier.context.workspace)?;
        // To search any other place asks anyway, or finds only installed programs.
        if !matches!(classifier.zone(&root), Zone::Workspace | Zone::Shown) {
            return Some(Vec::new());
        }
        let mut hits = classifier.secrets_below(&root)?;
        hits.retain(|file| self.files.follows_links || !file.is_symlink());
        if !hits.is_empty() {
            let regex = self.lines.regex();
            hits.retain(|file| {
                let text = classifier.secret_text(file);
                self.lines.prints_from(regex.as_ref(), &text)
                    || self.lines.has_context
                        && self.lines.prints_from(regex.as_ref(), &super::secrets::read(file))
            });
        }
        if root.is_dir() && !hits.is_empty() {
            hits = self.reached(&root, &hits).unwrap_or(hits);
        }
        let repository = Repository::around(&self.cwd, classifier.git.as_ref());
        if let Some(repository) = repository.filter(|_| self.files.skips_untracked) {
            let mut tracking = repository.tracking(&hits).into_iter();
            hits.retain(|_| {
                matches!(tracking.next(), Some(Tracking::Unchanged | Tracking::Staged | Tracking::Modified))
            });
        }
        Some(hits)
    }

    /// The `files` that the search reaches, by ripgrep's own walk. None if a glob or a type is not understood.
    fn reached(&self, root: &Path, files: &[PathBuf]) -> Option<Vec<PathBuf>> {
        let (mut globs, mut types) = (OverrideBuilder::new(&self.cwd), TypesBuilder::new());
        for glob in &self.files.globs {
            globs.add(glob).ok()?;
        }
        if !self.files.types.is_empty() || !self.files.other_types.is_empty() {
            self.files.types.iter().fold(types.add_defaults(), |types, name| types.select(name));
            self.files.other_types.iter().fold(&mut types, |types, name| types.negate(name));
        }
        let ways: HashSet<_> = files.iter().flat_map(|file| file.ancestors()).map(Path::to_owned).collect();
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(self.files.skips_ignored)
            .hidden(self.files.skips_hidden)
            .max_depth(self.files.depth);
        walk.overrides(globs.build().ok()?).types(types.build().ok()?);
        let seen = walk.filter_entry(move |entry| ways.contains(entry.path())).build().flatten();
        Some(seen.map(|entry| entry.into_path()).filter(|path| files.binary_search(path).is_ok()).collect())
    }

    pub fn findings(&self, classifier: &Classifier, path: &Path) -> Vec<Finding> {
        match self.hits(classifier, path) {
            Some(hits) => {
                hits.into_iter().map(|file| classifier.exposed_secret("would print from", file)).collect()
            }
            None => vec![Finding::risky("searches too many files to check for secrets")],
        }
    }
}

impl Classifier {
    /// A secret file that an action does not name. Only a rule for that file allows it.
    pub(super) fn exposed_secret(&self, verb: &str, file: PathBuf) -> Finding {
        let reason =
            format!("{verb} {}, which may hold secrets", super::value::Value::from(self.short(&file)));
        Finding::risky(reason).guarded().touching(Target::Read(file))
    }
}

//! Syntax colours. They are worked out on a thread of their own, so drawing never waits for a grammar.

use std::{
    cell::RefCell,
    collections::HashMap,
    hash::BuildHasher,
    ops::Range,
    sync::{Arc, LazyLock},
};

use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use crate::{config::theme::Role, model::limits};

const MOST_KEPT: usize = 500;
/// Grammars are slow on minified code, and nobody reads it for its colours.
const LONGEST_LINE: usize = 1000;

/// The innermost scope that starts with one of these decides.
const ROLES: [(&str, Role); 13] = [
    ("comment", Role::Comment),
    ("string", Role::String),
    ("constant", Role::Constant),
    ("keyword.operator", Role::Text),
    ("keyword", Role::Keyword),
    ("storage", Role::Keyword),
    ("entity.name.function", Role::Function),
    ("support.function", Role::Function),
    ("support.macro", Role::Function),
    ("variable.function", Role::Function),
    ("entity.name", Role::Type),
    ("support", Role::Type),
    ("markup.heading", Role::Heading),
];

/// For each line, its parts and their roles.
pub type Coloured = Arc<Vec<Vec<(Range<usize>, Role)>>>;

pub struct Job {
    key: u64,
    language: String,
    code: String,
}

pub struct Finished {
    key: u64,
    lines: Coloured,
}

#[derive(Default)]
pub struct Highlights {
    /// The colours by their code's hash; None while they are being worked out.
    known: RefCell<HashMap<u64, Option<Coloured>>>,
    wanted: RefCell<Vec<Job>>,
}

impl Highlights {
    /// Notes the request if the colours are not known yet.
    pub fn get(&self, language: &str, code: &str) -> Option<Coloured> {
        let mut known = self.known.borrow_mut();
        let key = known.hasher().hash_one((language, code));
        if !language.is_empty() && known.len() < MOST_KEPT && !known.contains_key(&key) {
            known.insert(key, None);
            let code = code[..code.floor_char_boundary(limits::OUTPUT)].to_owned();
            self.wanted.borrow_mut().push(Job { key, language: language.to_owned(), code });
        }
        known.get(&key)?.clone()
    }

    pub fn take_jobs(&mut self) -> Vec<Job> {
        self.wanted.take()
    }

    pub fn insert(&mut self, finished: Finished) {
        self.known.get_mut().insert(finished.key, Some(finished.lines));
    }

    /// Called when there is new text, never while drawing, where a screen with too many
    /// blocks would empty and refill this for ever.
    pub fn make_room(&mut self) {
        if self.known.get_mut().len() >= MOST_KEPT {
            self.known.get_mut().clear();
        }
    }
}

impl Job {
    pub fn run(self) -> Finished {
        static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
        let syntax = SYNTAXES.find_syntax_by_token(&self.language);
        let mut parser = syntax.map(ParseState::new);
        let mut scopes = ScopeStack::new();
        let colour = |line: &str| {
            // A line cut off by the size limit has no end, and stays plain.
            let length = line.strip_suffix('\n').map_or(line.len(), str::len);
            let cut = !line.ends_with('\n') && self.code.len() + 4 > limits::OUTPUT;
            let changes = parser
                .as_mut()
                .filter(|_| length <= LONGEST_LINE && !cut)?
                .parse_line(line, &SYNTAXES)
                .ok()?;
            let mut parts = Vec::new();
            let mut start = 0;
            for (at, change) in changes {
                parts.push((start..at.min(length), role(&scopes)));
                start = at.min(length);
                scopes.apply(&change).ok()?;
            }
            parts.push((start..length, role(&scopes)));
            parts.retain(|(range, _)| !range.is_empty());
            Some(parts)
        };
        Finished {
            key: self.key,
            lines: Arc::new(self.code.split_inclusive('\n').map_while(colour).collect()),
        }
    }
}

fn role(scopes: &ScopeStack) -> Role {
    let of = |name: String| ROLES.iter().find(|(start, _)| name.starts_with(start)).map(|(_, role)| *role);
    scopes.as_slice().iter().rev().find_map(|scope| of(scope.build_string())).unwrap_or(Role::Text)
}

#[test]
fn colours_are_asked_for_once_and_cover_the_line() {
    let (mut highlights, code) = (Highlights::default(), "let s = \"界\"; // why\n");
    assert!(highlights.get("rs", code).is_none() && highlights.get("rs", code).is_none());
    let [job] = <[Job; 1]>::try_from(highlights.take_jobs()).ok().expect("one job");
    highlights.insert(job.run());

    let line = &highlights.get("rs", code).unwrap()[0];
    let text_in = |wanted: Option<Role>| -> String {
        line.iter()
            .filter(|(_, role)| wanted.is_none_or(|wanted| wanted == *role))
            .map(|(range, _)| &code[range.clone()])
            .collect()
    };
    assert_eq!(text_in(None), code.trim_end());
    assert_eq!(
        [Role::Keyword, Role::String, Role::Comment].map(|role| text_in(Some(role))),
        ["let", "\"界\"", "// why"]
    );
}

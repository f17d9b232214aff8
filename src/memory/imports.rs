//! Reads a Markdown file as an agent gets it: without comments, and with its `@path` imports.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use pulldown_cmark::{Event, Parser, Tag};

use super::{
    Location,
    location::{Escape, plain},
};
use crate::{
    config::{
        Paths,
        knowledge::{Knowledge, ListName},
        without_dots,
    },
    model::{limits, text},
};

/// The most imports of one file, nested ones included.
const IMPORTS: usize = 100;

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    /// Only what the imports added, placeholders too.
    pub imported: String,
}

struct Importer<'a> {
    paths: &'a Paths,
    base: &'a Path,
    /// The real paths of the files that are being read, outermost first.
    trail: Vec<PathBuf>,
    left: usize,
}

/// `source` is the text of the file at `path`. No import leaves `base`.
pub fn expand(source: &str, path: &Path, base: &Path, paths: &Paths) -> Expanded {
    Importer { paths, base, trail: Vec::new(), left: IMPORTS }.expand(source, path)
}

impl Importer<'_> {
    fn expand(&mut self, source: &str, path: &Path) -> Expanded {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let source = without_comments(source);
        let folder = real.parent().unwrap_or(self.base).to_owned();
        let mut expanded = Expanded::default();
        self.trail.push(real);
        let code = spans(&source, |event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
        let mut start = 0;
        for line in source.split_inclusive('\n') {
            expanded.text += line;
            let is_prose = |at: usize| {
                code.get(code.partition_point(|span| span.end <= start + at))
                    .is_none_or(|span| start + at < span.start)
            };
            for name in mentions(line).filter(|(at, _)| is_prose(*at)).map(|(_, name)| name) {
                let added = match self.import(name, &folder) {
                    Ok(Some(text)) => format!("[from @{name}]\n{}\n[end of @{name}]\n", text.trim()),
                    Ok(None) if !looks_like_a_path(name) => continue,
                    Ok(None) => format!("[@{name} is not imported: there is no such file]\n"),
                    Err(error) => format!("[@{name} is not imported: {}]\n", error.root_cause()),
                };
                expanded.text.extend((!expanded.text.ends_with('\n')).then_some('\n'));
                expanded.text += &added;
                expanded.imported += &added;
            }
            start += line.len();
        }
        self.trail.pop();
        expanded
    }

    fn import(&mut self, name: &str, folder: &Path) -> Result<Option<String>> {
        let (path, base) = (folder.join(name), self.base.canonicalize()?);
        // Checked before the disk is read, so that a placeholder does not tell what exists outside.
        if name.starts_with('~') || !without_dots(&path).starts_with(&base) {
            bail!(Escape(base));
        }
        let Ok(real) = path.canonicalize() else { return Ok(None) };
        if real.is_dir() && !looks_like_a_path(name) {
            return Ok(None);
        }
        let below = real.strip_prefix(&base).map_err(|_| Escape(base.clone()))?.to_string_lossy();
        ensure!(!self.trail.contains(&real), "it is circular");
        ensure!(self.trail.len() <= limits::IMPORT_DEPTH, "imports go at most {} deep", limits::IMPORT_DEPTH);
        ensure!(self.left > 0, "a file has at most {IMPORTS} imports");
        self.left -= 1;
        let is_secret = below.starts_with(".git/")
            || !below.ends_with(".md")
                && Knowledge::only_lists(self.paths)?.holds(ListName::SecretFiles, &below);
        ensure!(!is_secret, "it may hold secrets");
        let Some(bytes) = Location::within(&base, real.clone()).read()? else { return Ok(None) };
        let mut source = plain(&bytes)?;
        text::clip(&mut source, limits::CONTEXT_LAYER);
        Ok(Some(if below.ends_with(".md") { self.expand(&source, &real).text } else { source }))
    }
}

/// Each word that begins with `@`, with its place, and without the punctuation behind it.
fn mentions(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = line
        .match_indices('@')
        .filter(|(at, _)| line[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '('));
    let word = |at: usize| {
        line[at + 1..]
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default()
            .trim_end_matches(['.', ',', ';', ':', ')', '!', '?', '。', '，'])
    };
    starts.map(move |(at, _)| (at, word(at))).filter(|(_, name)| (1..limits::KIB).contains(&name.len()))
}

/// Tells a path from a mention such as `@someone`, `@types/node` or `@app.route`.
fn looks_like_a_path(name: &str) -> bool {
    const ENDINGS: [&str; 7] = [".md", ".mdx", ".txt", ".json", ".toml", ".yaml", ".yml"];
    name.starts_with(['.', '/', '~']) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn spans(source: &str, is_wanted: impl Fn(&Event) -> bool) -> Vec<Range<usize>> {
    Parser::new(source)
        .into_offset_iter()
        .filter(|(event, _)| is_wanted(event))
        .map(|(_, span)| span)
        .collect()
}

fn without_comments(source: &str) -> String {
    let (mut kept, mut end) = (String::new(), 0);
    for span in spans(source, |event| matches!(event, Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock))) {
        if let Some(length) = source[span.clone()]
            .find("-->")
            .filter(|_| source[span.clone()].trim_start().starts_with("<!--") && span.start >= end)
        {
            kept += &source[end..span.start];
            end = span.start + length + "-->".len();
        }
    }
    kept + &source[end..]
}

/// Whether a text has only headings, as a template has until someone fills it in.
pub fn says_nothing(text: &str) -> bool {
    let is_heading = |line: &str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    text.split(['\n', '\r']).all(|line| line.trim().is_empty() || is_heading(line))
}

#[test]
fn an_import_expands_or_says_why_not() {
    let scratch = tempfile::tempdir().unwrap();
    let (root, base) = (scratch.path(), &scratch.path().canonicalize().unwrap().join("base"));
    std::fs::create_dir_all(base.join("docs")).unwrap();
    for (path, text) in [
        ("../outside.md", "LEAK"),
        (".env", "LEAK"),
        ("docs/a.md", "\u{feff}A\r\n@b.md\r\n"),
        ("docs/b.md", "B @a.md"),
    ] {
        std::fs::write(base.join(path), text).unwrap();
    }
    std::os::unix::fs::symlink(root.join("outside.md"), base.join("link.md")).unwrap();
    let source = "See @docs/a.md.\n<!-- LEAK\n@docs/b.md -->\n@../outside.md @link.md @.env @gone.md\n`x @docs/b.md` me@docs/b.md @types/node\n";
    let expanded = expand(source, &base.join("top.md"), base, &Paths::under(root));
    assert_eq!(
        expanded.text.replace(base.to_str().unwrap(), "BASE"),
        "See @docs/a.md.\n[from @docs/a.md]\nA\n@b.md\n[from @b.md]\nB @a.md\n[@a.md is not imported: it is circular]\n[end of @b.md]\n\
         [end of @docs/a.md]\n\n@../outside.md @link.md @.env @gone.md\n[@../outside.md is not imported: it leads out of BASE]\n\
         [@link.md is not imported: it leads out of BASE]\n[@.env is not imported: it may hold secrets]\n\
         [@gone.md is not imported: there is no such file]\n`x @docs/b.md` me@docs/b.md @types/node\n"
    );
}

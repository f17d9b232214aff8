//! Reads TOML so that every mistake names its file, line and key.

use std::{fmt::Display, io, ops::Range, path::Path};

use anyhow::{Context, Error, Result, anyhow};
use serde::de::DeserializeOwned;
use toml::de::DeTable;
use toml_edit::{DocumentMut, Table, TableLike};

use super::{Paths, replace_file};

const PLAIN_WORDS: [(&str, &str); 4] = [
    ("a nonzero usize", "a whole number above 0"),
    ("a nonzero u32", "a whole number above 0"),
    ("expected u32", "expected a whole number"),
    ("a sequence", "a list"),
];

#[derive(Default)]
pub struct TomlFile {
    name: String,
    text: String,
    /// With `\n` for each `\r\n`, which TOML would keep in a text of several lines.
    plain: String,
}

impl TomlFile {
    fn new(name: String, text: &str) -> Self {
        Self { name, text: text.to_owned(), plain: text.replace("\r\n", "\n") }
    }

    pub fn built_in(name: &Path, text: &str) -> Self {
        Self::new(format!("built-in {}", name.display()), text)
    }

    pub fn of(path: &Path, text: &str) -> Self {
        Self::new(path.display().to_string(), text)
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        match std::fs::read_to_string(path) {
            // A link that leads nowhere is a file that has gone missing.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
            read => {
                let text = read.with_context(|| format!("reading {}", path.display()))?;
                Ok(Some(Self::of(path, &text)))
            }
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_built_in(&self) -> bool {
        self.name.starts_with("built-in ")
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.plain).map_err(|error| {
            let plain = PLAIN_WORDS
                .iter()
                .fold(error.message().to_owned(), |message, (rust, plain)| message.replace(rust, plain));
            self.error_at(error.span().unwrap_or_default(), plain)
        })
    }

    pub fn error_at(&self, span: Range<usize>, message: impl Display) -> Error {
        let before = &self.plain[..self.plain.floor_char_boundary(span.start)];
        let key =
            DeTable::parse(&self.plain).ok().and_then(|document| key_at(document.get_ref(), span.start));
        // In a file that is not TOML at all, the start of the line is the nearest thing to a key.
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let written = self.plain[line_start..]
            .split(['=', '\n'])
            .next()
            .unwrap_or_default()
            .trim_start_matches('\u{feff}')
            .trim();
        anyhow!(
            "{}:{}: {}: {message}",
            self.name,
            before.matches('\n').count() + 1,
            key.as_deref().unwrap_or(written)
        )
    }
}

/// Keeps all comments, and the line endings. A file that is not TOML is left as it is.
pub(super) fn change(
    paths: &Paths,
    path: &Path,
    edit: impl FnOnce(&mut DocumentMut) -> Result<()>,
) -> Result<()> {
    paths.create()?;
    let turn = std::fs::File::create(paths.runtime().join("settings.lock"))?;
    turn.lock()?;
    let file = TomlFile::read(path)?.unwrap_or_default();
    let mut document = file.parse::<toml::Table>().and_then(|_| Ok(file.text().parse()?))?;
    edit(&mut document)?;
    write(path, &document, file.text())
}

/// The table at `key`. One that has to be made gets no header of its own.
pub(super) fn table<'a>(document: &'a mut DocumentMut, key: &str) -> Result<&'a mut dyn TableLike> {
    let mut new = Table::new();
    new.set_implicit(true);
    document
        .entry(key)
        .or_insert(new.into())
        .as_table_like_mut()
        .with_context(|| format!("{key} is no table"))
}

/// Writes a document with the line endings of the text that it was read from.
pub(super) fn write(path: &Path, document: &DocumentMut, original: &str) -> Result<()> {
    let ending = if original.contains("\r\n") { "\r\n" } else { "\n" };
    replace_file(path, document.to_string().replace("\r\n", "\n").replace('\n', ending).as_bytes())
}

/// The dotted path of the innermost key whose name or value covers `offset`.
fn key_at(table: &DeTable, offset: usize) -> Option<String> {
    let nested = table.iter().find_map(|(key, value)| {
        let items = value.get_ref().as_array().into_iter().flatten().chain([value]);
        items
            .filter_map(|item| key_at(item.get_ref().as_table()?, offset))
            .map(|inner| format!("{key}.{inner}"))
            .next()
    });
    nested.or_else(|| {
        let covering =
            table.iter().find(|(key, value)| key.span().contains(&offset) || value.span().contains(&offset));
        covering.map(|(key, _)| key.to_string())
    })
}

#[test]
fn a_text_of_several_lines_reads_the_same_with_crlf() {
    let file = TomlFile::of("a.toml".as_ref(), "setup = '''\r\none\r\ntwo'''\r\n");
    assert_eq!(file.parse::<toml::Table>().unwrap()["setup"].as_str(), Some("one\ntwo"));
}

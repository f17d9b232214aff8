//! An agent's own settings file, in JSON, JSONC, TOML, YAML or as a `.env`. It is changed as a value, and only
//! the differences are written back, so that comments, order and layout stay.

mod dotenv;
mod json;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Toml,
    Yaml,
    Dotenv,
}

pub struct Document {
    path: PathBuf,
    format: Format,
    text: String,
    saved: Value,
    /// The settings, which are always an object.
    pub value: Value,
}

/// One difference, at a key of the object that `parents` lead to.
struct Edit<'a> {
    parents: Vec<&'a str>,
    key: &'a str,
    op: Op<'a>,
}

enum Op<'a> {
    Set(&'a Value),
    Remove,
    Push(&'a Value),
    RemoveItem(usize),
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension().or(path.file_name())?.to_str()? {
            ".env" => Some(Self::Dotenv),
            "json" | "jsonc" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// `name` is the file that an error names.
    pub fn parse(self, name: &Path, text: &str) -> Result<Value> {
        let text = &plain(text);
        let parsed = match self {
            Self::Json => json::parse(text),
            Self::Toml => toml::parse(text),
            Self::Yaml => yaml::parse(text),
            Self::Dotenv => dotenv::parse(text),
        };
        match parsed {
            Ok(Value::Null) => Ok(Map::new().into()),
            Ok(object @ Value::Object(_)) => Ok(object),
            Ok(_) => bail!("{}:1: it must hold keys with values", name.display()),
            Err((line, message)) => bail!("{}:{line}: {message}", name.display()),
        }
    }

    pub fn print(self, value: &Value) -> Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Toml => ::toml::to_string(value)?,
            Self::Yaml => serde_saphyr::to_string(value)?,
            Self::Dotenv => value
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| dotenv::line(name, value))
                .collect(),
        })
    }
}

impl Document {
    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let format =
            Format::of(path).with_context(|| format!("{} is not JSON, TOML or YAML", path.display()))?;
        let value = format.parse(path, &text)?;
        Ok(Self { path: path.to_owned(), format, text, saved: value.clone(), value })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The document's value with only these top-level keys.
    pub fn part(&self, keys: &[String]) -> Value {
        Map::from_iter(keys.iter().filter_map(|key| Some((key.clone(), self.value.get(key)?.clone())))).into()
    }

    /// The file's text with the changes to `value`, or None if there are none.
    pub fn changed_text(&self) -> Result<Option<String>> {
        let mut edits = Vec::new();
        differences(&self.saved, &self.value, &[], &mut edits);
        if edits.is_empty() {
            return Ok(None);
        }
        let plain = plain(&self.text);
        let edited = match self.format {
            Format::Json => json::edit(&plain, &edits),
            Format::Toml => toml::edit(&plain, &edits),
            Format::Yaml => yaml::edit(&plain, &edits),
            Format::Dotenv => dotenv::edit(&plain, &edits),
        };
        let edited = edited
            .filter(|edited| self.format.parse(&self.path, edited).is_ok_and(|read| read == self.value));
        let edited = edited.with_context(|| {
            format!("{} cannot be changed safely as it is written; edit it by hand", self.path.display())
        })?;
        let mark = if self.text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
        Ok(Some(mark.to_owned() + &with_endings_of(&self.text, &edited)))
    }

    pub fn get(&self, key: &[String]) -> Option<&Value> {
        key.iter().try_fold(&self.value, |value, key| value.get(key))
    }

    /// Sets a key, or with None removes it. Missing parents are made.
    pub fn set(&mut self, key: &[String], value: Option<Value>) -> Result<()> {
        let (last, parents) = key.split_last().context("a key is empty")?;
        if value.is_none() && self.get(key).is_none() {
            return Ok(());
        }
        let mut object = &mut self.value;
        for parent in parents {
            object = &mut object[parent];
            ensure!(
                object.is_object() || object.is_null(),
                "{}: `{parent}` must hold keys with values",
                self.path.display()
            );
        }
        match value {
            Some(value) => object[last] = value,
            None => drop(object.as_object_mut().and_then(|object| object.remove(last))),
        }
        Ok(())
    }
}

/// Without a byte-order mark, and with `\n` for each `\r\n`, which TOML would keep in a text of several lines.
pub fn plain(text: &str) -> String {
    text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n")
}

pub fn with_endings_of(file: &str, text: &str) -> String {
    plain(text).replace('\n', if file.contains("\r\n") { "\r\n" } else { "\n" })
}

fn differences<'a>(old: &'a Value, new: &'a Value, parents: &[&'a str], edits: &mut Vec<Edit<'a>>) {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return };
    let edit = |key: &'a String, op| Edit { parents: parents.to_vec(), key, op };
    for (key, value) in new {
        match (old.get(key), value) {
            (Some(was), _) if was == value => {}
            (Some(was @ Value::Object(before)), Value::Object(after))
                if !before.is_empty() && !after.is_empty() =>
            {
                differences(was, value, &[parents, &[key.as_str()]].concat(), edits)
            }
            (Some(Value::Array(before)), Value::Array(after)) if !before.is_empty() && !after.is_empty() => {
                let mut wanted = after.iter().peekable();
                let gone: Vec<_> =
                    (0..before.len()).filter(|&index| wanted.next_if_eq(&&before[index]).is_none()).collect();
                edits.extend(wanted.map(|item| edit(key, Op::Push(item))));
                edits.extend(gone.into_iter().rev().map(|index| edit(key, Op::RemoveItem(index))));
            }
            _ => edits.push(edit(key, Op::Set(value))),
        }
    }
    edits.extend(old.keys().filter(|key| !new.contains_key(*key)).map(|key| edit(key, Op::Remove)));
}

/// A line, and what is wrong on it.
type Mistake = (usize, String);

//! Reads TOML so that every mistake names its file, line and key.

use std::{fmt::Display, io, ops::Range, path::Path};

use anyhow::{Context, Error, Result, anyhow};
use serde::de::DeserializeOwned;

#[derive(Default)]
pub struct TomlFile {
    name: String,
    text: String,
}

impl TomlFile {
    pub fn built_in(name: &Path, text: &str) -> Self {
        Self { name: format!("built-in {}", name.display()), text: text.to_owned() }
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                let text = read.with_context(|| format!("reading {}", path.display()))?;
                Ok(Some(Self { name: path.display().to_string(), text }))
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let document = toml::Deserializer::parse(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            self.error_at(span.clone(), self.key_on_line_of(span.start), error.message())
        })?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let span = error.inner().span().unwrap_or_default();
            let path = error.path().to_string();
            let mut keys: Vec<_> =
                path.split('.').filter(|key| !key.is_empty() && !key.starts_with('$')).collect();
            // A key that could not be read has no name in the path, but the span points at it.
            if let Some(last) = keys.last_mut().filter(|last| **last == "?") {
                *last = &self.text[span.clone()];
            }
            self.error_at(span.clone(), &keys.join("."), error.inner().message())
        })
    }

    pub fn error_at(&self, span: Range<usize>, key: &str, message: impl Display) -> Error {
        let line = self.text[..self.text.floor_char_boundary(span.start)].matches('\n').count() + 1;
        anyhow!("{}:{line}: {key}: {message}", self.name)
    }

    fn key_on_line_of(&self, offset: usize) -> &str {
        let start = self.text[..self.text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
        self.text[start..].split(['=', '\n']).next().unwrap_or_default().trim()
    }
}

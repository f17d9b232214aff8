//! The settings that a project keeps in its own `.pilothouse.toml`.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, de};

use crate::{config::TomlFile, model::limits};

pub const PROJECT_FILE: &str = ".pilothouse.toml";

/// The commands in this file run only in a trusted project.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectFile {
    pub checkout: CheckoutSettings,
    pub dev: DevSettings,
    pub land: LandSettings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LandSettings {
    pub check: Option<String>,
    /// How many candidates are checked at once.
    #[serde(deserialize_with = "parallel_checks")]
    pub parallel: usize,
}

impl Default for LandSettings {
    fn default() -> Self {
        Self { check: None, parallel: 5 }
    }
}

fn parallel_checks<'de, D: Deserializer<'de>>(written: D) -> Result<usize, D::Error> {
    Some(usize::deserialize(written)?)
        .filter(|count| (1..=limits::PARALLEL_CHECKS).contains(count))
        .ok_or_else(|| de::Error::custom(format!("it is from 1 to {}", limits::PARALLEL_CHECKS)))
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CheckoutSettings {
    /// Patterns, as in `.gitignore`.
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DevSettings {
    pub command: Option<String>,
}

impl ProjectFile {
    pub fn of(project: &Path) -> Result<Self> {
        let path = project.join(PROJECT_FILE);
        ensure!(!path.exists() || path.is_file(), "{} is not a file", path.display());
        TomlFile::read(&path)?.unwrap_or_default().parse()
    }
}

//! `library.toml`: the providers, servers, skills, prompts and hooks that can be applied to profiles.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use super::{Paths, toml_file::TomlFile};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Library {
    pub cc_switch: Option<PathBuf>,
    pub provider: BTreeMap<String, Provider>,
    pub mcp: BTreeMap<String, Spanned<Server>>,
    pub skill: BTreeMap<String, Skill>,
    pub prompt: BTreeMap<String, Prompt>,
    pub hook: BTreeMap<String, Hook>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub base_url: String,
    /// Never optional or empty: without one, an agent would send the provider the user's own login.
    #[serde(deserialize_with = "key_or_dummy")]
    api_key: String,
    model: Option<String>,
    pub agents: Option<Vec<String>>,
}

fn key_or_dummy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|key| if key.trim().is_empty() { "none".to_owned() } else { key })
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    #[serde(rename = "type")]
    pub transport: Option<Transport>,
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    cwd: Option<String>,
    pub url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    pub agents: Option<Vec<String>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio,
    Http,
    Sse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    pub path: PathBuf,
    pub agents: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub text: String,
    pub agents: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub event: String,
    matcher: Option<String>,
    pub command: String,
    pub agents: Option<Vec<String>>,
}

impl Library {
    pub fn load(paths: &Paths) -> Result<Self> {
        Self::check(paths, TomlFile::read(&paths.library_file())?.unwrap_or_default().text())
    }

    pub fn check(paths: &Paths, text: &str) -> Result<Self> {
        let file = TomlFile::of(&paths.library_file(), text);
        let library: Self = file.parse()?;
        match library
            .mcp
            .values()
            .find(|server| server.get_ref().command.is_some() == server.get_ref().url.is_some())
        {
            Some(server) => Err(file.error_at(server.span(), "a server needs either `command` or `url`")),
            None => Ok(library),
        }
    }
}

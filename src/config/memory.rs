//! `[memory]` in `config.toml`, and the part of an agent's file that says what it remembers by itself.

use anyhow::Result;
use serde::{Deserialize, Deserializer, de};

use super::{Paths, TomlFile};
use crate::model::limits;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MemorySettings {
    /// If false, agents get neither memory nor its tools.
    pub enabled: bool,
    pub logs: bool,
    #[serde(deserialize_with = "up_to::<100, _>")]
    pub top_k: usize,
    #[serde(deserialize_with = "share")]
    pub threshold: f32,
    #[serde(deserialize_with = "up_to::<{ limits::CONTEXT_LAYER }, _>")]
    pub budget_bytes: usize,
    pub rollover: Rollover,
    #[serde(deserialize_with = "up_to::<100, _>")]
    pub rollover_percent: usize,
    pub embeddings: Option<Embeddings>,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            enabled: true,
            logs: true,
            top_k: 5,
            threshold: 0.25,
            budget_bytes: 4000,
            rollover: Rollover::Notice,
            rollover_percent: 80,
            embeddings: None,
        }
    }
}

impl MemorySettings {
    /// Far quicker than loading all settings, and so done for each turn and each search.
    pub fn load(paths: &Paths) -> Result<Self> {
        #[derive(Deserialize)]
        struct Part {
            #[serde(default)]
            memory: MemorySettings,
        }
        Ok(TomlFile::read(&paths.config_file())?.unwrap_or_default().parse::<Part>()?.memory)
    }
}

/// What follows a turn that leaves the context nearly full.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollover {
    Off,
    Notice,
    Compact,
    Fresh,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embeddings {
    /// The endpoint's address, without `/embeddings`.
    pub url: String,
    pub model: String,
    pub api_key: Option<String>,
    /// The similarity that this model gives to texts that have nothing to do with each other.
    #[serde(default = "usual_floor", deserialize_with = "share")]
    pub floor: f32,
}

fn usual_floor() -> f32 {
    0.35
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    let value = Some(f32::deserialize(deserializer)?).filter(|value| (0.0..1.0).contains(value));
    value.ok_or_else(|| de::Error::custom("it must be at least 0, and below 1"))
}

fn up_to<'de, const MOST: usize, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let value = Some(u32::deserialize(deserializer)? as usize).filter(|value| *value <= MOST);
    value.ok_or_else(|| de::Error::custom(format!("it can be at most {MOST}")))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentMemory {
    /// The instruction files that it reads in a project. Each is a name, followed by the names that make
    /// it void when they stand beside it.
    pub reads: Vec<Vec<String>>,
    pub expands_imports: bool,
    /// The prompt that makes it compact its conversation.
    pub compact: Option<String>,
    /// Where it keeps memory of its own, within its folder.
    pub folders: Vec<String>,
}

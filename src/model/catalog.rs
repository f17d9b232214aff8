//! Things to pick from, such as an agent's commands and models.

use serde::{Deserialize, Serialize};

use super::text;

/// What an agent offers in a workspace, as it last said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub commands: Vec<Offer>,
    pub models: Vec<Offer>,
}

/// Something to pick from a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    #[serde(default)]
    pub description: String,
}

impl Offer {
    pub fn new(name: impl Into<String>, description: &str) -> Self {
        Self { name: name.into(), description: text::one_line(description, 120) }
    }
}

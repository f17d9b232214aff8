//! How much harm an action could do, and how much of that may go unasked.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::SandboxLevel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    Read,
    Write,
    Risky,
}

/// Bytes of a command.
pub type Span = Range<usize>;

/// One reason to look at an action, with the part of the command that gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concern {
    pub class: Class,
    pub reason: String,
    pub span: Option<Span>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalMode {
    /// Only reads go unasked
    Careful,
    /// Reads and writes go unasked; what is risky asks
    Normal,
    /// As normal, but what would ask is denied
    Unattended,
    /// All that no rule denies goes unasked; needs a sandbox
    Trusting,
}

impl ApprovalMode {
    pub fn default_for(sandbox: SandboxLevel) -> Self {
        if sandbox.contains() { Self::Normal } else { Self::Careful }
    }

    /// The worst class that goes unasked.
    pub fn tolerates(self) -> Class {
        match self {
            Self::Careful => Class::Read,
            Self::Normal | Self::Unattended => Class::Write,
            Self::Trusting => Class::Risky,
        }
    }

    pub fn check(self, sandbox: SandboxLevel) -> anyhow::Result<()> {
        anyhow::ensure!(
            self != Self::Trusting || sandbox.contains(),
            "trusting mode needs a sandbox, and this session has none; use normal or unattended"
        );
        Ok(())
    }

    pub fn description(self) -> &'static str {
        strum::EnumMessage::get_documentation(&self).expect("every mode is described")
    }
}

//! Reads the files in which Claude Code and Codex keep their conversations, a line at a time.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{Output, Understood, claude, codex, surrogates};
use crate::config::DriverKind;

/// What the lines so far say of the conversation.
#[derive(Default)]
pub struct Known {
    pub cwd: Option<PathBuf>,
    pub title: Option<String>,
    pub model: Option<String>,
    /// That of the latest line with a time.
    pub at: Option<Timestamp>,
    /// It belongs to a sub-agent of another.
    pub is_nested: bool,
}

/// Says whether a reply of the model, by its id, was counted in no other conversation. A fork copies replies.
pub type IsOwn<'a> = &'a mut dyn FnMut(&str) -> bool;

pub(super) trait Format: Send {
    fn parse(&mut self, line: &str, known: &mut Known, is_own: IsOwn, out: &mut Output) -> Understood;
}

#[derive(Debug, PartialEq)]
pub enum Skipped {
    /// It is not whole JSON, as when its writer was cut off.
    Torn,
    Unknown,
}

pub struct Transcript {
    pub known: Known,
    format: Box<dyn Format>,
}

impl Transcript {
    pub fn new(driver: DriverKind) -> Option<Self> {
        let format: Box<dyn Format> = match driver {
            DriverKind::Claude => Box::<claude::Saved>::default(),
            DriverKind::Codex => Box::<codex::Rollout>::default(),
            DriverKind::Acp | DriverKind::Generic => return None,
        };
        Some(Self { known: Known::default(), format })
    }

    pub fn read(&mut self, line: &str, is_own: IsOwn, out: &mut Output) -> Result<(), Skipped> {
        let line = surrogates::replace_lone(line.trim_start_matches('\u{feff}').trim());
        if line.is_empty() || self.format.parse(&line, &mut self.known, is_own, out).is_ok() {
            return Ok(());
        }
        Err(if serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok() {
            Skipped::Unknown
        } else {
            Skipped::Torn
        })
    }
}

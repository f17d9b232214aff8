//! The records that a program keeps with OSC 7501: one of its own, and one for each task that has an `id`.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use crate::model::{ProgramState, ProgramStatus, text};

/// Claude Code reports only once its query has this answer.
pub const SUPPORTED: &str =
    "\x1b]7501;?:states=idle,working,done,blocked,error:kinds=permission,question,auth\x1b\\";
const MOST_RECORDS: usize = 64;

#[derive(Default)]
pub struct Records(BTreeMap<String, ProgramStatus>);

impl Records {
    /// Takes `key=value` pairs with colons between them. A report with an unknown state changes nothing.
    pub fn take(&mut self, report: &str) {
        let value =
            |key: &str| report.split(':').rev().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        let id = value("id").unwrap_or_default();
        match value("state").map(|state| state.parse().map_err(|_| state)) {
            Some(Err("clear")) => {
                let is_below = |own: &str| {
                    own.strip_prefix(id)
                        .is_some_and(|rest| id.is_empty() || rest.is_empty() || rest.starts_with('/'))
                };
                self.0.retain(|own, _| !is_below(own));
            }
            Some(Ok(state)) if self.0.len() < MOST_RECORDS || id.is_empty() || self.0.contains_key(id) => {
                let message = value("msg")
                    .and_then(|text| BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok());
                let message = message.map(|bytes| text::one_line(&String::from_utf8_lossy(&bytes), 200));
                self.0.insert(
                    id.to_owned(),
                    ProgramStatus { state, message: message.filter(|text| !text.is_empty()) },
                );
            }
            _ => {}
        }
    }

    /// The program's own record, unless one of its tasks is blocked or it has none.
    pub fn status(&self) -> Option<&ProgramStatus> {
        let foremost = self.0.values().min_by_key(|status| status.state);
        foremost.filter(|status| status.state == ProgramState::Blocked).or(self.0.get("")).or(foremost)
    }

    pub fn program_has_ended(&mut self) {
        self.0.retain(|_, status| status.state.is_result());
    }

    pub fn user_has_typed(&mut self) {
        self.0.retain(|_, status| !status.state.is_result());
    }
}

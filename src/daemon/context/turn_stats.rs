//! What one turn uses and comes to, until that is added to its task.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Action, CallId, EventBody, Progress, ToolResult, ToolStatus, Usage, saving};

#[derive(Default, Serialize, Deserialize)]
pub struct TurnStats {
    usage: Usage,
    /// Tokens that are not in `usage` yet.
    pub unbilled: u64,
    worked: Duration,
    /// None while the turn waits for a person.
    #[serde(with = "saving::instant")]
    working_since: Option<Instant>,
    /// What is left of the task's time limit for this turn.
    pub time_left: Option<Duration>,
    check: Option<CallId>,
    pub failed_check: Option<ToolResult>,
    /// When the last of the provider's limits that are used up resets.
    pub limit_resets_at: Option<Timestamp>,
    pub changed_files: bool,
}

impl TurnStats {
    pub fn set_working(&mut self, is_working: bool) {
        if is_working == self.working_since.is_some() {
            return;
        }
        let now = Instant::now();
        self.worked += self.working_since.map_or(Duration::ZERO, |since| now - since);
        self.working_since = is_working.then_some(now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(self.working_since? + self.time_left?.saturating_sub(self.worked))
    }

    pub fn is_checking(&self) -> bool {
        self.check.is_some()
    }

    pub fn is_of_check(&self, body: &EventBody) -> bool {
        match body {
            EventBody::ToolCall { action, .. } => matches!(action, Action::Check { .. }),
            EventBody::ToolResult(result) => self.check.as_ref() == Some(&result.call),
            _ => false,
        }
    }

    pub fn observe(&mut self, body: &EventBody) {
        match body {
            EventBody::Usage(usage) => {
                self.usage.add(usage.without_context());
                self.unbilled = 0;
            }
            EventBody::FileChange { note: Some(_), .. } => self.changed_files = true,
            EventBody::ToolCall { call, action: Action::Check { .. } } => self.check = Some(call.clone()),
            EventBody::ToolResult(result) if self.is_of_check(body) => {
                self.failed_check = Some(result.clone()).filter(|result| result.status == ToolStatus::Failed);
                self.check = None;
            }
            _ => {}
        }
    }

    pub fn add_to(&mut self, progress: &mut Progress) {
        self.set_working(false);
        progress.usage.add(self.usage);
        progress.worked_ms += u64::try_from(self.worked.as_millis()).unwrap_or_default();
        progress.checks_failed += u32::from(self.failed_check.is_some());
        progress.changed_files |= self.changed_files;
    }
}

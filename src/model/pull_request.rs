//! The pull request that a session follows.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{MergeMethod, TaskId, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    /// The branch into which it would merge.
    pub base: Option<String>,
    /// Its latest commit.
    pub head: String,
    pub state: PullRequestState,
    /// None while its head has no checks.
    pub checks: Option<Checks>,
    /// The names of the checks that have failed.
    pub failing: Vec<String>,
    pub review: Option<Review>,
    /// The number of unresolved comments on lines, from people with write access.
    pub unresolved: usize,
    /// The first few files in which it conflicts with its base.
    pub conflicts: Vec<String>,
    /// Why the forge cannot be asked, or has not merged it.
    pub problem: Option<String>,

    pub push_fixes: bool,
    pub merge_when_green: Option<MergeMethod>,
    /// The commit that the session last pushed, or began from.
    pub pushed: String,
    /// The head that `pushed` has replaced, which a forge goes on reporting for a moment.
    pub replaced: Option<String>,
    /// Since when its head has been fit to merge.
    pub green_since: Option<Timestamp>,
    /// The keys of all that has gone to the agent.
    pub sent: BTreeSet<String>,
    pub comments_sent: usize,
    /// How often something has gone to the agent since the operator last landed it.
    pub rounds: u32,
    /// Something waits that the agent no longer gets, since its rounds are used up.
    pub is_given_up: bool,
    /// The task whose result is pushed unasked.
    pub fix: Option<TaskId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PullRequestState {
    #[default]
    Open,
    Merged,
    Closed,
}

/// The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    Passed,
    Pending,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Review {
    Approved,
    ChangesRequested,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    /// Such as "#412 · CI runs · 2 comments sent".
    pub fn summary(&self) -> String {
        if !self.is_open() {
            return format!("#{} is {}", self.number, self.state);
        }
        let checks = self.checks.map(|checks| match checks {
            Checks::Passed => "CI passes".to_owned(),
            Checks::Pending => "CI runs".to_owned(),
            Checks::Failed => format!("{} fails", text::some_of(&self.failing)),
        });
        let review = self.review.map(|review| match review {
            Review::Approved => "approved".to_owned(),
            Review::ChangesRequested => "changes requested".to_owned(),
        });
        let parts = [
            Some(format!("#{}", self.number)),
            self.problem.clone(),
            self.is_given_up
                .then(|| format!("left to you after {}", text::plural(self.rounds as usize, "round"))),
            (!self.conflicts.is_empty()).then(|| format!("conflicts in {}", text::some_of(&self.conflicts))),
            checks,
            review,
            (self.unresolved > 0).then(|| format!("{} unresolved", self.unresolved)),
            (self.comments_sent > 0).then(|| format!("{} sent", text::plural(self.comments_sent, "comment"))),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" · ")
    }
}

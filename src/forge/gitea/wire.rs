//! The parts of Gitea's answers that are read.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Deserialize)]
pub struct Permission {
    pub permission: String,
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    pub body: String,
    pub user: User,
    pub pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Deserialize)]
pub struct Branch {
    /// Its `ref` is that of the pull request once the branch is deleted.
    pub label: String,
    pub sha: String,
    pub repo_id: i64,
}

#[derive(Clone, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    pub state: String,
    pub merged: bool,
    pub mergeable: bool,
    #[serde(default)]
    pub draft: bool,
    pub head: Branch,
    pub base: Branch,
    pub updated_at: String,
}

#[derive(Deserialize)]
pub struct Repository {
    pub default_branch: String,
}

#[derive(Deserialize)]
pub struct CombinedStatus {
    /// Null if there are none.
    #[serde(deserialize_with = "Option::deserialize")]
    pub statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
pub struct Status {
    pub context: String,
    pub status: String,
    pub description: String,
    pub target_url: String,
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    /// None for a request to a team.
    pub user: Option<User>,
    pub state: String,
    pub body: String,
    pub dismissed: bool,
    pub comments_count: usize,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub user: User,
    pub body: String,
}

#[derive(Deserialize)]
pub struct LineComment {
    #[serde(flatten)]
    pub comment: Comment,
    pub pull_request_review_id: u64,
    pub path: String,
    /// The line in the new file, and in the old one. One of them is 0.
    pub position: u64,
    pub original_position: u64,
    pub resolver: Option<User>,
}

#[derive(Deserialize)]
pub struct Runs {
    pub workflow_runs: Vec<Run>,
}

#[derive(Deserialize)]
pub struct Run {
    pub id: u64,
    pub run_number: u64,
}

#[derive(Deserialize)]
pub struct Jobs {
    pub jobs: Vec<Job>,
}

#[derive(Deserialize)]
pub struct Job {
    pub id: u64,
    pub html_url: String,
}

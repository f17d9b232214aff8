//! The parts of GitHub's answers that are read. A null in the place of a part fails its whole pull request.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    forge,
    model::{Checks, PullRequestState, Review},
};

#[derive(Deserialize)]
pub struct Response {
    pub data: Option<HashMap<String, Box<RawValue>>>,
    #[serde(default)]
    pub errors: Vec<Error>,
}

#[derive(Deserialize)]
pub struct Error {
    pub message: String,
    /// It begins with the alias of the pull request, if it is about one.
    #[serde(default)]
    pub path: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    pub pull_request: PullRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection<T> {
    #[serde(default)]
    total_count: usize,
    nodes: Vec<T>,
}

impl<T> Connection<T> {
    fn is_cut(&self) -> bool {
        self.total_count > self.nodes.len()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    state: String,
    is_draft: bool,
    mergeable: String,
    head_ref_oid: String,
    base_ref_name: String,
    base_ref: Option<Ref>,
    commits: Connection<CommitNode>,
    latest_opinionated_reviews: Connection<Opinion>,
    reviews: Connection<Comment>,
    comments: Connection<Comment>,
    review_threads: Connection<Thread>,
}

#[derive(Deserialize)]
struct Ref {
    target: Object,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
}

#[derive(Deserialize)]
struct CommitNode {
    commit: Commit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    oid: String,
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Connection<Check>,
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
enum Check {
    CheckRun {
        database_id: Option<u64>,
        name: String,
        status: String,
        conclusion: Option<String>,
        title: Option<String>,
        summary: Option<String>,
        details_url: Option<String>,
        check_suite: Suite,
    },
    StatusContext {
        context: String,
        state: String,
        description: Option<String>,
        target_url: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    workflow_run: Option<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    event: String,
    workflow: Workflow,
}

#[derive(Deserialize)]
struct Workflow {
    name: String,
}

#[derive(Deserialize)]
struct Opinion {
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    is_resolved: bool,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    comments: Connection<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    #[serde(default)]
    id: String,
    body: String,
    #[serde(default)]
    is_minimized: bool,
    /// `PENDING` in a review that the token's owner has not sent yet.
    state: Option<String>,
    /// None for an account that is deleted.
    author: Option<Author>,
}

#[derive(Deserialize)]
pub struct Author {
    #[serde(rename = "__typename")]
    kind: Option<String>,
    pub login: String,
}

/// As `gh issue view` and `gh pr view` print it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Viewed {
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: Option<Author>,
    #[serde(default)]
    pub comments: Vec<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewedPullRequest {
    #[serde(flatten)]
    pub ticket: Viewed,
    pub state: String,
    pub is_cross_repository: bool,
    pub head_ref_name: String,
    pub base_ref_name: String,
}

#[derive(Deserialize)]
pub struct Listed {
    pub number: u64,
    pub title: String,
}

#[derive(Deserialize)]
pub struct Permission {
    pub permission: String,
}

impl Comment {
    /// None unless a person has published it.
    pub fn published(self, place: Option<String>) -> Option<forge::Comment> {
        let author = self.author.filter(|author| author.kind.as_deref().is_none_or(|kind| kind != "Bot"))?;
        let is_shown =
            !self.is_minimized && self.state.as_deref() != Some("PENDING") && !self.body.trim().is_empty();
        is_shown.then_some(forge::Comment { id: self.id, author: author.login, place, body: self.body })
    }
}

impl From<Check> for forge::Check {
    fn from(check: Check) -> Self {
        let lines = |parts: &[Option<String>]| Vec::from_iter(parts.iter().flatten().cloned()).join("\n");
        match check {
            Check::StatusContext { context, state, description, target_url } => {
                let state = match state.as_str() {
                    "SUCCESS" => Checks::Passed,
                    "FAILURE" | "ERROR" => Checks::Failed,
                    _ => Checks::Pending,
                };
                Self { name: context, state, summary: lines(&[description, target_url]), job: None }
            }
            Check::CheckRun {
                database_id,
                name,
                status,
                conclusion,
                title,
                summary,
                details_url,
                check_suite,
            } => {
                let state = match conclusion.as_deref().filter(|_| status == "COMPLETED") {
                    Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => Checks::Passed,
                    Some("FAILURE" | "TIMED_OUT" | "STARTUP_FAILURE") => Checks::Failed,
                    // One that was cancelled, or waits for a person, is nothing that an agent could mend.
                    _ => Checks::Pending,
                };
                let (summary, run) = (lines(&[title, summary, details_url]), check_suite.workflow_run);
                let job = database_id.filter(|_| run.is_some());
                let name =
                    run.map_or(name.clone(), |run| format!("{} / {name} ({})", run.workflow.name, run.event));
                Self { name, state, summary, job }
            }
        }
    }
}

impl PullRequest {
    /// The report, with everyone's comments. The caller keeps only those of writers.
    pub fn report(self) -> forge::Report {
        let head =
            self.commits.nodes.into_iter().map(|node| node.commit).find(|one| one.oid == self.head_ref_oid);
        let contexts = head.and_then(|commit| commit.status_check_rollup).map(|rollup| rollup.contexts);
        let is_cut = contexts.as_ref().is_some_and(Connection::is_cut) || self.review_threads.is_cut();
        let mut all = Vec::from_iter(contexts.into_iter().flat_map(|all| all.nodes).map(forge::Check::from));
        // A job that was run again is listed with its earlier runs.
        all.sort_by(|one, other| one.name.cmp(&other.name).then(other.job.cmp(&one.job)));
        all.dedup_by(|earlier, later| earlier.job.is_some() && earlier.name == later.name);
        let general =
            self.comments.nodes.into_iter().chain(self.reviews.nodes).filter_map(|one| one.published(None));
        let on_lines =
            self.review_threads.nodes.into_iter().filter(|thread| !thread.is_resolved).flat_map(|thread| {
                let line =
                    thread.line.or(thread.original_line).map(|line| format!(":{line}")).unwrap_or_default();
                let place = thread.path + &line;
                thread.comments.nodes.into_iter().filter_map(move |one| one.published(Some(place.clone())))
            });
        let opinions =
            self.latest_opinionated_reviews.nodes.iter().filter_map(|one| match one.state.as_str() {
                "APPROVED" => Some(Review::Approved),
                "CHANGES_REQUESTED" => Some(Review::ChangesRequested),
                _ => None,
            });
        forge::Report {
            state: match self.state.as_str() {
                "MERGED" => PullRequestState::Merged,
                "CLOSED" => PullRequestState::Closed,
                _ => PullRequestState::Open,
            },
            head: self.head_ref_oid,
            base: self.base_ref_name,
            base_head: self.base_ref.map(|branch| branch.target.oid).unwrap_or_default(),
            is_draft: self.is_draft,
            is_mergeable: (self.mergeable != "UNKNOWN").then_some(self.mergeable == "MERGEABLE"),
            checks: all,
            review: forge::sum_up(opinions),
            comments: general.chain(on_lines).collect(),
            is_cut,
        }
    }
}

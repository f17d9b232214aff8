//! The services that hold a project's issues and pull requests. Only the daemon speaks to them, so no token
//! enters a sandbox.

mod answer;
mod gitea;
mod github;
mod origin;
mod writers;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::task::spawn_blocking;

pub use self::{
    answer::{Limited, Refused},
    origin::remote_for,
};
use self::{gitea::Gitea, github::GitHub, origin::Origin};
use crate::{
    config::landing::ForgeSettings,
    model::{Checks, MergeMethod, PullRequest, PullRequestState, Review},
    workspace::git::Git,
};

/// An issue, or the description of a pull request.
pub struct Ticket {
    pub url: String,
    pub title: String,
    pub author: String,
    pub body: String,
    /// Only those of people with write access.
    pub comments: Vec<Comment>,
}

/// The branches of an open pull request, both of which lie in the project's repository.
pub struct Branches {
    pub head: String,
    pub base: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// Unique within its pull request.
    pub id: String,
    pub author: String,
    /// The file and line of one that can be resolved.
    pub place: Option<String>,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub state: Checks,
    /// What the forge itself says of it, with the address of its page.
    pub summary: String,
    /// Present if GitHub's Actions have run it.
    pub job: Option<u64>,
}

/// All that a forge says of one pull request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub state: PullRequestState,
    pub head: String,
    pub base: String,
    pub base_head: String,
    pub is_draft: bool,
    /// None while the forge works that out. Gitea says false meanwhile.
    pub is_mergeable: Option<bool>,
    pub checks: Vec<Check>,
    pub review: Option<Review>,
    /// Those of people with write access that are not resolved.
    pub comments: Vec<Comment>,
    /// It has more checks or comments than were read.
    pub is_cut: bool,
}

pub struct Proposal<'a> {
    pub branch: &'a str,
    pub base: Option<&'a str>,
    pub title: &'a str,
    pub body: &'a str,
}

#[async_trait]
pub trait Forge: Send {
    /// The newest open issues, each with its number and its title.
    async fn open_issues(&mut self) -> Result<Vec<(u64, String)>>;

    async fn issue(&mut self, number: u64) -> Result<Ticket>;

    /// Refuses one that is not open, or that comes from another repository.
    async fn pull_request(&mut self, number: u64) -> Result<(Ticket, Branches)>;

    /// Gives the address of the branch's pull request, and whether that is new.
    async fn propose(&mut self, proposal: Proposal<'_>) -> Result<(String, bool)>;

    /// A report for each pull request, which is whole or else an error.
    async fn report(&mut self, all: &[PullRequest]) -> Result<Vec<Result<Report>>>;

    /// What the failed step of a check has printed, if the forge has that.
    async fn log(&mut self, of: &PullRequest, head: &str, check: &Check) -> Result<Option<String>>;

    /// The forge refuses unless its head is still `head`.
    async fn merge(&mut self, one: &PullRequest, head: &str, method: MergeMethod) -> Result<()>;
}

/// The forge of the project in which `git` runs: a Gitea if `origin` is on one, and otherwise whatever `gh` knows.
pub async fn find(
    git: Git,
    gh: Option<PathBuf>,
    known: &BTreeMap<String, ForgeSettings>,
) -> Result<Box<dyn Forge>> {
    let own = git.clone();
    if let Some(origin) = spawn_blocking(move || Origin::of(&own)).await?
        && let Some(gitea) = Gitea::at(origin, &git, known).await?
    {
        return Ok(Box::new(gitea));
    }
    let gh = gh.context(
        "that needs GitHub's `gh`, which is not installed. For a Gitea or a Forgejo, add its host to `[forges]` in config.toml",
    )?;
    Ok(Box::new(GitHub::new(git, gh)))
}

/// The last part of a pull request's address.
pub fn number_in(url: &str) -> Option<u64> {
    url.trim_end_matches('/').rsplit('/').next()?.parse().ok()
}

fn check_own_and_open(number: u64, is_open: bool, is_own: bool) -> Result<()> {
    ensure!(is_open, "the pull request #{number} is not open");
    ensure!(
        is_own,
        "the pull request #{number} comes from another repository, whose settings and hooks would get your project's trust. Fetch it, look at it, and start with --from"
    );
    Ok(())
}

/// Changes that anyone requests count for more than an approval.
fn sum_up(reviews: impl IntoIterator<Item = Review>) -> Option<Review> {
    reviews.into_iter().max_by_key(|review| *review == Review::ChangesRequested)
}

/// The step that has failed in the log of a job of GitHub's or Gitea's Actions, without the time of each line.
fn failed_step(log: &str) -> String {
    let bare = |line| match str::split_once(line, ' ') {
        Some((time, rest)) if time.trim_start_matches('\u{feff}').parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    };
    let lines = Vec::from_iter(log.lines().map(bare));
    let exit = lines
        .iter()
        .position(|line| line.starts_with("##[error]Process completed") || line.contains("❌  Failure"));
    let end = exit
        .or_else(|| lines.iter().rposition(|line| line.starts_with("##[error]")))
        .map_or(lines.len(), |at| at + 1);
    let is_start = |line: &&str| line.starts_with("##[group]Run ") || line.starts_with("::group::Run ");
    lines[lines[..end].iter().rposition(is_start).unwrap_or(0)..end].join("\n")
}

#[test]
fn a_log_is_cut_to_the_step_that_failed() {
    let steps = [
        "##[group]Run npm ci",
        "added 3",
        "##[group]Run npm test",
        "1 failed",
        "##[error]Process completed with exit code 1.",
        "Post job cleanup.",
    ];
    let log = String::from_iter(steps.map(|line| format!("2027-01-01T10:00:00.1234567Z {line}\r\n")));
    assert_eq!(failed_step(&format!("\u{feff}{log}")), steps[2..5].join("\n"));
    assert_eq!(failed_step("no marks\nat all"), "no marks\nat all");
}

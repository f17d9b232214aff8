//! Gitea and Forgejo. Their API sends no validators, so a list of all open pull requests says which to read again.

mod api;
mod wire;

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

use self::api::Api;
use super::{
    Branches, Check, Comment, Forge, Limited, Proposal, Report, Ticket, answer::optional, check_own_and_open,
    failed_step, origin::Origin, sum_up, writers::Writers,
};
use crate::{
    config::landing::ForgeSettings,
    model::{Checks, MergeMethod, PullRequest, PullRequestState, Review},
    workspace::git::Git,
};

/// The reviews and comments of one pull request.
#[derive(Clone)]
struct Discussion {
    review: Option<Review>,
    comments: Vec<Comment>,
    is_cut: bool,
}

pub struct Gitea {
    api: Api,
    writers: Writers,
    /// By pull request, with its time of change. That has only whole seconds, so a discussion is kept once it was read
    /// twice at the same time.
    discussions: HashMap<u64, (String, Option<Discussion>)>,
}

impl Gitea {
    pub async fn at(
        origin: Origin,
        git: &Git,
        known: &BTreeMap<String, ForgeSettings>,
    ) -> Result<Option<Self>> {
        let api = Api::at(origin, git, known).await?;
        Ok(api.map(|api| Self { api, writers: Writers::default(), discussions: HashMap::new() }))
    }

    async fn may_write(&mut self, login: &str) -> Result<bool> {
        if let Some(known) = self.writers.get(login) {
            return Ok(known);
        }
        let asked = self.api.get::<wire::Permission>(&format!("collaborators/{login}/permission")).await;
        let permission = match optional(asked)? {
            Some(found) => Some(found.permission),
            // Only an administrator may ask that. Anyone may list those to whom work can be assigned.
            None => {
                let all: Vec<wire::User> = optional(self.api.get("assignees").await)?.unwrap_or_default();
                all.iter().any(|user| user.login == login).then(|| "write".to_owned())
            }
        };
        Ok(self.writers.insert(login, permission.as_deref()))
    }

    async fn of_writers(&mut self, all: Vec<Comment>) -> Result<Vec<Comment>> {
        let mut kept = Vec::new();
        for comment in all {
            if !comment.body.trim().is_empty() && self.may_write(&comment.author).await? {
                kept.push(comment);
            }
        }
        Ok(kept)
    }

    async fn conversation(&mut self, number: u64) -> Result<Vec<Comment>> {
        let all: Vec<wire::Comment> = self.api.get(&format!("issues/{number}/comments")).await?;
        Ok(all.into_iter().map(|one| comment(one, None)).collect())
    }

    async fn discussion(&mut self, number: u64) -> Result<Discussion> {
        let (reviews, is_cut) =
            self.api.all(&format!("pulls/{number}/reviews?"), |page: Vec<wire::Review>| page).await?;
        let (mut comments, mut on_lines, mut opinions) =
            (self.conversation(number).await?, Vec::new(), HashMap::new());
        for review in reviews.into_iter().filter(|review| review.state != "PENDING") {
            let Some(wire::User { login }) = review.user else { continue };
            if review.comments_count > 0 {
                let path = format!("pulls/{number}/reviews/{}/comments", review.id);
                on_lines.extend(self.api.get::<Vec<wire::LineComment>>(&path).await?);
            }
            let opinion = match review.state.as_str() {
                "APPROVED" => Some(Review::Approved),
                "REQUEST_CHANGES" => Some(Review::ChangesRequested),
                _ => None,
            };
            if opinion.is_some() && self.may_write(&login).await? {
                opinions.insert(login.clone(), opinion.filter(|_| !review.dismissed));
            }
            if opinion != Some(Review::Approved) && !review.dismissed {
                comments.push(Comment {
                    id: format!("review-{}", review.id),
                    author: login,
                    place: None,
                    body: review.body,
                });
            }
        }
        // Only the first comment on a line says that its answers are resolved. Those are in the same review.
        let line = |one: &wire::LineComment| {
            (one.pull_request_review_id, one.path.clone(), one.position, one.original_position)
        };
        let resolved =
            HashSet::<_>::from_iter(on_lines.iter().filter(|one| one.resolver.is_some()).map(line));
        for one in on_lines.into_iter().filter(|one| !resolved.contains(&line(one))) {
            let place = format!("{}:{}", one.path, one.position.max(one.original_position));
            comments.push(comment(one.comment, Some(place)));
        }
        let review = sum_up(opinions.into_values().flatten());
        Ok(Discussion { review, comments: self.of_writers(comments).await?, is_cut })
    }

    async fn current_discussion(&mut self, pull: &wire::Pull) -> Result<Discussion> {
        let known = self.discussions.get(&pull.number).filter(|(time, _)| *time == pull.updated_at);
        if let Some((_, Some(kept))) = known {
            return Ok(kept.clone());
        }
        let is_second = known.is_some();
        let read = self.discussion(pull.number).await?;
        // Resolving a comment does not change the time.
        let can_be_kept = is_second && read.comments.iter().all(|one| one.place.is_none());
        self.discussions.insert(pull.number, (pull.updated_at.clone(), can_be_kept.then(|| read.clone())));
        Ok(read)
    }

    async fn report_on(&mut self, wanted: &PullRequest, listed: Option<wire::Pull>) -> Result<Report> {
        let pull = match listed {
            Some(pull) => pull,
            None => self.api.get(&format!("pulls/{}", wanted.number)).await?,
        };
        let path = |url: &str| Vec::from_iter(url.rsplit('/').take(4).map(str::to_lowercase));
        ensure!(path(&pull.html_url) == path(&wanted.url), "origin is no longer its repository");
        let mut report = Report {
            state: match (pull.merged, pull.state.as_str()) {
                (true, _) => PullRequestState::Merged,
                (_, "open") => PullRequestState::Open,
                _ => PullRequestState::Closed,
            },
            head: pull.head.sha.clone(),
            base: pull.base.label.clone(),
            base_head: pull.base.sha.clone(),
            is_draft: pull.draft,
            is_mergeable: Some(pull.mergeable),
            ..Report::default()
        };
        if report.state == PullRequestState::Open {
            let path = format!("commits/{}/status?", pull.head.sha);
            let (statuses, has_more) =
                self.api.all(&path, |page: wire::CombinedStatus| page.statuses.unwrap_or_default()).await?;
            let Discussion { review, comments, is_cut } = self.current_discussion(&pull).await?;
            let checks = statuses.into_iter().map(check).collect();
            report = Report { checks, review, comments, is_cut: is_cut || has_more, ..report };
        }
        Ok(report)
    }

    async fn log_by_api(&mut self, head: &str, run: u64, page: &str) -> Result<Option<String>> {
        let wire::Runs { workflow_runs } = self.api.get(&format!("actions/runs?head_sha={head}")).await?;
        let Some(run) = workflow_runs.iter().find(|one| one.run_number == run) else { return Ok(None) };
        let wire::Jobs { jobs } = self.api.get(&format!("actions/runs/{}/jobs", run.id)).await?;
        let Some(job) = jobs.iter().find(|job| job.html_url.ends_with(page)) else { return Ok(None) };
        Ok(Some(self.api.request(Method::GET, &format!("actions/jobs/{}/logs", job.id), None).await?.body))
    }

    async fn open_pulls(&mut self) -> Result<Vec<wire::Pull>> {
        self.api.get("pulls?state=open&sort=recentupdate&limit=50").await
    }
}

fn comment(wire::Comment { id, user, body }: wire::Comment, place: Option<String>) -> Comment {
    Comment { id: id.to_string(), author: user.login, place, body }
}

fn check(wire::Status { context, status, description, target_url }: wire::Status) -> Check {
    let state = match status.as_str() {
        "success" | "skipped" => Checks::Passed,
        "failure" | "error" | "warning" => Checks::Failed,
        _ => Checks::Pending,
    };
    Check {
        name: context,
        state,
        summary: format!("{description}\n{target_url}").trim().to_owned(),
        job: None,
    }
}

/// The numbers of the run and of its job, from the address of the page of a job of Actions.
fn job_in(address: &str) -> Option<(u64, u64)> {
    let (run, job) = address.split_once("/actions/runs/")?.1.split_once("/jobs/")?;
    run.parse().ok().zip(job.parse().ok())
}

fn ticket(wire::Issue { html_url, title, body, user, .. }: wire::Issue, comments: Vec<Comment>) -> Ticket {
    Ticket { url: html_url, title, author: user.login, body, comments }
}

#[async_trait]
impl Forge for Gitea {
    async fn open_issues(&mut self) -> Result<Vec<(u64, String)>> {
        let all: Vec<wire::Issue> = self.api.get("issues?state=open&type=issues&limit=50").await?;
        Ok(all.into_iter().map(|issue| (issue.number, issue.title)).collect())
    }

    async fn issue(&mut self, number: u64) -> Result<Ticket> {
        let issue: wire::Issue = self.api.get(&format!("issues/{number}")).await?;
        ensure!(issue.pull_request.is_none(), "#{number} is a pull request; start from it with --pr");
        let comments = self.conversation(number).await?;
        Ok(ticket(issue, self.of_writers(comments).await?))
    }

    async fn pull_request(&mut self, number: u64) -> Result<(Ticket, Branches)> {
        let wire::Pull { state, head, base, .. } = self.api.get(&format!("pulls/{number}")).await?;
        check_own_and_open(number, state == "open", head.repo_id == base.repo_id)?;
        let issue = self.api.get(&format!("issues/{number}")).await?;
        Ok((ticket(issue, Vec::new()), Branches { head: head.label, base: base.label }))
    }

    async fn propose(
        &mut self,
        Proposal { branch, base, title, body }: Proposal<'_>,
    ) -> Result<(String, bool)> {
        let is_it = |pull: &wire::Pull| pull.head.label == branch && pull.head.repo_id == pull.base.repo_id;
        let (open, _) = self.api.all("pulls?state=open&", |page: Vec<wire::Pull>| page).await?;
        if let Some(pull) = open.into_iter().find(is_it) {
            return Ok((pull.html_url, false));
        }
        let base = match base {
            Some(base) => base.to_owned(),
            None => self.api.get::<wire::Repository>("").await?.default_branch,
        };
        let new = json!({"head": branch, "base": base, "title": title, "body": body});
        Ok((self.api.request(Method::POST, "pulls", Some(new)).await?.json::<wire::Pull>()?.html_url, true))
    }

    async fn report(&mut self, all: &[PullRequest]) -> Result<Vec<Result<Report>>> {
        self.discussions.retain(|number, _| all.iter().any(|one| one.number == *number));
        let (listed, mut reports) = (self.open_pulls().await?, Vec::new());
        for wanted in all {
            match self
                .report_on(wanted, listed.iter().find(|pull| pull.number == wanted.number).cloned())
                .await
            {
                Err(error) if error.is::<Limited>() => return Err(error),
                report => reports.push(report),
            }
        }
        Ok(reports)
    }

    async fn log(&mut self, _: &PullRequest, head: &str, check: &Check) -> Result<Option<String>> {
        let Some((run, job)) = check.summary.lines().next_back().and_then(job_in) else { return Ok(None) };
        let page = format!("actions/runs/{run}/jobs/{job}");
        let log = match optional(self.log_by_api(head, run, &page).await)?.flatten() {
            Some(log) => Some(log),
            // Only a repository's owner may list its runs, and Forgejo has no such call.
            None => self.api.public_text(&format!("{page}/logs")).await?,
        };
        Ok(log.map(|log| failed_step(&log)))
    }

    async fn merge(&mut self, one: &PullRequest, head: &str, method: MergeMethod) -> Result<()> {
        let wanted = json!({"Do": method, "head_commit_id": head});
        self.api.request(Method::POST, &format!("pulls/{}/merge", one.number), Some(wanted)).await.map(drop)
    }
}

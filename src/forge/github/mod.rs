//! GitHub, through `gh`. Conditional requests, which cost no quota, say which pull requests one query reads again.

mod gh;
mod wire;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use serde_json::json;
use url::Url;

use self::gh::Gh;
use super::{
    Branches, Check, Comment, Forge, Proposal, Report, Ticket, answer::optional, check_own_and_open,
    failed_step, writers::Writers,
};
use crate::{
    model::{MergeMethod, PullRequest, text},
    workspace::git::Git,
};

/// Pull requests in one query.
const BATCH: usize = 25;
/// Resolving a thread changes no validator, so a report is used for so many looks at most.
const REUSES: u32 = 8;

/// A repository, from the address of one of its issues or pull requests.
#[derive(Clone, PartialEq)]
struct Repository {
    host: String,
    owner: String,
    name: String,
}

impl Repository {
    fn of(url: &str) -> Result<Self> {
        let read = || {
            let url = Url::parse(url).ok()?;
            let [owner, name, _, _] = Vec::from_iter(url.path_segments()?)[..] else { return None };
            Some(Self { host: url.host_str()?.to_owned(), owner: owner.to_owned(), name: name.to_owned() })
        };
        read().with_context(|| format!("{url} is no address on GitHub"))
    }

    fn path(&self, below: &str) -> String {
        format!("repos/{}/{}/{below}", self.owner, self.name)
    }
}

/// A report, with the validators that were read before it.
struct Known {
    validators: Vec<Option<String>>,
    report: Report,
    reuses: u32,
}

pub struct GitHub {
    gh: Gh,
    /// Keyed by the API path that asks for a user's permission.
    writers: Writers,
    /// The latest ETag of each API path.
    etags: HashMap<String, String>,
    /// By the address of the pull request.
    known: HashMap<String, Known>,
}

impl GitHub {
    pub fn new(git: Git, gh: PathBuf) -> Self {
        Self {
            gh: Gh::new(git, gh),
            writers: Writers::default(),
            etags: HashMap::new(),
            known: HashMap::new(),
        }
    }

    async fn of_writers(&mut self, repository: &Repository, all: Vec<Comment>) -> Result<Vec<Comment>> {
        let mut kept = Vec::new();
        for comment in all {
            let path = repository.path(&format!("collaborators/{}/permission", comment.author));
            let may_write = match self.writers.get(&path) {
                Some(known) => known,
                None => {
                    let answer = optional(self.gh.api(&repository.host, &path, &[]).await)?;
                    let found = answer.map(|answer| answer.json::<wire::Permission>()).transpose()?;
                    self.writers.insert(&path, found.as_ref().map(|found| found.permission.as_str()))
                }
            };
            kept.extend(may_write.then_some(comment));
        }
        Ok(kept)
    }

    /// None if the token cannot read `path`.
    async fn validator(
        &mut self,
        repository: &Repository,
        path: &str,
        earlier: &HashMap<String, String>,
    ) -> Result<Option<String>> {
        let path = repository.path(path);
        if let Some(fresh) = self.etags.get(&path) {
            return Ok(Some(fresh.clone()));
        }
        let condition = earlier.get(&path).map(|etag| format!("--header=If-None-Match: {etag}"));
        let answer = optional(self.gh.api(&repository.host, &path, condition.as_deref().as_slice()).await)?;
        let etag = answer.and_then(|answer| match answer.status {
            304 => earlier.get(&path).cloned(),
            _ => answer.header("etag").map(str::to_owned),
        });
        self.etags.extend(etag.clone().map(|etag| (path, etag)));
        Ok(etag)
    }

    /// The list changes with any pull request and any push, and the others with the checks of one head.
    async fn validators(
        &mut self,
        one: &PullRequest,
        earlier: &HashMap<String, String>,
    ) -> Result<Vec<Option<String>>> {
        let repository = Repository::of(&one.url)?;
        let (mut all, head) = (Vec::new(), &one.head);
        for path in [
            "pulls?state=all&sort=updated&direction=desc&per_page=1".to_owned(),
            format!("commits/{head}/status?per_page=100"),
            format!("commits/{head}/check-runs?per_page=100"),
        ] {
            all.push(self.validator(&repository, &path, earlier).await?);
        }
        Ok(all)
    }

    async fn query(&mut self, batch: &[&PullRequest]) -> Result<Vec<Result<Report>>> {
        let repositories = batch.iter().map(|one| Repository::of(&one.url)).collect::<Result<Vec<_>>>()?;
        let part = |(place, (one, Repository { owner, name, .. })): (usize, (&&PullRequest, &Repository))| {
            let (owner, name, number) = (json!(owner), json!(name), one.number);
            format!(
                "p{place}: repository(owner: {owner}, name: {name}) {{ pullRequest(number: {number}) {{ ...Report }} }}\n"
            )
        };
        let parts = String::from_iter(batch.iter().zip(&repositories).enumerate().map(part));
        let query =
            format!("--raw-field=query=query {{\n{parts}}}\n{}", include_str!("pull_request.graphql"));
        let wire::Response { data, errors } =
            self.gh.api(&repositories[0].host, "graphql", &[&query]).await?.json()?;
        let complaint = |error: &wire::Error| anyhow!("GitHub says: {}", text::one_line(&error.message, 200));
        if let Some(general) = errors.iter().find(|error| error.path.is_empty()) {
            return Err(complaint(general));
        }
        let (data, mut reports) = (data.unwrap_or_default(), Vec::new());
        for (place, repository) in repositories.iter().enumerate() {
            let alias = format!("p{place}");
            let found =
                data.get(&alias).and_then(|raw| serde_json::from_str::<wire::Repository>(raw.get()).ok());
            reports.push(match (errors.iter().find(|error| error.path[0] == alias), found) {
                (Some(error), _) => Err(complaint(error)),
                (None, None) => Err(anyhow!("the forge's answer is not whole")),
                (None, Some(found)) => {
                    let report = found.pull_request.report();
                    Ok(Report { comments: self.of_writers(repository, report.comments).await?, ..report })
                }
            });
        }
        Ok(reports)
    }

    async fn ticket(
        &mut self,
        wire::Viewed { url, title, body, author, comments }: wire::Viewed,
    ) -> Result<Ticket> {
        let comments = comments.into_iter().filter_map(|one| one.published(None)).collect();
        let comments = self.of_writers(&Repository::of(&url)?, comments).await?;
        let author = author.map(|author| author.login).filter(|login| !login.is_empty());
        Ok(Ticket {
            url,
            title,
            author: author.unwrap_or_else(|| "a deleted account".to_owned()),
            body,
            comments,
        })
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn open_issues(&mut self) -> Result<Vec<(u64, String)>> {
        let listed = self.gh.run(&["issue", "list", "--limit=100", "--json=number,title"]).await?;
        Ok(serde_json::from_str::<Vec<wire::Listed>>(&listed)?
            .into_iter()
            .map(|one| (one.number, one.title))
            .collect())
    }

    async fn issue(&mut self, number: u64) -> Result<Ticket> {
        let printed = self
            .gh
            .run(&["issue", "view", &number.to_string(), "--json=url,title,body,author,comments"])
            .await?;
        let issue: wire::Viewed = serde_json::from_str(&printed)?;
        ensure!(
            issue.url.rsplit('/').nth(1) != Some("pull"),
            "#{number} is a pull request; start from it with --pr"
        );
        self.ticket(issue).await
    }

    async fn pull_request(&mut self, number: u64) -> Result<(Ticket, Branches)> {
        let fields = "--json=url,title,body,author,state,isCrossRepository,headRefName,baseRefName";
        let found: wire::ViewedPullRequest =
            serde_json::from_str(&self.gh.run(&["pr", "view", &number.to_string(), fields]).await?)?;
        check_own_and_open(number, found.state == "OPEN", !found.is_cross_repository)?;
        Ok((
            self.ticket(found.ticket).await?,
            Branches { head: found.head_ref_name, base: found.base_ref_name },
        ))
    }

    async fn propose(
        &mut self,
        Proposal { branch, base, title, body }: Proposal<'_>,
    ) -> Result<(String, bool)> {
        // A stranger's fork can have a branch of the same name.
        let own = "first(.[] | select(.isCrossRepository | not) | .url)";
        let open = self
            .gh
            .run(&["pr", "list", "--head", branch, "--json", "url,isCrossRepository", "--jq", own])
            .await?;
        if !open.is_empty() {
            return Ok((open, false));
        }
        let (title, body, base) =
            (format!("--title={title}"), format!("--body={body}"), base.map(|base| format!("--base={base}")));
        let args = ["pr", "create", "--head", branch, &title, &body].into_iter().chain(base.as_deref());
        let printed = self.gh.run(&Vec::from_iter(args)).await?;
        Ok((printed.lines().next_back().unwrap_or_default().to_owned(), true))
    }

    async fn report(&mut self, all: &[PullRequest]) -> Result<Vec<Result<Report>>> {
        self.known.retain(|url, _| all.iter().any(|one| one.url == *url));
        let (earlier, mut changed, mut failures) =
            (std::mem::take(&mut self.etags), Vec::new(), HashMap::new());
        for one in all {
            let validators = self.validators(one, &earlier).await?;
            let holds = |known: &&mut Known| {
                known.validators == validators && known.reuses < REUSES && known.report.is_mergeable.is_some()
            };
            match self
                .known
                .get_mut(&one.url)
                .filter(holds)
                .filter(|_| validators.iter().all(Option::is_some))
            {
                Some(known) => known.reuses += 1,
                None => changed.push((one, validators)),
            }
        }
        for batch in changed.chunks(BATCH) {
            let reports = self.query(&Vec::from_iter(batch.iter().map(|(one, _)| *one))).await?;
            for ((one, validators), report) in batch.iter().zip(reports) {
                self.known.remove(&one.url);
                match report {
                    Ok(report) => drop(self.known.insert(
                        one.url.clone(),
                        Known { validators: validators.clone(), report, reuses: 0 },
                    )),
                    Err(error) => drop(failures.insert(&one.url, format!("{error:#}"))),
                }
            }
        }
        let result = |one: &PullRequest| match self.known.get(&one.url) {
            Some(known) => Ok(known.report.clone()),
            None => Err(anyhow!(failures.get(&one.url).cloned().unwrap_or_default())),
        };
        Ok(all.iter().map(result).collect())
    }

    async fn log(&mut self, of: &PullRequest, _: &str, check: &Check) -> Result<Option<String>> {
        let (repository, Some(job)) = (Repository::of(&of.url)?, check.job) else { return Ok(None) };
        let answer =
            self.gh.download(&repository.host, &repository.path(&format!("actions/jobs/{job}/logs"))).await;
        Ok(optional(answer)?.map(|answer| failed_step(&answer.body)))
    }

    async fn merge(&mut self, one: &PullRequest, head: &str, method: MergeMethod) -> Result<()> {
        let repository = Repository::of(&one.url)?;
        let (head, method) =
            (format!("--raw-field=sha={head}"), format!("--raw-field=merge_method={method}"));
        let path = repository.path(&format!("pulls/{}/merge", one.number));
        self.known.remove(&one.url);
        self.gh.api(&repository.host, &path, &["--method=PUT", &head, &method]).await.map(drop)
    }
}

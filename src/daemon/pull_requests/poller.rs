//! Asks the forge of one project about its open pull requests, for as long as it has any.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use tokio::{
    sync::{oneshot, watch},
    task::spawn_blocking,
    time::Instant,
};

use super::{
    Followed,
    follow::{Findings, check_key},
    news,
};
use crate::{
    daemon::{
        context::{Context, ServerContext},
        merge_queue::{Inputs, MergeQueue, fetch_command},
        settings,
    },
    forge::{self, Forge, Limited, Refused, Report},
    model::{Checks, PullRequest, PullRequestState, limits, text},
    workspace::checkout::{merge_trees, target},
};

/// The pause after a push or a change. It doubles up to the setting, or after failures up to `LONGEST_BACKOFF`.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(900);

struct Poller {
    server: ServerContext,
    project: PathBuf,
    forge: Option<Box<dyn Forge>>,
    /// The latest findings on each pull request, by its address.
    earlier: HashMap<String, Findings>,
}

/// It ends when the sender of `followed` is dropped.
pub async fn run(server: ServerContext, project: PathBuf, mut followed: watch::Receiver<Followed>) {
    let mut poller = Poller { server, project, forge: None, earlier: HashMap::new() };
    let (mut pause, mut failures) = (Duration::ZERO, 0);
    loop {
        let usual =
            Duration::from_secs(poller.server.settings.latest().config.land.poll_seconds.get().into());
        let shortest = SHORTEST_PAUSE.min(usual);
        let mut due = Instant::now() + pause.max(shortest);
        loop {
            tokio::select! {
                () = tokio::time::sleep_until(due) => break,
                changed = followed.changed() => match changed {
                    Err(_) => return,
                    Ok(()) if failures == 0 => (due, pause) = (due.min(Instant::now() + shortest), shortest),
                    Ok(()) => {}
                },
            }
        }
        let sessions = followed.borrow().clone();
        let result = poller.look(sessions.clone()).await;
        failures = if result.is_ok() { 0 } else { failures + 1 };
        pause = match result {
            Ok(true) => shortest,
            Ok(false) => (pause.max(shortest) * 2).min(usual),
            Err(error) => {
                let problem = format!("{error:#}");
                let tell = move |cx: &mut Context| {
                    sessions.keys().for_each(|id| news::note_problem(cx, *id, &problem))
                };
                poller.server.tell(tell).await.ok();
                match error.downcast_ref() {
                    Some(Limited(until)) => {
                        Timestamp::now().duration_until(*until).try_into().unwrap_or_default()
                    }
                    None => {
                        // Its login or its settings may have changed by the next time.
                        poller.forge.take_if(|_| error.is::<Refused>() || failures > 2);
                        shortest.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACKOFF)
                    }
                }
            }
        };
    }
}

async fn on_loop<T: Send + 'static>(
    server: &ServerContext,
    work: impl FnOnce(&mut Context) -> T + Send + 'static,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    server
        .tell(move |cx| {
            // The result is handed back only after the commit, so a decision is stored before it is acted on.
            let result = work(cx);
            cx.journal.then(move |_| drop(answer.send(result)));
        })
        .await?;
    Ok(answered.await?)
}

impl Poller {
    /// Polls the forge once, and says whether anything has changed.
    async fn look(&mut self, sessions: Followed) -> Result<bool> {
        let gather = move |cx: &mut Context| {
            let with_own = |inputs: Inputs| Some((inputs.session.open_pull_request()?.clone(), inputs));
            let all =
                sessions.keys().filter_map(|id| with_own(cx.area::<MergeQueue>().inputs(cx, *id).ok()?));
            all.collect::<(Vec<_>, Vec<_>)>()
        };
        let (pull_requests, all) = on_loop(&self.server, gather).await?;
        let Some(newest) = all.last().cloned() else { return Ok(false) };
        let forge = match &mut self.forge {
            Some(forge) => forge,
            none => {
                let config = self.server.settings.load().await?;
                let shell = spawn_blocking(move || newest.shell()).await??;
                none.insert(settings::forge::of_project(self.project.clone(), shell, &config).await?)
            }
        };
        let reports = forge.report(&pull_requests).await?;
        self.earlier.retain(|url, _| pull_requests.iter().any(|one| one.url == *url));
        let (mut has_changed, mut failures) = (false, Vec::new());
        for ((own, inputs), report) in pull_requests.iter().zip(all).zip(reports) {
            let id = inputs.session.id;
            let following = async {
                let findings =
                    complete(&mut **forge, own, inputs, report?, self.earlier.get(&own.url)).await?;
                has_changed |=
                    self.earlier.insert(own.url.clone(), findings.clone()).as_ref() != Some(&findings);
                let (head, url) = (findings.report.head.clone(), own.url.clone());
                if let Some(method) =
                    on_loop(&self.server, move |cx| news::hear(cx, id, &url, &findings)).await??
                {
                    match forge.merge(own, &head, method).await {
                        Err(error) if error.is::<Refused>() => {
                            self.server.tell(move |cx| news::note_refused_merge(cx, id, &error)).await?
                        }
                        merged => has_changed |= merged.map(|()| true)?,
                    }
                }
                anyhow::Ok(())
            };
            match following.await {
                Err(error) if error.is::<Limited>() => return Err(error),
                Err(error) => failures.push((id, error)),
                Ok(()) => {}
            }
        }
        if failures.len() == pull_requests.len() {
            return Err(failures.swap_remove(0).1);
        }
        let tell = move |cx: &mut Context| {
            failures.iter().for_each(|(id, error)| news::note_problem(cx, *id, &format!("{error:#}")))
        };
        self.server.tell(tell).await.map(|()| has_changed)
    }
}

/// Fetches the logs and the commits that `report` calls for, unless `earlier` has them.
async fn complete(
    forge: &mut dyn Forge,
    own: &PullRequest,
    inputs: Inputs,
    report: Report,
    earlier: Option<&Findings>,
) -> Result<Findings> {
    let mut findings = Findings { report: report.clone(), ..Findings::default() };
    if report.state != PullRequestState::Open || own.replaced.as_ref() == Some(&report.head) {
        return Ok(findings);
    }
    let earlier = earlier.filter(|earlier| earlier.report.head == report.head);
    let is_new = |check: &&forge::Check| {
        check.state == Checks::Failed && !own.sent.contains(&check_key(&report.head, check))
    };
    for check in report.checks.iter().filter(is_new) {
        let log = match earlier.filter(|earlier| earlier.report.checks.contains(check)) {
            Some(earlier) => earlier.logs.get(&check.name).cloned(),
            None => forge
                .log(own, &report.head, check)
                .await?
                .map(|log| text::end_of(&log, limits::FEEDBACK).to_owned()),
        };
        findings.logs.extend(log.map(|log| (check.name.clone(), log)));
    }
    let is_same = |earlier: &&Findings| {
        (&earlier.report.base_head, earlier.report.is_mergeable) == (&report.base_head, report.is_mergeable)
    };
    if let Some(earlier) = earlier.filter(is_same) {
        return Ok(Findings {
            conflicts: earlier.conflicts.clone(),
            merge_commands: earlier.merge_commands.clone(),
            ..findings
        });
    } else if report.head == own.pushed && report.is_mergeable != Some(false) {
        return Ok(findings);
    }
    let url = own.url.clone();
    let fetch = move || {
        let git = inputs.git()?;
        let branch = &inputs.session.isolation.as_ref().context("it has no checkout")?.branch;
        // Someone else has pushed, and the agent is to get that.
        if !git.descends(&format!("refs/remotes/origin/{branch}"), &report.head) {
            target::fetch(&git, "origin", branch)?;
        }
        if report.is_mergeable == Some(false) {
            let remote = forge::remote_for(&git, &url);
            let base = target::fetch(&git, &remote, &report.base)?;
            let name = format!("{remote}/{}", report.base);
            findings.conflicts = merge_trees(&git, &base, &report.head)?.err().unwrap_or_default();
            findings.merge_commands =
                format!("`{}` and `git merge {}`", fetch_command(&name), shlex::try_quote(&name)?);
        }
        Ok(findings)
    };
    spawn_blocking(fetch).await?
}

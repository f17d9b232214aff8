//! Puts a candidate through its runs. Nobody is there to answer a card, so only rules open the network.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use tokio::{
    io::AsyncReadExt,
    sync::{mpsc, oneshot},
    task::spawn_blocking,
};

use super::{
    failure::{FailedCommand, Failure},
    runs::{self, Run},
    steps::Prepared,
};
use crate::{
    daemon::{
        approvals::connections,
        context::{Context, ServerContext},
    },
    model::{Connection, Destination, Expected, Session, limits, text},
    policy,
    sandbox::Start,
    session_host::{
        Router,
        protocol::{NetworkNews, Verdict},
    },
};

/// The most refused destinations that a failure names.
const REFUSALS: usize = 5;
const NO_RULE: &str = "the merge queue reaches only the project's package sources, and what a rule allows";

/// Dropping it ends the check.
pub struct Running {
    _cancel: oneshot::Sender<()>,
}

/// What a check is made on.
#[derive(Clone, Copy)]
pub enum Subject {
    Candidate,
    /// The commit on which the candidate is built.
    Base,
}

/// `then` runs on the loop, unless the check was ended.
pub fn start(
    prepared: Arc<Prepared>,
    subject: Subject,
    then: impl FnOnce(Result<(), Failure>, &mut Context) + Send + 'static,
) -> Running {
    let (cancel, mut cancelled) = oneshot::channel();
    tokio::spawn(async move {
        if let Some(verdict) = make_all(&prepared, subject, &mut cancelled).await.transpose() {
            prepared.inputs.server.tell(move |cx| then(verdict, cx)).await.ok();
        }
    });
    Running { _cancel: cancel }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await?
}

/// Makes all the runs of a check. None if the check was cancelled.
async fn make_all(
    prepared: &Arc<Prepared>,
    subject: Subject,
    cancelled: &mut oneshot::Receiver<()>,
) -> Result<Option<()>, Failure> {
    let own = prepared.clone();
    let plan = move || {
        let git = own.inputs.git()?;
        let runs = match subject {
            Subject::Candidate => runs::all(&own, &git),
            Subject::Base => vec![Run::Check { commit: own.candidate.base.clone(), kept: Vec::new() }],
        };
        Ok((runs, git))
    };
    let (runs, git) = blocking(plan).await?;
    let timeout = Duration::from_secs(prepared.inputs.config.tasks.check_seconds.get().into());
    for run in runs {
        let own = prepared.clone();
        let git = git.clone();
        let planned = run.clone();
        let (news, heard) = mpsc::unbounded_channel();
        let prepare = move || {
            let (scratch, script) = planned.prepare(&own, &git)?;
            let start = scratch.start(&own.inputs, &script.text())?;
            Ok((Router::of(start.containment.as_ref(), news)?, start, script, scratch))
        };
        let (router, start, script, scratch) = blocking(prepare).await?;
        let network =
            Network { server: &prepared.inputs.server, session: scratch.session.clone(), router, heard };
        let ended = execute(&start, network, timeout, cancelled).await;
        spawn_blocking(move || drop(scratch));
        let Some(Ended { code, output, refused }) = ended? else { return Ok(None) };
        if code == Some(0) {
            continue;
        }
        let output = prepared.inputs.server.reader.masker().masked(text::settled_output(&output));
        let own = prepared.clone();
        if blocking(move || own.is_outdated()).await? {
            return Err(Failure::Outdated);
        }
        let (kind, what) = script
            .failed(code)
            .with_context(|| format!("the check could not be run: {}", text::failure_line(&output)))?;
        let kept = if let Run::Check { kept, .. } = &run { &kept[..] } else { &[] };
        return Err(Failure::FailedCommand(FailedCommand {
            what: what.to_owned(),
            kind,
            output: text::end_of(output.trim_end(), limits::FEEDBACK).to_owned(),
            refused: refused.into_iter().take(REFUSALS).collect(),
            kept_scripts: kept.iter().map(|path| path.display().to_string()).collect(),
            fails_on_target: false,
        }));
    }
    Ok(Some(()))
}

struct Network<'a> {
    server: &'a ServerContext,
    session: Arc<Session>,
    router: Option<Router>,
    heard: mpsc::UnboundedReceiver<NetworkNews>,
}

impl Network<'_> {
    async fn allows(&self, mut connection: Connection) -> Result<bool> {
        let is_locked = self.session.sources.iter().flatten().any(|source| *source == connection.destination);
        connection.expected = connection.expected.or(is_locked.then_some(Expected::Locked));
        let (answer, answered) = oneshot::channel();
        let session = self.session.clone();
        self.server.tell(move |cx| drop(answer.send(connections::weigh(cx, &session, &connection)))).await?;
        Ok(matches!(answered.await?, policy::Verdict::Allow(_)))
    }

    /// Answers the run's requests to connect. It returns only if the daemon stops.
    async fn serve(&mut self, refused: &mut BTreeSet<Destination>) -> anyhow::Error {
        while let Some(news) = self.heard.recv().await {
            let (NetworkNews::Wants(id, request), Some(router)) = (news, &self.router) else { continue };
            let place = request.connection.destination.clone();
            match self.allows(request.connection).await {
                Ok(true) => router.take(id, Verdict::Allow),
                Ok(false) => {
                    refused.extend((refused.len() < REFUSALS).then_some(place));
                    router.take(id, Verdict::Refuse(NO_RULE.to_owned()));
                }
                Err(error) => return error,
            }
        }
        std::future::pending().await
    }
}

struct Ended {
    /// None if the run timed out.
    code: Option<i32>,
    output: String,
    refused: BTreeSet<Destination>,
}

/// Executes one run. None if it was cancelled. None of its processes is left when this returns.
async fn execute(
    start: &Start,
    mut network: Network<'_>,
    timeout: Duration,
    cancelled: &mut oneshot::Receiver<()>,
) -> Result<Option<Ended>> {
    let mut child = start.spawn().context("the check could not be started")?;
    // Closing this pipe ends the child, also when the daemon dies.
    let lifeline = child.stdin.take();
    let pipes =
        child.stdout.take().zip(child.stderr.take()).ok_or_else(|| anyhow!("the check has no pipes"))?;
    let mut printed = pipes.0.chain(pipes.1);
    let mut output = text::Ends::new(limits::FEEDBACK);
    let mut refused = BTreeSet::new();
    let running = async {
        let mut piece = vec![0; 8 * limits::KIB];
        while let length @ 1.. = printed.read(&mut piece).await? {
            output.push(&piece[..length]);
        }
        anyhow::Ok(child.wait().await?.code().unwrap_or(1))
    };
    let code = tokio::select! {
        code = running => code.map(|code| Some(Some(code))),
        error = network.serve(&mut refused) => Err(error),
        () = tokio::time::sleep(timeout) => Ok(Some(None)),
        _ = cancelled => Ok(None),
    };
    drop((lifeline, printed));
    child.wait().await?;
    let Some(code) = code? else { return Ok(None) };
    let span = text::duration(timeout.try_into().unwrap_or_default());
    let overtime =
        if code.is_none() { format!("\nIt has failed to end within {span}.") } else { String::new() };
    Ok(Some(Ended { code, output: output.text() + &overtime, refused }))
}

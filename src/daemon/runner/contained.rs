//! The daemon's side of an agent's sandbox. It tells the session host when the agent acts, passes on what the session host
//! finds, and adds mounts.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixListener,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    process::Child,
    task::spawn_blocking,
    time::Instant,
};

use super::{News, NewsSender, launch::SandboxInputs};
use crate::{
    agent::{AskId, Order, Report},
    config::{Paths, SocketName},
    model::{Action, Answer, CallId, EventBody, FileDiff, SessionId, SharedPath, ToolResult, limits},
    policy::{Assessment, Classifier, Remedy},
    protocol,
    protocol::{Line, LineReader},
    sandbox::{
        Held, Spec,
        control::{Message, Request},
    },
};

/// A request that has waited this long waits for a person, whose own changes must count as theirs.
const UNANSWERED: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub enum SandboxNews {
    /// All that the session has set aside, whenever that changes.
    Held(Vec<Held>, Vec<FileDiff>),
    /// An action has failed for want of this.
    Wanted(SharedPath),
    /// For the agent's next prompt.
    Untold(String),
    /// It lacks a mount, so the next task needs a new one.
    Outdated,
}

/// Where the session host will call.
pub struct Socket(UnixListener, tempfile::TempPath);

impl Socket {
    pub fn open(paths: &Paths, spec: &mut Spec) -> Result<Self> {
        let path = paths.agent_sockets().join(format!("host-{:08x}", uuid::Uuid::new_v4().as_fields().0));
        std::fs::create_dir_all(paths.agent_sockets())?;
        let listener = UnixListener::bind(SocketName::of(&path)?.path);
        let listener = listener.with_context(|| format!("listening on {}", path.display()))?;
        spec.control = Some(path.clone());
        Ok(Self(listener, tempfile::TempPath::try_from_path(path)?))
    }
}

/// What an agent's sandbox starts from.
pub struct SandboxLaunch {
    pub socket: Socket,
    pub inputs: SandboxInputs,
    pub held: PathBuf,
    /// The agent does nothing that is not reported, so between its calls it cannot have changed a file.
    pub is_supervised: bool,
}

pub struct Contained {
    /// None once the session host has gone.
    session_host: Option<(LineReader<OwnedReadHalf>, OwnedWriteHalf)>,
    inputs: SandboxInputs,
    is_supervised: bool,
    held: (PathBuf, Vec<Held>),
    session: SessionId,
    news: NewsSender,
    notices: Vec<String>,
    /// The open calls, by what they do.
    calls: HashMap<CallId, Action>,
    /// Those that may be running, each with the folders of the session's that it must not write to.
    running: HashMap<Option<CallId>, Vec<PathBuf>>,
    asked: HashMap<AskId, (Option<CallId>, Vec<PathBuf>)>,
    frozen: HashSet<PathBuf>,
    is_working: bool,
    rests_at: Option<Instant>,
}

fn may_write(action: &Action) -> bool {
    action.must_be_gated() || matches!(action, Action::Tool { .. })
}

impl Contained {
    pub async fn connect(
        sandbox_launch: SandboxLaunch,
        session_host: &mut Child,
        session: SessionId,
        news: NewsSender,
    ) -> Self {
        let SandboxLaunch { socket: Socket(listener, _path), inputs, held, is_supervised } = sandbox_launch;
        let stream = tokio::select! {
            biased;
            accepted = listener.accept() => accepted.ok(),
            _ = session_host.wait() => None,
        };
        let session_host = stream.map(|(stream, _)| stream.into_split());
        let mut contained = Self {
            session_host: session_host
                .map(|(input, output)| (LineReader::new(input, limits::RECORD), output)),
            inputs,
            is_supervised,
            held: (held, Vec::new()),
            session,
            news,
            notices: Vec::new(),
            calls: HashMap::new(),
            running: HashMap::new(),
            asked: HashMap::new(),
            frozen: HashSet::new(),
            is_working: false,
            rests_at: None,
        };
        if !is_supervised {
            contained.work().await;
        }
        contained.list_held().await;
        contained
    }

    async fn tell(&self, news: SandboxNews) {
        self.news.send((self.session, News::Sandbox(news))).await.ok();
    }

    async fn hear(&mut self) -> Option<Message> {
        let line = self.session_host.as_mut()?.0.next().await.ok().flatten();
        let message =
            line.and_then(
                |line| if let Line::Whole(line) = line { serde_json::from_str(&line).ok() } else { None },
            );
        self.session_host.take_if(|_| message.is_none());
        message
    }

    /// A session host that has gone has no sandbox left, and the runner finds that out by itself.
    async fn request(&mut self, request: &Request) -> Result<()> {
        if let Some((_, output)) = &mut self.session_host {
            output.write_all(&protocol::encode(request)?).await.ok();
        }
        while let Some(message) = self.hear().await {
            match message {
                Message::Done(result) => return result.map_err(|error| anyhow!(error)),
                message => self.take(Some(message)).await,
            }
        }
        Ok(())
    }

    /// What the session host says unasked, or none when it is time to rest. Safe to cancel.
    pub async fn next(&mut self) -> Option<Message> {
        let rests_at = self.rests_at;
        tokio::select! {
            Some(message) = self.hear() => Some(message),
            () = tokio::time::sleep_until(rests_at.unwrap_or_else(Instant::now)), if rests_at.is_some() => None,
            else => std::future::pending().await,
        }
    }

    /// Takes what [`Self::next`] gave.
    pub async fn take(&mut self, message: Option<Message>) {
        match message {
            Some(Message::Notice(text)) => self.notices.push(text),
            Some(Message::Held) => self.list_held().await,
            Some(Message::Done(_)) => {}
            None => Box::pin(self.rest()).await,
        }
    }

    async fn list_held(&mut self) {
        let (folder, known) = self.held.clone();
        let list = move || {
            let all = Some(Held::list(&folder)).filter(|all| *all != known)?;
            Some((all.iter().map(Held::diff).collect(), all))
        };
        if let Ok(Some((diffs, all))) = spawn_blocking(list).await {
            self.held.1.clone_from(&all);
            self.tell(SandboxNews::Held(all, diffs)).await;
        }
    }

    async fn work(&mut self) {
        if !std::mem::replace(&mut self.is_working, true) {
            self.request(&Request::Work).await.ok();
        }
    }

    async fn rest(&mut self) {
        self.rests_at = None;
        if self.is_supervised && self.running.is_empty() && std::mem::take(&mut self.is_working) {
            self.request(&Request::Rest).await.ok();
        }
    }

    async fn freeze(&mut self) {
        let wanted: HashSet<_> = self.running.values().flatten().cloned().collect();
        if wanted != self.frozen {
            self.request(&Request::Freeze(wanted.iter().cloned().collect())).await.ok();
            self.frozen = wanted;
        }
    }

    pub fn note_ask(
        &mut self,
        id: &AskId,
        call: &Option<CallId>,
        assessment: &Assessment,
        classifier: &Classifier,
    ) {
        self.asked.insert(id.clone(), (call.clone(), classifier.misdirected(assessment)));
    }

    /// Comes before the agent gets the order.
    pub async fn prepare(&mut self, order: &Order) {
        let Order::Answer(ask, answer) = order else { return };
        let Some((call, misdirected)) = self.asked.remove(ask) else { return };
        let is_harmless =
            call.as_ref().and_then(|call| self.calls.get(call)).is_some_and(|action| !may_write(action));
        match answer {
            Answer::Allow if !is_harmless => {
                self.running.insert(call, misdirected);
                self.work().await;
                self.freeze().await;
            }
            // What the user runs outside is their own doing.
            Answer::Outside | Answer::Grant => self.rest().await,
            _ => {}
        }
    }

    /// Has the session host look at what the agent's calls did, before they are reported.
    pub async fn follow(&mut self, reports: &mut Vec<Report>, classifier: &Arc<Classifier>) {
        let (mut has_ended_call, mut turn_end) = (false, None);
        for (index, report) in reports.iter().enumerate() {
            match report {
                // An agent's own rule can let a call run unasked.
                Report::Event { body: EventBody::ToolCall { call, action }, .. } => {
                    self.calls.insert(call.clone(), action.clone());
                    let is_asked = self.asked.values().any(|(asked, _)| asked.as_ref() == Some(call));
                    if may_write(action) && !is_asked {
                        self.running.entry(Some(call.clone())).or_default();
                        self.work().await;
                    }
                }
                Report::Ask { call, .. } => {
                    if call.is_some() {
                        self.running.remove(call);
                    }
                    self.rests_at = self.is_working.then(|| Instant::now() + UNANSWERED);
                }
                Report::Withdrawn(ask) => drop(self.asked.remove(ask)),
                Report::Event { body: EventBody::ToolResult(result), .. } => {
                    self.running.remove(&Some(result.call.clone()));
                    has_ended_call = true;
                    if let Some(action) = self.calls.remove(&result.call) {
                        self.mend(action, result, classifier).await;
                    }
                }
                Report::TurnEnded(_) => {
                    self.running.clear();
                    turn_end = Some(index);
                }
                _ => {}
            }
        }
        if has_ended_call || turn_end.is_some() {
            self.freeze().await;
            self.rest().await;
        }
        if turn_end.is_some() {
            self.request(&Request::TurnEnded).await.ok();
            self.list_held().await;
        }
        let at = turn_end.unwrap_or(reports.len());
        reports.splice(
            at..at,
            self.notices.drain(..).map(|text| Report::Event { parent: None, body: EventBody::warning(text) }),
        );
    }

    /// Asks for, or makes, what a call has failed on.
    async fn mend(&mut self, action: Action, result: &ToolResult, classifier: &Arc<Classifier>) {
        let (result, classifier) = (result.clone(), classifier.clone());
        for remedy in spawn_blocking(move || classifier.remedies(&action, &result)).await.unwrap_or_default()
        {
            match remedy {
                Remedy::Show(path) => self.tell(SandboxNews::Wanted(path)).await,
                Remedy::Provide(name) => {
                    let text = format!(
                        "A program could not make ~/{}, so the sandbox now has such a folder of its own. It can be run again.",
                        name.display()
                    );
                    if self.request(&Request::Provide(name)).await.is_ok() {
                        self.notices.push(text.clone());
                        self.tell(SandboxNews::Untold(text)).await;
                    }
                }
            }
        }
    }

    /// Shows these at once, and brings `spec` and `classifier` up to date.
    pub async fn mount(&mut self, paths: Vec<SharedPath>, spec: &mut Spec, classifier: &mut Arc<Classifier>) {
        self.inputs.add(paths);
        let (inputs, before) = (self.inputs.clone(), spec.clone());
        let mounted = async {
            let (extended, confinement) = spawn_blocking(move || inputs.plan(&before)).await??;
            self.request(&Request::Extend(Box::new(extended.clone()))).await?;
            (*spec, Arc::make_mut(classifier).confinement) = (extended, Some(confinement));
            anyhow::Ok(())
        };
        if let Err(error) = mounted.await {
            self.notices.push(format!("The path is shown only from the next task on: {error:#}."));
            self.tell(SandboxNews::Outdated).await;
        }
    }

    /// Once the session host has exited. Gives its last notices.
    pub async fn end(mut self) -> Vec<Report> {
        while let Some(message) = self.hear().await {
            self.take(Some(message)).await;
        }
        self.list_held().await;
        self.notices
            .into_iter()
            .map(|text| Report::Event { parent: None, body: EventBody::warning(text) })
            .collect()
    }
}

//! The daemon's side of an agent's sandbox. It tells the session host when the agent acts, passes on what the session host
//! finds, and adds mounts.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::helpers::{Launched, SandboxInputs};
use crate::{
    agent::{AskId, Order, Report},
    model::{Action, Answer, CallId, EventBody, FileDiff, SharedPath, ToolResult, saving},
    policy::{Assessment, Classifier, Confinement, Remedy},
    sandbox::{
        Held,
        control::{Message, Request},
    },
    session_host::{Link, protocol},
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
    /// The sandbox lacks a mount, so the next task needs a new sandbox.
    Outdated,
}

type Messages = mpsc::UnboundedReceiver<(u64, Message)>;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// The number of the last message that was taken.
    heard: u64,
    notices: Vec<String>,
    /// The open calls, by what they do.
    calls: HashMap<CallId, Action>,
    /// The calls that may be running, each with the folders of the session's that it must not write to.
    #[serde(with = "saving::pairs")]
    running: HashMap<Option<CallId>, Vec<PathBuf>>,
    asked: HashMap<AskId, (Option<CallId>, Vec<PathBuf>)>,
}

pub struct Contained {
    link: Link,
    inputs: Option<SandboxInputs>,
    is_supervised: bool,
    /// The folder of what is set aside, and what it had when it was last listed.
    held: (PathBuf, Option<Vec<Held>>),
    pub state: State,
    /// For the step that is being made.
    pub news: Vec<SandboxNews>,
    /// What the monitor was last told. None after another daemon, which may have told it anything.
    frozen: Option<HashSet<PathBuf>>,
    is_working: Option<bool>,
    rests_at: Option<Instant>,
}

fn may_write(action: &Action) -> bool {
    action.must_be_gated() || matches!(action, Action::Tool { .. })
}

impl Contained {
    /// None for an agent without a sandbox.
    pub fn new(launched: &Launched, inputs: Option<SandboxInputs>, link: Link) -> Option<Self> {
        Some(Self {
            held: (launched.sandbox.as_ref()?.held.clone(), None),
            is_supervised: launched.is_supervised(),
            link,
            inputs,
            state: State::default(),
            news: Vec::new(),
            frozen: Some(HashSet::new()),
            is_working: Some(false),
            rests_at: None,
        })
    }

    pub async fn resume(&mut self, state: State) {
        (self.state, self.frozen, self.is_working) = (state, None, None);
        self.freeze().await;
        if !self.state.running.is_empty() {
            self.work().await;
        }
        // Not at once, since the outputs that wait may tell of a call.
        self.rests_at = Some(Instant::now() + UNANSWERED);
    }

    /// A session host that has gone has no sandbox left, and the runner finds that out by itself.
    async fn request(&mut self, request: Request) -> Result<()> {
        let answer = self.link.ask(&protocol::Request::Sandbox(request)).await;
        answer.map(drop).or_else(|error| if self.link.has_gone() { Ok(()) } else { Err(error) })
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.rests_at
    }

    pub async fn rest_if_due(&mut self) {
        if self.rests_at.is_some_and(|at| at <= Instant::now()) {
            self.rest().await;
        }
    }

    /// Takes what the monitor says unasked.
    pub async fn take(&mut self, (number, message): (u64, Message)) {
        if number <= self.state.heard {
            return;
        }
        self.state.heard = number;
        match message {
            Message::Notice(text) => self.state.notices.push(text),
            Message::Held => self.list_held().await,
        }
    }

    /// Takes all waiting messages. It must precede each step, which frees all earlier outputs.
    pub async fn catch_up(&mut self, messages: &mut Messages) {
        if self.held.1.is_none() {
            self.list_held().await;
        }
        while let Ok(message) = messages.try_recv() {
            self.take(message).await;
        }
    }

    async fn list_held(&mut self) {
        let folder = self.held.0.clone();
        let known = self.held.1.get_or_insert_default().clone();
        let list = move || {
            let all = Some(Held::list(&folder)).filter(|all| *all != known)?;
            Some((all.iter().map(Held::diff).collect(), all))
        };
        if let Ok(Some((diffs, all))) = spawn_blocking(list).await {
            self.held.1 = Some(all.clone());
            self.news.push(SandboxNews::Held(all, diffs));
        }
    }

    async fn work(&mut self) {
        if self.is_working.replace(true) != Some(true) {
            self.request(Request::Work).await.ok();
        }
    }

    async fn rest(&mut self) {
        self.rests_at = None;
        if self.is_supervised
            && self.state.running.is_empty()
            && self.is_working.replace(false) != Some(false)
        {
            self.request(Request::Rest).await.ok();
        }
    }

    async fn freeze(&mut self) {
        let wanted: HashSet<_> = self.state.running.values().flatten().cloned().collect();
        if Some(&wanted) != self.frozen.as_ref() {
            self.request(Request::Freeze(wanted.iter().cloned().collect())).await.ok();
            self.frozen = Some(wanted);
        }
    }

    pub fn note_ask(
        &mut self,
        id: &AskId,
        call: &Option<CallId>,
        assessment: &Assessment,
        classifier: &Classifier,
    ) {
        self.state.asked.insert(id.clone(), (call.clone(), classifier.misdirected(assessment)));
    }

    /// Comes before the agent gets the order.
    pub async fn prepare(&mut self, order: &Order) {
        let Order::Answer(ask, answer) = order else { return };
        let Some((call, misdirected)) = self.state.asked.remove(ask) else { return };
        let is_harmless = call
            .as_ref()
            .and_then(|call| self.state.calls.get(call))
            .is_some_and(|action| !may_write(action));
        match answer {
            Answer::Allow if !is_harmless => {
                self.state.running.insert(call, misdirected);
                self.work().await;
                self.freeze().await;
            }
            // What the user runs outside is their own doing.
            Answer::Outside | Answer::Grant => self.rest().await,
            _ => {}
        }
    }

    /// Has the session host look at what the agent's calls did, before they are reported.
    pub async fn follow(
        &mut self,
        reports: &mut Vec<Report>,
        classifier: &Arc<Classifier>,
        messages: &mut Messages,
    ) {
        let (mut has_ended_call, mut turn_end) = (false, None);
        for (index, report) in reports.iter().enumerate() {
            match report {
                // An agent's own rule can let a call run unasked.
                Report::Event { body: EventBody::ToolCall { call, action }, .. } => {
                    self.state.calls.insert(call.clone(), action.clone());
                    let is_asked = self.state.asked.values().any(|(asked, _)| asked.as_ref() == Some(call));
                    if may_write(action) && !is_asked {
                        self.state.running.entry(Some(call.clone())).or_default();
                        self.work().await;
                    }
                }
                Report::Ask { call, .. } => {
                    if call.is_some() {
                        self.state.running.remove(call);
                    }
                    self.rests_at = (self.is_working != Some(false)).then(|| Instant::now() + UNANSWERED);
                }
                Report::Withdrawn(ask) => drop(self.state.asked.remove(ask)),
                Report::Event { body: EventBody::ToolResult(result), .. } => {
                    self.state.running.remove(&Some(result.call.clone()));
                    has_ended_call = true;
                    if let Some(action) = self.state.calls.remove(&result.call) {
                        self.mend(action, result, classifier).await;
                    }
                }
                Report::TurnEnded(_) => {
                    self.state.running.clear();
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
            self.request(Request::TurnEnded).await.ok();
            self.list_held().await;
        }
        self.catch_up(messages).await;
        let at = turn_end.unwrap_or(reports.len());
        reports.splice(at..at, self.take_notices());
    }

    fn take_notices(&mut self) -> Vec<Report> {
        let notices = self.state.notices.drain(..);
        notices.map(|text| Report::Event { parent: None, body: EventBody::warning(text) }).collect()
    }

    /// Asks for, or makes, what a call has failed on.
    async fn mend(&mut self, action: Action, result: &ToolResult, classifier: &Arc<Classifier>) {
        let (result, classifier) = (result.clone(), classifier.clone());
        for remedy in spawn_blocking(move || classifier.remedies(&action, &result)).await.unwrap_or_default()
        {
            match remedy {
                Remedy::Show(path) => self.news.push(SandboxNews::Wanted(path)),
                Remedy::Provide(name) => {
                    let text = format!(
                        "A program could not make ~/{}, so the sandbox now has such a folder of its own. It can be run again.",
                        name.display()
                    );
                    if self.request(Request::Provide(name)).await.is_ok() {
                        self.state.notices.push(text.clone());
                        self.news.push(SandboxNews::Untold(text));
                    }
                }
            }
        }
    }

    /// Mounts these paths into the running sandbox. Gives its new confinement, unless that has failed.
    pub async fn mount(&mut self, paths: Vec<SharedPath>) -> Option<Confinement> {
        if let Some(inputs) = &mut self.inputs {
            inputs.add(paths.clone());
        }
        let inputs = self.inputs.clone();
        let mounted = async {
            let inputs = inputs.context("its profile cannot be read")?;
            let (extended, confinement) = spawn_blocking(move || inputs.plan()).await??;
            self.request(Request::Extend(Box::new(extended))).await.map(|()| confinement)
        };
        let mounted = mounted.await;
        if let Err(error) = &mounted {
            self.state.notices.push(format!("The path is shown only from the next task on: {error:#}."));
            self.news.push(SandboxNews::Outdated);
        }
        mounted.ok()
    }

    /// Gives the last notices, once the agent has exited.
    pub async fn end(&mut self, messages: &mut Messages) -> Vec<Report> {
        self.catch_up(messages).await;
        self.list_held().await;
        self.take_notices()
    }
}

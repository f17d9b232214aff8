//! A conversation in a workspace, and its state.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ApprovalMode, Comments, Destination, Isolation, NetworkMode, Port, Problem, PullRequest, Reason,
    Relocation, Rule, SandboxLevel, SessionId, SharedPath, Stage, StartPoint, TeamId, ThreadHead, Usage,
    Work, chat::ChatThread,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub name: String,
    pub agent: String,
    pub profile: String,
    /// No model stands behind the agent.
    pub scripted: bool,
    pub cwd: PathBuf,
    pub workspace: PathBuf,
    /// Present if the workspace is a checkout of the session's own.
    pub isolation: Option<Isolation>,
    /// Present if it was started in a linked worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main_worktree: Option<PathBuf>,
    pub team: Option<TeamId>,
    /// The number of the issue from which it was started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<Box<PullRequest>>,
    /// The thread whose messages come here, and which hears of its results.
    pub chat: Option<ChatThread>,
    /// The thread that has gone on to a newer session. It still gets the answers to its own messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_by: Option<ChatThread>,
    /// It or a teammate has had a thread, so whatever its agent remembers waits for review.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_had_chat: bool,
    pub state: SessionState,
    pub reason: Option<Reason>,
    /// What `reason` means here, and what to do next.
    pub detail: Option<String>,
    /// The agent's own id for the conversation.
    pub thread: Option<String>,
    /// The point to which the conversation was rewound. It counts only as long as it names `thread`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewound: Option<ThreadHead>,
    /// What that conversation has cost, for an agent that reports only its total.
    #[serde(default)]
    pub thread_cost_usd: f64,
    /// The model that was asked for; none means the agent's default.
    pub model: Option<String>,
    /// The model that the agent says it uses.
    pub active_model: Option<String>,
    /// The reasoning effort, in the agent's own levels; none means its default.
    #[serde(default)]
    pub effort: Option<String>,
    /// What its agent goes on with between turns: commands, monitors and timers.
    #[serde(default)]
    pub background: Vec<String>,
    pub plan_mode: bool,
    pub approvals: ApprovalMode,
    /// The rules of this session alone, which end with it.
    pub rules: Vec<Rule>,
    pub sandbox: SandboxLevel,
    /// It counts only in a sandbox; see [`Self::network`].
    #[serde(default)]
    pub network: NetworkMode,
    /// The package sources that its project's lock files named when it first ran. None before that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<Vec<Destination>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    /// What its sandbox shows beside the usual.
    #[serde(default)]
    pub mounts: Vec<SharedPath>,
    /// False if its agent is not known to ask, or a hook can answer a request in the operator's place.
    #[serde(default = "yes")]
    pub fully_gated: bool,
    /// What the agent is told with its next prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untold: Vec<String>,
    /// The hand-over text. It goes with each prompt until the agent has shown that it got one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<String>,
    pub usage: Usage,
    #[serde(default)]
    pub work: Work,
    #[serde(default, skip_serializing_if = "Comments::is_empty")]
    pub comments: Comments,
    pub archived: bool,
    pub created_at: Timestamp,
    /// When the latest turn began.
    pub active_at: Timestamp,
}

fn yes() -> bool {
    true
}

impl Session {
    /// For a session of which only the transcript has survived.
    pub fn stand_in(id: SessionId, now: Timestamp) -> Self {
        let folder = PathBuf::from("/unknown");
        Self {
            id,
            name: format!("salvaged-{id}"),
            agent: "unknown".to_owned(),
            profile: "unknown".to_owned(),
            scripted: false,
            cwd: folder.clone(),
            workspace: folder,
            isolation: None,
            main_worktree: None,
            team: None,
            issue: None,
            pull_request: None,
            chat: None,
            left_by: None,
            has_had_chat: false,
            state: SessionState::Stopped,
            reason: Some(Reason::Daemon),
            detail: Some(
                "Its settings were lost in a damaged database. Its transcript can still be read.".to_owned(),
            ),
            thread: None,
            rewound: None,
            thread_cost_usd: 0.0,
            model: None,
            active_model: None,
            effort: None,
            background: Vec::new(),
            plan_mode: false,
            approvals: ApprovalMode::Careful,
            rules: Vec::new(),
            sandbox: SandboxLevel::ReadOnly,
            network: NetworkMode::None,
            sources: None,
            ports: Vec::new(),
            mounts: Vec::new(),
            fully_gated: true,
            untold: Vec::new(),
            handover: None,
            usage: Usage::default(),
            work: Work::default(),
            comments: Comments::default(),
            archived: false,
            created_at: now,
            active_at: now,
        }
    }

    pub fn network(&self) -> NetworkMode {
        if self.sandbox.contains() { self.network } else { NetworkMode::Open }
    }

    /// The user's folder in which it was started.
    pub fn origin(&self) -> &Path {
        self.isolation.as_ref().map_or(&self.workspace, |isolation| &isolation.project)
    }

    /// The folder to which its rules, trust and memory belong.
    pub fn project(&self) -> &Path {
        self.main_worktree.as_deref().unwrap_or(self.origin())
    }

    pub fn relocate(&mut self, moved: &Relocation) {
        if let Some(Isolation { from: Some(StartPoint::Work(folders)), .. }) = &mut self.isolation {
            folders.iter_mut().for_each(|folder| *folder = moved.of(folder));
        }
        let isolated_from = self.isolation.as_mut().map(|isolation| &mut isolation.project);
        // A checkout stays where it is.
        let own = [&mut self.cwd, &mut self.workspace]
            .into_iter()
            .filter(|_| isolated_from.is_none())
            .collect::<Vec<_>>();
        let shared = self.mounts.iter_mut().map(|shared| &mut shared.path);
        for path in own.into_iter().chain(isolated_from).chain(&mut self.main_worktree).chain(shared) {
            *path = moved.of(path);
        }
    }

    /// Names its folders. An id alone would not do, since ids begin again in a new database.
    pub fn folder_name(&self) -> String {
        format!("{}-{}", self.id, self.created_at.as_second())
    }

    /// Adds a path to its sandbox. A path that was writable stays writable.
    pub fn share(&mut self, shared: SharedPath) {
        match self.mounts.iter_mut().find(|known| known.path == shared.path) {
            Some(known) => known.write |= shared.write,
            None => self.mounts.push(shared),
        }
    }

    pub fn open_pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_deref().filter(|one| one.is_open())
    }

    pub fn listens_to(&self, thread: &ChatThread) -> bool {
        self.chat.as_ref().or(self.left_by.as_ref()) == Some(thread)
    }

    pub fn tuning(&self) -> Tuning {
        Tuning { model: self.model.clone(), effort: self.effort.clone(), plan_mode: self.plan_mode }
    }

    /// Whether its agent's conversation still has the latest turn.
    pub fn remembers_last_turn(&self) -> bool {
        self.thread.is_some() && self.head().fork_at.is_none()
    }

    pub fn head(&self) -> ThreadHead {
        let rewound = self.rewound.clone().filter(|head| head.thread == self.thread);
        rewound.unwrap_or_else(|| ThreadHead { thread: self.thread.clone(), fork_at: None })
    }

    pub fn set_problem(&mut self, problem: Option<Problem>) {
        (self.reason, self.detail) = problem.map(|problem| (problem.reason, problem.detail)).unzip();
    }

    pub fn stop_if_idle(&mut self) {
        if self.state == SessionState::Idle {
            self.state = SessionState::Stopped;
            self.set_problem(None);
        }
    }

    /// The model in use, or until the agent has said, the one asked for.
    pub fn model_label(&self) -> Option<String> {
        self.active_model.clone().or_else(|| self.model.clone())
    }

    pub fn agent_label(&self) -> String {
        match (self.scripted, self.profile == self.agent) {
            (true, _) => format!("{} (scripted)", self.profile),
            (false, true) => self.agent.clone(),
            (false, false) => format!("{} ({})", self.profile, self.agent),
        }
    }

    /// Sorts those that need a person first, then the busy ones, then the recent ones.
    pub fn attention_order(&self) -> AttentionOrder {
        let rank = match Stage::of(self) {
            Stage::NeedsYou => 0,
            Stage::Landed | Stage::PullRequest => AttentionOrder::AT_REST,
            Stage::Failed | Stage::CheckFailed => 1,
            _ if self.reason.is_some() => 1,
            Stage::Conflict | Stage::ToReview => 2,
            Stage::Working | Stage::Landing => 3,
            Stage::Queued | Stage::Stopped | Stage::Done => AttentionOrder::AT_REST,
        };
        AttentionOrder { rank, recency: Reverse((self.active_at, self.id)) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttentionOrder {
    pub rank: u8,
    pub recency: Reverse<(Timestamp, SessionId)>,
}

impl AttentionOrder {
    /// The rank of sessions that neither work nor need anyone.
    pub const AT_REST: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionState {
    Idle,
    Running,
    /// It waits for a person.
    Waiting,
    Stopped,
    Failed,
}

impl SessionState {
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }

    pub fn holds_queue(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }
}

/// What can be switched in the middle of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub plan_mode: bool,
}

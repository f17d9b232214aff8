//! Sessions, tasks and landings as scripts read them. What is stored, or sent to a cockpit, can change without these.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    ApprovalMode, ChangeSum, CheckResult, Checks, Isolation, Landed, LandingState, MergeMethod, NetworkMode,
    Overlap, Port, Progress, Prompt, PullRequest, PullRequestState, Reason, Review, Rule, SandboxLevel,
    ScheduleId, Session, SessionId, SessionState, SharedPath, Stage, Task, TaskId, TaskOptions, TaskState,
    TeamId, Usage, chat::ChatThread,
};

#[derive(Serialize)]
pub struct SessionJson<'a> {
    id: SessionId,
    name: &'a str,
    agent: &'a str,
    profile: &'a str,
    scripted: bool,
    cwd: &'a Path,
    workspace: &'a Path,
    isolation: Option<&'a Isolation>,
    team: Option<TeamId>,
    chat: Option<&'a ChatThread>,
    state: SessionState,
    stage: Stage,
    unread: bool,
    changes: Option<ChangeSum>,
    conflicts: &'a [String],
    overlaps: &'a [Overlap],
    check: Option<CheckResult>,
    /// Where it stands in the merge queue.
    landing: Option<String>,
    last_landing: Option<LandedJson<'a>>,
    /// The files that its agent has changed in the queue, until they are marked as reviewed.
    fixed: &'a [String],
    issue: Option<u64>,
    pull_request: Option<PullRequestJson<'a>>,
    last_words: Option<&'a str>,
    reason: Option<Reason>,
    detail: Option<&'a str>,
    thread: Option<&'a str>,
    model: Option<&'a str>,
    active_model: Option<&'a str>,
    effort: Option<&'a str>,
    background: &'a [String],
    plan_mode: bool,
    approvals: ApprovalMode,
    rules: &'a [Rule],
    sandbox: SandboxLevel,
    network: NetworkMode,
    ports: &'a [Port],
    mounts: &'a [SharedPath],
    fully_gated: bool,
    usage: Usage,
    archived: bool,
    created_at: Timestamp,
    active_at: Timestamp,
}

pub fn session(session: &Session) -> SessionJson<'_> {
    SessionJson {
        id: session.id,
        name: &session.name,
        agent: &session.agent,
        profile: &session.profile,
        scripted: session.scripted,
        cwd: &session.cwd,
        workspace: &session.workspace,
        isolation: session.isolation.as_ref(),
        team: session.team,
        chat: session.chat.as_ref(),
        state: session.state,
        stage: Stage::of(session),
        unread: session.work.unread,
        changes: session.work.size,
        conflicts: &session.work.conflicts,
        overlaps: &session.work.overlaps,
        check: session.work.check,
        landing: session.work.entry.as_ref().map(|entry| entry.summary()),
        last_landing: session.work.last_landing.as_deref().map(|last| landed(last, None)),
        fixed: session.work.fix.as_ref().map_or(&[], |fix| &fix.files),
        issue: session.issue,
        pull_request: session.pull_request.as_deref().map(pull_request),
        last_words: session.work.last_words.as_deref(),
        reason: session.reason,
        detail: session.detail.as_deref(),
        thread: session.thread.as_deref(),
        model: session.model.as_deref(),
        active_model: session.active_model.as_deref(),
        effort: session.effort.as_deref(),
        background: &session.background,
        plan_mode: session.plan_mode,
        approvals: session.approvals,
        rules: &session.rules,
        sandbox: session.sandbox,
        network: session.network(),
        ports: &session.ports,
        mounts: &session.mounts,
        fully_gated: session.fully_gated,
        usage: session.usage,
        archived: session.archived,
        created_at: session.created_at,
        active_at: session.active_at,
    }
}

#[derive(Serialize)]
pub struct LandedJson<'a> {
    session: SessionId,
    state: LandingState,
    message: String,
    commit: Option<&'a str>,
    conflicts: &'a [String],
    withheld: &'a [String],
    task: Option<TaskId>,
    warnings: &'a [String],
    output: Option<&'a str>,
    pushed: Option<bool>,
}

/// The commands that its message suggests name `host`, if there is one.
pub fn landed<'a>(landed: &'a Landed, host: Option<&str>) -> LandedJson<'a> {
    LandedJson {
        session: landed.session,
        state: landed.state,
        message: landed.message.for_host(host),
        commit: landed.commit.as_deref(),
        conflicts: &landed.conflicts,
        withheld: &landed.withheld,
        task: landed.task,
        warnings: &landed.warnings,
        output: landed.output.as_deref(),
        pushed: landed.pushed,
    }
}

#[derive(Serialize)]
struct PullRequestJson<'a> {
    number: u64,
    url: &'a str,
    state: PullRequestState,
    base: Option<&'a str>,
    head: &'a str,
    checks: Option<Checks>,
    failing: &'a [String],
    review: Option<Review>,
    unresolved: usize,
    conflicts: &'a [String],
    problem: Option<&'a str>,
    rounds: u32,
    push_fixes: bool,
    merge_when_green: Option<MergeMethod>,
}

fn pull_request(own: &PullRequest) -> PullRequestJson<'_> {
    PullRequestJson {
        number: own.number,
        url: &own.url,
        state: own.state,
        base: own.base.as_deref(),
        head: &own.head,
        checks: own.checks,
        failing: &own.failing,
        review: own.review,
        unresolved: own.unresolved,
        conflicts: &own.conflicts,
        problem: own.problem.as_deref(),
        rounds: own.rounds,
        push_fixes: own.push_fixes,
        merge_when_green: own.merge_when_green,
    }
}

#[derive(Serialize)]
pub struct TaskJson<'a> {
    id: TaskId,
    session: SessionId,
    #[serde(flatten)]
    prompt: &'a Prompt,
    state: TaskState,
    reason: Option<Reason>,
    detail: Option<&'a str>,
    #[serde(flatten)]
    options: &'a TaskOptions,
    waits_for: &'a [TaskId],
    held_by: Option<TaskId>,
    held_at: Option<Timestamp>,
    resumes_at: Option<Timestamp>,
    #[serde(flatten)]
    progress: Progress,
    schedule: Option<ScheduleId>,
    silent: bool,
    position: i64,
    delivered: bool,
    steer: bool,
    resumes: Option<TaskId>,
    heir: Option<TaskId>,
    created_at: Timestamp,
    ended_at: Option<Timestamp>,
}

pub fn task(task: &Task) -> TaskJson<'_> {
    TaskJson {
        id: task.id,
        session: task.session,
        prompt: &task.prompt,
        state: task.state,
        reason: task.reason,
        detail: task.detail.as_deref(),
        options: &task.options,
        waits_for: &task.waits_for,
        held_by: task.held_by,
        held_at: task.held_at,
        resumes_at: task.resumes_at,
        progress: Progress { follow_up: None, left_profiles: Vec::new(), ..task.progress.clone() },
        schedule: task.schedule,
        silent: task.silent,
        position: task.position,
        delivered: task.delivered,
        steer: task.steer,
        resumes: task.resumes,
        heir: task.successor,
        created_at: task.created_at,
        ended_at: task.ended_at,
    }
}

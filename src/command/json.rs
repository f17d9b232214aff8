//! Sessions and tasks as scripts read them. What is stored, or sent to a cockpit, can change without these.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    ApprovalMode, ChangeSum, CheckResult, Isolation, NetworkMode, Overlap, Port, Progress, Prompt, Reason,
    Rule, SandboxLevel, ScheduleId, Session, SessionId, SessionState, SharedPath, Stage, Task, TaskId,
    TaskOptions, TaskState, TeamId, Usage, chat::ChatThread,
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

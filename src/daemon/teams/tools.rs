//! Answers the tools that an agent has as a member of a team.

use anyhow::{Context as _, Result, ensure};

use super::{Teams, messages::post, trial};
use crate::{
    command::report,
    config::knowledge::{Knowledge, ListName},
    daemon::{
        changes::{SessionFiles, diff},
        context::Context,
        runner::mcp::ToolReply,
    },
    model::{Member, MessageKind, Session, SessionId, TaskId, TeamCall, limits, text},
    protocol::{Extent, Hunks},
};

/// `caller` is the session whose channel it came through. No call waits for another member, so none can deadlock.
pub fn call_tool(cx: &mut Context, caller: SessionId, number: u64, call: TeamCall, reply: ToolReply) {
    if let Some(earlier) = cx.runs.get(caller).and_then(|run| run.answered.get(&number)).cloned() {
        return cx.journal.then(move |_| drop(reply.send(earlier.map_err(anyhow::Error::msg))));
    }
    let is_change = matches!(call, TeamCall::Message { .. } | TeamCall::Delegate { .. });
    cx.with(|teams: &mut Teams, cx| {
        let result = match call {
            TeamCall::Teammates {} => roster(teams, cx, caller),
            TeamCall::Message { to, text } => {
                send_to(teams, cx, caller, &to, MessageKind::Message, &text).map(|task| format!("It is queued for {to}, as {task}."))
            }
            TeamCall::Delegate { to, task } => send_to(teams, cx, caller, &to, MessageKind::Task, &task).map(|task| {
                format!("It is queued for {to}, as {task}. End your turn: the result arrives as your next message.")
            }),
            TeamCall::ReadDiff { of } => return read_diff(teams, cx, caller, &of, reply),
            TeamCall::TryTogether { of } => return try_together(teams, cx, caller, of.as_deref(), reply),
        };
        if let Some(run) = cx.runs.get_mut(caller).filter(|_| is_change) {
            run.answered.insert(number, result.as_ref().cloned().map_err(|error| format!("{error:#}")));
        }
        cx.journal.then(move |_| drop(reply.send(result)));
    });
}

fn teammate(teams: &Teams, caller: SessionId, role: &str) -> Result<SessionId> {
    let team = teams.of(caller).context("you are in no team")?;
    let roles = || Vec::from_iter(team.members.iter().map(|member| member.role.as_str())).join(", ");
    let member = team.members.iter().find(|member| member.role == role);
    Ok(member
        .with_context(|| {
            format!("there is no teammate {:?}; there are: {}", text::one_line(role, 40), roles())
        })?
        .session)
}

fn roster(teams: &Teams, cx: &Context, caller: SessionId) -> Result<String> {
    let line = |Member { role, session: id, .. }: &Member| {
        let (session, tasks) = (cx.sessions.get(*id)?, cx.queue.of(*id).count());
        let place =
            if session.isolation.is_some() { "in a checkout of its own" } else { "in the shared folder" };
        Ok(format!(
            "{role}{}: {}, {}, {}, sandbox {}, {place}",
            if *id == caller { " (you)" } else { "" },
            session.agent,
            session.state,
            text::plural(tasks, "open task"),
            session.sandbox
        ))
    };
    let lines: Result<Vec<_>> =
        teams.of(caller).context("you are in no team")?.members.iter().map(line).collect();
    Ok(lines?.join("\n"))
}

/// Replies with a teammate's diff, which is read off the loop.
fn read_diff(teams: &Teams, cx: &mut Context, caller: SessionId, role: &str, reply: ToolReply) {
    let found = teammate(teams, caller, role).and_then(|id| Ok(Session::clone(cx.sessions.get(id)?)));
    let paths = cx.server.paths.clone();
    let shell = cx.sessions.shell_or_own(caller);
    let runtime = tokio::runtime::Handle::current();
    cx.journal.then(move |db| {
        let files = found.and_then(|session| {
            Ok(SessionFiles {
                paths,
                shell,
                cwd: session.cwd.clone(),
                turn_checkpoints: db.turn_checkpoints(session.id)?,
                session,
            })
        });
        runtime.spawn_blocking(move || reply.send(files.and_then(|files| patch(&files))));
    });
}

/// Replies once the teammates' work is merged into a scratch copy, which is done off the loop.
fn try_together(teams: &Teams, cx: &Context, caller: SessionId, roles: Option<&str>, reply: ToolReply) {
    let member =
        |role: &str| Ok((role.to_owned(), Session::clone(cx.sessions.get(teammate(teams, caller, role)?)?)));
    let named = Vec::from_iter(
        roles.into_iter().flat_map(|roles| roles.split([',', ' '])).filter(|role| !role.is_empty()),
    );
    let is_named = !named.is_empty();
    let all = teams.of(caller).into_iter().flat_map(|team| &team.members).map(|member| member.role.as_str());
    let members: Result<Vec<_>> =
        if is_named { named } else { all.collect() }.into_iter().map(member).collect();
    let paths = cx.server.paths.clone();
    let shell = cx.sessions.shell_or_own(caller);
    let own = cx.sessions.get(caller).cloned();
    let make = move || {
        let mut members = members?;
        members.retain(|(_, one)| {
            is_named || one.id != caller && one.isolation.is_some() && one.workspace.is_dir()
        });
        trial::make(&paths, &shell, &*own?, &members)
    };
    tokio::task::spawn_blocking(move || reply.send(make()));
}

fn send_to(
    teams: &mut Teams,
    cx: &mut Context,
    caller: SessionId,
    role: &str,
    kind: MessageKind,
    words: &str,
) -> Result<TaskId> {
    let target = teammate(teams, caller, role)?;
    ensure!(target != caller, "that is you");
    ensure!(
        !words.trim().is_empty() && words.len() <= limits::OUTPUT,
        "a message is not empty, and has at most {} KiB",
        limits::OUTPUT / limits::KIB
    );
    let cause = cx.running_task(caller).and_then(|task| task.prompt.from.as_ref());
    post(teams, cx, caller, target, kind, cause.map_or(0, |from| from.hops) + 1, words)
}

/// A teammate's sandbox may hide a secret from the reader, so such a file is only named.
fn patch(files: &SessionFiles) -> Result<String> {
    let diff = diff::run(files, Extent::Session, &Hunks::All, 0)?;
    let lists = Knowledge::only_lists(&files.paths)?;
    let is_secret = |path: &str| lists.holds(ListName::SecretFiles, path);
    let mut patch: String =
        diff.files.items.iter().filter(|file| !is_secret(&file.path)).map(report::changes::patch).collect();
    let mut list = report::changes::stat(&diff);
    text::clip(&mut patch, limits::OUTPUT);
    text::clip(&mut list, limits::OUTPUT / 4);
    Ok(format!("{list}\n\n{patch}"))
}

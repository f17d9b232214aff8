//! Runs the commands that are one request to the daemon, and waits for tasks.

use std::{io::IsTerminal, io::Read, ops::ControlFlow, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{
    Venue, changes, check, edit, history, land, memory,
    print::{self, Printer},
    wechat,
};
use crate::{
    client::{self, Client},
    cockpit,
    command::{ChannelCommand, Command, PolicyCommand, ProfileCommand, Surroundings, report},
    model::{
        ApprovalKind, Event, EventBody, Login, Resolution, Seq, Task, TaskId, TaskState, chat::Channel,
        limits, suggestion,
    },
    protocol::{LandOp, LandRequest, Reply, Request, SessionOp, Submission, Target, TaskOp},
};

const TIMED_OUT: u8 = 124;

pub async fn request(command: Command, venue: &Venue, out: Printer) -> Result<ExitCode> {
    let (waiting, attaches, edits) = (command.waiting(), command.attaches(), command.edits());
    if attaches {
        cockpit::check_terminal()?;
    }
    if matches!(command, Command::Channel(ChannelCommand::Login { channel: Channel::Wechat })) {
        wechat::log_in(venue).await?;
    }
    if let Command::Profile(ProfileCommand::Remove { profile, yes: false }) = &command
        && !out.json
        && std::io::stdin().is_terminal()
    {
        print::note(&format!(
            "this removes {profile} with its login, its history and its rules; `profile restore` undoes that until the next `clean`"
        ));
        if !changes::agrees()? {
            return Ok(ExitCode::FAILURE);
        }
    }
    // Paths are a host's own, so it is reached first. Here, a command with a mistake starts no daemon.
    let (own, reached) =
        (Login::current(), if venue.remote().is_some() { Some(venue.open().await?) } else { None });
    let there = reached.as_ref().map_or(&own, |client| &client.arrival.login).clone();
    let here =
        Surroundings { cwd: &there.cwd, environment: &there.environment, own: &own, stdin: &read_stdin };
    let connect = async |reached| match reached {
        Some(client) => Ok(client),
        None => venue.open().await,
    };
    let request = match command {
        Command::Policy(PolicyCommand::Check(wanted)) => {
            return check::run(wanted, &here, &venue.paths, reached, out).await;
        }
        Command::Memory(command) => return memory::run(command, &here, connect(reached), out).await,
        command => command.request(&here)?,
    };
    if matches!(request, Request::Clean(_)) && reached.is_none() {
        // The daemon needs room to start.
        crate::config::reserve::release_if_full(&venue.paths);
    }
    let mut client = connect(reached).await?;
    if let Some(host) = venue.remote().filter(|host| host.way.cwd.is_none())
        && matches!(&request, Request::Submit(Submission { target: Target::New(request), .. }) if request.cwd == there.cwd)
        && there.cwd.file_name() != own.cwd.file_name()
    {
        print::note(&format!("on {}, the folder is {}; --cwd names another", host.name, there.cwd.display()));
    }
    if matches!(request, Request::Changes(_) | Request::Clean(_)) {
        return changes::run(request, &mut client, out).await;
    } else if let Request::Land(request @ LandRequest { op: LandOp::Join { .. }, .. }) = request {
        return land::run(request, &mut client, out).await;
    } else if let Request::Past(op) = request {
        return history::run(op, edits, &mut client, out).await;
    }
    let mut reply = client.call_for_all(&request).await?;
    if let (Request::Session(session, _), true) = (&request, edits) {
        if let Reply::Submitted(asked) = &reply
            && let Some(task) = asked.task
        {
            let task = show(&mut client, task).await?;
            let code = Wait { task, since: asked.since, said: &[], out, is_quiet: true }
                .run(&mut client, None)
                .await?;
            if code != ExitCode::SUCCESS {
                return Ok(code);
            }
        }
        reply = history::correct(session, here.environment, &mut client).await?;
    }
    if attaches {
        drop(client);
        return venue.cockpit(true).await;
    }
    if let (Request::Profile(asked), Reply::Editable(text)) = (request, &reply) {
        reply = edit::edit(text.clone(), asked, &mut client).await?;
    }
    match &mut reply {
        Reply::Tasks(page) => page.items.sort_by_key(Task::rank),
        Reply::Submitted(done) => {
            done.warnings.iter().for_each(|warning| print::note(&out.aim(warning)));
            if let Some(task) = done.task.filter(|_| waiting.wait) {
                let task = show(&mut client, task).await?;
                return Wait { task, since: done.since, said: &done.warnings, out, is_quiet: false }
                    .run(&mut client, waiting.timeout)
                    .await;
            }
        }
        _ => {}
    }
    let is_sound = !matches!(&reply, Reply::Tab(tab) if !tab.problems.is_empty());
    out.reply(&reply).map(|()| if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reads no more than it takes to know that the text is too long.
pub fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(limits::PROMPT as u64 + 1).read_to_end(&mut bytes).context("reading stdin")?;
    limits::check_prompt_size(bytes.len())?;
    String::from_utf8(bytes).context("stdin is not UTF-8 text")
}

async fn show(client: &mut Client, task: TaskId) -> Result<Task> {
    let Reply::Task(task) = client.call(Request::Task(task, TaskOp::Show)).await? else {
        bail!("the daemon sent no task")
    };
    Ok(*task)
}

pub async fn wait(id: TaskId, timeout: Option<Duration>, venue: &Venue, out: Printer) -> Result<ExitCode> {
    let mut client = venue.open().await?;
    let session = show(&mut client, id).await?.session;
    let Reply::Events(latest) = client.call(Request::History { session, before: Seq(i64::MAX) }).await?
    else {
        bail!("the daemon sent no events")
    };
    // Looked at again, since it may have ended before the last of those events.
    let task = show(&mut client, id).await?;
    let since = latest.items.last().map_or(Seq::default(), |event| event.seq);
    if task.state.has_ended() {
        return conclude(&task, Some(out));
    }
    if let Reply::Session(owner) = client.call(Request::Session(session.into(), SessionOp::Show)).await?
        && owner.state.holds_queue()
    {
        print::note(&format!("{id} is held until you resume {}, which is {}", owner.name, owner.state));
    }
    task.detail.iter().for_each(|hold| print::note(&out.aim(hold)));
    Wait { task, since, said: &[], out, is_quiet: false }.run(&mut client, timeout).await
}

struct Wait<'a> {
    task: Task,
    since: Seq,
    /// Warnings that were printed already.
    said: &'a [String],
    out: Printer,
    /// Only its problems are printed.
    is_quiet: bool,
}

impl Wait<'_> {
    fn results(&self) -> Option<Printer> {
        (!self.is_quiet).then_some(self.out)
    }

    async fn run(mut self, client: &mut Client, timeout: Option<Duration>) -> Result<ExitCode> {
        let (session, since) = (self.task.session.into(), self.since);
        let following = client::follow(client, Some(&session), since, |event| self.hear(event));
        match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), following).await {
            Ok(ended) => ended.and_then(|()| conclude(&self.task, self.results())),
            Err(_) => {
                print::note("the time ran out; the task goes on");
                conclude(&self.task, self.results()).map(|_| ExitCode::from(TIMED_OUT))
            }
        }
    }

    fn hear(&mut self, event: &Event) -> Result<ControlFlow<()>> {
        if event.task != Some(self.task.id) {
            return Ok(ControlFlow::Continue(()));
        }
        match &event.body {
            EventBody::TaskEnded { state, reason } => {
                (self.task.state, self.task.reason) = (*state, *reason);
                return Ok(ControlFlow::Break(()));
            }
            EventBody::Prompt { .. } => self.task.state = TaskState::Running,
            EventBody::ApprovalRequested { approval, kind, .. } => {
                let how = if *kind == ApprovalKind::Question {
                    format!("answer {approval} TEXT")
                } else {
                    format!("approve {approval}")
                };
                let [allow, deny] =
                    [how, format!("deny {approval}")].map(|words| suggestion(self.out.host, words));
                print::note(&format!("{}\n  {allow} or {deny}", report::event(event)));
            }
            EventBody::TaskHeld { text, .. } => {
                self.task.state = TaskState::Queued;
                if !self.said.contains(text) {
                    print::note(&self.out.aim(text));
                }
            }
            EventBody::Notice { text, .. } if self.said.contains(text) => {}
            EventBody::Error { text, .. }
            | EventBody::Retry { text, .. }
            | EventBody::Notice { text, .. } => print::note(&self.out.aim(text)),
            EventBody::Usage(_)
            | EventBody::ThreadStarted { .. }
            | EventBody::Decision { resolution: Resolution::Allowed, .. } => {}
            _ => self
                .results()
                .iter()
                .filter(|out| !out.json)
                .try_for_each(|out| out.either(event, || report::event(event)))?,
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn conclude(task: &Task, out: Option<Printer>) -> Result<ExitCode> {
    let Task { id, session, state, reason, .. } = task;
    let value = json!({"session": session, "task": id, "state": state, "reason": reason});
    out.iter()
        .try_for_each(|out| out.either(&value, || format!("Task {id} in session {session}: {state}")))?;
    Ok(if *state == TaskState::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

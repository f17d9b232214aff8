//! Follows a task until it ends, for `wait` and `--wait`.

use std::{ops::ControlFlow, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use serde_json::json;

use super::{
    Endpoint, exit_code,
    print::{self, Printer},
};
use crate::{
    client::{self, Client},
    command::report,
    model::{ApprovalKind, Event, EventBody, Resolution, Seq, Task, TaskId, TaskState, suggestion},
    protocol::{Reply, Request, SessionOp, TaskOp},
};

const TIMED_OUT: u8 = 124;

pub async fn fetch_task(client: &mut Client, task: TaskId) -> Result<Task> {
    let Reply::Task(task) = client.call(Request::Task(task, TaskOp::Show)).await? else {
        bail!("the daemon sent no task")
    };
    Ok(*task)
}

pub async fn run(
    id: TaskId,
    timeout: Option<Duration>,
    endpoint: &Endpoint,
    out: Printer,
) -> Result<ExitCode> {
    let mut client = endpoint.open().await?;
    let session = fetch_task(&mut client, id).await?.session;
    let Reply::Events(latest) = client.call(Request::History { session, before: Seq(i64::MAX) }).await?
    else {
        bail!("the daemon sent no events")
    };
    // The task is fetched again, since it may have ended before the last of those events.
    let task = fetch_task(&mut client, id).await?;
    let since = latest.items.last().map_or(Seq::default(), |event| event.seq);
    if task.state.has_ended() {
        return print_outcome(&task, Some(out));
    }
    if let Reply::Session(owner) = client.call(Request::Session(session.into(), SessionOp::Show)).await?
        && owner.state.holds_queue()
    {
        print::note(&format!("{id} is held until you resume {}, which is {}", owner.name, owner.state));
    }
    if let Some(hold) = &task.detail {
        print::note(&out.with_host(hold));
    }
    Wait { task, since, printed: &[], out, is_quiet: false }.run(&mut client, timeout).await
}

pub struct Wait<'a> {
    pub task: Task,
    pub since: Seq,
    /// Warnings that were printed already.
    pub printed: &'a [String],
    pub out: Printer,
    /// Only the task's problems are printed.
    pub is_quiet: bool,
}

impl Wait<'_> {
    fn results(&self) -> Option<Printer> {
        (!self.is_quiet).then_some(self.out)
    }

    pub async fn run(mut self, client: &mut Client, timeout: Option<Duration>) -> Result<ExitCode> {
        let session = self.task.session.into();
        let since = self.since;
        let following = client::follow(client, Some(&session), since, |event| self.handle_event(event));
        match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), following).await {
            Ok(ended) => ended.and_then(|()| print_outcome(&self.task, self.results())),
            Err(_) => {
                print::note("the time ran out; the task goes on");
                print_outcome(&self.task, self.results()).map(|_| ExitCode::from(TIMED_OUT))
            }
        }
    }

    fn handle_event(&mut self, event: &Event) -> Result<ControlFlow<()>> {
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
                if !self.printed.contains(text) {
                    print::note(&self.out.with_host(text));
                }
            }
            EventBody::Notice { text, .. } if self.printed.contains(text) => {}
            EventBody::Error { text, .. }
            | EventBody::Retry { text, .. }
            | EventBody::Notice { text, .. } => print::note(&self.out.with_host(text)),
            EventBody::Usage(_)
            | EventBody::ThreadStarted { .. }
            | EventBody::Decision { resolution: Resolution::Allowed, .. } => {}
            _ if self.is_quiet || self.out.json => {}
            _ => self.out.print(event, || report::event(event))?,
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn print_outcome(task: &Task, out: Option<Printer>) -> Result<ExitCode> {
    let Task { id, session, state, reason, .. } = task;
    let value = json!({"session": session, "task": id, "state": state, "reason": reason});
    if let Some(out) = out {
        out.print(&value, || format!("Task {id} in session {session}: {state}"))?;
    }
    Ok(exit_code(*state == TaskState::Done))
}

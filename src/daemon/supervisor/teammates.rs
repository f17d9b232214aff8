//! Carries what the members of a team ask of each other through the queue, and brings the results back.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;

use super::Supervisor;
use crate::{
    command::report,
    config::knowledge::{Knowledge, ListName},
    daemon::{
        changes::{Job, diff},
        mcp::{TeamCall, ToolReply},
        queue::Placement,
        teams::limit_met,
    },
    model::{
        Actor, AlertKind, Environment, EventBody, Member, MessageKind, Outcome, Prompt, Sender, SessionId,
        Task, TaskId, limits, text,
    },
    protocol::{Extent, Hunks},
};

impl Supervisor {
    /// The session goes on with something. Unless that is its interrupted task, whoever waits for this is told.
    pub(super) fn settle_debt(&mut self, session: SessionId) {
        if let Some((task, from)) = self.teams.owe(session, None, &mut self.journal)
            && !self.queue.of(session).any(|open| open.resumes == Some(task))
        {
            let words = format!("About {task}:\nThe user stopped it, and it will not be finished.");
            self.post(session, from.session, MessageKind::Result, from.hops + 1, &words).ok();
        }
    }

    pub(super) fn leave_team(&mut self, session: SessionId) {
        let open: Vec<_> = self.queue.of(session).cloned().collect();
        self.settle_debt(session);
        open.iter().for_each(|task| self.return_result(task, &Outcome::Cancelled, None));
        if let Some(mut team) = self.teams.of(session).cloned() {
            team.members.retain(|member| member.session != session);
            self.teams.save(team, &mut self.journal);
        }
    }

    /// `caller` is the session whose channel it came through. No call waits for another member, so none can deadlock.
    pub(super) async fn on_tool(&mut self, caller: SessionId, call: TeamCall, reply: ToolReply) {
        let result = match call {
            TeamCall::Teammates {} => self.roster(caller),
            TeamCall::Message { to, text } => self.send_to(caller, &to, MessageKind::Message, &text).map(|task| format!("It is queued for {to}, as {task}.")),
            TeamCall::Delegate { to, task } => self
                .send_to(caller, &to, MessageKind::Task, &task)
                .map(|task| format!("It is queued for {to}, as {task}. End your turn: the result arrives as your next message.")),
            TeamCall::ReadDiff { of } => match self.diff_job(caller, &of).await {
                Ok(job) => return drop(spawn_blocking(move || reply.send(patch(&job)))),
                Err(error) => Err(error),
            },
        };
        self.journal.then(move |_| drop(reply.send(result)));
    }

    fn teammate(&self, caller: SessionId, role: &str) -> Result<SessionId> {
        let team = self.teams.of(caller).context("you are in no team")?;
        let roles = || Vec::from_iter(team.members.iter().map(|member| member.role.as_str())).join(", ");
        let member = team.members.iter().find(|member| member.role == role);
        Ok(member
            .with_context(|| {
                format!("there is no teammate {:?}; there are: {}", text::one_line(role, 40), roles())
            })?
            .session)
    }

    fn roster(&self, caller: SessionId) -> Result<String> {
        let line = |Member { role, session: id, .. }: &Member| {
            let (session, tasks) = (&self.sessions[*id], self.queue.of(*id).count());
            let place =
                if session.isolation.is_some() { "in a checkout of its own" } else { "in the shared folder" };
            format!(
                "{role}{}: {}, {}, {}, sandbox {}, {place}",
                if *id == caller { " (you)" } else { "" },
                session.agent,
                session.state,
                text::plural(tasks, "open task"),
                session.sandbox
            )
        };
        Ok(Vec::from_iter(self.teams.of(caller).context("you are in no team")?.members.iter().map(line))
            .join("\n"))
    }

    async fn diff_job(&mut self, caller: SessionId, role: &str) -> Result<Job> {
        let id = self.teammate(caller, role)?;
        let shell = self.sessions.shell(caller).map_or_else(Environment::current, Arc::unwrap_or_clone);
        let (session, brackets) =
            (self.sessions[id].clone(), self.journal.read(move |db| db.brackets(id)).await?);
        Ok(Job { paths: self.paths.clone(), shell, cwd: session.cwd.clone(), session, brackets })
    }

    fn send_to(&mut self, caller: SessionId, role: &str, kind: MessageKind, words: &str) -> Result<TaskId> {
        let target = self.teammate(caller, role)?;
        ensure!(target != caller, "that is you");
        ensure!(
            !words.trim().is_empty() && words.len() <= limits::OUTPUT,
            "a message is not empty, and has at most {} KiB",
            limits::OUTPUT / limits::KIB
        );
        let cause = self.runs.origin(caller).task.and_then(|task| self.queue.get(task)?.prompt.from.as_ref());
        self.post(caller, target, kind, cause.map_or(0, |from| from.hops) + 1, words)
    }

    fn post(
        &mut self,
        session: SessionId,
        target: SessionId,
        kind: MessageKind,
        hops: u32,
        words: &str,
    ) -> Result<TaskId> {
        let team = self.teams.of(session).context("you are in no team")?;
        let [role, to] = [session, target]
            .map(|member| team.role_of(member).map(str::to_owned).context("it has left the team"));
        let (from, to) = (Sender { session, role: role?, kind, hops }, to?);
        if let Some(limit) = limit_met(team, &from) {
            self.teams.note(&from, &to, None, words, &mut self.journal);
            let notice = format!(
                "A message to {to} was not sent: {limit}. To go on, resume the team and write to a member."
            );
            if self.sessions.is_new_warning(session, &format!("{notice}{:?}", self.runs.origin(session).turn))
            {
                self.record_event(session, Actor::Pilothouse, None, EventBody::warning(notice));
                self.alert(session, AlertKind::Waiting, format!("cannot go on: {limit}"));
            }
            bail!("it was not sent: {limit}. End your turn, and tell the user where the work stands");
        }
        let task = self.queue.add(
            target,
            Prompt { from: Some(from.clone()), ..words.into() },
            Placement::Back,
            &mut self.journal,
        );
        self.teams.note(&from, &to, Some(task), words, &mut self.journal);
        self.sessions.change(target, &mut self.journal, |session| session.archived = false);
        self.should_schedule = true;
        Ok(task)
    }

    /// Sends a delegated task's end back. One that was interrupted goes on when it is resumed.
    pub(super) fn return_result(&mut self, task: &Task, outcome: &Outcome, said: Option<String>) {
        let Some(from) = task.prompt.from.as_ref().filter(|from| from.kind == MessageKind::Task) else {
            return;
        };
        let words = match outcome {
            Outcome::Interrupted(_) => {
                return drop(self.teams.owe(
                    task.session,
                    Some((task.resumes.unwrap_or(task.id), from.clone())),
                    &mut self.journal,
                ));
            }
            Outcome::Done => said.unwrap_or_else(|| "It is done, and there was no message.".to_owned()),
            Outcome::Cancelled => "The user cancelled it.".to_owned(),
            Outcome::Failed(problem) => {
                format!("It failed ({}), and the user has been told.", problem.reason)
            }
        };
        self.post(
            task.session,
            from.session,
            MessageKind::Result,
            from.hops + 1,
            &format!("About {}:\n{words}", task.resumes.unwrap_or(task.id)),
        )
        .ok();
    }
}

/// A teammate's sandbox may hide a secret from the reader, so such a file is only named.
fn patch(job: &Job) -> Result<String> {
    let (diff, lists) =
        (diff::run(job, Extent::Session, &Hunks::All, 0)?, Knowledge::only_lists(&job.paths)?);
    let is_secret = |path: &str| lists.holds(ListName::SecretFiles, path);
    let mut patch: String =
        diff.files.items.iter().filter(|file| !is_secret(&file.path)).map(report::changes::patch).collect();
    let mut list = report::changes::stat(&diff);
    text::clip(&mut patch, limits::OUTPUT);
    text::clip(&mut list, limits::OUTPUT / 4);
    Ok(format!("{list}\n\n{patch}"))
}

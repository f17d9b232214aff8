//! Starts and steers teams, and carries what their members ask of each other through the queue.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;

use super::{Handled, Supervisor};
use crate::{
    command::report,
    config::knowledge::{Knowledge, ListName},
    daemon::{
        changes::{Job, diff},
        machine::Input,
        mcp::{TeamCall, ToolReply},
        queue::Placement,
        runs::Renewal,
        teams::{Founding, limit_met},
    },
    model::{
        Actor, AlertKind, Arrangement, BudgetScope, Content, Environment, EventBody, Member, MessageKind,
        Outcome, Preset, Prompt, Sender, Session, SessionId, Task, TaskId, Team, TeamId, check_name, limits,
        text,
    },
    protocol::{Extent, Hunks, Reply, StartedTeam, TeamOp},
};

fn briefing(founding: &Founding, index: usize) -> String {
    let (roles, own) = (&founding.template.roles, &founding.template.roles[index]);
    let others =
        Vec::from_iter(roles.iter().filter(|role| role.name != own.name).map(|role| role.name.as_str()))
            .join(", ");
    let mut goal = founding.wish.goal.clone();
    text::clip(&mut goal, limits::OUTPUT);
    let goal = if own.starts {
        "The goal follows.".to_owned()
    } else {
        format!("The team's goal, which is not itself your task:\n> {}", goal.trim().replace('\n', "\n> "))
    };
    format!(
        "You are the {} in a team of agents, with: {others}. You reach them only through the tools of the MCP server pilothouse. \
         Never wait or poll for an answer: end your turn, and it arrives as your next message.\n{}\n{goal}",
        own.name,
        own.instructions.trim()
    )
}

impl Supervisor {
    pub(super) fn start_team(&mut self, founding: &mut Founding) -> Result<Handled> {
        self.config = founding.config.clone();
        self.panes.desktop.check_room(founding.openings.len() + 1)?;
        let stem = text::one_line(founding.wish.name.as_ref().unwrap_or(&founding.template.name), 20);
        let is_free = |name: &String| {
            self.teams.find(name).is_err()
                && founding
                    .template
                    .roles
                    .iter()
                    .all(|role| self.sessions.find(&format!("{name}-{}", role.name).into()).is_err())
        };
        let name = [stem.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{stem}{number}")))
            .find(is_free)
            .unwrap_or_default();
        if let Some(wanted) = &founding.wish.name {
            ensure!(*wanted == stem && !stem.is_empty(), "a team's name is one line of 1 to 20 characters");
            ensure!(*wanted == name, "the name {wanted} is taken; choose another");
        }
        ensure!(name.parse::<TeamId>().is_err(), "the name {name} looks like a team's id; choose another");
        founding.template.roles.iter().try_for_each(|role| check_name(&format!("{name}-{}", role.name)))?;

        let (id, mut members) = (self.teams.last_id.advance(), Vec::new());
        for index in 0..founding.openings.len() {
            let (role, told) = (founding.template.roles[index].clone(), briefing(founding, index));
            founding.openings[index].wish.name = Some(format!("{name}-{}", role.name));
            let session = self.create_session(&founding.openings[index], "")?;
            self.sessions.change(session, &mut self.journal, |session| {
                (session.team, session.untold) = (Some(id), vec![told])
            });
            self.release(session, founding.shell.clone());
            if role.starts {
                self.queue.add(
                    session,
                    founding.wish.goal.as_str().into(),
                    Placement::Back,
                    &mut self.journal,
                );
            }
            members.push(Member { role: role.name, session, owes: None });
        }
        let (template, cwd) = (&founding.template, founding.openings[0].place.cwd.clone());
        let (max_hops, max_turns, goal) =
            (template.max_hops, template.max_turns, text::one_line(&founding.wish.goal, 400));
        let team = Team {
            id,
            name,
            template: template.name.clone(),
            goal,
            cwd,
            members,
            max_hops,
            max_turns,
            turns: 0,
            messages: Vec::new(),
        };
        self.teams.save(team.clone(), &mut self.journal);
        self.allow(BudgetScope::Team(id), founding.wish.allowance);
        self.open_team_window(&team, template.layout);
        Ok(Handled::Reply(Reply::TeamStarted(Box::new(StartedTeam {
            team,
            warnings: std::mem::take(&mut founding.warnings),
        }))))
    }

    fn open_team_window(&mut self, team: &Team, preset: Preset) {
        let members = team.members.iter().map(|member| {
            (Content::Session { session: member.session }, self.sessions[member.session].cwd.clone())
        });
        let (members, overview) = (members.collect(), (Content::Team { team: team.id }, team.cwd.clone()));
        self.panes.change(&mut self.journal, |desktop| {
            desktop.open_window(team.name.clone(), members, preset, overview)
        });
    }

    pub(super) async fn on_team(&mut self, op: &TeamOp) -> Result<Handled> {
        let team = match op {
            TeamOp::Templates | TeamOp::Start(_) | TeamOp::List => {
                return Ok(Handled::Reply(Reply::Teams(self.teams.iter().cloned().collect())));
            }
            TeamOp::Show(name)
            | TeamOp::Stop(name)
            | TeamOp::Resume(name, _)
            | TeamOp::Open(name)
            | TeamOp::Remove(name) => self.teams.find(name)?.clone(),
        };
        let (members, name) =
            (Vec::from_iter(team.members.iter().map(|member| member.session)), team.name.clone());
        let view = Content::Team { team: team.id };
        let shown: Vec<_> = self
            .panes
            .desktop
            .panes
            .iter()
            .filter(|(_, pane)| pane.content == view)
            .map(|(id, _)| *id)
            .collect();
        Ok(Handled::done(match op {
            TeamOp::Stop(_) => {
                for &id in &members {
                    self.step(id, Input::Halt(Outcome::Interrupted(None)));
                    self.sessions.change(id, &mut self.journal, Session::stop_if_idle);
                }
                if let Some(id) = members.iter().find(|id| self.runs.get(**id).is_some()) {
                    return Ok(Handled::AfterExit(*id));
                }
                format!("Stopped the team {name}")
            }
            TeamOp::Resume(..) if let Some(id) = members.iter().find(|id| self.is_ending(**id)) => {
                return Ok(Handled::AfterExit(*id));
            }
            TeamOp::Resume(_, shell) => {
                for id in members {
                    self.pick_up(id).await?;
                    self.release(id, Arc::new(shell.clone()));
                }
                self.teams.save(Team { turns: 0, ..team }, &mut self.journal);
                format!("Resumed the team {name}, with all its turns")
            }
            TeamOp::Open(_) => {
                match shown.first() {
                    Some(pane) => self
                        .panes
                        .change(&mut self.journal, |desktop| desktop.arrange(*pane, &Arrangement::Focus))?,
                    None => self
                        .panes
                        .desktop
                        .check_room(members.len() + 1)
                        .map(|()| self.open_team_window(&team, Preset::Tiled))?,
                }
                return Ok(self.arranged(None, format!("The window of {name} is open")));
            }
            TeamOp::Remove(_) => {
                for id in members {
                    self.sessions.change(id, &mut self.journal, |session| session.team = None);
                    self.runs.get_mut(id).into_iter().for_each(|run| run.renew(Renewal::Required));
                }
                self.budgets.remove(BudgetScope::Team(team.id), &mut self.journal);
                self.teams.remove(team.id, &mut self.journal);
                self.panes.change(&mut self.journal, |desktop| {
                    shown.into_iter().for_each(|pane| desktop.close(pane))
                });
                format!("Dissolved the team {name}; its sessions stay")
            }
            TeamOp::Show(_) | TeamOp::Templates | TeamOp::Start(_) | TeamOp::List => {
                return Ok(Handled::Reply(Reply::Team(Box::new(team))));
            }
        }))
    }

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

//! Starts teams, and carries out what the operator does to them.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Handled, Supervisor};
use crate::{
    daemon::{machine::Input, queue::Placement, runs::Renewal, teams::Founding},
    model::{
        Arrangement, BudgetScope, Content, Member, Outcome, Preset, Session, Team, TeamId, check_name,
        limits, text,
    },
    protocol::{Reply, StartedTeam, TeamOp},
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
                    self.runs.renew(id, Renewal::Required);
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
}

//! Starts a team, and what the keys do to one.

use super::App;
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
    },
    config::{keys::Command, shorten_home},
    model::{Content, Offer, Team},
    protocol::{NewTeam, Request, TeamOp},
};

impl App {
    pub fn focused_team(&self) -> Option<&Team> {
        let (_, Content::Team { team }) = self.host.panes.focus()? else { return None };
        self.host.board.teams.get(team)
    }

    pub(super) fn open_team_form(&mut self, templates: Vec<Offer>) {
        self.layers.push(Dialog::layer(
            "New team",
            "Pick a template.",
            Field::new(Shape::OneLine, Source::Choices(templates)),
            Intent::TeamTemplate,
        ));
    }

    pub(super) fn ask_for_goal(&mut self, template: String) {
        let intro = format!(
            "What is their goal? They work in {}.",
            shorten_home(&self.host.login.cwd, self.host.login.home())
        );
        self.layers.push(Dialog::layer(
            format!("New team: {template}"),
            intro,
            Field::new(Shape::ManyLines, Source::Nothing),
            Intent::TeamGoal(template),
        ));
    }

    pub(super) fn new_team(&self, template: String, goal: String) -> Request {
        let (cwd, environment) = (self.host.login.cwd.clone(), self.host.login.environment.clone());
        Request::Team(TeamOp::Start(Box::new(NewTeam {
            template,
            goal,
            cwd,
            environment,
            ..NewTeam::default()
        })))
    }

    pub(super) fn on_team(&mut self, command: Command) {
        let Some(team) = self.focused_team().map(|team| team.id.to_string()) else { return };
        match command {
            Command::StopTeam => self.tell(Request::Team(TeamOp::Stop(team))),
            Command::ResumeTeam => {
                self.tell(Request::Team(TeamOp::Resume(team, self.host.login.environment.clone())))
            }
            Command::TeamMessages => self.tell(Request::Team(TeamOp::Show(team))),
            _ => self.session.into_iter().for_each(|session| self.show_in_pane(session)),
        }
    }
}
